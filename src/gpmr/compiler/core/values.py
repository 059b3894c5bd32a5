"""What an expression stands for while it is being compiled."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Hashable, Iterable
from dataclasses import field, replace
from typing import Any

from gpmr.closures import origins
from gpmr.compiler.core.advice import lookup
from gpmr.model import types
from gpmr.model.stored.wide_ints import UNSIGNED, WIDE, covering
from gpmr.model.support.frozen import frozen
from gpmr.model.types import Sequence, Static, Tuple, Type, Vector

NUMBERS = ("bool", "int", "float")
INTEGERS = ("bool", "int")
TEXTS = ("str", "bytes")
OVERFLOW = "an integer needs more than 64 bits"
CPP_TYPES = {"bool": "bool", "int": "i64", "float": "double", "str": "Text", "bytes": "Text"}
"""The C++ type for each kind of scalar. Registering a stored scalar's impl adds an entry."""
CPP_TYPES |= {UNSIGNED.kind: "u64", WIDE.kind: "WideInt"}


@frozen
class SourceLocation:
    """A line of Python source, as messages show it. Line 0 stands for the whole file."""

    file: str
    line: int

    @property
    def is_installed(self) -> bool:
        return origins.of_file(self.file) is origins.Origin.INSTALLED

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}" if self.line else self.file


class Unsupported(Exception):
    """A refusal: the code is outside the subset. `what` completes the phrase "cannot compile ...".

    `advice` says how to rewrite the code, and is "" where `what` already does. Without it,
    core/advice.py finds general advice by the `topic` and the `operands`.
    """

    raises: type[Exception] | None = None
    """What CPython is certain to raise here, as it does for an operation on None."""
    code: str | None = None
    """The expression or statement as the user wrote it. It is "" where `what` quotes that."""
    survey: Callable[[], list[Unsupported]] | None = None
    """Finds every obstacle in the function, which takes several more translations."""

    def __init__(
        self,
        what: str,
        place: SourceLocation | None = None,
        *,
        advice: str | None = None,
        topic: str = "",
        operands: list[Type] | None = None,
    ) -> None:
        super().__init__(what)
        self.what, self.place, self.advice, self.topic = what, place, advice, topic
        self.operands = operands
        """The types that were refused. If None, the innermost `Emitter.dispatch` fills them in."""

    def obstacles(self) -> list[str]:
        """Return a line for each obstacle in the function that this refusal has stopped."""
        return list(map(str, (self.survey and self.survey()) or [self]))

    def __str__(self) -> str:
        where = f"{self.place}: " if self.place else ""
        what = f"{self.what}, in `{self.code}`" if self.code else self.what
        advice = lookup(self.topic, self.operands or ()) if self.advice is None else self.advice
        return f"{where}cannot compile {what}" + f"; {advice}" * bool(advice)


@frozen
class Value:
    """The result of an expression while compiling: its type, and C++ that gives it.

    `code` has no side effects, and no later statement changes it.

    A tuple has its items in `parts`. A union has its members there, and in `tests` the condition
    under which it is each. `const` is set for a bool or int known while compiling. `known`
    gives a literal or a piece of side data; asking makes the code depend on its value.

    An int may have `bounds` that are narrower than its type's. One from side data has its value in
    this run as its `hint`, which may guide a choice between two correct translations.
    """

    type: Type
    code: str = ""
    parts: tuple[Value, ...] = ()
    tests: tuple[str, ...] = ()
    const: int | None = None
    known: Callable[[], Any] | None = field(default=None, compare=False)
    bounds: tuple[int, int] | None = None
    hint: int | None = None

    @property
    def kind(self) -> str:
        return types.kind_of(self.type)

    @property
    def dtype(self) -> str | None:
        return self.type.dtype if isinstance(self.type, types.Scalar) else None

    @property
    def obj(self) -> object:
        return self.type.obj if isinstance(self.type, Static) else None

    @property
    def members(self) -> tuple[Value, ...]:
        """The value of each type that a union may have, or else this value alone."""
        return self.parts if self.tests else (self,)


NONE = Value(types.NONE)


def cpp_type(type_: Type) -> str | None:
    """Return the C++ type that holds a value, or None if it needs no variable of its own."""
    if isinstance(type_, types.Custom):
        return str(type_.kind.cpp)  # type: ignore[attr-defined]
    if isinstance(type_, Vector):
        return f"Vector<{native_type(type_.dtype)}, {math.prod(type_.shape)}>"
    return "Sequence" if isinstance(type_, Sequence) else CPP_TYPES.get(types.kind_of(type_))


def native_type(dtype: str) -> str:
    """Return the C++ type of an array element of a NumPy dtype."""
    named = {"bool": "bool", "float32": "float", "float64": "double"}
    return named.get(dtype) or dtype[0] + dtype.partition("int")[2]


def flag(on: object) -> str:
    """Return the C++ literal for an object's truth."""
    return "true" if on else "false"


def boolean(code: str | bool) -> Value:
    """Return the bool for a C++ condition, which is a constant if the condition is a literal."""
    if code in (True, False, "true", "false"):
        truth = code in (True, "true")
        return Value(types.BOOL, flag(truth), const=truth)
    return Value(types.BOOL, f"({code})")


def integer(number: int) -> Value:
    """Return an int constant, of the cheapest type that holds it."""
    type_ = covering(number, number)
    if type_ == types.INT:
        code = "SMALLEST" if number == -(2**63) else f"({number}LL)"
    elif type_ == UNSIGNED:
        code = f"({number}ULL)"
    else:
        high, low = divmod(number % 2**128, 2**64)
        code = f"(WideInt{{{low}ULL, {high}ULL, {flag(number < 0)}, {flag(type_ is None)}}})"
    return Value(type_ or WIDE, code, const=number)


def is_wide(value: Value) -> bool:
    """Return whether a value has one of the types for ints past 64 bits."""
    return value.type is UNSIGNED or value.type is WIDE


def real(number: float) -> Value:
    """Return a float constant, exactly."""
    if math.isfinite(number):
        return Value(types.FLOAT, f"({number.hex()})")
    return Value(types.FLOAT, f"from_bits({struct.unpack('Q', struct.pack('d', number))[0]}ULL)")


def tuple_of(items: Iterable[Value], names: tuple[str, ...] = ()) -> Value:
    parts = tuple(items)
    return Value(Tuple(tuple(part.type for part in parts), names), parts=parts)


def static(obj: Hashable) -> Value:
    """Return a static value: an object, such as a function, that exists only while compiling."""
    return Value(Static(obj))


def constant_of(value: Value, what: str) -> Any:
    """Return the object that a value must be at compile time, or raise `Unsupported`.

    `what` names the value in that refusal, as "a pattern" does.
    """
    if value.known:
        return value.known()
    if value.kind == "tuple":
        return tuple(constant_of(part, what) for part in value.parts)
    if value.kind in ("None", "static") or value.const is not None:
        return value.obj if value.const is None else value.const
    raise Unsupported(f"{what} that is computed", advice="write it out, or keep it in a global")


def as_int(value: Value) -> str:
    """Return C++ for a value as an index or count. Raise `Unsupported` if it is no integer."""
    if (value := underlying(value)).kind not in INTEGERS or value.dtype == "bool":
        raise Unsupported(f"{value.type} where an integer is needed", topic="types")
    return f"(i64){value.code}"


def as_float(value: Value) -> str:
    """Return C++ for a number as a double. Raise `Unsupported` if it is no number."""
    if (value := underlying(value)).kind not in NUMBERS:
        raise Unsupported(f"{value.type} where a number is needed", topic="types")
    return f"(double){value.code}"


def underlying(value: Value) -> Value:
    """Return a member of an `IntEnum` or the like as its int or str, and any other as it is."""
    record = value.type.record if isinstance(value.type, Tuple) else None
    return value.parts[0] if record and record.is_its_field else value


def without_dtype(value: Value) -> Value:
    """Return a NumPy scalar as the Python number that it equals, and any other value as it is."""
    return replace(value, type=types.Scalar(value.kind)) if value.dtype else value


def as_key(value: Value) -> Value:
    """Return an item of a key with the type that is stored, which has no dtype and no hint."""
    value = without_dtype(value)
    return (
        replace(value, type=value.type.general) if isinstance(value.type, types.Scalar) else value
    )


def misfit(what: str, *values: Value) -> Unsupported:
    """Return the refusal of an operation, `what`, on values of these types."""
    operands = [value.type for value in values]
    shown = ", ".join(map(str, operands)) or "no arguments"
    return Unsupported(f"{what} with {shown}", topic="types", operands=operands)


def not_for_none(
    refusal: Unsupported, *values: Value, raises: type[Exception] = TypeError
) -> Unsupported:
    """Mark a refusal with the exception that CPython raises if one of the values is None."""
    refusal.raises = raises if any(value.kind == "None" for value in values) else None
    return refusal
