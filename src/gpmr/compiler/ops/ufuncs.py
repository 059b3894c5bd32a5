"""NumPy's functions of one element at a time. NumPy itself says which types they compute in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import NUMBERS, Value, as_float, as_int, is_wide, misfit, native_type
from gpmr.compiler.ops import arrays, unsigned, wide_integers
from gpmr.model import types
from gpmr.model.stored.wide_ints import UNSIGNED

OPERATORS: dict[str, Any] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power},
    **{"//": np.floor_divide, "%": np.remainder, "<<": np.left_shift, ">>": np.right_shift},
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
    **{np.left_shift: "shifted_left({0}, {1})", np.right_shift: "shifted_right({0}, {1})"},
}
_FOR_BOOLS = _FOR_INTEGERS | {np.invert: "!{0}"}
_DIVISIONS = {np.floor_divide: "floor_divide", np.remainder: "modulo"}
_WRAPPING = ("uint32", "uint64")


def operands(e: Emitter, *values: Value) -> list[Value]:
    """Merge those operands that are unions only by their size, if NumPy computes with them."""
    members = [one for value in values for one in value.members]
    if not all(is_number(one) or arrays.is_array(one) for one in members):
        return list(values)
    if any(map(arrays.is_array, values)):
        return [wide_integers.merged(e, unsigned.merged(e, value)) for value in values]
    are_whole = all(one.kind != "float" for one in members)
    return [unsigned.merged(e, value) if are_whole else value for value in values]


def is_number(value: Value) -> bool:
    """Return whether a value is one of Python's numbers of any size, or one of NumPy's."""
    return value.kind in NUMBERS or value.type == unsigned.UINT64 or is_wide(value)


def wraps(symbol: str, *values: Value) -> bool:
    """Return whether an operator on these scalars is a ufunc, because it may wrap around.

    Hashes rely on that in uint32 and uint64. Any other scalar that overflows is left to NumPy,
    which warns of it.
    """
    if symbol == "@" or not all(map(is_number, values)):
        return False
    is_full = any(value.type == unsigned.UINT64 for value in values)
    return is_full or (any(v.dtype for v in values) and result_type(*values) in _WRAPPING)


def apply(ufunc: Any, e: Emitter, /, *given: Value) -> Value:
    """Return the lazy array, or the scalar, that a ufunc gives for these operands."""
    refusal = misfit(f"numpy.{ufunc.__name__}()", *given)
    if len(given) != ufunc.nin:
        raise refusal
    if ufunc is np.power and given[1].const == 2 and _weak(given[0]) != np.bool_:
        return apply(np.square, e, given[0])
    try:
        *inputs, output = (d.name for d in ufunc.resolve_dtypes((*map(_weak, given), None)))
    except TypeError:
        raise refusal from None
    template = {"f": _FOR_FLOATS, "b": _FOR_BOOLS}.get(inputs[0][0], _FOR_INTEGERS).get(ufunc)
    divides = ufunc in _DIVISIONS and output != "float32"
    if len(set(inputs)) > 1 or inputs[0] not in types.DTYPES or not (template or divides):
        raise refusal
    e.inexact |= inputs[0][0] == "f" and (ufunc in _INEXACT or ufunc in _TWO_INEXACT)
    parts = [as_dtype(e, arrays.staged(e, value, given), inputs[0]) for value in given]
    shape, elements = arrays.broadcast(e, parts)
    if ufunc is np.power and output[0] == "i":
        with arrays.loops(e, parts[1].shape) as index:
            e.require(f"{parts[1].at(index)} >= 0", "an integer is raised to a negative power")
    if ufunc is np.remainder and output == "uint64" and (bits := _mersenne_bits(given[1])):
        template, divides = f"folded_modulo<{bits}>({{0}})", False
    combine = _division(e, _DIVISIONS[ufunc], *parts) if divides else str(template).format
    return _combined(
        e,
        output,
        shape,
        lambda index: f"({native_type(output)})({combine(*elements(index))})",
        parts,
    )


def _combined(
    e: Emitter,
    dtype: str,
    shape: arrays.Lengths,
    at: Callable[[arrays.Index], str],
    parts: list[arrays.LazyArray],
) -> Value:
    """Return the array that combines some element by element, in the order of their tables."""
    orders = {part.is_transposed for part in parts if part.long_axes > 1}
    array = arrays.LazyArray(dtype, shape, at, arrays.reads_of(parts))
    return arrays.as_value(e, replace(array, is_transposed=orders == {True}))


def _mersenne_bits(modulus: Value) -> int | None:
    """Return n if a modulus is a large 2**n - 1, which then becomes part of the program."""
    number = modulus.const or modulus.hint or 0
    if number & (number + 1) or not 32 < number.bit_length() < 63:
        return None
    is_fixed = modulus.const or (modulus.known and modulus.known() == number)
    return number.bit_length() if is_fixed and number > 0 else None


def _division(
    e: Emitter, function: str, dividend: arrays.LazyArray, divisor: arrays.LazyArray
) -> Callable[[str, str], str]:
    """Return what emits `//` or `%` of two elements.

    A `SharedDivisor` divides by multiplying, which repays its own cost if it serves a whole array.
    """
    cpp = {"f": "double", "i": "i64", "u": "u64"}[divisor.dtype[0]]
    is_shared = cpp != "double" and dividend.shape and not divisor.shape
    shared = (
        e.variable("SharedDivisor", f"shared_divisor(({cpp}){divisor.at(())})") if is_shared else ""
    )

    def divided(a: str, b: str) -> str:
        out = e.variable(cpp)
        e.require(f"{function}(({cpp}){a}, {shared or f'({cpp}){b}'}, {out})", "division by zero")
        return out

    return divided


def where(e: Emitter, condition: Value, yes: Value, no: Value, /) -> Value:
    dtype = result_type(yes, no)
    parts = [cast(e, arrays.view(condition), "bool"), *(as_dtype(e, v, dtype) for v in (yes, no))]
    shape, elements = arrays.broadcast(e, parts)
    return _combined(e, dtype, shape, lambda i: "({} ? {} : {})".format(*elements(i)), parts)


def result_type(*values: Value) -> str:
    """Return the dtype in which NumPy combines the values. Python's numbers adapt to NumPy's."""
    found = [weak(0) if isinstance(weak := _weak(value), type) else weak for value in values]
    return np.result_type(*found).name


def as_dtype(e: Emitter, value: Value, dtype: str) -> arrays.LazyArray:
    """Cast an operand, but hand the record back if it is a Python int that does not fit."""
    if value.type == types.INT and dtype == "uint64":  # as in `np.uint64(high << 32 | low)`
        wide_integers.widen_sources(e, value, is_thorough=False)
    elif is_wide(value) and dtype == "uint64":
        value = Value(unsigned.UINT64, e.narrowed(value, UNSIGNED).code)
    elif is_wide(value):
        value = wide_integers.to_float(e, value) if dtype[0] == "f" else e.narrowed(value)
    if value.type == types.INT and dtype[0] in "iu" and dtype != "int64":
        low, high = np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)
        e.require(f"{value.code} >= {low}LL && {value.code} <= {high}LL", f"{dtype} overflows")
    if value.type == types.INT and dtype == "float32":  # NumPy rounds it to a double first
        value = Value(types.FLOAT, as_float(value))
    return cast(e, arrays.view(value), dtype)


def as_element(e: Emitter, value: Value, dtype: str) -> arrays.LazyArray:
    """Convert a value that is put into an array. A number that does not fit is handed back."""
    if value.dtype and value.dtype[0] in "iu" and not np.can_cast(value.dtype, dtype):
        value = e.narrowed(unsigned.without_numpy(e, value))
        if dtype == "float32":
            e.require(f"magnitude({as_int(value)}) < EXACT_INTEGERS", "float32 rounds an integer")
    return as_dtype(e, value, dtype)


def cast(e: Emitter, array: arrays.LazyArray, dtype: str) -> arrays.LazyArray:
    """Return an array as another dtype, as `astype` does."""

    def at(index: arrays.Index) -> str:
        code = array.at(index)
        if array.dtype[0] == "f" and dtype[0] in "iu":  # what NumPy does then depends on the CPU
            code, limits = e.variable("double", code), np.iinfo(dtype)
            fits = f"{code} > {limits.min - 1.0} && {code} < {limits.max + 1.0}"
            e.require(fits, f"a float does not fit {dtype}")
        return f"({native_type(dtype)})({code})"

    converted = replace(array, dtype=dtype, at=at, is_view=False, memory=None)
    return array if array.dtype == dtype else converted


def _weak(value: Value) -> Any:
    """Return a value's dtype, or for a Python int or float its class, as NumPy's promotion does."""
    if is_number(value) and not value.dtype and value.kind != "bool":
        return float if value.kind == "float" else int
    return np.dtype(arrays.view(value).dtype)


FUNCTIONS: dict[object, Callable[..., Value]] = {
    **{ufunc: partial(apply, ufunc) for ufunc in (*_FOR_FLOATS, *_FOR_INTEGERS, *_DIVISIONS)},
    np.where: where,
}
