"""Splits of UTF-8 text. A line belongs to the split in which it starts."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gpmr.io.paths import read_into
from gpmr.model.errors import InputError
from gpmr.model.sources import Allocate, Bytes, Chunk, Location, Split

LONGEST_LINE = 512 << 20
_FIRST_GUESS = 16 << 10
_NEWLINE, _RETURN = b"\n\r"
_NEWLINE_PATTERN = re.compile(b"\n")


class LineChunk(Chunk):
    """Text from one or more files. Each of `origins` locates an offset past its `starts`."""

    def __init__(
        self,
        data: Bytes,
        starts: list[int],
        origins: list[Callable[[int], Location]],
        place: tuple[str, int],
    ) -> None:
        self._place = place
        self._data = data
        self._starts = starts
        self._origins = origins

    def packed(self) -> tuple[Bytes, int]:
        return self._data, len(self._data)

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        if positions is not None:
            yield from ((end, self._line_ending_at(end)) for end in positions)
            return
        end = -1
        for line in self._data.tobytes().split(b"\n")[:-1]:
            end += len(line) + 1
            yield end, line

    def _line_ending_at(self, end: int) -> bytes:
        reach = 256
        while True:
            _, newline, line = self._data[max(0, end - reach) : end].tobytes().rpartition(b"\n")
            if newline or reach >= end:
                return line
            reach *= 8

    def decode(self, raw: Any) -> Any:
        return raw.removesuffix(b"\r").decode()

    def origin(self) -> tuple[str | None, int]:
        return self._place

    def locator(self, position: int) -> Callable[[], Location]:
        piece = bisect_right(self._starts, position) - 1
        return partial(self._origins[piece], position - self._starts[piece])


@dataclass(frozen=True)
class TextFile:
    """`first` is where its text begins, past any byte order mark."""

    path: str
    first: int
    size: int

    def locate(self, start: int, offset: int) -> Location:
        line, left = 1, min(start + offset, self.size)
        with open(self.path, "rb") as stream:
            while block := stream.read(min(left, 1 << 22)):
                line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == _NEWLINE))
                left -= len(block)
        return Location(self.path, line)


@dataclass(frozen=True)
class Piece:
    file: TextFile
    start: int
    stop: int


class FileSplit(Split):
    """Part of a large file, or several small ones: only the first piece can start within its file,
    and only the last can stop within it.

    Each system call gives up the interpreter lock, which is slow to get back among many lanes. So
    a piece is read in one go, with the byte before it and a guess at the rest of its last line.
    """

    def __init__(self, pieces: list[Piece]) -> None:
        self._pieces = pieces
        self.size = sum(piece.stop - piece.start for piece in pieces)

    def load(self, allocate: Allocate) -> Chunk:
        last, extra = self._pieces[-1], min(_FIRST_GUESS, LONGEST_LINE)
        while (chunk := self._read(allocate, min(extra, last.file.size - last.stop))) is None:
            if extra >= LONGEST_LINE:
                raise too_long(last.file.locate(last.stop, -1))
            extra = min(16 * extra, LONGEST_LINE)
        return chunk

    def _read(self, allocate: Allocate, extra: int) -> Chunk | None:
        """None if the last line ends more than `extra` bytes past the split."""
        buffer = allocate(1 + self.size + 2 * len(self._pieces) + extra)
        starts: list[int] = []
        origins: list[Callable[[int], Location]] = []
        skipped = filled = 0
        for piece in self._pieces:
            file = piece.file
            start = piece.start - (piece.start > file.first)
            stop = min(piece.stop + extra, file.size)
            read_into(file.path, start, buffer[filled : filled + stop - start])
            last_byte = filled + piece.stop - start - 1
            if start < piece.start:
                skipped = _after_newline(buffer, 0, last_byte)
            starts.append(filled - skipped)
            origins.append(partial(file.locate, start))
            if start < piece.start and not skipped:  # no line starts in this piece
                continue
            if end := _after_newline(buffer, last_byte, filled + stop - start):
                filled = end
            elif stop == file.size:
                filled = _end_line(buffer, filled + stop - start)
            else:
                return None
        first = self._pieces[0]
        place = first.file.path, first.start + max(0, skipped - 1)
        return LineChunk(buffer[skipped:filled], starts, origins, place)


class StreamSplit(Split):
    """Whole lines that were read in order, from a pipe or through a decoder."""

    def __init__(self, path: str, first_line: int, offset: int, text: bytes, size: int) -> None:
        self._offset = offset
        self._path = path
        self._first_line = first_line
        self._text = text
        self.size = size

    def load(self, allocate: Allocate) -> Chunk:
        buffer = allocate(len(self._text) + 2)
        buffer[: len(self._text)] = np.frombuffer(self._text, np.uint8)
        data = buffer[: _end_line(buffer, len(self._text))]
        return LineChunk(data, [0], [self._locate], (self._path, self._offset))

    def _locate(self, offset: int) -> Location:
        return Location(self._path, self._first_line + self._text.count(b"\n", 0, offset))


def too_long(where: Location) -> InputError:
    return InputError(f"{where}: the line is longer than the limit of {LONGEST_LINE >> 20} MiB")


def _after_newline(buffer: Bytes, start: int, stop: int) -> int:
    """0 if there is none."""
    match = _NEWLINE_PATTERN.search(buffer.data, start, stop)
    return match.end() if match else 0


def _end_line(buffer: Bytes, size: int) -> int:
    """Ends a last line that has no newline. A return at its end is text, and must survive."""
    if buffer[size - 1] == _NEWLINE:
        return size
    ending = (_RETURN, _NEWLINE) if buffer[size - 1] == _RETURN else (_NEWLINE,)
    buffer[size : size + len(ending)] = ending
    return size + len(ending)
