"""The folds that work on sorted groups, a user's own, and scans."""

import math
import operator
import runpy
from itertools import accumulate

import numpy as np
import pytest

import gpmr
from tests.helpers.plain import check, expect, grouped, itself

PAIRS = [(n % 4, None if n % 11 == 0 else n * 37 % 101) for n in range(1500)] + [(8, None), (9, 5)]


def reduce_pairs(pairs, reducer, **options):
    return gpmr.from_items(pairs).map(itself).reduce(reducer, **options)


def present(values):
    return [value for value in values if value is not None]


def test_variance_collect_and_distinct(engine):
    check(engine, PAIRS, itself, gpmr.Variance())
    check(engine, [(0, (1, 2.0)), (0, (2, 5.0)), (0, (4, None))], itself, gpmr.Variance())
    check(
        engine,
        [(0, "b"), (0, None), (0, "é"), (0, "b"), (1, "")],
        itself,
        (gpmr.Collect(), gpmr.Distinct(), gpmr.Count()),
    )


def test_variance_of_vectors_far_from_zero(engine):
    rows = np.random.default_rng(0).normal(1e9, [1, 10], (3000, 2))
    job = gpmr.from_array(rows).map(lambda row: (None, row)).reduce(gpmr.Variance())
    expect(job, engine, [(None, rows.var(axis=0, ddof=1))], rel=1e-7)


@pytest.mark.parametrize("strategy", ["auto", "partial"])
def test_top_and_distinct_thin_their_values(engine, strategy):
    tops = [(key, sorted(present(values))[:-4:-1]) for key, values in grouped(PAIRS)]
    expect(reduce_pairs(PAIRS, gpmr.Top(3), strategy=strategy), engine, tops)
    distinct = [(key, sorted(set(present(values)))) for key, values in grouped(PAIRS)]
    expect(reduce_pairs(PAIRS, gpmr.Distinct(), strategy=strategy), engine, distinct)


def test_quantiles_are_those_of_the_sorted_values(engine):
    qs = [0, 0.333, 0.5, 0.99, 1]
    expected = [
        (k, tuple(np.quantile(present(v), qs).tolist()) if present(v) else None)
        for k, v in grouped(PAIRS)
    ]
    expect(reduce_pairs(PAIRS, gpmr.Quantiles(qs)), engine, expected)
    odd = [(0, 1.0), (0, math.nan), (1, math.inf), (1, 0.0)]
    expect(
        reduce_pairs(odd, gpmr.Quantiles([0, 0.5])),
        engine,
        [(0, (math.nan,) * 2), (1, (0.0, math.inf))],
    )


def test_a_sample_is_the_same_everywhere_and_fair(engine):
    found = reduce_pairs(PAIRS, gpmr.Sample(3, 7)).run(engine, strict=True).to_dict()
    assert found == {key: gpmr.Sample(3, 7)._of(values, values) for key, values in grouped(PAIRS)}
    assert (len(found[0]), found[8], found[9]) == (3, [], [5])
    draws = [gpmr.Sample(2, seed)._of(range(5), ()) for seed in range(2000)]
    assert all(a < b for a, b in draws)
    assert all(720 < count < 880 for count in np.bincount(np.ravel(draws)))


def changes():
    """Return a fold that is not commutative: it counts the changes between neighbours."""

    def add(state, value):
        return merge(state, (value, value, 0))

    def merge(a, b):
        if a is None or b is None:
            return b if a is None else a
        return a[0], b[1], a[2] + b[2] + (a[1] != b[0])

    return gpmr.Fold(None, add, merge, lambda state: state[2])


@pytest.mark.parametrize("strategy", ["auto", "partial", "none"])
def test_a_fold_of_ones_own_keeps_input_order(cramped, strategy):
    pairs = [(n % 2, n * n // 1000 % 3) for n in range(20_000)]
    expected = [(key, sum(map(operator.ne, values, values[1:]))) for key, values in grouped(pairs)]
    expect(reduce_pairs(pairs, changes(), strategy=strategy), cramped, expected)


def test_a_fold_whose_state_is_changed_in_place(compiled):
    def add(seen, value):
        seen.add(value)
        return seen

    job = reduce_pairs(PAIRS, gpmr.Fold(set(), add, operator.or_, len))
    expect(job, compiled, [(k, len(set(v) - {None})) for k, v in grouped(PAIRS)])
    job = gpmr.from_items([1, 2, 1]).scan(gpmr.Fold(set(), add, operator.or_))
    expect(job, compiled, [(0, {1}), (1, {1, 2}), (2, {1, 2})])


def test_sums_past_64_bits_on_the_sorted_path(engine):
    pairs = [(n % 2, 2**62) for n in range(1200)] + [(2, 1)]
    expect(
        reduce_pairs(pairs, gpmr.Sum(), strategy="none"),
        engine,
        [(0, 600 * 2**62), (1, 600 * 2**62), (2, 1)],
    )


@pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")
def test_folds_that_fail(engine):
    with pytest.raises(gpmr.UsageError, match=r"Variance\(\) cannot fold the values for key 0"):
        reduce_pairs([(0, "a")], gpmr.Variance()).run(engine, on_error="skip")
    with pytest.raises(gpmr.RecordError, match=r"key 0: Fold\(<lambda>\) failed"):
        reduce_pairs([(0, 0)], gpmr.Fold(0, lambda s, v: s + 1 // v, operator.add)).run(engine)


@pytest.mark.parametrize("length", [1, 2, 3, 10, 4097, 30_001])
def test_a_scan_of_any_length(cramped, length):
    numbers = np.arange(length) * 7919 % 101 - 50
    expect(
        gpmr.from_array(numbers).scan(gpmr.Sum()),
        cramped,
        list(enumerate(accumulate(numbers.tolist()))),
    )


def test_a_scan_shows_emit_the_state_before_each_record(engine):
    job = gpmr.from_items([3, 1, 4, 1, 5]).scan(
        (gpmr.Max(), gpmr.Count()), lambda state, x: (state, x)
    )
    states = [(None, 0), (3, 1), (3, 2), (4, 3), (4, 4)]
    expect(job, engine, list(enumerate(zip(states, [3, 1, 4, 1, 5], strict=True))))


@pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")
def test_a_scan_names_the_record_that_fails(engine):
    def share(total, x):
        return total // x

    numbers = gpmr.from_array(np.where(np.isin(np.arange(9000), [4999, 7000]), 0, 1))
    with pytest.raises(gpmr.RecordError, match="record 4999: share failed on 0") as caught:
        numbers.scan(gpmr.Sum(), share).run(engine, on_error="skip")
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    with pytest.raises(gpmr.RecordError, match=r"record 3: Sum\(\) failed on 'x'"):
        gpmr.from_items([1, 2, 3, "x", 5]).scan(gpmr.Sum()).run(engine)
    inverse = gpmr.Fold(0, operator.add, operator.add, lambda total: 1 / total)
    with pytest.raises(gpmr.RecordError, match=r"record 3: Fold\(add\) failed on -6"):
        gpmr.from_items([1, 2, 3, -6, 5]).scan(inverse).run(engine)


def labelled(position, text):
    gpmr.counter("seen")
    return position // len(text), text


def test_a_scan_that_counts_numbers_the_records(cramped):
    texts = ["x" * (1 + n % 7 * (n % 500)) for n in range(5000)]
    result = gpmr.from_items(texts).scan(gpmr.Count(), labelled).run(cramped, strict=True)
    assert list(result) == [(n, (n // len(text), text)) for n, text in enumerate(texts)]
    assert (result.report.records, result.report.counters) == (5000, {"seen": 5000})
    assert 5000 <= result.report.work < 6000
    expect(gpmr.from_items(texts).scan(gpmr.Count()), cramped, [(n, n + 1) for n in range(5000)])

    texts[3333] = texts[4444] = ""
    with pytest.raises(gpmr.RecordError, match="record 3333: labelled failed on ''\n"):
        gpmr.from_items(texts).scan(gpmr.Count(), labelled).run(cramped, on_error="skip")


def test_a_fold_of_ones_own_passes_over_none(engine):
    fold = gpmr.Fold(0, operator.add, operator.add)
    job = reduce_pairs([("a", None), ("b", 2), ("b", None), ("b", 5)], fold)
    expect(job, engine, [("a", 0), ("b", 7)])


def test_the_example_of_scans(compiled, pytestconfig, capsys):
    names = runpy.run_path(str(pytestconfig.rootpath / "examples/scans.py"), run_name="__main__")
    table = [line.split()[:5] for line in capsys.readouterr().out.splitlines()[1:]]
    for _, length, work, span, _ in table:
        assert int(work) <= 4 * int(length) and int(span) <= 4 * math.log2(int(length)) + 2
    assert [row[1] for row in table] == ["10", "100", "1000"] * 2
    digits = np.random.default_rng(1).integers(0, 10, 5000)
    latest, expected = {}, []
    for index, digit in enumerate(digits.tolist()):
        expected.append((index, latest.get(digit, -1)))
        latest[digit] = index
    assert not expect(names["last_occurrences"](digits), compiled, expected).report.interpreted


@pytest.mark.parametrize("emit", [lambda n, record: record, lambda n, record: n])
def test_numbering_keeps_records_of_any_type(cramped, emit):
    records = [n if n % 3 else "é" * (n % 50) if n % 2 else (n, [0.5]) for n in range(5000)]
    job = gpmr.from_items(records).scan(gpmr.Count(), emit)
    expect(job, cramped, [(n, emit(n, record)) for n, record in enumerate(records)])
