"""The operations that read a set or dict, whether the function created it or captured it."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Emitter, Label, Pull
from gpmr.compiler.core.registry import Handler
from gpmr.compiler.core.type_impls import TypeImpl, from_prelude, in_python
from gpmr.compiler.core.values import NONE, Unsupported, Value, boolean, integer, static, tuple_of
from gpmr.compiler.lib.collections import hashing, lists
from gpmr.compiler.ops import comparisons
from gpmr.compiler.prelude import counters, dicts, sets
from gpmr.model import types
from gpmr.model.stored.dicts import Container
from gpmr.model.support.frozen import frozen

SETS = (set, frozenset)
VIEW_METHODS = "keys", "values", "items"
MISSING_KEY = "a key is missing"

Absent = Callable[[], Value]
"""A function that translates what is done if a key is absent."""
Present = Callable[[Callable[[], Value]], Value]
"""A function that translates what is done if a key is present, given one that reads its value."""
Entries = Callable[[Label], str]
"""A function that emits a step to the next entry and returns its C++, or jumps to the label."""

_SET_OPERATORS = {"|": "union", "&": "intersection", "-": "difference", "^": "symmetric_difference"}
_SUBSET_TESTS: dict[str, Callable[..., bool]] = {"=": sets.issubset, "": sets.is_proper_subset}
"""The test for `<=` and for `<`, by what follows the operator's first character."""
_SET_READ_METHODS = [*_SET_OPERATORS.values(), "isdisjoint", "issubset", "issuperset"]


class Found(NamedTuple):
    """The result of a look-up, as C++."""

    entry: str
    """The entry's address, or 0."""
    hash: str
    slot: str
    """Where in the index the search has ended."""


class _SetOperatorsImpl(TypeImpl):
    """The set operators and comparisons, which a dict's keys share, and the operators of dicts."""

    def binary(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        classes = {type_impls.class_of(a), type_impls.class_of(b)}
        if classes == {dict} and symbol == "|":
            return e.call(static(dicts.merged), a, b)
        if classes == {Counter} and symbol in counters.OPERATORS:
            return e.call(static(counters.OPERATORS[symbol]), a, b)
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
        classes = {type_impls.class_of(a), type_impls.class_of(b)}
        if _is_set_like(a) and _is_set_like(b):
            a, b = (b, a) if symbol[0] == ">" else (a, b)
            test = sets.same_members if symbol in ("==", "!=") else _SUBSET_TESTS[symbol[1:]]
        elif symbol in ("==", "!=") and classes <= {dict, defaultdict, Counter}:
            test = counters.same_counts if classes == {Counter} else dicts.same_entries
        else:
            return None
        holds = e.call(static(test), a, b)
        return comparisons.negation(holds.code) if symbol == "!=" else holds


def _is_set_like(value: Value) -> bool:
    impl = type_impls.of(value)
    return type_impls.class_of(value) in SETS or (
        isinstance(impl, DictViewImpl) and impl.which == "keys"
    )


class MappingImpl(_SetOperatorsImpl, ABC):
    """The base of all sets and dicts: the operations that come down to a look-up."""

    python_class: type
    logs_changes = True

    def __str__(self) -> str:
        return self.python_class.__name__

    @abstractmethod
    def lookup(
        self, e: Emitter, value: Value, key: Value, present: Present, absent: Absent
    ) -> Value:
        """Emit a look-up, and return what `present` or `absent` does."""

    def missing(self, e: Emitter, value: Value, key: Value) -> Value:
        """Return the result of `value[key]` for a key that is absent, or hand the record back."""
        if self.python_class is Counter:
            return integer(0)
        e.hand_back(MISSING_KEY, KeyError if self.python_class is dict else None)

    def contains(self, e: Emitter, value: Value, item: Value) -> Value:
        return self.lookup(e, value, item, lambda _: boolean(True), lambda: boolean(False))

    def item(self, e: Emitter, value: Value, index: Value) -> Value | None:
        if self.python_class in SETS:
            return None
        return self.lookup(e, value, index, operator.call, partial(self.missing, e, value, index))

    def method(self, name: str) -> Handler | None:
        if self.python_class in SETS:
            return from_prelude(sets, *_SET_READ_METHODS, "copy").get(name)
        copy = dicts.copy if self.python_class is dict else dicts.copy_of_subclass
        handlers = {"get": _get, "copy": in_python(copy)}
        if self.python_class is Counter:
            handlers |= from_prelude(counters, "elements", "most_common", "total")
        return handlers.get(name)


class IterableMappingImpl(MappingImpl):
    """A set or dict that is one C++ value, which its views share."""

    @abstractmethod
    def entries(self, e: Emitter, value: Value) -> Entries:
        """Start a loop over the entries in order of insertion, and return its pull function."""

    @abstractmethod
    def key_at(self, e: Emitter, value: Value, entry: str) -> Value:
        """Emit code that reads an entry's key, and return that."""

    @abstractmethod
    def value_at(self, e: Emitter, value: Value, entry: str) -> Value:
        """Emit code that reads an entry's value, and return that."""

    def start(self, e: Emitter, value: Value) -> Pull:
        return DictViewImpl(self, "keys").start(e, value)

    def unordered(self, value: Value) -> Value:
        return _view("keys", value)

    def method(self, name: str) -> Handler | None:
        is_view = name in VIEW_METHODS and self.python_class not in SETS
        return partial(_view_method, name) if is_view else super().method(name)


class HashedImpl(IterableMappingImpl):
    """A set or dict that is looked up through a C++ `Dict`.

    Subclasses say how an entry holds its key and value. In the generated code, an entry is
    identified by its address, and 0 stands for none.
    """

    words = 1

    @property
    @abstractmethod
    def size(self) -> int:
        """The size of an entry, in bytes."""

    @property
    @abstractmethod
    def container(self) -> Container | None:
        """What it is stored as, or None if it cannot be."""

    @abstractmethod
    def table(self, value: Value) -> str:
        """Return C++ for the value's `Dict`."""

    def find(self, e: Emitter, value: Value, key: Value) -> Found:
        """Emit a look-up, unless the result of the same one still holds."""
        e.access(Use.READ, self)
        key = e.materialize(key)
        found = e.memo.recall(e.env or {}, self, (value, key)) or self._search(e, value, key)
        self.remember(e, value, key, found)
        return found

    def remember(self, e: Emitter, value: Value, key: Value, found: Found) -> None:
        """Keep a look-up's result for the next one, if the key's hash cannot change."""
        if not (types.holds_custom(key.type) or types.has_records(key.type)):
            e.memo.keep(e.env or {}, self, (value, key), found)

    def _search(self, e: Emitter, value: Value, key: Value) -> Found:
        table, hashed = self.table(value), hashing.of_key(e, key)
        candidates, entry = e.variable("Candidates"), e.variable("u64")
        found, absent = e.label(), e.label()
        e.emit(f"{candidates}.start({table}, {hashed});")

        def candidate() -> None:
            e.jump(absent, f"!{candidates}.next({table}, {self.size}, {entry})")
            held_types.append((held := self.key_at(e, value, entry)).type)
            e.jump(found, comparisons.same(e, key, held))

        held_types: list[types.Type] = []
        e.loop(candidate, is_short=True)
        e.land(absent)
        hashing.require_comparable(e, types.join(types.NEVER, *held_types), key.type)
        e.emit(f"{entry} = 0;")
        e.land(found)
        e.carry_on()
        return Found(entry, hashed, f"{candidates}.at")

    def lookup(
        self, e: Emitter, value: Value, key: Value, present: Present, absent: Absent
    ) -> Value:
        entry = self.find(e, value, key).entry
        return e.either(entry, partial(present, partial(self.value_at, e, value, entry)), absent)

    def contains(self, e: Emitter, value: Value, item: Value) -> Value:
        # Computed here, because adding the key changes the variable that holds the entry.
        return e.compute(types.BOOL, f"{self.find(e, value, item).entry} != 0")

    def entries(self, e: Emitter, value: Value) -> Entries:
        at, entry = e.variable("int", "0"), e.variable("u64")

        def pull(done: Label) -> str:
            e.access(Use.READ, self)
            e.jump(done, f"!{self.table(value)}.next({at}, {self.size}, {entry})")
            return entry

        return pull

    def entries_to_store(self, e: Emitter, value: Value) -> Entries:
        """Start a loop over the entries in the order that a row keeps them in: CPython's."""
        return self.entries(e, value)

    def emitted(self, e: Emitter, value: Value, convert: Callable[[Value], Value]) -> Value:
        def add(done: Label) -> Value:
            hashed = e.compute(types.INT, f"read<i64>({(entry := entries(done))})")
            key = convert(self.key_at(e, value, entry))
            item = NONE if self.python_class in SETS else convert(self.value_at(e, value, entry))
            return tuple_of([hashed, key, item])

        if self.container is None:
            raise Unsupported(f"this {self} in a value", advice="give dict() of it")
        stored, entries = lists.new(e, self), self.entries_to_store(e, value)
        e.drain(add, partial(lists.append, e, stored))
        e.carry_on()
        return lists.view(e, stored, self.container.kind)

    def size_hint(self, value: Value) -> str:
        return f"{self.table(value)}.count"

    def truth(self, e: Emitter, value: Value) -> str:
        e.access(Use.READ, self)
        return e.variable("bool", f"{self.table(value)}.count != 0")

    def length(self, e: Emitter, value: Value) -> Value:
        e.access(Use.READ, self)
        return e.compute(types.INT, f"{self.table(value)}.count")


def _get(e: Emitter, container: Value, key: Value, default: Value = NONE, /) -> Value:
    impl, default = type_impls.as_(MappingImpl, container), e.materialize(default)
    return impl.lookup(e, container, key, operator.call, lambda: default)


def _view(which: str, container: Value) -> Value:
    impl = type_impls.as_(IterableMappingImpl, container)
    return Value(types.Custom(DictViewImpl(impl, which)), container.code)


def _view_method(which: str, e: Emitter, container: Value, /) -> Value:
    return _view(which, container)


@frozen
class DictViewImpl(_SetOperatorsImpl):
    """A dict's keys, values or items. Its C++ value is that of the dict, so it sees changes."""

    of: IterableMappingImpl
    which: str
    logs_changes = True

    def __str__(self) -> str:
        return f"the {self.which} of a {self.of}"

    @property
    def cpp(self) -> str:  # type: ignore[override]
        return self.of.cpp

    @property
    def words(self) -> int:  # type: ignore[override]
        return self.of.words

    @property
    def python_class(self) -> type:
        return type(getattr({}, self.which)())

    def truth(self, e: Emitter, value: Value) -> str | None:
        return self.of.truth(e, value)

    def length(self, e: Emitter, value: Value) -> Value | None:
        return self.of.length(e, value)

    def size_hint(self, value: Value) -> str | None:
        return self.of.size_hint(value)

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
