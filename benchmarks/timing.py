"""Timing, and the tables that all benchmarks print."""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

Row = list[str]


def timed(name: str, run: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    """The median seconds, and the last answer. Freeing an answer is not timed."""
    times, answer = [], None
    for _ in range(repeats):
        answer = None
        began = time.perf_counter()
        answer = run()
        times.append(time.perf_counter() - began)
    stages = getattr(getattr(answer, "report", None), "stages", {})
    detail = ", ".join(f"{stage} {spent:.4f}" for stage, spent in stages.items())
    print(f"{name}: {statistics.median(times):.4f} s  {detail}", file=sys.stderr, flush=True)
    return statistics.median(times), answer


def target(what: str, goal: str, measured: str, met: bool) -> Row:
    return [what, goal, measured, "met" if met else "missed"]


def print_table(title: str, header: Row, rows: list[Row]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print_row(row)


def print_row(row: Row) -> None:
    print(f"| {' | '.join(row)} |", flush=True)
