"""The abstract values of the alias analysis in `mutations.py`.

An outside object is one that outlives a call of the analysed function. An expression's abstract
value is the list of the program's real outside objects that it may refer to. The list is empty for
objects that the function creates itself, and for immutable ones such as numbers.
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
from itertools import islice
from typing import Any

import numpy as np

from gpmr.closures.walk import ATOMS

Aliases = list[Any]
"""The outside objects and placeholders that an expression may refer to."""
AliasesByName = dict[str, Aliases]

CONTAINERS = (MutableMapping, MutableSequence, MutableSet, deque, np.ndarray)
"""The mutable container classes."""

_MAX_ITEMS_TRACKED = 32  # a larger container is sampled, which is faster but less precise
_MAX_NESTING = 4  # of new containers; objects nested more deeply are lost track of
_RANDOM_GENERATORS = {"random": ("Random",), "numpy.random": ("Generator", "RandomState")}


class Placeholder:
    """An abstract value for something that does not yet exist when the job starts."""

    def key(self) -> Hashable:
        """Return a key that is equal for placeholders that stand for the same thing."""
        raise NotImplementedError


class NewContainer(Placeholder):
    """A container or iterator that the function creates, and that holds outside objects."""

    def __init__(self, parts: list[Aliases], *, is_tuple: bool) -> None:
        self.items = merged(*parts)
        self.parts = parts if is_tuple else None
        """What a tuple holds at each position."""
        inner = (obj.depth for obj in self.items if isinstance(obj, NewContainer))
        self.depth: int = 1 + max(inner, default=0)
        self._key = tuple(map(key_of, self.parts or [self.items]))

    def key(self) -> Hashable:
        return self._key


class LibraryMethod(Placeholder):
    """A method that a library defines, bound to an outside object."""

    def __init__(self, owner: Any, name: str) -> None:
        self.owner = owner
        self.name = name

    def key(self) -> Hashable:
        return key_of([self.owner]), self.name


class CachedObject(Placeholder):
    """An object that is created at first use and then shared by every call.

    Its `cache` is what keeps it: a memoised helper, a `cached_property`, a `defaultdict`, or the
    file of a module that is not imported yet.
    """

    def __init__(self, cache: Any) -> None:
        self.cache = cache

    def key(self) -> Hashable:
        return CachedObject, id(self.cache)


def key_of(objects: Aliases) -> frozenset[Hashable]:
    """Return a key that is equal for two lists that stand for the same objects."""
    return frozenset(map(_key, objects))


def merged(*parts: Iterable[Any]) -> Aliases:
    """Return the union of several alias lists, without duplicates or immutable atoms."""
    unique = {_key(obj): obj for part in parts for obj in part if type(obj) not in ATOMS}
    return list(unique.values())


def container_of(*parts: Aliases, is_tuple: bool = False) -> Aliases:
    """Return the abstract value of a new container that holds these objects.

    Nesting is bounded, so that the analysis of a recursive function ends.
    """
    container = NewContainer(list(parts), is_tuple=is_tuple) if any(parts) else None
    return [container] if container and container.depth <= _MAX_NESTING else []


def items_of(obj: Any) -> Aliases:
    """Return the items of a container, or for a large one a sample of them."""
    if isinstance(obj, NewContainer):
        return obj.items
    if isinstance(obj, CachedObject):
        return [obj]
    if isinstance(obj, np.ndarray):
        if obj.dtype == object:
            return _sample(obj.ravel())
        return [obj[0]] if obj.ndim > 1 and len(obj) else []  # a row is a view
    if isinstance(obj, defaultdict) and not any(obj.default_factory is c for c in ATOMS):
        return merged(_sample(dict.values(obj)), [CachedObject(obj)])
    if isinstance(obj, dict):
        return _sample(dict.values(obj))
    if isinstance(obj, list | tuple | set | frozenset | deque):
        return _sample(obj)
    is_standard = type(obj).__module__ in ("builtins", "collections")
    return _sample(obj.values()) if is_standard and isinstance(obj, Mapping) else []


def item_at(obj: Any, index: Any) -> Aliases | None:
    """Return what a container holds at a constant index, or None if that is not known."""
    with suppress(LookupError, TypeError):
        if isinstance(obj, NewContainer) and obj.parts:
            return obj.parts[index]
        if isinstance(obj, tuple) or type(obj) is list:
            return merged([list(obj)[index]]) if len(obj) <= _MAX_ITEMS_TRACKED else None
        if type(obj) is dict:
            return merged([obj.get(index)])
    return None


def is_consumed_by_use(obj: Any) -> bool:
    """Return whether using an object at all changes it, as with iterators and random generators."""
    if issubclass(type(obj), Iterator):
        is_output = isinstance(obj, io.IOBase) and not obj.closed and not obj.readable()
        return not (is_output or obj is sys.stdout or obj is sys.stderr)
    return is_random_generator(obj)


def is_random_generator(obj: Any) -> bool:
    """Return whether an object is a random generator that has a state."""
    class_ = type(obj)
    for module, names in _RANDOM_GENERATORS.items():
        namespace = getattr(sys.modules.get(module), "__dict__", {})
        if any(name in namespace and issubclass(class_, namespace[name]) for name in names):
            return class_ is not namespace.get("SystemRandom")
    return False


def _key(obj: Any) -> Hashable:
    return obj.key() if issubclass(type(obj), Placeholder) else id(obj)


def _sample(items: Collection[Any]) -> Aliases:
    """Return all of a few items. Of many, return one of each class, and every callable."""
    if len(items) <= _MAX_ITEMS_TRACKED:
        return merged(items)
    is_uniform = len(set(map(type, items))) == 1  # which is found out three times as fast
    firsts = islice(items, 1 if is_uniform else None)
    samples = merged({type(item): item for item in firsts}.values())
    return merged(samples, filter(callable, items)) if any(map(callable, samples)) else samples
