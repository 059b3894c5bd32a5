"""The state of `Variance`. Its functions are compiled like any user's helper.

For floats and 64-bit integers it is an array of four: the count, the mean less an origin, the sum
of squared deviations, and that origin, which is one of the values. Measuring from a value keeps the
digits in which large numbers differ. Any other number has exact `Sums`, which only CPython handles.
"""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

_LOW_BITS = (1 << 11) - 1  # without them, a float holds any 64-bit integer


@dataclass(slots=True)
class Sums:
    """The count of some numbers, and the exact sums of them and of their squares."""

    count: int
    total: Fraction
    squares: Fraction

    @staticmethod
    def of(moments: Any) -> Sums:
        """Return the exact sums that a state of floats stands for."""
        count, offset, deviations, origin = map(Fraction, (*moments[:3], float(_origin(moments))))
        mean = origin + offset
        return Sums(int(count), count * mean, deviations + count * mean**2)

    def __add__(self, other: Sums) -> Sums:
        return Sums(
            self.count + other.count, self.total + other.total, self.squares + other.squares
        )

    def deviations(self) -> Fraction:
        """Return the sum of squared deviations from the mean."""
        return self.squares - self.total**2 / self.count

    def rounded(self) -> Any:
        """Return the nearest state of floats."""
        mean = self.total / self.count
        offset = mean - Fraction(origin := float(mean))
        return np.array([self.count, offset, self.deviations(), origin], np.float64)


def lifted(number: Any) -> Any:
    """Return the state of one widened number or array."""
    if number is None:
        return None
    if is_exact(number):
        return Sums(1, Fraction(number), Fraction(number) ** 2)
    x = np.float64(number)
    if is_whole(number):
        low = number & _LOW_BITS
        return np.array([np.ones_like(x), np.float64(number - low) - x + low, np.zeros_like(x), x])
    return np.array([np.ones_like(x), x - x, np.zeros_like(x), x])  # NaN for an infinity


def pooled(a: Any, b: Any) -> Any:
    """Merge two states by Chan, Golub and LeVeque's update, which subtracts no large sums."""
    if a is None or b is None:
        return b if a is None else a
    if is_exact(a) or is_exact(b):
        return _pooled_exactly(a, b)
    count, gap = a[0] + b[0], _origin(b) - _origin(a) + b[1] - a[1]
    step = gap * (b[0] / count)
    return np.array([count, a[1] + step, a[2] + b[2] + gap * step * a[0], _origin(a)])


def variance(moments: Any) -> Any:
    """Return the sample variance that a state stands for, or None if it has under two values."""
    if is_exact(moments):
        return float(moments.deviations() / (moments.count - 1)) if moments.count > 1 else None
    if moments is None or np.max(moments[0]) < 2:
        return None
    return moments[2] / (moments[0] - 1)


def is_exact(obj: Any) -> bool:
    """Return whether it is `Sums`, or a number that needs them. Compiled code has neither."""
    if isinstance(obj, int):
        return obj.bit_length() > 64
    return obj.is_finite() if isinstance(obj, Decimal) else type(obj) in (Fraction, Sums)


def is_whole(number: Any) -> bool:
    """Return whether a widened number is an integer, or an array of them."""
    return number.dtype.kind != "f" if isinstance(number, np.ndarray) else isinstance(number, int)


def _origin(moments: Any) -> Any:
    """Return a state's origin. One from an older checkpoint has none, and is measured from 0."""
    return moments[3] if len(moments) > 3 else np.zeros_like(moments[0])


def _pooled_exactly(a: Any, b: Any) -> Any:
    """Merge states of which one is `Sums`: exactly, unless the other is a vector or not finite."""
    arrays = [state for state in (a, b) if not is_exact(state)]
    if all(state.ndim == 1 and np.isfinite(state).all() for state in arrays):
        return (a if is_exact(a) else Sums.of(a)) + (b if is_exact(b) else Sums.of(b))
    return pooled(*(state.rounded() if is_exact(state) else state for state in (a, b)))
