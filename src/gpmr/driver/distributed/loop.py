"""The loop between the scheduler and a pool of workers. It lasts as long as its engine."""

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

_TICK = 0.02
_GRACE = 10.0  # for workers that are still starting once the first is ready
_LEAST_WAIT = 60.0  # for any worker at all
_PAGES_AT_ONCE = 4
_MOST_REMEMBERED = 64
_WITHHELD = "it did not give what it held"
_RETRIED = {
    FailureKind.TRANSIENT: (retries.MAX_TASK_READ_RETRIES, "a read failed"),
    FailureKind.OUT_OF_MEMORY: (retries.MAX_TASK_BACKOFFS, "memory ran out"),
    FailureKind.MISSING: (retries.MAX_TASK_INPUT_LOSSES, "an input was lost"),
}
"""The failures after which a task runs again: how often, and the reason that the report gives."""


class Driver:
    def __init__(self, pool: Pool, timeout: float, lock: threading.RLock) -> None:
        self.pool = pool
        self.timeout = timeout
        self.lock = lock
        """Whoever calls it holds this."""
        self.infos: dict[str, WorkerInfo] = {}
        self.stages: list[DriverPhase] = []
        """Those of the run in progress."""
        self.trace = Trace()
        self.checkpoint: Checkpoint | None = None
        self.unwanted: list[tuple[str, str]] = []
        """Outputs to drop, with their holders. Any thread may add to it."""
        self.speeds = lru_cache(_MOST_REMEMBERED)(lambda *work: Speeds())
        """So that work which has run before is cut well from its first task on."""
        self._scheduler = Scheduler()
        self._events = deque[Event]()
        self._outputs: dict[Attempt, str] = {}
        self._cancelled: dict[Attempt, float] = {}
        self._caches: set[str] = set()
        self._said: set[str] = set()
        self._last_loss = ""
        self._has_waited = False

    def begin(self, trace: Trace, checkpoint: Checkpoint | None) -> None:
        self.trace, self.checkpoint, self._said = trace, checkpoint, set()
        self.muster()

    def end(self, *, at_once: bool) -> None:
        for attempt in self._scheduler.set_goal(None):
            self._cancel(attempt, at_once=at_once)
        for stage in self.stages:
            self.release(stage)
        self.stages, self.checkpoint = [], None
        self._tidy()

    def muster(self) -> None:
        """Waits for a worker, and the first time a little for the others."""
        self._pump(0)
        self._require_workers()
        began = time.monotonic()
        while (
            not self._has_waited
            and self.pool.starting_workers
            and time.monotonic() - began < _GRACE
        ):
            self._pump(_TICK)
        self._has_waited = True
        self._require_workers()

    def workers(self) -> list[str]:
        self._require_workers()
        return list(self.infos)

    def complete(self, stage: DriverPhase, advance: Callable[[int], object] | None = None) -> None:
        """And first those that it needs, if any of their outputs have been lost."""
        scheduler = self._scheduler
        if stage not in self.stages:
            self.stages.append(stage)
        for attempt in scheduler.set_goal(stage):
            self._cancel(attempt)
        while not (front := scheduler.current_phase() or stage).is_settled:
            self._require_workers()
            if advance:
                advance(stage.progress)
            is_hungry = scheduler.has_free_workers and stage.feed()
            for attempt in list(scheduler.assign(time.perf_counter())):
                self._start(attempt)
            self._pump(0 if is_hungry else _TICK)
        if front.error is not None:
            raise front.error

    def release(self, stage: DriverPhase) -> None:
        """Frees its outputs. They are made again if a loss makes them needed after all."""
        stage.version += 1
        if not stage.holds:
            return
        for holder in list(stage.done_by_holder):
            names = [stage.results[task].name for task in stage.let_go(holder)]
            # Any worker may have opened a checkpoint's file.
            workers = [holder] if holder and not stage.key else self.infos
            self.unwanted += [(worker, name) for worker in workers for name in names]

    def pieces(self, holder: str, request: FetchRequest) -> Iterator[OutputPiece]:
        """For the driver itself. It raises `OutputMissing` once the holder is known to be lost."""
        coming, asked = deque([self.pool.page(holder, request, 0)]), 1
        while coming:
            while not coming[0].done():
                self.wait([coming[0]], 1.0)
            if isinstance(coming[0].exception(), OutputMissing):
                self.pool.evict(holder, _WITHHELD)
                self._pump(0)
            page = coming.popleft().result()
            while asked < page.total_pages and len(coming) < _PAGES_AT_ONCE:
                coming.append(self.pool.page(holder, request, asked))
                asked += 1
            yield from page.pieces

    def wait(self, futures: list[Future[Any]], seconds: float) -> None:
        """Until one is done, or something else happens."""
        for future in futures:
            future.add_done_callback(lambda _: self.pool.wake())
        self._pump(min(seconds, 10 * _TICK))

    def _require_workers(self) -> None:
        began, pool = time.monotonic(), self.pool
        while not self.infos:
            may_come = (
                pool.starting_workers or pool.awaits_nodes or (pool.is_remote and self._last_loss)
            )
            if not may_come or time.monotonic() - began > max(_LEAST_WAIT, self.timeout):
                raise DeviceError(self._why_no_workers())
            self._pump(_TICK)

    def _why_no_workers(self) -> str:
        if self.pool.starting_workers:
            return "the cluster's CPUs or GPUs stay taken, perhaps by another engine"
        if self._last_loss:
            return f"every worker is lost; the last because {self._last_loss}"
        return self.pool.no_workers_reason

    def _pump(self, timeout: float) -> None:
        self._events += self.pool.events(0 if self._events else timeout)
        while self._events:  # if one raises, the others wait for the next job
            match self._events.popleft():
                case WorkerJoined(worker, place, info):
                    self.infos[worker] = info
                    self._scheduler.join(worker, place)
                case WorkerLost(worker, why):
                    self._lose(worker, why)
                case AttemptEnded(worker, outcome) if worker in self.infos:
                    attempt = self._scheduler.workers[worker].attempt
                    assert attempt is not None
                    self._answered(attempt, outcome)
        while self.pool.warnings and self.infos:
            notices.warn(self.pool.warnings.pop(), PerformanceWarning)
        for attempt, since in list(self._cancelled.items()):
            if self.pool.is_remote and time.monotonic() - since > self.timeout:
                self.pool.evict(attempt.worker.name, "it did not stop when it was told to")
        if self.unwanted:
            self._tidy()

    def _tidy(self) -> None:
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
        stage: DriverPhase = task.phase
        is_saved = bool(self.checkpoint and stage.key and stage.holds)
        name = self.checkpoint.new_file() if self.checkpoint and is_saved else uuid.uuid4().hex
        try:
            order = stage.order(task, worker, name)
        except Exception as error:
            self._scheduler.fail(attempt, error)
            return
        except BaseException:
            self._scheduler.release(attempt)
            raise
        order.backoff = stage.backoff + task.failures[FailureKind.OUT_OF_MEMORY]
        order.is_saved, order.is_isolated = (
            is_saved,
            stage.isolates and task.deaths >= retries.SUSPECT_TASK_DEATHS,
        )
        self.trace.backups += attempt.is_backup
        self._outputs[attempt] = name
        self.pool.start(worker, order)

    def _cancel(self, attempt: Attempt, *, at_once: bool = False) -> None:
        if attempt not in self._outputs:  # Ctrl-C came before it could start
            self._scheduler.release(attempt)
            return
        self._note(attempt, "cancelled")
        self._cancelled[attempt] = time.monotonic()
        self.pool.cancel(attempt.worker.name, self._outputs[attempt], at_once=at_once)

    def _answered(self, attempt: Attempt, outcome: TaskResult | TaskFailure) -> None:
        name, worker = self._outputs.pop(attempt), attempt.worker.name
        self._cancelled.pop(attempt, None)
        if isinstance(outcome, TaskFailure) and outcome.kind is FailureKind.FAULT:
            self._outputs[attempt] = name
            self.pool.evict(worker, str(outcome.error))
        elif not attempt.is_live:
            self._scheduler.release(attempt)
            self.unwanted.append((worker, name))
            Checkpoint.discard(name)
        else:
            if isinstance(outcome, TaskFailure):
                self._failed(attempt, outcome)
            else:
                self._accept(attempt, name, outcome)
            self._relay(outcome.notices)

    def _accept(self, attempt: Attempt, name: str, receipt: TaskResult) -> None:
        task, worker, now = attempt.task, attempt.worker.name, time.perf_counter()
        stage: DriverPhase = task.phase
        earlier = stage.results.get(task)
        if earlier and stage.is_numbered and earlier.receipt.summary.count != receipt.summary.count:
            problem = "a lost task gave other pairs when it ran again; run the job again"
            self._scheduler.fail(attempt, DeviceError(problem))
            return
        self._note(attempt, "done", receipt)
        stage.results[task] = AcceptedAttempt(name, receipt, now - attempt.began)
        stage.version += 1
        for rival in self._scheduler.finish(attempt, now, receipt.stages["compile"]):
            self._cancel(rival)
        if not earlier:
            stage.progress += task.size
        stage.trim_skips(task)
        stage.accept(task, worker, receipt)
        if self.checkpoint and stage.key:
            self.checkpoint.record(
                stage.key, task.start, task.stop, name if stage.holds else "", receipt
            )

    def _failed(self, attempt: Attempt, failure: TaskFailure) -> None:
        task, kind, error = attempt.task, failure.kind, failure.error
        self._note(attempt, "failed", why=str(error).partition("\n")[0])
        task.failures[kind] += 1
        if kind is FailureKind.MISSING:
            self.pool.evict(error.args[0], _WITHHELD)
            error = DeviceError(f"{task.phase.where(task)} cannot get its input from other workers")
        limit, reason = _RETRIED.get(kind, (0, ""))
        if task.failures[kind] <= limit:
            self.trace.retries[reason] += 1
            self._scheduler.requeue(attempt)
            return
        if isinstance(error, TransientError):
            error.tries += 1
        error.__cause__ = failure.cause
        self._scheduler.fail(attempt, error)

    def _lose(self, worker: str, why: str) -> None:
        del self.infos[worker]
        self._last_loss = why
        if attempt := self._scheduler.lose(worker):
            self._outputs.pop(attempt, None)
            self._cancelled.pop(attempt, None)
        if attempt and attempt.is_live:
            self._note(attempt, "lost", why=why)
            self.trace.retries["its worker was lost"] += 1
            task = attempt.task
            if task.deaths < retries.MAX_TASK_DEATHS:
                self._scheduler.requeue(attempt)
            else:
                problem = f"{task.phase.where(task)}: {task.deaths} workers were lost to it; "
                self._scheduler.fail(attempt, DeviceError(f"{problem}the last because {why}"))
        for stage in self.stages:
            if stage.holds:
                stage.version += 1
                stage.let_go(worker)

    def _note(
        self, attempt: Attempt, outcome: str, receipt: TaskResult | None = None, why: str = ""
    ) -> None:
        task = attempt.task
        if receipt and task.was_done:
            self.trace.retries["its output was lost"] += 1
        times = attempt.began, time.perf_counter()
        bar = Bar(attempt.worker.name, task.phase.kind, *times, outcome, attempt.is_backup, why)
        if receipt:
            bar.parts, bar.size, bar.gave = dict(receipt.stages), task.size, receipt.summary.size
            self.trace.moved_bytes += receipt.moved_bytes
        self.trace.bars.append(bar)

    def _relay(self, said: list[notices.Notice]) -> None:
        """Each once, though every task says it. One file speaks for those like it."""
        for message, category, subject in said:
            if message not in self._said:
                self._said.add(message)
                notices.warn(message, category, subject)
