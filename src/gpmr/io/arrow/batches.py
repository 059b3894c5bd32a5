"""Rows of an Arrow table as splits and chunks.

Lanes share the interpreter lock, and most of Arrow's calls release it, so these make few.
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

_AT_ONCE = 1 << 14  # rows that are Python objects


class RowPlace(Location):
    """In a file, `line` is the row's number from 1."""

    def __str__(self) -> str:
        if self.file is None:
            return super().__str__()
        return f"{sources.shown_path(self.file)}, row {self.line}"


@frozen
class Start:
    """Where a split's first row is: among all the rows, and in its file."""

    index: int
    file: str | None = None
    row: int = 0

    def after(self, rows: int) -> Start:
        return Start(self.index + rows, self.file, self.row + rows)

    def place(self) -> Location:
        return RowPlace(self.file, None if self.file is None else self.row + 1, self.index)


@frozen
class ColumnSelection:
    """A table's names, and by position the plain type of each column that is read."""

    names: tuple[str, ...]
    types: dict[int, Any]
    cached: bool
    """Then a chunk must lie wholly in the memory that it is given."""


@dataclass
class TableSplit(Split):
    """Rows that are in memory: a chunked array for each column of the selection."""

    selection: ColumnSelection
    columns: list[Any]
    size: int
    start: Start
    sliced: bool = True
    """Whether their buffers may hold many more rows."""

    def load(self, allocate: Allocate) -> BatchChunk:
        names, types = self.selection.names, self.selection.types
        arrays = dict(zip(types, map(self._conformed, types, self.columns), strict=True))
        nodes = packing.nodes_of(len(names), arrays)
        if self.sliced or self.selection.cached or packing.has_offsets(nodes):
            stream = packing.serialised(len(names), arrays, allocate)
            return _serialised(names, *stream, self.size, self.start)
        pack = partial(packing.gathered, len(names), nodes, allocate)
        return BatchChunk(names, arrays, self.size, self.start, pack)

    def held_bytes(self) -> int:
        return 0 if self.sliced else sum(column.nbytes for column in self.columns)

    def _conformed(self, at: int, column: Any) -> Any:
        import pyarrow as pa

        try:
            return schemas.conformed(column, wanted := self.selection.types[at])
        except pa.ArrowException as error:
            raise InputError(
                f"{self.start.place()} or after: cannot read the column "
                f"{self.selection.names[at]!r} of type {column.type} as {wanted}: {error}"
            ) from None

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled slice of an array would carry all of its parent."""
        return self.load(sources.allocate).__reduce__()


@dataclass
class BatchChunk(Split, Chunk):
    names: tuple[str, ...]
    arrays: dict[int, Any]
    size: int
    start: Start
    pack: Callable[[], Bytes]

    def load(self, allocate: Allocate) -> Chunk:
        return self

    def packed(self) -> tuple[Any, int]:
        return self.pack(), self.size

    def narrowed(self, used: Iterable[int]) -> BatchChunk:
        """With the same packed form, but None in CPython for the other columns."""
        return replace(self, arrays={at: self.arrays[at] for at in used})

    def table(self) -> Any:
        import pyarrow as pa

        return pa.record_batch([*self.arrays.values()], [self.names[at] for at in self.arrays])

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        chosen = range(self.size) if positions is None else list(positions)
        for at in range(0, len(chosen), _AT_ONCE):
            part = chosen[at : at + _AT_ONCE]
            yield from zip(part, self._rows(part), strict=False)

    def _rows(self, positions: range | list[int]) -> Iterator[Any]:
        import pyarrow as pa

        columns: list[Any] = [repeat(None)] * len(self.names)
        whole, make = True, row_class(self.names)
        for at, array in self.arrays.items():
            if positions[-1] - positions[0] < len(positions):
                array = array.slice(positions[0], len(positions))
            else:
                array = pa.concat_arrays([array.slice(row, 1) for row in positions])
            columns[at], readable = pylists.cells_of(array, self.names[at])
            whole &= readable
        rows = map(make, zip(*columns, strict=False) if columns else repeat(()))
        return rows if whole else map(_checked, rows)

    def decode(self, raw: Any) -> Any:
        if type(raw) is Unreadable:
            raise InputError(f"the column {raw.column!r} has no value in Python: {raw.reason}")
        return raw

    def origin(self) -> tuple[str | None, int]:
        return self.start.file, self.start.index if self.start.file is None else self.start.row

    def locator(self, position: int) -> Callable[[], Location]:
        return partial(Start.place, self.start.after(position))

    def __reduce__(self) -> tuple[Any, ...]:
        stream = packing.serialised(len(self.names), self.arrays, sources.allocate)
        return _unpickled, (self.names, *stream, self.size, self.start)


def _serialised(
    names: tuple[str, ...], memory: Bytes, at: int, size: int, start: Start
) -> BatchChunk:
    return BatchChunk(names, packing.opened(memory, at, len(names)), size, start, lambda: memory)


def _unpickled(names: tuple[str, ...], memory: Bytes, *rest: Any) -> BatchChunk:
    return _serialised(names, sources.padded(memory), *rest)


def _checked(row: Any) -> Any:
    return next((cell for cell in row if type(cell) is Unreadable), row)
