"""A hash of one key that CPython and compiled code agree on, and that equal keys share.

It is the hash of kernels/runtime/dict.h, which `rows.hashes` computes for whole columns.
"""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from gpmr.model.data import encoding, hash_index, inference, keys, rows
from gpmr.model.data.encoding import scrambled

_WORD = 2**64 - 1
_GOLDEN = 0x9E3779B97F4A7C15


def hash_of_value(value: Any) -> int:
    """Return 63 bits of hash. Raise `TypeError` if the value cannot be a key."""
    key = keys.canonical(value)
    if (unmixed := _unmixed(key)) is not None:
        return scrambled(unmixed) >> 1
    if not hash_index.can_hash(type_ := inference.infer([key], is_side_data=True)):
        return encoding.hash_of(key)
    first = np.zeros(1, np.int64)
    return int(rows.hashes(type_, rows.pack(type_, [key])[0], first, first)[0]) >> 1


def _unmixed(key: Any) -> int | None:
    """Return the hash of a usual key before its final mixing, or None for any other."""
    if key is None:
        return 0
    if isinstance(key, int | float):
        if (isinstance(key, int) or key.is_integer()) and -(2**63) <= key < 2**63:
            return int(key) & _WORD
        return int(struct.unpack("=Q", struct.pack("=d", key))[0]) if type(key) is float else None
    if isinstance(key, str | bytes):
        data = key.encode(errors="surrogatepass") if isinstance(key, str) else key
        words = enumerate(struct.iter_unpack("=Q", data + bytes(-len(data) % 8)), 1)
        return (
            len(data) + sum(scrambled(word + at * _GOLDEN & _WORD) for at, (word,) in words) & _WORD
        )
    if type(key) is not tuple:
        return None
    total = 0
    for item in key:
        if (own := _unmixed(item)) is None:
            return None
        total = scrambled(total + _GOLDEN & _WORD) + own & _WORD
    return total
