"""Generates the lookup tables that the headers in `kernels` include.

The tables of characters come from the running Python's own functions, so compiled code agrees with
it whatever its Unicode version is.
"""

from __future__ import annotations

import sys
import unicodedata
import zlib
from collections.abc import Callable
from typing import Any, Final

import numpy as np

_ALPHA, _DIGIT, _CASED, _CASE_IGNORABLE = 1, 2, 4, 8
_CLASS_TESTS = "isupper islower istitle isdecimal isnumeric isalnum isprintable".split()
_PAGE_SIZE = 128
_LARGEST_DECIMAL_EXPONENT = 330
_NORMAL_FORMS: Final = "NFD", "NFKD", "NFC", "NFKC"  # as in `NormalForm` of text/normalize.h
_HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)
_HANGUL_VOWELS_AND_FINALS = *range(0x1161, 0x1176), *range(0x11A8, 0x11C3)


def _letter_tables() -> dict[str, Any]:
    """Return the tables for `isalpha`, `isdigit`, `lower` and `upper`.

    A character's entry has four flag bits, and above them its row in the case mappings, or 0 if it
    has no other case.
    """
    entries, cased = np.zeros(sys.maxunicode + 1, np.uint16), list[str]()
    for character in _assigned_characters():
        entry = _ALPHA * character.isalpha() | _DIGIT * character.isdigit()
        # Python exposes Cased and Case_Ignorable only through how it lowers a final sigma.
        if f"{character}\u03a3".lower()[-1] == "\u03c2":
            entry |= _CASED
        elif f"A{character}\u03a3".lower()[-1] == "\u03c2":
            entry |= _CASE_IGNORABLE
        if _has_other_case(character):
            cased.append(character)
            entry |= len(cased) << 4
        entries[ord(character)] = entry
    forms = {
        "LOWER_FORMS": _case_mapping(str.lower, cased),
        "UPPER_FORMS": _case_mapping(str.upper, cased),
    }
    return _two_level_table("CHARACTER", entries) | forms


def _class_tables() -> dict[str, Any]:
    """Return the tables for `_CLASS_TESTS` (a bit each), `title` and `casefold`.

    Few jobs need these, so they have a header of their own that the others do not wait to compile.
    The case mappings have the same rows as in `_letter_tables`.
    """
    entries, characters = np.zeros(sys.maxunicode + 1, np.uint8), _assigned_characters()
    points = np.array(list(map(ord, characters)))
    for bit, test in enumerate(_CLASS_TESTS):
        entries[points] |= np.array(list(map(getattr(str, test), characters)), np.uint8) << bit
    cased = list(filter(_has_other_case, characters))
    forms = {"TITLE_FORMS": str.title, "FOLDED_FORMS": str.casefold}
    return _two_level_table("CLASS", entries) | {
        name: _case_mapping(f, cased) for name, f in forms.items()
    }


def _category_tables() -> dict[str, Any]:
    """Return each character's general category, as its position among their two-letter names."""
    names: dict[str, int] = {}
    found = map(unicodedata.category, _all_characters())
    entries = np.array([names.setdefault(name, len(names)) for name in found], np.uint8)
    return _two_level_table("CATEGORY", entries) | {"CATEGORY_NAMES": "".join(names).encode()}


def _normalization_tables() -> dict[str, Any]:
    """Return the tables that text/normalize.h describes. Hangul is left to its arithmetic."""
    characters = _assigned_characters()
    pairs = _compositions(characters)
    seconds = {chr(point) for point in (*(pair[1] for pair in pairs), *_HANGUL_VOWELS_AND_FINALS)}
    entries, decompositions = np.zeros(sys.maxunicode + 1, np.uint32), bytearray(1)
    for character in characters:
        forms = [unicodedata.normalize(form, character) for form in _NORMAL_FORMS]
        entry = unicodedata.combining(character) << 24
        for bit, form in enumerate(forms):
            may_compose = bit >= 2 and forms[bit - 2][0] in seconds
            entry |= (form != character or may_compose) << bit
        if forms[1] != character and ord(character) not in _HANGUL_SYLLABLES:
            entry |= len(decompositions) << 4
            for data in map(str.encode, forms[:2]):
                decompositions += bytes([len(data)]) + data
        entries[ord(character)] = entry
    rows = sorted((first << 32 | second, whole) for (first, second), whole in pairs.items())
    return _two_level_table("NORMAL", entries) | {
        "DECOMPOSITIONS": decompositions,
        "COMPOSITIONS": np.array(rows, np.uint64),
    }


def _compositions(characters: list[str]) -> dict[tuple[int, ...], int]:
    """Return the code point that NFC makes of each pair of code points, except in Hangul."""
    return {
        tuple(int(part, 16) for part in parts.split()): ord(character)
        for character in characters
        if (parts := unicodedata.decomposition(character))
        and not parts.startswith("<")
        and unicodedata.is_normalized("NFC", character)
        and ord(character) not in _HANGUL_SYLLABLES
    }


def _entity_tables() -> dict[str, Any]:
    """Return the tables that text/html.h describes."""
    import html.entities

    heap = bytearray()

    def packed(text: str) -> int:
        offset, data = len(heap), text.encode()
        heap.extend(data)
        return offset | len(data) << 32 | text.isascii() << 63

    named = [(packed(name), packed(text)) for name, text in sorted(html.entities.html5.items())]
    ends_of_planes = (plane << 16 | last for plane in range(17) for last in (0xFFFE, 0xFFFF))
    controls_and_noncharacters = *range(0xA0), *range(0xFDD0, 0xFDF0), *ends_of_planes
    numbered = [
        (number, packed(text))
        for number in sorted(controls_and_noncharacters)
        if (text := html.unescape(f"&#{number};")) != chr(number)
    ]
    return {
        "NAMED_ENTITIES": np.array(named, np.uint64),
        "REPLACED_NUMBERS": np.array(numbered, np.uint64),
        "ENTITY_TEXTS": heap,
    }


def _url_tables() -> dict[str, bytes]:
    """Return the characters outside ASCII of which NFKC makes one of a netloc's delimiters."""
    hiding = (
        character
        for character in _assigned_characters()[128:]
        if not set("/?#@:").isdisjoint(unicodedata.normalize("NFKC", character))
    )
    return {"HIDDEN_DELIMITERS": "".join(hiding).encode()}


def _all_characters() -> str:
    code_points = np.arange(sys.maxunicode + 1, dtype=np.uint32).tobytes()
    return code_points.decode("utf-32-le", "surrogatepass")


def _assigned_characters() -> list[str]:
    """Return every character that is not unassigned, private-use or a surrogate."""
    return [c for c in _all_characters() if unicodedata.category(c) not in ("Cn", "Co", "Cs")]


def _has_other_case(character: str) -> bool:
    return character.lower() != character or character.upper() != character


def _case_mapping(convert: Callable[[str], str], characters: list[str]) -> Any:
    """Return each character's converted form as a packed word, starting at row 1."""
    return np.array([0, *(_pack_utf8(convert(character)) for character in characters)], np.uint64)


def _two_level_table(name: str, entries: Any) -> dict[str, Any]:
    """Compress a table of all code points into its distinct pages and an index of them."""
    pages: dict[bytes, int] = {}
    index = [
        pages.setdefault(page.tobytes(), len(pages)) for page in entries.reshape(-1, _PAGE_SIZE)
    ]
    return {
        f"{name}_PAGES": np.array(index, np.uint16),
        f"{name}_ENTRIES": np.frombuffer(b"".join(pages), entries.dtype),
    }


def _pack_utf8(text: str) -> int:
    """Pack up to seven bytes of UTF-8 into a word, with their count in the top byte."""
    data = text.encode()
    return int.from_bytes(data, "little") | len(data) << 56


def _powers_of_ten() -> dict[str, bytes]:
    """Return the leading 128 bits of each power of ten, truncated, for parsing floats."""
    rows = []
    for exponent in range(-_LARGEST_DECIMAL_EXPONENT, _LARGEST_DECIMAL_EXPONENT + 1):
        scaled = (10 ** max(exponent, 0) << 1400) // 10 ** max(-exponent, 0)
        rows.append((scaled >> scaled.bit_length() - 128).to_bytes(16, "little"))
    return {"WIDE_POWERS_OF_TEN": b"".join(rows)}


def _crc_tables() -> dict[str, Any]:
    """Return CRC-32's register after each byte and then 0 to 7 zeros, if it was zero before."""
    ones = 0xFFFFFFFF
    inputs = (bytes([byte]) + bytes(zeros) for zeros in range(8) for byte in range(256))
    return {"CRC_TABLES": np.array([zlib.crc32(data, ones) ^ ones for data in inputs], np.uint32)}


GENERATED: dict[str, Callable[[], dict[str, Any]]] = {
    "unicode_data.h": _letter_tables,
    "class_data.h": _class_tables,
    "crc_data.h": _crc_tables,
    "decimal_data.h": _powers_of_ten,
    "category_data.h": _category_tables,
    "normalization_data.h": _normalization_tables,
    "entity_data.h": _entity_tables,
    "url_data.h": _url_tables,
}
"""For each generated header, the function that returns its constants as bytes or arrays."""
