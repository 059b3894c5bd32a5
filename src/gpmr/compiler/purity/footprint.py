"""The result of the alias analysis: what one function reads and changes outside itself."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Hashable
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType
from typing import Any, NamedTuple

from gpmr.compiler.core.values import SourceLocation
from gpmr.compiler.purity import aliases
from gpmr.compiler.purity.aliases import Aliases, CachedObject, Placeholder, merged

BOUND_METHOD_TYPES = (MethodType, BuiltinMethodType, MethodWrapperType)
"""The classes of bound methods."""
ANYTHING = object()
"""What a function is taken to change if it could not be followed to its end."""


class Mutation(NamedTuple):
    """A place where a function changes outside state."""

    location: SourceLocation
    function: str
    state: str
    """The source text of the expression that is changed."""
    is_random: bool = False
    """Whether that is a random generator."""

    def __str__(self) -> str:
        return f"{self.location}: {self.function} changes `{self.state}`, which lives outside it"


class Footprint:
    """The outside objects and variables that a function has been found to read and change.

    An object is identified by its id, a closure variable by the id of its cell, and a global by the
    id of its namespace together with its name.
    """

    def __init__(self) -> None:
        self.mutations: list[Mutation] = []
        self.changed: set[Hashable] = set()
        self.read: set[Hashable] = set()
        self.fields = defaultdict[str, Aliases](list)
        """By attribute name, the outside objects stored in objects that the function creates."""
        self.blamed: tuple[FunctionType, ast.expr] | None = None
        """The function and the expression at which the next change is reported."""
        self._items: dict[int, tuple[Any, Aliases]] = {}

    def record_read(self, objects: Aliases) -> Aliases:
        """Record that the function reads these objects, and return them merged.

        Reading an iterator or a random generator counts as changing it.
        """
        objects = merged(objects)
        for obj in objects:
            if not isinstance(obj, Placeholder):
                self.read.add(id(obj))
                owner = obj.__self__ if type(obj) in BOUND_METHOD_TYPES else obj
                if aliases.is_consumed_by_use(owner):
                    self.record_change([owner])
        return objects

    def record_change(self, objects: Aliases) -> None:
        """Record that the function mutates these objects."""
        for obj in objects:
            if isinstance(obj, CachedObject):
                self.record_write(id(obj.cache))
            elif not isinstance(obj, Placeholder):
                self.record_write(id(obj), is_random=aliases.is_random_generator(obj))

    def record_write(self, key: Hashable, *, is_random: bool = False) -> None:
        """Record the first write to the object or variable with this key."""
        if key not in self.changed and self.blamed:
            self.changed.add(key)
            function, node = self.blamed
            location = SourceLocation(function.__code__.co_filename, node.lineno)
            self.mutations.append(
                Mutation(location, function.__name__, ast.unparse(node), is_random)
            )

    def record_field(self, name: str, objects: Aliases) -> None:
        """Record that this attribute of an object that the function creates may be any of these."""
        if objects:
            self.fields[name] = merged(self.fields[name], objects)

    def contents(self, objects: Aliases) -> Aliases:
        """Return the items of these containers. Each is scanned only once, as it may be large."""
        for obj in objects:
            if id(obj) not in self._items:
                self._items[id(obj)] = obj, aliases.items_of(obj)
        return merged(*(self._items[id(obj)][1] for obj in objects))
