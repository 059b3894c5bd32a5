"""Rows of an Arrow table as splits and chunks.

Lanes share the interpreter lock, and most of Arrow's calls release it, so this code makes few.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from typing import Any

from gpmr.io.arrow import packing, pylists, schemas
from gpmr.io.arrow.pylists import Unreadable
from gpmr.model import sources
from gpmr.model.errors import InputError
from gpmr.model.records import row_class
from gpmr.model.sources import Allocate, Bytes, Chunk, Location, Split
from gpmr.model.support.frozen import frozen

# How many rows become Python objects at a time: calls into Arrow against memory.
_MAX_PYTHON_ROWS = 1 << 14


class RowLocation(Location):
    """The location of a table's row. In a file, `line` is the row's number from 1."""

    def __str__(self) -> str:
        if self.file is None:
            return super().__str__()
        return f"{sources.shown_path(self.file)}, row {self.line}"


@frozen
class RowPosition:
    """The position of a split's first row: `index` among all rows, and `row` within its file."""

    index: int
    file: str | None = None
    row: int = 0

    def after(self, rows: int) -> RowPosition:
        """Return the position that is so many rows further on."""
        return RowPosition(self.index + rows, self.file, self.row + rows)

    def location(self) -> Location:
        """Return this position as a location for messages."""
        return RowLocation(self.file, None if self.file is None else self.row + 1, self.index)


@frozen
class ColumnSelection:
    """The columns that a job reads: all the table's names, and the plain types by index."""

    names: tuple[str, ...]
    types: dict[int, Any]
    cached: bool
    """Whether chunks are cached, and so must lie wholly in the memory that they are given."""


@dataclass
class TableSplit(Split):
    """Rows that are in memory, as a chunked array for each selected column."""

    selection: ColumnSelection
    columns: list[Any]
    size: int
    start: RowPosition
    sliced: bool = True
    """Whether the arrays are slices, whose buffers may hold many more rows."""

    def load(self, allocate: Allocate) -> BatchChunk:
        names, types = self.selection.names, self.selection.types
        arrays = dict(zip(types, map(self._conformed, types, self.columns), strict=True))
        nodes = packing.nodes_of(len(names), arrays)
        if self.sliced or self.selection.cached or packing.has_offsets(nodes):
            stream = packing.serialise(len(names), arrays, allocate)
            return _from_stream(names, *stream, self.size, self.start)
        pack = partial(packing.pack_buffers, len(names), nodes, allocate)
        return BatchChunk(names, arrays, self.size, self.start, pack)

    def held_bytes(self) -> int:
        return 0 if self.sliced else sum(column.nbytes for column in self.columns)

    def _conformed(self, at: int, column: Any) -> Any:
        import pyarrow as pa

        try:
            return schemas.conform(column, wanted := self.selection.types[at])
        except pa.ArrowException as error:
            raise InputError(
                f"{self.start.location()} or after: cannot read the column "
                f"{self.selection.names[at]!r} of type {column.type} as {wanted}: {error}"
            ) from None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as the loaded chunk, since a pickled slice would carry all of its parent."""
        return self.load(sources.allocate).__reduce__()


@dataclass
class BatchChunk(Split, Chunk):
    """Rows as one Arrow array for each selected column. It is also a split that loads as itself.

    `pack` returns the same columns in the `ArrowRows` layout.
    """

    names: tuple[str, ...]
    arrays: dict[int, Any]
    size: int
    start: RowPosition
    pack: Callable[[], Bytes]

    def load(self, allocate: Allocate) -> Chunk:
        return self

    def packed(self) -> tuple[Any, int]:
        return self.pack(), self.size

    def narrowed(self, used: Iterable[int]) -> BatchChunk:
        """Return a chunk with the same packed form, in which CPython sees only `used` columns."""
        return replace(self, arrays={at: self.arrays[at] for at in used})

    def table(self) -> Any:
        import pyarrow as pa

        return pa.record_batch([*self.arrays.values()], [self.names[at] for at in self.arrays])

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        chosen = range(self.size) if positions is None else list(positions)
        for at in range(0, len(chosen), _MAX_PYTHON_ROWS):
            part = chosen[at : at + _MAX_PYTHON_ROWS]
            yield from zip(part, self._rows(part), strict=False)

    def _rows(self, positions: range | list[int]) -> Iterator[Any]:
        """Return the rows at `positions`. One with an unreadable cell is replaced by that cell."""
        import pyarrow as pa

        columns: list[Any] = [repeat(None)] * len(self.names)
        all_readable, make = True, row_class(self.names)
        for at, array in self.arrays.items():
            if positions[-1] - positions[0] < len(positions):
                array = array.slice(positions[0], len(positions))
            else:
                array = pa.concat_arrays([array.slice(row, 1) for row in positions])
            columns[at], readable = pylists.cells_of(array, self.names[at])
            all_readable &= readable
        rows = map(make, zip(*columns, strict=False) if columns else repeat(()))
        return rows if all_readable else map(_row_or_unreadable, rows)

    def decode(self, raw: Any) -> Any:
        if type(raw) is Unreadable:
            raise InputError(f"the column {raw.column!r} has no value in Python: {raw.reason}")
        return raw

    def origin(self) -> tuple[str | None, int]:
        return self.start.file, self.start.index if self.start.file is None else self.start.row

    def locator(self, position: int) -> Callable[[], Location]:
        return partial(RowPosition.location, self.start.after(position))

    def __reduce__(self) -> tuple[Any, ...]:
        stream = packing.serialise(len(self.names), self.arrays, sources.allocate)
        return _unpickled, (self.names, *stream, self.size, self.start)


def _from_stream(
    names: tuple[str, ...], memory: Bytes, at: int, size: int, start: RowPosition
) -> BatchChunk:
    """Return a chunk over the IPC stream that `packing.serialise` has written into `memory`."""
    return BatchChunk(
        names, packing.open_stream(memory, at, len(names)), size, start, lambda: memory
    )


def _unpickled(names: tuple[str, ...], memory: Bytes, *rest: Any) -> BatchChunk:
    return _from_stream(names, sources.padded(memory), *rest)


def _row_or_unreadable(row: Any) -> Any:
    return next((cell for cell in row if type(cell) is Unreadable), row)
