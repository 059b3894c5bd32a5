"""The base of all sources of Arrow columns, and the cache of any table."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import Any, Self

from gpmr.io.arrow import schemas
from gpmr.io.arrow.batches import BatchChunk, ColumnSelection, TableSplit
from gpmr.io.arrow.schemas import ArrowColumn, ArrowRows
from gpmr.io.memory.cached import CachedSource
from gpmr.io.text.source import TextSource
from gpmr.model import sources
from gpmr.model.sources import Allocate, Layout, Sizing, Source, Split

# The least size at which a row is reckoned: even one of no columns emits pairs, which take space.
MIN_ROW_BYTES = 8


def rows_per_split(sizing: Sizing, total: int, row_bytes: int) -> int:
    """Return the number of rows for each split, given the total and a row's estimated bytes.

    A GPU spreads a chunk over its threads, so small chunks would only cost it more launches.
    """
    row_bytes = max(MIN_ROW_BYTES, row_bytes)
    least = sizing.preferred // (2 * row_bytes) if sizing.resident else 0
    return sizing.rows or sizing.units(total, row_bytes, max(1, least))


def columns_of(source: Source) -> tuple[str, ...] | None:
    """Return a table's column names, or None. Located text has fields, but is not a table."""
    names = source.field_names()
    return None if names is None or isinstance(source, TextSource) else names


class TableSource(Source):
    """A source of Arrow columns, which reads only those in its projection.

    A subclass describes each column in `_field`, and makes the splits in `_cut`.
    """

    unit = "rows"

    def __init__(self, names: Iterable[str]) -> None:
        self._names = tuple(names)
        self._used = tuple(range(len(self._names)))
        self._for_cache = False

    def field_names(self) -> tuple[str, ...]:
        return self._names

    def projected(self, used: frozenset[int]) -> Self:
        projection = copy.copy(self)
        projection._used = tuple(sorted(used))
        vars(projection).pop("_fields", None)
        return projection

    def layout(self) -> ArrowRows:
        columns = [ArrowColumn(name, "null", False) for name in self._names]
        for at, (field, has_nulls) in self._fields.items():
            columns[at] = schemas.describe(field, has_nulls=has_nulls)
        return ArrowRows(tuple(columns))

    def placed(self) -> Source | None:
        return self

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        types = {at: field.type for at, (field, _) in self._fields.items()}
        found, total = self._cut(ColumnSelection(self._names, types, self._for_cache), sizing)
        # A cache lists every split, so none may hold rows outside its memory.
        if self._for_cache and not sizing.remote:
            found = (s.load(sizing.keep) if isinstance(s, TableSplit) else s for s in found)
        return found, total

    def _columns_read(self) -> str:
        """Return the suffix of a description that lists the projection's columns, if any."""
        if len(self._used) == len(self._names):
            return ""
        return f" (columns: {', '.join(self._names[at] for at in self._used) or 'none'})"

    @cached_property
    def _fields(self) -> dict[int, tuple[Any, bool]]:
        return {at: self._field(at) for at in self._used}

    @abstractmethod
    def _field(self, at: int) -> tuple[Any, bool]:
        """Return a column's field, of a plain type, and whether it may have a null at any depth."""

    @abstractmethod
    def _cut(
        self, selection: ColumnSelection, sizing: Sizing
    ) -> tuple[Iterator[Split], int | None]:
        """Return the splits of the selected columns, and the number of rows if it is known."""


class CachedTable(Source):
    """The cache of a table. It keeps every column, since later jobs may use different ones."""

    def __init__(self, source: Source, names: tuple[str, ...]) -> None:
        self.unit = source.unit
        self._names = names
        self._input_names = source.input_names()
        self._whole = self._projection = source.projected(frozenset(range(len(names))))
        if isinstance(self._whole, TableSource):
            self._whole._for_cache = True
        self._cache = CachedSource(self._whole)

    def __str__(self) -> str:
        return str(self._cache)

    def field_names(self) -> tuple[str, ...]:
        return self._names

    def arrow_schema(self) -> Any:
        return self._whole.arrow_schema()

    def projected(self, used: frozenset[int]) -> Source:
        projection = copy.copy(self)
        projection._projection = self._whole.projected(used)
        return projection

    def layout(self) -> Layout:
        return self._projection.layout()

    def input_names(self) -> list[str]:
        return self._input_names

    def rough_bytes(self) -> int | None:
        return self._projection.rough_bytes()

    def identity(self) -> Any:
        return self._cache.identity()

    def placed(self) -> Source | None:
        return self if self._cache.placed() else None

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        found, total = self._cache.splits(sizing)
        if isinstance(self._projection, TableSource) and not (sizing.rows or sizing.apart):
            found = (
                cached.wrapped(partial(_ProjectedSplit, self._projection._used)) for cached in found
            )
        return found, total


class _ProjectedSplit(Split):
    """A cached split, of which CPython converts only the columns that this job uses."""

    def __init__(self, used: tuple[int, ...], cached: Any) -> None:
        self.used = used
        self.cached = cached
        self.size = cached.size

    def load(self, allocate: Allocate) -> BatchChunk:
        whole: BatchChunk = self.cached.loaded()
        return whole.narrowed(self.used)

    def copies(self) -> Any:
        return self.cached.copies()

    def __reduce__(self) -> tuple[Any, ...]:
        return self.load(sources.allocate).__reduce__()
