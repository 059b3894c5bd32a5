"""The parts of an output that a later task can ask for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpmr.devices.memory import sorting
from gpmr.devices.memory.host import MemorySpace, moved
from gpmr.model.data.blocks import Block
from gpmr.model.support.frozen import frozen
from gpmr.tasks.base.block_store import Blocks
from gpmr.tasks.reduce import partitioner
from gpmr.workers.protocol.messages import Broadcast
from gpmr.workers.protocol.outputs import OutputPiece, TaskOutput


class OutputRef(NamedTuple):
    """An output's name, its task's index in the phase, and how many pairs come before it."""

    position: int
    name: str
    before: int


class OutputSelection(Protocol):
    """A description of the part of each output that a task needs. The holder applies it."""

    def of(self, space: MemorySpace, output: TaskOutput, ref: OutputRef) -> Iterator[OutputPiece]:
        """Yield the selected pieces of one output, which `ref` refers to."""


@frozen
class KeySelection:
    """The key ranges `start` to `stop` of sorted runs. Each range but the first begins at a cut."""

    cuts: Broadcast[list[bytes]]
    start: int
    stop: int

    def of(self, space: MemorySpace, output: TaskOutput, ref: OutputRef) -> Iterator[OutputPiece]:
        if output.edges[0] is not (cuts := self.cuts.open()):
            output.edges = cuts, [_edges(space, piece.block, cuts) for piece in output.pieces]
        for piece, edges in zip(output.pieces, output.edges[1], strict=True):
            if (start := int(edges[self.start])) < (stop := int(edges[self.stop])):
                yield piece.slice(start, stop)


@frozen
class RowSelection:
    """The pairs from `start` to `stop`, by their numbers among all the phase's pairs."""

    start: int
    stop: int

    def of(self, space: MemorySpace, output: TaskOutput, ref: OutputRef) -> Iterator[OutputPiece]:
        first = ref.before
        for piece in output.pieces:
            start, stop = max(0, self.start - first), min(len(piece.block), self.stop - first)
            if start < stop:
                yield piece.slice(start, stop)
            first += len(piece.block)


@frozen
class ShardSelection:
    """The pairs of the `chosen` shards. A sort's are partitioned here, once `total` is known."""

    chosen: range
    shards: int
    total: int

    def of(self, space: MemorySpace, output: TaskOutput, ref: OutputRef) -> Iterator[OutputPiece]:
        if self.shards > 1 and output.pieces and output.pieces[0].places is None:
            pairs = Blocks(space, [p.block for p in output.pieces], shards=self.shards)
            partitioner.place_in_ranges(pairs, ref.before, self.total)
            output.pieces = TaskOutput.of(pairs).pieces
        for piece in output.pieces:
            if len(self.chosen) == self.shards:
                yield piece
                continue
            places = piece.places
            rows = np.flatnonzero((places >= self.chosen.start) & (places < self.chosen.stop))
            if len(rows) and rows[-1] - rows[0] < len(rows):
                yield piece.slice(int(rows[0]), int(rows[-1]) + 1)
            elif len(rows):
                yield piece._replace(rows=rows)


def _edges(space: MemorySpace, run: Block, cuts: list[bytes]) -> Any:
    """Return the row at which each key range starts in a sorted run, and then the run's length."""
    keys = moved(run.keys, space.to_device) if cuts else run.keys
    return np.array([0, *sorting.find_encoded(space, keys, [(c, False) for c in cuts]), len(run)])
