"""GPMR's five benchmarks, the strategies, and jobs that do not fit in memory."""

from __future__ import annotations

import gc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import gpmr
from benchmarks import data, peers, processes
from benchmarks.timing import Row, print_table, target, timed
from gpmr import apps
from gpmr.devices import discovery

STRATEGIES = ("auto", "accumulate", "partial", "combine", "none")


def once(number: int) -> tuple[int, int]:
    return number, 1


def nearest(centres: Any, point: Any) -> tuple[Any, Any]:
    return np.argmin(((centres - point) ** 2).sum(axis=1)), point


def require(holds: object, what: str) -> None:
    if not holds:
        raise SystemExit(f"{what}: the answer is wrong")


def finished(job: gpmr.Pairs, engine: gpmr.Engine) -> gpmr.Result:
    result = job.run(engine, strict=True)
    if result.report.interpreted:
        raise SystemExit(f"{result.report.interpreted} records ran in CPython")
    return result


class PipelineBenchmark:
    """Without a GPU, the same jobs run on the CPU, and only the last part has a target."""

    PARTS = ("counts", "strategies", "kmeans", "linreg", "matmul", "sort", "spill")

    def __init__(self, folder: Path, scale: float, repeats: int, *, with_peers: bool) -> None:
        self.folder, self.scale, self.with_peers = folder, scale, with_peers
        self.on_gpu = bool(discovery.gpus().found)
        self.device = "cuda" if self.on_gpu else "cpu"
        self.repeats = repeats if self.on_gpu else min(repeats, 3)
        self.with_torch = self.on_gpu and with_peers and find_spec("torch") is not None
        self.rows: list[Row] = []
        self.targets: list[Row] = []

    def run(self, parts: list[str]) -> list[Row]:
        for part in parts:
            with gpmr.Engine(self.device) as engine:
                getattr(self, part)(engine)
                gc.collect()
        if self.rows:
            print_table("The pipeline; all answers agree", ["Work", "Engine", "Seconds"], self.rows)
        return self.targets

    def counts(self, engine: gpmr.Engine) -> None:
        numbers = data.integers(self._scaled(2**27), 2**26)
        expected = data.counted(numbers)
        work = "Integer counts, host to host"

        def host_to_host(engine: gpmr.Engine) -> Any:
            return finished(apps.count(gpmr.from_array(numbers)), engine).to_numpy()

        in_core, found = self._time(work, partial(host_to_host, engine))
        require(np.array_equal(found, expected), work)
        job = apps.count(gpmr.from_array(self._resident(numbers)))
        resident, result = self._time("Integer counts, resident", partial(finished, job, engine))
        require(np.array_equal(result.to_numpy(), expected), "Integer counts, resident")
        if self.with_torch:
            peer, found = self._time(work, partial(peers.torch_unique, numbers), "torch.unique")
            require(np.array_equal(found, expected), "torch.unique")
            self._at_least(f"{work}, against torch.unique", peer / in_core, 5)
            peer, _ = self._time(
                "Integer counts, resident", peers.resident_unique(numbers), "torch.unique"
            )
            self._within("Integer counts, resident, against torch.unique", resident / peer, 3)
        if self.on_gpu:
            budget = 4 * len(numbers)  # a pair is two numbers of eight bytes
            with gpmr.Engine("cuda", device_memory=budget) as small:
                name = f"{work}, `device_memory` {budget / 2**20:.0f} MiB"
                seconds, found = self._time(name, partial(host_to_host, small))
            require(np.array_equal(found, expected), name)
            self._within(
                "Integer counts in a quarter of the pairs' size, against in core",
                seconds / in_core,
                2.5,
            )

    def strategies(self, engine: gpmr.Engine) -> None:
        table = []
        for name, below in (("1,000 keys", 1000), ("keys below 2²⁶", 2**26)):
            numbers = data.integers(self._scaled(2**27), below)
            expected = data.counted(numbers)
            places = {"from the host": numbers} | (
                {"resident": self._resident(numbers)} if self.on_gpu else {}
            )
            for place, array in places.items():
                seconds = []
                for strategy in STRATEGIES:
                    job = gpmr.from_array(array).map(once).reduce(gpmr.Sum(), strategy=strategy)
                    finished(job, engine)
                    spent, result = timed(
                        f"{name}, {place}, {strategy}", partial(finished, job, engine), self.repeats
                    )
                    require(np.array_equal(result.to_numpy(), expected), strategy)
                    seconds.append(spent)
                table.append([f"{name}, {place}", *(f"{spent:.3g}" for spent in seconds)])
                self._within(
                    f"`auto` against the best, {name}, {place}", seconds[0] / min(seconds[1:]), 1.2
                )
        print_table("Seconds for each strategy", ["Integer counts", *STRATEGIES], table)

    def kmeans(self, engine: gpmr.Engine) -> None:
        points = data.repeated(
            self._scaled(2**25), lambda random, n: random.random((n, 4), np.float32)
        )
        centres = points[:32].copy()
        cached = gpmr.from_array(points).cache()
        work = "k-means step, cached"

        def step() -> gpmr.Result:
            return finished(cached.map(partial(nearest, centres)).reduce(gpmr.Mean()), engine)

        seconds, result = self._time(work, step, repeats=3 * self.repeats)
        require(
            np.allclose(result.to_numpy()[1], peers.numpy_kmeans(points, centres), atol=1e-6), work
        )
        if self.with_torch:
            peer, found = self._time(work, peers.resident_kmeans(points, centres), "PyTorch")
            require(np.allclose(result.to_numpy()[1], found, atol=5e-3), "PyTorch's k-means")
            self._at_least("k-means step against PyTorch", peer / seconds, 10)

    def linreg(self, engine: gpmr.Engine) -> None:
        def line(random: Any, count: int) -> Any:
            x = random.uniform(0, 100, count)
            return np.column_stack([x, 3 * x + 2 + random.normal(0, 10, count)]).astype(np.float32)

        points, work = data.repeated(self._scaled(2**29), line), "Linear regression, from the host"
        seconds, fit = self._time(
            work, partial(apps.linreg, gpmr.from_array(points), engine=engine)
        )
        expected = np.polyfit(*points[: data.PIECE].astype(float).T, 1)
        whole = len(points) <= data.PIECE or len(points) % data.PIECE == 0
        require(
            np.allclose([*fit.coefficients, fit.intercept], expected, rtol=1e-9 if whole else 0.1),
            work,
        )
        if self.on_gpu:
            bare, _ = self._time(work, partial(peers.BareCopy().from_memory, points), "copy alone")
            share = bare / seconds
            self.targets.append(
                target(
                    "Linear regression against the copy alone", "70%", f"{share:.0%}", share >= 0.7
                )
            )

    def matmul(self, engine: gpmr.Engine) -> None:
        side = max(8, round(16384 * self.scale**0.5))
        a, b = (
            np.random.default_rng(seed).random((side, side), np.float32) - 0.5 for seed in (1, 2)
        )
        probe = np.random.default_rng(3).normal(size=side).astype(np.float32)
        expected, work = a @ (b @ probe), "Matrix product, host to host"

        def check(product: Any) -> None:
            error = np.linalg.norm(product @ probe - expected) / np.linalg.norm(expected)
            require(error < 1e-4, work)

        seconds, product = self._time(work, partial(apps.matmul, a, b, engine=engine))
        check(product)
        if self.on_gpu:
            peer, _ = self._time("Matrix product, resident", peers.resident_product(a, b), "cuBLAS")
            self._within("Matrix product against resident cuBLAS", seconds / peer, 1.7)
            with gpmr.Engine("cuda", device_memory="1GB") as small:
                run = partial(apps.matmul, a, b, engine=small)
                check(self._time(f"{work}, `device_memory` 1 GB", run, repeats=1)[1])

    def sort(self, engine: gpmr.Engine) -> None:
        records, work = data.records(self._scaled(10**8)), "Sort of 100-byte records, host to host"
        job = apps.sort(gpmr.from_array(records.view("V100")[:, 0]), key_size=10)
        seconds, table = self._time(
            work, lambda: finished(job, engine).to_arrow(), repeats=min(3, self.repeats)
        )
        require(_is_sorted(records, table), work)
        chosen = np.arange(0, len(records), 997)
        sample, times = _at(table, chosen), []
        del table
        for name, prepare in peers.installed("sort").items() if self.with_peers else ():
            prepare(records[:1000])()
            spent, found = timed(f"{work}, {name}", prepare(records), 1)
            self.rows.append([work, name, f"{spent:.3g}"])
            require(_at(found, chosen) == sample, name)
            times.append(spent)
            del found
        if times:
            self._at_least("Sort against the faster peer", min(times) / seconds, 4)

    def spill(self, engine: gpmr.Engine) -> None:
        memory = max(2 << 20, self._scaled(128 << 20))
        records = data.records(memory // 10)
        records.tofile(path := self.folder / "records")
        seconds, before, peak = processes.shuffle(path, memory)
        self.rows.append(
            [
                f"Sort of {records.nbytes / 1e6:,.0f} MB from a file, `memory` a tenth of it",
                "cpu",
                f"{seconds:.3g}",
            ]
        )
        times = (peak - before) / memory
        measured = f"{times:.2f}× ({(peak - before) / 1e6:.0f} MB over {before / 1e6:.0f} MB)"
        self.targets.append(
            target(
                "Its peak memory past the interpreter's, against `memory`",
                "under 2×",
                measured,
                times < 2,
            )
        )

    def _scaled(self, count: int) -> int:
        return max(64, int(count * self.scale))

    def _resident(self, array: Any) -> Any:
        if not self.on_gpu:
            return array
        import cupy

        return cupy.asarray(array)

    def _time(
        self, work: str, run: Callable[[], Any], engine: str = "", repeats: int = 0
    ) -> tuple[float, Any]:
        """A first run, which is not timed, compiles the job and fills buffers and caches."""
        run()
        seconds, answer = timed(f"{work}, {engine or self.device}", run, repeats or self.repeats)
        self.rows.append([work, engine or self.device, f"{seconds:.3g}"])
        return seconds, answer

    def _at_least(self, what: str, ratio: float, goal: float) -> None:
        if self.on_gpu:
            self.targets.append(target(what, f"{goal}× as fast", f"{ratio:.1f}×", ratio >= goal))

    def _within(self, what: str, ratio: float, goal: float) -> None:
        if self.on_gpu:
            self.targets.append(target(what, f"{goal}× the time", f"{ratio:.2f}×", ratio <= goal))


def _at(table: Any, rows: Any) -> list[bytes]:
    return [
        table["key"][row].as_py() if hasattr(table, "to_batches") else table["key"][row]
        for row in rows.tolist()
    ]


def _is_sorted(records: Any, table: Any) -> bool:
    """Every record is there once and whole, and the keys ascend. Each holds its own number."""

    def check(batch: Any) -> tuple[Any, Any, bool]:
        keys, values = (
            np.frombuffer(column.buffers()[2], np.uint8).reshape(-1, size)[column.offset :][
                : len(column)
            ]
            for column, size in zip(batch.columns, (10, 90), strict=True)
        )
        numbers, texts = values[:, :8].copy().view(np.int64)[:, 0], keys.view("S10")[:, 0]
        own = records.take(numbers, axis=0)
        is_whole = np.array_equal(own[:, :10], keys) and np.array_equal(own[:, 10:], values)
        return numbers, texts[[0, -1]], is_whole and bool((texts[:-1] <= texts[1:]).all())

    with ThreadPoolExecutor() as pool:
        numbers, ends, fine = zip(*pool.map(check, table.to_batches(1 << 19)), strict=True)
    seen, edges = np.zeros(len(records), bool), np.concatenate(ends)
    seen[np.concatenate(numbers)] = True
    return (
        all(fine)
        and len(table) == len(records)
        and bool(seen.all() and (edges[:-1] <= edges[1:]).all())
    )
