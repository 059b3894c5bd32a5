"""Lists, and tuples whose length is known only at run time.

A list that a function builds lies in scratch space, and variables share it as Python's do. Any
other is a `types.Sequence`: a view that cannot change. recipes/ has the methods of both.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable
from functools import partial
from types import BuiltinFunctionType, FunctionType
from typing import ClassVar

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Emitter, Label, LazyIterable, Pull
from gpmr.compiler.core.registry import (
    Handler,
    Passing,
    overload,
)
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
from gpmr.compiler.ops import arrays, cells, comparisons, indexing, iteration
from gpmr.compiler.prelude import sequences
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop

_FALSE = boolean(False)


class LazyList(LazyIterable):
    """A list whose items are found only as a loop needs them, so finding them must never raise."""

    python_class = list

    def materialize(self, emitter: Emitter) -> Value:
        return collect(emitter, static(self))


class ListLiteral(iteration.SequenceLiteral, LazyList):
    def materialize(self, emitter: Emitter) -> Value:
        made = new(emitter)
        for item in self.items.parts:
            append(emitter, made, item)
        return made


def new(e: Emitter, purpose: Hashable = "") -> Value:
    e.headers.add("runtime/list.h")
    site = e.sites.at((e.where, list, purpose), ScratchListImpl)
    e.access(Use.CREATE, site)
    return e.attempt(types.Custom(site), "make", "run", fails=Stop.SCRATCH_FULL)


def collect(e: Emitter, iterable: Value, purpose: str = "") -> Value:
    made = new(e, purpose)
    iteration.each(e, iterable, partial(append, e, made))
    e.carry_on()
    return made


def append(e: Emitter, whole: Value, item: Value, /) -> None:
    _put(e, whole, item, "append")


def view(e: Emitter, whole: Value, kind: str = "list") -> Value:
    """Its cells as they are now."""
    e.access(Use.READ, site := type_impls.as_(ScratchListImpl, whole))
    return e.compute(cells.Cells(kind, site.element), f"{whole.code}->cells({site.size})")


def held(e: Emitter, item: Value) -> Value:
    """As a container can hold it."""

    def check(type_: types.Type) -> None:
        for inner in types.parts_of(type_):
            check(inner)
        obj = type_.obj if isinstance(type_, types.Static) else None
        if obj and not (
            isinstance(obj, type | FunctionType | BuiltinFunctionType)
            or type_impls.is_compiled_in(obj)
        ):
            raise Unsupported(f"{obj} in a list, set or dict")

    item = e.materialize(item)
    check(item.type)
    return item


def _changing(e: Emitter, whole: Value) -> ScratchListImpl:
    e.access(Use.WRITE, site := type_impls.as_(ScratchListImpl, whole))
    if site.given:
        e.require(f"!{whole.code}->given", "a list is changed after it was given in a pair")
    return site


def _put(e: Emitter, whole: Value, item: Value, function: str, *more: str) -> None:
    item, site = held(e, item), _changing(e, whole)
    site.element, cell = e.sites.widened(site.element, item.type), e.variable("u64")
    arguments = ", ".join([f"*{whole.code}", str(site.size), *more, cell])
    e.require(f"{function}(run, {arguments})", Stop.SCRATCH_FULL)
    cells.store(e, site.element, cell, item)


def _insert(e: Emitter, whole: Value, index: Value, item: Value, /) -> None:
    _put(e, whole, item, "insert", e.dispatch(lambda i: Value(types.INT, as_int(i)), index).code)


def _resolved(e: Emitter, whole: Value, index: Value) -> str:
    return indexing.resolved(e, as_int(index), f"{whole.code}->length")


def _pop(e: Emitter, whole: Value, index: Value | None = None, /) -> Value:
    site, at = _changing(e, whole), _resolved(e, whole, index or integer(-1))
    item = cells.load(e, site.element, f"{whole.code}->at({at}, {site.size})")
    e.emit(f"erase(*{whole.code}, {site.size}, {at});")
    return item


def pop_first(e: Emitter, whole: Value) -> Value:
    return _pop(e, whole, integer(0))


def _clear(e: Emitter, whole: Value, /) -> None:
    _changing(e, whole)
    e.emit(f"{whole.code}->length = 0;")


def sort(e: Emitter, whole: Value, /, *, key: Value = NONE, reverse: Value = _FALSE) -> None:
    """Any stable sort gives CPython's order, provided that no key holds a NaN."""
    if sys.version_info < (3, 12):  # which takes only an integer
        e.dispatch(lambda flag: Value(types.INT, as_int(flag)), reverse)
    site, backwards = _changing(e, whole), comparisons.truth(e, reverse)
    keys = items = view(e, whole)
    if key.kind != "None":  # as in CPython, the key function finds the list empty
        whole_list = e.variable("List", f"*{whole.code}")
        e.emit(f"*{whole.code} = {{}};")
        with e.handling([]):
            keys = view(e, collect(e, static(iteration.Mapped(key, (items,))), "keys"))
        e.require(f"!{whole.code}->data", "a list is changed while it is sorted")
        e.emit(f"*{whole.code} = {whole_list};")
    _refuse_nans(e, keys)
    sorter, done = e.variable("Sorter"), e.label()
    e.require(f"{sorter}.start(run, {items.code}.length)", Stop.SCRATCH_FULL)

    def compare() -> None:
        e.jump(done, f"!{sorter}.asks()")
        assert isinstance(keys.type, types.Sequence)
        ends = (f"{backwards} ? {sorter}.{a} : {sorter}.{b}" for a, b in _SIDES)
        a, b = (
            cells.load(e, keys.type.element, f"{keys.code}.at({sorter}.from[{n}])") for n in ends
        )
        e.emit(f"{sorter}.answer({comparisons.truth(e, comparisons.compare(e, '<', a, b))});")

    with e.handling([]):  # CPython would leave the list partly sorted
        e.loop(compare)
    e.land(done)
    e.carry_on()
    e.emit(f"{sorter}.apply(*{whole.code}, {site.size});")


_SIDES = ("left", "right"), ("right", "left")


def _refuse_nans(e: Emitter, value: Value, above: tuple[types.Type, ...] = ()) -> None:
    def plain(part: Value) -> None:
        class_ = type_impls.class_of(part)
        if part.kind == "float":
            e.require(f"!is_nan({part.code})", "NaN is sorted")
        elif class_ in (set, frozenset) or part.type in above:
            raise Unsupported(f"sorting by {part.type}")
        elif part.kind == "tuple":
            for item in part.parts:
                _refuse_nans(e, item, above)
        elif class_ in (list, tuple):
            iteration.each(e, part, lambda item: _refuse_nans(e, item, (*above, part.type)))

    e.dispatch(plain, value)


def _thaw(e: Emitter, whole: Value, /, *rest: Value, **named: Value) -> None:
    if type_impls.class_of(whole) is not list:
        raise Unsupported("changing a tuple")
    if whole.type in e.sites.thawed:
        raise Unsupported(
            "changing a list that the function did not make", advice="copy it first with list()"
        )
    e.sites.thawed[whole.type], e.sites.changed = collect, True
    e.hand_back("a list is changed")


class SequenceImpl(TypeImpl):
    """What all lists and tuples do."""

    raw_methods: ClassVar[dict[str, Handler]] = from_prelude(sequences, "count", "index")

    def binary(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        whole, other = (b, a) if a.kind in INTEGERS else (a, b)
        class_ = type_impls.class_of(whole)
        if symbol == "*" and other.kind in INTEGERS and not other.dtype:
            if whole.kind == "tuple" and other.const is not None and other.const <= 32:
                return tuple_of(whole.parts * other.const)
            made = e.call(static(sequences.repeated), whole, other)
        elif (
            symbol == "+"
            and type_impls.class_of(a) is type_impls.class_of(b)
            and not a.kind == b.kind == "tuple"
        ):
            made = e.call(static(sequences.joined), a, b)
        else:
            return None
        return made if class_ is list else view(e, made, "tuple")

    def compare(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        if type_impls.class_of(a) is not type_impls.class_of(b) or a.kind == b.kind == "tuple":
            return None
        if symbol not in ("==", "!="):
            return e.call(static(sequences.in_order), static(comparisons.ORDERS[symbol]), a, b)
        same = e.call(static(sequences.same_items), a, b)
        return same if symbol == "==" else comparisons.negation(same.code)


class _ListViews(SequenceImpl):
    raw_methods: ClassVar[dict[str, Handler]] = {
        **SequenceImpl.raw_methods,
        **dict.fromkeys("append clear extend insert pop remove reverse sort".split(), _thaw),
        "copy": lambda e, whole, /: e.fresh(whole),
    }

    def assign(self, e: Emitter, value: Value, index: Value, item: Value) -> None:
        _thaw(e, value)

    def delete(self, e: Emitter, value: Value, index: Value) -> None:
        _thaw(e, value)

    def in_place(self, e: Emitter, symbol: str, value: Value, operand: Value) -> Value | None:
        if symbol != "+":
            raise Unsupported(f"`{symbol}=` on a list", advice=f"write x = x {symbol} y")
        e.call_method(value, "extend", operand)
        return value


class ScratchListImpl(_ListViews):
    """The lists of one site."""

    cpp, words, python_class = "List*", 1, list
    methods: ClassVar[dict[str, Handler]] = {"pop": _pop}
    raw_methods: ClassVar[dict[str, Handler]] = {
        **SequenceImpl.raw_methods,
        **{"append": append, "clear": _clear, "copy": collect, "insert": _insert, "sort": sort},
        **from_prelude(sequences, "extend", "remove", "reverse"),
    }

    def __init__(self) -> None:
        self.element: types.Type = types.NEVER
        self.given = False

    def __str__(self) -> str:
        return "list"

    @property
    def size(self) -> int:
        return cells.size(self.element)

    def truth(self, e: Emitter, value: Value) -> str:
        e.access(Use.READ, self)
        return e.variable("bool", f"{value.code}->length != 0")

    def length(self, e: Emitter, value: Value) -> Value:
        e.access(Use.READ, self)
        return e.compute(types.INT, f"{value.code}->length")

    def item(self, e: Emitter, value: Value, index: Value) -> Value:
        e.access(Use.READ, self)
        at = _resolved(e, value, index)
        return cells.load(e, self.element, f"{value.code}->at({at}, {self.size})")

    def part(self, e: Emitter, value: Value, start: Value, stop: Value, step: Value) -> Value:
        whole, bounds = view(e, value), ", ".join(arrays.slice_arguments(e, start, stop, step))
        return collect(e, e.compute(whole.type, f"slice({whole.code}, {bounds})"))

    def assign(self, e: Emitter, value: Value, index: Value, item: Value) -> None:
        item = held(e, item)
        at = e.dispatch(lambda i: Value(types.INT, _resolved(e, value, i)), index)
        self.element = e.sites.widened(_changing(e, value).element, item.type)
        cells.store(e, self.element, f"{value.code}->at({at.code}, {self.size})", item)

    def delete(self, e: Emitter, value: Value, index: Value) -> None:
        e.dispatch(partial(_pop, e, value), index)

    def start(self, e: Emitter, value: Value) -> Pull:
        index = e.variable("i64", "-1")

        def pull(done: Label) -> Value:
            e.access(Use.READ, self)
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
    return view(e, collect(e, iterable), "tuple")


@overload(sorted, Passing.RAW)
def _sorted(e: Emitter, iterable: Value, /, *, key: Value = NONE, reverse: Value = _FALSE) -> Value:
    made = collect(e, iteration.unordered(e, iterable) if key.kind == "None" else iterable)
    sort(e, made, key=key, reverse=reverse)
    return made


type_impls.register("tuple", SequenceImpl())
type_impls.register("list", _ListViews())
