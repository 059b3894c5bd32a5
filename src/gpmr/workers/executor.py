"""The executors that run a worker's small tasks: on a thread for each lane, or one by one.

The user's Python for single records runs on the calling thread alone. It holds the interpreter lock
anyway, and there Ctrl-C can interrupt it.
"""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

from gpmr.devices.base.device import Cancelled
from gpmr.model.task_numbers import series_of
from gpmr.scheduler.lanes import TaskTable
from gpmr.tasks.base.context import Lanes, OpenLane, TaskSeries
from gpmr.workers import threads

T = TypeVar("T")

# How often the calling thread wakes to report progress.
_PROGRESS_SECONDS = 0.1
# How long a failed or interrupted phase waits for its threads. One may be blocked on a pipe.
_STOP_WAIT_SECONDS = 0.4
# An input of less than this size, in its source's unit, starts on one lane. That lane has the time
# below to finish alone, since starting the others may take longer.
_SMALL_INPUT_SIZE = 1 << 16
_SINGLE_LANE_SECONDS = 0.002
# After this many spans, each lane's further tasks in a phase are shown as one, to bound the report.
_MAX_SPANS = 2000
_TURN = object()  # stands for the item of a task that its series has yet to make


@dataclass(slots=True)
class Span:
    """An interval in which a lane was busy, for the report's timeline."""

    lane: int
    stage: str
    began: float
    ended: float


class ThreadExecutor:
    """The `Executor` of one attempt or direct step. It runs one phase at a time, and times it."""

    def __init__(self) -> None:
        self.cancel: Callable[[], object] = lambda: None
        """A hook that interrupts the kernels and processes of tasks that no longer matter."""
        self.work = self.span = self.elapsed = 0.0
        """Seconds over all phases: of all tasks, of each phase's longest task, and on the clock."""
        self.stage = "map"
        self.is_cancelled = False
        """Whether to start no more tasks, and make the phase raise `Cancelled`."""
        self.timeline: list[Span] = []
        self._next_number = 0
        # Each thread's phase and task, and whether it is a lane.
        self._local = threading.local()

    def run(
        self,
        tasks: Iterable[Any],
        lanes: Lanes,
        progress: Callable[[int], object] | None = None,
        total: int | None = None,
    ) -> None:
        began, phase = time.perf_counter(), _LanePhase(self, iter(tasks), self._next_number, total)
        try:
            phase.run(lanes, progress or (lambda done: None))
        except BaseException:
            phase.stop(self.cancel)
            raise
        finally:
            self._next_number = phase.tasks.next_task
        self.elapsed += time.perf_counter() - began
        self.work += phase.tasks.work
        self.span += phase.tasks.longest

    def run_here(self, task: Any, open: OpenLane) -> None:
        if self.is_cancelled:
            raise Cancelled
        began = time.perf_counter()
        self._local.task, self._next_number = self._next_number, self._next_number + 1
        try:
            with open() as lane:
                lane(task)
        except BaseException:
            self.cancel()
            raise
        self.timeline.append(span := Span(0, self.stage, began, time.perf_counter()))
        seconds = span.ended - began
        self.elapsed += seconds
        self.work += seconds
        self.span += seconds

    def current_task(self) -> int:
        return int(self._local.task)

    def first_tasks(self) -> dict[int, int]:
        phase, task = self._phase, self._local.task
        return phase.first_tasks() if phase else {series_of(task): task}

    def wait_for_earlier(self, *, in_series: bool = False) -> None:
        if getattr(self._local, "is_lane", False):
            self._local.phase.wait_for_earlier(self._local.task, in_series=in_series)

    def call_on_main_thread(self, function: Callable[[], T]) -> T:
        phase = self._phase
        return phase.call_on_main_thread(self._local.task, function) if phase else function()

    def submit_background(self, function: Callable[[], object], at_once: int) -> None:
        if phase := self._phase:
            phase.submit_background(self._local.task, function, at_once)
        else:
            function()

    def alongside(self, function: Callable[[], T]) -> Future[T]:
        answer: Future[T] = Future()
        local, own = self._local, dict(vars(self._local), is_lane=False)

        def run() -> None:
            vars(local).update(own)
            try:
                answer.set_result(function())
            except BaseException as error:
                answer.set_exception(error)
            finally:
                vars(local).clear()

        threads.start(run)
        return answer

    @property
    def _phase(self) -> _LanePhase | None:
        """The phase that this thread works for, or None on the executor's own thread."""
        return getattr(self._local, "phase", None)


class SerialExecutor(ThreadExecutor):
    """An executor whose only lane is the calling thread. Its tasks must not be `TaskSeries`."""

    def run(
        self,
        tasks: Iterable[Any],
        lanes: Lanes,
        progress: Callable[[int], object] | None = None,
        total: int | None = None,
    ) -> None:
        done, items = 0, iter(tasks)
        if not (first := list(islice(items, 1))):  # a lane opens only once it has a task
            return
        with lanes.open() as lane:
            for task in chain(first, items):
                done += getattr(task, "size", 1)
                self.run_here(task, lambda: nullcontext(lane))
                if progress:
                    progress(done)


class _LanePhase:
    """One call of `ThreadExecutor.run`: its lanes' threads, and their calls to the main thread."""

    def __init__(
        self, executor: ThreadExecutor, items: Iterator[Any], first: int, total: int | None
    ) -> None:
        self._executor = executor
        self._total = total
        self._is_small = total is not None and total < _SMALL_INPUT_SIZE
        self.tasks: TaskTable[BaseException] = TaskTable(first)
        self._items = items
        self._local = executor._local
        self._items_lock = threading.Lock()  # may be held while a pipe is read
        self._state = threading.Condition(lock := threading.RLock())
        self._turns = threading.Condition(lock)  # on which idle lanes wait for a series
        # The open series by the number of their next task, and those that no lane is at.
        self._series: dict[int, TaskSeries] = {}
        self._paused: list[int] = []
        self._calls: queue.SimpleQueue[tuple[int, Callable[[], Any], Future[Any]] | None] = (
            queue.SimpleQueue()
        )
        self._stopped = False
        self._background_calls = 0
        self._threads = 0

    def run(self, lanes: Lanes, progress: Callable[[int], object]) -> None:
        """Start the first lane, and serve the lanes' calls until the phase ends or fails."""
        is_alone = self._is_small and lanes.count > 1
        self._spawn(partial(self._run_lane, lanes, 0))
        while not self._settled():
            try:
                timeout = _SINGLE_LANE_SECONDS if is_alone else _PROGRESS_SECONDS
                if call := self._calls.get(timeout=timeout):
                    self._serve_call(*call)
            except queue.Empty:
                pass
            if is_alone and self.tasks.wants_more:
                self._spawn(partial(self._run_lane, lanes, 1))
            is_alone = False
            progress(self.tasks.done_size)
        if self.tasks.error is not None:
            raise self.tasks.error
        progress(self.tasks.done_size)  # the last task may have ended since the last look

    def stop(self, cancel: Callable[[], object]) -> None:
        """Stop all lanes after an error or Ctrl-C, and wait briefly for their threads."""
        with self._state:
            self._stopped = True
            self._series.clear()  # which closes their files
            self._state.notify_all()
            self._turns.notify_all()
        cancel()
        with self._state:
            self._state.wait_for(lambda: not self._threads, _STOP_WAIT_SECONDS)

    def first_tasks(self) -> dict[int, int]:
        with self._state:
            return self.tasks.firsts()

    def wait_for_earlier(self, task: int, *, in_series: bool) -> None:
        self._wait_for(lambda: self.tasks.is_first(task, in_series=in_series), task)

    def call_on_main_thread(self, task: int, function: Callable[[], T]) -> T:
        answer: Future[T] = Future()
        answer.add_done_callback(lambda _: self._notify())
        self._calls.put((task, function, answer))
        self._wait_for(answer.done, task)
        return answer.result()

    def submit_background(self, task: int, function: Callable[[], object], at_once: int) -> None:
        with self._state:
            self._wait_for(lambda: self._background_calls < at_once, task)
            self._background_calls += 1
        self._spawn(partial(self._run_background, task, function))

    def _wait_for(self, condition: Callable[[], bool], task: int) -> None:
        """Wait for the condition. Raise `Cancelled` if the task stops mattering first."""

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
        """Return whether the phase is over. After a failure, later tasks are not waited for."""
        with self._state:
            return self.tasks.settled and (self.tasks.error is not None or not self._threads)

    def _serve_call(self, task: int, function: Callable[[], Any], answer: Future[Any]) -> None:
        if self.tasks.matters(task):
            try:
                answer.set_result(function())
            except Exception as error:
                answer.set_exception(error)

    def _spawn(self, target: Callable[[], None]) -> None:
        def run() -> None:
            self._local.phase = self
            try:
                target()
            finally:
                self._local.phase, self._local.is_lane = None, False
                with self._state:
                    self._threads -= 1
                    self._state.notify_all()
                self._calls.put(None)

        with self._state:
            self._threads += 1
        threads.start(run)

    def _fail(self, task: int, error: BaseException) -> None:
        with self._state:
            self.tasks.fail(task, error)
            self._state.notify_all()

    def _run_background(self, task: int, function: Callable[[], object]) -> None:
        """Run a background call. Its error counts as that of the task that submitted it."""
        self._local.task = task
        began = time.perf_counter()
        try:
            function()
        except BaseException as error:
            self._fail(task, error)
        finally:
            with self._state:
                self._background_calls -= 1
                self.tasks.work += time.perf_counter() - began
                self._state.notify_all()

    def _run_lane(self, lanes: Lanes, number: int) -> None:
        """Run tasks on one lane until none is left.

        A lane opens, and starts the next lane, only once it has a task. So small jobs use few.
        """
        task, span, self._local.is_lane = -1, None, True
        try:
            with ExitStack() as stack:
                lane = None
                while taken := self._next_task():
                    task, item = taken
                    self._local.task = task
                    if lane is None:
                        is_all = getattr(item, "size", 1) == self._total
                        is_enough = is_all or (self._is_small and number == 0)
                        count = (item is _TURN and lanes.for_series) or lanes.count
                        if number + 1 < count and not is_enough:
                            self._spawn(partial(self._run_lane, lanes, number + 1))
                        lane = stack.enter_context(lanes.open())
                    began = time.perf_counter()
                    if item is _TURN and (item := self._take_turn(task)) is None:
                        continue
                    size = getattr(item, "size", 1)
                    lane(item)
                    ended, timeline = time.perf_counter(), self._executor.timeline
                    if span and len(timeline) >= _MAX_SPANS:
                        span.ended = ended
                    else:
                        timeline.append(span := Span(number, self._executor.stage, began, ended))
                    with self._state:
                        self.tasks.finish(task, size, ended - began)
                        self._state.notify_all()
        except BaseException as error:
            self._fail(task, error)

    def _next_task(self) -> tuple[int, Any] | None:
        """Return the next task's number and item, or None if no more may start.

        The earliest task of all goes first, since others may wait for it. New input comes next, and
        then the series that has waited longest, so that all of them end at about the same time.
        """
        while True:
            if self._paused and (task := self._resume(self.tasks.is_first)) is not None:
                return task, _TURN
            if taken := self._next_item():
                return taken
            with self._state:
                if (task := self._resume(self.tasks.matters)) is not None:
                    return task, _TURN
                if self._stopped or not (self._series or self.tasks.wants_more):
                    return None
                if not self._takes_items():
                    self._turns.wait()

    def _takes_items(self) -> bool:
        """Return whether more input may be taken now."""
        with self._state:
            is_full = sum(series.share for series in self._series.values()) >= 1
            return self.tasks.wants_more and not (self._stopped or is_full)

    def _resume(self, is_wanted: Callable[[int], bool]) -> int | None:
        """Return the first wanted task among those that wait for a lane, or None."""
        with self._state:
            task = None if self._stopped else next(filter(is_wanted, self._paused), None)
            if task is not None:
                self._paused.remove(task)
            return task

    def _take_turn(self, task: int) -> Any:
        """Make a series' task and pass the series on. At its end, finish and return None."""
        if self._executor.is_cancelled or self._stopped:
            raise Cancelled
        began = time.perf_counter()
        item = next(self._series[task].tasks, None)
        with self._state:
            series = self._series.pop(task, None)
            if series and item is not None:
                self._series[following := self.tasks.follow(task)] = series
                self._paused.append(following)
                self._turns.notify()
                return item
            self.tasks.finish(task, 0, time.perf_counter() - began)
            self._state.notify_all()
            self._turns.notify_all()
            return None

    def _next_item(self) -> tuple[int, Any] | None:
        """Start the input's next task or series, unless none may start now."""
        with self._items_lock:
            if not self._takes_items():
                return None
            try:
                if self._executor.is_cancelled:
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
                task = self.tasks.start(is_series=isinstance(item, TaskSeries))
                if isinstance(item, TaskSeries):
                    self._series[task], item = item, _TURN
                return task, item
