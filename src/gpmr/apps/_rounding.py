"""The numbers that `gpmr stats` prints: rounded as decimals, with ties toward +infinity."""

from __future__ import annotations

import math
from decimal import Decimal
from typing import Any

Exact = tuple[int, int] | float
"""A numerator and a denominator, which are far quicker than a Fraction; or infinity or NaN."""

_MOST_DECIMALS = 17


def rounded_rows(pairs: list[tuple[str, Any]], decimals: int | None) -> list[tuple[str, ...]]:
    """By default there are as many decimals as any minimum or maximum has, and at least one."""
    extremes = {number for _, (least, _, most, _) in pairs for number in (least, most)}
    written = max([1, *map(_decimals, extremes)])
    shown = written if decimals is None else decimals
    if decimals is None and written > _MOST_DECIMALS:
        return [(name, *map(str, numbers[:3])) for name, numbers in pairs]
    texts = {number: _format(_as_written(number), shown) for number in extremes}
    return [
        (name, texts[least], _format(_mean(least, mean, most, count, written), shown), texts[most])
        for name, (least, mean, most, count) in pairs
    ]


def _decimals(number: float) -> int:
    exponent = Decimal(repr(number)).as_tuple().exponent
    return -exponent if isinstance(exponent, int) else 0


def _as_written(number: float) -> Exact:
    return Decimal(repr(number)).as_integer_ratio() if math.isfinite(number) else number


def _mean(least: float, mean: float, most: float, count: int, decimals: int) -> Exact:
    """Numbers with that many decimals add up to a multiple of the last one. Where the float sum is
    within its rounding error of such a multiple, that is the exact sum, and ties come out right."""
    if not math.isfinite(mean):
        return mean
    (above, below), scale = mean.as_integer_ratio(), 10**decimals
    units = _rounded(above * count * scale, below)
    miss = abs(above * count * scale - units * below) / (below * scale)
    error = max(abs(least), abs(most)) * 2**-52 * count * (count + 2)
    return (units, scale * count) if miss <= error else _as_written(mean)


def _format(number: Exact, decimals: int) -> str:
    if not isinstance(number, tuple):
        return str(number)
    units = _rounded(number[0] * 10**decimals, number[1])
    return f"{Decimal(f'{units}e-{decimals}'):f}"


def _rounded(above: int, below: int) -> int:
    return (2 * above + below) // (2 * below)
