"""The overloads of the primitives that folds are written in, which model/intrinsics.py defines."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from gpmr.compiler.core import stored_impl
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import Passing, overload, overload_each
from gpmr.compiler.core.values import (
    NONE,
    NUMBERS,
    OVERFLOW,
    TEXTS,
    Unsupported,
    Value,
    as_int,
    boolean,
    constant_of,
    flag,
    integer,
    misfit,
    static,
    tuple_of,
    underlying,
    without_dtype,
)
from gpmr.compiler.lib import exact_sums  # noqa: F401
from gpmr.compiler.lib.collections import dict_records, thawing
from gpmr.compiler.lib.objects import instances
from gpmr.compiler.ops import arithmetic, arrays, comparisons, iteration, ufuncs, unsigned
from gpmr.model import counters, intrinsics, moments, stored, types
from gpmr.model.data.ragged_keys import is_long_tuple
from gpmr.model.outcomes.stops import Stop
from gpmr.model.stored.decimals import DECIMAL

Call = Callable[..., Value]
_RANKS = {"None": 0, "bool": 1, "int": 1, "float": 1, "str": 4, "bytes": 5, "tuple": 6}
_RANKS |= {kind: type_.key_rank for kind, type_ in stored.KEYS.items()}


def each(e: Emitter, call: Call, *trees: Value) -> Value:
    def plain(*given: Value) -> Value:
        sizes = {len(t.parts) if t.kind == "tuple" else -1 for t in given if t.kind != "None"}
        if len(sizes) > 1:
            e.hand_back(intrinsics.UNEVEN)
        if not sizes or (size := sizes.pop()) < 0:
            return e.materialize(call(*given))
        branches = [tree.parts or (NONE,) * size for tree in given]
        return tuple_of([each(e, call, *items) for items in zip(*branches, strict=True)])

    return e.dispatch(plain, *trees)


def across(e: Emitter, call: Call, *tuples: Value) -> Value:
    def plain(*given: Value) -> Value:
        if any(one.kind != "tuple" for one in given):
            raise Unsupported("a tuple this long")
        items = zip(*(one.parts for one in given), strict=True)
        return tuple_of([e.materialize(call(*arguments)) for arguments in items])

    return e.dispatch(plain, *tuples)


def widened(e: Emitter, tree: Value) -> Value:
    def leaf(x: Value) -> Value:
        if x.kind in NUMBERS:
            return e.compute(types.FLOAT if x.kind == "float" else types.INT, x.code)
        if x.kind == "None" or ((impl := stored_impl.of(x.type)) and impl.can_add):
            return _exact_sum(e, integer(0), x) or x
        if not arrays.is_array(x) or (array := arrays.view(x)).dtype == "uint64":
            raise Unsupported(f"a sum of {x.type}")
        wide = ufuncs.cast(e, array, "float64" if array.dtype[0] == "f" else "int64")
        return x if wide is array else arrays.value_of(e, wide.dtype, wide.shape, wide.at)

    return each(e, leaf, tree)


def added(e: Emitter, left: Value, right: Value) -> Value:
    def leaf(a: Value, b: Value) -> Value:
        if "None" in (a.kind, b.kind):
            return b if a.kind == "None" else a
        if not (arrays.is_array(a) or arrays.is_array(b)) or ufuncs.result_type(a, b) != "int64":
            return _exact_sum(e, a, b) or arithmetic.binary(e, "+", a, b)
        shape, elements = arrays.broadcast(e, [arrays.view(a), arrays.view(b)])
        return arrays.value_of(
            e,
            "int64",
            shape,
            lambda i: e.attempt(types.INT, "add", *elements(i), fails=OVERFLOW).code,
        )

    return each(e, leaf, left, right)


def _exact_sum(e: Emitter, a: Value, b: Value) -> Value | None:
    impl = stored_impl.of(a.type) or stored_impl.of(b.type)
    return impl.exact_sum(e, a, b) if impl else None


def extreme(symbol: str, e: Emitter, left: Value, right: Value) -> Value:
    def tie(a: Value, b: Value) -> Value:
        if a.kind in NUMBERS or b.kind in NUMBERS:
            e.require(comparisons.compare(e, "==", a, b).code, "NaN is compared with an integer")
            return b if a.kind == "float" or b.kind == "bool" else a
        if (impl := stored_impl.of(a.type)) and (winner := impl.break_tie(e, symbol, a, b)):
            return winner
        e.require(comparisons.compare(e, "==", a, b).code, "two tuples differ by a NaN")
        return a

    def plain(a: Value, b: Value) -> Value:
        if "None" in (a.kind, b.kind):
            return b if a.kind == "None" else a
        if a.kind == b.kind == "float":
            return e.compute(a.type, f"extreme<{flag(symbol == '<')}>({a.code}, {b.code})")
        if arrays.is_array(a) or arrays.is_array(b):
            raise misfit("Min() or Max()", a, b)

        def wins(x: Value, y: Value) -> str:
            return comparisons.truth(e, comparisons.compare(e, symbol, x, y))

        return e.either(
            wins(a, b), lambda: a, lambda: e.either(wins(b, a), lambda: b, lambda: tie(a, b))
        )

    return e.dispatch(plain, left, right)


def plain_value(e: Emitter, value: Value) -> Value:
    def plain(a: Value) -> Value:
        if isinstance(a.type, types.Tuple) and a.kind == "tuple":
            return tuple_of([plain_value(e, item) for item in a.parts], a.type.names)
        return e.materialize(unsigned.without_numpy(e, a))

    return e.dispatch(plain, value)


def key_order(e: Emitter, left: Value, right: Value) -> str:
    """Return C++ for a number whose sign compares two keys."""

    def items(a: tuple[Value, ...], b: tuple[Value, ...]) -> Value:
        if not a or not b:
            return e.compute(types.INT, str(len(a) - len(b)))
        first = e.compute(types.INT, key_order(e, a[0], b[0]))
        return e.either(f"{first.code} != 0", lambda: first, lambda: items(a[1:], b[1:]))

    def plain(a: Value, b: Value) -> Value:
        a, b = underlying(a), underlying(b)
        if types.is_key_record(a.type) or types.is_key_record(b.type):
            if (ours := _record_name(a)) == (theirs := _record_name(b)):
                return items(a.parts, b.parts)
            return e.compute(types.INT, "-1" if ours < theirs else "1")
        if _rank(a) != _rank(b) or a.kind == "None":
            return e.compute(types.INT, str(_rank(a) - _rank(b)))
        if "sequence" in (a.kind, b.kind):
            return e.call(static(_order_of_items), a, b)
        if a.kind in TEXTS:
            return e.compute(types.INT, f"compare({a.code}, {b.code})")
        if a.kind == "tuple":
            return items(a.parts, b.parts)
        first, second = stored_impl.of(a.type), stored_impl.of(b.type)
        if first and second and _RANKS[a.kind] != _RANKS["int"]:
            return items(first.key_parts(e, a), second.key_parts(e, b))
        a, b = without_dtype(a), without_dtype(b)
        above, below = (comparisons.compare(e, symbol, a, b).code for symbol in "><")
        nans = " - ".join(f"is_nan({x.code})" if x.kind == "float" else "0" for x in (a, b))
        return e.compute(types.INT, f"{above} - {below} + {nans}")

    return e.dispatch(plain, left, right).code


def _record_name(key: Value) -> str:
    """Return what sorts a key among records, which come after all other keys."""
    if isinstance(names := types.key_names(key.type), types.Fields):
        return names.key_name
    if key.kind not in _RANKS and not is_long_tuple(key.type):
        raise misfit("a comparison of keys", key)
    return ""


def _rank(key: Value) -> int:
    """Return the place of a key's type among those that are no records."""
    if (rank := _RANKS.get("tuple" if is_long_tuple(key.type) else key.kind)) is None:
        raise misfit("a comparison of keys", key)
    return rank


def _order_of_items(a: tuple[Any, ...], b: tuple[Any, ...]) -> int:
    """Compare two tuples of any lengths as keys. Only compiled code runs this."""
    for at in range(min(len(a), len(b))):
        if not intrinsics.same_key(a[at], b[at]):
            return -1 if intrinsics.precedes(a[at], b[at]) else 1
    return len(a) - len(b)


def _picked(e: Emitter, values: Value, positions: Value) -> Value:
    """Return the values at some positions, as a list of row numbers in scratch space.

    The positions are iterated twice, the first time to count them.
    """
    if not isinstance(values.type, types.Sequence) or values.type.lookup is None:
        raise Unsupported("this fold in a scan")
    count = e.variable("i64", "0")
    iteration.each(e, positions, lambda position: e.emit(f"++{count};"))
    e.carry_on()
    e.require(f"thread.reserve(8 * {count})", Stop.SCRATCH_FULL)
    type_ = replace(values.type, lookup=replace(values.type.lookup, indirect=True))
    chosen = e.compute(type_, f"{{(u64)thread.top(), 8, {count}, nullptr}}")
    cursor = e.variable("i64*", "(i64*)thread.top()")
    e.emit(f"thread.keep(8 * {count});")
    iteration.each(
        e, positions, lambda at: e.emit(f"*{cursor}++ = {values.code}.at({as_int(at)});")
    )
    e.carry_on()
    return chosen


def _is_exact(e: Emitter, value: Value) -> Value:
    if value.kind == DECIMAL.kind:
        e.hand_back("Variance() of decimals is computed in fractions")
    return boolean(False)


def _labelled(e: Emitter, names: Value, items: Value) -> Value:
    keys = constant_of(e.materialize(names), "a dict of folds")
    if items.kind != "tuple":  # one of the folds was refused
        raise misfit("a dict of folds", items)
    entries = dict(zip(keys, items.parts, strict=True))
    return dict_records.fresh(e, dict_records.record_of(entries))


def _higher_order(apply: Callable[..., Value], e: Emitter, /, *arguments: Value) -> Value:
    """Pass the first argument to `apply` as a function that translates a call to it."""
    function, *trees = map(e.materialize, arguments)
    return apply(e, partial(e.call, function), *trees)


overload(counters.counter)(lambda e, name, n=None: e.count(e, name, n))

overload_each(
    {
        intrinsics.across: partial(_higher_order, across),
        intrinsics.added: added,
        intrinsics.each: partial(_higher_order, each),
        intrinsics.greatest: partial(extreme, ">"),
        intrinsics.labelled: _labelled,
        intrinsics.least: partial(extreme, "<"),
        intrinsics.own: lambda e, value: thawing.owned(e, instances.as_records(e, value)),
        intrinsics.picked: _picked,
        intrinsics.plain: plain_value,
        intrinsics.precedes: lambda e, a, b: boolean(f"{key_order(e, a, b)} < 0"),
        intrinsics.quotient: lambda e, total, count: arithmetic.binary(e, "/", total, count),
        intrinsics.same_key: lambda e, a, b: boolean(f"{key_order(e, a, b)} == 0"),
        intrinsics.uniform: lambda e, a, b: e.compute(types.FLOAT, f"uniform({a.code}, {b.code})"),
        intrinsics.widened: widened,
        moments.is_exact: _is_exact,
        moments.is_whole: lambda e, value: boolean(arrays.view(value).dtype == "int64"),
    },
    Passing.RAW,
)
