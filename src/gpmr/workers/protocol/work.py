"""The kinds of work. One is shared by all the tasks of a phase, and is called with a task's items.

Each gives an `TaskOutput`, which the worker keeps, or else a small value for the driver.
"""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpmr.devices.memory.host import HOST
from gpmr.io.write import atomic_output, formats
from gpmr.model.data import encoding
from gpmr.model.errors import OutputError
from gpmr.model.plan import MapInput, MapNode, Reduction, Scan, Strategy
from gpmr.results import to_rows
from gpmr.results.to_rows import Form, Shards
from gpmr.tasks import pipeline
from gpmr.tasks.base.block_store import Blocks
from gpmr.tasks.pipeline import ReducerRewrite
from gpmr.tasks.reduce.scan import TreeScan
from gpmr.tasks.shuffle.runs import RunPart, SortedRun
from gpmr.workers.protocol.inputs import InputReader, Manifest, PairRange, TaskInput
from gpmr.workers.protocol.messages import Broadcast
from gpmr.workers.protocol.outputs import OutputPiece, TaskOutput
from gpmr.workers.protocol.selections import KeySelection, ShardSelection

_TELLING = 200_000  # pairs; what "auto" chooses for so many holds for the worker's later tasks
_SAMPLED_BYTES = 512  # of a key; those that agree this far are reduced by one task


@dataclass(kw_only=True)
class Work:
    skips: bool = False
    strict: bool = False
    programs: dict[Any, Any] = field(default_factory=dict)

    def __call__(self, inputs: InputReader, items: Any) -> Any:
        raise NotImplementedError


@dataclass
class MapWork(Work):
    """Its output is sorted runs if there is a `reduction`, and else the pairs in order."""

    portion: TaskInput
    mapper: MapNode
    reduction: Reduction | None = None
    rewrite: ReducerRewrite | None = None

    def __call__(self, inputs: InputReader, items: list[Any]) -> TaskOutput:
        map_input = MapInput(self.portion.of(inputs, items), self.mapper)
        if self.reduction is None:
            return TaskOutput.of(pipeline.run_map_only(inputs.context, [map_input]))
        context, reduction = inputs.context, self.reduction
        reduce = pipeline.ShuffledStep(context, reduction, self.rewrite)
        reduce.map(map_input)
        runs = reduce.sorted_runs()
        if (
            reduction.strategy is Strategy.AUTO
            and context.strategy is not Strategy.ACCUMULATE
            and context.metrics.pairs > _TELLING
        ):
            self.reduction = replace(reduction, strategy=context.strategy)
        pieces = [OutputPiece(block, run.states) for run in runs for block in run.blocks]
        return TaskOutput(pieces, _samples(runs, inputs.samples))


@dataclass
class ReduceWork(Work):
    reduction: Reduction
    rewrite: ReducerRewrite | None

    def __call__(
        self, inputs: InputReader, items: tuple[Broadcast[Manifest], KeySelection]
    ) -> TaskOutput:
        parts = [RunPart(p.block, p.states) for p in inputs.gather(items[0].open(), items[1])]
        # Maps have done what the strategy asks of each chunk.
        strategy = Strategy.NONE if self.reduction.strategy is Strategy.NONE else Strategy.AUTO
        reduction = replace(self.reduction, strategy=strategy)
        reduce = pipeline.ShuffledStep(inputs.context, reduction, self.rewrite)
        with inputs.context.stage("reduce"):
            reduce.shuffle.add_sorted(parts)
        return TaskOutput.of(reduce.finish())


@dataclass
class ScanWork(Work):
    """Part of a scan: the state of some records, or given the state before them, their results."""

    plan: Scan

    def __call__(self, inputs: InputReader, items: tuple[Any, ...]) -> TaskOutput:
        stretch, *start = items
        records = [piece.block for piece in inputs.gather(stretch.manifest, stretch.rows)]
        sweeps = TreeScan(inputs.context, self.plan, stretch.rows.start)
        return TaskOutput.of(sweeps.run(records, *start) if start else sweeps.total(records))


@dataclass
class CountWork(Work):
    """Of `Split.survey`."""

    def __call__(self, inputs: InputReader, items: list[Callable[[], int]]) -> list[int]:
        counts = [0] * len(items)

        def count(at: int) -> None:
            counts[at] = inputs.context.retry(items[at])

        with inputs.context.stage("map"):
            inputs.context.for_each(list(range(len(items))), count)
        return counts


@dataclass
class SurveyWork(Work):
    """What all shards must agree on: without a `form` that, and with it the columns' types."""

    shards: Shards
    form: Form | None

    def __call__(self, inputs: InputReader, items: PairRange) -> Any:
        pieces, shards = inputs.gather(items.manifest, items.rows), self.shards
        computed = Blocks(inputs.context.space, [piece.block for piece in pieces])
        with inputs.context.stage("write"):
            if self.form is None:
                return to_rows.outline_of(computed)
            sheet = to_rows.sheet_of(computed, shards.names, self.form)
            return formats.types_of(shards.folder, shards.format, sheet)


@dataclass
class WriteWork(Work):
    """Each attempt writes into a folder of its own within `attempts`, and gives that one's name."""

    shards: Shards
    form: Form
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
        computed = Blocks(inputs.context.space, [piece.block for piece in pieces], places=places)
        sheet = replace(to_rows.sheet_of(computed, shards.names, self.form), types=self.types)
        with inputs.context.stage("write"), atomic_output.explaining(shards.folder):
            os.mkdir(folder := os.path.join(self.attempts, name := uuid.uuid4().hex))
            sinks = atomic_output.shard_files(folder, chosen, wanted.shards, shards.format.ending)
            formats.write(shards.folder, shards.format, to_rows.placed(sheet, computed), sinks)
        return name


def _samples(runs: list[SortedRun], wanted: int) -> list[tuple[bytes, int]]:
    found, total = [], sum(int(run.sample_rows[-1]) * run.row_bytes for run in runs)
    for run in runs:
        size, keys = int(run.sample_rows[-1]) * run.row_bytes, HOST.concat(run.samples)
        count = min(keys.count, max(1, round(wanted * size / total)))
        # A random offset, or like tasks would all give the same few keys.
        rows = (np.arange(count) + np.random.default_rng().random()) * keys.count / count
        for key in HOST.take(keys, rows.astype(np.int64)).to_keys():
            found.append((encoding.encode(key)[:_SAMPLED_BYTES], int(size / count) + 1))
    return found
