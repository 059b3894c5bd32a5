"""NumPy's uint64 scalars, which may not fit the 64-bit signed integer that holds other numbers.

Such a scalar is a union. Below 2**63 it is a number like any other. From there on it has the type
`UINT64`, which only NumPy's operations and a few conversions accept.
"""

from __future__ import annotations

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import CPP_TYPES, Value, without_dtype
from gpmr.model import types
from gpmr.model.stored.wide_ints import UNSIGNED
from gpmr.model.support.frozen import frozen


@frozen
class _FullRange(types.Scalar):
    """The type of a uint64 that may have any value."""

    def __str__(self) -> str:
        return "numpy.uint64 past 63 bits"


UINT64 = _FullRange("uint64", "uint64")
SMALL = types.numpy_scalar("uint64")
_EITHER = types.join(SMALL, UINT64)
CPP_TYPES[UINT64.kind] = "i64"


def scalar(e: Emitter, code: str) -> Value:
    """Return the NumPy scalar for a C++ `u64`."""
    bits = e.variable("i64", code)
    parts = Value(SMALL, bits), Value(UINT64, bits)
    return Value(_EITHER, parts=parts, tests=(f"{bits} >= 0", f"{bits} < 0"))


def merged(e: Emitter, value: Value) -> Value:
    """Return a uint64 as one value, so that an operation on it needs no branch and can stay lazy.

    Any other value is returned as it is.
    """
    if value.type != _EITHER:
        return value
    return e.compute(UINT64, f"{value.tests[0]} ? {value.parts[0].code} : {value.parts[1].code}")


def without_numpy(e: Emitter, value: Value) -> Value:
    """Return any NumPy scalar as the Python number that it equals, and another value as it is."""
    if (value := merged(e, value)).type != UINT64:
        return without_dtype(value)
    return e.compute(UNSIGNED, value.code)
