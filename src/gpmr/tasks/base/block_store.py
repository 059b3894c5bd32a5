"""Keeping blocks: on the GPU while there is room, then in host memory, then on disk."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpmr.devices.memory import packed_ints
from gpmr.devices.memory.host import HOST, MemorySpace, moved_block
from gpmr.devices.memory.packed_ints import PackedInts
from gpmr.io.fs.spill import OnDisk, SpillFile
from gpmr.io.memory.arrays import is_on_gpu
from gpmr.model.data.blocks import Block
from gpmr.model.outcomes.partial import TaskMetrics
from gpmr.tasks.base.context import TaskContext, WorkerResources

_SHARE = 4  # of `memory`, for the runs and again for the result
_PIECE = 64 << 20


class BlockStore:
    def __init__(
        self,
        space: MemorySpace,
        rooms: tuple[int, int],
        file: SpillFile,
        count: Callable[[TaskMetrics], object],
    ) -> None:
        """`rooms` are the bytes that it may use on the GPU and on the host."""
        self._space = space
        self._count = count
        self._room = dict(zip(("gpu", "host"), rooms, strict=True))
        self._file = file
        self._lock = threading.Lock()

    @staticmethod
    def of(context: TaskContext) -> BlockStore:
        shares = context.budget.kept, context.resources.memory // _SHARE
        gpu, host = (
            min(n, 2 * n - held) for n, held in zip(shares, context.resources.held, strict=True)
        )
        return BlockStore(context.space, (gpu, host), context.spill_file(), context.count)

    @staticmethod
    def on_host(space: MemorySpace, resources: WorkerResources) -> BlockStore:
        rooms = 0, resources.memory // _SHARE
        return BlockStore(space, rooms, SpillFile(resources.spill_dir), lambda metrics: None)

    def keep(self, block: Block) -> Block:
        arrays = block.keys.data, block.keys.tags, block.values.data, block.values.tags
        if any(
            isinstance(array, OnDisk | PackedInts) for array in arrays
        ):  # a part of a stored block
            return block
        on_gpu = any(map(is_on_gpu, arrays))
        if on_gpu and self._claim("gpu", block.nbytes):
            return block
        if on_gpu:  # a straggler there would split the copies that bring the rest back
            self._room["gpu"] = 0
        elif self._claim("host", block.nbytes):
            return moved_block(block, self._to_host)
        return moved_block(block, self._moved_out)

    def _moved_out(self, array: Any) -> Any:
        """Words that are all small integers take less of the link, the memory and the disk."""
        space = self._space if self._space.holds(array) else HOST
        is_words = array.dtype == np.uint64 and space.holds(array) and len(array)
        if is_words and (dtype := packed_ints.dtype_for(*space.extent(array))):
            return PackedInts(self._moved_out(array.view(np.int64).astype(dtype)))
        return self._to_host(array) if self._claim("host", array.nbytes) else self._to_disk(array)

    def _claim(self, place: str, size: int) -> bool:
        with self._lock:
            if fits := size <= self._room[place]:
                self._room[place] -= size
            return fits

    def _to_host(self, array: Any) -> Any:
        """A small slice is copied, or it would keep all of its parent."""
        if not isinstance(array, np.ndarray):
            return self._space.to_host(array)
        if getattr(array.base, "nbytes", 0) <= 1024 + 9 * array.nbytes // 8:
            return array
        HOST.fill(copy := HOST.empty(len(array), array.dtype), [array])
        return copy

    def _to_disk(self, array: Any) -> OnDisk:
        self._count(TaskMetrics(spilled_bytes=array.nbytes))
        step = _PIECE // array.itemsize
        pieces = (self._space.to_host(array[at : at + step]) for at in range(0, len(array), step))
        return self._file.write(pieces, array.dtype, len(array))


@dataclass
class Blocks:
    """A job's pairs in order: as blocks, or if they are few and came from a table as Python's."""

    space: MemorySpace
    blocks: list[Block] = field(default_factory=list)
    lists: tuple[list[Any], list[Any]] | None = None
    shards: int = 1
    places: list[Any] | None = None
    """For each block, the shard of each of its pairs."""


class Collector:
    """Takes blocks from tasks in any order, and gives them back in the tasks' order."""

    def __init__(self, context: TaskContext) -> None:
        self._context = context
        self._store = BlockStore.of(context)
        self._found: list[tuple[int, Block, Any]] = []

    def add(self, block: Block, places: Any = None) -> None:
        if len(block):
            self._found.append((self._context.executor.task(), self._store.keep(block), places))

    def computed(self) -> Blocks:
        found = sorted(self._found, key=lambda entry: entry[0])
        places = [places for _, _, places in found if places is not None]
        return Blocks(self._context.space, [block for _, block, _ in found], places=places or None)
