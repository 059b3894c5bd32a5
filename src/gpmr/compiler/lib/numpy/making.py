"""The functions that make new arrays: from a shape, from items and from other arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import (
    NONE,
    Value,
    as_int,
    integer,
    misfit,
    native_type,
    static,
)
from gpmr.compiler.lib.numpy import dtypes
from gpmr.compiler.ops import (
    array_indexing,
    array_memory,
    arrays,
    indexing,
    iteration,
    ufuncs,
    unsigned,
)
from gpmr.compiler.ops.array_memory import HEADER, Index, Length
from gpmr.compiler.ops.arrays import LazyArray
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop

_UNEVEN = "the items of an array differ in shape"


def copied(e: Emitter, array: LazyArray) -> Value:
    """Return a new array with the same elements."""
    return arrays.value_of(e, array.dtype, array.shape, array.at, array.reads)


def length_of(e: Emitter, value: Value) -> Length:
    """Return the length of an axis that an argument gives."""
    if value.const is not None and value.const >= 0:
        return value.const
    e.require(f"(u64){as_int(value)} < 1ULL << 24", "an array's length is negative or too large")
    return as_int(value)


def full(e: Emitter, shape: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    lengths = tuple(length_of(e, n) for n in (shape.parts if shape.kind == "tuple" else [shape]))
    if arrays.is_array(fill_value) or len(lengths) > 2:
        raise misfit("numpy.full()", shape, fill_value)
    name = dtypes.named(dtype, "") or ufuncs.result_type(fill_value)
    fill = ufuncs.as_dtype(e, fill_value, name)
    return arrays.value_of(e, name, lengths, lambda index: fill.at(()), frozenset())


def filled(number: int, e: Emitter, shape: Value, dtype: Value = NONE) -> Value:
    return full(e, shape, integer(number), static(np.float64) if dtype.kind == "None" else dtype)


def filled_like(number: int, e: Emitter, a: Value, /, dtype: Value = NONE) -> Value:
    model = arrays.view(a)
    name = dtypes.named(dtype, model.dtype)
    element = f"({native_type(name)}){number}"
    return arrays.value_of(e, name, model.shape, lambda index: element, frozenset())


def arange(e: Emitter, /, *bounds: Value, dtype: Value = NONE) -> Value:
    name = dtypes.named(dtype, "int64")
    if len(bounds) == 1 and name == "int64":
        return arrays.value_of(e, name, (length_of(e, bounds[0]),), lambda i: i[0], frozenset())
    if name[0] not in "iu" or any(bound.type != types.INT for bound in bounds):
        raise misfit("numpy.arange()", *bounds)
    for bound in bounds[:2]:  # NumPy finds the length in floats
        e.require(f"magnitude({bound.code}) < 1ULL << 40", "a bound of arange() is too large")
    return _from_items(e, e.call(static(range), *bounds), name)


def array(e: Emitter, source: Value, /, dtype: Value = NONE) -> Value:
    """Translate `np.array()`."""

    def stacked(*items: Value) -> Value:
        parts = [
            arrays.view(array(e, item, dtype) if has_items(item) else number(item))
            for item in items
        ]
        if len({len(part.shape) for part in parts}) > 1:
            e.hand_back(_UNEVEN)
        return _joined(e, [_as_row(part) for part in parts])

    def number(item: Value) -> Value:
        return static(
            ufuncs.as_element(e, item, dtypes.named(dtype, "") or ufuncs.result_type(item))
        )

    if items := iteration.written(source):
        return e.dispatch(stacked, *(unsigned.merged(e, item) for item in items))
    if has_items(source) and not arrays.is_array(source):
        return _from_sequence(e, e.materialize(source), dtypes.named(dtype, ""))
    name = dtypes.named(dtype, "") or ufuncs.result_type(source)
    return copied(e, ufuncs.as_dtype(e, source, name))


def as_array(e: Emitter, source: Value, /, dtype: Value = NONE) -> Value:
    """Translate `np.asarray()`, which returns an array of the right dtype as it is."""
    if arrays.is_array(source) and dtypes.named(dtype, own := arrays.view(source).dtype) == own:
        return source
    return array(e, source, dtype)


def as_operand(e: Emitter, value: Value) -> Value:
    """Return a list, tuple or range as an array, and any other value as it is."""
    return as_array(e, value) if has_items(value) else value


def has_items(value: Value) -> bool:
    """Return whether NumPy takes a value for an axis of an array."""
    return type_impls.class_of(value) in (list, tuple, range, np.ndarray)


def _as_row(part: LazyArray) -> LazyArray:
    return LazyArray(part.dtype, (1, *part.shape), lambda index: part.at(index[1:]))


def _from_sequence(e: Emitter, items: Value, dtype: str, if_empty: str = "float64") -> Value:
    """Return the array for a sequence whose length is not known while compiling.

    Without a dtype, that depends on which types its items turn out to have. The result is then a
    union of those that they may lead to, leaving out bool and `if_empty` where those are only rare.
    """
    met: dict[str, int] = {}
    ranks: set[int] = set()
    seen = e.variable("int", "0")

    def note(rank: int, item: Value) -> None:
        if rank == 1 and has_items(item) and not isinstance(item.type, types.StoredBlob):
            iteration.each(e, item, partial(e.dispatch, partial(note, 2)))
        else:
            own = dtype or ufuncs.result_type(item)
            e.emit(f"{seen} |= {1 << met.setdefault(own, len(met))};")
            ranks.add(rank if ufuncs.is_number(item) else 0)

    iteration.each(e, items, partial(e.dispatch, partial(note, 1)))
    e.carry_on()
    build = partial(_from_rows if ranks - {0} == {2} else _from_items, e, items)
    if dtype or not met:
        return build(dtype or if_empty)
    masks: dict[str, list[int]] = {}
    for mix in (mix for size in range(len(met)) for mix in combinations(met, size + 1)):
        if mix != ("bool",) or len(met) == 1:
            masks.setdefault(np.result_type(*mix).name, []).append(sum(1 << met[m] for m in mix))
    masks.get(if_empty, []).append(0)
    cases = [
        (" || ".join(f"{seen} == {mask}" for mask in found), partial(build, name))
        for name, found in masks.items()
    ]
    unusual = partial(e.hand_back, "an array without a dtype has no items, or only bools")
    return e.choose([*cases, ("true", unusual)])


class _Growing:
    """The elements of an array whose length is not known until all have been found."""

    def __init__(self, e: Emitter, dtype: str, expected: str) -> None:
        e.headers.add("runtime/arrays.h")
        self._e, self._dtype, self._list = e, dtype, e.variable("List")
        start = f"start_array<{native_type(dtype)}>(thread, {expected}, {self._list})"
        e.require(start, Stop.SCRATCH_FULL)

    def add(self, item: Value) -> None:
        """Emit the conversion of an item, and its addition at the end."""
        e, cpp = self._e, native_type(self._dtype)

        def plain(number: Value) -> None:
            if arrays.is_array(number):
                raise misfit("an array's element", number)
            element = e.variable(cpp, ufuncs.as_element(e, number, self._dtype).at(()))
            e.require(f"add_element(thread, {self._list}, {element})", Stop.SCRATCH_FULL)

        e.dispatch(plain, unsigned.merged(e, item))

    @property
    def length(self) -> str:
        return f"({self._list}.length - {HEADER // np.dtype(self._dtype).itemsize})"

    def finished(self) -> Value:
        self._e.carry_on()
        shape = (self._e.variable("i64", self.length),)
        header = self._e.variable("u64", f"(u64){self._list}.data")
        return arrays.stored(self._e, array_memory.contiguous(self._dtype, shape, header))


def _from_items(e: Emitter, items: Value, dtype: str) -> Value:
    elements = _Growing(e, dtype, indexing.length(e, items).code)
    iteration.each(e, items, elements.add)
    return elements.finished()


def _from_rows(e: Emitter, rows: Value, dtype: str) -> Value:
    elements, height = _Growing(e, dtype, "0"), indexing.length(e, rows).code
    width = e.variable("i64", "-1")

    def add(row: Value) -> None:
        if not has_items(row):
            raise misfit("a row of an array", row)
        length = indexing.length(e, row).code
        e.require(f"{width} < 0 || {width} == {length}", _UNEVEN)
        e.emit(f"{width} = {length};")
        iteration.each(e, row, elements.add)

    iteration.each(e, rows, partial(e.dispatch, add))
    e.require(f"{width} >= 0", "an array has no rows")
    flat, shape = arrays.view(elements.finished()), (height, width)
    return arrays.value_of(e, dtype, shape, lambda index: flat.at((arrays.flat(shape, index),)))


def from_iterator(
    e: Emitter, iterable: Value, /, dtype: Value, count: Value | None = None
) -> Value:
    """Translate `np.fromiter()`, which takes no item after the last that it needs."""
    wanted = (
        "-1" if count is None else e.dispatch(lambda n: Value(types.INT, as_int(n)), count).code
    )
    iterable, done = iteration.opened(e, iterable), e.label()
    elements = _Growing(e, dtypes.named(dtype, "float64"), f"greater<i64>({wanted}, 0)")

    def add(item: Value) -> None:
        elements.add(item)
        e.jump(done, f"{elements.length} == {wanted}")

    e.jump(done, f"{wanted} == 0")
    iteration.each(e, iterable, add)
    e.land(done)
    e.require(f"{elements.length} >= {wanted}", "fromiter() is given too few items")
    return elements.finished()


def positions(e: Emitter, items: Value, /) -> Value:
    """Return the array for a list that is used as an index."""
    found = _from_sequence(e, e.materialize(items), "", if_empty="int64")
    if found.tests:
        raise misfit("indexing an array", items)
    return found


def at_least_1d(e: Emitter, source: Value, /) -> Value:
    found = as_array(e, source)
    return e.dispatch(
        lambda one: one if arrays.is_array(one) else array_indexing.select(e, one, [NONE]), found
    )


def concatenate(e: Emitter, given: Value, /) -> Value:
    return _joining(e, "numpy.concatenate()", given, lambda part: part)


def vertical_stack(e: Emitter, given: Value, /) -> Value:
    def as_table(part: LazyArray) -> LazyArray:
        return _as_row(part) if len(part.shape) == 1 else part

    return _joining(e, "numpy.vstack()", given, as_table)


def _joining(
    e: Emitter, name: str, given: Value, shaped: Callable[[LazyArray], LazyArray]
) -> Value:
    if not (items := iteration.written(given)):
        raise misfit(name, given)
    parts = [e.dispatch(partial(as_array, e), item) for item in items]
    return e.dispatch(lambda *own: _joined(e, [shaped(arrays.view(p)) for p in own]), *parts)


def tile(e: Emitter, a: Value, /, reps: Value) -> Value:
    """Translate `np.tile()` of an array of one axis."""
    counts = [length_of(e, count) for count in (reps.parts if reps.kind == "tuple" else [reps])]
    if len((row := arrays.view(a)).shape) != 1 or not counts:
        raise misfit("numpy.tile()", a, reps)
    shape = *counts[:-1], array_memory.size_of((counts[-1], row.shape[0]))

    def at(index: Index) -> str:
        return row.at((index[-1] if counts[-1] == 1 else f"({index[-1]} % {row.shape[0]})",))

    return arrays.value_of(e, row.dtype, shape, at, None if row.reads else row.reads)


def append(e: Emitter, a: Value, values: Value, /) -> Value:
    def joined(*parts: Value) -> Value:
        if any(len(arrays.view(part).shape) > 1 for part in parts):
            raise misfit("numpy.append()", a, values)
        return _joined(e, list(map(arrays.view, parts)))

    return e.dispatch(joined, at_least_1d(e, a), at_least_1d(e, values))


def _joined(e: Emitter, parts: list[LazyArray]) -> Value:
    """Concatenate arrays along the first axis."""
    if len({len(part.shape) for part in parts}) > 1 or not parts[0].shape:
        e.hand_back("arrays that are joined differ in shape")
    dtype, rest = np.result_type(*(part.dtype for part in parts)).name, parts[0].shape[1:]
    ends: list[Length] = [0]
    for part in parts:
        pairs = zip(rest, part.shape[1:], strict=True)
        rest = tuple(
            arrays.common_length(e, *pair, "joined arrays differ in shape") for pair in pairs
        )
        a, b = ends[-1], part.shape[0]
        ends.append(a + b if isinstance(a, int) and isinstance(b, int) else f"({a} + {b})")

    def at(index: Index) -> str:
        out = e.variable(native_type(dtype))
        for part, start, end in zip(parts, ends, ends[1:], strict=False):
            e.emit(f"if ({index[0]} >= {start} && {index[0]} < {end}) {{")
            element = part.at((f"({index[0]} - {start})", *index[1:]))
            e.emit(f"{out} = {element};")
            e.emit("}")
        return out

    return arrays.value_of(e, dtype, (ends[-1], *rest), at)
