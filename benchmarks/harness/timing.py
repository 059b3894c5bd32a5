"""How anything is timed."""

from __future__ import annotations

import math
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

PATIENCE = 2.0
"""The seconds after which a piece of work is not run again."""


def timed(run: Callable[[], Any], repeats: int, patience: float = math.inf) -> tuple[float, Any]:
    """The median seconds, and the last answer. Freeing an answer is not timed."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < patience:
        answer = None
        began = time.perf_counter()
        answer = run()
        times.append(time.perf_counter() - began)
    return statistics.median(times), answer


def say(news: str) -> None:
    print(news, file=sys.stderr, flush=True)
