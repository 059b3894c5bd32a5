"""Running the stages of one step: what a checkpoint spares them, and what they add up to."""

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
from gpmr.model.outcomes.partial import TaskMetrics
from gpmr.model.plan import Strategy
from gpmr.scheduler.phases import Place

Grains = Sequence[tuple[int, Place]]
"""Each one's size and home."""

SAVES = 16
"""With a checkpoint, the fewest tasks for each worker in a phase."""


class StepRunner:
    def __init__(self, driver: Driver, name: str, backoff: int) -> None:
        """Its `name` starts those of its entries in the checkpoint."""
        self.driver = driver
        self.pool = driver.pool
        self.backoff = backoff
        self._name = name
        self._seconds: dict[DriverPhase, float] = {}

    def fact(self, name: str, make: Callable[[], Any]) -> Any:
        """A choice that a resumed job must make again. It is what JSON can hold."""
        checkpoint = self.driver.checkpoint
        return checkpoint.fact(f"{self._name} {name}", make) if checkpoint else make()

    def complete(
        self,
        stage: DriverPhase,
        name: str,
        grains: Grains | None,
        advance: Callable[[int], object] | None = None,
    ) -> None:
        """Without `grains`, the stage takes them from a stream."""
        began, stage.backoff = time.perf_counter(), self.backoff
        if grains is not None:
            self._fill(stage, name, grains)
        if grains and stage.key:
            tasks = SAVES * len(self.driver.workers())
            stage.max_task_size = min(stage.max_task_size, stage.total / tasks)
            stage.min_items = max(1, min(stage.min_items, 2 * len(grains) // tasks))
        self.driver.complete(stage, advance)
        if advance:
            advance(stage.progress)
        self._seconds[stage] = time.perf_counter() - began

    def stats(self, mapped: list[DriverPhase]) -> StepStats:
        """Each task counts once, by its last accepted attempt."""
        metrics, stages, work, span = TaskMetrics(), defaultdict[str, float](float), 0.0, 0.0
        operations, numbers = None, count()
        for stage, seconds in self._seconds.items():
            done = stage.done()
            compiling = max((one.receipt.stages["compile"] for one in done), default=0.0)
            stages["compile"] += compiling
            stages[stage.report_stage or stage.kind] += max(0.0, seconds - compiling)
            work += sum(one.seconds for one in done)
            span += max((one.seconds for one in done), default=0.0)
            for one in done:
                one.receipt.metrics.number_skips(next(numbers))
                metrics.add(one.receipt.metrics)
            if counts := [one.receipt.operations for one in done if one.receipt.operations]:
                (works, spans), merges = zip(*counts, strict=True), len(counts) - 1
                before = operations or (0, 0)
                operations = before[0] + sum(works) + merges, before[1] + max(spans) + merges
        receipts = [one.receipt for stage in mapped for one in stage.done()]
        strategies = Counter(receipt.strategy for receipt in receipts)
        if len(strategies) > 1:
            del strategies[Strategy.ACCUMULATE]
        devices = {name for receipt in receipts for name in receipt.devices}
        return StepStats(
            metrics,
            devices or {info.device for info in self.driver.infos.values()},
            max(strategies, key=strategies.__getitem__, default=Strategy.NONE),
            sum(receipt.shuffled_bytes for receipt in receipts),
            stages,
            sum(self._seconds.values()),
            work,
            span,
            operations,
        )

    def _fill(self, stage: DriverPhase, name: str, grains: Grains) -> None:
        sizes = [size for size, _ in grains]
        restored, at = self._restored(stage, name, sizes), 0
        while at < len(grains):
            if at in restored:
                stop, done = restored[at]
                stage.results[task := stage.add_done(sizes[at:stop])] = done
                stage.progress, at = stage.progress + task.size, stop
                self.driver.trace.resumed += 1
            else:
                stage.add(*grains[at])
                at += 1
        stage.is_open = False

    def _restored(
        self, stage: DriverPhase, name: str, sizes: list[int]
    ) -> dict[int, tuple[int, AcceptedAttempt]]:
        """By where they start, with where they stop. One that a later one overlaps is left out."""
        if (checkpoint := self.driver.checkpoint) is None or not stage.is_lasting:
            return {}
        stage.key = f"{self._name} {name} {fingerprint.of(sizes)[:16]}"
        found, taken = {}, bytearray(len(sizes))
        for start, stop, file, receipt in checkpoint.finished(stage.key):
            if not any(taken[start:stop]) and stage.is_intact(start, stop, receipt):
                taken[start:stop] = b"\1" * (stop - start)
                found[start] = stop, AcceptedAttempt(file, receipt)
        return found
