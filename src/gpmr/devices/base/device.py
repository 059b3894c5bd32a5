"""The interface of a device, and how its memory budget is divided.

A device has several lanes, each a host thread that maps one split at a time. Reading, copying and
computing overlap because the lanes do.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace

from gpmr.devices.memory.host import MemorySpace
from gpmr.model.support.frozen import frozen

MIN_SIZE_BYTES = 32 << 10  # no budget or back-off makes a chunk, sorted run or table smaller
MAX_SCRATCH_BYTES = 2 << 30
# A small budget gets one lane for each this many bytes. With less, sorted runs are so small that
# their number costs more than another core gains.
_MIN_LANE_BYTES = 48 << 20
_MAX_RUN_BYTES = 32 << 20  # of a sorted run on the host


class Cancelled(Exception):
    """The job was stopped while a lane was at work."""


@frozen
class MemoryBudget:
    """A device's memory budget, divided among its uses. Sizes are in bytes."""

    lanes: int
    """The number of splits that are mapped at once."""
    chunk: int
    """The preferred size of a chunk."""
    sorters: int
    """How many sorted runs or key ranges are sorted at once. Each takes about 5 times its size."""
    run: int
    """The size of a sorted run."""
    largest: int
    """The most that may be sorted at once, or written by one launch."""
    table: int
    """The size at which a hash table stops growing."""
    scratch: int = MAX_SCRATCH_BYTES
    """The most scratch space for one lane."""
    kept: int = 0
    """On a GPU, how much of the sorted runs stays there, and as much again of the result."""
    bulk: int = 0
    """On a GPU, the size of a chunk that is already in host memory."""
    bulk_lanes: int = 0
    """The number of lanes for chunks of the size `bulk`."""
    direct: int = 0
    """On a GPU, the size of a chunk that goes there straight from its file."""
    shared: int = 0
    """On the CPU, the most pairs that its lanes index together, which is more than one sorts."""

    @property
    def broadcast(self) -> int:
        """The most pairs, in bytes, that a join sends to every worker and indexes whole."""
        return self.largest // 2

    @staticmethod
    def on_host(memory: int, lanes: int, chunk: int, expansion: int = 1) -> MemoryBudget:
        """Divide host memory, of which half goes to the lanes and sorters.

        Their data is `expansion` times as large while it is in use.
        """
        lanes = max(1, min(lanes, memory // _MIN_LANE_BYTES))
        largest = max(MIN_SIZE_BYTES, min(1 << 30, memory // (16 * lanes * expansion)))
        table = max(MIN_SIZE_BYTES, memory // (8 * lanes))
        run = min(_MAX_RUN_BYTES // expansion, largest)
        return MemoryBudget(lanes, min(chunk, largest // 4), lanes, run, largest, table)

    def shrunk_to(self, share: float) -> MemoryBudget:
        """Return the budget with a share of its room for pairs, and the same chunks."""
        return self._scaled(share, "run", "largest", "table", "kept")

    def backed_off(self, times: int) -> MemoryBudget:
        """Return a smaller budget, for work that has run out of memory that many times."""
        if not times:
            return self
        names = "chunk", "run", "largest", "table", "scratch", "bulk", "direct"
        smaller, lanes = self._scaled(4**-times, *names), max(1, self.lanes >> times)
        return replace(smaller, lanes=lanes, sorters=1, bulk_lanes=1, kept=0)

    def _scaled(self, share: float, *names: str) -> MemoryBudget:
        """Return the budget with a share of each named size, down to `MIN_SIZE_BYTES`."""
        sizes = {name: getattr(self, name) for name in names}
        least = MIN_SIZE_BYTES
        return replace(self, **{n: min(s, max(least, int(s * share))) for n, s in sizes.items()})


class Device(ABC):
    """A processor that maps chunks, with the memory space that holds its arrays."""

    name: str
    space: MemorySpace

    def memory_limit(self, asked: int | None) -> int | None:
        """Return this worker's share of the device's own memory, or None if it has none."""
        return None

    def held_bytes(self) -> int:
        """Return how much of the device's memory its scratch space and its cache take now."""
        return 0

    @abstractmethod
    def memory_budget(self, memory: int, device_memory: int | None) -> MemoryBudget:
        """Divide the user's limits on host and device memory among their uses."""

    @abstractmethod
    def close(self) -> None:
        """Release the device's buffers and processes."""
