"""The source behind `from_chunks`: chunks that the user's own function loads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from gpmr.io.memory.items import RowChunk
from gpmr.model.errors import UsageError
from gpmr.model.sources import Allocate, Chunk, Layout, Sizing, Source, Split, UserChunks


class _UserChunk(RowChunk, Split):
    """One item as a split and as its chunk. Packing it calls the user's `load`."""

    size = 1

    def __init__(self, index: int, item: Any, load: Callable[[Any], Any]) -> None:
        super().__init__(index)
        self._item = item
        self._load = load

    def load(self, allocate: Allocate) -> Chunk:
        return self

    def packed(self) -> tuple[Any, int]:
        return self._load(self._item), 1

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        return enumerate([self._item])


class LoadedSource(Source):
    """A chunk for each item, which is whatever `load(item)` returns."""

    unit = "chunks"
    in_memory = True

    def __init__(self, items: Iterable[Any], load: Callable[[Any], Any]) -> None:
        if not isinstance(items, Iterable) or not callable(load):
            raise UsageError("from_chunks() takes an iterable and a function that loads each item")
        self._items = list(items)
        self._load = load

    def __str__(self) -> str:
        return f"{len(self._items):,} chunks"

    def layout(self) -> Layout:
        return UserChunks()

    def identity(self) -> Any:
        return self._items, self._load

    def common(self) -> Any:
        return self._load

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        splits = (_UserChunk(at, item, self._load) for at, item in enumerate(self._items))
        return splits, len(self._items)
