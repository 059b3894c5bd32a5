"""A source that is read once: its chunks stay in memory or on disk, and GPUs may keep copies."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from gpmr.io.spill import SpillFile
from gpmr.model import sources
from gpmr.model.sources import Allocate, Bytes, Chunk, Layout, Location, Sizing, Source, Split

# Nothing waits for a read, so what matters is the number of launches.
_LARGER = 4


class CacheMemory:
    """Memory for an engine's cached chunks: up to `room` bytes of the host's, and then a file's."""

    def __init__(self, room: int, spill_dir: str | None) -> None:
        self._room = room
        self._spill_dir = spill_dir
        self._file: Callable[[], SpillFile | None] = lambda: None
        self._lock = threading.RLock()

    def __call__(self, size: int) -> Bytes:
        with self._lock:
            if size <= self._room:
                memory = sources.allocate(size)
                self._change(-size)
                weakref.finalize(memory.base, self._change, size)
                return memory
            file = self._file() or SpillFile(self._spill_dir)
            self._file = weakref.ref(file)
        memory = file.mapped(size)
        weakref.finalize(memory.base, _hold, file)
        return memory

    def _change(self, size: int) -> None:
        with self._lock:
            self._room += size


def _hold(file: SpillFile) -> None:
    """Its arguments live as long as the memory does."""


class _Kept(Split, Chunk):
    def __init__(self, split: Split, keep: Allocate) -> None:
        self._keep = keep
        self.size = split.size
        self._split = split
        self._chunk: Chunk | None = None
        self._packed: tuple[Any, int] | None = None
        self._copies: dict[str, Any] = {}

    def load(self, allocate: Allocate) -> Chunk:
        self._loaded()
        return self

    def copies(self) -> dict[str, Any] | None:
        return self._copies

    def packed(self) -> tuple[Any, int]:
        if self._packed is None:
            self._packed = self._loaded().packed()
        return self._packed

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        return self._loaded().records(positions)

    def decode(self, raw: Any) -> Any:
        return self._loaded().decode(raw)

    def table(self) -> Any:
        return self._loaded().table()

    def first_line(self, lines_before: Callable[[int], int]) -> int:
        return self._loaded().first_line(lines_before)

    def origin(self) -> tuple[str | None, int]:
        return self._loaded().origin()

    def locator(self, position: int) -> Callable[[], Location]:
        return self._loaded().locator(position)

    def _loaded(self) -> Chunk:
        if self._chunk is None:
            self._chunk = self._split.load(self._keep)
            del self._split  # which may hold a file open, or a copy of the text
        return self._chunk

    def __getstate__(self) -> dict[str, Any]:
        return {"size": self.size, "_chunk": self._loaded(), "_packed": None, "_copies": {}}


class CachedSource(Source):
    """The first job decides how it is cut."""

    def __init__(self, source: Source) -> None:
        self.unit = source.unit
        self._source = source
        self._splits: list[Split] | None = None
        self._cut: tuple[int | None, bool] = None, False

    def __str__(self) -> str:
        return f"{self._source}, cached"

    def layout(self) -> Layout:
        return self._source.layout()

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        if self._splits is None:
            lanes, preferred = -(-sizing.lanes // _LARGER), _LARGER * sizing.preferred
            larger = replace(sizing, lanes=lanes, preferred=preferred, bulk=None)
            found, _ = self._source.splits(larger.at_rest() if self._source.in_memory else larger)
            self._splits = [_Kept(split, sizing.keep) for split in found]
            self._cut = sizing.rows, sizing.apart
        if (sizing.rows, sizing.apart) not in ((None, False), self._cut):
            return self._source.splits(sizing)  # map_chunks needs them cut another way
        return iter(self._splits), sum(split.size for split in self._splits)
