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

_BLOCK = 4 << 20


@frozen
class LineAt:
    """A locator of the line that is `below` lines under the one with that byte of a file."""

    path: str
    offset: int
    below: int = 0

    def __call__(self) -> Location:
        before = lines_before(self.path, [self.offset])[self.offset]
        return Location(self.path, 1 + before + self.below)


class RunningCount:
    """Counts the lines before positions in a chunk. Ascending positions take one pass in all."""

    def __init__(self) -> None:
        self._latest = 0, 0

    def before(self, position: int, count: Callable[[int, int], int]) -> int:
        """Return the lines before `position`, where `count(start, stop)` counts a stretch's."""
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
    """Count the newlines before each of some bytes of a file, in one pass."""
    found, start, lines = {}, 0, 0
    for offset in sorted(offsets):
        for at in range(start, offset, _BLOCK):
            block = np.frombuffer(paths.read(path, at, min(_BLOCK, offset - at)), np.uint8)
            lines += int(np.count_nonzero(block == ord("\n")))
        found[offset], start = lines, offset
    return found


def _located_below(first: Locator, lines: int) -> Location:
    where = first()
    return replace(where, line=(where.line or 1) + lines)
