"""The map phases of a distributed run: over a source's splits, or over an earlier step's pairs."""

from __future__ import annotations

import math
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

# Map tasks sample their keys for the driver. More samples give evener ranges, and cost it time.
_TOTAL_SAMPLES = 200_000
_MIN_TASK_SAMPLES, _MAX_TASK_SAMPLES = 4, 256
_STREAM_TASK_SAMPLES = 16  # while the number of tasks is not known


class ClusterFiles(Protocol):
    """The nodes of a cluster on which a job's files lie."""

    files: dict[str, Any]

    def home_of(self, path: str) -> Place:
        """Return the node on which a file is cheapest to read, or None if there is no such one."""


class _MapPhase(DriverPhase):
    """A phase whose tasks map, and sample their keys in proportion to their size."""

    label = "map"

    def _request(self, task: Task, output: str, items: Broadcast[Any]) -> TaskRequest:
        samples = max(
            _MIN_TASK_SAMPLES, min(_MAX_TASK_SAMPLES, _TOTAL_SAMPLES * task.size // self.total)
        )
        return TaskRequest(
            output, self.work, items, _STREAM_TASK_SAMPLES if self.is_open else samples
        )


class SplitMapPhase(_MapPhase):
    """A map phase whose work items are a source's splits."""

    def __init__(
        self,
        pool: Pool,
        files: ClusterFiles | None,
        work: Broadcast[Any],
        speeds: Speeds,
        common: Any,
    ) -> None:
        super().__init__(work, speeds=speeds)
        self.splits: list[Split] = []
        self.pairs_wanted = math.inf
        """How many more pairs its tasks must give before a stream is read no further."""
        self._pool = pool
        self.files = files
        self._common = None if common is None else (common, work)
        self._stream: Iterator[Split] | None = None
        self._spill_file: SpillFile | None = None
        self._requested = 0
        self._counted: set[Task] = set()  # a task whose output is lost is accepted again

    def work_items(self, splits: list[Split]) -> list[tuple[int, Place]]:
        """Return the size and the home of each split."""
        return [(split.size, self._home_of(split)) for split in splits]

    def _home_of(self, split: Split) -> Place:
        if split.keepers:
            return split.keepers[-1]
        if copies := split.copies():
            return next(iter(copies))
        return self.files.home_of(paths[0]) if self.files and (paths := split.files()) else None

    def follow(self, stream: Iterator[Split], spill_dir: str | None) -> None:
        """Take the splits from a stream, as workers become free.

        On a cluster, what comes from a pipe is also kept on disk, in case its pairs are lost.
        """
        self._stream = stream
        self._spill_file = SpillFile(spill_dir) if self._pool.is_remote else None

    def pull_from_stream(self) -> bool:
        if self._stream is None or not self.is_open or self.error is not None:
            return False
        while len(self.splits) - self._requested < self.min_items:
            if self.pairs_wanted <= 0 or (split := next(self._stream, None)) is None:
                self.is_open = False
                break
            if survey := split.survey():
                split.surveyed(survey())
            self.add(split.size, self._home_of(split))
            self.splits.append(self._spilled(split) if self._spill_file else split)
        return True

    def request(self, task: Task, worker: str, output: str) -> TaskRequest:
        self._requested = max(self._requested, task.stop)
        splits = self.splits[task.start : task.stop]
        items = self._pool.pack_items([split.for_worker(worker) for split in splits], self._common)
        # A cached split needs its files too, to find the line on which a record fails.
        return with_files(self._request(task, output, items), self.files, splits)

    def accept(self, task: Task, worker: str, result: TaskResult) -> None:
        self.pairs_wanted -= result.summary.count if task not in self._counted else 0
        self._counted.add(task)
        for at, split in enumerate(self.splits[task.start : task.stop], task.start):
            if isinstance(split, CachedPartition):
                split.keepers[:] = [*(name for name in split.keepers if name != worker), worker]
            elif self._stream is not None and not self._spill_file and not split.files():
                # Free a stream's data. Only a GPU's failure could make it needed again.
                self.splits[at] = BrokenSplit(DeviceError(_GONE))

    def describe(self, task: Task) -> str:
        try:
            chunk = self.splits[task.start].load(sources.allocate)
            return f"the chunk that starts at {chunk.locator(0)()}"
        except (Error, IndexError, StopIteration):
            return super().describe(task)

    def _spilled(self, split: Split) -> Split:
        assert self._spill_file is not None
        if split.files() or isinstance(split, BrokenSplit):
            return split
        data = np.frombuffer(pickling.dumps(split), np.uint8)
        return _SpilledSplit(self._spill_file.write([data], data.dtype, len(data)), split.size)


_GONE = "a GPU failed with what it had made of input that can be read only once; run the job again"


class LineCountPhase(DriverPhase):
    """A phase that runs each split's `survey`, so that lines can be numbered in any order."""

    label = "count"
    report_stage = "read"
    holds_outputs = False

    def __init__(
        self, work: Broadcast[Any], pool: Pool, files: ClusterFiles | None, splits: list[Split]
    ) -> None:
        super().__init__(work)
        self._pool = pool
        self._files = files
        self._splits = splits

    def request(self, task: Task, worker: str, output: str) -> TaskRequest:
        splits = self._splits[task.start : task.stop]
        surveys = self._pool.pack_items([split.survey() for split in splits], None)
        return with_files(TaskRequest(output, self.work, surveys), self._files, splits)


class RowMapPhase(_MapPhase):
    """A map phase whose work items are ranges of an earlier step's pairs."""

    def __init__(
        self, work: Broadcast[Any], pool: Pool, pairs: PhaseOutputs, speeds: Speeds | None = None
    ) -> None:
        super().__init__(work, pairs.phases, speeds)
        self.rows: list[range] = []
        self._pool = pool
        self._pairs = pairs

    def cut_rows(self, max_rows: int) -> list[tuple[int, Place]]:
        """Cut the pairs into ranges of about `max_rows`, and return them as work items."""
        work_items = list(self._pairs.work_items(max_rows))
        self.rows = [rows for rows, _ in work_items]
        return [(len(rows), home) for rows, home in work_items]

    def request(self, task: Task, worker: str, output: str) -> TaskRequest:
        pair_range = self._pairs.pair_range(
            self.rows[task.start].start, self.rows[task.stop - 1].stop
        )
        return self._request(
            task, output, self._pool.pack_items(self._items(task, pair_range), None)
        )

    def describe(self, task: Task) -> str:
        return f"the chunk that starts at record {self.rows[task.start].start}"

    def _items(self, task: Task, pair_range: Any) -> Any:
        """Return what the phase's work is called with, for a task on these pairs."""
        return [pair_range]


@dataclass
class BrokenSplit(Split):
    """A split in the place of input that could not be cut, so that earlier records fail first."""

    error: Exception
    size: int = 1

    def load(self, allocate: Allocate) -> Chunk:
        raise self.error


@dataclass
class _SpilledSplit(Split):
    """A split from a pipe, pickled on disk."""

    stored: OnDisk
    size: int

    def load(self, allocate: Allocate) -> Chunk:
        return next(_unpickled(self.stored.loaded())).load(allocate)

    def for_worker(self, worker: str) -> Split:
        return UnopenedSplit(self.size, [], partial(_unpickled, self.stored.loaded()))


def defer_errors(splits: Iterator[Split]) -> Iterator[Split]:
    """Yield the splits, and then a `BrokenSplit` if cutting them fails permanently."""
    try:
        yield from splits
    except Error as error:
        if isinstance(error, TransientError):
            raise
        yield BrokenSplit(error)


def with_files(
    request: TaskRequest, files: ClusterFiles | None, splits: list[Split]
) -> TaskRequest:
    """Return the request with what a cluster's worker needs to read the splits for itself."""
    if files is not None:
        paths = dict.fromkeys(path for split in splits for path in split.files())
        request.files = {path: files.files[path] for path in paths if path in files.files}
        request.url_settings = url_settings.for_paths(paths)
        request.url_versions = versions.for_urls(paths)
    return request


def _unpickled(data: Any) -> Iterator[Split]:
    yield pickle.loads(data)
