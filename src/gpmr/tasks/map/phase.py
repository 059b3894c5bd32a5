"""The map phase of one input: each lane reads a split, sends it to its device and maps it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from gpmr.devices.base.device import Allowance, Device
from gpmr.devices.base.launch import CompiledDevice, stage
from gpmr.model.data.blocks import Block
from gpmr.model.errors import UsageError
from gpmr.model.outcomes.partial import Tally
from gpmr.model.plan import ChunkMapper, Feed, Step
from gpmr.model.sources import Layout, Loaded, PairRows, Sizing, Source, Split, allocate
from gpmr.tasks.base.context import Job, Lanes, Resources
from gpmr.tasks.base.udf_runner import Applier
from gpmr.tasks.map import gpu_cache
from gpmr.tasks.map.accumulate import Accumulator

Deliver = Callable[[Block], object]
Lane = Callable[[Any], object]

_RESIDENT = 1 << 30  # a chunk's rows must number less than 2^31
_LARGEST = 256 << 20
_AHEAD = 2 << 30


def unchanged(pair: tuple[Any, Any]) -> tuple[Any, Any]:
    return pair


def step_of(job: Job, feed: Feed, **options: Any) -> Step:
    assert not isinstance(feed.mapper, ChunkMapper)
    require_records(feed)
    return Step(feed.mapper or unchanged, skips=job.options.skips, **options)


def require_records(feed: Feed) -> None:
    if isinstance(feed.source.layout(), Loaded):
        raise UsageError("from_chunks() gives no records; use map_chunks() on it")


def map_records(
    job: Job, feed: Feed, step: Step, deliver: Deliver, accumulator: Accumulator | None = None
) -> None:
    source, layout = feed.source, feed.source.layout()
    gpu_cache.release_others(job)
    if feed.mapper is None and accumulator is None and isinstance(layout, PairRows):
        _pass_on(job, source, deliver)
        return
    applier = Applier(job, step, maps=True)
    with job.stage("compile"):
        compiles = bool(accumulator.program if accumulator else applier.program(layout))
        device = job.device if compiles else job.resources.python
        if accumulator is None and isinstance(device, CompiledDevice):
            with device.space.guard():
                applier.emission(device, layout)
    lane = partial(_lane, job, applier, accumulator, layout, deliver, device)
    run_phase(job, feed, device, lane)


def sizing_of(feed: Feed, rooms: list[Allowance], resources: Resources) -> Sizing:
    """For splits that any of the devices with these `rooms` can take."""
    source, mapper, chunk_size = feed.source, feed.mapper, resources.chunk_size
    lanes, bulk = sum(room.lanes for room in rooms), min(room.bulk for room in rooms)
    memory, most = resources.memory, max(room.lanes for room in rooms)
    raw = mapper if isinstance(mapper, ChunkMapper) else None
    may_stay = source.can_stay_unread and not chunk_size and not raw
    return Sizing(
        chunk_size and max(1, chunk_size >> 2 * resources.squeeze),
        min(room.chunk for room in rooms),
        lanes,
        resident=min(_RESIDENT, *(room.largest // 2 for room in rooms)) if bulk else None,
        bulk=bulk if bulk and source.in_memory and not chunk_size else None,
        keep=resources.keep,
        ahead=min(_AHEAD, memory // 8),
        largest=min(_LARGEST, memory // (8 * most), *(room.largest for room in rooms)),
        rows=raw.rows if raw else None,
        apart=raw.located if raw else False,
        direct=min(room.direct for room in rooms) if may_stay else 0,
    )


def run_phase(
    job: Job, feed: Feed, device: Device, lane: Callable[[], AbstractContextManager[Lane]]
) -> None:
    def opened() -> AbstractContextManager[Lane]:
        job.used.add(device.name)
        return lane()

    room = job.allowance(device)
    sizing = sizing_of(feed, [room], job.resources)
    with job.stage("read"):
        splits, total = feed.source.splits(sizing)
    with job.stage("map"), job.options.watch(total, feed.source.unit) as advance:
        lanes = Lanes(room.bulk_lanes if sizing.bulk else room.lanes, opened)
        job.crew.run(splits, lanes, advance, total)


def _pass_on(job: Job, source: Source, deliver: Deliver) -> None:
    def send(split: Split) -> None:
        job.count(Tally(records=split.size, pairs=split.size))
        deliver(split.load(allocate).packed()[0])

    with job.stage("map"):
        job.each(list(source.splits(Sizing(job.room.run, 0, 1))[0]), send)


@contextmanager
def _lane(
    job: Job,
    applier: Applier,
    accumulator: Accumulator | None,
    layout: Layout,
    deliver: Deliver,
    device: Device,
) -> Iterator[Lane]:
    def in_workers(split: Split) -> None:
        if accumulator and accumulator.active:
            accumulator.in_workers(split)
        else:
            for output in applier.in_workers([split]):
                deliver(output.block)

    if not isinstance(device, CompiledDevice):
        yield in_workers
        return
    with device.queue() as queue:
        fold = accumulator.lane(queue) if accumulator else None

        def compiled(split: Split) -> None:
            chunk = job.persist(partial(split.load_for_compiled, queue.staging))
            staged = stage(device.space, chunk, layout, queue, split.copies())
            if not staged.extent or (fold and fold(staged)):
                return
            if applier.program(layout):
                outputs = applier.compiled(device, layout, staged)
            else:
                queue.wait()
                outputs = applier.here(staged.chunk)
            for output in outputs:
                deliver(output.block)

        yield compiled
