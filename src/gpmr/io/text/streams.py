"""Text that must be read in order: from a pipe, or through a decompressor or a decoder."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from gpmr.io.fs import compression, paths
from gpmr.io.text import encodings, splits
from gpmr.io.text.encodings import UTF8, WINDOW_BYTES, Decoding
from gpmr.io.text.splits import ChunkSegment, LineChunk, TextSplit
from gpmr.model.errors import InputError
from gpmr.model.sources import Allocate, Location, shown_path
from gpmr.model.support.frozen import frozen

ByteBlocks = Iterator[bytes]


class TextStream:
    """One file's text as UTF-8, read in order. Text that should be UTF-8 already is not checked."""

    def __init__(self, path: str, decoding: Decoding) -> None:
        self.path = path
        self.consumed = 0
        """How many of the file's own bytes, which may be compressed, have been read."""
        self.first = 0
        """Where the text starts, past UTF-8's byte order mark."""
        self._decoding = decoding

    def text(self) -> ByteBlocks:
        """Yield the text. At an undecodable byte, yield what precedes it and raise UnicodeError."""
        head, blocks = _peek(self._decompressed(), WINDOW_BYTES)
        encoding, mark = self._decoding.detect_from_head(self.path, head)
        self.first = mark if encoding == UTF8 else 0
        blocks = chain([next(blocks)[mark:]], blocks)
        while encoding is None and (block := next(blocks, None)) is not None:
            yield block[: (size := encodings.ascii_prefix(block))]
            if size < len(block):
                window, blocks = _peek(chain([block[size:]], blocks), WINDOW_BYTES)
                encoding = self._decoding.detect_from_non_ascii(self.path, window)
                blocks = blocks if encoding == UTF8 else encodings.reject_utf8(blocks)
        yield from blocks if encoding in (None, UTF8) else _recoded(blocks, str(encoding))

    def blocks(self, size: int) -> Iterator[TextBlock]:
        """Yield whole lines, at most about `size` bytes at a time. The last block may be empty."""
        line, offset, counted, held, length = 1, 0, 0, list[bytes](), 0

        def text_block(text: bytes) -> TextBlock:
            return TextBlock(self.path, line, self.first + offset, text, self.consumed - counted)

        try:
            for block in _with_newlines(self.text(), self._decoding):
                for piece in (block[at : at + size] for at in range(0, len(block), size)):
                    if cut := piece.rfind(b"\n") + 1:
                        yield text_block(text := b"".join([*held, piece[:cut]]))
                        line, offset = line + splits.count_newlines(text), offset + len(text)
                        counted, held, length = self.consumed, [], 0
                    held.append(piece[cut:])
                    if (length := length + len(piece) - cut) > splits.MAX_LINE_BYTES:
                        raise splits.too_long_error(Location(self.path, line))
        except UnicodeError as error:
            raise undecodable_error(Location(self.path, line), error) from None
        except _MixedEndings:
            raise InputError(
                f"{Location(self.path, line)}: the lines so far end with \\r, but here is a \\n; "
                "give the file one kind of ending, as `tr '\\r' '\\n'` does"
            ) from None
        yield text_block(b"".join(held))

    def _decompressed(self) -> ByteBlocks:
        head, blocks = _peek(self._read(), compression.HEAD_BYTES)
        if format_ := compression.format_of(head, self.path):
            head, blocks = _peek(
                compression.decompress(self.path, format_, blocks), compression.HEAD_BYTES
            )
            if compression.format_of(head):
                raise InputError(f"{shown_path(self.path)} is compressed twice; unpack it once")
        return blocks

    def _read(self) -> ByteBlocks:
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
    """Some lines of a stream, for which `size` bytes of its file were read.

    `line` is the number of the first, and `offset` its position in the decoded text.
    """

    path: str
    line: int
    offset: int
    text: bytes
    size: int

    def locate(self, offset: int) -> Location:
        return Location(self.path, self.line + self.text.count(b"\n", 0, offset - self.offset))


class StreamSplit(TextSplit):
    """A split that holds its text in memory: blocks from one or more streams."""

    def __init__(self, blocks: list[TextBlock]) -> None:
        self._origin = blocks[0].path, blocks[0].offset
        self._blocks = [block for block in blocks if block.text]
        self.size = sum(block.size for block in blocks)

    def held_bytes(self) -> int:
        return sum(len(block.text) for block in self._blocks)

    def paths(self) -> list[str]:
        return [block.path for block in self._blocks]

    def load(self, allocate: Allocate) -> LineChunk:
        buffer = allocate(sum(len(block.text) + 2 for block in self._blocks))
        segments, filled = [], 0
        for block in self._blocks:
            segments.append(ChunkSegment(filled, block.offset, block.line, block))
            buffer[filled : filled + len(block.text)] = np.frombuffer(block.text, np.uint8)
            filled = splits.end_line(buffer, filled + len(block.text))
        return LineChunk(buffer, filled, segments, self._origin)


def undecodable_error(where: Location, error: UnicodeError) -> InputError:
    """Return the error for text that is not in the encoding that it was read as."""
    problem = str(error)
    if isinstance(error, UnicodeDecodeError):  # whose position is in a block
        problem = f"can't decode {error.object[error.start : error.end]!r}: {error.reason}"
    return InputError(
        f"{where}: {problem}; name the encoding that the file is in, with --encoding or encoding="
    )


class _MixedEndings(Exception):
    """A text whose lines end with returns has a newline too."""


def _peek(
    blocks: ByteBlocks, size: int, enough: Callable[[bytes], bool] = lambda block: False
) -> tuple[bytes, ByteBlocks]:
    """Return the first `size` bytes, and all the blocks again with those bytes in the first.

    It stops early at a block that is `enough`. A failure keeps its place among the blocks, so that
    the lines before it are counted and their errors come first.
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


def _raising(error: Exception) -> ByteBlocks:
    yield from ()
    raise error


def _recoded(blocks: ByteBlocks, encoding: str) -> ByteBlocks:
    """Convert the blocks to UTF-8. Before raising UnicodeError, yield the text that precedes it."""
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


def _with_newlines(blocks: ByteBlocks, decoding: Decoding) -> ByteBlocks:
    """Turn returns into newlines, if returns are what ends this text's lines."""
    start, blocks = _peek(blocks, encodings.FIRST_LINE_BYTES, decoding.has_newline)
    if not decoding.returns_end_lines(start):
        yield from blocks
        return
    last = b""
    for block in blocks:
        before, newline, after = block.partition(b"\n")
        yield before.replace(b"\r", b"\n")
        last = before[-1:] or last
        if newline and (not decoding.is_table or after or any(blocks)):
            raise _MixedEndings
        if newline and last != b"\r":
            yield newline
