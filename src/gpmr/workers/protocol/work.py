"""The kinds of work. One is shared by all the tasks of a phase, and is called with a task's items.

Each gives an `Output`, which the worker keeps, or else a small value for the driver.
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
from gpmr.model.plan import ChunkMapper, Feed, Mapper, Reduction, Scan
from gpmr.results import to_rows
from gpmr.results.to_rows import Form, Shards
from gpmr.tasks import pipeline
from gpmr.tasks.base.block_store import Computed
from gpmr.tasks.pipeline import Shortcut
from gpmr.tasks.reduce.scan import Sweeps
from gpmr.tasks.shuffle.runs import Part, Run
from gpmr.workers.protocol.inputs import Inputs, Manifest, Portion, Stretch
from gpmr.workers.protocol.messages import Parcel
from gpmr.workers.protocol.outputs import Output, Piece
from gpmr.workers.protocol.selections import InShards, Keys

_TELLING = 200_000  # pairs; what "auto" chooses for so many holds for the worker's later tasks
_SAMPLED_BYTES = 512  # of a key; those that agree this far are reduced by one task


@dataclass(kw_only=True)
class Work:
    skips: bool = False
    strict: bool = False
    programs: dict[Any, Any] = field(default_factory=dict)

    def __call__(self, inputs: Inputs, items: Any) -> Any:
        raise NotImplementedError


@dataclass
class Map(Work):
    """Its output is sorted runs if there is a `reduction`, and else the pairs in order."""

    portion: Portion
    mapper: Mapper | ChunkMapper | None
    reduction: Reduction | None = None
    shortcut: Shortcut | None = None

    def __call__(self, inputs: Inputs, items: list[Any]) -> Output:
        feed = Feed(self.portion.of(inputs, items), self.mapper)
        if self.reduction is None:
            return Output.of(pipeline.collected(inputs.job, [feed]))
        job, reduction = inputs.job, self.reduction
        reduce = pipeline.Reduce(job, reduction, self.shortcut)
        reduce.map(feed)
        runs = reduce.runs()
        if (
            reduction.strategy == "auto"
            and job.strategy != "accumulate"
            and job.tally.pairs > _TELLING
        ):
            self.reduction = replace(reduction, strategy=job.strategy)  # type: ignore[arg-type]
        pieces = [Piece(block, run.states) for run in runs for block in run.blocks]
        return Output(pieces, _samples(runs, inputs.samples))


@dataclass
class Reduce(Work):
    reduction: Reduction
    shortcut: Shortcut | None

    def __call__(self, inputs: Inputs, items: tuple[Parcel[Manifest], Keys]) -> Output:
        parts = [Part(p.block, p.states) for p in inputs.gather(items[0].open(), items[1])]
        # Maps have done what the strategy asks of each chunk.
        strategy = "none" if self.reduction.strategy == "none" else "auto"
        reduction = replace(self.reduction, strategy=strategy)  # type: ignore[arg-type]
        reduce = pipeline.Reduce(inputs.job, reduction, self.shortcut)
        with inputs.job.stage("reduce"):
            reduce.shuffle.add_sorted(parts)
        return Output.of(reduce.finish())


@dataclass
class Sweep(Work):
    """Part of a scan: the state of some records, or given the state before them, their results."""

    plan: Scan

    def __call__(self, inputs: Inputs, items: tuple[Any, ...]) -> Output:
        stretch, *start = items
        records = [piece.block for piece in inputs.gather(stretch.manifest, stretch.rows)]
        sweeps = Sweeps(inputs.job, self.plan, stretch.rows.start)
        return Output.of(sweeps.run(records, *start) if start else sweeps.total(records))


@dataclass
class Count(Work):
    """Of `Split.survey`."""

    def __call__(self, inputs: Inputs, items: list[Callable[[], int]]) -> list[int]:
        counts = [0] * len(items)

        def count(at: int) -> None:
            counts[at] = inputs.job.persist(items[at])

        with inputs.job.stage("map"):
            inputs.job.each(list(range(len(items))), count)
        return counts


@dataclass
class Survey(Work):
    """What all shards must agree on: without a `form` that, and with it the columns' types."""

    shards: Shards
    form: Form | None

    def __call__(self, inputs: Inputs, items: Stretch) -> Any:
        pieces, shards = inputs.gather(items.manifest, items.rows), self.shards
        computed = Computed(inputs.job.space, [piece.block for piece in pieces])
        with inputs.job.stage("write"):
            if self.form is None:
                return to_rows.outline_of(computed)
            sheet = to_rows.sheet_of(computed, shards.names, self.form)
            return formats.types_of(shards.folder, shards.format, sheet)


@dataclass
class Write(Work):
    """Each attempt writes into a folder of its own within `attempts`, and gives that one's name."""

    shards: Shards
    form: Form
    types: list[Any] | None
    attempts: str

    def __call__(self, inputs: Inputs, items: tuple[Parcel[Manifest], InShards]) -> str:
        (manifest, wanted), shards = items, self.shards
        if not os.path.isdir(self.attempts):
            raise OutputError(f"cannot write {shards.folder}: not every node sees that folder")
        pieces, chosen = inputs.gather(manifest.open(), wanted), wanted.chosen
        places = [p.places - chosen.start for p in pieces] if len(chosen) > 1 else None
        computed = Computed(inputs.job.space, [piece.block for piece in pieces], places=places)
        sheet = replace(to_rows.sheet_of(computed, shards.names, self.form), types=self.types)
        with inputs.job.stage("write"), atomic_output.explaining(shards.folder):
            os.mkdir(folder := os.path.join(self.attempts, name := uuid.uuid4().hex))
            sinks = atomic_output.shard_files(folder, chosen, wanted.shards, shards.format.ending)
            formats.write(shards.folder, shards.format, to_rows.placed(sheet, computed), sinks)
        return name


def _samples(runs: list[Run], wanted: int) -> list[tuple[bytes, int]]:
    found, total = [], sum(int(run.marks[-1]) * run.row_bytes for run in runs)
    for run in runs:
        size, keys = int(run.marks[-1]) * run.row_bytes, HOST.concat(run.samples)
        count = min(keys.count, max(1, round(wanted * size / total)))
        # A random offset, or like tasks would all give the same few keys.
        rows = (np.arange(count) + np.random.default_rng().random()) * keys.count / count
        for key in HOST.take(keys, rows.astype(np.int64)).to_keys():
            found.append((encoding.encode(key)[:_SAMPLED_BYTES], int(size / count) + 1))
    return found
