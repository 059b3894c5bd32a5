"""One step of a job, from its inputs to its result: chooses the code for each node of the plan."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from gpmr.compiler.analysis import reducer_rewrite
from gpmr.compiler.core.values import Unsupported
from gpmr.compiler.job.folds import NoTableState, has_table_state
from gpmr.compiler.program import compile_emitting, compile_folding
from gpmr.devices.memory.block_source import PairChunk
from gpmr.devices.python.inline import INLINE
from gpmr.model import counter_sums, folds, types
from gpmr.model.block_steps import DropKeys, FirstOfEachKey, Numbering, Probe, ShuffleJoin
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Block
from gpmr.model.folds import Reducer
from gpmr.model.intrinsics import CounterFound
from gpmr.model.plan import (
    BlockWriter,
    ChunkReduction,
    ImplicitMapper,
    Limit,
    MapInput,
    PlanNode,
    Reduction,
    Scan,
    StepEnd,
    Strategy,
    Udf,
    Write,
    unchanged,
)
from gpmr.model.sources import PairRows
from gpmr.model.support.frozen import frozen
from gpmr.tasks.base.block_store import Blocks, Collector
from gpmr.tasks.base.context import TaskContext
from gpmr.tasks.base.udf_runner import UdfRunner
from gpmr.tasks.blocks import distinct
from gpmr.tasks.blocks.joins import JoinReducer
from gpmr.tasks.blocks.steps import BlockPipeline
from gpmr.tasks.blocks.zipping import Zipper
from gpmr.tasks.map.accumulate import AccumulatedStates, Accumulator
from gpmr.tasks.map.phase import Deliver, map_records, pass_through, passes_through, udf_of
from gpmr.tasks.reduce.folds import FoldReducer
from gpmr.tasks.reduce.functions import FunctionReducer
from gpmr.tasks.reduce.partitioner import Partitioner, place_by_key, place_in_ranges
from gpmr.tasks.shuffle.runs import SortedRun
from gpmr.tasks.shuffle.sort import GroupReducer, IdentityReducer, Shuffle

_DROPPING_KEYS = ImplicitMapper(unchanged, after=(DropKeys(),))
_FOLDS_OF_BUILTINS = {
    "sum": folds.Sum(),
    "len": folds.Count(),
    "min": folds.Min(),
    "max": folds.Max(),
}


@frozen
class ReducerRewrite:
    """A plan to run a reducer that only summarises its values as a fold, and then a map.

    A value that is not of the `plain` class raises `NotPlain`, and the step must start again
    without the rewrite.
    """

    names: tuple[str, ...]
    """The built-ins that the reducer calls on its values."""
    plain: type | None


def run(
    context: TaskContext, inputs: list[MapInput], last: StepEnd, rewrite: ReducerRewrite | None
) -> Blocks:
    """Run a whole step on one worker, and return its pairs."""
    if isinstance(last, Scan):
        from gpmr.tasks.reduce.scan import scan_of
        from gpmr.tasks.reduce.serial_scan import SerialScan

        records = run_map_only(context, inputs).blocks
        make = SerialScan if context.device.name == INLINE else scan_of
        return make(context, last).run(records, last.fold._start())
    if isinstance(last, Limit):
        return _run_limited(context, inputs, last.count)
    if isinstance(last, Write):
        return _run_written(context, inputs, last.writer)
    if not isinstance(last, Reduction):
        return run_map_only(context, inputs)
    step = ShuffledStep(context, last, rewrite)
    for map_input in inputs:
        step.map(map_input)
    result = step.finish()
    if last.shards and last.reducer is None:
        with context.stage("reduce"):
            place_in_ranges(result)
    return result


def run_map_only(context: TaskContext, inputs: list[MapInput]) -> Blocks:
    """Map the inputs, and return their pairs in input order."""
    collector = Collector(context)
    for map_input in map(_without_copying, inputs):
        _map(context, map_input, collector.add, in_any_order=True)
    return collector.result()


def _run_limited(context: TaskContext, inputs: list[MapInput], count: int) -> Blocks:
    """Map the inputs until the splits that have begun are sure to give `count` pairs."""
    collector, sizes = Collector(context), list[int]()

    def deliver(block: Block) -> None:
        collector.add(block.slice(0, min(count, len(block))))
        sizes.append(len(block))
        if sum(sizes) >= count or types.BOOL in block.keys.types:  # or a record has failed
            context.has_enough.set()

    for map_input in inputs:
        _map(context, map_input, deliver, defers_failure=True, max_pairs=count)
    return collector.result()


def _run_written(context: TaskContext, inputs: list[MapInput], writer: BlockWriter) -> Blocks:
    """Map the inputs while the writer takes their pairs. The one value is its account."""
    from gpmr.tasks.blocks.streaming import BlockStream

    with (stream := BlockStream(context)).feeding(writer):
        for map_input in map(_without_copying, inputs):
            keeps_values = all(isinstance(step, DropKeys) for step in map_input.mapper.after)
            is_stored = passes_through(map_input) and keeps_values
            add = partial(stream.add, is_stored=is_stored)
            _map(context, map_input, add, in_any_order=writer.takes_series)
        account = stream.finish()
    if any(isinstance(step, Probe) for one in inputs for step in one.mapper.after):
        context.metrics.records = context.metrics.pairs = stream.rows  # the join's, not its input's
    return Blocks(context.space, [blocks.of_pairs([None], [account])])


def _without_copying(map_input: MapInput) -> MapInput:
    """Return an input with the same pairs, which leaves stored values where they lie if it can."""
    if map_input.mapper.only_drops_keys() and isinstance(map_input.source.layout(), PairRows):
        return replace(map_input, mapper=_DROPPING_KEYS)
    return map_input


def accumulated_fold(node: PlanNode) -> Reducer | None:
    """Return the fold that a node asks for in hash tables, if tables can hold its state."""
    fold = node.table_fold()
    return fold if fold and has_table_state(fold) else None


def _inline_fold(node: PlanNode) -> Reducer | None:
    """Return the fold that a single lane accumulates, which may also be a sum in input order."""
    parts = folds.parts_of(fold) if (fold := node.table_fold()) else []
    fits = all(has_table_state(part) or isinstance(part, folds._SumInOrder) for part in parts)
    return fold if fits else None


def rewrite_of(inputs: list[MapInput], last: StepEnd) -> ReducerRewrite | None:
    """Return the rewrite that a step's reducer allows, or None."""
    names = reducer_rewrite.summary_of(last.sole_reducer())
    plain = None if names in ((), ("len",)) else _class_of_values(inputs)
    return ReducerRewrite(names, plain) if plain or names == ("len",) else None


def gives_messages(map_input: MapInput) -> bool:
    """Return whether a mapper hands records back to print or log, which a second map repeats."""
    if map_input.mapper.is_raw or not (layout := map_input.source.layout()).has_records:
        return False
    try:
        return compile_emitting(Udf(map_input.mapper.function), layout).gives_messages
    except Unsupported:
        return False


class ShuffledStep:
    """A step that has a shuffle: `map` each input, then `finish`.

    In a distributed run, map tasks end with `sorted_runs`, and reduce tasks add those to `shuffle`
    and `finish`.
    """

    def __init__(
        self, context: TaskContext, reduction: Reduction, rewrite: ReducerRewrite | None
    ) -> None:
        self._context = context
        self._reduction = reduction
        self._rewrite = rewrite
        self._restarts_for_counters = reduction.for_counters() is not reduction
        is_partitioned = reduction.shards and not reduction.is_raw
        self._partitioner = (
            Partitioner(context, reduction.partition, reduction.shards or 1)
            if is_partitioned
            else None
        )
        if rewrite:
            several = folds.Several(tuple(_FOLDS_OF_BUILTINS[name] for name in rewrite.names))
            reduction = Reduction(several, strategy=reduction.strategy)
        self.shuffle = Shuffle(context, self._group_reducer(reduction), reduction.strategy)
        plain = rewrite and rewrite.plain
        self._udf_options = {"drops_values": reduction.only_counts(), "plain": plain}
        fold = (_inline_fold if context.device.name == INLINE else accumulated_fold)(reduction)
        self._accumulated = AccumulatedStates(context, fold, self.shuffle) if fold else None
        self._only_accumulated = fold is not None

    def map(self, map_input: MapInput) -> None:
        """Map one input, into hash tables if it can be, and otherwise into the shuffle."""
        context, accumulator = self._context, self._accumulator_for(map_input)
        in_any_order = self.shuffle.in_any_order
        if accumulator:
            udf = udf_of(context, map_input, **self._udf_options)
            map_records(context, map_input, udf, self._add, accumulator, in_any_order=in_any_order)
        else:
            _map(context, map_input, self._add, in_any_order=in_any_order, **self._udf_options)
        self._only_accumulated &= bool(accumulator and accumulator.active)

    def sorted_runs(self) -> list[SortedRun]:
        """Return all that has been mapped, for other tasks to reduce."""
        with self._context.stage("map"):
            if self._accumulated:
                self._accumulated.finish(is_all=False)
            runs = self.shuffle.flush()
        self._report()
        return runs

    def finish(self) -> Blocks:
        """Reduce all that has been mapped, and return the result with its shards."""
        context, partitioner = self._context, self._partitioner
        with context.stage("reduce"):
            accumulated = self._accumulated
            lists = accumulated.finish(is_all=True) if accumulated and accumulated.is_used else None
            result = Blocks(context.space, lists=lists) if lists else self.shuffle.finish()
            if self._rewrite:
                result = self._reduce_summaries(result, self._rewrite.names)
            elif partitioner and isinstance(self._reduction.reducer, Reducer):
                place_by_key(context, result, partitioner)
        self._report()
        result.shards = self._reduction.shards or 1
        return result

    def _add(self, block: Block) -> None:
        """Add mapped pairs to the shuffle, unless the step must start again for their sake."""
        if self._restarts_for_counters and any(map(counter_sums.has_counter, block.values.types)):
            raise CounterFound
        self.shuffle.add(block)

    def _report(self) -> None:
        """Record in the context the strategy that was used, and the bytes that were shuffled."""
        strategy = self.shuffle.strategy
        strategy = Strategy.COMBINE if strategy is Strategy.AUTO else strategy
        self._context.strategy = Strategy.ACCUMULATE if self._only_accumulated else strategy
        self._context.shuffled_bytes = self.shuffle.bytes

    def _group_reducer(self, reduction: Reduction) -> GroupReducer:
        context = self._context
        if isinstance(reduction, ShuffleJoin):
            return JoinReducer(context, reduction.how)
        if isinstance(reduction, FirstOfEachKey):
            return distinct.FirstReducer(context)
        if reduction.reducer is None:
            return IdentityReducer(context)
        if isinstance(reduction, ChunkReduction):
            from gpmr.tasks.raw.reduce import RawReducer

            return RawReducer(context, reduction)
        if fold := reduction.plain_fold():
            return FoldReducer(context, fold)
        return FunctionReducer(context, reduction, self._partitioner)

    def _accumulator_for(self, map_input: MapInput) -> Accumulator | None:
        """Return an accumulator for an input, or None if its pairs must go to the shuffle."""
        context, states = self._context, self._accumulated
        if states is None or map_input.mapper.is_raw:
            return None
        udf = udf_of(context, map_input, reducer=states.fold, plain=self._udf_options["plain"])
        with context.stage("compile"):
            try:
                program = context.compile(compile_folding, udf, layout := map_input.source.layout())
            except NoTableState:
                return None
            return Accumulator(
                states, udf, program, layout, auto=self._reduction.strategy is Strategy.AUTO
            )

    def _reduce_summaries(self, folded: Blocks, names: tuple[str, ...]) -> Blocks:
        """Run a rewritten reducer on each key with the summaries that were folded for it."""
        context, partitioner, reducer = self._context, self._partitioner, self._reduction.reducer
        skips, traced = context.options.skips, bool(partitioner)
        udf = Udf(reducer, skips=skips, summary=names, traced=traced)  # type: ignore[arg-type]
        python_udf = replace(
            udf, mapper=reducer_rewrite.on_summaries(udf.mapper, names), label=udf.name
        )
        runner, collector = UdfRunner(context, udf, in_python=python_udf), Collector(context)

        def finish(block: Block) -> None:
            places = partitioner(block.keys) if partitioner else None
            for output in runner(PairChunk(context.space, 0, block, by_key=True)):
                collector.add(output.block, None if places is None else places[output.owners])

        context.for_each(
            [blocks.of_pairs(*folded.lists)] if folded.lists else folded.blocks, finish
        )
        return collector.result()


def _map(
    context: TaskContext,
    map_input: MapInput,
    deliver: Deliver,
    *,
    in_any_order: bool = False,
    **options: Any,
) -> None:
    after = BlockPipeline(context, map_input.mapper.after, deliver)
    deliver = after.add
    if map_input.mapper.is_raw:
        from gpmr.tasks.raw.map import map_chunks

        map_chunks(context, map_input, deliver)
    elif isinstance(map_input.mapper, Numbering):
        number = partial(distinct.numbered, context, Zipper(context))
        pass_through(context, map_input.source, lambda chunk: deliver(number(chunk)))
    else:
        udf = udf_of(context, map_input, **options)
        map_records(
            context, map_input, udf, deliver, in_any_order=in_any_order and after.in_any_order
        )
    after.flush()


def _class_of_values(inputs: list[MapInput]) -> type | None:
    """Return int or float if compiled code emits no other values, and None otherwise.

    It is also None if an input cannot be read again, as `NotPlain` would require.
    """
    value_types = set()
    for map_input in inputs:
        layout = map_input.source.layout()
        if map_input.mapper.is_raw or not layout.has_records or not map_input.source.repeatable():
            return None
        try:
            udf = Udf(map_input.mapper.function, is_muted=gives_messages(map_input))
            value_types.add(compile_emitting(udf, layout).value_type)
        except Unsupported:
            return None
    return int if value_types == {types.INT} else float if value_types == {types.FLOAT} else None
