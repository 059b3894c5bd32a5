"""Jobs that are written for mrjob or with state across records, against the same as plain mappers.

The time of an mrjob class includes reading the class and planning its steps. mrjob's own local
runner would take far too long for the input, so it gets a hundredth, which gpmr is timed on too.
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import gpmr
from benchmarks.baselines import floors
from benchmarks.harness import data
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require, run_compiled
from benchmarks.harness.rows import Row, Time
from benchmarks.harness.timing import timed_by_turns
from gpmr.devices.memory import machine

_INPUT_BYTES, _SHARE_FOR_MRJOB = 4e9, 0.01
_EXAMPLE = "mrjob.examples.mr_word_freq_count"
WORD = re.compile(r"[\w']+")


def words(line: str) -> Iterator[tuple[str, int]]:
    for word in WORD.findall(line):
        yield word.lower(), 1


def counted_words(lines: Iterable[str]) -> Iterator[tuple[str, int]]:
    counts: Counter[str] = Counter()
    for line in lines:
        for word in WORD.findall(line):
            counts[word.lower()] += 1
    yield from counts.items()


def _by_example(path: Path) -> gpmr.Pairs:
    from mrjob.examples.mr_word_freq_count import MRWordFreqCount

    return gpmr.from_mrjob(MRWordFreqCount, path)


def _by_partitions(path: Path) -> gpmr.Pairs:
    return gpmr.read_text(path).map_partitions(counted_words).reduce(gpmr.Sum())


def _by_records(path: Path) -> gpmr.Pairs:
    return gpmr.read_text(path).map(words).reduce(gpmr.Sum())


def mrjob(bench: Bench) -> None:
    """Time mrjob's word-frequency example, and a `Counter` for each partition."""
    size = bench.scaled(_INPUT_BYTES)
    path = data.prose(bench.folder / "input", size, data.LATIN, punctuated=True)
    for device in bench.devices:
        _beside_plain(bench, "A `Counter` in `map_partitions`", device, _by_partitions, path)
    if not find_spec("mrjob"):
        return
    for device in bench.devices:
        row = _beside_plain(bench, "mrjob's word-frequency example", device, _by_example, path)
        row.aim_within(1.2, row.peers[0])
    if bench.with_peers:
        part = int(size * _SHARE_FOR_MRJOB)
        _beside_local_runner(
            bench, data.prose(bench.folder / "part", part, data.LATIN, punctuated=True)
        )


def _beside_plain(
    bench: Bench, work: str, device: str, job: Callable[[Path], gpmr.Pairs], path: Path
) -> Row:
    """Add a row for a job, which is timed by turns with the plain mapper."""
    with gpmr.Engine(device) as engine:
        runs = [lambda make=make: run_compiled(make(path), engine) for make in (job, _by_records)]
        require(runs[0]().to_dict() == runs[1]().to_dict(), work)
        own, plain = timed_by_turns(runs, bench.repeats)
    peers, floor = [Time("the plain mapper", plain)], floors.reading(bench, device, path)
    return bench.add(Row(work, device, own, data.size_of(path), peers, floor))


def _beside_local_runner(bench: Bench, path: Path) -> None:
    options = "-q", "--no-conf", "-r", "local", "--num-cores", str(machine.cores())
    began = time.perf_counter()
    command = [sys.executable, "-m", _EXAMPLE, *options, str(path)]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    peer = Time("mrjob's local runner", time.perf_counter() - began)
    counts = dict(map(json.loads, line.split(b"\t")) for line in lines)
    for device in bench.devices:
        with gpmr.Engine(device) as engine:
            run = partial(lambda on: run_compiled(_by_example(path), on), engine)
            row, result = bench.measure(
                "The same on a hundredth", device, run, size=data.size_of(path)
            )
        require(result.to_dict() == counts, row.work)
        row.peers, row.floor = [peer], floors.reading(bench, device, path)
