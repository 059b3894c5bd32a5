"""What a debugger needs of a job: to stop in it, to end it, and to see where it failed."""

from __future__ import annotations

import os
import sys
import threading
from contextvars import ContextVar
from typing import Any

from gpmr.model.errors import Error, UsageError

# The exceptions by which pdb, and pytest's subclass of it, unwind the program when they are quit.
_QUITS = ("bdb", "BdbQuit"), ("_pytest.outcomes", "Exit")

_is_in_job: ContextVar[bool] = ContextVar("is in a job", default=False)


class NeedsInline(UsageError):
    """The error for a breakpoint that is reached where no debugger can stop."""

    def __str__(self) -> str:
        return (
            'a debugger can stop in a job only on gpmr.Engine("inline"), which `--device inline` '
            "gives a command; run it there, or take out the breakpoint"
        )


def is_quit(error: object) -> bool:
    """Return whether an exception says that a debugger was quit."""
    return any(isinstance(error, getattr(sys.modules.get(m), name, ())) for m, name in _QUITS)


def ends_job(error: BaseException) -> bool:
    """Return whether an exception comes from a debugger, and so must not be skipped."""
    return isinstance(error, NeedsInline) or is_quit(error)


def refuse_breakpoints() -> None:
    """Make `breakpoint()` raise `NeedsInline` from here on, in a process that has no terminal."""
    sys.breakpointhook = _refuse


def _refuse(*arguments: Any, **named: Any) -> None:
    if os.environ.get("PYTHONBREAKPOINT") != "0":
        raise NeedsInline


class _BreakpointGuard:
    """The `sys.breakpointhook` while any job runs. It refuses only in the jobs' own threads."""

    def __init__(self) -> None:
        self._outer: Any = None
        self._jobs = 0
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return (_refuse if _is_in_job.get() else self._outer)(*arguments, **named)

    def __enter__(self) -> None:
        """Refuse in the current `contextvars` context, which must be the job's own."""
        _is_in_job.set(True)
        with self._lock:
            self._jobs += 1
            if sys.breakpointhook is not self:
                self._outer, sys.breakpointhook = sys.breakpointhook, self

    def __exit__(self, *details: object) -> None:
        with self._lock:
            self._jobs -= 1
            if not self._jobs and sys.breakpointhook is self:
                sys.breakpointhook = self._outer


refusing_breakpoints = _BreakpointGuard()
"""A `with` block in which `breakpoint()` raises `NeedsInline`, also in the threads it starts."""


def exposed(error: Error) -> BaseException:
    """Return the error with a traceback that ends in the user's frame, where a post-mortem starts.

    If the user's exception is a debugger's way to quit, return that in place of the error.
    """
    cause: BaseException = error
    while isinstance(cause, Error) and cause.__cause__:
        cause = cause.__cause__
    return cause if is_quit(cause) else error.with_traceback(cause.__traceback__)
