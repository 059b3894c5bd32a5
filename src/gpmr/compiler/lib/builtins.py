"""Python's built-in functions on numbers and iterables, and the `operator` module."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from functools import partial

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter, LazyIterable
from gpmr.compiler.core.registry import Overload, Passing, overload, overload_each
from gpmr.compiler.core.values import (
    NONE,
    TEXTS,
    Unsupported,
    Value,
    as_float,
    as_int,
    boolean,
    constant_of,
    integer,
    is_wide,
    misfit,
    not_for_none,
    real,
    static,
    tuple_of,
)
from gpmr.compiler.lib import digest_ints, integers
from gpmr.compiler.lib.str import radix
from gpmr.compiler.ops import arithmetic, arrays, comparisons, indexing, iteration, wide_integers
from gpmr.compiler.prelude import basics, iterables
from gpmr.model import types
from gpmr.model.stored.wide_ints import RANGES, UNSIGNED, WIDE
from gpmr.model.support.frozen import frozen
from gpmr.model.types import FLOAT, INT

NOT_AN_INT = "a float is not finite or needs more than 64 bits"
_FEWEST_HASH_DIGITS = 8
_WORDS = INT, UNSIGNED
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "pow": "**", "and_": "&", "or_": "|", "xor": "^"}

# From Python 3.12 sum() adds back what floats lose to rounding, and from 3.14 what ints do.
_COMPENSATES = sum([1e100, 1.0, -1e100]) == 1
_COMPENSATES_INTS = sum([1e100, 1, -1e100]) == 1
_COMPENSATES_START = sum([1, 1e100, -1e100]) == 1


@overload(range)
def _range(
    e: Emitter, first: Value, second: Value | None = None, step: Value | None = None, /
) -> Value:
    bounds = (first, second) if second else (integer(0), first)
    arguments = map(as_int, (*bounds, step or integer(1)))
    reason = "a range has step zero or is too long"
    return e.attempt(types.Sequence("range", INT), "make_range", *arguments, fails=reason)


def _opened(e: Emitter, *iterables: Value) -> tuple[Value, ...]:
    return tuple(iteration.opened(e, iterable) for iterable in iterables)


@overload(enumerate, Passing.RAW)
def _enumerate(e: Emitter, iterable: Value, start: Value | None = None) -> Value:
    first = e.dispatch(lambda v: Value(INT, as_int(v)), start or integer(0))
    return static(iteration.Enumeration(iteration.opened(e, iterable), first.code))


@overload(zip, Passing.RAW)
def _zip(e: Emitter, first: Value, /, *rest: Value, strict: Value | None = None) -> Value:
    if strict and strict.const is None:
        raise Unsupported("zip() whose `strict` is not written as True or False")
    return static(iteration.Zip(_opened(e, first, *rest), bool(strict and strict.const)))


def _extreme(
    symbol: str,
    e: Emitter,
    first: Value,
    /,
    *rest: Value,
    key: Value = NONE,
    default: Value | None = None,
) -> Value:
    """Translate `max()` if `symbol` is ">", and `min()` if it is "<"."""

    def better(best: Value, item: Value) -> Value:
        if best.type == types.UNBOUND:
            return item
        wins = comparisons.truth(e, comparisons.compare(e, symbol, item, best))
        return e.either(wins, lambda: item, lambda: best)

    def meet(item: Value) -> None:
        best = e.read(name)
        if item.type in _WORDS and best.type == types.join(item.type, types.UNBOUND):
            # Until the first item, its C++ variable holds a number that none loses to. So the loop
            # needs no case for that item, and can be vectorized.
            best = next(member for member in best.parts if member.type == item.type)
        e.assign(name, e.dispatch(better, best, item))

    def result(best: Value) -> Value:
        if best.type != types.UNBOUND:
            return best
        return default or e.hand_back("min() or max() is given nothing", ValueError)

    if rest and default:
        raise Unsupported("min() or max() with several arguments and a default")
    if key.kind != "None":
        items = tuple_of(map(e.materialize, (first, *rest))) if rest else first
        wins = static(comparisons.ORDERS[symbol])
        return e.call(static(iterables.best_by), key, wins, items, *filter(None, [default]))
    if rest:
        for item in rest:
            first = better(e.materialize(first), e.materialize(item))
        return first
    name, first = e.name("best"), iteration.unordered(e, first)
    with e.scope([name]):
        for type_ in _WORDS:
            e.assign(name, Value(type_, integer(RANGES[type_][symbol == "<"]).code))
        e.assign(name, Value(types.UNBOUND))
        iteration.each(e, first, meet)
        e.carry_on()
        outcome = e.dispatch(result, e.read(name))
    return outcome


@overload(sum, Passing.RAW)
def _sum(e: Emitter, iterable: Value, /, start: Value | None = None) -> Value:
    """Translate `sum()`, which compensates for rounding wherever this version of CPython does."""
    name, lost = e.name("total"), e.variable("double", "0")

    def settled(total: Value) -> Value:
        if total.type != FLOAT or not _COMPENSATES:
            return total
        whole = f"{lost} != 0 && is_finite({lost}) ? {total.code} + {lost} : {total.code}"
        return e.compute(FLOAT, whole)

    def add(total: Value, item: Value) -> Value:
        if arrays.is_array(total) or arrays.is_array(item):
            return arithmetic.binary(e, "+", settled(total), item)
        if _COMPENSATES and FLOAT in (total.type, item.type) and any(map(is_wide, (total, item))):
            e.hand_back("sum() mixes floats with integers that may pass 64 bits")  # it would stop
        if total.type == FLOAT:
            counts = _COMPENSATES if item.type == FLOAT else _COMPENSATES_INTS
        else:
            counts = _COMPENSATES_START and item.type == FLOAT and not total.dtype
        if item.dtype:
            total = settled(total)
        elif counts:
            e.emit(f"{lost} += lost_in_sum({as_float(total)}, {as_float(item)});")
        return arithmetic.binary(e, "+", total, item)

    if start and any(types.kind_of(member) in TEXTS for member in types.members_of(start.type)):
        raise Unsupported("sum() that may start from a string", advice="use join()")
    if _COMPENSATES and start and types.BOOL in types.members_of(start.type):
        raise Unsupported("sum() that starts from a bool")  # CPython then does not compensate
    with e.scope([name]):
        e.assign(name, start or integer(0))
        if getattr(type_impls.of(iterable), "keys", None) == INT and (
            not start or start.type == INT
        ):
            iterable = iteration.unordered(e, iterable)
        iteration.each(
            e, iterable, lambda item: e.assign(name, e.dispatch(add, e.read(name), item))
        )
        e.carry_on()
        total = e.dispatch(settled, e.read(name))
    return total


@overload(round)
def _round(e: Emitter, number: Value, ndigits: Value = NONE) -> Value:
    if found := type_impls.call_special(e, "__round__", number, ndigits):
        return found
    if number.dtype and (ndigits.kind != "None" or number.kind == "bool"):
        raise Unsupported(f"round() on {number.type}", advice="convert it with float() first")
    if ndigits.kind == "None":
        if number.kind == "float":
            return e.attempt(INT, "truncate", f"rint({number.code})", fails=NOT_AN_INT)
        return e.compute(INT, as_int(number))
    type_, code = (FLOAT, number.code) if number.kind == "float" else (INT, as_int(number))
    return e.attempt(type_, "round_to", code, as_int(ndigits), fails="round() needs more precision")


def _parse_number(e: Emitter, type_: types.Type, reason: str, *arguments: str) -> Value:
    """Parse text as an int or a float. An `except` takes only text that CPython rejects too."""
    e.headers.add("str/parse.h")
    number, given = e.compute(type_, "{}"), ", ".join(arguments)
    name = "float" if type_ == FLOAT else "int"
    parses = e.variable("bool", f"parse_{name}({given}, {number.code})")
    if e.catches(ValueError):
        e.require(f"{parses} || !never_{name}({given})", reason, ValueError)
    e.require(parses, reason)
    return number


def _parse_int(e: Emitter, text: Value, base: Value) -> Value:
    """Translate `int(text, base)`. Hexadecimal digits are often a digest, and so a wide int."""
    arguments, site = (text.code, as_int(base)), (e.where, int)
    digits = e.flow.size_of(text.code) if base.const == 16 else None
    if digits and 4 * digits in digest_ints.BITS and digits % 2 == 0:
        e.require(f"{text.code}.size", "int() is given no digits")
        digest = radix.decoded(e, text, radix.HEX_DIGITS, ignores_case=True)
        return digest_ints.of(e, digest, "false")
    if (digits or 0) >= _FEWEST_HASH_DIGITS or site in e.sites.wide:
        e.headers.add("integers/parse.h")
        number = _parse_number(e, WIDE, "int() is given more than plain digits", *arguments)
        return e.narrowed(number, integers.type_for(4 * digits)) if digits else number
    reason = "int() is given more than plain digits, or more than 64 bits"
    number = _parse_number(e, INT, reason, *arguments)
    if base.const != 10:
        e.flow.products[number.code] = site
    return number


def _truncated(e: Emitter, value: Value) -> Value:
    """Translate `int()` of a float, as a wide int in the likes of `h < int(share * 2**64)`."""
    if (site := (e.where, int)) in e.sites.wide:
        e.headers.add("integers/floats.h")
        return e.attempt(WIDE, "truncate", value.code, fails="a float is not finite, or is huge")
    number = e.attempt(INT, "truncate", value.code, fails=NOT_AN_INT)
    e.flow.sums[number.code] = site
    return number


@overload(int)
def _int(e: Emitter, value: Value | None = None, /, base: Value | None = None) -> Value:
    value = value or integer(0)
    if value.kind in TEXTS:
        return _parse_int(e, value, base or integer(10))
    if not base and (found := type_impls.call_special(e, "__int__", value)):
        return found
    if base or value.kind not in ("bool", "int", "float"):
        raise not_for_none(misfit("int()", value), value)
    if value.kind == "float":
        return _truncated(e, value)
    return e.compute(INT, value.code)


@overload(float)
def _float(e: Emitter, value: Value | None = None, /) -> Value:
    if value and value.kind in TEXTS:
        return _parse_number(e, FLOAT, "float() is given no plain number", value.code)
    if value and (found := type_impls.call_special(e, "__float__", value)):
        return found
    if value and value.kind == "None":
        raise not_for_none(misfit("float()", value), value)
    return e.compute(FLOAT, as_float(value or real(0.0)))


@overload(bool)
def _bool(e: Emitter, value: Value = NONE, /) -> Value:
    return boolean(comparisons.truth(e, value))


@overload(ord)
def _ord(e: Emitter, value: Value, /) -> Value:
    if value.kind not in TEXTS:
        raise misfit("ord()", value)
    return e.attempt(INT, "ordinal", value.code, fails="ord() is not given one character")


@overload(abs, Passing.RAW)
def _abs(e: Emitter, value: Value, /) -> Value:
    operand = value if arrays.is_array(value) else e.materialize(value)
    return e.dispatch(partial(arithmetic.unary, e, "abs"), operand)


@overload(len, Passing.RAW)
def _len(e: Emitter, value: Value, /) -> Value:
    if isinstance(value.obj, LazyIterable) and (counted := value.obj.length(e)):
        return counted
    operand = value if arrays.is_array(value) else e.materialize(value)
    return e.dispatch(partial(indexing.length, e), operand)


@overload(divmod)
def _divmod(e: Emitter, a: Value, b: Value, /) -> Value:
    return tuple_of([arithmetic.binary(e, symbol, a, b) for symbol in ("//", "%")])


@overload(pow)
def _pow(e: Emitter, base: Value, exp: Value, mod: Value = NONE) -> Value:
    if mod.kind == "None":
        return arithmetic.binary(e, "**", base, exp)
    if not all(map(wide_integers.is_int, (base, exp, mod))):
        raise misfit("pow()", base, exp, mod)
    wide_integers.widen_sources(e, base, is_thorough=wide_integers.is_large(mod))
    return wide_integers.modular_power(e, base, exp, mod)


@overload(map, Passing.RAW)
def _map(e: Emitter, function: Value, first: Value, /, *rest: Value) -> Value:
    return static(iteration.Mapped(function, _opened(e, first, *rest)))


@overload(basics.require, Passing.RAW)
def _need(e: Emitter, condition: Value, /) -> Value:
    reason = "a function of the standard library is given unusual arguments"
    if (holds := comparisons.truth(e, condition)) == "false":
        raise Unsupported("a call with these arguments", topic="call")
    e.require(holds, reason)
    return NONE


@overload(isinstance, Passing.RAW)
def _isinstance(e: Emitter, value: Value, classes: Value, /) -> Value:
    def plain(part: Value) -> Value:
        if (holds := type_impls.is_instance(part, classes)) is None:
            raise misfit("isinstance()", part)
        return boolean(holds)

    answers = {type_impls.is_instance(part, classes) for part in value.parts if value.tests}
    if answers in ({True}, {False}):  # so that only one branch of an `if` is compiled
        return boolean(True in answers)
    return e.dispatch(plain, value)


@overload(type)
def _type(e: Emitter, value: Value, /) -> Value:
    class_ = type_impls.class_of(value)
    if class_ in (None, Iterator) or (value.kind == "tuple" and getattr(value.type, "names", None)):
        raise misfit("type()", value)
    return static(class_)


@frozen
class _ItemGetter:
    """The handler for calls to the result of `operator.itemgetter`."""

    indices: tuple[int | str, ...]

    def __call__(self, e: Emitter, whole: Value, /) -> Value:
        indices = [e.text(at) if isinstance(at, str) else integer(at) for at in self.indices]
        items = [indexing.item(e, whole, index) for index in indices]
        return items[0] if len(items) == 1 else tuple_of(items)


@overload(operator.itemgetter)
def _itemgetter(e: Emitter, first: Value, /, *rest: Value) -> Value:
    indices = tuple(constant_of(index, "an itemgetter's index") for index in (first, *rest))
    if not all(isinstance(index, int | str) for index in indices):
        raise misfit("itemgetter()", first, *rest)
    return static(Overload(_ItemGetter(indices), "itemgetter"))


def _comparison(symbol: str, e: Emitter, a: Value, b: Value, /) -> Value:
    return comparisons.compare(e, symbol, a, b)


def _operator(symbol: str, e: Emitter, a: Value, b: Value, /) -> Value:
    return arithmetic.binary(e, symbol, a, b)


overload(max, Passing.RAW)(partial(_extreme, ">"))
overload(min, Passing.RAW)(partial(_extreme, "<"))
overload(basics.unordered, Passing.RAW)(iteration.unordered)
overload_each({getattr(operator, name): partial(_operator, op) for name, op in _OPERATORS.items()})
overload_each({test: partial(_comparison, op) for op, test in comparisons.ORDERS.items()})
