"""The C++ function that finds a pattern's next match."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from gpmr.compiler.core.values import Unsupported
from gpmr.compiler.lib.re import analysis, prefilter, tree
from gpmr.compiler.lib.re.backtracking import SPEND, BacktrackingEmitter, marks_of
from gpmr.compiler.lib.re.char_classes import Definitions

_LONGEST_INLINED = 400
_LONGEST = 10_000


@lru_cache(maxsize=256)
def generate(pattern: re.Pattern[Any], method: str) -> tuple[str, Definitions]:
    """Its name and all that it needs. `method` is match, fullmatch, search or finditer."""
    root, definitions = tree.parse(pattern), Definitions(isinstance(pattern.pattern, str))
    spine = prefilter.spine(root)
    moves = method in ("search", "finditer") and spine[:1] != [tree.Anchor("at_start")]
    rest, accepts = analysis.NOTHING_MORE, "true"
    if method == "fullmatch":
        rest, accepts = analysis.Rest(analysis.END), "at == text.size"
    elif method == "finditer" and analysis.may_be_empty(root):
        rest, accepts = analysis.Rest(analysis.ANY), "at != search.barred"

    steps = BacktrackingEmitter(definitions)
    steps.opening = _opening_run(root, spine) if moves else None
    retry = steps.add(root, rest, "failed")
    if len(steps.lines) > _LONGEST:
        raise Unsupported("a pattern this large", advice="look words up in a set instead")
    marks = marks_of(list(range(1, pattern.groups + 1)))
    variables = [*(f"{name} = 0" for name in steps.variables), *(f"{name} = -1" for name in marks)]
    lines = [
        "FN" if len(steps.lines) <= _LONGEST_INLINED else "COLD",
        f"Outcome NAME(Run& run, Search& search, Match<{pattern.groups}>& match) {{",
        "const Text text = search.text;",
        "i64& steps = search.steps;",
        f"int {', '.join(['start = search.at', 'at', 'reached', *variables])};",
        *(["Stack stack(run);"] if steps.stacks else []),
        *(_approach(root, definitions) if moves else []),
        "reached = at = start;",
        *steps.lines,
        f"if (!({accepts})) goto {retry};",
        *(f"match.marks[{n}] = {mark};" for n, mark in enumerate(["start", "at", *marks])),
        "return FOUND;",
        "failed:",
        "if (reached >= text.size) return MISSING;" if moves else "return MISSING;",
        *(["start = reached + width_at(text, reached);", SPEND, "goto onward;"] if moves else []),
        "}",
    ]
    return definitions.add("match", "\n".join(lines)), definitions


def _opening_run(root: tree.Node, spine: list[tree.Node]) -> tree.Node | None:
    """A failure after it has tried every end that a later start within the same run could try."""
    if any(isinstance(node, tree.Reference) for node in tree.walk(root)):
        return None
    is_endless = spine and isinstance(spine[0], tree.CharRepeat) and spine[0].most == tree.ENDLESS
    return spine[0] if is_endless else None


def _approach(root: tree.Node, definitions: Definitions) -> list[str]:
    """Moves `start` to where a match is possible."""

    def seek(chosen: list[prefilter.Probe], position: str) -> str:
        tests = ", ".join(f"Probe<{definitions.bytes(p.members)}, {p.offset}>" for p in chosen)
        return f"if (!seek<{tests}>(text, {position})) return MISSING;"

    lines = []
    if required := prefilter.further_on(root, definitions.is_str):
        lines += ["at = start;", seek(required, "at")]
    lines.append("onward:")
    if opening := prefilter.at_start(root, definitions.is_str):
        lines.append(seek(opening, "start"))
        if definitions.is_str and all(probe.offset for probe in opening):
            lines.append("if (is_continuation(text.data[start])) { ++start; goto onward; }")
    return lines
