"""NumPy's functions of one element at a time. NumPy itself says which types they compute in."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import NUMBERS, Value, misfit, native_type
from gpmr.compiler.ops import arrays
from gpmr.model import types

OPERATORS: dict[str, Any] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power},
    **{"//": np.floor_divide, "%": np.remainder},
    **{"&": np.bitwise_and, "|": np.bitwise_or, "^": np.bitwise_xor},
    **{"==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal},
    **{">": np.greater, ">=": np.greater_equal},
}
UNARY: dict[str, Any] = {"+": np.positive, "-": np.negative, "~": np.invert, "abs": np.absolute}

_INEXACT = {
    **{getattr(np, name): name for name in "cbrt cos cosh exp exp2 expm1 log log1p".split()},
    **{getattr(np, name): name for name in "sin sinh tan tanh".split()},
    **{np.arccos: "acos", np.arcsin: "asin", np.arctan: "atan"},
    **{np.log10: "decimal_log", np.log2: "binary_log"},
}
_TWO_INEXACT = {np.power: "raise", np.arctan2: "atan2", np.hypot: "hypot"}
_EXACT = {np.sqrt: "sqrt", np.floor: "floor", np.ceil: "ceil", np.rint: "rint", np.trunc: "trunc"}

_FOR_ALL: dict[Any, str] = {
    **{OPERATORS[s]: f"{{0}} {s} {{1}}" for s in ("==", "!=", "<", "<=", ">", ">=", "&", "|", "^")},
    **{np.minimum: "lesser({0}, {1})", np.maximum: "greater({0}, {1})", np.sign: "sign_of({0})"},
    **{np.logical_and: "{0} && {1}", np.logical_or: "{0} || {1}", np.logical_not: "!{0}"},
    **{np.isnan: "{0} != {0}", np.isinf: "is_infinite({0})", np.isfinite: "is_finite({0})"},
    np.positive: "{0}",
}
_FOR_FLOATS: dict[Any, str] = {
    **_FOR_ALL,
    **{OPERATORS[symbol]: f"{{0}} {symbol} {{1}}" for symbol in "+-*/"},
    **{ufunc: f"{name}((double){{0}})" for ufunc, name in (_EXACT | _INEXACT).items()},
    **{ufunc: f"{name}((double){{0}}, (double){{1}})" for ufunc, name in _TWO_INEXACT.items()},
    **{np.negative: "-{0}", np.absolute: "fabs({0})", np.square: "{0} * {0}"},
}
_FOR_INTEGERS: dict[Any, str] = {  # unsigned arithmetic wraps, as NumPy's does
    **_FOR_ALL,
    **{OPERATORS[symbol]: f"(u64){{0}} {symbol} (u64){{1}}" for symbol in "+-*"},
    **dict.fromkeys([np.floor, np.ceil, np.trunc], "{0}"),
    **{np.negative: "-(u64){0}", np.absolute: "{0} < 0 ? -(u64){0} : {0}", np.invert: "~{0}"},
    **{np.square: "(u64){0} * (u64){0}", np.power: "wrapped_power({0}, {1})"},
}
_FOR_BOOLS = _FOR_INTEGERS | {np.invert: "!{0}"}
_CHECKED = {np.floor_divide: "floor_divide", np.remainder: "modulo"}


def apply(ufunc: Any, e: Emitter, /, *operands: Value) -> Value:
    """Return the lazy array, or the scalar, that a ufunc gives for these operands."""
    if len(operands) != ufunc.nin:
        raise misfit(f"numpy.{ufunc.__name__}()", *operands)
    if ufunc is np.power and operands[1].const == 2 and _weak(operands[0]) != np.bool_:
        return apply(np.square, e, operands[0])
    try:
        *inputs, output = (d.name for d in ufunc.resolve_dtypes((*map(_weak, operands), None)))
    except TypeError:
        raise misfit(f"numpy.{ufunc.__name__}()", *operands) from None
    template = {"f": _FOR_FLOATS, "b": _FOR_BOOLS}.get(inputs[0][0], _FOR_INTEGERS).get(ufunc)
    checks = ufunc in _CHECKED and output not in ("uint64", "float32")
    if len(set(inputs)) > 1 or inputs[0] not in types.DTYPES or not (template or checks):
        raise misfit(f"numpy.{ufunc.__name__}()", *operands)
    e.inexact |= inputs[0][0] == "f" and (ufunc in _INEXACT or ufunc in _TWO_INEXACT)
    shape, elements = arrays.broadcast(e, [as_dtype(e, value, inputs[0]) for value in operands])

    def at(index: arrays.Index) -> str:
        codes = elements(index)
        if checks:
            wide, type_ = ("double", types.FLOAT) if output[0] == "f" else ("i64", types.INT)
            widened = (f"({wide}){code}" for code in codes)
            code = e.attempt(type_, _CHECKED[ufunc], *widened, fails="division by zero").code
        else:
            if ufunc is np.power and output[0] == "i":
                e.require(f"{codes[1]} >= 0", "an integer array is raised to a negative power")
            code = str(template).format(*codes)
        return f"({native_type(output)})({code})"

    return arrays.value_of(e, output, shape, at)


def where(e: Emitter, condition: Value, yes: Value, no: Value, /) -> Value:
    dtype = result_type(yes, no)
    operands = [
        cast(e, arrays.view(condition), "bool"),
        *(as_dtype(e, v, dtype) for v in (yes, no)),
    ]
    shape, elements = arrays.broadcast(e, operands)
    return arrays.value_of(e, dtype, shape, lambda i: "({} ? {} : {})".format(*elements(i)))


def result_type(*values: Value) -> str:
    """Return the dtype in which NumPy combines the values. Python's numbers adapt to NumPy's."""
    found = [weak(0) if isinstance(weak := _weak(value), type) else weak for value in values]
    return np.result_type(*found).name


def as_dtype(e: Emitter, value: Value, dtype: str) -> arrays.LazyArray:
    """Cast an operand, but hand the record back if it is a Python int that does not fit."""
    if value.type == types.INT and dtype[0] in "iu" and dtype != "int64":
        low, high = np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)
        e.require(f"{value.code} >= {low}LL && {value.code} <= {high}LL", f"{dtype} overflows")
    return cast(e, arrays.view(value), dtype)


def cast(e: Emitter, array: arrays.LazyArray, dtype: str) -> arrays.LazyArray:
    """Return an array as another dtype, as `astype` does."""

    def at(index: arrays.Index) -> str:
        code = array.at(index)
        if array.dtype[0] == "f" and dtype[0] in "iu":  # what NumPy does then depends on the CPU
            code, limits = e.variable("double", code), np.iinfo(dtype)
            fits = f"{code} > {limits.min - 1.0} && {code} < {limits.max + 1.0}"
            e.require(fits, f"a float does not fit {dtype}")
        return f"({native_type(dtype)})({code})"

    return array if array.dtype == dtype else arrays.LazyArray(dtype, array.shape, at)


def _weak(value: Value) -> Any:
    """Return a value's dtype, or for a Python int or float its class, as NumPy's promotion does."""
    if value.kind in NUMBERS and not value.dtype and value.kind != "bool":
        return int if value.kind == "int" else float
    return np.dtype(arrays.view(value).dtype)


FUNCTIONS: dict[object, Callable[..., Value]] = {
    **{ufunc: partial(apply, ufunc) for ufunc in (*_FOR_FLOATS, *_FOR_INTEGERS, *_CHECKED)},
    np.where: where,
}
