"""Pairs and counts: what a compiled record gives, to a table or as rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

from gpmr.compiler.core.emitter import Emitter, LazyIterable, without_dtype
from gpmr.compiler.core.values import (
    NONE,
    NUMBERS,
    TEXTS,
    SourceLocation,
    Unsupported,
    Value,
    as_int,
    flag,
    integer,
    tuple_of,
)
from gpmr.compiler.job import dynamic_keys
from gpmr.compiler.job.folds import TableState
from gpmr.compiler.lib import fold_intrinsics
from gpmr.compiler.ops import arrays, iteration, write_rows
from gpmr.model import types
from gpmr.model.data import limits, rows
from gpmr.model.plan import Udf

COUNTER = types.Scalar("counter")
"""The shape of a counter's name, which is kept in the table like a key."""
_MOST_SHAPES = 64


class PairSink(ABC):
    def __init__(self, emitter: Emitter, udf: Udf) -> None:
        self.shapes: list[types.Type] = []
        """The type of each kind of key, without unions. A stored key holds its index here."""
        self.counts = self.gives_once = False
        self.own_key: Value | None = None
        """The key that a combiner must keep."""
        self._e = emitter
        self._udf = udf
        self._values: list[Value] = []
        self._keys: dict[types.Type, dynamic_keys.DynamicKey] = {}

    def returned(self, result: Value) -> None:
        """A function's result: a pair, None, or something that gives pairs."""

        def plain(value: Value) -> None:
            is_list = isinstance(value.type, types.Sequence) and value.type.kind == "list"
            if is_list or (isinstance(value.obj, LazyIterable) and not arrays.is_array(value)):
                iteration.each(self._e, value, self.pair)
            elif value.kind != "None":
                self.pair(value)

        self._e.dispatch(plain, result)

    def pair(self, given: Value) -> None:
        e = self._e

        def plain(pair: Value) -> None:
            if pair.type == types.FOREIGN:
                raise Unsupported("a pair that is not a plain tuple")
            if pair.kind != "tuple" or len(pair.parts) != 2:
                e.hand_back(f"{pair.type} is not a pair")
            key, value = pair.parts[0], NONE if self._udf.drops_values else pair.parts[1]
            if self.own_key is not None:
                same = f"{fold_intrinsics.key_order(e, key, self.own_key)} == 0"
                e.require(same, "a combiner gives another key")
                key = self.own_key
            if self._udf.plain is float:
                is_plain = f"!is_nan({value.code}) && bits_of({value.code}) != TOP_BIT"
                e.require(is_plain, "a value is NaN or -0.0")
            if sizes := _text_sizes(key):  # CPython then raises, so there is nothing to rehearse
                e.emit(f"if ({' + '.join(sizes)} > {limits.LONGEST_KEY}) return LINE_TOO_LONG;")
            self.gives_once = not self._values and not e.open_loops
            self._values.append(value)
            self._keys[key.type] = dynamic_keys.key(key)
            e.give(partial(self._write_pair, e.place, key, value))

        e.dispatch(plain, given)

    def count(self, e: Emitter, name: Value, n: Value | None = None) -> None:
        if name.kind != "str":
            raise Unsupported(f"a counter named by {name.type}")
        self.counts = True
        e.give(partial(self._write_count, name, as_int(n or integer(1))))

    @property
    def given_type(self) -> types.Type:
        """Of the values, once every yield has been seen."""
        return types.join(*(value.type for value in self._values)) if self._values else types.NONE

    @abstractmethod
    def _write_pair(self, place: SourceLocation, key: Value, value: Value) -> None: ...

    @abstractmethod
    def _write_count(self, name: Value, amount: str) -> None: ...

    def _specialise(
        self, todo: list[Value], done: list[Value], then: Callable[[list[Value]], None]
    ) -> None:
        """Calls `then` for each way in which the unions among the values can turn out."""

        def carry_on(value: Value) -> None:
            self._specialise(todo[1:], [*done, value], then)

        def plain(value: Value) -> None:
            if value.kind == "tuple":
                self._specialise(list(value.parts), [], lambda items: carry_on(tuple_of(items)))
            elif value.kind in ("None", *NUMBERS, *TEXTS, *types.TIMES):
                carry_on(without_dtype(value))
            else:
                raise Unsupported(f"{value.type} in a key")

        if todo:
            self._e.dispatch(plain, todo[0])
        else:
            then(done)

    def _mixed_shape(self, key: dynamic_keys.DynamicKey) -> str:
        """Mixed keys share the shapes that the others leave."""
        others = [other.combinations for other in self._keys.values() if not other.is_mixed]
        spare = _MOST_SHAPES - self.counts - sum(others)
        most = max(1, spare // (len(self._keys) - len(others)))
        return key.shape(self._e, self._number_of, most)

    def _number_of(self, shape: types.Type) -> int:
        if shape not in self.shapes:
            if len(self.shapes) == _MOST_SHAPES:
                raise Unsupported(f"keys of more than {_MOST_SHAPES} different types")
            self.shapes.append(shape)
        return self.shapes.index(shape)


class TableSink(PairSink):
    """Each pair is folded into the table."""

    state: TableState

    def settle(self, *, rehearses: bool) -> None:
        assert self._udf.reducer is not None
        self.state = TableState(
            self._udf.reducer, self.given_type, counters=self.counts, rehearses=rehearses
        )

    def _write_pair(self, place: SourceLocation, key: Value, value: Value) -> None:
        self._e.place = place
        state = self.state.lift(self._e, value)
        if (whole := dynamic_keys.key(key)).is_mixed:
            self._fold(True, state, self._mixed_shape(whole), whole.fields(self._e, _fields))
        else:
            self._specialise([key], [], lambda done: self._give(True, state, done[0].type, done[0]))

    def _write_count(self, name: Value, amount: str) -> None:
        self._give(False, self.state.lift_count(self._e, amount), COUNTER, name)

    def _give(self, is_pair: bool, state: str, shape: types.Type, key: Value) -> None:
        self._fold(is_pair, state, str(self._number_of(shape)), _fields(key) or ["0ULL"])

    def _fold(self, is_pair: bool, state: str, shape: str, fields: list[str]) -> None:
        arguments = [state, shape, *fields]
        call = f"give<{flag(is_pair)}>(run, sink, {', '.join(arguments)})"
        self._e.emit(f"if (!{call}) return TABLE_FULL;")


class RowSink(PairSink):
    """Each pair is written out. A launch of its own writes the counts, as pairs of str and int."""

    @property
    def value_type(self) -> types.Type:
        return write_rows.stored_type(self.given_type)

    @property
    def constant(self) -> int | None:
        """The int that every value is, as in `yield word, 1`. It is then not written."""
        found = {value.const if value.type == types.INT else None for value in self._values}
        return found.pop() if len(found) == 1 else None

    def _write_pair(self, place: SourceLocation, key: Value, value: Value) -> None:
        self._e.place = place
        stored = (self.value_type, value) if self.constant is None else (types.NONE, NONE)

        def give(done: list[Value]) -> None:
            self._give(False, self._number_of(done[0].type), done[0], *stored)

        if (whole := dynamic_keys.key(key)).is_mixed:
            self._give(False, self._mixed_shape(whole), key, *stored)
        else:
            self._specialise([key], [], give)

    def _write_count(self, name: Value, amount: str) -> None:
        self._give(True, 0, name, types.INT, Value(types.INT, amount))

    def _give(
        self, is_count: bool, shape: int | str, key: Value, type_: types.Type, value: Value
    ) -> None:
        e = self._e
        keys = e.variable("Writer", f"sink.key({dynamic_keys.key(key).width(e)})")
        values = e.variable("Writer", f"sink.value({rows.width(type_)})")
        wanted = f"sink.wants({flag(is_count)})"
        e.emit(f"if (!{wanted}) {keys}.row = {values}.row = nullptr;")
        dynamic_keys.key(key).write(e, keys)
        write_rows.write(e, values, "0", type_, value)
        e.emit(f"if ({wanted}) sink.give({shape}, {keys}, {values});")


def _text_sizes(key: Value) -> list[str]:
    if key.tests:
        members = zip(key.tests, map(_text_sizes, key.parts), strict=True)
        return [f"({test} ? {size} : 0)" for test, sizes in members for size in sizes]
    if key.kind in TEXTS:
        return [f"(i64){key.code}.size"]
    return [size for item in key.parts for size in _text_sizes(item)]


def _fields(key: Value) -> list[str]:
    if key.kind in TEXTS:
        return [key.code]
    if key.kind in NUMBERS:
        return [f"key_word({key.code if key.kind == 'float' else as_int(key)})"]
    if key.kind in types.TIMES:
        return [f"key_word((i64){word})" for word in write_rows.words_of(key)]
    return [field for item in key.parts for field in _fields(item)]
