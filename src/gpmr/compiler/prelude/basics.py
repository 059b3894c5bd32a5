"""What recipes need beyond the subset. The compiler has each one that lacks a body."""

from __future__ import annotations

from typing import Any

IS_GPMR_PRELUDE = True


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


def read_ahead(items: Any) -> Any:
    """Return the items for a loop that takes them sooner than CPython would; see lookahead.py."""


def drained(items: Any) -> Any:
    """Return a list of an iterator's items, and any other iterable as it is."""


def dropped() -> Any:
    """Return a count that grows when a zip() or map() ends because a later input is shorter.

    Such an iterator takes another item from its earlier inputs each time that it is asked again.
    """


def need_integer(number: Any) -> None:
    """Hand the record back unless the number can be an index."""
    range(number)


def only(optional: tuple[Any, ...]) -> Any:
    need(len(optional) == 1)
    return optional[0]
