"""The library that partitions, sorts, merges and aggregates lines, and its structures' layouts.

Its calls release the interpreter lock. The buffers that it reads must be padded.
"""

from __future__ import annotations

import ctypes
from functools import cache

import numpy as np

from gpmr.builds import host, toolchains
from gpmr.devices.cpu import NO_COMPILER
from gpmr.model import sources
from gpmr.model.errors import DeviceError
from gpmr.streaming.keys import FieldCut, KeyRules

NO_MEMORY = -1

_ARGUMENTS = {
    "count_lines": 2,
    "unify_newlines": 3,
    "replace_separators": 6,
    "sort_lines": 8,
    "open_merge": 4,
    "plan_batch": 1,
    "take_batch": 3,
    "close_merge": 1,
    "open_aggregation": 4,
    "aggregate": 4,
    "take_aggregates": 2,
    "close_aggregation": 1,
}


@cache
def library() -> ctypes.CDLL:
    """Return the library, whose arguments and results are all 64-bit words.

    Raises:
        DeviceError: It cannot be built.
    """
    if (found := host.library("cpu/streaming/library.h")) is None:
        reason = "the C++ compiler does not work; see `gpmr doctor`"
        raise DeviceError(
            f"cannot sort lines: {reason if toolchains.cpu_compiler() else NO_COMPILER}"
        )
    for name, count in _ARGUMENTS.items():
        function = getattr(found, f"gpmr_{name}")
        function.argtypes, function.restype = [ctypes.c_int64] * count, ctypes.c_int64
    return found


@cache
def address_of_text(text: bytes) -> int:
    """Return the address of a padded copy of a separator, which stays valid."""
    return _kept(sources.padded(np.frombuffer(text, np.uint8)))


@cache
def address_of_cut(cut: FieldCut) -> int:
    """Return the address of a `FieldCut` of kernels/cpu/streaming/text.h, which stays valid."""
    return _kept(np.array(_words_of(cut), np.int64))


@cache
def address_of_rules(rules: KeyRules) -> int:
    """Return the address of a `KeyRules` of kernels/cpu/streaming/keys.h, which stays valid."""
    words = [*_words_of(rules.end), address_of_text(rules.field_separator)]
    words.append(len(rules.field_separator))
    for parts in (rules.compared, rules.hashed or ()):
        words += _kept(np.array(parts, np.int64)), len(parts)
    return _kept(np.array([*words, rules.hashed is not None], np.int64))


_arrays: list[object] = []  # a few words for each different job


def _kept(array: np.ndarray) -> int:
    _arrays.append(array)
    return array.ctypes.data


def _words_of(cut: FieldCut) -> tuple[int, int, int]:
    return address_of_text(cut.separator), len(cut.separator), min(cut.fields, 1 << 31)
