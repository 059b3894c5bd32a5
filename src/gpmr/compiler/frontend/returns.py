"""Turns what a UDF returns or yields into pairs that the sink can store.

A list in scratch space becomes a view.
"""

from __future__ import annotations

from functools import partial

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Body, Emitter, LazyIterable
from gpmr.compiler.core.values import Unsupported, Value, is_wide, static, tuple_of
from gpmr.compiler.frontend import unknowns
from gpmr.compiler.job.yields import PairSink, RowSink
from gpmr.compiler.lib.collections import dict_reading, lists
from gpmr.compiler.lib.objects.instances import InstanceImpl
from gpmr.compiler.ops import iteration, read_rows
from gpmr.model import types
from gpmr.model.data import ragged_keys
from gpmr.model.stored.wide_ints import UNSIGNED, WIDE
from gpmr.model.support.frozen import frozen
from gpmr.model.types import INT, Type


def returned(e: Emitter, sink: PairSink, result: Value) -> None:
    """Emit the pairs of a UDF's result, which may be one pair, None or an iterable of pairs."""

    def plain(value: Value) -> None:
        many = static(_ConvertedPairs(value, can_pickle)) if is_many(value) else None
        sink.returned(many or _pair(e, value, can_pickle))

    can_pickle = isinstance(sink, RowSink)
    e.dispatch(plain, result)


def is_many(result: Value) -> bool:
    """Return whether a UDF's result, which is no union, is an iterable of pairs."""
    impl, class_ = type_impls.of(result), type_impls.class_of(result)
    is_items = isinstance(impl, dict_reading.DictViewImpl) and impl.which == "items"
    is_stream = isinstance(result.obj, LazyIterable) and class_ is not type_impls.ARRAY
    return is_items or is_stream or class_ is list


@frozen
class _ConvertedPairs(LazyIterable):
    """An iterable whose items are converted as `_pair` does."""

    iterable: Value
    can_pickle: bool

    def each(self, e: Emitter, body: Body) -> None:
        iteration.each(e, self.iterable, lambda item: body(_pair(e, item, self.can_pickle)))


def _pair(e: Emitter, given: Value, can_pickle: bool) -> Value:
    """Return a pair with its key and value in storable forms, and anything else as it is."""

    def plain(pair: Value) -> Value:
        if type_impls.class_of(pair) is tuple and pair.kind != "tuple":
            e.require(f"{pair.code}.length == 2", "a tuple is not a pair")
            pair = tuple_of(read_rows.element(e, pair, index) for index in "01")
        if pair.kind != "tuple" or len(pair.parts) != 2:
            return pair
        return tuple_of([_key(e, pair.parts[0]), _value(e, pair.parts[1], (), can_pickle)])

    given = unknowns.as_none(given)
    return e.dispatch(plain, given) if _needs_conversion(given.type) else given


def _needs_conversion(type_: Type) -> bool:
    """Return whether a type holds a `Custom` type, a wide int or a tuple of no fixed length."""
    if isinstance(type_, types.Sequence):
        return type_.kind == "tuple" or _needs_conversion(type_.element)
    return _is_transient(type_) or any(map(_needs_conversion, types.parts_of(type_)))


def _is_transient(type_: Type) -> bool:
    """Return whether a type exists only within a function."""
    return isinstance(type_, types.Custom) or is_wide(Value(type_))


def _key(e: Emitter, key: Value) -> Value:
    """Return a key with its items in storable forms."""

    def plain(part: Value) -> Value:
        if types.has_key_items(part.type):
            return tuple_of((_key(e, item) for item in part.parts), types.key_names(part.type))
        if isinstance(impl := type_impls.of(part), InstanceImpl) and part.kind != "record":
            return _key(e, impl.as_record(e, part))
        is_long = ragged_keys.is_long_tuple(part.type)
        if not (is_long and any(map(_is_transient, types.within(part.type)))):
            return e.narrowed(part)
        copy = lists.new(e, ("key", part.type))
        iteration.each(e, part, lambda item: lists.append(e, copy, _key(e, item)))
        return lists.view(e, copy, "tuple")

    return e.dispatch(plain, key) if _needs_conversion(key.type) else key


def _value(e: Emitter, value: Value, above: tuple[Type, ...], can_pickle: bool) -> Value:
    """Return a value with views for its lists. `above` has the types that enclose it.

    A wide int is narrowed. In a place that `can_pickle` it, a hash may keep its 64th bit.
    """

    def plain(part: Value) -> Value:
        if isinstance(part.type, types.Tuple):
            items = (_value(e, item, above, can_pickle) for item in part.parts)
            return tuple_of(items, part.type.names)
        if can_pickle and part.type == WIDE and e.flow.is_fingerprint(part.code):
            as_signed, as_unsigned = (partial(e.narrowed, part, one) for one in (INT, UNSIGNED))
            return e.either(f"{part.code}.negative", as_signed, as_unsigned)
        if is_wide(part):
            return part if can_pickle and part.type == UNSIGNED else e.narrowed(part)
        if part.type in above:
            raise Unsupported(f"a {part.type} that may hold itself in a value")
        inside = (*above, part.type)
        is_hashed = isinstance(type_impls.of(part), dict_reading.HashedImpl)
        convert = partial(_value, e, above=inside, can_pickle=can_pickle and not is_hashed)
        if found := type_impls.first_answer((part,), lambda impl: impl.emitted(e, part, convert)):
            return found
        if isinstance(site := type_impls.of(part), lists.ScratchListImpl):
            site.give(e, part)
            part = lists.view(e, part)
        if not (
            isinstance(type_ := part.type, types.Sequence) and _needs_conversion(type_.element)
        ):
            return part
        copy = lists.new(e, inside)
        iteration.each(e, part, lambda item: lists.append(e, copy, convert(item)))
        return lists.view(e, copy, type_.kind)

    return e.dispatch(plain, value) if _needs_conversion(value.type) else value
