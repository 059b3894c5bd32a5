"""The table of one phase's tasks: idle, running or done.

A phase is a sequence of work items, such as splits, ranges of keys or shards. A task is a range of
them, cut when a worker is free and sized for that worker. Nothing here grows with the product of
two phases' lengths: a phase knows only whether those that it depends on are complete.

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
"""A worker, a node or a GPU. A work item's home is where it is cheapest to read, or None."""


@dataclass(eq=False, slots=True)
class Task:
    """The work items from `start` to `stop` of a phase. Tasks sort in input order."""

    phase: Any
    start: int
    stop: int
    size: int
    """The total size of its work items."""
    attempts: list[Any] = field(default_factory=list)
    """The attempts that are running and whose outcome still matters."""
    holder: str | None = None
    """The worker that holds its output. None if there is none, or only a checkpoint has it."""
    was_done: bool = False
    """Whether it has ever finished, even if its output has since been lost."""
    deaths: int = 0
    """How many workers have died while running it."""
    failures: Counter[Hashable] = field(default_factory=Counter)
    """How many of its attempts have failed, by the kind of failure."""

    def __lt__(self, other: Task) -> bool:
        return self.start < other.start


class Speeds:
    """Each worker's speed at one kind of work, in size per second.

    Each finished task halves the weight of the worker's earlier ones.
    """

    def __init__(self) -> None:
        self._sums: dict[str, tuple[float, float]] = {}
        self._total = 0.0

    def of(self, worker: str) -> float | None:
        """Return the worker's speed, or None if it has not been measured."""
        size, seconds = self._sums.get(worker, (0.0, 0.0))
        return size / seconds if seconds else None

    @property
    def mean(self) -> float | None:
        """The mean speed of the workers that have been measured, or None if there are none."""
        return self._total / len(self._sums) if self._sums else None

    def record(self, worker: str, size: int, seconds: float) -> None:
        """Update the worker's speed with a task of `size` that took it `seconds`."""
        before, (sizes, times) = self.of(worker) or 0.0, self._sums.get(worker, (0.0, 0.0))
        self._sums[worker] = sizes, times = sizes / 2 + size, times / 2 + max(seconds, 1e-6)
        self._total += sizes / times - before


class Phase:
    """A set of tasks that must all end before the phases that depend on it can run.

    The owner adds work items and sets the limits on a task. The scheduler then cuts the tasks.
    """

    def __init__(self, dependencies: Sequence[Phase] = (), speeds: Speeds | None = None) -> None:
        self.dependencies = list(dependencies)
        """The phases whose outputs this one reads."""
        self.speeds = speeds or Speeds()
        self.min_items, self.max_items = 1, math.inf
        """The work items in a task: enough for a worker's lanes, and few enough to send or lose."""
        self.worker_min_items: dict[str, int] = {}
        """A lower `min_items` for each worker that has fewer lanes."""
        self.max_task_size = math.inf
        """The largest size of a task, unless `min_items` work items exceed it."""
        self.allows_backups = True
        """Whether an overdue task may get a second attempt while its first still runs."""
        self.is_open = True
        """Whether more work items may be added, as while a stream is being read."""
        self.unassigned_size = 0
        """The total size of the work items that are in no task yet."""
        self.began: float | None = None
        self.error: BaseException | None = None
        """The error of the earliest task known to have failed."""
        self.done_by_holder: dict[str | None, set[Task]] = {}
        """The finished tasks, by the worker that holds their outputs."""
        self._first_failed = math.inf
        # Running totals of the sizes: work item `n` has the size `_ends[n + 1] - _ends[n]`.
        self._ends = array("q", [0])
        # The work items that are in no task yet, as [start, stop] ranges by their home.
        self._unassigned: dict[Place, deque[list[int]]] = {}
        self._unassigned_size_at = Counter[Place]()
        # A heap of the tasks that must run again.
        self._idle: list[Task] = []
        self._unfinished: set[Task] = set()

    @property
    def total(self) -> int:
        """The total size of all work items added so far."""
        return self._ends[-1]

    @property
    def has_work(self) -> bool:
        """Whether there is an idle task, or a work item that is in no task yet."""
        return bool(self._idle or self._unassigned)

    @property
    def is_settled(self) -> bool:
        """Whether it is complete, or has failed and no running task can change its error."""
        return not (self._unassigned or self._unfinished or (self.is_open and self.error is None))

    def done_tasks(self) -> list[Task]:
        """Return the finished tasks, in input order."""
        return sorted(task for tasks in self.done_by_holder.values() for task in tasks)

    def add(self, size: int, home: Place = None) -> None:
        """Append a work item, which is best run at `home`. A size of 0 counts as 1."""
        at, size = len(self._ends) - 1, max(1, size)
        self._ends.append(self._ends[-1] + size)
        ranges = self._unassigned.setdefault(home, deque())
        if ranges and ranges[-1][1] == at:
            ranges[-1][1] += 1
        else:
            ranges.append([at, at + 1])
        self.unassigned_size += size
        self._unassigned_size_at[home] += size

    def add_done(self, sizes: Sequence[int]) -> Task:
        """Append work items that an earlier run has finished, and return them as one done task."""
        start = len(self._ends) - 1
        for size in sizes:
            self._ends.append(self._ends[-1] + max(1, size))
        self.finish(task := self._new_task(start, start + len(sizes)), None)
        return task

    def homes(self) -> Sequence[Place]:
        """Return the places that are home to unassigned work items."""
        return list(self._unassigned)

    def has_items_at(self, home: Place) -> bool:
        """Return whether the place is home to any unassigned work item."""
        return home in self._unassigned

    def unassigned_size_at(self, home: Place) -> int:
        """Return the total size of the unassigned work items whose home is this place."""
        return self._unassigned_size_at[home]

    def pop_idle(self) -> Task | None:
        """Remove and return the earliest task that must run again, or None if there is none."""
        return heapq.heappop(self._idle) if self._idle else None

    def cut_task(
        self, home: Place, size: float, min_items: int, max_items: float, *, steals: bool
    ) -> Task:
        """Make a task of about `size` from consecutive unassigned work items of one home.

        A worker that `steals` takes them from the end, away from where their owner is working.
        """
        ranges, ends = self._unassigned[home], self._ends
        start, stop = bounds = ranges[-steals]
        if steals:
            count = stop - bisect_left(ends, ends[stop] - size, start, stop)
        else:
            count = bisect_right(ends, ends[start] + size, start, stop + 1) - 1 - start
        count = int(min(max(count, min_items, 1), max_items, stop - start))
        bounds[steals] += -count if steals else count
        if bounds[0] == bounds[1]:
            del ranges[-steals]
        if not ranges:
            del self._unassigned[home]
        task = (
            self._new_task(stop - count, stop) if steals else self._new_task(start, start + count)
        )
        self.unassigned_size -= task.size
        self._unassigned_size_at[home] -= task.size
        return task

    def matters(self, task: Task) -> bool:
        """Return whether the task is still wanted: it is not done, and none before it failed."""
        return task in self._unfinished

    def finish(self, task: Task, holder: str | None) -> None:
        """Mark the task as done, with its output on the worker `holder`."""
        task.was_done = True
        task.holder = holder
        self._unfinished.discard(task)
        self.done_by_holder.setdefault(holder, set()).add(task)

    def requeue(self, task: Task) -> None:
        """Make the task idle so that it runs again, unless an earlier task has failed."""
        task.holder = None
        if task.start < self._first_failed:
            self._unfinished.add(task)
            heapq.heappush(self._idle, task)

    def split_into_items(self, task: Task) -> None:
        """Replace a task that kills workers with one for each work item, to find the culprit."""
        self._unfinished.discard(task)
        for at in range(task.start, task.stop):
            part = self._new_task(at, at + 1)
            part.deaths = task.deaths - 1
            self.requeue(part)

    def fail(self, task: Task, error: BaseException) -> None:
        """Mark the task as failed permanently, and drop all later work. The earliest error wins."""
        if task.start >= self._first_failed:
            return
        self.error, self._first_failed = error, task.start
        self._unfinished = {other for other in self._unfinished if other < task}
        self._idle = sorted(other for other in self._idle if other < task)
        earlier = (
            (home, deque(bounds for bounds in ranges if bounds[0] < task.start))
            for home, ranges in self._unassigned.items()
        )
        self._unassigned = {home: ranges for home, ranges in earlier if ranges}

    def _new_task(self, start: int, stop: int) -> Task:
        self._unfinished.add(task := Task(self, start, stop, self._ends[stop] - self._ends[start]))
        return task
