"""One step of a job, from its inputs to its result: which stages run, and with what."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from gpmr.compiler.analysis import reducer_rewrite
from gpmr.compiler.core.values import Unsupported
from gpmr.compiler.job.folds import NoFields, has_fields
from gpmr.compiler.program import compile_emitting, compile_folding
from gpmr.devices.memory.block_source import PairChunk
from gpmr.model import folds, types
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Block
from gpmr.model.folds import Reducer
from gpmr.model.plan import ChunkMapper, ChunkReducer, Feed, Reduction, Scan, Step
from gpmr.model.sources import Loaded
from gpmr.model.support.frozen import frozen
from gpmr.tasks.base.block_store import Collector, Computed
from gpmr.tasks.base.context import Job
from gpmr.tasks.base.udf_runner import Applier
from gpmr.tasks.map import phase as map_phase
from gpmr.tasks.map.accumulate import Accumulated, Accumulator
from gpmr.tasks.reduce import partitioner
from gpmr.tasks.reduce.folds import Folding
from gpmr.tasks.reduce.functions import Calling
from gpmr.tasks.reduce.partitioner import Placer
from gpmr.tasks.shuffle.runs import Run
from gpmr.tasks.shuffle.sort import Reducing, Shuffle, Sorting

_SUMMARIES = {"sum": folds.Sum(), "len": folds.Count(), "min": folds.Min(), "max": folds.Max()}


@frozen
class Shortcut:
    """A reducer that only summarises its values runs as a fold, and then a map.

    A value that is not of the `plain` class raises `NotPlain`, and the step must start again.
    """

    names: tuple[str, ...]
    plain: type | None


def run(
    job: Job, feeds: list[Feed], last: Reduction | Scan | None, shortcut: Shortcut | None
) -> Computed:
    if isinstance(last, Scan):
        from gpmr.tasks.reduce import scan

        return scan.scan(job, feeds[0], last)
    if last is None:
        return collected(job, feeds)
    reduce = Reduce(job, last, shortcut)
    for feed in feeds:
        reduce.map(feed)
    computed = reduce.finish()
    if last.shards and last.reducer is None:
        with job.stage("reduce"):
            partitioner.place_in_ranges(computed)
    return computed


def collected(job: Job, feeds: list[Feed]) -> Computed:
    collector = Collector(job)
    for feed in feeds:
        _map(job, feed, collector.add)
    return collector.computed()


def is_plain_fold(reduction: Reduction) -> bool:
    """Whether its states can stand in for values at any stage."""
    fold = reduction.reducer
    untouched = not (reduction.combine or reduction.sort_values)
    return isinstance(fold, Reducer) and not fold._needs_all and untouched


def may_accumulate(reduction: Reduction) -> bool:
    wanted = is_plain_fold(reduction) and reduction.strategy in ("auto", "accumulate")
    return wanted and has_fields(reduction.reducer)  # type: ignore[arg-type]


def shortcut_of(feeds: list[Feed], last: Reduction | Scan | None) -> Shortcut | None:
    if not isinstance(last, Reduction) or last.combine:
        return None
    names = reducer_rewrite.summary_of(last.reducer)
    plain = None if names in ((), ("len",)) else _class_of_values(feeds)
    return Shortcut(names, plain) if plain or names == ("len",) else None


class Reduce:
    """A step that has a shuffle. One worker does both halves, or each task does one."""

    def __init__(self, job: Job, reduction: Reduction, shortcut: Shortcut | None) -> None:
        self._job = job
        self._asked = reduction
        self._shortcut = shortcut
        is_placed = reduction.shards and not isinstance(reduction.reducer, ChunkReducer)
        self._placer = (
            Placer(job, reduction.partition, reduction.shards or 1) if is_placed else None
        )
        if shortcut:
            several = folds.Several(tuple(_SUMMARIES[name] for name in shortcut.names))
            reduction = Reduction(several, strategy=reduction.strategy)
        fold, strategy = reduction.reducer, reduction.strategy
        self.shuffle = Shuffle(
            job, self._reducing(reduction), "combine" if strategy == "accumulate" else strategy
        )
        parts = folds.parts_of(fold) if isinstance(fold, Reducer) else ()
        only_counts = is_plain_fold(reduction) and all(isinstance(p, folds.Count) for p in parts)
        self._options = {"drops_values": only_counts, "plain": shortcut and shortcut.plain}
        accumulates = isinstance(fold, Reducer) and may_accumulate(reduction)
        self._accumulated = Accumulated(job, fold, self.shuffle) if accumulates else None  # type: ignore[arg-type]
        self._stayed = accumulates

    def map(self, feed: Feed) -> None:
        job, accumulator = self._job, self._accumulator(feed)
        if accumulator:
            step = map_phase.step_of(job, feed, **self._options)
            map_phase.map_records(job, feed, step, self.shuffle.add, accumulator)
        else:
            _map(job, feed, self.shuffle.add, **self._options)
        self._stayed &= bool(accumulator and accumulator.active)

    def runs(self) -> list[Run]:
        """What has been mapped, for others to reduce."""
        with self._job.stage("map"):
            if self._accumulated:
                self._accumulated.finish(is_all=False)
            runs = self.shuffle.sealed()
        self._note()
        return runs

    def finish(self) -> Computed:
        job, placer = self._job, self._placer
        with job.stage("reduce"):
            accumulated = self._accumulated
            lists = accumulated.finish(is_all=True) if accumulated and accumulated.is_used else None
            computed = Computed(job.space, lists=lists) if lists else self.shuffle.finish()
            if self._shortcut:
                computed = self._from_summaries(computed, self._shortcut.names)
            elif placer and isinstance(self._asked.reducer, Reducer):
                partitioner.place_by_key(job, computed, placer)
        self._note()
        computed.shards = self._asked.shards or 1
        return computed

    def _note(self) -> None:
        strategy = self.shuffle.strategy.replace("auto", "combine")
        self._job.strategy = "accumulate" if self._stayed else strategy
        self._job.shuffled_bytes = self.shuffle.bytes

    def _reducing(self, reduction: Reduction) -> Reducing:
        job, reducer = self._job, reduction.reducer
        if reducer is None:
            return Sorting(job)
        if isinstance(reducer, ChunkReducer):
            from gpmr.tasks.raw.reduce import RawReducing

            return RawReducing(job, reduction)
        if isinstance(reducer, Reducer) and is_plain_fold(reduction):
            return Folding(job, reducer)
        return Calling(job, reduction, self._placer)

    def _accumulator(self, feed: Feed) -> Accumulator | None:
        job, into = self._job, self._accumulated
        if into is None or isinstance(feed.mapper, ChunkMapper):
            return None
        step = map_phase.step_of(job, feed, reducer=into.fold, plain=self._options["plain"])
        with job.stage("compile"):
            try:
                program = job.compile(compile_folding, step, feed.source.layout())
            except NoFields:
                return None
            return Accumulator(into, step, program, auto=self._asked.strategy == "auto")

    def _from_summaries(self, folded: Computed, names: tuple[str, ...]) -> Computed:
        job, placer, reducer = self._job, self._placer, self._asked.reducer
        step = Step(reducer, skips=job.options.skips, summary=names, traced=bool(placer))  # type: ignore[arg-type]
        twin = replace(
            step, mapper=reducer_rewrite.on_summaries(step.mapper, names), label=step.name
        )
        applier, collector = Applier(job, step, in_python=twin), Collector(job)

        def finish(block: Block) -> None:
            places = placer(block.keys) if placer else None
            for output in applier(PairChunk(job.space, 0, block, by_key=True)):
                collector.add(output.block, None if places is None else places[output.owners])

        job.each([blocks.of_pairs(*folded.lists)] if folded.lists else folded.blocks, finish)
        return collector.computed()


def _map(job: Job, feed: Feed, deliver: map_phase.Deliver, **options: Any) -> None:
    if isinstance(feed.mapper, ChunkMapper):
        from gpmr.tasks.raw import map as raw_map

        raw_map.map_chunks(job, feed, deliver)
    else:
        map_phase.map_records(job, feed, map_phase.step_of(job, feed, **options), deliver)


def _class_of_values(feeds: list[Feed]) -> type | None:
    """int or float, if compiled code gives nothing else and the inputs could be read again."""
    found = set()
    for feed in feeds:
        layout = feed.source.layout()
        if (
            isinstance(feed.mapper, ChunkMapper)
            or isinstance(layout, Loaded)
            or not feed.source.repeatable()
        ):
            return None
        try:
            found.add(compile_emitting(Step(feed.mapper or map_phase.unchanged), layout).value_type)
        except Unsupported:
            return None
    return int if found == {types.INT} else float if found == {types.FLOAT} else None
