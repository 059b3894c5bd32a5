"""The CUDA device.

Each lane has a pinned buffer, a device buffer and a stream. Together the lanes form a pipeline:
while some read, others copy and others run the kernel. All fold into one table, with atomics.
"""

from __future__ import annotations

import time
import weakref
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import cupy
import numpy as np
from cupy.cuda import runtime

from gpmr.devices.base.device import MIN_SIZE_BYTES, MemoryBudget
from gpmr.devices.base.launch import MIN_POOL_BYTES, CompiledDevice, LaunchQueue
from gpmr.devices.cuda import transfer
from gpmr.devices.cuda.memory import THREADS_PER_BLOCK, CudaSpace, space_of
from gpmr.devices.cuda.stream import CudaStream
from gpmr.devices.memory import copying
from gpmr.model.sources import PADDING, Bytes

_MAP_THREADS_PER_BLOCK = 512  # as in kernels/cuda/feed.h
_BLOCKS_PER_MULTIPROCESSOR = 2
_BYTES_PER_BLOCK = 64 << 10  # enough lines to repay clearing and flushing the block's cache
_MAX_CHUNK_BYTES = 16 << 20  # for a chunk that passes through a lane's pinned buffer
_MAX_DIRECT_BYTES = 64 << 20  # for a chunk that comes straight from its file
_MAX_BULK_BYTES = 128 << 20  # for a chunk that is already in host memory
_MAX_BULK_LANES = 3  # one computes while two copy, and each copy already has many cores
# A bin, what the lanes hold and two sorts take up to this many times the size of a sorted run.
_RUN_FOOTPRINT = 9
# At 4 bytes or more for each pair, a round of the sort still has bits left for the key.
_MAX_RUN_BYTES = 4 << 30


@dataclass
class _CachedCopy:
    """A cached chunk's bytes on the GPU. They count towards the cache while this object lives."""

    array: Any


class CudaDevice(CompiledDevice):
    """One GPU, whose budget is divided among the `sharers` workers that use it."""

    space: CudaSpace
    table_bits = 18
    slot_alignment = 16
    shares_table = True
    tier = "gpu"

    def __init__(self, index: int, max_workers: int | None, sharers: int) -> None:
        super().__init__()
        self._sharers = sharers
        self.space = space_of(index)
        self.name = self.space.name
        readers = copying.threads()
        lanes = readers + max(1, readers // 4)  # a lane sleeps while the GPU has its chunk
        self._lanes = min(lanes, max_workers or lanes)
        self._cache_capacity = self._cached = 0

    @cached_property
    def _default_budget(self) -> int:
        """Three quarters of the memory that is free at first use."""
        with self.space.activate():
            return 3 * _free_bytes() // 4

    def memory_limit(self, asked: int | None) -> int:
        return max(1, (asked or self._default_budget) // self._sharers)

    def memory_budget(self, memory: int, device_memory: int | None) -> MemoryBudget:
        budget = self.memory_limit(device_memory)
        self._cache_capacity = budget // 2
        chunk = max(MIN_SIZE_BYTES, min(_MAX_CHUNK_BYTES, budget // 64, memory // 16))
        run = max(MIN_SIZE_BYTES, min(_MAX_RUN_BYTES, budget // _RUN_FOOTPRINT))
        lanes = max(1, min(self._lanes, budget // (20 * chunk), memory // (4 * chunk)))
        return MemoryBudget(
            lanes=lanes,
            chunk=chunk,
            sorters=min(2, self._lanes),
            run=run,
            largest=run,
            table=max(MIN_SIZE_BYTES, budget // 4),
            scratch=max(MIN_POOL_BYTES, budget // (2 * lanes)),
            kept=max(0, budget - _RUN_FOOTPRINT * run) // 2,
            bulk=min(_MAX_BULK_BYTES, run // 2),
            bulk_lanes=max(1, min(_MAX_BULK_LANES, self._lanes, run // (2 * _MAX_BULK_BYTES))),
            direct=max(chunk, min(_MAX_DIRECT_BYTES, budget // (20 * lanes))),
        )

    def keep(self, data: Bytes) -> _CachedCopy | None:
        """Copy a cached chunk to the GPU for later jobs, or return None if there is no space.

        Cached chunks leave half of the budget, and half of the GPU, to tables and other programs.
        """
        if (
            self._cached + len(data) > self._cache_capacity
            or _free_bytes() < runtime.memGetInfo()[1] // 2
        ):
            return None
        self._cached += len(data)
        weakref.finalize(copy := _CachedCopy(self.space.to_device(data)), self._release, len(data))
        return copy

    def held_bytes(self) -> int:
        return super().held_bytes() + self._cached

    def _release(self, size: int) -> None:
        self._cached -= size

    def close(self) -> None:
        used = bool(self._idle)
        super().close()
        if used:
            with self.space.activate():
                cupy.get_default_memory_pool().free_all_blocks()

    def new_queue(self) -> LaunchQueue:
        return _CudaQueue(self)


class _CudaQueue(LaunchQueue):
    """A lane's pinned buffer, device buffer and stream."""

    min_bytes_for_build = 64 << 20
    _waiting: ClassVar[list[None]] = []
    """An entry for each lane that waits for a GPU. The first may spin, and the others sleep."""

    def __init__(self, device: CudaDevice) -> None:
        super().__init__(device.space)
        self._keep = weakref.WeakMethod(device.keep)
        self._blocks = _BLOCKS_PER_MULTIPROCESSOR * device.space.multiprocessors
        self.threads = self._blocks * _MAP_THREADS_PER_BLOCK
        self._stream = CudaStream()
        self._staging: Bytes = np.empty(0, np.uint8)
        self._chunk: Any = ()
        self._sending = False

    def staging(self, size: int) -> Bytes:
        if size > len(self._staging):
            # Pinning is slow, so leave space for the next chunk's last line.
            self._staging = transfer.pinned(size + size // 32 + PADDING)[:-PADDING]
        return self._staging[:size]

    def send(self, data: Any, copies: dict[str, Any] | None) -> Any:
        space = self.space
        if not isinstance(data, np.ndarray):
            return space.to_device(data)
        if copies is not None:
            if space.name not in copies and (keep := self._keep()) and (copy := keep(data)):
                copies[space.name] = copy
            return copies[space.name].array if space.name in copies else space.to_device(data)
        address = data.ctypes.data  # NumPy's own test would release the interpreter lock
        if not 0 <= address - self._staging.ctypes.data < len(self._staging):
            return space.to_device(data)
        if len(data) > len(self._chunk):
            self._chunk = space.empty(len(data) + len(data) // 32, np.uint8)
            self._stream.wait_for_default_stream()
        self._stream.copy(space.address(self._chunk), address, len(data))
        self._sending = True
        return self._chunk[: len(data)]

    def wait(self) -> None:
        if self._sending:
            self._wait()

    def map(self, module: Any, words: list[int], extent: int, *, lines: bool) -> None:
        blocks = min(
            self._blocks, -(-extent // (_BYTES_PER_BLOCK if lines else _MAP_THREADS_PER_BLOCK))
        )
        self._launch(module("gpmr_map"), blocks, _MAP_THREADS_PER_BLOCK, words)

    def run(self, module: Any, name: str, count: int, *arguments: Any) -> None:
        if count:
            blocks = -(-min(count, self.space.threads) // THREADS_PER_BLOCK)
            words = [count, *self.space.flatten(arguments)]
            self._launch(module(f"gpmr_{name}"), blocks, THREADS_PER_BLOCK, words)

    def _launch(self, kernel: Any, blocks: int, threads: int, words: list[int]) -> None:
        began = time.perf_counter()
        self._stream.wait_for_default_stream()
        self._stream.launch(kernel, blocks, threads, words)
        if self.runs_long:
            self._stream.poll()
            self._sending = False
        else:
            self._wait()
        self.seconds += time.perf_counter() - began

    def _wait(self) -> None:
        self._waiting.append(None)
        try:
            self._stream.wait(spins=len(self._waiting) == 1)
        finally:
            self._waiting.pop()
        self._sending = False


def _free_bytes() -> int:
    """Return the GPU's free memory, with what CuPy's pool holds unused."""
    return int(runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes())
