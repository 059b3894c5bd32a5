"""`Sum(exact=True)` and `Mean(exact=True)`, to the bit, against fractions and `math.fsum`."""

import math
import os
import pickle
import sys
from collections import Counter
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import gpmr
from gpmr.driver.checkpoint import fingerprint
from gpmr.model.data import exact_sums
from tests.helpers.plain import grouped, itself

SUM, MEAN = gpmr.Sum(exact=True), gpmr.Mean(exact=True)
STRATEGIES = ["auto", "accumulate", "combine", "partial", "none"]
MAX, TINY, INF = sys.float_info.max, 5e-324, math.inf
EDGES = [
    [1e100, 1.0, -1e100],
    [0.1] * 10,
    [1.0, 2.0**-53],  # a tie, which goes to even
    [1.0 + 2.0**-52, 2.0**-53],
    [1.0, 2.0**-53, TINY],  # and those that the last bit of all decides
    [1.0 + 2.0**-52, 2.0**-53, -TINY],
    [-1.0, -(2.0**-53), -TINY],
    [-1.0 - 2.0**-52, -(2.0**-53), TINY],
    [1.0, -(2.0**-54), -TINY],
    [2.0**64, -TINY],
    [-(2.0**63), -(2.0**63), 2.0**-200],
    [TINY] * 3,
    [2.0**-1022, -TINY],
    [MAX, MAX, -MAX],
    [MAX, 2.0**970],
    [MAX, 2.0**970, -TINY],
    [-MAX] * 300,
    [2.0**52 - 0.5] * 9000,  # which carries out of two digits
    [0.5 - 2.0**52] * 9000,
    [-0.0],
    [1.5, -1.5],
    [INF, -MAX],
    [-INF, -INF],
    [INF, -INF],
    [1.0, math.nan],
]


def total(values):
    """Return the documented sum of numbers, or of tuples or arrays of them."""
    values = [value for value in values if value is not None]
    if values and isinstance(values[0], tuple | np.ndarray):
        columns = [total(column) for column in zip(*values, strict=True)]
        return tuple(columns) if isinstance(values[0], tuple) else np.array(columns)
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    if not any(isinstance(value, float) for value in values):
        return sum(values)
    if unbounded := [value for value in values if not -INF < value < INF]:
        return sum(unbounded)
    exact = sum(map(Fraction, values))
    return float(exact) if abs(exact) < 2**1024 - 2**970 else INF if exact > 0 else -INF


def mean(values):
    values = [value for value in values if value is not None]
    if values and isinstance(values[0], tuple):
        return tuple(map(mean, zip(*values, strict=True)))
    return total(values) / len(values) if values else None


def shown(value):
    """Return a result with its types and every bit of its floats."""
    if isinstance(value, np.ndarray):
        return str(value.dtype), repr(value.tolist())
    return list(map(shown, value)) if isinstance(value, tuple | list) else repr(value)


def check(engine, pairs, *, compiles=True, **options):
    job = gpmr.from_items(pairs).map(itself).reduce((SUM, MEAN), **options)
    result = job.run(engine, strict=compiles)
    expected = [(key, (total(values), mean(values))) for key, values in grouped(pairs)]
    assert shown(list(result.items())) == shown(expected)
    return result.report


def any_floats(count, seed=0):
    """Return finite floats with all exponents and both signs."""
    numbers = np.random.default_rng(seed).integers(0, 2**64, count, np.uint64).view(np.float64)
    return np.where(abs(numbers) < 1e300, numbers, 1.0)


def cancelling(count, seed=0):
    """Return floats of all sizes, in any order, whose sum is that of a few small ones."""
    random, large = np.random.default_rng(seed), any_floats(count // 3, seed)
    return random.permutation(np.concatenate([large, -large, random.normal(size=count // 3)]))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_ties_overflow_subnormals_and_infinities(engine, strategy):
    pairs = [(key, value) for key, values in enumerate(EDGES) for value in values]
    report = check(engine, pairs, strategy=strategy)
    assert not report.interpreted or "python" in report.devices


def test_the_edges_within_arrays(engine):
    short = [values for values in EDGES if len(values) <= 3]
    rows = np.array([values + [0.0] * (3 - len(values)) for values in short]).T
    for strategy in ("accumulate", "none"):
        check(engine, [(0, row) for row in rows], strategy=strategy)


@pytest.mark.parametrize("keys", [1, 7, 3000])
@pytest.mark.parametrize("make", [any_floats, cancelling, np.random.default_rng(1).normal])
def test_it_is_fsum(engine, make, keys):
    numbers = make(size=60_000) if make.__name__ == "normal" else make(60_000)
    rows = np.stack([np.arange(len(numbers)) % keys, numbers], axis=1)
    pairs = gpmr.from_array(rows).map(lambda row: (int(row[0]), row[1]))
    sums = [math.fsum(numbers[key::keys]) for key in range(keys)]
    assert list(pairs.reduce(SUM).run(engine, strict=True).to_dict().values()) == sums
    means = pairs.reduce(MEAN).run(engine, strict=True).to_numpy()[1]
    assert means.tolist() == [sums[key] / len(numbers[key::keys]) for key in range(keys)]


def test_a_hot_key_carries_between_digits(compiled):
    numbers = np.full(3_000_000, 2.0**52 - 0.5) * np.repeat([1, -1, -1], 1_000_000)
    job = gpmr.from_array(numbers).map(lambda x: (0, x)).reduce(SUM)
    assert job.run(compiled, strict=True).to_dict() == {0: math.fsum(numbers)}


@pytest.mark.parametrize("strategy", ["accumulate", "partial", "none"])
def test_ints_and_none_beside_floats(engine, strategy):
    groups = [[2**53 + 1, 0.5, None], [1, 2], [None], [2**62, 2**62, 2**62, 0.1], [True, 0.25]]
    pairs = [(key, value) for key, values in enumerate(groups) for value in values]
    check(engine, pairs, strategy=strategy)


@pytest.mark.parametrize("strategy", ["accumulate", "none"])
def test_tuples_and_arrays(engine, strategy):
    rows = cancelling(6 * 900).reshape(-1, 2, 3)
    pairs = [
        (n % 2, (row, (row[0, 0].item() if n % 3 else None, n), np.arange(2) * n))
        for n, row in enumerate(rows)
    ]
    check(engine, pairs, strategy=strategy)


def test_float32_vectors_and_scalars_of_two_types(engine):
    def mapper(row):
        yield 0, (row, row[0])
        yield 0, (row[::-1], 0.1)

    rows = np.random.default_rng(2).lognormal(0, 20, (700, 40)).clip(0, 1e30).astype(np.float32)
    expected = total([value for row in rows for _, value in mapper(row)])
    for strategy in ("accumulate", "none"):
        job = gpmr.from_array(rows).map(mapper).reduce(SUM, strategy=strategy)
        assert shown(job.run(engine, strict=True).to_dict()[0]) == shown(expected)


@pytest.mark.filterwarnings("ignore:.*It runs in CPython")
def test_values_that_only_cpython_has(engine):
    groups = [[10**30, 1.0, -(10**30)], [Fraction(1, 3), 0.1], [Decimal("0.1"), 2]]
    pairs = [(key, value) for key, values in enumerate(groups) for value in values]
    pairs += [(3, timedelta(1)), (3, timedelta(2)), (4, np.array([1e100, 1.0])), (4, -1e100)]
    pairs += [(4, np.array([1, 2]))]
    found = gpmr.from_items(pairs).map(itself).reduce(SUM).run(engine).to_dict()
    expected = [*map(total, groups), timedelta(3), np.array([1.0, -1e100])]
    assert shown(list(found.values())) == shown(expected)


@pytest.mark.filterwarnings("ignore:.*It runs in CPython")
@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("a", "takes numbers, not str"),
        (1j, "real numbers"),
        (Counter("a"), "not Counter"),
        (Decimal(1), "cannot be added to a Decimal"),
        ((1.0, 2.0), "all tuples of one length"),
    ],
)
def test_what_cannot_be_added_to_a_float_is_an_error(engine, other, message):
    with pytest.raises(gpmr.Error, match=message):
        gpmr.from_items([(0, 0.5), (0, other)]).map(itself).reduce(SUM).run(engine)


@pytest.mark.parametrize("strategy", ["auto", "combine", "none"])
def test_spilling_changes_nothing(cramped, strategy):
    numbers = cancelling(12_000).tolist()
    pairs = [(n % 1500 if n % 2 else 0, x) for n, x in enumerate(numbers)]
    check(cramped, pairs, strategy=strategy)


def test_beside_other_folds_and_counters(engine):
    def mapper(x):
        gpmr.counter("seen")
        return x > 0, x

    numbers = any_floats(900).tolist()
    folds = {"n": gpmr.Count(), "sum": SUM, "most": gpmr.Max()}
    groups = grouped((x > 0, x) for x in numbers)
    expected = {k: {"n": len(v), "sum": math.fsum(v), "most": max(v)} for k, v in groups}
    result = gpmr.from_items(numbers).map(mapper).reduce(folds).run(engine, strict=True)
    assert (result.to_dict(), result.report.counters) == (expected, {"seen": 900})
    job = gpmr.from_items(numbers).map(mapper).reduce((MEAN, gpmr.Top(1)))
    assert job.run(engine, strict=True).to_dict() == {k: (mean(v), [max(v)]) for k, v in groups}


def test_a_scan_rounds_each_prefix(engine):
    numbers = cancelling(300).tolist()
    prefixes = [numbers[:stop] for stop in range(1, len(numbers) + 1)]
    found = gpmr.from_items(numbers).scan((SUM, MEAN)).run(engine, strict=True).to_dict()
    assert list(found.values()) == [(math.fsum(p), math.fsum(p) / len(p)) for p in prefixes]
    job = gpmr.from_items(numbers).scan(SUM, emit=lambda before, x: before)
    assert list(job.run(engine, strict=True).to_dict().values()) == [
        0,
        *map(math.fsum, prefixes[:-1]),
    ]


def test_a_long_scan(compiled):
    numbers = np.random.default_rng(3).lognormal(0, 9, 20_000)
    exact = np.cumsum(list(map(Fraction, numbers)))
    found = gpmr.from_array(numbers).scan(SUM).run(compiled, strict=True)
    assert (found.to_numpy()[1].tolist(), found.report.interpreted) == (list(map(float, exact)), 0)


def test_a_checkpoint_resumes_on_other_workers(compiled_device, tmp_path):
    numbers = cancelling(9000)
    job = gpmr.from_array(numbers).map(lambda x: (abs(x) > 1, x)).reduce(SUM)
    expected = {large: math.fsum(numbers[(abs(numbers) > 1) == large]) for large in (False, True)}
    with gpmr.Engine([compiled_device] * 2, chunk_size="4kB", max_workers=1) as engine:
        assert job.run(engine, checkpoint=tmp_path).to_dict() == expected
    journal = tmp_path / "journal.jsonl"
    os.truncate(journal, journal.stat().st_size // 2)
    with gpmr.Engine("python", chunk_size="4kB", max_workers=1) as engine:
        resumed = job.run(engine, checkpoint=tmp_path)
    assert resumed.to_dict() == expected
    assert resumed.report.resumed


@pytest.mark.parametrize("fold", [gpmr.Sum, gpmr.Mean])
def test_it_is_another_fold_of_the_same_class(fold):
    exact, name = fold(exact=True), fold.__name__
    assert isinstance(exact, fold)
    assert repr(pickle.loads(pickle.dumps(exact))) == f"{name}(exact=True)"
    assert repr(fold(exact=False)) == repr(fold()) == f"{name}()"
    assert fingerprint.of(exact) != fingerprint.of(fold())
    with pytest.raises(gpmr.UsageError, match=f"{name}.. takes True or False as `exact`, not 'no'"):
        fold(exact="no")


def test_the_hosts_two_ways_agree_on_any_digits():
    random = np.random.default_rng(4)
    digits = random.choice([0, 0, 0, 1, -1, 2**63 - 1, -(2**63), 2**52 + 1, 1 << 10], (2, 3000, 35))
    a, b = digits * (np.arange(35) < random.integers(0, 34, (3000, 1)))
    assert exact_sums.rounded(a).tolist() == list(map(exact_sums.rounded, a))
    assert np.array_equal(exact_sums.merged(a, b), list(map(exact_sums.merged, a, b)))


@pytest.mark.parametrize(("fold", "expected"), [(gpmr.Sum, 3), (gpmr.Mean, 1.5)])
def test_a_subclass_may_have_arguments_of_its_own(fold, expected):
    class Named(fold):
        def __init__(self, name, unit=None):
            self.name = name

    job = gpmr.from_items([1, 2]).map(lambda n: (0, n)).reduce(Named("total", unit="m"))
    with gpmr.Engine("python") as engine:
        assert list(job.run(engine)) == [(0, expected)]
    with pytest.raises(gpmr.UsageError, match="cannot be exact"):
        type("Plain", (fold,), {})(exact=True)
    with pytest.raises(TypeError):
        fold(True)
