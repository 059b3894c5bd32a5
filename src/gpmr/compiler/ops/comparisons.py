"""Truth, comparisons and `in`."""

from __future__ import annotations

import operator
from functools import partial
from numbers import Real
from types import NoneType

import numpy as np

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import (
    NUMBERS,
    TEXTS,
    Value,
    as_float,
    boolean,
    misfit,
    not_for_none,
    underlying,
)
from gpmr.compiler.ops import arithmetic, arrays, iteration, ufuncs, wide_integers
from gpmr.model import types

ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
ORDERS |= {"==": operator.eq, "!=": operator.ne}
_FAMILIES = (NoneType, tuple, list, str, bytes, dict, set | frozenset, Real | np.bool_)
"""Groups of classes, such that no value in one group equals a value in another."""


def truth(e: Emitter, value: Value) -> str:
    """Return C++ for `bool(value)`, which is "true" or "false" if that is known while compiling."""

    def plain(a: Value) -> Value:
        if a.const is not None:
            return boolean(bool(a.const))
        if (impl := type_impls.of(a)) and (test := impl.truth(e, a)):
            return boolean(test)
        if a.kind in NUMBERS:
            return boolean(f"{a.code} != 0")
        if a.kind in TEXTS:
            return boolean(f"{a.code}.size != 0")
        if a.kind in ("None", "tuple"):
            return boolean(bool(a.parts))
        if isinstance(a.type, types.Sequence) and a.type.kind != "array":
            return boolean(f"{a.code}.length != 0")
        raise misfit("a truth test", a)

    return e.dispatch(plain, value).code


def negation(code: str) -> Value:
    return boolean(code == "false" if code in ("true", "false") else f"!{code}")


def compare(e: Emitter, symbol: str, left: Value, right: Value) -> Value:
    """Translate a comparison, `is`, `in` or their negations."""
    if symbol in ("is not", "not in"):
        return negation(compare(e, symbol.replace("not", "").strip(), left, right).code)
    if symbol == "in":
        return e.dispatch(partial(_contains, e), left, right)
    if symbol == "is":
        return e.dispatch(partial(_is, e), left, right)
    if arrays.is_array(left) or arrays.is_array(right):
        left, right = ufuncs.operands(e, left, right)
    return e.dispatch(partial(_broadcast, e, symbol), left, right)


def _broadcast(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    if arrays.is_array(a) or arrays.is_array(b):
        return ufuncs.apply(ufuncs.OPERATORS[symbol], e, a, b)
    return _order(e, symbol, a, b)


def _is(e: Emitter, a: Value, b: Value) -> Value:
    if a.type == b.type == types.BOOL:
        return boolean(f"{a.code} == {b.code}")
    are_classes = isinstance(a.obj, type) and isinstance(b.obj, type)
    if are_classes or {a.type, b.type} & {types.NONE, types.BOOL}:
        return boolean(a.type == b.type)
    if found := type_impls.first_answer((a, b), lambda impl: impl.identical(e, a, b)):
        return found
    raise misfit("`is`", a, b)


def _order(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    if found := type_impls.first_answer((a, b), lambda impl: impl.compare(e, symbol, a, b)):
        return found
    equality = symbol in ("==", "!=")
    if a.const is not None and b.const is not None:
        return boolean(ORDERS[symbol](a.const, b.const))
    if arithmetic.are_wide_numbers(a, b):
        return wide_integers.compare(e, symbol, a, b)
    if a.kind in NUMBERS and b.kind in NUMBERS:
        return _numbers(e, symbol, a, b)
    if a.kind == b.kind and a.kind in TEXTS:
        test = f"!equal({a.code}, {b.code})" if equality else f"compare({a.code}, {b.code})"
        return e.compute(types.BOOL, f"({test}) {symbol} 0")
    if a.kind == b.kind == "tuple":
        return _tuples(e, symbol, a.parts, b.parts)
    if not equality:
        raise not_for_none(misfit(f"`{symbol}`", a, b), a, b)
    families = _family(a), _family(b)
    broadcasts = (a.dtype or b.dtype) and (tuple in families or list in families)
    if a.kind == b.kind == "None" or (isinstance(a.obj, type) and isinstance(b.obj, type)):
        return boolean((a.type == b.type) == (symbol == "=="))
    if None not in families and families[0] != families[1] and not broadcasts:
        return boolean(symbol == "!=")
    raise misfit(f"`{symbol}`", a, b)


def _family(value: Value) -> object:
    class_ = type_impls.class_of(value)
    return class_ and next((family for family in _FAMILIES if issubclass(class_, family)), None)


def _numbers(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    floats = (a.kind == "float", b.kind == "float")
    if a.dtype or b.dtype:
        if any(floats):
            dtype = arithmetic.common_dtype(a, b)
            a, b = arithmetic.convert(e, a, dtype), arithmetic.convert(e, b, dtype)
        return e.compute(types.numpy_scalar("bool"), f"{a.code} {symbol} {b.code}")
    if floats[0] == floats[1]:
        return e.compute(types.BOOL, f"{a.code} {symbol} {b.code}")
    whole = b if floats[0] else a
    if whole.const is not None and abs(whole.const) < 2**53:
        return e.compute(types.BOOL, f"{as_float(a)} {symbol} {as_float(b)}")
    if floats[0]:
        return e.compute(types.BOOL, f"0 {symbol} difference({b.code}, {a.code})")
    return e.compute(types.BOOL, f"difference({a.code}, {b.code}) {symbol} 0")


def same(e: Emitter, left: Value, right: Value) -> str:
    """Return C++ for equality as a container tests it, where an object always equals itself."""

    def plain(a: Value, b: Value) -> Value:
        if a.kind == b.kind == "float":
            e.require(
                f"!is_nan({a.code}) || !is_nan({b.code})", "two NaNs are compared by identity"
            )
        found = type_impls.first_answer((a, b), lambda impl: impl.same(e, a, b))
        return boolean(truth(e, found or _order(e, "==", a, b)))

    return e.dispatch(plain, left, right).code


def _tuples(e: Emitter, symbol: str, a: tuple[Value, ...], b: tuple[Value, ...]) -> Value:
    if not a or not b:
        outcomes = ("<", "<=", "!=") if b else (">", ">=", "!=") if a else ("==", "<=", ">=")
        return boolean(symbol in outcomes)

    def differ() -> Value:
        return boolean(symbol == "!=") if symbol in ("==", "!=") else compare(e, symbol, a[0], b[0])

    return e.either(same(e, a[0], b[0]), lambda: _tuples(e, symbol, a[1:], b[1:]), differ)


def _contains(e: Emitter, item: Value, container: Value) -> Value:
    if found := type_impls.first_answer(
        (container,), lambda impl: impl.contains(e, container, item)
    ):
        return found
    if container.kind == "bytes" and item.type == types.INT:
        e.require(f"(u64){item.code} < 256", "a byte is out of range")
        return e.compute(types.BOOL, f"search_back({container.code}, (u8){item.code}) >= 0")
    if container.kind in TEXTS:
        if (item := underlying(item)).kind != container.kind:
            raise misfit("`in`", item, container)
        return e.compute(types.BOOL, f"search({container.code}, {item.code}) >= 0")
    is_range = isinstance(container.type, types.Sequence) and container.type.kind == "range"
    if is_range and wide_integers.is_int(item):
        return e.compute(types.BOOL, f"in_range({e.narrowed(item).code}, {container.code})")
    if arrays.is_array(container) and not ufuncs.is_number(item):
        raise misfit("`in`", item, container)
    return iteration.any_of(e, container, lambda element: same(e, item, element))
