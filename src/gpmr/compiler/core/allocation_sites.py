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
    """What the passes over one function have learnt about its containers."""

    def __init__(self) -> None:
        self.changed = False
        """Whether this pass has learnt something, so that another is needed."""
        self.thawed: dict[Hashable, Callable[[Any, Value], Value]] = {}
        """The read-only values that the job changes, and how to make a changeable copy of each.

        A key names a kind of value by its type, class or field names, or by what makes it.
        """
        self.examined: dict[Any, Any] = {}
        """The side data by its access path, so that it is packed only once in all passes."""
        self.wide: set[Hashable] = set()
        """The operations on ints that are computed in 128 bits; see core/integer_flow.py."""
        self.refused_messages: set[Hashable] = set()
        """The calls that would hand back every record; see frontend/messages.py."""
        self._sites: dict[Hashable, Any] = {}
        self._are_stale = False

    def begin_pass(self) -> None:
        """Prepare to translate the function once more."""
        if self._are_stale:
            self._sites.clear()
        self.changed = self._are_stale = False

    def thaw(self, what: Hashable, copy: Callable[[Any, Value], Value]) -> bool:
        """Add an entry to `thawed` and ask for another pass, or return False if it has one.

        That pass starts with empty sites, since some values will have other types in it.
        """
        if what in self.thawed:
            return False
        self.thawed[what] = copy
        self.changed = self._are_stale = True
        return True

    def widen(self, operations: set[Hashable]) -> None:
        """Add to `wide`. If that changes it, ask for another pass, as `thaw` does."""
        if not operations <= self.wide:
            self.wide |= operations
            self.changed = self._are_stale = True

    def at(self, where: Hashable, make: Callable[[], T]) -> T:
        """Return the site at a place in the program, which `make` creates on the first visit."""
        if where not in self._sites:
            self._sites[where] = make()
        found: T = self._sites[where]
        return found

    def widened(self, held: Type, more: Type) -> Type:
        """Return the type that covers both, and ask for another pass if that is not `held`."""
        wider = more if held == types.NEVER else types.join(held, more)
        self.changed |= wider != held
        return wider
