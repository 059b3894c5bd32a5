"""HyperLogLog (Flajolet et al., 2007), with the estimator of Ertl (2017). All of it is compiled.

A value's hash chooses one of 2^bits registers, and gives it a rank. A sketch is the greatest rank
in each register. The estimate needs no logarithm, and so is the same on every device.
"""

from __future__ import annotations

import math
from typing import Any

from gpmr.model.data.hash_of_value import hash_of_value

_MIN_BITS = 4
_HASH_BITS = 63
_MAX_RANK = 40  # so that the sum of all registers' terms fits 64 bits
_ERROR_OF_ONE_REGISTER = 1.04
_ALPHA = 0.7213475204444817  # 1 / (2 ln 2)


def bits_for(error: float) -> int:
    """Return the power of two of the registers that give at most this standard error."""
    return max(_MIN_BITS, math.ceil(2 * math.log2(_ERROR_OF_ONE_REGISTER / error)))


def placed(value: Any, bits: int) -> tuple[int, int]:
    """Return a value's register, and its rank: one more than the zeros that lead the other bits."""
    hashed, width = hash_of_value(value), _HASH_BITS - bits
    rest = hashed & ((1 << width) - 1)
    return hashed >> width, min(_MAX_RANK, width + 1 - rest.bit_length())


def terms(rank: int) -> tuple[int, int]:
    """Return what a register adds to the number of those in use, and to the sum of 2^-rank."""
    return (1, 1 << (_MAX_RANK - rank)) if rank else (0, 0)


def estimate(sums: tuple[int, int], bits: int) -> int:
    """Return the number of different values, given the sums of the registers' `terms`."""
    if not sums[0]:
        return 0
    count = 1 << bits
    total = count * _sigma((count - sums[0]) / count) + sums[1] / (1 << _MAX_RANK)
    return int(_ALPHA * count * count / total + 0.5)


def _sigma(share: float) -> float:
    """Return what the registers that are still empty add, on average, given their share."""
    total, weight, before = share, 1.0, -1.0
    while total != before:
        share, before = share * share, total
        total, weight = total + share * weight, 2 * weight
    return total
