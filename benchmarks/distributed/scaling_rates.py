"""The real runs behind the scaling study: five jobs through Ray, on one worker and on two."""

from __future__ import annotations

import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gpmr
from benchmarks.__main__ import describe_machine
from benchmarks.distributed import loopback
from benchmarks.distributed.bands import BAND, band_of, product
from benchmarks.harness import data
from benchmarks.scaling import Machine, Rates
from benchmarks.suites.pipeline import nearest
from gpmr import apps
from gpmr.devices.memory import machine
from gpmr.results.trace import Bar

_REPEATS = 3
_FEW_KEYS = ("k-means step", "Linear regression")


class TimedRun(NamedTuple):
    """One real run of a job: its seconds, its finished tasks, and the shape of its map phase."""

    seconds: float
    bars: list[Bar]
    moved_bytes: int
    lanes: int
    work_items: int
    driver: float
    """The processor seconds of the driver's thread."""

    def total(self, stage: str, of: Callable[[Bar], float]) -> float:
        """Return the sum of a figure over the tasks of one stage."""
        return sum(of(bar) for bar in self.bars if bar.stage == stage)

    def count(self, stage: str) -> int:
        """Return the number of tasks of one stage."""
        return int(self.total(stage, lambda bar: 1))


def moments(point: Any) -> tuple[None, tuple[float, ...]]:
    x, y = float(point[0]), float(point[1])
    return None, (1.0, x, y, x * x, x * y, y * y)


def jobs(folder: Path, scale: float) -> dict[str, gpmr.Pairs]:
    """Write the five jobs' inputs and return the jobs. Each worker reads its own part."""
    folder.mkdir()
    side = max(8, round(8192 * scale ** (1 / 3)))
    random = np.random.default_rng(0)
    for name, rows in (("a", 4 * side), ("b", side)):
        np.save(folder / f"{name}.npy", random.random((rows, side), np.float32))
    data.integers(max(1, int(scale * 2**26)), 2**26).tofile(folder / "integers")
    data.prose(folder / "prose", max(1000, int(scale * 8e9)), data.LATIN)
    points = data.points(max(1, int(scale * 2**28)))
    points.tofile(folder / "points")
    bands = gpmr.from_chunks(range(0, 4 * side, BAND), partial(band_of, folder))
    cached = gpmr.read_binary(folder / "points", ("f4", 4)).cache()
    pairs = gpmr.read_binary(folder / "points", ("f4", 2))
    return {
        "Matrix product": bands.map_chunks(product),
        "Integer counts": apps.count(gpmr.read_binary(folder / "integers", "int32")),
        "Word count": apps.wordcount(gpmr.read_text(folder / "prose")),
        "k-means step": cached.map(partial(nearest, random.random((32, 4), "f4"))).reduce(
            gpmr.Mean()
        ),
        "Linear regression": pairs.map(moments).reduce(gpmr.Sum()),
    }


def measure(device: str, scale: float) -> Machine:
    """Run the jobs on one worker and on two, and return the rates for the simulation."""
    on_gpu = device == "cuda"
    with tempfile.TemporaryDirectory(prefix="gpmr-benchmark-") as folder:
        large, tiny = jobs(Path(folder, "large"), scale), jobs(Path(folder, "tiny"), 0)
        nodes = {"gpus": 1, "store": 2 << 30} if on_gpu else {}
        with loopback.started(machine.cores() if on_gpu else 1, **nodes) as cluster:
            with gpmr.Engine(device, cluster="auto") as engine:
                one = {name: _timed(job, engine) for name, job in large.items()}
                least = {name: _timed(job, engine) for name, job in tiny.items()}
            on_gpu or cluster.add()
            with gpmr.Engine([device] * (1 + on_gpu), cluster="auto") as engine:
                two = {name: _timed(job, engine) for name, job in large.items()}
    rates = {name: _rates(one[name], least[name], two[name]) for name in large}
    for name in _FEW_KEYS:  # their reduces are too small to time, and run the word count's code
        rates[name] = replace(rates[name], reduce_rate=rates["Word count"].reduce_rate)
    large_shuffle, small_shuffle = two["Integer counts"], two["Linear regression"]
    return Machine(
        describe_machine(),
        large_shuffle.moved_bytes / large_shuffle.total("reduce", lambda bar: bar.parts["shuffle"]),
        small_shuffle.total("reduce", lambda bar: bar.parts["shuffle"])
        / small_shuffle.count("reduce"),
        _turnaround(one, two),
        on_gpu,
        rates,
    )


def _rates(one: TimedRun, least: TimedRun, two: TimedRun) -> Rates:
    """Derive a job's rates from its run on one worker; `two` gives only its time.

    A task's overhead is its time in `least`, a run on next to no input.
    """

    def rate(stage: str) -> tuple[float, float]:
        if not one.count(stage):
            return 0.0, 0.0
        overhead = least.total(stage, _seconds) / least.count(stage)
        spent = max(1e-4, one.total(stage, _seconds) - one.count(stage) * overhead)
        return one.total(stage, lambda bar: bar.size) / spent, overhead

    size, emitted = (one.total("map", of) for of in (lambda bar: bar.size, lambda bar: bar.gave))
    is_hash_table = emitted < size / 10  # whose size hardly depends on the task's
    output = (0.0, emitted / one.count("map")) if is_hash_table else (emitted / size, 0.0)
    shape = int(size), one.work_items, one.lanes
    return Rates(*shape, *rate("map"), *output, *rate("reduce"), [one.seconds, two.seconds])


def _timed(job: gpmr.Pairs, engine: gpmr.Engine) -> TimedRun:
    """Return the median run after the first two, leaving out the result's way to the driver."""

    def record_shape(done: int, total: int | None) -> None:
        stage = engine._driver.phases[0]
        shape[:] = stage.min_items, len(stage.splits)  # type: ignore[attr-defined]

    runs, shape = [], [0, 0]
    for _ in range(2 + _REPEATS):
        began = time.thread_time()
        report = job.run(engine, strict=True, progress=record_shape).report
        bars = [bar for bar in report._trace.bars if bar.outcome == "done"]
        seconds = max(bar.ended for bar in bars) - min(bar.began for bar in bars)
        runs.append(
            TimedRun(seconds, bars, report._trace.moved_bytes, *shape, time.thread_time() - began)
        )
    print([f"{run.seconds:.3g} s, {len(run.bars)} tasks" for run in runs], file=sys.stderr)
    return sorted(runs[2:])[_REPEATS // 2]


def _turnaround(one: dict[str, TimedRun], two: dict[str, TimedRun]) -> float:
    """Return the driver's seconds for each further task, from the jobs with small results."""
    runs = [(one[name], two[name]) for name in _FEW_KEYS]
    more = sum(len(b.bars) - len(a.bars) for a, b in runs)
    return max(0.0, sum(b.driver - a.driver for a, b in runs)) / max(1, more)


def _seconds(bar: Bar) -> float:
    return bar.ended - bar.began
