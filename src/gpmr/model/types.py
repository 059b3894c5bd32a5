"""The types that compiled code knows."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from gpmr.model.support.frozen import frozen


@frozen
class Scalar:
    """`dtype` marks a NumPy scalar, which is held like Python's but follows NumPy's rules."""

    kind: str
    dtype: str | None = None

    def __str__(self) -> str:
        return f"numpy.{self.dtype}" if self.dtype else self.kind


class Fields(tuple[str, ...]):
    """The names of a named tuple's items, which bring its class along."""

    class_: Any

    def __new__(cls, class_: Any) -> Fields:
        fields = super().__new__(cls, class_._fields)
        fields.class_ = class_
        return fields

    def __reduce__(self) -> tuple[Any, ...]:
        return Fields, (self.class_,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fields) and other.class_ is self.class_

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.class_)


@frozen
class Tuple:
    """A row or a named tuple has `names`, by which its items can also be read."""

    items: tuple[Type, ...]
    names: tuple[str, ...] = ()

    def __str__(self) -> str:
        name = self.names.class_.__name__ if isinstance(self.names, Fields) else "tuple"
        return f"{name}[{', '.join(map(str, self.items))}]"


@frozen
class Lookup:
    """Says that a list's elements are rows of one of the launch's columns.

    The list holds their numbers, or if `indirect` the addresses of their numbers.
    """

    column: str
    types: tuple[Type, ...]
    indirect: bool = False


@frozen
class Sequence:
    """A range, list, array or long tuple: `kind` says which. Only an array may know its length."""

    kind: str
    element: Type
    length: int | None = None
    lookup: Lookup | None = None

    def __str__(self) -> str:
        return f"{self.kind}[{self.element}{'' if self.length is None else f', {self.length}'}]"


@frozen
class Vector:
    """A small array that a function has computed. It is held by value, and so in registers."""

    dtype: str
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return str(array_of(self.dtype, self.shape))


@frozen
class Union:
    """At least two members, none a union, and at most one tuple of each length and class."""

    members: tuple[Type, ...]

    def __str__(self) -> str:
        return " | ".join(map(str, self.members))


@frozen
class Static:
    """A function, module or the like, which exists only while compiling."""

    obj: Hashable

    def __str__(self) -> str:
        return str(getattr(self.obj, "__name__", self.obj))


@frozen
class Custom:
    """Something that lasts only as long as a record, such as a match. See compiler/core/type_impls.py."""

    kind: Hashable

    def __str__(self) -> str:
        return str(self.kind)


Type = Scalar | Tuple | Sequence | Vector | Union | Static | Custom
Shape = tuple[int | None, ...]

NONE = Scalar("None")
BOOL = Scalar("bool")
INT = Scalar("int")
FLOAT = Scalar("float")
STR = Scalar("str")
BYTES = Scalar("bytes")
DATE = Scalar("date")
"""Days since 1970, as in Arrow."""
DATETIME = Scalar("datetime")
"""Without a zone: microseconds since 1970."""
TIMEDELTA = Scalar("timedelta")
"""Microseconds."""
AWARE = Scalar("aware datetime")
"""A datetime with a fixed offset: microseconds since 1970 in UTC, and then the offset's."""
TIMES = ("date", "datetime", "timedelta", AWARE.kind)
FOREIGN = Scalar("object")
"""Data that has no compiled form, such as a dict or an int past 64 bits."""
ODD_KEY = Scalar("odd key")
"""A key that has no compiled form, such as a Decimal. It is stored with its encoding."""
NEVER = Scalar("never")
"""The element of an empty list."""
UNBOUND = Scalar("unbound")
"""A variable that has not been assigned."""

_DTYPE_KINDS = {"b": "bool", "i": "int", "u": "int", "f": "float"}
DTYPES = ("bool", "float32", "float64", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)))


def numpy_scalar(dtype: str) -> Scalar:
    return Scalar(_DTYPE_KINDS[dtype[0]], dtype)


def array_of(dtype: str, shape: Shape) -> Type:
    type_: Type = numpy_scalar(dtype)
    for length in reversed(shape):
        type_ = Sequence("array", type_, length)
    return type_


def array_parts(type_: Type) -> tuple[str, Shape] | None:
    """An array's dtype and shape, or None for any other type."""
    if isinstance(type_, Vector):
        return type_.dtype, type_.shape
    shape: Shape = ()
    while isinstance(type_, Sequence) and type_.kind == "array":
        shape, type_ = (*shape, type_.length), type_.element
    return (str(type_.dtype), shape) if shape and isinstance(type_, Scalar) else None


def fixed(shape: Shape) -> tuple[int, ...] | None:
    """The shape, if all of it is known."""
    known = tuple(length for length in shape if length is not None)
    return known if len(known) == len(shape) else None


def is_plain_key(type_: Type) -> bool:
    """Whether it is one kind of key: no unions, lists or arrays."""
    if isinstance(type_, Tuple):
        return all(map(is_plain_key, type_.items))
    return kind_of(type_) in ("None", "bool", "int", "float", "str", "bytes", *TIMES)


def kind_of(type_: Type) -> str:
    """What the compiler's tables call a type; a long tuple is a "sequence"."""
    if isinstance(type_, Scalar):
        return type_.kind
    return "sequence" if isinstance(type_, Sequence) else type(type_).__name__.lower()


def members_of(type_: Type) -> tuple[Type, ...]:
    return type_.members if isinstance(type_, Union) else (type_,)


def parts_of(type_: Type) -> tuple[Type, ...]:
    """A tuple's items or a union's members. Other types have none."""
    if isinstance(type_, Tuple):
        return type_.items
    return type_.members if isinstance(type_, Union) else ()


def variant_of(type_: Type) -> Hashable:
    """What tells a union's members apart at run time."""
    if isinstance(type_, Tuple):
        return type_.names if isinstance(type_.names, Fields) else len(type_.items)
    return type_


def join(*types: Type) -> Type:
    """The type that covers all of `types`."""
    found: dict[Hashable, Type] = {}
    for member in (member for type_ in types for member in members_of(type_)):
        earlier = found.get(variant_of(member))
        if isinstance(earlier, Tuple) and isinstance(member, Tuple):
            names = member.names if member.names == earlier.names else ()
            found[variant_of(member)] = Tuple(tuple(map(join, earlier.items, member.items)), names)
        else:
            found[variant_of(member)] = member
    members = tuple(sorted(found.values(), key=str))
    return members[0] if len(members) == 1 else Union(members)
