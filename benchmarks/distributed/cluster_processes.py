"""The parts of the cluster's benchmark that need a process of their own."""

from __future__ import annotations

import random
import sys
import time

import gpmr
from benchmarks.distributed.simulator import Simulator, phase_of
from benchmarks.harness import processes

_WORKERS = 2000
_LOST = 10


def collatz(number: int) -> tuple[int, int]:
    steps, value = 0, number + 1
    while value != 1:
        value = 3 * value + 1 if value % 2 else value // 2
        steps += 1
    return steps, 1


def computing(count: int) -> gpmr.Pairs:
    return gpmr.from_items(range(count)).map(collatz).reduce(gpmr.Sum())


def schedule(maps: int, reduces: int) -> None:
    """Each grain is a task. Some workers are lost during the reduces, so their maps run again."""
    simulator, chance, ended = Simulator(_WORKERS), random.Random(0), []

    def lose_a_few() -> None:
        ended.append(None)
        if len(ended) % max(1, reduces // _LOST) == 1:
            simulator.lose(chance.choice(list(simulator.scheduler.workers)))

    def cost(*attempt: object) -> dict[str, float]:
        return {"work": chance.uniform(1, 2) * (10 if chance.random() < 0.001 else 1)}

    began = time.perf_counter()
    mapping = phase_of(maps, 1)
    reducing = phase_of(reduces, 1, mapping)
    mapping.max_items = reducing.max_items = 1
    simulator.run(mapping, cost)
    simulator.run(reducing, cost, lose_a_few)
    if len(reducing.tasks()) != reduces or simulator.attempts < maps + reduces:
        raise SystemExit("tasks are missing")
    print(time.perf_counter() - began, processes.peak())


def resume(count: int, checkpoint: str) -> None:
    def show(done: int, total: int | None) -> None:
        print(done / count, flush=True)

    with gpmr.Engine(["cpu", "cpu"], max_workers=1) as engine:
        result = computing(count).run(engine, strict=True, checkpoint=checkpoint, progress=show)
    print(sum(result.to_dict().values()))


if __name__ == "__main__":
    if sys.argv[1] == "scheduler":
        schedule(int(sys.argv[2]), int(sys.argv[3]))
    else:
        resume(int(sys.argv[2]), sys.argv[3])
