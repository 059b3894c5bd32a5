"""NumPy's functions that run along an axis, and its products."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import NONE, Unsupported, Value, integer, misfit, native_type, static
from gpmr.compiler.ops import array_blocks, array_indexing, array_sums, arrays, ufuncs
from gpmr.compiler.ops.arrays import Index, LazyArray, Lengths

Along = Callable[[Emitter, LazyArray], str]
"""A function that emits a loop over a whole array, and returns C++ for the result."""

_ADDED_IN_TURN = 8  # NumPy adds fewer floats than this from left to right


class _Axes(NamedTuple):
    """The axes from `first` up to `last` that a reduction takes, and the lengths that it `kept`."""

    first: int
    last: int
    kept: Lengths

    def left_of(self, array: LazyArray) -> Lengths:
        """Return the shape of the result."""
        return *array.shape[: self.first], *self.kept, *array.shape[self.last :]


def _axes(e: Emitter, array: LazyArray, axis: Value, keepdims: Value | None) -> _Axes:
    """Return the one axis of a reduction, or all if `axis` is None."""
    count = len(array.shape)
    if axis.kind != "None" and (axis.kind != "int" or axis.const is None):
        raise Unsupported("an `axis` that is not written as a number")
    if keepdims and keepdims.const is None:
        raise Unsupported("a `keepdims` that is not written as True or False")
    if axis.const is not None and not -count <= axis.const < count:
        e.hand_back("an array has no such axis")
    first = 0 if axis.const is None else axis.const % count
    last = count if axis.const is None else first + 1
    return _Axes(first, last, (1,) * (last - first) if keepdims and keepdims.const else ())


def _reduce(
    e: Emitter,
    array: LazyArray,
    axis: Value,
    dtype: str,
    along: Along,
    keepdims: Value | None = None,
) -> Value:
    """Return the lazy array that applies `along` over one axis, or over all if `axis` is None."""
    first, last, kept = axes = _axes(e, array, axis, keepdims)

    def at(index: Index) -> str:
        before, after = index[:first], index[first + len(kept) :]
        part = LazyArray(
            array.dtype, array.shape[first:last], lambda i: array.at((*before, *i, *after))
        )
        return f"({native_type(dtype)})({along(e, part)})"

    return arrays.value_of(e, dtype, axes.left_of(array), at)


def _accumulated(symbol: str, start: int, e: Emitter, array: LazyArray) -> str:
    """Emit a loop that combines all elements with an operator, and return C++ for the result."""
    size, cpp = arrays.size_of(array.shape), native_type(array.dtype)
    if array.dtype[0] == "f":
        e.inexact = True
        cpp = cpp if isinstance(size, int) and size < _ADDED_IN_TURN else "double"
    total = e.variable("u64" if array.dtype[0] in "iu" else cpp, str(start))
    with arrays.loops(e, array.shape) as index:
        element = array.at(index)
        e.emit(f"{total} = {total} {symbol} ({element});")
    return total


def _sum(e: Emitter, array: LazyArray, axis: Value, keepdims: Value | None = None) -> Value:
    """Return the lazy array of the sums along an axis, in the array's own type."""
    first, last, kept = axes = _axes(e, array, axis, keepdims)
    if array.dtype[0] != "f" or last - first != 1:
        return _reduce(e, array, axis, array.dtype, partial(_accumulated, "+", 0), keepdims)
    # NumPy's order follows the arrays' places in memory, and a product's is BLAS's.
    e.inexact = True
    if len(array.shape) == 2:
        table = array if first else array_blocks.flipped(array)
        if sum_at := array_sums.of_rows(e, table):
            row = slice(1, 2) if kept and not first else slice(1)
            return arrays.value_of(e, array.dtype, axes.left_of(array), lambda i: sum_at(i[row]))
    inner = array.shape[:first] if array.is_transposed else array.shape[last:]
    along = array_sums.pairwise if arrays.size_of(inner) == 1 else array_sums.in_turn
    return _reduce(e, array, axis, array.dtype, along, keepdims)


def _worst(symbol: str, dtype: str) -> str:
    """Return C++ for the number that no other loses to, in a search for the least or greatest."""
    if dtype[0] == "f":
        return f"{'' if symbol == '<' else '-'}from_bits(0x7ffULL << 52)"
    limits = np.iinfo(dtype)
    return f"{(limits.max if symbol == '<' else limits.min) % 2**64}ULL"


def _best(symbol: str, gives_index: bool, e: Emitter, array: LazyArray) -> str:
    """Emit a search for the least or greatest element, or its index. The first NaN wins."""
    size, cpp = arrays.size_of(array.shape), native_type(array.dtype)
    e.require(f"{size} > 0 && {size} < 1LL << 31", "an array is empty, or too long to search")
    is_float = array.dtype[0] == "f"
    best = e.variable(cpp, _worst(symbol, array.dtype) if is_float else "0")
    where = e.variable("int", "0")
    with arrays.loops(e, array.shape) as index:
        x, at = e.variable(cpp, array.at(index)), arrays.flat(array.shape, index)
        loses = f"{x} {'>=' if symbol == '<' else '<='} {best}"
        wins = f"!({loses}) & ({best} == {best})" if is_float else f"!({loses}) || {at} == 0"
        e.emit(f"if ({wins}) {best} = {x}, {where} = {at};")
    return where if gives_index else best


def _total(
    symbol: str, e: Emitter, a: Value, /, axis: Value = NONE, *, keepdims: Value | None = None
) -> Value:
    array = arrays.view(a)
    dtype = np.zeros(1, array.dtype).sum().dtype.name
    wide = ufuncs.cast(e, array, dtype)
    if symbol == "+":
        return _sum(e, wide, axis, keepdims)
    return _reduce(e, wide, axis, dtype, partial(_accumulated, symbol, 1), keepdims)


def _truth(symbol: str, e: Emitter, a: Value, /, axis: Value = NONE) -> Value:
    along = partial(_accumulated, symbol, int(symbol == "&"))
    return _reduce(e, ufuncs.cast(e, arrays.view(a), "bool"), axis, "bool", along)


def _extreme(
    symbol: str,
    gives_index: bool,
    e: Emitter,
    a: Value,
    /,
    axis: Value = NONE,
    *,
    keepdims: Value | None = None,
) -> Value:
    array = arrays.view(a)
    if not gives_index and array.dtype != "bool" and not keepdims and _is_table(array, axis):
        return _extremes(e, symbol, array if axis.const in (1, -1) else array_blocks.flipped(array))
    dtype = "int64" if gives_index else array.dtype
    return _reduce(e, array, axis, dtype, partial(_best, symbol, gives_index), keepdims)


def _is_table(array: LazyArray, axis: Value) -> bool:
    """Return whether an array is a large one of two axes, and `axis` is one of them."""
    is_axis = axis.kind == "int" and axis.const in range(-2, 2)
    return len(array.shape) == 2 and is_axis and not array.fits_registers


def _extremes(e: Emitter, symbol: str, table: LazyArray) -> Value:
    """Return the least or greatest number of each row. Of zeros, which tie, that is the first."""
    better = "lesser" if symbol == "<" else "greater"
    operands = "{1}, {0}" if table.dtype[0] == "f" else "{0}, {1}"
    e.require(f"{table.shape[1]} > 0", "an array is empty")
    start, combine = _worst(symbol, table.dtype), f"{better}({operands})".format
    at = array_blocks.side_by_side(e, table, start, combine)
    return arrays.value_of(e, table.dtype, table.shape[:1], at)


def _floats(e: Emitter, a: Value) -> LazyArray:
    array = arrays.view(a)
    return array if array.dtype[0] == "f" else ufuncs.cast(e, array, "float64")


def _average(e: Emitter, array: LazyArray) -> str:
    return f"{arrays.view(_sum(e, array, NONE)).at(())} / {arrays.size_of(array.shape)}"


def _mean(e: Emitter, a: Value, /, axis: Value = NONE, *, keepdims: Value | None = None) -> Value:
    array = _floats(e, a)
    first, last, _ = _axes(e, array, axis, keepdims)
    count = arrays.number_of(e, arrays.size_of(array.shape[first:last]))
    return ufuncs.apply(np.divide, e, _sum(e, array, axis, keepdims), count)


def _variance(e: Emitter, a: Value, /, axis: Value = NONE) -> Value:
    def along(e: Emitter, part: LazyArray) -> str:
        cpp = native_type(part.dtype)
        mean = e.variable(cpp, _average(e, part))

        def squared(index: Index) -> str:
            gap = e.variable(cpp, f"{part.at(index)} - {mean}")
            return f"{gap} * {gap}"

        return _average(e, LazyArray(part.dtype, part.shape, squared))

    array = _floats(e, a)
    return _reduce(e, array, axis, array.dtype, along)


def _deviation(e: Emitter, a: Value, /, axis: Value = NONE) -> Value:
    return ufuncs.apply(np.sqrt, e, _variance(e, a, axis))


def _norm(e: Emitter, x: Value, /, *, axis: Value = NONE) -> Value:
    squares = ufuncs.apply(np.square, e, static(_floats(e, x)))
    return ufuncs.apply(np.sqrt, e, _total("+", e, squares, axis))


def _count_nonzero(e: Emitter, a: Value, /, axis: Value = NONE) -> Value:
    return _total("+", e, static(ufuncs.cast(e, arrays.view(a), "bool")), axis)


def product(e: Emitter, a: Value, b: Value, /) -> Value:
    """Translate `a @ b`, for arrays of one or two axes."""
    left, right = (arrays.view(arrays.staged(e, factor, (a, b))) for factor in (a, b))
    if not {len(left.shape), len(right.shape)} <= {1, 2}:
        raise misfit("`@`", a, b)
    inner = arrays.common_length(e, left.shape[-1], right.shape[0], "`@` is given unequal lengths")
    rows, columns = left.shape[:-1], right.shape[1:]
    shape: Lengths = (*rows, *columns, inner)
    is_transposed = not right.is_transposed if columns else left.is_transposed
    factors = [
        LazyArray(left.dtype, shape, lambda i: left.at((*i[: len(rows)], i[-1]))),
        LazyArray(right.dtype, shape, lambda i: right.at((i[-1], *i[len(rows) : -1]))),
    ]
    terms = arrays.view(ufuncs.apply(np.multiply, e, *map(static, factors)))
    return _sum(e, replace(terms, is_transposed=is_transposed), integer(-1))


def _outer(e: Emitter, a: Value, b: Value, /) -> Value:
    if len(arrays.view(a).shape) != 1 or len(arrays.view(b).shape) != 1:
        raise misfit("numpy.outer()", a, b)
    return ufuncs.apply(np.multiply, e, array_indexing.select(e, a, [(NONE, NONE, NONE), NONE]), b)


METHODS: dict[str, Callable[..., Value]] = {
    "all": partial(_truth, "&"),
    "any": partial(_truth, "|"),
    "argmax": partial(_extreme, ">", True),
    "argmin": partial(_extreme, "<", True),
    "dot": product,
    "max": partial(_extreme, ">", False),
    "mean": _mean,
    "min": partial(_extreme, "<", False),
    "prod": partial(_total, "*"),
    "std": _deviation,
    "sum": partial(_total, "+"),
    "var": _variance,
}

FUNCTIONS: dict[object, Callable[..., Value]] = {
    **{getattr(np, name): method for name, method in METHODS.items()},
    np.amax: METHODS["max"],
    np.amin: METHODS["min"],
    np.count_nonzero: _count_nonzero,
    np.linalg.norm: _norm,
    np.matmul: product,
    np.outer: _outer,
}
