"""What the lists, sets and dicts of a function hold.

Each place that makes one is a site, with a type of its own. What a site holds is known only once
everything that is put into it has been seen, so the function is translated until nothing changes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from gpmr.compiler.core.values import Value
from gpmr.model import types
from gpmr.model.types import Type

T = TypeVar("T")


class AllocationSites:
    def __init__(self) -> None:
        self.changed = False
        self.thawed: dict[Type, Callable[[Any, Value], Value]] = {}
        """A split or slice is a view, unless a list of its type is changed. This copies one."""
        self.examined: dict[Any, Any] = {}
        """Side data, which is packed only once."""
        self._made: dict[Hashable, Any] = {}

    def at(self, where: Hashable, make: Callable[[], T]) -> T:
        if where not in self._made:
            self._made[where] = make()
        found: T = self._made[where]
        return found

    def widened(self, held: Type, more: Type) -> Type:
        wider = more if held == types.NEVER else types.join(held, more)
        self.changed |= wider != held
        return wider
