"""Copies between pageable host memory, or files, and one GPU.

CUDA's own copy uses one thread, and reaches a tenth of the link's speed. So large copies are cut
into windows, which many threads pass through small pinned buffers. The threads are native where the
bytes are contiguous and there is a C++ compiler, and otherwise Python's.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import accumulate, groupby
from typing import Any

import cupy
import numpy as np
from cupy.cuda import driver, runtime

from gpmr.builds import host
from gpmr.devices.cuda import driver_calls
from gpmr.devices.cuda.copy_threads import (
    HEADER,
    UNREADABLE,
    CopyRange,
    CopyThreads,
    DriverFunctions,
)
from gpmr.devices.memory import copying
from gpmr.devices.memory.machine import cores
from gpmr.io.fs.file_ranges import OpenFile
from gpmr.io.fs.spill import OnDisk, SpillFile
from gpmr.model.sources import Bytes

_MAX_PLAIN_COPY_BYTES = 256 << 10
"""Up to this size, CUDA's own copy is the fastest."""
_MIN_NATIVE_COPY_BYTES = 4 << 20  # the first copy of this size repays building the native threads


class Transfers:
    """The threads and pinned buffers that copy to and from one GPU."""

    def __init__(self, index: int) -> None:
        self._index = index
        self._idle: list[tuple[Bytes, Any]] = []
        self._building = threading.Lock()
        self._has_met_large = False

    def fill(self, out: Any, parts: Sequence[Any]) -> None:
        """Copy the parts into `out`, one after another, after the work on the default stream.

        Parts on a GPU must be contiguous.
        """
        to_host = isinstance(out, np.ndarray)
        out = out.reshape(-1).view(np.uint8) if to_host else out
        start = _address(out)
        for (on_gpu, is_contiguous, _), group in groupby(parts, _placement):
            alike = list(group)
            addresses = list(accumulate((part.nbytes for part in alike), initial=start))
            if on_gpu and not to_host:
                for at, part in zip(addresses, alike, strict=False):
                    driver_calls.call_on(
                        self._index, "cuMemcpyAsync", at, part.data.ptr, part.nbytes
                    )
            elif to_host and not on_gpu:
                copying.fill(out[start - _address(out) :], alike)
            elif not (is_contiguous and self._copy_natively(addresses, alike, to_host=to_host)):
                cupy.cuda.Stream.null.synchronize()
                copy = partial(self._download if to_host else self._upload, start)
                copying.in_parallel(copy, copying.windows(alike))
            start = addresses[-1]

    def _copy_natively(self, addresses: list[int], parts: list[Any], *, to_host: bool) -> bool:
        """Copy contiguous parts without Python's threads, if that is possible and worthwhile.

        `addresses` has each part's destination, and then the end. Return whether the copy was made.
        """
        size = addresses[-1] - addresses[0]
        file = _descriptor(parts[0])
        if size <= _MAX_PLAIN_COPY_BYTES and len(parts) == 1 and file < 0:
            runtime.memcpy(addresses[0], _address(parts[0]), size, runtime.memcpyDefault)
            return True
        with self._building:
            self._has_met_large |= size >= _MIN_NATIVE_COPY_BYTES
            if not (self._has_met_large and (threads := self._copy_threads)):
                return False
        ends = [
            (at, _address(part), part.nbytes) for at, part in zip(addresses, parts, strict=False)
        ]
        ranges = [
            CopyRange(to, host_at, n) if to_host else CopyRange(host_at, to, n)
            for to, host_at, n in ends
        ]
        (ready := cupy.cuda.Event(disable_timing=True)).record(cupy.cuda.Stream.null)
        ready.synchronize()
        if (error := threads.transfer(ranges, to_host=to_host, file=file)) not in (0, UNREADABLE):
            raise driver.CUDADriverError(error)
        return not error  # Python's threads then find out what is wrong with the file

    @cached_property
    def _copy_threads(self) -> CopyThreads | None:
        if (library := host.library(HEADER)) is None:
            return None
        cuda, enter = ctypes.CDLL("libcuda.so.1"), partial(runtime.setDevice, self._index)
        calls = DriverFunctions(
            cuda.cuMemcpyAsync, cuda.cuStreamSynchronize, self._new_staging, enter
        )
        # They spin while they wait for the GPU, so some cores are left to the lanes.
        return CopyThreads(library, calls, min(copying.threads(), 1 + 3 * cores() // 4))

    def _upload(self, start: int, window: copying.Window) -> None:
        offset, parts = window
        with self._staging() as (buffer, stream):
            copying.copy_parts(buffer, parts)
            _copy(start + offset, buffer.ctypes.data, sum(part.nbytes for part in parts), stream)

    def _download(self, start: int, window: copying.Window) -> None:
        offset, (part,) = window
        with self._staging() as (buffer, stream):
            _copy(buffer.ctypes.data, part.data.ptr, part.nbytes, stream)
            ctypes.memmove(start + offset, buffer.ctypes.data, part.nbytes)

    @contextmanager
    def _staging(self) -> Iterator[tuple[Bytes, Any]]:
        """Lend a pinned buffer of one window, and a stream."""
        with cupy.cuda.Device(self._index):
            try:
                both = self._idle.pop()
            except IndexError:
                both = self._new_staging(copying.WINDOW_BYTES)
            yield both
            self._idle.append(both)

    def _new_staging(self, size: int) -> tuple[Bytes, Any]:
        with cupy.cuda.Device(self._index):
            return pinned(size), cupy.cuda.Stream(non_blocking=True)


def pinned(size: int) -> Bytes:
    """Allocate pinned host memory.

    It bypasses CuPy's pool, which rounds up to a power of two and never gives memory back.
    """
    memory = cupy.cuda.PinnedMemoryPointer(cupy.cuda.PinnedMemory(size), 0)
    return np.frombuffer(memory, np.uint8, size)


def _placement(part: Any) -> tuple[bool, bool, int]:
    """Return whether a part is on a GPU, whether it is contiguous, and its file's descriptor."""
    on_gpu, file = isinstance(part, cupy.ndarray), _descriptor(part)
    is_contiguous = (
        on_gpu or file >= 0 or (isinstance(part, np.ndarray) and part.flags.c_contiguous)
    )
    return on_gpu, is_contiguous, file


def _descriptor(part: Any) -> int:
    """Return the descriptor of the open file that holds a part, or -1."""
    file = part.file if isinstance(part, OnDisk) else None
    if isinstance(file, SpillFile):
        return file.descriptor
    found = file.handle.descriptor if isinstance(file, OpenFile) and file.handle else None
    return -1 if found is None else found


def _address(array: Any) -> int:
    """Return an array's address, or its offset if it is in a file."""
    if isinstance(array, OnDisk):
        return array.offset
    return int(array.data.ptr if isinstance(array, cupy.ndarray) else array.ctypes.data)


def _copy(to: int, source: int, size: int, stream: Any) -> None:
    runtime.memcpyAsync(to, source, size, runtime.memcpyDefault, stream.ptr)
    stream.synchronize()
