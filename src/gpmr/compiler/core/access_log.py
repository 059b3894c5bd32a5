"""A log of the variables and containers that translated code reads and changes.

The compiler sometimes relies on a value for longer than CPython does, or runs code earlier. Every
function is inlined, so this log shows whether anything in between could tell the difference. A
place is a variable's storage, or the `TypeImpl` shared by the containers of one allocation site.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from enum import Enum, auto
from typing import NamedTuple


class Use(Enum):
    """What an access does to its place."""

    CREATE = auto()
    READ = auto()
    WRITE = auto()


class Access(NamedTuple):
    """One use of a variable or container."""

    use: Use
    place: Hashable
    loops: int
    """The number of loops around the access."""


class AccessLog:
    """The accesses of one translation, in the order in which their code was emitted."""

    def __init__(self) -> None:
        self.entries: list[Access] = []
        self.watchers: dict[Hashable, Callable[[Access], None]] = {}
        """Each of these is called with every new entry."""

    @property
    def position(self) -> int:
        """The current end of the log, for a later call to `places`."""
        return len(self.entries)

    def add(self, access: Access) -> None:
        self.entries.append(access)
        for watcher in self.watchers.values():
            watcher(access)

    def places(self, use: Use, start: int, stop: int | None = None) -> set[Hashable]:
        """Return the places that were used in this way between two positions of the log."""
        return {access.place for access in self.entries[start:stop] if access.use is use}
