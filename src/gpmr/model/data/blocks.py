"""Pairs between stages: two columns of rows, laid out as model/data/rows.py says.

A column's arrays may lie on the host, on a GPU or in a spill file. All that this module asks of
them is a length, a slice and one element.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpmr.model import types
from gpmr.model.data import inference, keys, ragged_keys, rows
from gpmr.model.types import Type

_MOST_SHAPES = 64


@dataclass(frozen=True, eq=False)
class Column:
    """The keys or the values of a block, as rows of 64-bit words.

    Row `i` starts at word `offsets[i] - base` of `data`, or without offsets at `i * stride`.

    So with neither, every row is the same, and `data` stays on the host. Where there are several
    types, `tags` gives each row's. `dtype` is that of the array which the numbers came from.
    """

    types: tuple[Type, ...]
    count: int
    data: Any
    stride: int = 0
    offsets: Any = None
    base: int = 0
    tags: Any = None
    dtype: str | None = None

    @property
    def is_constant(self) -> bool:
        return self.stride == 0 and self.offsets is None

    @property
    def nbytes(self) -> int:
        words = 0 if self.is_constant else len(self.data)
        each = 8 * (self.offsets is not None) + 4 * (self.tags is not None)
        return 8 * words + each * self.count

    def slice(self, start: int, stop: int) -> Column:
        if (start, stop) == (0, self.count):
            return self
        count, tags = stop - start, None if self.tags is None else self.tags[start:stop]
        if self.offsets is None:
            words = slice(start * self.stride, stop * self.stride) if self.stride else slice(None)
            data, offsets, low = self.data[words], None, self.base
        else:
            low, high = int(self.offsets[start]), int(self.offsets[stop])
            data = self.data[low - self.base : high - self.base]
            offsets = self.offsets[start : stop + 1]
        # A shuffle takes very many slices, and `replace` would be most of their time.
        return Column(self.types, count, data, self.stride, offsets, low, tags, self.dtype)

    def starts(self) -> rows.Indices:
        """Return the word of `data` at which each row starts. The column must be on the host."""
        if self.offsets is None:
            return np.arange(self.count) * self.stride
        starts: rows.Indices = self.offsets[:-1] - self.base
        return starts

    def to_list(self) -> list[Any]:
        """Return the rows as Python objects. The column must be on the host."""
        starts = self.starts()
        if self.tags is None or not self.count:
            return rows.unpack(self.types[0], self.data, starts)
        return rows.by_tag(
            self.tags, lambda i, at: rows.unpack(self.types[i], self.data, starts[at])
        )

    def to_keys(self) -> list[Any]:
        """Return the rows as canonical keys, in which every NaN is the same object."""
        cells = self.to_list()
        return list(map(keys.canonical, cells)) if "float" in str(self.types) else cells

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore the padding that kernels read into, and copy arrays out of the message."""
        padded = rows.new_words(len(state["data"]))
        padded[:] = state["data"]
        own = {name: state[name].copy() for name in ("offsets", "tags") if state[name] is not None}
        self.__dict__.update(state, data=padded, **own)


@dataclass(frozen=True, eq=False)
class Block:
    """A batch of pairs, as a column of keys and a column of values."""

    keys: Column
    values: Column

    def __len__(self) -> int:
        return self.keys.count

    @property
    def nbytes(self) -> int:
        """The bytes that the block takes, and at least 4 for each pair, which sorting needs."""
        return max(self.keys.nbytes + self.values.nbytes, 4 * len(self))

    def slice(self, start: int, stop: int) -> Block:
        return Block(self.keys.slice(start, stop), self.values.slice(start, stop))

    def cut(self, size: int) -> list[Block]:
        """Return slices of the block that have about `size` bytes each."""
        step = max(1, math.ceil(len(self) / math.ceil(max(1, self.nbytes) / size)))
        return [self.slice(at, min(at + step, len(self))) for at in range(0, len(self), step)]


@dataclass(frozen=True, eq=False)
class Groups:
    """The values of some keys, gathered by key.

    Group `i` has the rows from `starts[i]` to `starts[i + 1]` of `values`, and of `ordered`.
    """

    keys: Column
    starts: Any
    values: Column
    ordered: Column | None = None

    def __len__(self) -> int:
        return self.keys.count

    def slice(self, start: int, stop: int) -> Groups:
        return replace(
            self, keys=self.keys.slice(start, stop), starts=self.starts[start : stop + 1]
        )


def constant(value: Any, count: int) -> Column:
    """Return a column that repeats one value, which it stores once."""
    type_ = inference.infer([value])
    return Column((type_,), count, rows.pack(type_, [value])[0])


def nothing(count: int) -> Column:
    """Return a column of None."""
    return Column((types.NONE,), count, _NO_WORDS)


def of_values(cells: list[Any]) -> Column:
    """Return a column of Python objects, pickling those that have no compiled form."""
    type_ = inference.infer(cells)
    return _column((type_,), *rows.pack(type_, cells, keeps=True))


def of_keys(cells: list[Any]) -> Column:
    """Return a column of canonical keys. Only a ragged key's type has unions."""
    if type_ := ragged_keys.common_shape(inference.infer(cells)):
        return _column((type_,), *rows.pack(type_, cells))
    shapes: dict[Type, list[int]] = defaultdict(list)
    for row, key in enumerate(cells):
        shape = inference.key_shape(key)
        shapes[shape if shape in shapes or len(shapes) < _MOST_SHAPES else types.ODD_KEY].append(
            row
        )
    tags, sizes = np.empty(len(cells), np.uint32), np.empty(len(cells), np.int64)
    packed = []
    for tag, (shape, members) in enumerate(shapes.items()):
        words, offsets = rows.pack(shape, [cells[row] for row in members], keeps=True)
        tags[members], sizes[members] = tag, np.diff(offsets)
        packed.append((members, words))
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    data = rows.new_words(int(offsets[-1]))
    for members, words in packed:
        data[rows.spread(offsets[members], sizes[members])] = words
    column = _column(tuple(shapes) or (types.NONE,), data, offsets)
    return replace(column, tags=tags) if len(shapes) > 1 else column


def of_pairs(keys: list[Any], values: list[Any]) -> Block:
    return Block(of_keys(keys), of_values(values))


def _column(types: tuple[Type, ...], data: rows.Words, offsets: rows.Indices) -> Column:
    sizes = np.diff(offsets)
    if len(sizes) and sizes.min() != sizes.max():
        return Column(types, len(sizes), data, offsets=offsets)
    return Column(types, len(sizes), data, int(sizes[0]) if len(sizes) else 0)


_NO_WORDS = rows.new_words(0)
NO_PAIRS = Block(nothing(0), nothing(0))
