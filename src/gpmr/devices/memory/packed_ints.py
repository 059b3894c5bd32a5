"""Words that are all small integers, stored in fewer bytes while they are off their device."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from gpmr.model.support.frozen import frozen

_TYPES = [np.iinfo(dtype) for dtype in (np.int8, np.int16, np.int32)]


@frozen
class PackedInts:
    """A stand-in for an array of words, which a memory space widens as it copies it."""

    numbers: Any
    """The narrow integers, as an array or `OnDisk`."""
    dtype: ClassVar[np.dtype[Any]] = np.dtype(np.uint64)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def nbytes(self) -> int:
        return 8 * len(self.numbers)

    def __getitem__(self, index: slice) -> PackedInts:
        return PackedInts(self.numbers[index])


def dtype_for(least: int, greatest: int) -> np.dtype[Any] | None:
    """Return the narrowest signed dtype of up to 32 bits that holds this range, or None."""
    return next((t.dtype for t in _TYPES if t.min <= least and greatest <= t.max), None)
