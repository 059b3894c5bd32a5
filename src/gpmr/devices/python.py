"""The Python device: worker processes that run the plain loop."""

from __future__ import annotations

import io
import marshal
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

from gpmr.compiler import purity
from gpmr.devices import base, interpreter, machine
from gpmr.devices.interpreter import Output
from gpmr.devices.space import HOST
from gpmr.model import sources
from gpmr.model.errors import DeviceError, Error, UsageError
from gpmr.model.partial import Failed, Partial, Tally
from gpmr.model.plan import NotPlain, Step

_IDLE_SECONDS = 60
_SWELL = 8  # of pairs, as Python objects
_registry = threading.Lock()  # cloudpickle's list of modules to pickle by value is global


class PythonDevice(base.Device):
    name = "python"
    space = HOST

    def __init__(self, max_workers: int | None) -> None:
        self.lanes = min(machine.cores(), max_workers or machine.cores())
        self._pool: Any = None

    def allowance(self, memory: int, device_memory: int | None) -> base.Allowance:
        return base.Allowance.on_host(memory, self.lanes, 1 << 20, _SWELL)

    def pool(self) -> Any:
        import loky

        if self._pool is None:
            self._pool = loky.ProcessPoolExecutor(
                self.lanes, timeout=_IDLE_SECONDS, initializer=_ignore_interrupts
            )
        return self._pool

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
        self._cancelled = False
        self._lock = threading.Lock()

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            if self._running:
                self._device.close()

    def fold(self, step: Step, split: sources.Split) -> Partial:
        outcome: Partial = next(self._run(interpreter.fold, step, [split]))
        outcome.restore_keys()
        return outcome

    def emit(self, step: Step, splits: list[Any]) -> Iterator[tuple[list[Output], Tally]]:
        """The splits run at the same time."""
        return self._run(_emit, step, splits)

    def _run(self, work: Callable[..., Any], step: Step, splits: list[Any]) -> Iterator[Any]:
        import cloudpickle
        from loky import BrokenProcessPool

        try:
            parcels = list(map(cloudpickle.dumps, splits))
        except (TypeError, pickle.PicklingError) as error:
            raise UsageError(f"cannot send the records to a worker process: {error}") from error
        try:
            with self._lock:
                if self._cancelled:
                    raise base.Cancelled
                if step not in self._steps:
                    self._steps[step] = _pickled(step)
                self._running += len(parcels)
                submit = self._device.pool().submit
                futures = [submit(_work, work, self._steps[step], parcel) for parcel in parcels]
            for future in futures:
                outcome = future.result()
                with self._lock:
                    self._running -= 1
                if isinstance(outcome, Exception):
                    raise outcome
                yield outcome
        except BrokenProcessPool as error:
            raise DeviceError("a Python worker died; it may have run out of memory") from error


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
                f"cannot send {step.name} to a worker process: {error}. "
                "Create that object inside the function"
            ) from error
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


_unpickled = lru_cache(maxsize=1)(pickle.loads)


def _work(work: Callable[..., Any], step: bytes, parcel: bytes) -> Any:
    """A job's own errors are returned, and so leave the workers standing."""
    try:
        return work(_unpickled(step), pickle.loads(parcel).load(sources.allocate))
    except Failed as failed:
        failed.failure.cause = _sendable(failed.failure.cause)
        return failed
    except (Error, NotPlain) as error:
        return error


def _emit(step: Step, chunk: sources.Chunk) -> tuple[list[Output], Tally]:
    tally = Tally()
    return list(interpreter.emit(step, chunk, None, tally)), tally


def _sendable(error: BaseException) -> BaseException:
    """An exception whose constructor takes more than its message cannot be unpickled."""
    import cloudpickle

    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        return Error(f"{type(error).__name__}: {error}")
    return error
