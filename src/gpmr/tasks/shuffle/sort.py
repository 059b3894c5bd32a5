"""The shuffle: pairs gather in bins, are sorted into runs, and leave by ranges of keys.

While the map goes on, other threads sort each full bin, shrink it if the strategy says so, and
store it. If everything fits in one bin, it is sorted once and never stored. Values and fold states
have a bin each.

The CPU leaves its bins unsorted for as long as they fit in memory. If they all do, it partitions
them instead (tasks/shuffle/partition.py), so that each pair is sorted only once.
"""

from __future__ import annotations

import math
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any

from gpmr.devices.memory import sorting
from gpmr.devices.memory.host import moved
from gpmr.model.data.blocks import NO_PAIRS, Block
from gpmr.model.plan import Strategy
from gpmr.tasks.base.block_store import Blocks, BlockStore, Collector
from gpmr.tasks.base.context import TaskContext
from gpmr.tasks.shuffle import partition
from gpmr.tasks.shuffle.runs import (
    KeyRange,
    RunPart,
    RunSlice,
    SampledBlock,
    SortedRun,
    cut_into_ranges,
)

Sink = Callable[..., object]
"""Takes a block of the result, and perhaps an array of its pairs' shards."""

# How many runs are cut into ranges at once. Their samples take memory as the square of that number,
# and with more than the most, Python would spend too long on a range's slices.
_MIN_RUNS, _MAX_RUNS, _BYTES_PER_SQUARED_RUN = 256, 1024, 512
_MIN_RUN_BYTES = 1 << 20  # parts from other tasks that are smaller are sorted again together


class GroupReducer(ABC):
    """The reduce that ends a shuffle, with the way in which it can shrink a key's values early."""

    in_any_order = False
    """Whether the order of a key's values makes no difference."""
    shrinks = False
    """Whether it has a `shrink`."""
    combines = False
    """Whether it shrinks by a combiner, which is worth running even just before the reducer."""
    streams_huge = False
    """Whether its `finish_huge` takes one thread and little memory, as `finish` does."""

    def __init__(self, context: TaskContext) -> None:
        self.context = context
        self.space = context.space

    def shrink(self, part: RunPart) -> RunPart:
        """Return the part sorted, with fewer values for each key. Drop `part` as `finish` does."""
        raise NotImplementedError

    def shrink_if_worthwhile(self, held: list[Block]) -> RunPart | None:
        """Take the one block of values out of `held` and shrink it, or leave it and return None."""
        return self.shrink(RunPart(held.pop(), False))

    @abstractmethod
    def finish(self, part: RunPart, keys: KeyRange, sink: Sink) -> None:
        """Sort and reduce the pairs of `part` that lie within `keys`.

        Nothing else holds `part`, so dropping it once it is sorted frees its memory.
        """

    @abstractmethod
    def finish_huge(self, key: Any, parts: list[RunPart], sink: Sink) -> None:
        """Reduce one key whose values cannot be sorted at once. Each part fits in memory.

        Unless it `streams_huge`, it is called between phases, and so may run phases of its own.
        """


class IdentityReducer(GroupReducer):
    """The reducer of `sort`, which gives every pair in key order."""

    def finish(self, part: RunPart, keys: KeyRange, sink: Sink) -> None:
        block = sorting.sort(self.space, part.block)
        del part
        sink(block.slice(*keys.within(self.space, block.keys)))

    def finish_huge(self, key: Any, parts: list[RunPart], sink: Sink) -> None:
        self.context.for_each(parts, lambda part: sink(part.block))


class Shuffle:
    """A step's mapped pairs, on their way to being grouped by key and reduced."""

    def __init__(self, context: TaskContext, reducer: GroupReducer, strategy: Strategy) -> None:
        strategy = Strategy.COMBINE if strategy is Strategy.ACCUMULATE else strategy
        self.strategy = strategy if reducer.shrinks else Strategy.NONE
        """The strategy in use. It is `AUTO` until the first bin has shown whether keys repeat."""
        self.bytes = 0
        """The size of all the blocks that have entered a bin."""
        self._context = context
        self._reducer = reducer
        self._store = BlockStore.of(context)
        self._bins: dict[bool, list[Block]] = {False: [], True: []}
        self._sizes = {False: 0, True: 0}
        self._runs: list[SortedRun | None] = []
        self._held: dict[int, tuple[list[Block], bool]] = {}
        """The full bins that are still unsorted, with their `states`, by their place in `_runs`."""
        self._lock = threading.Lock()
        self._deciding = threading.Lock()

    @property
    def is_empty(self) -> bool:
        """Whether no pair has entered a bin."""
        return not self.bytes

    @property
    def in_any_order(self) -> bool:
        """Whether `add` takes a block without waiting for earlier tasks."""
        return self._reducer.in_any_order

    def add(self, block: Block, *, states: bool = False) -> None:
        """Add the current task's block to a bin, after earlier tasks' if the order matters."""
        context = self._context
        if len(block) and self.strategy is Strategy.PARTIAL and not states:
            with context.space.activate():
                block, states = self._reducer.shrink(RunPart(context.space.joined([block]), states))
        if not len(block):
            return
        if not self._reducer.in_any_order:
            context.executor.wait_for_earlier()
        with self._lock:
            is_full = self._sizes[states] + block.nbytes > context.budget.run
            full = self._empty_bin(states) if is_full else None
            self._bins[states].append(block)
            self._sizes[states] += block.nbytes
            self.bytes += block.nbytes
        if full:
            context.executor.submit_background(full, context.budget.sorters)

    def add_sorted(self, parts: list[RunPart]) -> None:
        """Add parts of other shuffles' sorted runs, given in input order, and empty the list.

        It must be called between phases.
        """
        context, size = self._context, sum(part.block.nbytes for part in parts)
        # Each task chose its own strategy, and states must stay in order with values.
        if len({part.states for part in parts}) > 1 and not self._reducer.in_any_order:
            self.strategy = Strategy.PARTIAL
        are_runs = size > max(context.budget.run, _MIN_RUN_BYTES * len(parts))

        def take(number: int) -> None:
            (block, states), parts[number] = parts[number], RunPart(NO_PAIRS, False)
            if are_runs and self.strategy is not Strategy.PARTIAL:
                self._runs[number] = self._run_of(block, block, states)
            else:
                for piece in block.cut(context.budget.run):
                    self.add(piece, states=states)

        self._runs += [None] * len(parts) * (are_runs and self.strategy is not Strategy.PARTIAL)
        context.for_each(list(range(len(parts))), take)
        parts.clear()

    def flush(self) -> list[SortedRun]:
        """Sort what the bins hold, and return all the sorted runs: values first, in input order."""
        self._hold_bins()
        self._sort_held(list(self._held))
        return sorted(filter(None, self._runs), key=lambda run: run.states)

    def finish(self) -> Blocks:
        """Reduce all the pairs, and return the result in key order. This uses up the shuffle."""
        context, collector = self._context, Collector(self._context)
        parts = self._parts_in_memory() if self._runs else self._parts_of_bins()
        runs = self.flush() if parts is None else []
        # Now each block's memory is freed once it has been read.
        del self._runs, self._held, self._bins, self._store
        while len(runs) > _runs_at_once(context):
            runs = _merge_neighbours(context, runs)
        ranges = _ranges(context, runs) if runs else _ranges_of_unsorted(context, parts or [])
        del runs, parts
        _reduce_ranges(context, self._reducer, ranges, collector.add)
        return collector.result()

    def _parts_of_bins(self) -> list[RunPart]:
        """Return all that the bins hold, if none has ever been full."""
        if (
            self._reducer.combines
            and self.strategy in (Strategy.AUTO, Strategy.COMBINE)
            and self._bins[False]
        ):
            self._context.for_each([self._bins[False]], self._combine)
        return [RunPart(b, states) for states, blocks in self._bins.items() for b in blocks]

    def _parts_in_memory(self) -> list[RunPart] | None:
        """Return all the pairs, or None if they cannot be partitioned in memory."""
        if not partition.can_partition(self._context):
            return None
        self._hold_bins()
        if self.strategy is not Strategy.NONE:
            self._sort_held([at for at, (_, states) in self._held.items() if not states])
        bins = {at: (run.blocks, run.states) for at, run in enumerate(self._runs) if run}
        ordered = (entry for _, entry in sorted((bins | self._held).items()))
        parts = [RunPart(block, states) for blocks, states in ordered for block in blocks]
        fits = sum(part.block.nbytes for part in parts) <= self._store.on_host_at_most
        return parts if fits else None

    def _hold_bins(self) -> None:
        """Empty the bins into `_held`, whether or not the store has room for them."""
        for states, blocks in self._bins.items():
            if blocks:
                self._store.reserve(self._sizes[states], anyway=True)
                self._held[len(self._runs)], self._bins[states] = (blocks, states), []
                self._runs.append(None)

    def _sort_held(self, places: list[int]) -> None:
        def sort(place: int) -> None:
            blocks, states = self._held.pop(place)
            self._store.release(sum(block.nbytes for block in blocks))
            self._make_run(place, blocks, states)

        self._context.for_each(places, sort)

    def _combine(self, blocks: list[Block]) -> None:
        blocks[:] = [self._reducer.shrink(RunPart(self._context.space.joined(blocks), False)).block]

    def _empty_bin(self, states: bool) -> Callable[[], None] | None:
        """Empty a bin, and return the task that stores its pairs, if it held any."""
        blocks, self._bins[states], self._sizes[states] = self._bins[states], [], 0
        if not blocks:
            return None
        self._runs.append(None)
        return partial(self._hold_or_sort, len(self._runs) - 1, blocks, states)

    def _hold_or_sort(self, number: int, blocks: list[Block], states: bool) -> None:
        is_undecided = self.strategy is Strategy.AUTO and self._deciding.locked()
        may_wait = states or is_undecided or self.strategy is Strategy.NONE
        size = sum(block.nbytes for block in blocks)
        if may_wait and partition.can_partition(self._context) and self._store.reserve(size):
            self._held[number] = blocks, states
        else:
            self._make_run(number, blocks, states)

    def _make_run(self, number: int, blocks: list[Block], states: bool) -> None:
        with self._context.space.activate():
            block, states = self._sorted(blocks, states)
            if len(block):
                self._runs[number] = self._run_of(block, self._store.keep(block), states)

    def _run_of(self, block: Block, stored: Block, states: bool) -> SortedRun:
        piece = SampledBlock.of(self._context.space, block, stored, _runs_at_once(self._context))
        return SortedRun([piece], states=states)

    def _sorted(self, blocks: list[Block], states: bool) -> RunPart:
        """Return a bin's blocks sorted, and shrunk if the strategy says so.

        It empties the list, and so holds no memory that the sort is done with.
        """
        space = self._context.space
        blocks[:] = [space.joined(blocks)]
        if self.strategy is Strategy.AUTO and not states:
            with self._deciding:
                if self.strategy is Strategy.AUTO:
                    shrunk = self._reducer.shrink_if_worthwhile(blocks)
                    self.strategy = Strategy.COMBINE if shrunk else Strategy.NONE
                    if shrunk:
                        return shrunk
        if self.strategy is Strategy.NONE and not states:
            return RunPart(sorting.sort(space, blocks.pop()), False)
        return self._reducer.shrink(RunPart(blocks.pop(), states))


def _runs_at_once(context: TaskContext) -> int:
    """Return the most sorted runs that are reduced without first being merged."""
    resources = context.resources
    on_device = context.device.memory_limit(resources.device_memory)
    memory = min(resources.memory, on_device or resources.memory)
    return min(_MAX_RUNS, max(_MIN_RUNS, math.isqrt(memory // _BYTES_PER_SQUARED_RUN)))


def _ranges(context: TaskContext, runs: list[SortedRun]) -> list[KeyRange]:
    context.trim_heap_if_spilled()
    with context.space.activate():
        ranges = cut_into_ranges(context.space, runs, context.budget.run, context.budget.largest)
    context.trim_heap_if_spilled()
    return ranges


def _ranges_of_unsorted(context: TaskContext, parts: list[RunPart]) -> list[KeyRange]:
    """Return ranges of keys for blocks that fit in memory, and empty the list."""
    if partition.is_worthwhile(context, sum(part.block.nbytes for part in parts)):
        return partition.partition(context, parts)
    parts.sort(key=lambda part: part.states)
    slices = [RunSlice.whole(*part) for part in parts if len(part.block)]
    parts.clear()
    return [KeyRange(slices)] if slices else []


def _merge_neighbours(context: TaskContext, runs: list[SortedRun]) -> list[SortedRun]:
    """Return fewer, longer sorted runs, and empty `runs`.

    About the square root of their number are merged at a time, so that both this pass and the next
    read few at once. So many runs are far larger than memory, and the new ones are not kept there.
    """
    most = _runs_at_once(context)
    fan_in, store = min(most, math.isqrt(len(runs)) + 1), BlockStore.on_disk(context)
    alike_runs = [list(alike) for _, alike in groupby(runs, lambda run: run.states)]
    groups = deque(
        some[at : at + fan_in] for some in alike_runs for at in range(0, len(some), fan_in)
    )
    runs.clear()
    alike_runs.clear()
    count = len(groups)
    return [_merge(context, groups.popleft(), store, min(count, most)) for _ in range(count)]


def _merge(
    context: TaskContext, runs: list[SortedRun], store: BlockStore, run_count: int
) -> SortedRun:
    """Merge sorted runs into one, sampled so that it can be cut among `run_count` runs."""
    pieces: list[tuple[int, SampledBlock]] = []

    def sink(block: Block) -> None:
        if len(block):
            piece = SampledBlock.of(context.space, block, store.keep(block), run_count)
            pieces.append((context.executor.current_task(), piece))

    _reduce_ranges(context, IdentityReducer(context), _ranges(context, runs), sink)
    pieces.sort(key=lambda entry: entry[0])
    return SortedRun([piece for _, piece in pieces], states=runs[0].states)


def _reduce_ranges(
    context: TaskContext, reducer: GroupReducer, ranges: list[KeyRange], sink: Sink
) -> None:
    """Load and reduce each range: in parallel, but for the huge keys that need the whole device."""
    space = context.space

    def load(keys: KeyRange) -> RunPart:
        by_states = groupby(keys.gathered(space), lambda part: part.states)
        parts = [
            RunPart(space.joined([part.block for part in alike]), states)
            for states, alike in by_states
        ]
        if len(parts) == 1:
            return parts[0]
        shrunk = [part if part.states else reducer.shrink(part) for part in parts]
        return RunPart(space.joined([part.block for part in shrunk]), True)

    def trimmed_parts(keys: KeyRange) -> list[RunPart]:
        with space.activate():
            parts = [
                RunPart(b, part.states)
                for part in keys.parts()
                for b in part.block.cut(context.budget.run)
            ]
            rows = (keys.within(space, moved(part.block.keys, space.to_device)) for part in parts)
            return [
                RunPart(b.slice(*r), states)
                for (b, states), r in zip(parts, rows, strict=True)
                if r[0] < r[1]
            ]

    def reduce(keys: KeyRange) -> None:
        if keys.is_huge and keys.high:
            reducer.finish_huge(keys.high.key, trimmed_parts(keys), sink)
        else:
            reducer.finish(load(keys), keys, sink)

    for is_alone, alike in groupby(ranges, lambda keys: keys.is_huge and not reducer.streams_huge):
        if not is_alone:
            context.for_each(list(alike), reduce)
        for keys in alike if is_alone else ():
            reduce(keys)
