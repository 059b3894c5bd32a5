"""Lowers folds to the fields of kernels/map/folds.h, which atomics can update.

Each number that a value can hold has its own fields, found by its route: the variant of the value,
then for a tuple an item's index and that item's variant, and so on. So ints stay exact beside
floats, and folds share the fields that they have in common.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from functools import partial

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import NUMBERS, TEXTS, Unsupported, Value
from gpmr.compiler.job import fold_states
from gpmr.compiler.job.fold_states import StateReader
from gpmr.compiler.ops import arrays
from gpmr.model import folds, types
from gpmr.model.folds import Reducer

Route = tuple[Hashable, ...]

_COUNTER: Route = ("counter",)
_MOST_WORDS = 512
_ADDED, _COMPARED = (*NUMBERS, "timedelta"), (*NUMBERS, *types.TIMES)
_FIELDS = {  # the C++ type, its words, and its value for one number
    "count": ("Count", 1, "{{1}}"),
    "int_sum": ("IntSum", 2, "int_sum((i64){})"),
    "float_sum": ("FloatSum", 1, "{{(double){}}}"),
    "least": ("Best", 1, "best<true>({})"),
    "greatest": ("Best", 1, "best<false>({})"),
}


class NoTableState(Unsupported):
    """The fold has no such form for these values, though it may compile for sorted ones."""


def has_fields(reducer: Reducer) -> bool:
    kinds = folds.Count, folds.Sum, folds.Mean, folds.Min, folds.Max
    return all(isinstance(part, kinds) for part in folds.parts_of(reducer))


class TableState:
    """What the table holds for each key."""

    def __init__(
        self, reducer: Reducer, value: types.Type, *, counters: bool, rehearses: bool
    ) -> None:
        self.words = 0
        self._fields: dict[tuple[str, Route], tuple[int, int]] = {}
        self._refusals: dict[Route, str] = {}
        self.reader = self._plan_all(reducer, value)
        """Of the reducer's state."""
        self.counter = (
            fold_states.IntSumReader(self._field("int_sum", _COUNTER)) if counters else None
        )
        self.uses = self._field("count", ()) if rehearses or not self.words else None
        """A word that is zero for a key which a rehearsal added and nothing was folded into."""
        if self.words > _MOST_WORDS:
            raise NoTableState(f"{reducer!r} over values this large")

    def declaration(self) -> list[str]:
        fields = [(_FIELDS[op][0], f"at{at}", n) for (op, _), (at, n) in self._fields.items()]
        return [
            "struct State {",
            *(f"{cpp} {name}[{count}];" for cpp, name, count in fields),
            "template <class Combine> FN void merge(const State& more, Combine combine) {",
            *(
                f"for (int i = 0; i < {count}; ++i) combine({name}[i], more.{name}[i]);"
                for _, name, count in fields
            ),
            "}",
            "};",
        ]

    def lift(self, e: Emitter, value: Value) -> str:
        """The name of a variable that holds the state of this one value."""
        state = e.variable("State", "{}")

        def visit(route: Route, part: Value) -> None:
            route = (*route, types.variant_of(part.type))
            if route in self._refusals:
                raise Unsupported(f"{self._refusals[route]} over {part.type}")
            self._set(e, state, route, part)
            for index, item in enumerate(part.parts):
                e.dispatch(partial(visit, (*route, index)), item)

        self._set(e, state, (), value)
        e.dispatch(partial(visit, ()), value)
        return state

    def lift_count(self, e: Emitter, amount: str) -> str:
        state = e.variable("State", "{}")
        for route in ((), _COUNTER):
            self._set(e, state, route, Value(types.INT, amount))
        return state

    def _set(self, e: Emitter, state: str, route: Route, value: Value) -> None:
        for (op, where), (offset, _) in self._fields.items():
            if where != route:
                continue
            if op != "count" and arrays.is_array(value):
                array = arrays.view(value)
                with arrays.loops(e, array.shape) as index:
                    field = _FIELDS[op][2].format(array.at(index))
                    e.emit(f"{state}.at{offset}[{arrays.flat(array.shape, index)}] = {field};")
            else:
                code = value.code if value.kind == "float" else f"(i64){value.code}"
                if value.type == types.AWARE and op != "count":
                    code = fold_states.packed_moment(e, value)
                e.emit(f"{state}.at{offset}[0] = {_FIELDS[op][2].format(code)};")

    def _field(self, op: str, route: Route, count: int = 1) -> int:
        if (op, route) not in self._fields:
            self._fields[op, route] = self.words, count
            self.words += count * _FIELDS[op][1]
        return self._fields[op, route][0]

    def _plan_all(self, reducer: Reducer, value: types.Type) -> StateReader:
        if isinstance(reducer, folds.Several):
            return fold_states.TupleReader([self._plan_all(part, value) for part in reducer.parts])
        if isinstance(reducer, folds.Count):
            return self._counts(())
        if isinstance(reducer, folds.Mean):
            return fold_states.TupleReader(
                [self._plan(reducer, op, value, ()) for op in ("sum", "count")]
            )
        ops = {folds.Min: "least", folds.Max: "greatest"}
        return self._plan(reducer, ops.get(type(reducer), "sum"), value, ())

    def _plan(
        self, fold: Reducer, op: str, type_: types.Type, above: Route, *, certain: bool = True
    ) -> StateReader:
        """`certain` says that every value of the job reaches this point."""
        certain &= not isinstance(type_, types.Union)
        adds = op in ("sum", "count")
        readers: list[StateReader] = []
        for member in types.members_of(type_):
            route, kind = (*above, types.variant_of(member)), types.kind_of(member)
            dtype, shape = types.array_parts(member) or ("", (None,))
            fixed = types.fixed(shape) if adds and dtype != "uint64" and 0 not in shape else None
            read: StateReader
            if isinstance(member, types.Tuple) and adds:
                items = enumerate(member.items)
                read = fold_states.TupleReader(
                    [self._plan(fold, op, t, (*route, i), certain=certain) for i, t in items]
                )
            elif kind not in (_ADDED if adds else _COMPARED) and fixed is None:
                if dtype if adds else kind in ("tuple", *TEXTS):
                    raise NoTableState(f"{fold!r} over {member}")
                if kind != "None":
                    self._refusals[route] = repr(fold)
                continue
            elif op == "count":
                read = self._counts(() if certain else route)
            elif not adds:
                read = fold_states.ExtremeReader(self._field(op, route), kind, least=op == "least")
            elif kind == "timedelta":
                read = fold_states.DurationReader(
                    fold_states.IntSumReader(self._field("int_sum", route))
                )
            elif kind == "float" or dtype.startswith("float"):
                read = fold_states.FloatSumReader(
                    self._field("float_sum", route, math.prod(fixed or ())), fixed or ()
                )
            else:
                read = fold_states.IntSumReader(
                    self._field("int_sum", route, math.prod(fixed or ())), fixed or ()
                )
            readers.append(
                read if certain else fold_states.OptionalReader(self._counts(route), read)
            )
        return readers[0] if len(readers) == 1 else fold_states.UnionReader(op, readers)

    def _counts(self, route: Route) -> StateReader:
        return fold_states.CountReader(self._field("count", route))
