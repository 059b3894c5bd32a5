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
from benchmarks.harness.checks import CheckFailed
from benchmarks.harness.timing import timed

_TIME_BUDGET_SECONDS = 3.5  # time for three starts of a GPU

# A process inherits its parent's peak memory, so the parent must be a small one.
_STOPWATCH = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - began} {usage.ru_maxrss * 1024}", file=sys.stderr)
sys.exit(status != 0)
"""


class ProcessRun(NamedTuple):
    """The time, peak memory, standard output and standard error of a process that has ended."""

    seconds: float
    peak: int
    """The peak of its resident memory, in bytes."""
    output: str
    messages: str


def gpmr_command(*arguments: object) -> list[str]:
    """Return the command line that runs `gpmr` with these arguments."""
    return [sys.executable, "-m", "gpmr", *map(str, arguments)]


def time_command(bench: Bench, command: list[str], warm: list[str] | None = None) -> ProcessRun:
    """Time a command from start to exit: the median after an untimed run, or after `warm`."""
    run_command(warm or command)
    runs: list[ProcessRun] = []
    timed(lambda: runs.append(run_command(command)), bench.repeats, _TIME_BUDGET_SECONDS)
    return runs[-1]._replace(seconds=statistics.median(run.seconds for run in runs))


def run_command(command: list[str], **variables: str) -> ProcessRun:
    """Run a command once with extra environment variables; raise `CheckFailed` if it fails."""
    done = subprocess.run(
        [sys.executable, "-S", "-c", _STOPWATCH, *command],
        env=os.environ | variables,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    if done.returncode:
        raise CheckFailed(f"{' '.join(command)} failed:\n{done.stderr}")
    messages, _, last = done.stderr.rstrip().rpartition("\n")
    seconds, peak = last.split()
    return ProcessRun(float(seconds), int(peak), done.stdout, messages)


def fresh_pool(count: int = 1) -> ProcessPoolExecutor:
    """Return a pool of processes that share no memory and no threads with this one."""
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def memory(*fields: str, process: int | str = "self") -> int:
    """Return the sum of fields of a process's status in bytes, or 0 without Linux's /proc."""
    status = Path(f"/proc/{process}/status")
    lines = map(str.split, status.read_text().splitlines() if status.exists() else [])
    return sum(1024 * int(words[1]) for words in lines if words[0].rstrip(":") in fields)


def peak_memory() -> int:
    """Return this process's peak resident bytes. getrusage would count its parent's too."""
    return memory("VmHWM")
