"""Launches over a list of records, with as many running at once as their scratch space allows.

Warps take the list's records in turn. If the longest come first, a warp's records end at about the
same time, and the scratch space that a thread gets for its first record serves all its others.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpmr.devices.base import record_lists
from gpmr.devices.base.costs import ProgramCosts
from gpmr.devices.base.launch import MIN_POOL_BYTES, CompiledDevice, LaunchQueue, Status
from gpmr.devices.base.record_lists import Indices, Records
from gpmr.model.outcomes.stops import Stop

# The threads are this many times as many as could each get the longest record's worth of bytes.
_SPARE_THREADS = 2
_SCRATCH_MARGIN = 1.5
_FEWEST_THREADS = 16  # a block has this many warps
_HOPELESS = (
    8  # if so many records of the smallest launch lack scratch space, the rest are not tried
)


class Grid(NamedTuple):
    """The threads of one launch, and how many in each warp take a record."""

    threads: int
    width: int


LaunchSome = Callable[[Indices, Grid], Status]
"""Launches the records at some indices of a list, and sets the reason of each that stops."""


class ListRunner:
    """Runs lists of one program's records on one device, within `limit` bytes of scratch space."""

    def __init__(self, device: CompiledDevice, costs: ProgramCosts, limit: int) -> None:
        self._device = device
        self._costs = costs
        self._limit = limit

    def run(self, queue: LaunchQueue, records: Records, launch: LaunchSome) -> None:
        """Launch until every record has finished, or has a reason that no other launch would mend.

        The queue has its pool ready for each launch. A full table must have grown after it.
        """
        todo, scratch = np.arange(len(records)), self._costs.scratch
        while len(todo):
            at_once, load = self._concurrency(queue, record_lists.sizes(records[todo]), scratch)
            wanted = max(MIN_POOL_BYTES, int(scratch * load))
            queue.ensure_pool(min(self._limit, 1 << (wanted - 1).bit_length()))
            records["reason"][todo] = Stop.FINISHED
            status = launch(todo, self._grid(queue, at_once))
            reasons = records["reason"][todo]
            starved, again = reasons == Stop.SCRATCH_FULL, reasons == Stop.TABLE_FULL
            again[status.taken :] = True
            if len(todo) == len(records) and (starved.any() or not again.any()):
                self._learn(status.pool_used / load, is_enough=not starved.any())
            if queue.pool_size < self._limit or at_once > _FEWEST_THREADS:
                again |= starved
                scratch *= 4 if starved.any() else 1
            elif np.count_nonzero(starved) >= _HOPELESS:
                records["reason"][todo[again]] = Stop.SCRATCH_FULL
                return
            todo = todo[again]

    def _concurrency(self, queue: LaunchQueue, sizes: Any, scratch: float) -> tuple[int, int]:
        """Return how many records should run at once, and the bytes of the first so many."""
        totals = np.cumsum(sizes)
        useful = min(len(sizes), queue.threads, int(_SPARE_THREADS * totals[-1] // sizes.max()))
        count = max(1, min(useful, int(np.searchsorted(totals, self._limit // scratch, "right"))))
        return count, int(totals[count - 1])

    def _grid(self, queue: LaunchQueue, at_once: int) -> Grid:
        """Spread records over this lane's part of the warps, since those of one warp diverge."""
        warp = 1 << queue.space.team_bits
        warps = max(1, queue.threads // (warp * max(1, len(self._device.busy))))
        width = min(warp, -(-at_once // warps))
        return Grid(warp * -(-at_once // width), width)

    def _learn(self, asked: float, *, is_enough: bool) -> None:
        """Update the guess at the scratch space per byte, from what a launch has asked for."""
        costs = self._costs
        if is_enough:
            costs.scratch = max(1, _SCRATCH_MARGIN * asked, costs.scratch / 2)
        else:
            costs.scratch = max(costs.scratch, 2 * _SCRATCH_MARGIN * asked)
