"""The map phase of one input: each lane reads a split, sends it to its device and maps it."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from gpmr.compiler.program import Program
from gpmr.devices.base.device import Device, MemoryBudget
from gpmr.devices.base.launch import CompiledDevice, upload
from gpmr.devices.memory import machine
from gpmr.io.memory.cached import CachedChunk
from gpmr.model.data.blocks import Block
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.model.plan import MapInput, Udf, unchanged
from gpmr.model.sources import (
    Bytes,
    Layout,
    PairRows,
    Sizing,
    Source,
    Split,
    StreamedSplit,
    allocate,
)
from gpmr.tasks.base.context import Lanes, OpenLane, TaskContext, TaskSeries, WorkerResources
from gpmr.tasks.base.udf_runner import UdfRunner
from gpmr.tasks.map import gpu_cache
from gpmr.tasks.map.accumulate import Accumulator

Deliver = Callable[[Block], object]
"""Takes a block of mapped pairs from the current task."""
Lane = Callable[[Any], object]
"""A lane's function, which maps one split."""

_MAX_RESIDENT_CHUNK_BYTES = 1 << 30  # a chunk's rows must number less than 2^31
_MAX_CHUNK_BYTES = 256 << 20  # for input that is costly to cut finer
_MAX_READ_AHEAD_BYTES = 2 << 30
# Each list costs some milliseconds under the interpreter lock, which bounds many cores.
_CPU_LIST_BYTES = 16 << 20
# A core searches a chunk of the usual size in less time than 16 lanes take for their Python.
_CPU_SIEVE_BYTES = 16 << 20
# With more open streams than lanes, the last few are not left to run alone on idle cores.
_STREAMS_PER_LANE = 3
_MAX_BRIEF_BYTES, _MAX_BRIEF_SIDE_BYTES = 256 << 10, 64 << 10
# While most records print or log, compiled code still tries this share, in case that has ended.
_TRIED_SHARE, _MIN_DIVERTING_RECORDS = 1 / 8, 10_000
_DIVERTED = (
    "most records so far were handed back, from a function that prints or logs; so Python workers "
    "map much of the rest without trying compiled code, which is far slower"
)
_this_lane = threading.local()  # whose `staging` allocates the lane's own buffer


def udf_of(context: TaskContext, map_input: MapInput, **options: Any) -> Udf:
    """Return the UDF of an input's per-record mapper, with further fields of `Udf`."""
    return Udf(map_input.mapper.function, skips=context.options.skips, **options)


def map_records(
    context: TaskContext,
    map_input: MapInput,
    udf: Udf,
    deliver: Deliver,
    accumulator: Accumulator | None = None,
    *,
    in_any_order: bool = False,
) -> None:
    """Map every record of an input, and `deliver` the pairs that no accumulator takes.

    `in_any_order` says that `deliver` does not wait for earlier tasks, nor needs their numbers to
    be consecutive. Several streams are then mapped at once, without being read ahead.
    """
    source, layout = map_input.source, map_input.source.layout()
    gpu_cache.release_others(context)
    if accumulator is None and passes_through(map_input):
        pass_through(context, source, lambda chunk: deliver(chunk.block))
        return
    runner = UdfRunner(context, udf, maps=True)
    with context.stage("compile"):
        program = accumulator.program if accumulator else runner.program(layout)
        device = context.device if program else context.resources.python
    may_divert = bool(program and program.gives_messages and device.name == "cpu")
    lane = partial(_lane, context, runner, accumulator, layout, deliver, device, may_divert)
    if program and (split := _brief_split(context, map_input, program)):
        _run_brief(context, map_input.source, split, lane)
    else:
        interleaved = bool(program and in_any_order and source.can_interleave)
        run_phase(
            context,
            map_input,
            device,
            lane,
            interleaved=interleaved and not map_input.prefix,
            emits=bool(program and accumulator is None),
            sieves=bool(program and program.has_sieve),
        )
    if accumulator:
        accumulator.finish()
    if program and isinstance(device, CompiledDevice):
        device.costs(program.source).has_mapped = True


def _brief_split(context: TaskContext, map_input: MapInput, program: Program) -> Split | None:
    """Return all of an input as one split, if mapping it is sure to be over in a moment.

    That takes few records, a program that has no loop and little side data, and kernels that an
    earlier job has built. Cutting such input and waking lanes would take longer than the work.
    """
    device, resources = context.device, context.resources
    assert isinstance(device, CompiledDevice)
    side = sum(len(entry) if isinstance(entry, bytes) else math.inf for entry in program.side)
    is_light = program.is_bounded and side <= _MAX_BRIEF_SIDE_BYTES
    is_cut_freely = not (resources.chunk_size or map_input.prefix)
    if not (is_light and is_cut_freely and device.costs(program.source).has_mapped):
        return None
    sizing = Sizing(None, context.budget.chunk, 1, keep=resources.keep)
    return map_input.source.whole(sizing, min(_MAX_BRIEF_BYTES, sizing.preferred))


def _run_brief(context: TaskContext, source: Source, split: Split, lane: OpenLane) -> None:
    """Map an input's only split on the calling thread."""
    context.used_devices.add(context.device.name)
    with context.stage("map"), context.options.watch(split.size, source.unit) as advance:
        context.executor.run_here(split, lane)
        advance(split.size)


def sizing_of(
    map_input: MapInput, budgets: list[MemoryBudget], resources: WorkerResources
) -> Sizing:
    """Return how to cut an input so that a device with any of these budgets can take its splits."""
    source, mapper, chunk_size = map_input.source, map_input.mapper, resources.chunk_size
    lanes, bulk = sum(budget.lanes for budget in budgets), min(budget.bulk for budget in budgets)
    memory, max_lanes = resources.memory, max(budget.lanes for budget in budgets)
    may_stay_unread = source.can_stay_unread and not chunk_size and not mapper.is_raw
    direct = min(budget.direct for budget in budgets) if may_stay_unread else 0
    largest = min(_MAX_CHUNK_BYTES, memory // (8 * max_lanes), *(b.largest for b in budgets))
    return Sizing(
        chunk_size and max(1, chunk_size >> 2 * resources.backoff),
        min(budget.chunk for budget in budgets),
        lanes,
        resident=min(_MAX_RESIDENT_CHUNK_BYTES, *(budget.largest // 2 for budget in budgets))
        if bulk
        else None,
        bulk=bulk if bulk and source.in_memory and not chunk_size else None,
        keep=resources.keep,
        ahead=min(_MAX_READ_AHEAD_BYTES, memory // 8),
        largest=largest,
        rows=mapper.rows,
        apart=mapper.located,
        direct=direct,
        long=min(direct, largest),
        cores=min(max_lanes, machine.cores()),
    )


def run_phase(
    context: TaskContext,
    map_input: MapInput,
    device: Device,
    lane: OpenLane,
    *,
    interleaved: bool = False,
    emits: bool = False,
    sieves: bool = False,
) -> None:
    """Cut an input into splits, and run them on the device's lanes, each opened by `lane`.

    `emits` says that compiled code makes blocks of pairs, for which long records go into lists.
    `sieves` says that a core may pass over most lines, and so gets through a split far sooner.
    """

    def opened() -> AbstractContextManager[Lane]:
        context.used_devices.add(device.name)
        return lane()

    def as_task(split: Split) -> Split | TaskSeries:
        if not isinstance(split, StreamedSplit):
            return split
        of_memory = 4 * split.memory / context.resources.memory
        share = max(of_memory, 1 / (_STREAMS_PER_LANE * sizing.cores))
        return TaskSeries(split.open(_lane_staging), share)

    budget = context.memory_budget(device)
    sizing = sizing_of(map_input, [budget], context.resources)
    if emits and not sizing.resident:
        sizing = replace(sizing, long=min(_CPU_LIST_BYTES, sizing.largest // 4))
    if sieves and not sizing.resident:
        preferred = max(sizing.preferred, min(_CPU_SIEVE_BYTES, sizing.largest // 4))
        sizing = replace(sizing, preferred=preferred)
    with context.stage("read"):
        splits, total = map_input.splits(replace(sizing, interleaved=interleaved))
    with context.stage("map"), context.options.watch(total, map_input.source.unit) as advance:
        # Lanes that unpack never sleep, and one without a core would hold up the interpreter lock.
        lanes = Lanes(budget.bulk_lanes if sizing.bulk else budget.lanes, opened, sizing.cores)
        tasks = map(as_task, _until(context.has_enough, splits))
        context.executor.run(tasks, lanes, advance, total)


def _lane_staging(size: int) -> Bytes:
    buffer: Bytes = _this_lane.staging(size)
    return buffer


def _until(is_over: threading.Event, splits: Iterator[Split]) -> Iterator[Split]:
    while not is_over.is_set() and (split := next(splits, None)) is not None:
        yield split


def passes_through(map_input: MapInput) -> bool:
    """Return whether an input's pairs are blocks already, which no mapper changes."""
    return map_input.mapper.function is unchanged and isinstance(
        map_input.source.layout(), PairRows
    )


def pass_through(context: TaskContext, source: Source, take: Callable[[Any], object]) -> None:
    """Call `take` on each `PairChunk` of an earlier step's pairs, without running a mapper."""

    def send(split: Split) -> None:
        context.add_metrics(TaskMetrics(records=split.size, pairs=split.size))
        take(split.loaded() if isinstance(split, CachedChunk) else split.load(allocate))

    with context.stage("map"):
        context.for_each(list(source.splits(Sizing(context.budget.run, 0, 1))[0]), send)


def _should_divert(metrics: TaskMetrics) -> bool:
    """Return whether compiled code has failed on most records, and is not due for another try."""
    handed_back, compiled = sum([*metrics.reasons.values()]), sum([*metrics.compiled.values()])
    is_due = handed_back < _TRIED_SHARE * metrics.records
    return handed_back > max(compiled, _MIN_DIVERTING_RECORDS) and not is_due


@contextmanager
def _lane(
    context: TaskContext,
    runner: UdfRunner,
    accumulator: Accumulator | None,
    layout: Layout,
    deliver: Deliver,
    device: Device,
    may_divert: bool,
) -> Iterator[Lane]:
    """Open a lane that maps records on the device, or in Python workers if it is "python".

    If it `may_divert`, workers also get whole splits for as long as most records are handed back.
    """

    def in_workers(split: Split) -> None:
        if accumulator and accumulator.active:
            accumulator.run_in_workers(split)
        else:
            for output in runner.run_in_workers([split]):
                deliver(output.block)

    if not isinstance(device, CompiledDevice):
        yield in_workers
        return
    with device.queue() as queue:

        def compiled(split: Split) -> None:
            if may_divert and _should_divert(context.metrics):
                context.warn(_DIVERTED)
                in_workers(split)
                return
            chunk = context.retry(partial(split.load_for_compiled, queue.staging))
            uploaded = upload(device.space, chunk, layout, queue, split.copies())
            if not uploaded.extent or (accumulator and accumulator.fold(uploaded)):
                return
            if runner.program(layout):
                outputs = runner.run_compiled(layout, uploaded)
            else:
                queue.wait()
                outputs = runner.run_in_process(uploaded.chunk)
            for output in outputs:
                deliver(output.block)

        _this_lane.staging = queue.staging
        try:
            yield compiled
        finally:
            _this_lane.staging = None
