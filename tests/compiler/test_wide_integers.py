"""Ints past 64 bits within a function, against CPython. Results leave as text, to stay compiled."""

import itertools
import json
import math
import random
from decimal import Decimal

import pytest

import gpmr
from tests.helpers.exact import agree, stays_compiled

pytestmark = [pytest.mark.optimized, pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")]

MASK, BITS, PRIME, MERSENNE = 2**64 - 1, 64, 4294967311, 2**61 - 1
rng = random.Random(1)
SMALL = [0, 1, -1, 7, -1000, 2**32, 2**61 - 1, 2**63 - 1, -(2**63), rng.getrandbits(62)]
WORDS = [0, 3, 2**63 - 1, 2**63, 2**63 + 1024, 2**63 + 1025, MASK, rng.getrandbits(63) + 2**63]
WIDE = [0, -1, 5, MASK, 2**64, -(2**64), 2**127, -(2**127) - 1, 2**128 - 1, 1 - 2**128, -(2**128)]
WIDE += [sign * rng.getrandbits(bits) for sign in (1, -1) for bits in (64, 65, 100, 128)]
PAIRS = [(rng.getrandbits(64), rng.getrandbits(64)) for _ in range(19)]
BLOCKED = {*WORDS[::2], *WIDE[::2]}


def operate(which, a, b):
    if which < 6:
        return (a + b, a - b, a * b, a & b, a | ~b, -a ^ abs(b))[which]
    if which < 9:
        return a // b if which == 6 else a % b if which == 7 else pow(a, abs(a), b)
    count = b % 131
    return (a << count, a >> count, a ** (count % 3), a * b & 2**128 - 1, a % MERSENNE)[which - 9]


def test_operators_on_each_mix_of_sizes(compiled):
    def calculate(call):
        which, mix, i, j = call
        small, word = SMALL[i % len(SMALL)], WORDS[j % len(WORDS)]
        a, b = (WIDE[i], WIDE[j]) if mix == 0 else (small, word) if mix == 1 else (word, small)
        try:
            if which == 14:
                return a / b, a < b, a <= b, a == b, a != b, a > b, a >= b, not a, float(a)
            return str(operate(which, a, b))
        except ZeroDivisionError:
            return None

    calls = list(itertools.product(range(15), range(3), range(len(WIDE)), range(len(WIDE))))
    assert agree(compiled, calculate, calls).interpreted < 0.15 * len(calls)


def rotated(word, by):
    return (word << by | word >> 64 - by) & (1 << BITS) - 1


def hashes(call):
    text, seed = call
    fnv, fnv128, polynomial = 0xCBF29CE484222325, 0x6C62272E07BB014262B821756295C58D, 0
    for byte in text.encode():
        fnv = ((fnv ^ byte) * 0x100000001B3) & 0xFFFFFFFFFFFFFFFF
        fnv128 = (fnv128 ^ byte) * (2**88 + 0x13B) % (1 << 128)
        polynomial *= 2**40 + 1
        polynomial += byte
        polynomial %= MERSENNE
    mixed = (seed + 0x9E3779B97F4A7C15) % (1 << 64)
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9 & MASK
    state = seed
    for _ in range(3):
        state ^= state << 13 & MASK
        state ^= state >> 7
    signature = [MASK] * len(PAIRS)
    for h in (fnv, mixed, seed):
        for i, (a, b) in enumerate(PAIRS):
            signature[i] = min(signature[i], (a * h + b) % MERSENNE)
    return (
        f"{fnv:016x} {fnv128:#X} {state:,} {rotated(seed * 5 & MASK, 7)} {[mixed]}",
        "%x %d" % (mixed, fnv128),  # noqa: UP031
        (polynomial, signature, fnv % 1000, fnv128 % -PRIME, fnv128 >> 100, text[fnv % 1 :]),
        [((a * seed + b) & MASK) >> 32 for a, b in PAIRS],
        [(seed * seed + seed) % modulus for modulus in (7, PRIME, seed | 1)],
        (pow(seed, fnv, MERSENNE), pow(2, 5), fnv / 2**64, fnv128 < 2**128, fnv < int(0.7 * 2**64)),
        (
            fnv.bit_length(),
            (fnv ^ seed).bit_count(),
            isinstance(fnv, int),
            math.log2(fnv128 | 1) > 9,
        ),
        int(hex(fnv128)[2:], 16) % 1000,
    )


def test_hash_functions_stay_compiled(compiled):
    texts = ["", "a", "naïve 日本語", "long " * 50]
    stays_compiled(compiled, hashes, list(itertools.product(texts, SMALL)))


def test_lists_of_extremes_in_blocks_of_rows(compiled):
    def signatures(call):
        rows, hashes = PAIRS[: call[0]], call[1]
        factors, offsets = [a >> 40 for a, _ in rows], [b >> 40 for _, b in rows]
        try:
            return (
                [min((a * h + b) & 0xFFFFFFFF for h in hashes) for a, b in rows],
                [max([(a * h + b) % MERSENNE for h in hashes]) for a, b in zip(factors, offsets)],  # noqa: B905
                str([min((a * h + b) & MASK for h in hashes) for a, b in rows]),
                [max(-a // h for h in hashes) for a in factors],
                [min(a / (h | 1) for h in hashes) for a in factors],
                str((min(h * 3 & MASK for h in hashes), max(h for h in hashes))),
            )
        except (ValueError, ZeroDivisionError):
            return None

    lists = [[], [-(2**63)], [2**63 - 1], SMALL[1:], [rng.getrandbits(32) for _ in range(45)]]
    stays_compiled(compiled, signatures, list(itertools.product((0, 1, 7, 8, 9, 16, 19), lists)))
    assert agree(compiled, signatures, [(9, SMALL), (0, [1])]).interpreted == 1


def test_sets_and_dicts_find_equal_numbers_and_keep_their_order(compiled):
    def look_up(at):
        numbers, counts = set(), {}
        for number in WIDE[at % 10 : 10] + WORDS[at % 3 :]:
            numbers.add(number)
            counts[number] = counts.get(number, 0) + 1
        word, small = WORDS[at % len(WORDS)], SMALL[at % len(SMALL)]
        found = [key in BLOCKED for key in (WIDE[at], word, small, float(word))]
        return str(list(numbers)), str(sorted(counts.items())), found, float(word) in numbers

    stays_compiled(compiled, look_up, range(len(WIDE)))


def test_a_decimal_finds_the_equal_wide_int(compiled):
    agree(compiled, lambda at: Decimal(str(WIDE[at])) in BLOCKED, range(len(WIDE)))


def test_to_bytes_and_back(compiled):
    def convert(call):
        number, size, signed = WIDE[call[0]], call[1], call[2]
        try:
            little, big = number.to_bytes(size, "little", signed=signed), number.to_bytes(size)
        except OverflowError:
            little = big = number.to_bytes(20, byteorder="little", signed=True)[:size]
        return (
            (little, big, int.from_bytes(little[:4], "little"), int.from_bytes(big) & 0xFF),
            (str(int.from_bytes(big[-8:])), int.from_bytes(big[:8], "big", signed=True)),
            str(int.from_bytes(little, byteorder="little", signed=True)),
        )

    calls = list(itertools.product(range(len(WIDE)), range(-1, 20), (False, True)))
    assert agree(compiled, convert, calls).interpreted < 0.12 * len(calls)


def test_keys_and_values_are_narrowed_or_handed_back(compiled):
    def mapper(at):
        yield WORDS[at], 1
        yield "sum", WORDS[at]

    result = gpmr.from_items(range(len(WORDS))).map(mapper).reduce(gpmr.Sum()).run(compiled)
    assert result.to_dict() == {**dict.fromkeys(WORDS, 1), "sum": sum(WORDS)}
    assert result.report.interpreted == sum(word >= 2**63 for word in WORDS)


def test_unsigned_values_leave_compiled_code(compiled):
    def values(at):
        word = WORDS[at]
        return word, [word, None, 1], {"hash": word}, json.dumps({"hash": [word, WIDE[at]]})

    stays_compiled(compiled, values, range(len(WORDS)))
    job = gpmr.from_items(range(len(WORDS))).map(lambda at: (at % 2, WORDS[at]))
    assert job.reduce(gpmr.Collect()).run(compiled).to_dict() == {0: WORDS[::2], 1: WORDS[1::2]}


def test_a_fingerprint_is_put_together_up_to_its_last_bit(compiled):
    def fingerprints(at):
        votes = [WORDS[at] >> bit & 1 for bit in range(64)]
        merged = shifted = 0
        for bit, vote in enumerate(votes):
            shifted = shifted << 1 | vote
            if vote:
                merged |= 1 << bit
        return merged, shifted, sum(2**bit for bit in range(64) if votes[bit]), -(merged >> 1)

    stays_compiled(compiled, fingerprints, range(len(WORDS)))


def test_a_new_modulus_or_mask_takes_effect(compiled):
    for bits in (64, 8, 61, 130):
        modulus = 2**bits - 1
        agree(compiled, lambda n: n * n % modulus + (n * n & (1 << bits) - 1), SMALL)  # noqa: B023
