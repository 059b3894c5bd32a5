"""`struct`, `base64` and hexadecimal digits, against CPython's."""

import base64
import itertools
import math
import random
import struct

import pytest

from tests.helpers.exact import agree, stays_compiled

pytestmark = pytest.mark.filterwarnings("ignore::gpmr.PerformanceWarning")

DATA = random.Random(1).randbytes(200)
HEADER, ROWS = struct.Struct("!HBx3s?c"), 4


def test_bytes_as_digits_and_back(compiled):
    def spell(data):
        plain, for_urls = base64.b64encode(data), base64.urlsafe_b64encode(data).decode()
        five, four = base64.b32encode(data), base64.b16encode(data)
        step = len(data) % 7 - 3
        return (
            (plain, for_urls, five, four, base64.b64encode(data, b".,")),
            (data.hex(), data.hex(":"), data.hex(" ", step), bytes.fromhex(data.hex(" ", 2))),
            (base64.b64decode(plain[:5] + b"\r\n" + plain[5:]), base64.urlsafe_b64decode(for_urls)),
            (base64.b32decode(five.lower(), casefold=True), base64.b16decode(four)),
        )

    stays_compiled(
        compiled, spell, [DATA[size : 2 * size] for size in range(50)] + [bytes(range(256))]
    )


def test_faulty_digits_get_cpythons_answer(compiled):
    def read(call):
        way, text = call
        try:
            if way < 2:
                return base64.b64decode(text, validate=True) if way else base64.b64decode(text)
            if way < 4:
                return (
                    base64.urlsafe_b64decode(text) if way == 2 else base64.b32decode(text + "====")
                )
            return base64.b16decode(text) if way == 4 else bytes.fromhex(text)
        except ValueError:
            return None

    texts = ["".join(t) for size in range(6) for t in itertools.product("Ab= +", repeat=size)]
    agree(compiled, read, list(itertools.product(range(6), [*texts, "QQ==QQ==", "é", "A\0AA"])))


def test_unpack(compiled):
    def read(call):
        data, offset = call
        try:
            first = (
                struct.unpack_from("<bBhHiIq", data, offset),
                HEADER.unpack_from(data, offset=offset),
            )
        except struct.error:
            return struct.calcsize("@bq"), HEADER.size
        wide = struct.unpack(">Q", data[:8]) + struct.unpack_from("bL0s 2l", DATA, len(data))
        return first, str(wide), struct.Struct(">d").unpack(data[-8:]), struct.unpack("f", data[:4])

    calls = [(DATA[size : 2 * size], at) for size in (0, 21, 22, 40) for at in range(-45, 45)]
    stays_compiled(compiled, read, calls)


def test_pack(compiled):
    def write(call):
        way, value = call
        if way == 0:
            return struct.pack("<b", value), struct.pack("@?qH", value, value, value + 128)
        if way == 1:
            return struct.pack(">Q", value * 2 & 2**64 - 1), struct.pack(f"<{ROWS}I", *[value] * 4)
        if way == 2:
            return struct.pack(">fd", value, value)
        return HEADER.pack(*[1, True, value, value, value[:1]])

    numbers = [0, -1, 127, 128, -128, -129, 2**32 - 1, 2**32, 2**63 - 1, True, 0.1, None]
    floats = [-0.0, 1e-46, 3.4028235e38, 3.5e38, math.inf, math.nan, 2**53 + 2**29 + 1]
    values = [*numbers, *floats, b"", b"a", b"abcd", "a"]
    report = agree(compiled, write, list(itertools.product(range(4), values)))
    assert report.interpreted == report.skipped + 1  # NaN
