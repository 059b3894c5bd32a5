"""One file of delimited text, cut into splits of whole rows.

A row belongs to the split in which it starts. Streams are cut as they are read. A large file is cut
by offset, and each split works out alone whether it starts within a quoted cell: such a cell must
close properly within `longest_cell` bytes, or the split that owns it stops the job, and that rules
it out for almost every split. The others read back until the quotes allow only one answer.
"""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

import numpy as np

from gpmr.io.decoding import UTF8, WESTERN, Decoding
from gpmr.io.delimited.chunks import Locator, Reading, RowChunk, below, lines_in
from gpmr.io.delimited.options import Options
from gpmr.io.delimited.quotes import NEWLINE, Quotes, Unclosed, find, quotes_of
from gpmr.io.lines import FileSplit, LineChunk, TextFile
from gpmr.io.text import TextSource
from gpmr.model import sources
from gpmr.model.errors import InputError
from gpmr.model.sources import Allocate, Bytes, Chunk, Location, Sizing, Split

HEAD = 1 << 20
_NEAR = 64 << 10
_NOTHING = np.empty(0, np.uint8)


@dataclass(frozen=True)
class _Text:
    """A file's lines, in splits of `size` bytes."""

    path: str
    decoding: Decoding
    size: int

    def splits(self) -> Iterator[Split]:
        return _Lines(self.path, self.decoding).splits(Sizing(self.size, self.size, 1))[0]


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
    data = chunk.packed()[0]
    for _, offset, _, file in chunk.parts:
        if not isinstance(file, TextFile) or file.encoding == UTF8 or data.max() < 128:
            continue
        if file.encoding_by(offset + len(data)) == WESTERN:
            text = b"".join(line + b"\n" for _, line in chunk.records())
            return np.concatenate([np.frombuffer(text, np.uint8)], out=allocate(len(text)))
    return data


class File:
    """It has read its `head`: the lines after those that the user skips. It can be cut once."""

    def __init__(self, path: str, options: Options, decoding: Decoding) -> None:
        self.where = Location(path, options.skip + 1)
        self._path = path
        self._decoding = decoding
        self._options = options
        self._rest = _Text(path, decoding, HEAD).splits()
        self._by_offset = True
        self._read = self._skipped = 0
        self.head, self.is_whole, self.has_mark = b"", True, False
        left = options.skip
        for split in self._rest:
            self._read += split.size
            self._by_offset &= isinstance(split, FileSplit)
            chunk = split.load(sources.allocate)
            self.has_mark |= chunk.origin()[1] == len(codecs.BOM_UTF8) and not self.head
            *skipped, text = _as_utf8(chunk, sources.allocate).tobytes().split(b"\n", left)
            left -= len(skipped)
            self._skipped += sum(map(len, skipped)) + len(skipped)
            self.head += text
            if len(self.head) >= HEAD:
                self.is_whole = False
                break

    def splits(self, reading: Reading, offset: int, size: int) -> Iterator[Split]:
        """Of the rows that start at that `offset` in the head."""
        start = self._skipped + offset
        if (
            self._by_offset
            and not self.is_whole
            and size >= 2 * max(start, self._options.longest_cell)
        ):
            text = _Text(self._path, self._decoding, size)
            return (
                _CutSplit(reading, text, start, index, split)
                for index, split in enumerate(text.splits())
            )
        return self._in_order(reading, offset, size)

    def _in_order(self, reading: Reading, offset: int, size: int) -> Iterator[Split]:
        line, start = (
            self._options.skip + 1 + self.head.count(b"\n", 0, offset),
            self._skipped + offset,
        )
        quotes, tail = quotes_of(reading.layout.dialect), _NOTHING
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
                where = Location(self._path, line + lines_in(data[: error.offset]))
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

    def load(self, allocate: Allocate) -> Chunk:
        data = np.concatenate([_NOTHING, *self._parts], out=allocate(self.bytes))
        file, line = self._where.file, self._where.line
        return RowChunk.of(self._reading, data, partial(Location, file, line), (file, self._start))


class _CutSplit(Split):
    """The file's rows begin at byte `start` of its first split."""

    def __init__(self, reading: Reading, text: _Text, start: int, index: int, own: Split) -> None:
        self.size = own.size
        self._reading = reading
        self._text = text
        self._start = start
        self._index = index
        self._own = own

    @property
    def _quotes(self) -> Quotes:
        return quotes_of(self._reading.layout.dialect)

    def load(self, allocate: Allocate) -> Chunk:
        chunk = self._own.load(allocate)
        data, (file, origin) = _as_utf8(chunk, allocate), chunk.origin()
        if not len(data):
            return RowChunk(self._reading, data, partial(Location, file), (file, origin))
        start = self._first_row(data) if self._index else self._start
        first = partial(below, chunk.locator(0), lines_in(data[:start]))
        rows = self._rows(data[start:], first, allocate)
        return RowChunk.of(self._reading, rows, first, (file, origin + start))

    def _rows(self, data: Bytes, first: Locator, allocate: Allocate) -> Bytes:
        quotes, at = self._quotes, 0
        try:
            scan = quotes.scan(data)
            rows, at = quotes.mark(data, scan), scan.end
            if at == len(data):
                return rows
            last = data[at:]
            for more in self._later():
                if end := quotes.row_end(last := np.concatenate([last, more])):
                    both = np.concatenate([rows, quotes.mark(last, quotes.scan(last[:end]))])
                    return np.concatenate([both], out=allocate(len(both)))  # it may reuse `data`
            raise Unclosed(0)
        except Unclosed as error:
            where = below(first, lines_in(data[: at + error.offset]))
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
        yield from map(_bytes_of, islice(self._text.splits(), self._index + 1, None))

    def _earlier(self) -> Iterator[Bytes]:
        """Backwards. The nearest lines usually decide."""
        splits = list(islice(self._text.splits(), self._index))
        while splits:
            data = _bytes_of(splits.pop())[0 if splits else self._start :]
            near = max(0, len(data) - _NEAR)
            yield from np.split(data, [near + find(data[near:], NEWLINE) + 1])[::-1]


def _unclosed(where: Location, options: Options) -> InputError:
    advice = (
        ""
        if options.command
        else (". quote='' reads quotes as text, and longest_cell= allows a longer cell")
    )
    return InputError(
        f"{where}: a quote opens a cell, but none ends it within {options.longest_cell:,} bytes; "
        f"close it, and double the quotes within{advice}"
    )
