"""Building strings."""

from __future__ import annotations

from gpmr.compiler.emitter import Emitter
from gpmr.compiler.kinds import Handler
from gpmr.compiler.values import Unsupported, Value

FUNCTIONS: dict[object, Handler] = {}


def formatted(e: Emitter, value: Value, conversion: int, spec: Value | None) -> Value:
    """One field of an f-string. `conversion` is as in `ast.FormattedValue`."""
    raise Unsupported("an f-string")


def joined(e: Emitter, parts: list[Value]) -> Value:
    """The str that some strs make."""
    raise Unsupported("an f-string")
