"""The record of what one of a job's functions reads and changes outside itself."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Hashable
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType
from typing import Any, NamedTuple

from gpmr.compiler.core.values import SourceLocation
from gpmr.compiler.purity import aliases
from gpmr.compiler.purity.aliases import Aliases, Memoised, Placeholder, merged

BOUND = (MethodType, BuiltinMethodType, MethodWrapperType)
"""The classes of methods that have their object."""


class Mutation(NamedTuple):
    """A place where a function changes outside state."""

    place: SourceLocation
    function: str
    state: str

    def __str__(self) -> str:
        return f"{self.place}: {self.function} changes `{self.state}`, which lives outside it"


class Footprint:
    """What has been found so far. An object counts by its id, and a variable by its place."""

    def __init__(self) -> None:
        self.mutations: list[Mutation] = []
        self.changed: set[Hashable] = set()
        self.read: set[Hashable] = set()
        self.fields = defaultdict[str, Aliases](list)
        """The outside objects that are stored in the function's own objects, by attribute."""
        self.at: tuple[FunctionType, ast.expr] | None = None
        """The expression to blame for a change that is found now, and its function."""
        self._items: dict[int, tuple[Any, Aliases]] = {}

    def found(self, things: Aliases) -> Aliases:
        """Note that the function has got hold of these outside objects, and return them."""
        things = merged(things)
        for obj in things:
            if not isinstance(obj, Placeholder):
                self.read.add(id(obj))
                owner = obj.__self__ if type(obj) in BOUND else obj
                if aliases.is_consumed_by_use(owner):
                    self.change([owner])
        return things

    def change(self, things: Aliases) -> None:
        """Note that the function changes these objects."""
        for obj in things:
            if isinstance(obj, Memoised):
                self.rebind(id(obj.keeper))
            elif not isinstance(obj, Placeholder):
                self.rebind(id(obj))

    def rebind(self, key: Hashable) -> None:
        """Note a change to the object or variable that this identifies."""
        if key not in self.changed and self.at:
            self.changed.add(key)
            function, node = self.at
            place = SourceLocation(function.__code__.co_filename, node.lineno)
            self.mutations.append(Mutation(place, function.__name__, ast.unparse(node)))

    def store(self, name: str, things: Aliases) -> None:
        """Note that an attribute of one of the function's own objects may be any of these."""
        if things:
            self.fields[name] = merged(self.fields[name], things)

    def contents(self, things: Aliases) -> Aliases:
        """Return what these containers hold. Each is looked through once, as it may be large."""
        for obj in things:
            if id(obj) not in self._items:
                self._items[id(obj)] = obj, aliases.items_of(obj)
        return merged(*(self._items[id(obj)][1] for obj in things))
