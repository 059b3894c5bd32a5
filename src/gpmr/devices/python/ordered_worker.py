"""The one Python worker in which functions that keep state run, one chunk after another."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, lru_cache
from typing import Any

from gpmr.closures import run_state, snapshot
from gpmr.closures.process import ProcessState
from gpmr.closures.replica import Snapshot
from gpmr.closures.walk import Closure
from gpmr.devices.python import processes
from gpmr.model import pickles
from gpmr.model.errors import DeviceError, UsageError
from gpmr.model.plan import Udf
from gpmr.model.support.frozen import frozen

current: ContextVar[OrderedWorker | None] = ContextVar("ordered worker", default=None)
"""The ordered worker of the run that this thread works for, if that run needs one."""

_functions: list[Any] = []  # in the worker: its copies of the functions


class OrderedWorker:
    """One run's process for the functions that keep state.

    They share one copy of that state, as it was when the run began.
    """

    def __init__(self, functions: list[Any]) -> None:
        self._functions = functions
        self._pool: Any = None
        self._udfs: dict[Udf, bytes] = {}
        self._users: set[object] = set()
        self._is_lost = False

    def takes(self, udf: Udf) -> bool:
        """Return whether a UDF calls any of these functions."""
        found = Closure([udf.mapper, udf.reducer], run_state.current.get().reader.packages)
        codes = {function.__code__ for function in found.functions}
        return any(f in found or getattr(f, "__code__", None) in codes for f in self._functions)

    def start(self, user: object, udf: Udf) -> tuple[Any, OrderedUdf] | None:
        """Return the process's pool and what to send it, for the session `user`.

        Return None if no process can take the state. The UDF must then run in this process, on the
        caller's own objects.
        """
        if self._is_lost:
            raise self.loss()
        self._users.add(user)
        if self._snapshot is None:
            return None
        if is_new := self._pool is None:
            self._pool = processes.new_pool(1, persistent=True)
        if udf not in self._udfs:
            self._udfs[udf] = self._pickled(udf)
        return self._pool, OrderedUdf(self._snapshot if is_new else None, self._udfs[udf])

    def _pickled(self, udf: Udf) -> bytes:
        """Return a UDF's pickle, which refers to the worker's copies of the functions."""

        def reduce(obj: Any) -> Any:
            return (_function, (places[id(obj)],)) if id(obj) in places else NotImplemented

        places = {id(function): at for at, function in enumerate(self._functions)}
        return pickles.dumps(udf, reduce)

    def abandon(self, user: object) -> None:
        """End the process if this failed session has used it.

        The run can try again only if no other session has, as only then is no finished work lost
        with the state.
        """
        if user in self._users:
            self._is_lost = len(self._users) > 1 or self._snapshot is None
            self._users.clear()
            self.close()

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.shutdown(wait=True, kill_workers=True)

    @staticmethod
    def loss() -> DeviceError:
        """Return the error for a process that has ended early."""
        return DeviceError(
            "the worker that ran the job's functions in order has died, and their state with it; "
            "it may have crashed or run out of memory"
        )

    @cached_property
    def _snapshot(self) -> Snapshot | None:
        process = ProcessState.capture(generators=True)
        try:
            return snapshot.take(self._functions, run_state.current.get(), process, "the job")
        except UsageError:  # such as a generator, or an open file
            return None


@frozen
class OrderedUdf:
    """A pickled UDF on its way to the ordered worker. The first one brings the functions."""

    functions: Snapshot | None
    udf: bytes

    def restore(self) -> Udf:
        """Return the UDF, in the worker, bound to the worker's copies of the functions."""
        if self.functions:
            _functions[:] = self.functions.restore()
        if not _functions:
            raise OrderedWorker.loss()
        udf: Udf = _unpickled(self.udf)
        return udf


@contextmanager
def serving(functions: list[Any]) -> Iterator[None]:
    """Make these functions run in order, for the run inside the `with` block."""
    token = current.set(worker := OrderedWorker(functions))
    try:
        yield
    finally:
        current.reset(token)
        worker.close()


_unpickled = lru_cache(maxsize=None)(pickle.loads)


def _function(at: int) -> Any:
    return _functions[at]
