"""Turns a table's slots, laid out as kernels/table.h says, into sorted Python objects."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpmr.compiler.effects import COUNTER
from gpmr.compiler.program import FoldingProgram
from gpmr.model import times, types
from gpmr.model.partial import Folded, Partial

Words = NDArray[np.uint64]
Indices = NDArray[np.int64]

_IN_ARENA = 254
_PLACE = (1 << 40) - 1
_OFFSET = "offset"
_TEXTS = {"str": pa.large_string(), "bytes": pa.large_binary()}


def read(program: FoldingProgram, slots: Words, arena: Words) -> Partial:
    if program.state.uses is not None:
        slots = slots[slots[:, 2 + program.state.uses] != 0]
    marks = slots[:, 1] >> 56
    shapes = np.where(marks == _IN_ARENA, slots[:, 1] >> 40 & 0xFFFF, marks - 1 >> 4)
    out = Partial()
    for index, shape in enumerate(program.shapes):
        rows = slots if len(program.shapes) == 1 else slots[shapes == index]
        if len(rows) == 0:
            continue
        keys, states = _sorted(types.STR if shape == COUNTER else shape, rows, arena)
        if shape == COUNTER and program.state.counter:
            out.tally.counters.update(
                dict(zip(keys, program.state.counter.read(states), strict=True))
            )
        else:
            folded = Folded(keys, program.state.reader.read(states))
            out.blocks += _by_offsets(folded) if _OFFSET in _kinds(shape) else [folded]
    return out


def _by_offsets(folded: Folded) -> list[Folded]:
    """One moment has a slot for each offset that it came with, but a block's keys must differ."""

    def offsets(key: Any) -> Any:
        return tuple(map(offsets, key)) if type(key) is tuple else getattr(key, "tzinfo", None)

    blocks: dict[Any, Folded] = defaultdict(lambda: Folded([], []))
    for key, state in zip(folded.keys, folded.states, strict=True):
        block = blocks[offsets(key)]
        block.keys.append(key)
        block.states.append(state)
    return list(blocks.values())


def _sorted(shape: types.Type, rows: Words, arena: Words) -> tuple[list[Any], Words]:
    kinds = list(_kinds(shape))
    if not kinds:
        return _assemble(shape, iter(()), 1), rows[:, 2:]
    away = rows[:, 1] >> 56 == _IN_ARENA
    near, far = rows.compress(~away, axis=0), rows.compress(away, axis=0)
    if kinds[0] in _TEXTS:  # Arrow sorts much faster once the first eight bytes are in order
        near = near.take(np.argsort(near[:, 0].byteswap()), axis=0)
    far = far[np.argsort(far[:, 1] & _PLACE)]
    columns = _from_arena(kinds, arena, (far[:, 1] & _PLACE).astype(np.int64))
    if len(near):
        columns = [pa.concat_arrays([_from_heads(kinds[0], near), columns[0]])]
    order = _order(columns)
    fields = (column.take(order) for column in columns)
    states = np.concatenate([near[:, 2:], far[:, 2:]]).take(_view(order, np.int64), axis=0)
    return _assemble(shape, fields, len(rows)), states


def _order(columns: list[Any]) -> Any:
    """Arrow sorts as model/keys.py does: text by code point, and NaN after the numbers."""
    if len(columns) == 1 and columns[0].type == pa.int64():  # NumPy is several times faster
        return _numbers("int", np.argsort(_view(columns[0], np.int64)).view(np.uint64))
    if len(columns) == 1:
        return pc.array_sort_indices(columns[0])
    table = pa.Table.from_arrays(columns, names=[str(index) for index in range(len(columns))])
    return pc.sort_indices(table, [(name, "ascending") for name in table.column_names])


def _kinds(shape: types.Type) -> Iterator[str]:
    if isinstance(shape, types.Tuple):
        for item in shape.items:
            yield from _kinds(item)
    elif shape == types.AWARE:
        yield from (types.AWARE.kind, _OFFSET)
    elif shape != types.NONE:
        yield types.kind_of(shape)


def _assemble(shape: types.Type, fields: Iterator[Any], count: int) -> list[Any]:
    if (kind := types.kind_of(shape)) in types.TIMES:
        words = [_view(next(fields), np.int64) for _ in _kinds(shape)]
        return times.from_words(kind, *words)
    if not isinstance(shape, types.Tuple):
        return [None] * count if shape == types.NONE else _to_list(kind, next(fields))
    items = [_assemble(item, fields, count) for item in shape.items]
    return list(zip(*items, strict=True)) if items else [()] * count


def _from_heads(kind: str, rows: Words) -> Any:
    if kind not in _TEXTS:
        return _numbers(kind, rows[:, 0])
    sizes = ((rows[:, 1] >> 56) - 1 & 15).astype(np.int64)
    return _texts(kind, rows, rows.strides[0] * np.arange(len(rows)), sizes)


def _from_arena(kinds: list[str], arena: Words, places: Indices) -> list[Any]:
    columns, cursor = [], places + 1
    for kind in kinds:
        words = arena[cursor]
        cursor = cursor + 1
        if kind in _TEXTS:
            sizes = words.astype(np.int64)
            columns.append(_texts(kind, arena, 8 * cursor, sizes))
            cursor = cursor + (sizes + 7) // 8
        else:
            columns.append(_numbers(kind, words))
    return columns


def _numbers(kind: str, words: Words) -> Any:
    type_ = pa.float64() if kind == "float" else pa.int64()
    return pa.Array.from_buffers(
        type_, len(words), [None, pa.py_buffer(np.ascontiguousarray(words))]
    )


def _texts(kind: str, memory: Words, starts: Indices, sizes: Indices) -> Any:
    """`starts` ascend, so the strings and the gaps between them are one Arrow array."""
    edges = np.zeros(2 * len(starts) + 1, np.int64)
    edges[1::2], edges[2::2] = starts, starts + sizes
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(memory)]
    with_gaps = pa.Array.from_buffers(_TEXTS[kind], len(edges) - 1, buffers)
    return with_gaps.take(_numbers("int", np.arange(1, len(edges), 2, dtype=np.uint64)))


def _view(column: Any, dtype: type) -> NDArray[Any]:
    """Arrow's own `to_numpy` imports pandas, which takes longer than a small job."""
    return np.frombuffer(column.buffers()[1], dtype, len(column))


def _to_list(kind: str, column: Any) -> list[Any]:
    if kind in _TEXTS:
        return list(column.to_pylist())
    array = _view(column, np.float64 if kind == "float" else np.int64)
    items: list[Any] = (array.astype(bool) if kind == "bool" else array).tolist()
    for index in np.flatnonzero(array != array):
        items[index] = math.nan
    return items
