"""Writing over an array's elements: where a function says so, and to reuse memory in a loop."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import Unsupported, Value, static
from gpmr.compiler.ops import array_memory, arrays
from gpmr.compiler.ops.array_memory import HEADER, LOCAL_ARRAYS, Deferral, Memory, bytes_of
from gpmr.compiler.ops.arrays import LazyArray
from gpmr.model.outcomes.stops import Stop


def require_local(e: Emitter, value: Value) -> Value:
    """Return a value that is about to be changed, in which any array has its `memory`.

    The first such array asks for another pass. One that the function did not make is refused.
    """
    if isinstance(value.obj, LazyArray) and not value.obj.is_view:
        value = e.materialize(value)
    for member in filter(arrays.is_array, value.members):
        if e.sites.thaw(LOCAL_ARRAYS, lambda e, array: array):
            e.hand_back("an array is changed")
        if not arrays.view(member).memory:
            raise Unsupported(
                "changing an array that the function did not make", advice="change a copy() of it"
            )
    return value


def record_change(e: Emitter, array: LazyArray) -> Memory:
    """Log a change to a local array, check that it was not given, and return its memory."""
    assert array.memory is not None
    e.access(Use.WRITE, LOCAL_ARRAYS, is_plain=True)
    e.require(
        f"!was_given({array.memory.header})", "an array is changed after it was given in a pair"
    )
    return array.memory


def overwrite(e: Emitter, target: LazyArray, source: LazyArray) -> None:
    """Emit the assignment of a local array's elements from an array of its shape and dtype."""
    assert target.memory is not None
    _copy(e, target.memory, source)
    record_change(e, target)


def _copy(e: Emitter, target: Memory, source: LazyArray, is_unused: str = "false") -> None:
    """Fill memory from an array that may read it, unless the C++ `is_unused` holds.

    If an element could be written before it is read, all go through free scratch space first.
    """
    if source.reads == frozenset():
        arrays.fill(e, target, source)
        return
    tests = sorted(map(target.is_apart_or_same, source.reads)) if source.reads else ["false"]
    is_direct = e.variable("bool", f"{is_unused} || ({' && '.join(tests)})")
    room = f"{HEADER} + {bytes_of(target.dtype, target.shape)}"
    e.require(f"{is_direct} || thread.reserve({room})", Stop.SCRATCH_FULL)
    spare = array_memory.contiguous(target.dtype, target.shape, "(u64)thread.top()")
    first = e.variable("u64", f"{is_direct} ? {target.first} : {spare.first}")
    pairs = zip(target.steps, spare.steps, strict=True)
    steps = tuple(e.variable("i64", f"{is_direct} ? {a} : {b}") for a, b in pairs)
    written = replace(target, first=first, steps=steps)
    arrays.fill(e, written, source)
    e.emit(f"if (!{is_direct}) {{")
    arrays.fill(e, target, arrays.in_memory(written))
    e.emit("}")


class Buffer:
    """The memory that one variable's arrays share, as those of `x = f(x)` in a loop can.

    The variable's value is only lent to the expressions that read it. If one of them keeps a
    reference, the memory is given up there, and the next array gets a new one.
    """

    def __init__(self, e: Emitter) -> None:
        self._e = e
        self._header, self._size = e.variable("u64", "0"), e.variable("i64", "-1")
        self._place = e.name("buffer")

    @staticmethod
    def suits(e: Emitter, value: Value) -> bool:
        """Return whether a value is a new array of one axis, which would take scratch space."""
        if not isinstance(array := value.obj, LazyArray) or array.is_view or len(array.shape) > 1:
            return False
        return array_memory.are_changed(e) or not array.fits_registers

    def take(self, array: LazyArray) -> Value:
        """Compute an array in this memory, or in new memory if it does not fit, and return it."""
        e, size = self._e, bytes_of(array.dtype, array.shape)
        if array.dtype[0] in "iu":
            e.want_vectors()
        is_new = e.variable("bool", f"{size} > {self._size}")
        e.emit(f"if ({is_new}) {{")
        e.emit(f"{self._header} = {array_memory.allocated(e, array.dtype, array.shape).header};")
        e.emit(f"{self._size} = {size};")
        e.emit("}")
        memory = array_memory.contiguous(array.dtype, array.shape, self._header)
        _copy(e, memory, array, is_new)
        e.access(Use.WRITE, self._place)
        return arrays.stored(e, memory)

    def lend(self, value: Value) -> Value:
        """Return the variable's value for one expression that reads it."""
        e = self._e
        deferral = e.sites.at((e.where, Buffer, Deferral), Deferral)
        if value.tests or not deferral.is_safe:
            e.emit(f"{self._size} = -1;")
            return value
        if not (memory := _memory_of(e, value)):
            return value
        memory = replace(memory, on_keep=partial(deferral.forbid, e))
        array = arrays.in_memory(memory)
        return static(replace(array, at=deferral.watching(e, self._place, array.at)))


def _memory_of(e: Emitter, value: Value) -> Memory | None:
    """Return where a value's elements lie, if they may be in a `Buffer`."""
    if not arrays.is_array(value) or len((array := arrays.view(value)).shape) > 1:
        return None
    if array_memory.are_changed(e) or value.kind != "sequence":
        return array.memory
    first = f"{value.code}.first"
    return Memory(array.dtype, array.shape, f"({first} - {HEADER})", first, (f"{value.code}.step",))
