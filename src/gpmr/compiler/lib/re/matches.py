"""Compiles `re.Match`.

It is the C++ struct `Match`, which holds the text and the byte offsets of each group. The
pattern is part of the type, so group names are resolved while compiling.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import Handler
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import (
    INTEGERS,
    NONE,
    Unsupported,
    Value,
    as_int,
    boolean,
    constant_of,
    integer,
    static,
    tuple_of,
)
from gpmr.compiler.lib.collections import dict_records
from gpmr.compiler.lib.re import tree
from gpmr.model import types
from gpmr.model.support.frozen import frozen

NO_SUCH_GROUP = "the pattern has no such group"


def text_type(pattern: re.Pattern[Any]) -> types.Type:
    """Return the type of the texts that a pattern matches: str or bytes."""
    return types.STR if isinstance(pattern.pattern, str) else types.BYTES


def _pattern(match: Value) -> re.Pattern[Any]:
    assert isinstance(match.type, types.Custom) and isinstance(match.type.kind, MatchImpl)
    return match.type.kind.pattern


def group(e: Emitter, match: Value, number: int, default: Value = NONE) -> Value:
    """Return a group's text, or `default` if it took no part in the match.

    The result is a union only if the pattern can match without the group.
    """
    pattern = _pattern(match)
    text = partial(e.compute, text_type(pattern), f"{match.code}.group({number})")
    if not number or number in tree.required_groups(tree.parse(pattern)):
        return text()
    return e.either(f"{match.code}.has({number})", text, lambda: default)


def group_or_empty(e: Emitter, match: Value, number: int) -> Value:
    """Return a group's text, or an empty text if it took no part in the match."""
    return e.compute(text_type(_pattern(match)), f"{match.code}.group_or_empty({number})")


def _with_group(e: Emitter, match: Value, key: Value, use: Callable[[int], Value]) -> Value:
    """Call `use` with the number of the group that a key names.

    A key that is not a constant is compared with each group's name or number at run time.
    """
    pattern = _pattern(match)
    numbers: dict[Any, int] = dict(pattern.groupindex)
    if key.kind in INTEGERS:
        numbers = {number: number for number in range(pattern.groups + 1)}
    elif key.kind != "str":
        raise Unsupported(f"{key.type} as the name of a group")
    missing = partial(e.hand_back, NO_SUCH_GROUP, IndexError)
    if key.known or key.const is not None:
        name = constant_of(key, "a group")
        return use(numbers[name]) if name in numbers else missing()
    cases = [(_key_equals(e, key, name), partial(use, number)) for name, number in numbers.items()]
    return e.choose([*cases, ("true", missing)])


def _key_equals(e: Emitter, key: Value, name: int | str) -> str:
    if isinstance(name, int):
        return f"{as_int(key)} == {name}"
    return f"equal({key.code}, {e.text(name).code})"


def _group(e: Emitter, match: Value, /, *keys: Value) -> Value:
    found = [_with_group(e, match, key, partial(group, e, match)) for key in keys or [integer(0)]]
    return found[0] if len(found) == 1 else tuple_of(found)


def _groups(e: Emitter, match: Value, /, default: Value = NONE) -> Value:
    return tuple_of([group(e, match, n + 1, default) for n in range(_pattern(match).groups)])


def _groupdict(e: Emitter, match: Value, /, default: Value = NONE) -> Value:
    named = _pattern(match).groupindex.items()
    groups = {name: group(e, match, number, default) for name, number in named}
    return dict_records.fresh(e, dict_records.record_of(groups))


def _position(end: int, e: Emitter, match: Value, key: Value | None = None, /) -> Value:
    """Compile `start()` if `end` is 0, or `end()` if it is 1. The result counts characters."""

    def position(number: int) -> Value:
        return e.compute(types.INT, f"{match.code}.position({2 * number + end})")

    return _with_group(e, match, key or integer(0), position)


def _span(e: Emitter, match: Value, key: Value | None = None, /) -> Value:
    return tuple_of([_position(end, e, match, key) for end in (0, 1)])


def _last_group(e: Emitter, match: Value, *, by_name: bool) -> Value:
    """Compile `lastgroup` or `lastindex`, which identify the group that closed last."""
    pattern = _pattern(match)
    root = tree.parse(pattern)
    if any(isinstance(n, tree.Loop) and tree.has_optional_groups(n.body) for n in tree.walk(root)):
        what = "the last group of a pattern that repeats an optional group"
        raise Unsupported(what, advice="test each group")
    names = {number: name for name, number in pattern.groupindex.items()}

    def result(number: int) -> Value:
        return (
            integer(number) if not by_name else e.text(names[number]) if number in names else NONE
        )

    latest_first = tree.groups_in(root)[::-1]
    cases = [(f"{match.code}.has({number})", partial(result, number)) for number in latest_first]
    return e.choose([*cases, ("true", lambda: NONE)])


@frozen
class MatchImpl(TypeImpl):
    """A `re.Match` of one pattern."""

    pattern: re.Pattern[Any]
    logs_changes = True

    @property
    def cpp(self) -> str:  # type: ignore[override]
        return f"Match<{self.pattern.groups}>"

    @property
    def words(self) -> int:  # type: ignore[override]
        return 4 + self.pattern.groups

    python_class: ClassVar[type] = re.Match
    methods: ClassVar[Mapping[str, Handler]] = {
        "group": _group,
        "groups": _groups,
        "groupdict": _groupdict,
        "start": partial(_position, 0),
        "end": partial(_position, 1),
        "span": _span,
    }

    def truth(self, e: Emitter, value: Value) -> str:
        return "true"

    def item(self, e: Emitter, value: Value, index: Value) -> Value:
        return _group(e, value, index)

    def attribute(self, e: Emitter, value: Value, name: str) -> Value | None:
        if name in ("lastgroup", "lastindex"):
            return _last_group(e, value, by_name=name == "lastgroup")
        if name == "string":
            return e.compute(text_type(self.pattern), f"{value.code}.text")
        return static(self.pattern) if name == "re" else None

    def compare(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        with_none = symbol in ("==", "!=") and types.NONE in (a.type, b.type)
        return boolean(symbol == "!=") if with_none else None

    def __str__(self) -> str:
        return "re.Match"
