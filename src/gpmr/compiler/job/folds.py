"""Lowers the built-in folds to the fields of `kernels/map/folds.h`, which atomics can update.

Each number that a value can hold has its own fields, identified by its route: the variant of the
value, then for a tuple an item's index and that item's variant, and so on. So ints stay exact
beside floats, and folds share the fields that they have in common.

Most fields are *narrow*: a pair is lifted to a struct of them, in registers, which is merged into
its slot. Those of long vectors and exact sums are *wide*, and each number is added to the slot
itself. The narrow fields come first, and then those wide ones that a GPU caches with them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import NamedTuple

from gpmr.compiler.core import stored_impl
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import NUMBERS, TEXTS, Unsupported, Value, flag
from gpmr.compiler.job import decimal_fields
from gpmr.compiler.job.fold_states import (
    CountReader,
    ExactSumReader,
    ExtremeReader,
    FloatSumReader,
    IntSumReader,
    OptionalReader,
    StateField,
    StateReader,
    TupleReader,
    UnionReader,
)
from gpmr.compiler.ops import arrays
from gpmr.model import folds, types
from gpmr.model.counter_sums import has_counter
from gpmr.model.data import exact_sums
from gpmr.model.data.ragged_keys import is_long_tuple
from gpmr.model.folds import Reducer
from gpmr.model.stored.decimals import DecimalType

Route = tuple[Hashable, ...]

_COUNTER_ROUTE: Route = ("counter",)
_MAX_NARROW_FIELD_WORDS = 32  # a longer vector would not stay in a GPU thread's registers
_MAX_CACHED_WORDS = 512  # with more, a GPU block's shared memory would hold hardly any keys
_MAX_STATE_WORDS = 1 << 16  # a larger state makes slots too big, so the fold is left to the shuffle


def _lift_extreme(is_least: bool, e: Emitter, value: Value) -> str:
    code = value.code if value.kind == "float" else f"(i64){value.code}"
    impl = stored_impl.of(value.type)
    return f"extreme<{flag(is_least)}>({impl.pack_extreme(e, value) if impl else code})"


_COUNT = StateField("count", "Count", 1, lambda e, value: "{1}")
_INT_SUM = StateField("int sum", "IntSum", 2, lambda e, value: f"int_sum((i64){value.code})")
_FLOAT_SUM = StateField("float sum", "FloatSum", 1, lambda e, value: f"{{(double){value.code}}}")
_EXACT_SUM = StateField(
    "exact sum", "ExactSum", exact_sums.WORDS, lambda e, value: f"(double){value.code}"
)
_EXTREMES = {
    op: StateField(op, "Extreme", 1, partial(_lift_extreme, op == "least"))
    for op in ("least", "greatest")
}


class _Placed(NamedTuple):
    """A field in a state, with its offset in words and its number of elements."""

    field: StateField
    offset: int
    elements: int

    @property
    def is_exact(self) -> bool:
        return self.field is _EXACT_SUM

    @property
    def is_wide(self) -> bool:
        return self.is_exact or self.elements * self.field.words > _MAX_NARROW_FIELD_WORDS


class NoTableState(Unsupported):
    """The fold has no table state for these values, though it may compile for sorted pairs."""


def has_table_state(reducer: Reducer) -> bool:
    """Return whether a reducer consists only of the folds that have table fields."""
    classes = folds.Count, folds.Sum, folds.Mean, folds.Min, folds.Max
    return all(isinstance(part, classes) for part in folds.parts_of(reducer))


class TableState:
    """The layout of the state that a table keeps for each key, and the code that fills it in.

    Raises:
        NoTableState: The reducer cannot be kept in fields for values of this type.
    """

    def __init__(
        self, reducer: Reducer, value: types.Type, *, counters: bool, has_dry_run: bool
    ) -> None:
        self.words = 0
        """The size of the state, in 64-bit words."""
        self._fields: dict[tuple[str, Route], _Placed] = {}
        """Each field, by its name and route."""
        self._refusals: dict[Route, str] = {}
        """For each route whose type a fold does not accept, the name of that fold."""
        self._lay_out_reducer(reducer, value)  # to learn its fields, so that the wide can go last
        found, self._fields, self.words = self._fields, {}, 0
        self._allocate_each(found, lambda placed: not placed.is_wide)
        self.counter = (
            IntSumReader(self._allocate_field(_COUNTER_ROUTE, _INT_SUM)) if counters else None
        )
        """Reads the total of a `gpmr.counter()`, if the function has any."""
        self.uses = self._allocate_field((), _COUNT) if has_dry_run or not found else None
        """The offset of a count that is zero for a key which only a dry run has added."""
        self._narrow_words = self.words
        self._allocate_each(found, lambda placed: not placed.is_exact)
        self._cached_words = self.words if self.words <= _MAX_CACHED_WORDS else self._narrow_words
        self._allocate_each(found, lambda placed: placed.is_exact)
        self.reader = self._lay_out_reducer(reducer, value)
        """Reads the reducer's state."""
        if self._narrow_words > _MAX_CACHED_WORDS or self.words > _MAX_STATE_WORDS:
            raise NoTableState(f"{reducer!r} over values this large")

    @property
    def has_wide(self) -> bool:
        """Whether any field is wide."""
        return self.words > self._narrow_words

    def declaration(self) -> list[str]:
        """Return the lines of the C++ structs `Narrow`, `Cached` and `State`.

        Each adds fields to the one before.
        """
        fields, narrow, cached = self._fields.values(), self._narrow_words, self._cached_words
        sums = sum(placed.elements for placed in fields if placed.is_exact)
        return [
            *_struct("Narrow", None, [p for p in fields if p.offset < narrow]),
            *_struct("Cached", "Narrow", [p for p in fields if narrow <= p.offset < cached]),
            *_struct("State", "Cached", [p for p in fields if cached <= p.offset]),
            f"static constexpr int NARROW_WORDS = {narrow}, CACHED_WORDS = {cached};",
            f"static constexpr int EXACT_SUMS = {sums};",
        ]

    def lift(self, e: Emitter, value: Value) -> str:
        """Emit the narrow fields of one value, and return the name of the variable with them."""
        state = e.variable("Narrow", "{}")
        self._set_fields(e, state, (), value)
        self._visit(e, partial(self._set_fields, e, state), (), value)
        return state

    def lift_count(self, e: Emitter, amount: str) -> str:
        """Emit the fields that add `amount` to a counter, and return their variable's name."""
        state = e.variable("Narrow", "{}")
        for route in ((), _COUNTER_ROUTE):
            self._set_fields(e, state, route, Value(types.INT, amount))
        return state

    def add_wide(self, e: Emitter, slot: str, value: Value) -> None:
        """Emit the addition of a value to a slot's wide fields. After `lift`, it cannot fail."""

        def add(route: Route, part: Value) -> None:
            for placed in self._on_route(route, are_wide=True):
                more = [] if placed.is_exact else [slot, e.variable("Peers", f"sink.peers({slot})")]
                for at, lifted in _lifted_elements(e, placed.field, part):
                    arguments = f"{slot}->state.at{placed.offset}[{at}]", lifted, *more
                    e.emit(f"sink.add({', '.join(arguments)});")

        self._visit(e, add, (), value)

    def _visit(
        self, e: Emitter, action: Callable[[Route, Value], None], parent: Route, value: Value
    ) -> None:
        """Call `action` on a value and on all its items, in a branch for each union's member."""

        def of_member(part: Value) -> None:
            route = (*parent, types.variant_of(part.type))
            if route in self._refusals:
                raise Unsupported(f"{self._refusals[route]} over {part.type}")
            action(route, part)
            for index, item in enumerate(part.parts):
                self._visit(e, action, (*route, index), item)

        e.dispatch(of_member, value)

    def _on_route(self, route: Route, *, are_wide: bool) -> list[_Placed]:
        found = (placed for (_, own), placed in self._fields.items() if own == route)
        return [placed for placed in found if placed.is_wide == are_wide]

    def _set_fields(self, e: Emitter, state: str, route: Route, value: Value) -> None:
        """Emit the assignment of every narrow field that lies on this route."""
        for field, offset, _ in self._on_route(route, are_wide=False):
            for at, lifted in _lifted_elements(e, field, value):
                e.emit(f"{state}.at{offset}[{at}] = {lifted};")

    def _allocate_field(self, route: Route, field: StateField, count: int = 1) -> int:
        """Return the offset of a field, adding it to the layout unless it is there already."""
        if (field.name, route) not in self._fields:
            self._fields[field.name, route] = _Placed(field, self.words, count)
            self.words += count * field.words
        return self._fields[field.name, route].offset

    def _allocate_each(
        self, fields: dict[tuple[str, Route], _Placed], is_wanted: Callable[[_Placed], bool]
    ) -> None:
        for (_, route), placed in fields.items():
            if is_wanted(placed):
                self._allocate_field(route, placed.field, placed.elements)

    def _lay_out_reducer(self, reducer: Reducer, value: types.Type) -> StateReader:
        if isinstance(reducer, folds.Several):
            return TupleReader([self._lay_out_reducer(part, value) for part in reducer.parts])
        if isinstance(reducer, folds.Count):
            return self._count_reader(())
        if isinstance(reducer, folds.Min | folds.Max):
            op = "least" if isinstance(reducer, folds.Min) else "greatest"
            return self._lay_out(reducer, op, value, ())
        total = (
            TupleReader([self._lay_out(reducer, op, value, ()) for op in ("rest", "exact")])
            if isinstance(reducer, folds.ExactSum | folds.ExactMean)
            else self._lay_out(reducer, "sum", value, ())
        )
        if isinstance(reducer, folds.Mean):
            return TupleReader([total, self._lay_out(reducer, "count", value, ())])
        return total

    def _lay_out(
        self,
        fold: Reducer,
        op: str,
        type_: types.Type,
        parent: Route,
        *,
        is_always_reached: bool = True,
    ) -> StateReader:
        """Allocate the fields for one operation on values of a type, and return their reader.

        Unless every value of the job reaches this route, a count is kept too, to tell an untouched
        field from a zero. The operation "exact" sums only the floats, and "rest" all else.
        """
        is_always_reached &= not isinstance(type_, types.Union)
        adds = op not in _EXTREMES
        readers: list[StateReader] = []
        for member in types.members_of(type_):
            route, kind = (*parent, types.variant_of(member)), types.kind_of(member)
            dtype, shape = types.array_parts(member) or ("", (None,))
            fixed = types.fixed(shape) if adds and dtype != "uint64" and 0 not in shape else None
            impl = stored_impl.of(member)
            has_field = (impl.can_add if adds else impl.has_extreme) if impl else kind in NUMBERS
            is_float = kind == "float" or dtype.startswith("float")
            reader: StateReader
            if isinstance(member, types.Tuple) and kind == "tuple" and adds:
                items = enumerate(member.items)
                reader = TupleReader(
                    [
                        self._lay_out(fold, op, t, (*route, i), is_always_reached=is_always_reached)
                        for i, t in items
                    ]
                )
            elif not has_field and fixed is None:
                if (
                    (dtype or has_counter(member))
                    if adds
                    else impl or kind in ("tuple", "record", *TEXTS) or is_long_tuple(member)
                ):
                    raise NoTableState(f"{fold!r} over {member}")
                if kind != "None":
                    self._refusals[route] = repr(fold)
                continue
            elif op == ("rest" if is_float else "exact"):
                continue
            elif op == "exact":
                offset = self._allocate_field(route, _EXACT_SUM, math.prod(fixed or ()))
                reader = ExactSumReader(offset, fixed or ())
            elif op == "count":
                reader = self._count_reader(() if is_always_reached else route)
            elif isinstance(member, DecimalType):
                allocate = partial(self._allocate_field, route)
                reader = decimal_fields.lay_out("sum" if adds else op, member, allocate)
            elif not adds:
                reader = ExtremeReader(
                    self._allocate_field(route, _EXTREMES[op]), member, is_min=op == "least"
                )
            elif is_float:
                reader = FloatSumReader(
                    self._allocate_field(route, _FLOAT_SUM, math.prod(fixed or ())), fixed or ()
                )
            else:
                offset = self._allocate_field(route, _INT_SUM, math.prod(fixed or ()))
                reader = IntSumReader(offset, fixed or (), member)
            readers.append(
                reader if is_always_reached else OptionalReader(self._count_reader(route), reader)
            )
        return readers[0] if len(readers) == 1 else UnionReader(op, readers)

    def _count_reader(self, route: Route) -> CountReader:
        return CountReader(self._allocate_field(route, _COUNT))


def _lifted_elements(e: Emitter, field: StateField, value: Value) -> Iterator[tuple[str, str]]:
    """Yield C++ for an element's position and its lifted form, once, within a loop over them."""
    if field is _COUNT or not arrays.is_array(value):
        yield "0", field.lift(e, value)
        return
    array = arrays.view(value)
    with arrays.loops(e, array.shape) as index:
        element = Value(types.numpy_scalar(array.dtype), array.at(index))
        yield arrays.flat(array.shape, index), field.lift(e, element)


def _struct(name: str, base: str | None, fields: list[_Placed]) -> list[str]:
    """Return the lines of a C++ struct of some fields, with its `merge` method."""
    return [
        f"struct {name} : {base} {{" if base else f"struct {name} {{",
        *(f"{field.cpp} at{offset}[{count}];" for field, offset, count in fields),
        f"template <class Combine> FN void merge(const {name}& more, Combine combine) {{",
        *([f"{base}::merge(more, combine);"] if base else []),
        *(
            f"{'ROLLED ' * placed.is_wide}for (int i = 0; i < {placed.elements}; ++i) "
            f"combine(at{placed.offset}[i], more.at{placed.offset}[i]);"
            for placed in fields
        ),
        "}",
        "};",
    ]
