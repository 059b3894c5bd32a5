"""Compressed files, which are known by their first bytes. Each may be several joined end to end."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from gpmr.model.errors import InputError
from gpmr.model.sources import shown_path

BLOCK = 1 << 20
HEAD = 16
ENDINGS = ("gz", "zst", "bz2", "xz")

_FORMATS = re.compile(
    rb"(?P<gzip>\x1f\x8b\x08)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
    rb"|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))"
    rb"|(?P<xz>\xfd7zXZ\0)"
)
_STEP = 128 << 10  # of input, since a decompressor copies what it has not used


def format_of(head: bytes) -> str | None:
    return match.lastgroup if (match := _FORMATS.match(head)) else None


def unpacked(path: str, format_: str, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """In blocks of at most `BLOCK` bytes, however well it is compressed."""
    import lzma
    import zlib

    try:
        yield from _zstd(blocks) if format_ == "zstd" else _members(format_, blocks)
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        cut_short = isinstance(error, EOFError) or "Truncated" in str(error)
        problem = "is cut short" if cut_short else f"is damaged ({error})"
        raise InputError(
            f"{shown_path(path)}: its {format_} data {problem}; get a whole copy of the file"
        ) from None


def _members(format_: str, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """The standard library's files would pass over a damaged member as trailing rubbish."""
    member: Any = None
    for data in (block[at : at + _STEP] for block in blocks for at in range(0, len(block), _STEP)):
        while member or (data := data.lstrip(b"\0")):  # zeros may pad a member
            member = member or _decompressor(format_)
            yield (text := member.decompress(data, BLOCK))
            if member.eof:
                member, data = None, member.unused_data
            elif not (data := getattr(member, "unconsumed_tail", b"")) and len(text) < BLOCK:
                break
    if member:
        raise EOFError


def _decompressor(format_: str) -> Any:
    import bz2
    import lzma
    import zlib

    if format_ == "gzip":
        return zlib.decompressobj(16 + zlib.MAX_WBITS)
    return bz2.BZ2Decompressor() if format_ == "bz2" else lzma.LZMADecompressor(lzma.FORMAT_XZ)


def _zstd(blocks: Iterator[bytes]) -> Iterator[bytes]:
    import pyarrow

    with pyarrow.CompressedInputStream(_Joined(blocks), "zstd") as stream:
        yield from iter(lambda: stream.read(BLOCK), b"")


class _Joined(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = chain(filter(None, blocks), [b""])
        self._block = io.BytesIO()

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if data := self._block.read(size):
            return data
        self._block = io.BytesIO(next(self._blocks, b""))
        return self._block.read(size)
