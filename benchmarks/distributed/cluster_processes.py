"""The parts of the cluster's benchmark that need a process of their own."""

from __future__ import annotations

import random
import sys
import time

import gpmr
from benchmarks.distributed.simulator import Simulator, phase_of
from benchmarks.harness import processes

_WORKERS = 2000
_LOST_WORKERS = 10


def collatz(number: int) -> tuple[int, int]:
    steps, value = 0, number + 1
    while value != 1:
        value = 3 * value + 1 if value % 2 else value // 2
        steps += 1
    return steps, 1


def compute_bound_job(count: int) -> gpmr.Pairs:
    """Return a job that computes much and moves little: a histogram of Collatz path lengths."""
    return gpmr.from_items(range(count)).map(collatz).reduce(gpmr.Sum())


def schedule(maps: int, reduces: int) -> None:
    """Schedule a job on simulated workers, and print the seconds and the peak memory.

    Each work item is a task. Some workers are lost during the reduces, so their maps run again.
    """
    simulator, rng, ended = Simulator(_WORKERS), random.Random(0), []

    def lose_a_few() -> None:
        ended.append(None)
        if len(ended) % max(1, reduces // _LOST_WORKERS) == 1:
            simulator.lose(rng.choice(list(simulator.scheduler.workers)))

    def cost(*attempt: object) -> dict[str, float]:
        return {"work": rng.uniform(1, 2) * (10 if rng.random() < 0.001 else 1)}

    began = time.perf_counter()
    mapping = phase_of(maps, 1)
    reducing = phase_of(reduces, 1, mapping)
    mapping.max_items = reducing.max_items = 1
    simulator.run(mapping, cost)
    simulator.run(reducing, cost, lose_a_few)
    if len(reducing.tasks()) != reduces or simulator.attempts < maps + reduces:
        raise SystemExit("tasks are missing")
    print(time.perf_counter() - began, processes.peak_memory())


def resume(count: int, checkpoint: str) -> None:
    """Run or resume a checkpointed job, printing the share that is done and then the total."""

    def show(done: int, total: int | None) -> None:
        print(done / count, flush=True)

    with gpmr.Engine(["cpu", "cpu"], max_workers=1) as engine:
        result = compute_bound_job(count).run(
            engine, strict=True, checkpoint=checkpoint, progress=show
        )
    print(sum(result.to_dict().values()))


if __name__ == "__main__":
    if sys.argv[1] == "scheduler":
        schedule(int(sys.argv[2]), int(sys.argv[3]))
    else:
        resume(int(sys.argv[2]), sys.argv[3])
