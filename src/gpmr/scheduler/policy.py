"""Which worker runs what, for local devices, a cluster and the simulation alike.

- A free worker gets the earliest idle task, or else a new one from the nearest grains. It takes
  another's grains only after a short wait.
- A task is half of the worker's share of what is left, and at most a quarter of its share of all.
  So tasks shrink towards the end, and a straggler shows in time for a backup.
- Near the end, a task that is overdue gets one backup attempt. The first to finish wins.
- A lost worker's running task and finished outputs go back to idle. A phase runs only while those
  that it needs are complete, so lost outputs are made again when, and only if, they are needed.

The caller gives the time, and carries out the decisions.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from gpmr.scheduler.phases import Phase, Place, Task

_SHORTEST, _LONGEST = 0.05, 20.0  # seconds: one repays a task's overhead, and one bounds a loss
_TURN = 0.004  # twice the driver's time for a task, so that many workers do not queue for it
_ALONE = 1.0  # with no other worker to balance, a task need only leave some for one that joins
_FIRST = 8  # rounds of its lanes, for a worker whose speed nobody knows
_PATIENCE = 0.3
_SLACK = 0.1
_UNHEARD = 10.0  # with no finished task to go by, a task is overdue after this
_LOOK = 0.02
SUSPECT = 2  # deaths


@dataclass(eq=False, slots=True)
class WorkerState:
    name: str
    places: tuple[Place, ...]
    attempt: Attempt | None = None
    pace: float = 1.0
    """Its speed over the mean, in whichever phase last showed it."""


@dataclass(eq=False, slots=True)
class Attempt:
    number: int
    task: Task
    worker: WorkerState
    began: float
    is_backup: bool = False
    counts: bool = True
    """False once its outcome no longer matters. Its worker is busy until it has one."""


class Scheduler:
    def __init__(self) -> None:
        self.workers: dict[str, WorkerState] = {}
        self._free: dict[WorkerState, None] = {}
        self._places = Counter[Place]()
        self._numbers = count()
        self._goal: Phase | None = None
        self._overdue: list[Attempt] = []
        self._next_look = 0.0
        self._widest = 0

    @property
    def has_free_workers(self) -> bool:
        return bool(self._free)

    def join(self, name: str, *places: Place) -> None:
        self.workers[name] = worker = WorkerState(name, (name, *places))
        self._free[worker] = None
        self._places.update(worker.places)

    def lose(self, name: str) -> Attempt | None:
        """The attempt that went with it. The caller `put_back`s that, and `forget`s its outputs."""
        worker = self.workers.pop(name)
        self._free.pop(worker, None)
        self._places.subtract(worker.places)
        if (attempt := worker.attempt) and attempt.counts:
            attempt.task.deaths += 1
        return attempt

    @staticmethod
    def forget(phase: Phase, holder: str | None) -> list[Task]:
        """Outputs that are gone."""
        lost = list(phase.held.pop(holder, ()))
        for task in lost:
            phase.put_back(task)
        return lost

    def aim(self, phase: Phase | None) -> list[Attempt]:
        """Works towards that phase from now on. It gives the attempts to cancel."""
        self._goal, self._overdue, self._next_look, self._widest = phase, [], 0.0, 0
        self._free = dict.fromkeys(sorted(self._free, key=lambda worker: -worker.pace))
        running = [worker.attempt for worker in self.workers.values() if worker.attempt]
        stale = [a for a in running if a.counts and not (phase and a.task.phase.matters(a.task))]
        for attempt in stale:
            self._dismiss(attempt)
        return stale

    def front(self) -> Phase | None:
        """The phase that must go on for the goal to, or that has failed."""
        phase = self._goal
        while phase and not phase.is_settled:
            waited = (need for need in phase.needs if not need.is_settled or need.problem)
            if (need := next(waited, None)) is None:
                break
            phase = need
        return phase

    def assign(self, now: float) -> Iterator[Attempt]:
        if (phase := self.front()) is None or phase.is_settled:
            return
        phase.began = now if phase.began is None else phase.began
        if now >= self._next_look and phase.left <= self._widest * len(self.workers):
            self._next_look = now + max(_LOOK, (now - phase.began) / 100)
            self._overdue = self._find_overdue(phase, now)
        waiting = []
        while self._free and (phase.has_work or self._overdue):
            worker = next(iter(self._free))
            del self._free[worker]
            late = self._to_back_up(phase, worker, now)
            if task := late or phase.again() or self._cut(phase, worker, now):
                worker.attempt = Attempt(next(self._numbers), task, worker, now, bool(late))
                task.attempts.append(worker.attempt)
                self._widest = max(self._widest, task.size)
                yield worker.attempt
            else:
                waiting.append(worker)
        self._free.update(dict.fromkeys(waiting))

    def finish(self, attempt: Attempt, now: float, waited: float = 0.0) -> list[Attempt]:
        """Accepts its output, and gives its rivals to cancel. It `waited` for a compiler."""
        task, worker = attempt.task, attempt.worker
        self.release(attempt)
        self._clock(attempt, now - attempt.began - waited)
        rivals = list(task.attempts)
        for rival in rivals:
            self._dismiss(rival)
            if rival.began < attempt.began:  # it is at least this slow
                self._clock(rival, now - rival.began)
        task.phase.finish(task, worker.name)
        return rivals

    def fail(self, attempt: Attempt, problem: BaseException) -> None:
        """For good."""
        self.release(attempt)
        attempt.task.phase.fail(attempt.task, problem)

    def put_back(self, attempt: Attempt) -> None:
        """To be tried again, unless a rival is still at it."""
        task = attempt.task
        self.release(attempt)
        if task.attempts or not task.phase.matters(task):
            return
        # Later phases refer to a task that has been done, so that one stays whole.
        if task.deaths >= SUSPECT and task.stop - task.start > 1 and not task.was_done:
            task.phase.take_apart(task)
        else:
            task.phase.put_back(task)

    def release(self, attempt: Attempt) -> None:
        """Its worker is free again."""
        self._dismiss(attempt)
        worker = attempt.worker
        worker.attempt = None
        if worker.name in self.workers:
            self._free[worker] = None

    @staticmethod
    def _dismiss(attempt: Attempt) -> None:
        if attempt.counts:
            attempt.counts = False
            attempt.task.attempts.remove(attempt)

    def _clock(self, attempt: Attempt, seconds: float) -> None:
        speeds, worker = attempt.task.phase.speeds, attempt.worker
        speeds.note(worker.name, attempt.task.size, seconds)
        if seconds > _SLACK:
            worker.pace = (speeds.of(worker.name) or 0.0) / (speeds.mean or 1.0)

    def _cut(self, phase: Phase, worker: WorkerState, now: float) -> Task | None:
        near = [place for place in (*worker.places, None) if phase.has_at(place)]
        if not near:
            may_steal = now - (phase.began or 0.0) >= _PATIENCE
            homes = [home for home in phase.homes() if may_steal or self._places[home] <= 0]
            if not homes:
                return None
        home = near[0] if near else max(homes, key=phase.left_at)
        least = min(phase.least, phase.lanes.get(worker.name, phase.least))
        size, most = self._wanted(phase, worker, least)
        return phase.cut(home, min(size, phase.largest), least, most, steals=not near)

    def _wanted(self, phase: Phase, worker: WorkerState, lanes: int) -> tuple[float, float]:
        """The size of its next task, and the most grains."""
        speed, mean = phase.speeds.of(worker.name), phase.speeds.mean
        if speed is None or not mean:
            size = phase.total * min(1.0, worker.pace) / len(self.workers) / 4
            size = min(size, phase.left / 2) if mean else size
            return math.inf if phase.is_open else size, min(phase.most, _FIRST * lanes)
        if phase.is_open:
            return speed * _LONGEST, phase.most
        share = min(1.0, speed / mean / len(self.workers))
        shortest = max(_SHORTEST, _TURN * len(self.workers)) if len(self.workers) > 1 else _ALONE
        least = min(speed * shortest, phase.total * share * 1.05)
        size = max(min(phase.left / 2, phase.total / 4) * share, least)
        return min(size, speed * _LONGEST), phase.most

    def _find_overdue(self, phase: Phase, now: float) -> list[Attempt]:
        """The most overdue comes last."""
        found, speeds = [], phase.speeds
        for worker in self.workers.values():
            attempt = worker.attempt
            if attempt and attempt.counts and attempt.task.phase is phase:
                size, speed = attempt.task.size, max(speeds.of(worker.name) or 0, speeds.mean or 0)
                late = now - attempt.began - (2 * size / speed + _SLACK if speed else _UNHEARD)
                if late > 0 and len(attempt.task.attempts) == 1:
                    found.append((late, attempt.number, attempt))
        return [attempt for *_, attempt in sorted(found)]

    def _to_back_up(self, phase: Phase, worker: WorkerState, now: float) -> Task | None:
        """One that this worker could have done by now, and that would otherwise end last."""
        while self._overdue:
            attempt = self._overdue[-1]
            task = attempt.task
            if attempt.counts and len(task.attempts) == 1 and phase.matters(task):
                speed = phase.speeds.of(worker.name) or math.inf
                is_too_slow = task.size / speed > now - attempt.began
                if is_too_slow or task.size * len(self.workers) < phase.left:
                    return None
                return self._overdue.pop().task
            self._overdue.pop()
        return None
