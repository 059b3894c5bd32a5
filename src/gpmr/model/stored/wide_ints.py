"""The types of ints past 64 bits, which exist within a compiled function and in its side data.

No row has these types. A key or value is narrowed to 64 bits or its record is handed back, except
that an `UNSIGNED` value is pickled.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpmr.model.types import INT, Scalar, StoredScalar

_WORD = 2**64 - 1


class _UnsignedType(StoredScalar):
    """An int from 0 to 2**64 - 1, as one word."""

    python_class = int
    is_key = False

    def to_words(self, objects: list[Any]) -> Any:
        return np.array(objects, np.uint64).view(np.int64)

    def from_words(self, words: list[Any]) -> list[Any]:
        return list(words[0].view(np.uint64).tolist())

    @property
    def can_hash(self) -> bool:
        return True

    def hashes(self, words: list[Any]) -> Any:
        return np.array(list(map(_hash, self.from_words(words))), np.uint64).view(np.int64)


class _WideType(_UnsignedType):
    """An int of up to 128 bits besides its sign, as the `WideInt` of kernels/runtime/numbers.h."""

    words = 3

    def to_words(self, objects: list[Any]) -> Any:
        return super().to_words([(n & _WORD, n >> 64 & _WORD, n < 0) for n in objects])

    def from_words(self, words: list[Any]) -> list[Any]:
        columns = (column.view(np.uint64).tolist() for column in words)
        return [
            low + (high << 64) - (sign << 128) for low, high, sign in zip(*columns, strict=True)
        ]


# The methods that they lack are for keys and cells.
UNSIGNED = _UnsignedType("unsigned int")  # type: ignore[abstract]
WIDE = _WideType("wide int")  # type: ignore[abstract]

RANGES: dict[Scalar, tuple[int, int]] = {
    INT: (-(2**63), 2**63 - 1),
    UNSIGNED: (0, _WORD),
    WIDE: (-(2**128), 2**128 - 1),
}
"""The least and the greatest value of each type of int, from the cheapest type on."""


def covering(least: int, greatest: int) -> Scalar | None:
    """Return the cheapest type for the ints between two bounds, or None if none holds them."""
    fitting = (type_ for type_, (low, high) in RANGES.items() if low <= least and greatest <= high)
    return next(fitting, None)


def _hash(number: int) -> int:
    """Return what `hash_of` in kernels/integers/hashing.h does."""
    if covering(number, number) is INT:
        return number & _WORD
    if float(number) == number:
        return int(np.float64(number).view(np.uint64))
    return (number + (number >> 64) * 0x9E3779B97F4A7C15) & _WORD
