"""Operators on numbers, by Python's rules or, once a NumPy scalar takes part, by NumPy's."""

from __future__ import annotations

from dataclasses import replace
from types import UnionType
from typing import Any

import numpy as np

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import (
    INTEGERS,
    NUMBERS,
    OVERFLOW,
    TEXTS,
    Unsupported,
    Value,
    as_float,
    boolean,
    constant_of,
    integer,
    is_wide,
    misfit,
    not_for_none,
    static,
    tuple_of,
)
from gpmr.compiler.ops import array_reductions, arrays, ufuncs, wide_integers
from gpmr.compiler.ops.wide_integers import BY_ZERO
from gpmr.model import types
from gpmr.model.types import BOOL, FLOAT, INT

_BITWISE = ("&", "|", "^")
_PRODUCTS = ("*", "<<", "**")
_REDUCING = ("&", "%", ">>", "//")

_INT_OPERATORS = {
    "+": ("add", OVERFLOW),
    "-": ("subtract", OVERFLOW),
    "*": ("multiply", OVERFLOW),
    "/": ("divide", BY_ZERO),
    "//": ("floor_divide", BY_ZERO),
    "%": ("modulo", BY_ZERO),
    "**": ("power", OVERFLOW),
    "<<": ("shift_left", OVERFLOW),
    ">>": ("shift_right", "a shift count is negative"),
}
_FLOAT_OPERATORS = {
    "/": ("divide", BY_ZERO),
    "//": ("floor_divide", BY_ZERO),
    "%": ("modulo", BY_ZERO),
    "**": ("power", "a power is infinite or complex"),
}


def binary(e: Emitter, symbol: str, left: Value, right: Value) -> Value:
    """Translate an arithmetic or bitwise operator, on operands of any type."""

    def plain(a: Value, b: Value) -> Value:
        if found := type_impls.first_answer((a, b), lambda impl: impl.binary(e, symbol, a, b)):
            return found
        if symbol == "|" and all(isinstance(v.obj, type | UnionType) for v in (a, b)):
            return static(a.obj | b.obj)  # type: ignore[operator]
        if symbol == "+" and a.kind == b.kind == "tuple":
            return tuple_of(a.parts + b.parts)
        if arrays.is_array(a) or arrays.is_array(b) or ufuncs.wraps(symbol, a, b):
            if symbol == "@":
                return array_reductions.product(e, a, b)
            return ufuncs.apply(ufuncs.OPERATORS[symbol], e, a, b)
        are_numbers = (a.kind in NUMBERS and b.kind in NUMBERS) or are_wide_numbers(a, b)
        if not are_numbers or symbol == "@":
            raise not_for_none(
                misfit(f"`{symbol}`", a, b), *([a] if a.kind in TEXTS and symbol == "%" else [a, b])
            )
        if a.dtype or b.dtype:
            return _numpy(e, symbol, a, b)
        return _numbers(e, symbol, a, b)

    if symbol not in _REDUCING:
        left, right = wide_integers.merged(e, left), wide_integers.merged(e, right)
    return e.dispatch(plain, *ufuncs.operands(e, left, right))


def are_wide_numbers(a: Value, b: Value) -> bool:
    """Return whether one value is a wide int, and the other is one of Python's ints or floats."""
    are_numbers = (wide_integers.is_int(one) or one.type == FLOAT for one in (a, b))
    return (is_wide(a) or is_wide(b)) and all(are_numbers)


def unary(e: Emitter, symbol: str, operand: Value) -> Value:
    """Translate a unary operator, whose `symbol` is `+`, `-`, `~` or `abs`."""

    def plain(a: Value) -> Value:
        if symbol in ("-", "~") and a.const is not None:
            return integer(-a.const - (symbol == "~"))
        if is_wide(a):
            return wide_integers.unary(e, symbol, a)
        if found := type_impls.first_answer((a,), lambda impl: impl.unary(e, symbol, a)):
            return found
        if arrays.is_array(a) or ufuncs.wraps(symbol, a):
            return ufuncs.apply(ufuncs.UNARY[symbol], e, a)
        if a.kind not in (INTEGERS if symbol == "~" else NUMBERS) or a.dtype == "bool":
            raise not_for_none(misfit(f"`{symbol}`", a), a)
        if a.kind == "float":
            return e.compute(a.type, f"{'fabs' if symbol == 'abs' else symbol}({a.code})")
        if symbol in "+~":
            result = e.compute(INT, f"{symbol}(i64){a.code}")
        else:
            e.require(f"(i64){a.code} != SMALLEST", OVERFLOW)
            result = e.compute(INT, f"{'magnitude' if symbol == 'abs' else '-'}((i64){a.code})")
        e.flow.link(result.code, a.code)
        return convert(e, result, a.dtype) if a.dtype else result

    return e.dispatch(plain, operand)


def common_dtype(a: Value, b: Value) -> str:
    """Return the dtype in which NumPy combines two scalars."""
    samples: dict[str, Any] = {"bool": False, "int": 0, "float": 0.0}
    return np.result_type(*(value.dtype or samples[value.kind] for value in (a, b))).name


def convert(e: Emitter, value: Value, dtype: str) -> Value:
    """Convert a number to a NumPy scalar. Where NumPy would wrap or warn, hand the record back."""
    type_ = types.numpy_scalar(dtype)
    if type_.kind == "float":
        return e.compute(type_, f"({'float' if dtype == 'float32' else 'double'}){as_float(value)}")
    if dtype not in ("bool", "int64", value.dtype):
        limits = np.iinfo(dtype)
        low, high = integer(limits.min), integer(min(limits.max, 2**63 - 1))
        e.require(
            f"{value.code} >= {low.code} && {value.code} <= {high.code}", f"{dtype} overflows"
        )
    return e.compute(type_, value.code)


def _numbers(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    """Translate an operator on two of Python's numbers."""
    if symbol in ("/", "//", "%") and e.catches(ZeroDivisionError) and not is_wide(b):
        e.require(f"{b.code} != 0", BY_ZERO, ZeroDivisionError)

    def as_floats() -> Value:
        x, y = (wide_integers.to_float(e, one) if is_wide(one) else one for one in (a, b))
        return _floats(e, symbol, x, y)

    if "float" in (a.kind, b.kind):
        return as_floats()
    if symbol == "**":  # a negative exponent gives a float
        b = e.narrowed(b)
        negative = boolean(f"{b.code} < 0" if b.const is None else b.const < 0)
        return e.either(negative.code, as_floats, lambda: _folded(e, symbol, a, b))
    return _folded(e, symbol, a, b)


def _folded(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    """Translate an operator on two ints, as a constant if both are.

    Side data counts as constant only where the result passes 64 bits, as that of `1 << BITS` may.
    """
    x, y = (one.hint if one.const is None else one.const for one in (a, b))
    if x is None or y is None or a.type == b.type == BOOL or not _is_cheap(symbol, x, y):
        return _any_ints(e, symbol, a, b)
    operate = wide_integers.OPERATORS[symbol]

    def pin() -> int:
        return operate(constant_of(a, "an operand"), constant_of(b, "an operand"))

    if is_wide(result := integer(operate(x, y))) or None not in (a.const, b.const):
        return integer(pin())
    return replace(_any_ints(e, symbol, a, b), known=pin, hint=result.const)


def _is_cheap(symbol: str, x: int, y: int) -> bool:
    """Return whether an operator on two ints gives an int at once, without raising."""
    if symbol in ("<<", ">>", "**"):
        growth = y * x.bit_length() if symbol == "**" else y
        return y >= 0 and growth <= wide_integers.LONGEST_SHIFT
    return symbol != "/" and (y != 0 or symbol not in ("//", "%"))


def _any_ints(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    """Translate an operator on two ints, in 128 bits if one is wide or it is meant to overflow."""
    site, has_wide = (e.where, symbol), is_wide(a) or is_wide(b)
    if symbol == ">>" and (b.const or b.hint or 0) >= 32:
        wide_integers.widen_sources(e, a, is_thorough=False)
    elif symbol in ("%", "&") or has_wide:
        wide_integers.widen_sources(e, a, is_thorough=wide_integers.is_large(b))
        if symbol not in ("%", "//", "<<", ">>", "**"):
            wide_integers.widen_sources(e, b, is_thorough=wide_integers.is_large(a))
    e.flow.has_wide_ints |= has_wide
    is_bit = e.flow.has_wide_ints and _places_a_bit(symbol, a, b)
    is_in_128_bits = has_wide or is_bit or site in e.sites.wide
    result = (wide_integers.binary if is_in_128_bits else _ints)(e, symbol, a, b)
    if is_bit:
        e.flow.bits.add(result.code)
    if symbol not in ("%", "&"):
        e.flow.link(result.code, a.code, *([] if symbol in ("//", "<<", ">>", "**") else [b.code]))
    if symbol in _PRODUCTS:
        e.flow.products[result.code] = site
    elif symbol in ("+", "-"):
        e.flow.sums[result.code] = site
    return result


def _places_a_bit(symbol: str, a: Value, b: Value) -> bool:
    """Return whether an operation is `1 << n`, `2 ** n` or `n << 1`, for a computed `n`."""
    if (symbol, a.const) in (("<<", 1), ("**", 2)):
        return b.hint is None
    return (symbol, b.const) == ("<<", 1) and a.hint is None


def _ints(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    if symbol in _BITWISE:
        return e.compute(BOOL if a.kind == b.kind == "bool" else INT, f"{a.code} {symbol} {b.code}")
    function, reason = _INT_OPERATORS[symbol]
    result = FLOAT if symbol == "/" else INT
    return e.attempt(result, function, f"(i64){a.code}", f"(i64){b.code}", fails=reason)


def _floats(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    if symbol in ("+", "-", "*"):
        return e.compute(FLOAT, f"{as_float(a)} {symbol} {as_float(b)}")
    if symbol not in _FLOAT_OPERATORS:
        raise misfit(f"`{symbol}`", a, b)
    e.inexact |= symbol == "**"
    function, reason = _FLOAT_OPERATORS[symbol]
    return e.attempt(FLOAT, function, as_float(a), as_float(b), fails=reason)


def _numpy(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    """Translate an operator on two numbers, of which at least one is a NumPy scalar.

    float32's +, -, * and / are computed in double, which is wide enough that rounding twice gives
    the same result.
    """
    dtype = common_dtype(a, b)
    if (dtype == "bool" and symbol not in _BITWISE) or (
        dtype == "float32" and symbol in ("//", "%")
    ):
        raise Unsupported(f"`{symbol}` on numpy.{dtype}", advice="use int() or float() of it")
    a, b = convert(e, a, dtype), convert(e, b, dtype)
    if symbol == "/" and a.kind != "float":
        dtype = "float64"
    operate = _floats if dtype.startswith("float") else _ints
    return convert(e, operate(e, symbol, a, b), dtype)
