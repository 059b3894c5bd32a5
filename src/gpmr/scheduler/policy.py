"""Which worker runs what, for local devices, a cluster and the simulation alike.

- A free worker gets the earliest idle task, or else a new one from the nearest work items. It takes
  those whose home is another worker only after a short wait.
- A task is half of the worker's share of what is left, and at most a quarter of its share of all.
  So tasks shrink towards the end, and a straggler shows in time for a backup.
- Near the end, a task that is overdue gets one backup attempt. The first to finish wins.
- A lost worker's running task and finished outputs go back to idle. A phase runs only while those
  that it depends on are complete, so lost outputs are made again when, and only if, they are
  needed.

The caller gives the time, and carries out the decisions.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from gpmr.model import retries
from gpmr.scheduler.phases import Phase, Place, Task

# The shortest task must repay its overhead (5 to 12 ms on a GPU). The longest bounds the work that
# is lost with a worker.
_MIN_TASK_SECONDS, _MAX_TASK_SECONDS = 0.05, 20.0
# A task's least duration for each worker there is. It is twice the driver's time for a task, so
# that many workers do not queue for the driver.
_MIN_TASK_SECONDS_PER_WORKER = 0.004
# With no other worker to balance, a task need only leave some work for one that joins.
_MIN_TASK_SECONDS_ALONE = 1.0
# The size limit of a first task, in rounds of the worker's lanes, while its speed is unknown.
_FIRST_TASK_ROUNDS = 8
# How long a phase runs before workers may steal: locality against idle time.
_LOCALITY_WAIT_SECONDS = 0.3
# Timing noise. A task is overdue this long after twice its expected time, and a shorter task says
# nothing of its worker's relative speed.
_SLACK_SECONDS = 0.1
# With no finished task to go by, a task is overdue after this long.
_UNMEASURED_OVERDUE_SECONDS = 10.0
# The least time between searches for overdue tasks, each of which visits every worker.
_OVERDUE_CHECK_SECONDS = 0.02


@dataclass(eq=False, slots=True)
class WorkerState:
    """What the scheduler knows of one worker."""

    name: str
    places: tuple[Place, ...]
    """The places that are local to it, nearest first: itself, then its node or GPU."""
    attempt: Attempt | None = None
    relative_speed: float = 1.0
    """Its speed divided by the mean, in the last phase that measured it."""


@dataclass(eq=False, slots=True)
class Attempt:
    """One execution of a task on one worker."""

    number: int
    task: Task
    worker: WorkerState
    began: float
    is_backup: bool = False
    is_live: bool = True
    """False once its outcome no longer matters. Its worker stays busy until it is released."""


class Scheduler:
    """The state machine that assigns to workers the tasks of a goal phase and its dependencies."""

    def __init__(self) -> None:
        self.workers: dict[str, WorkerState] = {}
        self._free: dict[WorkerState, None] = {}
        self._places = Counter[Place]()
        self._numbers = count()
        self._goal: Phase | None = None
        self._overdue: list[Attempt] = []
        self._next_overdue_check = 0.0
        self._largest_task_size = 0

    @property
    def has_free_workers(self) -> bool:
        return bool(self._free)

    def join(self, name: str, *places: Place) -> None:
        """Add a free worker, which is local to the given places."""
        self.workers[name] = worker = WorkerState(name, (name, *places))
        self._free[worker] = None
        self._places.update(worker.places)

    def lose(self, name: str) -> Attempt | None:
        """Remove a dead worker, and return the attempt that it was running, if any.

        The caller passes that attempt to `requeue`, and calls `requeue_outputs` for the worker.
        """
        worker = self.workers.pop(name)
        self._free.pop(worker, None)
        self._places.subtract(worker.places)
        if (attempt := worker.attempt) and attempt.is_live:
            attempt.task.deaths += 1
        return attempt

    @staticmethod
    def requeue_outputs(phase: Phase, holder: str | None) -> list[Task]:
        """Make idle again the tasks whose outputs `holder` had, and return them."""
        lost = list(phase.done_by_holder.pop(holder, ()))
        for task in lost:
            phase.requeue(task)
        return lost

    def set_goal(self, phase: Phase | None) -> list[Attempt]:
        """Work towards `phase` from now on, or stop at None. Return the attempts to cancel."""
        self._goal, self._overdue = phase, []
        self._next_overdue_check, self._largest_task_size = 0.0, 0
        self._free = dict.fromkeys(sorted(self._free, key=lambda worker: -worker.relative_speed))
        running = [worker.attempt for worker in self.workers.values() if worker.attempt]
        stale = [a for a in running if a.is_live and not (phase and a.task.phase.matters(a.task))]
        for attempt in stale:
            self._dismiss(attempt)
        return stale

    def current_phase(self) -> Phase | None:
        """Return the phase that the goal is waiting for or that has failed, or else the goal."""
        phase = self._goal
        while phase and not phase.is_settled:
            blocking = (
                dependency
                for dependency in phase.dependencies
                if not dependency.is_settled or dependency.error
            )
            if (dependency := next(blocking, None)) is None:
                break
            phase = dependency
        return phase

    def assign(self, now: float) -> Iterator[Attempt]:
        """Give tasks to free workers, and yield the attempts that the caller must start."""
        if (phase := self.current_phase()) is None or phase.is_settled:
            return
        phase.began = now if phase.began is None else phase.began
        is_near_end = phase.unassigned_size <= self._largest_task_size * len(self.workers)
        if is_near_end and phase.allows_backups and now >= self._next_overdue_check:
            self._next_overdue_check = now + max(_OVERDUE_CHECK_SECONDS, (now - phase.began) / 100)
            self._overdue = self._find_overdue(phase, now)
        waiting = []
        while self._free and (phase.has_work or self._overdue):
            worker = next(iter(self._free))
            del self._free[worker]
            late = self._task_to_back_up(phase, worker, now)
            if task := late or phase.pop_idle() or self._cut_task(phase, worker, now):
                worker.attempt = Attempt(next(self._numbers), task, worker, now, bool(late))
                task.attempts.append(worker.attempt)
                self._largest_task_size = max(self._largest_task_size, task.size)
                yield worker.attempt
            else:
                waiting.append(worker)
        self._free.update(dict.fromkeys(waiting))

    def finish(self, attempt: Attempt, now: float, waited: float = 0.0) -> list[Attempt]:
        """Accept the attempt's output, and return the task's other attempts, to be cancelled.

        The seconds that it `waited` for a compiler do not count against its worker's speed.
        """
        task, worker = attempt.task, attempt.worker
        self.release(attempt)
        self._record_speed(attempt, now - attempt.began - waited)
        rivals = list(task.attempts)
        for rival in rivals:
            self._dismiss(rival)
            # It began earlier and has not ended, so it is at least this slow.
            if rival.began < attempt.began:
                self._record_speed(rival, now - rival.began)
        task.phase.finish(task, worker.name)
        return rivals

    def fail(self, attempt: Attempt, error: BaseException) -> None:
        """Mark the attempt's task as failed permanently; it is not retried."""
        self.release(attempt)
        attempt.task.phase.fail(attempt.task, error)

    def requeue(self, attempt: Attempt) -> None:
        """End the attempt, and have its task tried again unless another attempt is running."""
        task = attempt.task
        self.release(attempt)
        if task.attempts or not task.phase.matters(task):
            return
        is_suspect = task.deaths >= retries.SUSPECT_TASK_DEATHS
        # Later phases refer to a task that has been done, so that one stays whole.
        if is_suspect and task.stop - task.start > 1 and not task.was_done:
            task.phase.split_into_items(task)
        else:
            task.phase.requeue(task)

    def release(self, attempt: Attempt) -> None:
        """End the attempt without a result, and free its worker."""
        self._dismiss(attempt)
        worker = attempt.worker
        worker.attempt = None
        if worker.name in self.workers:
            self._free[worker] = None

    @staticmethod
    def _dismiss(attempt: Attempt) -> None:
        """Mark the attempt's outcome as no longer wanted. Its worker stays busy."""
        if attempt.is_live:
            attempt.is_live = False
            attempt.task.attempts.remove(attempt)

    def _record_speed(self, attempt: Attempt, seconds: float) -> None:
        speeds, worker = attempt.task.phase.speeds, attempt.worker
        speeds.record(worker.name, attempt.task.size, seconds)
        if seconds > _SLACK_SECONDS:
            worker.relative_speed = (speeds.of(worker.name) or 0.0) / (speeds.mean or 1.0)

    def _cut_task(self, phase: Phase, worker: WorkerState, now: float) -> Task | None:
        """Cut a new task for the worker, or return None if it must wait before it steals."""
        near = [place for place in (*worker.places, None) if phase.has_items_at(place)]
        if not near:
            may_steal = now - (phase.began or 0.0) >= _LOCALITY_WAIT_SECONDS
            homes = [home for home in phase.homes() if may_steal or self._places[home] <= 0]
            if not homes:
                return None
        home = near[0] if near else max(homes, key=phase.unassigned_size_at)
        min_items = min(phase.min_items, phase.worker_min_items.get(worker.name, phase.min_items))
        size, max_items = self._task_limits(phase, worker, min_items)
        size = min(size, phase.max_task_size)
        return phase.cut_task(home, size, min_items, max_items, steals=not near)

    def _task_limits(self, phase: Phase, worker: WorkerState, lanes: int) -> tuple[float, float]:
        """Return the target size of the worker's next task, and the limit on its work items."""
        speed, mean = phase.speeds.of(worker.name), phase.speeds.mean
        if speed is None or not mean:
            size = phase.total * min(1.0, worker.relative_speed) / len(self.workers) / 4
            size = min(size, phase.unassigned_size / 2) if mean else size
            max_items = min(phase.max_items, _FIRST_TASK_ROUNDS * lanes)
            return math.inf if phase.is_open else size, max_items
        if phase.is_open:
            return speed * _MAX_TASK_SECONDS, phase.max_items
        share = min(1.0, speed / mean / len(self.workers))
        shortest = _MIN_TASK_SECONDS_ALONE
        if len(self.workers) > 1:
            shortest = max(_MIN_TASK_SECONDS, _MIN_TASK_SECONDS_PER_WORKER * len(self.workers))
        min_size = min(speed * shortest, phase.total * share * 1.05)
        size = max(min(phase.unassigned_size / 2, phase.total / 4) * share, min_size)
        return min(size, speed * _MAX_TASK_SECONDS), phase.max_items

    def _find_overdue(self, phase: Phase, now: float) -> list[Attempt]:
        """Return the overdue attempts that have no backup, with the most overdue last."""
        found, speeds = [], phase.speeds
        for worker in self.workers.values():
            attempt = worker.attempt
            if attempt and attempt.is_live and attempt.task.phase is phase:
                size, speed = attempt.task.size, max(speeds.of(worker.name) or 0, speeds.mean or 0)
                due = 2 * size / speed + _SLACK_SECONDS if speed else _UNMEASURED_OVERDUE_SECONDS
                late = now - attempt.began - due
                if late > 0 and len(attempt.task.attempts) == 1:
                    found.append((late, attempt.number, attempt))
        return [attempt for *_, attempt in sorted(found)]

    def _task_to_back_up(self, phase: Phase, worker: WorkerState, now: float) -> Task | None:
        """Return an overdue task for this worker to back up, or None.

        The worker must be fast enough to have done it by now, and the task must otherwise end last.
        """
        while self._overdue:
            attempt = self._overdue[-1]
            task = attempt.task
            if attempt.is_live and len(task.attempts) == 1 and phase.matters(task):
                speed = phase.speeds.of(worker.name) or math.inf
                is_too_slow = task.size / speed > now - attempt.began
                if is_too_slow or task.size * len(self.workers) < phase.unassigned_size:
                    return None
                return self._overdue.pop().task
            self._overdue.pop()
        return None
