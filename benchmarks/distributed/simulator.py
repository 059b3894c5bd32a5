"""gpmr's own scheduler, driven by workers that only say how long each task would take."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Callable

from gpmr.scheduler.phases import Phase, Task
from gpmr.scheduler.policy import Attempt, Scheduler

Cost = Callable[[Task, str], dict[str, float]]
"""A task's seconds on a worker, by what they are spent on."""

_TICK_SECONDS = 0.02  # how often the scheduler is asked again while a worker is idle


class Simulator:
    """A simulated clock and workers around the real scheduler.

    The driver spends `turnaround` seconds on each task, one after another. `spent` adds up the
    workers' seconds by what they are spent on, without those of backups.
    """

    def __init__(self, workers: int, turnaround: float = 0.0) -> None:
        self.now = 0.0
        self.spent = Counter[str]()
        self.attempts = self.backups = 0
        self.scheduler = Scheduler()
        self._turnaround = turnaround
        self._driver_is_free = 0.0
        self._costs: dict[Phase, Cost] = {}
        self._running: list[tuple[float, int, Attempt]] = []
        for number in range(workers):
            self.scheduler.join(f"worker {number}")

    def run(self, phase: Phase, cost: Cost, after: Callable[[], object] = lambda: None) -> None:
        """Run a phase to its end. `after` is called as each task ends, and may `lose` a worker."""
        scheduler, self._costs[phase], phase.is_open = self.scheduler, cost, False
        self._cancel(scheduler.set_goal(phase))
        while not phase.is_settled:
            for attempt in scheduler.assign(self.now):
                self._start(attempt)
            if not self._running or (
                scheduler.has_free_workers and self._running[0][0] > self.now + _TICK_SECONDS
            ):
                self.now += _TICK_SECONDS
                continue
            ended, _, attempt = heapq.heappop(self._running)
            if attempt.worker.attempt is attempt and attempt.worker.name in scheduler.workers:
                self.now = max(self.now, ended)
                self._cancel(scheduler.finish(attempt, self.now))
                after()

    def lose(self, worker: str) -> None:
        """Remove a worker, with its running task and the outputs that it holds."""
        if (attempt := self.scheduler.lose(worker)) and attempt.is_live:
            self.scheduler.requeue(attempt)
        for phase in self._costs:
            self.scheduler.requeue_outputs(phase, worker)

    def _start(self, attempt: Attempt) -> None:
        parts = self._costs[attempt.task.phase](attempt.task, attempt.worker.name)
        self._driver_is_free = max(self._driver_is_free, self.now) + self._turnaround
        ends = self._driver_is_free + sum(parts.values())
        heapq.heappush(self._running, (ends, attempt.number, attempt))
        self.spent.update({} if attempt.is_backup else parts)
        self.attempts += 1
        self.backups += attempt.is_backup

    def _cancel(self, attempts: list[Attempt]) -> None:
        for attempt in attempts:
            self.scheduler.release(attempt)


def phase_of(work_items: int, size: int, *needs: Phase) -> Phase:
    """Return a phase of equal work items that needs the outputs of other phases."""
    phase = Phase(needs)
    for _ in range(work_items):
        phase.add(size)
    return phase
