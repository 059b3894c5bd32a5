"""Starting Python worker processes, which end when the process that started them does."""

from __future__ import annotations

import os
import signal
import threading
import time
import weakref
from typing import Any

from gpmr.closures import logs, process
from gpmr.devices.python import debuggers
from gpmr.model.support import notices

_IDLE_SECONDS = 60  # an idle worker ends after this long
_WATCH_SECONDS = 0.25  # between a worker's checks that its parent lives
_BEFORE_QUEUES = 100  # a priority above that at which multiprocessing closes them


def new_pool(size: int, *, persistent: bool = False) -> Any:
    """Return an executor of worker processes. It never replaces those that are `persistent`."""
    import multiprocessing.util

    import loky

    if multiprocessing.current_process().daemon:  # such as a worker of `multiprocessing.Pool`
        multiprocessing.current_process().daemon = False  # the ban on children is against orphans
    variables = process.startup_variables()
    if persistent:
        variables["LOKY_MAX_MEMORY_LEAK_SIZE"] = str(2**62)  # a growing set is no leak
    timeout, start = None if persistent else _IDLE_SECONDS, (os.getpid(),)
    pool = loky.ProcessPoolExecutor(
        size, timeout=timeout, initializer=_start, initargs=start, env=variables
    )
    if multiprocessing.parent_process():  # which waits for its children, and skips `atexit`
        multiprocessing.util.Finalize(pool, _end, (weakref.ref(pool),), exitpriority=_BEFORE_QUEUES)
    return pool


def _end(reference: weakref.ref[Any]) -> None:
    if (pool := reference()) is not None:
        pool.shutdown(wait=True, kill_workers=True)


def _start(parent: int) -> None:
    """Set up a new worker: its parent handles Ctrl-C, and shows its warnings and logs."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    notices.start_buffering()
    logs.start_buffering()
    debuggers.refuse_breakpoints()
    threading.Thread(target=_watch, args=(parent,), name="gpmr-watch", daemon=True).start()


def _watch(parent: int) -> None:
    """End this process once it is an orphan.

    Linux's parent-death signal will not do, as it fires when the parent's thread ends.
    """
    sleep, getppid = time.sleep, os.getppid  # which the job may replace
    while getppid() == parent:
        sleep(_WATCH_SECONDS)
    os._exit(1)
