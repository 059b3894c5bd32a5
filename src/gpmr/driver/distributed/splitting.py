"""Cutting a source into grains that any of the workers can take."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from gpmr.compiler.core.values import Unsupported
from gpmr.compiler.program import compile_emitting
from gpmr.devices.base.device import MemoryBudget
from gpmr.driver.distributed import map_phases
from gpmr.driver.distributed.map_phases import LineCountPhase, SplitMapPhase
from gpmr.driver.distributed.steps import Grains, StepRunner
from gpmr.model.plan import MapInput, Udf
from gpmr.model.sources import Split
from gpmr.results.trace import Timed
from gpmr.tasks.base.context import WorkerResources
from gpmr.tasks.map.phase import sizing_of
from gpmr.workers.protocol import work
from gpmr.workers.protocol.messages import WorkerInfo

_FINER = 8  # times as many splits as one worker would cut, so that tasks can be sized
_SENT = 256 << 20  # the most records in one order, in bytes
_KEPT = ("chunk_size", "preferred", "lanes", "resident", "ahead", "largest", "direct")


def cut(
    runner: StepRunner, home: WorkerResources, stage: SplitMapPhase, map_input: MapInput, name: str
) -> tuple[Grains | None, int | None]:
    """It gives the stage its splits. Those of a stream have no grains yet, and no total."""
    source, is_remote = map_input.source, runner.pool.is_remote
    workers = runner.driver.workers()
    infos = [runner.driver.infos[worker] for worker in workers]
    with Timed(runner.driver.trace, "compile"):
        compiles = any(info.is_compiled for info in infos) and _compiles(map_input)
    rooms = _rooms(infos) if compiles else [info.python_budget for info in infos]
    rooms = [room.backed_off(runner.backoff) for room in rooms]
    sizing = sizing_of(map_input, rooms, replace(home, backoff=runner.backoff))
    if not any(room.bulk for room in rooms):
        sizing = replace(sizing, lanes=_FINER * sizing.lanes)
    elif is_remote and sizing.resident:  # what the driver sends is on no GPU yet
        sizing = replace(sizing, resident=min(sizing.resident, sizing.preferred))
    if runner.driver.checkpoint:  # which other devices may resume
        kept = runner.fact(f"{name} sizing", lambda: {n: getattr(sizing, n) for n in _KEPT})
        sizing = replace(sizing, bulk=None, **kept)
    with Timed(runner.driver.trace, "read"):
        found, total = source.splits(replace(sizing, distributed=True, remote=is_remote))
        splits = list(map_phases.unbroken(found)) if source.repeatable() else None
    lanes = [room.bulk_lanes if sizing.bulk else room.lanes for room in rooms]
    stage.min_items, stage.worker_min_items = max(lanes), dict(zip(workers, lanes, strict=True))
    if splits is None:
        stage.follow(map_phases.unbroken(found), home.spill_dir)
        return None, total
    stage.splits = splits
    if is_remote and source.common() is None and any(map(_is_sent, splits)):
        stage.max_items = max(1, _SENT // (sizing.chunk_size or sizing.bulk or sizing.preferred))
    if uncounted := [split for split in splits if split.survey()]:
        _count(runner, stage, uncounted, f"{name} count")
    return stage.grains(splits), total


def _rooms(infos: list[WorkerInfo]) -> list[MemoryBudget]:
    """Small chunks would slow a GPU down, so a CPU beside one takes its sizes if it has room."""
    gpu = next((info.budget for info in infos if info.budget.bulk), None)
    rooms = [info.budget for info in infos]
    for at, room in enumerate(rooms):
        if gpu and infos[at].is_compiled and not room.bulk:
            most = room.largest // 4
            rooms[at] = replace(room, chunk=min(gpu.chunk, most), direct=min(gpu.direct, most))
    return rooms


def _count(runner: StepRunner, of: SplitMapPhase, splits: list[Split], name: str) -> None:
    stage = LineCountPhase(runner.pool.broadcast(work.CountWork()), runner.pool, of.files, splits)
    stage.min_items = of.min_items
    runner.complete(stage, name, of.grains(splits))
    counts = (count for done in stage.done() for count in done.receipt.value)
    for split, count in zip(splits, counts, strict=True):
        split.surveyed(count)


def _compiles(map_input: MapInput) -> bool:
    if map_input.mapper.is_raw:
        return True
    try:
        compile_emitting(Udf(map_input.mapper.function), map_input.source.layout())
    except Unsupported:
        return False
    return True


def _is_sent(split: Any) -> bool:
    """Whether its records travel in the order."""
    return not (split.files() or split.keepers)
