"""GPMR's five benchmarks, the strategies, and jobs that do not fit in memory.

They run on the GPU, or without one on the CPU, where only the sort that spills has a target. All
are per-record Python functions but the matrix product, which uses the raw level. "Host to host"
starts and ends with NumPy arrays, or for the sort ends with an Arrow table, and the sort's peers
start from their own form of the table. "Resident" starts and ends on the GPU.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpmr
from benchmarks.baselines import array_peers, floors, race
from benchmarks.harness import checks, data, processes
from benchmarks.harness.bench import Bench, Call
from benchmarks.harness.checks import require, run_compiled
from benchmarks.harness.rows import Row, Time, amount
from benchmarks.harness.tables import STRATEGIES
from benchmarks.harness.timing import timed
from gpmr import apps


def count_once(number: int) -> tuple[int, int]:
    return number, 1


def nearest(centres: Any, point: Any) -> tuple[Any, Any]:
    """Map a point to the index of its nearest centre, for a k-means step."""
    return np.argmin(((centres - point) ** 2).sum(axis=1)), point


def counts(bench: Bench) -> None:
    """Time counting 2²⁷ uniform `int32` below 2²⁶, of which 58 million differ."""
    numbers = data.integers(bench.scaled(2**27), 2**26)
    numpy, expected = bench.time("NumPy", partial(data.counted, numbers), warm=lambda: None)

    def host_to_host(work: str, **budget: int) -> Row:
        with gpmr.Engine(bench.device, **budget) as engine:
            job = apps.count(gpmr.from_array(numbers))
            row, found = _measure(
                bench, work, lambda: run_compiled(job, engine).to_numpy(), numbers
            )
        require(np.array_equal(found, expected), work)
        return row

    row = host_to_host("Integer counts, host to host")
    row.peers.append(numpy)
    if not bench.on_gpu:
        row.floor = floors.memory_pass(bench, "cpu", numbers.nbytes)
        return
    row.floor = floors.copying(bench, numbers, returned=16 * len(expected[0]))
    if bench.with_torch:
        peer, found = bench.time("`torch.unique`", partial(array_peers.torch_unique, numbers))
        require(np.array_equal(found, expected), peer.name)
        row.peers.append(peer)
        row.aim_to_beat(5, peer.name)
    budget = 4 * len(numbers)  # a pair is two numbers of eight bytes
    work = "Integer counts, `device_memory` a quarter of the pairs' size"
    limited = host_to_host(work, device_memory=budget)
    limited.peers, limited.floor = [numpy], row.floor
    limited.aim_within(2.5, Time("in core", row.seconds))
    _resident_counts(bench, numbers, expected)


def _resident_counts(bench: Bench, numbers: Any, expected: Any) -> None:
    import cupy

    work, job = "Integer counts, resident", apps.count(gpmr.from_array(cupy.asarray(numbers)))
    with gpmr.Engine("cuda") as engine:
        row, result = _measure(bench, work, partial(run_compiled, job, engine), numbers)
    require(np.array_equal(result.to_numpy(), expected), work)
    row.floor = floors.sorting(bench, len(numbers), np.int32)
    if bench.with_torch:
        peer, _ = bench.time("`torch.unique`", array_peers.resident_unique(numbers))
        row.peers.append(peer)
        row.aim_within(3, peer)


def strategies(bench: Bench) -> None:
    """Time integer counts under each strategy, with few keys and with many."""
    for name, below in (("1,000 keys", 1000), ("keys below 2²⁶", 2**26)):
        numbers = data.integers(bench.scaled(2**27), below)
        places, histogram = {"from the host": numbers}, np.bincount(numbers)
        expected = np.flatnonzero(histogram), histogram[histogram > 0]
        if bench.on_gpu:
            import cupy

            places["resident"] = cupy.asarray(numbers)
        for place, array in places.items():
            times = {each: _time_strategy(bench, array, each, expected) for each in STRATEGIES}
            row = Row(f"{name}, {place}", bench.device, times["auto"], figures=times)
            row.table = "strategies"
            bench.add(row)
            if bench.on_gpu:
                row.aim_within(1.2, Time("the best", min(map(times.get, STRATEGIES[1:]))))


def _time_strategy(bench: Bench, numbers: Any, strategy: Any, expected: Any) -> float:
    job = gpmr.from_array(numbers).map(count_once).reduce(gpmr.Sum(), strategy=strategy)
    with gpmr.Engine(bench.device) as engine:
        time, result = bench.time(strategy, partial(run_compiled, job, engine))
    require(all(map(np.array_equal, result.to_numpy(), expected)), strategy)
    return time.seconds


def kmeans(bench: Bench) -> None:
    """Time one k-means step on 2²⁵ points and 32 centres."""
    points, work = data.points(bench.scaled(2**25)), "k-means step, resident"
    centres, cached = points[:32].copy(), gpmr.from_array(points).cache()

    def step() -> gpmr.Result:
        return run_compiled(cached.map(partial(nearest, centres)).reduce(gpmr.Mean()), engine)

    with gpmr.Engine(bench.device) as engine:
        row, result = bench.measure(work, bench.device, step, size=points.nbytes, runs=3)
    row.floor = floors.memory_pass(bench, bench.device, points.nbytes)
    peer, expected = bench.time(
        "NumPy", partial(array_peers.numpy_kmeans, points, centres), lambda: None
    )
    require(np.allclose(result.to_numpy()[1], expected, atol=1e-6), work)
    row.peers.append(peer)
    if bench.with_torch:
        peer, found = bench.time("PyTorch", array_peers.resident_kmeans(points, centres))
        require(np.allclose(found, expected, atol=5e-3), peer.name)
        row.peers.append(peer)
        row.aim_to_beat(10, peer.name)


def linreg(bench: Bench) -> None:
    """Time fitting a line to 2²⁹ points that start on the host."""
    points, work = data.points_by_a_line(bench.scaled(2**29)), "Linear regression, from the host"
    with gpmr.Engine(bench.device) as engine:
        run = partial(apps.linreg, gpmr.from_array(points), engine=engine)
        row, fit = _measure(bench, work, run, points)
    peer, expected = bench.time("NumPy", partial(array_peers.numpy_line, points), warm=lambda: None)
    require(np.allclose([*fit.coefficients, fit.intercept], expected, rtol=1e-8), work)
    row.peers.append(peer)
    if bench.on_gpu:
        row.floor = floors.copying(bench, points)
        row.aim_at_floor(0.7)
    else:
        row.floor = floors.memory_pass(bench, "cpu", points.nbytes)


def matmul(bench: Bench) -> None:
    """Time the product of two matrices of 16,384² `float32`."""
    side = max(8, round(16384 * bench.scale**0.5))
    a, b = (data.matrix(side, side, seed) for seed in (1, 2))

    def host_to_host(work: str, warm: Call | None = None, **budget: str) -> Row:
        with gpmr.Engine(bench.device, **budget) as engine:
            run = partial(apps.matmul, a, b, engine=engine)
            row, product = bench.measure(work, bench.device, run, size=2 * a.nbytes, warm=warm)
        require(checks.is_product(product, a, b), work)
        return row

    row = host_to_host("Matrix product, host to host")
    row.floor = floors.product(bench, a, b)
    name, multiply = ("CuPy", array_peers.cupy_product) if bench.on_gpu else ("NumPy", np.matmul)
    peer, product = bench.time(name, partial(multiply, a, b), warm=lambda: None)
    require(checks.is_product(product, a, b), name)
    row.peers.append(peer)
    if bench.on_gpu:
        row.aim_within(1.7, row.floor)
        limited = host_to_host("Matrix product, `device_memory` 1 GB", device_memory="1GB")
        limited.floor = row.floor


def sort(bench: Bench) -> None:
    """Time sorting 10⁸ records by random keys of 10 bytes."""
    records, work = data.records(bench.scaled(10**8)), "Sort of 100-byte records, host to host"
    job = apps.sort(gpmr.from_array(records.view("V100")[:, 0]), key_size=10)
    with gpmr.Engine(bench.device) as engine:
        row, table = _measure(bench, work, lambda: run_compiled(job, engine).to_arrow(), records)
    require(checks.is_sorted(records, table), work)
    sample = _sampled_keys(table)
    del table
    if bench.on_gpu:
        row.floor = floors.copying(bench, records, returned=records.nbytes)
    else:
        row.floor = floors.memory_pass(bench, "cpu", 2 * records.nbytes)
    for name, load in (("DuckDB", array_peers.duckdb_sort), ("Polars", array_peers.polars_sort)):
        if bench.with_peers and race.is_installed(name):
            peer, found = bench.time(name, load(records), warm=load(records[:1000]))
            require(_sampled_keys(found) == sample, name)
            row.peers.append(peer)
            del found
    if bench.on_gpu:
        row.aim_to_beat(4)


def spill(bench: Bench) -> None:
    """Time a sort of ten times `memory`, in a process whose peak includes reading the result."""
    memory, path = bench.scaled(128 << 20, minimum=2 << 20), bench.folder / "records"
    records = data.records(memory // 10)
    writing, _ = timed(partial(records.tofile, path), 1)
    with processes.fresh_pool() as process:
        seconds, taken = process.submit(_sort_within, memory, path).result()
    row = bench.add(Row("Sort of ten times `memory`, from a file", "cpu", seconds, records.nbytes))
    row.floor = floors.reading(bench, "cpu", path).then(Time("write", writing))
    measured = f"{taken / memory:.2f}× ({amount(taken)})"
    row.add_target("peak past the interpreter's under 2× `memory`", measured, taken < 2 * memory)


def _sort_within(memory: int, path: Path) -> tuple[float, int]:
    """Sort a file of `data.records`, check it, and return the seconds and the peak's growth."""
    with gpmr.Engine("cpu", memory=memory, spill_dir=path.parent) as engine:
        before = processes.peak_memory()
        result = run_compiled(apps.sort(gpmr.read_binary(path, "V100"), key_size=10), engine)
    count, total, last = path.stat().st_size // 100, 0, b""
    for key, value in result.items():
        if key < last:
            raise checks.CheckFailed("the records are out of order")
        total, last = total + int.from_bytes(value[:8], "little"), key
    require((len(result), total) == (count, count * (count - 1) // 2), "The sort that spills")
    return result.report.seconds - result.report.stages["compile"], processes.peak_memory() - before


def _measure(bench: Bench, work: str, run: Call, array: Any) -> tuple[Row, Any]:
    return bench.measure(work, bench.device, run, size=array.nbytes)


def _sampled_keys(table: Any) -> list[bytes]:
    """Return about 10,000 evenly spaced keys of an Arrow table or a Polars frame."""
    keys = table["key"]
    found = [keys[row] for row in range(0, len(keys), len(keys) // 10_000 + 1)]
    return [key if isinstance(key, bytes) else key.as_py() for key in found]
