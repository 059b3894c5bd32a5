"""The reduce phase of a spread job.

Its grains are ranges of keys, cut once every map has given a sample. So they are even whatever the
order of the input, and their results are in key order. Each task takes its ranges from every worker
at once, which makes the transfers number R times the workers and not R times M.
"""

from __future__ import annotations

from typing import Any

from gpmr.driver.distributed.phases import DriverPhase, PhaseOutputs
from gpmr.scheduler.phases import Speeds, Task
from gpmr.workers.pool import Pool
from gpmr.workers.protocol.messages import Broadcast, LocalBroadcast, TaskRequest
from gpmr.workers.protocol.selections import KeySelection

WORTH_A_TASK = 4 << 20
"""Bytes of pairs, unless a function of the user's is called for each key."""

_FOR_EACH_WORKER = 32
_LARGEST = 256 << 20


class ReducePhase(DriverPhase):
    kind = "reduce"

    def __init__(
        self,
        work: Broadcast[Any],
        pool: Pool,
        runs: PhaseOutputs,
        cuts: list[bytes],
        speeds: Speeds,
    ) -> None:
        super().__init__(work, runs.stages, speeds)
        self._pool = pool
        self._runs = runs
        self._cuts = pool.broadcast(cuts)

    def order(self, task: Task, worker: str, output: str) -> TaskRequest:
        items = (
            self._runs.shared(self._pool.broadcast),
            KeySelection(self._cuts, task.start, task.stop),
        )
        return TaskRequest(output, self.work, LocalBroadcast(items))


def size_for(total: int, workers: int, least: int) -> int:
    return min(_LARGEST, max(least, total // (_FOR_EACH_WORKER * workers)))


def cut(runs: PhaseOutputs, workers: int, least: int, most: int) -> list[tuple[bytes, int]]:
    """Where each range starts, and its size in bytes: between `least` and `most` if keys allow."""
    wanted = min(most, size_for(runs.size, workers, least))
    samples = sorted(s for task in runs.tasks for s in runs.done(task).receipt.summary.samples)
    starts, sizes, last = [b""], [0], b""
    for code, weight in samples:
        if sizes[-1] >= max(1, wanted) and code != last:
            starts.append(code)
            sizes.append(0)
        sizes[-1] += weight
        last = code
    return list(zip(starts, sizes, strict=True))
