"""How a type other than numbers, tuples and arrays behaves.

Each operation first asks the value's `Kind`. A method that gives None leaves the operation to the
common code, which mostly refuses it. No value that a method is given is a union, but for those
that are only stored or looked up.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from gpmr.compiler.emitter import Emitter, Pull
from gpmr.compiler.values import NONE, Unsupported, Value
from gpmr.model import types

Handler = Callable[..., Value | None]
"""Takes the emitter, then the arguments of the function that it stands for."""


class Kind:
    cpp: str
    """For a `types.Custom`: its C++ type, of `words` 64-bit words. Such a kind is hashable."""
    words: int
    methods: ClassVar[Mapping[str, Handler]] = {}
    """They get the value first, and every argument lasting and as one member of its union."""
    raw_methods: ClassVar[Mapping[str, Handler]] = {}
    """These get their arguments as they are: unions, and streams too."""

    def truth(self, e: Emitter, value: Value) -> str | None:
        return None

    def length(self, e: Emitter, value: Value) -> Value | None:
        return None

    def item(self, e: Emitter, value: Value, index: Value) -> Value | None:
        return None

    def part(
        self, e: Emitter, value: Value, start: Value, stop: Value, step: Value
    ) -> Value | None:
        return None

    def contains(self, e: Emitter, value: Value, item: Value) -> Value | None:
        return None

    def start(self, e: Emitter, value: Value) -> Pull | None:
        return None

    def attribute(self, e: Emitter, value: Value, name: str) -> Value | None:
        return None

    def unary(self, e: Emitter, symbol: str, value: Value) -> Value | None:
        return None

    def binary(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        """Either operand may be the one of this kind, as in the next."""
        return None

    def compare(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        return None

    def hashed(self, e: Emitter, value: Value) -> Value | None:
        """An int that is the same for equal values, so that they can be in a set or dict."""
        return None


_REGISTERED: dict[object, Kind] = {}


def register(key: types.Scalar | type, kind: Kind) -> None:
    """For a scalar type, or for a class whose instances are compiled in, as patterns are."""
    _REGISTERED[key] = kind


def is_compiled_in(thing: object) -> bool:
    return type(thing) in _REGISTERED


def of(value: Value) -> Kind | None:
    if isinstance(value.type, types.Custom):
        assert isinstance(value.type.kind, Kind)
        return value.type.kind
    if isinstance(value.thing, Kind):
        return value.thing
    return _REGISTERED.get(type(value.thing) if value.kind == "static" else value.type)


def ask(values: tuple[Value, ...], question: Callable[[Kind], Value | None]) -> Value | None:
    """The first answer that one of their kinds has."""
    return next(filter(None, map(question, filter(None, map(of, values)))), None)


def checked(handler: Handler, what: str, /, *values: Any, **named: Value) -> Value:
    try:
        inspect.signature(handler).bind(*values, **named)
    except TypeError as error:
        raise Unsupported(f"this call to {what}: {error}") from None
    return handler(*values, **named) or NONE
