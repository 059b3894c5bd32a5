"""Runs the phases of one step, less the tasks that a checkpoint holds, and sums their figures."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from gpmr.driver.checkpoint import fingerprint
from gpmr.driver.distributed.loop import Driver
from gpmr.driver.distributed.phases import AcceptedAttempt, DriverPhase
from gpmr.driver.run import StepStats
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.model.plan import Strategy
from gpmr.scheduler.phases import Place

WorkItems = Sequence[tuple[int, Place]]
"""The size and the home of each of a phase's work items."""

MIN_SAVED_TASKS = 16
"""With a checkpoint, the fewest tasks for each worker in a phase, so that a kill loses little."""


class StepRunner:
    """One attempt at a distributed step."""

    def __init__(self, driver: Driver, name: str, backoff: int) -> None:
        """Take the attempt's `name`, with which its entries in the checkpoint begin."""
        self.driver = driver
        self.pool = driver.pool
        self.backoff = backoff
        self._name = name
        self._seconds: dict[DriverPhase, float] = {}

    def fact(self, name: str, make: Callable[[], Any]) -> Any:
        """Return `make()`, or the choice that an earlier run made. JSON must be able to hold it."""
        checkpoint = self.driver.checkpoint
        return checkpoint.fact(f"{self._name} {name}", make) if checkpoint else make()

    def complete(
        self,
        phase: DriverPhase,
        name: str,
        work_items: WorkItems | None,
        advance: Callable[[int], object] | None = None,
    ) -> None:
        """Run a phase on these work items, or if they are None on those of its stream.

        `name` is part of its key in the checkpoint, and so is a stored format.
        """
        began, phase.backoff = time.perf_counter(), self.backoff
        if work_items is not None:
            self._add_work_items(phase, name, work_items)
        if work_items and phase.checkpoint_key:
            tasks = MIN_SAVED_TASKS * len(self.driver.workers())
            phase.max_task_size = min(phase.max_task_size, phase.total / tasks)
            phase.min_items = max(1, min(phase.min_items, 2 * len(work_items) // tasks))
        self.driver.complete(phase, advance)
        if advance:
            advance(phase.progress)
        self._seconds[phase] = time.perf_counter() - began

    def stats(self, map_phases: list[DriverPhase]) -> StepStats:
        """Return the step's figures. Each task counts once, by its last accepted attempt."""
        metrics, stages, work, span = TaskMetrics(), defaultdict[str, float](float), 0.0, 0.0
        operations, numbers = None, count()
        for phase, seconds in self._seconds.items():
            accepted = phase.accepted()
            compiling = max((attempt.result.stages["compile"] for attempt in accepted), default=0.0)
            stages["compile"] += compiling
            stages[phase.report_stage or phase.label] += max(0.0, seconds - compiling)
            work += sum(attempt.seconds for attempt in accepted)
            span += max((attempt.seconds for attempt in accepted), default=0.0)
            for attempt in accepted:
                attempt.result.metrics.number_skips(next(numbers))
                metrics.add(attempt.result.metrics)
            if counts := [
                attempt.result.operations for attempt in accepted if attempt.result.operations
            ]:
                (works, spans), merges = zip(*counts, strict=True), len(counts) - 1
                before = operations or (0, 0)
                operations = before[0] + sum(works) + merges, before[1] + max(spans) + merges
        results = [attempt.result for phase in map_phases for attempt in phase.accepted()]
        strategies = Counter(result.strategy for result in results)
        if len(strategies) > 1:  # a step has accumulated only if all its tasks have
            del strategies[Strategy.ACCUMULATE]
        devices = {name for result in results for name in result.devices}
        return StepStats(
            metrics,
            devices or {info.device for info in self.driver.infos.values()},
            max(strategies, key=strategies.__getitem__, default=Strategy.NONE),
            sum(result.shuffled_bytes for result in results),
            stages,
            sum(self._seconds.values()),
            work,
            span,
            operations,
        )

    def _add_work_items(self, phase: DriverPhase, name: str, work_items: WorkItems) -> None:
        sizes = [size for size, _ in work_items]
        restored, at = self._restored_tasks(phase, name, sizes), 0
        while at < len(work_items):
            if at in restored:
                stop, accepted = restored[at]
                phase.results[task := phase.add_done(sizes[at:stop])] = accepted
                phase.progress, at = phase.progress + task.size, stop
                self.driver.trace.resumed += 1
            else:
                phase.add(*work_items[at])
                at += 1
        phase.is_open = False

    def _restored_tasks(
        self, phase: DriverPhase, name: str, sizes: list[int]
    ) -> dict[int, tuple[int, AcceptedAttempt]]:
        """Return the checkpoint's tasks of a phase: by each one's start, its stop and attempt.

        A task that a later one overlaps is left out. This also gives the phase its
        `checkpoint_key`.
        """
        if (checkpoint := self.driver.checkpoint) is None or not phase.is_checkpointed:
            return {}
        phase.checkpoint_key = f"{self._name} {name} {fingerprint.of(sizes)[:16]}"
        restored, taken = {}, bytearray(len(sizes))
        for start, stop, file, result in checkpoint.finished(phase.checkpoint_key):
            if not any(taken[start:stop]) and phase.is_intact(start, stop, result):
                taken[start:stop] = b"\1" * (stop - start)
                restored[start] = stop, AcceptedAttempt(file, result)
        return restored
