"""What a small job costs: a whole process, a new mapper, and a run on cached data."""

from __future__ import annotations

import os
import re
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpmr
from benchmarks.baselines import floors
from benchmarks.harness import checks, data, processes
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require
from benchmarks.harness.rows import Row, Time
from benchmarks.suites import text

_BOOK_BYTES = 200_000
_NUMBERS = 1000
_MAX_OVERHEAD_SECONDS = {"cuda": 0.001, "cpu": 0.00114}

_COUNTER_SCRIPT = """
import collections, sys
with open(sys.argv[1], encoding="utf-8") as file:
    counts = collections.Counter(file.read().split())
sys.stdout.writelines(f"{word}\\t{count}\\n" for word, count in counts.most_common())
"""


def remainder(number: int) -> tuple[int, int]:
    return number % 4, 1


def book(bench: Bench) -> None:
    """Time the command on a book against a script of four lines.

    It must not start a GPU, which counts as started if CuPy is imported.
    """
    path = data.prose(bench.folder / "book", _BOOK_BYTES, data.LATIN)
    command = processes.gpmr_command("wordcount", path)
    ended = processes.time_command(bench, command)
    work = "`gpmr wordcount` on a book, whole process"
    row = bench.add(Row(work, "auto", ended.seconds, data.size_of(path)))
    script = processes.time_command(bench, [sys.executable, "-c", _COUNTER_SCRIPT, str(path)])
    require(sorted(ended.output.splitlines()) == sorted(script.output.splitlines()), work)
    row.peers.append(Time("`Counter`", script.seconds))
    row.floor = floors.starting(bench, "cpu")
    row.aim_within(2, row.floor._replace(name="the floor"))
    if bench.on_gpu:
        imports = processes.run_command(command, PYTHONPROFILEIMPORTTIME="1").messages
        started = re.search(r"\| +cupy\b", imports)
        row.add_target("no GPU started", "one" if started else "none", not started)


def new_mapper(bench: Bench) -> None:
    """Time compiling the README's word count, with the Unicode tables still to be built."""
    path = data.prose(bench.folder / "page", 2000, data.LATIN)
    for device in bench.devices:
        with processes.fresh_pool() as process:
            seconds, words = process.submit(_compile, device, path, bench.folder / device).result()
        require(words == len(path.read_text().split()), "A new mapper")
        row = bench.add(Row("Compiling a new mapper, cold cache", device, seconds))
        row.floor = floors.compiling(bench, device)
        row.aim_under(2)


def _compile(device: str, path: Path, cache: Path) -> tuple[float, int]:
    os.environ["GPMR_CACHE_DIR"] = str(cache)
    os.environ["CUDA_CACHE_PATH"] = str(cache / "nvrtc")  # NVRTC has a cache of its own
    with gpmr.Engine(device) as engine:
        checks.run_compiled(gpmr.from_items([0]).map(remainder).reduce(gpmr.Count()), engine)
        result = checks.run_compiled(text.lowered(gpmr.read_text(path)), engine)
    return result.report.stages["compile"], sum(result.to_dict().values())


def overhead(bench: Bench) -> None:
    """Time a job that is described anew for each run, on an input so small that all is overhead."""
    numbers = np.arange(_NUMBERS)
    work = "A trivial mapper on cached data"

    def run(cached: gpmr.Dataset, engine: gpmr.Engine) -> gpmr.Result:
        return checks.run_compiled(cached.map(remainder).reduce(gpmr.Sum()), engine)

    for device in bench.devices:
        with gpmr.Engine(device) as engine:
            job = partial(run, gpmr.from_array(numbers).cache(), engine)
            row, result = bench.measure(work, device, job, size=numbers.nbytes, runs=30)
        peer, counts = bench.time(*_bincount(device, numbers))
        require(result.to_dict() == dict(enumerate(counts.tolist())), work)
        row.peers.append(peer)
        row.floor = floors.round_trip(bench, device)
        row.aim_under(_MAX_OVERHEAD_SECONDS[device])


def _bincount(device: str, numbers: Any) -> tuple[str, Any]:
    """Return the name of the device's array library, and the same job in it."""
    if device == "cpu":
        return "NumPy", lambda: np.bincount(numbers % 4)
    import cupy

    on_gpu = cupy.asarray(numbers)
    return "CuPy", lambda: cupy.bincount(on_gpu % 4).get()
