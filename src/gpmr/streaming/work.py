"""What a worker does for a task: some mappers or some reducers, one on each lane."""

from __future__ import annotations

import math
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from typing import NamedTuple

import numpy as np

from gpmr.devices.memory.host import MemorySpace
from gpmr.io.text.splits import line_ending_at
from gpmr.io.unpack.files import Allowance
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.model.sources import Bytes
from gpmr.model.support.frozen import frozen
from gpmr.streaming import lines, merging
from gpmr.streaming.aggregate import aggregated
from gpmr.streaming.attempt import PIPED_BYTES, StreamingAttempt, part_name
from gpmr.streaming.inputs import InputSplit, SplitFeed
from gpmr.streaming.job import BuiltIn, StreamingJob
from gpmr.tasks.base.block_store import BlockStore
from gpmr.tasks.base.context import Lanes, TaskSeries
from gpmr.workers.protocol.inputs import InputReader, Manifest
from gpmr.workers.protocol.messages import Broadcast
from gpmr.workers.protocol.outputs import OutputPiece, TaskOutput
from gpmr.workers.protocol.selections import OutputRef
from gpmr.workers.protocol.work import Work

_SHOWN_BYTES = 80  # of a key in a message


@frozen
class PartitionSelection:
    """The lines of some consecutive partitions, in each sorted run."""

    partitions: range

    def of(self, space: MemorySpace, output: TaskOutput, ref: OutputRef) -> Iterator[OutputPiece]:
        bounds = self.partitions.start, self.partitions.stop
        for piece in output.pieces:
            start, stop = np.searchsorted(merging.index_of(piece.block)[:, 0], bounds).tolist()
            if start < stop:
                yield piece.slice(start, stop)


@dataclass
class StreamingWork(Work):
    """The base of both phases' work. A task that writes returns the name of its folder."""

    job: StreamingJob
    variables: dict[str, str]
    attempts: str | None
    """The folder in which each attempt makes one for its part files, if the phase writes any."""
    done_bytes: int = 0
    """About how much input its tasks have got through, if they run in this process."""

    def _advance(self, size: int) -> None:
        self.done_bytes += size

    def _attempt(self, inputs: InputReader, number: int, *, is_map: bool) -> StreamingAttempt:
        folder = self.attempts and os.path.join(self.attempts, uuid.uuid4().hex)
        return StreamingAttempt(
            inputs.context, self.job, self.variables, number, is_map=is_map, folder=folder
        )


class MapperWork(StreamingWork):
    """Mappers, whose lines become sorted runs, or part files if the job has no reduces."""

    def __call__(
        self, inputs: InputReader, items: tuple[int, list[tuple[int, InputSplit]]]
    ) -> TaskOutput | str | None:
        (number, splits), context = items, inputs.context
        with self._attempt(inputs, number, is_map=True) as attempt, context.stage("map"):
            task = _MapperTask(attempt, sum(split.size for _, split in splits), self._advance)

            def run(mapper: _MapperInput) -> None:
                with context.space.activate():
                    task.map(mapper)

            lanes = Lanes(context.budget.lanes, lambda: nullcontext(run))
            context.executor.run(starmap(task.mappers_of, splits), lanes)
        return attempt.folder or task.output()


class ReducerWork(StreamingWork):
    """Reducers, each of which reads its whole partition in order, and writes one part file."""

    def __call__(
        self, inputs: InputReader, items: tuple[int, Broadcast[Manifest], range]
    ) -> str | None:
        (number, manifest, partitions), context = items, inputs.context
        runs = [p.block for p in inputs.gather(manifest.open(), PartitionSelection(partitions))]
        extents = dict(zip(partitions, merging.extents_of(runs, partitions), strict=True))
        sizes = {partition: merging.size_of(extents[partition]) for partition in partitions}
        total = max(1, sum(sizes.values()))

        def run(partition: int, _runs: object = runs) -> None:  # a lane may outlast a failed task
            threads = max(1, math.ceil(context.budget.lanes * sizes[partition] / total))
            self._reduce(attempt, partition, extents[partition], threads)

        with self._attempt(inputs, number, is_map=False) as attempt, context.stage("reduce"):
            context.for_each(sorted(partitions, key=lambda partition: -sizes[partition]), run)
        return attempt.folder

    def _reduce(
        self, attempt: StreamingAttempt, partition: int, extents: merging.Extents, threads: int
    ) -> None:
        job, allocate, room = self.job, attempt.allocate, attempt.context.budget.run
        first = last = None

        def watched(batches: Iterable[Bytes]) -> Iterator[Bytes]:
            nonlocal first, last
            for last in batches:
                attempt.check()
                first = last[:_SHOWN_BYTES].tobytes() if first is None else first
                self._advance(len(last))
                yield last

        def place() -> str:
            if first is None or last is None:
                return f"the empty input of {part_name(partition)}"
            keys = (_shown_key(job, text) for text in (first, line_ending_at(last, len(last) - 1)))
            return f"the input of {part_name(partition)}, keys {' to '.join(keys)}"

        with closing(merging.merged(extents, job.rules, threads, room, allocate)) as batches:
            text, cut = watched(batches), job.rules.end
            if job.reducer is BuiltIn.AGGREGATE:
                text = aggregated(text, job.rules, job.output_separator, allocate, place)
            else:
                # Hadoop drops what a reducer writes without input. An only one is a pipeline's.
                if isinstance(job.reducer, tuple) and (len(extents) or job.reduces == 1):
                    given = lines.with_separator(text, cut, job.reducer_separator, allocate)
                    variables, cut = attempt.variables(partition, {}), job.reducer_cut
                    text = attempt.piped("reducer", job.reducer, given, variables, place)
                text = lines.with_separator(text, cut, job.output_separator, allocate)
            attempt.write_part(part_name(partition), text, threads)


class _MapperInput(NamedTuple):
    """What one mapper reads, its number among the job's, and the name of its part file."""

    split: InputSplit
    number: int
    name: str


class _MapperTask:
    """One attempt's mappers, and the sorted runs that they have made."""

    def __init__(
        self, attempt: StreamingAttempt, size: int, advance: Callable[[int], None]
    ) -> None:
        self._attempt = attempt
        self._advance = advance
        self._size = max(1, size)
        self._store = BlockStore.of(attempt.context)
        self._runs: list[OutputPiece] = []
        self._sizes: list[np.ndarray] = []

    def mappers_of(self, number: int, split: InputSplit) -> _MapperInput | TaskSeries:
        """Return a split's only mapper, or a series with one for each of its pieces."""
        if not (size := self._attempt.job.input_format.piece_bytes(split)):
            return _MapperInput(split, number, part_name(number))
        mappers = (
            _MapperInput(piece, number + at * self._attempt.splits, f"{part_name(number)}-{at:05}")
            for at, piece in enumerate(self._feed(split).pieces(size))
        )
        return TaskSeries(mappers, 1 / self._attempt.context.budget.lanes)

    def map(self, mapper: _MapperInput) -> None:
        """Run one mapper. A large output is sorted on other threads while it goes on."""
        attempt, job, context = self._attempt, self._attempt.job, self._attempt.context
        budget, feed = context.budget, self._feed(mapper.split)
        variables = attempt.variables(mapper.number, mapper.split.properties())
        size = budget.run if job.reduces else PIPED_BYTES
        text = attempt.piped("mapper", job.mapper, feed.buffers(), variables, feed.place, size)
        with closing(text):
            counted = self._counted(text)
            if job.reduces:
                for buffer in counted:
                    sort = partial(self._add_run, buffer, variables, feed.place)
                    if 2 * len(buffer) > size:
                        context.executor.submit_background(sort, budget.sorters)
                    else:
                        sort()
            else:
                cut, separator = job.rules.end, job.output_separator
                written = lines.with_separator(counted, cut, separator, attempt.allocate)
                attempt.write_part(mapper.name, written, self._allowance(mapper.split).threads)
        context.add_metrics(TaskMetrics(records=feed.lines))

    def output(self) -> TaskOutput:
        """Return the sorted runs. Their samples are each partition's number and its bytes."""
        sizes = np.zeros(self._attempt.job.reduces, np.int64)
        for index in self._sizes:
            sizes[index[:, 0]] += index[:, 1]
        self._attempt.context.shuffled_bytes = int(sizes.sum())
        samples = [(b"%d" % at, size) for at, size in enumerate(sizes.tolist()) if size]
        return TaskOutput(self._runs, samples)

    def _allowance(self, split: InputSplit) -> Allowance:
        """Return a split's share of the threads and memory for unpacking and compressing."""
        context, share = self._attempt.context, split.size / self._size
        threads = max(1, math.ceil(context.budget.lanes * share))
        return Allowance(threads, int(context.resources.memory * share) // 8)

    def _feed(self, split: InputSplit) -> SplitFeed:
        retry, is_verbatim = self._attempt.context.retry, self._attempt.job.input_format.is_verbatim
        return SplitFeed(
            split, self._allowance(split), retry, self._advance, is_verbatim=is_verbatim
        )

    def _counted(self, buffers: Iterable[Bytes]) -> Iterator[Bytes]:
        for text in buffers:
            self._attempt.check()
            self._attempt.context.add_metrics(TaskMetrics(pairs=lines.count(text)))
            yield text

    def _add_run(self, text: Bytes, variables: dict[str, str], place: Callable[[], str]) -> None:
        attempt, job = self._attempt, self._attempt.job
        with attempt.context.space.activate():
            for combined in self._combined(text, variables, place):
                run = lines.sorted_run(combined, job.rules, job.reduces, attempt.allocate)
                self._sizes.append(merging.index_of(run))
                self._runs.append(OutputPiece(self._store.keep(run)))

    def _combined(
        self, text: Bytes, variables: dict[str, str], place: Callable[[], str]
    ) -> Iterable[Bytes]:
        """Return what the combiner makes of some lines, in the mapper's form."""
        attempt, job, allocate = self._attempt, self._attempt.job, self._attempt.allocate
        if job.combiner is BuiltIn.IDENTITY:
            return [text]
        ordered = [lines.sort(text, job.rules, allocate)]
        if job.combiner is BuiltIn.AGGREGATE:
            return aggregated(ordered, job.rules, None, allocate, place)
        given = lines.with_separator(ordered, job.rules.end, job.reducer_separator, allocate)
        size = attempt.context.budget.run
        written = attempt.piped("combiner", job.combiner, given, variables, place, size)
        return lines.with_separator(written, job.reducer_cut, job.rules.end.separator, allocate)


def _shown_key(job: StreamingJob, text: bytes) -> str:
    """Return the start of the key of the first line, for a message."""
    line = text[:_SHOWN_BYTES].partition(b"\n")[0]
    return repr(job.rules.end.key_of(line).decode(errors="backslashreplace"))
