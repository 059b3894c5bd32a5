"""The interface of a device, and what it may use of the machine.

A device has several lanes, each driven by one thread that maps one split at a time. Reading,
copying and computing overlap because the lanes do.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace

from gpmr.devices.memory.host import MemorySpace
from gpmr.model.support.frozen import frozen

MIN_SIZE_BYTES = 32 << 10
_MIN_LANE_BYTES = (
    48 << 20
)  # with less, runs are so small that their number costs more than a core gives
_MAX_RUN_BYTES = 32 << 20


class Cancelled(Exception):
    """The job was stopped while a lane was at work."""


@frozen
class MemoryBudget:
    """A device's memory budget, shared out. Sizes are in bytes."""

    lanes: int
    chunk: int
    sorters: int
    """The runs or ranges that are sorted at once. Each takes about five times its size."""
    run: int
    largest: int
    """The most that may be sorted at once, or written by one launch."""
    table: int
    kept: int = 0
    """On a GPU, what stays there of the runs, and again of the result."""
    bulk: int = 0
    """On a GPU, the size of a chunk that is already in host memory."""
    bulk_lanes: int = 0
    direct: int = 0
    """On a GPU, the size of a chunk that goes there straight from its file."""

    @staticmethod
    def on_host(memory: int, lanes: int, chunk: int, expansion: int = 1) -> MemoryBudget:
        """Half goes to the lanes and sorters. Their data is `expansion` times as large while in use."""
        lanes = max(1, min(lanes, memory // _MIN_LANE_BYTES))
        largest = max(MIN_SIZE_BYTES, min(1 << 30, memory // (16 * lanes * expansion)))
        table = max(MIN_SIZE_BYTES, memory // (8 * lanes))
        run = min(_MAX_RUN_BYTES // expansion, largest)
        return MemoryBudget(lanes, min(chunk, largest // 4), lanes, run, largest, table)

    def backed_off(self, times: int) -> MemoryBudget:
        """After memory has run out that many times."""
        if not times:
            return self
        sizes = {
            name: min(size, max(MIN_SIZE_BYTES, size >> 2 * times))
            for name in ("chunk", "run", "largest", "table", "bulk", "direct")
            if (size := getattr(self, name))
        }
        lanes = max(1, self.lanes >> times)
        return replace(self, lanes=lanes, sorters=1, bulk_lanes=1, kept=0, **sizes)


class Device(ABC):
    name: str
    space: MemorySpace

    def memory_limit(self, asked: int | None) -> int | None:
        """Of the device's own memory, if it has any."""
        return None

    @abstractmethod
    def memory_budget(self, memory: int, device_memory: int | None) -> MemoryBudget: ...

    @abstractmethod
    def close(self) -> None:
        """Releases buffers and processes."""
