"""Statistics and word count: from file to result, resident, and as a whole process.

"Resident" input is `cache()`d on the GPU, or without one on the host. No peer holds text there.
A whole process is the `gpmr` command with a warm build cache. Its peer's time is that from file to
result, which leaves out the peer's own start.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import gpmr
from benchmarks.baselines import floors
from benchmarks.harness import checks, data, processes
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require
from benchmarks.harness.rows import Row, Time, amount
from benchmarks.suites import files
from benchmarks.suites.files import Input, Measurement
from gpmr import apps

App = Callable[[gpmr.Dataset], gpmr.Pairs]

_LINES = 1e9
_DISTINCT_WORDS = 1e8
_SMALLER_INPUT_FACTOR = 14
_SAMPLE_WORDS = 400_000  # enough to take the path of a hundred million


def lowered_words(line: str) -> Iterator[tuple[str, int]]:
    for word in line.lower().split():
        yield word, 1


def lowered(lines: gpmr.Dataset) -> gpmr.Pairs:
    """Return the README's word count, which lowers the case first."""
    return lines.map(lowered_words).reduce(gpmr.Sum())


def stats(bench: Bench) -> None:
    """Time statistics by name with 413 names, and then with 10,000 and with one against that."""
    data_set = Input.generate(bench, data.readings, _LINES)
    found = _from_file(bench, "Statistics", data_set, apps.stats)
    resident = _resident(bench, "Statistics", data_set, apps.stats, found)
    starts = {device: floors.starting(bench, device) for device in bench.devices}
    fewer = data.readings(bench.folder / "fewer", bench.scaled(_LINES / _SMALLER_INPUT_FACTOR))
    commands = {}
    for device in bench.devices:
        commands[device] = _command(bench, "`gpmr stats`", data_set, found, device, starts[device])
        _aim_at_flat_memory(commands[device], fewer)
    fewer.unlink()
    found.add_peers(bench, "stats", data_set)
    found.aim_to_beat(cuda=15, cpu=2)
    if bench.on_gpu:
        found.rows["cuda"].aim_at_floor(0.8)
        commands["cuda"].aim_under(2.5)
        _aim_at_rate(resident, 220)
    usual = [found.rows[bench.device], resident, commands[bench.device]]
    bench = replace(bench, devices=[bench.device])
    for names, label in ((10_000, "10,000 keys"), (1, "one key")):
        data_set = Input.generate(bench, partial(data.readings, names=names), _LINES)
        work = f"Statistics, {label}"
        other = _from_file(bench, work, data_set, apps.stats)
        rows = [
            other.rows[bench.device],
            _resident(bench, work, data_set, apps.stats, other),
            _command(
                bench, f"`gpmr stats`, {label}", data_set, other, bench.device, starts[bench.device]
            ),
        ]
        for row, base in zip(rows, usual, strict=True):
            row.aim_within(1.5, Time("413 keys", base.seconds))
        other.add_peers(bench, "stats", data_set, found.winner)


def words(bench: Bench) -> None:
    """Time a word count of ASCII text, with and without `lower()`, and of Russian text."""
    data_set = Input.generate(bench, partial(data.prose, alphabet=data.LATIN))
    found = _from_file(bench, "Word count", data_set, apps.wordcount)
    resident = _resident(bench, "Word count", data_set, apps.wordcount, found)
    lower = _from_file(bench, "Word count with `lower()`", data_set, lowered)
    found.add_peers(bench, "words", data_set)
    found.aim_to_beat(cuda=30, cpu=2)
    lower.add_peers(bench, "lowered", data_set, found.winner)

    data_set = Input.generate(bench, partial(data.prose, alphabet=data.CYRILLIC))
    russian = _from_file(bench, "Word count, Russian", data_set, apps.wordcount)
    russian.add_peers(bench, "words", data_set, found.winner)
    if bench.on_gpu:
        _aim_at_rate(resident, 100)
        share = russian.rows["cuda"].rate / found.rows["cuda"].rate
        russian.rows["cuda"].add_target("50% of the ASCII byte rate", f"{share:.0%}", share >= 0.5)


def distinct(bench: Bench) -> None:
    """Time a word count with 10⁸ distinct words.

    Each engine ends with its own table, and makes no Python objects. gpmr's table is also sorted,
    and on a GPU it stays there.
    """
    count = bench.scaled(_DISTINCT_WORDS)
    data_set = Input(bench.folder / "input", bench.folder / "sample")
    data.distinct_words(data_set.sample, min(count, _SAMPLE_WORDS))
    expected = checks.digest(data.distinct_words(data_set.path, count))
    found = files.measure(
        bench,
        f"Word count, {count:,} distinct words",
        data_set,
        lambda path: apps.wordcount(gpmr.read_text(path)),
        lambda result: checks.digest(result.to_arrow()),
        shuffles=True,
    )
    require(found.answer == expected, "Distinct words")
    if bench.on_gpu:
        row = found.rows["cuda"]
        row.floor = row.floor and row.floor.then(floors.sorting(bench, count, np.uint64))
    found.add_peers(bench, "distinct", data_set)
    found.aim_to_beat(cuda=5)
    found.aim_to_beat("DuckDB", cpu=1)


def _from_file(bench: Bench, work: str, data_set: Input, app: App) -> Measurement:
    return files.measure(bench, work, data_set, lambda path: app(gpmr.read_text(path)))


def _resident(bench: Bench, work: str, data_set: Input, app: App, known: Measurement) -> Row:
    work, job = f"{work}, resident", app(gpmr.read_text(data_set.path).cache())
    with gpmr.Engine(bench.device) as engine:
        run = partial(checks.run_compiled, job, engine)
        row, result = bench.measure(work, bench.device, run, size=data_set.size)
    require(checks.agree(checks.as_rows(result), known.answer), work)
    row.floor = floors.memory_pass(bench, bench.device, data_set.size)
    return row


def _aim_at_rate(row: Row, rate: float) -> None:
    row.add_target(f"{rate} GB/s", f"{row.rate:.0f} GB/s", row.rate >= rate)


def _command(
    bench: Bench, work: str, data_set: Input, known: Measurement, device: str, start: Time
) -> Row:
    """Time `gpmr stats` as a whole process. Its row shares the peers of the job in `known`."""
    ended = processes.time_command(
        bench, _stats_command(data_set.path, device), warm=_stats_command(data_set.sample, device)
    )
    lines = [line.split("\t") for line in ended.output.splitlines()]
    printed = [(name, *map(float, numbers)) for name, *numbers in lines]
    require(checks.agree(printed, [row[:4] for row in known.answer], 0.0501), work)
    inner = known.rows[device]
    assert inner.floor is not None
    row = Row(f"{work}, whole process", device, ended.seconds, data_set.size, inner.peers)
    row.floor, row.figures = start.then(inner.floor), {"peak": ended.peak}
    return bench.add(row)


def _aim_at_flat_memory(row: Row, fewer: Path) -> None:
    small, large = (
        processes.run_command(_stats_command(fewer, row.device)).peak,
        row.figures["peak"],
    )
    row.add_target(
        f"host memory flat over {_SMALLER_INPUT_FACTOR}× the input, under 2 GB",
        f"{amount(small)} to {amount(large)}",
        large < min(2e9, 1.1 * small),
    )


def _stats_command(path: Path, device: str) -> list[str]:
    return processes.gpmr_command("stats", path, "--device", device)
