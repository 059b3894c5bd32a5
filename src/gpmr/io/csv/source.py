"""Delimited text as a source."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from operator import methodcaller
from typing import Any

from gpmr.io.csv.options import CsvOptions
from gpmr.io.csv.partition_columns import Folders
from gpmr.io.csv.schema import CsvSchema
from gpmr.io.csv.splits import HeldSplit
from gpmr.io.fs import paths, prefetch
from gpmr.io.text import source as text_source
from gpmr.model.delimited import DelimitedRows
from gpmr.model.sources import Sizing, Source, Split, UnopenedSplit, shown_path


class DelimitedSource(Source):
    """`table()` reads the start of the input when it is first called. Projections share it."""

    unit = "bytes"
    can_stay_unread = True

    def __init__(self, given: paths.Paths, options: CsvOptions) -> None:
        self._names = names = paths.as_names(given)
        self._used: frozenset[int] | None = None
        self.table = table = cache(lambda: CsvSchema(paths.expand(names), options.settled()))

        @cache
        def folders() -> Folders:
            files = paths.expand(names) if options.partitions else []
            return Folders(files, options.partitions, table().layout.names)

        self._folders = folders

    def __str__(self) -> str:
        return f"rows of {', '.join(map(shown_path, self._names))}"

    def repeatable(self) -> bool:
        return not any(map(paths.is_pipe, paths.expand(self._names)))

    def host_bytes(self) -> int | None:
        return paths.local_size(self._names)

    def identity(self) -> Any:
        return paths.stamps(self._names), self.table().options.identity()

    def field_names(self) -> tuple[str, ...]:
        return self.layout().names

    def projected(self, used: frozenset[int]) -> DelimitedSource:
        narrower = copy(self)
        narrower._used = used
        return narrower

    def layout(self) -> DelimitedRows:
        layout, partitions = self.table().layout, self._folders().columns
        used = range(len(layout.columns + partitions)) if self._used is None else sorted(self._used)
        return replace(layout, used=tuple(used), partitions=partitions)

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        table, layout, files = self.table(), self.layout(), paths.expand(self._names)
        folders = self._folders()
        table.confirm(layout.parsed)
        folders.confirm([layout.names[index] for index in layout.used[len(layout.parsed) :]])
        sizes = paths.inspected(paths.size_of, files)
        size, total = text_source.split_size(sizing, sizes)
        if not sizing.chunk_size:  # large enough to be cut by offset, where there is room
            size = max(size, min(sizing.preferred, 2 * table.options.longest_cell))
        direct = min(sizing.direct, sizing.largest)
        openers = [
            partial(table.splits, path, layout, folders.cells_of(path), size, direct)
            for path in files
        ]
        if sizing.spread:
            return chain(*map(partial(_lazily, size), openers, files, sizes)), total
        splits = prefetch.chain_ahead(
            [opener() for opener in openers],
            methodcaller("held_bytes"),
            threads=1 if None in sizes else sizing.lanes,
            budget=sizing.ahead,
        )
        return splits, total


def _lazily(
    most: int, opener: Callable[[], Iterator[Split]], path: str, size: int | None
) -> Iterator[Split]:
    """A file that cannot be cut by offset is left to a worker, unless it is a pipe."""
    if paths.is_pipe(path):
        yield from opener()
    elif size is None or size <= most:
        yield UnopenedSplit(most if size is None else size, [path], opener)
    elif isinstance(first := next(splits := opener(), None), HeldSplit):
        yield UnopenedSplit(size, [path], opener)
    elif first is not None:
        yield from chain([first], splits)
