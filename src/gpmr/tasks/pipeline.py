"""One step of a job, from its inputs to its result: which stages run, and with what."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from gpmr.compiler import summaries
from gpmr.compiler.folds import NoFields, has_fields
from gpmr.compiler.program import compile_emitting, compile_folding
from gpmr.compiler.values import Unsupported
from gpmr.devices.chunks import PairChunk
from gpmr.model import blocks, folds, types
from gpmr.model.blocks import Block
from gpmr.model.folds import Reducer
from gpmr.model.plan import ChunkMapper, ChunkReducer, Feed, NotPlain, Reduction, Scan, Step
from gpmr.model.sources import Loaded
from gpmr.tasks import mapping, placing, raw, scanning
from gpmr.tasks.accumulating import Accumulated, Accumulator
from gpmr.tasks.applying import Applier
from gpmr.tasks.folding import Folding
from gpmr.tasks.job import Job
from gpmr.tasks.placing import Placer
from gpmr.tasks.raw_reducing import RawReducing
from gpmr.tasks.reducing import Calling
from gpmr.tasks.shuffle import Reducing, Shuffle, Sorting
from gpmr.tasks.storing import Collector, Computed

_SUMMARIES = {"sum": folds.Sum(), "len": folds.Count(), "min": folds.Min(), "max": folds.Max()}


def run(job: Job, feeds: list[Feed], last: Reduction | Scan | None) -> Computed:
    if isinstance(last, Scan):
        return scanning.scan(job, feeds[0], last)
    if last is None:
        collector = Collector(job)
        for feed in feeds:
            _map(job, feed, collector.add)
        return collector.computed()
    is_raw = isinstance(last.reducer, ChunkReducer)
    placer = Placer(job, last.partition, last.shards) if last.shards and not is_raw else None
    computed = _as_fold(job, feeds, last, placer) or _reduce(job, feeds, last, placer)
    computed.shards = last.shards or 1
    with job.stage("reduce"):
        if placer and last.reducer is None:
            placing.place_in_ranges(job, computed, computed.shards)
        elif placer and isinstance(last.reducer, Reducer):
            placing.place_by_key(job, computed, placer)
    return computed


def is_plain_fold(reduction: Reduction) -> bool:
    """Whether its states can stand in for values at any stage."""
    fold = reduction.reducer
    untouched = not (reduction.combine or reduction.sort_values)
    return isinstance(fold, Reducer) and not fold._needs_all and untouched


def may_accumulate(reduction: Reduction) -> bool:
    wanted = is_plain_fold(reduction) and reduction.strategy in ("auto", "accumulate")
    return wanted and has_fields(reduction.reducer)  # type: ignore[arg-type]


def _map(job: Job, feed: Feed, deliver: mapping.Deliver, **options: Any) -> None:
    if isinstance(feed.mapper, ChunkMapper):
        raw.map_chunks(job, feed, deliver)
    else:
        mapping.map_records(job, feed, mapping.step_of(job, feed, **options), deliver)


def _reducing(job: Job, reduction: Reduction, placer: Placer | None) -> Reducing:
    reducer = reduction.reducer
    if reducer is None:
        return Sorting(job)
    if isinstance(reducer, ChunkReducer):
        return RawReducing(job, reduction)
    if isinstance(reducer, Reducer) and is_plain_fold(reduction):
        return Folding(job, reducer)
    return Calling(job, reduction, placer)


def _reduce(
    job: Job,
    feeds: list[Feed],
    reduction: Reduction,
    placer: Placer | None,
    plain: type | None = None,
) -> Computed:
    fold, strategy = reduction.reducer, reduction.strategy
    shuffle = Shuffle(
        job, _reducing(job, reduction, placer), "combine" if strategy == "accumulate" else strategy
    )
    only_counts = (
        isinstance(fold, Reducer)
        and is_plain_fold(reduction)
        and all(isinstance(p, folds.Count) for p in folds.parts_of(fold))
    )
    accumulated = (
        Accumulated(job, fold, shuffle)
        if isinstance(fold, Reducer) and may_accumulate(reduction)
        else None
    )
    stayed = accumulated is not None
    for feed in feeds:
        accumulator = _accumulator(job, feed, accumulated, strategy, plain) if accumulated else None
        if accumulator:
            step = mapping.step_of(job, feed, drops_values=only_counts, plain=plain)
            mapping.map_records(job, feed, step, shuffle.add, accumulator)
        else:
            _map(job, feed, shuffle.add, drops_values=only_counts, plain=plain)
        stayed &= bool(accumulator and accumulator.active)
    with job.stage("reduce"):
        lists = accumulated.finish() if accumulated else None
        computed = Computed(job.space, lists=lists) if lists else shuffle.finish()
    job.strategy = "accumulate" if stayed else shuffle.strategy.replace("auto", "combine")
    job.shuffled_bytes = shuffle.bytes
    return computed


def _accumulator(
    job: Job, feed: Feed, into: Accumulated, strategy: str, plain: type | None
) -> Accumulator | None:
    if isinstance(feed.mapper, ChunkMapper):
        return None
    step = mapping.step_of(job, feed, reducer=into.fold, plain=plain)
    with job.stage("compile"):
        try:
            program = job.compile(compile_folding, step, feed.source.layout())
        except NoFields:
            return None
        return Accumulator(into, step, program, auto=strategy == "auto")


def _as_fold(
    job: Job, feeds: list[Feed], reduction: Reduction, placer: Placer | None
) -> Computed | None:
    """A reducer that only summarises its values, as a fold and then a map. None if it cannot be."""
    names = () if reduction.combine else summaries.summary_of(reduction.reducer)
    plain = None if names in ((), ("len",)) else _class_of_values(feeds)
    if not plain and names != ("len",):
        return None
    fold = folds.Several(tuple(_SUMMARIES[name] for name in names))
    try:
        folded = _reduce(job, feeds, Reduction(fold, strategy=reduction.strategy), None, plain)
    except NotPlain:
        job.start_again()
        return None
    step = Step(reduction.reducer, skips=job.options.skips, summary=names, traced=bool(placer))  # type: ignore[arg-type]
    twin = replace(step, mapper=summaries.on_summaries(step.mapper, names), label=step.name)
    applier, collector = Applier(job, step, in_python=twin), Collector(job)

    def finish(block: Block) -> None:
        places = placer(block.keys) if placer else None
        for output in applier(PairChunk(job.space, 0, block, by_key=True)):
            collector.add(output.block, None if places is None else places[output.owners])

    with job.stage("reduce"):
        job.each([blocks.of_pairs(*folded.lists)] if folded.lists else folded.blocks, finish)
    return collector.computed()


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
            found.add(compile_emitting(Step(feed.mapper or mapping.unchanged), layout).value_type)
        except Unsupported:
            return None
    return int if found == {types.INT} else float if found == {types.FLOAT} else None
