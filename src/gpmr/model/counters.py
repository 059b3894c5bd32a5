"""`gpmr.counter` as CPython runs it. Compiled code has a version of its own."""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextvars import ContextVar

listener: ContextVar[Callable[[str, int], None] | None] = ContextVar("listener", default=None)
"""The function that receives the counts of the running task, or None outside a job."""


def counter(name: str, n: int = 1) -> None:
    """Add to a named total from inside a mapper or a reducer.

    The total is in `report.counters` after the run. Each call counts exactly once, even if its
    record or task has to run again. Calls in a `combine` function do not count. Outside a job
    nothing is counted, so a mapper can still be called directly.

    Args:
        name: The counter's name.
        n: The integer to add, which may be negative.

    Raises:
        TypeError: `name` is not a str, or `n` is not an integer.

    Example:
        >>> def parse(line):
        ...     if line.isdigit():
        ...         yield None, int(line)
        ...     else:
        ...         gpmr.counter("malformed")
        >>> gpmr.from_items(["4", "four", "5"]).map(parse).run().report.counters
        {'malformed': 1}
    """
    if not isinstance(name, str):
        raise TypeError(f"a counter's name must be a str, not {type(name).__name__}")
    amount = int(operator.index(n))
    if (count := listener.get()) is not None:
        count(name, amount)
