"""The sets and dicts that a function creates, which live in scratch space."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Emitter, Label, Pull
from gpmr.compiler.core.registry import Handler, Passing, overload, overload_each
from gpmr.compiler.core.type_impls import TypeImpl, from_prelude
from gpmr.compiler.core.values import NONE, Unsupported, Value, misfit, static, tuple_of
from gpmr.compiler.frames import Function
from gpmr.compiler.lib.collections import hashing, lists
from gpmr.compiler.lib.collections.dict_reading import MISSING_KEY, SETS, Entries, HashedImpl
from gpmr.compiler.lib.collections.scratch import ScratchImpl
from gpmr.compiler.ops import cells, iteration
from gpmr.compiler.prelude import basics, counters, dicts, sets
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop
from gpmr.model.stored.dicts import Container, container_for

_IN_PLACE = {"|": "update", "&": "intersection_update", "-": "difference_update"}


class ScratchDictImpl(HashedImpl, ScratchImpl):
    """The sets or dicts that are created at one allocation site.

    An entry is a hash, a cell for the key and a cell for the value. `keys` and `values` widen to
    cover every type that is put into any of them.
    """

    cpp = "Dict*"

    def __init__(self, class_: type, where: object) -> None:
        self.python_class = class_
        self.keys: types.Type = types.NEVER
        self.values: types.Type = types.NEVER
        self.factory = NONE
        """A defaultdict's factory, or `NONE`."""
        self.closure: tuple[Emitter, str] | None = None
        """If the factory is a closure, the emitter that translated it and C++ for its stamp."""
        self._where = where

    @property
    def size(self) -> int:
        return 8 + cells.size(self.keys) + cells.size(self.values)

    @property
    def container(self) -> Container | None:
        return container_for(self.python_class, self.factory.obj)

    def table(self, value: Value) -> str:
        return f"(*{value.code})"

    def key_at(self, e: Emitter, value: Value, entry: str) -> Value:
        return cells.load(e, self.keys, f"{entry} + 8")

    def value_at(self, e: Emitter, value: Value, entry: str) -> Value:
        return cells.load(e, self.values, f"{entry} + {8 + cells.size(self.keys)}")

    def missing(self, e: Emitter, value: Value, key: Value) -> Value:
        if self.factory.kind == "None":
            return super().missing(e, value, key)
        # A site has one factory, which reads the variables of the latest call that defined it.
        if self.closure:
            reason = "a defaultdict's factory reads the variables of an earlier call"
            emitter, stamp = self.closure
            if emitter is not e:
                e.hand_back(reason)
            e.require(f"{value.code}->stamp == {stamp}", reason)
        where, e.where = e.where, (self._where, "default")
        item = e.materialize(e.call(self.factory))
        e.where = where
        self.assign(e, value, key, item)
        return item

    def assign(self, e: Emitter, value: Value, index: Value, item: Value) -> None:
        if self.python_class in SETS:
            raise Unsupported("assignment to an item of a set")
        self.put(e, value, index, item)

    def put(self, e: Emitter, value: Value, key: Value, item: Value = NONE) -> None:
        """Emit code that adds a key unless it is present, and sets its value."""
        key, item = lists.storable(e, key), self._unnested(e, lists.storable(e, item))
        self.keys = e.sites.widened(self.keys, key.type)
        self.values = e.sites.widened(self.values, item.type)
        entry, hashed, slot = found = self.find(e, value, key)
        self.record_change(e, value)
        self.remember(e, value, key, found)  # `entry` will be the key's

        def add() -> Value:
            arguments = f"thread, {self.size}, {hashed}, {slot}, {entry}"
            e.require(f"{value.code}->add({arguments})", Stop.SCRATCH_FULL)
            cells.store(e, self.keys, f"{entry} + 8", key)
            return NONE

        e.either(entry, lambda: NONE, add)
        cells.store(e, self.values, f"{entry} + {8 + cells.size(self.keys)}", item)

    def _unnested(self, e: Emitter, item: Value) -> Value:
        """Return a new value, after handing back if it is a tuple that holds one of these dicts'.

        Otherwise `row["at"] = row["x"], row["y"]` would nest the values' type deeper in each pass.
        """
        held = set(map(types.variant_of, types.members_of(self.values)))

        def flat(member: Value) -> Value:
            if member.kind == "tuple":
                e.hand_back("a dict is given a tuple that holds one of its own")
            return member

        def of_part(part: Value) -> Value:
            is_own = held <= set(map(types.variant_of, types.members_of(part.type)))
            return e.dispatch(flat, part) if is_own and part.tests else self._unnested(e, part)

        def of_member(one: Value) -> Value:
            if one.kind != "tuple":
                return one
            return tuple_of(map(of_part, one.parts), getattr(one.type, "names", ()))

        may_nest = len(held) > 1 and "tuple" in map(types.kind_of, types.members_of(item.type))
        return e.dispatch(of_member, item) if may_nest else item

    def delete(self, e: Emitter, value: Value, index: Value) -> None:
        if self.python_class in SETS:
            raise Unsupported("`del` on a set", advice="use discard()")
        _remove(self.python_class is not Counter, e, value, index)

    def entries(self, e: Emitter, value: Value) -> Entries:
        return guarded(e, value, super().entries(e, value))

    def entries_to_store(self, e: Emitter, value: Value) -> Entries:
        self.give(e, value)
        if self.python_class in SETS and hashing.has_known_order(self.keys):
            return hashing.in_set_order(e, value, self.size, partial(self.key_at, e, value))
        return super().entries(e, value)

    def start(self, e: Emitter, value: Value) -> Pull:
        if self.python_class not in SETS or self.keys == types.NEVER:
            return super().start(e, value)
        if hashing.differs_by_process(self.keys):
            # After a hand-back CPython would use another order, so the record must emit all its
            # pairs or none.
            e.inexact = True
            return super().start(e, value)
        hashing.require_known_order(self.keys)
        reason = f"a set of numbers was not built an item at a time; {hashing.SORT_ADVICE}"
        e.require(f"!{value.code}->shuffled || {value.code}->entries.length < 2", reason)
        load = partial(self.key_at, e, value)
        entries = guarded(e, value, hashing.in_set_order(e, value, self.size, load))
        return lambda done: load(entries(done))

    def in_place(self, e: Emitter, symbol: str, value: Value, operand: Value) -> Value | None:
        def plain(other: Value) -> Value:
            own, given = self.python_class, type_impls.class_of(other)
            is_of_sets = own is set and given in SETS
            if own is given is Counter and symbol in counters.IN_PLACE:
                e.call(static(counters.IN_PLACE[symbol]), value, other)
            elif (is_of_sets and symbol in _IN_PLACE) or (own is dict and symbol == "|"):
                e.call_method(value, _IN_PLACE[symbol], other)
            else:
                raise Unsupported(f"`{symbol}=` on a {self} and {other.type}")
            return value

        return None if self.python_class is frozenset else e.dispatch(plain, operand)

    def method(self, name: str) -> Handler | None:
        if self.python_class is frozenset:
            return super().method(name)
        handlers: dict[str, Handler] = {"clear": _clear}
        if self.python_class is set:
            handlers |= {"add": lambda e, container, item, /: self.put(e, container, item)}
            handlers |= {"discard": partial(_remove, False), "remove": partial(_remove, True)}
            handlers |= from_prelude(sets, *_IN_PLACE.values())
        else:
            handlers |= CHANGING_METHODS
        if self.python_class is Counter:
            handlers |= from_prelude(counters, "update", "subtract")
        return handlers.get(name) or super().method(name)


def guarded(e: Emitter, container: Value, entries: Entries) -> Entries:
    """Wrap a pull function so that it hands back if an entry is added or removed meanwhile."""
    impl, changes = type_impls.of(container), e.variable("u32", f"{container.code}->changes")

    def pull(done: Label) -> str:
        e.access(Use.READ, impl)
        reason = "a set or dict is changed in a loop over it"
        e.require(f"{container.code}->changes == {changes}", reason)
        return entries(done)

    return pull


def update(e: Emitter, container: Value, given: Value | None = None, /, **more: Value) -> None:
    """Compile `update()` of a dict in scratch space."""
    if given is not None:
        if not issubclass(type_impls.class_of(given) or Iterable, Iterable):
            raise misfit("a dict", given)  # which for one member of a union only hands back
        e.call(static(dicts.update), container, given)
    for name, item in more.items():
        type_impls.as_(TypeImpl, container).assign(e, container, e.text(name), item)


CHANGING_METHODS = from_prelude(dicts, "pop", "setdefault") | {"update": update}


def _clear(e: Emitter, container: Value, /) -> None:
    type_impls.as_(ScratchImpl, container).record_change(e, container)
    e.emit(f"{container.code}->clear();")


def _remove(required: bool, e: Emitter, container: Value, key: Value, /) -> None:
    """Emit the removal of a key. If it is `required`, its absence raises KeyError."""
    entry = type_impls.as_(HashedImpl, container).find(e, container, key).entry
    if required:
        e.require(entry, MISSING_KEY, KeyError)
    type_impls.as_(ScratchImpl, container).record_change(e, container)
    e.emit(f"if ({entry}) {container.code}->remove({entry});")


def new(e: Emitter, class_: type) -> Value:
    """Emit the creation of an empty set or dict of this class, and return it."""
    e.headers.add("runtime/dict.h")
    site = e.sites.at((e.where, class_), partial(ScratchDictImpl, class_, e.where))
    e.access(Use.CREATE, site)
    return e.attempt(types.Custom(site), "make", "thread", fails=Stop.SCRATCH_FULL)


def expect(e: Emitter, container: Value, keys: Value) -> None:
    """Tell a new set or dict how many keys an iterable is going to offer it, if that is known."""
    if count := iteration.size_hint(keys):
        e.emit(f"{container.code}->expected = {count};")


def empty(e: Emitter, container: Container) -> Value:
    """Emit the creation of an empty set or dict that is stored as this container."""
    if container.factory:
        return _defaultdict(e, static(container.factory))
    return new(e, container.class_)


@overload(basics.put, Passing.RAW)
def put(e: Emitter, container: Value, key: Value, item: Value = NONE, /) -> None:
    """Add an entry, even to a frozenset, since that is how one is built."""
    type_impls.as_(ScratchDictImpl, container).put(e, container, key, item)


@overload(basics.mark_order_unknown, Passing.RAW)
def mark_order_unknown(e: Emitter, container: Value, /) -> None:
    """Mark a set as one whose order in CPython cannot be reproduced."""
    e.emit(f"{container.code}->shuffled = true;")


@overload(basics.empty_like, Passing.RAW)
def _empty_like(e: Emitter, container: Value, /) -> Value:
    if (class_ := type_impls.class_of(container)) is defaultdict:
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
    """Compile a constructor. `fill` is the prelude function that adds its argument's items."""
    if more and class_ in SETS:
        raise Unsupported(f"{class_.__name__}() with keywords")
    result = new(e, class_)
    if given is not None:
        expect(e, result, given)
        e.call(static(fill), result, given)
    if more:
        e.call(static(fill), result, e.call(static(dict), **more))
    return result


@overload(defaultdict, Passing.RAW)
def _defaultdict(e: Emitter, factory: Value, given: Value | None = None, /, **more: Value) -> Value:
    """Compile `defaultdict()`. Each factory gets an allocation site of its own."""
    if factory.kind != "static":
        raise Unsupported(f"a defaultdict whose factory is {factory.type}")
    where, e.where = e.where, (e.where, getattr(factory.obj, "definition", factory.obj))
    result = _construct(defaultdict, dicts.update, e, given, **more)
    site = type_impls.as_(ScratchDictImpl, result)
    site.factory, e.where = factory, where
    if isinstance(factory.obj, Function) and (stamp := factory.obj.closure_stamp()):
        site.closure = e, stamp
        e.emit(f"{result.code}->stamp = {stamp};")
    return result


overload_each({class_: partial(_construct, class_, sets.update) for class_ in SETS}, Passing.RAW)
overload(Counter, Passing.RAW)(partial(_construct, Counter, counters.update))
