"""The strings of one field of a table's keys, as Python objects and in order.

A word count makes tens of thousands of them in the time that a GPU takes for gigabytes. Fresh
memory costs as much as the work done in it, so this makes few and narrow arrays.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]
Indices = NDArray[np.int64]

_HEAD = 15  # bytes, as in kernels/map/table.h


def marks_of(rows: Words) -> NDArray[np.uint8]:
    """The top byte of each row's second word."""
    return rows.view(np.uint8)[:, _HEAD]


def taken(texts: list[Any], order: Indices) -> list[Any]:
    return list(map(texts.__getitem__, order.tolist()))


class Texts:
    def __init__(self, kind: str, rows: Words, arena: Words, far: Indices, at: Indices) -> None:
        """The `far` rows have their sizes `at` those words of the arena, and then their bytes."""
        self._kind = kind
        self._arena = arena
        self._far = far
        self._at = at
        self._sizes = arena[at].view(np.int64)
        self._heads = np.empty((len(rows), 2), np.uint64)
        """Each string's first bytes, padded with zeros, and then a separator."""
        for index in (0, 1):
            self._heads[:, index] = rows[:, index]
            words = arena.take(at + 1 + index, mode="clip")
            self._heads[far, index] = np.where(self._sizes > 8 * index, words, 0)
        marks_of(self._heads)[:] = 1
        sizes = marks_of(rows) - 1 & _HEAD
        sizes[far] = np.where(self._sizes > _HEAD, 0, self._sizes)
        self._short_sizes = sizes

    def in_order(self) -> tuple[Indices, list[Any]]:
        """NumPy sorts them if their heads differ, and otherwise leaves Python little to do."""
        first = self._heads[:, 0].byteswap()
        first = first[order := np.argsort(first)]
        is_tied = first[1:] == first[:-1]
        tied = np.flatnonzero(np.append(is_tied, False) | np.append(False, is_tied))
        first, second = first[tied], self._heads[order[tied], 1].byteswap()
        order[tied] = order[tied][within := np.lexsort((second, first))]
        texts = self.to_list(order)
        if not ((np.diff(first) == 0) & (np.diff(second[within]) == 0)).any():
            return order, texts
        within = np.array(sorted(range(len(texts)), key=texts.__getitem__))
        return order[within], taken(texts, within)

    def to_list(self, order: Indices) -> list[Any]:
        is_long = self._sizes > _HEAD
        long = self._far[is_long]
        if len(long):
            (places := np.empty_like(order))[order] = np.arange(len(order))
            long = places[long]
        texts = self._short(order, long)
        data = self._arena.tobytes() if len(long) else b""
        starts, sizes = 8 * self._at[is_long] + 8, self._sizes[is_long]
        for row, text in zip(long.tolist(), self._sliced(data, starts, sizes), strict=True):
            texts[row] = text
        return texts

    def _short(self, order: Indices, long: Indices) -> list[Any]:
        """One `split` makes them all, unless one holds the padding or the separator."""
        heads = self._heads.take(order, axis=0)
        heads[long] = 0, 1 << 56
        joined = (data := heads.tobytes()).translate(None, b"\0")
        texts: list[Any] = (
            joined.decode().split("\1") if self._kind == "str" else joined.split(b"\1")
        )
        del texts[-1]
        if (len(texts), len(joined)) == (len(order), len(order) + self._short_sizes.sum()):
            return texts
        return self._sliced(data, 16 * np.arange(len(order)), self._short_sizes[order])

    def _sliced(self, data: bytes, starts: Indices, sizes: NDArray[Any]) -> list[Any]:
        cuts = zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
        texts = [data[start:stop] for start, stop in cuts]
        return list(map(bytes.decode, texts)) if self._kind == "str" else texts
