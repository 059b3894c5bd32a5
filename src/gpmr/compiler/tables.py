"""The tables behind kernels/letters.h and kernels/parse.h, worked out by the running Python."""

from __future__ import annotations

import io
import sys
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gpmr.compiler import cache

_ALPHA, _DIGIT, _CASED, _CASE_IGNORABLE = 1, 2, 4, 8
_PAGE = 128
_LARGEST_DECIMAL_EXPONENT = 330


def _unicode() -> dict[str, bytes]:
    def build(path: Path) -> None:
        with path.open("wb") as stream:
            np.savez(stream, **_survey_characters())

    recipe = [unicodedata.unidata_version, sys.version, Path(__file__).read_text(encoding="utf-8")]
    with np.load(io.BytesIO(cache.fetch(recipe, ".npz", build).read_bytes())) as arrays:
        return {name: arrays[name].tobytes() for name in sorted(arrays)}


def _survey_characters() -> dict[str, Any]:
    everything = np.arange(sys.maxunicode + 1, dtype=np.uint32)
    characters = everything.tobytes().decode("utf-32-le", "surrogatepass")
    entries = np.zeros(len(everything), np.uint16)
    lower, upper = [0], [0]
    for point, category in enumerate(map(unicodedata.category, characters)):
        if category in ("Cn", "Co", "Cs"):
            continue
        character = characters[point]
        entry = _ALPHA * character.isalpha() | _DIGIT * character.isdigit()
        # Python shows these two properties only through the small form that it gives a sigma.
        if f"{character}\u03a3".lower()[-1] == "\u03c2":
            entry |= _CASED
        elif f"A{character}\u03a3".lower()[-1] == "\u03c2":
            entry |= _CASE_IGNORABLE
        if character.lower() != character or character.upper() != character:
            entry |= len(lower) << 4
            lower.append(_as_word(character.lower()))
            upper.append(_as_word(character.upper()))
        entries[point] = entry
    pages: dict[bytes, int] = {}
    index = [pages.setdefault(page.tobytes(), len(pages)) for page in entries.reshape(-1, _PAGE)]
    return {
        "CHARACTER_PAGES": np.array(index, np.uint16),
        "CHARACTER_ENTRIES": np.frombuffer(b"".join(pages), np.uint16),
        "LOWER_FORMS": np.array(lower, np.uint64),
        "UPPER_FORMS": np.array(upper, np.uint64),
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


GENERATED: dict[str, Callable[[], dict[str, bytes]]] = {
    "unicode_data.h": _unicode,
    "decimal_data.h": _decimal,
}
