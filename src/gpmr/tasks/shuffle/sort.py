"""The bin stage and the sort: pairs are gathered into sorted runs, and leave by ranges of keys.

While maps go on, other threads sort each full bin, shrink it if the strategy says so, and store it.
If everything fits in one bin, it is sorted once and never stored.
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
from gpmr.tasks.shuffle.runs import KeyRange, RunPart, Sampled, SortedRun, cut_into_ranges

Give = Callable[..., object]
"""Takes a block of the result, and perhaps its pairs' shards."""

_MOST_RUNS = 256  # with more, the pages that a range loads in vain outweigh the range
_WORTH_A_RUN = 1 << 20  # smaller parts are sorted again together


class GroupReducer(ABC):
    """What happens to sorted pairs."""

    in_any_order = False
    """Whether the order of a key's values makes no difference."""
    shrinks = False
    combines = False
    """Whether it shrinks by a combiner, which is worth running even just before the reducer."""

    def __init__(self, context: TaskContext) -> None:
        self.context = context
        self.space = context.space

    def shrink(self, part: RunPart) -> RunPart:
        """Sorted, with fewer values for each key. It drops `part` as `finish` does."""
        raise NotImplementedError

    def shrink_if_worthwhile(self, held: list[Block]) -> RunPart | None:
        """Of one block of values, which it takes out of the list if it shrinks it."""
        return self.shrink(RunPart(held.pop(), False))

    @abstractmethod
    def finish(self, part: RunPart, keys: KeyRange, give: Give) -> None:
        """Nothing else holds `part`, so dropping it once it is sorted frees its memory."""

    @abstractmethod
    def finish_huge(self, key: Any, parts: list[RunPart], give: Give) -> None:
        """Unlike `finish`, it is called between phases. Each part fits in memory."""


class IdentityReducer(GroupReducer):
    def finish(self, part: RunPart, keys: KeyRange, give: Give) -> None:
        block = sorting.sort(self.space, part.block)
        del part
        give(block.slice(*keys.within(self.space, block.keys)))

    def finish_huge(self, key: Any, parts: list[RunPart], give: Give) -> None:
        self.context.each(parts, lambda part: give(part.block))


class Shuffle:
    def __init__(self, context: TaskContext, reducing: GroupReducer, strategy: Strategy) -> None:
        strategy = Strategy.COMBINE if strategy is Strategy.ACCUMULATE else strategy
        self.strategy = strategy if reducing.shrinks else Strategy.NONE
        """It is "auto" until the first bin has shown whether keys repeat."""
        self.bytes = 0
        self._context = context
        self._reducing = reducing
        self._store = BlockStore.of(context)
        self._bins: dict[bool, list[Block]] = {False: [], True: []}
        self._sizes = {False: 0, True: 0}
        self._runs: list[SortedRun | None] = []
        self._lock = threading.Lock()
        self._deciding = threading.Lock()

    @property
    def is_empty(self) -> bool:
        return not self.bytes

    def add(self, block: Block, *, states: bool = False) -> None:
        """From a task."""
        context = self._context
        if len(block) and self.strategy is Strategy.PARTIAL and not states:
            with context.space.activate():
                block, states = self._reducing.shrink(
                    RunPart(context.space.joined([block]), states)
                )
        if not len(block):
            return
        if not self._reducing.in_any_order:
            context.executor.wait_for_earlier()
        with self._lock:
            is_full = self._sizes[states] + block.nbytes > context.budget.run
            full = self._take(states) if is_full else None
            self._bins[states].append(block)
            self._sizes[states] += block.nbytes
            self.bytes += block.nbytes
        if full:
            context.executor.submit_background(full, context.budget.sorters)

    def add_sorted(self, parts: list[RunPart]) -> None:
        """Between phases, the parts of other shuffles' runs in input order. It empties the list."""
        context, size = self._context, sum(part.block.nbytes for part in parts)
        # Each task chose its own strategy, and states must stay in order with values.
        if len({part.states for part in parts}) > 1 and not self._reducing.in_any_order:
            self.strategy = Strategy.PARTIAL
        are_runs = size > max(context.budget.run, _WORTH_A_RUN * len(parts))

        def take(number: int) -> None:
            (block, states), parts[number] = parts[number], RunPart(NO_PAIRS, False)
            if are_runs and self.strategy is not Strategy.PARTIAL:
                self._runs[number] = self._run_of(block, block, states)
            else:
                for piece in block.cut(context.budget.run):
                    self.add(piece, states=states)

        self._runs += [None] * len(parts) * (are_runs and self.strategy is not Strategy.PARTIAL)
        context.each(list(range(len(parts))), take)
        parts.clear()

    def sealed(self) -> list[SortedRun]:
        """All its pairs, as runs in input order."""
        tasks = [task for kind in (False, True) if (task := self._take(kind))]
        self._context.each(tasks, lambda task: task())
        return sorted(filter(None, self._runs), key=lambda run: run.states)

    def finish(self) -> Blocks:
        context, collector = self._context, Collector(self._context)
        runs = self.sealed() if self._runs else []
        del self._runs, self._store  # now each run's memory is freed once it has been read
        while len(runs) > _MOST_RUNS:
            runs = _fewer(context, runs)
        ranges = _ranges(context, runs) if runs else self._what_the_bins_hold()
        del runs, self._bins
        _finish(context, self._reducing, ranges, collector.add)
        return collector.computed()

    def _what_the_bins_hold(self) -> list[KeyRange]:
        if (
            self._reducing.combines
            and self.strategy in (Strategy.AUTO, Strategy.COMBINE)
            and self._bins[False]
        ):
            self._context.each([self._bins[False]], self._combine)
        spans = [(own, kind, 0, sum(map(len, own))) for kind, own in self._bins.items()]
        return [KeyRange(spans)] if any(span[-1] for span in spans) else []

    def _combine(self, blocks: list[Block]) -> None:
        blocks[:] = [
            self._reducing.shrink(RunPart(self._context.space.joined(blocks), False)).block
        ]

    def _take(self, states: bool) -> Callable[[], None] | None:
        """Empties a bin, and gives the task that makes a run of it."""
        blocks, self._bins[states], self._sizes[states] = self._bins[states], [], 0
        if not blocks:
            return None
        self._runs.append(None)
        return partial(self._make_run, len(self._runs) - 1, blocks, states)

    def _make_run(self, number: int, blocks: list[Block], states: bool) -> None:
        with self._context.space.activate():
            block, states = self._sorted(blocks, states)
            if len(block):
                self._runs[number] = self._run_of(block, self._store.keep(block), states)

    def _run_of(self, block: Block, kept: Block, states: bool) -> SortedRun:
        return SortedRun([Sampled.of(self._context.space, block, kept, _MOST_RUNS)], states=states)

    def _sorted(self, blocks: list[Block], states: bool) -> RunPart:
        """It empties the list, and so holds no memory that the sort is done with."""
        space = self._context.space
        blocks[:] = [space.joined(blocks)]
        if self.strategy is Strategy.AUTO and not states:
            with self._deciding:
                if self.strategy is Strategy.AUTO:
                    shrunk = self._reducing.shrink_if_worthwhile(blocks)
                    self.strategy = Strategy.COMBINE if shrunk else Strategy.NONE
                    if shrunk:
                        return shrunk
        if self.strategy is Strategy.NONE and not states:
            return RunPart(sorting.sort(space, blocks.pop()), False)
        return self._reducing.shrink(RunPart(blocks.pop(), states))


def _ranges(context: TaskContext, runs: list[SortedRun]) -> list[KeyRange]:
    with context.space.activate():
        return cut_into_ranges(context.space, runs, context.budget.run, context.budget.largest)


def _fewer(context: TaskContext, runs: list[SortedRun]) -> list[SortedRun]:
    """Merges neighbours, and empties `runs`. Both this pass and the next then read few at once."""
    step, store = min(_MOST_RUNS, math.isqrt(len(runs)) + 1), BlockStore.of(context)
    kinds = [list(alike) for _, alike in groupby(runs, lambda run: run.states)]
    groups = deque(own[at : at + step] for own in kinds for at in range(0, len(own), step))
    runs.clear()
    kinds.clear()
    count = len(groups)
    return [_merged(context, groups.popleft(), store, min(count, _MOST_RUNS)) for _ in range(count)]


def _merged(
    context: TaskContext, runs: list[SortedRun], store: BlockStore, among: int
) -> SortedRun:
    found: list[tuple[int, Sampled]] = []

    def give(block: Block) -> None:
        if len(block):
            found.append(
                (
                    context.executor.task(),
                    Sampled.of(context.space, block, store.keep(block), among),
                )
            )

    _finish(context, IdentityReducer(context), _ranges(context, runs), give)
    found.sort(key=lambda entry: entry[0])
    return SortedRun([piece for _, piece in found], states=runs[0].states)


def _finish(
    context: TaskContext, reducing: GroupReducer, ranges: list[KeyRange], give: Give
) -> None:
    space = context.space

    def load(keys: KeyRange) -> RunPart:
        kinds = groupby(keys.parts(), lambda part: part.states)
        parts = [
            RunPart(space.joined([part.block for part in alike]), states) for states, alike in kinds
        ]
        if len(parts) == 1:
            return parts[0]
        shrunk = [part if part.states else reducing.shrink(part) for part in parts]
        return RunPart(space.joined([part.block for part in shrunk]), True)

    def exactly(keys: KeyRange) -> list[RunPart]:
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

    for is_huge, alike in groupby(ranges, lambda keys: keys.is_huge):
        if not is_huge:
            context.each(list(alike), lambda keys: reducing.finish(load(keys), keys, give))
        for keys in alike if is_huge else ():
            assert keys.high is not None
            reducing.finish_huge(keys.high.key, exactly(keys), give)
