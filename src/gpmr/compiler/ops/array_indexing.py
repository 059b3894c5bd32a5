"""NumPy's indexing: by numbers, slices and None, and by arrays of positions or of truths."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import Unsupported, Value, as_int, misfit, static
from gpmr.compiler.ops import array_memory, arrays
from gpmr.compiler.ops.array_memory import Index, Length, Lengths
from gpmr.compiler.ops.arrays import OUT_OF_RANGE, Bounds, LazyArray
from gpmr.model import types

Axes = list[Value | Bounds]
"""What stands between the brackets, as one item for each comma."""


class Subscripted(NamedTuple):
    """The elements that a subscript selects."""

    shape: Lengths
    locate: Callable[[Index], Index]
    """Gives each one's index in the whole array."""
    is_view: bool


def select(e: Emitter, whole: Value, items: Axes) -> Value:
    """Translate a subscript of an array."""
    array = arrays.view(whole)

    def selected(found: Subscripted) -> Value:
        if found.is_view:
            return arrays.rearranged(e, array, found.shape, found.locate)
        return arrays.value_of(e, array.dtype, found.shape, lambda i: array.at(found.locate(i)))

    return with_selection(e, array, items, selected)


def with_selection(
    e: Emitter, array: LazyArray, items: Axes, then: Callable[[Subscripted], Value | None]
) -> Value:
    """Return `then` of what a subscript selects, once for each mix of its items' types."""

    def plain(*values: Value) -> Value | None:
        rest = iter(values)
        own: Axes = [
            _as_index(e, next(rest))
            if isinstance(i, Value)
            else (next(rest), next(rest), next(rest))
            for i in items
        ]
        return then(_selection(e, array, own))

    return e.dispatch(plain, *(v for i in items for v in ([i] if isinstance(i, Value) else i)))


def _as_index(e: Emitter, item: Value) -> Value:
    """Return a list or a range as an array, and any other index as it is."""
    if type_impls.class_of(item) in (list, range):
        return e.call(static(array_of_positions), item)
    return item


def array_of_positions(items: list[int]) -> None:
    """Return the array that a list stands for in a subscript. This is an intrinsic."""


def _selection(e: Emitter, array: LazyArray, items: Axes) -> Subscripted:
    shape: list[Length] = []
    places: list[Callable[[Index], str] | int] = []  # a number is a place in `positions`
    positions: list[LazyArray] = []
    has_array = any(isinstance(item, Value) and arrays.is_array(item) for item in items)
    start = 0  # the first axis of the result that the positions give

    def lengths(wanted: int) -> Lengths:
        if len(places) + wanted > len(array.shape):
            e.hand_back("an array is given too many indices")
        return array.shape[len(places) : len(places) + wanted]

    for item in items:
        if isinstance(item, tuple):
            first, step, length = _span(e, lengths(1)[0], item)
            places.append(partial(_along, first, step, len(shape)))
            shape.append(length)
        elif item.kind == "None":
            shape.append(1)
        elif not has_array:
            places.append(partial(_fixed, _position(e, item, lengths(1)[0]).at(())))
        else:
            if positions and start != len(shape):
                raise Unsupported("a slice between the arrays in a subscript", topic="types")
            if (index := arrays.view(item)).dtype == "bool" and index.shape:
                found = where_true(e, _fitted(e, index, lengths(len(index.shape))))
            else:
                found = [_position(e, item, lengths(1)[0])]
            start = len(shape)
            places += range(len(positions), len(positions) + len(found))
            positions += found
    for length in array.shape[len(places) :]:
        places.append(partial(_along, 0, 1, len(shape)))
        shape.append(length)
    common, elements = arrays.broadcast(e, positions) if positions else ((), lambda index: [])
    count = len(common)

    def locate(index: Index) -> Index:
        found, rest = elements(index[start : start + count]), index[:start] + index[start + count :]
        return tuple(found[place] if isinstance(place, int) else place(rest) for place in places)

    return Subscripted((*shape[:start], *common, *shape[start:]), locate, not has_array)


def _position(e: Emitter, item: Value, length: Length) -> LazyArray:
    """Return a number or an array of them, checked against an axis and counted from its start."""

    def resolved(code: str) -> str:
        arguments = types.INT, "resolve_index", code, str(length)
        return e.attempt(*arguments, fails=OUT_OF_RANGE, raises=IndexError).code

    if not arrays.is_array(item):
        if item.kind == "bool":
            raise misfit("indexing an array", item)
        return arrays.view(Value(types.INT, resolved(as_int(item))))
    if (given := arrays.view(item)).dtype[0] not in "iu":
        raise misfit("indexing an array", item)
    checked = array_memory.allocated(e, "int64", given.shape)
    with e.handling([]):  # NumPy does not always look at them
        arrays.fill(e, checked, LazyArray("int64", given.shape, lambda i: resolved(given.at(i))))
    return arrays.read_only("int64", given.shape, checked.element)


def _fitted(e: Emitter, mask: LazyArray, shape: Lengths) -> LazyArray:
    for ours, theirs in zip(mask.shape, shape, strict=True):
        arrays.common_length(e, ours, theirs, "a mask does not fit its array")
    return mask


def where_true(e: Emitter, mask: LazyArray) -> list[LazyArray]:
    """Return the indices of the elements that are not zero, as an array for each axis."""
    count = e.variable("i64", "0")
    with arrays.loops(e, mask.shape) as index:
        e.emit(f"{count} += {mask.at(index)} != 0;")
    axes = [array_memory.allocated(e, "int64", (count,)) for _ in mask.shape]
    at = e.variable("i64", "0")
    with arrays.loops(e, mask.shape) as index:
        e.emit(f"if ({mask.at(index)} != 0) {{")
        for axis, place in zip(axes, index, strict=True):
            e.emit(f"{axis.element((at,))} = {place};")
        e.emit(f"++{at};")
        e.emit("}")
    return [arrays.read_only("int64", (count,), axis.element) for axis in axes]


def _span(e: Emitter, length: Length, bounds: Bounds) -> tuple[Length, Length, Length]:
    """Return the first index, the step and the count that a slice selects from an axis."""
    if all(bound.kind == "None" for bound in bounds):
        return 0, 1, length
    written = all(bound.kind == "None" or bound.const is not None for bound in bounds)
    if isinstance(length, int) and written and bounds[2].const != 0:
        chosen = range(length)[slice(*(bound.const for bound in bounds))]
        return chosen.start, chosen.step, len(chosen)
    arguments = ", ".join(arrays.slice_arguments(e, *bounds))
    span = e.variable("Sequence", f"slice(Sequence{{0, 1, {length}, nullptr}}, {arguments})")
    return f"(i64){span}.first", f"(i64){span}.step", f"{span}.length"


def _along(first: Length, step: Length, axis: int, index: Index) -> str:
    return f"({first} + {step} * {index[axis]})"


def _fixed(code: str, index: Index) -> str:
    return code
