"""Folds, keys, counters, and tables that must grow."""

import datetime
import heapq
import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpmr
from gpmr import Count, Max, Mean, Min, Sum
from tests.helpers.examples import few_examples
from tests.helpers.plain import assert_same, check, fold, grouped, itself

EVERY = (Sum(), Count(), Min(), Max(), Mean())


def run(engine, pairs, reducer):
    return gpmr.from_items(pairs).map(itself).reduce(reducer).run(engine, strict=True)


@pytest.mark.parametrize(
    "values",
    [st.integers(-(2**63), 2**63 - 1), st.integers(-999, 999).map(lambda n: n / 8), st.booleans()],
    ids=["int", "float", "bool"],
)
@given(data=st.data())
def test_every_fold_gives_the_loops_result(engine, values, data):
    pairs = data.draw(st.lists(st.tuples(st.integers(0, 3), values), min_size=1, max_size=200))
    check(engine, pairs, itself, EVERY)


def test_none_and_mixed_values(engine):
    pairs = [(0, None), (1, 2), (1, None), (1, 0.5), (2, 3), (2, 4), (3, 2**80), (3, 1), (4, True)]
    check(engine, pairs, itself, EVERY)
    check(engine, [("a", "text"), ("a", None), ("b", (1, "x"))], itself, Count())


def test_tuples_fold_element_by_element(engine):
    pairs = [(0, (1, 2.5, (None, 1))), (0, (2, 1, (4, 1))), (1, (3, None, (None, 2))), (1, None)]
    check(engine, pairs, itself, (Sum(), (Mean(), Count())))


def test_extremes_of_text_and_tuples(compiled):
    for pairs in ([(0, "b"), (0, "é"), (0, "a")], [(0, (2, "x")), (0, (1, "z")), (0, (1, "y"))]):
        assert not check(compiled, [*pairs, (0, None)], itself, (Min(), Max())).interpreted


def test_arrays_fold_element_by_element(engine):
    rows = np.array([[2**62, 1], [2**62, 2], [1, 4]])
    job = gpmr.from_array(rows).map(lambda row: (int(row[1]) % 4 > 0, row)).reduce((Sum(), Mean()))
    found = job.run(engine, strict=True).to_dict()
    assert [a.tolist() for a in found[True]] == [[2**63, 3], [2.0**62, 1.5]]
    assert found[False][0].dtype == np.int64


def test_extremes_do_not_depend_on_order(engine):
    for values in ([math.nan, 1.0, -0.0, 0.0], [0.0, -0.0, 1.0, math.nan]):
        pairs = [(0, v) for v in values] + [(1, v) for v in values if v == 0]
        assert (
            repr(run(engine, pairs, (Min(), Max())).to_dict()) == "{0: (nan, nan), 1: (-0.0, 0.0)}"
        )


def test_sums_do_not_wrap(engine):
    def total(array):
        job = gpmr.from_array(array).map(lambda x: (None, x)).reduce(Sum())
        return job.run(engine, strict=True).to_dict()[None]

    assert total(np.array([2147483647] * 2, np.int32)) == 4294967294
    assert total(np.full(100_001, 2**63 - 1)) == 100_001 * (2**63 - 1)
    assert total(np.array([-(2**63)] * 70 + [5])) == 5 - 70 * 2**63
    assert total(np.array([2**64 - 1, 1], np.uint64)) == 2**64


@pytest.mark.large
@pytest.mark.optimized
def test_more_than_32_bits_of_pairs(compiled):
    def ones(n):
        for _ in range(2**14 + (n == 0)):
            yield None, 1

    result = gpmr.from_items(range(2**18)).map(ones).reduce((Count(), Sum())).run(compiled)
    assert result.to_dict() == {None: (2**32 + 1, 2**32 + 1)}
    assert result.report.pairs == 2**32 + 1


def test_nans_are_one_key_and_so_are_zeros(engine):
    bits = np.random.default_rng(0).integers(1, 2**52, 10**6, dtype=np.uint64) | 0x7FF << 52
    bits[::2] |= np.uint64(1 << 63)
    keys = np.concatenate([[0.0, -0.0], bits.view(np.float64)])
    result = gpmr.from_array(keys).map(lambda x: (x, 1)).reduce(Sum()).run(engine, strict=True)
    assert_same(list(result.items()), [(0.0, 2), (math.nan, 10**6)])


def test_keys_of_every_type_in_order(engine):
    keys = [None, -(2**70), -1.5, False, 2, 2**70, math.inf, math.nan, "", "a", "a\0", "é" * 20]
    keys += [
        b"",
        b"\xff" * 16,
        (),
        (None,),
        (1,),
        (1, "a"),
        (1, "b" * 30),
        (math.nan, b""),
        ((2,), 1),
    ]
    shuffled = random.Random(3).sample(keys * 2, 2 * len(keys))
    result = run(engine, [(key, 1) for key in shuffled], Sum())
    assert_same(list(result.items()), [(key, 2) for key in keys])


def test_equal_keys_of_different_types_are_one(engine):
    pairs = [
        (1, 1),
        (1.0, 1),
        (True, 1),
        ((0, "a"), 1),
        ((-0.0, "a"), 1),
        (2**53 + 1, 1),
        (2.0**53, 1),
    ]
    assert run(engine, pairs, Sum()).to_dict() == {1: 3, (0, "a"): 2, 2**53: 1, 2**53 + 1: 1}


def test_dates_sort_between_nan_and_text(engine):
    keys = [math.nan, datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 1, 5), "a"]
    result = run(engine, [(key, 1) for key in reversed(keys)], Sum())
    assert [key for key, _ in result.items()] == keys


def test_keys_that_differ_in_one_byte_or_in_length(engine):
    keys = [b"\0" * n for n in range(40)]
    keys += [b"\0" * n + b"\1" + b"\0" * m for n in range(20) for m in range(20)]
    check(engine, [(key, n) for n, key in enumerate(keys * 2)], itself)


@pytest.mark.large
def test_the_table_grows_in_the_middle_of_records(compiled):
    def mapper(n):
        gpmr.counter("records")
        for i in range(40):
            yield (n * 37 + i) % 700_001, i
            yield ("pair", (n * 29 + i) % 300_007), 0.5
        gpmr.counter("pairs", 80)

    report = check(compiled, range(20_000), mapper, (Sum(), Count()))
    assert report.counters == {"records": 20_000, "pairs": report.pairs}
    assert (report.pairs, report.interpreted) == (1_600_000, 0)


@pytest.mark.large
def test_many_long_text_keys(compiled, write):
    lines = [
        " ".join(f"{'ключ' * (n % 7)}{n * 7 % 250_000}" for n in range(m, m + 9))
        for m in range(0, 400_000, 8)
    ]

    def words(line):
        for word in line.split():
            yield word, 1

    report = check(compiled, lines, words, dataset=gpmr.read_text(write("\n".join(lines))))
    assert report.interpreted == 0


def test_counters_count_once_when_a_record_is_handed_back(engine):
    def mapper(n):
        gpmr.counter("odd" if n % 2 else "even")
        yield "early", 1
        gpmr.counter("sum", -n)
        yield "late", n * 2**62 // 2**62
        gpmr.counter("never", 0)

    report = check(engine, list(range(10)), mapper)
    assert report.counters == {"even": 5, "never": 0, "odd": 5, "sum": -45}
    assert report.pairs == 20


def test_counters_count_once_when_a_task_runs_twice(compiled):
    """The reducer starts as a fold, and at the NaN the job starts again with a sort."""

    def mapper(x):
        gpmr.counter("records")
        return None, x

    def total(key, values):
        return key, sum(values)

    result = gpmr.from_items([1.0] * 9 + [math.nan]).map(mapper).reduce(total).run(compiled)
    assert (result.report.strategy, result.report.counters) == ("none", {"records": 10})


def test_inexact_math_gives_all_or_nothing(compiled):
    def mapper(n):
        yield "early", math.cos(0 * n)
        gpmr.counter("seen")
        yield n * 2**62, 1.0

    report = check(compiled, list(range(5)), mapper)
    assert (report.counters, report.pairs, report.interpreted) == ({"seen": 5}, 10, 3)


def test_more_hand_backs_than_one_launch_can_note(compiled_device, write):
    lines = [str(n * 10**17) for n in range(250_000)]

    def mapper(line):
        yield "lines", 1
        yield "sum", int(line)

    with (
        pytest.warns(gpmr.PerformanceWarning, match=r"249,907 of 250,000 .*line \d+: int\(\)"),
        gpmr.Engine(compiled_device, chunk_size="1GB") as engine,
    ):
        check(engine, lines, mapper, dataset=gpmr.read_text(write("\n".join(lines))))


@pytest.mark.one_worker
@pytest.mark.parametrize("keys", [1, 2, 9, 150, 5000])
def test_any_number_of_keys_carries_between_words(compiled, keys):
    """A GPU's block keeps several copies of few keys, and sends most of many to the table."""
    numbers = np.random.default_rng(keys).integers(-(2**62), 2**62, 600_000)
    job = gpmr.from_array(numbers).map(lambda n: (n % keys, n)).reduce(EVERY[:4])
    groups = {}
    for number in numbers.tolist():
        groups.setdefault(number % keys, []).append(number)
    expected = [(key, (sum(v), len(v), min(v), max(v))) for key, v in sorted(groups.items())]
    assert list(job.run(compiled, strict=True)) == expected


@pytest.mark.parametrize("odd", ["", "\0", "\1"])
def test_text_keys_come_out_of_a_table_whole_and_in_order(compiled, odd):
    stems = ["", "é", "a" * 7, "a" * 8, "a" * 15, "a" * 16, "я" * 15, "a" * 31, "a" * 40]
    texts = [stem + end for stem in stems for end in ("b", "", odd, odd + "a", "é")]
    for keys in (texts, [t.encode() for t in texts], [(t, -len(t), t[::-1]) for t in texts]):
        check(compiled, [(key, 1) for key in keys], itself, Count())


def by_tens(n):
    return n // 10


@few_examples
@given(st.lists(st.tuples(st.integers(0, 2), st.none() | st.integers(0, 50))))
def test_a_dict_of_folds_gives_a_dict_for_each_key(engine, pairs):
    data, groups = gpmr.from_items([*pairs, (3, 1), (3, None)]).map(itself), grouped(pairs)
    folds = {"total": gpmr.Sum(), "n": gpmr.Count(), "range": (gpmr.Min(), gpmr.Max())}
    expected = [(k, {name: fold(f, values) for name, f in folds.items()}) for k, values in groups]
    for strategy in ("accumulate", "none"):
        found = data.reduce(folds, strategy=strategy).collect(engine, strict=True)
        assert repr(found[:-1]) == repr(expected)
    folds = {"best": gpmr.Top(3, key=by_tens), "all": gpmr.Distinct()}
    expected = [
        {"best": heapq.nlargest(3, present, key=by_tens), "all": sorted(set(present))}
        for present in ([v for v in values if v is not None] for _, values in groups)
    ]
    assert data.reduce(folds).values().collect(engine, strict=True)[:-1] == expected


def test_top_by_a_key_keeps_ties_in_input_order_across_runs(cramped):
    pairs = [(n % 2, {"score": n * 7 % 101, "n": n}) for n in range(12_000)]

    def score(value):
        return value["score"]

    job = gpmr.from_items(pairs).map(itself)
    expected = [(k, heapq.nlargest(80, values, key=score)) for k, values in grouped(pairs)]
    assert job.reduce(gpmr.Top(80, key=score)).collect(cramped, strict=True) == expected
    in_key_order = sorted(pairs, key=lambda pair: (-score(pair[1]), pair[0]))
    assert job.run(cramped).top(80, key=score) == in_key_order[:80]
    with pytest.raises(gpmr.UsageError, match="give it a `key`"):
        job.run(cramped).top(1)


def test_a_scan_takes_a_dict_of_folds(engine):
    job = gpmr.from_items([3, 1, 2]).scan({"sum": gpmr.Sum(), "least": gpmr.Min()})
    found = job.values().collect(engine, strict=True)
    assert found == [{"sum": 3, "least": 3}, {"sum": 4, "least": 1}, {"sum": 6, "least": 1}]
