"""Compiles what a function emits: its pairs, and its calls of `gpmr.counter()`.

A `TableSink` folds them into a hash table, and a `RowSink` writes them out as rows. The layout of
either depends on the types of all the pairs, so each yield only reserves its place in the code,
which is filled in when the emitter finishes.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

from gpmr.compiler.core import stored_impl
from gpmr.compiler.core.emitter import Emitter, LazyIterable
from gpmr.compiler.core.values import (
    NONE,
    NUMBERS,
    TEXTS,
    SourceLocation,
    Unsupported,
    Value,
    as_int,
    as_key,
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
"""The shape of a counter's name, which the table stores as one more type of key."""
_MAX_SHAPES = 64  # kernels record the shapes that they meet as the bits of one word


class PairSink(ABC):
    """Collects the pairs and counts of one translation, and numbers the shapes of their keys."""

    def __init__(self, emitter: Emitter, udf: Udf) -> None:
        self.shapes: list[types.Type] = []
        """The type of each variety of key, without unions. A stored key holds its index here."""
        self.counts = self.emits_once = False
        self.own_key: Value | None = None
        """For a combiner, the key that it was called with, which each of its pairs must keep."""
        self._e = emitter
        self._udf = udf
        self._values: list[Value] = []
        self._keys: dict[types.Type, dynamic_keys.DynamicKey] = {}

    def returned(self, result: Value) -> None:
        """Emit a function's return value: a pair, None, or a list or iterator of pairs."""

        def of_member(value: Value) -> None:
            is_list = isinstance(value.type, types.Sequence) and value.type.kind == "list"
            if is_list or (isinstance(value.obj, LazyIterable) and not arrays.is_array(value)):
                iteration.each(self._e, value, self.pair)
            elif value.kind != "None":
                self.pair(value)

        self._e.dispatch(of_member, result)

    def pair(self, result: Value) -> None:
        """Emit one (key, value) pair, handing the record back if it is anything else."""
        e = self._e

        def of_member(pair: Value) -> None:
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
            # CPython raises for too long a key, so this check calls for no dry run.
            if sizes := _text_sizes(key):
                e.emit(f"if ({' + '.join(sizes)} > {limits.LONGEST_KEY}) return LINE_TOO_LONG;")
            self.emits_once = not self._values and not e.open_loops
            self._values.append(value)
            self._keys[key.type] = dynamic_keys.key(key)
            e.defer_output(partial(self._write_pair, e.place, key, value))

        e.dispatch(of_member, result)

    def count(self, e: Emitter, name: Value, n: Value | None = None) -> None:
        """Compile `gpmr.counter(name, n)`."""
        if name.kind != "str":
            raise Unsupported(f"a counter named by {name.type}")
        self.counts = True
        e.defer_output(partial(self._write_count, name, as_int(n or integer(1))))

    @property
    def joined_value_type(self) -> types.Type:
        """The type that covers all emitted values. It is final once every yield has been seen."""
        return types.join(*(value.type for value in self._values)) if self._values else types.NONE

    @abstractmethod
    def _write_pair(self, place: SourceLocation, key: Value, value: Value) -> None:
        """Write the code for one pair, now that the types of all pairs are known."""

    @abstractmethod
    def _write_count(self, name: Value, amount: str) -> None:
        """Write the code that adds `amount` to a counter."""

    def _specialise(
        self, todo: list[Value], done: list[Value], then: Callable[[list[Value]], None]
    ) -> None:
        """Call `then` for each combination of the members of the unions among some key items.

        `done` has the items that are resolved already, and `todo` the rest.
        """

        def continue_with(value: Value) -> None:
            self._specialise(todo[1:], [*done, value], then)

        def of_member(value: Value) -> None:
            if types.has_key_items(value.type):
                names = types.key_names(value.type)
                self._specialise(
                    list(value.parts), [], lambda items: continue_with(tuple_of(items, names))
                )
            elif types.is_plain_key(value.type):
                continue_with(as_key(value))
            else:
                raise Unsupported(f"{value.type} in a key", topic="key")

        if todo:
            self._e.dispatch(of_member, todo[0])
        else:
            then(done)

    def _dynamic_shape(self, key: dynamic_keys.DynamicKey) -> str:
        """Return C++ for a dynamic key's shape number. Such keys share the unused numbers."""
        others = [other.combinations for other in self._keys.values() if not other.is_dynamic]
        spare = _MAX_SHAPES - self.counts - sum(others)
        max_shapes = max(1, spare // (len(self._keys) - len(others)))
        return key.shape(self._e, self._shape_number, max_shapes)

    def _shape_number(self, shape: types.Type) -> int:
        if shape not in self.shapes:
            if len(self.shapes) == _MAX_SHAPES:
                raise Unsupported(
                    f"keys of more than {_MAX_SHAPES} different types",
                    advice="convert the key's items with str(), int() or float()",
                )
            self.shapes.append(shape)
        return self.shapes.index(shape)


class TableSink(PairSink):
    """Folds each pair into the hash table, at the point where it is yielded."""

    state: TableState

    def settle(self, *, has_dry_run: bool) -> None:
        """Lay out the table's state. Call this after translating, before the emitter finishes."""
        assert self._udf.reducer is not None
        self.state = TableState(
            self._udf.reducer, self.joined_value_type, counters=self.counts, has_dry_run=has_dry_run
        )

    def _write_pair(self, place: SourceLocation, key: Value, value: Value) -> None:
        self._e.place = place
        e, state = self._e, self.state.lift(self._e, value)
        sink = e.variable("SlotFinder<State>") if self.state.has_wide else "sink"
        fold = partial(self._fold, True, sink, state)
        if (dynamic := dynamic_keys.key(key)).is_dynamic:
            fold(self._dynamic_shape(dynamic), dynamic.fields(e, _table_fields))
        else:
            self._specialise([key], [], lambda done: fold(*self._known_key(done[0].type, done[0])))
        if self.state.has_wide:
            e.emit(f"if ({sink}.slot) {{")
            self.state.add_wide(e, f"{sink}.slot", value)
            e.emit(f"sink.fold({sink}.slot, {state});")
            e.emit("}")

    def _write_count(self, name: Value, amount: str) -> None:
        state = self.state.lift_count(self._e, amount)
        self._fold(False, "sink", state, *self._known_key(COUNTER, name))

    def _known_key(self, shape: types.Type, key: Value) -> tuple[str, list[str]]:
        """Return C++ for the shape number and the fields of a key without unions."""
        return str(self._shape_number(shape)), _table_fields(key) or ["0ULL"]

    def _fold(self, is_pair: bool, sink: str, state: str, shape: str, fields: list[str]) -> None:
        arguments = [sink, state, shape, *fields]
        call = f"fold_output<{flag(is_pair)}>(thread, {', '.join(arguments)})"
        self._e.emit(f"if (!{call}) return TABLE_FULL;")


class RowSink(PairSink):
    """Writes each pair as a row in each of two columns.

    Counts are written as pairs of str and int, apart from the others.
    """

    @property
    def value_type(self) -> types.Type:
        """The type of the rows in the column of values."""
        return write_rows.stored_type(self.joined_value_type)

    @property
    def constant(self) -> int | None:
        """The int that every value is, as in `yield word, 1`, if any. It is not written."""
        found = {value.const if value.type == types.INT else None for value in self._values}
        return found.pop() if len(found) == 1 else None

    def _write_pair(self, place: SourceLocation, key: Value, value: Value) -> None:
        self._e.place = place
        stored = (self.value_type, value) if self.constant is None else (types.NONE, NONE)

        def write(done: list[Value]) -> None:
            self._write_rows(False, self._shape_number(done[0].type), done[0], *stored)

        if (dynamic := dynamic_keys.key(key)).is_dynamic:
            self._write_rows(False, self._dynamic_shape(dynamic), key, *stored)
        else:
            self._specialise([key], [], write)

    def _write_count(self, name: Value, amount: str) -> None:
        self._write_rows(True, 0, name, types.INT, Value(types.INT, amount))

    def _write_rows(
        self, is_count: bool, shape: int | str, key: Value, type_: types.Type, value: Value
    ) -> None:
        """Emit the writing of a key and a value. A writer whose row is null only measures."""
        e, again = self._e, self._e.name("again")
        e.emit(f"{again}:;")
        keys = e.variable("Writer", f"sink.key({dynamic_keys.key(key).width(e)})")
        values = e.variable("Writer", f"sink.value({rows.width(type_)})")
        wanted = f"sink.wants({flag(is_count)})"
        e.emit(f"if (!{wanted}) {keys}.row = {values}.row = nullptr;")
        dynamic_keys.key(key).write(e, keys)
        write_rows.write(e, values, "0", type_, value)
        commit = f"sink.commit({flag(is_count)}, {shape}, {keys}, {values})"
        e.emit(f"if ({wanted} && !{commit}) goto {again};")


def _text_sizes(key: Value) -> list[str]:
    """Return C++ for the size in bytes of each string in a key."""
    if key.tests:
        members = zip(key.tests, map(_text_sizes, key.parts), strict=True)
        return [f"({test} ? {size} : 0)" for test, sizes in members for size in sizes]
    if key.kind in TEXTS:
        return [f"(i64){key.code}.size"]
    return [size for item in key.parts for size in _text_sizes(item)]


def _table_fields(key: Value) -> list[str]:
    """Return C++ for the words and strings by which the table compares a key without unions."""
    if key.kind in TEXTS:
        return [key.code]
    if key.kind in NUMBERS:
        return [f"key_word({key.code if key.kind == 'float' else as_int(key)})"]
    if impl := stored_impl.of(key.type):
        return [f"key_word((i64){word})" for word in impl.words_of(key)]
    return [field for item in key.parts for field in _table_fields(item)]
