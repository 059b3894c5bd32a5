"""Named tuples."""

from __future__ import annotations

from gpmr.compiler.emitter import Emitter
from gpmr.compiler.values import Value


def construct(
    e: Emitter, class_: object, arguments: list[Value], named: dict[str, Value]
) -> Value | None:
    """None unless it is a named tuple's class, or that one's `_make`."""
    return None


def method(
    e: Emitter, row: Value, name: str, arguments: list[Value], named: dict[str, Value]
) -> Value | None:
    """None unless it is a named tuple's own method."""
    return None
