"""Cuts a source into splits that any of the workers can take."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from gpmr.compiler.core.values import Unsupported
from gpmr.compiler.program import compile_emitting
from gpmr.devices.base.device import MemoryBudget
from gpmr.driver.distributed import map_phases
from gpmr.driver.distributed.map_phases import LineCountPhase, SplitMapPhase
from gpmr.driver.distributed.steps import StepRunner, WorkItems
from gpmr.model.plan import MapInput, Udf
from gpmr.model.sources import Split
from gpmr.results.trace import Timed
from gpmr.tasks.base.context import WorkerResources
from gpmr.tasks.map.phase import sizing_of
from gpmr.workers.protocol import work
from gpmr.workers.protocol.messages import WorkerInfo

_EXTRA_SPLITS_FACTOR = 8  # times the splits that one worker would cut, so tasks can be sized
_MAX_REQUEST_BYTES = 256 << 20  # of records that travel in one request
_STORED_SIZING = ("chunk_size", "preferred", "lanes", "resident", "ahead", "largest", "direct")
"""The fields of `Sizing` that a checkpoint's journal holds, under these names."""


def cut(
    runner: StepRunner,
    resources: WorkerResources,
    phase: SplitMapPhase,
    map_input: MapInput,
    name: str,
) -> tuple[WorkItems | None, int | None]:
    """Give a map phase its splits, and return their work items and their total size.

    A stream has no work items yet, and may have no total. `resources` are the driver's own.
    """
    source, is_remote = map_input.source, runner.pool.is_remote
    workers = runner.driver.workers()
    infos = [runner.driver.infos[worker] for worker in workers]
    with Timed(runner.driver.trace, "compile"):
        compiles = any(info.is_compiled for info in infos) and _compiles(map_input)
    budgets = _compiled_budgets(infos) if compiles else [info.python_budget for info in infos]
    budgets = [budget.backed_off(runner.backoff) for budget in budgets]
    sizing = sizing_of(map_input, budgets, replace(resources, backoff=runner.backoff))
    if not any(budget.bulk for budget in budgets):
        sizing = replace(sizing, lanes=_EXTRA_SPLITS_FACTOR * sizing.lanes)
    elif is_remote and sizing.resident:  # what the driver sends is on no GPU yet
        sizing = replace(sizing, resident=min(sizing.resident, sizing.preferred))
    if runner.driver.checkpoint:  # other devices may resume it, and must cut the same splits
        stored = runner.fact(
            f"{name} sizing", lambda: {n: getattr(sizing, n) for n in _STORED_SIZING}
        )
        sizing = replace(sizing, bulk=None, long=0, **stored)
    with Timed(runner.driver.trace, "read"):
        stream, total = map_input.splits(replace(sizing, distributed=True, remote=is_remote))
        splits = list(map_phases.defer_errors(stream)) if source.repeatable() else None
    lanes = [budget.bulk_lanes if sizing.bulk else budget.lanes for budget in budgets]
    phase.min_items, phase.worker_min_items = max(lanes), dict(zip(workers, lanes, strict=True))
    if splits is None:
        phase.follow(map_phases.defer_errors(stream), resources.spill_dir)
        return None, total
    phase.splits = splits
    if is_remote and source.common() is None and any(map(_is_sent, splits)):
        phase.max_items = max(
            1, _MAX_REQUEST_BYTES // (sizing.chunk_size or sizing.bulk or sizing.preferred)
        )
    if uncounted := [split for split in splits if split.survey()]:
        _count_lines(runner, phase, uncounted, f"{name} count")
    return phase.work_items(splits), total


def _compiled_budgets(infos: list[WorkerInfo]) -> list[MemoryBudget]:
    """Return each worker's budget for a compiled map.

    Small chunks would slow a GPU down, so a CPU beside one takes the GPU's sizes if they fit.
    """
    gpu = next((info.budget for info in infos if info.budget.bulk), None)
    budgets = [info.budget for info in infos]
    for at, budget in enumerate(budgets):
        if gpu and infos[at].is_compiled and not budget.bulk:
            limit = budget.largest // 4
            budgets[at] = replace(
                budget, chunk=min(gpu.chunk, limit), direct=min(gpu.direct, limit)
            )
    return budgets


def _count_lines(
    runner: StepRunner, map_phase: SplitMapPhase, splits: list[Split], name: str
) -> None:
    """Run a phase that counts each split's lines, and tell the splits their counts."""
    phase = LineCountPhase(
        runner.pool.broadcast(work.CountWork()), runner.pool, map_phase.files, splits
    )
    phase.min_items = map_phase.min_items
    runner.complete(phase, name, map_phase.work_items(splits))
    counts = (count for accepted in phase.accepted() for count in accepted.result.value)
    for split, count in zip(splits, counts, strict=True):
        split.surveyed(count)


def _compiles(map_input: MapInput) -> bool:
    """Return whether a compiled device would map the input itself, not in Python workers."""
    if map_input.mapper.is_raw:
        return True
    try:
        compile_emitting(Udf(map_input.mapper.function), map_input.source.layout())
    except Unsupported:
        return False
    return True


def _is_sent(split: Any) -> bool:
    """Return whether a split's records travel in the request."""
    return not (split.files() or split.keepers)
