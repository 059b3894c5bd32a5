"""Partitioning unsorted pairs in host memory by ranges of keys, on all cores.

A sample of all the keys gives the cuts. One pass over each block finds its pairs' ranges, and a
second copies them there. That costs a fraction of sorting the blocks into runs, and leaves ranges
that are small enough to be sorted in a core's cache. A key's pairs stay in input order.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from gpmr.devices.memory import sorting
from gpmr.devices.memory.native import NativeSpace
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Block, Column
from gpmr.tasks.base.context import TaskContext
from gpmr.tasks.shuffle.runs import KeyRange, KeySample, RunPart, RunSlice

_HEADER = "cpu/partition.h"
# A range should fit a cache, but costs a millisecond or two under the interpreter lock.
_MIN_RANGE_BYTES, _MAX_RANGE_BYTES = 1 << 20, 16 << 20
_MAX_RANGES = 1024  # a block that is dealt to more would miss the cache for each pair
_RANGES_PER_CORE, _SAMPLES_PER_RANGE = 4, 32
_BATCH = 8  # as in the header


class _Cuts(NamedTuple):
    """The kernel's `Cuts`."""

    codes: Column
    after: Any
    cuts: int
    longest: int
    depth: int
    windows: Any
    padded: int


def can_partition(context: TaskContext) -> bool:
    """Return whether the context's device has the kernels for it, which only the CPU does."""
    return isinstance(context.space, NativeSpace) and context.space.runs_in_order


def is_worthwhile(context: TaskContext, size: int) -> bool:
    """Return whether so many bytes of pairs are better partitioned than sorted at once."""
    return can_partition(context) and size > min(context.budget.run, 4 * _MIN_RANGE_BYTES)


def partition(context: TaskContext, held: list[RunPart]) -> list[KeyRange]:
    """Deal blocks out to ranges of keys, and empty the list. It must be called between phases.

    A range has one block of values and one of states, or only one of those.
    """
    space, budget, total = context.space, context.budget, sum(part.block.nbytes for part in held)
    assert isinstance(space, NativeSpace)
    size = total // (_RANGES_PER_CORE * budget.sorters)
    size = max(_MIN_RANGE_BYTES, min(size, _MAX_RANGE_BYTES), total // _MAX_RANGES)
    size = max(min(size, budget.run), total >> 13)  # a range's number has 16 bits
    with space.activate():
        kinds = {
            states: [
                space.joined([piece])
                for part in held
                if part.states == states
                for piece in part.block.cut(size)
            ]
            for states in sorted({part.states for part in held})
        }
        held.clear()
        sample = _sample(space, list(chain(*kinds.values())), size // _SAMPLES_PER_RANGE)
        cuts = _cuts(space, sample.distinct, edges := sample.edges(size))
    dealt = [_deal(context, parts, cuts, len(edges) + 1) for parts in kinds.values()]
    ranges = []
    for edge, *own in zip([*edges, (0, False)], *dealt, strict=True):
        slices = [RunSlice.whole(b, states) for states, b in zip(kinds, own, strict=True) if len(b)]
        is_huge = edge[1] and sum(block.nbytes for block in own) > budget.largest
        high = sample.cut(*edge) if is_huge else None
        ranges += [KeyRange(slices, None, high, is_huge)] if slices else []
    return ranges


def _deal(context: TaskContext, parts: list[Block], cuts: _Cuts, count: int) -> list[Block]:
    """Return the block of each of `count` ranges. Each of `parts` is freed once it is copied."""
    space, sizes = context.space, np.zeros((len(parts), count, 3), np.int64)
    assert isinstance(space, NativeSpace)
    found: list[Any] = [None] * len(parts)

    def find(number: int) -> None:
        part, codes = parts[number], space.empty(_BATCH * cuts.longest, np.uint64)
        found[number] = space.empty(len(part), np.uint16)
        kernels = sorting.KeyKernels(space, part.keys, _HEADER)
        kernels.run("FindRanges", part.values, cuts, codes, found[number], sizes[number])

    def copy(number: int) -> None:
        part, parts[number] = parts[number], blocks.NO_PAIRS
        ranges, found[number] = found[number], None
        keys.deal(number, part.keys, ranges)
        values.deal(number, part.values, ranges)

    context.for_each(list(range(len(parts))), find)
    with space.activate():
        keys = _Dealer(space, [part.keys for part in parts], sizes[..., 0], sizes[..., 1])
        values = _Dealer(space, [part.values for part in parts], sizes[..., 0], sizes[..., 2])
    context.for_each(list(range(len(parts))), copy)
    return list(map(Block, keys.columns, values.columns))


def _sample(space: NativeSpace, parts: list[Block], page_bytes: int) -> KeySample:
    """Sample one key from about every `page_bytes`, at random so that no period can mislead."""
    random, columns, weights = np.random.default_rng(0), [], []
    for part in parts:
        count = min(len(part), -(-part.nbytes // max(1, page_bytes)))
        columns.append(space.take(part.keys, random.integers(0, len(part), count)))
        weights.append(np.full(count, part.nbytes / count))
    return KeySample(space, columns, np.concatenate(weights))


def _cuts(space: NativeSpace, keys: Column, edges: list[tuple[int, bool]]) -> _Cuts:
    """Return the cuts for a kernel, given each one's row among some keys and its `after`."""
    rows, after = np.array(edges, np.int64).reshape(-1, 2).T.copy()
    codes = sorting.codes_of(space, space.take(keys, rows))
    words = np.split(codes.data, codes.offsets[1:-1]) if edges else [codes.data]
    depth = min(map(len, words))
    depth = int(np.append(words[0][:depth] == words[-1][:depth], False).argmin())
    windows = np.full((1 << len(edges).bit_length(), 2), ~np.uint64(0))
    for window, code in zip(windows, words[: len(edges)], strict=False):
        window[:] = [*code[depth : depth + 2], *[np.uint64(0)] * 2][:2]
    longest = max(depth + 2, *map(len, words))
    return _Cuts(codes, after, len(edges), longest, depth, windows, len(windows))


class _Dealer:
    """The keys or the values of all the ranges, and the place of each block's rows among them."""

    def __init__(self, space: NativeSpace, parts: list[Column], rows: Any, words: Any) -> None:
        """Take the number of rows and of words that each block has for each range."""
        self._space = space
        self._form = form = space.joint_form(parts)
        if form.is_constant:  # the kernel counts no words for such rows
            lengths = np.zeros((len(parts), 1), np.int64)
        else:
            lengths = np.array([[len(part.data) * part.is_constant] for part in parts])
        words = words + rows * lengths
        totals = zip(rows.sum(axis=0).tolist(), words.sum(axis=0).tolist(), strict=True)
        self.columns = [self._allocate(*total) for total in totals]
        starts = np.array([space.flatten((column,)) for column in self.columns], np.int64)
        rows, words = (np.cumsum(sizes, axis=0) - sizes for sizes in (rows, words))
        self._cursors = np.stack(
            [
                starts[:, 0] + 8 * words,
                (starts[:, 1] + 8 + 8 * rows) * (form.offsets is not None),
                (starts[:, 3] + 4 * rows) * (form.tags is not None),
                words,
            ],
            axis=2,
        )

    def deal(self, number: int, column: Column, ranges: Any) -> None:
        """Copy the rows of the block with this number to their ranges."""
        space, form = self._space, self._form
        if form.tags is not None:
            column = replace(column, tags=space.tags(column, form.types))
        elif form.is_constant:
            return
        column = column if form.is_constant else space.expand_constant(column)
        module = space.load(f'#include "{_HEADER}"\n')
        space.run("DealRows", column.count, column, ranges, self._cursors[number], module=module)

    def _allocate(self, count: int, words: int) -> Column:
        space, form = self._space, self._form
        column = replace(form, count=count)
        if not form.is_constant:
            column = replace(column, data=space.empty(words, np.uint64))
        if form.offsets is not None:
            column = replace(column, offsets=space.empty(count + 1, np.int64))
            column.offsets[0] = 0
        return column if form.tags is None else replace(column, tags=space.empty(count, np.uint32))
