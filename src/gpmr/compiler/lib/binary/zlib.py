"""The checksums of the `zlib` module."""

from __future__ import annotations

import zlib

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import overload
from gpmr.compiler.core.values import Value, as_int, misfit, static
from gpmr.model.types import BYTES, INT

_MASK = 0xFFFFFFFF
_REMAINDERS = tuple(zlib.crc32(bytes([byte]), _MASK) ^ _MASK for byte in range(256))
"""The CRC register after each byte, if it was zero before."""


@overload(zlib.crc32)
def _crc32(e: Emitter, data: Value, value: Value | None = None, /) -> Value:
    if data.type != BYTES:  # CPython takes any buffer, such as an array
        raise misfit("crc32()", data)
    return e.call(static(_checksum), data, Value(INT, as_int(value) if value else "0"))


def _checksum(data: bytes, start: int) -> int:
    register = ~start & _MASK
    for byte in data:
        register = _REMAINDERS[(register ^ byte) & 0xFF] ^ (register >> 8)
    return register ^ _MASK
