"""The map phases of a spread job: over a source's splits, or over an earlier step's pairs."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from gpmr.devices.python import pickling
from gpmr.driver.distributed.phases import DriverPhase, PhaseOutputs
from gpmr.io.fs import url_settings, versions
from gpmr.io.fs.spill import OnDisk, SpillFile
from gpmr.io.memory.cached import CachedPartition
from gpmr.model import sources
from gpmr.model.errors import DeviceError, Error, TransientError
from gpmr.model.sources import Allocate, Chunk, Split, UnopenedSplit
from gpmr.scheduler.phases import Place, Speeds, Task
from gpmr.workers.pool import Pool
from gpmr.workers.protocol.messages import Broadcast, TaskRequest, TaskResult

_SAMPLES = 200_000  # that the driver takes of all tasks' keys together
_FEWEST_SAMPLES, _MOST_SAMPLES = 4, 256
_STREAM_SAMPLES = 16  # for each task, while nobody knows how many there will be


class Files(Protocol):
    """Where on a cluster they are."""

    files: dict[str, Any]

    def home_of(self, path: str) -> Place: ...


class _Mapping(DriverPhase):
    kind = "map"

    def _order(self, task: Task, output: str, items: Broadcast[Any]) -> TaskRequest:
        samples = max(_FEWEST_SAMPLES, min(_MOST_SAMPLES, _SAMPLES * task.size // self.total))
        return TaskRequest(output, self.work, items, _STREAM_SAMPLES if self.is_open else samples)


class SplitMapPhase(_Mapping):
    def __init__(
        self, pool: Pool, files: Files | None, work: Broadcast[Any], speeds: Speeds, common: Any
    ) -> None:
        super().__init__(work, speeds=speeds)
        self.splits: list[Split] = []
        self._pool = pool
        self.files = files
        self._common = None if common is None else (common, work)
        self._stream: Iterator[Split] | None = None
        self._parking: SpillFile | None = None
        self._taken = 0

    def grains(self, splits: list[Split]) -> list[tuple[int, Place]]:
        return [(split.size, self._home_of(split)) for split in splits]

    def _home_of(self, split: Split) -> Place:
        if split.keepers:
            return split.keepers[-1]
        if copies := split.copies():
            return next(iter(copies))
        return self.files.home_of(paths[0]) if self.files and (paths := split.files()) else None

    def follow(self, stream: Iterator[Split], spill_dir: str | None) -> None:
        """What comes from a pipe waits on the disk, in case a cluster loses its pairs."""
        self._stream = stream
        self._parking = SpillFile(spill_dir) if self._pool.is_remote else None

    def feed(self) -> bool:
        if self._stream is None or not self.is_open or self.error is not None:
            return False
        while len(self.splits) - self._taken < self.min_items:
            if (split := next(self._stream, None)) is None:
                self.is_open = False
                break
            if survey := split.survey():
                split.surveyed(survey())
            self.add(split.size, self._home_of(split))
            self.splits.append(self._parked(split) if self._parking else split)
        return True

    def order(self, task: Task, worker: str, output: str) -> TaskRequest:
        self._taken = max(self._taken, task.stop)
        splits = self.splits[task.start : task.stop]
        items = self._pool.pack_items([split.for_worker(worker) for split in splits], self._common)
        # A cached split needs its files too, to find the line on which a record fails.
        return _with_files(self._order(task, output, items), self.files, splits)

    def accept(self, task: Task, worker: str, receipt: TaskResult) -> None:
        for at, split in enumerate(self.splits[task.start : task.stop], task.start):
            if isinstance(split, CachedPartition):
                split.keepers[:] = [*(name for name in split.keepers if name != worker), worker]
            elif self._stream is not None and not self._parking and not split.files():
                self.splits[at] = Broken(DeviceError(_GONE))

    def where(self, task: Task) -> str:
        try:
            chunk = self.splits[task.start].load(sources.allocate)
            return f"the chunk that starts at {chunk.locator(0)()}"
        except (Error, IndexError, StopIteration):
            return super().where(task)

    def _parked(self, split: Split) -> Split:
        assert self._parking is not None
        if split.files() or isinstance(split, Broken):
            return split
        data = np.frombuffer(pickling.dumps(split), np.uint8)
        return _Parked(self._parking.write([data], data.dtype, len(data)), split.size)


_GONE = "a GPU failed with what it had made of input that can be read only once; run the job again"


class LineCountPhase(DriverPhase):
    """Of `Split.survey`."""

    kind = "count"
    report_stage = "read"
    holds = False

    def __init__(
        self, work: Broadcast[Any], pool: Pool, files: Files | None, splits: list[Split]
    ) -> None:
        super().__init__(work)
        self._pool = pool
        self._files = files
        self._splits = splits

    def order(self, task: Task, worker: str, output: str) -> TaskRequest:
        splits = self._splits[task.start : task.stop]
        surveys = self._pool.pack_items([split.survey() for split in splits], None)
        return _with_files(TaskRequest(output, self.work, surveys), self._files, splits)


class RowMapPhase(_Mapping):
    """Each grain is a stretch of an earlier step's pairs."""

    def __init__(
        self, work: Broadcast[Any], pool: Pool, given: PhaseOutputs, speeds: Speeds | None = None
    ) -> None:
        super().__init__(work, given.stages, speeds)
        self.rows: list[range] = []
        self._pool = pool
        self._given = given

    def cut_rows(self, step: int) -> list[tuple[int, Place]]:
        grains = list(self._given.grains(step))
        self.rows = [rows for rows, _ in grains]
        return [(len(rows), home) for rows, home in grains]

    def order(self, task: Task, worker: str, output: str) -> TaskRequest:
        stretch = self._given.stretch(self.rows[task.start].start, self.rows[task.stop - 1].stop)
        return self._order(task, output, self._pool.pack_items(self._items(task, stretch), None))

    def where(self, task: Task) -> str:
        return f"the chunk that starts at record {self.rows[task.start].start}"

    def _items(self, task: Task, stretch: Any) -> Any:
        return [stretch]


@dataclass
class Broken(Split):
    """In the place of input that could not be cut, so that earlier records fail first."""

    error: Exception
    size: int = 1

    def load(self, allocate: Allocate) -> Chunk:
        raise self.error


@dataclass
class _Parked(Split):
    """A split from a pipe, pickled on the disk."""

    stored: OnDisk
    size: int

    def load(self, allocate: Allocate) -> Chunk:
        return next(_unparked(self.stored.loaded())).load(allocate)

    def for_worker(self, worker: str) -> Split:
        return UnopenedSplit(self.size, [], partial(_unparked, self.stored.loaded()))


def unbroken(splits: Iterator[Split]) -> Iterator[Split]:
    try:
        yield from splits
    except Error as error:
        if isinstance(error, TransientError):
            raise
        yield Broken(error)


def _with_files(order: TaskRequest, files: Files | None, splits: list[Split]) -> TaskRequest:
    """With what a cluster's worker needs to read the splits for itself."""
    if files is not None:
        paths = dict.fromkeys(path for split in splits for path in split.files())
        order.files = {path: files.files[path] for path in paths if path in files.files}
        order.url_settings = url_settings.for_paths(paths)
        order.url_versions = versions.for_urls(paths)
    return order


def _unparked(data: Any) -> Iterator[Split]:
    yield pickle.loads(data)
