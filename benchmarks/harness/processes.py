"""Measurements that need a process of their own."""

from __future__ import annotations

import multiprocessing
import os
import statistics
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import Wrong
from benchmarks.harness.timing import timed

_PATIENCE = 3.5  # time for three starts of a GPU

# A process inherits its parent's peak memory, so the parent must be a small one.
_STOPWATCH = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - began} {usage.ru_maxrss * 1024}", file=sys.stderr)
sys.exit(status != 0)
"""


class Ended(NamedTuple):
    seconds: float
    peak: int
    """Of resident bytes."""
    output: str
    messages: str


def gpmr(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "gpmr", *map(str, arguments)]


def whole(bench: Bench, command: list[str], warm: list[str] | None = None) -> Ended:
    """From start to exit: the median of the runs after an untimed one, or after `warm`."""
    once(warm or command)
    runs: list[Ended] = []
    timed(lambda: runs.append(once(command)), bench.repeats, _PATIENCE)
    return runs[-1]._replace(seconds=statistics.median(run.seconds for run in runs))


def once(command: list[str], **variables: str) -> Ended:
    done = subprocess.run(
        [sys.executable, "-S", "-c", _STOPWATCH, *command],
        env=os.environ | variables,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    if done.returncode:
        raise Wrong(f"{' '.join(command)} failed:\n{done.stderr}")
    messages, _, last = done.stderr.rstrip().rpartition("\n")
    seconds, peak = last.split()
    return Ended(float(seconds), int(peak), done.stdout, messages)


def fresh(count: int = 1) -> ProcessPoolExecutor:
    """Processes that share no memory and no threads with this one."""
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def memory(*fields: str, process: int | str = "self") -> int:
    """The sum of fields of a process's status, in bytes: 0 where Linux's /proc is missing."""
    status = Path(f"/proc/{process}/status")
    lines = map(str.split, status.read_text().splitlines() if status.exists() else [])
    return sum(1024 * int(words[1]) for words in lines if words[0].rstrip(":") in fields)


def peak() -> int:
    """The high-water mark of this program alone: getrusage would count the parent's too."""
    return memory("VmHWM")
