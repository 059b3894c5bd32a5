"""Splits and chunks of UTF-8 text. A line belongs to the split in which it starts."""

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
from gpmr.io.text.encodings import WESTERN, WINDOW_BYTES, Decoding
from gpmr.io.text.line_numbers import LineAt, RunningCount, below
from gpmr.model import sources
from gpmr.model.errors import InputError
from gpmr.model.sources import Allocate, Bytes, Chunk, Location, Split
from gpmr.model.support.frozen import frozen

MAX_LINE_BYTES = 512 << 20
"""The limit in bytes on a line or a whole-file record, each of which must fit in one chunk."""
# How far past its end a split first reads to finish its last line: wasted bytes against the chance
# of a second read.
_OVERREAD_BYTES = 16 << 10
# The size of each read when a file is scanned for newlines or for its encoding.
_SCAN_BYTES = 4 << 20
_MAX_CLOSE_BYTES = 1 << 10  # between lines, on average
_NEWLINE, _RETURN = b"\n\r"
_NEWLINE_PATTERN = re.compile(b"\n")


class TextOrigin(Protocol):
    """The file or stream block that some text came from, which can locate a byte of it."""

    @property
    def path(self) -> str: ...

    def locate(self, offset: int) -> Location: ...


class ChunkSegment(NamedTuple):
    """The part of a chunk that comes from one file or stream block."""

    start: int
    """Its offset in the chunk."""
    offset: int
    """Its offset in the file's text."""
    line: int | None
    """The number of its first line, or None if it goes on from an earlier chunk."""
    text: TextOrigin


class LineChunk(Chunk):
    """Whole lines from one or more files, in the first `size` bytes of a buffer.

    A record's position is the offset of its newline.
    """

    def __init__(
        self,
        buffer: Bytes | FileRange,
        size: int,
        segments: list[ChunkSegment],
        origin: tuple[str, int],
    ) -> None:
        self._buffer = buffer
        self.segments = segments
        self._data = buffer if isinstance(buffer, FileRange) else buffer[:size]
        self._origin = origin
        self._counts: dict[int, RunningCount] = defaultdict(RunningCount)
        start = 0
        while (end := start + MAX_LINE_BYTES + 1) < size:  # so that the limit holds for any cut
            if len(line := line_ending_at(self._data, end)) > MAX_LINE_BYTES:
                raise too_long_error(self.locator(start)())
            start = end - len(line)

    def __reduce__(self) -> tuple[Any, ...]:
        """Settle the files' encodings first, so that the other process need not read them."""
        if len(self._data) and self._data[:].max() > 127:
            for segment in self.segments:
                if isinstance(segment.text, TextFile):
                    segment.text.encoding_up_to(segment.offset + len(self._data))
        return LineChunk, (self._data[:], len(self._data), self.segments, self._origin)

    def packed(self) -> tuple[Any, int]:
        return self._data, len(self._data)

    def followed_by(self, more: bytes) -> Bytes | FileRange:
        """Return the text with `more` appended in place, or a copy if there is no room."""
        if isinstance(self._buffer, FileRange):
            return self._buffer.followed_by(more)
        size = len(self._data)
        if len(self._buffer) < size + len(more):  # as after unpickling
            return sources.padded(np.append(self._data[:], np.frombuffer(more, np.uint8)))
        self._buffer.data[size : size + len(more)] = more
        return self._buffer[: size + len(more)]

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        if positions is None and encodings.is_utf8(data := self._data[:].tobytes()):
            ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")).tolist()
            return zip(ends, data.split(b"\n"), strict=False)  # far faster than a generator
        return ((end, line) for _, end, line in self.lines(positions))

    def lines(self, positions: Iterable[int] | None) -> Iterator[tuple[int, int, bytes]]:
        """Yield the start, end and bytes of each line, or of those at `positions`."""
        if positions is not None:
            for end, line in lines_ending_at(self._data, positions):
                yield end - len(line), end, line if line.isascii() else self._as_utf8(line, end)
            return
        data, start = self._data[:].tobytes(), 0
        is_utf8 = encodings.is_utf8(data)
        for line in data.split(b"\n")[:-1]:
            end = start + len(line)
            yield start, end, line if is_utf8 else self._as_utf8(line, end)
            start = end + 1

    def decode(self, raw: Any) -> Any:
        return raw.removesuffix(b"\r").decode()

    def origin(self) -> tuple[str | None, int]:
        return self._origin

    def locator(self, position: int) -> Callable[[], Location]:
        start, offset, _, text = self.segment_at(position)
        if isinstance(text, TextFile):
            return LineAt(text.path, min(offset + position - start, text.size))
        data = self._data[start:position]
        lines = self._counts[start].before(len(data), lambda a, b: count_newlines(data[a:b]))
        return below(partial(Location, text.path, text.locate(offset).line), lines)

    def segment_at(self, position: int) -> ChunkSegment:
        """Return the segment that holds this position."""
        return self.segments[bisect_right(self.segments, position, key=attrgetter("start")) - 1]

    def _as_utf8(self, line: bytes, end: int) -> bytes:
        """Return the line recoded to UTF-8, if its file began as ASCII but is Windows-1252."""
        if not encodings.is_utf8(line):
            start, offset, _, file = self.segment_at(end)
            if isinstance(file, TextFile) and file.encoding_up_to(offset + end - start) == WESTERN:
                with suppress(UnicodeDecodeError):
                    return line.decode(WESTERN).encode()
        return line


@dataclass(eq=False)
class TextFile:
    """A file that is cut by offset. Its text begins at `first`, past any byte order mark.

    While its `encoding` is None, it is known to be ASCII up to `scanned`.
    """

    path: str
    first: int
    size: int
    decoding: Decoding
    encoding: str | None
    scanned: int = 0

    def locate(self, offset: int) -> Location:
        return LineAt(self.path, min(offset, self.size))()

    def newlines(self, start: int, stop: int) -> int:
        """Count the newlines from `start` to `stop`, by reading them."""
        stop = min(stop, self.size)
        starts = range(start, stop, _SCAN_BYTES)
        return sum(
            count_newlines(paths.read(self.path, at, min(_SCAN_BYTES, stop - at))) for at in starts
        )

    def encoding_up_to(self, stop: int) -> str | None:
        """Return the encoding, scanning up to `stop` for it. None means ASCII at least that far."""
        with self.decoding.lock:
            while self.encoding is None and self.scanned < min(stop, self.size):
                size = min(_SCAN_BYTES, self.size - self.scanned)
                self.scan(paths.read(self.path, self.scanned, size).ljust(size))
        return self.encoding

    def scan(self, block: bytes) -> None:
        """Scan the bytes from `scanned` on, and decide the encoding at the first past ASCII."""
        size = encodings.ascii_prefix(block)
        self.scanned += size
        if window := block[size : size + WINDOW_BYTES]:
            missing = min(WINDOW_BYTES, self.size - self.scanned) - len(window)
            window += paths.read(self.path, self.scanned + len(window), missing) if missing else b""
            self.encoding = self.decoding.detect_from_non_ascii(self.path, window)


@frozen
class FileSegment:
    """A range of a file's bytes, which stands for the lines that start in it."""

    file: TextFile
    start: int
    stop: int
    handle: paths.Handle | None = None


class TextSplit(Split):
    """A split that loads as a `LineChunk`."""

    @abstractmethod
    def load(self, allocate: Allocate) -> LineChunk: ...

    @abstractmethod
    def paths(self) -> list[str]:
        """Return the path of each segment that its chunk may have."""


class WrappedLines(Split):
    """A split whose chunk wraps that of a split of lines."""

    def __init__(self, lines: TextSplit) -> None:
        self.lines = lines
        self.size = lines.size

    def files(self) -> list[str]:
        return self.lines.files()

    def held_bytes(self) -> int:
        return self.lines.held_bytes()


class FileSplit(TextSplit):
    """A part of a large file, or several small files.

    Only the first segment can start within its file, and only the last can stop within it.

    Each system call gives up the interpreter lock, which is slow to get back among many lanes. So a
    segment is read in one go, with the byte before it and a guess at the rest of its last line.
    """

    def __init__(self, segments: list[FileSegment]) -> None:
        self.segments = segments
        self.size = sum(segment.stop - segment.start for segment in segments)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle for a Python worker: a URL's text is sent along, and encodings are settled.

        That worker lacks this process's connections, and would scan the file for its encoding from
        the start. A cluster's task would have to as well, so there the scan waits until it is
        needed.
        """
        if any(map(remote.is_url, self.paths())):
            return sources.pickle_as_loaded(self)
        for segment in self.segments:
            if not segment.file.decoding.is_copy:
                segment.file.encoding_up_to(segment.stop + _OVERREAD_BYTES)
        return FileSplit, (self.segments,)

    def paths(self) -> list[str]:
        return [segment.file.path for segment in self.segments]

    def files(self) -> list[str]:
        return self.paths()

    def load(self, allocate: Allocate) -> LineChunk:
        last, extra = self.segments[-1], min(_OVERREAD_BYTES, MAX_LINE_BYTES)
        while (chunk := self._read(allocate, min(extra, last.file.size - last.stop))) is None:
            if extra >= MAX_LINE_BYTES:
                raise too_long_error(last.file.locate(last.stop - 1))
            extra = min(16 * extra, MAX_LINE_BYTES)
        return chunk

    def _read(self, allocate: Allocate, extra: int) -> LineChunk | None:
        """Return the chunk, or None if its last line ends over `extra` bytes past the split."""
        buffer = allocate(1 + self.size + 2 * len(self.segments) + extra)
        segments: list[ChunkSegment] = []
        skipped = filled = 0
        for segment in self.segments:
            file = segment.file
            start = segment.start - (segment.start > file.first)
            stop = min(segment.stop + extra, file.size)
            paths.read_into(
                file.path, start, buffer[filled : filled + stop - start], segment.handle
            )
            last_byte = filled + segment.stop - start - 1
            if start == segment.start:
                segments.append(ChunkSegment(filled - skipped, start, 1, file))
            elif skipped := _after_newline(buffer, 0, last_byte):
                segments.append(ChunkSegment(0, start + skipped, None, file))
            else:  # no line starts in this segment
                continue
            if end := _after_newline(buffer, last_byte, filled + stop - start):
                filled = end
            elif stop == file.size:
                filled = end_line(buffer, filled + stop - start)
            else:
                return None
        first = self.segments[0]
        origin = first.file.path, first.start + max(0, skipped - 1)
        return LineChunk(buffer[skipped:], filled - skipped, segments, origin)


class DirectSplit(FileSplit):
    """One segment of an open file that goes to a GPU unread. The host reads only its two ends."""

    def load(self, allocate: Allocate) -> LineChunk:
        (segment,) = self.segments
        file, start, stop, handle = segment.file, segment.start, segment.stop, segment.handle
        if handle is None or handle.descriptor is None:
            return super().load(allocate)
        whole = FileRange.of(OpenFile(file.path, handle), 0, file.size)

        def next_line(offset: int) -> int | None:
            """Return where the first line from `offset` on starts, unless that is a split away."""
            at, size = offset - 1, _OVERREAD_BYTES
            while at < min(file.size, offset + self.size):
                if found := _after_newline(window := whole[at : at + size], 0, len(window)):
                    return at + found
                at, size = at + size, 4 * size
            return file.size if at >= file.size else None

        first, last = start if start == file.first else next_line(start), next_line(stop)
        if first is None or last is None or first >= last:
            return super().load(allocate)
        data = FileRange(whole.stored[first:last])
        if last == file.size:
            data = data.followed_by(_ending(whole[last - 1 : last][0]))
        only = ChunkSegment(0, first, 1 if start == file.first else None, file)
        return LineChunk(data, len(data), [only], (file.path, first))


def too_long_error(where: Location) -> InputError:
    """Return the error for a line that is longer than `MAX_LINE_BYTES`."""
    return InputError(
        f"{where}: the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB; "
        "break it into shorter ones"
    )


def line_ending_at(data: Bytes | FileRange, end: int) -> bytes:
    """Return the line whose newline is at `end`, without that newline."""
    reach = 256
    while True:
        _, newline, line = data[max(0, end - reach) : end].tobytes().rpartition(b"\n")
        if newline or reach >= end:
            return line
        reach *= 8


def lines_ending_at(data: Bytes | FileRange, ends: Iterable[int]) -> Iterator[tuple[int, bytes]]:
    """Yield each of some ascending offsets of newlines, with its line.

    Lines that lie close together are cut from one copy of their text, which is far faster.
    """
    ends = list(ends)
    if len(ends) < 2 or ends[-1] - ends[0] > _MAX_CLOSE_BYTES * len(ends):
        return ((end, line_ending_at(data, end)) for end in ends)
    first = ends[0] - len(line_ending_at(data, ends[0]))
    find = (text := data[first : ends[-1]].tobytes()).rfind
    return ((end, text[find(b"\n", 0, end - first) + 1 : end - first]) for end in ends)


def count_newlines(text: bytes | Bytes) -> int:
    """Return the number of newlines in the text."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == _NEWLINE))


def end_line(buffer: Bytes, size: int) -> int:
    """End the first `size` bytes with a newline if they lack one, and return the new size."""
    ending = _ending(buffer[size - 1])
    buffer.data[size : size + len(ending)] = ending
    return size + len(ending)


def _ending(last: int) -> bytes:
    """Return what must follow a text's `last` byte. A final return is text, and must survive."""
    return b"" if last == _NEWLINE else b"\r\n" if last == _RETURN else b"\n"


def _after_newline(buffer: Bytes, start: int, stop: int) -> int:
    """Return the offset after the first newline from `start` to `stop`, or 0 if there is none."""
    match = _NEWLINE_PATTERN.search(buffer.data, start, stop)
    return match.end() if match else 0
