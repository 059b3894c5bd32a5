"""The map phase of one input: each lane reads a split, sends it to its device and maps it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from gpmr.devices.base.device import Device, MemoryBudget
from gpmr.devices.base.launch import CompiledDevice, upload
from gpmr.model.data.blocks import Block
from gpmr.model.outcomes.partial import TaskMetrics
from gpmr.model.plan import MapInput, Udf, unchanged
from gpmr.model.sources import Layout, PairRows, Sizing, Source, Split, allocate
from gpmr.tasks.base.context import Lanes, TaskContext, WorkerResources
from gpmr.tasks.base.udf_runner import UdfRunner
from gpmr.tasks.map import gpu_cache
from gpmr.tasks.map.accumulate import Accumulator

Deliver = Callable[[Block], object]
Lane = Callable[[Any], object]

_RESIDENT = 1 << 30  # a chunk's rows must number less than 2^31
_LARGEST = 256 << 20
_AHEAD = 2 << 30


def udf_of(context: TaskContext, map_input: MapInput, **options: Any) -> Udf:
    return Udf(map_input.mapper.function, skips=context.options.skips, **options)


def map_records(
    context: TaskContext,
    map_input: MapInput,
    udf: Udf,
    deliver: Deliver,
    accumulator: Accumulator | None = None,
) -> None:
    source, layout = map_input.source, map_input.source.layout()
    gpu_cache.release_others(context)
    if udf.mapper is unchanged and accumulator is None and isinstance(layout, PairRows):
        _pass_on(context, source, deliver)
        return
    runner = UdfRunner(context, udf, maps=True)
    with context.stage("compile"):
        compiles = bool(accumulator.program if accumulator else runner.program(layout))
        device = context.device if compiles else context.resources.python
        if accumulator is None and isinstance(device, CompiledDevice):
            with device.space.activate():
                runner.emission(device, layout)
    lane = partial(_lane, context, runner, accumulator, layout, deliver, device)
    run_phase(context, map_input, device, lane)


def sizing_of(map_input: MapInput, rooms: list[MemoryBudget], resources: WorkerResources) -> Sizing:
    """For splits that any of the devices with these `rooms` can take."""
    source, mapper, chunk_size = map_input.source, map_input.mapper, resources.chunk_size
    lanes, bulk = sum(room.lanes for room in rooms), min(room.bulk for room in rooms)
    memory, most = resources.memory, max(room.lanes for room in rooms)
    may_stay = source.can_stay_unread and not chunk_size and not mapper.is_raw
    return Sizing(
        chunk_size and max(1, chunk_size >> 2 * resources.backoff),
        min(room.chunk for room in rooms),
        lanes,
        resident=min(_RESIDENT, *(room.largest // 2 for room in rooms)) if bulk else None,
        bulk=bulk if bulk and source.in_memory and not chunk_size else None,
        keep=resources.keep,
        ahead=min(_AHEAD, memory // 8),
        largest=min(_LARGEST, memory // (8 * most), *(room.largest for room in rooms)),
        rows=mapper.rows,
        apart=mapper.located,
        direct=min(room.direct for room in rooms) if may_stay else 0,
    )


def run_phase(
    context: TaskContext,
    map_input: MapInput,
    device: Device,
    lane: Callable[[], AbstractContextManager[Lane]],
) -> None:
    def opened() -> AbstractContextManager[Lane]:
        context.used.add(device.name)
        return lane()

    room = context.memory_budget(device)
    sizing = sizing_of(map_input, [room], context.resources)
    with context.stage("read"):
        splits, total = map_input.source.splits(sizing)
    with context.stage("map"), context.options.watch(total, map_input.source.unit) as advance:
        lanes = Lanes(room.bulk_lanes if sizing.bulk else room.lanes, opened)
        context.executor.run(splits, lanes, advance, total)


def _pass_on(context: TaskContext, source: Source, deliver: Deliver) -> None:
    def send(split: Split) -> None:
        context.count(TaskMetrics(records=split.size, pairs=split.size))
        deliver(split.load(allocate).packed()[0])

    with context.stage("map"):
        context.each(list(source.splits(Sizing(context.budget.run, 0, 1))[0]), send)


@contextmanager
def _lane(
    context: TaskContext,
    runner: UdfRunner,
    accumulator: Accumulator | None,
    layout: Layout,
    deliver: Deliver,
    device: Device,
) -> Iterator[Lane]:
    def in_workers(split: Split) -> None:
        if accumulator and accumulator.active:
            accumulator.in_workers(split)
        else:
            for output in runner.in_workers([split]):
                deliver(output.block)

    if not isinstance(device, CompiledDevice):
        yield in_workers
        return
    with device.queue() as queue:
        fold = accumulator.lane(queue) if accumulator else None

        def compiled(split: Split) -> None:
            chunk = context.retry(partial(split.load_for_compiled, queue.staging))
            staged = upload(device.space, chunk, layout, queue, split.copies())
            if not staged.extent or (fold and fold(staged)):
                return
            if runner.program(layout):
                outputs = runner.compiled(device, layout, staged)
            else:
                queue.wait()
                outputs = runner.here(staged.chunk)
            for output in outputs:
                deliver(output.block)

        yield compiled
