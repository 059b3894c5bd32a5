"""Lists of a chunk's records with their lengths, by which a launch runs them in any order.

A list is an array of `FALLBACK_RECORD` on the host. Use its `take` and `put`: indexing such an
array by another is twenty times slower, and holds the interpreter lock.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpmr.devices.base.launch import FALLBACK_RECORD, DeviceChunk, LaunchQueue
from gpmr.devices.memory.host import moved
from gpmr.devices.memory.native import NativeSpace
from gpmr.io.arrow.schemas import ArrowRows
from gpmr.model.data import rows
from gpmr.model.data.blocks import Column
from gpmr.model.sources import (
    GroupRows,
    Layout,
    Lines,
    PackedRows,
    PairRows,
    TextRecords,
    WholeFiles,
)

Records = NDArray[np.void]
Indices = NDArray[np.int64]

_KERNELS = '#include "map/lengths.h"'
_FIXED_BYTES = 64  # what any record costs besides its bytes, as in kernels/map/record.h
_LONGEST = 2**31 - 1
_MAX_RECORDS = 1 << 18  # in one list, which takes some hundred bytes of host memory for each
_NEWLINE = ord("\n")


def sizes(records: Records) -> Indices:
    """Return the bytes to which each record's cost is taken to be proportional."""
    return records["length"].astype(np.int64) + _FIXED_BYTES


def longest_first(records: Records, chosen: Indices) -> Indices:
    """Return some indices of a list in the order in which their records should start."""
    return chosen[np.argsort(~records["length"][chosen])]


class ChunkRecords:
    """The positions and lengths of a chunk's records. Lengths are 0 where they cannot differ."""

    def __init__(self, space: NativeSpace, uploaded: DeviceChunk, layout: Layout) -> None:
        if uploaded.queue:
            uploaded.queue.wait()
        self._ends: Indices | None = None
        if isinstance(layout, Lines):
            self._ends = space.to_host(space.find_byte(uploaded.data, uploaded.extent, _NEWLINE))[
                :-1
            ]
            self.lengths = np.diff(self._ends, prepend=-1) - 1
        else:
            measure = _LENGTHS.get(type(layout))
            lengths = np.minimum(measure(space, uploaded, layout) if measure else 0, _LONGEST)
            self.lengths = np.broadcast_to(lengths, uploaded.extent)

    def lists(self, first: int = 0) -> Iterator[tuple[int, Records]]:
        """Yield the records from the number `first` on in lists, each after its first's number."""
        for start in range(first, len(self.lengths), _MAX_RECORDS):
            stop = min(start + _MAX_RECORDS, len(self.lengths))
            records = np.zeros(stop - start, FALLBACK_RECORD)
            records["length"] = self.lengths[start:stop]
            records["position"] = (
                np.arange(start, stop) if self._ends is None else self._ends[start:stop]
            )
            yield start, records

    def lengths_at(self, positions: Any) -> Any:
        """Return the lengths of the records at some positions."""
        return self.lengths[positions if self._ends is None else self._ends.searchsorted(positions)]


def varying_bytes(uploaded: DeviceChunk, layout: Layout) -> int:
    """Return at least the size of a chunk's rows, or 0 for groups and rows of a fixed size."""
    if isinstance(layout, PairRows):
        return sum(column.nbytes for column in _varying_columns(uploaded))
    return len(uploaded.data) if type(layout) in _LENGTHS and uploaded.data is not None else 0


def on_host(
    space: NativeSpace,
    uploaded: DeviceChunk,
    layout: Layout,
    records: Records,
    queue: LaunchQueue,
    *,
    in_place: bool,
) -> tuple[DeviceChunk, Records]:
    """Return a chunk in host memory that has these records of one in `space`, and their list there.

    `queue` is one of the CPU's, and must stay lent while the chunk is in use. Unless the records
    must stay `in_place`, the chunk may have only them.
    """
    # A user's own array lacks the padding that kernels read into.
    is_padded = isinstance(layout, Lines) or type(layout) in _LENGTHS
    data, listed = uploaded.on_host if is_padded else None, records.copy()
    if isinstance(layout, PairRows) and not in_place:
        positions = space.to_device(records["position"].astype(np.int64))
        listed["position"] = np.arange(len(records))
        chosen = _with_columns(uploaded, lambda column: space.take(column, positions))
        uploaded = replace(uploaded, columns=chosen)
    elif data is None and isinstance(layout, Lines) and not (in_place or layout.has_trailer):
        data, listed["position"] = _copied_lines(space, uploaded.data, records)
    elif data is None:
        data = space.to_host(uploaded.data)
    *columns, starts = _with_columns(uploaded, lambda column: moved(column, space.to_host))
    columns.append(space.to_host(starts) if isinstance(layout, GroupRows) else starts)
    locations = uploaded.locations
    if layout.numbered:
        locations = *locations[:2], queue.index_newlines(data, uploaded.extent).words
    return DeviceChunk(uploaded.chunk, uploaded.extent, data, tuple(columns), locations), listed


def _copied_lines(space: NativeSpace, text: Any, lines: Records) -> tuple[Any, Indices]:
    """Return some lines of a text, one after another on the host, and their positions there."""
    ends = np.cumsum(lines["length"].astype(np.int64) + 1) - 1
    out, bits = space.empty(int(ends[-1]) + 1, np.uint8), 2 * space.team_bits
    arguments = bits, text, space.to_device(lines.view(np.uint8)), space.to_device(ends), out
    space.run("CopyLines", len(lines) << bits, *arguments, module=space.load(_KERNELS))
    return space.to_host(out), ends


def _with_columns(uploaded: DeviceChunk, change: Callable[[Column], Column]) -> tuple[Any, ...]:
    return tuple(change(part) if isinstance(part, Column) else part for part in uploaded.columns)


def _varying_columns(uploaded: DeviceChunk) -> list[Column]:
    return [c for c in uploaded.columns if isinstance(c, Column) and c.offsets is not None]


def _words(space: NativeSpace, uploaded: DeviceChunk, start: int, count: int) -> Any:
    """Return `count` words of a chunk's packed bytes, from the byte `start`, on the host."""
    return uploaded.bytes_on_host(space, start, start + 8 * count).view(np.int64)


def _of_pairs(space: NativeSpace, uploaded: DeviceChunk, layout: PairRows) -> Any:
    return sum(8 * np.diff(space.to_host(c.offsets)) for c in _varying_columns(uploaded))


def _of_groups(space: NativeSpace, uploaded: DeviceChunk, layout: GroupRows) -> Any:
    return 8 * np.diff(space.to_host(uploaded.columns[-1]))


def _of_objects(space: NativeSpace, uploaded: DeviceChunk, layout: PackedRows) -> Any:
    if not rows.has_heap(layout.type):
        return 0
    starts = _words(space, uploaded, 0, uploaded.extent)
    return np.diff(8 * starts, append=len(uploaded.data))


def _of_files(space: NativeSpace, uploaded: DeviceChunk, layout: WholeFiles) -> Any:
    return _words(space, uploaded, 0, 2 * uploaded.extent)[::2] >> 32 & _LONGEST


def _of_texts(space: NativeSpace, uploaded: DeviceChunk, layout: TextRecords) -> Any:
    start = int(_words(space, uploaded, 0, 1)[0])
    table = _words(space, uploaded, start, layout.columns * uploaded.extent)
    return table[:: layout.columns] >> 32 & _LONGEST


def _of_cells(space: NativeSpace, uploaded: DeviceChunk, layout: ArrowRows) -> Any:
    lengths = space.zeros(uploaded.extent, np.int64)
    for index, column in enumerate(layout.columns):
        if column.kind in ("str", "bytes", "list") and column.size is None:
            arguments = uploaded.data, index, column.kind == "list", lengths
            space.run("AddCellLengths", len(lengths), *arguments, module=space.load(_KERNELS))
    return space.to_host(lengths)


_LENGTHS: dict[type, Callable[[NativeSpace, DeviceChunk, Any], Any]] = {
    PairRows: _of_pairs,
    GroupRows: _of_groups,
    PackedRows: _of_objects,
    WholeFiles: _of_files,
    TextRecords: _of_texts,
    ArrowRows: _of_cells,
}
"""The function that finds each record's length, by the class of its layout."""
