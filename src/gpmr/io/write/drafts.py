"""Drafts: output that is not yet whole, and is removed if the process is told to end.

Python's default for SIGTERM and SIGHUP ends the process without running any `finally`. So while a
draft exists, a signal that has no handler gets one, which removes the drafts and then dies of that
signal. A program's own handler is left alone, and only the main thread can install one.
"""

from __future__ import annotations

import ctypes
import os
import shutil
import signal
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_FATAL_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
# Unlike `signal.getsignal`, it sees a handler that C code has installed, as faulthandler does.
_handler_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))

_paths: set[str] = set()
os.register_at_fork(after_in_child=_paths.clear)


def path_beside(target: str, name: str | None = None) -> str:
    """Return a hidden name in the target's folder."""
    return os.path.join(os.path.dirname(target), f".gpmr-{name or uuid.uuid4().hex}")


@contextmanager
def temporary(path: str) -> Iterator[None]:
    """Remove the file or folder at `path`, if there is one, when the block or the process ends."""
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in _FATAL_SIGNALS if is_main and _handler_of(number) is None]
    _paths.add(path)
    try:
        for number in taken:
            signal.signal(number, _remove_all_and_die)
        yield
    finally:
        _remove(path)
        _paths.discard(path)
        for number in taken:
            if signal.getsignal(number) is _remove_all_and_die:
                signal.signal(number, signal.SIG_DFL)


def _remove_all_and_die(number: int, frame: object) -> None:
    for path in list(_paths):
        _remove(path)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process survives a signal that it does not handle


def _remove(path: str) -> None:
    with suppress(OSError):
        if not os.path.isdir(path):
            os.unlink(path)
            return
        # Under another name, a task that is still running cannot add to it.
        os.rename(path, gone := path_beside(path))
        _paths.add(gone)
        shutil.rmtree(gone, ignore_errors=True)
        _paths.discard(gone)
