"""A small job without loops that has run before is mapped whole, on the calling thread."""

from functools import partial

import numpy as np
import pytest

import gpmr
from gpmr.workers import threads
from tests.helpers import plain

pytestmark = pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")

NUMBERS, ONES = list(range(1000)), np.ones(100)


def looked_up(table, number):
    return number % 4, table[number % 8]


@pytest.fixture
def alone(compiled_device):
    with gpmr.Engine(compiled_device) as engine:
        yield engine


@pytest.fixture
def started(monkeypatch):
    """Provide a list with an item for each thread that is given work."""
    found, start = [], threads.start
    monkeypatch.setattr(threads, "start", lambda target: (found.append(target), start(target)))
    return found


@pytest.mark.parametrize("cache", [False, True])
@pytest.mark.parametrize("read", [gpmr.from_items, gpmr.from_array])
def test_later_runs_start_no_thread(alone, started, read, cache):
    dataset = read(NUMBERS).cache() if cache else read(NUMBERS)
    for round_ in range(3):
        started.clear()
        mapper = partial(looked_up, np.arange(8) + round_)
        plain.check(alone, NUMBERS, mapper, dataset=dataset)
        assert list(dataset.map(mapper).run(alone)) == plain.mapped(NUMBERS, mapper)
        assert bool(started) == (round_ == 0)


def test_a_cached_file_is_not_read_again(alone, write):
    job = gpmr.read_text(path := write("a\nbc\nd\n")).cache().key_by(len).reduce(gpmr.Count())
    for _ in range(3):
        assert job.run(alone).to_dict() == {1: 2, 2: 1}
        path.unlink(missing_ok=True)


@pytest.mark.parametrize("total", [lambda n: sum(range(n)), lambda n: int((ONES * n).max())])
def test_a_loop_always_gets_a_thread_so_that_it_can_be_interrupted(alone, started, total):
    job = gpmr.from_items([3]).map(lambda n: (0, total(n))).reduce(gpmr.Sum())
    for _ in range(2):
        started.clear()
        assert job.run(alone).to_dict() == {0: 3}
        assert started


def test_errors_skips_and_progress_are_as_in_the_first_run(alone):
    job = gpmr.from_items(NUMBERS).map(lambda n: (n % 2, 60 // (n % 400 - 7))).reduce(gpmr.Sum())
    seen = []
    for _ in range(2):
        seen.clear()
        report = job.run(alone, on_error="skip", progress=lambda *done: seen.append(done)).report
        assert [skipped.index for skipped in report.skipped_records] == [7, 407, 807]
        assert seen[-1] == (1000, 1000)
        with pytest.raises(gpmr.RecordError, match="record 7: "):
            job.run(alone)


def test_its_pairs_can_be_sorted_and_written(alone, tmp_path):
    records = gpmr.from_items(NUMBERS).transform(lambda n: {"n": -n})
    for round_ in range(2):
        assert records.sort_by(lambda record: record["n"]).take(1, alone) == [{"n": -999}]
        records.write_jsonl(tmp_path / str(round_), engine=alone)
        assert gpmr.read_jsonl(tmp_path / str(round_)).count(alone) == len(NUMBERS)
