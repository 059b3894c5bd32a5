"""Finding the newlines that lie within quoted cells, which is all that the host does to a chunk.

Text without a quote costs one search. The rest goes to kernels/formats/quotes.h or, if it is short
or there is no C++ compiler, to regular expressions.
"""

from __future__ import annotations

import ctypes
import re
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpmr.builds import host
from gpmr.model.delimited import BREAK, Dialect
from gpmr.model.sources import Bytes

NEWLINE = ord("\n")
_NO_QUOTES = np.empty(0, np.int64)
# Regular expressions scan this much text in less time than the C++ compiler takes to start.
_MAX_REGEX_BYTES = 512 << 10


class UnclosedQuote(Exception):
    """A cell that spans lines ends wrongly or too late. Its opening quote is at `offset`."""

    def __init__(self, offset: int) -> None:
        self.offset = offset


class QuoteScan(NamedTuple):
    """The result of a scan: whole rows end at `end`, with newlines inside cells at `breaks`."""

    end: int
    breaks: Any = _NO_QUOTES


class QuoteScanner:
    """The quote scanner of one dialect. Its methods take whole lines of text."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._quote = ord(dialect.quote or "\0")
        self._delimiters = b" \t" if dialect.delimiter == " " else dialect.delimiter.encode()
        q, d = re.escape(bytes([self._quote])), re.escape(self._delimiters)
        pad = b"" if dialect.delimiter == " " else b" *+"
        body = quoted_body(dialect)
        in_line = body.replace(b"[^", b"[^\n")
        cell = b"(?:%b%b%b%b|(?!%b%b))[^%b\n]*+" % (pad, q, in_line, q, pad, q, d)
        comment = dialect.comment_start and re.escape(dialect.comment_start) + b"[^\n]*+\n|"
        self._lines = re.compile(b"(?:%b%b(?:[%b]%b)*+\n)*+" % (comment, cell, d, cell))
        self._to_opening = re.compile(b"(?:%b[%b])*+%b%b" % (cell, d, pad, q))
        self._to_newline = re.compile(b"%b(?:[%b]%b)*+\n" % (cell, d, cell))
        self._body = re.compile(body)
        self._closing = re.compile(b"%b%b(?=[%b]|\r*\n)" % (q, pad, d))

    def scan(self, data: Bytes) -> QuoteScan:
        """Find the newlines within cells, in text that starts with a row.

        Raise UnclosedQuote if a cell that spans lines is malformed.
        """
        if not self._dialect.quote or find(data, self._quote) < 0:
            return QuoteScan(len(data))
        if len(data) > _MAX_REGEX_BYTES and (native := _native_scan()):
            return self._scan_natively(native, data, len(data) // 64)
        return self._scan_with_regex(data)

    def mark(self, data: Bytes, scan: QuoteScan) -> Bytes:
        """Return the whole rows, each made one line by writing `BREAK` over its inner newlines."""
        rows = data[: scan.end]
        if scan.breaks is not _NO_QUOTES:
            # A real 0xFF byte must not pass for a break, and must stay invalid UTF-8.
            if find(rows, BREAK) >= 0:
                rows[rows == BREAK] = BREAK - 1
            rows[scan.breaks] = BREAK
        return rows

    def row_end(self, data: Bytes, at: int = 0, *, inside: bool = False) -> int | None:
        """Return the end of the row that starts at `at`, or None if it goes on past the text.

        With `inside`, the text at `at` is within a quoted cell of that row.
        """
        text = data.data
        while inside or not (last := self._to_newline.match(text, at)):
            if not inside:
                at = _match_end(self._to_opening, text, at)
            stop = _match_end(self._body, text, at, at + self._dialect.longest_cell + 2)
            if stop - at > self._dialect.longest_cell:
                raise UnclosedQuote(at - 1)
            if stop == len(data):
                return None
            if not (closing := self._closing.match(text, stop)):
                raise UnclosedQuote(at - 1)
            at, inside = closing.end(), False
        return last.end()

    def may_start_inside(self, data: Bytes) -> bool | None:
        """Return whether the text could begin within a quoted cell, or None if more must tell."""
        longest = self._dialect.longest_cell
        if not self._dialect.quote or (stop := find(data[: longest + 1], self._quote)) < 0:
            return None if self._dialect.quote and len(data) <= longest else False
        stop = _match_end(self._body, data.data, 0 if self._dialect.escape else stop, longest + 2)
        if stop <= longest and stop == len(data):
            return None
        return stop <= longest and bool(self._closing.match(data.data, stop))

    def ends_inside(self, data: Bytes, *, inside: bool) -> bool | None:
        """Return whether the text ends within a quoted cell, given whether it starts `inside` one.

        Return None if the text would be malformed with such a start.
        """
        try:
            start = self.row_end(data, inside=True) if inside else 0
            return start is None or start + self.scan(data[start:]).end < len(data)
        except UnclosedQuote:
            return None

    def _scan_with_regex(self, data: Bytes) -> QuoteScan:
        at, breaks = 0, list[int]()
        while (at := _match_end(self._lines, data.data, at)) < len(data):
            if (end := self.row_end(data, at)) is None:
                break
            breaks += (at + m.start() for m in re.finditer(b"\n", data[at : end - 1].data))
            at = end
        return QuoteScan(at, np.array(breaks, np.int64))

    def _scan_natively(self, native: Any, data: Bytes, capacity: int) -> QuoteScan:
        """Scan in C++, and scan again if there are more than `capacity` breaks."""
        breaks, dialect = np.empty(capacity, np.uint32), self._dialect
        scan = _NativeScanState(
            address(data),
            len(data),
            min(dialect.longest_cell, len(data)),
            dialect.marks,
            address(breaks),
            capacity,
        )
        native(ctypes.byref(scan))
        if scan.unclosed >= 0:
            raise UnclosedQuote(scan.unclosed)
        if scan.count > capacity:
            return self._scan_natively(native, data, scan.count)
        return QuoteScan(scan.end, breaks[: scan.count].astype(np.int64))


def quoted_body(dialect: Dialect) -> bytes:
    """Return a pattern for what stands between a cell's quotes."""
    q, e = re.escape(dialect.quote.encode() or b"\0"), re.escape(dialect.escape.encode())
    text, escaped = b"[^%b%b]*+" % (q, e), e and b"|%b[%b%b]?+" % (e, q, e)
    return b"%b(?:(?:%b%b%b)%b)*+" % (text, q, q, escaped, text)


class _NativeScanState(ctypes.Structure):
    """The arguments and results of the C++ scan, as kernels/cpu/quotes.h declares them."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("size", ctypes.c_int64),
        ("longest_cell", ctypes.c_int64),
        ("marks", ctypes.c_uint8 * 5),
        ("breaks", ctypes.c_void_p),
        *((name, ctypes.c_int64) for name in ("capacity", "count", "end", "unclosed")),
    )


@cache
def _native_scan() -> Any:
    """Return the C++ scan, or None if there is no compiler."""
    library = host.library("cpu/quotes.h")
    return library and library.gpmr_scan_quotes


@cache
def scanner_of(dialect: Dialect) -> QuoteScanner:
    """Return the dialect's scanner, whose patterns are compiled only once."""
    return QuoteScanner(dialect)


def find(data: Bytes, byte: int) -> int:
    """Return the byte's index or -1, as `bytes.find` does, but without the interpreter lock."""
    start = address(data)
    found = _memchr()(start, byte, len(data))
    return int(found - start) if found else -1


@cache
def _memchr() -> Any:
    signature = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int, ctypes.c_size_t)
    return signature(("memchr", ctypes.CDLL(None)))


def _match_end(pattern: re.Pattern[bytes], text: Any, *span: int) -> int:
    match = pattern.match(text, *span)
    assert match is not None
    return match.end()


def address(array: Any) -> int:
    """Return the address of a host array's first element."""
    return int(array.__array_interface__["data"][0])
