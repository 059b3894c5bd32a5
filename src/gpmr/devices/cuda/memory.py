"""A GPU's memory space. All its work runs on the default stream, so freed memory is reusable."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from itertools import groupby
from typing import Any

import cupy
import numpy as np
from cupy.cuda import driver, runtime

from gpmr.builds import toolchains
from gpmr.devices.cuda import driver_calls
from gpmr.devices.cuda.transfer import Transfers
from gpmr.devices.memory.host import HOST
from gpmr.devices.memory.native import NativeSpace
from gpmr.devices.memory.packed_ints import PackedInts
from gpmr.model.errors import DeviceError, DeviceFault, OutOfMemory
from gpmr.model.sources import PADDING, Bytes

THREADS_PER_BLOCK = 256  # as in kernels/cuda/platform.h
_BLOCKS_PER_MULTIPROCESSOR = 8
# Up to this size, CUDA's own copy to the host ends before other threads would have woken.
_MAX_PLAIN_COPY_BYTES = 2 << 20
_OUT_OF_MEMORY_STATUS = 2  # in both the runtime's and the driver's numbering
_PREFIX_SUM = '#include "cuda/prefix_sum.h"'
# A prefix sum gives each warp a segment of a multiple of this length. Each warp also adds up the
# totals of all segments before its own, which limits how many are worth having.
_SEGMENT_UNIT, _MAX_SEGMENTS = 512, 4096


class CudaSpace(NativeSpace):
    """One GPU's memory, as CuPy arrays, with kernels that NVRTC builds."""

    xp = cupy
    team_bits = 5  # a whole warp

    def __init__(self, index: int) -> None:
        super().__init__()
        self.name = f"cuda:{index}"
        self._index = index
        self._transfers = Transfers(index)

    @cached_property
    def multiprocessors(self) -> int:
        return int(cupy.cuda.Device(self._index).attributes["MultiProcessorCount"])

    @cached_property
    def threads(self) -> int:  # type: ignore[override]
        return THREADS_PER_BLOCK * _BLOCKS_PER_MULTIPROCESSOR * self.multiprocessors

    @contextmanager
    def activate(self) -> Iterator[None]:
        try:
            with cupy.cuda.Device(self._index), cupy.cuda.Stream.null:
                yield
        except MemoryError as error:
            raise self._out_of_memory() from error
        except (runtime.CUDARuntimeError, driver.CUDADriverError) as error:
            if error.status == _OUT_OF_MEMORY_STATUS:
                raise self._out_of_memory() from error
            raise DeviceError(f"{self.name} failed: {error}") from error

    def _out_of_memory(self) -> OutOfMemory:
        return OutOfMemory(f"{self.name} is out of memory; give the engine a lower `device_memory`")

    def check(self) -> None:
        try:
            with cupy.cuda.Device(self._index):
                runtime.deviceSynchronize()
        except runtime.CUDARuntimeError as error:
            raise DeviceFault(f"{self.name} failed: {error}") from error

    def enable_peer_access(self, other: CudaSpace) -> None:
        """Let copies from the other GPU skip host memory, where the two are linked."""
        if other is not self and runtime.deviceCanAccessPeer(self._index, other._index):
            # It may be on already, or have too many peers. The copies work either way.
            with cupy.cuda.Device(self._index), suppress(runtime.CUDARuntimeError):
                runtime.deviceEnablePeerAccess(other._index)

    def _build(self, source: str) -> Any:
        capability = int(cupy.cuda.Device(self._index).compute_capability)
        return cache(
            cupy.RawModule(path=str(toolchains.build_for_cuda(source, capability))).get_function
        )

    def launch(self, module: Any, name: str, words: list[int], threads: int) -> None:
        blocks = -(-min(threads, self.threads) // THREADS_PER_BLOCK)
        driver_calls.launch(module(name), blocks, THREADS_PER_BLOCK, words, cupy.cuda.Stream.null)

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
        driver_calls.call_on(self._index, "cuMemsetD8Async", array.data.ptr, 0, array.nbytes)
        return array

    def shared(self, size: int) -> Bytes:
        memory = np.frombuffer(cupy.cuda.alloc_pinned_memory(size), np.uint8, size)
        memory.fill(0)
        return memory

    def accumulate(self, array: Any) -> None:
        """Replace an array of 64-bit integers with its inclusive prefix sum.

        CuPy's `cumsum` copies the array twice, and releases the interpreter lock at each launch.
        """
        size, module = len(array), self.load(_PREFIX_SUM)
        length = _SEGMENT_UNIT * (size // (_SEGMENT_UNIT * _MAX_SEGMENTS) + 1)
        count = -(-size // length)
        segments = array, size, length, self.empty(count, np.int64)
        if count > 1:
            self.run("SumSegments", (count - 1) << self.team_bits, segments, module=module)
        self.run("ScanSegments", count << self.team_bits, segments, module=module)

    def fill(self, out: Any, parts: Sequence[Any]) -> None:
        """Copy the parts into `out`. A copy to or from the host has ended when this returns."""
        if not isinstance(out, np.ndarray) and any(isinstance(part, PackedInts) for part in parts):
            self._fill_unpacking(out, parts)
        else:
            self._transfers.fill(out, [self._copyable(part) for part in parts if part.nbytes])

    def to_host(self, array: Any) -> Any:
        if not (
            self.holds(array) and array.nbytes <= _MAX_PLAIN_COPY_BYTES and array.flags.c_contiguous
        ):
            return super().to_host(array)
        out = HOST.empty(array.size, array.dtype).reshape(array.shape)
        if size := array.nbytes:
            runtime.memcpy(out.ctypes.data, array.data.ptr, size, runtime.memcpyDeviceToHost)
        return out

    def _fill_unpacking(self, out: Any, parts: Sequence[Any]) -> None:
        """Copy parts among which are `PackedInts`, which cross packed and are widened here."""
        for dtype, alike in groupby(
            parts, lambda p: p.numbers.dtype.name if isinstance(p, PackedInts) else ""
        ):
            pieces = [getattr(part, "numbers", part) for part in alike]
            count = sum(piece.nbytes // piece.dtype.itemsize for piece in pieces)
            target, out = out[:count], out[count:]
            self.fill(numbers := self.empty(count, dtype) if dtype else target, pieces)
            if dtype:
                target.view(np.int64)[:] = numbers

    def _copyable(self, part: Any) -> Any:
        """Return a part that can be copied now: if on a GPU, contiguous and completely written."""
        if not isinstance(part, cupy.ndarray):
            return part
        if not part.flags.c_contiguous:
            with part.device:
                part = cupy.ascontiguousarray(part)
        if not self.holds(part):
            part.device.synchronize()
        return part


@cache
def space_of(index: int) -> CudaSpace:
    """Return a GPU's one memory space. It outlives engines, as the results in it do."""
    return CudaSpace(index)


def current() -> CudaSpace:
    """Return the memory space of the calling thread's current GPU."""
    return space_of(runtime.getDevice())
