"""Text files as a source.

Regular UTF-8 files are cut by offset and read in parallel. Pipes and other encodings are read in
order and turned into UTF-8 on the way.
"""

from __future__ import annotations

import codecs
import os
import re
import stat
from collections.abc import Iterator

from gpmr.io import lines, paths
from gpmr.io.lines import FileSplit, Piece, StreamSplit, TextFile
from gpmr.model.errors import InputError, UsageError
from gpmr.model.sources import Layout, Lines, Location, Sizing, Source, Split

_SMALLEST_SPLIT = 256 << 10
_MOST_FILES_IN_SPLIT = 512
_HEAD = 64

_MARKS = {  # UTF-32's little-endian mark starts with UTF-16's
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_COMPRESSED = re.compile(rb"\x1f\x8b\x08|\x28\xb5\x2f\xfd|BZh[1-9]1AY&SY|\xfd7zXZ\0|PK\x03\x04")
_WIDE = re.compile(rb"(?:[^\0]\0){4}|(?:\0[^\0]){4}")


class TextSource(Source):
    unit = "bytes"

    def __init__(self, given: paths.Paths, encoding: str | None) -> None:
        self._names = paths.as_names(given)
        self._encoding = None if encoding is None else _codec_name(encoding)

    def __str__(self) -> str:
        return f"lines of {', '.join(self._names)}"

    def layout(self) -> Layout:
        return Lines()

    def repeatable(self) -> bool:
        return all(map(os.path.isfile, paths.expand(self._names)))

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        inputs = [self._inspect(path) for path in paths.expand(self._names)]
        sizes = [size for _, size in inputs if size is not None]
        known = len(sizes) == len(inputs)
        size = sizing.units(sum(sizes) if known else 16 << 20, 1, _SMALLEST_SPLIT)
        most_files = 1 if sizing.apart else _MOST_FILES_IN_SPLIT
        splits = self._cut([file for file, _ in inputs], size, most_files)
        return splits, sum(sizes) if known else None

    def _inspect(self, path: str) -> tuple[TextFile | str, int | None]:
        """A file that can be cut, or else the path to stream; and its size."""
        try:
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode):
                return path, None
            with open(path, "rb") as stream:
                head = stream.read(_HEAD)
        except OSError as error:
            raise paths.unreadable(path, error) from None
        encoding, first = self._sniff(path, head)
        if encoding != "utf-8" or status.st_size < len(head):  # /proc's files have no size
            return path, status.st_size
        return TextFile(path, first, status.st_size), status.st_size - first

    def _sniff(self, path: str, head: bytes) -> tuple[str, int]:
        """The encoding, and the size of the byte order mark, which outranks the user's word."""
        for mark, encoding in _MARKS.items():
            if head.startswith(mark):
                return encoding, len(mark)
        if _COMPRESSED.match(head):
            raise InputError(f"{path} is compressed; unpack it first")
        if self._encoding is None and _WIDE.search(head):
            raise InputError(
                f"{path} looks like UTF-16 without a byte order mark; "
                "name its encoding: utf-16-le, utf-16-be, or utf-8 to read it as it is"
            )
        return self._encoding or "utf-8", 0

    def _cut(self, inputs: list[TextFile | str], size: int, most_files: int) -> Iterator[Split]:
        pieces: list[Piece] = []
        room = size
        for file in inputs:
            if isinstance(file, str):
                if pieces:
                    yield FileSplit(pieces)
                    pieces, room = [], size
                yield from self._stream(file, size)
                continue
            start = file.first
            while start < file.size:
                stop = min(start + room, file.size)
                pieces.append(Piece(file, start, stop))
                room -= stop - start
                start = stop
                if room == 0 or len(pieces) == most_files:
                    yield FileSplit(pieces)
                    pieces, room = [], size
        if pieces:
            yield FileSplit(pieces)

    def _stream(self, path: str, size: int) -> Iterator[Split]:
        line, offset, held, consumed = 1, 0, bytearray(), 0
        try:
            for text, read in self._as_utf8(path, size):
                held += text
                consumed += read
                if cut := held.rfind(b"\n", len(held) - len(text)) + 1:
                    yield StreamSplit(path, line, offset, bytes(held[:cut]), consumed)
                    line += held.count(b"\n")
                    offset, held, consumed = offset + cut, held[cut:], 0
                if len(held) > lines.LONGEST_LINE:
                    raise lines.too_long(Location(path, line))
        except OSError as error:
            raise paths.unreadable(path, error) from None
        except UnicodeError as error:
            raise InputError(
                f"{Location(path, line)}: {error}; name the encoding that the file is in"
            ) from None
        if held:
            yield StreamSplit(path, line, offset, bytes(held), consumed)

    def _as_utf8(self, path: str, size: int) -> Iterator[tuple[bytes, int]]:
        """The file's text in pieces, each with the bytes read for it, up to any bad byte."""
        with open(path, "rb") as stream:
            head = stream.read(_HEAD)
            encoding, first = self._sniff(path, head)
            decoder = codecs.getincrementaldecoder(encoding)()
            block = head[first:] + stream.read(max(0, size - _HEAD))
            while block:
                state = decoder.getstate()
                try:
                    text = block if encoding == "utf-8" else decoder.decode(block).encode()
                except UnicodeError:
                    decoder.setstate(state)
                    yield from _bytewise(decoder, block)
                    raise
                yield text, len(block)
                block = stream.read(size)
            yield decoder.decode(b"", final=True).encode(), 0


def _bytewise(decoder: codecs.IncrementalDecoder, block: bytes) -> Iterator[tuple[bytes, int]]:
    """Gives what precedes a bad byte, so that the error names its line and earlier errors win."""
    good = bytearray()
    try:
        for index in range(len(block)):
            good += decoder.decode(block[index : index + 1]).encode()
    except UnicodeError:
        yield bytes(good), 0


def _codec_name(encoding: str) -> str:
    try:
        "a".encode(encoding)
        name = codecs.lookup(encoding).name
    except (LookupError, TypeError, UnicodeError):
        raise UsageError(f"unknown encoding {encoding!r}; try utf-8, latin-1 or cp1252") from None
    return "utf-8" if name == "utf-8-sig" else name
