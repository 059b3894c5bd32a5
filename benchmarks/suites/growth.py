"""Every app on an input and on ten times that, under one `memory` and one `device_memory`.

The budgets are so small that a shuffle spills at both sizes, or the ratio would show the step from
memory to disk. Each app has a process of its own. They make their inputs and compile at the
same time, are timed one by one, and then check their answers.

Peaks are those of the larger input. The host's is what the warm process gains in memory that no
file on a disk backs, sampled from outside. The GPU's is the most that CuPy's pool has in use.
"""

from __future__ import annotations

import gc
import os
import signal
import time
from concurrent.futures import Executor, wait
from contextlib import ExitStack
from functools import partial
from typing import Any

import pyarrow as pa

import gpmr
from benchmarks.harness import processes
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import CheckFailed, require
from benchmarks.harness.rows import Row, amount
from benchmarks.harness.timing import timed
from benchmarks.suites.growth_cases import CASES, Case, InputMaker, skewed_join
from benchmarks.suites.writing import growing_folder
from gpmr.devices.memory import machine

_MEMORY_BYTES, _MIN_MEMORY_BYTES = 256e6, 64_000_000
_GROWTH = 10
_SLOW_RUN_SECONDS = 4  # a run that takes longer is not repeated
_TIMEOUT_SECONDS = 40  # an app that takes longer is killed
_TIME_BUDGET_SECONDS = 0.4  # for the repeats of one input
_SAMPLING_SECONDS = 0.005

# The state of an app's process. The keys are the input's multiples, 1 and 10.
_cases: dict[int, Case] = {}
_answers: dict[int, Any] = {}


def growth(bench: Bench) -> None:
    """Time every app on both inputs, and check its answers."""
    _measure_all(bench, list(CASES))


def join(bench: Bench) -> None:
    """Time a join whose larger input is ten times `memory`, with one key in half of its rows."""
    _measure_all(bench, ["join"])


def streaming(bench: Bench) -> None:
    """Time a map whose records go to a folder, and whose larger output is many times `memory`."""
    _measure_all(bench, ["write_parquet", "write_csv"])


def _measure_all(bench: Bench, apps: list[str]) -> None:
    with ExitStack() as stack:
        pools = {app: stack.enter_context(processes.fresh_pool()) for app in apps}
        ready = {app: pool.submit(_prepare, app, bench) for app, pool in pools.items()}
        wait(ready.values())
        measured = []
        for app, pool in pools.items():
            with bench.attempt(f"growth of {app}"):
                _measure(bench, app, pool, ready[app].result())
                measured.append(app)
        for app, verdict in [(app, pools[app].submit(_is_right)) for app in measured]:
            with bench.attempt(f"growth of {app}"):
                require(verdict.result(), app)


def _measure(bench: Bench, app: str, pool: Executor, process: int) -> None:
    """Time one app in its process, sample its memory from here, and add its row."""
    held = partial(processes.memory, "RssAnon", "RssShmem", process=process)
    before = highest = held()
    larger, end = pool.submit(_time, bench, _GROWTH), time.monotonic() + _TIMEOUT_SECONDS
    while not wait([larger], _SAMPLING_SECONDS).done:
        highest = max(highest, held())
        if time.monotonic() > end:
            os.kill(process, signal.SIGKILL)
            raise CheckFailed(f"it was stopped after {_TIMEOUT_SECONDS} s")
    size, seconds, on_gpu = larger.result()
    small_size, small, _ = pool.submit(_time, bench, 1).result()
    peaks = {"memory": highest - before} | ({"device_memory": on_gpu} if bench.on_gpu else {})
    figures = {"small size": small_size, "small": small, **peaks}
    row = bench.add(Row(f"`{app}`", bench.device, seconds, size, table="growth", figures=figures))
    row.add_target(
        f"{_GROWTH + 1}× the time", f"{seconds / small:.1f}×", seconds <= (_GROWTH + 1) * small
    )
    for name, peak in peaks.items():
        row.add_target(f"`{name}` {amount(_budget(bench))}", amount(peak), peak <= _budget(bench))


def _budget(bench: Bench) -> int:
    return bench.scaled(_MEMORY_BYTES, _MIN_MEMORY_BYTES)


def _engine(bench: Bench) -> gpmr.Engine:
    budget = _budget(bench)
    return gpmr.Engine(bench.device, memory=budget, device_memory=budget, spill_dir=bench.folder)


def _prepare(app: str, bench: Bench) -> int:
    """Make an app's inputs and compile it, in its own process. Return that process's id."""
    others = {f"write_{name}": partial(growing_folder, name) for name in ("parquet", "csv")}
    make = (CASES | others).get(app) or partial(skewed_join, size=_budget(bench))
    for times in (1, _GROWTH):
        (folder := bench.folder / app / str(times)).mkdir(parents=True)
        _cases[times] = make(InputMaker(folder, bench.scale, times))
    with _engine(bench) as engine:
        _cases[1].run(engine)
    _release_host_memory(bench)
    return os.getpid()


def _release_host_memory(bench: Bench) -> None:
    """Free what the allocators have kept, which would hide as much of the peak."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    machine.trim_heap()
    if bench.on_gpu:
        import cupy

        cupy.get_default_pinned_memory_pool().free_all_blocks()


def _time(bench: Bench, times: int) -> tuple[int, float, int]:
    """Return the input's size, the seconds and the GPU's peak. A slow run is not repeated."""
    peak = _watch_gpu() if bench.on_gpu else [0]
    with _engine(bench) as engine:
        run = partial(_cases[times].run, engine)
        seconds, _answers[times] = timed(run, 1)
        if seconds < _SLOW_RUN_SECONDS:
            del _answers[times]
            seconds, _answers[times] = timed(run, bench.repeats, _TIME_BUDGET_SECONDS)
    return _cases[times].size, seconds, peak[0]


def _watch_gpu() -> list[int]:
    """Return a list whose one item follows the peak of CuPy's pool from this call on."""
    import cupy

    pool, peak = cupy.get_default_memory_pool(), [0]

    def allocate(size: int) -> Any:
        memory = pool.malloc(size)
        peak[0] = max(peak[0], pool.used_bytes())
        return memory

    cupy.cuda.set_allocator(allocate)
    return peak


def _is_right() -> bool:
    return all(case.is_right(_answers[times]) for times, case in _cases.items())
