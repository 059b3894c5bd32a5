"""Built-ins and methods of containers that are compiled from Python, like any helper.

CPython never runs them. The first few stand for operations that the compiler has itself.
"""

from __future__ import annotations

import bisect
import functools
import heapq
import itertools
import operator
import statistics
from collections.abc import Callable, Iterator
from typing import Any

Key = Callable[[Any], Any] | None


def need(condition: object) -> None:
    """Hands the record back unless it holds."""


def unordered(items: Any) -> Any:
    """The items in any order, which for a set is the cheapest."""


def empty_like(container: Any) -> Any:
    """A new set or dict of its class."""


def put(container: Any, key: Any, value: Any = None) -> None:
    """Adds to a set or dict that is being built."""


def shuffle(items: Any) -> None:
    """Notes that CPython's order for this set does not follow from the order of adding."""


def _only(optional: tuple[Any, ...]) -> Any:
    need(len(optional) == 1)
    return optional[0]


# Iterables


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
    return _only(default)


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
        state = _only(initial)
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
    return _only(default)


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


# Lists and tuples. `in` asks whether two things are the same as a container does.


def count(items: Any, wanted: Any, /) -> int:
    total = 0
    for item in items:
        total += item in (wanted,)
    return total


def index(items: Any, wanted: Any, start: int = 0, stop: int = 2**62, /) -> int:
    for position in range(len(items))[start:stop]:
        if items[position] in (wanted,):
            return position
    raise ValueError


def extend(items: list[Any], more: Any, /) -> None:
    if isinstance(more, list):  # it may be the list itself
        for position in range(len(more)):
            items.append(more[position])
    else:
        for item in more:
            items.append(item)


def remove(items: list[Any], wanted: Any, /) -> None:
    del items[items.index(wanted)]


def reverse(items: list[Any], /) -> None:
    for position in range(len(items) // 2):
        items[position], items[~position] = items[~position], items[position]


def joined(a: Any, b: Any) -> list[Any]:
    return [*a, *b]


def repeated(items: Any, times: int) -> list[Any]:
    return [item for _ in range(times if items else 0) for item in items]


def same_items(a: Any, b: Any) -> bool:
    return len(a) == len(b) and all(x in (y,) for x, y in zip(a, b))  # noqa: B905


def in_order(test: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    for x, y in zip(a, b):  # noqa: B905
        if x not in (y,):
            return test(x, y)
    return test(len(a), len(b))


# Sets


def set_update(items: set[Any], more: Any, /) -> None:
    if isinstance(more, (set, frozenset, dict)):
        shuffle(items)
    for item in unordered(more):
        put(items, item)


def set_intersection_update(items: set[Any], others: Any, /) -> None:
    kept = intersection(items, others)
    items.clear()
    items.update(kept)


def set_difference_update(items: set[Any], others: Any, /) -> None:
    for item in list(unordered(others)):
        items.discard(item)


def copy(container: Any, /) -> Any:
    made = empty_like(container)
    if isinstance(container, dict):
        dict_update(made, container)
    else:
        shuffle(made)
        set_update(made, container)
    return made


def union(items: Any, more: Any, /) -> Any:
    made = copy(items)
    set_update(made, more)
    return made


def intersection(items: Any, others: Any, /) -> Any:
    """Of two equal items, such as 1 and 1.0, CPython keeps that of the one which it loops over."""
    made = empty_like(items)
    shuffle(made)
    if isinstance(others, (set, frozenset)) and len(others) > len(items):
        for item in unordered(items):
            if item in others:
                put(made, item)
    else:
        for item in unordered(others):
            if item in items:
                put(made, item)
    return made


def difference(items: Any, others: Any, /) -> Any:
    made, unwanted = empty_like(items), _searchable(others)
    shuffle(made)
    for item in unordered(items):
        if item not in unwanted:
            put(made, item)
    return made


def symmetric_difference(items: Any, others: Any, /) -> Any:
    second = _searchable(others)
    return union(difference(items, second), difference(second, items))


def _searchable(items: Any) -> Any:
    return items if isinstance(items, (set, frozenset)) else set(items)


def isdisjoint(items: Any, others: Any, /) -> bool:
    if isinstance(others, (set, frozenset)) and len(others) > len(items):
        return not any(item in others for item in unordered(items))
    return not any(item in items for item in unordered(others))


def issubset(items: Any, others: Any, /) -> bool:
    return issuperset(_searchable(others), items)


def issuperset(items: Any, others: Any, /) -> bool:
    return all(item in items for item in unordered(others))


def is_proper_subset(a: Any, b: Any) -> bool:
    return len(a) < len(b) and issuperset(b, a)


def same_members(a: Any, b: Any) -> bool:
    return len(a) == len(b) and issuperset(b, a)


# Dicts


def dict_update(entries: dict[Any, Any], more: Any, /) -> None:
    for key, value in more.items() if isinstance(more, dict) else more:
        put(entries, key, value)


def dict_pop(entries: dict[Any, Any], key: Any, /, *default: Any) -> Any:
    if key in entries:
        value = entries[key]
        del entries[key]
        return value
    if not default:
        raise KeyError
    return _only(default)


def dict_setdefault(entries: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
    if key not in entries:
        entries[key] = default
    return entries[key]


def fromkeys(keys: Any, value: Any = None, /) -> dict[Any, Any]:
    return {key: value for key in keys}  # noqa: C420


def same_entries(a: dict[Any, Any], b: dict[Any, Any]) -> bool:
    return len(a) == len(b) and all(key in b and b[key] in (value,) for key, value in a.items())


def counter_update(counts: dict[Any, Any], more: Any, /) -> None:
    if not isinstance(more, dict):
        for item in () if more is None else more:
            counts[item] = counts.get(item, 0) + 1
    elif not counts:
        dict_update(counts, more)
    else:
        for item, number in more.items():
            counts[item] = number + counts.get(item, 0)


def counter_subtract(counts: dict[Any, Any], more: Any, /) -> None:
    if isinstance(more, dict):
        for item, number in more.items():
            counts[item] = counts.get(item, 0) - number
    else:
        for item in () if more is None else more:
            counts[item] = counts.get(item, 0) - 1


def elements(counts: dict[Any, int], /) -> Iterator[Any]:
    for item, number in counts.items():
        for _ in range(number):
            yield item


def most_common(counts: dict[Any, Any], n: int | None = None) -> list[tuple[Any, Any]]:
    ranked = sorted(counts.items(), key=lambda entry: entry[1], reverse=True)
    return ranked if n is None else ranked[: max(n, 0)]


def total(counts: dict[Any, Any], /) -> Any:
    return sum(counts.values())


FUNCTIONS: dict[object, Callable[..., object]] = {
    **{all: all_of, any: any_of, filter: filtered, reversed: backwards, dict.fromkeys: fromkeys},
    **{itertools.chain: chain, itertools.chain.from_iterable: flattened},
    **{itertools.combinations: combinations, itertools.islice: islice},
    **{itertools.pairwise: pairwise, itertools.product: product},
    **{itertools.accumulate: accumulate, itertools.groupby: groupby},
    **{itertools.permutations: permutations, functools.reduce: reduce, statistics.median: median},
    **{heapq.nlargest: nlargest, heapq.nsmallest: nsmallest},
    **{bisect.bisect_left: bisect_left, bisect.bisect_right: bisect_right},
}
