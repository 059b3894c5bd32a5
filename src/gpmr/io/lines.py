"""Splits of UTF-8 text. A line belongs to the split in which it starts."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gpmr.io.paths import unreadable
from gpmr.model.errors import InputError
from gpmr.model.sources import Allocate, Bytes, Chunk, Location, Split

LONGEST_LINE = 512 << 20
_NEWLINE, _RETURN = b"\n\r"


class LineChunk(Chunk):
    """Text from one or more files. Each of `origins` locates an offset past its `starts`."""

    def __init__(
        self, data: Bytes, starts: list[int], origins: list[Callable[[int], Location]]
    ) -> None:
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

    def whole_lines(self) -> tuple[int, int]:
        """The byte range of the lines that start in this piece."""
        file = self.file
        if (self.start, self.stop) == (file.first, file.size):
            return self.start, self.stop
        with open(file.path, "rb", buffering=0) as stream:
            start = self.start
            if start > file.first:
                start = _line_start(stream.fileno(), start, self.stop)
            if start == self.stop:
                return start, start
            limit = min(file.size, self.stop + LONGEST_LINE)
            stop = _line_start(stream.fileno(), self.stop, limit)
        if stop == limit < file.size:
            raise too_long(file.locate(self.stop, -1))
        return start, stop


class FileSplit(Split):
    """Part of a large file, or several small ones."""

    def __init__(self, pieces: list[Piece]) -> None:
        self._pieces = pieces
        self.size = sum(piece.stop - piece.start for piece in pieces)

    def load(self, allocate: Allocate) -> Chunk:
        try:
            ranges = [piece.whole_lines() for piece in self._pieces]
            buffer = allocate(sum(stop - start + 2 for start, stop in ranges))
            starts, origins, filled = [], [], 0
            for piece, (start, stop) in zip(self._pieces, ranges, strict=True):
                starts.append(filled)
                origins.append(partial(piece.file.locate, start))
                if stop > start:
                    _read(piece.file.path, start, buffer[filled : filled + stop - start])
                    filled = _end_line(buffer, filled + stop - start)
        except OSError as error:
            raise unreadable(error.filename or self._pieces[0].file.path, error) from None
        return LineChunk(buffer[:filled], starts, list(origins))


class StreamSplit(Split):
    """Whole lines that were read in order, from a pipe or through a decoder."""

    def __init__(self, path: str, first_line: int, text: bytes, size: int) -> None:
        self._path = path
        self._first_line = first_line
        self._text = text
        self.size = size

    def load(self, allocate: Allocate) -> Chunk:
        buffer = allocate(len(self._text) + 2)
        buffer[: len(self._text)] = np.frombuffer(self._text, np.uint8)
        return LineChunk(buffer[: _end_line(buffer, len(self._text))], [0], [self._locate])

    def _locate(self, offset: int) -> Location:
        return Location(self._path, self._first_line + self._text.count(b"\n", 0, offset))


def too_long(where: Location) -> InputError:
    return InputError(f"{where}: the line is longer than the limit of {LONGEST_LINE >> 20} MiB")


def _line_start(descriptor: int, offset: int, limit: int) -> int:
    """The first line start from `offset` on, or `limit`."""
    size = 1024
    while offset < limit:
        block = os.pread(descriptor, min(size, limit - offset), offset - 1)
        if (found := block.find(b"\n")) >= 0:
            return offset + found
        if not block:
            break
        offset += len(block)
        size = min(4 * size, 1 << 20)
    return limit


def _read(path: str, offset: int, into: Bytes) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        done = 0
        while done < len(into):
            count = os.preadv(descriptor, [into[done:].data], offset + done)
            if count == 0:
                raise InputError(f"{path} became shorter while it was being read")
            done += count
    finally:
        os.close(descriptor)


def _end_line(buffer: Bytes, size: int) -> int:
    """Ends a last line that has no newline. A return at its end is text, and must survive."""
    if buffer[size - 1] == _NEWLINE:
        return size
    ending = (_RETURN, _NEWLINE) if buffer[size - 1] == _RETURN else (_NEWLINE,)
    buffer[size : size + len(ending)] = ending
    return size + len(ending)
