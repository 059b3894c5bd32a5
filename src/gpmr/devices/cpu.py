"""The CPU device: the generated C++ on every core, with a table for each."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpmr.compiler import toolchains
from gpmr.devices import base
from gpmr.devices.compiled import CompiledDevice
from gpmr.devices.launch import Buffer, Queue, buffer_of
from gpmr.model import sources
from gpmr.model.errors import DeviceError
from gpmr.model.sources import Bytes

NO_COMPILER = (
    "no C++ compiler was found; install g++ or clang++ "
    "(`apt install g++`, `dnf install gcc-c++`, `xcode-select --install`) or set CXX"
)


class CpuDevice(CompiledDevice):
    name = "cpu"
    chunk_size = 4 << 20
    table_bits = 13
    slot_alignment = 8
    shares_table = False

    def __init__(self, compiler: list[str], max_workers: int | None) -> None:
        super().__init__()
        self.lanes = min(base.cores(), max_workers or base.cores())
        self._compiler = compiler
        self._loaded: dict[str, ctypes.CDLL] = {}

    def load(self, source: str) -> Any:
        if source not in self._loaded:
            path = toolchains.build_for_cpu(source, self._compiler)
            try:
                self._loaded[source] = ctypes.CDLL(str(path))
            except OSError as error:
                raise DeviceError(
                    f"cannot load compiled code: {error}. Delete that file, or set GPMR_CACHE_DIR "
                    "to a folder from which programs may run"
                ) from None
        return self._loaded[source]

    def new_queue(self) -> Queue:
        return _Queue()

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except MemoryError as error:
            raise DeviceError("out of memory; a job's keys must fit in it") from error


class _Queue(Queue):
    largest_pool = 2 << 30

    def __init__(self) -> None:
        super().__init__(threads=1)
        self._staging = sources.allocate(0)

    def shared(self, size: int) -> Bytes:
        return np.zeros(size, np.uint8)

    def staging(self, size: int) -> Bytes:
        if size > len(self._staging):
            self._staging = sources.allocate(size + size // 16)
        return self._staging[:size]

    def stage(self, data: Bytes, copies: dict[str, Any] | None) -> int:
        return data.ctypes.data

    def empty(self, size: int) -> Buffer:
        return buffer_of(sources.allocate(size))

    def zeros(self, size: int) -> Buffer:
        return buffer_of(np.zeros(size, np.uint8))

    def upload(self, data: Bytes) -> Buffer:
        buffer = self.empty(len(data))
        buffer.owner[:] = data
        return buffer

    def download(self, buffer: Buffer, size: int) -> Bytes:
        view: Bytes = buffer.owner[:size]
        return view

    def map(self, kernels: Any, arguments: tuple[int, ...], extent: int, *, lines: bool) -> None:
        kernels.gpmr_map(_struct(arguments))

    def merge(self, kernels: Any, arguments: tuple[int, ...]) -> None:
        kernels.gpmr_merge(_struct(arguments))


def _struct(arguments: tuple[int, ...]) -> Any:
    return (ctypes.c_uint64 * len(arguments))(*arguments)
