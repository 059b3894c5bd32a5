"""The `math` module: what libm has, and what prelude.py spells out in Python."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import Value, as_float, as_int, misfit, tuple_of
from gpmr.compiler.lib import math_in_python
from gpmr.compiler.lib.builtins import NOT_AN_INT
from gpmr.model.types import BOOL, FLOAT, INT

_DOMAIN = "a math function's result is not finite"
_EXACT = ("sqrt", "fabs", "copysign", "fmod", "remainder", "nextafter")
_ONE_ARGUMENT = (
    "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 fabs log1p "
    "sin sinh sqrt tan tanh"
)
_TWO_ARGUMENTS = "atan2 copysign fmod nextafter remainder"


def _libm(name: str, e: Emitter, *numbers: Value) -> Value:
    e.inexact |= name not in _EXACT
    arguments = ", ".join(map(as_float, numbers))
    result = e.compute(FLOAT, f"{name}({arguments})")
    e.require(f"in_domain({result.code}, {arguments})", _DOMAIN)
    return result


def _of_one(name: str, e: Emitter, x: Value, /) -> Value:
    return _libm(name, e, x)


def _of_two(name: str, e: Emitter, x: Value, y: Value, /) -> Value:
    return _libm(name, e, x, y)


def _log(e: Emitter, x: Value, base: Value | None = None, /) -> Value:
    if base is None:
        return _libm("log", e, x)
    logs = [_libm("log", e, number).code for number in (x, base)]
    return e.attempt(FLOAT, "divide", *logs, fails=_DOMAIN)


def _hypot(e: Emitter, *sides: Value) -> Value:
    e.inexact = True
    result = Value(FLOAT, "0.0")
    for side in sides:
        result = e.compute(FLOAT, f"hypot({result.code}, {as_float(side)})")
    return result


def _to_int(name: str, e: Emitter, x: Value, /) -> Value:
    if x.dtype and x.dtype != "float64" and (name == "trunc" or x.kind != "float"):
        raise misfit(f"math.{name}()", x)
    if x.kind == "float":
        return e.attempt(INT, "truncate", f"{name}({x.code})", fails=NOT_AN_INT)
    return e.compute(INT, as_int(x))


def _test(name: str, e: Emitter, x: Value, /) -> Value:
    return e.compute(BOOL, f"{name}({as_float(x)})")


def _frexp(e: Emitter, x: Value, /) -> Value:
    mantissa = e.compute(FLOAT, f"mantissa_of({as_float(x)})")
    return tuple_of([mantissa, e.compute(INT, f"exponent_of({as_float(x)})")])


def _ldexp(e: Emitter, x: Value, exponent: Value, /) -> Value:
    if exponent.dtype:
        raise misfit("math.ldexp()", x, exponent)
    return e.attempt(FLOAT, "scale_by_two", as_float(x), as_int(exponent), fails=_DOMAIN)


def _whole(e: Emitter, x: Value, /) -> Value:
    return e.compute(INT, as_int(x))


def _real(e: Emitter, x: Value, /) -> Value:
    return e.compute(FLOAT, as_float(x))


NATIVE: dict[object, Callable[..., Value]] = {
    **{getattr(math, name): partial(_of_one, name) for name in _ONE_ARGUMENT.split()},
    **{getattr(math, name): partial(_of_two, name) for name in _TWO_ARGUMENTS.split()},
    **{getattr(math, name): partial(_to_int, name) for name in ("ceil", "floor", "trunc")},
    math.frexp: _frexp,
    math.gamma: partial(_of_one, "tgamma"),
    math.hypot: _hypot,
    math.isfinite: partial(_test, "is_finite"),
    math.isinf: partial(_test, "is_infinite"),
    math.isnan: partial(_test, "is_nan"),
    math.ldexp: _ldexp,
    math.lgamma: partial(_of_one, "lgamma"),
    math.log: _log,
    math.log10: partial(_of_one, "decimal_log"),
    math.log2: partial(_of_one, "binary_log"),
    math.pow: partial(_of_two, "raise"),
    math_in_python.whole: _whole,
    math_in_python.real: _real,
}

IN_PYTHON: dict[object, Callable[..., object]] = {
    getattr(math, name): getattr(math_in_python, name) for name in math_in_python.__all__
}
