"""The built-in ways to choose a key's shard. They are compiled like a user's own."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import Any

from gpmr.model.data import keys
from gpmr.model.errors import UsageError
from gpmr.model.intrinsics import precedes


def round_robin(key: int, shards: int) -> int:
    """Deals integer keys to the shards in turn."""
    return (key | 0) % shards


def ranges(bounds: Iterable[Any]) -> Callable[[Any, int], int]:
    """Shard 0 takes the keys below `bounds[0]`, shard 1 the rest below `bounds[1]`, and so on."""
    try:
        edges = [keys.canonical(bound) for bound in bounds]
    except TypeError as error:
        raise UsageError(f"ranges() takes a list of keys: {error}") from None
    if not all(precedes(a, b) for a, b in pairwise(edges)):
        raise UsageError(f"ranges() takes bounds in ascending order, not {edges!r}")
    return partial(_in_ranges, edges)


def shards_of(partition: object) -> int | None:
    """The number of shards that a partition implies."""
    is_ranges = isinstance(partition, partial) and partition.func is _in_ranges
    return len(partition.args[0]) + 1 if is_ranges else None  # type: ignore[attr-defined]


def _in_ranges(bounds: list[Any], key: Any, shards: int) -> int:
    low, high = 0, len(bounds)
    while low < high:
        middle = (low + high) // 2
        if precedes(key, bounds[middle]):
            high = middle
        else:
            low = middle + 1
    return low
