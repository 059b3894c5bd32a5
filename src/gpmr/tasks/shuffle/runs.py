"""Sorted runs, and cutting all of them into ranges of keys that each fit in memory.

A sorted run keeps a sample of its keys on the host; the rows from one sample to the next are a
page. The samples say where to cut, and to within a page where each cut falls in each run. A range
loads those pages whole, sorts them, and drops what lies outside it. So no run is read to plan,
ranges are independent, and their results are in key order.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from gpmr.devices.memory import sorting, stored_blocks
from gpmr.devices.memory.host import MemorySpace, moved
from gpmr.devices.memory.stored_blocks import Whereabouts
from gpmr.model import types
from gpmr.model.data.blocks import Block, Column

# A block has this many pages for each run, so a range loads at most a quarter more than it keeps.
_PAGES_PER_RUN = 4
_MIN_PAGE_ROWS = 8
_MIN_GATHERED = 16  # fewer slices do not repay the native code's build
# Slices that are larger on average are copied one by one: on many threads, and to a GPU directly.
_MAX_GATHERED_BYTES, _MAX_GATHERED_FOR_GPU_BYTES = 1 << 20, 128 << 10


class RunPart(NamedTuple):
    """A block of pairs in the shuffle. If `states` is set, its values are a fold's states."""

    block: Block
    states: bool


class RunSlice(NamedTuple):
    """The rows from `start` to `stop` of a block in the shuffle, which have not been read."""

    block: Block
    states: bool
    start: int
    stop: int
    whereabouts: Whereabouts | None = None

    @staticmethod
    def whole(block: Block, states: bool) -> RunSlice:
        return RunSlice(block, states, 0, len(block))

    def part(self) -> RunPart:
        return RunPart(self.block.slice(self.start, self.stop), self.states)


class Cut(NamedTuple):
    """A boundary between ranges: just before a key, or just `after` it."""

    key: Any
    after: bool


@dataclass
class SampledBlock:
    """A sorted block, with a sample of its keys on the host."""

    block: Block
    samples: Column
    sample_rows: Any
    """The row of each sample."""

    @staticmethod
    def of(space: MemorySpace, block: Block, stored: Block, runs: int) -> SampledBlock:
        """Sample a block that is kept as `stored`, finely enough to cut so many `runs` together."""
        sample_rows = np.arange(
            0, len(block), max(_MIN_PAGE_ROWS, len(block) // (_PAGES_PER_RUN * max(runs, 16)))
        )
        samples = space.take(moved(block.keys, space.to_device), space.to_device(sample_rows))
        return SampledBlock(stored, moved(samples, space.to_host), sample_rows)


class SortedRun:
    """Blocks of pairs in key order, with a sample of their keys."""

    def __init__(self, pieces: list[SampledBlock], *, states: bool) -> None:
        self.states = states
        self.blocks = [piece.block for piece in pieces]
        self.samples = [piece.samples for piece in pieces]
        self._whereabouts = list(map(Whereabouts.of, self.blocks))
        self._starts = starts = [0, *accumulate(map(len, self.blocks))]
        self.sample_rows = np.concatenate(
            [*(p.sample_rows + at for p, at in zip(pieces, starts, strict=False)), starts[-1:]]
        )
        """The row of each sample, and then the number of rows."""
        self.row_bytes = sum(block.nbytes for block in self.blocks) / starts[-1]

    def slices(self, start: int, stop: int) -> Iterator[RunSlice]:
        """Yield the slices of its blocks that make up the rows from `start` to `stop`."""
        at = bisect_right(self._starts, start) - 1
        while start < stop:
            first, end = self._starts[at], min(stop, self._starts[at + 1])
            rows = start - first, end - first
            yield RunSlice(self.blocks[at], self.states, *rows, self._whereabouts[at])
            start, at = end, at + 1


@dataclass
class KeyRange:
    """The pages that may hold the keys between two cuts. A cut that is None sets no limit."""

    slices: Iterable[RunSlice]
    """Those of each sorted run, in input order. They can be read only once."""
    low: Cut | None = None
    high: Cut | None = None
    is_huge: bool = False
    """Whether it is one key, with more values than can be sorted at once."""

    def parts(self) -> list[RunPart]:
        """Return its pages and let go of them, so their memory is free once they are copied."""
        slices, self.slices = self.slices, []
        return [rows.part() for rows in slices]

    def gathered(self, space: MemorySpace) -> list[RunPart]:
        """Do as `parts` does, but read many small neighbouring pages into one block."""
        slices, self.slices = self.slices, []
        alike = groupby(slices, lambda s: (s.states, s.whereabouts and s.whereabouts.form))
        most = _MAX_GATHERED_BYTES if space.xp is np else _MAX_GATHERED_FOR_GPU_BYTES
        return [part for _, some in alike for part in _gathered(list(some), most)]

    def within(self, space: MemorySpace, keys: Column) -> tuple[int, int]:
        """Return the start and stop of the rows of sorted keys that belong to the range."""
        rows = sorting.find(space, keys, [cut for cut in (self.low, self.high) if cut])
        return rows[0] if self.low else 0, rows[-1] if self.high else keys.count


class KeySample:
    """Sampled keys, each of which stands for some bytes of pairs, and the cuts that they give."""

    def __init__(self, space: MemorySpace, samples: list[Column], sizes: Any) -> None:
        keys = space.concat(samples)
        numbers = space.to_device(np.arange(keys.count, dtype=np.uint64))
        groups = sorting.group(space, Block(keys, Column((types.INT,), keys.count, numbers, 1)))
        self._starts = space.to_host(groups.starts)
        self._order = space.to_host(groups.values.data).view(np.int64)
        self.distinct = moved(groups.keys, space.to_host)
        """The different keys, in order."""
        self.weights = np.add.reduceat(sizes[self._order], self._starts[:-1])
        """The bytes that each of those stands for."""

    def groups(self) -> Any:
        """Return the row in `distinct` of each sampled key."""
        found = np.empty(len(self._order), np.int64)
        found[self._order] = np.repeat(np.arange(len(self.weights)), np.diff(self._starts))
        return found

    def edges(self, size: int) -> list[tuple[int, bool]]:
        """Return cuts wherever a range has about `size` bytes, and around keys with a quarter.

        Each is a row of `distinct`, and whether it lies after that key.
        """
        weights = self.weights
        heavy = np.flatnonzero(weights > size / 4).tolist()
        fills = np.flatnonzero(np.diff((np.cumsum(weights) - weights) // (0.9 * size))) + 1
        light = set(fills.tolist()) - {group + 1 for group in heavy}
        return sorted({(g, False) for g in (*light, *heavy)} | {(g, True) for g in heavy})

    def cut(self, row: int, after: bool) -> Cut:
        """Return one of the `edges` with its key as a Python object."""
        return Cut(self.distinct.slice(row, row + 1).to_keys()[0], after)


def _gathered(slices: list[RunSlice], most: int) -> list[RunPart]:
    """Return the parts of slices that have one form: one, if they average `most` bytes or less."""
    first, rows = slices[0], [(s.start, s.stop) for s in slices]
    places = [s.whereabouts for s in slices if s.whereabouts]
    size = sum(stop - start for start, stop in rows) * first.block.nbytes / len(first.block)
    is_quicker = len(places) >= _MIN_GATHERED and size <= most * len(places)
    if is_quicker and (block := stored_blocks.gather(first.block, places, rows)):
        return [RunPart(block, first.states)]
    return [s.part() for s in slices]


def _slices(runs: list[SortedRun], starts: Any, stops: Any) -> Iterator[RunSlice]:
    """Yield some rows of each run. As lists, all ranges' slices would take too much memory."""
    for run, start, stop in zip(runs, starts.tolist(), stops.tolist(), strict=True):
        yield from run.slices(start, stop)


def cut_into_ranges(
    space: MemorySpace, runs: list[SortedRun], size: int, largest: int
) -> list[KeyRange]:
    """Cut sorted runs into ranges of keys, most of which have about `size` bytes.

    A key with over a quarter of that is a range of its own, and is huge if it has over `largest`.
    """
    page_bytes = np.concatenate([np.diff(run.sample_rows) * run.row_bytes for run in runs])
    sample = KeySample(space, [column for run in runs for column in run.samples], page_bytes)
    edges, weights, group_of = sample.edges(size), sample.weights, sample.groups()

    # Find the rows of each run between which each cut must fall.
    by_run = np.split(group_of, list(accumulate(len(run.sample_rows) - 1 for run in runs))[:-1])
    sought = [0, *(group + after for group, after in edges), len(weights)]
    # For each run, how many of its samples lie before each cut.
    before = [np.searchsorted(groups_of_run, sought) for groups_of_run in by_run]
    lows = np.array(
        [run.sample_rows[np.maximum(n - 1, 0)] for run, n in zip(runs, before, strict=True)]
    ).T
    highs = np.array([run.sample_rows[n] for run, n in zip(runs, before, strict=True)]).T

    cuts = [None, *(sample.cut(*edge) for edge in edges), None]
    ranges = []
    for at, (low, high) in enumerate(pairwise(cuts)):
        is_huge = bool(high and high.after and weights[edges[at][0]] > largest)
        if (lows[at] < highs[at + 1]).any():
            ranges.append(KeyRange(_slices(runs, lows[at], highs[at + 1]), low, high, is_huge))
    return ranges
