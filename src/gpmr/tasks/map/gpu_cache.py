"""A GPU's copies of the read-only arrays that `from_chunks` loaded last."""

from __future__ import annotations

import threading
import weakref
from collections import OrderedDict
from typing import Any

from gpmr.devices.memory.host import Space
from gpmr.tasks.base.context import Job

_last: weakref.WeakValueDictionary[Space, Copies] = weakref.WeakValueDictionary()


class Copies:
    def __init__(self, space: Space, room: int) -> None:
        self._space = space
        self._room = room
        self._entries: OrderedDict[Any, tuple[Any, threading.Lock, list[Any]]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, array: Any) -> Any:
        """An entry holds on to its array, so no other can come to lie at the same address."""
        name = array.ctypes.data, array.shape, array.strides, array.dtype
        with self._lock:
            _, lock, copy = self._entries.setdefault(name, (array, threading.Lock(), []))
            self._entries.move_to_end(name)
            while (
                self._entries
                and sum(entry[0].nbytes for entry in self._entries.values()) > self._room
            ):
                self._entries.popitem(last=False)
        with lock:
            if not copy:
                copy.append(self._space.bring(array))
        return copy[0]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()


def copies_of(job: Job) -> Copies:
    """They last for all of a phase's tasks, as its programs do."""
    room = 3 * (job.device.budget(job.resources.device_memory) or 0) // 8
    own: Copies = job.options.programs.setdefault(_key(job), Copies(job.space, room))
    _last[job.space] = own
    return own


def release_others(job: Job) -> None:
    """A cluster's worker keeps a phase's work for some time after it has ended."""
    last = _last.get(job.space)
    if last and (job.resources.squeeze or last is not job.options.programs.get(_key(job))):
        last.clear()


def _key(job: Job) -> Any:
    return Copies, job.space
