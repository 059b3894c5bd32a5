"""Splits of UTF-8 text. A line belongs to the split in which it starts."""

from __future__ import annotations

import re
from abc import abstractmethod
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpmr.io.fs import paths, remote
from gpmr.io.fs.file_ranges import FileRange, OpenFile
from gpmr.io.text import encodings
from gpmr.io.text.encodings import WESTERN, WINDOW, Decoding
from gpmr.io.text.line_numbers import LineAt, RunningCount, below
from gpmr.model import sources
from gpmr.model.errors import InputError
from gpmr.model.sources import Allocate, Bytes, Chunk, Location, Split
from gpmr.model.support.frozen import frozen

LONGEST_LINE = 512 << 20
_FIRST_GUESS = 16 << 10
_BLOCK = 4 << 20
_NEWLINE, _RETURN = b"\n\r"
_NEWLINE_PATTERN = re.compile(b"\n")


class TextOrigin(Protocol):
    @property
    def path(self) -> str: ...

    def locate(self, offset: int) -> Location: ...


class ChunkSegment(NamedTuple):
    """A stretch of a chunk from one file. `line` is None if it follows on from a chunk."""

    start: int
    offset: int
    line: int | None
    text: TextOrigin


class LineChunk(Chunk):
    """The first `size` bytes of a buffer, which are text from one or more files."""

    def __init__(
        self,
        buffer: Bytes | FileRange,
        size: int,
        parts: list[ChunkSegment],
        place: tuple[str, int],
    ) -> None:
        self._buffer = buffer
        self.parts = parts
        self._data = buffer if isinstance(buffer, FileRange) else buffer[:size]
        self._place = place
        self._counts: dict[int, RunningCount] = defaultdict(RunningCount)
        start = 0
        while (end := start + LONGEST_LINE + 1) < size:  # so that the limit holds for any cut
            if len(line := ending_at(self._data, end)) > LONGEST_LINE:
                raise too_long(self.locator(start)())
            start = end - len(line)

    def __reduce__(self) -> tuple[Any, ...]:
        if len(self._data) and self._data[:].max() > 127:
            for part in self.parts:
                if isinstance(part.text, TextFile):
                    part.text.encoding_by(part.offset + len(self._data))
        return LineChunk, (self._data[:], len(self._data), self.parts, self._place)

    def packed(self) -> tuple[Any, int]:
        return self._data, len(self._data)

    def followed_by(self, more: bytes) -> Bytes | FileRange:
        """Its buffer must have room."""
        if isinstance(self._buffer, FileRange):
            return self._buffer.followed_by(more)
        size = len(self._data)
        self._buffer.data[size : size + len(more)] = more
        return self._buffer[: size + len(more)]

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        if positions is None and encodings.is_utf8(data := self._data[:].tobytes()):
            ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")).tolist()
            return zip(ends, data.split(b"\n"), strict=False)  # far faster than a generator
        return ((end, line) for _, end, line in self.lines(positions))

    def lines(self, positions: Iterable[int] | None) -> Iterator[tuple[int, int, bytes]]:
        """Where each starts and ends, and its bytes."""
        if positions is not None:
            for end in positions:
                line = ending_at(self._data, end)
                yield end - len(line), end, self._mended(line, end)
            return
        data, start = self._data[:].tobytes(), 0
        is_sound = encodings.is_utf8(data)
        for line in data.split(b"\n")[:-1]:
            end = start + len(line)
            yield start, end, line if is_sound else self._mended(line, end)
            start = end + 1

    def decode(self, raw: Any) -> Any:
        return raw.removesuffix(b"\r").decode()

    def origin(self) -> tuple[str | None, int]:
        return self._place

    def locator(self, position: int) -> Callable[[], Location]:
        start, offset, _, text = self.part_at(position)
        if isinstance(text, TextFile):
            return LineAt(text.path, min(offset + position - start, text.size))
        data = self._data[start:position]
        lines = self._counts[start].before(len(data), lambda a, b: count(data[a:b]))
        return below(partial(Location, text.path, text.locate(offset).line), lines)

    def part_at(self, position: int) -> ChunkSegment:
        return self.parts[bisect_right(self.parts, position, key=attrgetter("start")) - 1]

    def _mended(self, line: bytes, end: int) -> bytes:
        """A file that began as ASCII shows only by such a line that it is not UTF-8."""
        if not encodings.is_utf8(line):
            start, offset, _, file = self.part_at(end)
            if isinstance(file, TextFile) and file.encoding_by(offset + end - start) == WESTERN:
                with suppress(UnicodeDecodeError):
                    return line.decode(WESTERN).encode()
        return line


@dataclass(eq=False)
class TextFile:
    """`first` is where its text begins, past any byte order mark.

    Until its `encoding` is known, it has been seen to be ASCII as far as `looked`.
    """

    path: str
    first: int
    size: int
    decoding: Decoding
    encoding: str | None
    looked: int = 0

    def locate(self, offset: int) -> Location:
        return LineAt(self.path, min(offset, self.size))()

    def newlines(self, start: int, stop: int) -> int:
        stop = min(stop, self.size)
        starts = range(start, stop, _BLOCK)
        return sum(count(paths.read(self.path, at, min(_BLOCK, stop - at))) for at in starts)

    def encoding_by(self, stop: int) -> str | None:
        """None if it is ASCII at least that far."""
        with self.decoding.lock:
            while self.encoding is None and self.looked < min(stop, self.size):
                size = min(_BLOCK, self.size - self.looked)
                self.look_at(paths.read(self.path, self.looked, size).ljust(size))
        return self.encoding

    def look_at(self, block: bytes) -> None:
        """Takes the bytes from `looked` on."""
        size = encodings.ascii_prefix(block)
        self.looked += size
        if window := block[size : size + WINDOW]:
            missing = min(WINDOW, self.size - self.looked) - len(window)
            window += paths.read(self.path, self.looked + len(window), missing) if missing else b""
            self.encoding = self.decoding.by_letters(self.path, window)


@frozen
class FileSegment:
    file: TextFile
    start: int
    stop: int
    handle: paths.Handle | None = None


class TextSplit(Split):
    @abstractmethod
    def load(self, allocate: Allocate) -> LineChunk: ...

    @abstractmethod
    def paths(self) -> list[str]:
        """One for each part that its chunk may have."""


class FileSplit(TextSplit):
    """Part of a large file, or several small ones: only the first piece can start within its file,
    and only the last can stop within it.

    Each system call gives up the interpreter lock, which is slow to get back among many lanes. So
    a piece is read in one go, with the byte before it and a guess at the rest of its last line.
    """

    def __init__(self, pieces: list[FileSegment]) -> None:
        self.pieces = pieces
        self.size = sum(piece.stop - piece.start for piece in pieces)

    def __reduce__(self) -> tuple[Any, ...]:
        """A Python worker lacks this process's connections, and would look through the file for
        its encoding from the start. So would a cluster's task, and so that leaves it until needed.
        """
        if any(map(remote.is_url, self.paths())):
            return sources.sent_loaded(self)
        for piece in self.pieces:
            if not piece.file.decoding.is_copy:
                piece.file.encoding_by(piece.stop + _FIRST_GUESS)
        return FileSplit, (self.pieces,)

    def paths(self) -> list[str]:
        return [piece.file.path for piece in self.pieces]

    def files(self) -> list[str]:
        return self.paths()

    def load(self, allocate: Allocate) -> LineChunk:
        last, extra = self.pieces[-1], min(_FIRST_GUESS, LONGEST_LINE)
        while (chunk := self._read(allocate, min(extra, last.file.size - last.stop))) is None:
            if extra >= LONGEST_LINE:
                raise too_long(last.file.locate(last.stop - 1))
            extra = min(16 * extra, LONGEST_LINE)
        return chunk

    def _read(self, allocate: Allocate, extra: int) -> LineChunk | None:
        """None if the last line ends more than `extra` bytes past the split."""
        buffer = allocate(1 + self.size + 2 * len(self.pieces) + extra)
        parts: list[ChunkSegment] = []
        skipped = filled = 0
        for piece in self.pieces:
            file = piece.file
            start = piece.start - (piece.start > file.first)
            stop = min(piece.stop + extra, file.size)
            paths.read_into(file.path, start, buffer[filled : filled + stop - start], piece.handle)
            last_byte = filled + piece.stop - start - 1
            if start == piece.start:
                parts.append(ChunkSegment(filled - skipped, start, 1, file))
            elif skipped := _after_newline(buffer, 0, last_byte):
                parts.append(ChunkSegment(0, start + skipped, None, file))
            else:  # no line starts in this piece
                continue
            if end := _after_newline(buffer, last_byte, filled + stop - start):
                filled = end
            elif stop == file.size:
                filled = end_line(buffer, filled + stop - start)
            else:
                return None
        first = self.pieces[0]
        place = first.file.path, first.start + max(0, skipped - 1)
        return LineChunk(buffer[skipped:], filled - skipped, parts, place)


class DirectSplit(FileSplit):
    """One piece of an open file, of which the host reads only the two ends."""

    def load(self, allocate: Allocate) -> LineChunk:
        (piece,) = self.pieces
        file, start, stop, handle = piece.file, piece.start, piece.stop, piece.handle
        if handle is None or handle.descriptor is None:
            return super().load(allocate)
        whole, guess = FileRange.of(OpenFile(file.path, handle), 0, file.size), _FIRST_GUESS

        def next_line(offset: int) -> int | None:
            window = whole[offset - 1 : offset + guess]
            if found := _after_newline(window, 0, len(window)):
                return offset - 1 + found
            return file.size if offset + guess >= file.size else None

        first, last = start if start == file.first else next_line(start), next_line(stop)
        if first is None or last is None or first >= last:
            return super().load(allocate)
        data = FileRange(whole.stored[first:last])
        if last == file.size:
            data = data.followed_by(_ending(whole[last - 1 : last][0]))
        part = ChunkSegment(0, first, 1 if start == file.first else None, file)
        return LineChunk(data, len(data), [part], (file.path, first))


def too_long(where: Location) -> InputError:
    return InputError(
        f"{where}: the line is longer than the limit of {LONGEST_LINE >> 20} MiB; "
        "break it into shorter ones"
    )


def ending_at(data: Bytes | FileRange, end: int) -> bytes:
    """The line whose newline is there."""
    reach = 256
    while True:
        _, newline, line = data[max(0, end - reach) : end].tobytes().rpartition(b"\n")
        if newline or reach >= end:
            return line
        reach *= 8


def count(text: bytes | Bytes) -> int:
    """Of its newlines."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == _NEWLINE))


def end_line(buffer: Bytes, size: int) -> int:
    ending = _ending(buffer[size - 1])
    buffer.data[size : size + len(ending)] = ending
    return size + len(ending)


def _ending(last: int) -> bytes:
    """For a last line that may have no newline. A return at its end is text, and must survive."""
    return b"" if last == _NEWLINE else b"\r\n" if last == _RETURN else b"\n"


def _after_newline(buffer: Bytes, start: int, stop: int) -> int:
    """0 if there is none."""
    match = _NEWLINE_PATTERN.search(buffer.data, start, stop)
    return match.end() if match else 0
