"""Lists and tuples. `in` asks whether two things are the same, as a container does."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpmr.compiler.prelude.basics import need

IS_GPMR_PRELUDE = True


def count(items: Any, wanted: Any, /) -> int:
    total = 0
    for item in items:
        total += item in (wanted,)
    return total


def index(items: Any, wanted: Any, start: int = 0, stop: int = 2**62, /) -> int:
    need(start is not None and stop is not None)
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
