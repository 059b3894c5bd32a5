"""Rows on their way to a file, a piece at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np

from gpmr.model.support.frozen import frozen

Sink = Callable[[Any], object]
"""Takes the next bytes of a file."""

_CELLS = 1 << 18


class Numeral(str):
    """A number as a command prints it. In a format that has numbers, it is one."""


class UnwritableCell(Exception):
    """A cell has no form in a format. The message completes "... cannot hold"."""

    column: str | None = None


@frozen
class RowBatch:
    """Each column is an Arrow array or a list. `shards` says where each row goes."""

    columns: list[Any]
    count: int
    shards: Any = None

    def lists(self) -> list[list[Any]]:
        return [cells if isinstance(cells, list) else cells.to_pylist() for cells in self.columns]

    def by_shard(self) -> Iterator[tuple[int, RowBatch]]:
        if self.shards is None or self.shards.min() == self.shards.max():
            yield 0 if self.shards is None else int(self.shards[0]), self
            return
        order = np.argsort(self.shards, kind="stable")
        numbers, starts = np.unique(self.shards[order], return_index=True)
        columns = [
            [cells[row] for row in order.tolist()] if isinstance(cells, list) else cells.take(order)
            for cells in self.columns
        ]
        edges = pairwise([*starts.tolist(), self.count])
        for shard, (start, stop) in zip(numbers.tolist(), edges, strict=True):
            yield shard, RowBatch([cells[start:stop] for cells in columns], stop - start)


@frozen
class RowBatches:
    """No piece is empty. If it is `typed`, all have Arrow arrays of the same types.

    If it has only some of the rows, `types` are what `writers.types_of` has found for all.
    """

    names: list[str]
    pieces: Iterable[RowBatch]
    typed: bool = False
    types: list[Any] | None = None


def of_rows(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> RowBatches:
    def pieces(rest: Iterator[Sequence[Any]]) -> Iterator[RowBatch]:
        while batch := list(islice(rest, _CELLS // max(1, len(names)) + 1)):
            yield RowBatch(list(map(list, zip(*batch, strict=True))), len(batch))

    return RowBatches(list(names), pieces(iter(rows)))


def each_column(names: list[str], columns: list[Any], convert: Callable[[Any], Any]) -> list[Any]:
    """Converts each, and names the one that is unfit."""
    converted: list[Any] = []
    try:
        converted.extend(map(convert, columns))
    except UnwritableCell as unfit:
        unfit.column = names[len(converted)]
        raise
    return converted


def agreed(seen: list[Any], found: Any, complaint: str) -> None:
    """Checks that every piece has what the first had. Any thread may call it."""
    if not seen:
        seen.append(found)
    if seen[0] != found:
        raise UnwritableCell(complaint)
