"""A pattern as a tree in which every flag has been applied."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from functools import lru_cache, reduce
from itertools import groupby
from operator import or_
from typing import Any

from gpmr.compiler.core.values import Unsupported
from gpmr.compiler.lib.re import characters
from gpmr.compiler.lib.re.characters import compiler, parser
from gpmr.model.support.frozen import frozen

ENDLESS = 2**31 - 1
"""As a number of repeats. No text is longer."""
_MOST_IN_TURN = 8


@frozen
class Node:
    @property
    def children(self) -> tuple[Node, ...]:
        return ()


@frozen
class OneOf(Node):
    members: int


@frozen
class Literal(Node):
    data: bytes
    first: int
    """Its first character."""


@frozen
class CharRepeat(Node):
    """A repeat of one character."""

    members: int
    least: int
    most: int
    lazy: bool


@frozen
class Anchor(Node):
    """`test` is its function in kernels/str/regex.h."""

    test: str
    word: int = 0


@frozen
class Reference(Node):
    """`case` is a `Case` in kernels/str/regex.h."""

    group: int
    case: str


@frozen
class Many(Node):
    items: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.items


@frozen
class Chain(Many):
    pass


@frozen
class Choice(Many):
    pass


@frozen
class Conditional(Many):
    """The first item if the group has matched, else the second."""

    group: int


@frozen
class Around(Node):
    body: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.body,)


@frozen
class CaptureGroup(Around):
    number: int


@frozen
class Atomic(Around):
    pass


@frozen
class Loop(Around):
    least: int
    most: int
    lazy: bool


@frozen
class Look(Around):
    behind: int
    negated: bool


EMPTY = Chain(())


def walk(node: Node) -> Iterator[Node]:
    """Children come first, so groups come in the order in which they close."""
    for child in node.children:
        yield from walk(child)
    yield node


def groups_in(node: Node) -> list[int]:
    return [inner.number for inner in walk(node) if isinstance(inner, CaptureGroup)]


def certain_groups(node: Node) -> set[int]:
    """Those that take part in every match of the node."""
    if isinstance(node, Choice | Conditional) or (isinstance(node, Loop) and not node.least):
        return set()
    own = {node.number} if isinstance(node, CaptureGroup) else set()
    return own.union(*map(certain_groups, node.children))


def has_optional_groups(node: Node) -> bool:
    return set(groups_in(node)) != certain_groups(node)


@lru_cache(maxsize=256)
def parse(pattern: re.Pattern[Any]) -> Node:
    with warnings.catch_warnings(action="ignore"):  # compiling the pattern has given them
        parsed = parser.parse(pattern.pattern, pattern.flags & ~re.DEBUG)
    _check_opening(parsed, parsed.state.flags)
    return _Reader(isinstance(pattern.pattern, str)).chain(parsed, parsed.state.flags)


def _check_opening(parsed: Any, flags: int) -> None:
    """CPython looks for the start of a match under the outer flags, though it should not."""
    while len(parsed) and parsed[0][0] is parser.SUBPATTERN:
        _, added, _, parsed = parsed[0][1]
        if added & ~flags & parser.TYPE_FLAGS:
            advice = "give the flag to the whole pattern"
            raise Unsupported("a pattern that opens with (?a:...) or (?u:...)", advice=advice)


class _Reader:
    def __init__(self, is_str: bool) -> None:
        self._encoding = "utf-8" if is_str else "latin-1"
        self._everything = characters.UNICODE if is_str else characters.BYTES
        self._closed: set[int] = set()

    def chain(self, items: Any, flags: int) -> Node:
        if flags & re.LOCALE:
            raise Unsupported("a pattern with re.LOCALE", advice="decode the bytes and match a str")
        nodes: list[Node] = []
        for is_literal, run in groupby([self._item(item, flags) for item in items], _is_single):
            same = list(run)
            nodes += [self._literal(same)] if is_literal else same
        flat = [n for node in nodes for n in (node.items if isinstance(node, Chain) else [node])]
        return flat[0] if len(flat) == 1 else Chain(tuple(flat))

    def _literal(self, singles: list[Any]) -> Node:
        text = "".join(chr(single.members.bit_length() - 1) for single in singles)
        return Literal(text.encode(self._encoding), ord(text[0]))

    def _item(self, item: characters.Item, flags: int) -> Node:
        name, argument = item[0].name, item[1]
        match name:
            case "LITERAL" | "NOT_LITERAL" | "IN" | "ANY":
                return OneOf(characters.matching(item, flags, self._everything))
            case "FAILURE":
                return OneOf(0)
            case "AT":
                return self._anchor(argument.name, flags)
            case "BRANCH":
                return self._choice([list(option) for option in argument[1]], flags)
            case "SUBPATTERN":
                number, added, removed, items = argument
                body = self.chain(items, compiler._combine_flags(flags, added, removed))
                if not number:
                    return body
                self._closed.add(number)
                return CaptureGroup(body, number)
            case "ATOMIC_GROUP":
                return Atomic(self.chain(argument, flags))
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, items = argument
                bounds = min(int(least), ENDLESS), min(int(most), ENDLESS)
                return self._repeat(name, self.chain(items, flags), *bounds)
            case "ASSERT" | "ASSERT_NOT":
                direction, items = argument
                return self._look(direction, items, flags, negated=name == "ASSERT_NOT")
            case "GROUPREF":
                folding = "UNICODE_CASE" if flags & re.UNICODE else "ASCII_CASE"
                return Reference(argument, folding if flags & re.IGNORECASE else "SAME_CASE")
            case "GROUPREF_EXISTS" if argument[0] in self._closed:
                options = tuple(self.chain(option or [], flags) for option in argument[1:])
                return Conditional(options, argument[0])
            case "GROUPREF_EXISTS":
                raise Unsupported("a pattern with a condition on a group that has not closed")
        raise Unsupported(f"a pattern with {name}")

    def _choice(self, options: list[list[characters.Item]], flags: int) -> Node:
        """Many words become a trie. Those that start with different characters may change order."""
        if len(options) > _MOST_IN_TURN and all(o and o[0][0] is parser.LITERAL for o in options):
            tails: dict[int, list[list[characters.Item]]] = {}
            for first, *tail in options:
                tails.setdefault(characters.matching(first, flags, self._everything), []).append(
                    tail
                )
            if sum(map(int.bit_count, tails)) == reduce(or_, tails).bit_count():
                pairs = ((OneOf(head), self._choice(more, flags)) for head, more in tails.items())
                return Choice(tuple(map(Chain, pairs)))
        items = tuple(self.chain(option, flags) for option in options)
        return Choice(items) if len(items) > 1 else items[0]

    def _look(self, direction: int, items: Any, flags: int, *, negated: bool) -> Node:
        earlier, body = len(self._closed), self.chain(items, flags)
        if negated and len(self._closed) - earlier > isinstance(body, CaptureGroup):
            # Some versions of CPython keep what the failed attempt captured.
            advice = "write (?:...) there"
            raise Unsupported("a group in part of a negative lookaround", advice=advice)
        behind = min(items.getwidth()[0], ENDLESS) if direction < 0 else 0
        return Look(
            body.body if negated and isinstance(body, CaptureGroup) else body, behind, negated
        )

    def _anchor(self, name: str, flags: int) -> Node:
        if name.endswith("BOUNDARY"):
            test = "at_boundary" if name == "AT_BOUNDARY" else "off_boundary"
            return Anchor(test, characters.word(flags, self._everything))
        by_line = flags & re.MULTILINE
        tests = {
            "AT_BEGINNING": "at_line_start" if by_line else "at_start",
            "AT_BEGINNING_STRING": "at_start",
            "AT_END": "at_line_end" if by_line else "at_last_line_end",
            "AT_END_STRING": "at_end",
        }
        return Anchor(tests[name])

    def _repeat(self, name: str, body: Node, least: int, most: int) -> Node:
        lazy, possessive = name == "MIN_REPEAT", name == "POSSESSIVE_REPEAT"
        if isinstance(body, Literal) and body.data == chr(body.first).encode(self._encoding):
            body = OneOf(1 << body.first)
        node: Node
        if isinstance(body, OneOf):
            node = CharRepeat(body.members, least, most, lazy)
        elif (least, most) == (0, 1):
            node = Choice((EMPTY, body) if lazy else (body, EMPTY))
        elif possessive and has_optional_groups(body):  # CPython's versions disagree on these
            advice = "write (?>(...)*) for (...)*+"
            raise Unsupported("an optional group in a possessive repeat", advice=advice)
        else:
            node = Loop(Atomic(body) if possessive else body, least, most, lazy)
        return Atomic(node) if possessive else node


def _is_single(node: Node) -> bool:
    return isinstance(node, OneOf) and node.members.bit_count() == 1
