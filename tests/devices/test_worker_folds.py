"""Python workers merge each other's fold states, and lose none when one of them dies."""

import os
from collections import Counter

import pytest

import gpmr
from gpmr.tasks.map import accumulate
from tests.helpers import plain

pytestmark = pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")

KEYS, RECORDS = 3000, list(range(24))


def repeating(number):
    """Yield the same few thousand keys for each record, in a way that does not compile."""
    gpmr.counter("records")
    for at in eval(f"range({3 * KEYS})"):
        yield (float("nan") if at == 5 else at % KEYS), (number, at / 2)
    if number % 10 == 3:
        raise ValueError(number)


def distinct(number):
    for at in eval(f"range({KEYS})"):
        yield f"{number // 2} {at}", number


@pytest.fixture(scope="module", params=["cpu", "python"])
def workers(request):
    """Provide six lanes, whatever the cores, and a split for each record."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gpmr.devices.memory.machine.cores", lambda: 6)
        engine = gpmr.Engine(request.param, chunk_size=1)
    with engine:
        yield engine


@pytest.fixture
def merged(monkeypatch):
    """Provide the number of keys in each dict that the job has merged by itself."""
    sizes, absorb = [], accumulate.AccumulatedStates.absorb

    def counting(self, more):
        sizes.append(len(more.states))
        absorb(self, more)

    monkeypatch.setattr(accumulate.AccumulatedStates, "absorb", counting)
    return sizes


@pytest.mark.parametrize("fold", [gpmr.Sum(), (gpmr.Mean(), gpmr.Max())], ids=repr)
def test_repeating_keys_are_merged_in_the_workers(workers, merged, fold):
    report = plain.check(workers, RECORDS, repeating, fold, skip=True, strict=False)
    assert (report.pairs, report.counters) == (3 * KEYS * len(RECORDS), {"records": len(RECORDS)})
    assert 0 < sum(merged) <= 4 * (KEYS + 1)


def test_many_keys_go_to_the_shuffle_as_blocks(workers, merged, monkeypatch):
    monkeypatch.setattr(accumulate, "_MAX_KEYS_AS_OBJECTS", KEYS)
    monkeypatch.setattr(accumulate, "_MAX_MERGED_STATES", KEYS)
    report = plain.check(workers, RECORDS, distinct, gpmr.Mean(), strict=False)
    is_compiled = "cpu" in repr(workers)
    assert (sum(merged) < KEYS * len(RECORDS)) == (report.shuffled_bytes > 0) == is_compiled


def test_a_dead_worker_loses_no_carried_states(workers, tmp_path):
    mark = str(tmp_path / "died")

    def dies_once(number):
        yield from ((at % KEYS, 1) for at in range(3 * KEYS))
        if number == 17 and not os.path.exists(mark):
            os.mkdir(mark)
            os._exit(1)

    result = gpmr.from_items(RECORDS).map(dies_once).reduce(gpmr.Sum()).run(workers)
    assert Counter(result.to_dict().values()) == {3 * len(RECORDS): KEYS}
    assert result.report.retries


def test_states_that_cannot_be_merged_are_an_error(workers):
    def mixed(number):
        for at in eval(f"range({3 * KEYS})"):
            yield at % KEYS, "text" if number == 20 else 1

    with pytest.raises(gpmr.UsageError, match=r"Max\(\) cannot fold the values for key"):
        gpmr.from_items(RECORDS).map(mixed).reduce(gpmr.Max()).run(workers)
