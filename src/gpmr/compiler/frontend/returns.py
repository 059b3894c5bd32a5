"""A function's own lists, and tuples of any length, as parts of the pairs that it gives."""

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

LONGEST_KEY = 8
"""Of a tuple whose length is known only at run time. Each length is a type of key of its own."""


def returned(e: Emitter, effects: PairSink, result: Value) -> None:
    def plain(value: Value) -> None:
        kind = type_impls.of(value)
        is_items = isinstance(kind, dict_reading.DictViewImpl) and kind.which == "items"
        is_stream = (
            isinstance(value.obj, LazyIterable)
            and type_impls.class_of(value) is not type_impls.ARRAY
        )
        many = is_items or is_stream or type_impls.class_of(value) is list
        effects.returned(static(_Pairs(value)) if many else _pair(e, value))

    e.dispatch(plain, result)


@frozen
class _Pairs(LazyIterable):
    iterable: Value

    def each(self, e: Emitter, body: Body) -> None:
        iteration.each(e, self.iterable, lambda item: body(_pair(e, item)))


def _pair(e: Emitter, given: Value) -> Value:
    def plain(pair: Value) -> Value:
        if type_impls.class_of(pair) is tuple and pair.kind != "tuple":
            e.require(f"{pair.code}.length == 2", "a tuple is not a pair")
            pair = tuple_of(read_rows.element(e, pair, index) for index in "01")
        if pair.kind != "tuple" or len(pair.parts) != 2:
            return pair
        return tuple_of([_key(e, pair.parts[0]), _value(e, pair.parts[1], ())])

    return e.dispatch(plain, given) if _is_loose(given.type) else given


def _is_loose(type_: Type) -> bool:
    if isinstance(type_, types.Sequence):
        return type_.kind == "tuple" or _is_loose(type_.element)
    return isinstance(type_, types.Custom) or any(map(_is_loose, types.parts_of(type_)))


def _key(e: Emitter, key: Value) -> Value:
    def of_length(whole: Value, length: int) -> Value:
        return tuple_of(_key(e, read_rows.element(e, whole, str(at))) for at in range(length))

    def plain(part: Value) -> Value:
        if part.kind == "tuple":
            return tuple_of(_key(e, item) for item in part.parts)
        if type_impls.class_of(part) is not tuple:
            return part
        length, lengths = f"{part.code}.length", range(LONGEST_KEY + 1)
        reason = f"a key is a tuple of more than {LONGEST_KEY} items; join them into a str"
        e.require(f"{length} <= {LONGEST_KEY}", reason)
        return e.choose([(f"{length} == {n}", partial(of_length, part, n)) for n in lengths])

    return e.dispatch(plain, key) if _is_loose(key.type) else key


def _value(e: Emitter, value: Value, above: tuple[Type, ...]) -> Value:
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
        if not (isinstance(type_ := part.type, types.Sequence) and _is_loose(type_.element)):
            return part
        copy = lists.new(e, inside)
        iteration.each(e, part, lambda item: lists.append(e, copy, _value(e, item, inside)))
        return lists.view(e, copy, type_.kind)

    return e.dispatch(plain, value) if _is_loose(value.type) else value
