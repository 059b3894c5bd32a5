"""What a task leaves with its worker."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gpmr.devices.memory.block_source import joint_layout
from gpmr.devices.memory.host import MemorySpace, moved_block
from gpmr.devices.memory.packed_ints import PackedInts
from gpmr.io.memory.arrays import is_on_gpu
from gpmr.model.data.blocks import Block
from gpmr.model.sources import PairRows
from gpmr.tasks.base.block_store import Blocks
from gpmr.workers.protocol.messages import OutputSummary


class OutputPiece(NamedTuple):
    """`position` is that of its task among the phase's. With `rows`, it is yet to be `taken`."""

    block: Block
    states: bool = False
    places: Any = None
    position: int = 0
    rows: Any = None

    def cut(self, size: int) -> Iterator[tuple[OutputPiece, int]]:
        """Into parts of up to about `size` bytes, each with its own size."""
        count, each = len(self.block), self.block.nbytes / len(self.block)
        for at in range(0, count, step := max(1, int(size / each))):
            part = self.slice(at, min(at + step, count))
            if self.rows is None:
                yield part, int(each * len(part.block))
            elif len(rows := self.rows[slice(*np.searchsorted(self.rows, [at, at + step]))] - at):
                yield part._replace(rows=rows), int(each * len(rows))

    def taken(self, space: MemorySpace) -> OutputPiece:
        if self.rows is None:
            return self
        whole, order = moved_block(self.block, space.to_device), space.to_device(self.rows)
        block = Block(space.take(whole.keys, order), space.take(whole.values, order))
        return self._replace(block=block, places=self.places[self.rows], rows=None)

    def slice(self, start: int, stop: int) -> OutputPiece:
        places = None if self.places is None else self.places[start:stop]
        return self._replace(block=self.block.slice(start, stop), places=places)


@dataclass
class TaskOutput:
    """A task's pairs in order, or its sorted runs."""

    pieces: list[OutputPiece]
    samples: list[tuple[bytes, int]] = field(default_factory=list)
    edges: tuple[object, list[Any]] = None, []
    """For the cuts that were last asked for, the rows at which they fall in each run."""

    @staticmethod
    def of(computed: Blocks) -> TaskOutput:
        places = computed.places or [None] * len(computed.blocks)
        return TaskOutput(
            [OutputPiece(b, False, p) for b, p in zip(computed.blocks, places, strict=True)]
        )

    def summary(self) -> OutputSummary:
        blocks = [piece.block for piece in self.pieces]
        layout = joint_layout([PairRows(b.keys.types, b.values.types) for b in blocks])
        return OutputSummary(
            sum(map(len, blocks)), sum(b.nbytes for b in blocks), layout, self.samples
        )

    def resident(self) -> tuple[int, int]:
        """Its bytes on the GPU, and in host memory."""
        columns = [c for piece in self.pieces for c in (piece.block.keys, piece.block.values)]
        arrays = [a for column in columns for a in (column.data, column.offsets, column.tags)]
        arrays = [array.numbers if isinstance(array, PackedInts) else array for array in arrays]
        on_host = sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))
        return sum(array.nbytes for array in arrays if is_on_gpu(array)), on_host
