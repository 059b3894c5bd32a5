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
    """Deal integer keys to the shards in turn. Pass it as `reduce(partition=gpmr.round_robin)`.

    Args:
        key: An integer key.
        shards: The number of shards.

    Returns:
        The key's shard, which is `key % shards`.

    Raises:
        TypeError: The key is not an integer.

    Example:
        >>> [gpmr.round_robin(key, 3) for key in range(5)]
        [0, 1, 2, 0, 1]
    """
    return (key | 0) % shards  # `| 0` refuses floats, and strings that `%` would format


def ranges(bounds: Iterable[Any]) -> Callable[[Any, int], int]:
    """Make a partition that gives each shard a range of keys, for `reduce(partition=...)`.

    Shard 0 takes the keys below `bounds[0]`, shard 1 the rest below `bounds[1]`, and so on. There
    are `len(bounds) + 1` shards unless `reduce` is given more.

    Args:
        bounds: Different keys in ascending order. Each is the least key of a shard.

    Returns:
        A function of a key and the number of shards, which returns the key's shard.

    Raises:
        UsageError: A bound cannot be a key, or the bounds do not ascend.

    Example:
        >>> partition = gpmr.ranges(["h", "p"])
        >>> [partition(word, 3) for word in ["apple", "h", "pear"]]
        [0, 1, 2]
    """
    try:
        edges = [keys.canonical(bound) for bound in bounds]
    except TypeError as error:
        raise UsageError(f"ranges() takes a list of keys: {error}") from None
    if not all(precedes(a, b) for a, b in pairwise(edges)):
        raise UsageError(f"ranges() takes bounds in ascending order, not {edges!r}")
    return partial(_in_ranges, edges)


def shards_of(partition: object) -> int | None:
    """Return the number of shards that a partition from `ranges` makes, or None for any other."""
    is_ranges = isinstance(partition, partial) and partition.func is _in_ranges
    return len(partition.args[0]) + 1 if is_ranges else None  # type: ignore[attr-defined]


def _in_ranges(bounds: list[Any], key: Any, shards: int) -> int:
    """Return the number of bounds that are not above the key, by binary search."""
    low, high = 0, len(bounds)
    while low < high:
        middle = (low + high) // 2
        if precedes(key, bounds[middle]):
            high = middle
        else:
            low = middle + 1
    return low
