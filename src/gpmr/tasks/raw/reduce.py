"""`reduce_chunks`: the user's functions on sorted groups as whole arrays."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from gpmr.devices.memory import conversion, sorting
from gpmr.devices.memory.host import moved
from gpmr.io.memory.arrays import as_array
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Block, Column, Groups
from gpmr.model.errors import UsageError
from gpmr.model.plan import ChunkReduction
from gpmr.model.sources import Location
from gpmr.tasks.base.context import TaskContext
from gpmr.tasks.raw.map import block_of, call_raw
from gpmr.tasks.reduce.partitioner import Partitioner
from gpmr.tasks.shuffle.runs import KeyRange, RunPart
from gpmr.tasks.shuffle.sort import GroupReducer, Sink


class RawReducer(GroupReducer):
    """The reducer of a `ChunkReduction`. On a GPU, calls of the user's functions take turns."""

    def __init__(self, context: TaskContext, reduction: ChunkReduction) -> None:
        super().__init__(context)
        self.shrinks = self.combines = reduction.combine is not None
        self._functions = reduction.reducer
        self._reduction = reduction
        self._hash_partitioner = Partitioner(context, None, reduction.shards or 1)
        self._gpu_lock: AbstractContextManager[Any] = (
            nullcontext() if self.space.xp is np else threading.Lock()
        )

    def shrink(self, part: RunPart) -> RunPart:
        space, groups = self.space, self._grouped(part.block)
        assert self._reduction.combine is not None
        combined = space.joined([self._call(self._reduction.combine, groups)])
        if len(combined):
            both = Block(
                space.concat([groups.keys, combined.keys]),
                blocks.nothing(len(groups) + len(combined)),
            )
            if len(sorting.group(space, both)) != len(groups):
                raise UsageError("a combiner must give its pairs under the keys that it was given")
        return RunPart(sorting.sort(space, combined), False)

    def finish(self, part: RunPart, keys: KeyRange, sink: Sink) -> None:
        groups = self._grouped(part.block)
        done, last = keys.within(self.space, groups.keys)
        sizes = self.space.xp.diff(groups.starts) if self._functions.groups else None
        while done < last:
            count = last - done
            if self._functions.groups and sizes is not None:
                asked = call_raw(
                    self._functions.groups, self._locator(groups, done), sizes[done:last]
                )
                count = min(count, max(1, int(asked)))
            places = None
            if len(block := self._call(self._functions.function, groups.slice(done, done + count))):
                places = self._places(block.keys) if self._reduction.shards else None
            sink(block, places)
            done += count

    def finish_huge(self, key: Any, parts: list[RunPart], sink: Sink) -> None:
        """Load the group whole, past the budget, since the function takes only whole groups."""
        whole = [part.block for part in parts]
        self.context.for_each(
            [None],
            lambda _: self.finish(RunPart(self.space.joined(whole), False), KeyRange([]), sink),
        )

    def _call(self, function: Callable[..., Any], groups: Groups) -> Block:
        space, first = self.space, int(groups.starts[0])
        values = groups.values.slice(first, int(groups.starts[-1]))
        arrays = (
            conversion.for_user(space, groups.keys),
            groups.starts - first,
            conversion.for_user(space, values),
        )
        with self._gpu_lock:
            return block_of(space, function, call_raw(function, self._locator(groups, 0), *arrays))

    def _grouped(self, block: Block) -> Groups:
        """Sort a block into groups, with the user's sorter if there is one."""
        space, xp, sorter = self.space, self.space.xp, self._functions.sorter
        if sorter is None:
            return sorting.group(space, block)
        keys = conversion.for_user(space, block.keys)
        if getattr(keys, "ndim", None) != 1:
            raise UsageError("a sorter needs keys that are single numbers")
        with self._gpu_lock:
            order = space.to_device(as_array(call_raw(sorter, partial(Location, index=0), keys)))
        is_valid = order.shape == keys.shape and order.dtype.kind in "iu"
        if not is_valid or not (xp.sort(order) == xp.arange(len(order))).all():
            raise UsageError("a sorter must give every position once, as argsort does")
        order = xp.ascontiguousarray(order, np.int64)
        earlier, later = keys[order[:-1]], keys[order[1:]]
        # NaN, which differs from itself, sorts last and forms one group.
        if not ((earlier <= later) | (later != later)).all():
            raise UsageError("a sorter must put the keys in ascending order")
        changes = xp.flatnonzero((earlier != later) & (earlier == earlier)) + 1
        starts = xp.concatenate([xp.zeros(1, np.int64), changes, xp.full(1, len(order), np.int64)])
        return Groups(
            space.take(block.keys, order[starts[:-1]]), starts, space.take(block.values, order)
        )

    def _places(self, column: Column) -> Any:
        """Return each key's shard, by the user's partition or else by hash."""
        partition, shards = self._reduction.partition, self._reduction.shards or 1
        if partition is None:
            return self._hash_partitioner(column)
        with self._gpu_lock:
            returned = call_raw(
                partition,
                partial(Location, index=0),
                conversion.for_user(self.space, column),
                shards,
            )
        places = self.space.to_host(as_array(returned))
        is_valid = places.shape == (column.count,) and places.dtype.kind in "iub"
        if not is_valid or places.min() < 0 or places.max() >= shards:
            raise UsageError(
                f"the partition must give an integer from 0 to {shards - 1} for each key"
            )
        return self._hash_partitioner.narrowed(places)

    def _locator(self, groups: Groups, group: int) -> Callable[[], Location]:
        def locate() -> Location:
            with self.space.activate():
                key = moved(groups.keys.slice(group, group + 1), self.space.to_host).to_list()[0]
            return Location(key=repr(key))

        return locate
