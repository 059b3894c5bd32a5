"""`json.loads`. A value is a union, and its arrays and objects are read where the text lies."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import partial
from typing import ClassVar

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter, Label, Pull
from gpmr.compiler.core.registry import Handler, overload
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import (
    INTEGERS,
    NONE,
    NUMBERS,
    TEXTS,
    Unsupported,
    Value,
    as_int,
    boolean,
    misfit,
    tuple_of,
)
from gpmr.compiler.lib.collections import lists
from gpmr.compiler.ops import indexing
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop
from gpmr.model.support.frozen import frozen

_SCALARS = ("None", *NUMBERS, *TEXTS)
_UNREADABLE = "JSON has an int past 64 bits, an extreme float or a lone surrogate"


def _check(e: Emitter, call: str, irregular: str) -> str:
    """Call a C++ function that returns a `JsonOutcome`, hand back its failures, and return it."""
    outcome = e.variable("JsonOutcome", call)
    e.require(f"{outcome} != JSON_NO_ROOM", Stop.SCRATCH_FULL)
    e.require(f"{outcome} != JSON_IRREGULAR", irregular)
    return outcome


def _read(e: Emitter, place: str) -> Value:
    """Return the value at a C++ `Json` position, as a union of all that JSON can hold."""
    at, item = e.variable("Json", place), e.variable("JsonItem")
    _check(e, f"read_json(thread, {at}, {item})", _UNREADABLE)
    found: dict[types.Type, tuple[str, str]] = {
        types.NONE: ("NULL", ""),
        types.BOOL: ("BOOL", f"({item}.word != 0)"),
        types.INT: ("INT", f"{item}.word"),
        types.FLOAT: ("FLOAT", f"from_bits({item}.word)"),
        types.STR: ("STR", f"{item}.text"),
        types.Custom(_JsonArrayImpl()): ("ARRAY", at),
        types.Custom(_JsonObjectImpl()): ("OBJECT", at),
    }
    members = types.members_of(union := types.join(*found))
    parts = tuple(Value(member, found[member][1]) for member in members)
    tests = tuple(f"{item}.kind == JSON_{found[member][0]}" for member in members)
    return Value(union, parts=parts, tests=tests)


@frozen
class _JsonContainerImpl(TypeImpl):
    """A read-only position in parsed JSON text."""

    cpp = "Json"
    words = 2

    def truth(self, e: Emitter, value: Value) -> str:
        return e.variable("bool", f"{value.code}.node->start != 0")

    def assign(self, e: Emitter, value: Value, index: Value, item: Value) -> None:
        self.delete(e, value, index)

    def delete(self, e: Emitter, value: Value, index: Value) -> None:
        raise Unsupported(f"changing {self}", advice="copy it first with dict() or list()")


@frozen
class _JsonArrayImpl(_JsonContainerImpl, lists.SequenceImpl):
    """A JSON array, which behaves as a list that cannot be changed."""

    python_class: ClassVar[type] = list

    def binary(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        """Concatenate only with a list that is not from JSON.

        Otherwise all arithmetic on two JSON values would carry the code for lists.
        """
        joins = a.type != b.type and type_impls.class_of(a) is type_impls.class_of(b)
        return super().binary(e, symbol, a, b) if joins else None

    def compare(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        """Compare only with a list that is not from JSON, since two could nest to any depth."""
        return None if a.type == b.type else super().compare(e, symbol, a, b)

    def part(self, e: Emitter, value: Value, start: Value, stop: Value, step: Value) -> Value:
        return indexing.part(e, lists.collect(e, value, "whole"), start, stop, step)

    def length(self, e: Emitter, value: Value) -> Value:
        return e.compute(types.INT, f"{value.code}.node->start")

    def item(self, e: Emitter, value: Value, index: Value) -> Value:
        if index.kind not in INTEGERS:
            e.hand_back(f"a JSON array is indexed by {index.type}", TypeError)
        found, reason = e.variable("Json"), "a JSON array has no such index"
        e.require(f"find_element({value.code}, {as_int(index)}, {found})", reason, IndexError)
        return _read(e, found)

    def start(self, e: Emitter, value: Value) -> Pull:
        element = e.variable("Json", "{}")

        def pull(done: Label) -> Value:
            e.jump(done, f"!next_element({value.code}, {element})")
            return _read(e, element)

        return pull

    def __str__(self) -> str:
        return "a JSON array"


def _find(e: Emitter, owner: Value, key: Value) -> tuple[str, str]:
    """Return C++ for whether an object has the key, and for the position of its value."""
    if key.kind not in _SCALARS:
        raise misfit("a look-up", owner, key)
    found = e.variable("Json")
    if key.kind != "str":
        return "false", found
    return e.variable("bool", f"find_member({owner.code}, {key.code}, {found})"), found


def _get(e: Emitter, owner: Value, key: Value, default: Value = NONE, /) -> Value:
    def plain(one: Value) -> Value:
        is_there, found = _find(e, owner, one)
        return e.either(is_there, partial(_read, e, found), lambda: default)

    default = e.materialize(default)
    return e.dispatch(plain, e.materialize(key))


def _members(e: Emitter, owner: Value) -> str:
    """Return a C++ `JsonMembers` that lists an object's keys and values."""
    listed = e.variable("JsonMembers")
    _check(e, f"list_members(thread, {owner.code}, {listed})", _UNREADABLE)
    return listed


def _view(part: str, e: Emitter, owner: Value, /) -> Value:
    return Value(types.Custom(_JsonViewImpl(part)), owner.code)


@frozen
class _JsonViewImpl(_JsonContainerImpl):
    """The keys, values or items of a JSON object."""

    which: str

    @property
    def python_class(self) -> type:
        return type(getattr({}, self.which)())

    def length(self, e: Emitter, value: Value) -> Value:
        return e.compute(types.INT, f"{_members(e, value)}.count")

    def contains(self, e: Emitter, value: Value, item: Value) -> Value | None:
        return boolean(_find(e, value, item)[0]) if self.which == "keys" else None

    def start(self, e: Emitter, value: Value) -> Pull:
        listed, index = _members(e, value), e.variable("int", "-1")

        def pull(done: Label) -> Value:
            e.jump(done, f"++{index} >= {listed}.count")
            key = e.compute(types.STR, f"{listed}.members[{index}].key")
            if self.which == "keys":
                return key
            found = _read(e, f"{{{value.code}.text, {listed}.members[{index}].value}}")
            return found if self.which == "values" else tuple_of([key, found])

        return pull

    def __str__(self) -> str:
        return f"a JSON object's {self.which}"


@frozen
class _JsonObjectImpl(_JsonViewImpl):
    """A JSON object, which iterates and tests membership as the view of its keys does."""

    which: str = "keys"

    python_class = dict
    methods: ClassVar[Mapping[str, Handler]] = {
        part: partial(_view, part) for part in ("keys", "values", "items")
    }
    raw_methods: ClassVar[Mapping[str, Handler]] = {"get": _get}

    def item(self, e: Emitter, value: Value, index: Value) -> Value:
        is_there, found = _find(e, value, index)
        e.require(is_there, "a JSON object has no such key", KeyError)
        return _read(e, found)

    def __str__(self) -> str:
        return "a JSON object"


@overload(json.loads)
def loads(e: Emitter, s: Value, **options: Value) -> Value:
    """Parse and check a whole JSON text, and return its root value."""
    if options:
        raise Unsupported(f"json.loads() with {', '.join(options)}", advice="convert what it gives")
    if s.kind not in TEXTS:
        raise misfit("json.loads()", s)
    e.headers.add("formats/json.h")
    # CPython may find another encoding in bytes that fail here.
    raises = json.JSONDecodeError if s.kind == "str" else None
    if s.kind == "bytes":
        s = e.attempt(types.STR, "decode", s.code, fails="the bytes are not valid UTF-8")
    root = e.variable("Json")
    limits = "JSON is nested too deeply, or it or one of its numbers is too long"
    outcome = _check(e, f"parse_json(thread, {s.code}, {root})", limits)
    e.require(f"{outcome} == JSON_FINE", "the text is not valid JSON", raises)
    return _read(e, root)
