"""The entries of a program's side data, as the compiler hands them to a device.

A small entry is plain bytes. A large one is *linked*: it has memory of its own in each memory space
that needs it, so that it is copied or built there once (devices/memory/side_data.py).
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gpmr.model.data import rows
from gpmr.model.data.blocks import Column
from gpmr.model.types import Type


class LinkedEntry:
    """An entry that lies outside the buffer of the small ones."""

    def __init__(self) -> None:
        self.placed: dict[Any, Any] = {}
        """What each memory space has made of it."""


SideEntries = tuple[bytes | LinkedEntry, ...]


class ArrayEntry(LinkedEntry):
    """An array's axes, followed by its elements or, if it is on a GPU, by their address."""

    def __init__(self, array: Any) -> None:
        super().__init__()
        self.array = array


class TableEntry(LinkedEntry):
    """A hash table of some distinct keys and their values, each given as consecutive columns.

    An entry of the table is its key's hash, a cell for the key and a cell for the value. A cell is
    the row itself if that has one type and a fixed size. Otherwise it is a word with the row's
    offset in bytes from the table's start, above a byte for the index of its type.
    """

    def __init__(self, keys: list[Column], values: list[Column]) -> None:
        super().__init__()
        self.keys = keys
        self.values = values
        self.key_types, self.value_types = (
            tuple(dict.fromkeys(type_ for part in parts for type_ in part.types))
            for parts in (keys, values)
        )

    @property
    def has_cells(self) -> bool:
        """Whether it has rows, and so few types that a byte can number them."""
        return all(0 < len(members) <= 256 for members in (self.key_types, self.value_types))


def is_inline(members: tuple[Type, ...]) -> bool:
    """Return whether a table's cells hold rows of these types themselves."""
    return len(members) == 1 and not rows.has_heap(members[0])


def cell_words(members: tuple[Type, ...]) -> int:
    """Return the size of a table's cells for rows of these types."""
    return rows.width(members[0]) if is_inline(members) else 1


class LookupTable(Mapping[Any, Any]):
    """The base of the mappings that are rows already, which compiled code reads where they lie."""

    _entry: TableEntry
