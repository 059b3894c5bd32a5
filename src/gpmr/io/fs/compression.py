"""Compressed files, which are known by their first bytes. Each may be several joined end to end."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from gpmr.io.fs import signatures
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
    rb"|(?P<deflate>\x78\x9c)"
)
_ANY_DEFLATE = re.compile(rb"\x78[\x01\x5e\x9c\xda]")
"""At other levels than the default, zlib's header is text such as `x^`, so the name must agree."""
_STEP = 128 << 10  # of input, since a decompressor copies what it has not used


def format_of(head: bytes, path: str = "") -> str | None:
    """Return the name of the compression of a file that starts with `head`, if gpmr unpacks it."""
    if _ANY_DEFLATE.match(head) and signatures.has_ending(path, ".deflate", ".zz", ".zlib"):
        return "deflate"
    return match.lastgroup if (match := _FORMATS.match(head)) else None


def unpacked(path: str, format_: str, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """In blocks of at most `BLOCK` bytes, however well it is compressed."""
    decompressor, damage = _codec(format_)
    try:
        yield from _members(decompressor, blocks)
    except _NeedsDictionary:
        raise InputError(
            f"{shown_path(path)} is compressed with a zstd dictionary; "
            "unpack it with `zstd -d -D DICTIONARY`"
        ) from None
    except (EOFError, damage) as error:
        problem = "is cut short" if isinstance(error, EOFError) else f"is damaged ({error})"
        raise InputError(
            f"{shown_path(path)}: its {format_} data {problem}; get a whole copy of the file"
        ) from None


class _NeedsDictionary(Exception):
    pass


def _members(decompressor: Callable[[], Any], blocks: Iterator[bytes]) -> Iterator[bytes]:
    """The standard library's files would pass over a damaged member as trailing rubbish."""
    member: Any = None
    for data in (block[at : at + _STEP] for block in blocks for at in range(0, len(block), _STEP)):
        while member or (data := data.lstrip(b"\0")):  # zeros may pad a member
            if not member and _names_dictionary(data):
                raise _NeedsDictionary
            member = member or decompressor()
            yield (text := member.decompress(data, BLOCK))
            if member.eof:
                member, data = None, member.unused_data
            elif not (data := getattr(member, "unconsumed_tail", b"")) and len(text) < BLOCK:
                break
    if member:
        raise EOFError


def _names_dictionary(member: bytes) -> bool:
    """Return whether it is a zstd frame whose header gives a dictionary's ID any bytes."""
    return member.startswith(b"\x28\xb5\x2f\xfd") and bool(int.from_bytes(member[4:5]) & 0b11)


def _codec(format_: str) -> tuple[Callable[[], Any], type[Exception]]:
    """Return what makes a decompressor for one member, and the error that it raises at damage."""
    import bz2
    import lzma
    import zlib

    if format_ == "zstd":
        return _zstd()
    if format_ == "bz2":
        return bz2.BZ2Decompressor, OSError
    if format_ == "xz":
        return partial(lzma.LZMADecompressor, lzma.FORMAT_XZ), lzma.LZMAError
    return partial(zlib.decompressobj, zlib.MAX_WBITS + 16 * (format_ == "gzip")), zlib.error


def _zstd() -> tuple[Callable[[], Any], type[Exception]]:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    # By default, zstd refuses the windows of `zstd --long=31`, which large dumps are made with.
    window = zstd.DecompressionParameter.window_log_max
    return partial(zstd.ZstdDecompressor, options={window: window.bounds()[1]}), zstd.ZstdError
