"""A source that is read once: its chunks stay in memory or on disk, and GPUs may keep copies."""

from __future__ import annotations

import threading
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from gpmr.io.fs.spill import SpillFile
from gpmr.model import sources
from gpmr.model.errors import UsageError
from gpmr.model.sources import Allocate, Bytes, Chunk, Layout, Location, Sizing, Source, Split

# Nothing waits for a read, so what matters is the number of launches.
_LARGER = 4
_ON_GPU = 256 << 20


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


class CachedChunk(Split, Chunk):
    def __init__(self, split: Split, keep: Allocate) -> None:
        self._keep = keep
        self.size = split.size
        self._split = split
        self._chunk: Chunk | None = None
        self._packed: tuple[Any, int] | None = None
        self._copies: dict[str, Any] = {}
        self._lock = threading.Lock()  # a backup attempt may load it too

    def load(self, allocate: Allocate) -> Chunk:
        self._loaded()
        return self

    def copies(self) -> dict[str, Any] | None:
        return self._copies

    def survey(self) -> Callable[[], int] | None:
        return None if self._chunk else self._split.survey()

    def surveyed(self, count: int) -> None:
        self._split.surveyed(count)

    def packed(self) -> tuple[Any, int]:
        if self._packed is None:
            self._packed = self._loaded().packed()
        return self._packed

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        return self._loaded().records(positions)

    def decode(self, raw: Any) -> Any:
        return self._loaded().decode(raw)

    def explain(self, error: Exception) -> str | None:
        return self._loaded().explain(error)

    def table(self) -> Any:
        return self._loaded().table()

    def first_line(self, lines_before: Callable[[int], int]) -> int:
        return self._loaded().first_line(lines_before)

    def origin(self) -> tuple[str | None, int]:
        return self._loaded().origin()

    def locator(self, position: int) -> Callable[[], Location]:
        return self._loaded().locator(position)

    def _loaded(self) -> Chunk:
        with self._lock:
            if self._chunk is None:
                self._chunk = self._split.load(self._keep)
                del self._split  # which may hold a file open, or a copy of the text
            return self._chunk

    def __reduce__(self) -> tuple[Any, ...]:
        return sources.sent_loaded(self, self._loaded())


@dataclass(eq=False)
class CachedPartition(Split):
    """A split that a cluster's worker keeps under `key` once it has read it.

    The `keepers` have it, and are sent no `split`. `view` is applied to what is kept.
    """

    key: tuple[str, int]
    size: int
    split: Split | None
    keepers: list[Any]
    view: Callable[[Any], Split] | None = None

    def load(self, allocate: Allocate) -> Chunk:
        assert self.split is not None
        return self.split.load(allocate)

    def files(self) -> list[str]:
        return self.split.files() if self.split else []

    def survey(self) -> Callable[[], int] | None:
        return self.split.survey() if self.split else None

    def surveyed(self, count: int) -> None:
        assert self.split is not None
        self.split.surveyed(count)

    def for_worker(self, worker: str) -> Split:
        return replace(self, split=None if worker in self.keepers else self.split, keepers=[])

    def wrapped(self, wrap: Callable[[Any], Split]) -> Split:
        return replace(self, view=wrap)


class CachedSource(Source):
    """The first job decides how it is cut. A cluster's workers keep their own."""

    living: ClassVar[weakref.WeakValueDictionary[str, CachedSource]] = weakref.WeakValueDictionary()
    """By the name in their splits' keys, so that workers can be told to forget the others."""

    def __init__(self, source: Source) -> None:
        self.unit = source.unit
        self._source = source
        self._cuts: dict[bool, tuple[list[Split], int | None, bool]] = {}

    def __str__(self) -> str:
        return f"{self._source}, cached"

    def layout(self) -> Layout:
        return self._source.layout()

    def identity(self) -> Any:
        if not self._source.repeatable():
            raise NotImplementedError
        return self._source.identity()

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        if sizing.remote not in self._cuts:
            if self._cuts and not self._source.repeatable():
                raise UsageError(
                    f"{self._source} can be read only once, and is cached for another kind of "
                    "engine; use one cluster, or none, for all its jobs"
                )
            self._cuts[sizing.remote] = self._cut(sizing), sizing.rows, sizing.apart
        splits, *cut = self._cuts[sizing.remote]
        if [sizing.rows, sizing.apart] not in ([None, False], cut):
            return self._source.splits(sizing)  # map_chunks needs them cut another way
        return iter(splits), sum(split.size for split in splits)

    def _cut(self, sizing: Sizing) -> list[Split]:
        lanes, preferred = -(-sizing.lanes // _LARGER), _LARGER * sizing.preferred
        if sizing.resident and not sizing.spread:  # a GPU maps less in the time of a lane's Python
            lanes, preferred = 1, max(preferred, min(sizing.resident, _ON_GPU))
        larger = replace(sizing, lanes=lanes, preferred=preferred, bulk=None, spread=sizing.remote)
        at_rest = self._source.in_memory and not sizing.spread  # else one worker would get it all
        found, _ = self._source.splits(larger.at_rest() if at_rest else larger)
        if not sizing.remote:
            return [CachedChunk(split, sizing.keep) for split in found]
        self.living[name := uuid.uuid4().hex] = self
        return [
            CachedPartition((name, at), split.size, split, []) for at, split in enumerate(found)
        ]
