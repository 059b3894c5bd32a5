"""Compiles `collections.deque`, as a ring in scratch space. Only a function's own compile."""

from __future__ import annotations

from collections import deque
from functools import partial
from typing import Any, ClassVar

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Emitter, Label, Pull
from gpmr.compiler.core.registry import Handler, Passing, overload
from gpmr.compiler.core.type_impls import TypeImpl, from_prelude, in_python
from gpmr.compiler.core.values import NONE, Value, as_int, flag, misfit
from gpmr.compiler.lib.collections import lists
from gpmr.compiler.ops import cells, indexing, iteration
from gpmr.compiler.prelude import sequences
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop

IS_GPMR_PRELUDE = True


@overload(deque, Passing.RAW)
def _new(e: Emitter, iterable: Value | None = None, maxlen: Value = NONE) -> Value:
    def limit(given: Value) -> None:
        if given.dtype:  # CPython takes only an int here
            raise misfit("a deque's maxlen", given)
        if given.kind != "None":
            e.require(f"{as_int(given)} >= 0", "a deque's maxlen is negative", ValueError)
        e.emit(f"{made.code}->limit = {-1 if given.kind == 'None' else as_int(given)};")

    e.headers.add("runtime/deque.h")
    e.access(Use.CREATE, site := e.sites.at((e.where, deque), _DequeImpl))
    made = e.attempt(types.Custom(site), "make", "thread", fails=Stop.SCRATCH_FULL)
    e.dispatch(limit, maxlen)
    if iterable is not None:
        _extend(False, e, made, iterable)
    return made


def _site(e: Emitter, use: Use, value: Value) -> _DequeImpl:
    """Log a use of a deque, and return its site."""
    e.access(use, site := type_impls.as_(_DequeImpl, value))
    return site


def _push(is_left: bool, e: Emitter, value: Value, item: Value, /) -> None:
    item, site = lists.storable(e, item), _site(e, Use.WRITE, value)
    site.element, cell = e.sites.widened(site.element, item.type), e.variable("u64")
    call = f"push(thread, *{value.code}, {flag(is_left)}, {site.size}, {cell})"
    e.require(call, Stop.SCRATCH_FULL)
    cells.store(e, site.element, cell, item)


def _pop(is_left: bool, e: Emitter, value: Value, /) -> Value:
    site = _site(e, Use.WRITE, value)
    e.require(f"{value.code}->length", "an empty deque is popped", IndexError)
    cell = e.variable("u64", f"{value.code}->pop({flag(is_left)}, {site.size})")
    return cells.load(e, site.element, cell)


def _extend(is_left: bool, e: Emitter, value: Value, items: Value, /) -> None:
    if items.type == value.type:  # it may be the deque itself
        items = lists.collect(e, items)
    iteration.each(e, items, partial(_push, is_left, e, value))
    e.carry_on()


def _clear(e: Emitter, value: Value, /) -> None:
    _site(e, Use.WRITE, value)
    e.emit(f"{value.code}->length = 0, ++{value.code}->changes;")


def _copy(items: deque[Any]) -> deque[Any]:
    return deque(items, items.maxlen)


def _rotate(items: deque[Any], n: int = 1, /) -> None:
    steps = range(n, n + 1)[0] % max(len(items), 1)
    if 2 * steps > len(items):
        for _ in range(len(items) - steps):
            items.append(items.popleft())
    else:
        for _ in range(steps):
            items.appendleft(items.pop())
    if len(items) > 1:  # even a whole turn ends its iterators
        items.append(items.pop())


def _remove(items: deque[Any], wanted: Any, /) -> None:
    for at in range(items.index(wanted), len(items) - 1):
        items[at] = items[at + 1]
    items.pop()


def _reverse(items: deque[Any], /) -> None:
    before = list(items)
    items.clear()
    items.extendleft(before)


class _DequeImpl(TypeImpl):
    """The deques that are created at one allocation site."""

    cpp, words, python_class, logs_changes = "Deque*", 1, deque, True
    methods: ClassVar[dict[str, Handler]] = {
        "clear": _clear,
        "copy": in_python(_copy),
        "pop": partial(_pop, False),
        "popleft": partial(_pop, True),
        "reverse": in_python(_reverse),
        "rotate": in_python(_rotate),
    }
    raw_methods: ClassVar[dict[str, Handler]] = {
        "append": partial(_push, False),
        "appendleft": partial(_push, True),
        "extend": partial(_extend, False),
        "extendleft": partial(_extend, True),
        "remove": in_python(_remove),
        **from_prelude(sequences, "count", "index"),
    }

    def __init__(self) -> None:
        self.element: types.Type = types.NEVER
        """The union of the types of all the items that any of them has been seen to hold."""

    def __str__(self) -> str:
        return "deque"

    @property
    def size(self) -> int:
        """The size of one cell, in bytes."""
        return cells.size(self.element)

    def truth(self, e: Emitter, value: Value) -> str:
        return f"({self.length(e, value).code} != 0)"

    def length(self, e: Emitter, value: Value) -> Value:
        e.access(Use.READ, self)
        return e.compute(types.INT, f"{value.code}->length")

    def attribute(self, e: Emitter, value: Value, name: str) -> Value | None:
        if name != "maxlen":
            return None
        limit = e.compute(types.INT, f"{value.code}->limit")
        return e.either(f"{limit.code} < 0", lambda: NONE, lambda: limit)

    def item(self, e: Emitter, value: Value, index: Value) -> Value:
        at = indexing.resolved(e, as_int(index), self.length(e, value).code)
        return cells.load(e, self.element, f"{value.code}->at({at}, {self.size})")

    def assign(self, e: Emitter, value: Value, index: Value, item: Value) -> None:
        def store(place: Value) -> None:
            at = indexing.resolved(e, as_int(place), f"{value.code}->length")
            cells.store(e, self.element, f"{value.code}->at({at}, {self.size})", item)

        item = lists.storable(e, item)
        self.element = e.sites.widened(_site(e, Use.WRITE, value).element, item.type)
        e.dispatch(store, index)

    def in_place(self, e: Emitter, symbol: str, value: Value, operand: Value) -> Value | None:
        if symbol != "+":
            return None
        _extend(False, e, value, operand)
        return value

    def start(self, e: Emitter, value: Value) -> Pull:
        index, changes = e.variable("i64", "-1"), e.variable("i64", f"{value.code}->changes")

        def pull(done: Label) -> Value:
            e.access(Use.READ, self)
            e.require(f"{changes} == {value.code}->changes", "a deque changes in a loop over it")
            e.jump(done, f"++{index} >= {value.code}->length")
            return cells.load(e, self.element, f"{value.code}->at({index}, {self.size})")

        return pull
