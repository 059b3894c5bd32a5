"""More pairs than the budgets hold."""

import os
import resource
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import gpmr
from gpmr.tasks.shuffle import sort as shuffle_sort
from tests.helpers.plain import expect, grouped, itself, mapped, rank, reduced

COUNT = 20_000


def scattered(n):
    """Return a pair. A third of them share one key, which is more than fits in memory."""
    return 500 if n % 3 == 0 else n * 7919 % 3001, n * 31 % 1009


def job_of(reducer, **options):
    return gpmr.from_items(range(COUNT)).map(scattered).reduce(reducer, **options)


def checksum(key, values):
    total = 0
    for value in values:
        total = (total * 31 + value) % 1_000_003
    yield key, (total, len(values), values[len(values) // 2])


def spill_files(folder):
    """Return the sizes of this process's nameless files in a folder."""
    links = [f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd")]
    return [
        os.stat(p).st_size for p in links if os.path.exists(p) and str(folder) in os.readlink(p)
    ]


@pytest.mark.parametrize("strategy", ["auto", "accumulate", "partial", "combine", "none"])
def test_every_strategy_gives_the_same_answer(cramped, strategy):
    folds = gpmr.Sum(), gpmr.Min(), gpmr.Mean(), gpmr.Count()
    expected = reduced(mapped(range(COUNT), scattered), folds)
    assert expect(job_of(folds, strategy=strategy), cramped, expected).report.spilled_bytes


def test_a_full_table_is_emptied_into_the_shuffle(cramped):
    def mapper(record):
        gpmr.counter("seen")
        n, text = record
        yield text, (2**62, n / 4 if n % 2 else None)
        yield (n % 900, text), (n, n % 5)

    records = [(n, "é" * (n % 20) + str(n % 700)) for n in range(6000)]
    job = (
        gpmr.from_items(records)
        .map(mapper)
        .reduce((gpmr.Sum(), gpmr.Mean()), strategy="accumulate")
    )
    expected = reduced(mapped(records, mapper), (gpmr.Sum(), gpmr.Mean()))
    assert expect(job, cramped, expected).report.counters == {"seen": 6000}


@pytest.mark.parametrize(("repeats", "stays"), [(200, True), (1, False)])
def test_a_full_table_is_filled_again_while_keys_repeat(compiled_device, repeats, stays):
    numbers = np.arange(20_000).repeat(repeats)
    job = gpmr.from_array(numbers).map(lambda n: (n, 1)).reduce(gpmr.Sum())
    budgets = {"memory": "1MB", "device_memory": "1MB"}
    with gpmr.Engine(compiled_device, chunk_size="16kB", **budgets) as engine:
        report = expect(job, engine, [(n, repeats) for n in range(20_000)]).report
    assert report.shuffled_bytes
    assert (report.strategy == "accumulate") == stays


def test_values_keep_their_order_through_the_disk(cramped):
    pairs = mapped(range(COUNT), scattered)
    assert expect(job_of(checksum), cramped, reduced(pairs, checksum)).report.spilled_bytes
    expect(job_of(checksum, sort_values=True), cramped, reduced(sorted(pairs), checksum))


def test_selections_of_a_key_that_does_not_fit(cramped):
    folds = gpmr.Collect(), gpmr.Distinct()
    expect(job_of(folds), cramped, reduced(mapped(range(COUNT), scattered), folds))


def test_many_runs_of_text_are_merged_in_stages(cramped, monkeypatch):
    monkeypatch.setattr(shuffle_sort, "_MAX_RUNS", 6)
    pairs = [
        (None if n % 4 == 0 else "k" * (n % 13) + str(n * 7919 % 2003), "v" * (n % 40))
        for n in range(9000)
    ]
    expect(
        gpmr.from_items(pairs).map(itself).sort(), cramped, sorted(pairs, key=lambda p: rank(p[0]))
    )


def test_one_record_gives_more_than_fits(cramped):
    def mapper(n):
        gpmr.counter("seen")
        for i in range(n):
            yield i % 2, i

    records = [3, 20_000, 900, 900, 900, 2]
    job = gpmr.from_items(records).map(mapper).reduce(gpmr.Collect())
    assert expect(job, cramped, grouped(mapped(records, mapper))).report.counters == {"seen": 6}


@pytest.mark.large
@pytest.mark.optimized
def test_a_hundred_million_values_under_one_key(compiled_device):
    def add(total, value):
        return total + value

    ones = gpmr.from_array(np.broadcast_to(np.int8(1), 10**8)).map(lambda x: ("key", x))
    with gpmr.Engine(compiled_device, memory="64MB", device_memory="64MB") as engine:
        expect(ones.reduce(gpmr.Fold(0, add, add)), engine, [("key", 10**8)])


@pytest.mark.large
@pytest.mark.optimized
def test_more_than_32_bits_of_records(compiled):
    ones = gpmr.from_array(np.broadcast_to(np.uint8(1), 2**32 + 1)).map(lambda x: (None, x))
    result = expect(ones.reduce((gpmr.Count(), gpmr.Sum())), compiled, [(None, (2**32 + 1,) * 2)])
    assert result.report.records == 2**32 + 1


def test_spill_files_go_away(compiled_device, tmp_path):
    def failing(key, values):
        yield key, values[0] // (key - 2999)

    def interrupted(done, total):
        if spill_files(tmp_path):
            raise KeyboardInterrupt

    with gpmr.Engine(
        compiled_device, memory="200kB", device_memory="200kB", spill_dir=tmp_path
    ) as engine:
        result = gpmr.from_items(range(COUNT)).map(scattered).sort().run(engine)
        assert spill_files(tmp_path) and not list(tmp_path.iterdir())
        del result
        deadline = time.monotonic() + 5  # a lane's thread may still be leaving its last frame
        while spill_files(tmp_path):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        with pytest.raises(gpmr.RecordError) as caught:
            job_of(failing).run(engine)
        assert not any(spill_files(tmp_path)), caught
        with pytest.raises(KeyboardInterrupt):
            job_of(checksum).run(engine, progress=interrupted)
        assert not any(spill_files(tmp_path))
        assert len(job_of(checksum).run(engine)) == 3001


def test_ctrl_c_ends_a_reducer_that_never_would(compiled):
    def endless(key, values):
        while values[0] > 0:
            key = (key + 1) % 10
        yield key, 0

    job = gpmr.from_items([(0, 0)]).map(itself).reduce(endless)
    job.run(compiled)  # so that it is the loop, and not the compiler, that is interrupted
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        gpmr.from_items([(0, 1)]).map(itself).reduce(endless).run(compiled)
    assert job.run(compiled).to_dict() == {0: 0}


def test_a_full_disk_is_a_clear_error(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    job = "gpmr.from_array(numpy.arange(10**6)).map_chunks(lambda c: (c, c))"
    engine = f"gpmr.Engine('cpu', memory='1MB', spill_dir={str(tmp_path)!r})"
    code = f"import gpmr, numpy; {job}.run({engine})"
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, preexec_fn=limit
    )
    assert f"OutputError: cannot spill to {tmp_path}: File too large. Make room" in done.stderr


def test_a_cache_larger_than_memory_goes_to_disk(device, write, tmp_path):
    path = write("".join(f"{n % 10}\n" for n in range(100_000)))
    job = gpmr.read_text(path).cache().map(lambda line: (line, 1)).reduce(gpmr.Count())
    (tmp_path / "spill").mkdir()
    with gpmr.Engine(
        device, memory="200kB", device_memory="200kB", spill_dir=tmp_path / "spill"
    ) as engine:
        for _ in range(2):
            assert job.run(engine).to_dict() == {str(n): 10_000 for n in range(10)}
            path.unlink(missing_ok=True)
        assert spill_files(tmp_path / "spill")


def bumped_twice(key, values):
    for _ in range(2):
        for value in values:
            value["n"] += 1
    return key, sum(value["n"] for value in values)


@pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")
def test_a_reducer_keeps_its_changes_to_the_values_of_a_huge_key(cramped):
    job = gpmr.from_items(range(30_000)).map(lambda n: (0, {"n": 1})).reduce(bumped_twice)
    assert job.collect(cramped) == [(0, 90_000)]


@pytest.mark.one_worker
def test_a_cache_leaves_less_memory_to_the_pairs(write):
    job = gpmr.from_array(np.arange(100_000)).map(lambda n: (-n, n / 2)).sort()
    with gpmr.Engine("cpu", memory="8MB") as engine:
        assert not job.run(engine).report.spilled_bytes
        cached = gpmr.read_text(write("line\n" * 760_000)).cache()
        assert cached.count(engine) == 760_000
        result = job.run(engine)
    assert result.report.spilled_bytes
    assert list(result) == [(-n, n / 2) for n in reversed(range(100_000))]
