"""`gpmr run --limit`, which tries a job on the first records of its input."""

import gzip
import json
import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import gpmr
from gpmr.api.limiting import limited
from gpmr.model.sources import Sizing
from tests.helpers.commands import invoke

ROWS = [{"n": n, "text": f"é{n}\n" * (n % 3 + 1)} for n in range(60)]
TEXT_READERS = ["text", "gzip", "located", "lines", "whole", "jsonl"]
TABLE_READERS = ["csv", "partitioned csv", "parquet"]


@pytest.fixture
def readers(write, tmp_path):
    for part, rows in enumerate([ROWS[:7], ROWS[7:]]):
        write("".join(f"é {row['n']}\n" for row in rows), f"text/{part}")
        write("".join(f"{json.dumps(row)}\n\n" for row in rows), f"json/{part}")
        cells = "".join(f'{row["n"]},"{row["text"]}"\n\n' for row in rows)
        write(f"n,text\n{cells}", f"csv/part={part}/rows.csv")
        write(f"n\n{''.join(str(row['n']) + chr(10) for row in rows)}", f"plain/{part}.csv")
    for row in ROWS:
        write(row["text"], f"files/{row['n']:02}")
    parquet.write_table(pa.Table.from_pylist(ROWS), tmp_path / "rows.parquet", row_group_size=25)
    write(gzip.compress((tmp_path / "text/1").read_bytes()), "text.gz")
    np.arange(60).tofile(tmp_path / "numbers")
    return {
        "text": gpmr.read_text(tmp_path / "text"),
        "gzip": gpmr.read_text(tmp_path / "text.gz"),
        "located": gpmr.read_text(tmp_path / "text", located=True),
        "lines": gpmr.read_text(tmp_path / "text", lines=2, located=True),
        "whole": gpmr.read_text(tmp_path / "files", whole=True),
        "jsonl": gpmr.read_jsonl(tmp_path / "json"),
        "csv": gpmr.read_csv(tmp_path / "plain"),
        "partitioned csv": gpmr.read_csv(tmp_path / "csv"),
        "parquet": gpmr.read_parquet(tmp_path / "rows.parquet"),
        "binary": gpmr.read_binary(tmp_path / "numbers", "int64"),
        "items": gpmr.from_items([row["text"] for row in ROWS]),
        "filtered": gpmr.read_text(tmp_path / "text").filter(lambda line: "1" not in line),
    }


@pytest.mark.parametrize("name", [*TEXT_READERS, *TABLE_READERS, "binary", "items", "filtered"])
def test_a_limit_gives_the_first_records_of_each_reader(engine, readers, name):
    whole = readers[name].collect(engine)
    for count in (1, 7, 27, 1000):
        assert limited(readers[name], count).collect(engine, strict=True) == whole[:count]


def test_a_limit_counts_across_chunks(make_engine, device, readers):
    with make_engine(device, chunk_size=40) as small:
        whole = readers["located"].collect(small)
        assert limited(readers["located"], 33).collect(small) == whole[:33]


def test_located_lines_keep_their_table_when_they_are_sent_to_a_cluster(readers):
    (split,) = limited(readers["located"], 9)._source.splits(Sizing(None, 1, 1))[0]
    own, sent = (one.chunk.packed() for one in (split, pickle.loads(pickle.dumps(split))))
    assert (sent[0].tobytes(), sent[1]) == (own[0].tobytes(), own[1])


def test_only_the_first_records_are_mapped_and_fail_at_their_own_lines(compiled_device, write):
    job = write("import gpmr\nmapper = lambda line: (0, int(line))\nreducer = gpmr.Sum()", "job.py")
    run = ["run", job, write("1\n2\nx\n4\ny\n"), "--device", compiled_device, "--strict", "--limit"]
    assert invoke(*run, 2).stdout == "0\t3\n"
    with pytest.raises(gpmr.RecordError, match=r"input.txt, line 3"):
        invoke(*run, 3)
    skipping = invoke(*run, 4, "--skip-errors")
    assert (skipping.stdout, "skipped: 1" in skipping.stderr) == ("0\t7\n", True)
    assert "the first 4\nmap     <lambda>: compiles" in invoke(*run, 4, "--explain").stdout
    assert invoke(*run, 0).exit_code == 2


@pytest.mark.parametrize("more", ["", ".transform(str.upper)"])
def test_a_limit_stops_reading_an_endless_pipe(write, more):
    reader = f"reader = lambda paths: gpmr.read_text(paths){more}"
    job = write(f"import gpmr\nmapper = lambda line: (line.lower(), 1)\n{reader}", "job.py")
    command = [sys.executable, "-m", "gpmr", "run", job, "-", "--limit", "3", "--device", "python"]
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        done = subprocess.run(command, stdin=endless.stdout, capture_output=True, check=True)
        endless.kill()
    assert done.stdout == b"y\t1\n" * 3
