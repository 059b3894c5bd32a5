"""Launches over a list of records, with as many running at once as their scratch space allows.

Warps take the list's records in turn. If the longest come first, a warp's records end at about the
same time, and the scratch space that a thread gets for its first record serves all its others.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpmr.devices.base import record_lists
from gpmr.devices.base.costs import ProgramCosts
from gpmr.devices.base.launch import MIN_POOL_BYTES, CompiledDevice, LaunchQueue, Status
from gpmr.devices.base.record_lists import Indices, Records
from gpmr.model.outcomes.stops import Stop

# A launch lasts as long as its longest record, so it needs few more threads than could each get
# that many bytes. Further ones only crowd the GPU's caches.
_SPARE_THREADS = 1.25
_WARPS_PER_BLOCK = 16  # a launch has whole blocks
_SCRATCH_MARGIN = 1.25
_MAX_STARVED_SHARE = 0.01  # of a list, before all later records get more scratch space
# If so many records of the smallest launch lack scratch space, the rest are not tried.
_HOPELESS = 8


class Grid(NamedTuple):
    """The shape of one launch."""

    threads: int
    width: int
    """How many threads of each warp take a record."""
    scratch_per_byte: int


LaunchSome = Callable[[Indices, Grid], Status]
"""Launches the records at some indices of a list, and sets the reason of each that stops."""


class ListRunner:
    """Runs lists of one program's records on one device, within `limit` bytes of scratch space."""

    def __init__(
        self, device: CompiledDevice, costs: ProgramCosts, limit: int, occupancy: float = 1
    ) -> None:
        """Take as `occupancy` the share of a queue's threads that the kernel's registers allow."""
        self._device = device
        self._costs = costs
        self._limit = limit
        self._occupancy = occupancy

    def run(self, queue: LaunchQueue, records: Records, launch: LaunchSome) -> None:
        """Launch until every record has finished, or has a reason that no other launch would mend.

        The queue has its pool ready for each launch. A full table must have grown after it.
        """
        todo, scratch = np.arange(len(records)), math.ceil(self._costs.scratch)
        sizes, reasons = record_lists.sizes(records), records["reason"]
        while len(todo):
            grid, load = self._plan(queue, sizes[todo], scratch)
            wanted = max(MIN_POOL_BYTES, scratch * load)
            queue.ensure_pool(min(self._limit, 1 << (wanted - 1).bit_length()))
            reasons[todo] = Stop.FINISHED
            status = launch(todo, grid)
            starved, again = reasons[todo] == Stop.SCRATCH_FULL, reasons[todo] == Stop.TABLE_FULL
            if len(todo) == len(records) and not again.any():
                self._learn(
                    min(scratch, status.scratch_per_byte) or status.pool_used / load,
                    float(starved.mean()),
                )
            again[status.taken :] = True
            if scratch * load <= self._limit:
                again |= starved
                scratch *= 4 if starved.any() else 1
            elif np.count_nonzero(starved) >= _HOPELESS:
                reasons[todo[again]] = Stop.SCRATCH_FULL
                return
            todo = todo[again]

    def _plan(self, queue: LaunchQueue, sizes: Indices, scratch: int) -> tuple[Grid, int]:
        """Return a launch's shape, and the bytes of the records that it starts with.

        They are spread over this lane's part of the warps, since those in one warp slow each other.
        """
        totals, warp = np.cumsum(sizes), 1 << queue.space.team_bits
        fitting = int(np.searchsorted(totals, self._limit // scratch, "right"))
        useful = math.ceil(_SPARE_THREADS * totals[-1] / sizes.max())
        count = max(1, min(fitting, useful, queue.threads))
        warps = self._device.per_lane(self._occupancy * queue.threads / warp)
        width = min(warp, math.ceil(count / max(1, warps)))
        if count < len(sizes):
            block = min(queue.threads, _WARPS_PER_BLOCK * width)
            count = min(len(sizes), max(block, count - count % block))
        load = int(totals[count - 1])
        return Grid(warp * -(-count // width), width, min(scratch, self._limit // load)), load

    def _learn(self, wanted: float, starved_share: float) -> None:
        """Update the guess at the scratch space per byte, from what a launch has wanted."""
        costs = self._costs
        if starved_share > _MAX_STARVED_SHARE:
            costs.scratch = max(costs.scratch, 2 * wanted)
        elif not starved_share:
            costs.scratch = max(1, _SCRATCH_MARGIN * wanted, 0.75 * costs.scratch)
