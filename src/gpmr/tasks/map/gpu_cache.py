"""A GPU's copies of the read-only arrays that `from_chunks` loaded last."""

from __future__ import annotations

import threading
import weakref
from collections import OrderedDict
from typing import Any

from gpmr.devices.memory.host import MemorySpace
from gpmr.tasks.base.context import TaskContext

_last: weakref.WeakValueDictionary[MemorySpace, Copies] = weakref.WeakValueDictionary()


class Copies:
    def __init__(self, space: MemorySpace, room: int) -> None:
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
                copy.append(self._space.to_device(array))
        return copy[0]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()


def copies_of(context: TaskContext) -> Copies:
    """They last for all of a phase's tasks, as its programs do."""
    room = 3 * (context.device.memory_limit(context.resources.device_memory) or 0) // 8
    own: Copies = context.options.programs.setdefault(_key(context), Copies(context.space, room))
    _last[context.space] = own
    return own


def release_others(context: TaskContext) -> None:
    """A cluster's worker keeps a phase's work for some time after it has ended."""
    last = _last.get(context.space)
    if last and (
        context.resources.backoff or last is not context.options.programs.get(_key(context))
    ):
        last.clear()


def _key(context: TaskContext) -> Any:
    return Copies, context.space
