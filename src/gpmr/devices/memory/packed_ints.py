"""Words that are all small integers, kept in fewer bytes while they are off their device."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from gpmr.model.support.frozen import frozen

_TYPES = [np.iinfo(dtype) for dtype in (np.int8, np.int16, np.int32)]


@frozen
class PackedInts:
    """It passes for the array of words, and a space widens it in copying."""

    numbers: Any
    dtype: ClassVar[np.dtype[Any]] = np.dtype(np.uint64)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def nbytes(self) -> int:
        return 8 * len(self.numbers)

    def __getitem__(self, index: slice) -> PackedInts:
        return PackedInts(self.numbers[index])


def dtype_for(least: int, greatest: int) -> np.dtype[Any] | None:
    return next((t.dtype for t in _TYPES if t.min <= least and greatest <= t.max), None)
