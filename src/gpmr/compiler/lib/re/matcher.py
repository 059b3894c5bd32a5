"""Generates the C++ function that finds a pattern's next match.

The function tries the pattern at `start`, and for a search moves `start` on after each failure. Its
`Outcome` says whether it found a match, spent its budget of steps, or needs more scratch space for
its stack.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from gpmr.compiler.core.values import Unsupported
from gpmr.compiler.lib.re import analysis, prefilter, tree
from gpmr.compiler.lib.re.backtracking import SPEND_STEP, BacktrackingEmitter, marks_of
from gpmr.compiler.lib.re.char_classes import MatcherDefinitions

_MAX_INLINED_LINES = 400  # a longer matcher is called instead, so that the program builds sooner
_MAX_LINES = 10_000  # a longer matcher is refused, since it would take too long to build


@lru_cache(maxsize=256)
def generate(pattern: re.Pattern[Any], method: str) -> tuple[str, MatcherDefinitions]:
    """Return the name of a pattern's C++ matcher, and the definitions of it and all it needs.

    `method` is "match", "fullmatch", "search" or "finditer".
    """
    root, definitions = tree.parse(pattern), MatcherDefinitions(isinstance(pattern.pattern, str))
    spine = prefilter.spine(root)
    scans = method in ("search", "finditer") and spine[:1] != [tree.Anchor("at_start")]
    rest, accepts = analysis.ACCEPT, "true"
    if method == "fullmatch":
        rest, accepts = analysis.Continuation(analysis.END), "at == text.size"
    elif method == "finditer" and analysis.may_be_empty(root):
        rest, accepts = analysis.Continuation(analysis.ANY), "at != search.barred"

    emitter = BacktrackingEmitter(definitions)
    emitter.leading_repeat = _leading_repeat(root, spine) if scans else None
    retry = emitter.add(root, rest, "failed")
    if len(emitter.lines) > _MAX_LINES:
        raise Unsupported("a pattern this large", advice="look words up in a set instead")
    marks = marks_of(list(range(1, pattern.groups + 1)))
    variables = [
        *(f"{name} = 0" for name in emitter.variables),
        *(f"{name} = -1" for name in marks),
    ]
    lines = [
        "FN" if len(emitter.lines) <= _MAX_INLINED_LINES else "COLD",
        f"Outcome NAME(ThreadState& thread, Search& search, Match<{pattern.groups}>& match) {{",
        "const Text text = search.text;",
        "i64& steps = search.steps;",
        f"int {', '.join(['start = search.at', 'at', 'reached', *variables])};",
        *(["Stack stack(thread);"] if emitter.stacked_loops else []),
        *(_seek_candidate(root, definitions) if scans else []),
        "reached = at = start;",
        *emitter.lines,
        f"if (!({accepts})) goto {retry};",
        *(f"match.marks[{n}] = {mark};" for n, mark in enumerate(["start", "at", *marks])),
        "return FOUND;",
        "failed:",
        "if (reached >= text.size) return MISSING;" if scans else "return MISSING;",
        *(
            ["start = reached + width_at(text, reached);", SPEND_STEP, "goto onward;"]
            if scans
            else []
        ),
        "}",
    ]
    return definitions.add("match", "\n".join(lines)), definitions


def _leading_repeat(root: tree.Node, spine: list[tree.Node]) -> tree.Node | None:
    """Return the unbounded character repeat that the pattern starts with, if it can be skipped.

    A failed attempt has tried every end that a later start within the same repeat could try, so the
    search resumes after the repeat. That does not hold if there is a backreference.
    """
    if any(isinstance(node, tree.Backreference) for node in tree.walk(root)):
        return None
    is_unbounded = (
        spine and isinstance(spine[0], tree.CharRepeat) and spine[0].max_count == tree.UNBOUNDED
    )
    return spine[0] if is_unbounded else None


def _seek_candidate(root: tree.Node, definitions: MatcherDefinitions) -> list[str]:
    """Return C++ that moves `start` to the next place where a match is possible."""

    def seek(filters: list[prefilter.ByteFilter], position: str) -> str:
        tests = ", ".join(f"Probe<{definitions.bytes(p.members)}, {p.offset}>" for p in filters)
        return f"if (!seek<{tests}>(text, {position})) return MISSING;"

    lines = []
    if required := prefilter.later_in_match(root, definitions.is_str):
        lines += ["at = start;", seek(required, "at")]
    lines.append("onward:")
    if at_start := prefilter.at_start(root, definitions.is_str):
        lines.append(seek(at_start, "start"))
        if definitions.is_str and all(one.offset for one in at_start):
            lines.append("if (is_continuation(text.data[start])) { ++start; goto onward; }")
    return lines
