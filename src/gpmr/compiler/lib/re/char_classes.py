"""The C++ that tests for membership of a set. kernels/str/regex.h says what such a struct provides."""

from __future__ import annotations

import hashlib

import numpy as np

from gpmr.builds import headers
from gpmr.compiler.lib.re.characters import ASCII, BYTES, UNICODE, between, cased, compiler, ranges

_WIDE = UNICODE & ~ASCII
_HIGH_BYTES = BYTES & ~ASCII
_CAPITALS = between(ord("A"), ord("Z"))
_MOST_COMPARISONS = 10
_PAGE_BYTES = 32
_ENCODED_SIZES = [between(0x80, 0x7FF), between(0x800, 0xFFFF), between(0x10000, 0x10FFFF)]


class Definitions(dict[str, str]):
    """C++ by a name that its text decides, so that patterns share what they have in common."""

    def __init__(self, is_str: bool) -> None:
        self.is_str = is_str

    def add(self, stem: str, text: str) -> str:
        """`NAME` in the text stands for the name."""
        name = stem + hashlib.sha256(text.encode()).hexdigest()[:12]
        self.setdefault(name, text.replace("NAME", name))
        return name

    def characters(self, members: int) -> str:
        wide = members & _WIDE if self.is_str else 0
        if not wide:
            return self.bytes(members & (ASCII if self.is_str else BYTES))
        if wide == _WIDE:
            return self._struct(members & ASCII | _HIGH_BYTES, "ALL_WIDE", "true")
        return self._struct(members & ASCII, "SOME_WIDE", self._wide_test(wide))

    def bytes(self, members: int) -> str:
        return self._struct(members, "BYTEWISE", "false")

    def openers(self, members: int) -> str:
        """At least the bytes with which the characters begin, and none that continues one."""
        return self.bytes(leads(members) if self.is_str else members & BYTES)

    def lower_case(self) -> str:
        """The table that `take_again` needs, and its length."""
        pairs = [(point, compiler._sre.unicode_tolower(point)) for point in cased()]
        table = np.array([pair for pair in pairs if pair[0] != pair[1]], "<u4")
        return f"{self.add('LOWER', headers.constant('NAME', table.tobytes()))}, {len(table)}"

    def _struct(self, members: int, wide: str, wide_test: str) -> str:
        lines = [
            "struct NAME {",
            f"static constexpr Wide WIDE = {wide};",
            f"static FN bool has(u32 byte) {{ return {_byte_test(members)}; }}",
            f"static FN u64 find(Span span) {{ return {_span_test(members)}; }}",
            f"static FN bool has_wide(u32 point) {{ return {wide_test}; }}",
            "};",
        ]
        return self.add("Set", "\n".join(lines))

    def _wide_test(self, wide: int) -> str:
        for members, negation in ((wide, ""), (wide ^ _WIDE, "!")):
            if len(runs := ranges(members)) <= _MOST_COMPARISONS:
                return f"{negation}({_comparisons('point', runs)})"
        if wide.bit_length() == _WIDE.bit_length():
            return f"!{self._wide_test(wide ^ _WIDE)}"
        count = wide.bit_length() // (8 * _PAGE_BYTES) + 1
        data, pages = wide.to_bytes(count * _PAGE_BYTES, "little"), dict[bytes, int]()
        each = (data[at : at + _PAGE_BYTES] for at in range(0, len(data), _PAGE_BYTES))
        index = np.array([pages.setdefault(page, len(pages)) for page in each], "<u2")
        table = self.add("PAGES", headers.constant("NAME", index.tobytes() + b"".join(pages)))
        return f"in_pages({table}, {count}, point)"


def leads(members: int) -> int:
    """The first byte in UTF-8 of each member, and for a large set perhaps more."""
    found = members & ASCII
    for same_size in _ENCODED_SIZES:
        if some := members & same_size & UNICODE:
            lowest, highest = (some & -some).bit_length() - 1, some.bit_length() - 1
            found |= between(chr(lowest).encode()[0], chr(highest).encode()[0])
    return found


def _comparisons(name: str, runs: list[tuple[int, int]]) -> str:
    return " | ".join(f"({name} - {first}u <= {last - first}u)" for first, last in runs) or "false"


def _byte_test(members: int) -> str:
    for some, negation in ((members, ""), (members ^ BYTES, "!")):
        if len(runs := ranges(some)) <= 2:
            return f"{negation}({_comparisons('byte', runs)})"
    words = (f"{members >> at & (2**64 - 1):#x}ULL" for at in range(0, 256, 64))
    return f"in_bits(byte, {', '.join(words)})"


def _span_test(members: int) -> str:
    inside, outside = _span_terms(members), _span_terms(members ^ BYTES)
    if len(inside) <= len(outside):
        return " | ".join(inside) or "0"
    return f"({' | '.join(outside) or '0'}) ^ Span::ALL"


def _span_terms(members: int) -> list[str]:
    def terms(some: int, ignored: int = 0) -> list[str]:
        return [f"span.within({first}, {last}, {ignored})" for first, last in ranges(some)]

    high = members & _HIGH_BYTES
    wide = ["span.outside_ascii()"] if high == _HIGH_BYTES else terms(high)
    low, capitals = members & ASCII, members & members >> 32 & _CAPITALS
    folded = terms(capitals << 32, 32) + terms(low ^ capitals ^ capitals << 32)
    return min(terms(low), folded, key=len) + wide
