"""The list of skipped records, which is the same however a job runs."""

import gzip
import json
import os
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpmr
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.model.outcomes.skips import Skip
from gpmr.results import skipped

pytestmark = pytest.mark.filterwarnings("ignore:.*handed back to CPython")

LINES = [f"x{n}" if n % 3 == 0 else str(n) for n in range(1, 3601)]
BAD = [(number, line) for number, line in enumerate(LINES, 1) if line.startswith("x")]


def parse(line):
    return int(line) % 2, 1


def complaint(text):
    return f"ValueError: invalid literal for int() with base 10: {text!r}"


def listed(job, engine, **options):
    return job.run(engine, on_error="skip", **options).report.skipped_records


def places(records):
    return [(os.path.basename(record.file), record.line) for record in records]


@pytest.fixture(scope="module", params=[1, 2], ids=["one worker", "two workers"])
def chunked(device, request):
    with gpmr.Engine([device] * request.param, chunk_size="1kB", max_workers=2) as made:
        yield made


@pytest.mark.parametrize("strategy", ["auto", "none"])
def test_the_first_thousand_come_in_input_order(chunked, write, strategy):
    path = str(write("\n".join(LINES)))
    job = gpmr.read_text(path).map(parse).reduce(gpmr.Sum(), strategy=strategy)
    report = job.run(chunked, on_error="skip").report
    assert report.skipped == len(BAD)
    assert list(report.skipped_records) == [
        gpmr.SkippedRecord(
            file=path, line=n, index=None, text=repr(x), error=complaint(x), function="parse"
        )
        for n, x in BAD[:1000]
    ]
    assert pickle.loads(pickle.dumps(report)).skipped_records == report.skipped_records


def test_one_large_chunk_lists_the_same(engine, write):
    found = listed(gpmr.read_text(write("\n".join(LINES))).map(parse).reduce(gpmr.Sum()), engine)
    assert [(record.line, record.text) for record in found] == [(n, repr(x)) for n, x in BAD[:1000]]
    assert str(found[0]).endswith(f"input.txt, line 3: parse failed on 'x3': {complaint('x3')}")


def test_lines_are_counted_in_each_file_whether_compressed_or_not(chunked, write):
    text = "\n".join(LINES[:600]).encode()
    files = [write(b"1\n?", "a"), write(gzip.compress(text), "b.gz"), write(text, "c")]
    files += [write(gzip.compress(b"1\n1\n?\n"), name) for name in ("d.gz", "e.gz")]
    middle = [(name, number) for name in ("b.gz", "c") for number, _ in BAD[:200]]
    found = listed(gpmr.read_text(files).map(parse).reduce(gpmr.Sum()), chunked)
    assert places(found) == [("a", 2), *middle, ("d.gz", 3), ("e.gz", 3)]


def test_a_row_has_the_line_on_which_it_starts(chunked, write):
    rows = "".join(f'"two\nlines",{n % 50}\n\n' for n in range(300))
    job = gpmr.read_csv(write(f"note,n\n{rows}", "t.csv")).map(lambda row: (0, 1 // row.n))
    assert places(listed(job, chunked)) == [("t.csv", 2 + 3 * n) for n in range(0, 300, 50)]


def test_a_parquet_row_and_a_line_that_is_not_json(engine, write, tmp_path):
    pq.write_table(pa.table({"n": [1, 0]}), tmp_path / "t.parquet")
    rows = gpmr.read_parquet(tmp_path / "t.parquet").map(lambda row: (0, 1 // row.n))
    documents = gpmr.read_jsonl(write("1\n\n{oops\n", "d.jsonl")).map(lambda document: (0, 1))
    row, line = listed(rows + documents, engine)
    assert "t.parquet, row 2" in str(row) and row.error.startswith("ZeroDivisionError")
    assert (line.line, line.text) == (3, "'{oops'") and "the line is not JSON" in line.error


def test_records_come_before_keys_and_steps_in_order(chunked):
    def share(key, values):
        yield key, len(values) // (key % 100)

    def inverse(pair):
        return None, 1 // (pair[0] - 7)

    first = gpmr.from_items(range(300)).map(lambda n: (n, 1 // (n - 250))).reduce(share)
    found = listed(first.map(inverse), chunked)
    assert [(record.function, record.index, record.text) for record in found] == [
        ("<lambda>", 250, "250"),
        *(("share", None, key) for key in ("0", "100", "200")),
        ("inverse", 6, "(7, 0)"),
    ]


@pytest.mark.filterwarnings("ignore:.*It runs in CPython")
def test_what_cannot_be_printed_is_skipped_all_the_same(engine):
    class Mute(Exception):
        def __repr__(self):
            raise RuntimeError

        __str__ = __repr__

    def fail(record):
        raise record if isinstance(record, Mute) else KeyError(record)

    mute, long = listed(gpmr.from_items([Mute(), "y" * 10**5]).map(fail), engine)
    assert (mute.text, mute.error) == ("a Mute", "Mute: a Mute")
    assert len(str(long)) < 1000
    job = gpmr.from_items([5000]).map(lambda n: (10**n, 0)).reduce(lambda key, values: fail(1))
    assert [record.error for record in listed(job, engine)] == ["KeyError: 1"]


def test_a_checkpoint_keeps_them_and_no_more(compiled_device, write, tmp_path):
    job = gpmr.read_text(write("\n".join(LINES * 3))).map(parse).reduce(gpmr.Sum())
    journal = tmp_path / "checkpoint" / "journal.jsonl"
    with gpmr.Engine(compiled_device, chunk_size="1kB", max_workers=1) as engine:
        first = listed(job, engine, checkpoint=journal.parent)
        entries = list(map(json.loads, lines := journal.read_text().splitlines(True)))
        assert sum(len(entry["tally"]["skips"]) for entry in entries if "tally" in entry) == 1000
        journal.write_text("".join(lines[:6]))
        for _ in range(2):
            report = job.run(engine, on_error="skip", checkpoint=journal.parent).report
            assert report.resumed and report.skipped_records == first
    assert [record.line for record in first] == [number for number, _ in BAD[:1000]]


def test_a_checkpoint_holds_no_signature():
    skip = Skip("parse", "'?'", "ValueError", "https://localhost/a?sig=secret", 1, None, 70)
    (stored,) = TaskMetrics.from_json(
        json.loads(json.dumps(TaskMetrics(skips=[skip]).to_json()))
    ).skips
    assert (stored.file, stored.line, stored.offset) == ("https://localhost/a?***", None, 0)


def test_a_large_file_is_read_again_only_on_request(compiled, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = [write("1\n?\n", name).name for name in ("kept", "changed", "gone")]
    job = gpmr.read_text(files).map(parse).reduce(gpmr.Sum())
    small = job.run(compiled, on_error="skip").report
    monkeypatch.setattr(skipped, "_MAX_EAGER_BYTES", 0)
    large = job.run(compiled, on_error="skip").report
    write("\n\n\n\n\n", "changed")
    os.remove("gone")
    monkeypatch.chdir(tmp_path.parent)
    assert places(small.skipped_records) == [("kept", 2), ("changed", 2), ("gone", 2)]
    assert places(large.skipped_records) == [("kept", 2), ("changed", None), ("gone", None)]
