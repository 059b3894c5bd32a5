"""Turns what a UDF returns or yields into pairs that the sink can store.

A list in scratch space becomes a view. A key's tuple whose length is known only at run time becomes
a union of tuples of fixed lengths.
"""

from __future__ import annotations

from functools import partial

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Body, Emitter, LazyIterable
from gpmr.compiler.core.values import Unsupported, Value, static, tuple_of
from gpmr.compiler.job.yields import PairSink
from gpmr.compiler.lib.collections import dict_reading, lists
from gpmr.compiler.ops import iteration, read_rows
from gpmr.model import types
from gpmr.model.support.frozen import frozen
from gpmr.model.types import Type

_MAX_KEY_ITEMS = 8
"""The most items in a key's tuple whose length is known only at run time.

Each length is a type of key of its own, so more makes larger code and uses up a job's key types.
"""


def returned(e: Emitter, sink: PairSink, result: Value) -> None:
    """Emit the pairs of a UDF's result, which may be one pair, None or an iterable of pairs."""

    def plain(value: Value) -> None:
        impl = type_impls.of(value)
        is_items = isinstance(impl, dict_reading.DictViewImpl) and impl.which == "items"
        is_stream = (
            isinstance(value.obj, LazyIterable)
            and type_impls.class_of(value) is not type_impls.ARRAY
        )
        many = is_items or is_stream or type_impls.class_of(value) is list
        sink.returned(static(_ConvertedPairs(value)) if many else _pair(e, value))

    e.dispatch(plain, result)


@frozen
class _ConvertedPairs(LazyIterable):
    """An iterable whose items are converted as `_pair` does."""

    iterable: Value

    def each(self, e: Emitter, body: Body) -> None:
        iteration.each(e, self.iterable, lambda item: body(_pair(e, item)))


def _pair(e: Emitter, given: Value) -> Value:
    """Return a pair with its key and value in storable forms, and anything else as it is."""

    def plain(pair: Value) -> Value:
        if type_impls.class_of(pair) is tuple and pair.kind != "tuple":
            e.require(f"{pair.code}.length == 2", "a tuple is not a pair")
            pair = tuple_of(read_rows.element(e, pair, index) for index in "01")
        if pair.kind != "tuple" or len(pair.parts) != 2:
            return pair
        return tuple_of([_key(e, pair.parts[0]), _value(e, pair.parts[1], ())])

    return e.dispatch(plain, given) if _needs_conversion(given.type) else given


def _needs_conversion(type_: Type) -> bool:
    """Return whether a type holds a `Custom` type or a tuple whose length is not fixed."""
    if isinstance(type_, types.Sequence):
        return type_.kind == "tuple" or _needs_conversion(type_.element)
    return isinstance(type_, types.Custom) or any(map(_needs_conversion, types.parts_of(type_)))


def _key(e: Emitter, key: Value) -> Value:
    """Return a key in which every tuple has a fixed length."""

    def of_length(whole: Value, length: int) -> Value:
        return tuple_of(_key(e, read_rows.element(e, whole, str(at))) for at in range(length))

    def plain(part: Value) -> Value:
        if part.kind == "tuple":
            return tuple_of(_key(e, item) for item in part.parts)
        if type_impls.class_of(part) is not tuple:
            return part
        length, lengths = f"{part.code}.length", range(_MAX_KEY_ITEMS + 1)
        reason = f"a key is a tuple of more than {_MAX_KEY_ITEMS} items; join them into a str"
        e.require(f"{length} <= {_MAX_KEY_ITEMS}", reason)
        return e.choose([(f"{length} == {n}", partial(of_length, part, n)) for n in lengths])

    return e.dispatch(plain, key) if _needs_conversion(key.type) else key


def _value(e: Emitter, value: Value, above: tuple[Type, ...]) -> Value:
    """Return a value with views for its lists. `above` has the types that enclose it."""

    def plain(part: Value) -> Value:
        if isinstance(part.type, types.Tuple):
            return tuple_of((_value(e, item, above) for item in part.parts), part.type.names)
        if part.type in above:
            raise Unsupported("a list that may hold itself in a value")
        inside = (*above, part.type)
        if isinstance(site := type_impls.of(part), lists.ScratchListImpl):
            e.sites.changed |= not site.is_emitted
            site.is_emitted = True
            e.emit(f"{part.code}->given = true;")
            part = lists.view(e, part)
        if not (
            isinstance(type_ := part.type, types.Sequence) and _needs_conversion(type_.element)
        ):
            return part
        copy = lists.new(e, inside)
        iteration.each(e, part, lambda item: lists.append(e, copy, _value(e, item, inside)))
        return lists.view(e, copy, type_.kind)

    return e.dispatch(plain, value) if _needs_conversion(value.type) else value
