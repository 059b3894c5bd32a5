"""Joins, whether broadcast or shuffled, against nested loops."""

import json
from collections import Counter
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpmr
from tests.helpers.examples import few_examples
from tests.helpers.plain import grouped, itself, rank

HOWS = ("inner", "left", "outer", "semi", "anti")
KEYS = st.sampled_from([None, 0, 1, 1.0, 2.5, 2**70, Fraction(5, 2), "", "a", "a" * 30, (1, "a")])


def joined(left, right, how):
    lefts, rights, found = dict(grouped(left)), dict(grouped(right)), []
    for key in sorted(lefts | rights, key=rank):
        ours, theirs = lefts.get(key, []), rights.get(key, [])
        if how in ("semi", "anti"):
            found += [(key, value) for value in ours if bool(theirs) == (how == "semi")]
            continue
        ours = ours or [None] * (how == "outer")
        theirs = theirs or [None] * (how != "inner")
        found += [(key, (a, b)) for a in ours for b in theirs]
    return found


def pairs(records):
    return gpmr.from_items(records).map(itself)


def product(pair):
    left, right = pair[1]
    return pair[0] % 3, left * len(right)


@pytest.mark.large
@few_examples
@given(st.lists(KEYS), st.lists(KEYS), st.sampled_from(HOWS))
def test_any_keys_meet_their_equals(engine, left_keys, right_keys, how):
    left = [(key, at) for at, key in enumerate(left_keys)]
    right = [(key, f"r{at}") for at, key in enumerate(right_keys)]
    job, expected = pairs(left).join(pairs(right), how=how), joined(left, right, how)
    assert job.collect(engine) == expected
    assert job.count(engine) == len(expected)


def sides(many, few):
    left = [(n * 7 % 900, n) for n in range(many)]
    return left, [(n * 3 % 1200, "r" * (n % 5)) for n in range(few)]


@pytest.mark.parametrize("how", HOWS)
@pytest.mark.parametrize("sizes", [(6000, 3000), (6000, 50), (50, 6000)])
def test_sides_larger_than_memory(cramped, how, sizes):
    left, right = sides(*sizes)
    result = pairs(left).join(pairs(right), how=how).run(cramped, strict=True)
    assert list(result) == joined(left, right, how)
    assert result.report.interpreted == 0 or result.report.devices == ("python",)


@pytest.mark.parametrize(
    ("hot", "hows"),
    [
        ((9000, 2), "outer"),
        ((2, 9000), "outer inner semi anti"),
        ((9000, 0), "outer inner left semi anti"),
        ((0, 9000), "outer inner left"),
        ((150, 150), "outer"),
    ],
)
def test_a_key_with_more_pairs_than_memory_holds(device, cramped, hot, hows):
    left, right = sides(1000, 1000)
    left += [(-1, n) for n in range(hot[0])]
    right += [(-1, str(n)) for n in range(hot[1])]
    for how in hows.split()[: 1 if device == "python" else None]:  # it joins blocks as the CPU does
        assert pairs(left).join(pairs(right), how=how).collect(cramped) == joined(left, right, how)


@pytest.mark.parametrize("sizes", [(20_000, 300), (300, 20_000)])
def test_a_small_side_is_broadcast_and_a_fold_needs_no_sort(engine, sizes):
    left, right = sides(*sizes)
    job = pairs(left).join(pairs(right)).map(product).reduce(gpmr.Sum())
    result = job.run(engine, strict=True)
    expected = [(k, sum(v)) for k, v in grouped(map(product, joined(left, right, "inner")))]
    assert list(result) == expected
    assert result.report.shuffled_bytes < 1000
    small = "right" if sizes[1] < sizes[0] else "left"
    assert f"join    inner: the {small} side is broadcast, and nothing is sorted" in job.explain()
    assert "map     product: compiles, with keys of type int" in job.explain()


@pytest.mark.parametrize("how", ["inner", "left", "semi", "anti"])
def test_a_left_side_in_key_order_is_not_sorted_again(engine, how):
    left, right = sides(6000, 50)
    right += right[:9]
    in_order = sorted(left, key=lambda pair: pair[0])
    result = pairs(left).sort(shards=3).join(pairs(right), how=how).run(engine)
    assert list(result) == joined(in_order, right, how)
    assert result.report.steps[-1].shuffled_bytes == 0


def test_only_a_side_that_keeps_its_keys_stays_in_order(engine):
    left, right = [(n, n + 1) for n in range(6000)], sides(0, 50)[1]
    numbered = gpmr.from_items(range(6000)).scan(gpmr.Count())
    odd = numbered.filter(lambda pair: pair[0] % 2).join(pairs(right), how="anti")
    assert odd.collect(engine) == joined(left[1::2], right, "anti")
    twice = (numbered + numbered).join(pairs(right), how="anti")
    assert twice.collect(engine) == joined(left + left, right, "anti")
    turned = numbered.map(lambda pair: (5999 - pair[0], pair[1])).join(pairs(right), how="anti")
    assert turned.collect(engine) == joined([(5999 - k, v) for k, v in left], right, "anti")


@pytest.mark.parametrize("how", ["anti", "semi", "outer"])
def test_a_join_is_written_as_it_is_made(engine, tmp_path, how):
    left, right = [(n, n + 1) for n in range(6000)], sides(0, 50)[1]
    job = gpmr.from_items(range(6000)).scan(gpmr.Count()).join(pairs(right), how=how)
    expected = joined(left, right, how)
    report = job.values().write_jsonl(tmp_path / "out", engine)
    files = sorted((tmp_path / "out").glob("*.jsonl"))
    found = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    found = [tuple(row.values()) for row in found] if how == "outer" else found
    assert found == [value for _, value in expected]
    assert report.records == report.pairs == len(expected)
    assert len(report.steps) == 3 or how == "outer"
    assert (report.shuffled_bytes == 0) == (how != "outer")


def test_the_smaller_table_is_found_whatever_its_source(engine, tmp_path):
    large, small = pa.table({"k": range(20_000)}), pa.table({"k": [3]})
    for name, table in (("large", large), ("small", small)):
        pq.write_table(table, tmp_path / name)
    right = gpmr.read_parquet(tmp_path / "large").key_by(lambda row: row.k)
    for left in (gpmr.read_parquet(tmp_path / "small"), gpmr.from_arrow(small).cache()):
        result = left.key_by(lambda row: row.k).join(right).run(engine, strict=True)
        assert list(result) == [(3, ((3,), (3,)))] and result.report.shuffled_bytes < 1000


def test_the_first_failure_in_key_order_is_raised(engine):
    left, right = [(key, 1) for key in range(50, 0, -1)], [(9, None), (4, None), (1, "")]
    job = pairs(left).join(pairs(right)).map(product).reduce(gpmr.Sum())
    with pytest.raises(gpmr.RecordError, match=r"record 1: product failed on \(4, \(1, None\)\)"):
        job.run(engine)
    result = job.run(engine, on_error="skip")
    assert [skipped.index for skipped in result.report.skipped_records] == [1, 2]


def test_sides_may_be_sums_results_chunks_and_the_same_job(engine):
    left, right = sides(40, 40)
    chunks = gpmr.from_array(np.arange(4)).map_chunks(lambda numbers: (numbers, numbers))
    job = (pairs(left) + chunks).join(pairs(right).run(engine) + pairs([(0, Fraction(1, 3))]))
    expected = joined([*left, *enumerate(range(4))], [*right, (0, Fraction(1, 3))], "inner")
    assert job.collect(engine) == expected
    assert job.join(job, how="semi").collect(engine) == expected


def test_a_join_resumes_from_its_checkpoint(tmp_path):
    left, right = sides(500, 50)
    job = pairs(left).join(pairs(right)).values().distinct().sort_by(repr, reverse=True)
    expected = sorted({v for _, v in joined(left, right, "inner")}, key=repr, reverse=True)
    for memory in ("1GB", "100MB"):
        with gpmr.Engine("cpu", memory=memory) as engine:
            result = job.key_by(len).run(engine, checkpoint=tmp_path)
        assert result.values().collect() == expected
    assert result.report.resumed >= len(result.report.steps)
    with pytest.raises(gpmr.UsageError, match="checkpoint"):
        pairs(left).join(pairs(right), how="left").run(checkpoint=tmp_path)


def test_a_mistake_says_what_to_write():
    records, keyed = gpmr.from_items([1]), pairs([(1, 1)])
    with pytest.raises(gpmr.UsageError, match=r"left side is a dataset of records; write key_by"):
        records.join(keyed)
    with pytest.raises(gpmr.UsageError, match=r"right side is a dataset of records"):
        keyed.join(records)
    with pytest.raises(gpmr.UsageError, match=r"from_items\(...\).key_by"):
        keyed.join({1: 2})
    with pytest.raises(gpmr.UsageError, match="swap the sides"):
        keyed.join(keyed, how="right")


def test_counters_are_added_in_the_order_of_the_join(engine):
    left, right = [(key, f"w{key}") for key in range(50, 0, -1)], [(9, 1), (4, 1)]
    job = pairs(left).join(pairs(right)).map(lambda pair: (None, Counter([pair[1][0]])))
    ((_, total),) = job.reduce(gpmr.Sum()).collect(engine)
    assert list(total) == ["w4", "w9"]
