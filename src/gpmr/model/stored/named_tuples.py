"""Named tuples as a stored type.

A class counts only if it behaves just as `namedtuple` made it, apart from how it is shown and from
methods and properties that it adds. As a key, a named tuple is the plain tuple that it equals.
"""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, Generic

from gpmr.model.types import FOREIGN, Fields, Scalar, StoredRecord

_MODEL = namedtuple("_MODEL", "field")
# The members that a class must leave as `namedtuple` made them.
_BEHAVIOUR = {*dir(tuple), *vars(_MODEL), "__bool__", "__getattr__", "__reversed__", "__radd__"}
_BEHAVIOUR |= {"__call__", "__del__", "__float__", "__index__", "__int__", "__setstate__"}
_BEHAVIOUR -= {"field", "__doc__", "__module__", "__slots__", "__repr__", "__str__", "__format__"}
_BEHAVIOUR -= {"__class_getitem__", "__firstlineno__", "__static_attributes__"}


class _NamedTuples(StoredRecord):
    """The classes that `collections.namedtuple` and `typing.NamedTuple` make, and subclasses."""

    kind, is_tuple = "named tuple", True

    def covers(self, class_: Any) -> bool:
        is_tuple = isinstance(class_, type) and issubclass(class_, tuple)
        if not (is_tuple and hasattr(class_, "_fields")):
            return False
        bases = _own_bases(class_)
        return _is_unchanged(class_, tuple(id(m) for base in bases for m in vars(base).values()))

    def field_names(self, class_: Any) -> tuple[str, ...]:
        return tuple(class_._fields)

    def is_uniform(self, objects: list[Any]) -> bool:
        return not hasattr(objects[0], "__dict__")

    def type_of(self, obj: Any) -> Fields | Scalar:
        return FOREIGN if getattr(obj, "__dict__", None) else Fields(self, type(obj))

    def maker(self, fields: Fields) -> Callable[[tuple[Any, ...]], Any]:
        return partial(tuple.__new__, fields.class_)


NAMED_TUPLE = _NamedTuples()


def overrides(class_: Any, method: str) -> bool:
    """Return whether a class has a method in place of the one that `namedtuple` gives it."""
    found, usual = getattr(class_, method, None), getattr(_MODEL, method, None)
    return bool(getattr(found, "__code__", found) != getattr(usual, "__code__", usual))


def is_make(function: object) -> bool:
    """Return whether this is the function behind a named tuple's `_make`."""
    return bool(getattr(function, "__code__", None) == _MODEL._make.__code__)


def _own_bases(class_: type) -> list[type]:
    """Return the bases that may add members. Mixins can follow `tuple`, as in `SplitResult`."""
    return [base for base in class_.__mro__[:-1] if base not in (tuple, Generic)]


@lru_cache(maxsize=256)
def _is_unchanged(class_: Any, member_ids: tuple[int, ...]) -> bool:
    """Return whether neither the generated class nor a subclass replaces a field or behaviour.

    `member_ids` is only part of the cache's key, since a class can be patched.
    """
    generated = class_.__mro__[class_.__mro__.index(tuple) - 1]
    added = [base for base in _own_bases(class_) if base is not generated]
    names, members = class_._fields, vars(generated)
    return (
        all(type(members.get(name)) is type(_MODEL.field) for name in names)
        and all(_is_as_generated(name, members.get(name)) for name in _BEHAVIOUR.difference(names))
        and not any(name in _BEHAVIOUR or name in names for base in added for name in vars(base))
    )


def _is_as_generated(name: str, member: Any) -> bool:
    if name == "__new__":  # which is written anew for each class
        return "_tuple_new" in getattr(getattr(member, "__func__", None), "__globals__", ())
    members = member, vars(_MODEL).get(name)
    codes = [getattr(getattr(m, "__func__", m), "__code__", type(m)) for m in members]
    return bool(codes[0] == codes[1])  # not `is`: a class that was pickled has copies
