"""The sniffer, which finds the table in the start of a file: its delimiter, header and preamble.

Where the text allows two readings, it warns of its guess, or raises if a wrong guess would lose or
change a row. Either message names the option that settles the matter.
"""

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
from gpmr.io.csv.quotes import UnclosedQuote, scanner_of
from gpmr.io.csv.rows import misquoted_message, splitter_of
from gpmr.io.text import tsv
from gpmr.model.delimited import NOT_AVAILABLE, Dialect
from gpmr.model.errors import InputError
from gpmr.model.sources import Location

_DELIMITERS = "\t;|,"  # a comma comes last, since cells hold it most often
# The sniffer judges by the first rows within both limits. If that leaves fewer than five rows, it
# ignores the limit on bytes.
_MAX_ROWS = 100
_MAX_BYTES = 32 << 10
_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n])"?[,;\t]*\r?\n', re.IGNORECASE)
_RETURN_ENDS_LINE = re.compile(rb'(?:[^"\r\n]++|"[^"\n]*+")*+\r++[^\n]')
_ONE_NUMBER = re.compile(rb"\s*[-+]?[0-9][0-9.]*(,[0-9][0-9.,]*)?\s*")
_NUMBER_IN_TEXT = re.compile(r"^\W*\d|\b\d+[.,]\d")
_SPACED_NUMBERS = re.compile(rb"\s*(?:[-+.0-9eE]++\s++)++[-+.0-9eE]++\s*")
_LABEL = re.compile(r"[^\W\d][^@:\n]{0,60}|")


@dataclass
class Sniffed:
    """What the sniffer has found out about one file."""

    dialect: Dialect
    offset: int
    """The byte of the text at which the rows start."""
    width: int
    """The number of columns."""
    spare: int
    """The number of empty cells that follow the columns in each row."""
    labels: tuple[str, ...] | None
    """The header's cells, or None if there is no header."""
    header: bytes
    """The header's line, or b"" if there is none."""
    guesses: dict[str, str] = field(default_factory=dict)
    """Sentences that tell the user what was assumed, by their topic."""


class _SampleRow(NamedTuple):
    """A line that is neither blank nor a comment, with its offset and the text of its cells."""

    start: int
    line: bytes
    cells: list[str]
    above: bytes | None
    """The blank line or comment just before it, if there is one."""

    @property
    def filled(self) -> int:
        """The number of cells that are not empty."""
        return sum(map(bool, self.cells))

    @property
    def trailing(self) -> int:
        """The number of empty cells after the last filled one."""
        return next((n for n, cell in enumerate(self.cells[::-1]) if cell), 0)


def sample_lines(text: bytes, dialect: Dialect, size: int) -> list[bytes]:
    """Return the rows in about the first `size` bytes, each as one line.

    A quote that is never closed is ignored here, and reported when the rows are read.
    """
    text = text[: text.find(b"\n", size) + 1 or len(text)]
    data, quotes = np.frombuffer(bytearray(text), np.uint8), scanner_of(dialect)
    with suppress(UnclosedQuote):
        text = quotes.mark(data, quotes.scan(data)).tobytes() or text
    return text.split(b"\n")[:-1]


def sniff(text: bytes, where: Location, options: CsvOptions) -> Sniffed | None:
    """Find the table in `text`, which is whole lines from `where` on. Return None without rows."""
    if options.dialect == GPMR_TSV:
        return sniff_first_line(text, 0, options.dialect_for("\t"), has_header=bool(options.header))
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
        delimiter, rival = _guess_delimiter(text, start, options)
        if rival:
            option = options.spell("delimiter", rival)
            guesses["delimiter"] = (
                f"cells are taken to end at {delimiter!r}, though {option} fits too"
            )
    dialect = options.dialect_for(delimiter)
    if rows := _sample_rows(text, start, dialect):
        return _HeaderFinder(text, start, where, options, dialect, rows, guesses).find()
    if options.keep_empty_rows and not options.header:
        return sniff_first_line(text, start, dialect, has_header=False)
    return None


def sniff_first_line(
    text: bytes, start: int, dialect: Dialect, *, has_header: bool
) -> Sniffed | None:
    """Describe a table that begins with the line at `start`, whatever that line holds."""
    if (end := text.find(b"\n", start)) < 0:
        return None
    line = text[start:end].rstrip(b"\r")
    labels = splitter_of(dialect).split_texts(line) or [""]
    if not has_header:
        return Sniffed(dialect, start, len(labels), 0, None, b"")
    names = tuple(map(tsv.parse_cell, labels) if dialect.is_gpmr_tsv else labels)
    return Sniffed(dialect, end + 1, len(labels), 0, names, line)


def _sample_rows(text: bytes, start: int, dialect: Dialect) -> list[_SampleRow]:
    """Return the first rows from `start` on, as this dialect splits them."""
    splitter = splitter_of(dialect)

    def each(size: int) -> Iterator[_SampleRow]:
        at, above = start, None
        for line in sample_lines(text[start:], dialect, size):
            if splitter.is_blank(line) or splitter.is_comment(line):
                above = line
            else:
                texts = splitter.split_texts(line) or [line.decode("latin-1")]
                yield _SampleRow(at, line, texts, above)
                above = None
            at += len(line) + 1

    rows = list(islice(each(_MAX_BYTES), _MAX_ROWS))
    return rows if len(rows) > 4 else list(islice(each(len(text)), _MAX_ROWS))


def _commonest_width(rows: list[_SampleRow]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width > 1))


def _guess_delimiter(text: bytes, start: int, options: CsvOptions) -> tuple[str, str | None]:
    """Return the delimiter that cuts most rows into equally many cells, and any that ties."""

    def score(delimiter: str) -> int:
        if delimiter.encode() not in text:
            return 0
        rows = _sample_rows(text, start, options.dialect_for(delimiter))
        cut = [row for row in rows if len(row.cells) > 1]
        if not cut or (delimiter == "\t" and all(r.filled < 2 and not r.cells[0] for r in cut)):
            return 0
        width, first = _commonest_width(cut), rows.index(cut[0])
        if first and _SPACED_NUMBERS.fullmatch(rows[first - 1].line):
            return 0
        count = sum(len(row.cells) == width for row in cut)
        is_table = len(cut) > 1 and 2 * count > len(rows) - first
        return count if is_table or first == 0 or cut == rows[1:] else 0

    rows = _sample_rows(text, start, options.dialect_for(" "))
    if "," in (options.decimal, options.thousands) and _are_single_numbers(rows[1:] or rows):
        return ";", None
    scores = {delimiter: score(delimiter) for delimiter in _DELIMITERS}
    best, second, *_ = sorted(scores, key=lambda delimiter: -scores[delimiter])
    if scores[best]:
        return best, second if scores[second] == scores[best] else None
    if not rows or _commonest_width(rows) == 1 or len(rows[-1].cells) == 1:
        return ",", None
    if options.fallback_delimiter == " ":
        return " ", None
    return (" ", ",") if set(map(cells.category_of, rows[-1].cells)) == {"number"} else (",", None)


def _are_single_numbers(rows: list[_SampleRow]) -> bool:
    return all(_ONE_NUMBER.fullmatch(row.line) for row in rows)


class _HeaderFinder:
    """The search for the header and the first row, once the delimiter is known.

    A header is told from the rows by having text in columns that hold numbers, dates or booleans.
    """

    def __init__(
        self,
        text: bytes,
        start: int,
        where: Location,
        options: CsvOptions,
        dialect: Dialect,
        rows: list[_SampleRow],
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
        body = [row.cells for row in rows[len(rows) // 2 :] if len(row.cells) == self._width]
        self._categories = [
            self._category(column) if options.informs_header(index) else None
            for index, column in enumerate(zip(*body, strict=True))
        ]

    def find(self) -> Sniffed:
        """Return the result, or raise InputError if the start of the file is ambiguous."""
        options = self._options
        first = 0 if options.header is False else self._first_row()
        top, *below = self._rows[first:]
        self._check_escapes(self._rows[: first + 1])
        self._check_single_column(first)
        if first:
            last = self._line_number(self._rows[first - 1])
            self._guesses["skip"] = (
                f"the table is taken to start below {shown(self._rows[first - 1].line)} "
                f"in line {last} ({options.spell('skip', self._line_number(top) - 1)} says so)"
            )
        if not (self._is_header(top, below) if options.header is None else options.header):
            return self._without_header([top, *below])
        self._check_second_header(top, below)
        with_spare, without_spare = self._widths(below or [top])
        width = max(len(top.cells) - top.trailing, min(len(top.cells), without_spare))
        labels: tuple[str, ...] = tuple(top.cells[:width])
        if self._dialect.delimiter == " " and options.by_position and width != with_spare:
            width, labels = with_spare, ("",) * with_spare  # the names themselves hold spaces
        spare = with_spare - width if without_spare <= width < with_spare else 0
        offset, line = top.start + len(top.line) + 1, top.line.rstrip(b"\r")
        return Sniffed(self._dialect, offset, width, spare, labels, line, self._guesses)

    def _without_header(self, rows: list[_SampleRow]) -> Sniffed:
        """Describe a table whose first line is a row, though a comment above may name it."""
        options, top = self._options, rows[0]
        with_spare, without_spare = self._widths(rows)
        width = without_spare if len(top.cells) == with_spare else len(top.cells)
        if options.fill:
            width = max(len(row.cells) - row.trailing for row in rows)
        if options.names and (width <= len(options.names) <= with_spare or options.fill):
            width = max(width, len(options.names))
        labels = self._names_in_comment(top, width) if options.header is None else None
        if labels:
            self._guesses["comment"] = (
                f"the comment {shown(top.above or b'')} is taken to be the header"
            )
        elif options.header is None and self._expects_names:
            self._guesses["no header"] = (
                f"line {self._line_number(top)} is taken to be a row, not a header "
                f"({self._header_advice})"
            )
        if self._may_be_gpmr_tsv and (self._guesses or tsv.differs_from_csv(self._text)):
            self._guesses["dialect"] = self._dialect_advice
        # An empty row, or a comment that could be a row, must be judged as the rows are.
        is_judged = (options.header is False and not self._start) or options.keep_empty_rows
        offset = self._start if is_judged and not labels and top is self._rows[0] else top.start
        spare = with_spare - width if without_spare <= width < with_spare else 0
        return Sniffed(self._dialect, offset, width, spare, labels, b"", self._guesses)

    def _names_in_comment(self, top: _SampleRow, width: int) -> tuple[str, ...] | None:
        """Return the column names in a comment above the rows, as `numpy.savetxt` writes them."""
        labels = splitter_of(self._dialect).split_texts((top.above or b"").lstrip(b"# ")) or []
        fits = width > 1 and len(labels) == width and all(map(str.isidentifier, labels))
        return tuple(labels) if fits and self._expects_names else None

    def _widths(self, rows: list[_SampleRow]) -> tuple[int, int]:
        """Return the usual number of cells, with and without the always empty ones at the end."""
        with_spare = _commonest_width(rows)
        spare = min(row.trailing for row in rows if len(row.cells) == with_spare)
        return with_spare, with_spare - spare

    def _category(self, column: tuple[str, ...]) -> str | None:
        """Return the category of at least half of the column's cells, or None for text."""
        categories = [cells.category_of(cell) for cell in column if cell not in self._missing]
        category, count = (
            Counter(filter(None, categories)).most_common(1)[0] if any(categories) else (None, 0)
        )
        return category if 2 * count >= len(categories) else None

    def _evidence(self, row: _SampleRow) -> tuple[int, int]:
        """Count the row's cells in typed columns that fit their column, and those that do not."""
        fits = [
            cells.category_of(cell) == category
            for cell, category in zip(row.cells, self._categories, strict=False)
            if category and cell not in self._missing
        ]
        return sum(fits), len(fits) - sum(fits)

    def _is_data(self, row: _SampleRow) -> bool:
        """Return whether the row has the usual width, and fits most of the typed columns."""
        typed = sum(map(bool, self._categories))
        return len(row.cells) == self._width and 2 * self._evidence(row)[0] > typed

    def _has_names(self, row: _SampleRow) -> bool:
        """Return whether the row has text, and no values, in the typed columns."""
        values, texts = self._evidence(row)
        return bool(texts) and not values and row.filled > (self._width > 1)

    def _first_row(self) -> int:
        """Return the index of the row at which the table starts, below any titles or notes."""
        rows = self._rows
        data = next((index for index, row in enumerate(rows) if self._is_data(row)), 0)
        for index in reversed(range(1, data)):
            header = rows[index]
            is_apart = header.above is not None or not rows[index - 1].filled
            stands_out = is_apart or all(
                row.filled < header.filled or len(row.cells) != len(header.cells) == self._width
                for row in rows[:index]
            )
            if stands_out and self._has_names(header):
                return index
        first = 0
        while first + 1 < len(rows) and self._is_title(rows[first], rows[first + 1]):
            first += 1
        return first

    def _is_title(self, row: _SampleRow, following: _SampleRow) -> bool:
        """Return whether the row is a lone text that stands above the table."""
        if (
            self._width == 1
            or row.filled > 1
            or cells.category_of(row.cells[0])
            or not row.cells[0]
        ):
            return False
        if len(row.cells) == 1:  # but a lone name may head a column of cells like `1,`
            return self._widths(self._rows[len(self._rows) // 2 :])[1] > 1
        if following.above is not None:
            return following.filled > 1
        return self._width > 2 and following.filled > 1 and not self._evidence(following)[0]

    def _is_header(self, top: _SampleRow, below: list[_SampleRow]) -> bool:
        """Return whether `top` is a header. Record a guess or raise if that is uncertain."""
        options, (values, texts) = self._options, self._evidence(top)
        if options.is_header:
            return options.is_header(self._location(top), top.cells, [row.cells for row in below])
        if options.names and [*map(str.lower, options.names)] == [*map(str.lower, top.cells)]:
            return True
        typed = (
            cell for cell, category in zip(top.cells, self._categories, strict=False) if category
        )
        has_numbers = any(map(_NUMBER_IN_TEXT.search, typed))
        if texts and (values or (has_numbers and options.by_position)):
            raise option_error(
                f"{self._location(top)}: {shown(top.line)} could be a header or a row; "
                f"{self._header_advice}"
            )
        if values or (
            not texts and (options.names or (options.by_position and any(self._categories)))
        ):
            return False
        if (
            not self._expects_names
            or has_numbers
            or (not texts and self._is_doubtful_header(top, below))
        ):
            self._guesses["header"] = (
                f"line {self._line_number(top)}, {shown(top.line)}, is taken to be a header "
                f"({self._header_advice})"
            )
            if self._may_be_gpmr_tsv and not texts:
                self._guesses["dialect"] = self._dialect_advice
        return True

    def _is_doubtful_header(self, top: _SampleRow, below: list[_SampleRow]) -> bool:
        """Return whether there is a reason to doubt a header for which types give no evidence."""
        recurs = any(a and a == b for r in below for a, b in zip(top.cells, r.cells, strict=False))
        has_rival = len(splitter_of(self._dialect).split(top.above or b"") or ()) == self._width > 1
        are_names = all(map(_LABEL.fullmatch, top.cells))
        return (
            recurs or has_rival or not are_names or any(self._categories) or self._may_be_gpmr_tsv
        )

    @property
    def _header_advice(self) -> str:
        spell = self._options.spell
        return f"{spell('header', True)} or {spell('header', False)} says which"

    @property
    def _dialect_advice(self) -> str:
        spell = self._options.spell
        return (
            f"if gpmr wrote these rows, only {spell('dialect', GPMR_TSV)} reads them exactly "
            f"({spell('dialect', 'csv')} says that it did not)"
        )

    def _check_escapes(self, rows: list[_SampleRow]) -> None:
        """Refuse a row with escaped quotes that would otherwise pass for a title or a header."""
        splitter = splitter_of(self._dialect)
        for row in rows:
            if splitter.seems_escaped(row.line) and splitter.split(row.line) is None:
                raise option_error(f"{self._location(row)}: {misquoted_message(self._options)}")

    def _check_second_header(self, top: _SampleRow, below: list[_SampleRow]) -> None:
        """Raise InputError if the row below the header looks like a header too."""
        if len(below) < 3 or self._options.types is not None:
            return
        values, texts = self._evidence(below[0])
        if texts > 1 and not values and below[0].line != top.line:
            line = self._line_number(below[0])
            raise option_error(
                f"{self._location(below[0])}: {shown(below[0].line)} looks like a second header. "
                f"If it has the names, pass skip={line - 1}; if not, skip={line} and names=[...]; "
                "if it is a row, say what the columns hold with types="
            )

    def _check_single_column(self, first: int) -> None:
        """Raise InputError if the commas could all be within the numbers of a single column."""
        options, rows = self._options, self._rows[first:]
        if options.delimiter or self._dialect.delimiter != "," or self._width == 1:
            return
        lacks_commas = first or any(len(row.cells) == 1 for row in rows)
        if lacks_commas and _are_single_numbers(rows) and not (first and rows[0].above is not None):
            row = next(row for row in rows if len(row.cells) > 1)
            raise option_error(
                f"{self._location(row)}: {shown(row.line)} could be one number or several; "
                f"say which with {options.spell('decimal', ',')}, "
                f"{options.spell('thousands', ',')} or {options.spell('delimiter', ',')}"
            )

    def _line_number(self, row: _SampleRow) -> int:
        return (self._where.line or 1) + self._text.count(b"\n", 0, row.start)

    def _location(self, row: _SampleRow) -> Location:
        return Location(self._where.file, self._line_number(row))
