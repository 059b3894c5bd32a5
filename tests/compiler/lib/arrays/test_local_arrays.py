"""Arrays that a function makes from items, indexes by other arrays, changes and hashes with."""

import json
import random

import numpy as np
import pyarrow as pa
import pytest

import gpmr
from gpmr.devices.base import launch
from tests.helpers.exact import agree, stays_compiled
from tests.helpers.plain import expect

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

A, B = np.random.default_rng(0).integers(1, 2**64, (2, 21), dtype=np.uint64)
PRIME, MASK = np.uint64((1 << 61) - 1), np.uint64(2**32 - 1)
ODD = np.uint64(0x9E3779B97F4A7C15)
DRAW = random.Random(0)
HASHES = [[DRAW.getrandbits(32) for _ in range(size)] for size in (0, 1, 2, 5, 9, 300)]
SMALL = [[DRAW.choice([-9, -2, 1, 3, 5, 8]) for _ in range(size)] for size in (0, 1, 4, 4, 6, 70)]


def min_hashes(numbers):
    h = np.array([number * 0xC2B2AE3D27D4EB4F % 2**64 for number in numbers], dtype=np.uint64)
    h = h * ODD & 0xFFFFFFFFFFFFFFF7
    table = (h[:, None] * A + B) % PRIME
    shifted = ((A[:, None] * h + B[:, None]) >> np.uint64(32)).min(axis=1).astype(np.uint32)
    signature, kept = np.full(len(A), np.iinfo(np.uint64).max, dtype=np.uint64), []
    for one in np.fromiter((3 * number for number in numbers), np.uint64):
        signature = np.minimum(signature[::-1], np.bitwise_and((one * A + B) % PRIME, MASK))
        if one % 7 == 0:
            kept.append(signature)
    bands = [shifted[at * 8 : (at + 1) * 8].tobytes() for at in range(3)]
    few = (h[:, None] * A[:3]).max(axis=0), np.array([PRIME, ~MASK, 8 * PRIME, 0], "u8") % PRIME
    return (
        (table & MASK).min(axis=0),
        bands,
        signature,
        kept,
        few,
        [f"{one:x}" for one in set(A * h[0])],
    )


def bumped(array):
    array[0] += 1
    return array


def changes(numbers):
    a = np.array(numbers, np.int32)
    same, view, copy = a, a[1:], a.copy()
    view[0] = 77
    a[1:] = a[:-1]
    a[::-1] += a
    same[a > 3] = -1
    a[[0, 0, -1]] += 5
    before = a * 2 + bumped(a)
    for item in copy + 1:
        copy[-1] += item
    table = np.zeros((3, len(a)), np.int64)
    row = table[1]
    table[2], table[:, 0] = numbers, 2.7
    table.T[1] -= 4
    row <<= 1
    a.sort()
    np.minimum(copy, a, out=copy)
    return same, view, copy, before, table, row, a.reshape(-1, 2).T


def selections(numbers):
    a = np.array(numbers, np.int8)
    table, at, wide = a[:, None] * np.arange(3), np.abs(a) % len(a), a.astype(np.uint64)
    picked = a[at], table[a > 0, 1:], table[at, at % 3], table[table > 2], np.unique(a)
    divided = a // numbers[0], a % numbers[0], wide % wide[0], wide // wide[0], a << a, wide >> wide
    read = np.frombuffer(table.T.tobytes(), "<u4", offset=4).tolist()
    swapped = bytes(np.tile(a.astype(np.int16), (2, 2)).byteswap().data)
    return picked, divided, read, swapped, np.array([n / 2 if n > 5 else n for n in numbers])


@pytest.mark.parametrize(
    ("function", "calls"), [(min_hashes, HASHES), (changes, SMALL), (selections, SMALL)]
)
def test_arrays_follow_numpy(compiled, function, calls):
    with np.printoptions(threshold=10**6):
        stays_compiled(compiled, function, calls)


def test_lists_of_json_and_arrow_become_arrays(compiled):
    texts = ["[1, 2]", "[1, 2.5]", "[]", "[true, 2]", "[null]", '["1"]', "[[1], [2]]", "[true]"]
    report = agree(compiled, lambda text: np.asarray(json.loads(text))[::-1], texts)
    assert report.interpreted == 4
    rows = gpmr.from_arrow(pa.table({"ids": [[3, 1, 2], []]}))
    job = rows.map(lambda row: (len(row.ids), np.sort(np.array(row.ids, np.uint16))))
    expected = [(3, np.array([1, 2, 3], np.uint16)), (0, np.array([], np.uint16))]
    assert not expect(job, compiled, expected).report.interpreted


def test_a_change_after_a_yield_is_handed_back():
    def mapper(size):
        counts = np.zeros(size)
        yield 0, counts
        counts[0] = 1

    assert "changed after it was given" in gpmr.from_items([2]).map(mapper).explain()


@pytest.mark.one_worker
def test_min_hashes_take_no_memory_for_each_shingle(monkeypatch):
    def permuted(hashes):
        return (hashes * A + B) % PRIME

    def mapper(count):
        signature = np.full(len(A), MASK)
        for number in range(count):
            with np.errstate(over="ignore"):
                masked = permuted(number) & MASK
            signature = np.minimum(signature, masked)
        table = (np.arange(count).astype(np.uint64)[:, None] * A + B) % PRIME & MASK
        return count, bool((table.min(axis=0) == signature).all())

    monkeypatch.setattr(
        launch.LaunchQueue, "ensure_pool", lambda queue, size: pytest.fail("a pool was needed")
    )
    with gpmr.Engine("cpu") as engine:
        job = gpmr.from_items([200_000]).map(mapper).reduce(gpmr.Sum())
        assert not expect(job, engine, [(200_000, 1)]).report.interpreted
