"""NumPy arrays inside a function: lazy expressions, views, broadcasting and storing.

An expression on arrays is not computed where it stands. It is a `LazyArray`, which writes the
code for any one element, so `((centres - p) ** 2).sum(axis=1).argmin()` becomes two loops and no
memory. Only an array that is kept in a variable or emitted in a pair is stored.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Emitter, Label, LazyIterable, Pull
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import (
    NUMBERS,
    Unsupported,
    Value,
    as_int,
    integer,
    native_type,
    static,
)
from gpmr.compiler.ops import array_memory, read_rows, unsigned
from gpmr.compiler.ops.array_memory import (
    LOCAL_ARRAYS,
    Deferral,
    Index,
    Length,
    Lengths,
    Memory,
    bytes_of,
    size_of,
)
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop
from gpmr.model.support.frozen import frozen

__all__ = ["Index", "Length", "Lengths", "size_of"]

Bounds = tuple[Value, Value, Value]
Reads = frozenset[Memory] | None

OUT_OF_RANGE = "an index is out of range"
_LARGEST_VECTOR = 64
_VECTOR_BYTES = 32
_STAGED_BYTES = range(64, 8193)  # a smaller array stays in the cache, and a GPU's stacks are small
_PYTHON_DTYPES = {"bool": "bool", "int": "int64", "float": "float64"}


@dataclass(frozen=True, eq=False)
class LazyArray(LazyIterable):
    """An array expression that has not been computed.

    `at` emits the statements that one element needs, and returns C++ for it in the dtype's own
    type.
    """

    dtype: str
    shape: Lengths
    at: Callable[[Index], str]
    reads: Reads = None
    """The changeable memory that it reads, if it is known to go through that in step."""
    is_view: bool = False
    """Whether NumPy would make no new elements for it."""
    memory: Memory | None = None
    """Where its elements lie, if it is a view of an array that may be changed."""
    is_transposed: bool = False
    """Whether NumPy would have the elements along its first axis adjacent, and not its last."""

    def start(self, e: Emitter) -> Pull:
        index = e.variable("i64", "-1")

        def pull(done: Label) -> Value:
            e.jump(done, f"++{index} >= {self.shape[0]}")
            row = e.variable("i64", index)
            return e.materialize(rearranged(e, self, self.shape[1:], lambda i: (row, *i)))

        return pull

    def materialize(self, emitter: Emitter) -> Value:
        if self.memory:
            return reference(emitter, self.memory)
        if self.is_view or not array_memory.are_changed(emitter):
            return _store(emitter, self)
        fill(emitter, memory := array_memory.allocated(emitter, self.dtype, self.shape), self)
        return reference(emitter, memory)

    @property
    def fits_registers(self) -> bool:
        size = size_of(self.shape)
        return isinstance(size, int) and 0 < size <= _LARGEST_VECTOR

    @property
    def is_worth_fusing(self) -> bool:
        """Whether it would take scratch space, though each element takes only a few operations."""
        return self.reads is not None and not (self.is_view or self.fits_registers)

    @property
    def is_cheaper_than_stored(self) -> bool:
        """Whether it is also a table, which broadcasting is unlikely to have computed again."""
        return self.is_worth_fusing and self.long_axes > 1

    @property
    def long_axes(self) -> int:
        """The number of its axes that broadcasting does not stretch."""
        return sum(length != 1 for length in self.shape)

    @property
    def type(self) -> types.Type:
        return types.array_of(self.dtype, _known(self.shape))

    def __str__(self) -> str:
        return str(self.type)


@frozen
class LocalArrayImpl(TypeImpl):
    """An array that the function has made and may change, or a view of one."""

    dtype: str
    shape: types.Shape
    python_class, logs_changes = np.ndarray, True

    def __post_init__(self) -> None:
        self.cpp, self.words = f"Strided<{len(self.shape)}>", 2 + 2 * len(self.shape)

    def __str__(self) -> str:
        return str(types.array_of(self.dtype, self.shape))

    def memory(self, code: str) -> Memory:
        """Return the memory that a value of this type refers to."""
        axes = list(enumerate(self.shape))
        shape = tuple(f"{code}.length[{axis}]" if n is None else n for axis, n in axes)
        steps = tuple(f"{code}.step[{axis}]" for axis, _ in axes)
        return Memory(self.dtype, shape, f"{code}.header", f"{code}.first", steps)

    def start(self, e: Emitter, value: Value) -> Pull:
        return view(value).start(e)

    def emitted(self, e: Emitter, value: Value, convert: Callable[[Value], Value]) -> Value:
        e.access(Use.READ, LOCAL_ARRAYS)
        e.emit(f"was_given({value.code}.header) = true;")
        return _store(e, view(value))


def _known(shape: Lengths) -> types.Shape:
    """Return the lengths that are part of an array's type.

    They are all of them, or else only the ones that broadcasting stretches.
    """
    is_whole = all(isinstance(n, int) for n in shape)
    return tuple(n if isinstance(n, int) and (is_whole or n == 1) else None for n in shape)


def _local(value: Value) -> LocalArrayImpl | None:
    impl = value.type.kind if isinstance(value.type, types.Custom) else None
    return impl if isinstance(impl, LocalArrayImpl) else None


def is_array(value: Value) -> bool:
    return isinstance(value.obj, LazyArray) or bool(types.array_parts(value.type) or _local(value))


def view(value: Value) -> LazyArray:
    """Return any array as a `LazyArray`, and a number as one without axes."""
    if isinstance(value.obj, LazyArray):
        return value.obj
    if value.kind in NUMBERS or value.type == unsigned.UINT64:
        dtype = value.dtype or _PYTHON_DTYPES[value.kind]
        return LazyArray(dtype, (), lambda _: f"({native_type(dtype)}){value.code}", frozenset())
    if local := _local(value):
        return in_memory(local.memory(value.code))
    if isinstance(value.type, types.Vector):
        fixed = value.type.shape
        return read_only(value.type.dtype, fixed, lambda i: f"{value.code}.at[{flat(fixed, i)}]")
    if (parts := types.array_parts(value.type)) is None:
        raise Unsupported(f"{value.type} where an array is needed", topic="array")
    dtype, known = parts
    lengths = [f"{value.code}.length"]
    lengths += [f"read<i64>((u64){value.code}.heap + {16 * n})" for n in range(len(known) - 1)]
    shape = tuple(code if n is None else n for n, code in zip(known, lengths, strict=True))

    def at(index: Index) -> str:  # only the first axis can have gaps
        inner = f"{np.dtype(dtype).itemsize} * {flat(shape[1:], index[1:])}"
        return f"read<{native_type(dtype)}>({value.code}.at({index[0]}) + {inner})"

    return read_only(dtype, shape, at)


def read_only(dtype: str, shape: Lengths, at: Callable[[Index], str]) -> LazyArray:
    """Return a view of elements that never change."""
    return LazyArray(dtype, shape, at, frozenset(), is_view=True)


def in_memory(memory: Memory) -> LazyArray:
    """Return a view of elements that may change."""
    return LazyArray(memory.dtype, memory.shape, memory.element, frozenset([memory]), True, memory)


def reference(e: Emitter, memory: Memory) -> Value:
    """Return a value that refers to a local array, and can be stored."""
    if memory.on_keep:
        memory.on_keep()
    lengths, steps = (", ".join(map(str, numbers)) for numbers in (memory.shape, memory.steps))
    fields = f"{{{memory.header}, {memory.first}, {{{lengths}}}, {{{steps}}}}}"
    return e.compute(types.Custom(LocalArrayImpl(memory.dtype, _known(memory.shape))), fields)


def stored(e: Emitter, memory: Memory) -> Value:
    """Return the value for a new array of one axis, whose elements are in place."""
    if array_memory.are_changed(e):
        return reference(e, memory)
    fields = f"{{{memory.first}, {memory.steps[0]}, {memory.shape[0]}, nullptr}}"
    return e.compute(types.array_of(memory.dtype, _known(memory.shape)), fields)


def value_of(
    e: Emitter, dtype: str, shape: Lengths, at: Callable[[Index], str], reads: Reads = None
) -> Value:
    """Return a new lazy array, or a NumPy scalar if the shape has no axes."""
    return as_value(e, LazyArray(dtype, shape, at, reads))


def as_value(e: Emitter, array: LazyArray) -> Value:
    """Return a lazy array as a value, or as a NumPy scalar if it has no axes."""
    if array.dtype not in types.DTYPES:
        raise Unsupported(f"an array of {array.dtype}")
    e.headers.add("runtime/arrays.h")
    may_change = array_memory.are_changed(e) and array.reads != frozenset()
    if may_change:
        e.access(Use.READ, LOCAL_ARRAYS)
    if not array.shape:
        return read_rows.read_scalar(e, array.dtype, array.at(()))
    if not may_change or array.is_view:
        return static(array)
    if not (deferral := e.sites.at((e.where, LOCAL_ARRAYS), Deferral)).is_safe:
        return e.materialize(static(array))
    return static(replace(array, at=deferral.watching(e, LOCAL_ARRAYS, array.at)))


def rearranged(
    e: Emitter, array: LazyArray, shape: Lengths, locate: Callable[[Index], Index]
) -> Value:
    """Return a view, such as a slice. `locate` gives the index in `array` of each element."""
    memory = array.memory.through(e, shape, locate) if array.memory and shape else None
    reads = frozenset([memory]) if memory else None if array.reads != frozenset() else array.reads
    return as_value(
        e,
        LazyArray(array.dtype, shape, lambda i: array.at(locate(i)), reads, array.is_view, memory),
    )


def reads_of(arrays: list[LazyArray]) -> Reads:
    """Return the `reads` of an array that combines these element by element."""
    found = [array.reads for array in arrays if array.reads is not None]
    return frozenset().union(*found) if len(found) == len(arrays) else None


def fill(e: Emitter, memory: Memory, array: LazyArray) -> None:
    """Emit the loops that write an array's elements to memory of its shape.

    At -O2 a C++ compiler vectorizes only a loop of fixed length, so integers go in such blocks.
    """

    def write(index: Index) -> None:
        element = array.at(index)
        e.emit(f"{memory.element(index)} = {element};")

    count = lanes_for(array.dtype)
    if len(memory.shape) != 1 or array.dtype[0] not in "iu" or array.reads is None:
        with loops(e, memory.shape) as index:
            write(index)
        return
    length = e.variable("i64", str(memory.shape[0]))
    with loops(e, (f"{length} / {count}",)) as (block,), lanes(e, count) as lane:
        write((f"({block} * {count} + {lane})",))
    with loops(e, (f"{length} % {count}",)) as (rest,):
        write((f"({length} / {count} * {count} + {rest})",))


def flat(shape: Lengths, index: Index) -> str:
    """Return C++ for an element's position in C order."""
    code = "0"
    for length, at in zip(shape, index, strict=True):
        code = f"({code} * {length} + {at})"
    return code


def number_of(e: Emitter, length: Length) -> Value:
    return integer(length) if isinstance(length, int) else e.compute(types.INT, length)


@contextmanager
def loops(e: Emitter, shape: Lengths) -> Iterator[Index]:
    """Emit nested loops over a shape around the block, which receives their indices."""
    index = tuple(e.variable("i64") for _ in shape)
    for name, length in zip(index, shape, strict=True):
        e.emit(f"for ({name} = 0; {name} < {length}; ++{name}) {{")
    yield index
    for _ in shape:
        e.emit("}")


@contextmanager
def lanes(e: Emitter, count: int) -> Iterator[str]:
    """Emit a short loop whose rounds are independent, which a CPU vectorizes and a GPU unrolls."""
    lane = e.variable("i64")
    e.emit("SIDE_BY_SIDE")
    e.emit(f"for ({lane} = 0; {lane} < {count}; ++{lane}) {{")
    yield lane
    e.emit("}")


def lanes_for(dtype: str) -> int:
    """Return how many elements a CPU should take at once."""
    return _VECTOR_BYTES // max(np.dtype(dtype).itemsize, 4)


def common_length(e: Emitter, a: Length, b: Length, reason: str) -> Length:
    """Return the length that two axes must share. Where they differ, hand the record back."""
    if isinstance(a, int) and isinstance(b, int) and a != b:
        e.hand_back(reason)
    if a != b:
        e.require(f"{a} == {b}", reason)
    return a if isinstance(a, int) else b


def broadcast(e: Emitter, arrays: list[LazyArray]) -> tuple[Lengths, Callable[[Index], list[str]]]:
    """Return the arrays' common shape, and a function that gives their elements at an index.

    An axis is stretched only if its length is known to be 1 while compiling.
    """
    shape: list[Length] = [1] * max(len(array.shape) for array in arrays)
    for array in arrays:
        for axis, length in enumerate(array.shape, len(shape) - len(array.shape)):
            if shape[axis] == 1:
                shape[axis] = length
            elif length != 1:
                shape[axis] = common_length(e, shape[axis], length, "two arrays differ in shape")

    def element(array: LazyArray, index: Index) -> str:
        own = zip(array.shape, index[len(index) - len(array.shape) :], strict=True)
        code = array.at(tuple("0" if length == 1 else at for length, at in own))
        return e.variable(native_type(array.dtype), code)

    return tuple(shape), lambda index: [element(array, index) for array in arrays]


def staged(e: Emitter, operand: Value, others: Iterable[Value]) -> Value:
    """Return an operand, copied to the stack if it is a row that meets each row of another.

    Its elements are then computed only once. A GPU also interleaves the stacks of a warp's threads,
    so one load serves them all, where their records would need one each.
    """
    if not is_array(operand):
        return operand
    row = view(operand)
    size = bytes_of(row.dtype, row.shape)
    is_reused = any(is_array(other) and view(other).long_axes > row.long_axes for other in others)
    if not (is_reused and isinstance(size, int) and size in _STAGED_BYTES):
        return operand
    copy = e.variable(f"Vector<{native_type(row.dtype)}, {size_of(row.shape)}, 16>")
    _copy(e, row, f"{copy}.at")
    return static(read_only(row.dtype, row.shape, lambda i: f"{copy}.at[{flat(row.shape, i)}]"))


def slice_arguments(e: Emitter, start: Value, stop: Value, step: Value) -> tuple[str, str, str]:
    """Return C++ for a slice's start, stop and step, as kernels/runtime/sequence.h takes them."""
    by = "1LL" if step.kind == "None" else as_int(step)
    if step.kind != "None" and not step.const:
        e.require(f"{by} != 0", "a slice's step is zero")
    first = f"({by} < 0 ? LARGEST : 0)" if start.kind == "None" else as_int(start)
    return first, f"({by} < 0 ? SMALLEST : LARGEST)" if stop.kind == "None" else as_int(stop), by


def in_scratch(e: Emitter, array: LazyArray) -> Value:
    """Compute an array into scratch space, in C order and without gaps."""
    e.headers.add("runtime/arrays.h")
    table = 16 * len(array.shape)
    total = e.variable("i64", f"{table} + {bytes_of(array.dtype, array.shape)}")
    e.require(f"thread.reserve({total})", Stop.SCRATCH_FULL)
    axes = e.variable("const u8*", "thread.top()")
    e.emit(f"thread.keep({total});")
    for axis, length in enumerate(array.shape):
        e.emit(f"((i64*){axes})[{2 * axis}] = {length};")
        step = bytes_of(array.dtype, array.shape[axis + 1 :])
        e.emit(f"((i64*){axes})[{2 * axis + 1}] = {step};")
    result = read_rows.read_array(e, array.type, f"(u64){axes} + {table}", axes)
    _copy(e, array, f"(({native_type(array.dtype)}*)({axes} + {table}))")
    return result


def _store(e: Emitter, array: LazyArray) -> Value:
    """Compute an array that never changes: into registers if it is small, else scratch space."""
    if not array.fits_registers:
        return in_scratch(e, array)
    e.headers.add("runtime/arrays.h")
    vector = e.variable(f"Vector<{native_type(array.dtype)}, {size_of(array.shape)}>")
    _copy(e, array, f"{vector}.at")
    return Value(types.Vector(array.dtype, tuple(map(int, array.shape))), vector)


def _copy(e: Emitter, array: LazyArray, elements: str) -> None:
    """Emit the loops that write an array's elements to a C++ array, in C order."""
    with loops(e, array.shape) as index:
        element = array.at(index)
        e.emit(f"{elements}[{flat(array.shape, index)}] = {element};")
