"""A parallel scan, in two sweeps over a tree.

Going up, each range of records is folded to a state, each range of those states to another, and so
on. Going down, each range starts from the state of all that precedes it. The work is about twice
that of the plain loop, and the span grows with the logarithm of the length.

A scan that only counts needs no tree, since the state before each record is its position.
"""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from operator import attrgetter
from types import FunctionType
from typing import Any

from gpmr.devices.memory.block_source import GroupChunk, PairChunk
from gpmr.devices.python.interpreter import user_traceback
from gpmr.io.fs import prefetch
from gpmr.model import stages, types
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Block, Column, Groups
from gpmr.model.folds import Reducer
from gpmr.model.intrinsics import own
from gpmr.model.outcomes.failures import RecordFailed, RecordFailure, fold_error
from gpmr.model.plan import Scan, Udf, name_of
from gpmr.model.sources import Location
from gpmr.tasks.base.block_store import Blocks, Collector
from gpmr.tasks.base.context import TaskContext
from gpmr.tasks.base.udf_runner import UdfRunner
from gpmr.tasks.reduce import folds

_MAX_BINARY_ITEMS = 4096  # a level of up to this length has a fan-in of 2, for the least span
_WIDE_FAN_IN = 64  # that of a longer level, which saves launches
_MIN_CPU_TASK_BYTES = 1 << 20  # smaller blocks are joined to be numbered

Pairs = Iterator[tuple[None, Any]]


def _prefixes(fold: Reducer, state: Any, totals: Sequence[Any]) -> Pairs:
    """Yield the state before each total. This and the next two are compiled as UDFs."""
    state = own(state)
    for total in totals:
        yield None, own(state)
        state = fold._merge(state, total)


def _results(fold: Reducer, state: Any, records: Sequence[Any]) -> Pairs:
    """Yield the fold's result up to and including each record."""
    state = own(state)
    for record in records:
        state = fold._add(state, record)
        yield None, own(fold._finish(state))


def _emitted(
    fold: Reducer, emit: Callable[[Any, Any], Any], state: Any, records: Sequence[Any]
) -> Pairs:
    """Yield what `emit` gives for each record and the state before it."""
    state = own(state)
    for record in records:
        yield None, own(emit(fold._shown(state), record))
        state = fold._add(state, record)


def prefixes_of(fold: Reducer, totals: list[Any]) -> list[Any]:
    """Return the state before each of some consecutive ranges, given each range's own state."""
    try:
        return [state for _, state in _prefixes(fold, fold._start(), totals)]
    except Exception as error:
        raise fold_error(fold, error) from error


def scan_of(context: TaskContext, plan: Scan, first: int = 0) -> TreeScan | CountingScan:
    """Return what runs a scan of the records from position `first` on."""
    return CountingScan(context, plan) if plan.only_counts() else TreeScan(context, plan, first)


def _numbers(context: TaskContext, first: int, count: int) -> Column:
    return Column((types.INT,), count, context.space.xp.arange(first, first + count, dtype="u8"), 1)


def _returns_record(emit: Callable[[Any, Any], Any]) -> bool:
    """Return whether an `emit` only returns its record, and so need not run."""
    if not isinstance(emit, FunctionType):
        return False
    own_code, plain = emit.__code__, (lambda state, record: record).__code__
    takes_two = own_code.co_argcount == 2 and not own_code.co_kwonlyargcount
    return takes_two and own_code.co_code == plain.co_code


class CountingScan:
    """A scan with `Count()`, which numbers the records and maps each on its own."""

    def __init__(self, context: TaskContext, plan: Scan) -> None:
        self._context = context
        self._has_emit = plan.emit is not None
        self._runner = None
        if plan.emit and not _returns_record(plan.emit):
            udf = Udf(stages.fuse([stages.Stage(stages.SCAN, plan.emit)]))
            # A phase's tasks find their program by the function's identity, so they share one.
            udf = context.options.programs.setdefault((CountingScan, id(plan.emit)), udf)
            self._runner = UdfRunner(context, udf)

    def run(self, records: list[Block], start: int) -> Blocks:
        """Return the scan's pairs. It empties `records`, so that each is freed once it is used."""
        context, out = self._context, Collector(self._context)
        size = context.budget.run // 4
        least = size if context.budget.bulk else min(size, _MIN_CPU_TASK_BYTES)
        pieces = (piece for block in records for piece in block.cut(size))
        with context.space.activate():
            tasks = list(prefetch.gathered(pieces, attrgetter("nbytes"), least))
        records.clear()
        starts = list(accumulate((sum(map(len, parts)) for parts in tasks), initial=start))

        def number(task: int) -> None:
            parts, tasks[task] = tasks[task], []
            for block in self._pairs(parts, starts[task]):
                out.add(block)

        with context.stage("reduce"):
            context.for_each(list(range(len(tasks))), number)
        context.operations = starts[-1] - start, min(1, len(tasks))
        return out.result()

    def total(self, records: list[Block]) -> Blocks:
        """Return one pair, whose value is the number of records."""
        return Blocks(self._context.space, [blocks.of_pairs([None], [sum(map(len, records))])])

    def _pairs(self, parts: list[Block], first: int) -> Iterator[Block]:
        context, count = self._context, sum(map(len, parts))
        positions = _numbers(context, first, count)
        if not self._has_emit:
            yield Block(positions, _numbers(context, first + 1, count))
            return
        records = context.space.concat([part.values for part in parts])
        if self._runner is None:
            yield Block(positions, records)
            return
        chunk = PairChunk(context.space, first, Block(positions, records))
        try:
            yield from (output.block for output in self._runner(chunk))
        except RecordFailed as failed:  # which shows the record with its position
            ((_, (_, record)),) = chunk.records([(failed.failure.locate().index or 0) - first])
            failure = replace(failed.failure, text=reprlib.repr(record))
            raise RecordFailed(failed.function, failure) from None


class _Level:
    """A level of the tree: records, or states of `weight` records each.

    Its items are cut into ranges of `fan_in`, and the ranges are grouped into tasks.
    """

    def __init__(
        self, context: TaskContext, items: list[Block], position: int, weight: int
    ) -> None:
        self.items = items
        self.weight = weight
        self.count = count = sum(map(len, items))
        self.fan_in = fan_in = 2 if count <= _MAX_BINARY_ITEMS else _WIDE_FAN_IN
        row_bytes = sum(block.nbytes for block in items) // max(1, count) + 1
        share = max(_MAX_BINARY_ITEMS, count // context.budget.sorters + 1)
        self._task_items = fan_in * max(
            1, min(context.budget.run // 2 // row_bytes, share) // fan_in
        )
        self.task_starts = list(range(0, count, self._task_items))
        self._position = position
        self._space = context.space

    def groups(self, first: int, keys: Callable[[int], Column]) -> GroupChunk:
        """Return the ranges of the task that starts at `first`, with `keys(count)` as keys."""
        space, fan_in, parts = self._space, self.fan_in, self.items
        values = space.concat([b.values for b in _rows_of(parts, first, first + self._task_items)])
        starts = space.xp.minimum(space.xp.arange(0, values.count + fan_in, fan_in), values.count)
        groups = Groups(keys(len(starts) - 1), starts, values)
        position = self._position + first * self.weight
        return GroupChunk(space, position, groups, records_per_group=fan_in * self.weight)


class TreeScan:
    """A scan of the records from position `first` on."""

    def __init__(self, context: TaskContext, plan: Scan, first: int) -> None:
        self._context = context
        self._first = first
        self._fold = fold = plan.fold
        self._emit = plan.emit
        self._up = [
            folds.runner_of(context, f, fold)
            for f in (folds.state_of_values, folds.state_of_states)
        ]
        last = (_emitted, fold, plan.emit) if plan.emit else (_results, fold)
        self._down = [
            UdfRunner(context, folds.udf_of(*last)),
            folds.runner_of(context, _prefixes, fold),
        ]
        self._work = self._span = 0

    def run(self, records: list[Block], start: Any) -> Blocks:
        """Return the scan's pairs. `start` is the state of all that precedes the records."""
        with self._context.stage("reduce"):
            result = self._sweep(_Level(self._context, records, self._first, 1), start)
        self._context.operations = self._work, self._span
        return result

    def total(self, records: list[Block]) -> Blocks:
        """Return one pair, whose value is the state of all the records."""
        level = _Level(self._context, records, self._first, 1)
        with self._context.stage("reduce"):
            while (level := self._above(level)).count > 1:
                pass
        self._context.operations = self._work, self._span
        return Blocks(self._context.space, level.items)

    def _above(self, level: _Level) -> _Level:
        """Return the next level up, which has a state for each range of this one."""

        def up(first: int) -> None:
            column = self._column(self._up[states], level.groups(first, blocks.nothing), states)
            totals.add(Block(blocks.nothing(column.count), column))

        totals, states, fan_in = Collector(self._context), level.weight > 1, level.fan_in
        self._context.for_each(level.task_starts, up)
        self._work += level.count - states * -(-level.count // fan_in)
        self._span += fan_in - states
        return _Level(self._context, totals.result().blocks, self._first, level.weight * fan_in)

    def _sweep(self, level: _Level, start: Any) -> Blocks:
        """Return the scan's pairs for a level of records, or for states the state before each."""
        context, space = self._context, self._context.space
        states, fan_in = level.weight > 1, level.fan_in

        def down(first: int) -> None:
            def prefixes(size: int) -> Column:
                parts = _rows_of(before, first // fan_in, first // fan_in + size)
                return space.concat([block.values for block in parts])

            column = self._column(self._down[states], level.groups(first, prefixes), states)
            at, count = self._first + first, column.count
            keys = blocks.nothing(count) if states else _numbers(context, at, count)
            out.add(Block(keys, column))

        out, before = Collector(context), [Block(blocks.nothing(1), blocks.of_values([start]))]
        if level.count > fan_in:
            before = self._sweep(self._above(level), start).blocks
        context.for_each(level.task_starts, down)
        self._work += level.count
        self._span += min(level.count, fan_in)
        return out.result()

    def _column(self, runner: UdfRunner, chunk: GroupChunk, states: bool) -> Column:
        try:
            return runner.column(chunk)
        except RecordFailed as failed:
            if not states:
                replay = partial(self._replay, failed, chunk, going_down=runner is self._down[0])
                self._context.executor.call_on_main_thread(replay)
            raise folds.error_of(self._fold, failed) from failed.failure.cause

    def _replay(self, failed: RecordFailed, chunk: GroupChunk, *, going_down: bool) -> None:
        """Run the range that failed again, to raise the error of its first failing record."""
        fold, first = self._fold, failed.failure.locate().index or 0
        ((_, (state, records)),) = chunk.records([(first - chunk.first) // chunk.records_per_group])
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
                failure = RecordFailure(error, user_traceback(error), reprlib.repr(record), where)
                raise RecordFailed(culprit, failure) from None


def _rows_of(blocks: list[Block], start: int, stop: int) -> Iterator[Block]:
    """Yield the slices of consecutive blocks that make up the rows from `start` to `stop`."""
    for block in blocks:
        if max(start, 0) < min(stop, len(block)):
            yield block.slice(max(start, 0), min(stop, len(block)))
        start, stop = start - len(block), stop - len(block)
