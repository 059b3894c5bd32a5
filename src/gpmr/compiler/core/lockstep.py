"""Rewrites a function's C++ so that the threads of a warp stay together on long records.

Threads that take different branches run apart until a place through which all their paths lead,
where the C++ compiler has them wait for each other. A hand-back is a path that leads nowhere else,
so after a few loops each thread runs alone, at a fraction of the warp's speed. Short records end
before that costs much.

So a loop gets one way out, its condition, after which each thread jumps where it meant to. That
condition, and the result of a call that may fail, pass through `together` of runtime/thread.h.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import count

from gpmr.compiler.core.liveness import BRACE

_LOOP = re.compile(r"for \((.*?);(.*);(.*?)\) \{")
_LABEL = re.compile(r"(\w+):;")
_JUMP = re.compile(r"\b(?:goto (\w+)|return ([^;]+));")
_POLL = "thread.cancelled("  # a loop without one only calculates, and may be unrolled as it is
_CHECKED_CALL = re.compile(r"if \((!\(.*(?:\(thread, |\.next\().*\))\) ((?:goto|return) [^;]+;)")


def in_lockstep(body: list[str]) -> list[str]:
    """Return the lines of a function's body, rewritten. The function returns an int."""
    return ["int stop = 0;", *_block(iter(body), count())]


def _block(lines: Iterator[str], numbers: Iterator[int]) -> list[str]:
    """Rewrite lines up to the brace that closes a loop, or else all of them."""
    done, depth = list[str](), 0
    for line in lines:
        if loop := _LOOP.fullmatch(line):
            body = _block(lines, numbers)
            polls = any(_POLL in inner for inner in body)
            done += _with_one_exit(loop, body, next(numbers)) if polls else [line, *body, "}"]
        elif (depth := depth + sum(1 if one == "{" else -1 for one in BRACE.findall(line))) < 0:
            assert line == "}", "a loop must end on a line of its own"
            break
        elif call := _CHECKED_CALL.fullmatch(line):
            done.append(f"if (together({call[1]})) {call[2]}")
        else:
            done.append(line)
    return done


def _with_one_exit(loop: re.Match[str], body: list[str], number: int) -> list[str]:
    """Return a loop in which a jump out only sets a variable, and then the jumps themselves."""
    inside = {label[1] for line in body if (label := _LABEL.fullmatch(line))}
    way, end, exits = f"way{number}", f"round{number}", dict[str, int]()

    def leave(jump: re.Match[str]) -> str:
        if jump[1] in inside:
            return jump[0]
        chosen = exits.setdefault(jump[0] if jump[1] else "return stop;", len(exits) + 1)
        result = f"stop = {jump[2]}; " if jump[2] else ""
        return f"{{ {result}{way} = {chosen}; goto {end}; }}"

    body, (start, test, step) = [_JUMP.sub(leave, line) for line in body], loop.groups()
    opening = f"for ({start}; together(!{way} && {test or 'true'}); {step}) {{"
    after = [f"if ({way} == {chosen}) {jump}" for jump, chosen in exits.items()]
    return [f"{{ int {way} = 0;", opening, *body, f"{end}:;", "}", *after, "}"]
