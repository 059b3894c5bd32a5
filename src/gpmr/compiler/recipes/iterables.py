"""Functions of any iterable."""

from __future__ import annotations

import bisect
import functools
import heapq
import itertools
import operator
import statistics
from collections.abc import Callable, Iterator
from typing import Any

from gpmr.compiler.recipes import dicts
from gpmr.compiler.recipes.basics import need, only, unordered

Key = Callable[[Any], Any] | None


def any_of(items: Any, /) -> bool:
    for item in unordered(items):  # noqa: SIM110
        if item:
            return True
    return False


def all_of(items: Any, /) -> bool:
    for item in unordered(items):  # noqa: SIM110
        if not item:
            return False
    return True


def filtered(function: Key, items: Any, /) -> Iterator[Any]:
    for item in items:
        if item if function is None else function(item):
            yield item


def first(items: Any, /, *default: Any) -> Any:
    for item in items:
        return item
    if not default:
        raise StopIteration
    return only(default)


def taken(items: Any, most: int) -> list[Any]:
    return list(islice(items, most))


def backwards(items: Any, /) -> Iterator[Any]:
    if not isinstance(items, (list, tuple, range, str, bytes)):
        items = list(items.keys() if isinstance(items, dict) else items[:])
    for position in range(len(items) - 1, -1, -1):
        if position >= len(items):
            return
        yield items[position]


def chain(items: Any = (), more: Any = (), last: Any = (), /) -> Iterator[Any]:
    yield from items
    yield from more
    yield from last


def flattened(iterables: Any, /) -> Iterator[Any]:
    for items in iterables:
        yield from items


def islice(items: Any, stop: int, /) -> Iterator[Any]:
    need(stop >= 0)
    left = len(range(stop))
    if left:
        for item in items:
            yield item
            if not (left := left - 1):
                return


def pairwise(items: Any, /) -> Iterator[tuple[Any, Any]]:
    started = False
    for item in items:
        if started:
            yield earlier, item  # type: ignore[has-type]  # noqa: F821
        earlier, started = item, True  # noqa: F841


def product(items: Any, others: Any, /) -> Iterator[tuple[Any, Any]]:
    left, right = list(items), list(others)
    for a in left:
        for b in right:
            yield a, b


def permutations(items: Any, r: int) -> Iterator[tuple[Any, Any]]:
    pool = list(items)
    need(r == 2)
    for i, a in enumerate(pool):
        for j, b in enumerate(pool):
            if i != j:
                yield a, b


def columns(rows: list[Any]) -> Iterator[tuple[Any, ...]]:
    tables = [row if isinstance(row, (list, tuple)) else list(row) for row in rows]
    for position in range(min((len(row) for row in tables), default=0)):
        yield tuple(row[position] for row in tables)


def groupby(iterable: Any, key: Key = None) -> Iterator[tuple[Any, Iterator[Any]]]:
    group: list[Any] = []
    for item in iterable:
        own = item if key is None else key(item)
        if group and own not in (shared,):  # type: ignore[has-type]  # noqa: F821
            yield shared, iter(group)  # type: ignore[has-type]  # noqa: F821
            group.clear()  # as in CPython, a group that has been passed gives nothing more
            group = []
        if not group:
            shared = own
        group.append(item)
    if group:
        yield shared, iter(group)
        group.clear()


def accumulate(iterable: Any, func: Any = operator.add) -> Iterator[Any]:
    started = False
    for item in iterable:
        state = func(state, item) if started else item  # type: ignore[has-type]  # noqa: F821
        started = True
        yield state


def reduce(function: Any, items: Any, /, *initial: Any) -> Any:
    if started := bool(initial):
        state = only(initial)
    for item in items:
        state, started = function(state, item) if started else item, True
    return state


def median(data: Any) -> Any:
    ordered = sorted(data)
    need(ordered)
    middle = len(ordered) // 2
    return ordered[middle] if len(ordered) % 2 else (ordered[middle - 1] + ordered[middle]) / 2


def combinations(items: Any, r: int) -> Iterator[tuple[Any, ...]]:
    pool = list(items)
    need(2 <= r <= 3)
    for i in range(len(pool)):
        for j in range(i + 1, len(pool)):
            if r == 2:
                yield pool[i], pool[j]
            else:
                for k in range(j + 1, len(pool)):
                    yield pool[i], pool[j], pool[k]


def best_by(key: Any, wins: Any, items: Any, *default: Any) -> Any:
    found = False
    for item in items:
        rank = key(item)
        if not found or wins(rank, best_rank):  # type: ignore[has-type]  # noqa: F821
            found, best, best_rank = True, item, rank  # noqa: F841
    if found:
        return best
    if not default:
        raise ValueError
    return only(default)


def nlargest(n: int, iterable: Any, key: Key = None) -> list[Any]:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


def nsmallest(n: int, iterable: Any, key: Key = None) -> list[Any]:
    return sorted(iterable, key=key)[: max(n, 0)]


def bisect_left(a: Any, x: Any) -> int:
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if a[middle] < x else (low, middle)
    return low


def bisect_right(a: Any, x: Any) -> int:
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if x < a[middle] else (middle + 1, high)
    return low


FUNCTIONS: dict[object, Callable[..., object]] = {
    all: all_of,
    any: any_of,
    bisect.bisect_left: bisect_left,
    bisect.bisect_right: bisect_right,
    dict.fromkeys: dicts.fromkeys,
    filter: filtered,
    functools.reduce: reduce,
    heapq.nlargest: nlargest,
    heapq.nsmallest: nsmallest,
    itertools.accumulate: accumulate,
    itertools.chain: chain,
    itertools.chain.from_iterable: flattened,
    itertools.combinations: combinations,
    itertools.groupby: groupby,
    itertools.islice: islice,
    itertools.pairwise: pairwise,
    itertools.permutations: permutations,
    itertools.product: product,
    reversed: backwards,
    statistics.median: median,
}
