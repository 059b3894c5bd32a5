"""Long and slow records: lists, spools, and the sharing of work between a GPU, cores and CPython.

Without a GPU, the CPU stands in for one, and has a second CPU device as its cores.
"""

import json
import math
import pickle
import random
import time
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpmr
from gpmr.devices import discovery
from gpmr.devices.base import costs, launch, record_lists
from gpmr.devices.base.costs import ProgramCosts
from gpmr.model.errors import DeviceError
from gpmr.tasks.base import hand_backs, tiers
from gpmr.tasks.map import phase
from tests.helpers.plain import mapped, reduced

rng = random.Random(17)
WORDS = ["a", "of", "tea", "naïve", "Fjord", "longer-word"]
TEXTS = [" ".join(rng.choices(WORDS, k=int(rng.lognormvariate(6, 1)))) for _ in range(120)]
TEXTS[7], TEXTS[50] = "", " ".join(rng.choices(WORDS, k=40_000))


@pytest.fixture
def tiered(compiled_device, monkeypatch):
    """Return a function that makes engines whose cores share even the quickest launches."""
    monkeypatch.setattr(costs, "_MIN_SHARED_SECONDS", 0)
    monkeypatch.setattr(costs, "_GPU_SLOWNESS", 2)
    monkeypatch.setattr(record_lists, "_MAX_RECORDS", 100)
    engines = []

    def make(**options):
        engines.append(engine := gpmr.Engine(compiled_device, **options))
        if compiled_device == "cpu":
            engine._resources.device.tier = "gpu"
            engine._resources.device.space.runs_in_order = False
            engine._resources = replace(engine._resources, cores=discovery.create("cpu", 2))
        return engine

    yield make
    for engine in engines:
        engine._resources.close()


@pytest.fixture
def unread(monkeypatch):
    """Hide the host's copy of each chunk, as if it had gone to a GPU straight from its file."""
    monkeypatch.setattr(phase, "upload", lambda *a: replace(launch.upload(*a), on_host=None))


def limit_scratch(engine, monkeypatch, size):
    device = engine._resources.device
    budget = device.memory_budget
    monkeypatch.setattr(device, "memory_budget", lambda *a: replace(budget(*a), scratch=size))


def words(text):
    gpmr.counter("texts")
    size = len(text)
    for word in text.split():
        yield word, size
    if size % 5 == 0:
        gpmr.counter("fifths", 2)
        yield size, int("٤" if size % 3 == 0 else "4")  # other digits are handed back


COUNTERS = {"fifths": 2 * sum(len(text) % 5 == 0 for text in TEXTS), "texts": len(TEXTS)}


def check_shared(result, expected):
    assert list(result.items()) == expected
    report = result.report
    assert sum(report.tiers.values()) == report.records
    assert min(report.tiers["gpu"], report.tiers["cpu"]) > 0
    assert report.tier_reasons["cpu"] == {tiers._FASTER: report.tiers["cpu"]}
    return report


@pytest.mark.parametrize("is_unread", [False, True])
def test_long_lines_are_shared_and_keep_their_order(tiered, write, is_unread, request):
    if is_unread:
        request.getfixturevalue("unread")
    job = gpmr.read_text(write("\n".join(TEXTS))).map(words)
    engine, pairs = tiered(chunk_size="400KB"), mapped(TEXTS, words)
    assert check_shared(job.run(engine), pairs).counters == COUNTERS
    summed = job.reduce(gpmr.Sum()).run(tiered(chunk_size="400KB"))
    assert check_shared(summed, reduced(pairs, gpmr.Sum())).counters == COUNTERS


def size_of(text):
    return len(text), text[:3]


def of_field(row):
    return size_of(row.text)


def numbered(line):
    return line.line, line.text[:3]


def test_every_layout_finds_its_long_records(tiered, write, tmp_path, unread):
    pq.write_table(pa.table({"text": TEXTS}), tmp_path / "t.parquet", use_dictionary=False)
    texts, sizes = [text or "-" for text in TEXTS], mapped(TEXTS, size_of)
    files = [write(text, f"files/{n:03}") for n, text in enumerate(texts)]
    lines, in_pairs = write("\n".join(TEXTS)), gpmr.from_items(TEXTS).map(lambda t: (0, t))
    for job, expected in [
        (gpmr.read_parquet(tmp_path / "t.parquet").map(of_field), sizes),
        (gpmr.from_items(TEXTS).map(size_of), sizes),
        (gpmr.read_text(files, whole=True).map(size_of), mapped(texts, size_of)),
        (
            gpmr.read_text(lines, located=True).map(numbered),
            [*enumerate((t[:3] for t in TEXTS), 1)],
        ),
        (in_pairs.run(tiered()).map(lambda pair: size_of(pair[1])), sizes),
    ]:
        check_shared(job.run(tiered(chunk_size="4MB")), expected)


def test_blank_lines_in_a_list_are_no_records(tiered, write):
    path = write("\n\n".join(map(json.dumps, TEXTS)))
    job = gpmr.read_jsonl(path).map(size_of)
    assert check_shared(job.run(tiered()), mapped(TEXTS, size_of)).records == len(TEXTS)


def test_long_records_are_written_as_they_were_read(compiled, write, tmp_path):
    documents = [{"id": n % 2, "text": text} for n, text in enumerate(TEXTS)]
    dataset = gpmr.read_jsonl(write("\n".join(map(json.dumps, documents))))
    dataset.write_jsonl(tmp_path / "out", compiled)
    files = sorted((tmp_path / "out").glob("*.jsonl"))
    assert [
        json.loads(line) for file in files for line in file.read_bytes().splitlines()
    ] == documents


def test_pairs_that_outgrow_the_spool_run_again_in_parts(tiered, write):
    engine = tiered(memory="8MB", device_memory="4MB", chunk_size="4MB")
    result = gpmr.read_text(write("\n".join(TEXTS))).map(words).run(engine)
    assert (list(result.items()), result.report.counters) == (mapped(TEXTS, words), COUNTERS)
    assert (
        result.report.tier_reasons["python"]["one record gives more pairs than fit in memory"] == 1
    )


def copies(text):
    held = [text.upper() for _ in range(300)]
    return held[-1][:2], len(held)


@pytest.mark.parametrize("is_folded", [False, True])
def test_the_cores_take_what_has_no_room_and_cpython_what_they_cannot(
    tiered, monkeypatch, is_folded
):
    texts = ["cd", "ab" * 5000, *"efg"]
    job, expected = gpmr.from_items(texts).map(copies), mapped(texts, copies)
    if is_folded:
        job, expected = job.reduce(gpmr.Sum()), reduced(expected, gpmr.Sum())
    monkeypatch.setattr(costs, "_MIN_SHARED_SECONDS", 9)
    limit_scratch(engine := tiered(), monkeypatch, 1 << 20)
    result = job.run(engine)
    assert (list(result.items()), result.report.tiers) == (
        expected,
        {"gpu": 4, "cpu": 1, "python": 0},
    )
    assert result.report.tier_reasons["cpu"] == {tiers._NO_ROOM: 1}

    def fail(source):
        raise DeviceError("the compiler is broken")

    limit_scratch(engine := tiered(), monkeypatch, 1 << 20)
    monkeypatch.setattr(engine._resources.cores.space, "_build", fail)
    result = job.run(engine)
    assert (list(result.items()), result.report.tiers) == (
        expected,
        {"gpu": 4, "cpu": 0, "python": 1},
    )


def test_short_records_go_into_lists_once_they_prove_slow(tiered, monkeypatch):
    monkeypatch.setattr(tiers, "_MIN_SLOW_TOTAL", 0)
    monkeypatch.setattr(tiers, "_SLOW_SECONDS", 0)
    monkeypatch.setattr(tiers, "_MIN_SLOW_LAUNCH", 0)
    texts = rng.choices(WORDS, k=3000)
    job = gpmr.from_items(texts).map(size_of)
    check_shared(job.run(tiered(chunk_size="8KB", max_workers=1)), mapped(texts, size_of))


def spin(rounds):
    yield "first", 1
    state = 1
    for _ in range(rounds):
        state = state * 48271 % 2147483647
        if state % 2**20 == 0:
            gpmr.counter("round")
    yield "state", state


@pytest.mark.parametrize("is_folded", [False, True])
def test_the_cores_take_a_few_records_that_run_long(tiered, is_folded):
    rounds = [5, 1_500_000, 7]
    job, expected = gpmr.from_items(rounds).map(spin), mapped(rounds, spin)
    if is_folded:
        job, expected = job.reduce(gpmr.Sum()), reduced(expected, gpmr.Sum())
    result = job.run(tiered())
    assert list(result.items()) == expected
    assert result.report.tiers["cpu"] > 0 == result.report.interpreted


def mixed(key, values):
    state = 1
    for value in values:
        state = (state * 31 + value) % 2147483647
    yield key, state


def test_the_cores_reduce_a_key_with_very_many_values(tiered):
    numbers = np.arange(1_400_000)
    job = gpmr.from_array(numbers).map(lambda n: (min(n, 50), n)).reduce(mixed)
    result = job.run(tiered())
    assert list(result.items()) == [
        *((n, 31 + n) for n in range(50)),
        *mixed(50, range(50, len(numbers))),
    ]
    assert result.report.tier_reasons["cpu"] and not result.report.interpreted


def test_the_share_of_the_cores_follows_the_measured_rates():
    def share(sizes, gpu, cpu):
        gpu, cpu = ProgramCosts(seconds=gpu), ProgramCosts(seconds=cpu)
        return costs.share_of_cores(np.array(sizes), gpu, 1000, cpu, 1)

    skewed, even = [10**6, 10**5, *[1000] * 998], [1000] * 1000
    assert share(skewed, 1e-6, 1e-8) == 2
    assert share(skewed, 1e-9, 1e-8) == 0  # too quick to share
    assert [share(even, gpu, 1e-6) for gpu in (1e-4, 2e-3)] == [1, 1000]


def test_a_gpu_that_loses_is_seldom_tried_again():
    def tries(believed, real):
        """Return for each of many lists whether the GPU gets any, if the cores take 0.3 s."""
        gpu, cpu = ProgramCosts(seconds=believed / 10**6), ProgramCosts(seconds=3e-8)
        for _ in range(200):
            yield (is_tried := costs.share_of_cores(np.full(10, 10**6), gpu, 1000, cpu, 1) < 10)
            gpu.idle_lists += 1
            if is_tried:
                gpu.add_timing(real, 10**6)

    assert 0 < sum(tries(0.5, 0.5)) <= 10
    assert all(list(tries(0.5, 0.1))[40:])


def as_number(text):
    return int(text), 1


def test_many_hand_backs_move_to_the_workers(compiled_device, write, tmp_path, monkeypatch):
    """int() of other digits than ASCII's is handed back."""
    for name in ("_START_SECONDS", "_BATCH_SECONDS", "_SECONDS_PER_BYTE"):
        monkeypatch.setattr(hand_backs, name, 0)
    monkeypatch.setattr(hand_backs, "_CALL_SECONDS", 1e-9)
    monkeypatch.setattr(hand_backs.HandBacks, "_batch_size", lambda self: 2)
    sent, send = [], hand_backs.HandBacks._sent
    monkeypatch.setattr(hand_backs.HandBacks, "_sent", lambda *a: sent.append(send(*a)) or sent[-1])
    texts = [rng.choice(["1", "2", "3", "٤", "٥"]) for _ in range(300)]
    pq.write_table(pa.table({"text": texts}), tmp_path / "t.parquet")
    in_table = [
        gpmr.read_parquet(tmp_path / "t.parquet"),
        gpmr.read_csv(write("\n".join(["text", *texts]), "t.csv"), types=str),
    ]
    pairs = mapped(texts, as_number)
    with gpmr.Engine(compiled_device) as engine:
        if engine._resources.python.lanes < 2:
            pytest.skip("this needs two cores")
        for dataset in (
            gpmr.read_text(write("\n".join(texts))),
            *(d.transform(lambda row: row.text) for d in in_table),
        ):
            sent.clear()
            result = dataset.map(as_number).run(engine)
            assert list(result.items()) == pairs
            assert result.report.interpreted == sum(not text.isascii() for text in texts)
            assert sent and all(sent)
        lines = gpmr.read_text(write("\n".join([*texts, "x", *texts, "y"]))).map(as_number)
        with pytest.raises(gpmr.RecordError, match="line 301"):
            lines.run(engine)
        result = lines.reduce(gpmr.Sum()).run(engine, on_error="skip")
        assert result.to_dict() == Counter(2 * [key for key, _ in pairs])
        assert [record.line for record in result.report.skipped_records] == [301, 602]


def test_a_report_from_before_tiers_still_opens():
    report = gpmr.from_items([1]).map(lambda n: (n, n)).run(gpmr.Engine("python")).report
    assert report.tiers == {"gpu": 0, "cpu": 0, "python": 1}
    del vars(report)["tiers"], report._trace.to_cores
    opened = pickle.loads(pickle.dumps(report))
    assert (opened.tiers, opened.tier_reasons) == ({}, {"cpu": {}, "python": {}})


def winding(text):
    """Leave loops in every way: by break, continue, return, an exception and a hand-back."""
    total = 0
    for n in range(1, 4):
        for word in text.split():
            try:
                total += sum(int(c) for c in word[:n])
            except ValueError:
                if word == "Fjord" and total % 7 == n:
                    break
                if word == "naïve" and len(text) % 11 == 0:
                    return
                total += 1
                continue
        else:
            total += int("٤" if len(text) % 13 == 0 else "4")
        yield n, [total, *(len(word) for word in text[:20].split())]


def all_loops(text):
    """Add the loops of a dict, of a set, of JSON and of an array's axes."""
    yield from winding(text)
    counts = Counter(text.split())
    sizes = np.array([len(word) * count for word, count in counts.items()], np.int64)
    products = (sizes[:, None] * sizes).copy()
    yield 0, [len(json.dumps({"counts": counts})), *products.flatten().tolist()]
    yield -1, list({count * 37 for count in counts.values()})


def test_loops_in_lockstep_are_left_as_they_were(tiered, write):
    texts = [text.replace("of", "12") for text in TEXTS[:40]]
    job = gpmr.read_text(write("\n".join(texts))).map(all_loops)
    check_shared(job.run(tiered()), mapped(texts, all_loops))


def endless(text):
    size = len(text)
    while size:
        size = size * 3 % 2**31 | 1
    return size, 1


def test_ctrl_c_ends_an_endless_loop_in_a_list(tiered, write, monkeypatch):
    def fail(done, total):
        if engine._resources.device.busy and time.monotonic() > deadline:
            raise KeyboardInterrupt

    monkeypatch.setattr(costs, "_MIN_SHARED_SECONDS", 9)
    engine, deadline = tiered(), math.inf
    built = tiers.Tiers._prepare

    def prepare(*arguments, **options):
        nonlocal deadline
        built(*arguments, **options)
        deadline = time.monotonic() + 0.1

    monkeypatch.setattr(tiers.Tiers, "_prepare", prepare)
    with pytest.raises(KeyboardInterrupt):
        gpmr.read_text(write("x" * 70_000)).map(endless).run(engine, progress=fail)
    while engine._resources.device.busy:
        assert time.monotonic() < deadline + 20
        time.sleep(0.01)
