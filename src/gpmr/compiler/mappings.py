"""Sets and dicts. `Keyed` reads them, wherever they lie, and `Made` changes a function's own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from gpmr.compiler import cells, comparisons, hashing, kinds, lists, recipes
from gpmr.compiler.emitter import Emitter, Label, Pull
from gpmr.compiler.kinds import Handler, Kind, in_python
from gpmr.compiler.values import NONE, Unsupported, Value, boolean, integer, static, tuple_of
from gpmr.model import types
from gpmr.model.stops import Stop

SETS = (set, frozenset)
MISSING_KEY = "a key is missing"

_SET_OPERATORS = {"|": "union", "&": "intersection", "-": "difference", "^": "symmetric_difference"}
_IN_PLACE = {"|": "update", "&": "intersection_update", "-": "difference_update"}
_SUBSETS: dict[str, Callable[..., bool]] = {"=": recipes.issubset, "": recipes.is_proper_subset}
_SET_READERS = [*_SET_OPERATORS.values(), "isdisjoint", "issubset", "issuperset"]


def _recipes(*names: str, prefix: str = "") -> dict[str, Handler]:
    return {name: in_python(getattr(recipes, prefix + name)) for name in names}


class _SetLike(Kind):
    def binary(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        if symbol not in _SET_OPERATORS or not (_is_set_like(a) and _is_set_like(b)):
            return None
        return e.call(static(getattr(recipes, _SET_OPERATORS[symbol])), a, b)

    def compare(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        if _is_set_like(a) and _is_set_like(b):
            a, b = (b, a) if symbol[0] == ">" else (a, b)
            test = recipes.same_members if symbol in ("==", "!=") else _SUBSETS[symbol[1:]]
        elif kinds.class_of(a) is kinds.class_of(b) is dict and symbol in ("==", "!="):
            test = recipes.same_entries
        else:
            return None
        holds = e.call(static(test), a, b)
        return comparisons.negation(holds.code) if symbol == "!=" else holds


def _is_set_like(value: Value) -> bool:
    kind = kinds.of(value)
    return kinds.class_of(value) in SETS or (isinstance(kind, View) and kind.which == "keys")


class Keyed(_SetLike, ABC):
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
        table, hashed = self.table(value), hashing.of_key(e, key)
        probe, entry, found, absent = (
            e.variable("Candidates"),
            e.variable("u64"),
            e.label(),
            e.label(),
        )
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
            e.jump(done, f"!{self.table(value)}.next({at}, {self.size}, {entry})")
            return entry

        return pull

    def truth(self, e: Emitter, value: Value) -> str:
        return e.variable("bool", f"{self.table(value)}.count != 0")

    def length(self, e: Emitter, value: Value) -> Value:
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
        return View(self, "keys").start(e, value)

    def unordered(self, value: Value) -> Value:
        return _view("keys", value)

    def method(self, name: str) -> Handler | None:
        if self.python_class in SETS:
            return _recipes(*_SET_READERS, "copy").get(name)
        own = {"get": _get, "copy": in_python(recipes.copy)}
        own |= {which: partial(_viewed, which) for which in ("keys", "values", "items")}
        if self.python_class is Counter:
            own |= _recipes("elements", "most_common", "total")
        return own.get(name)


def _get(e: Emitter, whole: Value, key: Value, default: Value = NONE, /) -> Value:
    kind, default = kinds.as_(Keyed, whole), e.lasting(default)
    entry, _ = kind.find(e, whole, key)
    return e.either(entry, partial(kind.value_at, e, whole, entry), lambda: default)


def _view(which: str, whole: Value) -> Value:
    return Value(types.Custom(View(kinds.as_(Keyed, whole), which)), whole.code)


def _viewed(which: str, e: Emitter, whole: Value, /) -> Value:
    return _view(which, whole)


@dataclass(frozen=True)
class View(_SetLike):
    """A dict's keys, values or items."""

    of: Keyed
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
            readers = {"keys": [self.of.key_at], "values": [self.of.value_at]}
            both = [self.of.key_at, self.of.value_at]
            found = [read(e, value, entry) for read in readers.get(self.which, both)]
            return tuple_of(found) if self.which == "items" else found[0]

        return pull


class Made(Keyed):
    """The sets or dicts of one site. An entry is its hash, its key's cell and its value's."""

    cpp = "Dict*"

    def __init__(self, class_: type, where: object) -> None:
        self.python_class = class_
        self.keys: types.Type = types.NEVER
        self.values: types.Type = types.NEVER
        self.factory = NONE
        self._where = where

    @property
    def size(self) -> int:
        return 8 + cells.size(self.keys) + cells.size(self.values)

    def table(self, value: Value) -> str:
        return f"(*{value.code})"

    def key_at(self, e: Emitter, value: Value, entry: str) -> Value:
        return cells.load(e, self.keys, f"{entry} + 8")

    def value_at(self, e: Emitter, value: Value, entry: str) -> Value:
        return cells.load(e, self.values, f"{entry} + {8 + cells.size(self.keys)}")

    def missing(self, e: Emitter, value: Value, key: Value) -> Value:
        if self.factory.kind == "None":
            return super().missing(e, value, key)
        where, e.where = e.where, (self._where, "default")
        item = e.lasting(e.call(self.factory))
        e.where = where
        self.assign(e, value, key, item)
        return item

    def assign(self, e: Emitter, value: Value, index: Value, item: Value) -> None:
        if self.python_class in SETS:
            raise Unsupported("assignment to an item of a set")
        self.put(e, value, index, item)

    def put(self, e: Emitter, value: Value, key: Value, item: Value = NONE) -> None:
        key, item = lists.held(e, key), lists.held(e, item)
        self.keys = e.sites.widened(self.keys, key.type)
        self.values = e.sites.widened(self.values, item.type)
        entry, hashed = self.find(e, value, key)

        def add() -> Value:
            e.require(f"{value.code}->add(run, {self.size}, {hashed}, {entry})", Stop.SCRATCH_FULL)
            cells.store(e, self.keys, f"{entry} + 8", key)
            return NONE

        e.either(entry, lambda: NONE, add)
        cells.store(e, self.values, f"{entry} + {8 + cells.size(self.keys)}", item)

    def delete(self, e: Emitter, value: Value, index: Value) -> None:
        if self.python_class in SETS:
            raise Unsupported("`del` on a set", advice="use discard()")
        _remove(self.python_class is not Counter, e, value, index)

    def entries(self, e: Emitter, value: Value) -> Callable[[Label], str]:
        return self.unchanged(e, value, super().entries(e, value))

    def unchanged(
        self, e: Emitter, value: Value, entries: Callable[[Label], str]
    ) -> Callable[[Label], str]:
        changes = e.variable("u32", f"{value.code}->changes")

        def pull(done: Label) -> str:
            e.require(
                f"{value.code}->changes == {changes}", f"a {self} is changed in a loop over it"
            )
            return entries(done)

        return pull

    def start(self, e: Emitter, value: Value) -> Pull:
        if self.python_class not in SETS or self.keys == types.NEVER:
            return super().start(e, value)
        if hashing.differs_by_process(self.keys):
            e.inexact = True  # CPython would go on from a hand-back in an order of its own
            return super().start(e, value)
        load = partial(self.key_at, e, value)
        entries = self.unchanged(e, value, hashing.in_set_order(e, value, self.size, load))
        return lambda done: load(entries(done))

    def in_place(self, e: Emitter, symbol: str, value: Value, operand: Value) -> Value | None:
        if self.python_class is frozenset:
            return None
        alike = kinds.class_of(operand) in SETS and self.python_class is set
        if not (alike and symbol in _IN_PLACE) and (symbol, self.python_class) != ("|", dict):
            raise Unsupported(f"`{symbol}=` on a {self} and {operand.type}")
        e.call_method(value, _IN_PLACE[symbol], operand)
        return value

    def method(self, name: str) -> Handler | None:
        own: dict[str, Handler] = {"clear": lambda e, whole, /: e.emit(f"{whole.code}->clear();")}
        if self.python_class is set:
            own |= {"add": lambda e, whole, item, /: self.put(e, whole, item)}
            own |= {"discard": partial(_remove, False), "remove": partial(_remove, True)}
            own |= _recipes(*_IN_PLACE.values(), prefix="set_")
        elif self.python_class is not frozenset:
            own |= _recipes("pop", "setdefault", "update", prefix="dict_")
            own |= (
                _recipes("update", "subtract", prefix="counter_")
                if self.python_class is Counter
                else {}
            )
        return (None if self.python_class is frozenset else own.get(name)) or super().method(name)


def _remove(required: bool, e: Emitter, whole: Value, key: Value, /) -> None:
    entry, _ = kinds.as_(Keyed, whole).find(e, whole, key)
    if required:
        e.require(entry, MISSING_KEY, KeyError)
    e.emit(f"if ({entry}) {whole.code}->remove({entry});")


def new(e: Emitter, class_: type) -> Value:
    e.headers.add("dict.h")
    site = e.sites.at((e.where, class_), partial(Made, class_, e.where))
    return e.attempt(types.Custom(site), "make", "run", fails=Stop.SCRATCH_FULL)


def put(e: Emitter, whole: Value, key: Value, item: Value = NONE, /) -> None:
    """Even into a frozenset, which is how one is built."""
    kinds.as_(Made, whole).put(e, whole, key, item)


def shuffle(e: Emitter, whole: Value, /) -> None:
    e.emit(f"{whole.code}->shuffled = true;")


def _empty_like(e: Emitter, whole: Value, /) -> Value:
    if (class_ := kinds.class_of(whole)) is defaultdict:
        raise Unsupported("a copy of a defaultdict", advice="copy it with dict()")
    return new(e, class_ if class_ in (frozenset, dict, Counter) else set)


def _construct(
    class_: type,
    fill: Callable[..., None],
    e: Emitter,
    given: Value | None = None,
    /,
    **more: Value,
) -> Value:
    if more and class_ not in (dict, defaultdict):
        raise Unsupported(f"{class_.__name__}() with keywords")
    made = new(e, class_)
    if given is not None:
        e.call(static(fill), made, given)
    for name, item in more.items():
        put(e, made, e.text(name), item)
    return made


def _defaultdict(e: Emitter, factory: Value, given: Value | None = None, /, **more: Value) -> Value:
    if factory.kind != "static":
        raise Unsupported(f"a defaultdict whose factory is {factory.type}")
    where, e.where = e.where, (e.where, getattr(factory.thing, "definition", factory.thing))
    made = _construct(defaultdict, recipes.dict_update, e, given, **more)
    kinds.as_(Made, made).factory, e.where = factory, where
    return made


FUNCTIONS: dict[object, Handler] = {
    **{class_: partial(_construct, class_, recipes.set_update) for class_ in SETS},
    dict: partial(_construct, dict, recipes.dict_update),
    Counter: partial(_construct, Counter, recipes.counter_update),
    defaultdict: _defaultdict,
    recipes.empty_like: _empty_like,
    recipes.put: put,
    recipes.shuffle: shuffle,
}
"""These get their arguments as they are, lazy ones included."""
