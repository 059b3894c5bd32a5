"""The CUDA device.

Each lane has a pinned buffer, a device buffer and a stream, and together they are the ring: while
some lanes read, others copy and others run the kernel. All fold into one table with atomics. Only
CuPy's memory, streams and modules are used, so it never compiles kernels of its own.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import cupy
import numpy as np
from cupy.cuda import driver, runtime

from gpmr.compiler import toolchains
from gpmr.devices import base
from gpmr.devices.compiled import CompiledDevice
from gpmr.devices.launch import NOTHING, Buffer, Queue
from gpmr.model.errors import DeviceError
from gpmr.model.sources import PADDING, Bytes

_THREADS = 512  # as in kernels/cuda/map.h
_BLOCKS_PER_MULTIPROCESSOR = 2
_BYTES_PER_BLOCK = 64 << 10  # enough lines to repay clearing and flushing the block's cache
_MOST_READERS = 16  # these fill a PCIe 5 link


class _Kernels(NamedTuple):
    map: Any
    merge: Any


class CudaDevice(CompiledDevice):
    chunk_size = 16 << 20
    table_bits = 18
    slot_alignment = 16
    shares_table = True

    def __init__(self, index: int, max_workers: int | None) -> None:
        super().__init__()
        self.name = f"cuda:{index}"
        readers = min(base.cores(), _MOST_READERS)
        lanes = readers + max(1, readers // 4)  # a lane sleeps while the GPU has its chunk
        self.lanes = min(lanes, max_workers or lanes)
        self._gpu = cupy.cuda.Device(index)
        self._loaded: dict[str, _Kernels] = {}

    def load(self, source: str) -> Any:
        if source not in self._loaded:
            path = toolchains.build_for_cuda(source, int(self._gpu.compute_capability))
            module = cupy.RawModule(path=str(path))
            self._loaded[source] = _Kernels(*map(module.get_function, ("gpmr_map", "gpmr_merge")))
        return self._loaded[source]

    def close(self) -> None:
        used = bool(self._idle)
        super().close()
        if used:
            with self.guard():
                cupy.get_default_memory_pool().free_all_blocks()

    def new_queue(self) -> Queue:
        blocks = _BLOCKS_PER_MULTIPROCESSOR * self._gpu.attributes["MultiProcessorCount"]
        return _Queue(self.name, blocks)

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            with cupy.cuda.Device(self._gpu.id):
                yield
        except MemoryError as error:
            raise DeviceError(
                f"{self.name} is out of memory; a job's keys must fit in it"
            ) from error
        except (runtime.CUDARuntimeError, driver.CUDADriverError) as error:
            raise DeviceError(f"{self.name} failed: {error}") from error


class _Queue(Queue):
    largest_pool = 256 << 20

    def __init__(self, name: str, blocks: int) -> None:
        self._name = name
        self._blocks = blocks
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._done = cupy.cuda.Event(block=True, disable_timing=True)  # sleeps, and frees the core
        self._staging: Bytes = np.empty(0, np.uint8)
        self._chunk = NOTHING
        super().__init__(threads=blocks * _THREADS)

    def shared(self, size: int) -> Bytes:
        memory = np.frombuffer(cupy.cuda.alloc_pinned_memory(size), np.uint8, size)
        memory.fill(0)
        return memory

    def staging(self, size: int) -> Bytes:
        if size > len(self._staging):
            # Pinning is slow, so leave room for the next chunk's last line.
            size_pinned = size + size // 32
            memory = cupy.cuda.PinnedMemoryPointer(cupy.cuda.PinnedMemory(size_pinned), 0)
            self._staging = np.frombuffer(memory, np.uint8, size_pinned)
        return self._staging[:size]

    def stage(self, data: Bytes, copies: dict[str, Any] | None) -> int:
        if copies is not None:
            if self._name not in copies and _half_is_free():
                copies[self._name] = self.upload(data)
            if self._name in copies:
                return int(copies[self._name].address)
        if len(data) > self._chunk.size:
            self._chunk = self.empty(len(data) + len(data) // 32)
        self._copy(self._chunk.address, data.ctypes.data, len(data))
        return self._chunk.address

    def empty(self, size: int) -> Buffer:
        memory = cupy.cuda.alloc(size + PADDING)
        return Buffer(memory.ptr, size, memory)

    def zeros(self, size: int) -> Buffer:
        buffer = self.empty(size)
        runtime.memsetAsync(buffer.address, 0, size, self._stream.ptr)
        self._stream.synchronize()
        return buffer

    def upload(self, data: Bytes) -> Buffer:
        buffer = self.empty(len(data))
        self._copy(buffer.address, data.ctypes.data, len(data))
        self._stream.synchronize()
        return buffer

    def download(self, buffer: Buffer, size: int) -> Bytes:
        data = np.empty(min(size, buffer.size), np.uint8)
        self._copy(data.ctypes.data, buffer.address, len(data))
        self._stream.synchronize()
        return data

    def map(self, kernels: Any, arguments: tuple[int, ...], extent: int, *, lines: bool) -> None:
        blocks = min(self._blocks, -(-extent // (_BYTES_PER_BLOCK if lines else _THREADS)))
        with self._stream:
            kernels.map((blocks,), (_THREADS,), (_struct(arguments),))
        self._done.record(self._stream)
        self._done.synchronize()

    def merge(self, kernels: Any, arguments: tuple[int, ...]) -> None:
        with self._stream:
            kernels.merge((4 * self._blocks,), (256,), (_struct(arguments),))
        self._stream.synchronize()

    def _copy(self, to: int, source: int, size: int) -> None:
        if size:
            runtime.memcpyAsync(to, source, size, runtime.memcpyDefault, self._stream.ptr)


def _half_is_free() -> bool:
    """Cached chunks leave the other half of the GPU's memory to tables and other programs."""
    free, total = runtime.memGetInfo()
    return bool(free + cupy.get_default_memory_pool().free_bytes() > total // 2)


@cache
def _struct_type(words: int) -> np.dtype[np.void]:
    return np.dtype([(f"word{index}", np.uint64) for index in range(words)])


def _struct(arguments: tuple[int, ...]) -> Any:
    """CuPy passes a host array of one element by value."""
    return np.array(arguments, np.uint64).view(_struct_type(len(arguments)))
