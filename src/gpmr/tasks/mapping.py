"""The map phase of one input: each lane reads a split, sends it to its device and maps it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from gpmr.devices.base import Device
from gpmr.devices.chunks import BlockSource, PairChunk
from gpmr.devices.launch import CompiledDevice, stage
from gpmr.model.blocks import Block
from gpmr.model.errors import UsageError
from gpmr.model.partial import Tally
from gpmr.model.plan import ChunkMapper, Feed, Step
from gpmr.model.sources import Layout, Loaded, Sizing, Source, Split
from gpmr.tasks.accumulating import Accumulator
from gpmr.tasks.applying import Applier
from gpmr.tasks.job import Job, Lanes

Deliver = Callable[[Block], object]
Lane = Callable[[Any], object]

_RESIDENT = 1 << 30  # a chunk's rows must number less than 2^31
_LARGEST = 256 << 20
_AHEAD = 2 << 30


def unchanged(pair: tuple[Any, Any]) -> tuple[Any, Any]:
    return pair


def step_of(job: Job, feed: Feed, **options: Any) -> Step:
    assert not isinstance(feed.mapper, ChunkMapper)
    if isinstance(feed.source.layout(), Loaded):
        raise UsageError("from_chunks() gives no records; use map_chunks() on it")
    return Step(feed.mapper or unchanged, skips=job.options.skips, **options)


def map_records(
    job: Job, feed: Feed, step: Step, deliver: Deliver, accumulator: Accumulator | None = None
) -> None:
    source, layout = feed.source, feed.source.layout()
    if feed.mapper is None and accumulator is None and isinstance(source, BlockSource):
        _pass_on(job, source, deliver)
        return
    applier = Applier(job, step, maps=True)
    with job.stage("compile"):
        compiles = bool(accumulator.program if accumulator else applier.program(layout))
        devices: list[Device] = job.resources.devices if compiles else [job.resources.python]
        for device in devices if accumulator is None else ():
            if isinstance(device, CompiledDevice):
                with device.space.guard():
                    applier.emission(device, layout)
    lane = partial(_lane, applier, accumulator, layout, deliver)
    may = source.can_stay_unread and not job.resources.chunk_size
    direct = min(job.allowance(device).direct for device in devices) if may else 0
    run_phase(job, source, devices, lane, direct=direct)


def run_phase(
    job: Job, source: Source, devices: list[Device], lane: Callable[[Device], Any], **cuts: Any
) -> None:
    """`cuts` are fields of `Sizing`."""

    @contextmanager
    def opened(device: Device) -> Iterator[Lane]:
        job.used.add(device.name)
        with lane(device) as function:
            yield function

    rooms = [job.allowance(device) for device in devices]
    counts, chunk_size = [room.lanes for room in rooms], job.resources.chunk_size
    preferred, bulk = min(room.chunk for room in rooms), min(room.bulk for room in rooms)
    resident = min(_RESIDENT, *(room.largest // 2 for room in rooms)) if bulk else None
    memory, keep = job.resources.memory, job.resources.keep
    largest = min(_LARGEST, memory // (8 * sum(counts)), *(room.largest for room in rooms))
    cuts |= {"keep": keep, "ahead": min(_AHEAD, memory // 8), "largest": largest}
    sizing = Sizing(chunk_size, preferred, sum(counts), resident, **cuts)
    if bulk and source.in_memory and not chunk_size:
        counts, sizing = [room.bulk_lanes for room in rooms], replace(sizing, bulk=bulk)
    with job.stage("map"):
        splits, total = source.splits(sizing)
        lanes = [Lanes(n, partial(opened, d)) for n, d in zip(counts, devices, strict=True)]
        with job.options.watch(total, source.unit) as advance:
            job.crew.run(splits, lanes, advance, total)


def _pass_on(job: Job, source: BlockSource, deliver: Deliver) -> None:
    def send(split: PairChunk) -> None:
        job.count(Tally(records=split.size, pairs=split.size))
        deliver(split.block)

    with job.stage("map"):
        job.each(list(source.splits(Sizing(job.room.run, 0, 1))[0]), send)


@contextmanager
def _lane(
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
        fold = accumulator.lane(device, queue) if accumulator else None

        def compiled(split: Split) -> None:
            chunk = split.load(queue.staging)
            staged = stage(device.space, chunk, layout, queue, split.copies())
            if not staged.extent or (fold and fold(staged)):
                return
            if applier.program(layout):
                outputs = applier.compiled(device, layout, staged)
            else:
                queue.wait()
                outputs = applier.here(chunk)
            for output in outputs:
                deliver(output.block)

        yield compiled
