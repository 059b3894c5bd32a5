"""Finds bytes that every match has at fixed offsets, for a search to scan for."""

from __future__ import annotations

import math
import string

from gpmr.compiler.lib.re import char_classes, characters
from gpmr.compiler.lib.re.tree import (
    Anchor,
    Around,
    CaptureGroup,
    Chain,
    CharRepeat,
    Literal,
    Look,
    Loop,
    Many,
    Node,
    OneOf,
)
from gpmr.model.support.frozen import frozen

_DEPTH = 6
_MOST_SPELLED = 8
_CONTINUATIONS = characters.between(0x80, 0xBF)
_COMMON = 0.3
_LONGEST_SURVEY = 32

# A rough share of text for each byte. Only speed depends on it.
_SHARES = [0.002] * 128 + [0.01] * 128
for _rank, _letter in enumerate(b"etaoinshrdlcumwfgypbvkjxqz"):
    _SHARES[_letter] = 0.09 * 0.86**_rank
for _byte in (string.digits + ',./"').encode():
    _SHARES[_byte] = 0.02
_SHARES[ord(" ")] = 0.15


@frozen
class Probe:
    offset: int
    members: int

    @property
    def share(self) -> float:
        return sum(_SHARES[byte] for byte in characters.points(self.members))


def at_start(node: Node, is_str: bool) -> list[Probe]:
    """At most two."""
    columns = _Columns(is_str)
    columns.stop(columns.add(node, {0}))
    probes = [Probe(at, members) for at, members in enumerate(columns.bytes[: columns.known])]
    rare = sorted((probe for probe in probes if probe.share < _COMMON), key=lambda p: p.share)
    return rare[:2] or probes[:1]


def further_on(node: Node, is_str: bool) -> list[Probe]:
    """For a later part of every match, if that is much rarer than its start."""
    items = spine(node)[:_LONGEST_SURVEY]
    later = (at_start(Chain(tuple(items[at:])), is_str) for at in range(1, len(items)))
    best = min(later, key=_share, default=[])
    return best if _share(best) < _share(at_start(node, is_str)) / 8 else []


def spine(node: Node) -> list[Node]:
    """What every match goes through in turn, without the groups around it."""
    if isinstance(node, Chain | CaptureGroup):
        return [inner for child in node.children for inner in spine(child)]
    return [node]


def _share(probes: list[Probe]) -> float:
    return math.prod(min(probe.share, 1) for probe in probes)


class _Columns:
    """Which bytes a match can have at each of its first offsets."""

    def __init__(self, is_str: bool) -> None:
        self.bytes = [0] * _DEPTH
        self.known = _DEPTH
        self._is_str = is_str

    def stop(self, offsets: set[int]) -> set[int]:
        """Anything may follow."""
        self.known = min([self.known, *offsets])
        return set()

    def add(self, node: Node, offsets: set[int]) -> set[int]:
        """From where the node may start to where it may end."""
        if not offsets:
            return offsets
        match node:
            case Anchor() | Look():
                return offsets
            case Literal():
                return self._spell([1 << byte for byte in node.data[:_DEPTH]], offsets)
            case OneOf():
                return set().union(*(self._spell(s, offsets) for s in self._spellings(node)))
            case CharRepeat() | Loop():
                return self._repeat(node, offsets)
            case Chain():
                for item in node.items:
                    offsets = self.add(item, offsets)
                return offsets
            case Many() | Around():
                return set().union(*(self.add(child, offsets) for child in node.children))
        return self.stop(offsets)

    def _repeat(self, node: CharRepeat | Loop, offsets: set[int]) -> set[int]:
        body = OneOf(node.members) if isinstance(node, CharRepeat) else node.body
        for _ in range(min(node.least, _DEPTH)):
            offsets = self.add(body, offsets)
        new = offsets
        for _ in range(min(node.most - node.least, _DEPTH)):
            new = self.add(body, new) - offsets
            offsets = offsets | new
        return offsets

    def _spellings(self, node: OneOf) -> list[list[int]]:
        if not self._is_str:
            return [[node.members]]
        narrow, wide = node.members & characters.ASCII, node.members & ~characters.ASCII
        if wide.bit_count() <= _MOST_SPELLED:
            long = [[1 << byte for byte in chr(p).encode()] for p in characters.points(wide)]
        else:
            long = [[char_classes.leads(wide), *[_CONTINUATIONS] * count] for count in (1, 2, 3)]
        return [[narrow], *long] if narrow else long

    def _spell(self, spelling: list[int], offsets: set[int]) -> set[int]:
        for offset in offsets:
            for at, members in zip(range(offset, _DEPTH), spelling, strict=False):
                self.bytes[at] |= members
        return {end for offset in offsets if (end := offset + len(spelling)) < _DEPTH}
