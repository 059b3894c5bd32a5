"""Sets of characters or bytes. A set is an int with one bit for each member.

What depends on Unicode is asked of the running `re`, so the two always agree.
"""

from __future__ import annotations

import re
import sys
from functools import cache, lru_cache
from typing import Any

import numpy as np

compiler: Any = re._compiler  # type: ignore[attr-defined]
parser: Any = re._parser  # type: ignore[attr-defined]

Item = tuple[Any, Any]
"""An operator and its argument, as the parser gives them."""


def between(first: int, last: int) -> int:
    return (2 << last) - (1 << first)


ASCII = between(0, 0x7F)
BYTES = between(0, 0xFF)
UNICODE = between(0, sys.maxunicode) ^ between(0xD800, 0xDFFF)  # UTF-8 has no surrogates
NEWLINE = 1 << ord("\n")


def ranges(members: int) -> list[tuple[int, int]]:
    """The first and last of each run of members."""
    edges = points(members ^ members << 1)
    return [(first, stop - 1) for first, stop in zip(edges[::2], edges[1::2], strict=True)]


def points(members: int) -> list[int]:
    data = np.frombuffer(members.to_bytes(members.bit_length() // 8 + 1, "little"), np.uint8)
    used = np.flatnonzero(data)
    rows, bits = np.nonzero(np.unpackbits(data[used, None], axis=1, bitorder="little"))
    return list((8 * used[rows] + bits).tolist())


def matching(item: Item, flags: int, everything: int) -> int:
    """The members of `everything` that an item one character wide matches."""
    operator, argument = item
    if operator is parser.ANY:
        return everything if flags & re.DOTALL else everything ^ NEWLINE
    frozen = operator, tuple(argument) if operator is parser.IN else argument
    return _matching(frozen, flags & (re.IGNORECASE | re.UNICODE)) & everything


def word(flags: int, everything: int) -> int:
    return _category(parser.CATEGORY_WORD, flags & re.UNICODE) & everything


@cache
def cased() -> list[int]:
    """Every character that case affects, or that another's case leads to."""
    found, text = set[str](), _text(np.arange(sys.maxunicode + 1))
    for start in range(0, len(text), 256):
        if (block := text[start : start + 256]).lower() != block or block.upper() != block:
            forms = (c + c.lower() + c.upper() for c in block if not c.lower() == c == c.upper())
            found.update(*forms)
    return sorted(map(ord, found))


@lru_cache(maxsize=256)
def _matching(item: Item, flags: int) -> int:
    members = _with_case(item, flags)
    if not flags & re.IGNORECASE:
        return members
    doubtful = np.array(cased())
    return members & ~_bits(doubtful) | _survey(item, flags, doubtful)


def _with_case(item: Item, flags: int) -> int:
    operator, argument = item
    if operator is parser.LITERAL:
        return 1 << int(argument)
    if operator is parser.NOT_LITERAL:
        return UNICODE & ~(1 << int(argument))
    if operator is parser.RANGE:
        return between(*argument)
    if operator is parser.CATEGORY:
        return _category(argument, flags & re.UNICODE)
    members, negated = 0, argument[0][0] is parser.NEGATE
    for part in argument[negated:]:
        members |= _with_case(part, flags)
    return UNICODE & ~members if negated else members


@cache
def _category(category: Any, flags: int) -> int:
    if "NOT_" in category.name:
        return UNICODE & ~_category(getattr(parser, category.name.replace("NOT_", "")), flags)
    item = parser.IN, [(parser.CATEGORY, category)]
    return _survey(item, flags, np.arange(sys.maxunicode + 1 if flags else 128))


def _survey(item: Item, flags: int, candidates: np.ndarray) -> int:
    state = parser.State()
    state.flags = int(flags)
    run = parser.MAX_REPEAT, (1, parser.MAXREPEAT, parser.SubPattern(state, [item]))
    matches = np.zeros(len(candidates), bool)
    for found in compiler.compile(parser.SubPattern(state, [run])).finditer(_text(candidates)):
        matches[found.start() : found.end()] = True
    return _bits(candidates[matches])


def _text(members: np.ndarray) -> str:
    return members.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")


def _bits(members: np.ndarray) -> int:
    flags = np.zeros(members.max(initial=0) + 1, bool)
    flags[members] = True
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")
