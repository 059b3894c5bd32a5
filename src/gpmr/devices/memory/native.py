"""A memory space whose device runs kernels: those in kernels/shuffle, and a job's own.

The CPU and the GPU share all of this, so that a machine without a GPU tests it. On a GPU the
kernels run in order on one stream, and the host waits only when it needs a number.
"""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from gpmr.devices.memory.host import MemorySpace
from gpmr.model.data.blocks import Column
from gpmr.model.sources import Bytes

LIBRARY = '#include "shuffle/moving.h"\n#include "shuffle/sorting.h"'


class FlatWords(tuple[int, ...]):
    """Kernel arguments that are already words. The caller must keep their arrays alive."""


NO_ROWS = FlatWords((0, 0, 0, 0))
"""A kernel's `Rows` argument for a column that is absent."""


class NativeSpace(MemorySpace, ABC):
    """A memory space that builds and launches kernels."""

    team_bits: int
    """Up to 2 to this power threads copy one row together."""
    threads: int
    """The most threads in one launch."""
    runs_in_order = False
    """Whether a launch takes its items one after another, so that a kernel may append to arrays."""

    def __init__(self) -> None:
        self._loaded: dict[str, Any] = {}
        self._building: dict[str, threading.Lock] = {}
        self.constant = lru_cache(256)(self.copy)
        """Like `copy`, but for small data that recurs, whose copies it keeps."""

    @abstractmethod
    def _build(self, source: str) -> Any:
        """Compile C++ source, and return a module that `launch` takes."""

    @abstractmethod
    def launch(self, module: Any, name: str, words: list[int], threads: int) -> None:
        """Launch a kernel on at most `threads` threads.

        `words` are a `Call` of kernels/runtime/parallel.h.
        """

    @abstractmethod
    def address(self, array: Any) -> int:
        """Return the address of an array in this space."""

    @abstractmethod
    def zeros(self, count: int, dtype: Any) -> Any:
        """Allocate an array of zeros."""

    @abstractmethod
    def shared(self, size: int) -> Bytes:
        """Allocate zeroed host memory that a running kernel can also read and write."""

    def workspace(self, *sizes: int) -> list[Any]:
        """Return buffers of some sizes in bytes, which this thread's next call may return again."""
        return [self.empty(size, np.uint8) for size in sizes]

    def has_loaded(self, source: str) -> bool:
        """Return whether `load` would return at once."""
        return source in self._loaded

    def load(self, source: str) -> Any:
        """Return the module of a source's kernels, which is built at its first use."""
        if source not in self._loaded:
            with self._building.setdefault(source, threading.Lock()):
                if source not in self._loaded:
                    self._loaded[source] = self._build(source)
        return self._loaded[source]

    def run(
        self, name: str, count: int, *arguments: Any, module: Any = None, threads: int = 0
    ) -> None:
        """Launch a kernel over `count` items, from `module` or else from `LIBRARY`.

        Its arguments are anything that `flatten` takes.
        """
        if count:
            words = [count, *self.flatten(arguments)]
            self.launch(module or self.load(LIBRARY), f"gpmr_{name}", words, threads or count)

    def run_shared(self, name: str, count: int, *arguments: Any, module: Any = None) -> None:
        """Do as `run` does, but on all the cores if this is the CPU, where `run` takes just one.

        The kernel's items must have no state in common, but through `fill_if_zero`.
        """
        self.run(name, count, *arguments, module=module)

    def flatten(self, arguments: tuple[Any, ...]) -> list[int]:
        """Turn a kernel's arguments into 64-bit words.

        They may be integers, arrays, columns, None for a null pointer, and tuples of these.
        """
        words: list[int] = []
        for argument in arguments:
            if isinstance(argument, int):
                words.append(argument % 2**64)
            elif isinstance(argument, FlatWords):
                words += argument
            elif isinstance(argument, tuple):
                words += self.flatten(argument)
            elif argument is None:
                words.append(0)
            elif isinstance(argument, Column):
                data = (
                    self.constant(argument.data.tobytes())
                    if argument.is_constant
                    else argument.data
                )
                first = self.address(data) - 8 * argument.base
                words += self.flatten((first, argument.offsets, argument.stride, argument.tags))
            else:
                words.append(self.address(argument))
        return words

    def flat_words(self, *arguments: Any) -> FlatWords:
        """Flatten arguments once, for use in many launches."""
        return FlatWords(self.flatten(arguments))

    def copy(self, data: bytes) -> Any:
        """Return a copy of some bytes in this space."""
        out = self.empty(len(data), np.uint8)
        if data:
            self.fill(out, [np.frombuffer(data, np.uint8)])
        return out

    def sums(
        self, name: str, count: int, *arguments: Any, module: Any = None, shared: bool = False
    ) -> tuple[Any, int]:
        """Run a kernel that writes a zero and each item's size. Return the prefix sum and total."""
        sizes = self.empty(count + 1, np.int64) if count else self.zeros(1, np.int64)
        (self.run_shared if shared else self.run)(name, count, *arguments, sizes, module=module)
        self.accumulate(sizes)
        return sizes, self.last(sizes)

    def accumulate(self, array: Any) -> None:
        """Replace an array with its inclusive prefix sum."""
        self.xp.cumsum(array, out=array)

    def last(self, array: Any) -> int:
        """Wait for an array's last item, and return it."""
        return int(self.to_host(array[-1:])[0])

    def find_byte(self, data: Any, size: int, byte: int = 1) -> Any:
        tiles = -(-size // 32)
        masks = self.empty(tiles, np.uint32)
        before, total = self.sums("MarkTiles", tiles, data, size, byte, masks)
        out = self.empty(total + 1, np.int64) if size else self.zeros(1, np.int64)
        bits = min(3, self.team_bits_for(total // max(1, tiles)))
        self.run("ListMarks", tiles << bits, bits, masks, before, size, total, out)
        return out

    def pick(self, array: Any, order: Any) -> Any:
        if array is None or array.itemsize != 8:
            return super().pick(array, order)
        out = self.empty(len(order), array.dtype)
        self.run("TakeRows", len(order), 0, (array, 0, 1, 0), (out, 0, 1, 0), order, 0)
        return out

    def ranks(self, words: Any, *, is_float: bool) -> tuple[int, int, bool]:
        """Return the least and the greatest rank of some numbers, and whether they are in order.

        A rank is an unsigned word that sorts as its number does.
        """
        self.run("RankRange", len(words), words, is_float, out := self.zeros(3, np.uint64))
        complement, greatest, descends = self.to_host(out).tolist()
        return 2**64 - 1 - complement, greatest, not descends

    def extent(self, words: Any) -> tuple[int, int]:
        least, greatest, _ = self.ranks(words, is_float=False)
        return least - 2**63, greatest - 2**63

    def longest(self, starts: Any) -> int:
        self.run("LongestGroup", len(starts) - 1, starts, out := self.zeros(1, np.int64))
        return self.last(out)

    def long_groups(self, starts: Any, size: int) -> tuple[Any, Any]:
        """Return the groups that have at least `size` values, and their sizes, on the host."""
        marks = self.empty(count := len(starts) - 1, np.uint8)
        self.run("MarkLongGroups", count, starts, size, marks)
        rows = self.find_byte(marks, count)[:-1]
        firsts, ends = (self.to_host(self.pick(starts[at:], rows)) for at in (0, 1))
        return self.to_host(rows), ends - firsts

    def pieces(self, starts: Any, size: int) -> tuple[Any, Any, Any]:
        firsts, count = self.sums("CountPieces", len(starts) - 1, starts, size)
        owners, cuts = self.empty(count + 1, np.int64), self.empty(count + 1, np.int64)
        self.run("ListPieces", count + 1, starts, firsts, len(starts) - 1, size, owners, cuts)
        return cuts, owners[:-1], firsts

    def count_matches(self, lefts: Any, rights: Any) -> tuple[Any, int]:
        return self.sums("CountMatches", len(lefts), lefts, rights)

    def list_matches(
        self, firsts: Any, left_starts: Any, right_starts: Any, right_counts: Any, places: range
    ) -> list[Any]:
        out = [self.empty(len(places), np.int64) for _ in range(3)]
        spans = firsts, left_starts, right_starts, right_counts, len(left_starts)
        self.run("ListMatches", len(places), spans, places.start, *out)
        return out

    def words(self, column: Column, first: int, count: int) -> Any:
        if column.stride == count:
            return column.data
        out, bits = self.empty(column.count * count, np.uint64), self.team_bits_for(count)
        self.run("TakeRows", column.count << bits, bits, column, (out, 0, count, 0), None, first)
        return out

    def texts(self, column: Column, field: int) -> tuple[Any, Any]:
        offsets, size = self.sums("TextSizes", column.count, column, field)
        data, bits = self.empty(size, np.uint8), self.team_bits_for(size // max(1, column.count))
        self.run("TakeTexts", column.count << bits, bits, column, field, offsets, data)
        return data, offsets

    def _take(self, column: Column, order: Any) -> Column:
        count = len(order)
        offsets, words = None, count * column.stride
        if column.offsets is not None:
            offsets, words = self.sums("RowSizes", count, column, order)
        tags = None if column.tags is None else self.empty(count, np.uint32)
        data = self.empty(words, np.uint64)
        out = replace(column, count=count, data=data, offsets=offsets, base=0, tags=tags)
        bits = self.team_bits_for(words // max(1, count))
        self.run("TakeRows", count << bits, bits, column, out, order, 0)
        return out

    def team_bits_for(self, items: int) -> int:
        """Return the power of two of the threads that share a row of that many items."""
        return min(self.team_bits, max(0, items - 1).bit_length())
