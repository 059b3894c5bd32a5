"""Delimited text as a source."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cache

from gpmr.io import ahead, paths, text
from gpmr.io.delimited.files import HeldSplit
from gpmr.io.delimited.options import Options
from gpmr.io.delimited.table import Table
from gpmr.model.delimited import DelimitedRows
from gpmr.model.sources import Sizing, Source, Split, shown_path


class DelimitedSource(Source):
    """`table()` reads the start of the input when it is first called. Projections share it."""

    unit = "bytes"

    def __init__(self, given: paths.Paths, options: Options) -> None:
        self._names = names = paths.as_names(given)
        self._used: frozenset[int] | None = None
        self.table = cache(lambda: Table(paths.expand(names), options))

    def __str__(self) -> str:
        return f"rows of {', '.join(map(shown_path, self._names))}"

    def repeatable(self) -> bool:
        return not any(map(paths.is_pipe, paths.expand(self._names)))

    def field_names(self) -> tuple[str, ...]:
        return self.table().layout.names

    def projected(self, used: frozenset[int]) -> DelimitedSource:
        narrower = copy(self)
        narrower._used = used
        return narrower

    def layout(self) -> DelimitedRows:
        layout = self.table().layout
        used = range(len(layout.columns)) if self._used is None else sorted(self._used)
        return replace(layout, used=tuple(used))

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        table, used, files = self.table(), self.layout().used, paths.expand(self._names)
        table.confirm(used)
        sizes = paths.inspected(paths.size_of, files)
        size, total = text.split_size(sizing, sizes)
        if not sizing.chunk_size:  # large enough to be cut by offset, where there is room
            size = max(size, min(sizing.preferred, 2 * table.options.longest_cell))
        splits = ahead.chained(
            [table.splits(path, used, size) for path in files],
            lambda split: split.bytes if isinstance(split, HeldSplit) else 0,
            threads=1 if None in sizes else sizing.lanes,
            room=sizing.ahead,
        )
        return splits, total
