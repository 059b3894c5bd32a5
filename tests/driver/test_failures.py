"""Failures that need no cluster. Each is brought about from outside the engine."""

import errno
import itertools
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import gpmr
from gpmr.model.errors import DeviceFault
from gpmr.workers.worker import Worker
from tests.helpers import sample_jobs
from tests.helpers.plain import loop

pytestmark = pytest.mark.filterwarnings("ignore:.*It runs in CPython")
COUNTS = loop(sample_jobs.LINES, sample_jobs.words, gpmr.Sum())[0]


@pytest.fixture(params=[1, 2], ids=["alone", "two workers"])
def engine(request, compiled_device):
    with gpmr.Engine([compiled_device] * request.param, max_workers=2) as made:
        yield made


@pytest.fixture
def counting(write):
    return (
        gpmr.read_text(write("\n".join(sample_jobs.LINES)))
        .map(sample_jobs.words)
        .reduce(gpmr.Sum())
    )


@pytest.mark.parametrize("failures", [2, 10**6])
def test_a_read_error_is_tried_again(engine, counting, monkeypatch, failures):
    calls, read = itertools.count(), os.preadv

    def flaky(*arguments):
        if next(calls) < failures:
            raise OSError(errno.EIO, "Input/output error")
        return read(*arguments)

    sample_jobs.unhurried(monkeypatch)  # a cancelled attempt's retries are not counted
    monkeypatch.setattr(os, "preadv", flaky)
    monkeypatch.setattr("gpmr.model.retries.READ_PAUSES", (0, 0, 0))
    if failures > 2:
        with pytest.raises(gpmr.InputError, match=r"input\.txt: Input/output error"):
            counting.run(engine)
        return
    result = counting.run(engine)
    assert list(result) == COUNTS
    assert (result.report.retries, result.report.counters) == (2, {"lines": len(sample_jobs.LINES)})


def test_chunks_get_smaller_when_memory_runs_out(engine):
    def greedy(most, chunk):
        xp = sys.modules[type(chunk).__module__.partition(".")[0]]
        xp.empty(1 << 50 if len(chunk) > most else 1, np.uint8)
        return chunk % 2, chunk

    numbers = gpmr.from_array(np.arange(1 << 24))
    result = (
        numbers.map_chunks(lambda chunk: greedy(100_000, chunk)).reduce(gpmr.Count()).run(engine)
    )
    assert result.to_dict() == {0: 1 << 23, 1: 1 << 23} and result.report.retries
    assert result.report.records == 1 << 24
    with pytest.raises(gpmr.DeviceError, match="out of memory"):
        numbers.map_chunks(lambda chunk: greedy(0, chunk)).run(engine)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_sort_on_a_gpu_with_less_room_than_its_budget(gpu, workers):
    import cupy

    numbers, pool = np.random.default_rng(0).permutation(1 << 26), cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + (700 << 20))
    try:
        with gpmr.Engine(["cuda:0"] * workers) as engine:
            result = gpmr.from_array(numbers).map(lambda n: (n, n)).sort().run(engine)
    finally:
        pool.set_limit(0)
    assert result.report.retries and all(
        np.array_equal(a, np.sort(numbers)) for a in result.to_numpy()
    )


def test_a_device_that_faults_leaves_its_work_to_the_others(counting, monkeypatch):
    def fault():
        raise DeviceFault("cpu failed: an illegal address")

    def carry_out(worker, *arguments):
        if worker.name != "cpu#0":
            assert struck.wait(60)
        elif worker.output_store.resident != (0, 0):
            struck.set()
            monkeypatch.setattr(worker.resources.device.space, "check", fault)
            raise RuntimeError("what a fault happens to look like")
        return sound(worker, *arguments)

    sound, struck = Worker._execute, threading.Event()
    sample_jobs.unhurried(monkeypatch)
    monkeypatch.setattr(Worker, "_execute", carry_out)
    with gpmr.Engine(["cpu", "cpu"], chunk_size="1kB", max_workers=1) as engine:
        result = counting.run(engine)
    assert list(result) == COUNTS and result.report.counters == {"lines": len(sample_jobs.LINES)}
    assert result.report._trace.retries == {"its worker was lost": 1, "its output was lost": 1}


FAULT = """
import time, cupy, numpy as np, gpmr
wild = cupy.RawKernel('extern "C" __global__ void wild() { *(volatile int*)8 = 1; }', "wild")
wild.compile()

def halves(chunk):
    if isinstance(chunk, cupy.ndarray):
        wild((1,), (1,), ())
    else:
        time.sleep(0.05)
    return chunk % 2, chunk

with gpmr.Engine(["cuda:0", "cpu"], chunk_size="8kB", max_workers=1) as engine:
    result = gpmr.from_array(np.arange(100_000)).map_chunks(halves).reduce(gpmr.Count()).run(engine)
print(result.to_dict(), result.report.retries > 0)
"""


def test_the_cpu_takes_over_from_a_gpu_that_really_faults(gpu, write):
    done = subprocess.run([sys.executable, write(FAULT, "job.py")], capture_output=True, text=True)
    assert done.stdout == "{0: 50000, 1: 50000} True\n", done.stderr


def deadly(line):
    yield "before", 1
    gpmr.counter("seen")
    if line == "poison":
        os.kill(os.getpid(), signal.SIGKILL)
    yield "after", 1


def test_a_record_that_kills_its_python_worker(write):
    job = gpmr.read_text(write("a\nb\npoison\nc\n")).map(deadly).reduce(gpmr.Sum())
    with gpmr.Engine("python", max_workers=2) as engine:
        with pytest.raises(gpmr.RecordError, match=r"(?s)line 3: deadly .*worker died"):
            job.run(engine)
        result = job.run(engine, on_error="skip")
    assert result.to_dict() == {"after": 3, "before": 4}
    assert (result.report.skipped, result.report.counters) == (1, {"seen": 4})


def test_a_python_worker_that_dies_once_costs_nothing(tmp_path):
    def unlucky(n):
        if n == 50 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return 0, n

    with gpmr.Engine("python", max_workers=2) as engine:
        result = (
            gpmr.from_items(range(100)).map(unlucky).reduce(gpmr.Sum()).run(engine, on_error="skip")
        )
    assert result.to_dict() == {0: 4950} and result.report.retries and not result.report.skipped
