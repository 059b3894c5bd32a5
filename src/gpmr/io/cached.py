"""A source that is read once: its chunks stay in host memory, and devices may keep copies."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from gpmr.model import sources
from gpmr.model.sources import Allocate, Bytes, Chunk, Layout, Location, Sizing, Source, Split

# Nothing waits for a read, so what matters is the number of launches.
_LARGER = 4


class _Kept(Split, Chunk):
    def __init__(self, split: Split) -> None:
        self.size = split.size
        self._split = split
        self._chunk: Chunk | None = None
        self._packed: tuple[Bytes, int] | None = None
        self._copies: dict[str, Any] = {}

    def load(self, allocate: Allocate) -> Chunk:
        self._loaded()
        return self

    def copies(self) -> dict[str, Any] | None:
        return self._copies

    def packed(self) -> tuple[Bytes, int]:
        if self._packed is None:
            self._packed = self._loaded().packed()
        return self._packed

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        return self._loaded().records(positions)

    def decode(self, raw: Any) -> Any:
        return self._loaded().decode(raw)

    def locator(self, position: int) -> Callable[[], Location]:
        return self._loaded().locator(position)

    def _loaded(self) -> Chunk:
        if self._chunk is None:
            self._chunk = self._split.load(sources.allocate)
        return self._chunk

    def __getstate__(self) -> dict[str, Any]:
        return {"size": self.size, "_chunk": self._loaded(), "_packed": None, "_copies": {}}


class CachedSource(Source):
    """The first job decides how it is cut."""

    def __init__(self, source: Source) -> None:
        self.unit = source.unit
        self._source = source
        self._splits: list[Split] | None = None

    def __str__(self) -> str:
        return f"{self._source}, cached"

    def layout(self) -> Layout:
        return self._source.layout()

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        if self._splits is None:
            lanes, preferred = -(-sizing.lanes // _LARGER), _LARGER * sizing.preferred
            found, _ = self._source.splits(replace(sizing, lanes=lanes, preferred=preferred))
            self._splits = [_Kept(split) for split in found]
        return iter(self._splits), sum(split.size for split in self._splits)
