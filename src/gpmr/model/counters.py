"""Counters, as CPython runs them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextvars import ContextVar

listener: ContextVar[Callable[[str, int], None] | None] = ContextVar("listener", default=None)


def counter(name: str, n: int = 1) -> None:
    """Inside a mapper, add `n` to `report.counters[name]`, exactly once.

    Outside a job it does nothing, so the mapper can still be called directly.
    """
    if not isinstance(name, str):
        raise TypeError(f"a counter's name must be a str, not {type(name).__name__}")
    amount = int(operator.index(n))
    if (count := listener.get()) is not None:
        count(name, amount)
