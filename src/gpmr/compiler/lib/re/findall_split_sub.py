"""Compiles `findall`, `split` and `sub`, each as a loop over the matches in a text."""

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
from gpmr.compiler.lib.re.searches import SearchInput
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop
from gpmr.model.support.frozen import frozen


@frozen
class FindAllList(LazyList):
    """The result of `findall()`, which finds each match only as it is iterated over."""

    subject: SearchInput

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
    """The result of `split()`: each piece of the text, followed by the groups of the next match."""

    subject: SearchInput
    max_count: str
    """C++ for `maxsplit`, where 0 means no limit."""

    def start(self, e: Emitter) -> Pull:
        search, text = self.subject.search(e), self.subject.text
        impl, splits = MatchImpl(self.subject.pattern), e.variable("i64", "0")
        latest, count = Value(types.Custom(impl), e.variable(impl.cpp)), impl.pattern.groups
        # What comes next: 0 for a piece, a group's number for that group, or -1 at the end.
        next_item = e.variable("int", "0")

        def piece() -> Value:
            start, last, found = e.variable("int", f"{search.state}.at"), e.label(), e.label()
            e.jump(last, f"{self.max_count} != 0 && {splits}++ >= {self.max_count}")
            e.emit(f"{latest.code} = {search.pull(last).code};")
            stop = e.variable("int", f"{latest.code}.marks[0]")
            e.emit(f"{next_item} = {min(count, 1)};")
            e.jump(found)
            e.land(last)
            e.emit(f"{stop} = {text.code}.size, {next_item} = -1;")
            e.land(found)
            return e.compute(text.type, f"{text.code}.part({start}, {stop})")

        def group(number: int) -> Value:
            e.emit(f"{next_item} = {(number + 1) % (count + 1)};")
            return matches.group(e, latest, number)

        def pull(done: Label) -> Value:
            e.jump(done, f"{next_item} < 0")
            groups = [(f"{next_item} == {n}", partial(group, n)) for n in range(1, count + 1)]
            return e.choose([*groups, ("true", piece)])

        return pull

    def __str__(self) -> str:
        return "split()"


def substitute(e: Emitter, subject: SearchInput, replacement: Value, max_count: str) -> Value:
    """Compile `subn()`, and return a tuple of the new text and the number of replacements.

    `max_count` is C++ for the limit, where 0 means none. A text without a match is not copied.
    """
    text, replace = subject.text, _replacer(e, subject.pattern, replacement)
    e.headers.add("str/builder.h")
    search, builder, count = subject.search(e), e.variable("Builder", "{}"), e.variable("i64", "0")
    copied_up_to = e.variable("int", "0")

    def pull(done: Label) -> Value:
        e.jump(done, f"{max_count} != 0 && {count} >= {max_count}")
        return search.pull(done)

    def add(*parts: Value) -> None:
        if wrong := [part.type for part in parts if part.type not in (text.type, types.NONE)]:
            raise Unsupported(f"{wrong[0]} as a replacement in {text.type}")
        codes = [part.code for part in parts if part.type == text.type]
        size = " + ".join(f"(i64){code}.size" for code in codes)
        e.require(f"{builder}.reserve(thread, {size})", Stop.SCRATCH_FULL)
        e.emit(" ".join(f"{builder}.put({code});" for code in codes))

    def body(match: Value) -> None:
        between = Value(text.type, f"{text.code}.part({copied_up_to}, {match.code}.marks[0])")
        e.dispatch(add, between, *replace(match))
        e.emit(f"{copied_up_to} = {match.code}.marks[1], ++{count};")

    def finish() -> Value:
        add(Value(text.type, f"{text.code}.from({copied_up_to})"))
        return e.compute(text.type, f"{builder}.text(thread)")

    e.drain(pull, body)
    return tuple_of([e.either(f"{count} == 0", lambda: text, finish), e.compute(types.INT, count)])


def _replacer(
    e: Emitter, pattern: re.Pattern[Any], replacement: Value
) -> Callable[[Value], list[Value]]:
    """Return a function from a match to the parts of the text that replaces it."""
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
    """Parse a replacement template into its literal texts and the group numbers between them."""
    try:
        parts = parser.parse_template(template, pattern)
    except (re.error, IndexError) as error:
        e.hand_back(f"a replacement is not valid: {error}", type(error))
    if isinstance(parts, tuple):  # before Python 3.12
        groups, texts = dict(parts[0]), parts[1]
        parts = [groups.get(at, text) for at, text in enumerate(texts)]
    return [part for part in parts if isinstance(part, int) or part]
