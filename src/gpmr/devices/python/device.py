"""The Python device: worker processes that run the plain loop."""

from __future__ import annotations

import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, NamedTuple
from weakref import WeakSet

from gpmr.closures import logs, process, run_state, snapshot
from gpmr.closures.replica import NotRestored, Snapshot
from gpmr.devices.base.device import Cancelled, Device, MemoryBudget
from gpmr.devices.memory import machine
from gpmr.devices.memory.host import HOST
from gpmr.devices.python import (
    crash_finder,
    debuggers,
    interpreter,
    ordered_worker,
    pickling,
    processes,
)
from gpmr.devices.python.crash_finder import CrashWatch
from gpmr.devices.python.interpreter import LoopOutput
from gpmr.devices.python.ordered_worker import OrderedUdf, OrderedWorker
from gpmr.devices.python.worker_folds import Folded
from gpmr.io.fs import remote
from gpmr.model import pickles, sources
from gpmr.model.errors import Error, UsageError
from gpmr.model.intrinsics import CounterFound
from gpmr.model.outcomes.failures import RecordFailed
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.model.plan import NotPlain, Udf
from gpmr.model.support import notices

_CHUNK_BYTES = 4 << 20  # each chunk's keys are pickled and merged, so few large chunks are better
_OBJECT_EXPANSION = 8  # how many times larger pairs are as Python objects

_devices: WeakSet[PythonDevice] = WeakSet()


class PythonDevice(Device):
    """A pool of worker processes, one for each lane, kept between jobs."""

    name = "python"
    space = HOST

    def __init__(self, max_workers: int | None) -> None:
        self.lanes = min(machine.cores(), max_workers or machine.cores())
        self._pool: Any = None
        self._variables: dict[str, str] = {}
        _devices.add(self)

    def memory_budget(self, memory: int, device_memory: int | None) -> MemoryBudget:
        return MemoryBudget.on_host(memory, self.lanes, _CHUNK_BYTES, _OBJECT_EXPANSION)

    @property
    def session(self) -> type[PythonSession]:
        """The class of a job's use of this device."""
        return PythonSession

    def pool(self) -> Any:
        """Return the pool, started anew if the workers' start-up variables have changed."""
        if (variables := process.startup_variables()) != self._variables:
            self.close()
        if self._pool is None:
            self._pool, self._variables = processes.new_pool(self.lanes), variables
        return self._pool

    def forget(self, broken: Any) -> None:
        """Drop a broken pool, unless another lane has already replaced it."""
        if self._pool is broken:
            self._pool = None

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.shutdown(wait=True, kill_workers=True)


def _disown_workers() -> None:
    """Drop the pools in a forked child: their workers are the parent's, and their threads gone."""
    for device in _devices:
        device._pool = None


os.register_at_fork(after_in_child=_disown_workers)


class PythonSession:
    """One job's use of the Python device's workers."""

    def __init__(
        self,
        device: PythonDevice,
        wait_for_earlier: Callable[[], None],
        call_on_main_thread: Callable[[Callable[[], Any]], Any],
    ) -> None:
        """Take the device, and the two methods of the job's `Executor` that ordered work needs."""
        self._device = device
        self._wait_for_earlier = wait_for_earlier
        self._call_on_main_thread = call_on_main_thread
        self._ordered = ordered_worker.current.get()
        self._in_order: dict[Udf, bool] = {}
        self._udfs: dict[Udf, Snapshot] = {}
        self._running = 0
        self._isolated_pools: set[Any] = set()
        self._cancelled = False
        self._lock = threading.Lock()

    def cancel(self) -> None:
        """Kill the workers that run this job's splits, and refuse any more."""
        with self._lock:
            self._cancelled = True
            if self._running:
                self._device.close()
            for pool in self._isolated_pools:
                pool.shutdown(wait=True, kill_workers=True)
        self.abandon()

    def abandon(self) -> None:
        """Drop the state that this job's functions have built up, since the job has failed."""
        with self._lock:
            if self._ordered:
                self._ordered.abandon(self)

    def is_in_order(self, udf: Udf) -> bool:
        """Return whether a function keeps state, and so runs in one worker in input order."""
        if self._ordered and udf not in self._in_order:
            self._in_order[udf] = self._ordered.takes(udf)
        return self._in_order.get(udf, False)

    def needs_worker(self, udf: Udf) -> bool:
        """Return whether a function might emit other pairs in this process than in a worker."""
        return run_state.current.get().uses_hash or self.is_in_order(udf)

    def fold(self, work: Callable[..., Folded], udf: Udf, split: sources.Split) -> Folded:
        """Call a function of `worker_folds` on a split in a worker, and return its states."""
        outcome: Folded = next(self._run(work, udf, [split]))
        outcome.result.restore_keys()
        return outcome

    def emit(self, udf: Udf, splits: list[Any]) -> Iterator[Emitted]:
        """Map the splits in workers, all at once, and yield each one's pairs in order."""
        return self._run(emit_all, udf, splits)

    def pickled_with(self, udf: Udf, chunk: sources.Chunk) -> bytes | None:
        """Return a chunk for `run_each`, or None if it or the function cannot be sent."""
        try:
            with self._lock:
                self._snapshot(udf)
            return pickling.dumps(sources.PreloadedSplit(chunk, 1))
        except UsageError:
            return None

    def run_each(self, udf: Udf, chunk: bytes, works: list[Callable[..., Any]]) -> Iterator[Any]:
        """Call each `work(udf, chunk)` in a worker, all at once, and yield the results in order."""
        return self._run_pickled(udf, [(work, chunk) for work in works])

    def _snapshot(self, udf: Udf) -> Snapshot:
        if udf not in self._udfs:
            self._udfs[udf] = _snapshot(udf)
        return self._udfs[udf]

    def _run(self, work: Callable[..., Any], udf: Udf, splits: list[Any]) -> Iterator[Any]:
        """Yield the result of `work(udf, chunk)` for each split."""
        if self.is_in_order(udf):
            return (self._run_in_order(work, udf, split) for split in splits)
        return self._run_pickled(udf, [(work, _pickle_split(split)) for split in splits])

    def _run_pickled(
        self, udf: Udf, calls: list[tuple[Callable[..., Any], bytes]]
    ) -> Iterator[Any]:
        """Yield the result of each function on its pickled split.

        A brief snapshot is sent first, and the whole one only to a worker that lacks it.
        """
        from loky import BrokenProcessPool

        with self._lock:
            self._check_cancelled()
            pool, whole = self._device.pool(), self._snapshot(udf)
            self._running += len(calls)
            brief = whole.without_large_data()
            futures = [
                _submit(pool, partial(_run_in_worker, work, brief), split) for work, split in calls
            ]
        for (work, pickled_split), future in zip(calls, futures, strict=True):
            call = partial(_run_in_worker, work, whole)
            try:
                if isinstance(outcome := _receive(future), NotRestored):
                    with self._lock:
                        self._check_cancelled()
                        future = _submit(pool, call, pickled_split)
                    outcome = _receive(future)
            except BrokenProcessPool:
                with self._lock:
                    self._device.forget(pool)
                outcome = self._run_isolated(partial(call, pickled_split))
            with self._lock:
                self._running -= 1
            yield _unless_error(outcome)

    def _run_in_order(self, work: Callable[..., Any], udf: Udf, split: Any) -> Any:
        """Run a split after all earlier ones, in the ordered worker or else in this process."""
        from loky import BrokenProcessPool

        assert self._ordered is not None
        self._wait_for_earlier()
        with self._lock:
            self._check_cancelled()
            started = self._ordered.start(self, udf)
        if started is None:
            (chunk := split.load(sources.allocate)).prepare_records()
            return self._call_on_main_thread(partial(work, udf, chunk))
        pool, sent = started
        try:
            future = _submit(pool, partial(_run_in_worker, work, sent), _pickle_split(split))
            return _unless_error(_receive(future))
        except BrokenProcessPool:
            raise OrderedWorker.loss() from None

    def _run_isolated(self, call: Callable[[CrashWatch], Any]) -> Any:
        """Run a split in a process of its own, again after each death, to find the fatal record.

        One death breaks the whole pool, so every split that was in it comes here.
        """
        from loky import BrokenProcessPool

        with crash_finder.watched() as watch:
            for retries in count(1):
                with self._lock:
                    self._check_cancelled()
                    self._isolated_pools.add(pool := processes.new_pool(1))
                try:
                    outcome = _receive(_submit(pool, call, watch))
                except BrokenProcessPool:
                    watch.record_death()
                    continue
                finally:
                    with self._lock:
                        self._isolated_pools.discard(pool)
                    pool.shutdown(wait=False)
                if not isinstance(outcome, Exception):
                    outcome.metrics.retries += retries
                return outcome

    def _check_cancelled(self) -> None:
        if self._cancelled:
            raise Cancelled


class Emitted(NamedTuple):
    """One split's pairs and metrics, from a worker."""

    outputs: list[LoopOutput]
    metrics: TaskMetrics


def _submit(pool: Any, call: Callable[..., Any], argument: Any) -> Future[Any]:
    """Submit a call. If the pool is already broken, the future holds that error."""
    from loky import BrokenProcessPool

    try:
        future: Future[Any] = pool.submit(call, argument)
    except BrokenProcessPool as error:
        (future := Future()).set_exception(error)
    return future


def _receive(future: Future[Any]) -> Any:
    """Wait for a worker's outcome, and repeat its log records and warnings in this process."""
    outcome, warnings, logged = pickle.loads(future.result())
    logs.replay(logged)
    for notice in warnings:
        notices.warn(*notice)
    return outcome


def _unless_error(outcome: Any) -> Any:
    """Return a worker's outcome, or raise it if it is an exception."""
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _pickle_split(split: sources.Split) -> bytes:
    """Return a split's pickle, loaded if only this process has the means to read its files."""
    if any(path in remote.peer_files or remote.is_url(path) for path in split.files()):
        split = sources.PreloadedSplit(split.load(sources.allocate), split.size)
    return pickling.dumps(split)


def _snapshot(udf: Udf) -> Snapshot:
    """Return a function's snapshot. All the tasks of a run share that of a user's function."""
    run = run_state.current.get()
    if udf.label is not None:  # gpmr's own functions are made anew for each task
        return snapshot.take(udf, run, run.process, udf.name)
    if udf.key not in run.snapshots:
        run.snapshots.setdefault(udf.key, (snapshot.take(udf, run, run.process, udf.name), udf))
    found: Snapshot = run.snapshots[udf.key][0]  # the stored UDF keeps its ids unique
    return found


def _run_in_worker(
    work: Callable[..., Any],
    sent: Snapshot | OrderedUdf,
    pickled_split: bytes,
    watch: CrashWatch | None = None,
) -> bytes:
    """Load and map a split, and return the pickled outcome, warnings and log records.

    A job's own errors are returned as the outcome, so that the pool survives them.
    """
    try:
        udf, chunk = sent.restore(), pickle.loads(pickled_split).load(sources.allocate)
        outcome = work(*watch.over(udf, chunk)) if watch else work(udf, chunk)
    except RecordFailed as failed:
        failed.failure.cause = pickling.sendable(failed.failure.cause)
        outcome = debuggers.NeedsInline() if debuggers.is_quit(failed.failure.cause) else failed
    except (Error, CounterFound, NotPlain, NotRestored) as error:
        outcome = error
    for stream in filter(None, [sys.stdout, sys.stderr]):  # a worker is killed, and never exits
        with suppress(OSError, ValueError):
            stream.flush()
    return pickles.dumps((outcome, notices.drain(), logs.drain()))


def emit_all(
    udf: Udf, chunk: sources.Chunk, positions: list[int] | None = None, *, lists_skips: bool = True
) -> Emitted:
    """Return the pairs of all of a chunk's records, or of those at `positions`."""
    metrics = TaskMetrics()
    outputs = interpreter.emit(udf, chunk, positions, metrics, lists_skips=lists_skips)
    return Emitted(list(outputs), metrics)
