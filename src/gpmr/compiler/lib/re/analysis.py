"""What can be known about a match from the pattern alone."""

from __future__ import annotations

import sys
from typing import NamedTuple

from gpmr.compiler.lib.re import characters
from gpmr.compiler.lib.re.tree import (
    Anchor,
    Around,
    Chain,
    CharRepeat,
    Choice,
    Conditional,
    Literal,
    Look,
    Loop,
    Many,
    Node,
    OneOf,
)

END = 1 << sys.maxunicode + 1
"""Stands in a set for the end of the text."""
ANY = characters.UNICODE | END

_AHEAD_OF = {"at_end": END} | dict.fromkeys(
    ("at_line_end", "at_last_line_end"), END | characters.NEWLINE
)


class Rest(NamedTuple):
    """The part of a pattern that is still to match."""

    opens: int
    """It fails unless one of these comes next."""
    certain: bool = False
    """It never fails."""


NOTHING_MORE = Rest(ANY, certain=True)


def before(node: Node, rest: Rest) -> Rest:
    """The node followed by `rest`."""
    match node:
        case OneOf():
            return Rest(node.members)
        case Literal():
            return Rest(1 << node.first)
        case CharRepeat() | Loop():
            opens = node.members if isinstance(node, CharRepeat) else before(node.body, rest).opens
            return Rest(opens) if node.least else Rest(opens | rest.opens, rest.certain)
        case Chain():
            for item in reversed(node.items):
                rest = before(item, rest)
            return rest
        case Choice() | Conditional():
            opens, certain = 0, []
            for option in node.items:
                whole = before(option, rest)
                opens |= whole.opens
                certain.append(whole.certain)
            return Rest(opens, any(certain) if isinstance(node, Choice) else all(certain))
        case Look() if not node.behind and not node.negated:
            return Rest(rest.opens & before(node.body, NOTHING_MORE).opens)
        case Look():
            return Rest(rest.opens)
        case Anchor():
            return Rest(rest.opens & _AHEAD_OF.get(node.test, ANY))
        case Around():
            return before(node.body, rest)
    return Rest(ANY)


def may_be_empty(node: Node) -> bool:
    match node:
        case OneOf() | Literal():
            return False
        case CharRepeat():
            return not node.least
        case Loop():
            return not node.least or may_be_empty(node.body)
        case Many():
            return (all if isinstance(node, Chain) else any)(map(may_be_empty, node.items))
        case Around() if not isinstance(node, Look):
            return may_be_empty(node.body)
    return True
