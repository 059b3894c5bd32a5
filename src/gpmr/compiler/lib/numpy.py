"""NumPy's functions that make and convert arrays. It also registers ufuncs and reductions."""

from __future__ import annotations

from functools import partial

import numpy as np

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import Handler, Passing, overload_each
from gpmr.compiler.core.values import (
    NONE,
    NUMBERS,
    Unsupported,
    Value,
    as_int,
    integer,
    misfit,
    native_type,
    static,
    tuple_of,
)
from gpmr.compiler.ops import arithmetic, array_reductions, arrays, iteration, ufuncs
from gpmr.compiler.ops.arrays import Index, LazyArray, Length
from gpmr.model import types


def attribute(e: Emitter, name: str, owner: Value) -> Value:
    """Return an array's `shape`, `ndim`, `size`, `T` or `dtype`."""
    array = arrays.view(owner)
    if name == "shape":
        return tuple_of([arrays.number_of(e, length) for length in array.shape])
    if name in ("ndim", "size"):
        return arrays.number_of(
            e, len(array.shape) if name == "ndim" else arrays.size_of(array.shape)
        )
    if name == "T":
        return arrays.value_of(e, array.dtype, array.shape[::-1], lambda i: array.at(i[::-1]))
    if name == "dtype":
        return static(getattr(np, array.dtype))
    raise Unsupported(f"the attribute `{name}` of {array}", topic="member")


def in_place(e: Emitter, symbol: str, target: Value, operand: Value) -> Value:
    """Return the result of an augmented assignment, which keeps the target's dtype and shape."""
    old, new = arrays.view(target), arrays.view(arithmetic.binary(e, symbol, target, operand))
    unfit = f"the result of `{symbol}=` does not fit its array"
    if not np.can_cast(new.dtype, old.dtype, "same_kind") or len(new.shape) != len(old.shape):
        e.hand_back(unfit)
    for a, b in zip(old.shape, new.shape, strict=True):
        arrays.common_length(e, a, b, unfit)
    return _value(e, ufuncs.cast(e, new, old.dtype))


def _value(e: Emitter, array: LazyArray) -> Value:
    return arrays.value_of(e, array.dtype, array.shape, array.at)


def _dtype(given: Value, default: str) -> str:
    if given.kind == "None":
        return default
    if given.obj in (bool, int, float) or given.obj in _SCALARS:
        return np.dtype(given.obj).name
    raise Unsupported("a dtype that is not written like numpy.float32")


def _astype(e: Emitter, a: Value, /, dtype: Value) -> Value:
    array = arrays.view(a)
    return _value(e, ufuncs.cast(e, array, _dtype(dtype, "float64")))


def _scalar(dtype: str, e: Emitter, x: Value, /) -> Value:
    return _value(e, ufuncs.as_dtype(e, x, dtype))


def _copy(e: Emitter, a: Value, /) -> Value:
    return _value(e, arrays.view(a))


def _item(e: Emitter, a: Value, /) -> Value:
    if a.kind not in NUMBERS:
        raise misfit("item()", a)
    return Value(types.Scalar(a.kind), a.code)


def _clip(e: Emitter, a: Value, low: Value, high: Value, /) -> Value:
    for ufunc, bound in ((np.maximum, low), (np.minimum, high)):
        a = a if bound.kind == "None" else ufuncs.apply(ufunc, e, a, bound)
    return a


def _length(e: Emitter, value: Value) -> Length:
    if value.const is not None and value.const >= 0:
        return value.const
    e.require(f"(u64){as_int(value)} < 1ULL << 24", "an array's length is negative or too large")
    return as_int(value)


def _full(e: Emitter, shape: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    lengths = tuple(_length(e, n) for n in (shape.parts if shape.kind == "tuple" else [shape]))
    if fill_value.kind not in NUMBERS or len(lengths) > 2:
        raise misfit("numpy.full()", shape, fill_value)
    fill = ufuncs.as_dtype(e, fill_value, _dtype(dtype, arrays.view(fill_value).dtype))
    return arrays.value_of(e, fill.dtype, lengths, lambda index: fill.at(()))


def _filled(number: int, e: Emitter, shape: Value, dtype: Value = NONE) -> Value:
    return _full(e, shape, integer(number), static(np.float64) if dtype.kind == "None" else dtype)


def _filled_like(number: int, e: Emitter, a: Value, /, dtype: Value = NONE) -> Value:
    array = arrays.view(a)
    name = _dtype(dtype, array.dtype)
    return arrays.value_of(e, name, array.shape, lambda index: f"({native_type(name)}){number}")


def _arange(e: Emitter, stop: Value, /) -> Value:
    return arrays.value_of(e, "int64", (_length(e, stop),), lambda index: index[0])


def _array(e: Emitter, source: Value, /, dtype: Value = NONE) -> Value:
    def stacked(*items: Value) -> Value:
        parts = [_array(e, item, dtype) for item in items]
        if len({len(arrays.view(part).shape) for part in parts}) > 1:
            e.hand_back("the items of an array differ in shape")
        return _joined(e, [arrays.view(arrays.select(e, part, [NONE])) for part in parts])

    if items := iteration.written(source):
        return e.dispatch(stacked, *items)
    return _value(e, ufuncs.as_dtype(e, source, _dtype(dtype, arrays.view(source).dtype)))


def _at_least_1d(e: Emitter, source: Value, /) -> Value:
    array = _array(e, source)
    return array if arrays.is_array(array) else arrays.select(e, array, [NONE])


def _concatenate(e: Emitter, given: Value, /) -> Value:
    if not (items := iteration.written(given)):
        raise misfit("numpy.concatenate()", given)
    return e.dispatch(lambda *parts: _joined(e, [arrays.view(_array(e, p)) for p in parts]), *items)


def _append(e: Emitter, a: Value, values: Value, /) -> Value:
    parts = [arrays.view(_at_least_1d(e, part)) for part in (a, values)]
    if any(len(part.shape) > 1 for part in parts):
        raise misfit("numpy.append()", a, values)
    return _joined(e, parts)


def _joined(e: Emitter, parts: list[LazyArray]) -> Value:
    """Concatenate arrays along the first axis."""
    if len({len(part.shape) for part in parts}) > 1 or not parts[0].shape:
        e.hand_back("arrays that are joined differ in shape")
    dtype, rest = np.result_type(*(part.dtype for part in parts)).name, parts[0].shape[1:]
    ends: list[Length] = [0]
    for part in parts:
        pairs = zip(rest, part.shape[1:], strict=True)
        rest = tuple(
            arrays.common_length(e, *pair, "joined arrays differ in shape") for pair in pairs
        )
        a, b = ends[-1], part.shape[0]
        ends.append(a + b if isinstance(a, int) and isinstance(b, int) else f"({a} + {b})")

    def at(index: Index) -> str:
        out = e.variable(native_type(dtype))
        for part, start, end in zip(parts, ends, ends[1:], strict=False):
            e.emit(f"if ({index[0]} >= {start} && {index[0]} < {end}) {{")
            element = part.at((f"({index[0]} - {start})", *index[1:]))
            e.emit(f"{out} = {element}; }}")
        return out

    return arrays.value_of(e, dtype, (ends[-1], *rest), at)


_SCALARS = {np.dtype(name).type: partial(_scalar, name) for name in types.DTYPES}

METHODS: dict[str, Handler] = {
    **array_reductions.METHODS,
    "astype": _astype,
    "clip": _clip,
    "copy": _copy,
    "item": _item,
}
"""The methods of arrays and of NumPy's scalars."""

overload_each(
    {
        **ufuncs.FUNCTIONS,
        **array_reductions.FUNCTIONS,
        **_SCALARS,
        **{np.array: _array, np.asarray: _array, np.append: _append, np.concatenate: _concatenate},
        **{np.arange: _arange, np.atleast_1d: _at_least_1d, np.clip: _clip, np.full: _full},
        **{np.ones: partial(_filled, 1), np.ones_like: partial(_filled_like, 1)},
        **{np.zeros: partial(_filled, 0), np.zeros_like: partial(_filled_like, 0)},
    },
    Passing.LAZY,
    prefix="numpy.",
)
