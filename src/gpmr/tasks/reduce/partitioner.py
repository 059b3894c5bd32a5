"""Partitioning: which shard each key's results belong to."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpmr.devices.memory import conversion, sorting
from gpmr.devices.memory.block_source import PairChunk
from gpmr.devices.memory.host import moved
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Block, Column
from gpmr.model.errors import UsageError
from gpmr.model.outcomes.failures import RecordFailed
from gpmr.model.plan import Udf, name_of
from gpmr.tasks.base.block_store import Blocks
from gpmr.tasks.base.context import TaskContext
from gpmr.tasks.base.udf_runner import UdfRunner


def _shard_of(
    partition: Callable[[Any, int], int], shards: int, pair: tuple[Any, Any]
) -> tuple[None, int]:
    """Call the user's partition on a key, and check its answer. It is compiled as a UDF."""
    shard = partition(pair[0], shards)
    if not 0 <= shard < shards:
        raise ValueError(f"it gave {shard!r}, but the shards are 0 to {shards - 1}")
    return None, range(shards)[shard]


class Partitioner:
    """A function from keys to shards: the user's, or else the keys' hash."""

    def __init__(
        self, context: TaskContext, partition: Callable[[Any, int], int] | None, shards: int
    ) -> None:
        self._space = context.space
        self._shards = shards
        self._runner = partition and UdfRunner(
            context,
            Udf(partial(_shard_of, partition, shards), label=name_of(partition)),
            counts=False,
        )

    def __call__(self, column: Column) -> Any:
        """Return the shard of each key, as a host array."""
        space, column = self._space, moved(column, self._space.to_device)
        if not self._runner or not column.count:
            return self.narrowed(sorting.hashes(space, column, self._shards))
        chunk = PairChunk(space, 0, Block(column, blocks.nothing(column.count)), by_key=True)
        try:
            shards = self._runner.column(chunk)
        except RecordFailed as failed:
            where, cause = failed.failure.locate(), failed.failure.cause
            raise UsageError(
                f"the partition {failed.function} failed for {where}: {cause}"
            ) from cause
        return self.narrowed(space.to_host(conversion.as_array(space, shards)))

    def narrowed(self, places: Any) -> Any:
        """Return an array of shards in the smallest type that holds them."""
        return places.astype(np.min_scalar_type(self._shards - 1))


def place_by_key(context: TaskContext, result: Blocks, partitioner: Partitioner) -> None:
    """Set the shards of a result whose keys are those that were reduced."""
    if result.lists:
        result.blocks = [blocks.of_pairs(*result.lists)] if result.lists[0] else []
        result.lists = None
    places = result.places = [None] * len(result.blocks)
    context.for_each(
        list(enumerate(result.blocks)),
        lambda entry: places.__setitem__(entry[0], partitioner(entry[1].keys)),
    )


def place_in_ranges(result: Blocks, before: int = 0, total: int | None = None) -> None:
    """Set the shards of sorted pairs, as evenly as is possible with no key in two shards.

    The pairs may be those of some keys among a `total` of pairs, of which `before` precede them.
    """
    space, shards = result.space, result.shards
    total = sum(map(len, result.blocks)) if total is None else total
    cut_rows = [total * shard // shards - before for shard in range(1, shards)]
    passed = sum(row < 0 for row in cut_rows)
    cuts: list[tuple[Any, bool]] = []
    numbers = np.arange(passed, shards, dtype=np.min_scalar_type(shards - 1))
    result.places, first = [], 0
    with space.activate():
        for block in result.blocks:
            for row in (row - first for row in cut_rows if first <= row < first + len(block)):
                (key,) = moved(block.keys.slice(row, row + 1), space.to_host).to_keys()
                cuts.append((key, False))
            first += len(block)
        for block in result.blocks:
            starts = sorting.find(space, moved(block.keys, space.to_device), cuts)
            result.places.append(
                np.repeat(numbers[: len(cuts) + 1], np.diff([0, *starts, len(block)]))
            )
