"""Emits the calls of a pattern's matcher, for one match or for each match in turn."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Emitter, Label, LazyIterable, Pull
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import Value
from gpmr.compiler.lib.re import matcher, needles
from gpmr.compiler.lib.re.matches import MatchImpl
from gpmr.compiler.ops import indexing
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop
from gpmr.model.support.frozen import frozen

_WHOLE_TEXT = "0, LARGEST"


@frozen
class Search:
    """A search in progress in the generated code.

    `text` is C++ for the `Text`, and `state` is a C++ lvalue of the `Search` struct, which holds
    the position and the budget of steps.
    """

    e: Emitter
    pattern: re.Pattern[Any]
    text: str
    state: str

    def attempt(self, method: str) -> tuple[str, Value]:
        """Emit a call of the matcher. Return C++ for whether it found a match, and that match."""
        e, impl = self.e, MatchImpl(self.pattern)
        function, definitions = matcher.generate(self.pattern, method)
        e.definitions.update(definitions)
        e.patterns[function] = partial(needles.needles_of, self.pattern)
        match = e.variable(impl.cpp, f"{{{self.text}}}")
        outcome = e.variable("Outcome", f"{function}(thread, {self.state}, {match})")
        e.require(f"{outcome} != RUNAWAY", "a regular expression backtracks too much")
        e.require(f"{outcome} != NO_ROOM", Stop.SCRATCH_FULL)
        return f"{outcome} == FOUND", Value(types.Custom(impl), match)

    def pull(self, done: Label) -> Value:
        """Return the next match, after emitting code that moves past it or jumps to `done`."""
        found, match = self.attempt("finditer")
        self.e.jump(done, f"!({found})")
        self.e.emit(f"{self.state}.pass({match.code});")
        return match


@frozen
class SearchInput:
    """A pattern and the part of a text in which to look for it."""

    pattern: re.Pattern[Any]
    text: Value
    bounds: str = _WHOLE_TEXT
    """C++ for `pos` and `endpos`."""

    def search(self, e: Emitter) -> Search:
        """Emit the start of a new search, with a fresh budget of steps."""
        e.headers.add("str/regex.h")
        mark = "nullptr" if self.bounds == _WHOLE_TEXT else indexing.bookmark(e, self.text)
        state = e.variable("Search", f"search_in({self.text.code}, {self.bounds}, {mark})")
        if self.bounds != _WHOLE_TEXT:
            e.require(f"{state}.at <= {state}.text.size", "pos is past endpos")
        return Search(e, self.pattern, self.text.code, state)


@frozen
class FindIter(LazyIterable):
    """The result of `finditer()`. It needs scratch space only if it is stored."""

    subject: SearchInput
    python_class = Iterator

    def start(self, e: Emitter) -> Pull:
        return self.subject.search(e).pull

    def materialize(self, emitter: Emitter) -> Value:
        search, type_ = (
            self.subject.search(emitter),
            types.Custom(_StoredFindIterImpl(self.subject.pattern)),
        )
        arguments = "thread", search.text, search.state
        return emitter.attempt(type_, "keep_search", *arguments, fails=Stop.SCRATCH_FULL)

    def __str__(self) -> str:
        return "finditer()"


@frozen
class _StoredFindIterImpl(TypeImpl):
    """A stored `finditer()`. Its position is in scratch space, so all its aliases share it."""

    pattern: re.Pattern[Any]
    cpp = "KeptSearch"
    words, logs_changes = 3, True
    python_class = Iterator

    def truth(self, e: Emitter, value: Value) -> str:
        return "true"

    def start(self, e: Emitter, value: Value) -> Pull:
        search = Search(e, self.pattern, f"{value.code}.text", f"(*{value.code}.search)")

        def pull(done: Label) -> Value:
            e.access(Use.WRITE, self, is_plain=True)
            return search.pull(done)

        return pull

    def __str__(self) -> str:
        return "finditer()"
