"""The host's side of kernels/cpu/copy_threads.h: native threads that copy to and from a GPU.

Python's threads can do the same work, but lose a fifth of a millisecond to the interpreter lock for
every window. A copy of some tens of megabytes then has to choose between that and idle cores. This
module knows nothing of CUDA but the addresses of two functions.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from ctypes import c_bool, c_int, c_uint64, c_void_p
from typing import Any, NamedTuple

import numpy as np

from gpmr.model.sources import Bytes

HEADER = "cpu/copy_threads.h"
UNREADABLE = -1
"""The error code for a file that cannot be read."""
WINDOW_BYTES = 4 << 20
"""The size of each thread's pinned buffer, and so the most that it copies at a time."""
_SMALL_WINDOW_BYTES = 2 << 20  # one huge page; used unless every thread can have two full windows


class CopyRange(NamedTuple):
    """The addresses and the size in bytes of one contiguous copy."""

    host: int
    device: int
    size: int


class DriverFunctions(NamedTuple):
    """The functions through which the threads use a GPU."""

    copy: Any
    """A C function like cuMemcpyAsync."""
    wait: Any
    """A C function like cuStreamSynchronize."""
    staging: Callable[[int], tuple[Bytes, Any]]
    """Returns a pinned buffer of that size, and a stream whose handle is its `ptr`."""
    enter: Callable[[], object]
    """Makes the GPU the calling thread's current device."""


class CopyThreads:
    """A pool of copying threads, which start when needed and last as long as the process."""

    def __init__(self, library: ctypes.CDLL, driver: DriverFunctions, max_threads: int) -> None:
        self._library = library
        library.gpmr_copiers.argtypes = c_void_p, c_void_p
        library.gpmr_copiers.restype = c_void_p
        library.gpmr_serve.argtypes = c_void_p, c_void_p, c_void_p
        library.gpmr_transfer.argtypes = c_void_p, c_void_p, c_uint64, c_uint64, c_bool, c_int
        self._shared = library.gpmr_copiers(driver.copy, driver.wait)
        self._driver = driver
        self._max_threads = max_threads
        self._threads = 0
        self._starting = threading.Lock()

    def transfer(self, ranges: list[CopyRange], *, to_host: bool, file: int = -1) -> int:
        """Copy the ranges, wait, and return 0, the driver's error code or `UNREADABLE`.

        With a `file` descriptor, each range's `host` is an offset in that file.
        """
        table = np.array([part for part in ranges if part.size], np.uint64)
        size = sum(part.size for part in ranges)
        window = (
            WINDOW_BYTES if size >= 2 * WINDOW_BYTES * self._max_threads else _SMALL_WINDOW_BYTES
        )
        with self._starting:
            while self._threads < min(self._max_threads, -(-size // window)):
                staging = self._driver.staging(WINDOW_BYTES)
                threading.Thread(None, self._serve, "gpmr-copy", staging, daemon=True).start()
                self._threads += 1
        arguments = table.ctypes.data, size, window, to_host, file
        return int(self._library.gpmr_transfer(self._shared, *arguments))

    def _serve(self, buffer: Bytes, stream: Any) -> None:
        try:
            self._driver.enter()
        finally:  # without a GPU its copies fail, which is better than copies that wait for ever
            self._library.gpmr_serve(self._shared, buffer.ctypes.data, stream.ptr)
