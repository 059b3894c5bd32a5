"""Finds bytes that every match has at fixed offsets, so that a search can scan for them.

Scanning tests many positions at once, which is far cheaper than trying the pattern at each. The
choice of bytes affects only speed.
"""

from __future__ import annotations

import math
import string

from gpmr.compiler.lib.re import char_classes, characters
from gpmr.compiler.lib.re.tree import (
    Anchor,
    CaptureGroup,
    CharRepeat,
    CharSet,
    Concatenation,
    LiteralText,
    Lookaround,
    Loop,
    NaryNode,
    Node,
    UnaryNode,
)
from gpmr.model.support.frozen import frozen

_PREFIX_BYTES = 6  # how far into a match to look; more finds rarer bytes, but takes longer
_MAX_ENUMERATED_CHARACTERS = 8  # more non-ASCII members are approximated by their lead bytes
_CONTINUATIONS = characters.between(0x80, 0xBF)
_MAX_USEFUL_FREQUENCY = 0.3  # a more common set of bytes is used only if there is no other
_MAX_NODES_EXAMINED = 32  # bounds the time spent looking for a rare part of a long pattern

# A rough frequency of each byte in text.
BYTE_FREQUENCIES = [0.002] * 128 + [0.01] * 128
for _rank, _letter in enumerate(b"etaoinshrdlcumwfgypbvkjxqz"):
    BYTE_FREQUENCIES[_letter] = 0.09 * 0.86**_rank
for _byte in (string.digits + ',./"').encode():
    BYTE_FREQUENCIES[_byte] = 0.02
BYTE_FREQUENCIES[ord(" ")] = 0.15


@frozen
class ByteFilter:
    """A set of bytes, one of which every match has at this offset from its start."""

    offset: int
    members: int

    @property
    def frequency(self) -> float:
        """The estimated fraction of a text's bytes that are in the set."""
        return sum(BYTE_FREQUENCIES[byte] for byte in characters.points(self.members))


def prefix_bytes(node: Node, is_str: bool, *, in_ascii: bool = False) -> list[int]:
    """Return the set of bytes at each of the first offsets of a match, or of one that is ASCII."""
    prefix = _PrefixBytes(is_str, in_ascii)
    prefix.stop(prefix.add(node, {0}))
    return prefix.bytes[: prefix.known]


def at_start(node: Node, is_str: bool) -> list[ByteFilter]:
    """Return up to two filters for the start of a match, the rarest that there are."""
    filters = [ByteFilter(at, members) for at, members in enumerate(prefix_bytes(node, is_str))]
    rare = sorted(
        (one for one in filters if one.frequency < _MAX_USEFUL_FREQUENCY), key=lambda p: p.frequency
    )
    return rare[:2] or filters[:1]


def later_in_match(node: Node, is_str: bool) -> list[ByteFilter]:
    """Return filters for a later part of every match, if that is much rarer than its start.

    That part's distance from the start is unknown, so they can only rule out a whole text.
    """
    items = spine(node)[:_MAX_NODES_EXAMINED]
    later = (at_start(Concatenation(tuple(items[at:])), is_str) for at in range(1, len(items)))
    best = min(later, key=_joint_frequency, default=[])
    return best if _joint_frequency(best) < _joint_frequency(at_start(node, is_str)) / 8 else []


def spine(node: Node) -> list[Node]:
    """Return the nodes that every match passes through in turn, without the groups around them."""
    if isinstance(node, Concatenation | CaptureGroup):
        return [inner for child in node.children for inner in spine(child)]
    return [node]


def _joint_frequency(filters: list[ByteFilter]) -> float:
    return math.prod(min(one.frequency, 1) for one in filters)


class _PrefixBytes:
    """The set of bytes that a match can have at each of its first offsets."""

    def __init__(self, is_str: bool, in_ascii: bool) -> None:
        self.bytes = [0] * _PREFIX_BYTES
        self.known = _PREFIX_BYTES
        """How many of the sets hold for every match."""
        self._is_str = is_str
        self._in_ascii = in_ascii

    def stop(self, offsets: set[int]) -> set[int]:
        """Record that anything may follow these offsets, and return no offsets to go on from."""
        self.known = min([self.known, *offsets])
        return set()

    def add(self, node: Node, offsets: set[int]) -> set[int]:
        """Add a node that may start at any of these offsets, and return those where it may end."""
        if not offsets:
            return offsets
        match node:
            case Anchor() | Lookaround():
                return offsets
            case LiteralText():
                return self._add_encoding(
                    [1 << byte for byte in node.data[:_PREFIX_BYTES]], offsets
                )
            case CharSet():
                return set().union(*(self._add_encoding(s, offsets) for s in self._encodings(node)))
            case CharRepeat() | Loop():
                return self._repeat(node, offsets)
            case Concatenation():
                for item in node.items:
                    offsets = self.add(item, offsets)
                return offsets
            case NaryNode() | UnaryNode():
                return set().union(*(self.add(child, offsets) for child in node.children))
        return self.stop(offsets)

    def _repeat(self, node: CharRepeat | Loop, offsets: set[int]) -> set[int]:
        body = CharSet(node.members) if isinstance(node, CharRepeat) else node.body
        for _ in range(min(node.min_count, _PREFIX_BYTES)):
            offsets = self.add(body, offsets)
        new = offsets
        for _ in range(min(node.max_count - node.min_count, _PREFIX_BYTES)):
            new = self.add(body, new) - offsets
            offsets = offsets | new
        return offsets

    def _encodings(self, node: CharSet) -> list[list[int]]:
        """Return the encodings of a set's characters, each as a set of bytes for each position."""
        if self._in_ascii or not self._is_str:
            return [[node.members & characters.ASCII if self._in_ascii else node.members]]
        in_ascii, wide = node.members & characters.ASCII, node.members & ~characters.ASCII
        if wide.bit_count() <= _MAX_ENUMERATED_CHARACTERS:
            multibyte = [[1 << byte for byte in chr(p).encode()] for p in characters.points(wide)]
        else:
            multibyte = [
                [char_classes.lead_bytes(wide), *[_CONTINUATIONS] * count] for count in (1, 2, 3)
            ]
        return [[in_ascii], *multibyte] if in_ascii else multibyte

    def _add_encoding(self, encoding: list[int], offsets: set[int]) -> set[int]:
        for offset in offsets:
            for at, members in zip(range(offset, _PREFIX_BYTES), encoding, strict=False):
                self.bytes[at] |= members
        return {end for offset in offsets if (end := offset + len(encoding)) < _PREFIX_BYTES}
