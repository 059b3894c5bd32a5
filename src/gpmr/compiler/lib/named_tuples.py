"""Named tuples. Their type's `names` are `Fields`, which have the class."""

from __future__ import annotations

import inspect
from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import Any

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import Overload, Passing, resolver
from gpmr.compiler.core.type_impls import named_class
from gpmr.compiler.core.values import Unsupported, Value, static, tuple_of
from gpmr.compiler.lib.collections.lists import SequenceImpl
from gpmr.compiler.ops import iteration
from gpmr.model.stored.named_tuples import NAMED_TUPLE, is_make
from gpmr.model.support.annotations import signature
from gpmr.model.types import Fields

_fields = partial(Fields, NAMED_TUPLE)


@resolver
def _resolve(callee: Any) -> Overload | None:
    """Return the overload for a named tuple's class or its `_make`, or None for other callees."""
    if is_make(callee):
        return Overload(_make, "_make()", Passing.RAW)
    if NAMED_TUPLE.covers(callee):
        return Overload(partial(_construct, callee), f"{callee.__name__}()", Passing.RAW)
    return None


def _make(e: Emitter, /, *arguments: Value, **named: Value) -> Value:
    class_: Any = arguments[0].obj if len(arguments) == 2 and not named else None
    if not NAMED_TUPLE.covers(class_):
        raise Unsupported("a call to _make", topic="call")
    items = arguments[1]
    with suppress(Unsupported):  # a generator can still be unpacked
        items = e.materialize(items)
    return tuple_of(iteration.unpack(e, items, len(class_._fields)), _fields(class_))


def _construct(class_: Any, e: Emitter, /, *arguments: Value, **named: Value) -> Value:
    with suppress(Unsupported):  # an item that must stay lazy is refused where it is stored
        arguments = tuple(map(e.materialize, arguments))
        named = {name: e.materialize(value) for name, value in named.items()}
    try:
        bound = signature(class_).bind(*arguments, **named)
    except TypeError as error:
        raise Unsupported(f"this call to {class_.__name__}: {error}") from None
    bound.apply_defaults()
    items = [item if isinstance(item, Value) else _default(e, item) for item in bound.args]
    return tuple_of(items, _fields(class_))


class _NamedTupleImpl(SequenceImpl):
    """What a named tuple has besides its fields: `_replace`, `_fields`, and the user's members."""

    def call_method(
        self, e: Emitter, value: Value, name: str, arguments: list[Value], named: dict[str, Value]
    ) -> Value | None:
        class_ = named_class(value)
        if name == "_replace":
            if arguments or not named.keys() <= set(class_._fields):
                raise Unsupported(
                    f"this call to _replace: the fields are {', '.join(class_._fields)}"
                )
            items = zip(class_._fields, value.parts, strict=True)
            return tuple_of([named.get(field, item) for field, item in items], _fields(class_))
        if not isinstance(function := inspect.getattr_static(class_, name, None), FunctionType):
            return None
        return e.call(static(function), value, *arguments, **named)

    def attribute(self, e: Emitter, value: Value, name: str) -> Value | None:
        found = inspect.getattr_static(named_class(value), name, None)
        if type(found) is property and isinstance(found.fget, FunctionType):
            return e.call(static(found.fget), value)
        return e.literal(found) if name == "_fields" else None


type_impls.register(NAMED_TUPLE.kind, _NamedTupleImpl())


def _default(e: Emitter, obj: Any) -> Value:
    if (value := e.literal(obj)) is None:
        raise Unsupported(f"a field whose default is {obj!r}", advice="pass it in the call")
    return value
