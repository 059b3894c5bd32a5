"""Changes to an array: assignment, the augmented operators, `out=`, `fill` and `sort`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import NONE, Value, misfit, native_type
from gpmr.compiler.lib.numpy import making
from gpmr.compiler.ops import (
    arithmetic,
    array_indexing,
    array_memory,
    array_writing,
    arrays,
    ufuncs,
)
from gpmr.compiler.ops.array_indexing import Axes, Subscripted
from gpmr.compiler.ops.array_memory import Lengths, Memory
from gpmr.compiler.ops.arrays import LazyArray

_UNFIT = "a result does not fit its array"


def assign(e: Emitter, whole: Value, items: Axes, given: Value) -> None:
    """Emit `whole[items] = given`, for a local array."""
    array = arrays.view(whole)
    memory = array.memory
    assert memory is not None

    def write(found: Subscripted) -> None:
        if found.is_view and found.shape:
            part = arrays.view(arrays.rearranged(e, array, found.shape, found.locate))
            array_writing.overwrite(e, part, _stretched(e, source, found.shape))
            return
        is_apart = source.reads == frozenset() or not source.shape
        own = source if is_apart else arrays.view(e.materialize(making.copied(e, source)))
        stretched = _stretched(e, own, found.shape)
        with arrays.loops(e, found.shape) as index:
            element = e.variable(native_type(array.dtype), stretched.at(index))
            e.emit(f"{memory.element(found.locate(index))} = {element};")
        array_writing.record_change(e, array)

    if making.has_items(given) and not arrays.is_array(given):
        given = making.array(e, given, e.text(array.dtype))
    source = ufuncs.as_element(e, given, array.dtype)
    array_indexing.with_selection(e, array, items, write)


def _stretched(e: Emitter, source: LazyArray, shape: Lengths) -> LazyArray:
    """Broadcast an array to exactly this shape."""
    if len(source.shape) > len(shape):
        e.hand_back(_UNFIT)
    common, elements = arrays.broadcast(e, [source, replace(source, shape=shape, at=lambda i: "0")])
    for ours, theirs in zip(shape, common, strict=True):
        arrays.common_length(e, ours, theirs, _UNFIT)
    return LazyArray(source.dtype, shape, lambda index: elements(index)[0], source.reads)


def _fitted(e: Emitter, result: Value, target: LazyArray) -> LazyArray:
    """Return a ufunc's result in the dtype and shape of the array that is to hold it."""
    if not np.can_cast((array := arrays.view(result)).dtype, target.dtype, "same_kind"):
        e.hand_back(_UNFIT)
    return _stretched(e, ufuncs.cast(e, array, target.dtype), target.shape)


def combined(e: Emitter, symbol: str, target: Value, operand: Value) -> Value:
    """Return the new elements of an array after an augmented assignment."""
    result = arithmetic.binary(e, symbol, target, operand)
    if symbol == "@":
        raise misfit("`@=`", target, operand)
    return making.copied(e, _fitted(e, result, arrays.view(target)))


def put_result(e: Emitter, out: Value, result: Value) -> Value:
    """Write a ufunc's result to its `out`, and return that."""
    if not arrays.is_array(out):
        raise misfit("`out=`", out)
    target = arrays.view(out := array_writing.require_local(e, out))
    array_writing.overwrite(e, target, _fitted(e, result, target))
    return out


def fill(e: Emitter, a: Value, value: Value, /) -> None:
    if not arrays.is_array(a) or making.has_items(value):
        raise misfit("fill()", a, value)
    assign(e, array_writing.require_local(e, a), [(NONE, NONE, NONE)], value)


def sort(e: Emitter, a: Value, /) -> None:
    if not arrays.is_array(a):
        raise misfit("sort()", a)
    _sort(e, array_writing.record_change(e, arrays.view(array_writing.require_local(e, a))))


def sorted_copy(e: Emitter, a: Value, /) -> Value:
    if not (array := arrays.view(a)).shape:
        raise misfit("numpy.sort()", a)
    arrays.fill(e, memory := array_memory.allocated(e, array.dtype, array.shape), array)
    _sort(e, memory)
    if len(array.shape) == 1:
        return arrays.stored(e, memory)
    return arrays.value_of(e, array.dtype, array.shape, memory.element, frozenset())


def _sort(e: Emitter, memory: Memory) -> None:
    """Sort along the last axis. Where NumPy leaves NaN and -0.0 depends on the CPU."""
    if memory.dtype[0] == "f":
        with arrays.loops(e, memory.shape) as index:
            x = e.variable("double", memory.element(index))
            e.require(f"!is_nan({x}) && bits_of({x}) != TOP_BIT", "NaN or -0.0 is sorted")
    with arrays.loops(e, memory.shape[:-1]) as index:
        row = f"{memory.address((*index, '0'))}, (u64){memory.steps[-1]}, {memory.shape[-1]}"
        e.emit(f"sort_elements<{native_type(memory.dtype)}>({{{row}, nullptr}});")
