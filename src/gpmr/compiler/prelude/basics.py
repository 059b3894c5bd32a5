"""What the prelude needs beyond the compiled subset.

A function without a body is an intrinsic, which the compiler implements in `compiler/lib`.
"""

from __future__ import annotations

from typing import Any

IS_GPMR_PRELUDE = True


def require(condition: object) -> None:
    """Hand the record back to CPython unless the condition is true."""


def unordered(items: Any) -> Any:
    """Return the items for a loop whose order does not matter, which is cheapest for a set."""


def empty_like(container: Any) -> Any:
    """Return a new, empty set or dict of the container's class."""


def put(container: Any, key: Any, value: Any = None) -> None:
    """Add an entry to a set or dict that is being built, even if it is a frozenset."""


def mark_order_unknown(items: Any) -> None:
    """Record that CPython would not have built this set by adding its items one at a time.

    Its order in CPython then cannot be reproduced, so a loop that depends on it is handed back.
    """


def read_ahead(items: Any) -> Any:
    """Return the items for a loop that takes them sooner than CPython would; see lookahead.py."""


def list_if_iterator(items: Any) -> Any:
    """Return a list of an iterator's items, and any other iterable as it is."""


def dropped_count() -> Any:
    """Return a count that grows when a zip() or map() ends because a later input is shorter.

    Such an iterator takes another item from its earlier inputs each time that it is asked again.
    """


def require_integer(number: Any) -> None:
    """Hand the record back unless the number can be an index."""
    range(number)


def sole_item(optional: tuple[Any, ...]) -> Any:
    """Return the one item of a `*args` that stands for an optional argument."""
    require(len(optional) == 1)
    return optional[0]
