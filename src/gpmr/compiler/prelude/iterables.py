"""The built-ins and library functions that take any iterable, such as those of `itertools`.

The `noqa` and `type: ignore` marks are on variables that are first assigned inside a loop. Starting
them at None would make each a union.
"""

from __future__ import annotations

import bisect
import functools
import heapq
import itertools
import operator
import statistics
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from gpmr.compiler.core.registry import overload_in_python
from gpmr.compiler.prelude.basics import (
    dropped_count,
    read_ahead,
    require,
    require_integer,
    sole_item,
    unordered,
)

IS_GPMR_PRELUDE = True
Key = Callable[[Any], Any] | None


@overload_in_python(any)
def any_of(items: Any, /) -> bool:
    """Stand in for `any()`."""
    for item in unordered(items):  # noqa: SIM110
        if item:
            return True
    return False


@overload_in_python(all)
def all_of(items: Any, /) -> bool:
    """Stand in for `all()`."""
    for item in unordered(items):  # noqa: SIM110
        if not item:
            return False
    return True


@overload_in_python(filter)
def filtered(function: Key, items: Any, /) -> Iterator[Any]:
    """Stand in for `filter()`."""
    return (item for item in items if (item if function is None else function(item)))


def first(items: Any, /, *default: Any) -> Any:
    """Stand in for `next()`, on an iterator that is used only here."""
    for item in items:
        return item
    if not default:
        raise StopIteration
    return sole_item(default)


def taken(items: Any, most: int) -> list[Any]:
    """Return a list of at most this many of the first items, for unpacking an iterable."""
    return list(islice(items, most))


@overload_in_python(reversed)
def backwards(items: Any, /) -> Iterator[Any]:
    """Stand in for `reversed()`."""
    if items is None or isinstance(items, (int, float)):  # as a value from JSON may be
        raise TypeError
    is_watched = isinstance(items, (dict, deque))
    keys = iter(items if is_watched else ())
    if not isinstance(items, (list, tuple, range, str, bytes, deque)):
        items = list(items.keys() if isinstance(items, dict) else items[:])
    return _backwards(items, len(items), is_watched, keys)


def _backwards(items: Any, size: int, is_watched: bool, keys: Iterator[Any]) -> Iterator[Any]:
    """Yield the first `size` items, last first. `keys` fails if a dict or deque has changed."""
    for position in range(size - 1, -1, -1):
        if is_watched:
            next(keys)
        if position >= len(items):
            return
        yield items[position]
    if is_watched:
        next(keys, None)


@overload_in_python(itertools.chain)
def chain(items: Any = (), more: Any = (), last: Any = (), /) -> Iterator[Any]:
    """Stand in for `itertools.chain()` of up to three iterables."""
    yield from items
    yield from more
    yield from last


@overload_in_python(itertools.chain.from_iterable)
def flattened(iterables: Any, /) -> Iterator[Any]:
    """Stand in for `itertools.chain.from_iterable()`."""
    return (item for items in iterables for item in items)


def islice(items: Any, stop: int | None, /) -> Iterator[Any]:
    """Stand in for `itertools.islice()` with only a stop."""
    return _limited(iter(items), bound_of(stop, -1))


def bound_of(given: int | None, default: int) -> int:
    """Return an argument of `itertools.islice()` as an int, and hand a negative one back."""
    require(given is None or given >= 0)
    return default if given is None else len(range(given))


def stepped(items: Iterator[Any], start: int, stop: int, step: int) -> Iterator[Any]:
    """Yield the items that `itertools.islice()` does. It reads as far as `start` in any case."""
    for position, item in enumerate(_limited(items, stop if stop < 0 else max(start, stop))):
        if position >= start and (position - start) % step == 0:
            yield item


def next_of_slice(given: int, items: Iterator[Any], start: int, stop: int) -> Iterator[Any]:
    """Yield the next item, if any, of a slice without a step that has given so many."""
    for _ in _limited(items, 0 if given else start):
        pass
    yield from _limited(items, 1 if stop < 0 or start + given < stop else 0)


def next_of_tee(given: int, items: Iterator[Any], read: list[Any]) -> Iterator[Any]:
    """Yield the next item, if any, of a copy of an iterator that has given so many."""
    if given == len(read):
        read.extend(_limited(items, 1))
    if given < len(read):
        yield read[given]


def _limited(items: Iterator[Any], left: int) -> Iterator[Any]:
    """Yield `left` items, or all if it is negative, without reading one more."""
    if left:
        for item in items:
            yield item
            if not (left := left - 1):
                return


@overload_in_python(itertools.pairwise)
def pairwise(items: Any, /) -> Iterator[tuple[Any, Any]]:
    """Stand in for `itertools.pairwise()`."""
    return _neighbours(iter(items))


def _neighbours(items: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
    started = False
    for item in items:
        if started:
            yield earlier, item  # type: ignore[has-type]  # noqa: F821
        earlier, started = item, True  # noqa: F841


@overload_in_python(itertools.product)
def product(items: Any, others: Any, /) -> Iterator[tuple[Any, Any]]:
    """Stand in for `itertools.product()` of two iterables."""
    left, right = list(items), list(others)
    return ((a, b) for a in left for b in right)


@overload_in_python(itertools.permutations)
def permutations(iterable: Any, r: int) -> Iterator[tuple[Any, Any]]:
    """Stand in for `itertools.permutations()`. Any `r` but 2 is handed back."""
    require_integer(r)
    require(r == 2)
    pool = list(iterable)
    return ((a, b) for i, a in enumerate(pool) for j, b in enumerate(pool) if i != j)


def columns(rows: list[Any]) -> Iterator[tuple[Any, ...]]:
    """Stand in for `zip(*rows)`, where the number of rows is known only at run time."""
    return _columns(
        [row if isinstance(row, (list, tuple, Iterator)) else list(row) for row in rows]
    )


def _columns(rows: list[Any]) -> Iterator[tuple[Any, ...]]:
    position = 0
    while rows and len(column := tuple(_cells(rows, position))) == len(rows):
        yield column
        position += 1


def _cells(rows: list[Any], position: int) -> Iterator[Any]:
    """Yield the next item of each row, up to the first row that has ended."""
    for row in rows:
        if isinstance(row, Iterator):
            for item in row:
                yield item
                break
            else:
                return
        elif position < len(row):
            yield row[position]
        else:
            return


@overload_in_python(itertools.groupby)
def groupby(iterable: Any, key: Key = None) -> Iterator[tuple[Any, Iterator[Any]]]:
    """Stand in for `itertools.groupby()`. Each group is read whole before it is yielded."""
    return _groups(read_ahead(_keyed(iter(iterable), key)))


def _keyed(items: Iterator[Any], key: Key) -> Iterator[tuple[bool, Any, Any] | None]:
    """Yield whether each item starts a group, its key and the item, and at last None."""
    started, before = False, dropped_count()
    for item in items:
        item_key = item if key is None else key(item)
        if starts := not started or item_key not in (shared,):  # type: ignore[has-type]  # noqa: F821
            started, shared = True, item_key  # noqa: F841
        yield starts, item_key, item
        before = dropped_count()
    require(dropped_count() == before)  # CPython asks again after the last group has met the end
    yield None


def _groups(entries: Iterator[tuple[bool, Any, Any] | None]) -> Iterator[tuple[Any, Iterator[Any]]]:
    """Collect the entries of `_keyed` into lists, and yield each with its key."""
    group: list[Any] | None = None
    for entry in entries:
        if entry is None or entry[0]:
            if group is not None:
                yield shared, iter(group)  # type: ignore[has-type]  # noqa: F821
                group.clear()  # as in CPython, a group that has been passed gives nothing more
            if entry is None:
                continue  # `break` would count as leaving early
            shared, group = entry[1], []  # noqa: F841
        group.append(entry[2])  # type: ignore[union-attr]


@overload_in_python(itertools.accumulate)
def accumulate(iterable: Any, func: Any = None) -> Iterator[Any]:
    """Stand in for `itertools.accumulate()`, without `initial`."""
    return _running(iter(iterable), operator.add if func is None else func)


def _running(items: Iterator[Any], function: Any) -> Iterator[Any]:
    started = False
    for item in items:
        state = function(state, item) if started else item  # type: ignore[has-type]  # noqa: F821
        started = True
        yield state


@overload_in_python(functools.reduce)
def reduce(function: Any, items: Any, /, *initial: Any) -> Any:
    """Stand in for `functools.reduce()`."""
    if started := bool(initial):
        state = sole_item(initial)
    for item in items:
        state, started = function(state, item) if started else item, True
    return state


@overload_in_python(statistics.median)
def median(data: Any) -> Any:
    """Stand in for `statistics.median()`. An empty input is handed back."""
    ordered = sorted(data)
    require(ordered)
    middle = len(ordered) // 2
    return ordered[middle] if len(ordered) % 2 else (ordered[middle - 1] + ordered[middle]) / 2


@overload_in_python(itertools.combinations)
def combinations(iterable: Any, r: int) -> Iterator[tuple[Any, ...]]:
    """Stand in for `itertools.combinations()`. Any `r` but 2 or 3 is handed back."""
    require_integer(r)
    require(2 <= r <= 3)
    return _combinations(list(iterable), r)


def _combinations(pool: list[Any], r: int) -> Iterator[tuple[Any, ...]]:
    for i in range(len(pool)):
        for j in range(i + 1, len(pool)):
            if r == 2:
                yield pool[i], pool[j]
            else:
                for k in range(j + 1, len(pool)):
                    yield pool[i], pool[j], pool[k]


def best_by(key: Any, wins: Any, items: Any, /, *default: Any) -> Any:
    """Stand in for `min()` or `max()` with a key. `wins` is the comparison: `<` or `>`."""
    found = False
    for item in items:
        rank = key(item)
        if not found or wins(rank, best_rank):  # type: ignore[has-type]  # noqa: F821
            found, best, best_rank = True, item, rank  # noqa: F841
    if found:
        return best
    if not default:
        raise ValueError
    return sole_item(default)


@overload_in_python(heapq.nlargest)
def nlargest(n: int, iterable: Any, key: Key = None) -> list[Any]:
    """Stand in for `heapq.nlargest()`."""
    return _ranked(n, iterable, key, True)


@overload_in_python(heapq.nsmallest)
def nsmallest(n: int, iterable: Any, key: Key = None) -> list[Any]:
    """Stand in for `heapq.nsmallest()`."""
    return _ranked(n, iterable, key, False)


def _ranked(n: int, items: Any, key: Key, reverse: bool) -> list[Any]:
    """Return the first `n` items of a stable sort, reading the input as `heapq` would."""
    require_integer(n)
    if key is None:
        ordered = _candidates(n, items) if isinstance(items, Iterator) else [*unordered(items)]
        if n > 0:
            ordered.sort(reverse=reverse)
        return ordered[: max(n, 0)]
    # CPython calls the key between one item and the next, unless it sorts a copy of them all.
    is_live = isinstance(items, Iterator) or n == 1 or n < len(items)
    ranked = _candidates(n, ((key(item), item) for item in (items if is_live else [*items])))
    ranked.sort(key=lambda entry: entry[0], reverse=reverse)
    return [item for _, item in ranked[:n]]


def _candidates(n: int, items: Iterator[Any]) -> list[Any]:
    """Return the items among which to find the `n` best. If none is wanted, none is read."""
    before = dropped_count()
    try:
        found = [*islice(items, None if n > 0 else 0)]
    except Exception:
        # This hands the record back. CPython compares as it reads, so a comparison may have failed
        # first.
        raise
    require(
        len(found) >= n or dropped_count() == before
    )  # with fewer, CPython asks again at the end
    return found


@overload_in_python(bisect.bisect_left)
def bisect_left(a: Any, x: Any) -> int:
    """Stand in for `bisect.bisect_left()` over a whole sequence."""
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if a[middle] < x else (low, middle)
    return low


@overload_in_python(bisect.bisect_right)
def bisect_right(a: Any, x: Any) -> int:
    """Stand in for `bisect.bisect_right()` over a whole sequence."""
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if x < a[middle] else (middle + 1, high)
    return low
