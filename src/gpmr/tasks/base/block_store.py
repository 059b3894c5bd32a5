"""Where blocks are kept: on the GPU while its budget lasts, then in host memory, then on disk."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpmr.devices.memory import packed_ints
from gpmr.devices.memory.host import HOST, MemorySpace, moved_block
from gpmr.devices.memory.packed_ints import PackedInts
from gpmr.io.fs.spill import OnDisk, SpillFile
from gpmr.io.memory.arrays import is_on_gpu
from gpmr.model.data.blocks import Block
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.tasks.base.context import TaskContext, WorkerResources

_MEMORY_DIVISOR = 4  # sorted runs may keep this part of `memory`, and the result as much again
_SPILL_PIECE_BYTES = 64 << 20  # what passes through host memory at once on its way to disk


class BlockStore:
    """A budget for keeping blocks on the GPU and on the host, with a spill file for the rest."""

    def __init__(
        self,
        space: MemorySpace,
        budgets: tuple[int, int],
        file: SpillFile,
        add_metrics: Callable[[TaskMetrics], object],
    ) -> None:
        """Take the bytes that it may use on the GPU and on the host as `budgets`."""
        self._space = space
        self._add_metrics = add_metrics
        self._free = dict(zip(("gpu", "host"), budgets, strict=True))
        self.on_host_at_most = budgets[1]
        self._file = file
        self._lock = threading.Lock()

    @staticmethod
    def of(context: TaskContext) -> BlockStore:
        """Return a store for a task, whose two stores share what earlier outputs have left."""
        memory = context.resources.memory - context.resources.keep.used_bytes
        shares = context.budget.kept, memory // _MEMORY_DIVISOR
        gpu, host = (
            n - held // 2 for n, held in zip(shares, context.resources.resident_bytes, strict=True)
        )
        return BlockStore(context.space, (gpu, host), context.spill_file(), context.add_metrics)

    @staticmethod
    def on_disk(context: TaskContext) -> BlockStore:
        """Return a store for a task that spills everything."""
        return BlockStore(context.space, (0, 0), context.spill_file(), context.add_metrics)

    @staticmethod
    def on_host(space: MemorySpace, resources: WorkerResources) -> BlockStore:
        """Return a store that keeps nothing on a GPU, and reports no metrics."""
        budgets = 0, resources.memory // _MEMORY_DIVISOR
        return BlockStore(space, budgets, SpillFile(resources.spill_dir), lambda metrics: None)

    def keep(self, block: Block) -> Block:
        """Return the block, moved to the fastest place that still has free space for it."""
        arrays = block.keys.data, block.keys.tags, block.values.data, block.values.tags
        if any(isinstance(array, OnDisk | PackedInts) for array in arrays):  # already stored
            return block
        on_gpu = any(map(is_on_gpu, arrays))
        if on_gpu and self._claim("gpu", block.nbytes):
            return block
        if on_gpu:
            # A later, smaller block left there would split the copies that bring the rest back.
            self._free["gpu"] = 0
        elif self._claim("host", block.nbytes):
            return moved_block(block, self._to_host)
        return moved_block(block, self._move_out)

    def reserve(self, size: int, *, anyway: bool = False) -> bool:
        """Take bytes of host memory for blocks that the caller keeps, if there are that many."""
        return self._claim("host", size, anyway=anyway)

    def release(self, size: int) -> None:
        """Give back what `reserve` took."""
        with self._lock:
            self._free["host"] += size

    def _move_out(self, array: Any) -> Any:
        """Move an array to the host or the disk.

        Words that are all small integers are packed first, to save transfer time, memory and disk.
        """
        space = self._space if self._space.holds(array) else HOST
        is_words = array.dtype == np.uint64 and space.holds(array) and len(array)
        if is_words and (dtype := packed_ints.dtype_for(*space.extent(array))):
            return PackedInts(self._move_out(array.view(np.int64).astype(dtype)))
        return self._to_host(array) if self._claim("host", array.nbytes) else self._to_disk(array)

    def _claim(self, place: str, size: int, *, anyway: bool = False) -> bool:
        """Take `size` bytes from a place's budget, and return whether it had them."""
        with self._lock:
            if fits := anyway or size <= self._free[place]:
                self._free[place] -= size
            return fits

    def _to_host(self, array: Any) -> Any:
        """Return the array on the host. A small slice is copied, or it would keep its parent."""
        if not isinstance(array, np.ndarray):
            return self._space.to_host(array)
        if getattr(array.base, "nbytes", 0) <= 1024 + 9 * array.nbytes // 8:
            return array
        HOST.fill(copy := HOST.empty(len(array), array.dtype), [array])
        return copy

    def _to_disk(self, array: Any) -> OnDisk:
        self._add_metrics(TaskMetrics(spilled_bytes=array.nbytes))
        length = _SPILL_PIECE_BYTES // array.itemsize
        pieces = (
            self._space.to_host(array[at : at + length]) for at in range(0, len(array), length)
        )
        return self._file.write(pieces, array.dtype, len(array))


def resident_bytes(blocks: Iterable[Block]) -> tuple[int, int]:
    """Return some blocks' bytes on the GPU, and in host memory. What has spilled is in neither."""
    columns = [column for block in blocks for column in (block.keys, block.values)]
    arrays = [array for column in columns for array in (column.data, column.offsets, column.tags)]
    arrays = [array.numbers if isinstance(array, PackedInts) else array for array in arrays]
    on_host = sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))
    return sum(array.nbytes for array in arrays if is_on_gpu(array)), on_host


@dataclass
class Blocks:
    """A step's pairs, in order."""

    space: MemorySpace
    blocks: list[Block] = field(default_factory=list)
    lists: tuple[list[Any], list[Any]] | None = None
    """In place of `blocks`, the keys and values as Python objects, if a table gave few of them."""
    shards: int = 1
    places: list[Any] | None = None
    """For each block, an array with the shard of each of its pairs."""

    @property
    def count(self) -> int:
        """The number of pairs."""
        return len(self.lists[0]) if self.lists else sum(map(len, self.blocks))


class Collector:
    """A store that takes blocks from tasks in any order, and returns them in the tasks' order."""

    def __init__(self, context: TaskContext) -> None:
        self._context = context
        self._store = BlockStore.of(context)
        self._entries: list[tuple[int, Block, Any]] = []

    def add(self, block: Block, places: Any = None) -> None:
        """Store a block of the current task, with the shard of each pair if there are shards."""
        if len(block):
            self._entries.append(
                (self._context.executor.current_task(), self._store.keep(block), places)
            )

    def result(self) -> Blocks:
        """Return all the blocks, in the order of their tasks."""
        entries = sorted(self._entries, key=lambda entry: entry[0])
        places = [places for _, _, places in entries if places is not None]
        return Blocks(
            self._context.space, [block for _, block, _ in entries], places=places or None
        )
