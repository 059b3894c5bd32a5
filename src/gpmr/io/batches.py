"""Rows of an Arrow table as a chunk.

A chunk is one piece of memory: a table of where each buffer lies (kernels/columns.h), and then the
rows as an Arrow IPC stream. Arrow writes that in one call without the interpreter lock, and leaves
no offsets into bitmaps or slices for compiled code to deal with. CPython reads the same bytes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import repeat
from typing import Any

import numpy as np

from gpmr.io import pylists, schemas
from gpmr.io.pylists import Unreadable
from gpmr.model import sources
from gpmr.model.errors import InputError
from gpmr.model.records import row_class
from gpmr.model.sources import Allocate, Bytes, Chunk, Location, Split

_WORDS = 7  # of a Column in kernels/columns.h
_AT_ONCE = 1 << 14  # rows that are Python objects


class RowPlace(Location):
    """In a file, `line` is the row's number from 1."""

    def __str__(self) -> str:
        return super().__str__() if self.file is None else f"{self.file}, row {self.line}"


@dataclass(frozen=True)
class Start:
    """Where a split's first row is: among all the rows, and in its file."""

    index: int
    file: str | None = None
    row: int = 0

    def after(self, rows: int) -> Start:
        return Start(self.index + rows, self.file, self.row + rows)

    def place(self) -> Location:
        return RowPlace(self.file, None if self.file is None else self.row + 1, self.index)


@dataclass(frozen=True)
class Selection:
    """A table's names, and by position the plain type of each column that is read."""

    names: tuple[str, ...]
    types: dict[int, Any]


@dataclass
class Rows(Split):
    """Rows that are in memory: a chunked array for each column of the selection."""

    selection: Selection
    columns: list[Any]
    size: int
    start: Start

    def load(self, allocate: Allocate) -> BatchChunk:
        import pyarrow as pa

        names, used = self.selection.names, tuple(self.selection.types)
        arrays = list(map(self._conformed, used, self.columns))
        batch = pa.RecordBatch.from_arrays(arrays, [names[at] for at in used])
        if not arrays:
            batch = pa.record_batch([pa.nulls(self.size)], [""]).select([])
        header = 8 * _WORDS * (len(names) + sum(map(_count_inner, arrays)))
        _serialise(batch, counter := pa.MockOutputStream())
        memory = allocate(header + counter.size())
        _serialise(batch, pa.FixedSizeBufferWriter(pa.py_buffer(memory[header:])))
        return BatchChunk(memory, header, names, used, self.size, self.start)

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
    memory: Bytes
    header: int
    names: tuple[str, ...]
    used: tuple[int, ...]
    size: int
    start: Start

    def load(self, allocate: Allocate) -> Chunk:
        return self

    def packed(self) -> tuple[Any, int]:
        arrays: list[Any] = [None] * len(self.names)
        for at, array in zip(self.used, self._batch.columns, strict=True):
            arrays[at] = array
        table, base = self.memory[: self.header].view(np.int64), self.memory.ctypes.data
        for at, array in enumerate(arrays):  # which grows by the children of each
            if array is not None:
                table[_WORDS * at : _WORDS * (at + 1)] = _entry(array, base, len(arrays))
                arrays += schemas.children_of(array)
        return self.memory, self.size

    def table(self) -> Any:
        return self._batch

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        chosen = range(self.size) if positions is None else list(positions)
        for at in range(0, len(chosen), _AT_ONCE):
            part = chosen[at : at + _AT_ONCE]
            yield from zip(part, self._rows(part), strict=False)

    def _rows(self, positions: range | list[int]) -> Iterator[Any]:
        import pyarrow as pa

        columns: list[Any] = [repeat(None)] * len(self.names)
        whole, make = True, row_class(self.names)
        for at, array in zip(self.used, self._batch.columns, strict=True):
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

    @cached_property
    def _batch(self) -> Any:
        import pyarrow as pa

        return pa.ipc.open_stream(pa.py_buffer(self.memory[self.header :])).read_next_batch()

    def __reduce__(self) -> tuple[Any, ...]:
        return BatchChunk, (self.memory, self.header, self.names, self.used, self.size, self.start)


def _serialise(batch: Any, sink: Any) -> None:
    import pyarrow as pa

    pa.ipc.new_stream(sink, batch.schema).write_batch(batch)


def _count_inner(array: Any) -> int:
    return sum(1 + _count_inner(child) for child in schemas.children_of(array))


def _entry(array: Any, base: int, first_child: int) -> list[int]:
    import pyarrow as pa

    def places(of: Any) -> list[int]:
        own = of.buffers()[: of.type.num_buffers]
        found = [
            buffer.address - base if buffer is not None and buffer.size else 0 for buffer in own
        ]
        return [*found, 0, 0, 0][:3]

    validity, values, data = places(array)
    validity, indices = validity if array.null_count else 0, 0
    narrow = False
    if pa.types.is_dictionary(array.type):
        indices, array = values, array.dictionary
        _, values, data = places(array)
        narrow = not data or array.buffers()[2].to_pybytes().isascii()
    wide = str(array.type).startswith("large_")
    return [
        validity,
        values,
        first_child if array.type.num_fields else data,
        indices,
        len(array),
        wide,
        narrow,
    ]


def _checked(row: Any) -> Any:
    return next((cell for cell in row if type(cell) is Unreadable), row)
