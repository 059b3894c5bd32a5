"""Every app on an input and on ten times that, under one `memory` and one `device_memory`.

The budgets are so small that a shuffle has several runs at both sizes, or the ratio would show the
step to a slower path. Each app has a process of its own. They make their inputs and compile at the
same time, are timed one by one, and then check their answers.

Peaks are those of the larger input. The host's is what the warm process gains in memory that no
file on a disk backs, sampled from outside. The GPU's is the most that CuPy's pool has in use.
"""

from __future__ import annotations

import ctypes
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
from benchmarks.harness.checks import Wrong, require
from benchmarks.harness.rows import Row, amount
from benchmarks.harness.timing import timed
from benchmarks.suites.growth_cases import CASES, Case, Maker

_BUDGET, _LEAST_BUDGET = 256e6, 64_000_000
_TIMES = 10
_SLOW, _LIMIT, _PATIENCE = 2, 40, 0.4
_SAMPLING = 0.005

# In an app's process, by how many times the input they have.
_cases: dict[int, Case] = {}
_answers: dict[int, Any] = {}


def growth(bench: Bench) -> None:
    with ExitStack() as stack:
        pools = {app: stack.enter_context(processes.fresh()) for app in CASES}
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
    held = partial(processes.memory, "RssAnon", "RssShmem", process=process)
    before = most = held()
    larger, end = pool.submit(_time, bench, _TIMES), time.monotonic() + _LIMIT
    while not wait([larger], _SAMPLING).done:
        most = max(most, held())
        if time.monotonic() > end:
            os.kill(process, signal.SIGKILL)
            raise Wrong(f"it was stopped after {_LIMIT} s")
    size, seconds, on_gpu = larger.result()
    small_size, small, _ = pool.submit(_time, bench, 1).result()
    peaks = {"memory": most - before} | ({"device_memory": on_gpu} if bench.on_gpu else {})
    figures = {"small size": small_size, "small": small, **peaks}
    row = bench.add(Row(f"`{app}`", bench.device, seconds, size, table="growth", figures=figures))
    row.aim(f"{_TIMES + 1}× the time", f"{seconds / small:.1f}×", seconds <= (_TIMES + 1) * small)
    for name, peak in peaks.items():
        row.aim(f"`{name}` {amount(_budget(bench))}", amount(peak), peak <= _budget(bench))


def _budget(bench: Bench) -> int:
    return bench.scaled(_BUDGET, _LEAST_BUDGET)


def _engine(bench: Bench) -> gpmr.Engine:
    budget = _budget(bench)
    return gpmr.Engine(bench.device, memory=budget, device_memory=budget, spill_dir=bench.folder)


def _prepare(app: str, bench: Bench) -> int:
    for times in (1, _TIMES):
        (folder := bench.folder / app / str(times)).mkdir(parents=True)
        _cases[times] = CASES[app](Maker(folder, bench.scale, times))
    with _engine(bench) as engine:
        _cases[1].run(engine)
    _release_host_memory(bench)
    return os.getpid()


def _release_host_memory(bench: Bench) -> None:
    """What the allocators have kept would hide as much of the peak."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    if bench.on_gpu:
        import cupy

        cupy.get_default_pinned_memory_pool().free_all_blocks()


def _time(bench: Bench, times: int) -> tuple[int, float, int]:
    """The input's size, the seconds and the GPU's peak. A slow first run is the only one."""
    peak = _watch_gpu() if bench.on_gpu else [0]
    with _engine(bench) as engine:
        run = partial(_cases[times].run, engine)
        seconds, _answers[times] = timed(run, 1)
        if seconds < _SLOW:
            del _answers[times]
            seconds, _answers[times] = timed(run, bench.repeats, _PATIENCE)
    return _cases[times].size, seconds, peak[0]


def _watch_gpu() -> list[int]:
    """A list that holds the peak from now on."""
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
