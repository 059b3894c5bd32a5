"""Several workers: balance, failures and the cost of Ray. All nodes are on this machine."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpmr
from benchmarks.__main__ import describe_machine
from benchmarks.baselines import array_peers
from benchmarks.distributed import cluster_processes, loopback
from benchmarks.distributed.cluster_processes import compute_bound_job
from benchmarks.harness import data
from benchmarks.harness.checks import require, run_compiled
from benchmarks.harness.tables import Cells, print_table, verdict
from benchmarks.harness.timing import log, timed
from benchmarks.suites.pipeline import nearest
from gpmr import apps
from gpmr.devices import discovery
from gpmr.devices.memory import machine

_OBJECT_STORE_BYTES = 200 << 20
_LOCAL_DEVICES = {
    "one local worker": ["cuda:0"],
    "two local workers": ["cuda:0", "cuda:0"],
    "the GPU and the CPU": ["cuda:0", "cpu"],
}
_TASKS = 200_000, 5_000  # M and R, the numbers of map and reduce tasks


class ClusterBenchmark:
    """The parts of the benchmark, a method each, with the rows and targets that they add."""

    PARTS = ("scheduler", "resume", "nodes", "straggler", "gpu")

    def __init__(self, folder: Path, scale: float, repeats: int) -> None:
        self.folder, self.scale, self.repeats = folder, scale, repeats
        self.count = int(scale * 4_000_000)
        self.rows: list[Cells] = []
        self.targets: list[Cells] = []

    def scheduler(self) -> None:
        """Time the scheduler alone, on a job and on one with four times the tasks."""
        found = []
        for share in (4, 1):
            maps, reduces = (int(self.scale * count) // share for count in _TASKS)
            found.append(_start_child("scheduler", maps, reduces).communicate()[0].split())
            self._add_row(
                f"The scheduler alone, M = {maps:,} and R = {reduces:,}", float(found[-1][0])
            )
        growth, peak = float(found[1][0]) / float(found[0][0]), int(found[1][1])
        what = "The scheduler's time for 4 times M and R"
        self.targets += [
            target(what, "near 4×, not 16×", f"{growth:.1f}×", growth < 8),
            target("Its process's peak memory", "under 1 GB", f"{peak / 1e6:.0f} MB", peak < 1e9),
        ]

    def resume(self) -> None:
        """Kill a checkpointed job at 80%, and measure how much of it runs again.

        Both runs print the share that is done, and the second begins with what it has restored.
        """
        arguments = "resume", 4 * self.count, self.folder / "checkpoint"
        with _start_child(*arguments) as first:
            assert first.stdout is not None
            killed = next(done for done in map(float, first.stdout) if done >= 0.8)
            first.kill()
        restored, *_, total = map(float, _start_child(*arguments).communicate()[0].split())
        require(total == 4 * self.count, "The resumed job")
        what = f"The share of the job that runs after a kill at {killed:.0%}"
        self.targets.append(target(what, "under 30%", f"{1 - restored:.0%}", restored > 0.7))

    def nodes(self) -> None:
        """Time a compute-bound job on one core, on one node and on two, then a large shuffle."""
        job, times = compute_bound_job(self.count), []
        with gpmr.Engine("cpu", max_workers=1) as engine:
            alone, expected = self._time("A job that computes, one core without Ray", job, engine)
        with loopback.started(1, store=_OBJECT_STORE_BYTES) as cluster:
            for name in ("one node", "two nodes"):
                with gpmr.Engine("cpu", cluster="auto") as engine:
                    seconds, result = self._time(f"The same, {name} of one core", job, engine)
                    require(list(result) == list(expected), name)
                    times.append(seconds)
                    cluster.add() if name == "one node" else self._shuffle(engine)
        efficiency = min(alone, times[0]) / 2 / times[1]
        what = "Two nodes' efficiency, against the faster of the runs on one core"
        self.targets.append(target(what, "85%", f"{efficiency:.0%}", efficiency >= 0.85))

    def straggler(self) -> None:
        """Time a job on three healthy nodes, and then with a fourth that is throttled."""
        job = compute_bound_job(3 * self.count)
        with loopback.started(1, 1, 1) as cluster:
            with gpmr.Engine("cpu", cluster="auto") as engine:
                healthy, expected = self._time("A job on three nodes", job, engine)
            node, worst = cluster.add(), 0.0
            for _ in range(self.repeats):  # a new engine knows nothing of its workers' speeds
                with gpmr.Engine("cpu", cluster="auto") as engine:
                    run_compiled(job, engine)
                    with _slowed(*cluster.workers(node)):
                        seconds, result = timed(partial(run_compiled, job, engine), 1)
                require(list(result) == list(expected), "The job with a slow worker")
                worst = max(worst, seconds)
                print(f"backups: {result.report.backups}", file=sys.stderr)
        self._add_row("With a fourth that turns 10 times slower, the worst run", worst)
        what = "With a slow worker, against the healthy ones alone"
        self.targets.append(
            target(what, "1.3× the time", f"{worst / healthy:.2f}×", worst <= 1.3 * healthy)
        )

    def gpu(self) -> None:
        """Time three jobs on one GPU through local workers and Ray actors, and kill an actor."""
        if not discovery.gpus().found:
            return
        jobs, times = self._gpu_jobs(), {}

        def time_jobs(name: str, engine: gpmr.Engine) -> None:
            for work, (job, check) in jobs.items():
                times[work, name], result = self._time(f"{work}, {name}", job, engine)
                require(check(result), f"{work}, {name}")

        for name, devices in _LOCAL_DEVICES.items():
            with gpmr.Engine(devices) as engine:
                time_jobs(name, engine)
        with loopback.started(machine.cores(), gpus=1, store=2 << 30) as cluster:
            with gpmr.Engine("cuda", cluster="auto") as engine:
                time_jobs("one actor", engine)
            with gpmr.Engine(["cuda", "cuda"], cluster="auto") as engine:
                time_jobs("two actors", engine)
                for work, (job, check) in jobs.items():
                    result = _with_a_kill(job, engine, cluster)
                    require(check(result) and result.report.retries, f"{work} with a kill")
                    self._add_row(f"{work}, two actors, one killed", result.report.seconds)
        work = next(iter(jobs))
        share = times[work, "one local worker"] / times[work, "one actor"]
        what = "Word count through one actor, against the local rate"
        self.targets.append(target(what, "80%", f"{share:.0%}", share >= 0.8))

    def _gpu_jobs(self) -> dict[str, tuple[gpmr.Pairs, Callable[[gpmr.Result], Any]]]:
        """Return each job by its label, with a function that checks its result."""
        text = data.prose(self.folder / "prose", int(self.scale * 16e9), data.LATIN)
        counting = apps.wordcount(gpmr.read_text(text))
        with gpmr.Engine("cpu") as engine:
            counts = list(run_compiled(counting, engine))
        (numbers := data.integers(int(self.scale * 2**26), 2**31)).tofile(self.folder / "numbers")
        in_order = np.sort(numbers)
        points = data.points(int(self.scale * 2**25))
        points.tofile(self.folder / "points")
        cached, centres = gpmr.read_binary(self.folder / "points", ("f4", 4)).cache(), points[:32]
        means = array_peers.numpy_kmeans(points, centres)
        return {
            f"Word count, {text.stat().st_size / 1e9:.0f} GB": (
                counting,
                lambda r: list(r) == counts,
            ),
            f"Sort of {len(numbers):,} integers": (
                apps.sort(gpmr.read_binary(self.folder / "numbers", numbers.dtype)),
                lambda result: np.array_equal(result.to_arrow()["key"], in_order),
            ),
            "k-means step, cached": (
                cached.map(partial(nearest, centres.copy())).reduce(gpmr.Mean()),
                lambda result: np.allclose(result.to_numpy()[1], means, atol=1e-6),
            ),
        }

    def _shuffle(self, engine: gpmr.Engine) -> None:
        """Time a sort in which the half that changes nodes is three times the object store."""
        records = data.records(int(self.scale * 7 * _OBJECT_STORE_BYTES) // 112)
        records.tofile(path := self.folder / "records")
        job = apps.sort(gpmr.read_binary(path, "V100"), key_size=10)
        result = job.run(engine, output=self.folder / "sorted", format="binary")
        (shard,) = (self.folder / "sorted").glob("part-*")
        found, order = (
            np.fromfile(shard, np.uint8),
            np.argsort(records[:, :10].copy().view("S10")[:, 0], kind="stable"),
        )
        require(np.array_equal(found.reshape(-1, 100), records[order]), "The large shuffle")
        size = result.report.shuffled_bytes
        self._add_row(
            f"A sort that shuffles {size / 1e6:,.0f} MB, two nodes", result.report.seconds
        )
        what = "A shuffle that finishes, against a node's object store"
        self.targets.append(
            target(
                what, "3×", f"{size / _OBJECT_STORE_BYTES:.1f}×", size >= 3 * _OBJECT_STORE_BYTES
            )
        )

    def _time(self, work: str, job: gpmr.Pairs, engine: gpmr.Engine) -> tuple[float, gpmr.Result]:
        run_compiled(job, engine)
        seconds, result = timed(partial(run_compiled, job, engine), self.repeats)
        self._add_row(work, seconds)
        return seconds, result

    def _add_row(self, work: str, seconds: float) -> None:
        log(f"{work}: {seconds:.3g} s")
        self.rows.append([work, f"{seconds:.3g}"])


def target(what: str, goal: str, measured: str, met: bool) -> Cells:
    """Return a row of the table of targets."""
    return [what, goal, measured, verdict(met)]


@contextmanager
def _slowed(process: Any) -> Iterator[None]:
    """Let a process run for only a tenth of the time, within the block."""

    def throttle() -> None:
        while not stop.is_set():
            process.suspend()
            time.sleep(0.045)
            process.resume()
            time.sleep(0.005)

    stop = threading.Event()
    (thread := threading.Thread(target=throttle)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _with_a_kill(job: gpmr.Pairs, engine: gpmr.Engine, cluster: loopback.Loopback) -> gpmr.Result:
    """Run a job, and kill one worker once part of the input is mapped.

    The job is first repeated until it runs on two workers, so the last victim has been replaced.
    """

    def kill(done: int, total: int | None) -> None:
        if done and victims:
            victims.pop().kill()

    while len({bar.worker for bar in run_compiled(job, engine).report._trace.bars}) < 2:
        time.sleep(0.5)
    victims = cluster.workers(cluster.nodes[0])[:1]
    return job.run(engine, strict=True, progress=kill)


def _start_child(*arguments: Any) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", cluster_processes.__name__, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="1 needs 5 cores and 20 GB of disk")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=ClusterBenchmark.PARTS)
    options = parser.parse_args()
    print(f"{describe_machine()}; ray {loopback.ray.__version__}", flush=True)
    with tempfile.TemporaryDirectory(prefix="gpmr-benchmark-") as folder:
        benchmark = ClusterBenchmark(Path(folder), options.scale, options.repeats)
        for part in options.only or benchmark.PARTS:
            getattr(benchmark, part)()
    print_table("Several workers; all answers agree", ["Work", "Seconds"], benchmark.rows)
    print_table("Targets", ["Measure", "Target", "Measured", ""], benchmark.targets)


if __name__ == "__main__":
    main()
