"""The mappers that are timed on documents, in gpmr and in CPython.

Each adds up a number under the bit length of a document's id. So the sums over the first 2**n
documents, which are all that CPython has time for, are part of the whole answer.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from examples.clean_corpus import ngrams, quality_fault, repetition_fault

HASHES, SHINGLE = 112, 5

_MASK, _MERSENNE = 2**32 - 1, 2**61 - 1
_random = np.random.default_rng(17)
_FACTORS = _random.integers(0, 2**31, HASHES, np.uint32) | 1
_OFFSETS = _random.integers(0, 2**32, HASHES, np.uint32)
_PERMUTATIONS = list(zip(_FACTORS.tolist(), _OFFSETS.tolist(), strict=True))
_WIDE_PERMUTATIONS = list(map(tuple, _random.integers(1, _MERSENNE, (HASHES, 2)).tolist()))

Mapper = Callable[[Any], tuple[Any, int]]


def word_count(document: Any) -> tuple[int, int]:
    return _group(document), len(document["text"].split())


def verdict(document: Any) -> tuple[tuple[int, str | None], int]:
    text = document["text"]
    return (_group(document), quality_fault(text) or repetition_fault(text)), 1


def shingles(text: str) -> list[str]:
    return ngrams(text.split(), SHINGLE) or [text]


def minhash_in_loops(document: Any) -> tuple[int, int]:
    hashes = _hashes(document)
    signature = [min((a * h + b) & _MASK for h in hashes) for a, b in _PERMUTATIONS]
    return _group(document), sum(signature)


def minhash_in_statements(document: Any) -> tuple[int, int]:
    hashes, signature = _hashes(document), []
    for a, b in _PERMUTATIONS:
        least = _MASK
        for h in hashes:
            least = min(least, (a * h + b) & _MASK)
        signature.append(least)
    return _group(document), sum(signature)


def minhash_in_numpy(document: Any) -> tuple[int, int]:
    hashes = np.array(_hashes(document), np.uint32)
    signature = (_FACTORS[:, None] * hashes + _OFFSETS[:, None]).min(axis=1)
    return _group(document), int(signature.sum())


def minhash_modulo_a_prime(document: Any) -> tuple[int, int]:
    hashes = _hashes(document)
    signature = [min((a * h + b) % _MERSENNE for h in hashes) for a, b in _WIDE_PERMUTATIONS]
    return _group(document), sum(least & _MASK for least in signature)


def _hashes(document: Any) -> list[int]:
    return [xxh3_64_intdigest(shingle.encode()) & _MASK for shingle in shingles(document["text"])]


def _group(document: Any) -> int:
    return int(document["id"]).bit_length()
