"""Lines with their file, number and offset: `read_text(located=True)`.

Nothing reads ahead to count lines. Each chunk's are counted where it is mapped, and it then waits
only until the chunks before it, which started earlier, have reported their counts too. The splits
of a distributed run start in any order, and so those are all counted first.
"""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpmr.io.fs import remote
from gpmr.io.text import splits
from gpmr.io.text.source import TextSource
from gpmr.io.text.splits import FileSegment, FileSplit, LineChunk, TextFile, TextSplit
from gpmr.model import sources
from gpmr.model.records import row_class
from gpmr.model.sources import (
    Allocate,
    Chunk,
    Layout,
    LocatedLines,
    Location,
    Sizing,
    Source,
    Split,
)

FIELDS = ("file", "line", "offset", "text")
NO_NAME = 0
"""The packed word that stands for a file name which is not UTF-8."""

Row = row_class(FIELDS)
# How long a chunk waits for the counts of earlier chunks before it counts their lines itself.
_MAX_WAIT_SECONDS = 5.0
# The size of a segment's entry in the table of locations: four 64-bit words.
SEGMENT_ENTRY_BYTES = 32


class LocatedSource(TextSource):
    """Lines as rows of `FIELDS`. They are counted only if the mapper uses `line`."""

    _numbered = True

    def __str__(self) -> str:
        return f"located {super().__str__()}"

    def layout(self) -> Layout:
        return LocatedLines(self._numbered)

    def field_names(self) -> tuple[str, ...]:
        return FIELDS

    def projected(self, used: frozenset[int]) -> Source:
        source = copy.copy(self)
        source._numbered = FIELDS.index("line") in used
        return source

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        splits, total = super().splits(sizing)
        counts = _LineCounts() if self._numbered else None

        def located(split: Split) -> Split:
            split_counts = counts if isinstance(split, FileSplit) else counts and _KnownFirstLine(1)
            return split.wrapped(partial(_LocatedSplit, counts=split_counts))

        return map(located, splits), total


class _KnownFirstLine(NamedTuple):
    """A stand-in for `_LineCounts` in a split whose first line number is already known."""

    first: int

    def report(self, segment: FileSegment, count: int) -> None:
        pass

    def first_number(self, segment: FileSegment) -> int:
        return self.first


class _LineCounts:
    """The line counts that chunks report, from which each learns the number of its first line."""

    def __init__(self) -> None:
        # For each offset at which a file is cut, the number of the next line to start.
        self._numbers: dict[tuple[TextFile, int], int] = {}
        # The stop and count of each segment that reported before its own first number was known.
        self._early: dict[tuple[TextFile, int], tuple[int, int]] = {}
        self._changed = threading.Condition()

    def report(self, segment: FileSegment, count: int) -> None:
        """Record how many lines start in the segment."""
        file = segment.file
        with self._changed:
            self._early[file, segment.start] = segment.stop, count
            number = 1 if segment.start == file.first else self._numbers.get((file, segment.start))
            if number:
                self._propagate(file, segment.start, number)

    def first_number(self, segment: FileSegment) -> int:
        """Return the number of the segment's first line, waiting for earlier segments' counts.

        An earlier chunk that has failed, or is never loaded, costs only time.
        """
        file, start = key = segment.file, segment.start
        if start == file.first:
            return 1
        with self._changed:
            if self._changed.wait_for(lambda: key in self._numbers, _MAX_WAIT_SECONDS):
                return self._numbers[key]
            known = [(at, n) for (f, at), n in self._numbers.items() if f is file and at < start]
        at, number = max(known, default=(file.first + 1, 2))
        number += file.newlines(at - 1, start - 1)
        with self._changed:
            self._propagate(file, start, number)
        return number

    def _propagate(self, file: TextFile, start: int, number: int) -> None:
        """Record the line number at `start`, and at each later cut whose counts have arrived."""
        self._numbers[file, start] = number
        while reported := self._early.pop((file, start), None):
            start, number = reported[0], number + reported[1]
            self._numbers[file, start] = number
        self._changed.notify_all()


class _LocatedSplit(Split):
    """A text split that loads with its locations. `counts` is None if lines are not numbered."""

    def __init__(self, split: TextSplit, counts: _LineCounts | _KnownFirstLine | None) -> None:
        self.size = split.size
        self._split = split
        self._counts = counts

    def __reduce__(self) -> tuple[Any, ...]:
        """Send the loaded chunk unless its number is known, since processes cannot share counts."""
        if isinstance(self._counts, _LineCounts) or any(map(remote.is_url, self.files())):
            return sources.pickle_as_loaded(self)
        return _LocatedSplit, (self._split, self._counts)

    def files(self) -> list[str]:
        return self._split.files()

    def held_bytes(self) -> int:
        return self._split.held_bytes()

    def survey(self) -> Callable[[], int] | None:
        if isinstance(self._counts, _LineCounts) and isinstance(self._split, FileSplit):
            return partial(_lines_starting_in, self._split.segments[-1])
        return None

    def surveyed(self, count: int) -> None:
        assert self._counts is not None and isinstance(self._split, FileSplit)
        self._counts.report(self._split.segments[-1], count)
        self._counts = _KnownFirstLine(self._counts.first_number(self._split.segments[0]))

    def load(self, allocate: Allocate) -> Chunk:
        table_bytes = 16 + sum(SEGMENT_ENTRY_BYTES + 4 * len(path) for path in self._split.paths())
        chunk = self._split.load(lambda size: allocate(size + table_bytes))
        file_segments = self._split.segments if isinstance(self._split, FileSplit) else []
        if self._counts and file_segments and not chunk.segments:
            self._counts.report(file_segments[-1], 0)
        ends = [
            FileSegment(segment.file, segment.start, segment.stop)
            for segment in file_segments[:1] + file_segments[-1:]
        ]
        return _LocatedChunk(chunk, self._counts, ends)  # a cached chunk must hold no file open


def _lines_starting_in(segment: FileSegment) -> int:
    """Count the lines that start in the segment. A file's last gives 0, since no split needs it."""
    file, is_first = segment.file, segment.start == segment.file.first
    if segment.stop == file.size:
        return 0
    return is_first + file.newlines(segment.start - (not is_first), segment.stop - 1)


class _LocatedChunk(Chunk):
    """Lines with their locations. `file_segments` are its split's first and last, if any."""

    def __init__(
        self,
        chunk: LineChunk,
        counts: _LineCounts | _KnownFirstLine | None,
        file_segments: list[FileSegment],
    ) -> None:
        self._chunk = chunk
        self._counts = counts
        self._file_segments = file_segments
        self._numbered = counts is not None
        self._first = 0

    def __getstate__(self) -> dict[str, Any]:
        self.first_line(self._lines_before)
        return vars(self) | {"_counts": None, "_file_segments": []}

    def packed(self) -> tuple[Any, int]:
        """Return the text followed by the table of kernels/runtime/line_locations.h."""
        segments, (_, size) = self._chunk.segments, self._chunk.packed()
        names, heap = packed_names(
            [p.text.path for p in segments], 8 + SEGMENT_ENTRY_BYTES * len(segments)
        )
        rows = ((p.start, p.offset, p.line or 0, n) for p, n in zip(segments, names, strict=True))
        words = np.array([len(segments), *(word for row in rows for word in row)], np.uint64)
        return self._chunk.followed_by(bytes(-size % 8) + words.tobytes() + heap), size

    def first_line(self, lines_before: Callable[[int], int]) -> int:
        counts, segments, file_segments = self._counts, self._chunk.segments, self._file_segments
        if counts and segments:
            if file_segments and file_segments[-1].stop < file_segments[-1].file.size:
                _, size = self._chunk.packed()
                counts.report(
                    file_segments[-1], lines_before(size) - lines_before(segments[-1].start)
                )
            self._first = segments[0].line or counts.first_number(file_segments[0])
            self._counts = None
        return self._first

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        first, data = self.first_line(self._lines_before), self._chunk.packed()[0]
        waiting, stop = self._chunk.segments[::-1], 0
        for start, end, text in self._chunk.lines(positions):
            while start >= stop:
                segment = waiting.pop()
                stop = waiting[-1].start if waiting else len(data)
                counted, number = segment.start, segment.line or first
            if self._numbered and counted < start:
                number += splits.count_newlines(data[counted:start])
            line = number if self._numbered else None
            yield end, (segment.text.path, line, segment.offset + start - segment.start, text)
            counted, number = end + 1, number + 1

    def decode(self, raw: Any) -> Any:
        return Row((*raw[:3], self._chunk.decode(raw[3])))

    def origin(self) -> tuple[str | None, int]:
        return self._chunk.origin()

    def locator(self, position: int) -> Callable[[], Location]:
        return self._chunk.locator(position)

    def _lines_before(self, position: int) -> int:
        return splits.count_newlines(self._chunk.packed()[0][:position])


def packed_text(offset: int, text: bytes) -> int:
    """Return the word for text at `offset`, as `text_at` in kernels/runtime/bytes.h reads it."""
    return offset | len(text) << 32 | text.isascii() << 63


def packed_names(paths: list[str], offset: int) -> tuple[list[int], bytes]:
    """Return the `packed_text` word of each path, and the bytes to put at `offset` for them."""
    words, heap = dict.fromkeys(paths, NO_NAME), bytearray()
    for path in words:
        try:
            words[path] = packed_text(offset + len(heap), name := path.encode())
        except UnicodeEncodeError:
            continue
        heap += name
    return [words[path] for path in paths], bytes(heap)
