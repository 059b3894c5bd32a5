"""Reducers that run as folds where a key is hot, and `CountDistinct`, against the plain loop."""

import collections
import heapq
import math
import random
from collections import Counter
from datetime import date
from decimal import Decimal

import pytest

import gpmr
from gpmr.api.steps import summaries
from gpmr.compiler.analysis.summaries import split
from gpmr.model.data.hash_of_value import hash_of_value
from tests.helpers.exact import shown, stays_compiled
from tests.helpers.plain import reduced

rng = random.Random(18)
PAIRS = [(rng.choice("aaabc"), rng.randrange(-40, 400)) for _ in range(3000)] + [("lone", -1)]
BEST = 3


def same(pair):
    return pair


@pytest.fixture
def planned(monkeypatch):
    """Take every input for a large one, and list the reducers whose steps finish."""
    monkeypatch.setattr(summaries, "_MIN_INPUT_BYTES", 0)
    finished, step = [], summaries.Run.step

    def listed(run, inputs, last):
        result = step(run, inputs, last)
        finished.append(getattr(last, "reducer", None))
        return result

    monkeypatch.setattr(summaries.Run, "step", listed)
    return finished


def distinct(key, values):
    return key, (len(set(values)), len({v % 7 for v in values if v > 0}))


def sums(key, values):
    if any(v < -38 for v in values) and not all(v for v in values):
        return key, (sum(v * v for v in values if v % 2), len([v for v in values if v > 5]))
    return key, (sum(v > 0 for v in values), len(values))


def ends(key, values):
    least, most = sorted(values)[:BEST], sorted(str(v) for v in values)[-2:]
    return key, (least, most, min((v for v in values if v > 0), default=-7))


def more_ends(key, values, n=2):
    best = heapq.nlargest(2, ((v % 9, v) for v in values if v >= 0))
    return key, (best[:n], sorted(values, reverse=True)[0], max(values))


def counted(key, values):
    counts = collections.Counter(v % 11 for v in values if v != -1)
    return key, (counts, counts.most_common(2))


@pytest.mark.parametrize("reducer", [distinct, sums, ends, more_ends, counted])
def test_summaries_of_hot_keys_are_folded(compiled, planned, reducer):
    job = gpmr.from_items(PAIRS).map(same).reduce(reducer)
    result = job.run(compiled, strict=True)
    assert shown(list(result)) == shown(reduced(PAIRS, reducer))
    assert reducer not in planned and "its summaries" in job.explain()
    report = result.report
    assert (report.records, report.pairs, report.interpreted) == (len(PAIRS), len(PAIRS), 0)


def test_summaries_work_on_json_and_past_memory_with_skips_and_shards(
    cramped, planned, write, tmp_path
):
    lines = [f'{{"k": "{key}", "v": {value}}}' for key, value in PAIRS * 3]
    path, limit = write("\n".join([*lines, "{}"])), 100

    def pair(row):
        gpmr.counter("rows")
        return row["k"], row["v"]

    def reducer(key, values):
        gpmr.counter("keys")
        return key, (len(set(values)), sum(v for v in values if v < limit))

    job = gpmr.read_jsonl(path).map(pair).reduce(reducer, shards=2)
    result = job.run(cramped, on_error="skip", output=tmp_path / "out")
    assert list(result) == reduced(PAIRS * 3, reducer) and reducer not in planned
    assert (result.report.skipped, result.report.counters) == (
        1,
        {"keys": 4, "rows": len(lines) + 1},
    )
    assert len(list((tmp_path / "out").glob("part-*"))) == 2


def guarded(key, values):
    return key, sum(1000 // v for v in values) if key == "lone" else len(values)


def first_of_least(key, values):
    return key, sorted(values)[:2]


def members(key, values):
    return key, len(set(values))


@pytest.mark.parametrize(
    ("reducer", "late"),
    [
        (guarded, [("a", 0)]),
        (first_of_least, [("a", -100.0), ("a", -100), ("a", -100.0)]),
        (members, [("a", float("nan")), ("a", float("nan"))]),
        (members, [("a", frozenset([1]))]),
    ],
)
@pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")
def test_a_late_value_that_a_fold_would_treat_otherwise_restarts_the_step(
    compiled, planned, reducer, late
):
    pairs = [(key, value or 1) for key, value in PAIRS * 2] + late

    def pair(record):
        gpmr.counter("records")
        return record

    result = gpmr.from_items(pairs).map(pair).reduce(reducer).run(compiled)
    assert shown(list(result)) == shown(reduced(pairs, reducer)) and planned[-1] is reducer
    assert result.report.counters == {"records": len(pairs)}


def test_an_error_is_that_of_the_reducer_as_written(compiled, planned):
    job = gpmr.from_items([*PAIRS * 2, ("b", [1])]).map(same).reduce(members)
    with pytest.raises(gpmr.RecordError, match=r"(?s)'b': members.*unhashable"):
        job.run(compiled)


def noisy(value):
    gpmr.counter("calls")
    return value


def test_cool_keys_and_items_with_effects_are_reduced_as_written(compiled, planned):
    def twice(key, values):
        return key, sum(noisy(v) for v in values) + sum(noisy(v) for v in values)

    assert gpmr.from_items(PAIRS).map(same).reduce(twice).run(compiled).report.counters == {
        "calls": 2 * len(PAIRS)
    }
    gpmr.from_items(range(3000)).map(lambda n: (n % 500, n)).reduce(members).run(compiled)
    assert twice in planned and members in planned


@pytest.mark.parametrize(
    "reducer",
    [
        lambda key, values: (key, values[0] + len(values)),
        lambda key, values: (key, sum(v for v in values if v != key)),
        lambda key, values: (key, [sum(v + n for v in values) for n in (1, 2)]),
        lambda key, values: (key, sorted(values)[1:]),
        lambda key, values: (key, sorted(values)[:-1]),
        lambda key, values: (key, sorted(values, key=abs)[:2]),
        lambda key, values: (key, max(values, key=abs)),
        lambda key, values: (key, sum(values, 5)),
        lambda key, values: (key, len(v for v in values)),
        lambda key, values, len=sum: (key, len(values)),
        lambda key, values: (key, [len(values) for values in ["a"]]),
        lambda key, values: (key, sum((last := v) for v in values) + last),
    ],
)
def test_other_uses_of_the_values_are_no_summaries(reducer):
    assert split(reducer) is None


MIXED = [None, 1, 1.0, True, 0, -0.0, 2.5, "a", "é" * 9, b"z", (1, "a"), (1.0, "a"), math.nan]


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")
def test_count_distinct_compares_values_as_keys_beside_other_folds(engine, request, is_large):
    finished = request.getfixturevalue("planned") if is_large else None
    pairs = [("mixed", value) for value in MIXED * 3] + [("none", None)] + PAIRS
    fold = {"n": gpmr.Count(), "different": (gpmr.CountDistinct(), gpmr.CountDistinct(error=0.001))}
    expected = dict(
        reduced(PAIRS, lambda k, vs: (k, {"n": len(vs), "different": (len(set(vs)),) * 2}))
    )
    expected |= {"mixed": {"n": 39, "different": (8, 8)}, "none": {"n": 1, "different": (0, 0)}}
    assert gpmr.from_items(pairs).map(same).reduce(fold).run(engine).to_dict() == expected
    assert not is_large or not isinstance(finished[-1], gpmr.Count.__base__)


def test_a_sketch_gives_one_estimate_under_any_plan(engine, cramped, request):
    sizes = {"few": 50, "some": 1500, "many": 12_000}
    pairs = [(key, f"user {n}") for key, size in sizes.items() for n in range(size)]
    job = gpmr.from_items(pairs * 2).map(same).reduce(gpmr.CountDistinct(error=0.03))
    estimates = {"few": 50, "many": 12_137, "some": 1498}
    assert job.run(engine, strict=True).to_dict() == job.run(cramped).to_dict() == estimates
    request.getfixturevalue("planned")
    assert job.run(engine, strict=True).to_dict() == estimates
    assert all(abs(estimates[key] / size - 1) < 0.06 for key, size in sizes.items())


@pytest.mark.optimized
def test_a_sketch_has_the_error_that_was_asked_for(compiled):
    job = gpmr.from_items(range(300)).map(lambda key: [(key, key * 10**6 + n) for n in range(3000)])
    errors = [n / 3000 - 1 for _, n in job.reduce(gpmr.CountDistinct(error=0.07)).run(compiled)]
    assert (
        abs(sum(errors) / 300) < 0.015
        and 0.05 < math.sqrt(sum(e * e for e in errors) / 300) < 0.075
    )


@pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")
def test_count_distinct_scans(engine):
    job = gpmr.from_items([5, 5, None, 2]).scan(
        (gpmr.CountDistinct(), gpmr.CountDistinct(error=0.01))
    )
    assert [value for _, value in job.run(engine)] == [(1, 1), (1, 1), (1, 1), (2, 2)]


def test_the_hash_of_a_value_is_the_same_in_compiled_code(compiled):
    values = [
        *MIXED[:-1],
        -5,
        1e300,
        "",
        "12345678",
        date(2020, 2, 2),
        Decimal("1.5"),
        (None, (2, b"")),
    ]
    stays_compiled(compiled, hash_of_value, values)
    assert hash_of_value(Decimal("2.0")) == hash_of_value(2) == hash_of_value(2.0)
    assert len(Counter(map(hash_of_value, [2**70, 2**70 + 1, 2**200, 2**64]))) == 4


@pytest.mark.parametrize("error", [0, 0.6, "1%", math.nan])
def test_count_distinct_checks_its_error(error):
    with pytest.raises(gpmr.UsageError, match=r"from 0\.001 to 0\.5"):
        gpmr.CountDistinct(error=error)
