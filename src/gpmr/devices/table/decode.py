"""Turning a table's slots, laid out as kernels/map/table.h says, into sorted Python objects."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from gpmr.compiler.job.yields import COUNTER
from gpmr.compiler.program import FoldingProgram
from gpmr.devices.table.decode_strings import Indices, KeyStrings, Words, marks_of, reordered
from gpmr.model import types
from gpmr.model.data import keys as key_order
from gpmr.model.data import ragged_keys
from gpmr.model.data.rows import unpack
from gpmr.model.outcomes.partial import FoldedPairs, PartialResult

_IN_ARENA = 254  # the mark of a slot whose key is in the arena
_ARENA_OFFSET_MASK = (1 << 40) - 1
_EXTRA = "extra"  # the kind of a field in which equal keys may differ
_TEXTS = ("str", "bytes")
_IN_PYTHONS_ORDER = [types.Sequence("tuple", item) for item in (types.INT, types.STR, types.BYTES)]


def read(program: FoldingProgram, slots: Words, arena: Words) -> PartialResult:
    """Return the keys, fold states and counters in a table's used slots, sorted for each shape."""
    if program.state.uses is not None:
        slots = slots[slots[:, 2 + program.state.uses] != 0]
    shapes = None if len(program.shapes) == 1 else _shapes_of(slots)
    out = PartialResult()
    for index, shape in enumerate(program.shapes):
        rows = slots if shapes is None else slots[shapes == index]
        if len(rows) == 0:
            continue
        keys, states, extras = _sorted(types.STR if shape == COUNTER else shape, rows, arena)
        if shape == COUNTER and program.state.counter:
            out.metrics.counters.update(
                dict(zip(keys, program.state.counter.read(states), strict=True))
            )
        else:
            folded = FoldedPairs(keys, program.state.reader.read(states))
            out.blocks += _by_extras(folded, extras) if extras else [folded]
    return out


def _shapes_of(slots: Words) -> Words:
    """Return the number of each slot's key type."""
    marks = marks_of(slots)
    return np.where(marks == _IN_ARENA, slots[:, 1] >> 40 & 0xFFFF, marks - 1 >> 4)


def _by_extras(folded: FoldedPairs, extras: list[Any]) -> list[FoldedPairs]:
    """Split pairs by their keys' extra words, so that no block has two equal keys.

    The table compares every word, so one instant has a slot for each offset that it came with.
    """
    blocks: dict[Any, FoldedPairs] = defaultdict(lambda: FoldedPairs([], []))
    for key, state, extra in zip(folded.keys, folded.states, extras, strict=True):
        blocks[extra].keys.append(key)
        blocks[extra].states.append(state)
    return list(blocks.values())


def _sorted(shape: types.Type, rows: Words, arena: Words) -> tuple[list[Any], Words, list[Any]]:
    """Return the keys of one shape in order, their states' words, and their extra words, if any."""
    if ragged_keys.is_ragged(shape):
        return _sorted_ragged(shape, rows, arena)
    if shape == types.INT and rows[0, 1] >> 56 != _IN_ARENA:  # a small job would notice the rest
        rows = rows[rows[:, 0].view(np.int64).argsort()]
        return rows[:, 0].view(np.int64).tolist(), rows[:, 2:], []
    fields = _fields(kinds := list(_kinds(shape)), rows, arena)
    if len(fields) == 1 and isinstance(fields[0], KeyStrings):
        order, texts = fields[0].in_order()
        return _assemble(shape, iter([texts]), len(rows)), rows[:, 2:].take(order, axis=0), []
    columns = [f.to_list(np.arange(len(rows))) if isinstance(f, KeyStrings) else f for f in fields]
    ranks = [_ranks(column) if isinstance(column, list) else column for column in columns]
    order = np.lexsort(ranks[::-1]) if len(ranks) > 1 else np.argsort(ranks[0] if ranks else [0])
    ordered = (reordered(c, order) if isinstance(c, list) else c[order] for c in columns)
    extras = (fields[at][order].tolist() for at, kind in enumerate(kinds) if kind == _EXTRA)
    keys = _assemble(shape, ordered, len(rows))
    return keys, rows[:, 2:].take(order, axis=0), list(zip(*extras, strict=True))


def _sorted_ragged(
    shape: types.Type, rows: Words, arena: Words
) -> tuple[list[Any], Words, list[Any]]:
    """Do as `_sorted` does for keys that are rows. An extra counts the equal keys before one."""
    keys = unpack(shape, arena, (rows[:, 1] & _ARENA_OFFSET_MASK).astype(np.int64) + 1)
    if shape in _IN_PYTHONS_ORDER:
        order = sorted(range(len(keys)), key=keys.__getitem__)
        return [keys[row] for row in order], rows[order, 2:], []
    keys = list(map(key_order.canonical, keys))
    rank = list(map(key_order.order, keys)).__getitem__
    order = sorted(range(len(keys)), key=rank)
    repeats = [n for _, equals in groupby(order, rank) for n, _ in enumerate(equals)]
    return [keys[row] for row in order], rows[order, 2:], repeats


def _ranks(texts: list[Any]) -> Indices:
    rank = {text: at for at, text in enumerate(sorted(set(texts)))}
    return np.fromiter(map(rank.__getitem__, texts), np.int64, len(texts))


def _kinds(shape: types.Type) -> Iterator[str]:
    """Yield the kind of each stored field of a key."""
    if isinstance(shape, types.Tuple):
        for item in shape.items:
            yield from _kinds(item)
    elif isinstance(shape, types.StoredScalar):
        yield from ["int"] * (shape.words - shape.extra_words) + [_EXTRA] * shape.extra_words
    elif shape != types.NONE:
        yield types.kind_of(shape)


def _assemble(shape: types.Type, fields: Iterator[Any], count: int) -> list[Any]:
    """Build `count` keys of a shape from the next of the fields."""
    if isinstance(shape, types.StoredScalar):
        return shape.from_words([next(fields) for _ in range(shape.words)])
    if not isinstance(shape, types.Tuple):
        return [None] * count if shape == types.NONE else _to_list(str(shape), next(fields))
    items = [_assemble(item, fields, count) for item in shape.items]
    tuples = list(zip(*items, strict=True)) if items else [()] * count
    names = shape.names
    return (
        list(map(names.record.maker(names), tuples)) if isinstance(names, types.Fields) else tuples
    )


def _to_list(kind: str, field: Any) -> list[Any]:
    items: list[Any] = field
    if kind not in _TEXTS:
        items = (field.astype(bool) if kind == "bool" else field).tolist()
        for index in np.flatnonzero(field != field):
            items[index] = math.nan
    return items


def _fields(kinds: list[str], rows: Words, arena: Words) -> list[Any]:
    """Return an array for each number field of the keys, and `KeyStrings` for each string field.

    Only a key of one field can lie in its slot.
    """
    in_arena = np.flatnonzero(marks_of(rows) == _IN_ARENA)
    cursor = (rows[in_arena, 1] & _ARENA_OFFSET_MASK).astype(np.int64) + 1
    fields: list[Any] = []
    for kind in kinds:
        if kind in _TEXTS:
            fields.append(KeyStrings(kind, rows, arena, in_arena, cursor))
            cursor = cursor + (arena[cursor].view(np.int64) + 7) // 8
        else:
            (numbers := rows[:, 0].copy())[in_arena] = arena[cursor]
            fields.append(numbers.view(np.float64 if kind == "float" else np.int64))
        cursor = cursor + 1
    return fields
