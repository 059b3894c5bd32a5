"""The work of each sort of phase. All its tasks share one, and call it with their own items."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpmr.devices.memory.host import HOST
from gpmr.io.write import atomic_output, formats
from gpmr.io.write.columns import Outline
from gpmr.model.data import encoding
from gpmr.model.errors import OutputError
from gpmr.model.plan import Limit, MapInput, MapNode, Reduction, Scan, Strategy, Write
from gpmr.results import tables, to_rows
from gpmr.results.to_rows import Shards
from gpmr.tasks import pipeline
from gpmr.tasks.base.block_store import Blocks
from gpmr.tasks.pipeline import ReducerRewrite
from gpmr.tasks.reduce.scan import scan_of
from gpmr.tasks.shuffle.runs import RunPart, SortedRun
from gpmr.workers.protocol.inputs import InputReader, Manifest, PairRange, TaskInput
from gpmr.workers.protocol.messages import Broadcast
from gpmr.workers.protocol.outputs import OutputPiece, TaskOutput
from gpmr.workers.protocol.selections import KeySelection, ShardSelection

# A task with this many pairs shows which strategy suits the job, so the worker's later tasks keep
# what "auto" chose in it.
_MIN_PAIRS_TO_FIX_STRATEGY = 200_000
# How much of a sampled key goes to the driver. Keys that agree this far are reduced by one task.
_MAX_SAMPLE_BYTES = 512


@dataclass(kw_only=True)
class Work:
    """What a worker does for each task of a phase. `skips` and `strict` are the run's options."""

    skips: bool = False
    strict: bool = False
    programs: dict[Any, Any] = field(default_factory=dict)
    """The programs that this worker has compiled for it, which its later tasks reuse."""

    def __call__(self, inputs: InputReader, items: Any) -> Any:
        """Return a `TaskOutput`, which the worker keeps, or else a small value for the driver."""
        raise NotImplementedError


@dataclass
class MapWork(Work):
    """A map, whose output is sorted runs if there is a `reduction`, and else the pairs in order."""

    task_input: TaskInput
    mapper: MapNode
    reduction: Reduction | None = None
    rewrite: ReducerRewrite | None = None
    ending: Limit | Write | None = None

    def __call__(self, inputs: InputReader, items: list[Any]) -> TaskOutput:
        map_input = MapInput(self.task_input.bind(inputs, items), self.mapper)
        if self.ending:
            return TaskOutput.of(pipeline.run(inputs.context, [map_input], self.ending, None))
        if self.reduction is None:
            return TaskOutput.of(pipeline.run_map_only(inputs.context, [map_input]))
        context, reduction = inputs.context, self.reduction
        step = pipeline.ShuffledStep(context, reduction, self.rewrite)
        step.map(map_input)
        runs = step.sorted_runs()
        if (
            reduction.strategy is Strategy.AUTO
            and context.strategy is not Strategy.ACCUMULATE
            and context.metrics.pairs > _MIN_PAIRS_TO_FIX_STRATEGY
        ):
            self.reduction = replace(reduction, strategy=context.strategy)
        pieces = [OutputPiece(block, run.states) for run in runs for block in run.blocks]
        return TaskOutput(pieces, _samples(runs, inputs.samples))


@dataclass
class ReduceWork(Work):
    """A reduce of some key ranges, which it fetches from every map's sorted runs."""

    reduction: Reduction
    rewrite: ReducerRewrite | None

    def __call__(
        self, inputs: InputReader, items: tuple[Broadcast[Manifest], KeySelection]
    ) -> TaskOutput:
        parts = [RunPart(p.block, p.states) for p in inputs.gather(items[0].open(), items[1])]
        # Maps have done what the strategy asks of each chunk.
        strategy = Strategy.NONE if self.reduction.strategy is Strategy.NONE else Strategy.AUTO
        reduction = replace(self.reduction, strategy=strategy)
        step = pipeline.ShuffledStep(inputs.context, reduction, self.rewrite)
        with inputs.context.stage("reduce"):
            step.shuffle.add_sorted(parts)
        return TaskOutput.of(step.finish())


@dataclass
class ScanWork(Work):
    """Part of a scan: the state of some records or, given the state before them, their results."""

    plan: Scan

    def __call__(self, inputs: InputReader, items: tuple[Any, ...]) -> TaskOutput:
        pair_range, *start = items
        records = [piece.block for piece in inputs.gather(pair_range.manifest, pair_range.rows)]
        sweeps = scan_of(inputs.context, self.plan, pair_range.rows.start)
        return TaskOutput.of(sweeps.run(records, *start) if start else sweeps.total(records))


@dataclass
class CountWork(Work):
    """The line counts of some splits. Its items are the functions from `Split.survey`."""

    def __call__(self, inputs: InputReader, items: list[Callable[[], int]]) -> list[int]:
        counts = [0] * len(items)

        def count(at: int) -> None:
            counts[at] = inputs.context.retry(items[at])

        with inputs.context.stage("map"):
            inputs.context.for_each(list(range(len(items))), count)
        return counts


@dataclass
class SurveyWork(Work):
    """A look at some pairs, to find what all shards must agree on before they are written.

    Without an `outline` it returns theirs, and with one the types of their columns.
    """

    shards: Shards
    outline: Outline | None

    def __call__(self, inputs: InputReader, items: PairRange) -> Any:
        pieces, shards = inputs.gather(items.manifest, items.rows), self.shards
        pairs = Blocks(inputs.context.space, [piece.block for piece in pieces])
        with inputs.context.stage("write"):
            if self.outline is None:
                return tables.outline_of(pairs)
            batches = to_rows.batches_for(shards.format, pairs, shards.names, self.outline)
            return formats.types_of(shards.folder, shards.format, batches)


@dataclass
class WriteWork(Work):
    """The writing of some shards into a new folder within `attempts`, whose name it returns."""

    shards: Shards
    outline: Outline
    types: list[Any] | None
    attempts: str

    def __call__(
        self, inputs: InputReader, items: tuple[Broadcast[Manifest], ShardSelection]
    ) -> str:
        (manifest, wanted), shards = items, self.shards
        if not os.path.isdir(self.attempts):
            raise OutputError(f"cannot write {shards.folder}: not every node sees that folder")
        pieces, chosen = inputs.gather(manifest.open(), wanted), wanted.chosen
        places = [p.places - chosen.start for p in pieces] if len(chosen) > 1 else None
        pairs = Blocks(inputs.context.space, [piece.block for piece in pieces], places=places)
        batches = to_rows.batches_for(shards.format, pairs, shards.names, self.outline)
        batches = replace(batches, types=self.types)
        with inputs.context.stage("write"), atomic_output.explaining(shards.folder):
            os.mkdir(folder := os.path.join(self.attempts, name := uuid.uuid4().hex))
            sinks = atomic_output.shard_files(folder, chosen, wanted.shards, shards.format.ending)
            formats.write(shards.folder, shards.format, to_rows.placed(batches, pairs), sinks)
        return name


def _samples(runs: list[SortedRun], wanted: int) -> list[tuple[bytes, int]]:
    """Return about `wanted` encoded keys from the runs, each with the bytes that it stands for."""
    found, total = [], sum(int(run.sample_rows[-1]) * run.row_bytes for run in runs)
    for run in runs:
        size, keys = int(run.sample_rows[-1]) * run.row_bytes, HOST.concat(run.samples)
        count = min(keys.count, max(1, round(wanted * size / total)))
        # A random offset, or similar tasks would all sample the same few keys.
        rows = (np.arange(count) + np.random.default_rng().random()) * keys.count / count
        for key in HOST.take(keys, rows.astype(np.int64)).to_keys():
            found.append((encoding.encode(key)[:_MAX_SAMPLE_BYTES], int(size / count) + 1))
    return found
