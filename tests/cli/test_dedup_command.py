"""`gpmr dedup`: its formats, its list of removals and its refusals."""

import gzip
import json
from datetime import date
from pathlib import Path

import pyarrow as pa
import pytest
import zstandard
from pyarrow import parquet

import gpmr
from tests.helpers.commands import invoke
from tests.helpers.strictness import strictly

LINES = [
    '{ "id":"=1+1", "text": "K\\u00f6ln is big",\r"n": 0.10000000000000000001 }\n',
    '{"id": "b", "text": "Oslo is small", "n": 1e999}\n',
    '{"id": "\\u001b[2J", "text": "köln is  BIG"}\n',
]


@pytest.fixture
def dedup(compiled_device, tmp_path, monkeypatch):
    """Return a function that runs the command in the test's own folder."""
    monkeypatch.chdir(tmp_path)

    def run(arguments, stdin=None):
        with strictly():
            done = invoke("dedup", "--device", compiled_device, *arguments.split(), input=stdin)
        assert done.exit_code == 0, done.output
        return done.stdout

    return run


def only_file(folder, pattern):
    (file,) = Path(folder).glob("part-*")
    assert file.match(pattern)
    return file


def test_lines_are_kept_byte_for_byte(dedup, write):
    write(gzip.compress(f"\n{LINES[0]} \n{LINES[1]}".encode()), "in/a.json.gz")
    write(LINES[2], "in/b.jsonl")
    assert dedup("in -o out --removed removed.tsv") == "2\t1\n"
    assert gzip.decompress(only_file("out", "*.jsonl.gz").read_bytes()).decode() == "".join(
        LINES[:2]
    )
    assert Path("removed.tsv").read_text().splitlines()[-1] == "2\t0"


def test_a_pipe_is_read_once_and_ids_stay_text(dedup):
    dedup("- -o out --compression zstd --removed r.csv --id-field id", stdin="".join(LINES))
    with zstandard.open(only_file("out", "*.jsonl.zst")) as file:
        assert file.read().decode() == "".join(LINES[:2])
    assert Path("r.csv").read_text("utf-8-sig").splitlines()[1].endswith('"\'=1+1"')


def test_parquet_keeps_its_columns_and_types(dedup):
    table = pa.table(
        {
            "n": pa.array([1, 2, None], pa.int16()),
            "body": ["one", "ONE", "two"],
            "tags": [["a"], [], None],
            "day": [date(2026, 1, day) for day in (1, 2, 3)],
        }
    )
    parquet.write_table(table, "in.parquet")
    dedup("in.parquet -o out --text-field body --compression zstd")
    written = parquet.ParquetFile(only_file("out", "*.parquet"))
    assert written.read().equals(table.take([0, 2]))
    assert written.metadata.row_group(0).column(0).compression == "ZSTD"


def test_the_options_choose_the_shingles(dedup, write):
    write("".join(json.dumps({"text": text}) + "\n" for text in ("a b c", "c b a")), "in")
    assert dedup("in -o out") == "2\t0\n"
    assert dedup("in -o out --overwrite --shingle 1 --bands 28 --rows 4 --seed 9") == "1\t1\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bad.jsonl -o out", "bad.jsonl, line 3.*not one whole JSON document"),
        ("in/a.jsonl -o out --text-field n", "a.jsonl, line 1.*must be a string, not 0.1"),
        (
            "null.parquet -o out --text-field body",
            "null.parquet, row 2.*must be a string, not None",
        ),
        ("null.parquet -o out", "null.parquet, row 1.*no field 'text'"),
        ("in null.parquet -o out", "the input is mixed"),
        ("a.csv -o out", "reads JSON Lines or Parquet"),
        ("in -o out --compression snappy", "--compression is one of gzip"),
        ("in -o out --id-field id", "needs --removed"),
        ("in -o out --removed out/removed.csv", "outside the folder"),
        ("in -o out --removed in/a.jsonl --overwrite", "would replace the input"),
        ("bad.jsonl -o out --removed a.csv", "a.csv exists"),
        ("bad.jsonl -o in", "give --overwrite"),
        ("in -o in --overwrite", "would delete the job's own input"),
        ("bad.jsonl -o a.csv", "is a file"),
    ],
)
def test_a_refusal_says_why_and_writes_nothing(dedup, write, arguments, message):
    write(LINES[0], "in/a.jsonl"), write(f"{LINES[1]}\n{{\n", "bad.jsonl"), write("a\n", "a.csv")
    parquet.write_table(pa.table({"body": ["a", None]}), "null.parquet")
    with pytest.raises(gpmr.Error, match=message):
        dedup(arguments)
    assert not Path("out").exists()
