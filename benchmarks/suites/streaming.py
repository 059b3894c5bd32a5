"""Hadoop Streaming jobs with `cat` as mapper and reducer, beside GNU sort on the same cores.

Both are whole commands, from their start to their exit, that read a file and write one.
"""

from __future__ import annotations

import filecmp
import shutil
import statistics
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from isal import igzip

from benchmarks.harness import data, processes
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require
from benchmarks.harness.rows import Row, Time
from benchmarks.harness.timing import TIME_BUDGET_SECONDS
from gpmr.devices.memory import machine

_PIECE_BYTES = 8 << 20
_SORT_BUFFER = "--buffer-size=50%"  # of the machine's memory, which holds any of these inputs
_MIN_MEMORY = 1 << 20
_BY_NUMBER = (
    "-Dstream.num.map.output.key.fields=2",
    "-Dmapreduce.job.output.key.comparator.class=KeyFieldBasedComparator",
    "-Dmapreduce.partition.keycomparator.options=-k2,2nr",
)

Piece = Callable[[Any, int], Any]
"""Takes a random generator and a size, and returns about that many bytes of lines."""


def _records(random: Any, size: int, width: int = 100) -> Any:
    """Return printable lines: a random key of ten bytes, a tab and a value."""
    rows = random.integers(33, 127, (max(1, size // width), width), np.uint8)
    rows[:, 10], rows[:, -1] = b"\t\n"
    return rows


def _words(random: Any, size: int, largest: int = 1) -> Any:
    """Return lines of a word by Zipf's law, a tab and a number up to `largest`."""
    words, count = data.vocabulary(data.LATIN), max(1, size // (8 + len(str(largest))))
    chosen = pa.array(words).take(random.choice(len(words), count, p=data.zipf(len(words))))
    numbers = pa.array([f"{n + 1}\n" for n in range(largest)])
    return data.joined(chosen, numbers.take(random.integers(0, largest, count)), "\t")


class _Case(NamedTuple):
    """An input, and the flags by which gpmr and GNU sort give it the same order."""

    name: str
    size: float
    piece: Piece = _records
    flags: tuple[str, ...] = ()
    sort_flags: tuple[str, ...] = ()
    is_gzip: bool = False
    spills: bool = False
    """Whether each has a quarter of the input's size as its memory."""


_CASES = (
    _Case("lines of 100 bytes", 2e9),
    _Case("lines of 100 kB", 1e9, partial(_records, width=100_000)),
    _Case("words with skewed counts", 2e8, _words),
    _Case("by a number", 2e8, partial(_words, largest=99_999), _BY_NUMBER, ("-k2,2nr",)),
    _Case("1,000 reduces", 1e9, flags=("-numReduceTasks", "1000")),
    _Case("one gzip file", 1e9, is_gzip=True),
    _Case("4 times the memory", 2e9, spills=True),
)


def hadoop(bench: Bench) -> None:
    """Time sorting lines through `gpmr streaming`, and the neighbours of that job."""
    for case in _CASES:
        (folder := bench.folder / "case").mkdir()
        _measure(bench, case, folder)
        shutil.rmtree(folder)


def _measure(bench: Bench, case: _Case, folder: Path) -> None:
    source, output, expected = folder / "input", folder / "output", folder / "expected"
    size = _generate(source, case, bench.scaled(case.size))
    memory = max(_MIN_MEMORY, size // 4)
    job = "-input", source, "-output", output, "-mapper", "cat", "-reducer", "cat", *case.flags
    ours = processes.gpmr_command("streaming", *job, "--spill-dir", folder)
    ours += ["--memory", str(memory)] * case.spills
    sort = ["sort", f"--parallel={machine.cores()}", "-T", str(folder), *case.sort_flags]
    sort.append(f"--buffer-size={memory}b" if case.spills else _SORT_BUFFER)
    theirs = [shutil.which("env") or "env", "LC_ALL=C", *sort, "-o", str(expected)]
    unpacking = ["/bin/sh", "-c", 'gzip -dc "$0" | "$@"', str(source)]
    theirs = [*unpacking, *theirs] if case.is_gzip else [*theirs, str(source)]

    _seconds(ours, output, 1)  # to build the library
    work = f"Streaming, `cat` to `cat`: {case.name}"
    row = bench.add(Row(work, "cpu", _seconds(ours, output, bench.repeats), size))
    peer = Time("GNU sort", _seconds(theirs, expected, bench.repeats if bench.with_peers else 1))
    parts = sorted(output.glob("part-*"))
    if parts[1:]:  # a merge keeps any disorder within a part
        merge = [*theirs[:2], "sort", "--merge", "-T", str(folder), "-o", str(folder / "merged")]
        subprocess.run([*merge, *map(str, parts)], check=True)
    require(filecmp.cmp(folder / "merged" if parts[1:] else parts[0], expected, False), work)
    copy = ["/bin/sh", "-c", 'cat "$0" | cat > "$1"', str(expected), str(output / "copy")]
    row.floor = Time("one pipe", _seconds(copy, output / "copy", bench.repeats))
    row.peers += [peer] * bench.with_peers
    row.aim_to_beat(1)


def _generate(path: Path, case: _Case, size: int) -> int:
    """Write about `size` bytes of lines, without repeats, and return their size unpacked."""

    def piece(at: int) -> Any:
        return case.piece(np.random.default_rng(at), min(_PIECE_BYTES, size - at))

    opened = igzip.open(path, "wb", 1) if case.is_gzip else path.open("wb")
    with opened as file, ThreadPoolExecutor(machine.cores()) as pool:
        return sum(map(file.write, map(bytes, pool.map(piece, range(0, size, _PIECE_BYTES)))))


def _seconds(command: list[str], output: Path, repeats: int) -> float:
    """Return a command's median time. Its earlier output is removed before each run."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < 2 * TIME_BUDGET_SECONDS:
        shutil.rmtree(output) if output.is_dir() else output.unlink(missing_ok=True)
        times.append(processes.run_command(command).seconds)
    return statistics.median(times)
