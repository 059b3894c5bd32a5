"""The types that compiled code knows."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass


@dataclass(frozen=True)
class Scalar:
    """`dtype` marks a NumPy scalar, which is held like Python's but follows NumPy's rules."""

    kind: str
    dtype: str | None = None

    def __str__(self) -> str:
        return f"numpy.{self.dtype}" if self.dtype else self.kind


@dataclass(frozen=True)
class Tuple:
    items: tuple[Type, ...]

    def __str__(self) -> str:
        return f"tuple[{', '.join(map(str, self.items))}]"


@dataclass(frozen=True)
class Sequence:
    """A range, list, array or long tuple: `kind` says which. Its length is not part of the type."""

    kind: str
    element: Type

    def __str__(self) -> str:
        return f"{self.kind}[{self.element}]"


@dataclass(frozen=True)
class Union:
    """At least two members, none a union, and at most one tuple of each length."""

    members: tuple[Type, ...]

    def __str__(self) -> str:
        return " | ".join(map(str, self.members))


@dataclass(frozen=True)
class Static:
    """A function, module or the like, which exists only while compiling."""

    thing: Hashable

    def __str__(self) -> str:
        return str(getattr(self.thing, "__name__", self.thing))


Type = Scalar | Tuple | Sequence | Union | Static

NONE = Scalar("None")
BOOL = Scalar("bool")
INT = Scalar("int")
FLOAT = Scalar("float")
STR = Scalar("str")
BYTES = Scalar("bytes")
FOREIGN = Scalar("object")
"""Data that has no compiled form, such as a dict or an int past 64 bits."""
NEVER = Scalar("never")
"""The element of an empty list."""
UNBOUND = Scalar("unbound")
"""A variable that has not been assigned."""

_DTYPE_KINDS = {"b": "bool", "i": "int", "u": "int", "f": "float"}
DTYPES = ("bool", "float32", "float64", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)))


def numpy_scalar(dtype: str) -> Scalar:
    return Scalar(_DTYPE_KINDS[dtype[0]], dtype)


def kind_of(type_: Type) -> str:
    """What the compiler's tables call a type; a long tuple is a "sequence"."""
    if isinstance(type_, Scalar):
        return type_.kind
    return type(type_).__name__.lower()


def members_of(type_: Type) -> tuple[Type, ...]:
    return type_.members if isinstance(type_, Union) else (type_,)


def variant_of(type_: Type) -> Hashable:
    """What tells a union's members apart at run time."""
    return len(type_.items) if isinstance(type_, Tuple) else type_


def join(*types: Type) -> Type:
    """The type that covers all of `types`."""
    found: dict[Hashable, Type] = {}
    for member in (member for type_ in types for member in members_of(type_)):
        earlier = found.get(variant_of(member))
        if isinstance(earlier, Tuple) and isinstance(member, Tuple):
            found[variant_of(member)] = Tuple(tuple(map(join, earlier.items, member.items)))
        else:
            found[variant_of(member)] = member
    members = tuple(sorted(found.values(), key=str))
    return members[0] if len(members) == 1 else Union(members)
