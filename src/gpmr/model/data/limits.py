"""The limits on a pair. Past them, sorting and pickling would run out of memory or of stack."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import Any

LONGEST_KEY = 2000 << 20
"""The most bytes in all of a key's strings. With its other fields, a row must stay under 2 GiB."""
DEEPEST = 400

_CONTAINERS = (tuple, list, dict, set, frozenset)
_FLAT = frozenset({type(None), bool, int, float, str, bytes})
_SHORT = 1 << 16


def check(key: Any, value: Any) -> None:
    """Raise `ValueError` if a pair is nested too deeply or its key is too long."""
    if type(value) not in _FLAT and not _is_flat(value):
        for _ in _levels(value, "value"):
            pass
    if not _is_short(key) and _bytes_in(key) > LONGEST_KEY:
        raise ValueError(
            f"the key is longer than the limit of {LONGEST_KEY >> 20} MiB; "
            "put the text in the value, under a shorter key such as a digest of it"
        )


def _is_flat(value: Any) -> bool:
    return type(value) in (tuple, list) and _FLAT.issuperset(map(type, value))


def _is_short(key: Any) -> bool:
    """Return whether a key is plainly within the limits, as nearly every key is."""
    if type(key) is not tuple:
        return len(key) < _SHORT if type(key) is str else type(key) is int
    for item in key:
        if type(item) not in _FLAT or (type(item) in (str, bytes) and len(item) >= _SHORT):
            return False
    return len(key) < _SHORT // 64


def _bytes_in(key: Any) -> int:
    texts = (
        item for level in _levels(key, "key") for item in level if isinstance(item, str | bytes)
    )
    return sum(
        len(text.encode(errors="replace") if isinstance(text, str) and not text.isascii() else text)
        for text in texts
    )


def _levels(obj: Any, what: str) -> Iterator[list[Any]]:
    """Yield the objects at each depth, without recursion. Each container is opened once."""
    level, seen = [obj], set[int]()
    for _ in range(DEEPEST + 1):
        yield level
        inner = {id(x): x for x in level if isinstance(x, _CONTAINERS) and id(x) not in seen}
        if not inner:
            return
        seen.update(inner)
        level = list(chain(*(x.values() if isinstance(x, dict) else x for x in inner.values())))
    raise ValueError(f"the {what} is nested deeper than the limit of {DEEPEST} levels; flatten it")
