"""Tuples with named fields, as CPython sees them: rows, and users' named tuples."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial
from typing import Any, Generic

from gpmr.model.types import Fields

_MODEL = namedtuple("_MODEL", "field")
_BEHAVIOUR = {*dir(tuple), *vars(_MODEL), "__bool__", "__getattr__", "__reversed__", "__radd__"}
_BEHAVIOUR |= {"__call__", "__del__", "__float__", "__index__", "__int__", "__setstate__"}
_BEHAVIOUR -= {"field", "__doc__", "__module__", "__slots__", "__repr__", "__str__", "__format__"}
_BEHAVIOUR -= {"__class_getitem__", "__firstlineno__", "__static_attributes__"}


class Row(tuple[Any, ...]):
    """A tuple whose items are also `row.name` and `row["name"]`."""

    __slots__ = ()
    _names: tuple[str, ...] = ()

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            if index not in self._names:
                raise KeyError(f"{index!r} is not among the fields {', '.join(self._names)}")
            index = self._names.index(index)
        return super().__getitem__(index)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{name!r} is not among the fields {', '.join(self._names)}")

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self._names, tuple(self))


@cache
def row_class(names: tuple[str, ...]) -> type[Row]:
    fields = {
        name: property(lambda row, at=at: tuple.__getitem__(row, at))  # type: ignore[misc]
        for at, name in enumerate(names)
        if not name.startswith("_")
    }
    return type("Row", (Row,), {"__slots__": (), "_names": names, **fields})


def maker(names: tuple[str, ...]) -> Callable[[Iterable[Any]], Any]:
    """What makes a tuple with these names from its items."""
    return partial(tuple.__new__, names.class_ if isinstance(names, Fields) else row_class(names))


def is_named_tuple(class_: object) -> bool:
    """Whether `namedtuple` made it or its base, and it changes nothing that such a tuple does."""
    is_tuple = isinstance(class_, type) and issubclass(class_, tuple)
    if not (is_tuple and hasattr(class_, "_fields")):
        return False
    bases = class_.__mro__[:-2]  # type: ignore[attr-defined]
    return _is_unchanged(class_, tuple(id(m) for base in bases for m in vars(base).values()))


def is_make(function: object) -> bool:
    """Whether it is the function behind a named tuple's `_make`."""
    return bool(getattr(function, "__code__", None) == _MODEL._make.__code__)


def overrides(class_: type, name: str) -> bool:
    """Whether a named tuple's class has its own way to be shown."""
    found, usual = getattr(class_, name), getattr(_MODEL, name)
    return bool(getattr(found, "__code__", found) != getattr(usual, "__code__", usual))


@lru_cache(maxsize=256)
def _is_unchanged(class_: Any, members: tuple[int, ...]) -> bool:
    """The ids of its `members` are in the key of the cache, since a class can be patched."""
    *added, made = [base for base in class_.__mro__[:-1] if base not in (tuple, Generic)]
    names, own = class_._fields, vars(made)
    return (
        all(type(own.get(name)) is type(_MODEL.field) for name in names)
        and all(_is_as_made(name, own.get(name)) for name in _BEHAVIOUR.difference(names))
        and not any(name in _BEHAVIOUR or name in names for base in added for name in vars(base))
    )


def _is_as_made(name: str, member: Any) -> bool:
    if name == "__new__":  # which is written anew for each class
        return "_tuple_new" in getattr(getattr(member, "__func__", None), "__globals__", ())
    members = member, vars(_MODEL).get(name)
    codes = [getattr(getattr(m, "__func__", m), "__code__", type(m)) for m in members]
    return bool(codes[0] == codes[1])  # a class that was pickled has copies


def _rebuilt(names: tuple[str, ...], items: tuple[Any, ...]) -> Row:
    return row_class(names)(items)
