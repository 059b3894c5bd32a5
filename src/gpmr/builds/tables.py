"""The tables behind str/letters.h, str/classes.h and str/parse.h, worked out by the running Python."""

from __future__ import annotations

import sys
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np

_ALPHA, _DIGIT, _CASED, _CASE_IGNORABLE = 1, 2, 4, 8
_CLASSES = "isupper islower istitle isdecimal isnumeric isalnum isprintable".split()
_PAGE = 128
_LARGEST_DECIMAL_EXPONENT = 330


def _letters() -> dict[str, Any]:
    entries, changing = np.zeros(sys.maxunicode + 1, np.uint16), list[str]()
    for character in _assigned():
        entry = _ALPHA * character.isalpha() | _DIGIT * character.isdigit()
        # Python shows these two properties only through the small form that it gives a sigma.
        if f"{character}\u03a3".lower()[-1] == "\u03c2":
            entry |= _CASED
        elif f"A{character}\u03a3".lower()[-1] == "\u03c2":
            entry |= _CASE_IGNORABLE
        if _changes(character):
            changing.append(character)
            entry |= len(changing) << 4
        entries[ord(character)] = entry
    forms = {"LOWER_FORMS": _forms(str.lower, changing), "UPPER_FORMS": _forms(str.upper, changing)}
    return _paged("CHARACTER", entries) | forms


def _classes() -> dict[str, Any]:
    """What fewer jobs need, and the others should not wait to have built."""
    entries, characters = np.zeros(sys.maxunicode + 1, np.uint8), _assigned()
    points = np.array(list(map(ord, characters)))
    for bit, test in enumerate(_CLASSES):
        entries[points] |= np.array(list(map(getattr(str, test), characters)), np.uint8) << bit
    changing = list(filter(_changes, characters))
    forms = {"TITLE_FORMS": str.title, "FOLDED_FORMS": str.casefold}
    return _paged("CLASS", entries) | {name: _forms(f, changing) for name, f in forms.items()}


def _assigned() -> list[str]:
    everything = np.arange(sys.maxunicode + 1, dtype=np.uint32).tobytes()
    characters = everything.decode("utf-32-le", "surrogatepass")
    return [c for c in characters if unicodedata.category(c) not in ("Cn", "Co", "Cs")]


def _changes(character: str) -> bool:
    return character.lower() != character or character.upper() != character


def _forms(change: Callable[[str], str], characters: list[str]) -> Any:
    return np.array([0, *(_as_word(change(character)) for character in characters)], np.uint64)


def _paged(name: str, entries: Any) -> dict[str, Any]:
    pages: dict[bytes, int] = {}
    index = [pages.setdefault(page.tobytes(), len(pages)) for page in entries.reshape(-1, _PAGE)]
    return {
        f"{name}_PAGES": np.array(index, np.uint16),
        f"{name}_ENTRIES": np.frombuffer(b"".join(pages), entries.dtype),
    }


def _as_word(text: str) -> int:
    data = text.encode()
    return int.from_bytes(data, "little") | len(data) << 56


def _decimal() -> dict[str, bytes]:
    """The first 128 bits of each power of ten, not rounded."""
    rows = []
    for exponent in range(-_LARGEST_DECIMAL_EXPONENT, _LARGEST_DECIMAL_EXPONENT + 1):
        scaled = (10 ** max(exponent, 0) << 1400) // 10 ** max(-exponent, 0)
        rows.append((scaled >> scaled.bit_length() - 128).to_bytes(16, "little"))
    return {"WIDE_POWERS_OF_TEN": b"".join(rows)}


GENERATED: dict[str, Callable[[], dict[str, Any]]] = {
    "unicode_data.h": _letters,
    "class_data.h": _classes,
    "decimal_data.h": _decimal,
}
"""Each header's constants, as bytes or arrays."""
