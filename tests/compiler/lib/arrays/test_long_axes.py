"""Reductions along long axes, which take NumPy's order, and sums of long vectors in a table."""

from functools import partial

import numpy as np
import pytest

import gpmr
from tests.helpers.plain import expect, itself, mapped, reduced

pytestmark = pytest.mark.optimized


def floats(*shape, dtype="float32", seed=0):
    return np.random.default_rng([seed, *shape]).normal(1, 9, shape).astype(dtype)


def distances(centres, point):
    squares = ((centres - point) ** 2).sum(axis=1)
    return 0, (squares, np.abs(centres - point).sum(axis=1).argmin(), point.sum(), point.mean())


@pytest.mark.parametrize(
    ("length", "dtype"),
    [(7, "float32"), (9, "float32"), (100, "float64"), (128, "float32"), (781, "float32")],
)
def test_sums_of_rows_have_numpys_bits(compiled, length, dtype):
    points = floats(70, length)
    for count in (2, 8, 21):
        mapper = partial(distances, floats(count, length, dtype=dtype))
        result = expect(
            gpmr.from_array(points).map(mapper), compiled, mapped(points, mapper), rel=0
        )
        assert not result.report.interpreted


def test_a_row_of_any_length_has_numpys_bits(compiled):
    def mapper(row):
        return len(row), (row.sum(), (row * row).mean(), row.var(), (row[:, None] * 2).sum(axis=0))

    rows = [floats(length) for length in [*range(1, 20), 127, 128, 129, 136, 257, 1031, 5000]]
    result = expect(gpmr.from_items(rows).map(mapper), compiled, mapped(rows, mapper), rel=0)
    assert not result.report.interpreted


def columns(table, point):
    yield 0, (table * point[:, None]).sum(axis=0)
    yield 1, (table.T - point).sum(axis=1)
    yield 2, (table.T - point).mean(axis=0)
    yield 3, (table - point[:, None]).sum(axis=0, keepdims=True)[0]
    yield 4, (table - point[:, None]).mean(axis=1, keepdims=True)[::-1, 0]
    yield 5, np.linalg.norm(table - point[:, None], axis=1)


def test_the_order_follows_the_axis_that_is_adjacent_in_memory(compiled):
    points = floats(40, 50)
    for count in (3, 16, 37):
        mapper = partial(columns, floats(50, count))
        expect(gpmr.from_array(points).map(mapper), compiled, mapped(points, mapper), rel=0)


def products(table, flipped, point):
    unit = point / np.linalg.norm(point)
    return 0, (table @ unit, unit @ flipped, unit @ table.T, flipped.T @ unit, point @ point)


def test_products(compiled):
    points, table = abs(floats(40, 150)), abs(floats(19, 150))
    mapper = partial(products, table, table.T.copy())
    expect(gpmr.from_array(points).map(mapper), compiled, mapped(points, mapper), rel=3e-6)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_extremes_and_counts_of_rows(compiled, dtype):
    def mapper(point):
        gaps = table - point
        return 0, (gaps.max(axis=1), gaps.min(axis=0), (table != point).sum(axis=1))

    points, table = floats(40, 70, dtype=dtype), floats(21, 70, dtype=dtype)
    if dtype == "float32":
        table[3, 5], table[4], points[2, 0] = np.nan, -np.inf, np.nan
    expect(gpmr.from_array(points).map(mapper), compiled, mapped(points, mapper), rel=0)


def test_a_block_of_sums_does_not_outlive_a_change(compiled):
    def mapper(point):
        moving = table.copy()
        for step in range(3):
            sums = (moving * point).sum(axis=1)
            moving[step] += point
            yield step, (sums[step], (moving * point).sum(axis=1)[step])

    points, table = floats(5, 40), floats(9, 40)
    expect(gpmr.from_array(points).map(mapper), compiled, mapped(points, mapper), rel=0)


def test_a_record_that_fails_within_a_block_is_handed_back(compiled):
    def mapper(point):
        return 0, (table // point).sum(axis=1)

    points, table = floats(3, 40, dtype="float64"), floats(9, 40, dtype="float64")
    points[1, 20] = 0
    with np.errstate(all="ignore"):
        expected = mapped(points, mapper)
    with pytest.warns(RuntimeWarning):
        result = expect(gpmr.from_array(points).map(mapper), compiled, expected, rel=0)
    assert result.report.interpreted == 1


@pytest.mark.parametrize(("length", "keys"), [(33, 1), (33, 5), (33, 900), (768, 2), (768, 300)])
def test_long_vectors_are_added_in_the_table(compiled, length, keys):
    def mapper(row):
        key = int(row[0]) % keys
        if row[1] > -90:  # so that some warps are not whole
            yield key, (row, 1, row.astype(np.int64) * 2**40)
        if row[2] > 90:
            yield key, (row * 2, 0, None)

    rows = np.random.default_rng(5).integers(-99, 999, (3000, length)).astype(np.float32)
    rows[:2000, 1] = 0
    wide = [(key, (v.astype(np.float64), *rest)) for key, (v, *rest) in mapped(rows, mapper)]
    folds = gpmr.Sum(), gpmr.Mean(), gpmr.Count()
    result = expect(gpmr.from_array(rows).map(mapper).reduce(folds), compiled, reduced(wide, folds))
    assert (result.report.strategy, result.report.interpreted) == ("accumulate", 0)


def test_a_table_of_long_vectors_spills(cramped):
    pairs = [(n * 7 % 300, np.full(200, float(n))) for n in range(900)]
    job = gpmr.from_items(pairs).map(itself).reduce(gpmr.Sum(), strategy="accumulate")
    expect(job, cramped, reduced(pairs, gpmr.Sum()))
