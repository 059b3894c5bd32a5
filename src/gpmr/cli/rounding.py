"""The numbers that `gpmr stats` prints: rounded as decimals, with ties toward +infinity."""

from __future__ import annotations

import math
from decimal import Decimal
from fractions import Fraction
from typing import Any

from gpmr.io.sheets import Numeral

_MOST_DECIMALS = 17


def rows(pairs: list[tuple[str, Any]], decimals: int | None) -> list[tuple[Any, ...]]:
    """By default there are as many decimals as any minimum or maximum has, and at least one."""
    extremes = {number for _, (least, _, most, _) in pairs for number in (least, most)}
    written = max([1, *map(_decimals, extremes)])
    shown = written if decimals is None else decimals
    if decimals is None and written > _MOST_DECIMALS:
        return [(name, *map(Numeral, numbers[:3])) for name, numbers in pairs]
    texts = {number: _format(_as_written(number), shown) for number in extremes}
    return [
        (name, texts[least], _format(_mean(least, mean, most, count, written), shown), texts[most])
        for name, (least, mean, most, count) in pairs
    ]


def _decimals(number: float) -> int:
    exponent = Decimal(repr(number)).as_tuple().exponent
    return -exponent if isinstance(exponent, int) else 0


def _as_written(number: float) -> Fraction | float:
    return Fraction(repr(number)) if math.isfinite(number) else number


def _mean(least: float, mean: float, most: float, count: int, decimals: int) -> Fraction | float:
    """Numbers with that many decimals add up to a multiple of the last one. Where the float sum is
    within its rounding error of such a multiple, that is the exact sum, and ties come out right."""
    if not math.isfinite(mean):
        return mean
    unit, total = Fraction(1, 10**decimals), Fraction(mean) * count
    nearest = round(total / unit) * unit
    error = max(abs(least), abs(most)) * 2**-52 * count * (count + 2)
    return nearest / count if abs(total - nearest) <= error else _as_written(mean)


def _format(number: Fraction | float, decimals: int) -> str:
    if isinstance(number, float):
        return Numeral(number)
    units = math.floor(number * 10**decimals + Fraction(1, 2))
    return Numeral(f"{Decimal(f'{units}e-{decimals}'):f}")
