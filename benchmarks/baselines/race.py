"""Times the peers of a job on files.

Each has a process of its own, whose start is not timed, and first runs on a small sample. A peer is
stopped once it has taken longer than one before it, since only the fastest is shown.
"""

from __future__ import annotations

import signal
import time
from collections.abc import Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from benchmarks.baselines.file_peers import QUERIES
from benchmarks.harness import processes
from benchmarks.harness.checks import Answer
from benchmarks.harness.rows import Time, duration
from benchmarks.harness.timing import TIME_BUDGET_SECONDS, log, timed

_MIN_LIMIT_SECONDS, _MAX_LIMIT_SECONDS = 3.0, 40.0
_PACKAGES = {"Polars": "polars", "DuckDB": "duckdb"}


def is_installed(peer: str) -> bool:
    """Return whether a peer can run, and log it if not."""
    if peer in _PACKAGES and not find_spec(_PACKAGES[peer]):
        log(f"  {peer} is not installed, and is left out")
        return False
    return True


def race(
    query: str, path: Path, sample: Path, repeats: int, only: Sequence[str] = ()
) -> Iterator[tuple[Time, Answer | None]]:
    """Yield each peer's time with its answer, or with None if it was stopped."""
    limit = _MAX_LIMIT_SECONDS
    for peer in filter(is_installed, only or QUERIES[query]):
        with processes.fresh_pool() as process:
            process.submit(_warm_up, query, peer, sample).result()
            began = time.perf_counter()
            try:
                seconds, answer = process.submit(_run, query, peer, path, repeats, limit).result()
            except BrokenProcessPool:
                if time.perf_counter() - began < limit:
                    raise
                seconds, answer = limit, None
        log(f"  {peer}: {'over ' * (answer is None)}{duration(seconds)}")
        yield Time(peer, seconds, stopped=answer is None), answer
        limit = max(_MIN_LIMIT_SECONDS, min(limit, seconds))


def _warm_up(query: str, peer: str, sample: Path) -> None:
    QUERIES[query][peer](sample)


def _run(query: str, peer: str, path: Path, repeats: int, limit: float) -> tuple[float, Answer]:
    """Time a query under an alarm that ends the process, the one way to stop any library."""
    run = partial(QUERIES[query][peer], path)
    signal.setitimer(signal.ITIMER_REAL, limit)
    seconds, answer = timed(run, 1)
    signal.setitimer(signal.ITIMER_REAL, 0)
    if seconds < TIME_BUDGET_SECONDS and repeats > 1:  # the first run is the slowest
        seconds, answer = timed(run, repeats, TIME_BUDGET_SECONDS / 2)
    return seconds, answer() if callable(answer) else answer
