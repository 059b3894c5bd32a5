"""Decoding and sorting the strings in one field of a table's keys.

A word count makes tens of thousands of them in the time that a GPU takes for gigabytes. Fresh
memory costs as much as the work done in it, so this module makes few and narrow arrays.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]
Indices = NDArray[np.int64]

_INLINE_BYTES = 15  # the longest key that lies in its slot, as in kernels/map/table.h


def marks_of(rows: Words) -> NDArray[np.uint8]:
    """Return each slot's mark, the top byte of its second word, which says where its key is."""
    return rows.view(np.uint8)[:, _INLINE_BYTES]


def reordered(texts: list[Any], order: Indices) -> list[Any]:
    """Return a list's items at the indices in `order`."""
    return list(map(texts.__getitem__, order.tolist()))


class KeyStrings:
    """One string field of the keys in some slots.

    The rows `in_arena` have their size at the arena's words `at`, and their bytes after that.
    """

    def __init__(
        self, kind: str, rows: Words, arena: Words, in_arena: Indices, at: Indices
    ) -> None:
        self._kind = kind
        self._arena = arena
        self._in_arena = in_arena
        self._at = at
        self._sizes = arena[at].view(np.int64)
        self._heads = np.empty((len(rows), 2), np.uint64)
        """Each string's first bytes, padded with zeros, and then a separator."""
        for index in (0, 1):
            self._heads[:, index] = rows[:, index]
            words = arena.take(at + 1 + index, mode="clip")
            self._heads[in_arena, index] = np.where(self._sizes > 8 * index, words, 0)
        marks_of(self._heads)[:] = 1
        sizes = marks_of(rows) - 1 & _INLINE_BYTES
        sizes[in_arena] = np.where(self._sizes > _INLINE_BYTES, 0, self._sizes)
        self._short_sizes = sizes

    def in_order(self) -> tuple[Indices, list[Any]]:
        """Return the order that sorts the strings, and the sorted strings.

        NumPy sorts them by their first bytes, which leaves Python little or nothing to do.
        """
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
        return order[within], reordered(texts, within)

    def to_list(self, order: Indices) -> list[Any]:
        """Return the strings as Python objects, in the order of a permutation."""
        is_long = self._sizes > _INLINE_BYTES
        long = self._in_arena[is_long]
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
        """Return the strings, with an empty one in the place of each that is `long`.

        One `split` makes them all, unless one of them holds the padding or the separator.
        """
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
