"""One file of delimited text, cut into splits of whole rows.

A row belongs to the split in which it starts. Streams are cut as they are read. A large file is cut
by offset, and each split works out alone whether it starts within a quoted cell: such a cell must
close properly within `longest_cell` bytes, or the split that owns it stops the job, and that rules
it out for almost every split. The others read back until the quotes allow only one answer.

For a GPU, a split that starts with a row stays in its file, and the device checks that no cell
spans lines. If one does, the host reads the split after all.
"""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

from gpmr.io.csv.chunks import NOTHING, CsvChunk, Reading, UncheckedRows, UnreadRows, lines_in
from gpmr.io.csv.options import CsvOptions, option_error
from gpmr.io.csv.quotes import NEWLINE, Quotes, Unclosed, address, find, quotes_of
from gpmr.io.fs import paths, remote
from gpmr.io.fs.file_ranges import FileRange
from gpmr.io.text.encodings import UTF8, WESTERN, WINDOW, Decoding
from gpmr.io.text.line_numbers import Locator, below
from gpmr.io.text.source import TextSource
from gpmr.io.text.splits import (
    DirectSplit,
    FileSegment,
    FileSplit,
    LineChunk,
    TextFile,
    count,
    ending_at,
)
from gpmr.model import sources
from gpmr.model.errors import InputError
from gpmr.model.sources import Allocate, Bytes, Chunk, Location, Sizing, Split

HEAD = 1 << 20
_NEAR = 16 << 10


class _Lines(TextSource):
    """A table's files share a `Decoding`, so that a guess at their encoding is reported once."""

    def __init__(self, path: str, decoding: Decoding) -> None:
        super().__init__(path, None)
        self._shared = decoding

    def _decoding(self) -> Decoding:
        return self._shared


def _bytes_of(split: Split) -> Bytes:
    return _as_utf8(split.load(sources.allocate), sources.allocate)


def _as_utf8(chunk: Chunk, allocate: Allocate) -> Bytes:
    """A file that is cut by offset may start as ASCII and go on as Latin-1."""
    assert isinstance(chunk, LineChunk)
    data: Bytes = chunk.packed()[0]
    for _, offset, _, file in chunk.parts:
        if not isinstance(file, TextFile) or file.encoding == UTF8 or data.max() < 128:
            continue
        if file.encoding_by(offset + len(data)) == WESTERN:
            text = b"".join(line + b"\n" for _, line in chunk.records())
            return np.concatenate([np.frombuffer(text, np.uint8)], out=allocate(len(text)))
    return data


class CsvFile:
    """It has read its `head`: the lines after those that the user skips. It can be cut once."""

    def __init__(self, path: str, options: CsvOptions, decoding: Decoding) -> None:
        self.where = Location(path, options.skip + 1)
        self.head, self.is_whole, self.has_mark = b"", True, False
        self._path = path
        self._options = options
        self._rest = _Lines(path, decoding).splits(Sizing(HEAD, HEAD, 1))[0]
        self._plain: TextFile | None = None
        self._read = self._skipped = 0
        left = options.skip
        for split in self._rest:
            chunk = split.load(sources.allocate)
            self._plain = split.pieces[0].file if isinstance(split, FileSplit) else None
            self.has_mark |= chunk.origin()[1] == len(codecs.BOM_UTF8) and not self._read
            self._read += split.size
            *skipped, text = _as_utf8(chunk, sources.allocate).tobytes().split(b"\n", left)
            left -= len(skipped)
            self._skipped += sum(map(len, skipped)) + len(skipped)
            self.head += text
            if len(self.head) >= HEAD:
                self.is_whole = False
                break

    def splits(self, reading: Reading, offset: int, size: int, direct: int) -> Iterator[Split]:
        """Of the rows that start at that `offset` in the head. `direct` is as in `Sizing`."""
        file, start = self._plain, self._skipped + offset
        # Past the window, offsets in the head may not be those in the file.
        if not file or self.is_whole or start > WINDOW or size < 2 * self._options.longest_cell:
            return self._in_order(reading, offset, size)
        handle = None
        if size <= direct <= 4 * file.size and self._may_stay_unread(reading, offset):
            size, handle = direct, paths.Handle(file.path)
        starts = range(file.first + start, file.size, size)
        return (
            _CutSplit(reading, FileSegment(file, at, min(at + size, file.size), handle), starts[0])
            for at in starts
        )

    def _may_stay_unread(self, reading: Reading, offset: int) -> bool:
        """Where the first rows span lines, nearly every split would be sent twice."""
        if reading.compiled or reading.partition_cells or remote.is_url(self._path):
            return False
        sample = _whole_lines(np.frombuffer(self.head, np.uint8)[offset : offset + 4 * _NEAR])
        try:
            return not len(quotes_of(reading.layout.dialect).scan(sample).breaks)
        except Unclosed:
            return False

    def _in_order(self, reading: Reading, offset: int, size: int) -> Iterator[Split]:
        line, start = (
            self._options.skip + 1 + self.head.count(b"\n", 0, offset),
            self._skipped + offset,
        )
        quotes, tail = quotes_of(reading.layout.dialect), NOTHING
        first = np.frombuffer(bytearray(self.head[offset:]), np.uint8), self._read
        blocks = chain([first], ((_bytes_of(split), split.size) for split in self._rest))
        held = HeldSplit(reading, Location(self._path, line), start)
        for block, read in blocks:
            held.size += read
            data = np.concatenate([tail, block]) if len(tail) else block
            try:
                scan = quotes.scan(data)
            except Unclosed as error:
                yield held
                where = Location(self._path, line + count(data[: error.offset]))
                raise _unclosed(where, self._options) from None
            rows, tail = quotes.mark(data, scan), data[scan.end :]
            while len(rows):
                last = min(size - held.bytes, len(rows)) - 1
                part, rows = np.split(rows, [last + find(rows[last:], NEWLINE) + 1])
                held.add(part)
                line, start = line + lines_in(part, breaks=len(scan.breaks) > 0), start + len(part)
                if held.bytes >= size:
                    yield held
                    held = HeldSplit(reading, Location(self._path, line), start)
        if held.size or held.bytes:
            yield held
        if len(tail):
            raise _unclosed(Location(self._path, line), self._options)


class HeldSplit(Split):
    def __init__(self, reading: Reading, where: Location, start: int) -> None:
        self.size = self.bytes = 0
        self._reading = reading
        self._where = where
        self._start = start
        self._parts: list[Bytes] = []

    def add(self, rows: Bytes) -> None:
        self._parts.append(rows)
        self.bytes += len(rows)

    def held_bytes(self) -> int:
        return self.bytes

    def load(self, allocate: Allocate) -> Chunk:
        trailer = self._reading.trailer(self.bytes)
        data = np.concatenate([*self._parts, trailer], out=allocate(self.bytes + len(trailer)))
        file, first = self._where.file, partial(Location, self._where.file, self._where.line)
        return CsvChunk.of(self._reading, data, self.bytes, first, (file, self._start))


class _CutSplit(Split):
    """The file's rows begin at byte `first`."""

    def __init__(self, reading: Reading, piece: FileSegment, first: int) -> None:
        self._own = FileSplit([piece])
        self.size = self._own.size + (first - piece.file.first) * (piece.start == first)
        self._reading = reading
        self._piece = piece
        self._first = first

    def files(self) -> list[str]:
        return self._own.files()

    @property
    def _quotes(self) -> Quotes:
        return quotes_of(self._reading.layout.dialect)

    def load(self, allocate: Allocate) -> Chunk:
        buffers: list[Bytes] = []

        def with_room(size: int) -> Bytes:
            buffers[:] = [allocate(size + _NEAR)]
            return buffers[0][:size]

        chunk = self._own.load(with_room)
        data, (file, origin) = _as_utf8(chunk, with_room), chunk.origin()
        if not len(data):
            return CsvChunk(self._reading, data, 0, partial(Location, file), (file, origin))
        start = self._first_row(data) if self._piece.start > self._first else 0
        first = below(chunk.locator(0), count(data[:start]) if start else 0)
        rows, last = self._rows(data[start:], first)
        trailer = self._reading.trailer(size := len(rows) + len(last))
        if len(last) or len(trailer):
            can_stay = buffers and not (len(trailer) and address(rows) % 8)  # words are aligned
            more = np.concatenate([last, trailer])
            rows = _joined(rows, more, buffers[0] if can_stay else NOTHING, allocate)
        return CsvChunk.of(self._reading, rows, size, first, (file, origin + start))

    def load_for_compiled(self, allocate: Allocate) -> Chunk:
        piece, dialect = self._piece, self._reading.layout.dialect
        if piece.handle is None or piece.handle.descriptor is None:
            return self.load(allocate)
        text, _ = (chunk := DirectSplit([piece]).load(allocate)).packed()
        if not (isinstance(text, FileRange) and self._starts_with_row(text, allocate)):
            return self.load(allocate)
        on_host = partial(self.load, sources.allocate)
        rows = UncheckedRows(
            on_host, text, dialect.marks, must_be_ascii=piece.file.encoding != UTF8
        )
        return UnreadRows(self._reading, rows, chunk.locator(0), chunk.origin())

    def _starts_with_row(self, text: FileRange, allocate: Allocate) -> bool:
        """False also if its start cannot tell."""
        if self._piece.start == self._first:
            return True
        stored = text.stored[: self._reading.options.longest_cell + _NEAR]
        stored.read_into(head := allocate(len(stored)))
        doubt = self._quotes.may_start_inside(_whole_lines(head))
        return doubt is not None and not (doubt and self._starts_inside())

    def _rows(self, data: Bytes, first: Locator) -> tuple[Bytes, Bytes]:
        """Those that end within it, and the one that goes on into the next split."""
        quotes, at = self._quotes, 0
        try:
            scan = quotes.scan(data)
            rows, last, at = quotes.mark(data, scan), data[scan.end :], scan.end
            if not len(last):
                return rows, last
            for more in self._later():
                if end := quotes.row_end(last := np.concatenate([last, more])):
                    return rows, quotes.mark(last, quotes.scan(last[:end]))
            raise Unclosed(0)
        except Unclosed as error:
            where = below(first, lines_in(data[:at]) + count(data[at : at + error.offset]))()
            raise _unclosed(where, self._reading.options) from None

    def _first_row(self, data: Bytes) -> int:
        if not self._may_start_inside(data) or not self._starts_inside():
            return 0
        try:
            return self._quotes.row_end(data, inside=True) or len(data)
        except Unclosed:  # which the row's owner reports
            return len(data)

    def _may_start_inside(self, data: Bytes) -> bool:
        later = self._later()
        while (answer := self._quotes.may_start_inside(data)) is None:
            if (more := next(later, None)) is None:
                return False
            data = np.concatenate([data, more])
        return answer

    def _starts_inside(self) -> bool:
        here = {False: False, True: True}  # given whether the earlier text starts inside
        for data in self._earlier():
            ends = {
                inside: self._quotes.ends_inside(data, inside=inside) for inside in (False, True)
            }
            here = {inside: here[end] for inside, end in ends.items() if end in here}
            if len(set(here.values())) < 2:
                return any(here.values())
        return here[False]

    def _later(self) -> Iterator[Bytes]:
        file, at, size = self._piece.file, self._piece.stop, _NEAR
        while at < file.size:
            yield _bytes_of(FileSplit([FileSegment(file, at, min(at + size, file.size))]))
            at, size = at + size, min(2 * size, max(_NEAR, self.size))

    def _earlier(self) -> Iterator[Bytes]:
        """Backwards. The nearest lines usually decide."""
        file, at, size = self._piece.file, self._piece.start, _NEAR
        while at > self._first:
            yield _bytes_of(FileSplit([FileSegment(file, max(self._first, at - size), at)]))
            at, size = at - size, min(4 * size, 2 * self._reading.options.longest_cell + _NEAR)


def _whole_lines(data: Bytes) -> Bytes:
    return data[: len(data) - len(ending_at(data, len(data)))]


def _joined(rows: Bytes, last: Bytes, buffer: Bytes, allocate: Allocate) -> Bytes:
    """Where `rows` are, if their `buffer` has room."""
    start, size = address(rows) - address(buffer), len(rows) + len(last)
    if len(rows) and 0 <= start <= len(buffer) - size:
        buffer[start + len(rows) : start + size] = last
        return buffer[start : start + size]
    both = np.concatenate([rows, last])  # since `allocate` may give that buffer again
    return np.concatenate([both], out=allocate(size))


def _unclosed(where: Location, options: CsvOptions) -> InputError:
    longer = "" if options.command else "; longest_cell= allows a longer cell"
    return option_error(
        f"{where}: a quote opens a cell, but none ends it within {options.longest_cell:,} bytes; "
        f"close it, and {options.quote_advice()}{longer}"
    )
