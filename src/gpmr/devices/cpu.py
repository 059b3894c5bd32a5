"""The CPU device: the generated C++ on every core, with a hash table for each."""

from __future__ import annotations

import ctypes
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from gpmr.builds import toolchains
from gpmr.devices.base.device import MemoryBudget
from gpmr.devices.base.launch import CompiledDevice, LaunchQueue
from gpmr.devices.memory import copying, machine
from gpmr.devices.memory.host import MemorySpace
from gpmr.devices.memory.native import LIBRARY, NativeSpace
from gpmr.model import sources
from gpmr.model.data.blocks import Column
from gpmr.model.errors import DeviceError
from gpmr.model.sources import Bytes

NO_COMPILER = (
    "no C++ compiler was found; install g++ or clang++ "
    "(`apt install g++`, `dnf install gcc-c++`, `xcode-select --install`) or set CXX"
)
_ROW_KERNELS = '#include "cpu/rows.h"'
_MARGIN = 1.05  # for a guess at an array's length
_INDEX_DIVISOR = 24  # of `memory`; with their index and copies, pairs take up to 6 times their size
_MAX_SHARED_BYTES = 8 << 30  # an index numbers its rows in 32 bits
_MIN_SHARED_ITEMS = 1 << 15  # for one core; fewer do not repay waking it
_CHUNK_BYTES = 4 << 20  # each lane reads into a buffer of this size


class CpuSpace(NativeSpace):
    """Host memory, with kernels that a C++ compiler builds and the calling thread runs."""

    name = "cpu"
    team_bits = 0
    threads = 1
    runs_in_order = True

    def __init__(self, compiler: list[str], cores: int = 1) -> None:
        super().__init__()
        self._compiler = compiler
        self._cores = cores
        self._local = threading.local()
        self._shares: dict[int, float] = {}
        """For each byte that has been searched for, its share of the latest data."""

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Also keep the thread's `workspace` for the block, since fresh pages are slow to touch."""
        is_outermost = not hasattr(self._local, "workspace")
        if is_outermost:
            self._local.workspace = np.empty(0, np.uint8)
        try:
            with super().activate():
                yield
        finally:
            if is_outermost:
                del self._local.workspace

    def workspace(self, *sizes: int) -> list[Any]:
        if not hasattr(self._local, "workspace"):
            return super().workspace(*sizes)
        ends = list(accumulate((size + -size % 64 for size in sizes), initial=0))
        if len(self._local.workspace) < ends[-1]:
            self._local.workspace = np.empty(ends[-1] + ends[-1] // 4, np.uint8)
        return [self._local.workspace[start:stop] for start, stop in pairwise(ends)]

    def _build(self, source: str) -> Any:
        path = toolchains.build_for_cpu(source, self._compiler)
        try:
            return ctypes.CDLL(str(path))
        except OSError as error:
            raise DeviceError(
                f"cannot load compiled code: {error}. Delete that file, or set GPMR_CACHE_DIR "
                "to a folder from which programs may run"
            ) from None

    def launch(self, module: Any, name: str, words: list[int], threads: int) -> None:
        _call(module, name, words, 0)

    def run_shared(self, name: str, count: int, *arguments: Any, module: Any = None) -> None:
        module, words = module or self.load(LIBRARY), self.flatten(arguments)
        parts = min(self._cores, -(-count // _MIN_SHARED_ITEMS))
        copying.in_parallel(
            lambda at: _call(
                module, f"gpmr_{name}", [count * (at + 1) // parts, *words], count * at // parts
            ),
            range(parts),
        )

    # Each call that releases the interpreter lock must wait for it again, which on many cores takes
    # longer than most kernels do. So the next two take one call where a GPU takes three.

    def find_byte(self, data: Any, size: int, byte: int = 1) -> Any:
        if not (self.runs_in_order and size):
            return super().find_byte(data, size, byte)
        guess = size * self._shares.get(byte, 1 / 64)
        found = self._filled("FindBytes", size, guess, np.int64, data, byte)
        self._shares[byte] = len(found) / size
        return found

    def _take(self, column: Column, order: Any) -> Column:
        if not (self.runs_in_order and len(order)) or column.offsets is None:
            return super()._take(column, order)
        count, offsets = len(order), self.empty(len(order) + 1, np.int64)
        tags = None if column.tags is None else self.empty(count, np.uint32)
        guess = len(column.data) * count / column.count
        data = self._filled("GatherRows", count, guess, np.uint64, column, order, offsets, tags)
        return replace(column, count=count, data=data, offsets=offsets, base=0, tags=tags)

    def _filled(self, name: str, count: int, guess: float, dtype: Any, *arguments: Any) -> Any:
        """Return the array that a kernel of kernels/cpu/rows.h fills, given about its length."""
        needed, module = np.array([int(_MARGIN * guess) + 64]), self.load(_ROW_KERNELS)
        while True:
            out = self.empty(int(needed[0]), dtype)
            self.run(name, count, *arguments, out, len(out), needed, module=module)
            if needed[0] <= len(out):
                return out[: needed[0]]

    def address(self, array: Any) -> int:
        return int(array.__array_interface__["data"][0])

    def zeros(self, count: int, dtype: Any) -> Any:
        return np.zeros(count, dtype)

    def shared(self, size: int) -> Bytes:
        return np.zeros(size, np.uint8)


def _call(module: Any, name: str, words: list[int], first: int) -> None:
    """Run a kernel on this thread, from the item `first` up to the count in `words`."""
    arguments = struct.pack(f"{len(words)}Q", *words)  # ctypes would make a class for an array
    if not getattr(module, name)(arguments, len(words), ctypes.c_int64(first)):
        raise DeviceError(f"{name} does not take {len(words)} words")


def with_kernels(space: MemorySpace, source: str) -> NativeSpace | None:
    """Return a space that can run a source's kernels on this one's arrays.

    For plain host memory that is None without a C++ compiler that works.
    """
    if isinstance(space, NativeSpace):
        return space
    return _built(tuple(compiler), source) if (compiler := toolchains.cpu_compiler()) else None


@cache
def _built(compiler: tuple[str, ...], source: str) -> CpuSpace | None:
    try:
        (space := CpuSpace(list(compiler))).load(source)
    except DeviceError:
        return None
    return space


class CpuDevice(CompiledDevice):
    """The machine's cores, one for each lane."""

    name = "cpu"
    table_bits = 13
    slot_alignment = 8
    shares_table = False
    tier = "cpu"

    def __init__(self, compiler: list[str], max_workers: int | None) -> None:
        super().__init__()
        self._lanes = min(machine.cores(), max_workers or machine.cores())
        self.space = CpuSpace(compiler, self._lanes)

    def memory_budget(self, memory: int, device_memory: int | None) -> MemoryBudget:
        budget = MemoryBudget.on_host(memory, self._lanes, _CHUNK_BYTES)
        return replace(budget, shared=min(_MAX_SHARED_BYTES, memory // _INDEX_DIVISOR))

    def new_queue(self) -> LaunchQueue:
        return _CpuQueue(self.space)


class _CpuQueue(LaunchQueue):
    """A queue whose calls run at once, on the lane's own thread."""

    threads = 1
    min_bytes_for_build = 1 << 30
    _staging = sources.allocate(0)

    def staging(self, size: int) -> Bytes:
        if size > len(self._staging):
            self._staging = sources.allocate(size + size // 16)
        return self._staging[:size]

    def send(self, data: Any, copies: dict[str, Any] | None) -> Any:
        return self.space.to_device(data)

    def wait(self) -> None:
        pass

    def map(self, module: Any, words: list[int], extent: int, *, lines: bool) -> None:
        self._launch(module, "gpmr_map", words)

    def run(self, module: Any, name: str, count: int, *arguments: Any) -> None:
        if count:
            self._launch(module, f"gpmr_{name}", [count, *self.space.flatten(arguments)])

    def _launch(self, module: Any, name: str, words: list[int]) -> None:
        began = time.perf_counter()
        self.space.launch(module, name, words, 1)
        self.seconds += time.perf_counter() - began
