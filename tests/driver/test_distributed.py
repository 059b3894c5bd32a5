"""Several workers in this process."""

import itertools
import os
import threading
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpmr
from gpmr import apps
from gpmr.workers.worker import Worker
from tests.helpers import sample_jobs
from tests.helpers.plain import check, itself

pytestmark = pytest.mark.filterwarnings("ignore:.*It runs in CPython")


@pytest.fixture(scope="module")
def twins(compiled_device):
    with gpmr.Engine([compiled_device] * 2, chunk_size="4kB", max_workers=2) as engine:
        yield engine


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return sample_jobs.inputs(tmp_path_factory.mktemp("inputs"))


def workers_of(result):
    return {bar.worker for bar in result.report._trace.bars if bar.stage == "map"}


@pytest.mark.parametrize("name", sample_jobs.NAMES)
def test_two_workers_give_what_one_gives(twins, inputs, tmp_path, name):
    sample_jobs.compare(sample_jobs.jobs(inputs)[name], twins, tmp_path)


@pytest.mark.parametrize("name", ["word count", "located lines", "a sort", "a scan", "raw"])
def test_unlike_devices_together_and_with_little_memory(compiled_device, inputs, tmp_path, name):
    devices, sizes = [compiled_device, "cpu", "python"], {"memory": "900kB", "device_memory": "1MB"}
    with gpmr.Engine(devices, max_workers=1, **sizes) as engine:
        result = sample_jobs.compare(sample_jobs.jobs(inputs)[name], engine, tmp_path)
    assert len(workers_of(result)) > 1 and list(result)


@pytest.mark.parametrize("strategy", ["auto", "partial", "combine", "none"])
def test_tasks_that_choose_different_strategies_keep_the_order(twins, strategy):
    keys = [*range(3000), *[7] * 3000, *range(3000)]
    fold = sample_jobs.IN_ORDER
    expected = {}
    for number, key in enumerate(keys):
        expected[key] = fold._add(expected.get(key, (0, 1)), number)
    job = gpmr.from_items((key, n) for n, key in enumerate(keys)).map(itself)
    assert job.reduce(fold, strategy=strategy).run(twins).to_dict() == expected


def test_shards_agree_on_columns_that_only_some_of_them_need(twins, tmp_path):
    pairs = [(n, (n, 0.5) if n == 2999 else n) for n in range(3000)]
    job = gpmr.from_items(pairs).map(itself).sort(shards=3)
    sample_jobs.compare(job, twins, tmp_path)
    job.run(twins, output=tmp_path / "parquet", format="parquet")
    schemas = {pq.read_schema(path) for path in (tmp_path / "parquet").glob("part-*")}
    assert [schema.types for schema in schemas] == [[pa.int64(), pa.int64(), pa.float64()]]
    mixed = gpmr.from_items(range(3000)).map(lambda n: (n, n if n < 1500 else 0.5)).sort(shards=2)
    with pytest.raises(gpmr.OutputError, match="cannot hold"):
        mixed.run(twins, output=tmp_path / "binary", format="binary")
    assert not [*tmp_path.glob("binary"), *tmp_path.glob(".gpmr*")]


def test_the_error_is_that_of_the_first_failing_record(twins, write):
    path = write("".join("x\n" if n % 9000 == 8000 else "1\n" for n in range(40_000)))
    with pytest.raises(gpmr.RecordError) as caught:
        gpmr.read_text(path).map(lambda line: (0, int(line))).reduce(gpmr.Sum()).run(twins)
    assert caught.value.line == 8001 and isinstance(caught.value.__cause__, ValueError)
    check(twins, ["1", "x", "2"], lambda line: (0, int(line)), skip=True)


def test_a_stream_is_shared_out(twins):
    batches = (pa.record_batch({"n": range(at, at + 500)}) for at in range(0, 50_000, 500))
    stream = pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches)
    result = gpmr.from_arrow(stream).map(lambda row: (None, row.n)).run(twins)
    assert result.to_numpy()[1].tolist() == list(range(50_000)) and len(workers_of(result)) == 2


def test_kmeans_runs_on_two_workers(twins):
    points = np.random.default_rng(0).normal(size=(4000, 2)) + 10 * (np.arange(4000) % 2)[:, None]
    found = apps.kmeans(gpmr.from_array(points), centres=points[:2], engine=twins)
    assert np.allclose(found.centres, [points[0::2].mean(axis=0), points[1::2].mean(axis=0)])


def test_a_stuck_task_gets_a_backup_and_counts_once(compiled_device, monkeypatch):
    run, calls, over = Worker.run, itertools.count(), threading.Event()

    def stuck_once(worker, order):
        outcome = run(worker, order)
        if next(calls) == 1:
            over.wait()
        return outcome

    job = gpmr.from_items(sample_jobs.LINES).map(sample_jobs.words).reduce(gpmr.Sum())
    with gpmr.Engine([compiled_device] * 2, chunk_size="4kB", max_workers=1) as engine:
        expected = list(job.run(engine))
        monkeypatch.setattr(Worker, "run", stuck_once)
        try:
            result = job.run(engine)
        finally:
            over.set()
        assert list(result) == expected == list(job.run(engine))
    assert result.report.backups >= 1 and result.report.counters == {
        "lines": len(sample_jobs.LINES)
    }


def test_ctrl_c_leaves_the_workers_usable(twins):
    def endless(n):
        while n >= 0:
            n = (n + 1) % 7
        yield n, 1

    def interrupt(done, total):
        if time.monotonic() > soon:
            raise KeyboardInterrupt

    check(twins, [-1, -2], endless)
    soon = time.monotonic() + 0.2
    with pytest.raises(KeyboardInterrupt):
        gpmr.from_items([1] * 5000).map(endless).reduce(gpmr.Sum()).run(twins, progress=interrupt)
    check(twins, [-1, -2], endless)


def test_workers_hold_nothing_after_a_job(twins, inputs):
    descriptors = len(os.listdir("/proc/self/fd"))
    assert len(sample_jobs.jobs(inputs)["a chain"].run(twins))
    while any(worker.attempt for worker in twins._driver._scheduler.workers.values()):
        twins._driver.wait([], 1)  # for those that were cancelled, whose outputs go only then
    assert {worker.output_store.resident for worker in twins._driver.pool._all} == {(0, 0)}
    assert len(os.listdir("/proc/self/fd")) <= descriptors + 2
