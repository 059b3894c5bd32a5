"""A parallel scan, in two sweeps over a tree.

Going up, each stretch of records is folded to a state, each stretch of those to another, and so on.
Going down, each stretch starts from the state of all that precedes it. The work is about twice that
of the plain loop, and the span grows with the logarithm of the length.
"""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from gpmr.devices.memory.block_source import GroupChunk
from gpmr.devices.python.interpreter import trace_of
from gpmr.model import types
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Block, Column, Groups
from gpmr.model.folds import Reducer
from gpmr.model.intrinsics import own
from gpmr.model.outcomes.partial import RecordFailed, RecordFailure, fold_error
from gpmr.model.plan import Scan, name_of
from gpmr.model.sources import Location
from gpmr.tasks.base.block_store import Blocks, Collector
from gpmr.tasks.base.context import TaskContext
from gpmr.tasks.base.udf_runner import UdfRunner
from gpmr.tasks.reduce import folds
from gpmr.tasks.shuffle.runs import rows_of

_SHORT = 4096  # up to this length the tree is binary; beyond it, wider stretches save launches
_STRETCH = 64

Pairs = Iterator[tuple[None, Any]]


def _prefixes(fold: Reducer, state: Any, totals: Sequence[Any]) -> Pairs:
    state = own(state)
    for total in totals:
        yield None, own(state)
        state = fold._merge(state, total)


def _results(fold: Reducer, state: Any, records: Sequence[Any]) -> Pairs:
    state = own(state)
    for record in records:
        state = fold._add(state, record)
        yield None, own(fold._finish(state))


def _emitted(
    fold: Reducer, emit: Callable[[Any, Any], Any], state: Any, records: Sequence[Any]
) -> Pairs:
    state = own(state)
    for record in records:
        yield None, own(emit(fold._shown(state), record))
        state = fold._add(state, record)


def prefixes_of(fold: Reducer, totals: list[Any]) -> list[Any]:
    """The state before each of some stretches, from the state of each."""
    try:
        return [state for _, state in _prefixes(fold, fold._start(), totals)]
    except Exception as error:
        raise fold_error(fold, error) from error


class _Level:
    """Records, or states of `weight` records each, cut into stretches and those into tasks."""

    def __init__(
        self, context: TaskContext, items: list[Block], position: int, weight: int
    ) -> None:
        self.items = items
        self.weight = weight
        self.count = count = sum(map(len, items))
        self.stretch = stretch = 2 if count <= _SHORT else _STRETCH
        row_bytes = sum(block.nbytes for block in items) // max(1, count) + 1
        share = max(_SHORT, count // context.budget.sorters + 1)
        self._step = stretch * max(1, min(context.budget.run // 2 // row_bytes, share) // stretch)
        self.firsts = list(range(0, count, self._step))
        self._position = position
        self._space = context.space

    def groups(self, first: int, keys: Callable[[int], Column]) -> GroupChunk:
        space, stretch, parts = self._space, self.stretch, self.items
        values = space.concat([b.values for b in rows_of(parts, first, first + self._step)])
        starts = space.xp.minimum(space.xp.arange(0, values.count + stretch, stretch), values.count)
        found = Groups(keys(len(starts) - 1), starts, values)
        position = self._position + first * self.weight
        return GroupChunk(space, position, found, stretch=stretch * self.weight)


class Sweeps:
    """Over the records from position `first` on."""

    def __init__(self, context: TaskContext, plan: Scan, first: int = 0) -> None:
        self._context = context
        self._first = first
        self._fold = fold = plan.fold
        self._emit = plan.emit
        self._up = [
            folds.applier_of(context, f, fold)
            for f in (folds.state_of_values, folds.state_of_states)
        ]
        last = (_emitted, fold, plan.emit) if plan.emit else (_results, fold)
        self._down = [
            UdfRunner(context, folds.udf_of(*last)),
            folds.applier_of(context, _prefixes, fold),
        ]
        self._work = self._span = 0

    def run(self, records: list[Block], start: Any) -> Blocks:
        """`start` is the state of all that precedes them."""
        with self._context.stage("reduce"):
            computed = self._sweep(_Level(self._context, records, self._first, 1), start)
        self._context.operations = self._work, self._span
        return computed

    def total(self, records: list[Block]) -> Blocks:
        """One pair, whose value is their state."""
        level = _Level(self._context, records, self._first, 1)
        with self._context.stage("reduce"):
            while (level := self._above(level)).count > 1:
                pass
        self._context.operations = self._work, self._span
        return Blocks(self._context.space, level.items)

    def _above(self, level: _Level) -> _Level:
        def up(first: int) -> None:
            column = self._column(self._up[states], level.groups(first, blocks.nothing), states)
            totals.add(Block(blocks.nothing(column.count), column))

        totals, states, stretch = Collector(self._context), level.weight > 1, level.stretch
        self._context.each(level.firsts, up)
        self._work += level.count - states * -(-level.count // stretch)
        self._span += stretch - states
        return _Level(self._context, totals.computed().blocks, self._first, level.weight * stretch)

    def _sweep(self, level: _Level, start: Any) -> Blocks:
        """For records, the scan's result. For states, what precedes each."""
        context, space, states, stretch = (
            self._context,
            self._context.space,
            level.weight > 1,
            level.stretch,
        )

        def down(first: int) -> None:
            def prefixes(size: int) -> Column:
                parts = rows_of(before, first // stretch, first // stretch + size)
                return space.concat([block.values for block in parts])

            column = self._column(self._down[states], level.groups(first, prefixes), states)
            at, count = self._first + first, column.count
            keys = (
                blocks.nothing(count)
                if states
                else Column((types.INT,), count, space.xp.arange(at, at + count, dtype="u8"), 1)
            )
            out.add(Block(keys, column))

        out, before = Collector(context), [Block(blocks.nothing(1), blocks.of_values([start]))]
        if level.count > stretch:
            before = self._sweep(self._above(level), start).blocks
        context.each(level.firsts, down)
        self._work += level.count
        self._span += min(level.count, stretch)
        return out.computed()

    def _column(self, runner: UdfRunner, chunk: GroupChunk, states: bool) -> Column:
        try:
            return runner.column(chunk)
        except RecordFailed as failed:
            if not states:
                replay = partial(self._replay, failed, chunk, going_down=runner is self._down[0])
                self._context.executor.ask(replay)
            raise folds.blamed(self._fold, failed) from failed.failure.cause

    def _replay(self, failed: RecordFailed, chunk: GroupChunk, *, going_down: bool) -> None:
        """Runs the stretch that failed again, to raise the error of its first failing record."""
        fold, first = self._fold, failed.failure.locate().index or 0
        ((_, (state, records)),) = chunk.records([(first - chunk.first) // chunk.stretch])
        state = own(state) if going_down else fold._start()
        for index, record in enumerate(records, first):
            try:
                if going_down and self._emit:
                    culprit = name_of(self._emit)
                    self._emit(fold._shown(state), record)
                culprit = repr(fold)
                state = fold._add(state, record)
                if going_down and not self._emit:
                    fold._finish(state)
            except Exception as error:
                where = partial(Location, index=index)
                failure = RecordFailure(error, trace_of(error), reprlib.repr(record), where)
                raise RecordFailed(culprit, failure) from None
