"""The methods of `collections.Counter`. Each function stands for the method of its name."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gpmr.compiler.prelude import dicts

IS_GPMR_PRELUDE = True


def update(counts: dict[Any, Any], more: Any, /) -> None:
    """Count the items of an iterable, or add the counts of a dict."""
    if not isinstance(more, dict):
        for item in () if more is None else more:
            counts[item] = counts.get(item, 0) + 1
    elif not counts:
        dicts.update(counts, more)
    else:
        for item, number in more.items():
            counts[item] = number + counts.get(item, 0)


def subtract(counts: dict[Any, Any], more: Any, /) -> None:
    """Subtract one for each item of an iterable, or subtract the counts of a dict."""
    if isinstance(more, dict):
        for item, number in more.items():
            counts[item] = counts.get(item, 0) - number
    else:
        for item in () if more is None else more:
            counts[item] = counts.get(item, 0) - 1


def elements(counts: dict[Any, int], /) -> Iterator[Any]:
    """Return an iterator that repeats each item as often as its count."""
    return (item for item, number in counts.items() for _ in range(number))


def most_common(counts: dict[Any, Any], /, n: int | None = None) -> list[tuple[Any, Any]]:
    """Return the `n` entries with the highest counts. Ties keep their order of insertion."""
    by_count = sorted(counts.items(), key=lambda entry: entry[1], reverse=True)
    return by_count if n is None else by_count[: max(n, 0)]


def total(counts: dict[Any, Any], /) -> Any:
    """Return the sum of the counts."""
    return sum(counts.values())
