"""The methods and operators of `collections.Counter`. A method's function has its name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from types import NoneType
from typing import Any

from gpmr.compiler.prelude import dicts

IS_GPMR_PRELUDE = True


def update(counts: dict[Any, Any], more: Any, /) -> None:
    """Count the items of an iterable, or add the counts of a dict."""
    if isinstance(more, NoneType):  # unlike `is`, this leaves an iterator lazy
        return
    if not isinstance(more, dict):
        for item in more:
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
    elif not isinstance(more, NoneType):
        for item in more:
            counts[item] = counts.get(item, 0) - 1


def elements(counts: dict[Any, int], /) -> Iterator[Any]:
    """Return an iterator that repeats each item as often as its count."""
    return (item for item, number in counts.items() for _ in range(number))


def most_common(counts: dict[Any, Any], /, n: int | None = None) -> list[tuple[Any, Any]]:
    """Return the `n` entries with the highest counts. Ties keep their order of insertion."""
    if n == 1:
        return [max(counts.items(), key=lambda entry: entry[1]) for _ in range(len(counts) > 0)]
    by_count = sorted(counts.items(), key=lambda entry: entry[1], reverse=True)
    return by_count if n is None else by_count[: max(n, 0)]


def total(counts: dict[Any, Any], /) -> Any:
    """Return the sum of the counts."""
    return sum(counts.values())


def same_counts(a: Counter[Any], b: Counter[Any]) -> bool:
    """Return `a == b`, for which an absent item has a count of zero."""
    return all(a[item] == b[item] for item in a) and all(a[item] == b[item] for item in b)


def _sum(a: Counter[Any], b: Counter[Any], /) -> Counter[Any]:
    result = Counter({item: count + b[item] for item, count in a.items()})
    return _with_rest(result, a, b)


def _union(a: Counter[Any], b: Counter[Any], /) -> Counter[Any]:
    result = Counter({item: max(count, b[item]) for item, count in a.items()})
    return _with_rest(result, a, b)


def _with_rest(result: Counter[Any], a: Counter[Any], b: Counter[Any]) -> Counter[Any]:
    """Add the entries of `b` that `a` lacks, and keep what is positive."""
    for item, count in b.items():
        if item not in a:
            result[item] = count
    return _kept_positive(result)


def _difference(a: Counter[Any], b: Counter[Any], /) -> Counter[Any]:
    result = a.copy()
    subtract(result, b)
    return _kept_positive(result)


def _intersection(a: Counter[Any], b: Counter[Any], /) -> Counter[Any]:
    result = Counter({item: count if count < b[item] else b[item] for item, count in a.items()})
    return _kept_positive(result)


def _add(counts: Counter[Any], more: Counter[Any], /) -> None:
    for item, count in more.items():
        counts[item] += count
    _kept_positive(counts)


def _take_away(counts: Counter[Any], more: Counter[Any], /) -> None:
    subtract(counts, more)
    _kept_positive(counts)


def _raise_to(counts: Counter[Any], more: Counter[Any], /) -> None:
    for item, count in more.items():
        if count > counts[item]:
            counts[item] = count
    _kept_positive(counts)


def _lower_to(counts: Counter[Any], more: Counter[Any], /) -> None:
    for item, count in counts.items():
        if more[item] < count:
            counts[item] = more[item]
    _kept_positive(counts)


def _kept_positive(counts: Counter[Any]) -> Counter[Any]:
    """Remove the items whose counts are not above zero, and return the same counter."""
    for item in [item for item, count in counts.items() if not count > 0]:
        del counts[item]
    return counts


OPERATORS = {"+": _sum, "-": _difference, "|": _union, "&": _intersection}
IN_PLACE = {"+": _add, "-": _take_away, "|": _raise_to, "&": _lower_to}
