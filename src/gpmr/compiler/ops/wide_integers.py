"""Operators on ints past 64 bits.

Such an int is `UNSIGNED`, which is one word, or `WIDE`. A result gets the cheapest type that its
bounds allow, so a mask, a modulus or a shift leads back to plain ints. A wide int that has passed
128 bits is *lost*: its low bits are still right, but whatever needs the rest hands the record back.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from itertools import product

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import Value, as_int, boolean, integer, is_wide, real
from gpmr.model.stored.wide_ints import RANGES, UNSIGNED, WIDE, covering
from gpmr.model.types import BOOL, FLOAT, INT

Bounds = tuple[int, int]

OPERATORS: dict[str, Callable[[int, int], int]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "**": operator.pow},
    **{"//": operator.floordiv, "%": operator.mod, "<<": operator.lshift, ">>": operator.rshift},
    **{"&": operator.and_, "|": operator.or_, "^": operator.xor},
}
"""The operators that give an int."""
TOO_WIDE = "an integer needs more than 128 bits"
BY_ZERO = "division by zero"
LONGEST_SHIFT = 4096
"""The largest count of `<<` and exponent of `**`. Far past it, CPython runs out of memory."""

_LARGE = 2**31 - 1  # a modulus or mask from here on is taken for that of a hash
_ANY: Bounds = -(2**256), 2**256  # those of an int that may be lost
_SIGNED: Bounds = -(2**127), 2**127 - 1
_MERSENNE_BITS = range(43, 63)  # as `mersenne_modulo` takes


def is_int(value: Value) -> bool:
    """Return whether a value is a bool or an int of Python's, of any size."""
    return value.type == BOOL or value.type in RANGES


def is_large(value: Value) -> bool:
    """Return whether an int is likely to be a hash, or the modulus or mask of one."""
    return value.type == UNSIGNED or abs(value.const or value.hint or 0) >= _LARGE


def widen_sources(e: Emitter, value: Value, *, is_thorough: bool) -> None:
    """Have the operations that may overflow on the way to a value computed in 128 bits."""
    e.sites.widen(e.flow.sites_behind(value.code, is_thorough=is_thorough))


def merged(e: Emitter, value: Value) -> Value:
    """Return a union of ints of several sizes as one wide int, so that it needs no branches."""
    if not (value.tests and all(map(is_int, value.parts)) and any(map(is_wide, value.parts))):
        return value
    lows, highs = zip(*map(_bounds, value.parts), strict=True)
    whole = e.dispatch(lambda member: Value(WIDE, as_wide(e, member)), value)
    e.flow.link(whole.code, *(member.code for member in value.parts))
    return replace(whole, bounds=(min(lows), max(highs)))


def as_wide(e: Emitter, value: Value) -> str:
    """Return C++ for any int as a `WideInt`, which may be lost."""
    e.headers.add("integers/wide.h")
    return value.code if value.type == WIDE else f"wide({_word(value)})"


def exact(e: Emitter, value: Value) -> str:
    """Return C++ for any int as a `WideInt`, after handing the record back if it is lost."""
    if covering(*_bounds(value)) is None:
        e.require(f"!{value.code}.lost", TOO_WIDE)
    return as_wide(e, value)


def magnitude(e: Emitter, value: Value) -> str:
    """Return C++ for an int's absolute value as a `WideInt` that is not lost."""
    return exact(e, unary(e, "abs", value))


def to_float(e: Emitter, value: Value, /) -> Value:
    """Translate `float()` of an int of any size."""
    if value.const is not None and value.const.bit_length() < 1000:
        return real(float(value.const))
    if value.type != WIDE:
        return e.compute(FLOAT, f"(double){value.code}")
    e.headers.add("integers/floats.h")
    return e.compute(FLOAT, f"to_float({exact(e, value)})")


def fitted(e: Emitter, code: str, bounds: Bounds) -> Value:
    """Evaluate a `WideInt` that is known to lie within bounds, as the cheapest type for those."""
    type_ = covering(*bounds)
    if type_ is None:
        return e.compute(WIDE, code)
    if type_ != WIDE:
        code = f"({code}).low"
    elif bounds[0] >= 0:
        code = f"as_unsigned({code})"
    elif _SIGNED[0] <= bounds[0] and bounds[1] <= _SIGNED[1]:
        code = f"as_signed({code})"
    return replace(e.compute(type_, code), bounds=bounds)


def unary(e: Emitter, symbol: str, a: Value) -> Value:
    """Translate `+`, `-`, `~` or `abs` on an int of any size."""
    low, high = _bounds(a)
    if symbol == "+" or (symbol == "abs" and low >= 0):
        return a
    if symbol == "abs":
        return fitted(e, f"absolute({exact(e, a)})", (0, max(-low, min(high, RANGES[WIDE][1]))))
    bounds = (-high, -low) if symbol == "-" else (~high, ~low)
    return fitted(e, symbol + as_wide(e, a), bounds)


def binary(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    """Translate `/` or one of the `OPERATORS` on ints of any size. No exponent may be negative."""
    if symbol in ("<<", ">>", "**"):
        return _by_count(e, symbol, a, e.narrowed(b))
    if symbol in ("/", "//", "%"):
        b = _pinned(b)
        if not b.const:
            e.require(f"!is_zero({as_wide(e, b)})", BY_ZERO, ZeroDivisionError)
        return {"/": _divided, "//": _floor_divided, "%": _remainder}[symbol](e, a, b)
    if symbol == "&":
        return _masked(e, _pinned(a), _pinned(b))
    code = f"{as_wide(e, a)} {symbol} {as_wide(e, b)}"
    if symbol == "*" and WIDE not in (a.type, b.type):
        code = f"product({_word(a)}, {_word(b)})"
    is_bitwise = symbol in ("|", "^")
    return fitted(
        e, code, _bitwise(a, b) if is_bitwise else _corners(symbol, _bounds(a), _bounds(b))
    )


def compare(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    """Translate a comparison of a wide int with any int or a float."""
    if FLOAT in (a.type, b.type):
        e.headers.add("integers/floats.h")
        whole, other = (b, a) if a.type == FLOAT else (a, b)
        gap = f"difference({exact(e, whole)}, {other.code})"
        return e.compute(BOOL, f"{gap} {symbol} 0" if whole is a else f"0 {symbol} {gap}")
    for one, other in (a, b), (b, a):
        widen_sources(e, one, is_thorough=is_large(other))
        if one.const is not None and covering(one.const, one.const) is None:  # such as 2**128
            exact(e, other)
            sign = 1 if (one.const > 0) == (one is a) else -1
            return boolean(f"{sign} {symbol} 0")
    if all(one.type != WIDE and _bounds(one)[0] >= 0 for one in (a, b)):
        return e.compute(BOOL, f"{_word(a)} {symbol} {_word(b)}")
    return e.compute(BOOL, f"{exact(e, a)} {symbol} {exact(e, b)}")


def modular_power(e: Emitter, base: Value, exponent: Value, modulus: Value) -> Value:
    """Translate `pow(base, exponent, modulus)`."""
    e.headers.add("integers/division.h")
    e.require(f"!is_zero({as_wide(e, modulus)})", "pow() is given a modulus of 0", ValueError)
    e.require(f"!{exact(e, exponent)}.negative", "pow() is asked for a modular inverse")
    e.require(f"!{magnitude(e, modulus)}.high", "a modulus of pow() needs more than 64 bits")
    arguments = ", ".join(exact(e, one) for one in (base, exponent, modulus))
    return fitted(e, f"modular_power({arguments})", _remainders(modulus))


def _bounds(value: Value) -> Bounds:
    """Return the least and the greatest that an int can be."""
    if value.const is not None:
        return value.const, value.const
    ranges = {BOOL: (0, 1), INT: RANGES[INT], UNSIGNED: RANGES[UNSIGNED]}
    return value.bounds or ranges.get(value.type, _ANY)  # type: ignore[arg-type]


def _exact_bounds(value: Value) -> Bounds:
    """Return the bounds of an int that has been found not to be lost."""
    return _bounds(value) if covering(*_bounds(value)) else RANGES[WIDE]


def _word(value: Value) -> str:
    """Return C++ for an int of one word: a u64 if it cannot be negative, and otherwise an i64."""
    return f"({'u64' if _bounds(value)[0] >= 0 else 'i64'}){value.code}"


def _pinned(value: Value) -> Value:
    """Return a large modulus or mask from side data as a constant, since it will not change."""
    is_fixed = value.known and value.hint is not None and abs(value.hint) >= _LARGE
    return integer(value.known()) if value.known and is_fixed else value


def _corners(symbol: str, a: Bounds, b: Bounds) -> Bounds:
    """Return the bounds of a result that is monotonic in each operand."""
    results = [OPERATORS[symbol](x, y) for x, y in product(a, b)]
    return min(results), max(results)


def _bitwise(a: Value, b: Value) -> Bounds:
    """Return bounds for any bitwise operator."""
    ends = *_bounds(a), *_bounds(b)
    limit = 1 << max(end if end >= 0 else ~end for end in ends).bit_length()
    return -limit if min(ends) < 0 else 0, limit - 1


def _remainders(modulus: Value) -> Bounds:
    low, high = _exact_bounds(modulus)
    return min(low + 1, 0), max(high - 1, 0)


def _power_of_two(value: Value) -> int | None:
    """Return the exponent of a constant that is a power of two, or else None."""
    number = value.const or 0
    return number.bit_length() - 1 if number > 0 and number.bit_count() == 1 else None


def _masked(e: Emitter, a: Value, b: Value) -> Value:
    masks = [high for low, high in (_bounds(a), _bounds(b)) if low >= 0]
    bounds = (0, min(masks)) if masks else _bitwise(a, b)
    result = fitted(e, f"{as_wide(e, a)} & {as_wide(e, b)}", bounds)
    has_small_mask = any(one.type == INT and one.const is None for one in (a, b))
    return e.narrowed(result) if has_small_mask and result.type == WIDE else result


def _by_count(e: Emitter, symbol: str, a: Value, count: Value) -> Value:
    """Translate a shift or a power."""
    times, most = as_int(count), RANGES[INT][1] if symbol == ">>" else LONGEST_SHIFT
    if count.const is None or not 0 <= count.const <= most:
        e.require(f"(u64){times} <= {most}", "a shift count or an exponent is negative or huge")
    if symbol == "**":
        return e.compute(WIDE, f"power({as_wide(e, a)}, {times})")
    least, greatest = (min(max(end, 0), 256) for end in _bounds(count))
    whole, bounds = (
        (as_wide(e, a), _bounds(a)) if symbol == "<<" else (exact(e, a), _exact_bounds(a))
    )
    return fitted(e, f"{whole} {symbol} {times}", _corners(symbol, bounds, (least, greatest)))


def _divided(e: Emitter, a: Value, b: Value) -> Value:
    if (bits := _power_of_two(b)) is not None and bits < 1000:
        return e.compute(FLOAT, f"{to_float(e, a).code} * {real(2.0**-bits).code}")
    e.headers.add("integers/floats.h")
    return e.attempt(FLOAT, "divide", as_wide(e, a), as_wide(e, b), fails=TOO_WIDE)


def _floor_divided(e: Emitter, a: Value, b: Value) -> Value:
    if (bits := _power_of_two(b)) is not None:
        return _by_count(e, ">>", a, integer(bits))
    (low, high), (least, greatest) = _exact_bounds(a), _exact_bounds(b)
    if least >= 0:
        bounds = _corners("//", (low, high), (max(least, 1), max(greatest, 1)))
    else:
        bounds = min(low, -high), max(high, -low)
    return fitted(e, _long_division(e, a, b, "quotient"), bounds)


def _remainder(e: Emitter, a: Value, b: Value) -> Value:
    if (bits := _power_of_two(b)) is not None:
        return _masked(e, a, integer(2**bits - 1))
    if b.type == WIDE:
        return fitted(e, _long_division(e, a, b, "remainder"), _remainders(b))
    e.headers.add("integers/division.h")
    modulus, start = b.const or 0, None
    if modulus.bit_length() in _MERSENNE_BITS and _power_of_two(integer(modulus + 1)):
        code = f"mersenne_modulo<{modulus.bit_length()}>({exact(e, a)})"
    else:
        if modulus >= _LARGE and a.type == WIDE:
            shift = 64 - modulus.bit_length()
            start = f"{{{modulus}ULL, {(2**128 - 1) // (modulus << shift) - 2**64}ULL, {shift}}}"
        dividend = a.code if a.type == UNSIGNED else exact(e, a)
        divisor = b.code if b.type == UNSIGNED else as_int(b)
        code = f"modulo({dividend}, {divisor}, {e.variable('Divisor', start)})"
    return fitted(e, f"wide({code})", _remainders(b))


def _long_division(e: Emitter, a: Value, b: Value, part: str) -> str:
    """Return C++ for the "quotient" or the "remainder" of any two ints."""
    e.headers.add("integers/division.h")
    return exact(e, e.compute(WIDE, f"divide_with_remainder({exact(e, a)}, {exact(e, b)}).{part}"))
