"""Runs the function of an `Apply` on the parts of each block: partitions, or one key's values.

A part is a group to compiled code, so one thread takes it, and a hand-back takes all of it to
CPython. Both are reasons to keep it short. A function that does not compile gets as much as a
Python worker's chunk, since it may have much to set up for each partition.
"""

from __future__ import annotations

import copy
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from gpmr.devices.memory import sorting
from gpmr.devices.memory.block_source import GroupChunk
from gpmr.model.block_steps import Apply
from gpmr.model.data.blocks import Block, Groups
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.model.plan import Udf
from gpmr.model.sources import Location
from gpmr.tasks.base.context import TaskContext
from gpmr.tasks.base.udf_runner import UdfRunner

_MAX_PARTITION_RECORDS = 1 << 14
# On a GPU, a small block is one partition as on a core, and any other has many for its threads.
_MAX_UNCUT_BYTES, _GPU_PARTITION_BYTES = 1 << 20, 64 << 10
_PYTHON_PARTITION_BYTES = 8 << 20
_MAX_GROUP_VALUES = 1 << 12  # so that a hot key uses the whole device


class Applier:
    """The change that an `Apply` makes to a block. Lanes share it."""

    def __init__(self, context: TaskContext, step: Apply) -> None:
        self._context = context
        self._by_key = step.by_key
        self._runner = _PartRunner(context, Udf(step.function))

    def __call__(self, block: Block) -> Iterator[Block]:
        chunk = self._groups(block) if self._by_key else self._partitions(block)
        runner, pairs = copy.copy(self._runner), 0
        runner.records_per_part = len(block) / chunk.size
        is_shared = not self._by_key and chunk.size > 1 and not runner.program(chunk.layout)
        for output in (
            runner.run_in_workers(chunk.parts(chunk.size)) if is_shared else runner(chunk)
        ):
            pairs += len(output.block)
            yield output.block
        self._context.add_metrics(TaskMetrics(pairs=0 if self._by_key else pairs - len(block)))

    def _groups(self, block: Block) -> GroupChunk:
        space = self._context.space
        groups = sorting.group(space, block)
        if space.longest(groups.starts) > _MAX_GROUP_VALUES:
            starts, owners, _ = space.pieces(groups.starts, _MAX_GROUP_VALUES)
            groups = Groups(space.take(groups.keys, owners), starts, groups.values)
        return GroupChunk(space, 0, groups)

    def _partitions(self, block: Block) -> GroupChunk:
        space, count = self._context.space, len(block)

        def of_size(size: int) -> GroupChunk:
            parts = -(-count // size)
            starts = space.to_device(np.arange(parts + 1) * count // parts)
            return _PartitionChunk(
                space, 0, Groups(block.keys.slice(0, parts), starts, block.values)
            )

        def records_in(size: int) -> int:
            return max(1, count * size // (block.nbytes + 1))

        is_short, on_gpu = count <= _MAX_PARTITION_RECORDS, space.xp is not np
        whole = of_size(count)
        if is_short and (not on_gpu or block.nbytes <= _MAX_UNCUT_BYTES):
            return whole
        if not self._runner.program(whole.layout):
            return of_size(records_in(_PYTHON_PARTITION_BYTES))
        return of_size(records_in(_GPU_PARTITION_BYTES) if on_gpu else _MAX_PARTITION_RECORDS)


class _PartRunner(UdfRunner):
    """A runner that reports the records of a part that CPython runs, and not the part as one."""

    records_per_part = 1.0

    def _add_metrics(self, metrics: TaskMetrics) -> None:
        def scaled(parts: int) -> int:
            return round(parts * self.records_per_part)

        metrics.interpreted = scaled(metrics.interpreted)
        metrics.reasons = Counter({why: scaled(parts) for why, parts in metrics.reasons.items()})
        metrics.compiled.clear()  # the mapper before it has counted these records
        super()._add_metrics(metrics)


class _NoRecord:
    """What an error shows if the function had taken no record yet."""

    def __repr__(self) -> str:
        return "starting"


class _PartitionChunk(GroupChunk):
    """Partitions as groups. An error shows the record that the function took last."""

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        for position, (key, records) in super().records(positions):
            yield position, (key, iter(records), records)

    def arguments(self, raw: Any) -> tuple[Any, ...]:
        return tuple(raw[:2])

    def decode(self, raw: Any) -> Any:
        _, left, records = raw
        taken = len(records) - operator.length_hint(left)
        return records[taken - 1] if taken else _NoRecord()

    def locator(self, position: int) -> Callable[[], Location]:
        with self.space.activate():
            (key,) = self._cells(self.groups.keys, np.array([position]))
        return partial(Location, file=key if isinstance(key, str) else None)
