"""CPython's quick ways to fold give what a call for each pair gives."""

import math
from collections import UserString

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpmr
from gpmr.devices.python import interpreter
from gpmr.model import sources
from gpmr.model.folds import as_reducer
from gpmr.model.outcomes.failures import RecordFailed
from gpmr.model.plan import Udf

FOLDS = [gpmr.Count(), gpmr.Sum(), gpmr.Mean(), gpmr.Min(), gpmr.Max(), gpmr.Variance()]
FOLDS += [tuple(FOLDS[:5]), (gpmr.Count(), (gpmr.Sum(), gpmr.Variance()))]

KEYS = st.sampled_from(
    ["a", "b", 1, 2, 1.0, True, np.int64(2), ("a", 1), ("a", 1.0), (), None, UserString("a")]
)
ONES, INTS = st.just(1), st.sampled_from([1, 0, -3, 2**70, 10**400])
FLOATS = st.sampled_from([1.0, 0.0, -0.0, -0.5, math.inf, math.nan])
OTHERS = st.sampled_from([None, True, "x", (1, 2), np.float32(2)])
TUPLES = st.tuples(INTS, FLOATS), st.sampled_from([(1, 2), (3, 4), (1,), (), (1, None), (True, 2)])
STRETCHES = st.one_of(
    *(st.lists(st.tuples(KEYS, values), max_size=8) for values in TUPLES),
    *(st.lists(st.tuples(KEYS, values), max_size=8) for values in (ONES, INTS, FLOATS, OTHERS)),
    st.sampled_from([[("a", 1), ("a", 1, 1), ("b", 1)], [["a", 1]], [("a",)]]),
)


class Refusing(interpreter.PendingPairs):
    def take(self, key, value):
        return False


def pairs_then_count(pairs):
    for pair in pairs:
        yield pair
        gpmr.counter("given")


def outcome(records, fold, skips):
    step = Udf(pairs_then_count, as_reducer(fold), skips)
    (split,), _ = gpmr.from_items(records)._source.splits(sources.Sizing(1 << 30, 0, 1))
    try:
        folded = interpreter.fold(step, split.load(sources.allocate))
    except RecordFailed as failed:
        return failed.failure.trace, failed.failure.locate()
    return repr(folded.states), folded.metrics


@pytest.mark.parametrize("fold", FOLDS, ids=repr)
@given(records=st.lists(STRETCHES, min_size=1, max_size=4), skips=st.booleans())
def test_states_errors_and_counts_are_those_of_one_pair_at_a_time(fold, records, skips):
    with pytest.MonkeyPatch.context() as patch, np.errstate(all="ignore"):
        patch.setattr(interpreter, "MAX_PENDING_VALUES", 5)
        patch.setattr(interpreter, "_MAX_UNCOUNTED_KEYS", 2)
        quick = outcome(records, fold, skips)
        patch.setattr(interpreter, "PendingPairs", Refusing)
        assert quick == outcome(records, fold, skips)


def test_a_value_is_folded_before_its_mapper_changes_it():
    def rising(count):
        vector = np.zeros(2)
        for _ in range(count):
            vector += 1
            yield "sum", vector

    with gpmr.Engine("python", max_workers=1) as engine:
        result = gpmr.from_items([3]).map(rising).reduce(gpmr.Sum()).run(engine)
    assert result.to_dict()["sum"].tolist() == [6, 6]
