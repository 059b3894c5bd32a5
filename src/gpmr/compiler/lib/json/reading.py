"""`json.loads`, and reading the value at a position in JSON."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, replace
from functools import partial

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import overload
from gpmr.compiler.core.values import TEXTS, Unsupported, Value, misfit, static
from gpmr.model import stored, types
from gpmr.model.outcomes.stops import Stop
from gpmr.model.stored import documents
from gpmr.model.stored.documents import JsonType

UNREADABLE = "JSON has an int past 64 bits, an extreme float or a lone surrogate"


@dataclass(eq=False)
class JsonUse:
    """What the translations of one function have learnt about its JSON."""

    scalars: set[str] = field(default_factory=set)
    """The kinds of stored scalar that it may hold."""
    stored: set[JsonType] = field(default_factory=set)
    """The types that come from an earlier step, and so may hold yet other kinds."""
    asked_by: Emitter | None = None
    """The first pass in which an object was given what a dict would hold better."""

    def expect(self, e: Emitter, *kinds: str) -> None:
        """Have JSON read as these kinds of stored scalar too, from the next pass on."""
        e.sites.changed |= not self.scalars.issuperset(kinds)
        self.scalars.update(kinds)

    def read_row(self, e: Emitter, type_: JsonType) -> None:
        """Note that a value of this type is read from a row."""
        e.sites.changed |= not self.stored
        self.stored.add(type_)
        self.expect(e, *filter(None, type_.expects.split(",")))

    def prefer_dicts(self, e: Emitter) -> None:
        """Have each copy of an object made as a dict, in a later pass."""
        if self.asked_by is None:
            self.asked_by, e.sites.changed = e, True

    def require_dicts(self, e: Emitter) -> None:
        """Do as `prefer_dicts`. If that has not helped, have outermost objects made dicts too.

        Nothing else refers to one of those, so its copy can take its place.
        """
        self.prefer_dicts(e)
        if self.asked_by is not e and e.sites.thaw(loads, as_dict):
            objects = (type_ for type_ in self.stored if type_.python_class is dict)
            e.sites.thawed |= dict.fromkeys(objects, as_dict)


def use_of(e: Emitter) -> JsonUse:
    return e.sites.at(JsonUse, JsonUse)


def edits(e: Emitter) -> str:
    """Return the C++ variable for the record's changes. Without any, it is optimized away."""
    return e.shared_variable("JsonEdit*", "edits")


def check(e: Emitter, call: str, irregular: str) -> str:
    """Call a C++ function that returns a `JsonOutcome`, hand back its failures, and return it."""
    outcome = e.variable("JsonOutcome", call)
    e.require(f"{outcome} != JSON_NO_ROOM", Stop.SCRATCH_FULL)
    e.require(f"{outcome} != JSON_IRREGULAR", irregular)
    return outcome


def container(e: Emitter, type_: JsonType, code: str) -> Value:
    """Return the array or object at a C++ `Json` position."""
    return Value(replace(type_, expects=",".join(sorted(use_of(e).scalars))), code)


def read(e: Emitter, place: str) -> Value:
    """Return the value at a C++ `Json` position, as a union of all that JSON can hold."""
    at, item = e.variable("Json", place), e.variable("JsonItem")
    check(e, f"read_json(thread, {at}, {item})", UNREADABLE)
    plain = {
        "NULL": Value(types.NONE),
        "BOOL": Value(types.BOOL, f"({item}.word != 0)"),
        "INT": Value(types.INT, f"{item}.word"),
        "FLOAT": Value(types.FLOAT, f"from_bits({item}.word)"),
        "STR": Value(types.STR, f"{item}.text"),
        "ARRAY": container(e, documents.ARRAY, at),
        "OBJECT": container(e, documents.OBJECT, at),
    }
    scalars = stored_scalars(e, at)
    return union_of({f"{item}.kind == JSON_{k}": value for k, value in plain.items()} | scalars)


def stored_scalars(e: Emitter, at: str) -> dict[str, Value]:
    """Return the stored scalars that a position may hold, each by the C++ test for it."""
    found, use = {}, use_of(e)
    for type_ in (stored.SCALARS[kind] for kind in sorted(use.scalars)):
        is_there = e.variable("bool", f"is_stored({at}, {tag_word(type_)})")
        words = (f"{is_there} ? stored_word({at}, {index}) : 0" for index in range(type_.words))
        found[is_there] = e.compute(type_, f"{{{', '.join(words)}}}")
    if use.stored:
        is_expected = " || ".join([f"{at}.node->kind() != JSON_STORED", *found])
        e.require(is_expected, "JSON from an earlier step holds a date or the like")
    return found


def tag_word(type_: types.StoredScalar) -> str:
    """Return C++ for the word that stands before those of a stored scalar."""
    return f"{int.from_bytes(documents.tag_of(type_), 'little')}ULL"


def union_of(members: dict[str, Value]) -> Value:
    """Return the union of some values of different types, given the C++ test for each."""
    by_type = {value.type: (test, value) for test, value in members.items()}
    union = types.join(*by_type)
    tests, parts = zip(*map(by_type.__getitem__, types.members_of(union)), strict=True)
    return Value(union, parts=parts, tests=tests) if len(parts) > 1 else parts[0]


@overload(json.loads)
def loads(e: Emitter, s: Value, **options: Value) -> Value:
    """Parse and check a whole JSON text, and return its root value."""
    if options:
        raise Unsupported(f"json.loads() with {', '.join(options)}", advice="convert what it gives")
    if s.kind not in TEXTS:
        raise misfit("json.loads()", s)
    e.headers.add("json/containers.h")
    # CPython may find another encoding in bytes that fail here.
    raises = json.JSONDecodeError if s.kind == "str" else None
    if s.kind == "bytes":
        s = e.attempt(types.STR, "decode", s.code, fails="the bytes are not valid UTF-8")
    root = e.variable("Json")
    limits = "JSON is nested too deeply, or it or one of its numbers is too long"
    outcome = check(e, f"parse_json(thread, {s.code}, {root})", limits)
    e.require(f"{outcome} == JSON_FINE", "the text is not valid JSON", raises)
    thaw = e.sites.thawed.get(loads)
    return e.dispatch(partial(thaw, e), read(e, root)) if thaw else read(e, root)


def as_dict(e: Emitter, value: Value) -> Value:
    """Return a dict with the members of a JSON object, and any other value as it is."""
    return e.call(static(dict), value) if value.kind == documents.OBJECT.kind else value
