"""The reduce phase of a distributed run.

Its work items are ranges of keys, cut once every map task has given a sample. So they are even
whatever the order of the input, and their results are in key order. Each task fetches its ranges
from each worker at once, so the transfers number the reduce tasks times the workers, and not times
the map tasks.
"""

from __future__ import annotations

from typing import Any

from gpmr.driver.distributed.phases import DriverPhase, PhaseOutputs
from gpmr.scheduler.phases import Speeds, Task
from gpmr.workers.pool import Pool
from gpmr.workers.protocol.messages import Broadcast, LocalBroadcast, TaskRequest
from gpmr.workers.protocol.selections import KeySelection

MIN_TASK_BYTES = 4 << 20
"""The pairs that repay a task, unless a function of the user's is called for each key."""

_RANGES_PER_WORKER = 32  # enough for the scheduler to balance the workers
_MAX_RANGE_BYTES = 256 << 20


class ReducePhase(DriverPhase):
    """A phase that reduces the map's sorted runs, in the ranges between the encoded keys `cuts`."""

    label = "reduce"

    def __init__(
        self,
        work: Broadcast[Any],
        pool: Pool,
        runs: PhaseOutputs,
        cuts: list[bytes],
        speeds: Speeds,
    ) -> None:
        super().__init__(work, runs.phases, speeds)
        self._pool = pool
        self._runs = runs
        self._cuts = pool.broadcast(cuts)

    def request(self, task: Task, worker: str, output: str) -> TaskRequest:
        items = (
            self._runs.broadcast_manifest(self._pool.broadcast),
            KeySelection(self._cuts, task.start, task.stop),
        )
        return TaskRequest(output, self.work, LocalBroadcast(items))


def size_for(total: int, workers: int, min_bytes: int) -> int:
    """Return the bytes to aim for in each range, out of `total`."""
    return min(_MAX_RANGE_BYTES, max(min_bytes, total // (_RANGES_PER_WORKER * workers)))


def cut(
    runs: PhaseOutputs, workers: int, min_bytes: int, max_bytes: int
) -> list[tuple[bytes, int]]:
    """Return the encoded key at which each range starts, with the range's size in bytes.

    A size is between `min_bytes` and `max_bytes` if the keys allow.
    """
    size = min(max_bytes, size_for(runs.size, workers, min_bytes))
    samples = sorted(s for task in runs.tasks for s in runs.accepted(task).result.summary.samples)
    starts, sizes, last = [b""], [0], b""
    for code, weight in samples:
        if sizes[-1] >= max(1, size) and code != last:
            starts.append(code)
            sizes.append(0)
        sizes[-1] += weight
        last = code
    return list(zip(starts, sizes, strict=True))
