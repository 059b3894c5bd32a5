"""Sums of floats without rounding, as fixed-point numbers with a place for every bit of a double.

A sum is an `int64` array whose last axis is an `ExactSum` of kernels/floats/exact_sum.h: signed
digits of 64 bits, and then a word for the infinities. Any other axes are those of the arrays that
were added. compiler/lib/exact_sums.py has the compiled forms, which may reuse the memory of the sum
that they add to.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

Sums = NDArray[np.int64]

_DIGITS, _POINT = 34, 17
WORDS = _DIGITS + 1
"""The length of a sum's last axis."""
_FRACTION_BITS = 64 * _POINT
_NOT_FINITE = 0.0, math.inf, -math.inf, math.nan  # by the word for the infinities
# Adding this makes each signed digit an unsigned one, which differs from it in its top bit.
_BIAS = sum(1 << 64 * digit + 63 for digit in range(_DIGITS))


def is_float(number: Any) -> bool:
    """Return whether this is a float or an array of them, and so needs such a sum."""
    if isinstance(number, np.ndarray):
        has_objects = number.dtype == object and not all(isinstance(n, int) for n in number.flat)
        return has_objects or number.dtype.kind == "f"
    if isinstance(number, complex | np.complexfloating):
        raise TypeError("an exact sum takes real numbers, not complex")
    return isinstance(number, float | np.floating)


def of_floats(numbers: Iterable[float]) -> Sums:
    """Return the sum of some floats."""
    units = infinities = 0
    for number in numbers:
        try:
            numerator, denominator = number.as_integer_ratio()
            units += numerator << _FRACTION_BITS + 1 - denominator.bit_length()
        except (OverflowError, ValueError):
            infinities |= (not number < 0) | (not number > 0) << 1
    return _packed(units, infinities)


def with_float(total: Sums | None, number: Any) -> Any:
    """Return a sum, or None for no sum, with a float or an array of them added."""
    if isinstance(number, np.ndarray):
        return merged(total, _of_each(number.astype(np.float64)))
    return merged(total, of_floats([float(number)]))


def merged(a: Sums | None, b: Sums | None) -> Any:
    """Return the sum of two sums, either of which may be None."""
    if a is None or b is None:
        return b if a is None else a
    if a.ndim == b.ndim == 1:
        (units, infinities), (more, others) = _unpacked(a), _unpacked(b)
        return _packed(units + more, infinities | others)
    if a.ndim > 1 < b.ndim:
        np.broadcast_shapes(a.shape[:-1], b.shape[:-1])  # whose error has the user's own shapes
    total = a | b
    digits, amounts = a[..., :-1], b[..., :-1]
    while True:
        before, digits = digits, digits + amounts
        carries = np.where((before ^ digits) & (amounts ^ digits) < 0, np.sign(amounts), 0)
        if not carries.any():
            total[..., :-1] = digits
            return total
        amounts = np.roll(carries, 1, axis=-1)  # the last digit has no carry


def rounded(total: Sums, rest: Any = None) -> Any:
    """Return the float, or the array, that is nearest to a sum plus the `rest`, which is exact."""
    if rest is None and total.ndim > 1:
        return _nearest_to_each(total.reshape(-1, WORDS)).reshape(total.shape[:-1])
    if total.ndim > 1 or isinstance(rest, np.ndarray):
        shape = np.broadcast_shapes(total.shape[:-1], np.shape(rest))
        sums = np.broadcast_to(total, (*shape, WORDS)).reshape(-1, WORDS)
        rests = np.broadcast_to(rest, shape).ravel().tolist()
        return np.array(list(map(rounded, sums, rests))).reshape(shape)
    if not isinstance(rest, int | Fraction | None):
        raise TypeError(f"a float cannot be added to a {type(rest).__name__}")
    units, infinities = _unpacked(total)
    if infinities:
        return _NOT_FINITE[infinities]
    numerator, denominator = (rest or 0).as_integer_ratio()
    numerator = (numerator << _FRACTION_BITS) + units * denominator
    try:
        return numerator / (denominator << _FRACTION_BITS)
    except OverflowError:
        return math.inf if numerator > 0 else -math.inf


def _packed(units: int, infinities: int) -> Sums:
    words = (units + _BIAS) ^ _BIAS | infinities << 64 * _DIGITS
    return np.frombuffer(words.to_bytes(8 * WORDS, "little"), np.int64)


def _unpacked(total: Sums) -> tuple[int, int]:
    data = total.tobytes()
    return (int.from_bytes(data[:-8], "little") ^ _BIAS) - _BIAS, data[-8]


def _of_each(numbers: NDArray[np.float64]) -> Sums:
    """Return each float as a sum of its own, as `exact_term` in the header does."""
    flat, sums = numbers.ravel(), np.zeros((numbers.size, WORDS), np.int64)
    is_finite = np.isfinite(flat)
    sums[:, -1] = np.where(is_finite, 0, ~(flat < 0) + 2 * ~(flat > 0))
    bits = np.where(is_finite, flat, 0).view(np.int64)
    is_normal = np.minimum(exponents := bits >> 52 & 0x7FF, 1)
    mantissas = (bits & (1 << 52) - 1 | is_normal << 52) * (bits >> 63 | 1)
    digits, shifts = np.divmod(exponents - is_normal + _FRACTION_BITS - 1074, 64)
    rows, low = np.arange(len(flat)), mantissas << shifts
    sums[rows, digits], sums[rows, digits + 1] = low, (mantissas >> 1 >> 63 - shifts) + (low < 0)
    return sums.reshape(*numbers.shape, WORDS)


def _nearest_to_each(sums: Sums) -> NDArray[np.float64]:
    """Round each row from its two leading digits and the sign of the rest, as the header does."""
    rows, is_used = np.arange(len(sums)), sums[:, :-1] != 0

    def last_used() -> Any:
        return _DIGITS - 1 - is_used[:, ::-1].argmax(axis=1)

    top = last_used()
    high, low = sums[rows, top].astype(object), np.where(top, sums[rows, top - 1], 0).astype(object)
    is_used[rows, top] = is_used[rows, top - 1] = False
    rest = np.sign(sums[rows, below := last_used()]) * is_used[rows, below]
    quarters = (high << 66) + (low << 2) + rest.astype(object)
    with np.errstate(over="ignore"):
        nearest = np.ldexp(quarters.astype(np.float64), 64 * (top - 1 - _POINT) - 2)
    return np.where(sums[:, -1], np.take(_NOT_FINITE, sums[:, -1]), nearest)
