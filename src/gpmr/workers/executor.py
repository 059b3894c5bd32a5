"""Runs a worker's small tasks, with one thread for each lane.

The user's Python for single records runs on the calling thread alone. It holds the interpreter lock
anyway, and there Ctrl-C can interrupt it.
"""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from gpmr.devices.base.device import Cancelled
from gpmr.scheduler.lanes import TaskTable
from gpmr.tasks.base.context import Lanes
from gpmr.workers import threads

T = TypeVar("T")

_TICK = 0.1
_GRACE = 0.4
_SMALL = 1 << 16
_ALONE = 0.002
"""One lane has that long for a small input, since starting the others may take longer."""
_MOST_SPELLS = 2000  # after these, each lane's tasks in a phase are shown as one


@dataclass(slots=True)
class Span:
    """A time for which a lane was busy."""

    lane: int
    stage: str
    began: float
    ended: float


class ThreadExecutor:
    def __init__(self) -> None:
        self.cancel: Callable[[], object] = lambda: None
        """Interrupts the kernels and processes of tasks that no longer matter."""
        self.work = self.span = self.elapsed = 0.0
        self.stage = "map"
        self.is_dismissed = False
        """Once it is set, no more tasks start, and the phase raises `Cancelled`."""
        self.spells: list[Span] = []
        self._started = 0
        self._own = threading.local()

    def run(
        self,
        tasks: Iterable[Any],
        lanes: Lanes,
        progress: Callable[[int], object] | None = None,
        total: int | None = None,
    ) -> None:
        began, phase = time.perf_counter(), _Phase(self, iter(tasks), self._started, total)
        try:
            phase.run(lanes, progress or (lambda done: None))
        except BaseException:
            phase.stop(self.cancel)
            raise
        finally:
            self._started = phase.tasks.next_task
        self.elapsed += time.perf_counter() - began
        self.work += phase.tasks.work
        self.span += phase.tasks.longest

    def current_task(self) -> int:
        return int(self._own.task)

    def wait_for_earlier(self) -> None:
        if getattr(self._own, "is_lane", False):
            self._own.phase.wait_for_earlier(self._own.task)

    def ask(self, function: Callable[[], T]) -> T:
        phase: _Phase | None = getattr(self._own, "phase", None)
        return phase.ask(self._own.task, function) if phase else function()

    def submit_background(self, function: Callable[[], object], at_once: int) -> None:
        self._own.phase.submit_background(self._own.task, function, at_once)


class _Phase:
    def __init__(
        self, executor: ThreadExecutor, items: Iterator[Any], first: int, total: int | None
    ) -> None:
        self._crew = executor
        self._total = total
        self._is_small = total is not None and total < _SMALL
        self.tasks: TaskTable[BaseException] = TaskTable(first)
        self._items = items
        self._own = executor._own
        self._feed = threading.Lock()  # may be held while a pipe is read
        self._state = threading.Condition()
        self._inbox: queue.SimpleQueue[tuple[int, Callable[[], Any], Future[Any]] | None] = (
            queue.SimpleQueue()
        )
        self._stopped = False
        self._asides = 0
        self._threads = 0

    def run(self, lanes: Lanes, progress: Callable[[int], object]) -> None:
        is_alone = self._is_small and lanes.count > 1
        self._spawn(partial(self._drive, lanes, 0))
        while not self._settled():
            try:
                if request := self._inbox.get(timeout=_ALONE if is_alone else _TICK):
                    self._answer(*request)
            except queue.Empty:
                pass
            if is_alone and self.tasks.wants_more:
                self._spawn(partial(self._drive, lanes, 1))
            is_alone = False
            progress(self.tasks.done_size)
        if self.tasks.error is not None:
            raise self.tasks.error
        progress(self.tasks.done_size)  # the last task may have ended since the last look

    def stop(self, cancel: Callable[[], object]) -> None:
        with self._state:
            self._stopped = True
            self._state.notify_all()
        cancel()
        with self._state:
            self._state.wait_for(lambda: not self._threads, _GRACE)

    def wait_for_earlier(self, task: int) -> None:
        self._wait_for(lambda: self.tasks.is_first(task), task)

    def ask(self, task: int, function: Callable[[], T]) -> T:
        answer: Future[T] = Future()
        answer.add_done_callback(lambda _: self._notify())
        self._inbox.put((task, function, answer))
        self._wait_for(answer.done, task)
        return answer.result()

    def submit_background(self, task: int, function: Callable[[], object], at_once: int) -> None:
        with self._state:
            self._wait_for(lambda: self._asides < at_once, task)
            self._asides += 1
        self._spawn(partial(self._help, task, function))

    def _wait_for(self, condition: Callable[[], bool], task: int) -> None:
        def is_over() -> bool:
            return self._stopped or not self.tasks.matters(task)

        with self._state:
            self._state.wait_for(lambda: is_over() or condition())
            if is_over():
                raise Cancelled

    def _notify(self) -> None:
        with self._state:
            self._state.notify_all()

    def _settled(self) -> bool:
        with self._state:
            return self.tasks.settled and (self.tasks.error is not None or not self._threads)

    def _answer(self, task: int, function: Callable[[], Any], answer: Future[Any]) -> None:
        if self.tasks.matters(task):
            try:
                answer.set_result(function())
            except Exception as error:
                answer.set_exception(error)

    def _spawn(self, target: Callable[[], None]) -> None:
        def run() -> None:
            self._own.phase = self
            try:
                target()
            finally:
                self._own.phase, self._own.is_lane = None, False
                with self._state:
                    self._threads -= 1
                    self._state.notify_all()
                self._inbox.put(None)

        with self._state:
            self._threads += 1
        threads.start(run)

    def _fail(self, task: int, error: BaseException) -> None:
        with self._state:
            self.tasks.fail(task, error)
            self._state.notify_all()

    def _help(self, task: int, function: Callable[[], object]) -> None:
        self._own.task = task
        began = time.perf_counter()
        try:
            function()
        except BaseException as error:
            self._fail(task, error)
        finally:
            with self._state:
                self._asides -= 1
                self.tasks.work += time.perf_counter() - began
                self._state.notify_all()

    def _drive(self, lanes: Lanes, number: int) -> None:
        """A lane opens only once it has a task, and starts the next then: small jobs use few."""
        task, spell, self._own.is_lane = -1, None, True
        try:
            with ExitStack() as stack:
                lane = None
                while taken := self._take():
                    self._own.task = task = taken[0]
                    size = getattr(taken[1], "size", 1)
                    if lane is None:
                        is_enough = size == self._total or (self._is_small and number == 0)
                        if number + 1 < lanes.count and not is_enough:
                            self._spawn(partial(self._drive, lanes, number + 1))
                        lane = stack.enter_context(lanes.open())
                    began = time.perf_counter()
                    lane(taken[1])
                    ended, spells = time.perf_counter(), self._crew.spells
                    if spell and len(spells) >= _MOST_SPELLS:
                        spell.ended = ended
                    else:
                        spells.append(spell := Span(number, self._crew.stage, began, ended))
                    with self._state:
                        self.tasks.finish(task, size, ended - began)
                        self._state.notify_all()
        except BaseException as error:
            self._fail(task, error)

    def _take(self) -> tuple[int, Any] | None:
        with self._feed:
            if self._stopped or not self.tasks.wants_more:
                return None
            try:
                if self._crew.is_dismissed:
                    raise Cancelled
                item = next(self._items)
            except Exception as error:
                with self._state:
                    if isinstance(error, StopIteration):
                        self.tasks.exhaust()
                    else:
                        self._fail(self.tasks.start(), error)
                return None
            with self._state:
                return self.tasks.start(), item
