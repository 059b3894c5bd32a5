"""`Dataset.cache`: a source that is read once, and whose chunks then stay in memory or on disk.

GPUs may keep copies of the chunks too. On a cluster, each worker keeps those that it has read.
"""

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

# Cached chunks are larger than others by this factor, and on a GPU up to `_MAX_GPU_CHUNK_BYTES`.
# Nothing waits for a read, so what matters is the number of launches.
_CHUNK_SIZE_FACTOR = 4
_MAX_GPU_CHUNK_BYTES = 256 << 20


class CacheMemory:
    """The allocator of an engine's cached chunks: host memory up to `budget`, then a spill file."""

    def __init__(self, budget: int, spill_dir: str | None) -> None:
        self.used_bytes = 0
        """The host memory that its chunks take now."""
        self._budget = budget
        self._spill_dir = spill_dir
        self._file: Callable[[], SpillFile | None] = lambda: None
        self._lock = threading.RLock()

    def __call__(self, size: int) -> Bytes:
        with self._lock:
            if self.used_bytes + size <= self._budget:
                memory = sources.allocate(size)
                self._add_used(size)
                weakref.finalize(memory.base, self._add_used, -size)
                return memory
            file = self._file() or SpillFile(self._spill_dir)
            self._file = weakref.ref(file)
        memory = file.mapped(size)
        weakref.finalize(memory.base, _hold, file)
        return memory

    def _add_used(self, size: int) -> None:
        with self._lock:
            self.used_bytes += size


def _hold(file: SpillFile) -> None:
    """Do nothing. As a finalizer, it keeps the file alive for as long as the mapped memory."""


class CachedChunk(Split, Chunk):
    """A split that loads once, into memory from `keep`, and from then on is its own chunk."""

    def __init__(self, split: Split, keep: Allocate) -> None:
        self._keep = keep
        self.size = split.size
        self._split = split
        self._chunk: Chunk | None = None
        self._packed: tuple[Any, int] | None = None
        self._copies: dict[str, Any] = {}
        self._lock = threading.Lock()  # a backup attempt may load it too

    def load(self, allocate: Allocate) -> Chunk:
        self.loaded()
        return self

    def copies(self) -> dict[str, Any] | None:
        return self._copies

    def survey(self) -> Callable[[], int] | None:
        return None if self._chunk else self._split.survey()

    def surveyed(self, count: int) -> None:
        self._split.surveyed(count)

    def packed(self) -> tuple[Any, int]:
        if self._packed is None:
            self._packed = self.loaded().packed()
        return self._packed

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        return self.loaded().records(positions)

    def detached(self) -> Chunk:
        return self.loaded().detached()

    def decode(self, raw: Any) -> Any:
        return self.loaded().decode(raw)

    def explain(self, error: Exception) -> str | None:
        return self.loaded().explain(error)

    def table(self) -> Any:
        return self.loaded().table()

    def first_line(self, lines_before: Callable[[int], int]) -> int:
        return self.loaded().first_line(lines_before)

    def origin(self) -> tuple[str | None, int]:
        return self.loaded().origin()

    def locator(self, position: int) -> Callable[[], Location]:
        return self.loaded().locator(position)

    def loaded(self) -> Chunk:
        """Return the split's own chunk."""
        with self._lock:
            if self._chunk is None:
                self._chunk = self._split.load(self._keep)
                del self._split  # which may hold a file open, or a copy of the text
            return self._chunk

    def __reduce__(self) -> tuple[Any, ...]:
        return sources.pickle_as_loaded(self, self.loaded())


@dataclass(eq=False)
class CachedPartition(Split):
    """A split that a cluster's worker caches under `key` once it has read it."""

    key: tuple[str, int]
    size: int
    split: Split | None
    """The split to read, or None in a request to a worker that has it already."""
    keepers: list[Any]
    """The workers that have cached it, with the latest to use it last."""
    view: Callable[[Any], Split] | None = None
    """A wrapper that the worker applies to each cached split, such as a projection."""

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
    """A source whose splits are cut by the first job, and cached for all later ones."""

    living: ClassVar[weakref.WeakValueDictionary[str, CachedSource]] = weakref.WeakValueDictionary()
    """The clusters' caches that still exist, by the name in their keys. Workers drop the others."""

    def __init__(self, source: Source) -> None:
        self.unit = source.unit
        self._source = source
        # The splits, with the `rows` and `apart` that they were cut for, by whether workers are
        # remote.
        self._cuts: dict[bool, tuple[list[Split], int | None, bool]] = {}
        self._whole: Split | None = None
        self._is_used_up = False  # whether a job has begun on a source that cannot be read again

    def __str__(self) -> str:
        return f"{self._source}, cached"

    def layout(self) -> Layout:
        return self._source.layout()

    def input_names(self) -> list[str]:
        return self._source.input_names()

    def rough_bytes(self) -> int | None:
        return self._source.rough_bytes()

    def identity(self) -> Any:
        if not self._source.repeatable():
            raise NotImplementedError
        return self._source.identity()

    def placed(self) -> Source | None:
        return self if self._source.placed() is self._source else None

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        if sizing.remote not in self._cuts:
            self._check_readable()
            self._is_used_up = not self._source.repeatable()
            # An only cut must suit any later job: map_chunks slices rows, but needs files apart.
            first = replace(sizing, apart=True) if self._is_used_up else sizing
            self._cuts[sizing.remote] = self._cut(first), first.rows, first.apart
        splits, *cut = self._cuts[sizing.remote]
        if not self._is_used_up and [sizing.rows, sizing.apart] not in ([None, False], cut):
            return self._source.splits(sizing)  # map_chunks needs them cut another way
        return iter(splits), sum(split.size for split in splits)

    def whole(self, sizing: Sizing, max_bytes: int) -> Split | None:
        splits = self._cuts[False][0] if False in self._cuts else []
        if len(splits) == 1 and self.unit == "bytes":
            return splits[0] if splits[0].size <= max_bytes else None
        if not self._whole and (split := self._source.whole(replace(sizing, bulk=None), max_bytes)):
            self._whole = splits[0] if len(splits) == 1 else CachedChunk(split, sizing.keep)
        return self._whole

    def _check_readable(self) -> None:
        """Raise `UsageError` if reading the source now would miss some of its records."""
        if self._is_used_up:
            reason = (
                "is cached for another kind of engine; use one cluster, or none, for all its jobs"
                if self._cuts
                else "a job stopped before all of it was cached"
            )
            raise UsageError(f"{self._source} can be read only once, and {reason}")

    def _cut(self, sizing: Sizing) -> list[Split]:
        lanes = -(-sizing.lanes // _CHUNK_SIZE_FACTOR)
        preferred = _CHUNK_SIZE_FACTOR * sizing.preferred
        # A GPU would map a smaller chunk in less time than a lane's Python takes for it.
        if sizing.resident and not sizing.distributed:
            lanes, preferred = 1, max(preferred, min(sizing.resident, _MAX_GPU_CHUNK_BYTES))
        larger = replace(
            sizing, lanes=lanes, preferred=preferred, bulk=None, distributed=sizing.remote
        )
        # Not for distributed splits, or one worker would get it all.
        at_rest = self._source.in_memory and not sizing.distributed
        found, _ = self._source.splits(larger.for_resident_input() if at_rest else larger)
        if not sizing.remote:
            return [CachedChunk(split, sizing.keep) for split in found]
        self.living[name := uuid.uuid4().hex] = self
        return [
            CachedPartition((name, at), split.size, split, []) for at, split in enumerate(found)
        ]
