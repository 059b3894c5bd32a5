"""Sets, and what a dict's keys share with them."""

from __future__ import annotations

import sys
from collections.abc import Iterator, KeysView
from typing import Any

from gpmr.compiler.prelude.basics import empty_like, put, shuffle, unordered

IS_GPMR_PRELUDE = True
_SUBSET_STOPS_EARLY = sys.version_info >= (3, 12)  # once it has seen every member


def update(items: set[Any], more: Any, /) -> None:
    if isinstance(more, (set, frozenset, dict)):
        shuffle(items)
    for item in unordered(more):
        put(items, item)


def intersection_update(items: set[Any], others: Any, /) -> None:
    kept = intersection(items, others)
    items.clear()
    items.update(kept)


def difference_update(items: set[Any], others: Any, /) -> None:
    if isinstance(others, set):  # it may be the set itself
        for item in list(unordered(others)):
            items.discard(item)
    else:
        for item in unordered(others):
            items.discard(item)


def copy(items: Any, /) -> Any:
    made = empty_like(items)
    shuffle(made)
    update(made, items)
    return made


def union(items: Any, more: Any, /) -> Any:
    made = copy(items)
    update(made, more)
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
                if len(made) >= len(items):
                    break
    return made


def shared_keys(keys: Any, others: Any, /) -> Any:
    """Intersect a dict's keys with a set or with other keys. The result is always a set."""
    made = empty_like(keys)
    shuffle(made)
    if (isinstance(others, set) and len(others) >= len(keys)) or (
        isinstance(others, KeysView) and len(others) > len(keys)
    ):
        update(made, (key for key in keys if key in others))
    else:
        update(made, (item for item in unordered(others) if item in keys))
    return made


def difference(items: Any, others: Any, /) -> Any:
    members = copy(items) if isinstance(others, Iterator) else items  # which may change the set
    made, unwanted = empty_like(items), _searchable(others)
    shuffle(made)
    for item in unordered(members):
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
    if isinstance(others, Iterator) and _SUBSET_STOPS_EARLY:
        return len(intersection(items, others)) == len(items)
    return issuperset(_searchable(others), items)


def issuperset(items: Any, others: Any, /) -> bool:
    return all(item in items for item in unordered(others))


def is_proper_subset(a: Any, b: Any) -> bool:
    return len(a) < len(b) and issuperset(b, a)


def same_members(a: Any, b: Any) -> bool:
    return len(a) == len(b) and issuperset(b, a)
