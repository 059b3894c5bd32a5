"""Reading sets and dicts, wherever they lie."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from functools import partial

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Emitter, Label, Pull
from gpmr.compiler.core.registry import (
    Handler,
)
from gpmr.compiler.core.type_impls import TypeImpl, from_prelude, in_python
from gpmr.compiler.core.values import NONE, Unsupported, Value, boolean, integer, static, tuple_of
from gpmr.compiler.lib.collections import hashing
from gpmr.compiler.ops import comparisons
from gpmr.compiler.prelude import counters, dicts, sets
from gpmr.model import types
from gpmr.model.support.frozen import frozen

SETS = (set, frozenset)
MISSING_KEY = "a key is missing"

_SET_OPERATORS = {"|": "union", "&": "intersection", "-": "difference", "^": "symmetric_difference"}
_SUBSETS: dict[str, Callable[..., bool]] = {"=": sets.issubset, "": sets.is_proper_subset}
_SET_READERS = [*_SET_OPERATORS.values(), "isdisjoint", "issubset", "issuperset"]


class _SetLike(TypeImpl):
    def binary(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        if symbol not in _SET_OPERATORS or not (_is_set_like(a) and _is_set_like(b)):
            return None
        has_view = not (type_impls.class_of(a) in SETS and type_impls.class_of(b) in SETS)
        if has_view and symbol == "&":
            return e.call(
                static(sets.shared_keys), *((b, a) if type_impls.class_of(a) in SETS else (a, b))
            )
        if has_view and type_impls.class_of(a) is frozenset:  # the view's operator gives a set
            a = e.call(static(set), a)
        return e.call(static(getattr(sets, _SET_OPERATORS[symbol])), a, b)

    def compare(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        if _is_set_like(a) and _is_set_like(b):
            a, b = (b, a) if symbol[0] == ">" else (a, b)
            test = sets.same_members if symbol in ("==", "!=") else _SUBSETS[symbol[1:]]
        elif type_impls.class_of(a) is type_impls.class_of(b) is dict and symbol in ("==", "!="):
            test = dicts.same_entries
        else:
            return None
        holds = e.call(static(test), a, b)
        return comparisons.negation(holds.code) if symbol == "!=" else holds


def _is_set_like(value: Value) -> bool:
    kind = type_impls.of(value)
    return type_impls.class_of(value) in SETS or (
        isinstance(kind, DictViewImpl) and kind.which == "keys"
    )


class HashedImpl(_SetLike, ABC):
    """An entry is named by its address, and 0 stands for none."""

    python_class: type
    words = 1

    def __str__(self) -> str:
        return self.python_class.__name__

    @property
    @abstractmethod
    def size(self) -> int:
        """Of an entry, in bytes."""

    @abstractmethod
    def table(self, value: Value) -> str:
        """C++ for its Dict."""

    @abstractmethod
    def key_at(self, e: Emitter, value: Value, entry: str) -> Value: ...

    @abstractmethod
    def value_at(self, e: Emitter, value: Value, entry: str) -> Value: ...

    def missing(self, e: Emitter, value: Value, key: Value) -> Value:
        if self.python_class is Counter:
            return integer(0)
        e.hand_back(MISSING_KEY, KeyError if self.python_class is dict else None)

    def find(self, e: Emitter, value: Value, key: Value) -> tuple[str, str]:
        """The entry, and the key's hash."""
        e.access(Use.READ, self)
        table, hashed = self.table(value), hashing.of_key(e, key)
        probe, entry = e.variable("Candidates"), e.variable("u64")
        found, absent = e.label(), e.label()
        e.emit(f"{probe}.start({table}, {hashed});")

        def candidate() -> None:
            e.jump(absent, f"!{probe}.next({table}, {self.size}, {entry})")
            e.jump(found, comparisons.same(e, key, self.key_at(e, value, entry)))

        e.loop(candidate, is_short=True)
        e.land(absent)
        e.emit(f"{entry} = 0;")
        e.land(found)
        e.carry_on()
        return entry, hashed

    def entries(self, e: Emitter, value: Value) -> Callable[[Label], str]:
        at, entry = e.variable("int", "0"), e.variable("u64")

        def pull(done: Label) -> str:
            e.access(Use.READ, self)
            e.jump(done, f"!{self.table(value)}.next({at}, {self.size}, {entry})")
            return entry

        return pull

    def truth(self, e: Emitter, value: Value) -> str:
        e.access(Use.READ, self)
        return e.variable("bool", f"{self.table(value)}.count != 0")

    def length(self, e: Emitter, value: Value) -> Value:
        e.access(Use.READ, self)
        return e.compute(types.INT, f"{self.table(value)}.count")

    def contains(self, e: Emitter, value: Value, item: Value) -> Value:
        return boolean(f"{self.find(e, value, item)[0]} != 0")

    def item(self, e: Emitter, value: Value, index: Value) -> Value | None:
        if self.python_class in SETS:
            return None
        entry, _ = self.find(e, value, index)
        present = partial(self.value_at, e, value, entry)
        return e.either(entry, present, partial(self.missing, e, value, index))

    def start(self, e: Emitter, value: Value) -> Pull:
        return DictViewImpl(self, "keys").start(e, value)

    def unordered(self, value: Value) -> Value:
        return _view("keys", value)

    def method(self, name: str) -> Handler | None:
        if self.python_class in SETS:
            return from_prelude(sets, *_SET_READERS, "copy").get(name)
        own = {"get": _get, "copy": in_python(dicts.copy)}
        own |= {which: partial(_viewed, which) for which in ("keys", "values", "items")}
        if self.python_class is Counter:
            own |= from_prelude(counters, "elements", "most_common", "total")
        return own.get(name)


def _get(e: Emitter, whole: Value, key: Value, default: Value = NONE, /) -> Value:
    kind, default = type_impls.as_(HashedImpl, whole), e.materialize(default)
    entry, _ = kind.find(e, whole, key)
    return e.either(entry, partial(kind.value_at, e, whole, entry), lambda: default)


def _view(which: str, whole: Value) -> Value:
    return Value(types.Custom(DictViewImpl(type_impls.as_(HashedImpl, whole), which)), whole.code)


def _viewed(which: str, e: Emitter, whole: Value, /) -> Value:
    return _view(which, whole)


@frozen
class DictViewImpl(_SetLike):
    """A dict's keys, values or items."""

    of: HashedImpl
    which: str
    words = 1

    def __str__(self) -> str:
        return f"the {self.which} of a {self.of}"

    @property
    def cpp(self) -> str:  # type: ignore[override]
        return self.of.cpp

    @property
    def python_class(self) -> type:
        return type(getattr({}, self.which)())

    def truth(self, e: Emitter, value: Value) -> str:
        return self.of.truth(e, value)

    def length(self, e: Emitter, value: Value) -> Value:
        return self.of.length(e, value)

    def contains(self, e: Emitter, value: Value, item: Value) -> Value | None:
        if self.which == "items":
            raise Unsupported("`in` on a dict's items", advice="look the key up with get()")
        return self.of.contains(e, value, item) if self.which == "keys" else None

    def start(self, e: Emitter, value: Value) -> Pull:
        entries = self.of.entries(e, value)

        def pull(done: Label) -> Value:
            entry = entries(done)
            if self.which == "values":
                return self.of.value_at(e, value, entry)
            key = self.of.key_at(e, value, entry)
            return (
                key if self.which == "keys" else tuple_of([key, self.of.value_at(e, value, entry)])
            )

        return pull
