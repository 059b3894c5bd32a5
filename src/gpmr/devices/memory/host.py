"""The memory space, in which a device keeps its arrays and moves rows, and the host's own.

`MemorySpace` uses NumPy alone, and so serves machines without a C++ compiler. `NativeSpace`
replaces its slow methods with kernels.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from gpmr.devices.memory import copying
from gpmr.model import sources, types
from gpmr.model.data import blocks, rows
from gpmr.model.data.blocks import Block, Column
from gpmr.model.errors import OutOfMemory


class MemorySpace:
    """Host memory, and the base class of every device's memory space."""

    name = "python"
    xp: Any = np
    """The module of its arrays: NumPy or CuPy."""

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Make this the thread's device, and turn its library's exceptions into `DeviceError`."""
        try:
            yield
        except MemoryError as error:
            raise OutOfMemory("out of memory; give the engine a lower `memory`") from error

    def wait(self) -> None:
        """Wait until the work that has been launched has ended."""

    def check(self) -> None:
        """Raise `DeviceFault` if an error has left the device unusable."""

    def enable_peer_access(self, other: Any) -> None:
        """Prepare for copies from another space of the same class."""

    def holds(self, array: Any) -> bool:
        """Return whether an array is in this space."""
        return isinstance(array, np.ndarray)

    def empty(self, count: int, dtype: Any) -> Any:
        """Allocate an array, with readable padding after it."""
        return sources.allocate(count * np.dtype(dtype).itemsize).view(dtype)

    def fill(self, out: Any, parts: Sequence[Any]) -> None:
        """Copy parts of `out`'s dtype into it, one after another, wherever each of them is."""
        copying.fill(out.reshape(-1).view(np.uint8), parts)

    def to_device(self, array: Any) -> Any:
        """Return the array in this space, copied if it is elsewhere. None stays None."""
        if array is None or self.holds(array):
            return array
        out = self.empty(array.nbytes // array.dtype.itemsize, array.dtype)
        self.fill(out, [array])
        return out.reshape(getattr(array, "shape", -1))

    def to_host(self, array: Any) -> Any:
        """Return the array on the host, copied if it is elsewhere. None stays None."""
        if array is None or isinstance(array, np.ndarray):
            return array
        out = HOST.empty(array.nbytes // array.dtype.itemsize, array.dtype)
        self.fill(out, [array])
        return out.reshape(getattr(array, "shape", -1))

    def joined(self, parts: Sequence[Block]) -> Block:
        """Concatenate blocks into one in this space."""
        return Block(self.concat([p.keys for p in parts]), self.concat([p.values for p in parts]))

    def concat(self, parts: Sequence[Column]) -> Column:
        """Concatenate columns into one in this space, which has every type that they have."""
        parts = [part for part in parts if part.count] or parts[:1]
        first, count = parts[0], sum(part.count for part in parts)
        if len(parts) == 1:
            return moved(first, self.to_device)
        form = self.joint_form(parts)
        data, offsets, tags = form.data, None, None
        if not form.is_constant:
            parts = [self.expand_constant(part) for part in parts]
            data = self.empty(sum(len(part.data) for part in parts), np.uint64)
            self.fill(data, [part.data for part in parts])
        if form.offsets is not None:
            offsets = self._offsets(parts, count)
        if form.tags is not None:
            tags = self.xp.concatenate([self.tags(part, form.types) for part in parts])
        return replace(form, count=count, data=data, offsets=offsets, tags=tags)

    @staticmethod
    def joint_form(parts: Sequence[Column]) -> Column:
        """Return a column without rows, whose form can hold those of all these columns."""
        first, empty = parts[0], blocks.nothing(0).data
        row_types = tuple(dict.fromkeys(type_ for part in parts for type_ in part.types))
        dtype = first.dtype if all(part.dtype == first.dtype for part in parts) else None
        alike = (p.is_constant and np.array_equal(p.data, first.data) for p in parts)
        if len(row_types) == 1 and all(alike):
            return Column(row_types, 0, first.data, dtype=dtype)
        stride, *others = {len(part.data) if part.is_constant else part.stride for part in parts}
        tags = np.empty(0, np.uint32) if len(row_types) > 1 else None
        if others or any(part.offsets is not None for part in parts):
            return Column(row_types, 0, empty, 0, np.zeros(1, np.int64), tags=tags, dtype=dtype)
        return Column(row_types, 0, empty, stride, tags=tags, dtype=dtype)

    def tags(self, column: Column, row_types: tuple[types.Type, ...]) -> Any:
        """Return the index of each row's type in `row_types`."""
        numbers = np.array([row_types.index(type_) for type_ in column.types], np.uint32)
        if column.tags is None:
            return self.xp.full(column.count, numbers[0], np.uint32)
        return self.to_device(numbers)[self.to_device(column.tags)]

    def expand_constant(self, column: Column) -> Column:
        """Return the column with a stored row for each pair, even if it is constant."""
        if not column.is_constant or not (stride := len(column.data)):
            return column
        data = self.empty(column.count * stride, np.uint64)
        data.reshape(-1, stride)[:] = self.to_device(column.data)
        return replace(column, data=data, stride=stride)

    def take(self, column: Column, order: Any) -> Column:
        """Return a column of the rows at the indices in `order`."""
        if column.is_constant:
            return replace(column, count=len(order), tags=self.pick(column.tags, order))
        return self._take(column, order)

    def pick(self, array: Any, order: Any) -> Any:
        """Return an array's items at the indices in `order`. None stays None."""
        return None if array is None else array[order]

    def find_byte(self, data: Any, size: int, byte: int = 1) -> Any:
        """Return the positions of a byte in the first `size` of padded data, followed by `size`."""
        return np.append(np.flatnonzero(data[:size] == byte), size)

    def extent(self, words: Any) -> tuple[int, int]:
        """Return the least and the greatest of some words, read as signed integers."""
        return int(words.view(np.int64).min()), int(words.view(np.int64).max())

    def longest(self, starts: Any) -> int:
        """Return the size of the largest group, from the groups' offsets."""
        return int(np.diff(starts).max(initial=0))

    def pieces(self, starts: Any, size: int) -> tuple[Any, Any, Any]:
        """Cut groups into pieces of at most `size` values.

        Return the pieces' offsets, the group of each piece, and the index of each group's first
        piece, followed by the number of pieces.
        """
        counts = -(-np.diff(starts) // size)
        owners = np.repeat(np.arange(len(counts)), counts)
        cuts = starts[owners] + size * rows.spread(np.zeros_like(counts), counts)
        return np.append(cuts, starts[-1]), owners, np.append(0, np.cumsum(counts))

    def count_matches(self, lefts: Any, rights: Any) -> tuple[Any, int]:
        """Return where each key's joined pairs start, given its sides' counts, and their total."""
        firsts = np.append(0, np.cumsum(lefts * rights))
        return firsts, int(firsts[-1])

    def list_matches(
        self, firsts: Any, left_starts: Any, right_starts: Any, right_counts: Any, places: range
    ) -> list[Any]:
        """Return the key, the left row and the right row of the joined pairs at some places."""
        owners = np.searchsorted(firsts, at := np.arange(places.start, places.stop), "right") - 1
        lefts, rights = np.divmod(at - firsts[owners], right_counts[owners])
        return [owners, left_starts[owners] + lefts, right_starts[owners] + rights]

    def words(self, column: Column, first: int, count: int) -> Any:
        """Return `count` fixed words of every row, from word `first`. It may share memory."""
        return column.data[column.starts()[:, None] + np.arange(first, first + count)].reshape(-1)

    def texts(self, column: Column, field: int) -> tuple[Any, Any]:
        """Return the bytes of every row's string in word `field`, and their offsets."""
        starts = column.starts()
        words = column.data[starts + field].view(np.int64)
        sizes = words >> 32 & 0x7FFFFFFF
        data = column.data.view(np.uint8)[rows.spread(8 * starts + (words & 0xFFFFFFFF), sizes)]
        return data, np.append(0, np.cumsum(sizes))

    def _take(self, column: Column, order: Any) -> Column:
        offsets, starts = None, order * column.stride
        sizes = np.full(len(order), column.stride)
        if column.offsets is not None:
            starts, sizes = column.offsets[order] - column.base, np.diff(column.offsets)[order]
            offsets = np.append(0, np.cumsum(sizes))
        data = self.empty(int(sizes.sum()), np.uint64)
        column.data.take(rows.spread(starts, sizes), out=data)
        tags = self.pick(column.tags, order)
        return replace(column, count=len(order), data=data, offsets=offsets, base=0, tags=tags)

    def _offsets(self, parts: Sequence[Column], count: int) -> Any:
        """Return the rows' offsets in the concatenation of some columns."""
        offsets, row, word = self.empty(count + 1, np.int64), 0, 0
        for part in parts:
            target = offsets[row : row + part.count + 1]
            if part.offsets is None:
                target[:] = self.xp.arange(len(target)) * part.stride + word
            else:
                self.fill(target, [part.offsets])
                target += word - part.base
            row, word = row + part.count, word + len(part.data)
        return offsets


HOST = MemorySpace()


def moved(column: Column, move: Callable[[Any], Any]) -> Column:
    """Return the column with `move` applied to its arrays. A constant's row stays on the host."""
    return replace(
        column,
        data=column.data if column.is_constant else move(column.data),
        offsets=None if column.offsets is None else move(column.offsets),
        tags=None if column.tags is None else move(column.tags),
    )


def moved_block(block: Block, move: Callable[[Any], Any]) -> Block:
    """Return the block with `move` applied to its arrays."""
    return Block(moved(block.keys, move), moved(block.values, move))
