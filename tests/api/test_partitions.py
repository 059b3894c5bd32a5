"""`map_partitions`: state across records, and when the input need not be cut at all."""

import collections
import heapq
import os
import re
from collections import Counter, defaultdict
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpmr
from gpmr.compiler.analysis.carried_state import Carried
from gpmr.compiler.analysis.partition_loops import carried_by
from gpmr.tasks.blocks import applying

LINES = [f"w{n % 7} w{n % 11} x" for n in range(40_000)]
COUNTS = dict(Counter(word for line in LINES for word in line.split()))


def with_counter(lines):
    """Count the words."""
    counts = Counter()
    for line in lines:
        counts.update(line.split())
    yield from counts.items()


def with_get(lines):
    counts = {}
    for line in lines:
        for word in line.split():
            counts[word] = counts.get(word, 0) + 1
    return counts.items()


def with_default(lines):
    counts = collections.defaultdict(int)
    for line in lines:
        for word in line.split():
            counts[word] += 1
    for word in sorted(counts):
        yield word, counts[word]


def with_test(lines):
    counts: dict[str, int] = {}
    for line in lines:
        for word in line.split():
            if word in counts:
                counts[word] += 1
            else:
                counts[word] = 1
    for word, count in counts.items():
        yield word.lower(), count


def with_totals(lines):
    records, size = 0, 0.0
    for line in lines:
        records += 1
        size += len(line)
    yield "mean", (size, records)


def with_scratch(lines):
    pattern = re.compile(r"\w+")
    for line in lines:
        try:
            words = pattern.findall(line)
        except ValueError:
            continue
        for word in words:
            yield word, 1


def with_generator(lines):
    return ((word, 1) for line in lines for word in line.split())


def after_previous(lines):
    previous = None
    for line in lines:
        yield line, previous
        previous = line


def from_earlier_branch(lines):
    for line in lines:
        if line.startswith("#"):
            section = line
        yield section, 1


def pruned(lines):
    counts = Counter()
    for line in lines:
        counts[line] += 1
    for line, count in counts.items():
        if count > 5:
            yield line, count


def keyed_by_total(lines):
    counts = Counter()
    for line in lines:
        counts[line] += 1
    for line, count in counts.items():
        yield (line, count), count


def numbered(lines):
    number = 0
    for line in lines:
        number += 1  # noqa: SIM113
        yield number, line


def unseen(lines):
    seen = {}
    for line in lines:
        if seen.setdefault(line, len(seen)) == 0:
            yield line, 1


def from_ten(lines):
    total = 10
    for line in lines:
        total += len(line)
    yield None, total


def lists_by_key(lines):
    found = defaultdict(list)
    for line in lines:
        found[line] += [1]
    yield from found.items()


def until_blank(lines):
    for line in lines:
        if not line:
            break
        yield line, 1


def without_header(lines):
    next(lines)
    for line in lines:
        yield line, 1


def with_setup(lines):
    known = set(os.listdir())
    for line in lines:
        yield line, line in known


def once_each(lines):
    for line in lines:
        yield line, 1
    yield "partitions", 1


def largest(count, lines):
    top = []
    for line in lines:
        heapq.heappush(top, (len(line), line))
        if len(top) > count:
            heapq.heappop(top)
    for item in top:
        yield None, item


def as_list(records):
    yield None, list(records)


SUMS = [with_counter, with_get, with_default, with_test]
CARRYING = [
    *(after_previous, from_earlier_branch, pruned, keyed_by_total, numbered, unseen, from_ten),
    *(lists_by_key, until_blank, without_header, with_setup, once_each, partial(largest, 3)),
    as_list,
]


@pytest.mark.parametrize(
    ("functions", "carried"),
    [
        ([with_scratch, with_generator], Carried.NOTHING),
        ([*SUMS, with_totals], Carried.SUMS),
        (CARRYING, Carried.STATE),
    ],
)
def test_what_a_function_carries(functions, carried):
    assert [one for one in functions if carried_by(one) is not carried] == []


@pytest.mark.parametrize("function", [*SUMS, with_scratch, with_generator])
def test_sums_and_scratch_are_mapped_as_plain_records(engine, write, function):
    lines = gpmr.read_text(write("\n".join(LINES)))
    result = lines.map_partitions(function).reduce(gpmr.Sum()).run(engine, strict=True)
    assert result.to_dict() == COUNTS
    assert result.report.strategy == "accumulate"
    assert len(result.report.steps) == 1


def test_sums_that_nothing_adds_come_from_whole_partitions(engine, write):
    job = gpmr.read_text(write("a b\nb\n")).map_partitions(with_counter)
    assert job.collect(engine) == [("a", 1), ("b", 2)]
    assert job.reduce(gpmr.Max()).collect(engine) == [("a", 1), ("b", 2)]


def test_every_record_is_in_one_partition_in_order(engine):
    job = gpmr.from_items(range(50_000)).filter(lambda n: n % 5).map_partitions(as_list)
    result = job.run(engine, strict=True)
    assert [n for _, part in result for n in part] == [n for n in range(50_000) if n % 5]
    assert all(part for _, part in result)
    assert (result.report.records, result.report.pairs) == (50_000, len(result))


@pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")
def test_a_large_block_is_shared_among_workers_in_order(compiled_device, monkeypatch):
    def uncompiled(records):
        yield os.getpid(), list(records)

    monkeypatch.setattr(applying, "_PYTHON_PARTITION_BYTES", 100_000)
    with gpmr.Engine(compiled_device, chunk_size="10MB") as engine:
        parts = gpmr.from_items(range(50_000)).map_partitions(uncompiled).values().collect(engine)
    assert 3 < len(parts) < 10
    assert [n for part in parts for n in part] == list(range(50_000))


def test_a_partition_is_from_one_file(engine, write):
    files = [write(f"name\n{n}\n{n}\n", f"{n}.txt") for n in "abc"]
    job = gpmr.read_text(files).map_partitions(without_header).reduce(gpmr.Sum())
    for _ in range(2):  # a small job takes another path once it has run
        assert job.run(engine, strict=True).to_dict() == {"a": 2, "b": 2, "c": 2}


def test_cached_records_are_not_read_again(engine, write):
    lines = gpmr.read_text(path := write("a\nb\n")).cache()
    assert lines.count(engine) == 2
    path.write_text("c\nd\n")
    assert lines.map_partitions(numbered).collect(engine) == [(1, "a"), (2, "b")]


def test_other_state_compiles_and_spills(cramped, write):
    lines = [f"{n * 7919 % 10007:0{n % 9}}" for n in range(20_000)]
    job = gpmr.read_text(write("\n".join(lines))).map_partitions(partial(largest, 3))
    result = job.reduce(gpmr.Top(3)).run(cramped, strict=True)
    assert result.to_dict() == {None: heapq.nlargest(3, ((len(line), line) for line in lines))}


def test_a_partition_that_is_handed_back_repeats_nothing(compiled):
    def squares(numbers):
        total = 1
        for n in numbers:
            gpmr.counter("seen")
            yield "records", 1
            total += n * n
        yield "squares", total - 1

    numbers = [2**40 if n == 30_000 else n for n in range(40_000)]
    with pytest.warns(gpmr.PerformanceWarning, match="handed back"):
        result = gpmr.from_items(numbers).map_partitions(squares).reduce(gpmr.Sum()).run(compiled)
    assert result.to_dict() == {"records": 40_000, "squares": sum(n * n for n in numbers)}
    assert result.report.counters == {"seen": 40_000}


def test_a_worker_that_dies_starts_its_partition_afresh(make_engine, tmp_path):
    marker = str(tmp_path / "died")

    def dying(numbers):
        total = 0
        for n in numbers:
            gpmr.counter("seen")
            total += n
            if n == 500 and not os.path.exists(marker):
                os.close(os.open(marker, os.O_CREAT))
                os._exit(1)
        yield None, (total,)

    with make_engine("python") as engine:
        job = gpmr.from_items(range(1000)).map_partitions(dying).map(lambda pair: pair)
        result = job.reduce(gpmr.Sum()).run(engine)
    assert os.path.exists(marker)
    assert (result.to_dict(), result.report.counters) == ({None: (499_500,)}, {"seen": 1000})


@pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")
@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_failure_shows_the_record_that_was_taken_last(engine, write, on_error):
    def running(lines):
        total = 0
        for line in lines:
            total += int(line)
            yield line, total

    with pytest.raises(gpmr.RecordError, match="in a partition: running failed on 'two'") as caught:
        gpmr.read_text(write("1\ntwo\n3\n")).map_partitions(running).run(engine, on_error=on_error)
    assert isinstance(caught.value.__cause__, ValueError)


def test_its_pairs_go_on_like_any_others(engine, write, tmp_path):
    job = gpmr.read_text(write("a\nb\n")).map_partitions(numbered)
    assert (job.take(1, engine), job.count(engine)) == ([(1, "a")], 2)
    assert job.join(job).collect(engine) == [(1, ("a", "a")), (2, ("b", "b"))]
    assert job.reduce(gpmr.Count()).collect(engine) == [(1, 1), (2, 1)]
    assert job.map_partitions(as_list).count(engine) in (1, 2)
    job.values().write_text(tmp_path / "out", engine=engine)
    assert gpmr.read_text(tmp_path / "out").collect(engine) == ["a", "b"]
    assert gpmr.read_text(write("", "empty.txt")).map_partitions(numbered).collect(engine) == []


def test_a_checkpoint_knows_the_function(engine, write, tmp_path):
    lines, folder = gpmr.read_text(write("a\nbb\n")), tmp_path / "checkpoint"
    first = lines.map_partitions(partial(largest, 1)).run(engine, checkpoint=folder)
    again = lines.map_partitions(partial(largest, 1)).run(engine, checkpoint=folder)
    assert list(first) == list(again) == [(None, (2, "bb"))]
    assert again.report.resumed
    with pytest.raises(gpmr.UsageError, match="another job"):
        lines.map_partitions(partial(largest, 2)).run(engine, checkpoint=folder)


def test_explain_says_how_it_runs_and_which_columns_it_reads(tmp_path):
    def by_city(rows):
        totals = Counter()
        for row in rows:
            totals[row.city] += row.amount
        yield from totals.items()

    table = pa.table({"city": ["Oslo"], "note": ["long"], "amount": [3]})
    pq.write_table(table, path := tmp_path / "sales.parquet")
    job = gpmr.read_parquet(path).map_partitions(by_city)
    assert "by_city: compiles" in job.explain()
    assert "a thread takes each partition" in job.explain()
    summed = job.reduce(gpmr.Sum()).explain()
    assert "accumulated at each yield" in summed
    assert "(columns: city, amount)" in summed
