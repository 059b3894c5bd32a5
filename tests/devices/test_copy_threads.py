"""The native threads that feed a GPU, here with a driver whose device is ordinary memory."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from gpmr.builds import host
from gpmr.devices.cuda.copy_threads import (
    HEADER,
    UNREADABLE,
    WINDOW_BYTES,
    CopyRange,
    CopyThreads,
    DriverFunctions,
)

BROKEN = 700


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint64, ctypes.c_uint64, ctypes.c_uint64, ctypes.c_void_p)
def copy(to, source, size, stream):
    if size == 13:
        return BROKEN
    ctypes.memmove(to, source, size)
    return 0


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
def wait(stream):
    return 0


@pytest.fixture(scope="module")
def threads():
    def staging(size):
        return np.empty(size, np.uint8), SimpleNamespace(ptr=0)

    return CopyThreads(host.library(HEADER), DriverFunctions(copy, wait, staging, lambda: None), 3)


@pytest.mark.parametrize("to_host", [False, True])
def test_every_byte_arrives_while_others_copy(threads, to_host):
    def check(seed):
        sizes = np.random.default_rng(seed).permutation(
            [0, 1, WINDOW_BYTES, 3 * WINDOW_BYTES + 5, 1000]
        )
        source = np.random.default_rng(seed).integers(1, 256, sizes.sum() + 1, np.uint8)
        target = np.zeros_like(source)
        here, there = (target, source) if to_host else (source, target)
        spans = [
            CopyRange(here.ctypes.data + at, there.ctypes.data + at, size)
            for at, size in zip((sizes.cumsum() - sizes).tolist(), sizes.tolist(), strict=True)
        ]
        assert threads.transfer(spans, to_host=to_host) == 0
        assert np.array_equal(target[:-1], source[:-1])
        assert target[-1] == 0

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(12)))


def test_an_error_ends_only_its_own_transfer(threads):
    memory = np.arange(4 * WINDOW_BYTES, dtype=np.uint8)
    start = memory.ctypes.data + -memory.ctypes.data % WINDOW_BYTES
    assert (
        threads.transfer(
            [CopyRange(start, start, 13), CopyRange(start, start, WINDOW_BYTES)], to_host=True
        )
        == BROKEN
    )
    assert threads.transfer([CopyRange(start, start + 1, 14)], to_host=True) == 0


def test_bytes_come_straight_from_a_file(threads, write):
    content = np.random.default_rng(0).integers(1, 256, 2 * WINDOW_BYTES + 100, np.uint8)
    target = np.zeros_like(content)
    with write(content.tobytes()).open("rb") as stream:
        for offset, error in ((7, UNREADABLE), (0, 0)):
            span = CopyRange(offset, target.ctypes.data, len(target))
            assert threads.transfer([span], to_host=False, file=stream.fileno()) == error
    assert np.array_equal(target, content)


@pytest.mark.parametrize("has_compiler", [True, False])
def test_parts_of_every_kind_cross_the_link(gpu, monkeypatch, has_compiler):
    import cupy

    from gpmr.devices.cuda.transfer import Transfers

    if not has_compiler:
        monkeypatch.setenv("CXX", "no-such-compiler")
    numbers = np.random.default_rng(0).integers(0, 2**62, 6_000_003)
    parts = [
        numbers[:5],
        cupy.asarray(numbers[5:3_000_000]),
        numbers[::-2],
        numbers[1:],
        numbers[:7],
    ]
    expected = np.concatenate(list(map(cupy.asnumpy, parts)))
    link = Transfers(0)
    link.fill(there := cupy.zeros(len(expected), np.int64), parts)
    link.fill(back := np.zeros_like(expected), [there[:9], expected[9:20], there[20:]])
    assert np.array_equal(there.get(), expected)
    assert np.array_equal(back, expected)
    assert (link._copy_threads is not None) == has_compiler
