"""Generates the C++ structs that test whether a character is in a set.

`kernels/str/regex.h` says what such a struct provides. A "wide" character is one outside ASCII.
"""

from __future__ import annotations

import hashlib

import numpy as np

from gpmr.builds import headers
from gpmr.compiler.lib.re.characters import ASCII, BYTES, UNICODE, between, cased, compiler, ranges

_WIDE = UNICODE & ~ASCII
_HIGH_BYTES = BYTES & ~ASCII
_CAPITALS = between(ord("A"), ord("Z"))
_MAX_RANGE_COMPARISONS = 10  # with more ranges, look wide characters up in a table
_PAGE_BYTES = 32
_BY_UTF8_LENGTH = [between(0x80, 0x7FF), between(0x800, 0xFFFF), between(0x10000, 0x10FFFF)]


class MatcherDefinitions(dict[str, str]):
    """The C++ definitions that a matcher needs, by name.

    A name is a hash of its text, so the patterns of one program share equal definitions.
    """

    def __init__(self, is_str: bool) -> None:
        self.is_str = is_str

    def add(self, stem: str, text: str) -> str:
        """Add a definition, in which `NAME` stands for its name, and return that name."""
        name = stem + hashlib.sha256(text.encode()).hexdigest()[:12]
        self.setdefault(name, text.replace("NAME", name))
        return name

    def characters(self, members: int) -> str:
        """Define the struct for a set of characters, and return its name."""
        wide = members & _WIDE if self.is_str else 0
        if not wide:
            return self.bytes(members & (ASCII if self.is_str else BYTES))
        if wide == _WIDE:
            return self._struct(members & ASCII | _HIGH_BYTES, "ALL_WIDE", "true")
        return self._struct(members & ASCII, "SOME_WIDE", self._wide_test(wide))

    def bytes(self, members: int) -> str:
        """Define the struct for a set of single bytes, and return its name."""
        return self._struct(members, "BYTEWISE", "false")

    def first_bytes(self, members: int) -> str:
        """Define the struct for the bytes that can start these characters, and return its name.

        It may hold more bytes than those, but never a UTF-8 continuation byte.
        """
        return self.bytes(lead_bytes(members) if self.is_str else members & BYTES)

    def lowercase_table(self) -> str:
        """Return C++ for the table that a case-blind backreference needs, and for its length."""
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
        """Return C++ that tests `point`, by ranges or in a two-level bitmap."""
        for members, negation in ((wide, ""), (wide ^ _WIDE, "!")):
            if len(intervals := ranges(members)) <= _MAX_RANGE_COMPARISONS:
                return f"{negation}({_comparisons('point', intervals)})"
        if wide.bit_length() == _WIDE.bit_length():
            return f"!{self._wide_test(wide ^ _WIDE)}"
        count = wide.bit_length() // (8 * _PAGE_BYTES) + 1
        data, pages = wide.to_bytes(count * _PAGE_BYTES, "little"), dict[bytes, int]()
        bitmaps = (data[at : at + _PAGE_BYTES] for at in range(0, len(data), _PAGE_BYTES))
        index = np.array([pages.setdefault(page, len(pages)) for page in bitmaps], "<u2")
        table = self.add("PAGES", headers.constant("NAME", index.tobytes() + b"".join(pages)))
        return f"in_pages({table}, {count}, point)"


def lead_bytes(members: int) -> int:
    """Return a set of bytes that includes the first UTF-8 byte of each member."""
    found = members & ASCII
    for same_size in _BY_UTF8_LENGTH:
        if subset := members & same_size & UNICODE:
            lowest, highest = (subset & -subset).bit_length() - 1, subset.bit_length() - 1
            found |= between(chr(lowest).encode()[0], chr(highest).encode()[0])
    return found


def _comparisons(name: str, intervals: list[tuple[int, int]]) -> str:
    return (
        " | ".join(f"({name} - {first}u <= {last - first}u)" for first, last in intervals)
        or "false"
    )


def _byte_test(members: int) -> str:
    """Return C++ that tests `byte`, by at most two ranges or in a 256-bit mask."""
    for subset, negation in ((members, ""), (members ^ BYTES, "!")):
        if len(intervals := ranges(subset)) <= 2:
            return f"{negation}({_comparisons('byte', intervals)})"
    words = (f"{members >> at & (2**64 - 1):#x}ULL" for at in range(0, 256, 64))
    return f"in_bits(byte, {', '.join(words)})"


def _span_test(members: int) -> str:
    """Return C++ for the mask of the bytes in `span` that are members."""
    inside, outside = _span_terms(members), _span_terms(members ^ BYTES)
    if len(inside) <= len(outside):
        return " | ".join(inside) or "0"
    return f"({' | '.join(outside) or '0'}) ^ Span::ALL"


def _span_terms(members: int) -> list[str]:
    """Return C++ masks whose union is the set. One range may cover both cases of a letter."""

    def terms(subset: int, ignored: int = 0) -> list[str]:
        return [f"span.within({first}, {last}, {ignored})" for first, last in ranges(subset)]

    high = members & _HIGH_BYTES
    wide = ["span.outside_ascii()"] if high == _HIGH_BYTES else terms(high)
    low, capitals = members & ASCII, members & members >> 32 & _CAPITALS
    folded = terms(capitals << 32, 32) + terms(low ^ capitals ^ capitals << 32)
    return min(terms(low), folded, key=len) + wide
