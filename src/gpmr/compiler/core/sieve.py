"""Proves that a line of text has no effect unless it contains one of some needles.

From a mapper's generated lines this derives the function `passes_over`, which
kernels/cpu/feeds/sieve.h calls once for a chunk. It takes the path that every line would take in
which each search fails, and collects what those searches look for. Side data is read as usual, so a
needle may be a captured string, and a captured flag may choose the path. Any other test of the
line, such as of its length, is left to the caller, which tries both outcomes. The function returns
True if the path reaches the end, and False where it would emit, count, stop, or do with the line
what may have an effect.

Like `liveness`, this relies on the form of the lines. One that it does not know ends the proof.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count

from gpmr.compiler.core.liveness import BRACE, LABEL
from gpmr.compiler.core.values import flag

HEADER = "map/needles.h"
MAX_NEEDLES = 8  # as in that header
NeedlesOf = Callable[[], list[str] | None]
"""Returns C++ for some `Needle`s, one of which every match of a pattern has; or None."""

_MAX_ROUNDS = 64  # of all loops together, such as one over a list of words to look for
_DECLARATION = re.compile(r".+ (\w+)\{\};")
_ASSIGNMENT = re.compile(r"(\w+) = ([^;]+);")
_JUMP = re.compile(r"(?:if \((.+)\) )?(?:goto (\w+)|return (\w+));")
_BRANCH = re.compile(r"(\} else )?(?:if \((.+)\) )?\{")
_CALL = re.compile(r"(\w+)(?:<[\w, ]+>)?\((.+)\)( >= 0)?")
_EQUALITY = re.compile(r"\(!(equal\(.+\))\) ([=!]= 0)")
_RECASING = re.compile(
    r"if \(!\((?:change_case|recase)<\w+>\(thread, (\w+), (\w+)\)\)\) return \w+;"
)
_RELEASE = re.compile(
    r"^mark\d+ = thread\.mark\(\);$"
    r"|(\{ )?thread\.release\(mark\d+\);(?: \w+\(thread, &\w+\);)*(?(1) (goto \w+;) \})"
)
"""What compiler/core/temporaries.py has added, and the jump within it if there is one."""
_SIDE_ENTRY = re.compile(r"side_entry\(thread, \d+\)")
_EFFECT = re.compile(
    r"\+\+|--|[^=!<>]=[^=]|[<>]{2}=|\b(?!(?:length|line_number|segment_at|text_at)\()\w+(<.*>)?\("
)
"""What may change a variable: an assignment, or a call of a function not known to be pure."""
_FILE_NAME_CHECK = re.compile(r"if \(!\(\w+\[Segment::NAME\] != 0\)\) return \d+;")
"""The hand-back of a line whose file has a name that only CPython can hold. It never raises."""
_LOOP, _POLL = "for (;;) {", "if (thread.cancelled()) return CANCELLED;"
_GIVE_UP = "return false;"
_MISSES = {
    "search": "-1",
    "find": "-1",
    "count_in": "0",
    "starts_with": "false",
    "ends_with": "false",
    "equal": "false",
}
"""What each function gives if its first argument does not contain its second."""
_PARTS = frozenset({"strip", "slice", "encode", "without_prefix", "without_suffix", "search_in"})
"""The functions whose results hold no text but a part of their first argument."""


class _Taint(Enum):
    """How a variable depends on the line."""

    NONE = auto()
    PART = auto()
    """It holds some consecutive bytes of the line."""
    RECASED = auto()
    """It holds a part whose letters may have been changed to another case."""
    UNKNOWN = auto()


_Taints = dict[str, _Taint]
"""The taint of each variable that has been assigned."""
_AT_START = {"line": _Taint.PART} | dict.fromkeys(("row", "sink", "thread"), _Taint.UNKNOWN)


def passes_over(body: list[str], patterns: Mapping[str, NeedlesOf]) -> list[str] | None:
    """Return the definition of `passes_over` for a function's lines, or None if it is of no use.

    `patterns` has the needles of each regular expression, by the name of its matcher.
    """
    declared = {found[1]: line for line in body if (found := _DECLARATION.fullmatch(line))}
    flags = {name for name, line in declared.items() if line.startswith("bool ")}
    lines = [_RELEASE.sub(r"\2", line) for line in (*body[len(declared) :], "return FINISHED;")]
    heads: dict[int, _Taints] = {}
    while True:
        before, proof = dict(heads), _Proof(patterns, flags, heads)
        if not all(map(proof.add, count(), lines)):
            return None
        if heads == before:
            break
    if not (proof.has_needles and proof.may_hold):
        return None
    used = set(re.findall(r"\w+", "\n".join(proof.lines)))
    return [
        "static FN bool passes_over(ThreadState& thread, Needles& needles) {",
        "int rounds = 0;",
        *(line for name, line in declared.items() if name in used),
        *proof.lines,
        "}",
    ]


@dataclass
class _Block:
    """A loop, or a chain of `if` and `else`, that is open."""

    is_kept: bool
    loop: int | None = None
    """For a loop, the number of its first line."""
    otherwise: _Taints | None = None
    """The taints if no branch so far is taken, or None if one must be."""
    ends: list[_Taints | None] = field(default_factory=list)


class _Proof:
    """One pass over a function's lines. `heads` gathers the taints with which loops go round."""

    def __init__(
        self, patterns: Mapping[str, NeedlesOf], flags: set[str], heads: dict[int, _Taints]
    ) -> None:
        """Take also the names of the variables that are `bool`."""
        self.lines: list[str] = []
        self.has_needles = self.may_hold = False
        self._patterns = patterns
        self._flags = flags
        self._heads = heads
        self._taints: _Taints | None = dict(_AT_START)  # None where no kept path leads
        self._blocks: list[_Block] = []
        self._arrivals: dict[str, list[_Taints | None]] = {}
        self._passed_labels: set[str] = set()

    def add(self, number: int, line: str) -> bool:
        """Follow the next line, and return False if its form makes any proof impossible."""
        braces = BRACE.findall(line)
        if label := LABEL.fullmatch(line):
            return self._land(label[1])
        if line == "}":
            self._close()
        elif (branch := _BRANCH.fullmatch(line)) and (branch[1] or branch[2]):
            self._branch(branch[2], is_else=bool(branch[1]))
        elif line == _LOOP and self._taints is not None:
            self._blocks.append(_Block(is_kept=True, loop=number))
            self._taints = _merged([self._taints, self._heads.get(number)])
            self.lines += [_LOOP, f"if (++rounds > {_MAX_ROUNDS}) {_GIVE_UP}"]
        elif line.endswith("{") and braces.count("{") == braces.count("}") + 1:
            self._give_up()
            self._blocks.append(_Block(is_kept=False))
        elif braces.count("{") != braces.count("}") or "\n" in line:
            return False
        elif self._taints is not None and not self._statement(line, self._taints):
            self._give_up()
        return True

    def _give_up(self) -> None:
        if self._taints is not None:
            self.lines.append(_GIVE_UP)
        self._taints = None

    def _land(self, label: str) -> bool:
        self._passed_labels.add(label)
        if arrivals := self._arrivals.pop(label, None):
            self._taints = _merged([self._taints, *arrivals])
            self.lines.append(f"{label}:;")
        return not arrivals or all(block.is_kept for block in self._blocks)

    def _branch(self, condition: str | None, *, is_else: bool) -> None:
        if not is_else:
            self._blocks.append(_Block(self._taints is not None, otherwise=self._taints))
        block = self._blocks[-1]
        block.ends += [self._taints] if is_else else []
        self._taints = None if block.otherwise is None else dict(block.otherwise)
        test = self._taints and _without_line(condition or "true", self._taints)
        if block.is_kept:
            opening = "{" if condition is None else f"if ({test or 'true'}) {{"
            self.lines.append(f"}} else {opening}" if is_else else opening)
        if not test:
            self._give_up()
        if condition is None or not test:
            block.otherwise = None

    def _close(self) -> None:
        block = self._blocks.pop()
        self.lines += ["}"] if block.is_kept else []
        if block.loop is None:
            self._taints = _merged([self._taints, block.otherwise, *block.ends])
        elif self._taints is not None:
            self._heads[block.loop] = _merged([self._taints, self._heads.get(block.loop)]) or {}
            self._taints = None

    def _statement(self, line: str, taints: _Taints) -> bool:
        """Follow a line that opens no block, and return whether the path may go on past it."""
        if line in ("", _POLL) or _FILE_NAME_CHECK.fullmatch(line):
            return True
        if (recased := _RECASING.fullmatch(line)) and _holds_text(taints.get(recased[1])):
            taints[recased[2]] = _Taint.RECASED
            return True
        if jump := _JUMP.fullmatch(line):
            return self._jump(jump[1], jump[2], jump[3], taints)
        if not (assignment := _ASSIGNMENT.fullmatch(line)):
            return False
        name, value = assignment.groups()
        known = value if _is_independent(value, taints) else self._missed(value, taints)
        if not known and name in self._flags:
            known = _without_line(value, taints)
        if known:
            self.lines.append(f"{name} = {known};")
            taints[name] = _Taint.NONE
            if value == "{}":  # which is also a part of any line
                del taints[name]
        elif taint := _taint_of(value, taints):
            taints[name] = taint
        else:
            return False
        return True

    def _jump(self, condition: str | None, label: str | None, stop: str, taints: _Taints) -> bool:
        if not (test := _without_line(condition or "true", taints)):
            return False
        if label and label not in self._passed_labels:
            self._arrivals.setdefault(label, []).append(dict(taints))
            action = f"goto {label};"
        else:
            self.may_hold |= stop == "FINISHED"
            action = f"return {flag(stop == 'FINISHED')};"
        self.lines.append(action if condition is None else f"if ({test}) {action}")
        self._taints = None if condition is None else taints
        return True

    def _missed(self, value: str, taints: _Taints) -> str | None:
        """If a value is a search of the line, add its needles, and return it as if it failed."""
        if equality := _EQUALITY.fullmatch(value):
            missed = self._missed(equality[1], taints)
            return missed and f"!{missed} {equality[2]}"
        if not (call := _call_in(value)):
            return None
        function, arguments, test = call
        if function in self._patterns:
            text, needles, miss = arguments[1], self._patterns[function](), "MISSING"
        elif function in _MISSES:
            is_reversed = function == "equal" and _is_independent(arguments[0], taints)
            text, *others = reversed(arguments) if is_reversed else arguments
            is_fixed = _is_independent(" ".join(others), taints)
            needles, miss = others[:1] if is_fixed else None, _MISSES[function]
        else:
            return None
        if needles is None or not _holds_text(taints.get(text)):
            return None
        any_case = flag(taints[text] is _Taint.RECASED)
        self.lines += [f"if (!needles.add({one}, {any_case})) {_GIVE_UP}" for one in needles]
        self.has_needles = True
        return f"{miss}{test}"


def _taint_of(value: str, taints: _Taints) -> _Taint | None:
    """Return how a value depends on the line, or None if computing it may have an effect."""
    if value in taints:
        return taints[value]
    if call := _call_in(value):
        function, (text, *others), test = call
        is_part = function in _PARTS and not test and _holds_text(taints.get(text))
        if is_part and not _EFFECT.search(_SIDE_ENTRY.sub("", " ".join(others))):
            return taints[text]
    return None if _EFFECT.search(value) else _Taint.UNKNOWN


def _without_line(test: str, taints: _Taints) -> str | None:
    """Return a condition as `passes_over` can evaluate it, or None if it may have an effect."""
    if _is_independent(test, taints):
        return test
    return None if _EFFECT.search(test) else "needles.either()"


def _holds_text(taint: _Taint | None) -> bool:
    return taint in (_Taint.PART, _Taint.RECASED)


def _is_independent(code: str, taints: _Taints) -> bool:
    """Return whether some C++ does the same for every line."""
    names = re.findall(r"\w+", _SIDE_ENTRY.sub("", code))
    return all(taints.get(name, _Taint.NONE) is _Taint.NONE for name in names)


def _call_in(value: str) -> tuple[str, list[str], str] | None:
    """Split a value that is one call into its function, arguments and comparison."""
    if not (call := _CALL.fullmatch(value)):
        return None
    arguments, depth = [""], 0
    for character in call[2]:
        depth += (character in "({[") - (character in ")}]")
        if depth < 0:  # the call has ended, and so is only a part of the value
            return None
        if character == "," and not depth:
            arguments.append("")
        else:
            arguments[-1] += character
    return call[1], [argument.strip() for argument in arguments], call[3] or ""


def _merged(paths: Iterable[_Taints | None]) -> _Taints | None:
    """Return the taints where some paths meet, or None if none of them is kept."""
    merged: _Taints | None = None
    for taints in paths:
        if merged is None or taints is None:
            merged = merged if taints is None else dict(taints)
            continue
        for name, taint in taints.items():
            if (both := {taint, merged.get(name, taint)}) == {_Taint.PART, _Taint.RECASED}:
                merged[name] = _Taint.RECASED
            else:
                merged[name] = taint if len(both) == 1 else _Taint.UNKNOWN
    return merged
