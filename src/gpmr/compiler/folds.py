"""Lowers folds to the fields of kernels/folds.h, and reads those back as model/folds.py's states.

Each number that a value can hold has its own fields, found by its route: the variant of the value,
then for a tuple an item's index and that item's variant, and so on. So ints stay exact beside
floats, and folds share the fields that they have in common.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpmr.compiler.emitter import Emitter
from gpmr.compiler.values import NUMBERS, Unsupported, Value
from gpmr.model import folds, types
from gpmr.model.folds import Reducer

Words = NDArray[np.uint64]
Reader = Callable[[Words], list[Any]]
Route = tuple[Hashable, ...]

_TOP = np.uint64(1 << 63)
_COUNTER: Route = ("counter",)
_FIELDS = {  # the C++ type, its words, and its value for one number
    "count": ("Count", 1, "{{1}}"),
    "int_sum": ("IntSum", 2, "int_sum({})"),
    "float_sum": ("FloatSum", 1, "{{{}}}"),
    "least": ("Best", 1, "best<true>({})"),
    "greatest": ("Best", 1, "best<false>({})"),
}


class State:
    """What the table holds for each key."""

    def __init__(
        self, reducer: Reducer, value: types.Type, *, counters: bool, rehearses: bool
    ) -> None:
        self.words = 0
        self._offsets: dict[tuple[str, Route], int] = {}
        self._refusals: dict[Route, str] = {}
        self.read: Reader = self._plan_all(reducer, value)
        """Each row of words as the reducer's state."""
        self.read_counts = self._int_sums(_COUNTER) if counters else None
        # A rehearsal can add a key that nothing is then folded into.
        self._uses = self._field("count", ()) if rehearses or not self.words else None

    def used(self, words: Words) -> NDArray[np.bool_] | None:
        """Which rows hold a state, or None if all do."""
        return None if self._uses is None else words[:, self._uses] != 0

    def declaration(self) -> list[str]:
        names = {f"at{offset}": _FIELDS[op][0] for (op, _), offset in self._offsets.items()}
        return [
            "struct State {",
            *(f"{cpp} {name};" for name, cpp in names.items()),
            "template <class Combine> FN void merge(const State& more, Combine combine) {",
            *(f"combine({name}, more.{name});" for name in names),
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
            cast = "(i64)" if part.kind in ("bool", "int") else ""
            self._set(e, state, route, cast + part.code)
            for index, item in enumerate(part.parts):
                e.dispatch(partial(visit, (*route, index)), item)

        self._set(e, state, (), "")
        e.dispatch(partial(visit, ()), value)
        return state

    def lift_count(self, e: Emitter, amount: str) -> str:
        state = e.variable("State", "{}")
        self._set(e, state, (), "")
        self._set(e, state, _COUNTER, amount)
        return state

    def _set(self, e: Emitter, state: str, route: Route, code: str) -> None:
        for (op, where), offset in self._offsets.items():
            if where == route:
                e.emit(f"{state}.at{offset} = {_FIELDS[op][2].format(code)};")

    def _field(self, op: str, route: Route) -> int:
        if (op, route) not in self._offsets:
            self._offsets[op, route] = self.words
            self.words += _FIELDS[op][1]
        return self._offsets[op, route]

    def _plan_all(self, reducer: Reducer, value: types.Type) -> Reader:
        if isinstance(reducer, folds.Several):
            return _zipped([self._plan_all(part, value) for part in reducer.parts])
        if isinstance(reducer, folds.Count):
            return self._counts(())
        return self._plan(reducer, value, (), certain=True)

    def _plan(self, fold: Reducer, type_: types.Type, above: Route, *, certain: bool) -> Reader:
        """`certain` says that every value of the job reaches this point."""
        certain &= not isinstance(type_, types.Union)
        readers = []
        for member in types.members_of(type_):
            route, kind = (*above, types.variant_of(member)), types.kind_of(member)
            counted = () if certain else route
            if isinstance(member, types.Tuple) and isinstance(fold, folds.Sum | folds.Mean):
                items = enumerate(member.items)
                read = _zipped(
                    [self._plan(fold, t, (*route, i), certain=certain) for i, t in items]
                )
            elif kind in NUMBERS:
                read = self._number(fold, kind, route, counted)
            else:
                if kind != "None":
                    self._refusals[route] = repr(fold)
                continue
            readers.append(read if certain else _where(self._counts(route), read))
        if len(readers) == 1:
            return readers[0]
        return lambda words: [reduce(fold._merge, row, None) for row in _zipped(readers)(words)]

    def _number(self, fold: Reducer, kind: str, route: Route, counted: Route) -> Reader:
        if isinstance(fold, folds.Min | folds.Max):
            least = isinstance(fold, folds.Min)
            return partial(
                _unrank, kind, least, self._field("least" if least else "greatest", route)
            )
        sums = self._float_sums(route) if kind == "float" else self._int_sums(route)
        if isinstance(fold, folds.Sum):
            return sums
        counts = self._counts(counted)
        return lambda words: list(map(folds.Average, sums(words), counts(words)))

    def _counts(self, route: Route) -> Reader:
        return partial(_column, np.uint64, self._field("count", route))

    def _float_sums(self, route: Route) -> Reader:
        return partial(_column, np.float64, self._field("float_sum", route))

    def _int_sums(self, route: Route) -> Reader:
        return partial(_wide_column, self._field("int_sum", route))


def _zipped(readers: list[Reader]) -> Reader:
    if not readers:
        return lambda words: [()] * len(words)
    return lambda words: list(zip(*(read(words) for read in readers), strict=True))


def _where(counts: Reader, read: Reader) -> Reader:
    return lambda words: [s if n else None for n, s in zip(counts(words), read(words), strict=True)]


def _column(dtype: type, offset: int, words: Words) -> list[Any]:
    column: list[Any] = words[:, offset].view(dtype).tolist()
    return column


def _wide_column(offset: int, words: Words) -> list[Any]:
    low, high = words[:, offset].view(np.int64), words[:, offset + 1].view(np.int64)
    sums: list[Any] = low.tolist()
    for row in np.flatnonzero(high != low >> 63):
        sums[row] = int(high[row]) << 64 | int(words[row, offset])
    return sums


def _unrank(kind: str, least: bool, offset: int, words: Words) -> list[Any]:
    ranks = ~words[:, offset] if least else words[:, offset]
    if kind == "float":
        values = np.where(ranks & _TOP, ranks ^ _TOP, ~ranks).view(np.float64)
    else:
        values = (ranks ^ _TOP).view(np.int64).astype(bool if kind == "bool" else np.int64)
    numbers: list[Any] = values.tolist()
    return numbers
