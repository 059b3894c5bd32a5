"""Pairs and counts: what a compiled record gives."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from gpmr.compiler import iteration
from gpmr.compiler.emitter import Emitter, without_dtype
from gpmr.compiler.folds import State
from gpmr.compiler.values import (
    NUMBERS,
    TEXTS,
    Place,
    Unsupported,
    Value,
    as_int,
    integer,
    tuple_of,
)
from gpmr.model import types
from gpmr.model.folds import Reducer

COUNTER = types.Scalar("counter")
"""The shape of a counter's name, which is kept in the table like a key."""
_MOST_SHAPES = 64


class Effects:
    def __init__(self, emitter: Emitter) -> None:
        self.shapes: list[types.Type] = []
        """The type of each kind of key, without unions. A key in the table holds its index here."""
        self._e = emitter
        self._values: list[types.Type] = []
        self._counts = False
        self._state: State | None = None

    def returned(self, result: Value) -> None:
        """A mapper's result: a pair, None, or something that gives pairs."""

        def plain(value: Value) -> None:
            is_list = isinstance(value.type, types.Sequence) and value.type.kind == "list"
            if is_list or isinstance(value.thing, iteration.Stream):
                iteration.each(self._e, value, self.pair)
            elif value.kind != "None":
                self.pair(value)

        self._e.dispatch(plain, result)

    def pair(self, given: Value) -> None:
        def plain(pair: Value) -> None:
            if pair.type == types.FOREIGN:
                raise Unsupported("a pair that is not a plain tuple")
            if pair.kind != "tuple" or len(pair.parts) != 2:
                self._e.hand_back(f"{pair.type} is not a pair")
            self._values.append(pair.parts[1].type)
            self._e.give(partial(self._write_pair, self._e.place, *pair.parts))

        self._e.dispatch(plain, given)

    def count(self, e: Emitter, name: Value, n: Value | None = None) -> None:
        if name.kind != "str":
            raise Unsupported(f"a counter named by {name.type}")
        self._counts = True
        e.give(partial(self._write_count, name, as_int(n or integer(1))))

    def settle(self, reducer: Reducer, *, rehearses: bool) -> State:
        """Lays out the state, once every yield has been seen."""
        value = types.join(*self._values) if self._values else types.NONE
        self._state = State(reducer, value, counters=self._counts, rehearses=rehearses)
        return self._state

    def _write_pair(self, place: Place, key: Value, value: Value) -> None:
        assert self._state is not None
        self._e.place = place
        state = self._state.lift(self._e, value)
        self._specialise([key], [], lambda done: self._give(True, state, done[0].type, done[0]))

    def _write_count(self, name: Value, amount: str) -> None:
        assert self._state is not None
        self._give(False, self._state.lift_count(self._e, amount), COUNTER, name)

    def _specialise(
        self, todo: list[Value], done: list[Value], then: Callable[[list[Value]], None]
    ) -> None:
        """Calls `then` for each way in which the unions among the values can turn out."""

        def carry_on(value: Value) -> None:
            self._specialise(todo[1:], [*done, value], then)

        def plain(value: Value) -> None:
            if value.kind == "tuple":
                self._specialise(list(value.parts), [], lambda items: carry_on(tuple_of(items)))
            elif value.kind in ("None", *NUMBERS, *TEXTS):
                carry_on(without_dtype(value))
            else:
                raise Unsupported(f"{value.type} in a key")

        if todo:
            self._e.dispatch(plain, todo[0])
        else:
            then(done)

    def _give(self, is_pair: bool, state: str, shape: types.Type, key: Value) -> None:
        if shape not in self.shapes:
            if len(self.shapes) == _MOST_SHAPES:
                raise Unsupported(f"keys of more than {_MOST_SHAPES} different types")
            self.shapes.append(shape)
        arguments = [state, str(self.shapes.index(shape)), *(_fields(key) or ["0ULL"])]
        call = f"give<{str(is_pair).lower()}>(run, sink, {', '.join(arguments)})"
        self._e.emit(f"if (!{call}) return TABLE_FULL;")


def _fields(key: Value) -> list[str]:
    if key.kind in TEXTS:
        return [key.code]
    if key.kind in NUMBERS:
        return [f"key_word({key.code if key.kind == 'float' else as_int(key)})"]
    return [field for item in key.parts for field in _fields(item)]
