"""Dicts."""

from __future__ import annotations

from typing import Any

from gpmr.compiler.core.registry import (
    overload_in_python,
)
from gpmr.compiler.prelude.basics import drained, empty_like, only, put

IS_GPMR_PRELUDE = True


def update(entries: dict[Any, Any], more: Any, /) -> None:
    for entry in more.items() if isinstance(more, dict) else more:
        key, value = drained(entry)
        put(entries, key, value)


def pop(entries: dict[Any, Any], key: Any, /, *default: Any) -> Any:
    if key in entries:
        value = entries[key]
        del entries[key]
        return value
    if not default:
        raise KeyError
    return only(default)


def setdefault(entries: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
    if key not in entries:
        entries[key] = default
    return entries[key]


def copy(entries: Any, /) -> Any:
    made = empty_like(entries)
    update(made, entries)
    return made


@overload_in_python(dict.fromkeys)
def fromkeys(keys: Any, value: Any = None, /) -> dict[Any, Any]:
    return {key: value for key in keys}  # noqa: C420


def same_entries(a: dict[Any, Any], b: dict[Any, Any]) -> bool:
    return len(a) == len(b) and all(key in b and b[key] in (value,) for key, value in a.items())
