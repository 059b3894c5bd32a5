"""The loop between the scheduler and a pool of workers. It lasts as long as its engine.

The scheduler decides and the pool acts. This loop carries each decision to the pool and each event
back, and decides which failures are retried, within the limits of model/retries.py. It has no
thread of its own: events are handled only while a caller waits in one of its methods.
"""

from __future__ import annotations

import threading
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import lru_cache
from typing import Any

from gpmr.driver.checkpoint.journal import Checkpoint
from gpmr.driver.distributed.phases import AcceptedAttempt, DriverPhase
from gpmr.io.memory.cached import CachedSource
from gpmr.model import retries
from gpmr.model.errors import DeviceError, PerformanceWarning, TransientError
from gpmr.model.support import notices
from gpmr.results.trace import Bar, Trace
from gpmr.scheduler.phases import Speeds
from gpmr.scheduler.policy import Attempt, Scheduler
from gpmr.workers.pool import AttemptEnded, Event, Pool, WorkerJoined, WorkerLost
from gpmr.workers.protocol.messages import (
    FailureKind,
    OutputMissing,
    TaskFailure,
    TaskResult,
    WorkerInfo,
)
from gpmr.workers.protocol.output_store import FetchRequest
from gpmr.workers.protocol.outputs import OutputPiece

_POLL_SECONDS = 0.02  # the longest wait for an event, after which overdue tasks are looked for
_START_GRACE_SECONDS = 10.0  # for workers that are still starting once the first is ready
_MIN_WORKER_WAIT_SECONDS = 60.0  # for any worker at all, even if the engine's timeout is shorter
_MAX_PAGES_IN_FLIGHT = 4  # enough to hide a fetch's latency, and few enough for an object store
_MAX_REMEMBERED_SPEEDS = 64  # kinds of work
_WITHHELD = "it did not give what it held"
_RETRIED = {
    FailureKind.TRANSIENT: (retries.MAX_TASK_READ_RETRIES, "a read failed"),
    FailureKind.OUT_OF_MEMORY: (retries.MAX_TASK_BACKOFFS, "memory ran out"),
    FailureKind.MISSING: (retries.MAX_TASK_INPUT_LOSSES, "an input was lost"),
}
"""The failures after which a task runs again: how often, and the reason that the report gives."""


class Driver:
    """The state of an engine's distributed runs: its workers, and the phases in progress."""

    def __init__(self, pool: Pool, timeout: float, lock: threading.RLock) -> None:
        self.pool = pool
        self.timeout = timeout
        self.lock = lock
        """The engine's lock, which a caller must hold."""
        self.infos: dict[str, WorkerInfo] = {}
        """The workers that are ready, by name."""
        self.phases: list[DriverPhase] = []
        """The phases of the run in progress."""
        self.trace = Trace()
        self.checkpoint: Checkpoint | None = None
        self.unwanted: list[tuple[str, str]] = []
        """Outputs to drop, with their holders. Any thread may add to it."""
        self.speeds = lru_cache(_MAX_REMEMBERED_SPEEDS)(lambda *work: Speeds())
        """The workers' speeds at each kind of work, so that it is cut well when it runs again."""
        self._scheduler = Scheduler()
        self._events = deque[Event]()
        self._output_names: dict[Attempt, str] = {}
        self._cancelled_at: dict[Attempt, float] = {}
        self._caches: set[str] = set()
        self._warned: set[str] = set()
        self._last_loss = ""
        self._has_waited = False

    def begin(self, trace: Trace, checkpoint: Checkpoint | None) -> None:
        """Begin a run, once there is a worker."""
        self.trace, self.checkpoint, self._warned = trace, checkpoint, set()
        self.wait_for_workers()

    def end(self, *, at_once: bool) -> None:
        """End the run: cancel its attempts and free its outputs. `at_once` stops kernels too."""
        for attempt in self._scheduler.set_goal(None):
            self._cancel(attempt, at_once=at_once)
        for phase in self.phases:
            self.release(phase)
        self.phases, self.checkpoint = [], None
        self._drop_unwanted()

    def wait_for_workers(self) -> None:
        """Wait for a worker, and the first time also a little for those that are still starting."""
        self._handle_events(0)
        self._require_workers()
        began = time.monotonic()
        while (
            not self._has_waited
            and self.pool.starting_workers
            and time.monotonic() - began < _START_GRACE_SECONDS
        ):
            self._handle_events(_POLL_SECONDS)
        self._has_waited = True
        self._require_workers()

    def workers(self) -> list[str]:
        """Return the names of the workers that are ready, waiting for one if there is none."""
        self._require_workers()
        return list(self.infos)

    def complete(self, phase: DriverPhase, advance: Callable[[int], object] | None = None) -> None:
        """Run a phase to its end, or raise the error of its earliest failed task.

        If outputs that it depends on have been lost, their tasks run again first.
        """
        scheduler = self._scheduler
        if phase not in self.phases:
            self.phases.append(phase)
        for attempt in scheduler.set_goal(phase):
            self._cancel(attempt)
        while not (current := scheduler.current_phase() or phase).is_settled:
            self._require_workers()
            if advance:
                advance(phase.progress)
            is_streaming = scheduler.has_free_workers and phase.pull_from_stream()
            for attempt in list(scheduler.assign(time.perf_counter())):
                self._start(attempt)
            self._handle_events(0 if is_streaming else _POLL_SECONDS)
        if current.error is not None:
            raise current.error

    def release(self, phase: DriverPhase) -> None:
        """Free a phase's outputs. They are made again if a loss makes them needed after all."""
        phase.version += 1
        if not phase.holds_outputs:
            return
        for holder in list(phase.done_by_holder):
            names = [phase.results[task].name for task in phase.release_outputs(holder)]
            # Any worker may have opened a checkpoint's file.
            workers = [holder] if holder and not phase.checkpoint_key else self.infos
            self.unwanted += [(worker, name) for worker in workers for name in names]

    def pieces(self, holder: str, request: FetchRequest) -> Iterator[OutputPiece]:
        """Fetch outputs to the driver, or raise `OutputMissing` once their holder is lost."""
        in_flight, requested = deque([self.pool.page(holder, request, 0)]), 1
        while in_flight:
            while not in_flight[0].done():
                self.wait([in_flight[0]], 1.0)
            if isinstance(in_flight[0].exception(), OutputMissing):
                self.pool.evict(holder, _WITHHELD)
                self._handle_events(0)
            page = in_flight.popleft().result()
            while requested < page.total_pages and len(in_flight) < _MAX_PAGES_IN_FLIGHT:
                in_flight.append(self.pool.page(holder, request, requested))
                requested += 1
            yield from page.pieces

    def wait(self, futures: list[Future[Any]], seconds: float) -> None:
        """Handle events until one of the futures is done, something else happens, or time is up."""
        for future in futures:
            future.add_done_callback(lambda _: self.pool.wake())
        self._handle_events(min(seconds, 10 * _POLL_SECONDS))

    def _require_workers(self) -> None:
        began, pool = time.monotonic(), self.pool
        while not self.infos:
            may_come = (
                pool.starting_workers or pool.awaits_nodes or (pool.is_remote and self._last_loss)
            )
            if not may_come or time.monotonic() - began > max(
                _MIN_WORKER_WAIT_SECONDS, self.timeout
            ):
                raise DeviceError(self._why_no_workers())
            self._handle_events(_POLL_SECONDS)

    def _why_no_workers(self) -> str:
        if self.pool.starting_workers:
            return "the cluster's CPUs or GPUs stay taken, perhaps by another engine"
        if self._last_loss:
            return f"every worker is lost; the last because {self._last_loss}"
        return self.pool.no_workers_reason

    def _handle_events(self, timeout: float) -> None:
        self._events += self.pool.events(0 if self._events else timeout)
        while self._events:  # if one raises, the others wait for the next job
            match self._events.popleft():
                case WorkerJoined(worker, place, info):
                    self.infos[worker] = info
                    self._scheduler.join(worker, place)
                case WorkerLost(worker, why):
                    self._worker_lost(worker, why)
                case AttemptEnded(worker, outcome) if worker in self.infos:
                    attempt = self._scheduler.workers[worker].attempt
                    assert attempt is not None
                    self._attempt_ended(attempt, outcome)
        while self.pool.warnings and self.infos:
            notices.warn(self.pool.warnings.pop(), PerformanceWarning)
        for attempt, since in list(self._cancelled_at.items()):
            if self.pool.is_remote and time.monotonic() - since > self.timeout:
                self.pool.evict(attempt.worker.name, "it did not stop when it was told to")
        if self.unwanted:
            self._drop_unwanted()

    def _drop_unwanted(self) -> None:
        """Tell the workers to drop unwanted outputs, and the caches of datasets that are gone."""
        outputs = defaultdict[str, list[str]](list)
        while self.unwanted:
            worker, name = self.unwanted.pop()
            outputs[worker].append(name)
        living = set(CachedSource.living)
        dead, self._caches = list(self._caches - living), living
        for worker in self.infos if dead else outputs:
            self.pool.forget(worker, outputs[worker], dead)

    def _start(self, attempt: Attempt) -> None:
        task, worker = attempt.task, attempt.worker.name
        phase: DriverPhase = task.phase
        is_saved = bool(self.checkpoint and phase.checkpoint_key and phase.holds_outputs)
        name = self.checkpoint.new_file() if self.checkpoint and is_saved else uuid.uuid4().hex
        try:
            request = phase.request(task, worker, name)
        except Exception as error:
            self._scheduler.fail(attempt, error)
            return
        except BaseException:
            self._scheduler.release(attempt)
            raise
        request.backoff = phase.backoff + task.failures[FailureKind.OUT_OF_MEMORY]
        request.is_saved = is_saved
        request.is_isolated = (
            phase.can_isolate_crashes and task.deaths >= retries.SUSPECT_TASK_DEATHS
        )
        self.trace.backups += attempt.is_backup
        self._output_names[attempt] = name
        self.pool.start(worker, request)

    def _cancel(self, attempt: Attempt, *, at_once: bool = False) -> None:
        if attempt not in self._output_names:  # Ctrl-C came before it could start
            self._scheduler.release(attempt)
            return
        self._trace_attempt(attempt, "cancelled")
        self._cancelled_at[attempt] = time.monotonic()
        self.pool.cancel(attempt.worker.name, self._output_names[attempt], at_once=at_once)

    def _attempt_ended(self, attempt: Attempt, outcome: TaskResult | TaskFailure) -> None:
        name, worker = self._output_names.pop(attempt), attempt.worker.name
        self._cancelled_at.pop(attempt, None)
        if isinstance(outcome, TaskFailure) and outcome.kind is FailureKind.FAULT:
            self._output_names[attempt] = name
            self.pool.evict(worker, str(outcome.error))
        elif not attempt.is_live:
            self._scheduler.release(attempt)
            self.unwanted.append((worker, name))
            Checkpoint.discard(name)
        else:
            if isinstance(outcome, TaskFailure):
                self._retry_or_fail(attempt, outcome)
            else:
                self._accept(attempt, name, outcome)
            self._relay_warnings(outcome.notices)

    def _accept(self, attempt: Attempt, name: str, result: TaskResult) -> None:
        task, worker, now = attempt.task, attempt.worker.name, time.perf_counter()
        phase: DriverPhase = task.phase
        earlier = phase.results.get(task)
        if earlier and phase.is_numbered and earlier.result.summary.count != result.summary.count:
            problem = "a lost task gave other pairs when it ran again; run the job again"
            self._scheduler.fail(attempt, DeviceError(problem))
            return
        self._trace_attempt(attempt, "done", result)
        phase.results[task] = AcceptedAttempt(name, result, now - attempt.began)
        phase.version += 1
        for rival in self._scheduler.finish(attempt, now, result.stages["compile"]):
            self._cancel(rival)
        if not earlier:
            phase.progress += task.size
        phase.trim_skips(task)
        phase.accept(task, worker, result)
        if self.checkpoint and phase.checkpoint_key:
            self.checkpoint.record(
                phase.checkpoint_key,
                task.start,
                task.stop,
                name if phase.holds_outputs else "",
                result,
            )

    def _retry_or_fail(self, attempt: Attempt, failure: TaskFailure) -> None:
        task, kind, error = attempt.task, failure.kind, failure.error
        self._trace_attempt(attempt, "failed", why=str(error).partition("\n")[0])
        task.failures[kind] += 1
        if kind is FailureKind.MISSING:
            self.pool.evict(error.args[0], _WITHHELD)
            error = DeviceError(
                f"{task.phase.describe(task)} cannot get its input from other workers"
            )
        limit, reason = _RETRIED.get(kind, (0, ""))
        if task.failures[kind] <= limit:
            self.trace.retries[reason] += 1
            self._scheduler.requeue(attempt)
            return
        if isinstance(error, TransientError):
            error.tries += 1
        error.__cause__ = failure.cause
        self._scheduler.fail(attempt, error)

    def _worker_lost(self, worker: str, why: str) -> None:
        del self.infos[worker]
        self._last_loss = why
        if attempt := self._scheduler.lose(worker):
            self._output_names.pop(attempt, None)
            self._cancelled_at.pop(attempt, None)
        if attempt and attempt.is_live:
            self._trace_attempt(attempt, "lost", why=why)
            self.trace.retries["its worker was lost"] += 1
            task = attempt.task
            if task.deaths < retries.MAX_TASK_DEATHS:
                self._scheduler.requeue(attempt)
            else:
                problem = f"{task.phase.describe(task)}: {task.deaths} workers were lost to it; "
                self._scheduler.fail(attempt, DeviceError(f"{problem}the last because {why}"))
        for phase in self.phases:
            if phase.holds_outputs:
                phase.version += 1
                phase.release_outputs(worker)

    def _trace_attempt(
        self, attempt: Attempt, outcome: str, result: TaskResult | None = None, why: str = ""
    ) -> None:
        task = attempt.task
        if result and task.was_done:
            self.trace.retries["its output was lost"] += 1
        times = attempt.began, time.perf_counter()
        bar = Bar(attempt.worker.name, task.phase.label, *times, outcome, attempt.is_backup, why)
        if result:
            bar.parts, bar.size, bar.gave = dict(result.stages), task.size, result.summary.size
            self.trace.moved_bytes += result.moved_bytes
        self.trace.bars.append(bar)

    def _relay_warnings(self, warnings: list[notices.Notice]) -> None:
        """Issue the tasks' warnings, each once, though every task may give the same."""
        for message, category, subject in warnings:
            if message not in self._warned:
                self._warned.add(message)
                notices.warn(message, category, subject)
