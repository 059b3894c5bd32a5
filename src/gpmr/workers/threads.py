"""A pool of reusable threads, since a new one must first be set up for CUDA and cuBLAS.

They are daemons, unlike those of the standard pools: one may be blocked on a pipe at exit.
"""

from __future__ import annotations

import os
import queue
import threading
from collections.abc import Callable
from contextvars import copy_context
from functools import partial

_Inbox = queue.SimpleQueue[Callable[[], None]]

_idle: list[_Inbox] = []
os.register_at_fork(after_in_child=_idle.clear)


def start(target: Callable[[], None]) -> None:
    """Call `target` on another thread, which sees this one's context, such as `decimal`'s."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = _Inbox()
        threading.Thread(target=_serve, args=(inbox,), name="gpmr-lane", daemon=True).start()
    inbox.put(partial(copy_context().run, target))


def _serve(inbox: _Inbox) -> None:
    while True:
        inbox.get()()
        _idle.append(inbox)
