"""What an expression may refer to outside a function, for the analysis in `mutations.py`.

An expression's value is a list of the program's real objects that it may be. It is empty for what
the function makes itself, and for whatever cannot change, such as a number.
"""

from __future__ import annotations

import io
import sys
from collections import defaultdict, deque
from collections.abc import (
    Collection,
    Hashable,
    Iterable,
    Iterator,
    Mapping,
    MutableMapping,
    MutableSequence,
    MutableSet,
)
from contextlib import suppress
from typing import Any

import numpy as np

from gpmr.closures.walk import ATOMS

Aliases = list[Any]
Named = dict[str, Aliases]

CONTAINERS = (MutableMapping, MutableSequence, MutableSet, deque, np.ndarray)
"""The classes of the containers that can change."""

_FEW = 32
_DEEPEST = 4
_GENERATORS = {"random": ("Random",), "numpy.random": ("Generator", "RandomState")}


class Placeholder:
    """Stands for something that is not among the program's objects as the job starts."""

    def key(self) -> Hashable:
        """Return what is equal for two that stand for the same."""
        raise NotImplementedError


class Fresh(Placeholder):
    """A container or iterator that the function has made, which holds outside objects."""

    def __init__(self, parts: list[Aliases], *, is_tuple: bool) -> None:
        self.items = merged(*parts)
        self.parts = parts if is_tuple else None
        """What a tuple holds at each position."""
        inner = (one.depth for one in self.items if isinstance(one, Fresh))
        self.depth: int = 1 + max(inner, default=0)

    def key(self) -> Hashable:
        return tuple(map(key_of, self.parts or [self.items]))


class LibraryMethod(Placeholder):
    """A library's method of an outside object."""

    def __init__(self, owner: Any, name: str) -> None:
        self.owner = owner
        self.name = name

    def key(self) -> Hashable:
        return key_of([self.owner]), self.name


class Memoised(Placeholder):
    """An object that a `keeper`, such as a memoised helper, will make and give to every call."""

    def __init__(self, keeper: Any) -> None:
        self.keeper = keeper

    def key(self) -> Hashable:
        return Memoised, id(self.keeper)


def key_of(things: Aliases) -> frozenset[Hashable]:
    """Return what is equal for two lists that stand for the same objects."""
    return frozenset(map(_key, things))


def merged(*parts: Iterable[Any]) -> Aliases:
    """Return the objects of all the parts that could change or hold what can, each once."""
    unique = {_key(one): one for part in parts for one in part if type(one) not in ATOMS}
    return list(unique.values())


def holding(*parts: Aliases, is_tuple: bool = False) -> Aliases:
    """Return a new container of these objects. The nesting is bounded, so that recursion ends."""
    made = Fresh(list(parts), is_tuple=is_tuple) if any(parts) else None
    return [made] if made and made.depth <= _DEEPEST else []


def items_of(obj: Any) -> Aliases:
    """Return what a container holds. Of a large one, that is one object of each class."""
    if isinstance(obj, Fresh):
        return obj.items
    if isinstance(obj, Memoised):
        return [obj]
    if isinstance(obj, np.ndarray):
        if obj.dtype == object:
            return _sample(obj.ravel())
        return [obj[0]] if obj.ndim > 1 and len(obj) else []  # a row is a view
    if isinstance(obj, defaultdict) and not any(obj.default_factory is c for c in ATOMS):
        return merged(_sample(dict.values(obj)), [Memoised(obj)])
    if isinstance(obj, dict):
        return _sample(dict.values(obj))
    if isinstance(obj, list | tuple | set | frozenset | deque):
        return _sample(obj)
    is_standard = type(obj).__module__ in ("builtins", "collections")
    return _sample(obj.values()) if is_standard and isinstance(obj, Mapping) else []


def item_at(obj: Any, index: Any) -> Aliases | None:
    """Return what a container holds at a constant index, or None if that is not known."""
    with suppress(LookupError, TypeError):
        if isinstance(obj, Fresh) and obj.parts:
            return obj.parts[index]
        if isinstance(obj, tuple) or type(obj) is list:
            return merged([list(obj)[index]]) if len(obj) <= _FEW else None
        if type(obj) is dict:
            return merged([obj.get(index)])
    return None


def is_consumed_by_use(obj: Any) -> bool:
    """Return whether using an object at all changes it, as with iterators and random generators."""
    if issubclass(class_ := type(obj), Iterator):
        is_output = isinstance(obj, io.IOBase) and not obj.closed and not obj.readable()
        return not (is_output or obj is sys.stdout or obj is sys.stderr)
    for module, names in _GENERATORS.items():
        own = getattr(sys.modules.get(module), "__dict__", {})
        if any(name in own and issubclass(class_, own[name]) for name in names):
            return class_ is not own.get("SystemRandom")
    return False


def _key(obj: Any) -> Hashable:
    return obj.key() if issubclass(type(obj), Placeholder) else id(obj)


def _sample(items: Collection[Any]) -> Aliases:
    if len(items) <= _FEW:
        return merged(items)
    samples = merged(dict(zip(map(type, items), items, strict=True)).values())
    return merged(samples, filter(callable, items)) if any(map(callable, samples)) else samples
