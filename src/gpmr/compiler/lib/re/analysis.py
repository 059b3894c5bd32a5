"""Static analysis of a pattern: which characters can come next, and whether it can fail.

`backtracking.py` uses the answers to leave out retries that could never succeed.
"""

from __future__ import annotations

import sys
from typing import NamedTuple

from gpmr.compiler.lib.re import characters
from gpmr.compiler.lib.re.tree import (
    Alternation,
    Anchor,
    CharRepeat,
    CharSet,
    Concatenation,
    Conditional,
    LiteralText,
    Lookaround,
    Loop,
    NaryNode,
    Node,
    UnaryNode,
)

END = 1 << sys.maxunicode + 1
"""The member that stands for the end of the text in a set of characters."""
ANY = characters.UNICODE | END

_NEXT_AT_ANCHOR = {"at_end": END} | dict.fromkeys(
    ("at_line_end", "at_last_line_end"), END | characters.NEWLINE
)


class Continuation(NamedTuple):
    """A summary of the part of a pattern that is still to match."""

    first_set: int
    """It fails unless one of these characters comes next."""
    never_fails: bool = False
    """Whether it matches wherever it starts, so that nothing before it is ever retried."""


ACCEPT = Continuation(ANY, never_fails=True)
"""The end of a pattern, which accepts at any position."""


def prepend(node: Node, rest: Continuation) -> Continuation:
    """Return the summary of a node followed by `rest`."""
    match node:
        case CharSet():
            return Continuation(node.members)
        case LiteralText():
            return Continuation(1 << node.first)
        case CharRepeat() | Loop():
            first_set = (
                node.members if isinstance(node, CharRepeat) else prepend(node.body, rest).first_set
            )
            return (
                Continuation(first_set)
                if node.min_count
                else Continuation(first_set | rest.first_set, rest.never_fails)
            )
        case Concatenation():
            for item in reversed(node.items):
                rest = prepend(item, rest)
            return rest
        case Alternation() | Conditional():
            first_set, never_fails = 0, []
            for option in node.items:
                with_option = prepend(option, rest)
                first_set |= with_option.first_set
                never_fails.append(with_option.never_fails)
            return Continuation(
                first_set, any(never_fails) if isinstance(node, Alternation) else all(never_fails)
            )
        case Lookaround() if not node.behind and not node.negated:
            return Continuation(rest.first_set & prepend(node.body, ACCEPT).first_set)
        case Lookaround():
            return Continuation(rest.first_set)
        case Anchor():
            return Continuation(rest.first_set & _NEXT_AT_ANCHOR.get(node.test, ANY))
        case UnaryNode():
            return prepend(node.body, rest)
    return Continuation(ANY)


def may_be_empty(node: Node) -> bool:
    """Return whether a node may match without consuming a character."""
    match node:
        case CharSet() | LiteralText():
            return False
        case CharRepeat():
            return not node.min_count
        case Loop():
            return not node.min_count or may_be_empty(node.body)
        case NaryNode():
            return (all if isinstance(node, Concatenation) else any)(map(may_be_empty, node.items))
        case UnaryNode() if not isinstance(node, Lookaround):
            return may_be_empty(node.body)
    return True
