"""One step of a job, from its inputs to its result: which stages run, and with what."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from gpmr.compiler.analysis import reducer_rewrite
from gpmr.compiler.core.values import Unsupported
from gpmr.compiler.job.folds import NoTableState, has_fields
from gpmr.compiler.program import compile_emitting, compile_folding
from gpmr.devices.memory.block_source import PairChunk
from gpmr.model import folds, types
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Block
from gpmr.model.folds import Reducer
from gpmr.model.plan import ChunkReduction, MapInput, Node, Reduction, Scan, StepEnd, Strategy, Udf
from gpmr.model.support.frozen import frozen
from gpmr.tasks.base.block_store import Blocks, Collector
from gpmr.tasks.base.context import TaskContext
from gpmr.tasks.base.udf_runner import UdfRunner
from gpmr.tasks.map import phase as map_phase
from gpmr.tasks.map.accumulate import Accumulated, Accumulator
from gpmr.tasks.reduce import partitioner
from gpmr.tasks.reduce.folds import FoldReducer
from gpmr.tasks.reduce.functions import FunctionReducer
from gpmr.tasks.reduce.partitioner import Partitioner
from gpmr.tasks.shuffle.runs import SortedRun
from gpmr.tasks.shuffle.sort import GroupReducer, IdentityReducer, Shuffle

_SUMMARIES = {"sum": folds.Sum(), "len": folds.Count(), "min": folds.Min(), "max": folds.Max()}


@frozen
class ReducerRewrite:
    """A reducer that only summarises its values runs as a fold, and then a map.

    A value that is not of the `plain` class raises `NotPlain`, and the step must start again.
    """

    names: tuple[str, ...]
    plain: type | None


def run(
    context: TaskContext, inputs: list[MapInput], last: StepEnd, rewrite: ReducerRewrite | None
) -> Blocks:
    if isinstance(last, Scan):
        from gpmr.tasks.reduce.scan import Sweeps

        records = collected(context, inputs).blocks
        return Sweeps(context, last).run(records, last.fold._start())
    if not isinstance(last, Reduction):
        return collected(context, inputs)
    reduce = ShuffledStep(context, last, rewrite)
    for map_input in inputs:
        reduce.map(map_input)
    computed = reduce.finish()
    if last.shards and last.reducer is None:
        with context.stage("reduce"):
            partitioner.place_in_ranges(computed)
    return computed


def collected(context: TaskContext, inputs: list[MapInput]) -> Blocks:
    collector = Collector(context)
    for map_input in inputs:
        _map(context, map_input, collector.add)
    return collector.computed()


def accumulated_fold(node: Node) -> Reducer | None:
    fold = node.table_fold()
    return fold if fold and has_fields(fold) else None


def rewrite_of(inputs: list[MapInput], last: StepEnd) -> ReducerRewrite | None:
    names = reducer_rewrite.summary_of(last.sole_reducer())
    plain = None if names in ((), ("len",)) else _class_of_values(inputs)
    return ReducerRewrite(names, plain) if plain or names == ("len",) else None


class ShuffledStep:
    """A step that has a shuffle. One worker does both halves, or each task does one."""

    def __init__(
        self, context: TaskContext, reduction: Reduction, rewrite: ReducerRewrite | None
    ) -> None:
        self._context = context
        self._asked = reduction
        self._rewrite = rewrite
        is_placed = reduction.shards and not reduction.is_raw
        self._partitioner = (
            Partitioner(context, reduction.partition, reduction.shards or 1) if is_placed else None
        )
        if rewrite:
            several = folds.Several(tuple(_SUMMARIES[name] for name in rewrite.names))
            reduction = Reduction(several, strategy=reduction.strategy)
        self.shuffle = Shuffle(context, self._reducing(reduction), reduction.strategy)
        fold = reduction.plain_fold()
        only_counts = bool(fold and all(isinstance(p, folds.Count) for p in folds.parts_of(fold)))
        self._options = {"drops_values": only_counts, "plain": rewrite and rewrite.plain}
        fold = accumulated_fold(reduction)
        self._accumulated = Accumulated(context, fold, self.shuffle) if fold else None
        self._stayed = fold is not None

    def map(self, map_input: MapInput) -> None:
        context, accumulator = self._context, self._accumulator(map_input)
        if accumulator:
            udf = map_phase.udf_of(context, map_input, **self._options)
            map_phase.map_records(context, map_input, udf, self.shuffle.add, accumulator)
        else:
            _map(context, map_input, self.shuffle.add, **self._options)
        self._stayed &= bool(accumulator and accumulator.active)

    def runs(self) -> list[SortedRun]:
        """What has been mapped, for others to reduce."""
        with self._context.stage("map"):
            if self._accumulated:
                self._accumulated.finish(is_all=False)
            runs = self.shuffle.sealed()
        self._note()
        return runs

    def finish(self) -> Blocks:
        context, key_partitioner = self._context, self._partitioner
        with context.stage("reduce"):
            accumulated = self._accumulated
            lists = accumulated.finish(is_all=True) if accumulated and accumulated.is_used else None
            computed = Blocks(context.space, lists=lists) if lists else self.shuffle.finish()
            if self._rewrite:
                computed = self._from_summaries(computed, self._rewrite.names)
            elif key_partitioner and isinstance(self._asked.reducer, Reducer):
                partitioner.place_by_key(context, computed, key_partitioner)
        self._note()
        computed.shards = self._asked.shards or 1
        return computed

    def _note(self) -> None:
        strategy = self.shuffle.strategy
        strategy = Strategy.COMBINE if strategy is Strategy.AUTO else strategy
        self._context.strategy = Strategy.ACCUMULATE if self._stayed else strategy
        self._context.shuffled_bytes = self.shuffle.bytes

    def _reducing(self, reduction: Reduction) -> GroupReducer:
        context = self._context
        if reduction.reducer is None:
            return IdentityReducer(context)
        if isinstance(reduction, ChunkReduction):
            from gpmr.tasks.raw.reduce import RawReducer

            return RawReducer(context, reduction)
        if fold := reduction.plain_fold():
            return FoldReducer(context, fold)
        return FunctionReducer(context, reduction, self._partitioner)

    def _accumulator(self, map_input: MapInput) -> Accumulator | None:
        context, into = self._context, self._accumulated
        if into is None or map_input.mapper.is_raw:
            return None
        udf = map_phase.udf_of(context, map_input, reducer=into.fold, plain=self._options["plain"])
        with context.stage("compile"):
            try:
                program = context.compile(compile_folding, udf, map_input.source.layout())
            except NoTableState:
                return None
            return Accumulator(into, udf, program, auto=self._asked.strategy is Strategy.AUTO)

    def _from_summaries(self, folded: Blocks, names: tuple[str, ...]) -> Blocks:
        context, key_partitioner, reducer = self._context, self._partitioner, self._asked.reducer
        skips, traced = context.options.skips, bool(key_partitioner)
        udf = Udf(reducer, skips=skips, summary=names, traced=traced)  # type: ignore[arg-type]
        twin = replace(udf, mapper=reducer_rewrite.on_summaries(udf.mapper, names), label=udf.name)
        runner, collector = UdfRunner(context, udf, in_python=twin), Collector(context)

        def finish(block: Block) -> None:
            places = key_partitioner(block.keys) if key_partitioner else None
            for output in runner(PairChunk(context.space, 0, block, by_key=True)):
                collector.add(output.block, None if places is None else places[output.owners])

        context.each([blocks.of_pairs(*folded.lists)] if folded.lists else folded.blocks, finish)
        return collector.computed()


def _map(
    context: TaskContext, map_input: MapInput, deliver: map_phase.Deliver, **options: Any
) -> None:
    if map_input.mapper.is_raw:
        from gpmr.tasks.raw import map as raw_map

        raw_map.map_chunks(context, map_input, deliver)
    else:
        map_phase.map_records(
            context, map_input, map_phase.udf_of(context, map_input, **options), deliver
        )


def _class_of_values(inputs: list[MapInput]) -> type | None:
    """int or float, if compiled code gives nothing else and the inputs could be read again."""
    found = set()
    for map_input in inputs:
        layout = map_input.source.layout()
        if map_input.mapper.is_raw or not layout.has_records or not map_input.source.repeatable():
            return None
        try:
            found.add(compile_emitting(Udf(map_input.mapper.function), layout).value_type)
        except Unsupported:
            return None
    return int if found == {types.INT} else float if found == {types.FLOAT} else None
