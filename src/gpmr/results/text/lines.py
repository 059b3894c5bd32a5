"""The host's side of kernels/lines/template.h: a block's lines, as one buffer on the host."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gpmr.devices import cpu
from gpmr.devices.memory.buffers import BufferPool
from gpmr.devices.memory.host import HOST, MemorySpace, moved_block
from gpmr.devices.memory.native import LIBRARY, NativeSpace
from gpmr.model.data import rows
from gpmr.model.data.blocks import Block
from gpmr.model.sources import LONG_RECORD_BYTES, Bytes
from gpmr.results import export
from gpmr.results.text import sets
from gpmr.results.text.template import SOURCE, Template
from gpmr.tasks.base.block_store import Blocks

InPython = Callable[[list[Any], list[Any]], list[bytes]]
"""Takes a list of keys and a list of values, and returns the line of each pair."""

MIN_KERNEL_BYTES = 256 << 10
"""A process spells this much in CPython first, so that a small job never waits for a build."""


class TextLines(NamedTuple):
    """Lines end to end. `offsets` has the start of each and the end of the last, in `space`."""

    text: Bytes
    offsets: Any
    space: MemorySpace

    def cut(self, edges: rows.Indices) -> list[Bytes]:
        """Return the text of the lines between each two of these line numbers."""
        if len(edges) == 2:
            return [self.text]
        with (space := self.space).activate():
            places = space.to_host(space.pick(self.offsets, space.to_device(edges)))
        return [self.text[start:stop] for start, stop in pairwise(places.tolist())]


class LineDraft:
    """A block whose lines have been measured by a template, and can then be written."""

    _seen_bytes: ClassVar[int] = 0

    def __init__(self, space: MemorySpace, block: Block, template: Callable[[], Template]) -> None:
        """Measure the lines, unless CPython is to spell them all. The block may lie anywhere."""
        LineDraft._seen_bytes += block.nbytes
        repays_build = LineDraft._seen_bytes >= MIN_KERNEL_BYTES
        is_misplaced = repays_build and space.xp is not np and suits_cores(block)
        if is_misplaced and cpu.with_kernels(HOST, SOURCE):
            with space.activate():
                space, block = HOST, moved_block(block, space.to_host)
        kernels = cpu.with_kernels(space, SOURCE) if repays_build else None
        self._space, self._block, self._kernels = kernels or space, block, kernels
        self.hand_backs = len(block)
        """The number of rows that are left to CPython."""
        if kernels:
            with kernels.activate():
                self._measure(kernels, template())

    def handed_back(self, most: int | None = None) -> Iterator[export.Lists]:
        """Yield the rows that are left to CPython, or the first of them, in batches."""
        space, block = self._space, self._block
        if not self.hand_backs:
            return iter(())
        if self.hand_backs == len(block):
            block = block.slice(0, min(most or len(block), len(block)))
        else:
            with space.activate():
                block = taken(space, block, self._missing[:most])
        return export.batches(Blocks(space, [block]))

    def write(self, in_python: InPython, pool: BufferPool) -> TextLines:
        """Write the lines, and put those of `in_python` in the places of the rows handed back."""
        own = [line for pairs in self.handed_back() for line in in_python(*pairs)]
        sizes = np.fromiter(map(len, own), np.int64, len(own))
        joined = np.frombuffer(b"".join(own), np.uint8)
        if not (space := self._kernels) or len(own) == len(self._block):
            return TextLines(joined, np.append(0, np.cumsum(sizes)), HOST)
        with space.activate():
            text = pool.empty(space, self._size, np.uint8)
            self._launch(space, text)
            text = pool.to_host(space, text)
            if not own:
                return TextLines(text, self._offsets, space)
            offsets = space.to_host(self._offsets)
        text = np.insert(text, np.repeat(offsets[self._missing], sizes), joined)
        (added := np.zeros_like(offsets))[self._missing + 1] = sizes
        return TextLines(text, offsets + np.cumsum(added), HOST)

    def run_starts(self, most: int) -> rows.Indices | None:
        """Return the rows that start runs of equal lines, and then the number of rows.

        Return None if there are over `most` runs, or if only CPython could tell.
        """
        if not (space := self._kernels) or self.hand_backs or not most:
            return None
        with space.activate():
            self._launch(space, text := space.empty(self._size, np.uint8))
            marks = space.empty(count := len(self._block), np.uint8)
            space.run("MarkRuns", count, text, self._offsets, marks, module=space.load(SOURCE))
            starts = space.find_byte(marks, count)
            return space.to_host(starts) if len(starts) <= most + 1 else None

    def _measure(self, space: NativeSpace, template: Template) -> None:
        self._block = block = moved_block(self._block, space.to_device)
        keys, values = (sets.sorted_copy(space, side) for side in (block.keys, block.values))
        if keys is None or values is None:
            self._kernels = None
            return
        self._inputs = template.on(space), keys, values
        self._totals = space.zeros(len(block) + 2, np.int64)  # the offsets, and then the hand-backs
        self._offsets = self._totals[:-1]
        self._launch(space, None)
        space.accumulate(self._offsets)
        self._size, self.hand_backs = space.to_host(self._totals[-2:]).tolist()

    def _launch(self, space: NativeSpace, text: Any) -> None:
        arguments = *self._inputs, (self._offsets, self._totals[-1:], text)
        space.run("SpellLines", len(self._block), *arguments, module=space.load(SOURCE))

    @cached_property
    def _missing(self) -> rows.Indices:
        """The rows that were handed back, which are those whose lines have no bytes."""
        with self._space.activate():
            return np.flatnonzero(np.diff(self._space.to_host(self._offsets)) == 0)


def suits_cores(block: Block) -> bool:
    """Return whether rows are so long that a GPU, with a thread for each, would be the slower."""
    return block.nbytes >= LONG_RECORD_BYTES * len(block)


def taken(space: MemorySpace, block: Block, chosen: rows.Indices) -> Block:
    """Return the chosen rows of a block, in the space, which must be active."""
    block, order = moved_block(block, space.to_device), space.to_device(chosen)
    return Block(space.take(block.keys, order), space.take(block.values, order))


def grouped(space: MemorySpace, block: Block, groups: Any) -> tuple[Block, list[int], rows.Indices]:
    """Sort a block by a small number for each row, and keep the order within each group.

    Return the block, the numbers that occur, and the row at which each starts and the last ends.
    """
    if (groups[1:] < groups[:-1]).any():
        groups = groups.astype(np.min_scalar_type(groups.max()))  # for which NumPy sorts by radix
        with (space := cpu.with_kernels(space, LIBRARY) or space).activate():
            block = taken(space, block, order := np.argsort(groups, kind="stable"))
        groups = groups[order]
    starts = np.append(0, np.flatnonzero(groups[1:] != groups[:-1]) + 1)
    return block, groups[starts].tolist(), np.append(starts, len(groups))
