"""The numbers that `gpmr stats` prints: rounded as decimals, with ties toward +infinity."""

from __future__ import annotations

import math
from decimal import Decimal
from typing import Any

Exact = tuple[int, int] | float
"""A numerator and a denominator, which are far quicker than a Fraction; or infinity or NaN."""

_MAX_DECIMALS = 17  # if the data has more, its floats are shown as Python writes them


def rounded_rows(pairs: list[tuple[str, Any]], decimals: int | None) -> list[tuple[str, ...]]:
    """Return the name, minimum, mean and maximum as text for each pair that `stats` gives.

    By default there are as many decimals as any minimum or maximum has, and at least one.
    """
    extremes = {number for _, (low, _, high, _) in pairs for number in (low, high)}
    written = max([1, *map(_decimals, extremes)])
    shown = written if decimals is None else decimals
    if decimals is None and written > _MAX_DECIMALS:
        return [(name, *map(str, numbers[:3])) for name, numbers in pairs]
    texts = {number: _format(_as_written(number), shown) for number in extremes}
    return [
        (name, texts[low], _format(_mean(low, mean, high, count, written), shown), texts[high])
        for name, (low, mean, high, count) in pairs
    ]


def _decimals(number: float) -> int:
    exponent = Decimal(repr(number)).as_tuple().exponent
    return -exponent if isinstance(exponent, int) else 0


def _as_written(number: float) -> Exact:
    """Return the value of a float's shortest decimal form, so that 0.1 is exactly a tenth."""
    return Decimal(repr(number)).as_integer_ratio() if math.isfinite(number) else number


def _mean(low: float, mean: float, high: float, count: int, decimals: int) -> Exact:
    """Return the exact mean of numbers with that many decimals, where the float mean shows it.

    Such numbers add up to a multiple of the last decimal. If the float sum is within its rounding
    error of such a multiple, that multiple is the exact sum, and ties are rounded correctly.
    """
    if not math.isfinite(mean):
        return mean
    (numerator, denominator), scale = mean.as_integer_ratio(), 10**decimals
    units = _rounded(numerator * count * scale, denominator)
    miss = abs(numerator * count * scale - units * denominator) / (denominator * scale)
    error = max(abs(low), abs(high)) * 2**-52 * count * (count + 2)
    return (units, scale * count) if miss <= error else _as_written(mean)


def _format(number: Exact, decimals: int) -> str:
    if not isinstance(number, tuple):
        return str(number)
    units = _rounded(number[0] * 10**decimals, number[1])
    return f"{Decimal(f'{units}e-{decimals}'):f}"


def _rounded(numerator: int, denominator: int) -> int:
    """Return the integer nearest to a fraction, with ties toward +infinity."""
    return (2 * numerator + denominator) // (2 * denominator)
