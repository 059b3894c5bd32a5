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

import numpy as np

from gpmr.devices.chunks import GroupChunk
from gpmr.devices.interpreter import trace_of
from gpmr.model import blocks, types
from gpmr.model.blocks import Block, Column, Groups
from gpmr.model.folds import Reducer
from gpmr.model.intrinsics import own
from gpmr.model.partial import Failed, Failure
from gpmr.model.plan import Feed, Scan, name_of
from gpmr.model.sources import Location
from gpmr.tasks import folding, mapping
from gpmr.tasks.applying import Applier
from gpmr.tasks.job import Job
from gpmr.tasks.runs import rows_of
from gpmr.tasks.storing import Collector, Computed

_SHORT = 4096  # up to this length the tree is binary; beyond it, wider stretches save launches
_STRETCH = 64

Pairs = Iterator[tuple[None, Any]]


def _keyless(record: Any) -> tuple[None, Any]:
    return None, record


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


def scan(job: Job, feed: Feed, plan: Scan) -> Computed:
    records, feed = Collector(job), Feed(feed.source, _keyless)
    mapping.map_records(job, feed, mapping.step_of(job, feed), records.add)
    with job.stage("reduce"):
        return _Scan(job, plan).run(records.computed().blocks)


class _Scan:
    def __init__(self, job: Job, plan: Scan) -> None:
        self._job = job
        self._fold = fold = plan.fold
        self._emit = plan.emit
        self._up = [
            folding.applier_of(job, f, fold)
            for f in (folding.state_of_values, folding.state_of_states)
        ]
        last = (_emitted, fold, plan.emit) if plan.emit else (_results, fold)
        self._down = [
            Applier(job, folding.step_of(*last)),
            folding.applier_of(job, _prefixes, fold),
        ]
        self._work = self._span = 0

    def run(self, records: list[Block]) -> Computed:
        computed = self._sweep(records, 1)
        self._job.operations = self._work, self._span
        return computed

    def _sweep(self, items: list[Block], weight: int) -> Computed:
        """For records, the scan's result. For states of `weight` records, what precedes each."""
        job, space, states = self._job, self._job.space, weight > 1
        count = sum(map(len, items))
        stretch = 2 if count <= _SHORT else _STRETCH
        row_bytes = sum(block.nbytes for block in items) // max(1, count) + 1
        share = max(_SHORT, count // job.room.sorters + 1)
        step = stretch * max(1, min(job.room.run // 2 // row_bytes, share) // stretch)
        firsts = list(range(0, count, step))

        def groups(first: int, keys: Callable[[int], Column]) -> GroupChunk:
            values = space.concat([block.values for block in rows_of(items, first, first + step)])
            edges = space.xp.arange(0, values.count + stretch, stretch)
            starts = space.xp.minimum(edges, values.count)
            found = Groups(keys(len(starts) - 1), starts, values)
            return GroupChunk(space, first * weight, found, stretch=stretch * weight)

        def up(first: int) -> None:
            column = self._column(self._up[states], groups(first, blocks.nothing), states)
            totals.add(Block(blocks.nothing(column.count), column))

        def down(first: int) -> None:
            def prefixes(size: int) -> Column:
                parts = rows_of(before, first // stretch, first // stretch + size)
                return space.concat([block.values for block in parts])

            column = self._column(self._down[states], groups(first, prefixes), states)
            positions = space.xp.arange(first, first + column.count, dtype=np.uint64)
            keys = (
                blocks.nothing(column.count)
                if states
                else Column((types.INT,), column.count, positions, 1)
            )
            out.add(Block(keys, column))

        totals, out = Collector(job), Collector(job)
        before = [Block(blocks.nothing(1), blocks.of_values([self._fold._start()]))]
        if count > stretch:
            job.each(firsts, up)
            before = self._sweep(totals.computed().blocks, weight * stretch).blocks
            self._work += count - states * -(-count // stretch)
            self._span += stretch - states
        job.each(firsts, down)
        self._work += count
        self._span += min(count, stretch)
        return out.computed()

    def _column(self, applier: Applier, chunk: GroupChunk, states: bool) -> Column:
        try:
            return applier.column(chunk)
        except Failed as failed:
            if not states:
                replay = partial(self._replay, failed, chunk, going_down=applier is self._down[0])
                self._job.crew.ask(replay)
            raise folding.blamed(self._fold, failed) from failed.failure.cause

    def _replay(self, failed: Failed, chunk: GroupChunk, *, going_down: bool) -> None:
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
                failure = Failure(error, trace_of(error), reprlib.repr(record), where)
                raise Failed(culprit, failure) from None
