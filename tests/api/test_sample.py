"""`sample` keeps the same records however a job is run, and draws each of them independently."""

import gzip
import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpmr

COUNT = 2000


def twice(number):
    if number % 100 == 0:
        number = (number << 200) >> 200  # hands the record back
    yield number
    yield number


def inputs(write, tmp_path):
    """Return datasets that all have each number twice, one for each way of finding a place."""
    text = "".join(f"{number}\n" for number in range(COUNT))
    files = [write(text, "a.txt"), write(gzip.compress(text.encode()), "b.txt.gz")]
    tables = [tmp_path / name for name in ("a.parquet", "b.parquet")]
    for path in tables:
        pq.write_table(pa.table({"n": range(COUNT)}), path, row_group_size=700)
    return {
        "text": gpmr.read_text(files).transform(int),
        "JSON": gpmr.read_jsonl(files),
        "Parquet": gpmr.read_parquet(tables).transform(lambda row: row.n),
        "CSV": gpmr.read_csv(write(f"n\n{text}{text}", "a.csv")).transform(lambda row: row.n),
        "flat_map": gpmr.from_items(range(COUNT)).flat_map(twice),
    }


@pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")
@pytest.mark.parametrize("kind", ["text", "JSON", "Parquet", "CSV", "flat_map"])
def test_a_sample_is_fair_and_the_same_everywhere(kind, engine, write, tmp_path):
    job = inputs(write, tmp_path)[kind].sample(0.5, seed=3)
    with gpmr.Engine(["cpu", "cpu"], chunk_size=3000) as other:
        kept = job.collect(engine=other)
    assert job.collect(engine=engine) == kept
    times = Counter(Counter(kept).values())
    assert abs(times[1] - COUNT / 2) < 100 and abs(times[2] - COUNT / 4) < 100


def test_a_position_is_the_same_in_memory_and_after_a_step():
    def kept(records, fraction=0.3, seed=0):
        return records.sample(fraction, seed).collect(engine=python)

    numbers = gpmr.from_array(np.arange(COUNT))
    with gpmr.Engine("python", chunk_size=3000, max_workers=1) as python:
        some = kept(numbers)
        assert some == kept(gpmr.from_items(range(COUNT))) == kept((numbers + numbers).distinct())
        assert set(kept(numbers, 0.1)) < set(some) != set(kept(numbers, seed=1))
        assert (kept(numbers, 0), kept(numbers, 1)) == ([], list(range(COUNT)))
        both = kept(numbers + numbers)
        assert both[: len(some)] == some != both[len(some) :]
        again = kept(numbers.sample(0.3))
        assert set(again) < set(some) and abs(len(again) - 0.09 * COUNT) < 50
        pairs = numbers.key_by(abs).reduce(gpmr.Count()).sample(0.3)
        assert pairs.run(python).to_dict() == dict.fromkeys(some, 1)


def test_a_sample_is_fused_and_reads_no_column(tmp_path):
    pq.write_table(pa.table({"n": [1], "other": ["a"]}), path := tmp_path / "a.parquet")
    text = gpmr.read_parquet(path).sample(0.1).transform(lambda row: row.n).explain()
    assert "(columns: n)" in text and "into one kernel" in text and ": compiles" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((100,), "from 0 to 1, not 100; for a number of records, reduce with gpmr.Sample(n)"),
        ((-0.1,), "a fraction from 0 to 1, not -0.1"),
        ((float("nan"),), "not nan"),
        ((True, 0.5), "not True"),
        (("10%",), "not '10%'"),
        ((0.5, None), "an integer as `seed`, not None"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(gpmr.UsageError, match=re.escape(message)):
        gpmr.from_items([1]).sample(*arguments)
