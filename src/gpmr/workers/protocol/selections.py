"""The parts of an output that a later task can ask for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpmr.devices.memory import sorting
from gpmr.devices.memory.host import Space, moved
from gpmr.model.data.blocks import Block
from gpmr.model.support.frozen import frozen
from gpmr.tasks.base.block_store import Computed
from gpmr.tasks.reduce import partitioner
from gpmr.workers.protocol.messages import Parcel
from gpmr.workers.protocol.outputs import Output, Piece


class Held(NamedTuple):
    """An output's name, and how many of the phase's pairs come before it."""

    position: int
    name: str
    before: int


class Selection(Protocol):
    def of(self, space: Space, output: Output, held: Held) -> Iterator[Piece]: ...


@frozen
class Keys:
    """Of sorted runs, the ranges from `start` to `stop`. Each but the first begins at a cut."""

    cuts: Parcel[list[bytes]]
    start: int
    stop: int

    def of(self, space: Space, output: Output, held: Held) -> Iterator[Piece]:
        if output.edges[0] is not (cuts := self.cuts.open()):
            output.edges = cuts, [_edges(space, piece.block, cuts) for piece in output.pieces]
        for piece, edges in zip(output.pieces, output.edges[1], strict=True):
            if (start := int(edges[self.start])) < (stop := int(edges[self.stop])):
                yield piece.slice(start, stop)


@frozen
class Rows:
    """By their numbers among all the phase's pairs."""

    start: int
    stop: int

    def of(self, space: Space, output: Output, held: Held) -> Iterator[Piece]:
        first = held.before
        for piece in output.pieces:
            start, stop = max(0, self.start - first), min(len(piece.block), self.stop - first)
            if start < stop:
                yield piece.slice(start, stop)
            first += len(piece.block)


@frozen
class InShards:
    """The pairs of some shards. A sort's are placed now, when their `total` is known."""

    chosen: range
    shards: int
    total: int

    def of(self, space: Space, output: Output, held: Held) -> Iterator[Piece]:
        if self.shards > 1 and output.pieces and output.pieces[0].places is None:
            computed = Computed(space, [p.block for p in output.pieces], shards=self.shards)
            partitioner.place_in_ranges(computed, held.before, self.total)
            output.pieces = Output.of(computed).pieces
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


def _edges(space: Space, run: Block, cuts: list[bytes]) -> Any:
    keys = moved(run.keys, space.bring) if cuts else run.keys
    return np.array([0, *sorting.find_encoded(space, keys, [(c, False) for c in cuts]), len(run)])
