"""Turns a table's slots, laid out as kernels/table.h says, into sorted Python objects."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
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
_TEXTS = ("str", "bytes")
_SHORT = 4  # words of a string
_LOW = np.array([256**count - 1 for count in range(9)], np.uint64)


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
    fields = _fields(list(_kinds(shape)), rows, arena)
    if len(fields) == 1 and isinstance(fields[0], _Texts):
        order, texts = fields[0].in_order()
        return _assemble(shape, iter([texts]), len(rows)), rows[:, 2:].take(order, axis=0)
    columns = [field.to_list() if isinstance(field, _Texts) else field for field in fields]
    ranks = [_ranks(column) if isinstance(column, list) else column for column in columns]
    order = np.lexsort(ranks[::-1]) if len(ranks) > 1 else np.argsort(ranks[0] if ranks else [0])
    taken = (_taken(c, order) if isinstance(c, list) else c[order] for c in columns)
    return _assemble(shape, taken, len(rows)), rows[:, 2:].take(order, axis=0)


def _ranks(texts: list[Any]) -> Indices:
    rank = {text: at for at, text in enumerate(sorted(set(texts)))}
    return np.fromiter(map(rank.__getitem__, texts), np.int64, len(texts))


def _taken(texts: list[Any], order: Indices) -> list[Any]:
    return list(map(texts.__getitem__, order.tolist()))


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
        return times.from_words(kind, *(next(fields) for _ in _kinds(shape)))
    if not isinstance(shape, types.Tuple):
        return [None] * count if shape == types.NONE else _to_list(kind, next(fields))
    items = [_assemble(item, fields, count) for item in shape.items]
    return list(zip(*items, strict=True)) if items else [()] * count


def _to_list(kind: str, field: Any) -> list[Any]:
    items: list[Any] = field
    if kind not in _TEXTS:
        items = (field.astype(bool) if kind == "bool" else field).tolist()
        for index in np.flatnonzero(field != field):
            items[index] = math.nan
    return items


def _fields(kinds: list[str], rows: Words, arena: Words) -> list[Any]:
    """An array for each number of the keys, and `_Texts` for each string."""
    marks = (rows[:, 1] >> 56).astype(np.int64)
    is_far = marks == _IN_ARENA
    memory = np.concatenate([arena, rows[:, :2].ravel(), np.zeros(_SHORT, np.uint64)])
    near = len(arena) + 2 * np.arange(len(rows))  # where a key of one field may lie
    cursor = np.where(is_far, (rows[:, 1] & _PLACE).astype(np.int64) + 1, near)
    fields: list[Any] = []
    for kind in kinds:
        words = memory.view(np.float64 if kind == "float" else np.int64)[cursor]
        cursor = cursor + is_far
        if kind in _TEXTS:
            fields.append(_Texts(kind, memory, cursor, np.where(is_far, words, marks - 1 & 15)))
            cursor = cursor + (fields[-1].sizes + 7) // 8
        else:
            fields.append(words)
    return fields


@dataclass
class _Texts:
    kind: str
    memory: Words
    starts: Indices
    """In words."""
    sizes: Indices

    def in_order(self) -> tuple[Indices, list[Any]]:
        """NumPy sorts them if they differ in their first sixteen bytes, and else prepares them."""
        first = self._word(0).byteswap()
        order = np.argsort(first)
        is_tied = np.diff(first := first[order]) == 0
        tied = np.flatnonzero(np.append(is_tied, False) | np.append(False, is_tied))
        first, second = first[tied], self._at(order[tied])._word(1).byteswap()
        order[tied] = order[tied][within := np.lexsort((second, first))]
        texts = self._at(order).to_list()
        if not ((np.diff(first) == 0) & (np.diff(second[within]) == 0)).any():
            return order, texts
        within = np.array(sorted(range(len(texts)), key=texts.__getitem__))
        return order[within], _taken(texts, within)

    def to_list(self) -> list[Any]:
        """One `split` makes the short ones, unless one holds the padding or the separator."""
        is_long = self.sizes >= 8 * _SHORT
        short = replace(self, sizes=np.where(is_long, 0, self.sizes))
        width = int(short.sizes.max()) // 8 + 1
        padded = np.column_stack([short._word(index) for index in range(width)])
        padded[:, -1] |= 1 << 56
        joined = padded.tobytes().translate(None, b"\0")
        texts: list[Any] = (
            joined.decode().split("\1") if self.kind == "str" else joined.split(b"\1")
        )
        del texts[-1]
        if (len(texts), len(joined)) != (len(padded), len(padded) + short.sizes.sum()):
            return self._sliced()
        long = np.flatnonzero(is_long)
        for row, text in zip(long.tolist(), self._at(long)._sliced(), strict=True):
            texts[row] = text
        return texts

    def _sliced(self) -> list[Any]:
        data, starts = self.memory.tobytes() if len(self.sizes) else b"", 8 * self.starts
        cuts = zip(starts.tolist(), (starts + self.sizes).tolist(), strict=True)
        texts = [data[start:stop] for start, stop in cuts]
        return list(map(bytes.decode, texts)) if self.kind == "str" else texts

    def _at(self, rows: Indices) -> _Texts:
        return replace(self, starts=self.starts[rows], sizes=self.sizes[rows])

    def _word(self, index: int) -> Words:
        """With zeros past the end."""
        masks = _LOW.take(self.sizes - 8 * index, mode="clip")
        words: Words = self.memory.take(self.starts + index) & masks
        return words
