"""Jobs that use every feature. Wherever they run, they must give what one worker gives."""

import gzip
import json
import math
import sys
import zlib
from collections import namedtuple
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import gpmr
from gpmr.scheduler import policy
from tests.helpers.plain import assert_same

Visit = namedtuple("Visit", "line length")
STOP_WORDS = {"w1", "w2"}
LINES = [" ".join(f"w{n * k % 997}" for k in range(1 + n % 9)) for n in range(6000)]


def inputs(folder):
    text = "".join(f"{line}\n" for line in LINES)
    (folder / "text").mkdir()
    (folder / "text" / "a.txt").write_text(text)
    (folder / "text" / "b.gz").write_bytes(gzip.compress(text[:20_000].encode()))
    (folder / "text" / "c.txt").write_text(text[:50].upper())
    rows = {"k": [f"k{n % 13}" for n in range(6000)], "n": list(range(6000))}
    cells = list(zip(*rows.values(), strict=True))
    (folder / "rows.csv").write_text("k,n\n" + "".join(f'"{k}",{n}\n' for k, n in cells))
    (folder / "rows.jsonl").write_text(
        "".join(json.dumps({"k": k, "n": n}) + "\n" for k, n in cells)
    )
    pq.write_table(pa.table(rows), folder / "rows.parquet", row_group_size=2500)
    np.arange(20_000, dtype=np.int32)[::-1].tofile(folder / "numbers")
    return folder


def words(line):
    gpmr.counter("lines")
    for word in line.split():
        if word not in STOP_WORDS:
            yield word, 1


def visits(row):
    for word in row.text.split():
        yield word, Visit(row.line, len(row.text))


def first_and_last(word, values):
    gpmr.counter("words")
    yield len(word), (word, values[0], values[-1])


def by_key(row):
    return row["k"], row["n"]


def uncompiled(line):
    """Emit a pair in CPython: only the interpreter knows the size of an object."""
    yield zlib.crc32(line[:3].encode()), [sys.getsizeof(line.encode())]


def sums(keys, offsets, values):
    totals = values.cumsum()[offsets[1:] - 1]
    totals[1:] -= totals[:-1].copy()
    return keys, totals


def tile(scale, item):
    return np.arange(item, item + 3) * scale


def jobs(folder):
    text, numbers = gpmr.read_text(folder / "text"), gpmr.read_binary(folder / "numbers", "int32")
    counts, digits = (
        text.map(words).reduce(gpmr.Sum(), shards=3),
        numbers.map(lambda n: (n % 10, n)),
    )
    located = gpmr.read_text(folder / "text", located=True).map(visits)
    csv = gpmr.read_csv(folder / "rows.csv", longest_cell=100).map(by_key)
    parquet = gpmr.read_parquet(folder / "rows.parquet")
    table = gpmr.from_arrow(pq.read_table(folder / "rows.parquet"))
    return {
        "word count": counts,
        "a chain": counts.map(lambda pair: (pair[1], pair[0])).reduce(gpmr.Top(2)).sort(shards=2),
        "located lines": located.reduce(first_and_last, shards=4),
        "whole files": gpmr.read_text(folder / "text", whole=True).map(lambda t: (None, len(t))),
        "a join": (csv + parquet.map(by_key)).reduce(gpmr.Collect(), partition=gpmr.ranges(["k3"])),
        "a cached table": parquet.cache().map(by_key).reduce((gpmr.Mean(), gpmr.Max())),
        "Arrow": table.map(by_key).reduce(lambda key, values: (key, sum(values))),
        "JSON": gpmr.read_jsonl(folder / "rows.jsonl").map(by_key).reduce(gpmr.Quantiles([0.5])),
        "a sort": numbers.map(lambda n: (n // 7, n)).sort(shards=5),
        "a fold in order": digits.reduce(IN_ORDER),
        "a scan": gpmr.from_array(np.arange(9000)).scan(IN_ORDER),
        "CPython": text.map(uncompiled).reduce(gpmr.Count()),
        "raw": numbers.map_chunks(lambda n: (n % 100, n)).reduce_chunks(sums, shards=2),
        "chunks": gpmr.from_chunks(range(40), partial(tile, 2)).map_chunks(lambda a: (a, a)),
        "nothing": text.map(lambda line: None).reduce(gpmr.Sum(), shards=2),
    }


def hashed(a, b):
    return (a[0] * b[1] + b[0]) % 1009, a[1] * b[1] % 1009


IN_ORDER = gpmr.Fold((0, 1), lambda s, n: ((s[0] * 7 + n) % 1009, s[1] * 7 % 1009), hashed)
NAMES = [
    *("word count", "a chain", "located lines", "whole files", "a join", "a cached table", "Arrow"),
    *("JSON", "a sort", "a fold in order", "a scan", "CPython", "raw", "chunks", "nothing"),
]


def unhurried(monkeypatch):
    """Turn off work stealing and backup attempts, so that a busy machine cannot move a task."""
    for name in ("_LOCALITY_WAIT_SECONDS", "_SLACK_SECONDS", "_UNMEASURED_OVERDUE_SECONDS"):
        monkeypatch.setattr(policy, name, math.inf)


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def compare(job, engine, folder, **options):
    """Check a job's pairs, shards and counters against one worker's, and return its result."""
    found = job.run(engine, output=folder / "found", **options)
    with gpmr.Engine("cpu") as alone:
        expected = job.run(alone, output=folder / "expected")
    assert_same(list(found), list(expected), 1e-12)
    assert files(folder / "found") == files(folder / "expected")
    for figure in ("records", "pairs", "counters"):
        assert getattr(found.report, figure) == getattr(expected.report, figure)
    assert not list(folder.glob(".gpmr*"))
    return found
