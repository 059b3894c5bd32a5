"""A GPU's memory. All work in it runs on the default stream, so memory can be reused at once.

Large copies to and from the host go through a small pinned buffer for each copying thread: CUDA's
own way with ordinary memory is one thread, at a tenth of the link's speed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from itertools import groupby
from typing import Any

import cupy
import numpy as np
from cupy.cuda import driver, runtime

from gpmr.compiler import toolchains
from gpmr.devices.narrow import Narrow
from gpmr.devices.native import NativeSpace
from gpmr.devices.space import HOST, WINDOW, Window, copy_parts, in_parallel, windows
from gpmr.model.errors import DeviceError
from gpmr.model.sources import PADDING, Bytes

_BLOCK = 256  # as in kernels/cuda/platform.h
_BLOCKS_PER_MULTIPROCESSOR = 8
_SMALL = 256 << 10


class CudaSpace(NativeSpace):
    xp = cupy
    largest_pool = 256 << 20
    team_bits = 5

    def __init__(self, index: int) -> None:
        super().__init__()
        self.name = f"cuda:{index}"
        self._index = index
        self._idle: list[tuple[Bytes, Any]] = []

    @cached_property
    def multiprocessors(self) -> int:
        return int(cupy.cuda.Device(self._index).attributes["MultiProcessorCount"])

    @cached_property
    def threads(self) -> int:  # type: ignore[override]
        return _BLOCK * _BLOCKS_PER_MULTIPROCESSOR * self.multiprocessors

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            with cupy.cuda.Device(self._index), cupy.cuda.Stream.null:
                yield
        except MemoryError as error:
            raise DeviceError(
                f"{self.name} is out of memory; give the engine a lower `device_memory`"
            ) from error
        except (runtime.CUDARuntimeError, driver.CUDADriverError) as error:
            raise DeviceError(f"{self.name} failed: {error}") from error

    def _build(self, source: str) -> Any:
        capability = int(cupy.cuda.Device(self._index).compute_capability)
        return cache(
            cupy.RawModule(path=str(toolchains.build_for_cuda(source, capability))).get_function
        )

    def launch(self, module: Any, name: str, words: list[int], threads: int) -> None:
        blocks = -(-min(threads, self.threads) // _BLOCK)
        module(name)((blocks,), (_BLOCK,), (struct(words),))

    def wait(self) -> None:
        cupy.cuda.Stream.null.synchronize()

    def holds(self, array: Any) -> bool:
        return isinstance(array, cupy.ndarray) and array.data.device_id in (self._index, -1)

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def empty(self, count: int, dtype: Any) -> Any:
        return cupy.ndarray(
            (count,), dtype, cupy.cuda.alloc(count * np.dtype(dtype).itemsize + PADDING)
        )

    def zeros(self, count: int, dtype: Any) -> Any:
        array = self.empty(count, dtype)
        runtime.memsetAsync(array.data.ptr, 0, array.nbytes, 0)
        return array

    def shared(self, size: int) -> Bytes:
        memory = np.frombuffer(cupy.cuda.alloc_pinned_memory(size), np.uint8, size)
        memory.fill(0)
        return memory

    def fill(self, out: Any, parts: Sequence[Any]) -> None:
        """A copy to or from the host has ended when this returns."""
        to_host = isinstance(out, np.ndarray)
        if not to_host and any(isinstance(part, Narrow) for part in parts):
            self._widen(out, parts)
            return
        start = out.ctypes.data if to_host else out.data.ptr
        if to_host or not all(isinstance(part, cupy.ndarray) for part in parts):
            todo = windows([self._ready(part) for part in parts])
        else:
            offsets = np.cumsum([0, *(part.nbytes for part in parts)]).tolist()
            todo = [
                (at, [self._ready(p)]) for at, p in zip(offsets, parts, strict=False) if p.nbytes
            ]
        staged = []
        for offset, (first, *rest) in todo:
            on_gpu = isinstance(first, cupy.ndarray)
            is_small = not rest and out.nbytes <= _SMALL and hasattr(first, "flags")
            if on_gpu and not to_host:
                runtime.memcpyAsync(
                    start + offset, first.data.ptr, first.nbytes, runtime.memcpyDefault, 0
                )
            elif is_small and first.flags.c_contiguous and on_gpu == to_host:
                source = first.data.ptr if on_gpu else first.ctypes.data
                runtime.memcpy(start + offset, source, first.nbytes, runtime.memcpyDefault)
            else:
                staged.append((offset, [first, *rest]))
        if staged:
            (ready := cupy.cuda.Event(disable_timing=True)).record(cupy.cuda.Stream.null)
            target = out.reshape(-1).view(np.uint8) if to_host else start
            in_parallel(partial(self._download if to_host else self._upload, target, ready), staged)

    def fetch(self, array: Any) -> Any:
        if not (self.holds(array) and 0 < array.nbytes <= _SMALL and array.flags.c_contiguous):
            return super().fetch(array)
        out = HOST.empty(array.size, array.dtype).reshape(array.shape)
        runtime.memcpy(out.ctypes.data, array.data.ptr, array.nbytes, runtime.memcpyDeviceToHost)
        return out

    def _widen(self, out: Any, parts: Sequence[Any]) -> None:
        """Narrow parts cross the link as they are."""
        for dtype, alike in groupby(
            parts, lambda p: p.numbers.dtype.name if isinstance(p, Narrow) else ""
        ):
            pieces = [getattr(part, "numbers", part) for part in alike]
            count = sum(piece.nbytes // piece.dtype.itemsize for piece in pieces)
            own, out = out[:count], out[count:]
            self.fill(numbers := self.empty(count, dtype) if dtype else own, pieces)
            if dtype:
                own.view(np.int64)[:] = numbers

    def _ready(self, part: Any) -> Any:
        if not isinstance(part, cupy.ndarray):
            return part
        if not part.flags.c_contiguous:
            with part.device:
                part = cupy.ascontiguousarray(part)
        if not self.holds(part):
            part.device.synchronize()
        return part

    def _upload(self, start: int, ready: Any, window: Window) -> None:
        offset, parts = window
        with self._staging() as (buffer, stream):
            copy_parts(buffer, parts)
            _copy(start + offset, buffer.ctypes.data, sum(p.nbytes for p in parts), stream, ready)

    def _download(self, out: Bytes, ready: Any, window: Window) -> None:
        offset, parts = window
        if not isinstance(parts[0], cupy.ndarray):
            copy_parts(out[offset:], parts)
            return
        with self._staging() as (buffer, stream):
            _copy(buffer.ctypes.data, parts[0].data.ptr, parts[0].nbytes, stream, ready)
            copy_parts(out[offset:], [buffer[: parts[0].nbytes]])

    @contextmanager
    def _staging(self) -> Iterator[tuple[Bytes, Any]]:
        with cupy.cuda.Device(self._index):
            try:
                both = self._idle.pop()
            except IndexError:
                both = pinned(WINDOW), cupy.cuda.Stream(non_blocking=True)
            yield both
            self._idle.append(both)


@cache
def space_of(index: int) -> CudaSpace:
    """It outlives engines, as the results in it do."""
    return CudaSpace(index)


def current() -> CudaSpace:
    return space_of(runtime.getDevice())


def pinned(size: int) -> Bytes:
    """Outside CuPy's pool, which rounds up to a power of two and never gives memory back."""
    return np.frombuffer(
        cupy.cuda.PinnedMemoryPointer(cupy.cuda.PinnedMemory(size), 0), np.uint8, size
    )


def struct(words: list[int]) -> Any:
    """CuPy passes a host array of one element by value."""
    return np.array(words, np.uint64).view(_struct_type(len(words)))


def _copy(to: int, source: int, size: int, stream: Any, ready: Any) -> None:
    stream.wait_event(ready)
    runtime.memcpyAsync(to, source, size, runtime.memcpyDefault, stream.ptr)
    stream.synchronize()


@cache
def _struct_type(words: int) -> np.dtype[np.void]:
    return np.dtype([(f"word{index}", np.uint64) for index in range(words)])
