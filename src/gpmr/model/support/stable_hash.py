"""A hash of text that, unlike `hash()`, is the same in every process and release."""

from functools import lru_cache


@lru_cache(maxsize=1024)
def stable_hash(text: str) -> int:
    """Return a hash of 62 bits, which leaves room to add an offset to it."""
    from hashlib import blake2b

    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest) >> 2
