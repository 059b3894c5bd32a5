"""NumPy's functions that run along an axis, and its products."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import NONE, Unsupported, Value, integer, misfit, native_type, static
from gpmr.compiler.ops import array_indexing, arrays, ufuncs
from gpmr.compiler.ops.arrays import Index, LazyArray, Length

Along = Callable[[Emitter, LazyArray], str]
"""A function that emits a loop over a whole array, and returns C++ for the result."""

_ADDED_IN_TURN = 8  # NumPy adds fewer floats than this from left to right
_VECTORS = 2  # more are hardly faster on a CPU, and take too many of a GPU's registers


def _reduce(
    e: Emitter,
    array: LazyArray,
    axis: Value,
    dtype: str,
    along: Along,
    keepdims: Value | None = None,
) -> Value:
    """Return the lazy array that applies `along` over one axis, or over all if `axis` is None."""
    count = len(array.shape)
    if axis.kind != "None" and (axis.kind != "int" or axis.const is None):
        raise Unsupported("an `axis` that is not written as a number")
    if keepdims and keepdims.const is None:
        raise Unsupported("a `keepdims` that is not written as True or False")
    if axis.const is not None and not -count <= axis.const < count:
        e.hand_back("an array has no such axis")
    first = 0 if axis.const is None else axis.const % count
    last = count if axis.const is None else first + 1
    kept = (1,) * (last - first) if keepdims and keepdims.const else ()

    def at(index: Index) -> str:
        before, after = index[:first], index[first + len(kept) :]
        part = LazyArray(
            array.dtype, array.shape[first:last], lambda i: array.at((*before, *i, *after))
        )
        return f"({native_type(dtype)})({along(e, part)})"

    return arrays.value_of(e, dtype, (*array.shape[:first], *kept, *array.shape[last:]), at)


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


def _best(symbol: str, gives_index: bool, e: Emitter, array: LazyArray) -> str:
    """Emit a search for the least or greatest element, or its index. The first NaN wins."""
    size, cpp = arrays.size_of(array.shape), native_type(array.dtype)
    e.require(f"{size} > 0 && {size} < 1LL << 31", "an array is empty, or too long to search")
    is_float = array.dtype[0] == "f"
    infinity = f"{'' if symbol == '<' else '-'}from_bits(0x7ffULL << 52)"
    best, where = e.variable(cpp, infinity if is_float else "0"), e.variable("int", "0")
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
    along = partial(_accumulated, symbol, int(symbol == "*"))
    return _reduce(e, ufuncs.cast(e, array, dtype), axis, dtype, along, keepdims)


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
    if not gives_index and array.dtype[0] in "iu" and not keepdims and _is_table(array, axis):
        return _extremes(e, symbol, array, axis.const in (0, -2))
    dtype = "int64" if gives_index else array.dtype
    return _reduce(e, array, axis, dtype, partial(_best, symbol, gives_index), keepdims)


def _is_table(array: LazyArray, axis: Value) -> bool:
    """Return whether an array is a large one of two axes, and `axis` is one of them."""
    is_axis = axis.kind == "int" and axis.const in range(-2, 2)
    return len(array.shape) == 2 and is_axis and not array.fits_registers


def _extremes(e: Emitter, symbol: str, table: LazyArray, of_columns: bool) -> Value:
    """Return the least or greatest integer of each row or column, finding several in each pass.

    A block of them stays in registers, so an operand that they share is read once for them all, and
    a CPU can vectorize across it. The last block overlaps the one before it.
    """
    cpp, limits = native_type(table.dtype), np.iinfo(table.dtype)
    count, depth = table.shape[::-1] if of_columns else table.shape
    lanes = arrays.lanes_for(table.dtype)
    width = lanes * _VECTORS
    better, worst = ("lesser", limits.max) if symbol == "<" else ("greater", limits.min)
    e.require(f"{depth} > 0", "an array is empty")
    e.want_vectors()
    vector, start = f"Vector<{cpp}, {lanes}>", f"filled<{cpp}, {lanes}>({worst % 2**64}ULL)"
    found, first = e.variable(f"Vector<{cpp}, {width}>"), e.variable("i64", str(-width))

    def search(vectors: int, size: int) -> None:
        bests = list(enumerate(e.variable(vector, start) for _ in range(vectors)))
        e.emit("LOADS_AHEAD")
        with arrays.loops(e, (depth,)) as (deep,):
            for number, best in bests:
                with arrays.lanes(e, size) as lane:
                    index = f"({first} + {number * lanes} + {lane})", deep
                    element = e.variable(cpp, table.at(index[::-1] if of_columns else index))
                    e.emit(f"{best}.at[{lane}] = {better}({best}.at[{lane}], {element});")
        for number, best in bests:  # for a plain copy, g++ would keep `best` in memory throughout
            with arrays.lanes(e, size) as lane:
                e.emit(f"{found}.at[{number * lanes} + {lane}] = ~{best}.at[{lane}];")

    def at(index: Index) -> str:
        wanted = e.variable("i64", index[0])
        e.emit(f"if ({count} < {width}) {{")
        e.emit(f"{first} = {wanted};")
        search(1, 1)
        e.emit(f"}} else if ((u64)({wanted} - {first}) >= {width}) {{")
        e.emit(f"{first} = lesser<i64>({wanted} / {width} * {width}, {count} - {width});")
        search(_VECTORS, lanes)
        e.emit("}")
        return f"({cpp})~{found}.at[{wanted} - {first}]"

    return arrays.value_of(e, table.dtype, (count,), at)


def _floats(e: Emitter, a: Value) -> LazyArray:
    array = arrays.view(a)
    return array if array.dtype[0] == "f" else ufuncs.cast(e, array, "float64")


def _average(e: Emitter, array: LazyArray) -> str:
    return f"{_accumulated('+', 0, e, array)} / {arrays.size_of(array.shape)}"


def _mean(e: Emitter, a: Value, /, axis: Value = NONE, *, keepdims: Value | None = None) -> Value:
    array = _floats(e, a)
    return _reduce(e, array, axis, array.dtype, _average, keepdims)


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
    left, right = arrays.view(a), arrays.view(b)
    if not {len(left.shape), len(right.shape)} <= {1, 2}:
        raise misfit("`@`", a, b)
    inner = arrays.common_length(e, left.shape[-1], right.shape[0], "`@` is given unequal lengths")
    rows, columns = left.shape[:-1], right.shape[1:]
    shape: tuple[Length, ...] = (*rows, *columns, inner)
    factors = [
        LazyArray(left.dtype, shape, lambda i: left.at((*i[: len(rows)], i[-1]))),
        LazyArray(right.dtype, shape, lambda i: right.at((i[-1], *i[len(rows) : -1]))),
    ]
    terms = arrays.view(ufuncs.apply(np.multiply, e, *map(static, factors)))
    return _reduce(e, terms, integer(-1), terms.dtype, partial(_accumulated, "+", 0))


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
