"""The device "inline", on which a debugger works, and what a breakpoint does on the others."""

import bdb
import os
import subprocess
import sys
import threading
import traceback
from collections import Counter

import numpy as np
import pytest

import gpmr
from tests.helpers.commands import invoke

NUMBERS = list(range(12))


@pytest.fixture
def inline():
    with gpmr.Engine("inline", chunk_size=32) as made:
        yield made


def numbers():
    return gpmr.from_items(NUMBERS)


def by_parity():
    return numbers().map(lambda n: (n % 2, n))


def jobs(see):
    """Return a job for each place of a user's function, with what that function sees in turn."""

    def total(key, values):
        see(key)
        yield key, sum(values)

    def add(state, n):
        return state + see(n)

    def first_of_chunk(chunk):
        return None, np.array([see(n) for n in chunk])

    def sizes(keys, offsets, values):
        return np.array([see(key) for key in keys.tolist()]), np.diff(offsets)

    def counted(n):
        return None, Counter([see(n) % 2])

    fold = gpmr.Fold(0, add, lambda a, b: a + b)
    return {
        "mapper": (numbers().map(lambda n: (see(n) % 2, 1)).reduce(gpmr.Sum()), NUMBERS),
        "Counters": (numbers().map(counted).reduce(gpmr.Sum()), NUMBERS),
        "verbs": (numbers().filter(bool).transform(see).sort_by(lambda n: -n), NUMBERS[1:]),
        "join": (by_parity().join(numbers().key_by(see)), NUMBERS),
        "reducer": (by_parity().reduce(total), [0, 1]),
        "combiner": (by_parity().reduce(lambda k, v: (k, v[0]), combine=total), [0, 1]),
        "fold": (by_parity().reduce(fold), NUMBERS[::2] + NUMBERS[1::2]),
        "partition": (
            by_parity().reduce(gpmr.Max(), partition=lambda key, _: see(key), shards=2),
            [0, 1],
        ),
        "scan": (numbers().scan(fold), NUMBERS),
        "emit": (numbers().scan(gpmr.Sum(), lambda state, n: state + see(n)), NUMBERS),
        "map_chunks": (numbers().map_chunks(first_of_chunk), NUMBERS),
        "reduce_chunks": (by_parity().reduce_chunks(sizes), [0, 1]),
    }


PLACES = list(jobs(abs))


@pytest.fixture(scope="module")
def workers():
    with gpmr.Engine("python", max_workers=1) as made:
        yield made


@pytest.mark.parametrize("place", PLACES)
def test_each_function_runs_once_in_order_in_the_calling_thread(inline, workers, place):
    def see(value):
        seen.append((value, threading.current_thread()))
        return value

    seen = []
    job, expected = jobs(see)[place]
    assert job.collect(inline) == jobs(abs)[place][0].collect(workers)
    assert seen == [(value, threading.current_thread()) for value in expected]


@pytest.mark.parametrize("place", PLACES)
def test_an_errors_traceback_ends_in_the_users_frame(inline, place):
    def see(value):
        return 1 // (value - 1) * 0 + value

    with pytest.raises(gpmr.Error) as raised:
        jobs(see)[place][0].collect(inline)
    *_, (frame, _) = traceback.walk_tb(raised.tb)
    assert (frame.f_code, frame.f_locals["value"]) == (see.__code__, 1)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("ending", [bdb.BdbQuit, KeyboardInterrupt, pytest.exit.Exception])
@pytest.mark.parametrize("place", PLACES)
def test_quitting_ends_the_job_even_if_errors_are_skipped(inline, place, ending):
    def see(value):
        seen.append(value)
        raise ending

    seen = []
    with pytest.raises(ending):
        jobs(see)[place][0].collect(inline, on_error="skip")
    assert (len(seen), numbers().count(inline)) == (1, len(NUMBERS))


def test_quitting_behind_a_flat_map_is_not_skipped_either(inline):
    def leave(word):
        raise bdb.BdbQuit

    with pytest.raises(bdb.BdbQuit):
        gpmr.from_items(["a b"]).flat_map(str.split).transform(leave).count(inline, on_error="skip")


def test_a_tracer_sees_the_lines_of_a_reducer_that_only_counts(inline):
    def size(key, values):
        yield key, len(values)

    def trace(frame, event, _):
        if frame.f_code is size.__code__ and event == "line":
            seen.append(frame.f_locals["values"])
        return trace

    seen, outer = [], sys.gettrace()
    sys.settrace(trace)
    try:
        result = by_parity().reduce(size).run(inline)
    finally:
        sys.settrace(outer)
    assert seen == [NUMBERS[::2], NUMBERS[1::2]]
    assert (result.to_dict(), result.report.devices) == ({0: 6, 1: 6}, ("inline",))


def test_take_maps_no_record_after_its_last(inline):
    def inverse(n):
        seen.append(n)
        return 12 // (7 - n)

    seen = []
    assert numbers().transform(inverse).take(7, inline) == [1, 2, 2, 3, 4, 6, 12]
    assert seen == NUMBERS[:7]
    with pytest.raises(gpmr.RecordError, match="record 7") as raised:
        numbers().transform(inverse).take(8, inline)
    assert raised.traceback[-1].locals["n"] == 7


def test_a_writer_maps_in_the_calling_thread(inline, tmp_path):
    names = numbers().transform(lambda n: f"{n} {threading.current_thread().name}")
    names.write_text(tmp_path / "out", engine=inline)
    expected = [f"{n} {threading.current_thread().name}" for n in NUMBERS]
    assert gpmr.read_text(tmp_path / "out").collect(inline) == expected


def test_a_function_that_changes_its_record_leaves_the_input_as_it_was(inline):
    def bumped(record):
        record[0] += 1
        return int(record[0])

    items, array = gpmr.from_items([[1], [2]]), gpmr.from_array(np.array([[1], [2]]))
    for records in (items, items.cache(), array):
        assert [records.transform(bumped).collect(inline) for _ in "12"] == [[2, 3]] * 2


def test_failures_are_skipped_and_counters_kept(inline):
    def parse(text):
        gpmr.counter("records")
        return None, int(text)

    result = gpmr.from_items("1x2").map(parse).reduce(gpmr.Sum()).run(inline, on_error="skip")
    assert result.to_dict() == {None: 3}
    assert (result.report.skipped, result.report.counters) == (1, {"records": 3})


def test_a_sum_is_accumulated_and_keeps_the_order_of_counters(inline):
    result = by_parity().reduce((gpmr.Sum(), gpmr.Max())).run(inline)
    assert (result.to_dict(), result.report.strategy) == ({0: (30, 10), 1: (36, 11)}, "accumulate")
    counters = [Counter({"abc"[n % 3]: n % 5 - 2, "d": 1}) for n in range(40)]
    (total,) = gpmr.from_items(counters).key_by(bool).reduce(gpmr.Sum()).values().collect(inline)
    assert list(total.items()) == list(sum(counters, Counter()).items())


def test_what_inline_cannot_be_used_with(inline, tmp_path):
    with pytest.raises(gpmr.UsageError, match="not with other devices"):
        gpmr.Engine(["inline", "cpu"])
    with pytest.raises(gpmr.UsageError, match="not with a cluster"):
        gpmr.Engine("inline", cluster="auto")
    with pytest.raises(gpmr.UsageError, match="leave out the checkpoint"):
        numbers().count(inline, checkpoint=tmp_path / "saved")
    assert not (tmp_path / "saved").exists()


JOB = """
import gpmr

def mapper(line):
    if line == "b":
        breakpoint()
    yield line, 1

reducer = gpmr.Sum()
"""


@pytest.mark.parametrize(
    ("typed", "status", "ending"), [("c\n", 0, "a\t2\nb\t1\n"), ("q\ny\n", 1, "")]
)
def test_pdb_stops_in_a_commands_job_without_a_compiler(write, typed, status, ending):
    command = ["run", write(JOB, "job.py"), write("a\nb\na\n"), "--device=inline", "--skip-errors"]
    done = subprocess.run(
        [sys.executable, "-m", "gpmr", *command],
        input=f"p line * 3\n{typed}",
        env=os.environ | {"PATH": "", "CXX": "", "PYTHONBREAKPOINT": ""},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stderr) == (status, "")
    assert "'bbb'" in done.stdout and done.stdout.endswith(ending)
    assert ("a\t2" in done.stdout) == (status == 0)


def stops_at_five(n):
    if n == 5:
        breakpoint()
    return n


@pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")
def test_elsewhere_a_breakpoint_that_is_reached_names_inline(engine, monkeypatch):
    monkeypatch.delenv("PYTHONBREAKPOINT", raising=False)
    hook = sys.breakpointhook
    in_chunks = numbers().map_chunks(lambda chunk: (None, np.array([*map(stops_at_five, chunk)])))
    for job in (numbers().transform(stops_at_five), in_chunks):
        with pytest.raises(gpmr.Error, match=r'only on gpmr.Engine\("inline"\)'):
            job.collect(engine, on_error="skip")
    assert gpmr.from_items([4, 6]).transform(stops_at_five).collect(engine) == [4, 6]
    assert sys.breakpointhook is hook


def test_a_debugger_that_a_worker_starts_itself_names_inline(workers):
    def without_a_terminal(n):
        raise bdb.BdbQuit  # as pdb.set_trace() does at the end of its input

    with pytest.raises(gpmr.UsageError, match=r'Engine\("inline"\)'):
        numbers().transform(without_a_terminal).count(workers, on_error="skip")


def test_breakpoints_can_be_turned_off(write, monkeypatch):
    monkeypatch.setenv("PYTHONBREAKPOINT", "0")
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert invoke("run", write(JOB, "job.py"), write("b\n"), "--device=python").stdout == "b\t1\n"
