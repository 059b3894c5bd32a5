"""Python's built-in functions. Each takes the emitter, then the call's own arguments."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

from gpmr.compiler import arithmetic, arrays, comparisons, indexing, iteration
from gpmr.compiler.emitter import Emitter
from gpmr.compiler.values import (
    NONE,
    TEXTS,
    Unsupported,
    Value,
    as_float,
    as_int,
    boolean,
    integer,
    misfit,
    real,
    static,
    tuple_of,
)
from gpmr.model import types
from gpmr.model.types import FLOAT, INT

NOT_AN_INT = "a float is not finite or needs more than 64 bits"
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "and_": "&", "or_": "|", "xor": "^"}

# From Python 3.12 sum() adds back what floats lose to rounding, and from 3.14 what ints do.
_COMPENSATES = sum([1e100, 1.0, -1e100]) == 1
_COMPENSATES_INTS = sum([1e100, 1, -1e100]) == 1
_COMPENSATES_START = sum([1, 1e100, -1e100]) == 1


def _range(
    e: Emitter, first: Value, second: Value | None = None, step: Value | None = None, /
) -> Value:
    bounds = (first, second) if second else (integer(0), first)
    arguments = map(as_int, (*bounds, step or integer(1)))
    reason = "a range has step zero or is too long"
    return e.attempt(types.Sequence("range", INT), "make_range", *arguments, fails=reason)


def _enumerate(e: Emitter, iterable: Value, start: Value | None = None) -> Value:
    first = e.dispatch(lambda v: Value(INT, as_int(v)), start or integer(0))
    return static(iteration.Enumeration(iterable, first.code))


def _zip(e: Emitter, first: Value, /, *rest: Value, strict: Value | None = None) -> Value:
    if strict and strict.const is None:
        raise Unsupported("zip() whose `strict` is not written as True or False")
    return static(iteration.Zip((first, *rest), bool(strict and strict.const)))


def _extreme(
    symbol: str, e: Emitter, first: Value, /, *rest: Value, default: Value | None = None
) -> Value:
    def better(best: Value, item: Value) -> Value:
        if best.type == types.UNBOUND:
            return item
        wins = comparisons.truth(e, comparisons.compare(e, symbol, item, best))
        return e.either(wins, lambda: item, lambda: best)

    def result(best: Value) -> Value:
        if best.type != types.UNBOUND:
            return best
        return default or e.hand_back("min() or max() is given nothing")

    if rest:
        if default:
            raise Unsupported("min() or max() with several arguments and a default")
        for item in rest:
            first = better(e.lasting(first), e.lasting(item))
        return first
    name = e.name("best")
    with e.scope([name]):
        iteration.each(
            e, first, lambda item: e.assign(name, e.dispatch(better, e.read(name), item))
        )
        e.carry_on()
        outcome = e.dispatch(result, e.read(name))
    return outcome


def _sum(e: Emitter, iterable: Value, /, start: Value | None = None) -> Value:
    name, lost = e.name("total"), e.variable("double", "0")

    def settled(total: Value) -> Value:
        if total.type != FLOAT or not _COMPENSATES:
            return total
        whole = f"{lost} != 0 && is_finite({lost}) ? {total.code} + {lost} : {total.code}"
        return e.compute(FLOAT, whole)

    def add(total: Value, item: Value) -> Value:
        if arrays.is_array(total) or arrays.is_array(item):
            return arithmetic.binary(e, "+", settled(total), item)
        if total.type == FLOAT:
            counts = _COMPENSATES if item.type == FLOAT else _COMPENSATES_INTS
        else:
            counts = _COMPENSATES_START and item.type == FLOAT and not total.dtype
        if item.dtype:
            total = settled(total)
        elif counts:
            e.emit(f"{lost} += lost_in_sum({as_float(total)}, {as_float(item)});")
        return arithmetic.binary(e, "+", total, item)

    if _COMPENSATES and start and types.BOOL in types.members_of(start.type):
        raise Unsupported("sum() that starts from a bool")  # CPython then does not compensate
    with e.scope([name]):
        e.assign(name, start or integer(0))
        iteration.each(
            e, iterable, lambda item: e.assign(name, e.dispatch(add, e.read(name), item))
        )
        e.carry_on()
        total = e.dispatch(settled, e.read(name))
    return total


def _round(e: Emitter, number: Value, ndigits: Value = NONE) -> Value:
    if number.dtype and (ndigits.kind != "None" or number.kind == "bool"):
        raise Unsupported(f"round() on {number.type}; convert with float() first")
    if ndigits.kind == "None":
        if number.kind == "float":
            return e.attempt(INT, "truncate", f"rint({number.code})", fails=NOT_AN_INT)
        return e.compute(INT, as_int(number))
    type_, code = (FLOAT, number.code) if number.kind == "float" else (INT, as_int(number))
    return e.attempt(type_, "round_to", code, as_int(ndigits), fails="round() needs more precision")


def _int(e: Emitter, value: Value | None = None, /, base: Value | None = None) -> Value:
    value = value or integer(0)
    if value.kind in TEXTS:
        e.headers.add("parse.h")
        reason = "int() is given more than plain digits, or more than 64 bits"
        return e.attempt(INT, "parse_int", value.code, as_int(base or integer(10)), fails=reason)
    if base or value.kind not in ("bool", "int", "float"):
        raise misfit("int()", value)
    if value.kind == "float":
        return e.attempt(INT, "truncate", value.code, fails=NOT_AN_INT)
    return e.compute(INT, value.code)


def _float(e: Emitter, value: Value | None = None, /) -> Value:
    if value and value.kind in TEXTS:
        e.headers.add("parse.h")
        return e.attempt(FLOAT, "parse_float", value.code, fails="float() is given no plain number")
    return e.compute(FLOAT, as_float(value or real(0.0)))


def _bool(e: Emitter, value: Value = NONE, /) -> Value:
    return boolean(comparisons.truth(e, value))


def _ord(e: Emitter, value: Value, /) -> Value:
    if value.kind not in TEXTS:
        raise misfit("ord()", value)
    return e.attempt(INT, "ordinal", value.code, fails="ord() is not given one character")


def _abs(e: Emitter, value: Value, /) -> Value:
    return arithmetic.unary(e, "abs", value)


def _divmod(e: Emitter, a: Value, b: Value, /) -> Value:
    return tuple_of([arithmetic.binary(e, symbol, a, b) for symbol in ("//", "%")])


def _list(e: Emitter, value: Value, /) -> Value:
    """Compiled code changes no list, so a copy can be the list itself."""
    if not isinstance(value.type, types.Sequence) or value.type.kind != "list":
        raise misfit("list()", value)
    return value


def _operator(symbol: str, e: Emitter, a: Value, b: Value, /) -> Value:
    return arithmetic.binary(e, symbol, a, b)


def _len(e: Emitter, value: Value, /) -> Value:
    return indexing.length(e, value)


ON_PLAIN_TYPES: dict[object, Callable[..., Value]] = {
    abs: _abs,
    bool: _bool,
    divmod: _divmod,
    float: _float,
    int: _int,
    len: _len,
    list: _list,
    ord: _ord,
    range: _range,
    round: _round,
    **{getattr(operator, name): partial(_operator, symbol) for name, symbol in _OPERATORS.items()},
}
"""These are called once for each member of a union."""

ON_ITERABLES: dict[object, Callable[..., Value]] = {
    enumerate: _enumerate,
    max: partial(_extreme, ">"),
    min: partial(_extreme, "<"),
    sum: _sum,
    zip: _zip,
}
"""These get their arguments as they are, lazy ones included."""
