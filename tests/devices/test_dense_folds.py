"""A core folds rows with a few integer keys into an array, and leaves the others to its table."""

import numpy as np
import pytest

import gpmr
from gpmr.compiler.program import compile_folding
from gpmr.model.plan import Udf
from gpmr.model.sources import ArrayRows
from tests.helpers import plain

pytestmark = pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")

FOLD = gpmr.Sum(), gpmr.Min(), gpmr.Count()
RANDOM = np.random.default_rng(0)
NUMBERS = {
    "one": np.full(5000, 7),
    "few": RANDOM.integers(-5, 5, 5000),
    "more than the banks take": RANDOM.integers(0, 150, 8000),
    "equal low bits": RANDOM.integers(0, 3, 5000) << 40,
    "the marks of unused entries": ~np.arange(30).repeat(100),
    "more than the table takes": RANDOM.integers(0, 30_000, 40_000),
}


def several(number):
    yield number, number % -3
    if number % 64 == 3:
        gpmr.counter("rare")
        yield "text", 1
    yield number + 1, 12 // (number % 97)


@pytest.fixture(scope="module")
def one_chunk(compiled_device):
    """Provide an engine whose launches have rows enough to fill the array."""
    with gpmr.Engine(compiled_device, chunk_size="1MB") as engine:
        yield engine


def test_it_takes_light_mappers_with_integer_keys():
    def is_dense(mapper):
        program = compile_folding(Udf(mapper, gpmr.Sum()), ArrayRows("int64", ()))
        return "FOLDS_DENSELY = true" in program.source

    assert is_dense(several)
    assert not is_dense(lambda number: (number / 2, 1))


@pytest.mark.parametrize("name", NUMBERS)
def test_each_pair_is_folded_once(one_chunk, name):
    numbers = NUMBERS[name]
    dataset = gpmr.from_array(numbers)
    report = plain.check(one_chunk, numbers.tolist(), several, FOLD, dataset=dataset, skip=True)
    assert report.pairs == len(plain.pairs_of(several, zip(numbers.tolist()), skip=True)[0])
    assert report.counters.get("rare", 0) == np.count_nonzero(numbers % 64 == 3)


def test_vectors_are_summed_under_constant_keys(compiled):
    def rows(point):
        for index in range(len(point)):
            yield index, point[index] * point

    points = RANDOM.integers(-9, 9, (10_000, 3)).astype(np.float64)
    _, sums = gpmr.from_array(points).map(rows).reduce(gpmr.Sum()).run(compiled).to_numpy()
    assert np.array_equal(sums, points.T @ points)


@pytest.mark.parametrize("view", [slice(None, None, 2), slice(None, None, -1), slice(1, -1)])
def test_an_array_is_mapped_in_any_layout(compiled, view):
    numbers = np.arange(100_000)[view]
    dataset = gpmr.from_array(numbers)
    plain.check(compiled, numbers.tolist(), lambda n: (n % 4, n * n), dataset=dataset)
