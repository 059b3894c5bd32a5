"""Finds a few needles, one of which every text has that a pattern matches in.

A needle is three tests of bytes at fixed offsets (kernels/map/needles.h). With them a core can
search a whole chunk, and pass over the lines in which the pattern cannot match.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from functools import lru_cache, reduce
from operator import or_
from typing import Any, NamedTuple

from gpmr.compiler.core.sieve import MAX_NEEDLES
from gpmr.compiler.lib.re import characters, prefilter, tree

_PROBES = 3
_MAX_STARTS = 32  # bounds the time spent on a long pattern
_MAX_FREQUENCY = 0.05  # of the bytes at which a needle is found; with more, nearly every line is
_LEAD_FREQUENCY = 0.1  # in text that has such a first byte of a character at all
_WIDE_FREQUENCY = 2e-4  # the guess for any byte outside ASCII, in text that a pattern suits


class _Probe(NamedTuple):
    """A test of one byte, as a `ByteProbe` makes it, and the share of bytes that pass."""

    frequency: float
    offset: int
    ignored: int
    value: int


_Needles = list[list[_Probe]]
_ANY_WIDE = [_Probe(_WIDE_FREQUENCY, 0, 0x7F, 0xFF)]


@lru_cache(maxsize=256)
def needles_of(pattern: re.Pattern[Any]) -> list[str] | None:
    """Return C++ for a pattern's needles, or None if it has none that are rare.

    A letter that ignores case may also match one of another length, such as the Kelvin sign, which
    blurs the offsets. It may then be better to seek the ASCII matches, and any other character.
    """
    root, is_str = tree.parse(pattern), isinstance(pattern.pattern, str)
    choices = [_rarest(root, is_str, in_ascii=False)]
    if is_str and (narrow := _rarest(root, is_str, in_ascii=True)) is not None:
        choices.append([*narrow, _ANY_WIDE])
    best = min(choices, key=_frequency)
    return list(map(_as_cpp, best)) if best and _frequency(best) < _MAX_FREQUENCY else None


def _rarest(node: tree.Node, is_str: bool, *, in_ascii: bool) -> _Needles | None:
    """Return the rarest needles of which every match has one, or every match that is ASCII."""
    items = prefilter.spine(node)[:_MAX_STARTS]
    choices: list[_Needles | None] = []
    for at, item in enumerate(items):
        for start in _starts(item):
            rest = tree.Concatenation((start, *items[at + 1 :]))
            sets = prefilter.prefix_bytes(rest, is_str, in_ascii=in_ascii)
            probes = sorted(_probe(offset, members) for offset, members in enumerate(sets))
            choices.append([probes[:_PROBES]] if probes else None)
        if isinstance(item, tree.Alternation):
            options = [_rarest(option, is_str, in_ascii=in_ascii) for option in item.items]
            is_whole = None not in options
            choices.append([n for some in options for n in some or ()] if is_whole else None)
        elif isinstance(item, tree.Atomic) or (isinstance(item, tree.Loop) and item.min_count):
            choices.append(_rarest(item.body, is_str, in_ascii=in_ascii))
    best = min(choices, key=_frequency, default=None)
    return best if _frequency(best) < math.inf else None


def _starts(node: tree.Node) -> Iterator[tree.Node]:
    """Yield a node, and for a literal the ends of it, which may have rarer bytes."""
    yield node
    if isinstance(node, tree.LiteralText):
        for at in range(_PROBES, min(len(node.data), _MAX_STARTS), _PROBES):
            yield tree.LiteralText(node.data[at:], node.first)


@lru_cache(maxsize=4096)
def _probe(offset: int, members: int) -> _Probe:
    """Return the test that ignores the bits in which a set's bytes differ."""
    first, *others = list(characters.points(members)) or [0xFF]  # which no valid text has
    ignored = reduce(or_, (first ^ byte for byte in others), 0)
    passing = (byte for byte in range(256) if byte | ignored == first | ignored)
    frequency = sum(
        _LEAD_FREQUENCY if byte >= 0xC0 else prefilter.BYTE_FREQUENCIES[byte] for byte in passing
    )
    return _Probe(min(frequency, 1), offset, ignored, first | ignored)


def _frequency(needles: _Needles | None) -> float:
    """Return the estimated share of places at which some needle is found."""
    if needles is None or len(needles) > MAX_NEEDLES:
        return math.inf
    return sum(math.prod(probe.frequency for probe in needle) for needle in needles)


def _as_cpp(needle: list[_Probe]) -> str:
    probes = (f"{{{p.offset}, {p.ignored}, {p.value}}}" for p in (needle * _PROBES)[:_PROBES])
    return f"Needle{{{{{', '.join(probes)}}}}}"
