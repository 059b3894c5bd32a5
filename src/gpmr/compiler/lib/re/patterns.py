"""Compiles the functions of `re`, and its patterns and flags.

A pattern must be known while compiling, since it becomes a C++ function. An invalid one hands the
record back, so that CPython raises the error.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import Handler, overload, overload_each
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import (
    NONE,
    TEXTS,
    Unsupported,
    Value,
    as_int,
    boolean,
    constant_of,
    integer,
    static,
)

if TYPE_CHECKING:  # most jobs have no pattern, so the regex compiler is imported lazily
    from gpmr.compiler.lib.re.searches import SearchInput

_ZERO = integer(0)
_FLAG_OPERATORS = {"|": operator.or_, "&": operator.and_, "^": operator.xor, "+": operator.add}


def _subject(
    pattern: Value, string: Value, pos: Value | None = None, endpos: Value | None = None
) -> SearchInput:
    """Return what to search, refusing a text whose type does not suit the pattern."""
    from gpmr.compiler.lib.re import matches
    from gpmr.compiler.lib.re.searches import SearchInput

    assert isinstance(pattern.obj, re.Pattern)
    if string.type != (wanted := matches.text_type(pattern.obj)):
        raise Unsupported(f"a {wanted} pattern on {string.type}")
    if not pos and not endpos:
        return SearchInput(pattern.obj, string)
    bounds = f"{as_int(pos or _ZERO)}, {as_int(endpos) if endpos else 'LARGEST'}"
    return SearchInput(pattern.obj, string, bounds)


def _find(
    method: str,
    e: Emitter,
    pattern: Value,
    /,
    string: Value,
    pos: Value | None = None,
    endpos: Value | None = None,
) -> Value:
    """Compile one of the `_SEARCH_METHODS` of a pattern."""
    from gpmr.compiler.lib.re import findall_split_sub
    from gpmr.compiler.lib.re.searches import FindIter

    subject = _subject(pattern, string, pos, endpos)
    if method in ("findall", "finditer"):
        return static(
            findall_split_sub.FindAllList(subject) if method == "findall" else FindIter(subject)
        )
    found, match = subject.search(e).attempt(method)
    return e.either(found, lambda: match, lambda: NONE)


def _split(e: Emitter, pattern: Value, /, string: Value, maxsplit: Value = _ZERO) -> Value:
    from gpmr.compiler.lib.re import findall_split_sub

    return static(findall_split_sub.SplitList(_subject(pattern, string), as_int(maxsplit)))


def _subn(e: Emitter, pattern: Value, /, repl: Value, string: Value, count: Value = _ZERO) -> Value:
    from gpmr.compiler.lib.re import findall_split_sub

    return findall_split_sub.substitute(e, _subject(pattern, string), repl, as_int(count))


def _sub(e: Emitter, pattern: Value, /, repl: Value, string: Value, count: Value = _ZERO) -> Value:
    return _subn(e, pattern, repl, string, count).parts[0]


_SEARCH_METHODS = ("match", "fullmatch", "search", "findall", "finditer")


class _PatternImpl(TypeImpl):
    """A `re.Pattern`. It exists only while compiling, and has no C++ value."""

    python_class: ClassVar[type] = re.Pattern
    methods: ClassVar[Mapping[str, Handler]] = {
        **{method: partial(_find, method) for method in _SEARCH_METHODS},
        "split": _split,
        "sub": _sub,
        "subn": _subn,
    }

    def truth(self, e: Emitter, value: Value) -> str:
        return "true"

    def attribute(self, e: Emitter, value: Value, name: str) -> Value | None:
        found: Any = getattr(value.obj, name, None)
        if name in ("flags", "groups"):
            return integer(found)
        return e.text(found) if name == "pattern" else None


class _RegexFlagImpl(TypeImpl):
    """A `re.RegexFlag`. Flags are combined while compiling."""

    python_class: ClassVar[type] = re.RegexFlag

    def truth(self, e: Emitter, value: Value) -> str:
        return boolean(bool(value.obj)).code

    def binary(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        if symbol not in _FLAG_OPERATORS or not {a.kind, b.kind} <= {"static", "int"}:
            return None
        flags = _FLAG_OPERATORS[symbol](constant_of(a, "a flag"), constant_of(b, "a flag"))
        return static(flags) if isinstance(flags, re.RegexFlag) else integer(flags)


@overload(re.compile)
def _compile(e: Emitter, pattern: Value, flags: Value = _ZERO) -> Value:
    source, bits = constant_of(pattern, "a pattern"), constant_of(flags, "a flag")
    try:
        return static(re.compile(source, bits))
    except (re.error, TypeError, ValueError, OverflowError) as error:
        e.hand_back(f"a pattern is not valid: {error}", type(error))


@overload(re.escape)
def _escape(e: Emitter, pattern: Value) -> Value:
    if pattern.kind not in TEXTS:
        raise Unsupported(f"re.escape() of {pattern.type}")
    return e.text(re.escape(constant_of(pattern, "a pattern")))


def _module_find(
    method: str, e: Emitter, pattern: Value, string: Value, flags: Value = _ZERO
) -> Value:
    return _find(method, e, _compile(e, pattern, flags), string)


@overload(re.split)
def _module_split(
    e: Emitter, pattern: Value, string: Value, maxsplit: Value = _ZERO, flags: Value = _ZERO
) -> Value:
    return _split(e, _compile(e, pattern, flags), string, maxsplit)


def _module_sub(
    method: Handler,
    e: Emitter,
    pattern: Value,
    repl: Value,
    string: Value,
    count: Value = _ZERO,
    flags: Value = _ZERO,
) -> Value | None:
    return method(e, _compile(e, pattern, flags), repl, string, count)


type_impls.register(re.Pattern, _PatternImpl())
type_impls.register(re.RegexFlag, _RegexFlagImpl())

overload_each(
    {
        **{getattr(re, method): partial(_module_find, method) for method in _SEARCH_METHODS},
        re.sub: partial(_module_sub, _sub),
        re.subn: partial(_module_sub, _subn),
    }
)
