"""The Python device: worker processes that run the plain loop."""

from __future__ import annotations

import pickle
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import lru_cache, partial
from itertools import count
from typing import Any, NamedTuple

from gpmr.devices import base, interpreter, machine, pickling, watching
from gpmr.devices.interpreter import Output
from gpmr.devices.space import HOST
from gpmr.devices.watching import Watch
from gpmr.io import remote
from gpmr.model import notices, pickles, sources
from gpmr.model.errors import Error
from gpmr.model.partial import Failed, Partial, Tally
from gpmr.model.plan import NotPlain, Step

_IDLE_SECONDS = 60
_CHUNK = 4 << 20  # one thread merges all chunks' keys, so few chunks are better
_SWELL = 8  # of pairs, as Python objects


class PythonDevice(base.Device):
    name = "python"
    space = HOST

    def __init__(self, max_workers: int | None) -> None:
        self.lanes = min(machine.cores(), max_workers or machine.cores())
        self._pool: Any = None

    def allowance(self, memory: int, device_memory: int | None) -> base.Allowance:
        return base.Allowance.on_host(memory, self.lanes, _CHUNK, _SWELL)

    def pool(self) -> Any:
        if self._pool is None:
            self._pool = _new_pool(self.lanes)
        return self._pool

    def forget(self, broken: Any) -> None:
        if self._pool is broken:
            self._pool = None

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.shutdown(wait=True, kill_workers=True)


class Session:
    """One job's use of the workers."""

    def __init__(self, device: PythonDevice) -> None:
        self._device = device
        self._steps: dict[Step, bytes] = {}
        self._running = 0
        self._lone: set[Any] = set()
        self._cancelled = False
        self._lock = threading.Lock()

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            if self._running:
                self._device.close()
            for pool in self._lone:
                pool.shutdown(wait=True, kill_workers=True)

    def fold(self, step: Step, split: sources.Split) -> Partial:
        outcome: Partial = next(self._run(interpreter.fold, step, [split]))
        outcome.restore_keys()
        return outcome

    def emit(self, step: Step, splits: list[Any]) -> Iterator[Emitted]:
        """The splits run at the same time."""
        return self._run(_emit, step, splits)

    def _run(self, work: Callable[..., Any], step: Step, splits: list[Any]) -> Iterator[Any]:
        from loky import BrokenProcessPool

        parcels = list(map(_parcel, splits))
        with self._lock:
            self._check()
            if step not in self._steps:
                self._steps[step] = _pickled(step)
            self._running += len(parcels)
            pool, call = self._device.pool(), partial(_work, work, self._steps[step])
            futures = [_submitted(pool, call, parcel) for parcel in parcels]
        for parcel, future in zip(parcels, futures, strict=True):
            try:
                outcome = _received(future)
            except BrokenProcessPool:
                with self._lock:
                    self._device.forget(pool)
                outcome = self._alone(partial(call, parcel))
            with self._lock:
                self._running -= 1
            if isinstance(outcome, Exception):
                raise outcome
            yield outcome

    def _alone(self, call: Callable[[Watch], Any]) -> Any:
        """One death takes the whole pool, so each of its splits gets a process of its own."""
        from loky import BrokenProcessPool

        with watching.watched() as watch:
            for retries in count(1):
                with self._lock:
                    self._check()
                    self._lone.add(pool := _new_pool(1))
                try:
                    outcome = _received(_submitted(pool, call, watch))
                except BrokenProcessPool:
                    watch.note_death()
                    continue
                finally:
                    with self._lock:
                        self._lone.discard(pool)
                    pool.shutdown(wait=False)
                if not isinstance(outcome, Exception):
                    outcome.tally.retries += retries
                return outcome

    def _check(self) -> None:
        if self._cancelled:
            raise base.Cancelled


class Emitted(NamedTuple):
    outputs: list[Output]
    tally: Tally


def _new_pool(size: int) -> Any:
    import loky

    return loky.ProcessPoolExecutor(size, timeout=_IDLE_SECONDS, initializer=_start)


def _submitted(pool: Any, call: Callable[..., Any], argument: Any) -> Future[Any]:
    from loky import BrokenProcessPool

    try:
        future: Future[Any] = pool.submit(call, argument)
    except BrokenProcessPool as error:
        (future := Future()).set_exception(error)
    return future


def _received(future: Future[Any]) -> Any:
    outcome, said = pickle.loads(future.result())
    for notice in said:
        notices.warn(*notice)
    return outcome


def _parcel(split: sources.Split) -> bytes:
    if remote.borrowed and any(map(remote.borrowed.__contains__, split.files())):
        make, arguments = sources.sent_loaded(split)
        split = make(*arguments)
    return pickling.dumps(split, [], "the records")


def _pickled(step: Step) -> bytes:
    return pickling.dumps(step, [step.mapper], step.name)


def _start() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    notices.hold()


_unpickled = lru_cache(maxsize=1)(pickle.loads)


def _work(
    work: Callable[..., Any], pickled: bytes, parcel: bytes, watch: Watch | None = None
) -> bytes:
    """A job's own errors are returned, and so leave the workers standing."""
    try:
        step, chunk = _unpickled(pickled), pickle.loads(parcel).load(sources.allocate)
        outcome = work(*watch.over(step, chunk)) if watch else work(step, chunk)
    except Failed as failed:
        failed.failure.cause = pickling.sendable(failed.failure.cause)
        outcome = failed
    except (Error, NotPlain) as error:
        outcome = error
    return pickles.dumps((outcome, notices.taken()))


def _emit(step: Step, chunk: sources.Chunk) -> Emitted:
    tally = Tally()
    return Emitted(list(interpreter.emit(step, chunk, None, tally)), tally)
