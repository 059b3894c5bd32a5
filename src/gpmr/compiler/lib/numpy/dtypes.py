"""The dtypes that a function names, and NumPy's scalars."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import Unsupported, Value, constant_of, static
from gpmr.compiler.ops import arrays, ufuncs, unsigned
from gpmr.model import types

CLASSES = {np.dtype(name).type: name for name in types.DTYPES}


def named(given: Value, default: str) -> str:
    """Return the dtype that an argument names, as `np.uint32` and "<u4" do."""
    if given.kind == "None":
        return default
    if given.kind == "str" or given.obj in (bool, int, float, *CLASSES):
        with suppress(TypeError, ValueError):
            dtype = np.dtype(constant_of(given, "a dtype"))
            if dtype.isnative and dtype.name in types.DTYPES:
                return str(dtype.name)
    raise Unsupported("a dtype that is not written like numpy.float32")


def converted(dtype: str, e: Emitter, x: Value, /) -> Value:
    """Translate a call such as `np.float32(x)`."""
    if dtype == "uint64" and x.type == types.INT:
        scalar = e.compute(unsigned.SMALL, ufuncs.as_dtype(e, x, dtype).at(()))
        if (number := x.const or x.hint or 0) <= 0 or not (x.const or x.known):
            return scalar
        return replace(scalar, hint=number, known=lambda: np.uint64(constant_of(x, "a number")))
    return arrays.as_value(e, ufuncs.as_dtype(e, x, dtype))


class _UnsignedImpl(TypeImpl):
    """A uint64 of any size. Its operators are ufuncs, and it converts as the int that it equals."""

    def truth(self, e: Emitter, value: Value) -> str:
        return f"{value.code} != 0"

    def compare(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        if not ufuncs.wraps(symbol, a, b):
            return None
        return ufuncs.apply(ufuncs.OPERATORS[symbol], e, a, b)

    def special(
        self, e: Emitter, value: Value, name: str, /, *arguments: Value, **named: Value
    ) -> Value | None:
        if name == "__float__":
            return e.compute(types.FLOAT, f"(double)(u64){value.code}")
        return unsigned.without_numpy(e, value) if name == "__int__" else None

    def hashed(self, e: Emitter, value: Value) -> Value:
        return unsigned.without_numpy(e, value)

    def as_format(self, e: Emitter, value: Value, spec: Value) -> Value:
        return e.call(static(format), unsigned.without_numpy(e, value), spec)

    def as_str(self, e: Emitter, value: Value) -> Value:
        return e.call(static(str), unsigned.without_numpy(e, value))


type_impls.register(unsigned.UINT64, _UnsignedImpl())
