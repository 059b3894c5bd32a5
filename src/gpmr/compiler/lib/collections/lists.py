"""Compiles lists, and tuples whose length is known only at run time.

A list that a function builds is a C++ `List*` into scratch space, so variables share it as Python's
do. Any other list is a `types.Sequence`: a read-only view, such as the result of `split()`. If the
function changes a view, it is translated again with every new view of that type copied to a list.
`prelude/sequences.py` has the methods that both share.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType
from typing import ClassVar

from gpmr.compiler.core import stored_impl, type_impls
from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.cpp_writer import holds_pointers
from gpmr.compiler.core.emitter import Emitter, Label, LazyIterable, Pull
from gpmr.compiler.core.registry import Handler, Passing, overload
from gpmr.compiler.core.type_impls import TypeImpl, from_prelude
from gpmr.compiler.core.values import (
    INTEGERS,
    NONE,
    Unsupported,
    Value,
    as_int,
    boolean,
    integer,
    static,
    tuple_of,
)
from gpmr.compiler.lib.collections.scratch import ScratchImpl, refused_change
from gpmr.compiler.ops import arrays, cells, comparisons, indexing, iteration
from gpmr.compiler.prelude import sequences
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop

_FALSE = boolean(False)
_SPLITS = {
    types.Sequence("list", text): types.Sequence("tuple", text) for text in (types.STR, types.BYTES)
}


class LazyList(LazyIterable):
    """A list whose items are computed only as a loop needs them, so that must never raise."""

    python_class = list

    def materialize(self, emitter: Emitter) -> Value:
        return collect(emitter, static(self))

    def length(self, e: Emitter) -> Value:
        count = e.variable("i64", "0")
        self.each(e, lambda _: e.emit(f"++{count};"))
        e.carry_on()
        return Value(types.INT, count)


class ListLiteral(iteration.SequenceLiteral, LazyList):
    """A list such as `[a, b]`, which is built in scratch space only if it is stored."""

    def materialize(self, emitter: Emitter) -> Value:
        result = new(emitter)
        for item in self.items.parts:
            append(emitter, result, item)
        return result

    def length(self, e: Emitter) -> Value:
        return integer(len(self.items.parts))


def new(e: Emitter, purpose: Hashable = "") -> Value:
    """Emit the creation of an empty list. `purpose` tells apart the sites in one expression."""
    e.headers.add("runtime/list.h")
    site = e.sites.at((e.where, list, purpose), ScratchListImpl)
    e.access(Use.CREATE, site)
    return e.attempt(types.Custom(site), "make", "thread", fails=Stop.SCRATCH_FULL)


def collect(e: Emitter, iterable: Value, purpose: str = "") -> Value:
    """Emit the creation of a list of an iterable's items, and return it."""
    result = new(e, purpose)
    if count := iteration.size_hint(iterable):
        size = type_impls.as_(ScratchListImpl, result).size
        e.require(f"expect(thread, *{result.code}, {size}, {count})", Stop.SCRATCH_FULL)
    iteration.each(e, iterable, partial(append, e, result))
    e.carry_on()
    return result


def append(e: Emitter, list_: Value, item: Value, /) -> None:
    """Compile `list.append()` on a list in scratch space."""
    _add_item(e, list_, item, "append")


def view(e: Emitter, list_: Value, kind: str = "list") -> Value:
    """Return a read-only list or tuple of a list's present cells, without copying them."""
    e.access(Use.READ, site := type_impls.as_(ScratchListImpl, list_))
    return e.compute(cells.Cells(kind, site.element), f"{list_.code}->cells({site.size})")


def storable(e: Emitter, item: Value) -> Value:
    """Return a value in a form that a list, set or dict can hold, or refuse it."""

    def check(type_: types.Type) -> None:
        for inner in types.parts_of(type_):
            check(inner)
        obj = type_.obj if isinstance(type_, types.Static) else None
        if obj and not (
            isinstance(obj, type | FunctionType | BuiltinFunctionType | MethodDescriptorType)
            or type_impls.is_compiled_in(obj)
        ):
            raise Unsupported(f"{obj} in a list, set or dict")

    item = e.materialize(item)
    check(item.type)
    return item


def _record_change(e: Emitter, list_: Value) -> ScratchListImpl:
    """Record a change to a list, and return its site."""
    (site := type_impls.as_(ScratchListImpl, list_)).record_change(e, list_)
    return site


def _add_item(e: Emitter, list_: Value, item: Value, function: str, *more: str) -> None:
    """Widen a list's item type, make a cell with a C++ `function`, and store the item there."""
    item, site = storable(e, item), _record_change(e, list_)
    site.element, cell = e.sites.widened(site.element, item.type), e.variable("u64")
    arguments = ", ".join([f"*{list_.code}", str(site.size), *more, cell])
    e.require(f"{function}(thread, {arguments})", Stop.SCRATCH_FULL)
    cells.store(e, site.element, cell, item)


def _insert(e: Emitter, list_: Value, index: Value, item: Value, /) -> None:
    _add_item(
        e, list_, item, "insert", e.dispatch(lambda i: Value(types.INT, as_int(i)), index).code
    )


def _resolve_index(e: Emitter, list_: Value, index: Value) -> str:
    """Return C++ for an index that is checked, and counted from the end if it is negative."""
    return indexing.resolved(e, as_int(index), f"{list_.code}->length")


def _pop(e: Emitter, list_: Value, index: Value | None = None, /) -> Value:
    site, at = _record_change(e, list_), _resolve_index(e, list_, index or integer(-1))
    item = cells.load(e, site.element, f"{list_.code}->at({at}, {site.size})")
    e.emit(f"erase(*{list_.code}, {site.size}, {at});")
    return item


def pop_first(e: Emitter, list_: Value) -> Value:
    """Emit the removal of a list's first item, and return that item."""
    return _pop(e, list_, integer(0))


def _clear(e: Emitter, list_: Value, /) -> None:
    _record_change(e, list_)
    e.emit(f"{list_.code}->length = 0;")


def sort(e: Emitter, list_: Value, /, *, key: Value = NONE, reverse: Value = _FALSE) -> None:
    """Compile `list.sort()`.

    Any stable sort gives CPython's order, provided that no key holds a NaN. The C++ `Sorter` asks
    for one comparison at a time, so the code for a comparison is emitted once.
    """
    if sys.version_info < (3, 12):  # there, `reverse` must be an integer
        e.dispatch(lambda flag: Value(types.INT, as_int(flag)), reverse)
    site, is_reversed = _record_change(e, list_), comparisons.truth(e, reverse)
    keys = items = view(e, list_)
    if key.kind != "None":  # as in CPython, the key function finds the list empty
        saved = e.variable("List", f"*{list_.code}")
        e.emit(f"*{list_.code} = {{}};")
        with e.handling([]):
            keys = view(e, collect(e, static(iteration.Mapped(key, (items,))), "keys"))
        e.require(f"!{list_.code}->data", "a list is changed while it is sorted")
        e.emit(f"*{list_.code} = {saved};")
    _refuse_nans(e, keys, e.variable("u64", "0"))
    sorter, done = e.variable("Sorter"), e.label()
    e.require(f"{sorter}.start(thread, {items.code}.length)", Stop.SCRATCH_FULL)

    def compare() -> None:
        e.jump(done, f"!{sorter}.asks()")
        assert isinstance(keys.type, types.Sequence)
        ends = (f"{is_reversed} ? {sorter}.{a} : {sorter}.{b}" for a, b in _SORT_OPERANDS)
        a, b = (
            cells.load(e, keys.type.element, f"{keys.code}.at({sorter}.from[{n}])") for n in ends
        )
        e.emit(f"{sorter}.answer({comparisons.truth(e, comparisons.compare(e, '<', a, b))});")

    with e.handling([]):  # CPython would leave the list partly sorted
        e.loop(compare)
    e.land(done)
    e.carry_on()
    e.emit(f"{sorter}.apply(*{list_.code}, {site.size});")


_SORT_OPERANDS = ("left", "right"), ("right", "left")


def _refuse_nans(
    e: Emitter, value: Value, seen: str, enclosing: tuple[types.Type, ...] = ()
) -> None:
    """Emit checks that hand the record back if a sort key holds a NaN, at any depth.

    Sets and recursive types, which have no total order, are refused. `seen` is as in
    `StoredImpl.require_order`.
    """

    def of_member(part: Value) -> None:
        class_ = type_impls.class_of(part)
        if part.kind == "float":
            e.require(f"!is_nan({part.code})", "NaN is sorted")
        elif impl := stored_impl.of(part.type):
            impl.require_order(e, part, seen)
        elif class_ in (set, frozenset) or part.type in enclosing:
            raise Unsupported(f"sorting by {part.type}")
        elif part.kind == "tuple":
            for item in part.parts:
                _refuse_nans(e, item, seen, enclosing)
        elif key := type_impls.first_answer((part,), lambda impl: impl.sort_key(e, part)):
            _refuse_nans(e, key, seen, (*enclosing, part.type))
        elif class_ in (list, tuple):
            iteration.each(
                e, part, lambda item: _refuse_nans(e, item, seen, (*enclosing, part.type))
            )

    e.dispatch(of_member, value)


def _change_view(e: Emitter, list_: Value, /, *rest: Value, **named: Value) -> None:
    """Handle a change to a read-only list, by asking for a translation that copies it first.

    If that was done already, this list is not one that the function has made, and is refused.
    """
    if type_impls.class_of(list_) is not list:
        raise Unsupported("changing a tuple")
    if list_.type in e.sites.thawed:
        raise refused_change("list")
    e.sites.thawed[list_.type], e.sites.changed = collect, True
    e.hand_back("a list is changed")


class SequenceImpl(TypeImpl):
    """The operations of all lists and tuples: `+`, `*`, comparisons, `count` and `index`."""

    raw_methods: ClassVar[dict[str, Handler]] = from_prelude(sequences, "count", "index")

    def binary(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        sequence, other = (b, a) if a.kind in INTEGERS else (a, b)
        class_ = type_impls.class_of(sequence)
        if symbol == "*" and other.kind in INTEGERS and not other.dtype:
            if sequence.kind == "tuple" and other.const is not None and other.const <= 32:
                return tuple_of(sequence.parts * other.const)
            result = e.call(static(sequences.repeated), sequence, other)
        elif (
            symbol == "+"
            and type_impls.class_of(a) is type_impls.class_of(b)
            and not a.kind == b.kind == "tuple"
        ):
            result = e.call(static(sequences.joined), a, b)
        else:
            return None
        return result if class_ is list else view(e, result, "tuple")

    def compare(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        if type_impls.class_of(a) is not type_impls.class_of(b) or a.kind == b.kind == "tuple":
            return None
        if symbol not in ("==", "!="):
            return e.call(static(sequences.in_order), static(comparisons.ORDERS[symbol]), a, b)
        same = e.call(static(sequences.same_items), a, b)
        return same if symbol == "==" else comparisons.negation(same.code)


class _ListViewImpl(SequenceImpl):
    """A read-only list. Every change to it goes to `_change_view`."""

    raw_methods: ClassVar[dict[str, Handler]] = {
        **SequenceImpl.raw_methods,
        **dict.fromkeys("append clear extend insert pop remove reverse sort".split(), _change_view),
        "copy": lambda e, list_, /: e.fresh(list_),
    }

    def assign(self, e: Emitter, value: Value, index: Value, item: Value) -> None:
        _change_view(e, value)

    def delete(self, e: Emitter, value: Value, index: Value) -> None:
        _change_view(e, value)

    def in_place(self, e: Emitter, symbol: str, value: Value, operand: Value) -> Value | None:
        if symbol != "+":
            raise Unsupported(f"`{symbol}=` on a list", advice=f"write x = x {symbol} y")
        e.call_method(value, "extend", operand)
        return value


class ScratchListImpl(_ListViewImpl, ScratchImpl):
    """The lists that are created at one allocation site."""

    cpp, python_class = "List*", list
    methods: ClassVar[dict[str, Handler]] = {"pop": _pop}
    raw_methods: ClassVar[dict[str, Handler]] = {
        **SequenceImpl.raw_methods,
        **{"append": append, "clear": _clear, "copy": collect, "insert": _insert, "sort": sort},
        **from_prelude(sequences, "extend", "remove", "reverse"),
    }

    def __init__(self) -> None:
        self.element: types.Type = types.NEVER
        """The union of the types of all the items that any of them has been seen to hold."""

    def __str__(self) -> str:
        return "list"

    @property
    def size(self) -> int:
        """The size of one cell, in bytes."""
        return cells.size(self.element)

    def truth(self, e: Emitter, value: Value) -> str:
        e.access(Use.READ, self)
        return e.variable("bool", f"{value.code}->length != 0")

    def length(self, e: Emitter, value: Value) -> Value:
        e.access(Use.READ, self)
        return e.compute(types.INT, f"{value.code}->length")

    def size_hint(self, value: Value) -> str:
        return f"{value.code}->length"

    def item(self, e: Emitter, value: Value, index: Value) -> Value:
        e.access(Use.READ, self)
        at = _resolve_index(e, value, index)
        return cells.load(e, self.element, f"{value.code}->at({at}, {self.size})")

    def part(self, e: Emitter, value: Value, start: Value, stop: Value, step: Value) -> Value:
        list_, bounds = view(e, value), ", ".join(arrays.slice_arguments(e, start, stop, step))
        return collect(e, e.compute(list_.type, f"slice({list_.code}, {bounds})"))

    def assign(self, e: Emitter, value: Value, index: Value, item: Value) -> None:
        item = storable(e, item)
        at = e.dispatch(lambda i: Value(types.INT, _resolve_index(e, value, i)), index)
        self.record_change(e, value, is_plain=not holds_pointers(item.type))
        self.element = e.sites.widened(self.element, item.type)
        cells.store(e, self.element, f"{value.code}->at({at.code}, {self.size})", item)

    def delete(self, e: Emitter, value: Value, index: Value) -> None:
        e.dispatch(partial(_pop, e, value), index)

    def start(self, e: Emitter, value: Value) -> Pull:
        index, first_length = e.variable("i64", "-1"), e.variable("int", f"{value.code}->length")

        def pull(done: Label) -> Value:
            e.access(Use.READ, self)
            done.rounds = first_length
            e.jump(done, f"++{index} >= {value.code}->length")
            return cells.load(e, self.element, f"{value.code}->at({index}, {self.size})")

        return pull


@overload(list, Passing.RAW)
def _list(e: Emitter, iterable: Value | None = None, /) -> Value:
    if iterable is None:
        return new(e)
    if isinstance(iterable.type, types.Sequence) and iterable.type.kind == "list":
        return e.fresh(iterable)
    return collect(e, iterable)


@overload(tuple, Passing.RAW)
def _tuple(e: Emitter, iterable: Value | None = None, /) -> Value:
    if (items := iteration.written(iterable) if iterable else ()) is not None:
        return tuple_of(items)
    assert iterable is not None
    if iterable.type in _SPLITS:  # which never changes
        return Value(_SPLITS[iterable.type], iterable.code)
    return view(e, collect(e, iterable), "tuple")


@overload(sorted, Passing.RAW)
def _sorted(e: Emitter, iterable: Value, /, *, key: Value = NONE, reverse: Value = _FALSE) -> Value:
    result = collect(e, iteration.unordered(e, iterable) if key.kind == "None" else iterable)
    sort(e, result, key=key, reverse=reverse)
    return result


type_impls.register("tuple", SequenceImpl())
type_impls.register("list", _ListViewImpl())
