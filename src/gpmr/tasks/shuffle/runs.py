"""Sorted runs, and cutting all of them into ranges of keys that each fit in memory.

A run keeps a sample of its keys on the host. The samples say where to cut, and to within a page
where each cut falls in each run. A range loads those pages whole, sorts them, and drops what lies
outside it. So no run is read to plan, ranges are independent, and their results are in key order.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from gpmr.devices.memory import sorting
from gpmr.devices.memory.host import MemorySpace, moved
from gpmr.model import types
from gpmr.model.data.blocks import Block, Column

_PAGES = 4  # of a block, for each run: a range then loads at most a quarter more than it keeps
_SMALLEST_PAGE = 8


class RunPart(NamedTuple):
    """With `states`, the values are a fold's states."""

    block: Block
    states: bool


class Cut(NamedTuple):
    key: Any
    after: bool


@dataclass
class Sampled:
    block: Block
    samples: Column
    marks: Any
    """The samples' rows."""

    @staticmethod
    def of(space: MemorySpace, block: Block, kept: Block, runs: int) -> Sampled:
        """`runs` is the most that will be cut into ranges together."""
        marks = np.arange(
            0, len(block), max(_SMALLEST_PAGE, len(block) // (_PAGES * max(runs, 16)))
        )
        samples = space.take(moved(block.keys, space.to_device), space.to_device(marks))
        return Sampled(kept, moved(samples, space.to_host), marks)


class SortedRun:
    def __init__(self, pieces: list[Sampled], *, states: bool) -> None:
        self.states = states
        self.blocks = [piece.block for piece in pieces]
        self.samples = [piece.samples for piece in pieces]
        starts = [0, *accumulate(map(len, self.blocks))]
        self.marks = np.concatenate(
            [*(p.marks + at for p, at in zip(pieces, starts, strict=False)), starts[-1:]]
        )
        """Each sample's row, and then the number of rows."""
        self.row_bytes = sum(block.nbytes for block in self.blocks) / starts[-1]


@dataclass
class KeyRange:
    """Without cuts, all of its parts count."""

    spans: list[tuple[list[Block], bool, int, int]]
    """Rows of lists of blocks, in input order."""
    low: Cut | None = None
    high: Cut | None = None
    is_huge: bool = False
    """It is one key, with more values than can be sorted at once."""

    def parts(self) -> list[RunPart]:
        """It lets go of them, so that their memory is free once they have been copied."""
        spans, self.spans = self.spans, []
        return [
            RunPart(b, states) for blocks, states, *rows in spans for b in rows_of(blocks, *rows)
        ]

    def within(self, space: MemorySpace, keys: Column) -> tuple[int, int]:
        """The rows of sorted keys that belong to it."""
        found = sorting.find(space, keys, [cut for cut in (self.low, self.high) if cut])
        return found[0] if self.low else 0, found[-1] if self.high else keys.count


def rows_of(blocks: list[Block], start: int, stop: int) -> Iterator[Block]:
    for block in blocks:
        if max(start, 0) < min(stop, len(block)):
            yield block.slice(max(start, 0), min(stop, len(block)))
        start, stop = start - len(block), stop - len(block)


def cut_into_ranges(
    space: MemorySpace, runs: list[SortedRun], size: int, largest: int
) -> list[KeyRange]:
    """Most have about `size` bytes. A key that has a fair share of that is a range of its own."""
    keys = space.concat([column for run in runs for column in run.samples])
    numbers = Column(
        (types.INT,), keys.count, space.to_device(np.arange(keys.count, dtype=np.uint64)), 1
    )
    groups = sorting.group(space, Block(keys, numbers))
    starts, order = space.to_host(groups.starts), space.to_host(groups.values.data).view(np.int64)
    distinct = moved(groups.keys, space.to_host)

    pages = np.concatenate([np.diff(run.marks) * run.row_bytes for run in runs])
    weights = np.add.reduceat(pages[order], starts[:-1])
    heavy = np.flatnonzero(weights > size / 4).tolist()
    steps = np.flatnonzero(np.diff((np.cumsum(weights) - weights) // (0.9 * size))) + 1
    plain = set(steps.tolist()) - {group + 1 for group in heavy}
    edges = sorted({(g, False) for g in (*plain, *heavy)} | {(g, True) for g in heavy})

    group_of = np.empty(keys.count, np.int64)
    group_of[order] = np.repeat(np.arange(len(weights)), np.diff(starts))
    by_run = np.split(group_of, list(accumulate(len(run.marks) - 1 for run in runs))[:-1])
    sought = [0, *(group + after for group, after in edges), len(weights)]
    before = [np.searchsorted(own, sought) for own in by_run]  # each run's samples before each cut
    lows = np.array(
        [run.marks[np.maximum(n - 1, 0)] for run, n in zip(runs, before, strict=True)]
    ).T
    highs = np.array([run.marks[n] for run, n in zip(runs, before, strict=True)]).T

    cuts = [None, *(Cut(distinct.slice(g, g + 1).to_keys()[0], after) for g, after in edges), None]
    ranges = []
    for at, (low, high) in enumerate(pairwise(cuts)):
        rows = zip(runs, lows[at].tolist(), highs[at + 1].tolist(), strict=True)
        spans = [(run.blocks, run.states, start, stop) for run, start, stop in rows if start < stop]
        is_huge = bool(high and high.after and weights[edges[at][0]] > largest)
        ranges += [KeyRange(spans, low, high, is_huge)] if spans else []
    return ranges
