"""Refuses arguments other than `str`, for the library functions that compile only for that."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import overload
from gpmr.compiler.core.values import Unsupported, Value, misfit, static
from gpmr.model.support.annotations import signature
from gpmr.model.types import STR

F = TypeVar("F", bound=Callable[..., Any])


def require_str(label: str, *values: Value) -> None:
    """Refuse the call that `label` names unless all the values are plain strings."""
    if any(value.type != STR for value in values):
        raise misfit(label, *values)


def overload_for_str(target: Any) -> Callable[[F], F]:
    """Return a decorator like `overload_in_python`, which enforces the annotations that say `str`.

    Any other type for such a parameter is refused, or handed back where it is one of several.
    """
    label = f"{target.__name__}()"

    def register(body: F) -> F:
        @overload(target)
        def call(e: Emitter, /, *arguments: Value, **named: Value) -> Value:
            try:
                bound = signature(body).bind(*arguments, **named).arguments
            except TypeError as error:
                raise Unsupported(f"this call to {label}: {error}", topic="call") from None
            for name, given in bound.items():
                if body.__annotations__[name] == "str":
                    require_str(label, *(given if isinstance(given, tuple) else [given]))
            return e.call(static(body), *arguments, **named)

        return body

    return register
