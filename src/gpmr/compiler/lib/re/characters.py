"""Sets of characters or bytes, each represented as an int with one bit per member.

Whatever depends on Unicode is found by running CPython's own `re`, so the two always agree.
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
"""An operator and its argument, as CPython's parser returns them."""


def between(first: int, last: int) -> int:
    """Return the set of the code points from `first` to `last`, inclusive."""
    return (2 << last) - (1 << first)


ASCII = between(0, 0x7F)
BYTES = between(0, 0xFF)
UNICODE = between(0, sys.maxunicode) ^ between(0xD800, 0xDFFF)  # UTF-8 has no surrogates
NEWLINE = 1 << ord("\n")


def ranges(members: int) -> list[tuple[int, int]]:
    """Return the first and last member of each consecutive range in a set."""
    edges = points(members ^ members << 1)
    return [(first, stop - 1) for first, stop in zip(edges[::2], edges[1::2], strict=True)]


def points(members: int) -> list[int]:
    """Return the members of a set, in order."""
    data = np.frombuffer(members.to_bytes(members.bit_length() // 8 + 1, "little"), np.uint8)
    used = np.flatnonzero(data)
    rows, bits = np.nonzero(np.unpackbits(data[used, None], axis=1, bitorder="little"))
    return list((8 * used[rows] + bits).tolist())


def matching(item: Item, flags: int, alphabet: int) -> int:
    """Return the members of the alphabet that a one-character item matches under these flags."""
    operator, argument = item
    if operator is parser.ANY:
        return alphabet if flags & re.DOTALL else alphabet ^ NEWLINE
    hashable = operator, tuple(argument) if operator is parser.IN else argument
    return _matching(hashable, flags & (re.IGNORECASE | re.UNICODE)) & alphabet


def word(flags: int, alphabet: int) -> int:
    r"""Return the members of the alphabet that `\w` matches under these flags."""
    return _category(parser.CATEGORY_WORD, flags & re.UNICODE) & alphabet


@cache
def cased() -> list[int]:
    """Return every character that has another case, or that is another character's other case."""
    found, text = set[str](), _as_text(np.arange(sys.maxunicode + 1))
    for start in range(0, len(text), 256):
        if (block := text[start : start + 256]).lower() != block or block.upper() != block:
            forms = (c + c.lower() + c.upper() for c in block if not c.lower() == c == c.upper())
            found.update(*forms)
    return sorted(map(ord, found))


@lru_cache(maxsize=256)
def _matching(item: Item, flags: int) -> int:
    members = _case_sensitive_members(item, flags)
    if not flags & re.IGNORECASE:
        return members
    affected = np.array(cased())
    return members & ~_as_set(affected) | _ask_cpython(item, flags, affected)


def _case_sensitive_members(item: Item, flags: int) -> int:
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
        members |= _case_sensitive_members(part, flags)
    return UNICODE & ~members if negated else members


@cache
def _category(category: Any, flags: int) -> int:
    r"""Return the set for a category such as `\d`. `flags` is `re.UNICODE` or 0."""
    if "NOT_" in category.name:
        return UNICODE & ~_category(getattr(parser, category.name.replace("NOT_", "")), flags)
    item = parser.IN, [(parser.CATEGORY, category)]
    return _ask_cpython(item, flags, np.arange(sys.maxunicode + 1 if flags else 128))


def _ask_cpython(item: Item, flags: int, candidates: np.ndarray) -> int:
    """Return the set of those candidates that CPython's engine matches with an item."""
    state = parser.State()
    state.flags = int(flags)
    repeat = parser.MAX_REPEAT, (1, parser.MAXREPEAT, parser.SubPattern(state, [item]))
    matches = np.zeros(len(candidates), bool)
    for found in compiler.compile(parser.SubPattern(state, [repeat])).finditer(
        _as_text(candidates)
    ):
        matches[found.start() : found.end()] = True
    return _as_set(candidates[matches])


def _as_text(members: np.ndarray) -> str:
    return members.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")


def _as_set(members: np.ndarray) -> int:
    is_member = np.zeros(members.max(initial=0) + 1, bool)
    is_member[members] = True
    return int.from_bytes(np.packbits(is_member, bitorder="little").tobytes(), "little")
