"""The table of one phase's tasks: idle, running or done.

A phase is a row of grains, such as splits, ranges of keys or shards. A task is a stretch of them,
cut when a worker is free and sized for that worker. Nothing here grows with the product of two
phases' lengths: a phase knows only whether those that it needs are complete.

After a failure no later task starts, but earlier ones run on: one of them may hold an earlier
failing record, and that is the error that the plain loop would raise.
"""

from __future__ import annotations

import heapq
import math
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

Place = Hashable
"""A worker, a node or a GPU. None is nowhere in particular."""


@dataclass(eq=False, slots=True)
class Task:
    phase: Any
    start: int
    stop: int
    size: int
    attempts: list[Any] = field(default_factory=list)
    """Those that are running."""
    holder: str | None = None
    """The worker that has its output."""
    was_done: bool = False
    deaths: int = 0
    """Of workers that were running it."""
    failures: Counter[Hashable] = field(default_factory=Counter)
    """By their kinds."""

    def __lt__(self, other: Task) -> bool:
        return self.start < other.start


class Speeds:
    """Each worker's size per second. Older tasks count for less and less."""

    def __init__(self) -> None:
        self._sums: dict[str, tuple[float, float]] = {}
        self._total = 0.0

    def of(self, worker: str) -> float | None:
        size, seconds = self._sums.get(worker, (0.0, 0.0))
        return size / seconds if seconds else None

    @property
    def mean(self) -> float | None:
        return self._total / len(self._sums) if self._sums else None

    def note(self, worker: str, size: int, seconds: float) -> None:
        before, (sizes, times) = self.of(worker) or 0.0, self._sums.get(worker, (0.0, 0.0))
        self._sums[worker] = sizes, times = sizes / 2 + size, times / 2 + max(seconds, 1e-6)
        self._total += sizes / times - before


class Phase:
    def __init__(self, needs: Sequence[Phase] = (), speeds: Speeds | None = None) -> None:
        self.needs = list(needs)
        self.speeds = speeds or Speeds()
        self.least, self.most = 1, math.inf
        """The grains in a task: enough for a worker's lanes, and not too many to send or lose."""
        self.lanes: dict[str, int] = {}
        """The `least` of those workers for which it is fewer."""
        self.largest = math.inf
        """The size of a task of several grains."""
        self.is_open = True
        """Whether more grains may be added."""
        self.left = 0
        """The size of the grains that are in no task yet."""
        self.began: float | None = None
        self.problem: BaseException | None = None
        """That of the earliest task known to have failed."""
        self.held: dict[str | None, set[Task]] = {}
        """The tasks that are done, by their holders."""
        self._failed = math.inf
        self._ends = array("q", [0])
        self._fresh: dict[Place, deque[list[int]]] = {}
        self._left_at = Counter[Place]()
        self._idle: list[Task] = []
        self._unfinished: set[Task] = set()

    @property
    def total(self) -> int:
        return self._ends[-1]

    @property
    def has_work(self) -> bool:
        return bool(self._idle or self._fresh)

    @property
    def is_settled(self) -> bool:
        """Whether it is complete, or nothing that is still running can change its problem."""
        return not (self._fresh or self._unfinished or (self.is_open and self.problem is None))

    def tasks(self) -> list[Task]:
        """Those that are done, in order."""
        return sorted(task for tasks in self.held.values() for task in tasks)

    def add(self, size: int, home: Place = None) -> None:
        at, size = len(self._ends) - 1, max(1, size)
        self._ends.append(self._ends[-1] + size)
        stretches = self._fresh.setdefault(home, deque())
        if stretches and stretches[-1][1] == at:
            stretches[-1][1] += 1
        else:
            stretches.append([at, at + 1])
        self.left += size
        self._left_at[home] += size

    def add_done(self, sizes: Sequence[int]) -> Task:
        """Grains that an earlier run has finished."""
        start = len(self._ends) - 1
        for size in sizes:
            self._ends.append(self._ends[-1] + max(1, size))
        self.finish(task := self._task(start, start + len(sizes)), None)
        return task

    def homes(self) -> Sequence[Place]:
        """The places that still have grains."""
        return list(self._fresh)

    def has_at(self, home: Place) -> bool:
        return home in self._fresh

    def left_at(self, home: Place) -> int:
        return self._left_at[home]

    def again(self) -> Task | None:
        """The earliest task that went back to idle."""
        return heapq.heappop(self._idle) if self._idle else None

    def cut(self, home: Place, size: float, least: int, most: float, *, steals: bool) -> Task:
        """A task of about that size. A thief takes from the end, away from the owner."""
        stretches, ends = self._fresh[home], self._ends
        start, stop = stretch = stretches[-steals]
        if steals:
            count = stop - bisect_left(ends, ends[stop] - size, start, stop)
        else:
            count = bisect_right(ends, ends[start] + size, start, stop + 1) - 1 - start
        count = int(min(max(count, least, 1), most, stop - start))
        stretch[steals] += -count if steals else count
        if stretch[0] == stretch[1]:
            del stretches[-steals]
        if not stretches:
            del self._fresh[home]
        task = self._task(stop - count, stop) if steals else self._task(start, start + count)
        self.left -= task.size
        self._left_at[home] -= task.size
        return task

    def matters(self, task: Task) -> bool:
        return task in self._unfinished

    def finish(self, task: Task, holder: str | None) -> None:
        task.was_done = True
        task.holder = holder
        self._unfinished.discard(task)
        self.held.setdefault(holder, set()).add(task)

    def put_back(self, task: Task) -> None:
        task.holder = None
        if task.start < self._failed:
            self._unfinished.add(task)
            heapq.heappush(self._idle, task)

    def take_apart(self, task: Task) -> None:
        """Into single grains, each under suspicion."""
        self._unfinished.discard(task)
        for at in range(task.start, task.stop):
            part = self._task(at, at + 1)
            part.deaths = task.deaths - 1
            self.put_back(part)

    def fail(self, task: Task, problem: BaseException) -> None:
        if task.start >= self._failed:
            return
        self.problem, self._failed = problem, task.start
        self._unfinished = {other for other in self._unfinished if other < task}
        self._idle = sorted(other for other in self._idle if other < task)
        earlier = (
            (home, deque(stretch for stretch in stretches if stretch[0] < task.start))
            for home, stretches in self._fresh.items()
        )
        self._fresh = {home: stretches for home, stretches in earlier if stretches}

    def _task(self, start: int, stop: int) -> Task:
        self._unfinished.add(task := Task(self, start, stop, self._ends[stop] - self._ends[start]))
        return task
