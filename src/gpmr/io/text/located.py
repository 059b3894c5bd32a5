"""Lines with their file, number and offset.

Nothing reads ahead to count lines. Each chunk's are counted where it is mapped, and it then waits
only until the chunks before it, which started earlier, have told their counts too. Splits that are
spread over workers start in any order, and so those are all counted first.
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
"""In place of a packed name that is not UTF-8."""

Row = row_class(FIELDS)
_PATIENCE = 5.0  # seconds; past them a chunk counts the earlier lines itself
_PART_BYTES = 32


class LocatedSource(TextSource):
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
        counts = _Counts() if self._numbered else None

        def located(split: Split) -> Split:
            own = counts if isinstance(split, FileSplit) else counts and _Known(1)
            return split.wrapped(partial(_LocatedSplit, counts=own))

        return map(located, splits), total


class _Known(NamedTuple):
    """In place of the counts, for one split."""

    first: int

    def tell(self, piece: FileSegment, count: int) -> None:
        pass

    def number(self, piece: FileSegment) -> int:
        return self.first


class _Counts:
    """For each offset at which a file is cut, the number of the next line to start."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[TextFile, int], int] = {}
        self._early: dict[tuple[TextFile, int], tuple[int, int]] = {}
        self._changed = threading.Condition()

    def tell(self, piece: FileSegment, count: int) -> None:
        """How many lines start in it."""
        file = piece.file
        with self._changed:
            self._early[file, piece.start] = piece.stop, count
            if number := 1 if piece.start == file.first else self._numbers.get((file, piece.start)):
                self._pass_on(file, piece.start, number)

    def number(self, piece: FileSegment) -> int:
        """An earlier chunk that has failed, or is never loaded, costs only time."""
        file, start = place = piece.file, piece.start
        if start == file.first:
            return 1
        with self._changed:
            if self._changed.wait_for(lambda: place in self._numbers, _PATIENCE):
                return self._numbers[place]
            known = [(at, n) for (f, at), n in self._numbers.items() if f is file and at < start]
        at, number = max(known, default=(file.first + 1, 2))
        number += file.newlines(at - 1, start - 1)
        with self._changed:
            self._pass_on(file, start, number)
        return number

    def _pass_on(self, file: TextFile, start: int, number: int) -> None:
        self._numbers[file, start] = number
        while told := self._early.pop((file, start), None):
            start, number = told[0], number + told[1]
            self._numbers[file, start] = number
        self._changed.notify_all()


class _LocatedSplit(Split):
    def __init__(self, split: TextSplit, counts: _Counts | _Known | None) -> None:
        self.size = split.size
        self._split = split
        self._counts = counts

    def __reduce__(self) -> tuple[Any, ...]:
        """Other processes cannot tell each other their counts."""
        if isinstance(self._counts, _Counts) or any(map(remote.is_url, self.files())):
            return sources.sent_loaded(self)
        return _LocatedSplit, (self._split, self._counts)

    def files(self) -> list[str]:
        return self._split.files()

    def held_bytes(self) -> int:
        return self._split.held_bytes()

    def survey(self) -> Callable[[], int] | None:
        if isinstance(self._counts, _Counts) and isinstance(self._split, FileSplit):
            return partial(_lines_starting_in, self._split.pieces[-1])
        return None

    def surveyed(self, count: int) -> None:
        assert self._counts is not None and isinstance(self._split, FileSplit)
        self._counts.tell(self._split.pieces[-1], count)
        self._counts = _Known(self._counts.number(self._split.pieces[0]))

    def load(self, allocate: Allocate) -> Chunk:
        room = 16 + sum(_PART_BYTES + 4 * len(path) for path in self._split.paths())
        chunk = self._split.load(lambda size: allocate(size + room))
        pieces = self._split.pieces if isinstance(self._split, FileSplit) else []
        if self._counts and pieces and not chunk.parts:
            self._counts.tell(pieces[-1], 0)
        ends = [
            FileSegment(piece.file, piece.start, piece.stop) for piece in pieces[:1] + pieces[-1:]
        ]
        return _LocatedChunk(chunk, self._counts, ends)  # a cached chunk must hold no file open


def _lines_starting_in(piece: FileSegment) -> int:
    """No split needs to know it of a file's last piece."""
    file, is_first = piece.file, piece.start == piece.file.first
    if piece.stop == file.size:
        return 0
    return is_first + file.newlines(piece.start - (not is_first), piece.stop - 1)


class _LocatedChunk(Chunk):
    def __init__(
        self, chunk: LineChunk, counts: _Counts | _Known | None, pieces: list[FileSegment]
    ) -> None:
        self._chunk = chunk
        self._counts = counts
        self._pieces = pieces
        self._numbered = counts is not None
        self._first = 0

    def __getstate__(self) -> dict[str, Any]:
        self.first_line(self._lines_before)
        return vars(self) | {"_counts": None, "_pieces": []}

    def packed(self) -> tuple[Any, int]:
        """With the table of kernels/runtime/line_locations.h."""
        parts, (_, size) = self._chunk.parts, self._chunk.packed()
        names, heap = packed_names([p.text.path for p in parts], 8 + _PART_BYTES * len(parts))
        rows = ((p.start, p.offset, p.line or 0, n) for p, n in zip(parts, names, strict=True))
        words = np.array([len(parts), *(word for row in rows for word in row)], np.uint64)
        return self._chunk.followed_by(bytes(-size % 8) + words.tobytes() + heap), size

    def first_line(self, lines_before: Callable[[int], int]) -> int:
        counts, parts, pieces = self._counts, self._chunk.parts, self._pieces
        if counts and parts:
            if pieces and pieces[-1].stop < pieces[-1].file.size:
                _, size = self._chunk.packed()
                counts.tell(pieces[-1], lines_before(size) - lines_before(parts[-1].start))
            self._first, self._counts = parts[0].line or counts.number(pieces[0]), None
        return self._first

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        first, data = self.first_line(self._lines_before), self._chunk.packed()[0]
        waiting, stop = self._chunk.parts[::-1], 0
        for start, end, text in self._chunk.lines(positions):
            while start >= stop:
                part = waiting.pop()
                stop = waiting[-1].start if waiting else len(data)
                counted, number = part.start, part.line or first
            if self._numbered and counted < start:
                number += splits.count(data[counted:start])
            line = number if self._numbered else None
            yield end, (part.text.path, line, part.offset + start - part.start, text)
            counted, number = end + 1, number + 1

    def decode(self, raw: Any) -> Any:
        return Row((*raw[:3], self._chunk.decode(raw[3])))

    def origin(self) -> tuple[str | None, int]:
        return self._chunk.origin()

    def locator(self, position: int) -> Callable[[], Location]:
        return self._chunk.locator(position)

    def _lines_before(self, position: int) -> int:
        return splits.count(self._chunk.packed()[0][:position])


def packed_text(offset: int, text: bytes) -> int:
    """As `text_at` in kernels/runtime/bytes.h reads it."""
    return offset | len(text) << 32 | text.isascii() << 63


def packed_names(paths: list[str], offset: int) -> tuple[list[int], bytes]:
    """Their words, and the bytes to put at `offset`."""
    words, heap = dict.fromkeys(paths, NO_NAME), bytearray()
    for path in words:
        try:
            words[path] = packed_text(offset + len(heap), name := path.encode())
        except UnicodeEncodeError:
            continue
        heap += name
    return [words[path] for path in paths], bytes(heap)
