"""The host's side of kernels/formats/newlines.h: counting a chunk's lines where it is mapped."""

from __future__ import annotations

import numpy as np

from gpmr.devices.memory.native import NativeSpace
from gpmr.model.sources import Bytes

SOURCE = '#include "formats/newlines.h"'
GROUP_BYTES = 2048  # the text that one thread indexes: `Newlines::TILES` tiles
_TILE_BYTES = 64  # one word of bits


class NewlineIndex:
    """The newlines of a chunk of up to `size` bytes, with running counts.

    The counts for the groups of tiles are in host memory, which saves copying them.
    """

    def __init__(self, space: NativeSpace, size: int) -> None:
        self.size = size
        tiles = size // _TILE_BYTES + 1
        self._arrays = space.empty(tiles, np.uint64), space.empty(tiles, np.uint16)
        self._before = space.shared(8 * (size // GROUP_BYTES + 2)).view(np.int64)
        self.words = (*map(space.address, self._arrays), self._before.ctypes.data)

    def accumulate(self, groups: int) -> None:
        """Turn the groups' counts into a prefix sum, once the kernel has ended."""
        np.cumsum(counts := self._before[: groups + 1], out=counts)

    def lines_before(self, text: Bytes, position: int) -> int:
        """Return the number of newlines before a position in the indexed text."""
        group, rest = divmod(position, GROUP_BYTES)
        return int(self._before[group]) + text[position - rest : position].tobytes().count(b"\n")
