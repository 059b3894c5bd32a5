"""`hashlib`, `xxhash` and `mmh3`, against the real ones."""

import hashlib
import random

import mmh3
import pytest
import xxhash

import gpmr
from tests.helpers.exact import agree, stays_compiled

pytestmark = pytest.mark.optimized

DATA = random.Random(1).randbytes(5000)
SIZES = [*range(300), *range(1020, 1030), 1088, 1089, 2047, 2048, 2049, 5000]
SEEDS = [0, 1, 2**32 - 1, 2**63 - 1, -7]
CALLS = [(DATA[size % 7 :][:size], SEEDS[size % 5], size * size % 97 + 1) for size in SIZES]
DIGEST_SIZE = 8


def in_pieces(hasher, data, step):
    """Return the digests of a copy that is taken halfway, and of the whole."""
    half = len(data) // 2
    hasher.update(data[:half])
    earlier = hasher.copy()
    for at in range(half, len(data), step):
        hasher.update(data[at : at + step])
    return earlier.digest(), hasher.hexdigest(), hasher.digest_size, hasher.name


def test_hashlib(compiled):
    def digests(call):
        data, _, step = call
        keyed = hashlib.blake2b(
            digest_size=20, key=data[:64], salt=data[:16], person=data[3:step][:16]
        )
        short = hashlib.blake2b(data, digest_size=DIGEST_SIZE).digest()
        digits = hashlib.md5(data, usedforsecurity=False).hexdigest()
        objects = [hashlib.md5(), hashlib.new("SHA1", data), hashlib.sha256(), keyed]
        objects.append(hashlib.sha512())
        return (
            [in_pieces(hasher, data, step) for hasher in objects],
            (hashlib.blake2b(data).digest(), int.from_bytes(short, "little") >> 1),
            (int(digits, 16) % 1000, int(digits, 16) >> 100, int(digits[:16], 16) % step),
            int.from_bytes(hashlib.sha1(data).digest()[:8], "big") & 0xFFFF,
        )

    stays_compiled(compiled, digests, CALLS)


def test_the_int_of_a_long_digest(compiled):
    def numbers(call):
        data, seed, step = call
        big = int(hashlib.sha256(data).hexdigest(), 16)
        little = int.from_bytes(hashlib.sha1(data).digest(), "little")
        return (
            (
                big % 10**8,
                little % (seed | 1),
                little % 2**64,
                0xFFFF & big,
                step % (little & 7 | 1),
            ),
            (big >> 193, str(little >> 32), big >> 300, big / 2**256, little / 1e40),
        )

    stays_compiled(compiled, numbers, CALLS)


def test_xxhash(compiled):
    def digests(call):
        data, seed, step = call
        objects = [xxhash.xxh32(seed=seed), xxhash.xxh64(b"", seed), xxhash.xxh3_64(data, seed)]
        return (
            [in_pieces(hasher, data, step) for hasher in [*objects, xxhash.xxh128(seed=seed)]],
            (xxhash.xxh32_intdigest(data, seed), xxhash.xxh64(data).intdigest() % 1000),
            (xxhash.xxh64_hexdigest(data, seed=2**64 - 1), xxhash.xxh3_64_digest(data)),
            [xxhash.xxh3_64_intdigest(data, seed), str(xxhash.xxh3_128_intdigest(data, seed))],
        )

    stays_compiled(compiled, digests, CALLS)


def test_mmh3(compiled):
    def digests(call):
        data, seed, step = call
        text, signed = "é" * step, step % 2 == 0
        try:
            first = mmh3.hash(data, seed), mmh3.hash(text, seed=step, signed=signed)
        except ValueError:
            return None
        wide = (
            mmh3.hash64(data, signed=False),
            mmh3.hash128(data, seed),
            mmh3.hash128(text, signed=signed),
        )
        return first, mmh3.hash64(text, seed), mmh3.hash_bytes(data, seed), str(wide)

    stays_compiled(compiled, digests, [*CALLS, (b"", 2**32, 1)])


def test_arguments_that_cpython_refuses_fail(compiled):
    def digests(call):
        data, key = call
        hasher = hashlib.blake2b(key=key)
        hasher.update(data)
        return hasher.digest()

    calls = [(b"", b""), ("text", b""), (None, b""), (b"", bytes(65)), (b"", "key"), (7, b"")]
    assert agree(compiled, digests, calls).skipped == len(calls) - 1


def test_a_hash_object_from_outside_is_changed_in_cpython(compiled):
    shared = hashlib.md5()

    def mapper(line):
        shared.update(line.encode())
        return line, 1

    with pytest.warns(gpmr.PerformanceWarning, match="changes `shared`"):
        gpmr.from_items(["a"]).map(mapper).run(compiled)
