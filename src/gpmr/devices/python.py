"""The Python device: worker processes that run the plain loop."""

from __future__ import annotations

import io
import marshal
import pickle
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType
from typing import Any

from gpmr.compiler import purity
from gpmr.compiler.program import Program
from gpmr.devices import base
from gpmr.devices.interpreter import interpret
from gpmr.model import sources
from gpmr.model.blocks import Failure, Partial
from gpmr.model.errors import DeviceError, Error, UsageError
from gpmr.model.plan import Step, name_of

_IDLE_SECONDS = 60
_registry = threading.Lock()  # cloudpickle's list of modules to pickle by value is global


class PythonDevice(base.Device):
    name = "python"
    chunk_size = 1 << 20

    def __init__(self, max_workers: int | None) -> None:
        self.lanes = min(base.cores(), max_workers or base.cores())
        self._pool: Any = None

    def open(self, step: Step, program: Program | None) -> base.Session:
        import loky

        if self._pool is None:
            self._pool = loky.ProcessPoolExecutor(
                self.lanes, timeout=_IDLE_SECONDS, initializer=_ignore_interrupts
            )
        return _Session(self, self._pool, _pickled(step))

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.shutdown(wait=True, kill_workers=True)


class _Session(base.Session):
    def __init__(self, device: PythonDevice, pool: Any, step: bytes) -> None:
        self._device = device
        self._pool = pool
        self._step = step
        self._running = 0
        self._cancelled = False
        self._lock = threading.Lock()

    @contextmanager
    def lane(self) -> Iterator[base.Lane]:
        yield self._map

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            if self._running:
                self._device.close()

    def collect(self) -> Partial:
        return Partial()

    def _map(self, split: sources.Split) -> base.Outcome:
        import cloudpickle
        from loky import BrokenProcessPool

        try:
            parcel = cloudpickle.dumps(split)
        except (TypeError, pickle.PicklingError) as error:
            raise UsageError(f"cannot send the records to a worker process: {error}") from error
        try:
            with self._lock:
                if self._cancelled:
                    raise base.Cancelled
                self._running += 1
                future = self._pool.submit(_work, self._step, parcel)
            outcome: base.Outcome = future.result()
        except BrokenProcessPool as error:
            raise DeviceError("a Python worker died; it may have run out of memory") from error
        self._finished()
        if isinstance(outcome, Partial):
            outcome.restore_keys()
        return outcome

    def _finished(self) -> None:
        with self._lock:
            self._running -= 1


def _pickled(step: Step) -> bytes:
    """The user's modules go by value, so that workers see their globals as they are now."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, thing: Any) -> Any:
            if isinstance(thing, CodeType):  # cloudpickle drops the file name that tracebacks need
                return marshal.loads, (marshal.dumps(thing),)
            return super().reducer_override(thing)

    functions = [f for f, _ in purity.own_functions(step.mapper) if not purity.is_library(f)]
    names = {f.__module__ for f in functions} & sys.modules.keys()
    with _registry:
        modules = [sys.modules[n] for n in names - cloudpickle.list_registry_pickle_by_value()]
        try:
            for module in modules:
                cloudpickle.register_pickle_by_value(module)
            Pickler(stream := io.BytesIO()).dump(step)
            return stream.getvalue()
        except (TypeError, pickle.PicklingError) as error:
            raise UsageError(
                f"cannot send {name_of(step.mapper)} to a worker process: {error}. "
                "Create that object inside the function"
            ) from error
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


_unpickled = lru_cache(maxsize=1)(pickle.loads)


def _work(step: bytes, parcel: bytes) -> Partial | Failure:
    outcome = interpret(_unpickled(step), pickle.loads(parcel).load(sources.allocate))
    if isinstance(outcome, Failure):
        outcome.cause = _sendable(outcome.cause)
    return outcome


def _sendable(error: BaseException) -> BaseException:
    """An exception whose constructor takes more than its message cannot be unpickled."""
    import cloudpickle

    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        return Error(f"{type(error).__name__}: {error}")
    return error
