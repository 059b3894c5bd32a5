"""MinHash signatures of texts, cut into bands so that similar texts are likely to share a key."""

import hashlib
from typing import Any, NamedTuple, Self

import numpy as np
from xxhash import xxh3_64_intdigest

_MIXER = 0x2545F4914F6CDD1D  # odd, so a product loses nothing


class MinHash(NamedTuple):
    """The hash functions of a signature: one for each row of each band."""

    shingle: int
    rows: int
    factors: Any
    """An odd `uint32` for each function."""
    weights: Any
    """An odd `uint64` for each, by which a band's minima add up to its key."""

    @classmethod
    def seeded(cls, shingle: int, bands: int, rows: int, seed: int) -> Self:
        """Draw the functions. Unlike NumPy's generators, SHAKE is the same in every release."""
        drawn = hashlib.shake_128(str(seed).encode()).digest(16 * bands * rows)
        factors, weights = np.frombuffer(drawn, "<u8").reshape(2, -1) | np.uint64(1)
        return cls(shingle, rows, factors.astype(np.uint32), weights)

    def shingles(self, text: str) -> Any:
        """Return a 64-bit hash of each run of words. A text that has too few words is one run."""
        hashes = [xxh3_64_intdigest(w.encode(errors="surrogatepass")) for w in text.lower().split()]
        words = np.array(hashes, np.uint64)
        count = max(len(words) - self.shingle + 1, 1)
        mixed = np.zeros(count, np.uint64)
        for start in range(min(self.shingle, len(words))):
            mixed = (mixed ^ mixed >> 29) * _MIXER + words[start : start + count]
        return mixed

    def keys(self, text: str) -> list[int]:
        """Return a key for each band of a text's signature."""
        shingles = self.shingles(text)
        # Arithmetic in 32 bits is several times as fast, and this form depends on all 64.
        low, high = shingles.astype(np.uint32), (shingles >> 32).astype(np.uint32)
        terms = (self.factors[:, None] * low + high).min(axis=1) * self.weights
        starts = range(0, len(terms), self.rows)
        return [int(terms[at : at + self.rows].sum().astype(np.int64)) for at in starts]
