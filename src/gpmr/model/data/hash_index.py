"""The hashes and indexes of sets and dicts, as kernels/runtime/dict.h has them, many at a time."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from gpmr.model import types
from gpmr.model.data.encoding import scrambled

_Words = NDArray[np.uint64]
_Indices = NDArray[np.int64]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FEW = 8  # so many entries are searched without an index
HEADER_WORDS = 4
_KINDS = ("None", "never", "bool", "int", "float", "str", "bytes")


def can_hash(type_: types.Type) -> bool:
    """Return whether the host can hash keys of this type."""
    if isinstance(type_, types.StoredScalar):
        return type_.can_hash
    has_hash = types.kind_of(type_) in (*_KINDS, "union") or types.has_key_items(type_)
    return has_hash and all(map(can_hash, types.parts_of(type_)))


def of_floats(bits: _Words) -> _Words:
    """Hash floats. As in Python, one that equals an integer has that integer's hash."""
    x, hashes = bits.view(np.float64), bits.copy()
    is_integer = (x == np.trunc(x)) & (x >= -(2.0**63)) & (x < 2.0**63)
    hashes[is_integer] = x[is_integer].astype(np.int64).view(np.uint64)
    return hashes


def of_texts(sizes: _Indices, words: _Words, steps: _Indices) -> _Words:
    """Hash strings, given their sizes, all their words, and each word's place in its string."""
    counts = (sizes + 7) // 8
    terms = scrambled(words + (steps + 1).view(np.uint64) * _GOLDEN)
    sums, ends = np.append(np.uint64(0), np.cumsum(terms)), np.cumsum(counts)
    hashes: _Words = sums[ends] - sums[ends - counts] + sizes.view(np.uint64)
    return hashes


def with_item(tuples: _Words, items: _Words) -> _Words:
    """Return the hashes of tuples that have one more item."""
    return scrambled(tuples + _GOLDEN) + items


def final(hashes: _Words) -> _Words:
    """Return hashes as entries hold them."""
    return scrambled(hashes) | np.uint64(1)


def bits_for(count: int) -> int:
    """Return the power of two of the home slots in the index of so many entries of side data."""
    return max(1, (2 * count).bit_length())


def header(count: int, bits: int, index_offset: int, *, wraps: bool) -> _Words:
    """Return the first words of a table of side data, whose index is so many bytes from them.

    An index that `wraps` has bits of the hash in its slots. Any other runs on past the last home.
    """
    wrap = (1 << (bits if wraps else 32)) - 1
    return np.array([count, bits, index_offset, wrap], np.int64).view(np.uint64)


def words_for(counts: _Indices) -> _Indices:
    """Return the size of the index for each number of entries. A word has two slots."""
    return np.where(counts > _FEW, 1 << np.frexp(counts)[1].astype(np.int64), 0)


def indexes(hashes: _Words, counts: _Indices) -> _Words:
    """Return the indexes, one after another, of containers with so many of the hashes each.

    All entries try their slots at once, and those that find theirs taken move on to the next.
    """
    sizes, bits = 2 * words_for(counts), np.frexp(counts)[1].astype(np.int64) + 1
    slots = np.zeros(sizes.sum(), np.uint32)
    owners = np.repeat(np.arange(len(counts)), counts)
    entries = np.flatnonzero(sizes[owners])
    owners = owners[entries]
    numbers = (entries + 1 - (np.cumsum(counts) - counts)[owners]).astype(np.uint32)
    firsts, wraps = (np.cumsum(sizes) - sizes)[owners], sizes[owners] - 1
    tried = (hashes[entries] >> (64 - bits[owners]).view(np.uint64)).view(np.int64)
    while len(numbers):
        at = firsts + (tried & wraps)
        is_free = slots[at] == 0
        slots[at[is_free]] = numbers[is_free]
        lost = np.flatnonzero(slots[at] != numbers)
        numbers, firsts, wraps, tried = numbers[lost], firsts[lost], wraps[lost], tried[lost] + 1
    return slots.view(np.uint64)
