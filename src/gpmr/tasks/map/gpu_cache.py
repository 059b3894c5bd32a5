"""A GPU's copies of the read-only arrays that `from_chunks` loaded most recently."""

from __future__ import annotations

import threading
import weakref
from collections import OrderedDict
from typing import Any

from gpmr.devices.memory.host import MemorySpace
from gpmr.tasks.base.context import TaskContext

_latest: weakref.WeakValueDictionary[MemorySpace, GpuArrayCache] = weakref.WeakValueDictionary()


class GpuArrayCache:
    """Copies of host arrays on a GPU. Past `capacity` bytes, the least recently used go first."""

    def __init__(self, space: MemorySpace, capacity: int) -> None:
        self._space = space
        self._capacity = capacity
        self._entries: OrderedDict[Any, tuple[Any, threading.Lock, list[Any]]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, array: Any) -> Any:
        """Return the array's copy on the GPU, which is made once even if lanes ask together."""
        # An entry holds its array, so no other array can come to lie at the same address.
        key = array.ctypes.data, array.shape, array.strides, array.dtype
        with self._lock:
            _, lock, copy = self._entries.setdefault(key, (array, threading.Lock(), []))
            self._entries.move_to_end(key)
            while (
                self._entries
                and sum(entry[0].nbytes for entry in self._entries.values()) > self._capacity
            ):
                self._entries.popitem(last=False)
        with lock:
            if not copy:
                copy.append(self._space.to_device(array))
        return copy[0]

    def clear(self) -> None:
        """Release all the copies."""
        with self._lock:
            self._entries.clear()


def cache_of(context: TaskContext) -> GpuArrayCache:
    """Return the cache of the context's phase. Like its programs, it lasts for all its tasks."""
    capacity = 3 * (context.device.memory_limit(context.resources.device_memory) or 0) // 8
    cache: GpuArrayCache = context.options.programs.setdefault(
        _key(context), GpuArrayCache(context.space, capacity)
    )
    _latest[context.space] = cache
    return cache


def release_others(context: TaskContext) -> None:
    """Empty the latest cache if it belongs to another phase, or if memory has run out.

    A cluster's worker keeps a phase's work, and so its cache, for some time after the phase has
    ended.
    """
    latest = _latest.get(context.space)
    if latest and (
        context.resources.backoff or latest is not context.options.programs.get(_key(context))
    ):
        latest.clear()


def _key(context: TaskContext) -> Any:
    return GpuArrayCache, context.space
