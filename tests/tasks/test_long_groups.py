"""Groups that are too long for a GPU's thread or for memory, and pairs that the cores partition."""

import random
from dataclasses import replace

import pytest

import gpmr
from gpmr.devices import discovery
from gpmr.tasks.base.context import TaskContext
from gpmr.tasks.reduce import long_groups
from gpmr.tasks.shuffle import partition
from gpmr.workers.executor import ThreadExecutor
from tests.helpers.plain import rank, reduced

PAIRS = [(n % 3 * 10 if n % 4 else n % 40, n * 7919 % 1000) for n in range(60_000)]


def same(pair):
    return pair


def climbs(key, values):
    gpmr.counter("keys")
    if key == 10 and values[0] < 0:
        raise ValueError("too low")
    yield key, sum(1 for at in range(1, len(values)) if values[at - 1] < values[at])
    yield "last", values[-1] * 2**60 // 2**60 if key == 20 else 0


@pytest.fixture
def beside_cores(compiled_device, monkeypatch):
    """Provide a GPU, or a CPU that stands in for one, which finds a few thousand values long."""
    monkeypatch.setattr(long_groups, "_MIN_LONG_WORDS", 2000)
    with gpmr.Engine(compiled_device) as engine:
        if compiled_device == "cpu":
            engine._resources.device.tier = "gpu"
            engine._resources.device.space.runs_in_order = False
            engine._resources = replace(engine._resources, cores=discovery.create("cpu", 2))
        yield engine


def test_the_cores_take_the_longest_groups_from_a_gpu(beside_cores, tmp_path):
    job = gpmr.from_items(PAIRS).map(same)
    result = job.reduce(climbs, partition=gpmr.ranges([10, 11])).run(
        beside_cores, output=tmp_path / "out"
    )
    assert list(result) == reduced(PAIRS, climbs)
    assert result.report.tiers["cpu"] + result.report.interpreted == 3
    assert result.report.counters == {"keys": 11}
    assert next(tmp_path.glob("out/part-00001*")).read_text().startswith("10\t")
    folds = gpmr.Quantiles([0, 1]), gpmr.Collect()
    expected = [
        (k, ((min(vs), max(vs)), vs)) for k, vs in job.reduce(gpmr.Collect()).run(beside_cores)
    ]
    assert list(job.reduce(folds).run(beside_cores)) == expected
    assert expected[0][1][1] == [value for key, value in PAIRS if key == 0]


def test_the_cores_take_a_group_whose_one_value_is_long(beside_cores):
    job = gpmr.from_items([("a", list(range(9000)))]).map(same)
    result = job.reduce(lambda key, lists: (key, sum(lists[0][::2]))).run(beside_cores)
    assert list(result) == [("a", 4499 * 4500)]
    assert result.report.tier_reasons["cpu"][long_groups._IS_LONG] == 1


@pytest.mark.one_worker
def test_a_cancel_reaches_the_cores_before_their_first_launch(beside_cores):
    context = TaskContext(beside_cores._resources, None, ThreadExecutor())
    on_cores = context.on_cores("a reason")
    context.cancel()
    assert on_cores.cancel_flag(on_cores.space)[0] == 1


def test_a_long_group_fails_in_its_turn(beside_cores):
    with pytest.raises(gpmr.RecordError, match=r"(?s)key 10.*too low"):
        gpmr.from_items([(10, -1), *PAIRS]).map(same).reduce(climbs).run(beside_cores)


@pytest.mark.one_worker
@pytest.mark.parametrize("sort_values", [False, True])
def test_a_group_that_is_larger_than_memory_runs_compiled(compiled_device, sort_values):
    def middle(key, values):
        return key, (len(values), values[len(values) // 2], values[-1])

    pairs = [(key, str(value) if value % 2 else value) for key, value in PAIRS]
    groups = {key: [v for own, v in pairs if own == key] for key in sorted(dict(pairs))}
    expected = [middle(k, sorted(vs, key=rank) if sort_values else vs) for k, vs in groups.items()]
    with gpmr.Engine(compiled_device, memory="200kB", device_memory="200kB") as engine:
        result = (
            gpmr.from_items(pairs).map(same).reduce(middle, sort_values=sort_values).run(engine)
        )
    assert (list(result), result.report.interpreted) == (expected, 0)
    assert result.report.spilled_bytes


rng = random.Random(18)
KEYS = {
    "ints": lambda: rng.randrange(-(2**62), 2**62) >> rng.randrange(62),
    "a shared prefix": lambda: (
        f"https://example.org/a/long/path/{rng.randrange(900)}/{'x' * rng.randrange(40)}"
    ),
    "hot and cold": lambda: rng.choice(["", "a" * 40, "a" * 40 + "b", rng.randrange(2000)]),
    "one": lambda: None,
    "mixed": lambda: rng.choice(
        [
            None,
            n := rng.randrange(300),
            float(n),
            n / 7,
            (n, "t"),
            (),
            f"{n}",
            b"\0" * n,
        ]
    ),
}


@pytest.mark.parametrize("name", KEYS)
def test_a_gpu_sorts_any_keys(name, beside_cores):
    pairs = [(KEYS[name](), n) for n in range(3000)]
    found = gpmr.from_items(pairs).map(same).sort().run(beside_cores)
    assert list(found) == sorted(pairs, key=lambda pair: rank(pair[0]))


@pytest.mark.parametrize("name", KEYS)
def test_the_cores_partition_any_keys_and_keep_their_order(name, monkeypatch):
    monkeypatch.setattr(partition, "_MIN_RANGE_BYTES", 2000)
    monkeypatch.setattr(partition, "_MAX_RANGE_BYTES", 4000)
    monkeypatch.setattr("gpmr.devices.base.device._MAX_RUN_BYTES", 50_000)
    monkeypatch.delattr("gpmr.tasks.shuffle.sort.cut_into_ranges")
    pairs = [(KEYS[name](), n) for n in range(8000)]
    ones = [(key, 1) for key, _ in pairs[:3000]]
    job = gpmr.from_items(pairs).map(same) + gpmr.from_items(ones).map(lambda pair: (pair[0], 1))
    with gpmr.Engine("cpu", chunk_size="20kB") as engine:
        assert list(job.sort().run(engine)) == sorted(pairs + ones, key=lambda pair: rank(pair[0]))
        for strategy in "auto", "combine", "none":
            found = job.reduce(gpmr.Sum(), strategy=strategy).run(engine)
            assert list(found) == reduced(pairs + ones, gpmr.Sum())
        joined = gpmr.from_items(ones[:50]).map(same).join(job, how="left").run(engine)
    matches = [(k, (1, v)) for k, _ in ones[:50] for own, v in pairs + ones if own == k]
    assert list(joined) == sorted(matches, key=lambda pair: rank(pair[0]))
