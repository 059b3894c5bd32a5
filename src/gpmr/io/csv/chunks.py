"""Rows of delimited text in memory, one to a line."""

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
from gpmr.io.text.splits import ending_at
from gpmr.model import sources
from gpmr.model.data import rows
from gpmr.model.delimited import BREAK, DelimitedRows
from gpmr.model.errors import InputError
from gpmr.model.sources import Bytes, Chunk, Uploadable, Uploader
from gpmr.model.support.frozen import frozen

Place = tuple[str | None, int]
NOTHING = np.empty(0, np.uint8)
_CHECKED_RANGE_BYTES = 1024  # what one thread of CheckRows takes, as in kernels/formats/quotes.h


@frozen
class Reading:
    """How one file is read. Its columns stand at `places`.

    Compiled code knows only the first file's layout, which is `compiled` if it differs.
    """

    layout: DelimitedRows
    places: tuple[int, ...]
    options: CsvOptions
    compiled: DelimitedRows | None = None
    partition_cells: tuple[Any, ...] = ()

    @cached_property
    def reader(self) -> RowReader:
        return RowReader(self.layout, self.places, self.options, self.partition_cells)

    def trailer(self, size: int) -> Bytes:
        """Return what lies behind `size` bytes of rows: the partition cells, from a whole word."""
        if not self.partition_cells:
            return NOTHING
        words, _ = rows.pack(self.layout.partition_type, [self.partition_cells])
        return np.concatenate([np.zeros(-size % 8, np.uint8), words.view(np.uint8)])

    def __reduce__(self) -> tuple[Any, ...]:
        fields = self.layout, self.places, self.options, self.compiled, self.partition_cells
        return Reading, fields


class CsvChunk(Chunk):
    """`first` locates its first line. Blank rows and comments are lines too, but no records.

    The lines take the first `size` bytes of `data`, and the reading's trailer the rest.
    """

    def __init__(
        self, reading: Reading, data: Bytes, size: int, first: Locator, place: Place
    ) -> None:
        self._reading = reading
        self._whole = data
        self._size = size
        self._first = first
        self._place = place
        self._count = RunningCount()

    @staticmethod
    def of(reading: Reading, data: Bytes, size: int, first: Locator, place: Place) -> Chunk:
        return (_Rewritten if reading.compiled else CsvChunk)(reading, data, size, first, place)

    @property
    def _data(self) -> Bytes:
        """The lines. Those that are still in their file have no trailer, and must not be sliced."""
        return self._whole if len(self._whole) == self._size else self._whole[: self._size]

    def packed(self) -> tuple[Bytes, int]:
        return self._whole, self._size

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        is_row = self._reading.reader.is_row
        return (found for found in self._lines(positions) if is_row(found[1]))

    def decode(self, raw: Any) -> Any:
        return self._reading.reader.row(raw)

    def table(self) -> Any:
        from gpmr.io.csv import arrow

        reading, layout = self._reading, self._reading.layout
        if (batch := arrow.parsed(self._data, layout, reading.places)) is not None:
            count = len(batch)
        else:
            batch, count = arrow.of_rows(rows := self.rows(), layout, self.refusal), len(rows)
        return arrow.with_partitions(batch, count, layout, reading.partition_cells)

    def rows(self) -> list[tuple[int, Any]]:
        """Each row with its position. A bad one is an error in the input, and not in a job."""
        found = []
        for position, raw in self.records():
            try:
                found.append((position, self.decode(raw)))
            except InputError as error:
                refusal = self.refusal(position, str(error))
                refusal.names_option = error.names_option
                raise refusal from None
            except UnicodeDecodeError:
                settled = self._reading.options.spell("encoding", "latin-1")
                raise self.refusal(position, f"it is not UTF-8; name it, as in {settled}") from None
        return found

    def origin(self) -> Place:
        return self._place

    def locator(self, position: int) -> Locator:
        data = self._data
        start = position - len(ending_at(data, position))
        return below(self._first, self._count.before(start, lambda a, b: lines_in(data[a:b])))

    def _lines(self, positions: Iterable[int] | None) -> Iterator[tuple[int, bytes]]:
        return lines_at(self._data, positions)

    def refusal(self, position: int, why: str) -> InputError:
        _, line = next(self._lines([position]))
        return InputError(f"{self.locator(position)()}: cannot read {shown(line)}; {why}")


@dataclass
class UncheckedRows(Uploadable):
    """Lines that are still in their file. The first starts a row, and probably each is one."""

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


class UnreadRows(CsvChunk):
    """Its lines are still in their file, and are rows only once a device has checked them."""

    def __init__(self, reading: Reading, rows: UncheckedRows, first: Locator, place: Place) -> None:
        super().__init__(reading, rows.text, len(rows.text), first, place)
        self._rows = rows

    def packed(self) -> tuple[Any, int]:
        return self._rows, self._size

    def locator(self, position: int) -> Locator:
        first = self._first
        assert isinstance(first, LineAt)
        return replace(first, offset=first.offset + position)


class _Rewritten(CsvChunk):
    """Compiled code gets a copy in the first file's layout, in which what is odd is ragged."""

    @cached_property
    def _copy(self) -> tuple[Bytes, dict[int, int]]:
        """The text, and for each position in it the position in the original."""
        lines, positions, end = [], {}, -1
        for position, line in super()._lines(None):
            lines.append(self._rewritten(line) + b"\n")
            end += len(lines[-1])
            positions[end] = position
        text = b"".join([*lines, self._reading.trailer(end + 1).tobytes()])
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
        reading, target = self._reading, self._reading.compiled
        assert target is not None
        splitter, delimiter = splitter_of(reading.layout.dialect), target.dialect.delimiter.encode()
        ragged = delimiter.join([b"?"] * (len(target.columns) + target.spare + 1))
        if delimiter == b" " or splitter.may_be_comment(line) or not reading.reader.is_row(line):
            return ragged
        try:
            cells = reading.reader.cells(line)
        except InputError:
            return ragged
        bare = (cell for cell in cells if not splitter.is_quoted(cell))
        if target.dialect != splitter.dialect and any(delimiter in cell for cell in bare):
            return ragged
        return delimiter.join(cells) + delimiter * target.spare


def lines_at(data: Bytes, positions: Iterable[int] | None) -> Iterator[tuple[int, bytes]]:
    """Each line, or those that end at ascending `positions`, with where it ends."""
    if positions is not None:
        yield from ((end, ending_at(data, end)) for end in positions)
        return
    end = -1
    for line in data[:].tobytes().split(b"\n")[:-1]:
        end += len(line) + 1
        yield end, line


def lines_in(data: Bytes, *, breaks: bool = True) -> int:
    """Of the file, so those within cells count."""
    count = np.count_nonzero(data == NEWLINE)
    return int(count + np.count_nonzero(data == BREAK) if breaks else count)
