"""The checksums of the `zlib` module."""

from __future__ import annotations

import zlib
from functools import partial

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import overload_each
from gpmr.compiler.core.values import Value, integer
from gpmr.compiler.lib.binary.arguments import buffer, low_word
from gpmr.model.types import INT


def _checksum(
    name: str, start: int, e: Emitter, data: Value, value: Value | None = None, /
) -> Value:
    e.headers.add("hashes/checksums.h")
    earlier = low_word(e, value or integer(start))
    return e.compute(INT, f"{name}({buffer(f'{name}()', data)}, {earlier})")


overload_each(
    {zlib.adler32: partial(_checksum, "adler32", 1), zlib.crc32: partial(_checksum, "crc32", 0)}
)
