"""The control flow of a generated C++ function, and which variables are live at each line.

This reads the lines themselves, so it needs no help from the code that emitted them. It relies on
their form: a line that opens a block is an `if`, an `else` or a loop, and only `goto` leaves one.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

_GOTO = re.compile(r"goto (L\d+);")
LABEL = re.compile(r"(L\d+):;")
LOOP = re.compile(r"(for|while) \(")
BRACE = re.compile(r"(?<!')[{}](?!')")


def successors(lines: Sequence[str]) -> list[list[int]]:
    """Return the lines that may run after each line. `len(lines)` stands for the end.

    A path that skips a block goes to the line that closes it.
    """
    labels = {found[1]: at for at, line in enumerate(lines) if (found := LABEL.match(line))}
    after = [[labels[label] for label in _GOTO.findall(line)] for line in lines]
    openings: list[int] = []
    branch_ends: dict[int, list[int]] = {}  # of the earlier branches, by the line of an `else`
    for at, line in enumerate(lines):
        goes_on = not line.startswith(("goto ", "return "))
        if line.startswith("} else"):
            opening = openings.pop()
            after[at - 1] = [to for to in after[at - 1] if to != at]
            after[opening].append(at)
            ends = [] if lines[at - 1].startswith(("goto ", "return ")) else [at - 1]
            branch_ends[at] = branch_ends.pop(opening, []) + ends
            openings.append(at)
        else:
            for brace in BRACE.findall(line):
                if brace == "{":
                    openings.append(at)
                elif (opening := openings.pop()) < at:
                    for end in branch_ends.pop(opening, []):
                        after[end].append(at)
                    if LOOP.match(lines[opening]):
                        after[at].append(opening)
                    if lines[opening] == "for (;;) {":
                        goes_on = False
                    elif lines[opening] != "} else {":
                        after[opening].append(at)
        if goes_on:
            after[at].append(at + 1)
    return after


def live_before(
    after: Sequence[Sequence[int]], reads: Sequence[int], replaces: Sequence[int]
) -> list[int]:
    """Return the variables whose values may still be read, before each line and at the end.

    A set of variables is a bit mask. `reads` has those that each line uses, and `replaces` those
    that it then assigns whole.
    """
    live, has_grown = [0] * (len(after) + 1), True
    while has_grown:
        has_grown = False
        for at in reversed(range(len(after))):
            later = 0
            for to in after[at]:
                later |= live[to]
            found = reads[at] | (later & ~replaces[at])
            has_grown |= found != live[at]
            live[at] = found
    return live
