"""What findall, split and sub make of the matches in a text."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from gpmr.compiler.core.emitter import Emitter, Label, Pull
from gpmr.compiler.core.values import TEXTS, Unsupported, Value, constant_of, tuple_of
from gpmr.compiler.lib.collections.lists import LazyList
from gpmr.compiler.lib.re import matches
from gpmr.compiler.lib.re.characters import parser
from gpmr.compiler.lib.re.matches import MatchImpl
from gpmr.compiler.lib.re.searches import Subject
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop
from gpmr.model.support.frozen import frozen


@frozen
class FindAllList(LazyList):
    subject: Subject

    def start(self, e: Emitter) -> Pull:
        search, count = self.subject.search(e), self.subject.pattern.groups

        def pull(done: Label) -> Value:
            match = search.pull(done)
            groups = [matches.group_or_empty(e, match, n) for n in range(count > 0, count + 1)]
            return tuple_of(groups) if count > 1 else groups[0]

        return pull

    def __str__(self) -> str:
        return "findall()"


@frozen
class SplitList(LazyList):
    subject: Subject
    most: str

    def start(self, e: Emitter) -> Pull:
        search, text = self.subject.search(e), self.subject.text
        kind, cuts = MatchImpl(self.subject.pattern), e.variable("i64", "0")
        latest, count = Value(types.Custom(kind), e.variable(kind.cpp)), kind.pattern.groups
        turn = e.variable("int", "0")  # 0 for a piece, a group's number for it, and -1 at the end

        def piece() -> Value:
            start, last, found = e.variable("int", f"{search.state}.at"), e.label(), e.label()
            e.jump(last, f"{self.most} != 0 && {cuts}++ >= {self.most}")
            e.emit(f"{latest.code} = {search.pull(last).code};")
            stop = e.variable("int", f"{latest.code}.marks[0]")
            e.emit(f"{turn} = {min(count, 1)};")
            e.jump(found)
            e.land(last)
            e.emit(f"{stop} = {text.code}.size, {turn} = -1;")
            e.land(found)
            return e.compute(text.type, f"{text.code}.part({start}, {stop})")

        def group(number: int) -> Value:
            e.emit(f"{turn} = {(number + 1) % (count + 1)};")
            return matches.group(e, latest, number)

        def pull(done: Label) -> Value:
            e.jump(done, f"{turn} < 0")
            groups = [(f"{turn} == {n}", partial(group, n)) for n in range(1, count + 1)]
            return e.choose([*groups, ("true", piece)])

        return pull

    def __str__(self) -> str:
        return "split()"


def substitute(e: Emitter, subject: Subject, replacement: Value, most: str) -> Value:
    """The new text and the number of replacements."""
    text, replace = subject.text, _replacer(e, subject.pattern, replacement)
    e.headers.add("str/builder.h")
    search, built, count = subject.search(e), e.variable("Builder", "{}"), e.variable("i64", "0")
    kept = e.variable("int", "0")

    def pull(done: Label) -> Value:
        e.jump(done, f"{most} != 0 && {count} >= {most}")
        return search.pull(done)

    def add(*parts: Value) -> None:
        if wrong := [part.type for part in parts if part.type not in (text.type, types.NONE)]:
            raise Unsupported(f"{wrong[0]} as a replacement in {text.type}")
        codes = [part.code for part in parts if part.type == text.type]
        size = " + ".join(f"(i64){code}.size" for code in codes)
        e.require(f"{built}.reserve(run, {size})", Stop.SCRATCH_FULL)
        e.emit(" ".join(f"{built}.put({code});" for code in codes))

    def body(match: Value) -> None:
        between = Value(text.type, f"{text.code}.part({kept}, {match.code}.marks[0])")
        e.dispatch(add, between, *replace(match))
        e.emit(f"{kept} = {match.code}.marks[1], ++{count};")

    def whole() -> Value:
        add(Value(text.type, f"{text.code}.from({kept})"))
        return e.compute(text.type, f"{built}.text(run)")

    e.drain(pull, body)
    return tuple_of([e.either(f"{count} == 0", lambda: text, whole), e.compute(types.INT, count)])


def _replacer(
    e: Emitter, pattern: re.Pattern[Any], replacement: Value
) -> Callable[[Value], list[Value]]:
    """From a match to the parts of what stands in its place."""
    if replacement.kind == "static":
        call = e.call
        return lambda match: [e.materialize(call(replacement, match))]
    if replacement.kind not in TEXTS:
        raise Unsupported(f"{replacement.type} as a replacement")
    if not replacement.known:
        reason = "a replacement that is computed has a backslash"
        e.require(f"search_back({replacement.code}, (u8)'\\\\') < 0", reason)
        return lambda match: [replacement]
    parts = _template(e, pattern, constant_of(replacement, "a replacement"))
    return lambda match: [
        matches.group_or_empty(e, match, part) if isinstance(part, int) else e.text(part)
        for part in parts
    ]


def _template(e: Emitter, pattern: re.Pattern[Any], template: str | bytes) -> list[Any]:
    """Its texts, and the numbers of the groups between them."""
    try:
        parts = parser.parse_template(template, pattern)
    except (re.error, IndexError) as error:
        e.hand_back(f"a replacement is not valid: {error}", type(error))
    if isinstance(parts, tuple):  # before Python 3.12
        groups, texts = dict(parts[0]), parts[1]
        parts = [groups.get(at, text) for at, text in enumerate(texts)]
    return [part for part in parts if isinstance(part, int) or part]
