"""The checksums of `zlib`, against CPython's."""

import zlib

import numpy as np
import pytest

import gpmr
from tests.helpers.exact import agree, stays_compiled

TEXTS = ["", "a", "123456789", "naïve 日本語 🙂", "\0" * 9, "long " * 500]


def test_checksums_go_on_from_the_low_bits_of_any_int(compiled):
    def checksums(call):
        data, start = call
        return (
            zlib.crc32(data),
            zlib.adler32(data),
            zlib.crc32(data, start),
            zlib.adler32(data, start),
        )

    starts = [0, 1, True, -1, 2**32 - 1, 2**32 + 5, 2**63 - 1, -(2**63)]
    inputs = [*(text.encode() for text in TEXTS), *(bytes(range(n, 256)) for n in range(240, 256))]
    calls = [(data, start) for data in inputs for start in starts]
    stays_compiled(compiled, checksums, [*calls, (b"\xff" * 1_100_000, -1)])


def test_crc32_fails_on_what_cpython_does_not_take(compiled):
    calls = [(b"ab", 0), ("ab", 0), ("", 0), (None, 0), (7, 0), ([1], 0), (b"", 1.0), (b"", None)]
    assert agree(compiled, lambda call: zlib.crc32(call[0], call[1]), calls).skipped == 7


def test_crc32_of_an_array_is_left_to_cpython(compiled):
    def checksum(row):
        try:
            return zlib.crc32(row), 1
        except TypeError:
            return None, 1

    job = gpmr.from_array(np.arange(3).reshape(1, 3)).map(checksum)
    with pytest.warns(gpmr.PerformanceWarning, match="crc32"):
        assert job.run(compiled).to_dict() == {zlib.crc32(np.arange(3)): 1}
