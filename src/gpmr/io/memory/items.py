"""Python objects as a source (`from_items`), and what all in-memory sources of rows share."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from gpmr.closures.walk import Closure
from gpmr.model import sources, stored, types
from gpmr.model.data import inference, ragged_keys, rows
from gpmr.model.errors import UsageError
from gpmr.model.records import Row
from gpmr.model.sources import Allocate, ArrayRows, Chunk, Layout, Location, PackedRows
from gpmr.model.stored import dicts
from gpmr.model.stored.instances import INSTANCE
from gpmr.model.stored.named_tuples import NAMED_TUPLE

_MOST_LENGTHS = 8  # of tuples that keep a type each, and so get code for each length


class RowSource(sources.Source):
    """A source over anything that has a length and can be sliced, at about `row_bytes` a row."""

    in_memory = True

    def __init__(self, items: Any, row_bytes: int) -> None:
        self._items = items
        self._row_bytes = max(1, row_bytes)

    def identity(self) -> Any:
        return self._items

    def host_bytes(self) -> int | None:
        return None if self.on_gpu else self.rough_bytes()

    def rough_bytes(self) -> int:
        return len(self._items) * self._row_bytes

    def placed(self) -> sources.Source | None:
        return self

    def splits(self, sizing: sources.Sizing) -> tuple[Iterator[sources.Split], int | None]:
        count = len(self._items)
        step = sizing.rows or sizing.units(count, self._row_bytes, 1)
        return (
            self._split(self._items[at : at + step], at, sizing) for at in range(0, count, step)
        ), count

    def whole(self, sizing: sources.Sizing, max_bytes: int) -> sources.Split | None:
        if not 0 < self.rough_bytes() <= max_bytes:
            return None
        return next(self.splits(replace(sizing, rows=len(self._items)))[0])

    def _split(self, items: Any, first: int, sizing: sources.Sizing) -> sources.Split:
        """Return the split for a slice of the items, whose first has the number `first`."""
        return _ItemSplit(items, first, self.layout())


class RowChunk(Chunk):
    """A chunk whose records are located by their numbers in the input, counted from `first`."""

    def __init__(self, first: int) -> None:
        self.first = first

    def origin(self) -> tuple[str | None, int]:
        return None, self.first

    def locator(self, position: int) -> Callable[[], Location]:
        return partial(Location, index=self.first + position)


class _ItemSplit(sources.Split):
    """A slice of a list or of a range."""

    def __init__(self, items: Any, first: int, layout: Layout) -> None:
        self.items = items
        self.first = first
        self.layout = layout
        self.size = len(items)

    def load(self, allocate: Allocate) -> Chunk:
        return _ItemChunk(self, allocate)


class _ItemChunk(RowChunk):
    """Python objects, which are packed into rows only if compiled code asks for them."""

    def __init__(self, split: _ItemSplit, allocate: Allocate) -> None:
        super().__init__(split.first)
        self._split = split
        self._allocate = allocate

    def packed(self) -> tuple[Any, int]:
        items, layout = self._split.items, self._split.layout
        if isinstance(layout, PackedRows):
            words, offsets = rows.pack(layout.type, list(items))
            parts = [offsets[:-1] + len(items)] if rows.has_heap(layout.type) else []
            parts.append(words.view(np.int64))
        else:
            parts = [items.start + items.step * np.arange(len(items), dtype=np.int64)]
        buffer = self._allocate(sum(part.nbytes for part in parts))
        np.concatenate(parts, out=buffer.view(np.int64))
        return buffer, len(items)

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        items = self._split.items
        if positions is None:
            return enumerate(items)
        return ((at, _own_copy(items[at], {})) for at in positions)

    def detached(self) -> Chunk:
        split = self._split
        copies = [_own_copy(item, {}) for item in split.items]
        return _ItemChunk(_ItemSplit(copies, split.first, split.layout), self._allocate)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_allocate": sources.allocate}


class ItemSource(RowSource):
    """The items of an iterable, copied into a list unless it is a range."""

    in_memory = False

    def __init__(self, items: Iterable[Any]) -> None:
        if not isinstance(items, Iterable):
            raise UsageError(f"from_items() takes an iterable, not {type(items).__name__}")
        kept = items if isinstance(items, range) else list(items)
        sample = kept[:: max(1, len(kept) // 64)]
        size = 8 if isinstance(kept, range) else sum(map(_size_of, sample)) // max(1, len(sample))
        super().__init__(kept, size)

    def __str__(self) -> str:
        return f"{len(self._items):,} items"

    def layout(self) -> Layout:
        return self._layout

    def user_code(self) -> list[Any]:
        return self._code

    @cached_property
    def _code(self) -> list[Any]:
        """The user's classes and functions that the items are instances of, or hold."""
        closure = Closure([self._items])
        return [*closure.classes, *closure.functions]

    @cached_property
    def _layout(self) -> Layout:
        items = self._items
        if isinstance(items, range):
            fits = max(abs(items.start), abs(items.stop), abs(items.step)) < 2**62
            if fits:
                return ArrayRows("int64", ())
        inferred = inference.infer(list(items))
        return PackedRows(ragged_keys.loosened(inferred, _MOST_LENGTHS), inferred)


def _size_of(item: Any) -> int:
    """Estimate an item's bytes, looking one level into a tuple or a list."""
    inner = sum(map(sys.getsizeof, item)) if isinstance(item, tuple | list) else 0
    return sys.getsizeof(item) + inner


def _own_copy(item: Any, copies: dict[int, Any], depth: int = 0) -> Any:
    """Copy the containers and instances in a handed-back item, as compiled code and workers do.

    Other objects are shared. `copies` has those that are made already, by the original's id.
    """
    inner = partial(_own_copy, copies=copies, depth=depth + 1)
    if id(item) in copies:
        return copies[id(item)]
    if type(item) is tuple or isinstance(item, Row) or NAMED_TUPLE.covers(type(item)):
        return tuple.__new__(type(item), map(inner, item))
    if type(item) is list or type(item) in dicts.CLASSES:
        copies[id(item)] = made = item.copy()
        if isinstance(item, list | dict):
            for place, part in item.items() if isinstance(item, dict) else enumerate(item):
                made[place] = inner(part)
        elif list(made) != list(item):  # a set's copy can have another order
            copies[id(item)] = item
    elif depth < inference.DEEPEST and _is_stored_instance(item):
        copies[id(item)] = made = object.__new__(type(item))
        for name in stored.fields_of(item) or ():
            object.__setattr__(made, name, inner(getattr(item, name)))
    return copies.get(id(item), item)


def _is_stored_instance(item: Any) -> bool:
    """Return whether compiled code gets the item's fields, and so cannot tell it from a copy."""
    return INSTANCE.covers(type(item)) and inference.infer([item]) != types.FOREIGN
