"""Text that must be read in order: from a pipe, or through a decompressor or a decoder."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from gpmr.io.fs import compression, paths
from gpmr.io.text import encodings, splits
from gpmr.io.text.encodings import UTF8, WINDOW, Decoding
from gpmr.io.text.splits import ChunkSegment, LineChunk, TextSplit
from gpmr.model.errors import InputError
from gpmr.model.sources import Allocate, Location, shown_path
from gpmr.model.support.frozen import frozen

Blocks = Iterator[bytes]


class TextStream:
    """A file's text as UTF-8. Bytes that should be that already are not checked."""

    def __init__(self, path: str, decoder: Decoding) -> None:
        self.path = path
        self.consumed = 0
        """Of the file's own bytes."""
        self.first = 0
        """Where the text starts, past UTF-8's byte order mark."""
        self._decoding = decoder

    def text(self) -> Blocks:
        """At a byte that cannot be decoded it gives what comes before, and raises UnicodeError."""
        head, blocks = _peek(self._unpacked(), WINDOW)
        encoding, mark = self._decoding.by_head(self.path, head)
        self.first = mark if encoding == UTF8 else 0
        blocks = chain([next(blocks)[mark:]], blocks)
        while encoding is None and (block := next(blocks, None)) is not None:
            yield block[: (size := encodings.ascii_prefix(block))]
            if size < len(block):
                window, blocks = _peek(chain([block[size:]], blocks), WINDOW)
                encoding = self._decoding.by_letters(self.path, window)
                blocks = blocks if encoding == UTF8 else encodings.unmixed(blocks)
        yield from blocks if encoding in (None, UTF8) else _recoded(blocks, str(encoding))

    def passages(self, size: int) -> Iterator[TextBlock]:
        """Whole lines, about `size` bytes at a time or fewer. The last may be empty."""
        line, offset, counted, held, length = 1, 0, 0, list[bytes](), 0

        def passage(text: bytes) -> TextBlock:
            return TextBlock(self.path, line, self.first + offset, text, self.consumed - counted)

        try:
            for block in _with_newlines(self.text(), self._decoding):
                for piece in (block[at : at + size] for at in range(0, len(block), size)):
                    if cut := piece.rfind(b"\n") + 1:
                        yield passage(text := b"".join([*held, piece[:cut]]))
                        line, offset = line + splits.count(text), offset + len(text)
                        counted, held, length = self.consumed, [], 0
                    held.append(piece[cut:])
                    if (length := length + len(piece) - cut) > splits.LONGEST_LINE:
                        raise splits.too_long(Location(self.path, line))
        except UnicodeError as error:
            raise undecodable(Location(self.path, line), error) from None
        except _MixedEndings:
            raise InputError(
                f"{Location(self.path, line)}: the lines so far end with \\r, but here is a \\n; "
                "give the file one kind of ending, as `tr '\\r' '\\n'` does"
            ) from None
        yield passage(b"".join(held))

    def _unpacked(self) -> Blocks:
        head, blocks = _peek(self._read(), compression.HEAD_BYTES)
        if format_ := compression.format_of(head, self.path):
            head, blocks = _peek(
                compression.decompress(self.path, format_, blocks), compression.HEAD_BYTES
            )
            if compression.format_of(head):
                raise InputError(f"{shown_path(self.path)} is compressed twice; unpack it once")
        return blocks

    def _read(self) -> Blocks:
        with paths.open_stream(self.path) as stream:
            while block := stream.read(compression.BLOCK_BYTES):
                yield block
                self.consumed += len(block)
            if block is None:
                raise InputError(
                    f"{shown_path(self.path)} is set not to block; pipe it through cat"
                )


@frozen
class TextBlock:
    """Some lines of a stream, for which `size` bytes of its file were read."""

    path: str
    line: int
    offset: int
    text: bytes
    size: int

    def locate(self, offset: int) -> Location:
        return Location(self.path, self.line + self.text.count(b"\n", 0, offset - self.offset))


class StreamSplit(TextSplit):
    def __init__(self, passages: list[TextBlock]) -> None:
        self._place = passages[0].path, passages[0].offset
        self._passages = [passage for passage in passages if passage.text]
        self.size = sum(passage.size for passage in passages)

    def held_bytes(self) -> int:
        return sum(len(passage.text) for passage in self._passages)

    def paths(self) -> list[str]:
        return [passage.path for passage in self._passages]

    def load(self, allocate: Allocate) -> LineChunk:
        buffer = allocate(sum(len(passage.text) + 2 for passage in self._passages))
        parts, filled = [], 0
        for passage in self._passages:
            parts.append(ChunkSegment(filled, passage.offset, passage.line, passage))
            buffer[filled : filled + len(passage.text)] = np.frombuffer(passage.text, np.uint8)
            filled = splits.end_line(buffer, filled + len(passage.text))
        return LineChunk(buffer, filled, parts, self._place)


def undecodable(where: Location, error: UnicodeError) -> InputError:
    problem = str(error)
    if isinstance(error, UnicodeDecodeError):  # whose position is in a block
        problem = f"can't decode {error.object[error.start : error.end]!r}: {error.reason}"
    return InputError(
        f"{where}: {problem}; name the encoding that the file is in, with --encoding or encoding="
    )


class _MixedEndings(Exception):
    pass


def _peek(
    blocks: Blocks, size: int, enough: Callable[[bytes], bool] = lambda block: False
) -> tuple[bytes, Blocks]:
    """The first `size` bytes, and all the blocks again with those bytes in the first.

    A failure keeps its place, so that the lines before it are counted and their errors come first.
    """
    held, length = [], 0
    try:
        for block in blocks:
            held.append(block)
            if (length := length + len(block)) >= size or enough(block):
                break
    except (InputError, UnicodeError) as error:
        if not length:
            raise
        blocks = _raising(error)
    start = b"".join(held)
    return start[:size], chain([start], blocks)


def _raising(error: Exception) -> Blocks:
    yield from ()
    raise error


def _recoded(blocks: Blocks, encoding: str) -> Blocks:
    decoder = codecs.getincrementaldecoder(encoding)()
    for block in blocks:
        state = decoder.getstate()
        try:
            yield decoder.decode(block).encode()
        except UnicodeError:
            decoder.setstate(state)
            yield _before_the_error(decoder, block)
            raise
    yield decoder.decode(b"", final=True).encode()


def _before_the_error(decoder: codecs.IncrementalDecoder, block: bytes) -> bytes:
    good = bytearray()
    try:
        for index in range(len(block)):
            good += decoder.decode(block[index : index + 1]).encode()
    except UnicodeError:
        pass
    return bytes(good)


def _with_newlines(blocks: Blocks, decoder: Decoding) -> Blocks:
    start, blocks = _peek(blocks, encodings.FIRST_LINE, decoder.has_newline)
    if not decoder.returns_end_lines(start):
        yield from blocks
        return
    last = b""
    for block in blocks:
        before, newline, after = block.partition(b"\n")
        yield before.replace(b"\r", b"\n")
        last = before[-1:] or last
        if newline and (not decoder.is_table or after or any(blocks)):
            raise _MixedEndings
        if newline and last != b"\r":
            yield newline
