"""What a compiled device provides, and the layouts of kernels/launch.h."""

from __future__ import annotations

from abc import ABC, abstractmethod
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from gpmr.model.sources import Bytes

NOTE = np.dtype(
    [("given", "i8"), ("position", "i4"), ("length", "i4"), ("reason", "i4"), ("unused", "i4")]
)
NOTE_LIMIT = 1 << 16


class Mode(IntEnum):
    START = 0
    RESUME = 1
    REDO = 2


class Status(NamedTuple):
    notes: int
    paused: int
    pool_used: int
    records: int
    pairs: int
    blocks_done: int


STATUS_BYTES = 8 * len(Status._fields)


class Launch(NamedTuple):
    """What follows the table in a launch's arguments."""

    data: int
    extent: int
    rows: int
    mode: int
    redo: int
    notes: int
    note_limit: int
    cursors: int
    status: int
    outcome: int
    side: int
    pool: int
    pool_size: int
    cancelled: int


class Buffer(NamedTuple):
    """Memory that kernels can use, for as long as `owner` lives."""

    address: int
    size: int
    owner: Any


NOTHING = Buffer(0, 0, None)


def buffer_of(array: Bytes) -> Buffer:
    return Buffer(array.ctypes.data, array.nbytes, array)


class Queue(ABC):
    """One lane's way to a device, kept between jobs. Only `stage` may return early."""

    largest_pool: int

    def __init__(self, threads: int) -> None:
        """`threads` is the most that one launch runs; each may add a note past the limit."""
        self.status = self.zeros(STATUS_BYTES)
        self.outcome = buffer_of(self.shared(STATUS_BYTES))
        self.notes = self.empty(NOTE.itemsize * (NOTE_LIMIT + threads))
        self.cursors = self.empty(4 * threads)
        self.pool = NOTHING

    def last_status(self) -> Status:
        return Status(*self.outcome.owner.view(np.uint64).tolist())

    @abstractmethod
    def shared(self, size: int) -> Bytes:
        """Zeroed host memory that a running kernel can read and write too."""

    @abstractmethod
    def staging(self, size: int) -> Bytes:
        """Host memory to read a chunk into, reused for the next."""

    @abstractmethod
    def stage(self, data: Bytes, copies: dict[str, Any] | None) -> int:
        """The address at which the next launch finds this chunk."""

    @abstractmethod
    def empty(self, size: int) -> Buffer: ...

    @abstractmethod
    def zeros(self, size: int) -> Buffer: ...

    @abstractmethod
    def upload(self, data: Bytes) -> Buffer: ...

    @abstractmethod
    def download(self, buffer: Buffer, size: int) -> Bytes:
        """May be a view of the buffer itself."""

    @abstractmethod
    def map(self, kernels: Any, arguments: tuple[int, ...], extent: int, *, lines: bool) -> None:
        """Runs gpmr_map, with threads enough for `extent` bytes or rows."""

    @abstractmethod
    def merge(self, kernels: Any, arguments: tuple[int, ...]) -> None:
        """Runs gpmr_merge."""
