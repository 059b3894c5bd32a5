"""A job's input: lines in which bytes that are not UTF-8 are no error.

mrjob decides line by line, so no encoding is guessed for a file. Compiled code hands such a line
back, and CPython decodes it.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from gpmr.io.fs import paths
from gpmr.io.text.located import LocatedSource
from gpmr.io.text.source import TextSource
from gpmr.io.text.splits import LineChunk, TextSplit
from gpmr.model.sources import Allocate, Sizing, Split

Fallback = tuple[str, str]
"""The encoding and the error handler for a line that is not UTF-8."""

AS_LATIN_1: Fallback = "latin-1", "strict"
AS_ESCAPES: Fallback = "utf-8", "surrogateescape"


class ForgivingText(TextSource):
    """The lines of text files, each decoded by a `fallback` if it is not UTF-8."""

    def __init__(self, given: paths.Paths, encoding: str | None, fallback: Fallback) -> None:
        super().__init__(given, encoding or "utf-8")
        self._fallback = fallback

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        splits, total = super().splits(sizing)
        wrap = partial(_ForgivingSplit, self._fallback)
        return (split.wrapped(wrap) for split in splits), total


class ForgivingLocated(LocatedSource, ForgivingText):
    """The lines of a `ForgivingText` with their files, and without their numbers."""

    _numbered = False

    def projected(self, used: frozenset[int]) -> ForgivingLocated:
        return self


class _ForgivingSplit(TextSplit):
    """A split of lines that loads as a `_ForgivingChunk`."""

    def __init__(self, fallback: Fallback, lines: TextSplit) -> None:
        self.size = lines.size
        self._fallback = fallback
        self._lines = lines

    def paths(self) -> list[str]:
        return self._lines.paths()

    def files(self) -> list[str]:
        return self._lines.files()

    def held_bytes(self) -> int:
        return self._lines.held_bytes()

    def load(self, allocate: Allocate) -> LineChunk:
        return _ForgivingChunk(self._lines.load(allocate), self._fallback)


class _ForgivingChunk(LineChunk):
    """The lines of another chunk, which it stands in for."""

    def __init__(self, lines: LineChunk, fallback: Fallback) -> None:
        vars(self).update(vars(lines))
        self._lines = lines
        self._fallback = fallback

    def __reduce__(self) -> tuple[Any, ...]:
        return _ForgivingChunk, (self._lines, self._fallback)

    def decode(self, raw: Any) -> Any:
        line = raw.removesuffix(b"\r")
        try:
            return line.decode()
        except UnicodeDecodeError:
            return line.decode(*self._fallback)
