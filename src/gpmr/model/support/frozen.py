"""Frozen dataclasses that are quick to define and to instantiate.

`dataclass(frozen=True)` compiles six methods for each class, which for all of gpmr's classes takes
as long as importing NumPy. Here only `__init__` is compiled. The type checker, and not Python,
refuses an assignment to a field.
"""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(class_: type[T]) -> type[T]:
    """Make a class a dataclass that is compared and hashed by its class and its fields."""
    class_.__doc__ = class_.__doc__ or class_.__name__  # or `dataclass` works out its signature
    built: Any = dataclass(class_, eq=False, repr=False)
    key = attrgetter("__class__", *(one.name for one in fields(built) if one.compare))
    built.__eq__ = lambda a, b: key(a) == key(b) if type(a) is type(b) else NotImplemented
    built.__hash__ = lambda self: hash(key(self))
    built.__repr__ = vars(class_).get("__repr__", _repr)
    return class_


def _repr(self: Any) -> str:
    shown = (f"{one.name}={getattr(self, one.name)!r}" for one in fields(self) if one.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
