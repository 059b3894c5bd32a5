"""Finds the newlines that lie within quoted cells. It is all that the host does to a chunk.

Text without a quote costs one search. Where quotes stand only around whole cells, their parity says
what is inside, 64 bytes to a word. Only the rest is read cell by cell, under the interpreter lock.
"""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpmr.model.delimited import BREAK, Dialect
from gpmr.model.sources import Bytes

NEWLINE = ord("\n")
_NOWHERE = np.empty(0, np.int64)
_SMALL = 32 << 10  # so little is read cell by cell, so that one stray quote does not slow a chunk
_PARTS = 16
_LARGE = 3 << 20  # the arrays for much more would be fresh pages each time


class Unclosed(Exception):
    """A cell that spans lines ends wrongly or too late. It starts at `offset`."""

    def __init__(self, offset: int) -> None:
        self.offset = offset


class Scan(NamedTuple):
    """The whole rows end at `end`, and hold the newlines at `breaks` within their cells."""

    end: int
    breaks: Any = _NOWHERE


class Quotes:
    """Its methods take whole lines, of which the first starts a row."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._quote = ord(dialect.quote or "\0")
        self._delimiters = b" \t" if dialect.delimiter == " " else dialect.delimiter.encode()
        self._comment = b"# " if dialect.comment is None else dialect.comment.encode()
        q, d = re.escape(bytes([self._quote])), re.escape(self._delimiters)
        pad = b"" if dialect.delimiter == " " else b" *+"
        body = b"[^%b]*+(?:%b%b[^%b]*+)*+" % (q, q, q, q)
        in_line = body.replace(b"[^", b"[^\n")
        cell = b"(?:%b%b%b%b|(?!%b%b))[^%b\n]*+" % (pad, q, in_line, q, pad, q, d)
        comment = re.escape(self._comment) + b"[^\n]*+\n|" if self._comment else b""
        self._lines = re.compile(b"(?:%b%b(?:[%b]%b)*+\n)*+" % (comment, cell, d, cell))
        self._to_opening = re.compile(b"(?:%b[%b])*+%b%b" % (cell, d, pad, q))
        self._to_newline = re.compile(b"%b(?:[%b]%b)*+\n" % (cell, d, cell))
        self._body = re.compile(body)
        self._closing = re.compile(b"%b%b(?=[%b]|\r*\n)" % (q, pad, d))

    def scan(self, data: Bytes) -> Scan:
        if not self._dialect.quote or find(data, self._quote) < 0:
            return Scan(len(data))
        if len(data) > 2 * _LARGE:
            return _in_parts(data, _LARGE, self._scan_quoted)
        return self._scan_quoted(data)

    def mark(self, data: Bytes, scan: Scan) -> Bytes:
        """The whole rows, each as one line."""
        rows = data[: scan.end]
        if self._dialect.quote and find(rows, self._quote) >= 0:
            if find(rows, BREAK) >= 0:  # it must stay as invalid as it is
                rows[rows == BREAK] = BREAK - 1
            rows[scan.breaks] = BREAK
        return rows

    def row_end(self, data: Bytes, at: int = 0, *, inside: bool = False) -> int | None:
        """Of the row at `at`, or the one that is `inside` a cell there. None if it goes on."""
        text = data.data
        while inside or not (last := self._to_newline.match(text, at)):
            if not inside:
                at = _matched(self._to_opening, text, at)
            stop = _matched(self._body, text, at, at + self._dialect.longest_cell + 2)
            if stop - at > self._dialect.longest_cell:
                raise Unclosed(at - 1)
            if stop == len(data):
                return None
            if not (closing := self._closing.match(text, stop)):
                raise Unclosed(at - 1)
            at, inside = closing.end(), False
        return last.end()

    def may_start_inside(self, data: Bytes) -> bool | None:
        """Whether this could be the rest of a cell that spans lines. None if more text must say."""
        longest = self._dialect.longest_cell
        if not self._dialect.quote or (stop := find(data[: longest + 1], self._quote)) < 0:
            return None if self._dialect.quote and len(data) <= longest else False
        stop = _matched(self._body, data.data, stop, longest + 2)
        if stop <= longest and stop == len(data):
            return None
        return stop <= longest and bool(self._closing.match(data.data, stop))

    def ends_inside(self, data: Bytes, *, inside: bool) -> bool | None:
        """Given whether it starts inside a cell. None if it cannot start so."""
        try:
            start = self.row_end(data, inside=True) if inside else 0
            return start is None or start + self.scan(data[start:]).end < len(data)
        except Unclosed:
            return None

    def _scan_quoted(self, data: Bytes) -> Scan:
        def scan_part(part: Bytes) -> Scan:
            return self._scan_quoted(part) if 2 * len(part) < len(data) else self._by_cells(part)

        if len(data) <= _SMALL:
            return self._by_cells(data)
        return self._by_parity(data) or _in_parts(data, len(data) // _PARTS, scan_part)

    def _by_cells(self, data: Bytes) -> Scan:
        at, breaks = 0, list[int]()
        while (at := _matched(self._lines, data.data, at)) < len(data):
            if (end := self.row_end(data, at)) is None:
                break
            breaks += (at + m.start() for m in re.finditer(b"\n", data[at : end - 1].data))
            at = end
        return Scan(at, np.array(breaks, np.int64))

    def _by_parity(self, data: Bytes) -> Scan | None:
        """None if a quote stands elsewhere than at either end of a cell."""
        flags = np.zeros(len(data) // 64 * 64 + 64, bool)

        def bits(wanted: bytes) -> Any:
            np.equal(data, wanted[0], out=flags[: len(data)])
            found = np.packbits(flags, bitorder="little").view("<u8")
            return found | bits(wanted[1:]) if wanted[1:] else found

        quotes, newlines = bits(bytes([self._quote])), bits(b"\n")
        delimiters, inside = bits(self._delimiters), _parity(quotes)
        edges = quotes | newlines | delimiters
        strays = quotes & inside & ~_later(edges, 1)
        if strays.any():
            starts, spaces = _later(newlines | delimiters, 1), bits(b" ")
            padded = _later(starts & spaces)
            if not (quotes & (starts | padded | _later(_later(spaces) & spaces))).any():
                return Scan(len(data))  # no cell is quoted
            if (strays & ~padded).any():
                return None
        if not (breaks := newlines & inside).any():
            return Scan(len(data))
        ends = _offsets(newlines ^ breaks) + 1
        closed, returns = _later(quotes & ~inside), bits(b"\r")
        if (
            (closed & ~(edges | returns) | _later(closed & returns) & ~newlines).any()
            or np.diff(ends, prepend=0, append=len(data)).max() > self._dialect.longest_cell
            or (self._comment and self._comment[0] in data[np.append(0, ends[ends < len(data)])])
        ):
            return None
        end, found = int(ends[-1]) if len(ends) else 0, _offsets(breaks)
        return Scan(end, found[found < end])


def _in_parts(data: Bytes, size: int, scan_part: Callable[[Bytes], Scan]) -> Scan:
    at = stop = 0
    breaks = []
    while stop < len(data):
        stop = min(stop + size, len(data) - 1)
        stop += find(data[stop:], NEWLINE) + 1
        try:
            scan = scan_part(data[at:stop])
        except Unclosed as error:
            raise Unclosed(at + error.offset) from None
        breaks.append(scan.breaks + at)
        at += scan.end
    return Scan(at, np.concatenate(breaks))


@cache
def quotes_of(dialect: Dialect) -> Quotes:
    return Quotes(dialect)


def find(data: Bytes, byte: int) -> int:
    """Like `bytes.find`, but without the interpreter lock."""
    start = data.__array_interface__["data"][0]
    found = _memchr()(start, byte, len(data))
    return int(found - start) if found else -1


@cache
def _memchr() -> Any:
    signature = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int, ctypes.c_size_t)
    return signature(("memchr", ctypes.CDLL(None)))


def _matched(pattern: re.Pattern[bytes], text: Any, *span: int) -> int:
    match = pattern.match(text, *span)
    assert match is not None
    return match.end()


def _parity(bits: Any) -> Any:
    """Whether the bits up to and including each are odd in number."""
    odd, shifted = bits.copy(), np.empty_like(bits)
    for distance in (1, 2, 4, 8, 16, 32):
        odd ^= np.left_shift(odd, distance, out=shifted)
    odd[1:] ^= np.bitwise_xor.accumulate(odd[:-1].view(np.int64) >> 63).view(np.uint64)
    return odd


def _later(bits: Any, first: int = 0) -> Any:
    """The bits of the bytes that follow those of `bits`."""
    moved = bits << 1
    moved[0] |= first
    moved[1:] |= bits[:-1] >> 63
    return moved


def _offsets(bits: Any) -> Any:
    return np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little").view(bool))
