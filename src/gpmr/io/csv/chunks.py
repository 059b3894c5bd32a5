"""Chunks of delimited text, in which each row is one line."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpmr.io.csv.options import CsvOptions, shown
from gpmr.io.csv.quotes import NEWLINE
from gpmr.io.csv.rows import RowReader, splitter_of
from gpmr.io.text.line_numbers import LineAt, Locator, RunningCount, below
from gpmr.io.text.splits import line_ending_at, lines_ending_at
from gpmr.model import sources
from gpmr.model.data import rows
from gpmr.model.delimited import BREAK, DelimitedRows
from gpmr.model.errors import InputError
from gpmr.model.sources import Bytes, Chunk, Uploadable, Uploader
from gpmr.model.support.frozen import frozen

Origin = tuple[str | None, int]
"""A chunk's file, and the byte of it at which the chunk starts."""
NO_BYTES = np.empty(0, np.uint8)
_CHECKED_RANGE_BYTES = 1024  # what one thread of CheckRows takes, as in kernels/formats/quotes.h


@frozen
class FilePlan:
    """How one file is read: its layout, and the `positions` of those columns in its rows."""

    layout: DelimitedRows
    positions: tuple[int, ...]
    options: CsvOptions
    compiled: DelimitedRows | None = None
    """The first file's layout, which is all that compiled code knows, if this file's differs."""
    partition_cells: tuple[Any, ...] = ()

    @cached_property
    def reader(self) -> RowReader:
        return RowReader(self.layout, self.positions, self.options, self.partition_cells)

    def trailer(self, size: int) -> Bytes:
        """Return the bytes that follow `size` bytes of rows: the partition cells, word-aligned."""
        if not self.partition_cells:
            return NO_BYTES
        words, _ = rows.pack(self.layout.partition_type, [self.partition_cells])
        return np.concatenate([np.zeros(-size % 8, np.uint8), words.view(np.uint8)])

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the cached reader."""
        fields = self.layout, self.positions, self.options, self.compiled, self.partition_cells
        return FilePlan, fields


class CsvChunk(Chunk):
    """Whole rows of one file. Blank rows and comments are lines too, but not records.

    The lines take the first `size` bytes of `data`, and the plan's trailer the rest. `first`
    locates the first line. A record's position is the offset of its newline.
    """

    def __init__(
        self, plan: FilePlan, data: Bytes, size: int, first: Locator, origin: Origin
    ) -> None:
        self._plan = plan
        self._buffer = data
        self._size = size
        self._first = first
        self._origin = origin
        self._count = RunningCount()

    @staticmethod
    def of(plan: FilePlan, data: Bytes, size: int, first: Locator, origin: Origin) -> Chunk:
        """Return a chunk of these rows, which rewrites them if compiled code has another layout."""
        return (_RewrittenChunk if plan.compiled else CsvChunk)(plan, data, size, first, origin)

    @property
    def _data(self) -> Bytes:
        """The lines. Those that are still in their file have no trailer, and must not be sliced."""
        return self._buffer if len(self._buffer) == self._size else self._buffer[: self._size]

    def packed(self) -> tuple[Bytes, int]:
        return self._buffer, self._size

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        is_row = self._plan.reader.is_row
        return (found for found in self._lines(positions) if is_row(found[1]))

    def decode(self, raw: Any) -> Any:
        return self._plan.reader.parse(raw)

    def table(self) -> Any:
        from gpmr.io.csv import arrow

        plan, layout = self._plan, self._plan.layout
        if (batch := arrow.parse_batch(self._data, layout, plan.positions)) is not None:
            count = len(batch)
        else:
            count = len(rows := self.rows())
            batch = arrow.batch_from_rows(rows, layout, self.row_error)
        return arrow.with_partitions(batch, count, layout, plan.partition_cells)

    def rows(self) -> list[tuple[int, Any]]:
        """Return each row with its position. A bad one raises InputError, and not RecordError."""
        found = []
        for position, raw in self.records():
            try:
                found.append((position, self.decode(raw)))
            except InputError as error:
                refusal = self.row_error(position, str(error))
                refusal._advises_option = error._advises_option
                raise refusal from None
            except UnicodeDecodeError:
                option = self._plan.options.spell("encoding", "latin-1")
                raise self.row_error(
                    position, f"it is not UTF-8; name it, as in {option}"
                ) from None
        return found

    def origin(self) -> Origin:
        return self._origin

    def locator(self, position: int) -> Locator:
        data = self._data
        start = position - len(line_ending_at(data, position))
        return below(self._first, self._count.before(start, lambda a, b: count_lines(data[a:b])))

    def _lines(self, positions: Iterable[int] | None) -> Iterator[tuple[int, bytes]]:
        return _lines_at(self._data, positions)

    def row_error(self, position: int, why: str) -> InputError:
        """Return the error that reports the row at `position` as unreadable."""
        _, line = next(self._lines([position]))
        return InputError(f"{self.locator(position)()}: cannot read {shown(line)}; {why}")


@dataclass
class UncheckedRows(Uploadable):
    """Lines that are still in their file. The first starts a row, and probably each is one.

    The device checks that once they are uploaded.
    """

    on_host: Callable[[], Chunk]
    text: Any
    """A `FileRange`."""
    marks: tuple[int, ...]
    must_be_ascii: bool

    def upload(self, queue: Uploader) -> Any:
        sent, size = self.text.upload(queue), len(self.text)
        count, arguments = -(-size // _CHECKED_RANGE_BYTES), (size, self.marks, self.must_be_ascii)
        are_rows = queue.run_checked("formats/quotes.h", "CheckRows", count, sent, *arguments)
        return sent if are_rows else None


class FileRangeChunk(CsvChunk):
    """A chunk whose lines are still in their file, and are rows only once a device has checked."""

    def __init__(self, plan: FilePlan, rows: UncheckedRows, first: Locator, origin: Origin) -> None:
        super().__init__(plan, rows.text, len(rows.text), first, origin)
        self._rows = rows

    def packed(self) -> tuple[Any, int]:
        return self._rows, self._size

    def __getstate__(self) -> dict[str, Any]:
        """Read the lines, for a Python worker that takes the rows which are handed back."""
        return vars(self) | {"_buffer": self._buffer[:], "_rows": None}

    def locator(self, position: int) -> Locator:
        first = self._first
        assert isinstance(first, LineAt)
        return replace(first, offset=first.offset + position)


class _RewrittenChunk(CsvChunk):
    """A chunk of a file whose delimiter or column order differs from the first file's.

    Compiled code gets a copy in the first file's layout. A line that cannot be rewritten becomes a
    ragged row there, so that it is handed back and CPython reads the original.
    """

    @cached_property
    def _copy(self) -> tuple[Bytes, dict[int, int]]:
        """The rewritten text, and for each position in it the position in the original."""
        lines, positions, end = [], {}, -1
        for position, line in super()._lines(None):
            lines.append(self._rewritten(line) + b"\n")
            end += len(lines[-1])
            positions[end] = position
        text = b"".join([*lines, self._plan.trailer(end + 1).tobytes()])
        return sources.padded(np.frombuffer(text, np.uint8)), positions

    def packed(self) -> tuple[Bytes, int]:
        data, positions = self._copy
        return data, next(reversed(positions), -1) + 1

    def locator(self, position: int) -> Locator:
        return super().locator(self._copy[1].get(position, 0))

    def _lines(self, positions: Iterable[int] | None) -> Iterator[tuple[int, bytes]]:
        originals = self._copy[1]
        wanted = list(originals if positions is None else positions)
        lines = super()._lines(None if positions is None else map(originals.__getitem__, wanted))
        return zip(wanted, (line for _, line in lines), strict=True)

    def _rewritten(self, line: bytes) -> bytes:
        plan, target = self._plan, self._plan.compiled
        assert target is not None
        splitter, delimiter = splitter_of(plan.layout.dialect), target.dialect.delimiter.encode()
        ragged = delimiter.join([b"?"] * (len(target.columns) + target.spare + 1))
        if delimiter == b" " or splitter.may_be_comment(line) or not plan.reader.is_row(line):
            return ragged
        if plan.layout.guarded != target.guarded and b"'" in line:
            return ragged
        try:
            cells = plan.reader.cells(line)
        except InputError:
            return ragged
        bare = (cell for cell in cells if not splitter.is_quoted(cell))
        if target.dialect != splitter.dialect and any(delimiter in cell for cell in bare):
            return ragged
        return delimiter.join(cells) + delimiter * target.spare


def _lines_at(data: Bytes, positions: Iterable[int] | None) -> Iterator[tuple[int, bytes]]:
    """Yield each line with its newline's offset, or only those at ascending `positions`."""
    if positions is not None:
        yield from lines_ending_at(data, positions)
        return
    end = -1
    for line in data[:].tobytes().split(b"\n")[:-1]:
        end += len(line) + 1
        yield end, line


def count_lines(data: Bytes, *, breaks: bool = True) -> int:
    """Count the file's lines in the text, and with `breaks` also those marked within cells."""
    count = np.count_nonzero(data == NEWLINE)
    return int(count + np.count_nonzero(data == BREAK) if breaks else count)
