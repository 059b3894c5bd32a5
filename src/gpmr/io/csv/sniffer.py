"""Finds the table in the start of a file: its delimiter, its header and what stands above it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from gpmr.io.csv import cells
from gpmr.io.csv.options import GPMR_TSV, CsvOptions, option_error, shown
from gpmr.io.csv.quotes import Unclosed, quotes_of
from gpmr.io.csv.rows import misquoted, splitter_of
from gpmr.io.text import tsv
from gpmr.model.delimited import NOT_AVAILABLE, Dialect
from gpmr.model.errors import InputError
from gpmr.model.sources import Location

_DELIMITERS = "\t;|,"  # a comma comes last, since cells hold it most often
_ROWS = 100
_BYTES = 32 << 10
_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n])"?[,;\t]*\r?\n', re.IGNORECASE)
_RETURN_ENDS_LINE = re.compile(rb'(?:[^"\r\n]++|"[^"\n]*+")*+\r++[^\n]')
_ONE_NUMBER = re.compile(rb"\s*[-+]?[0-9][0-9.]*(,[0-9][0-9.,]*)?\s*")
_NUMBER_IN_TEXT = re.compile(r"^\W*\d|\b\d+[.,]\d")
_SPACED_NUMBERS = re.compile(rb"\s*(?:[-+.0-9eE]++\s++)++[-+.0-9eE]++\s*")
_LABEL = re.compile(r"[^\W\d][^@:\n]{0,60}|")


@dataclass
class Sniffed:
    """The rows start at byte `offset` of the text. `guesses` are sentences, by topic."""

    dialect: Dialect
    offset: int
    width: int
    spare: int
    labels: tuple[str, ...] | None
    header: bytes
    guesses: dict[str, str] = field(default_factory=dict)


class _Row(NamedTuple):
    start: int
    line: bytes
    labels: list[str]
    above: bytes | None
    """The blank line or comment just before it."""

    @property
    def filled(self) -> int:
        return sum(map(bool, self.labels))

    @property
    def trailing(self) -> int:
        return next((n for n, label in enumerate(self.labels[::-1]) if label), 0)


def lines_of(text: bytes, dialect: Dialect, size: int) -> list[bytes]:
    """The rows in about the first `size` bytes. Reading them will find what is wrong with them."""
    text = text[: text.find(b"\n", size) + 1 or len(text)]
    data, quotes = np.frombuffer(bytearray(text), np.uint8), quotes_of(dialect)
    with suppress(Unclosed):
        text = quotes.mark(data, quotes.scan(data)).tobytes() or text
    return text.split(b"\n")[:-1]


def shape_of(text: bytes, where: Location, options: CsvOptions) -> Sniffed | None:
    """None if it has no rows. `text` is whole lines, which start `where`."""
    if options.dialect == GPMR_TSV:
        return by_first_line(text, 0, options.dialect_for("\t"), has_header=bool(options.header))
    if _RETURN_ENDS_LINE.match(text):
        raise InputError(
            f"{where}: some lines end with \\r and some with \\n; "
            "give the file one kind of ending, as `tr '\\r' '\\n'` does"
        )
    named = _SEPARATOR_LINE.match(text)
    start = named.end() if named else 0
    delimiter = options.delimiter or (named[1].decode("latin-1") if named else None)
    guesses = {}
    if delimiter is None or not delimiter.isascii():
        delimiter, rival = _delimiter(text, start, options)
        if rival:
            settled = options.spell("delimiter", rival)
            guesses["delimiter"] = (
                f"cells are taken to end at {delimiter!r}, though {settled} fits too"
            )
    dialect = options.dialect_for(delimiter)
    if rows := _rows(text, start, dialect):
        return _Table(text, start, where, options, dialect, rows, guesses).shape()
    if options.keep_empty_rows and not options.header:
        return by_first_line(text, start, dialect, has_header=False)
    return None


def by_first_line(text: bytes, start: int, dialect: Dialect, *, has_header: bool) -> Sniffed | None:
    """Return the shape of a table that begins with the line at `start`, whatever that holds."""
    if (end := text.find(b"\n", start)) < 0:
        return None
    line = text[start:end].rstrip(b"\r")
    labels = splitter_of(dialect).labels(line) or [""]
    if not has_header:
        return Sniffed(dialect, start, len(labels), 0, None, b"")
    names = tuple(map(tsv.parse_cell, labels) if dialect.is_gpmr_tsv else labels)
    return Sniffed(dialect, end + 1, len(labels), 0, names, line)


def _rows(text: bytes, start: int, dialect: Dialect) -> list[_Row]:
    splitter = splitter_of(dialect)

    def each(size: int) -> Iterator[_Row]:
        at, above = start, None
        for line in lines_of(text[start:], dialect, size):
            if splitter.is_blank(line) or splitter.is_remark(line):
                above = line
            else:
                yield _Row(at, line, splitter.labels(line) or [line.decode("latin-1")], above)
                above = None
            at += len(line) + 1

    rows = list(islice(each(_BYTES), _ROWS))
    return rows if len(rows) > 4 else list(islice(each(len(text)), _ROWS))


def _commonest_width(rows: list[_Row]) -> int:
    counts = Counter(len(row.labels) for row in rows)
    return max(counts, key=lambda width: (counts[width], width > 1))


def _delimiter(text: bytes, start: int, options: CsvOptions) -> tuple[str, str | None]:
    """The one that cuts the most rows into equally many cells, and any that does as well."""

    def score(delimiter: str) -> int:
        if delimiter.encode() not in text:
            return 0
        rows = _rows(text, start, options.dialect_for(delimiter))
        cut = [row for row in rows if len(row.labels) > 1]
        if not cut or (delimiter == "\t" and all(r.filled < 2 and not r.labels[0] for r in cut)):
            return 0
        width, first = _commonest_width(cut), rows.index(cut[0])
        if first and _SPACED_NUMBERS.fullmatch(rows[first - 1].line):
            return 0
        count = sum(len(row.labels) == width for row in cut)
        is_table = len(cut) > 1 and 2 * count > len(rows) - first
        return count if is_table or first == 0 or cut == rows[1:] else 0

    rows = _rows(text, start, options.dialect_for(" "))
    if "," in (options.decimal, options.thousands) and _are_single_numbers(rows[1:] or rows):
        return ";", None
    scores = {delimiter: score(delimiter) for delimiter in _DELIMITERS}
    best, second, *_ = sorted(scores, key=lambda delimiter: -scores[delimiter])
    if scores[best]:
        return best, second if scores[second] == scores[best] else None
    if not rows or _commonest_width(rows) == 1 or len(rows[-1].labels) == 1:
        return ",", None
    if options.fallback_delimiter == " ":
        return " ", None
    return (" ", ",") if set(map(cells.kind_of, rows[-1].labels)) == {"number"} else (",", None)


def _are_single_numbers(rows: list[_Row]) -> bool:
    return all(_ONE_NUMBER.fullmatch(row.line) for row in rows)


class _Table:
    """A header is told from the rows by its text in columns that hold numbers, dates or truths."""

    def __init__(
        self,
        text: bytes,
        start: int,
        where: Location,
        options: CsvOptions,
        dialect: Dialect,
        rows: list[_Row],
        guesses: dict[str, str],
    ) -> None:
        self._text = text
        self._start = start
        self._where = where
        self._options = options
        self._dialect = dialect
        self._rows = rows
        self._guesses = guesses
        self._expects_names = not options.names and not options.by_position
        self._may_be_gpmr_tsv = (
            options.dialect is None
            and options.delimiter in (None, "\t")
            and tsv.may_be(where.file or "", text)
        )
        self._missing = {"", *NOT_AVAILABLE, *(options.missing or ())}
        self._width = _commonest_width(rows[len(rows) // 2 :])
        body = [row.labels for row in rows[len(rows) // 2 :] if len(row.labels) == self._width]
        self._kinds = [
            self._kind(column) if options.minds(index) else None
            for index, column in enumerate(zip(*body, strict=True))
        ]

    def shape(self) -> Sniffed:
        options = self._options
        first = 0 if options.header is False else self._first_row()
        top, *below = self._rows[first:]
        self._check_escapes(self._rows[: first + 1])
        self._check_single_column(first)
        if first:
            last = self._line(self._rows[first - 1])
            self._guesses["skip"] = (
                f"the table is taken to start below {shown(self._rows[first - 1].line)} "
                f"in line {last} ({options.spell('skip', self._line(top) - 1)} says so)"
            )
        if not (self._is_header(top, below) if options.header is None else options.header):
            return self._without_header([top, *below])
        self._check_second_header(top, below)
        full, least = self._widths(below or [top])
        width = max(len(top.labels) - top.trailing, min(len(top.labels), least))
        labels: tuple[str, ...] = tuple(top.labels[:width])
        if self._dialect.delimiter == " " and options.by_position and width != full:
            width, labels = full, ("",) * full  # the names themselves hold spaces
        spare = full - width if least <= width < full else 0
        offset, line = top.start + len(top.line) + 1, top.line.rstrip(b"\r")
        return Sniffed(self._dialect, offset, width, spare, labels, line, self._guesses)

    def _without_header(self, rows: list[_Row]) -> Sniffed:
        options, top = self._options, rows[0]
        full, least = self._widths(rows)
        width = least if len(top.labels) == full else len(top.labels)
        if options.fill:
            width = max(len(row.labels) - row.trailing for row in rows)
        if options.names and (width <= len(options.names) <= full or options.fill):
            width = max(width, len(options.names))
        labels = self._names_in_comment(top, width) if options.header is None else None
        if labels:
            self._guesses["comment"] = (
                f"the comment {shown(top.above or b'')} is taken to be the header"
            )
        elif options.header is None and self._expects_names:
            self._guesses["no header"] = (
                f"line {self._line(top)} is taken to be a row, not a header ({self._either})"
            )
        if self._may_be_gpmr_tsv and (self._guesses or tsv.differs_from_csv(self._text)):
            self._guesses["dialect"] = self._dialect_advice
        # An empty row, or a comment that could be a row, must be judged as the rows are.
        is_judged = (options.header is False and not self._start) or options.keep_empty_rows
        offset = self._start if is_judged and not labels and top is self._rows[0] else top.start
        spare = full - width if least <= width < full else 0
        return Sniffed(self._dialect, offset, width, spare, labels, b"", self._guesses)

    def _names_in_comment(self, top: _Row, width: int) -> tuple[str, ...] | None:
        """As `numpy.savetxt` writes them."""
        labels = splitter_of(self._dialect).labels((top.above or b"").lstrip(b"# ")) or []
        fits = width > 1 and len(labels) == width and all(map(str.isidentifier, labels))
        return tuple(labels) if fits and self._expects_names else None

    def _widths(self, rows: list[_Row]) -> tuple[int, int]:
        """The cells of most rows, with and without those at the end that are always empty."""
        full = _commonest_width(rows)
        return full, full - min(row.trailing for row in rows if len(row.labels) == full)

    def _kind(self, column: tuple[str, ...]) -> str | None:
        kinds = [cells.kind_of(label) for label in column if label not in self._missing]
        kind, count = Counter(filter(None, kinds)).most_common(1)[0] if any(kinds) else (None, 0)
        return kind if 2 * count >= len(kinds) else None

    def _evidence(self, row: _Row) -> tuple[int, int]:
        """How many of its cells in typed columns are of their column's kind, and how many not."""
        fits = [
            cells.kind_of(label) == kind
            for label, kind in zip(row.labels, self._kinds, strict=False)
            if kind and label not in self._missing
        ]
        return sum(fits), len(fits) - sum(fits)

    def _is_data(self, row: _Row) -> bool:
        typed = sum(map(bool, self._kinds))
        return len(row.labels) == self._width and 2 * self._evidence(row)[0] > typed

    def _has_names(self, row: _Row) -> bool:
        values, texts = self._evidence(row)
        return bool(texts) and not values and row.filled > (self._width > 1)

    def _first_row(self) -> int:
        rows = self._rows
        data = next((index for index, row in enumerate(rows) if self._is_data(row)), 0)
        for index in reversed(range(1, data)):
            header = rows[index]
            is_apart = header.above is not None or not rows[index - 1].filled
            stands_out = is_apart or all(
                row.filled < header.filled or len(row.labels) != len(header.labels) == self._width
                for row in rows[:index]
            )
            if stands_out and self._has_names(header):
                return index
        first = 0
        while first + 1 < len(rows) and self._is_title(rows[first], rows[first + 1]):
            first += 1
        return first

    def _is_title(self, row: _Row, following: _Row) -> bool:
        if self._width == 1 or row.filled > 1 or cells.kind_of(row.labels[0]) or not row.labels[0]:
            return False
        if len(row.labels) == 1:  # but a lone name may head a column of cells like `1,`
            return self._widths(self._rows[len(self._rows) // 2 :])[1] > 1
        if following.above is not None:
            return following.filled > 1
        return self._width > 2 and following.filled > 1 and not self._evidence(following)[0]

    def _is_header(self, top: _Row, below: list[_Row]) -> bool:
        options, (values, texts) = self._options, self._evidence(top)
        if options.is_header:
            return options.is_header(self._at(top), top.labels, [row.labels for row in below])
        if options.names and [*map(str.lower, options.names)] == [*map(str.lower, top.labels)]:
            return True
        typed = (label for label, kind in zip(top.labels, self._kinds, strict=False) if kind)
        has_numbers = any(map(_NUMBER_IN_TEXT.search, typed))
        if texts and (values or (has_numbers and options.by_position)):
            raise option_error(
                f"{self._at(top)}: {shown(top.line)} could be a header or a row; {self._either}"
            )
        if values or (not texts and (options.names or (options.by_position and any(self._kinds)))):
            return False
        if not self._expects_names or has_numbers or (not texts and self._is_odd(top, below)):
            self._guesses["header"] = (
                f"line {self._line(top)}, {shown(top.line)}, is taken to be a header "
                f"({self._either})"
            )
            if self._may_be_gpmr_tsv and not texts:
                self._guesses["dialect"] = self._dialect_advice
        return True

    def _is_odd(self, top: _Row, below: list[_Row]) -> bool:
        """Whether there is a reason to doubt a header for which the columns give no evidence."""
        recurs = any(
            a and a == b for r in below for a, b in zip(top.labels, r.labels, strict=False)
        )
        has_rival = len(splitter_of(self._dialect).split(top.above or b"") or ()) == self._width > 1
        are_names = all(map(_LABEL.fullmatch, top.labels))
        return recurs or has_rival or not are_names or any(self._kinds) or self._may_be_gpmr_tsv

    @property
    def _either(self) -> str:
        spell = self._options.spell
        return f"{spell('header', True)} or {spell('header', False)} says which"

    @property
    def _dialect_advice(self) -> str:
        spell = self._options.spell
        return (
            f"if gpmr wrote these rows, only {spell('dialect', GPMR_TSV)} reads them exactly "
            f"({spell('dialect', 'csv')} says that it did not)"
        )

    def _check_escapes(self, rows: list[_Row]) -> None:
        """Refuse a row with escaped quotes that would otherwise pass for a title or a header."""
        splitter = splitter_of(self._dialect)
        for row in rows:
            if splitter.seems_escaped(row.line) and splitter.split(row.line) is None:
                raise option_error(f"{self._at(row)}: {misquoted(self._options)}")

    def _check_second_header(self, top: _Row, below: list[_Row]) -> None:
        if len(below) < 3 or self._options.types is not None:
            return
        values, texts = self._evidence(below[0])
        if texts > 1 and not values and below[0].line != top.line:
            line = self._line(below[0])
            raise option_error(
                f"{self._at(below[0])}: {shown(below[0].line)} looks like a second header. "
                f"If it has the names, pass skip={line - 1}; if not, skip={line} and names=[...]; "
                "if it is a row, say what the columns hold with types="
            )

    def _check_single_column(self, first: int) -> None:
        options, rows = self._options, self._rows[first:]
        if options.delimiter or self._dialect.delimiter != "," or self._width == 1:
            return
        lacks_commas = first or any(len(row.labels) == 1 for row in rows)
        if lacks_commas and _are_single_numbers(rows) and not (first and rows[0].above is not None):
            row = next(row for row in rows if len(row.labels) > 1)
            raise option_error(
                f"{self._at(row)}: {shown(row.line)} could be one number or several; say which "
                f"with {options.spell('decimal', ',')}, {options.spell('thousands', ',')} or "
                f"{options.spell('delimiter', ',')}"
            )

    def _line(self, row: _Row) -> int:
        return (self._where.line or 1) + self._text.count(b"\n", 0, row.start)

    def _at(self, row: _Row) -> Location:
        return Location(self._where.file, self._line(row))
