"""Finding the line numbers of records, which is put off because it may mean reading a file."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from gpmr.io.fs import paths
from gpmr.model.sources import Location
from gpmr.model.support.frozen import frozen

Locator = Callable[[], Location]
"""A picklable function that finds a record's location when it is called."""

# The size of each read while a file's lines are counted.
_SCAN_BYTES = 4 << 20


@frozen
class LineAt:
    """A locator of the line that is `below` lines under the one with byte `offset` of a file."""

    path: str
    offset: int
    below: int = 0

    def __call__(self) -> Location:
        before = lines_before(self.path, [self.offset])[self.offset]
        return Location(self.path, 1 + before + self.below)


class RunningCount:
    """A count of the lines before positions in a chunk, in one pass if the positions ascend."""

    def __init__(self) -> None:
        self._latest = 0, 0

    def before(self, position: int, count: Callable[[int, int], int]) -> int:
        """Return the lines before `position`. `count(start, stop)` counts those of a range."""
        latest = self._latest
        start, lines = latest if latest[0] <= position else (0, 0)
        if position > start:
            lines += count(start, position)
            self._latest = position, lines
        return lines


def below(first: Locator, lines: int) -> Locator:
    """Return a locator of the line that is so many lines under `first`."""
    if isinstance(first, LineAt):
        return replace(first, below=first.below + lines)
    return partial(_located_below, first, lines)


def lines_before(path: str, offsets: Iterable[int]) -> dict[int, int]:
    """Return the number of newlines before each of the file's `offsets`, reading it once."""
    found, start, lines = {}, 0, 0
    for offset in sorted(offsets):
        for at in range(start, offset, _SCAN_BYTES):
            block = np.frombuffer(paths.read(path, at, min(_SCAN_BYTES, offset - at)), np.uint8)
            lines += int(np.count_nonzero(block == ord("\n")))
        found[offset], start = lines, offset
    return found


def _located_below(first: Locator, lines: int) -> Location:
    where = first()
    return replace(where, line=(where.line or 1) + lines)
