"""Sending Parquet's pages to a device still encoded, to become columns there.

This module finds which columns a device can decode, and plans where their pages lie. A chunk then
takes one call of kernels/cpu/parquet/page_walk.h, one copy, and one launch of
kernels/formats/pages.h. On a GPU, a launch of kernels/cuda/snappy.h may come before that.
"""

from __future__ import annotations

import ctypes
import os
import struct
import sys
from collections.abc import Callable, Iterable, Iterator
from ctypes import c_bool, c_char_p, c_int64, c_void_p
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, partial
from typing import Any, NamedTuple

from gpmr.builds import host
from gpmr.io.arrow import schemas
from gpmr.io.arrow.batches import RowPosition
from gpmr.io.parquet.footers import ColumnKey, Footer, stored_range
from gpmr.model.sources import Chunk, Location, Uploadable, Uploader

_CODECS = {0: 0, 1: 1, 2: 2, 4: 3, 6: 4, 7: 5}
"""From Parquet's numbers to Arrow's: none, Snappy, gzip, Brotli, Zstandard and raw LZ4."""
# The bytes of a value in the pages, by physical type.
_STORED_WIDTHS = {"INT32": 4, "INT64": 8, "FLOAT": 4, "DOUBLE": 8}
_UNITS = {"ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
# Staging space for the walk's own tables, once for the chunk and once for each column.
_SPARE_BYTES = 4096
_SNAPPY = "cuda/snappy.h"


class _ValueForm(IntEnum):
    """How a column's values are encoded, numbered as in kernels/cpu/parquet/page_walk.h."""

    NUMBERS = 0
    TRUTHS = 1
    TEXTS = 2


class DeviceColumn(NamedTuple):
    """How a device decodes one column of one file, as in kernels/cpu/parquet/page_walk.h."""

    entry: int
    """Its index in the chunk's table of columns."""
    form: int
    stored: int
    """The bytes of a value in the pages; `width` is those in the decoded column."""
    width: int
    is_optional: bool
    has_nulls: bool
    in_file: bool = True
    """False for a constant column, in which each row has the plain-encoded `cell`, or null."""
    cell: bytes | None = None
    is_big_endian: bool = False


class ColumnChunkPlan(NamedTuple):
    """Where one row group's pages of a column lie, their codec, and their decompressed size."""

    rows: int
    start: int
    size: int
    codec: int
    unpacked: int


@dataclass
class PageChunk(Chunk, Uploadable):
    """Row groups that only a device decodes, unless CPython needs some of their rows.

    `on_host` has Arrow decode them, and returns the same chunk each time.
    """

    on_host: Callable[[], Chunk]
    path: str
    file_size: int
    columns: int
    leaves: list[DeviceColumn]
    groups: list[list[ColumnChunkPlan]]
    rows: int
    start: RowPosition

    def packed(self) -> tuple[Any, int]:
        return self, self.rows

    def upload(self, queue: Uploader) -> Any:
        if (walk := _walker()) is None:
            return None
        plan, capacity = self._plan()
        staging, outcome = queue.staging(capacity), (c_int64 * 6)()
        file = os.fsencode(self.path), self.file_size
        table = self.columns, self.rows, plan, len(plan)
        bits = queue.space.team_bits  # a team is a warp on a GPU, and one thread on the CPU
        if not walk(*file, *table, staging.ctypes.data, capacity, bits > 0, outcome):
            return None
        size, pieces_at, pieces, packed_at, packed, columns_size = outcome
        columns, sent = queue.allocate(columns_size), queue.send(staging[:size], None)
        arguments: tuple[Any, ...] = sent, (start := queue.space.address(sent)) + packed_at, columns
        if packed and not queue.run_checked(_SNAPPY, "UnpackPages", packed << bits, *arguments):
            return None
        arguments = bits, sent, start + pieces_at, columns
        is_sound = queue.run_checked("formats/pages.h", "ExpandPages", pieces << bits, *arguments)
        return columns if is_sound else None

    def _plan(self) -> tuple[bytes, int]:
        """Return the walk's plan, and the bytes that the unpacked pages need.

        The size includes what the walk adds, unless the pages are very short.
        """
        words: list[int] = []
        capacity, in_file = _SPARE_BYTES + 128 * self.columns, zip(*self.groups, strict=True)
        for leaf in self.leaves:
            parts, cell = next(in_file) if leaf.in_file else (), leaf.cell or b""
            words += leaf.entry, leaf.form, leaf.stored, leaf.width, leaf.is_big_endian
            words += leaf.is_optional, leaf.has_nulls, len(parts), _address(leaf.cell), len(cell)
            capacity += self.rows // 2 + len(cell) + _SPARE_BYTES
            for part in parts:
                words += part.rows, part.start, part.size, part.codec
                capacity += part.unpacked + part.unpacked // 16 + 512
        return struct.pack(f"{len(words)}q", *words), capacity

    def __reduce__(self) -> Any:
        return self.on_host().__reduce__()

    def prepare_records(self) -> None:
        self.on_host()

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        return self.on_host().records(positions)

    def decode(self, raw: Any) -> Any:
        return self.on_host().decode(raw)

    def origin(self) -> tuple[str | None, int]:
        return self.path, self.start.row

    def locator(self, position: int) -> Callable[[], Location]:
        return partial(RowPosition.location, self.start.after(position))


def stored_column(
    entry: int, wanted: Any, footer: Footer, key: ColumnKey, *, has_nulls: bool
) -> DeviceColumn | None:
    """Return how a device decodes a column of the file, or None if only Arrow can.

    A device can if Arrow would make the `wanted` type from the stored values by no more than a
    copy.
    """
    file_type = footer.fields[key].type
    column = footer.metadata.schema.column(footer.leaves[key].start)
    if file_type.num_fields or column.max_repetition_level or column.max_definition_level > 1:
        return None
    physical, file_type = column.physical_type, schemas.plain(file_type)
    is_optional = column.max_definition_level == 1
    if _are_like_decimals(file_type, wanted):
        leaf = DeviceColumn(entry, _ValueForm.NUMBERS, 0, 0, is_optional, has_nulls)
        return _decimal_column(leaf, column)
    if file_type != wanted and not (schemas.is_text(file_type) and schemas.is_text(wanted)):
        return None
    if (storage := _storage_of(wanted)) is None or physical != storage[0]:
        return None
    if str(wanted).startswith("time") and _UNITS.get(wanted.unit, "?") not in str(
        column.logical_type
    ):
        return None
    _, form, width = storage
    return DeviceColumn(entry, form, _STORED_WIDTHS.get(physical, 0), width, is_optional, has_nulls)


def _are_like_decimals(a: Any, b: Any) -> bool:
    """Return whether both types are decimals, and equal coefficients mean the same in them."""
    import pyarrow as pa

    return bool(pa.types.is_decimal(a) and pa.types.is_decimal(b) and a.scale == b.scale)


def _decimal_column(leaf: DeviceColumn, column: Any) -> DeviceColumn | None:
    """Complete a column of decimals. Its coefficients stay as narrow as the file's allow."""
    if size := _STORED_WIDTHS.get(column.physical_type):
        return leaf._replace(stored=size, width=size)
    if column.physical_type != "FIXED_LEN_BYTE_ARRAY" or not 0 < column.length <= 16:
        return None
    width = 8 if column.length <= 8 else 16
    return leaf._replace(stored=column.length, width=width, is_big_endian=True)


def constant_column(entry: int, wanted: Any, text: str | None) -> DeviceColumn | None:
    """Return how a device fills a column with `text` or null, or None if only Arrow can."""
    if (storage := _storage_of(wanted)) is None:
        return None
    physical, form, width = storage
    leaf = DeviceColumn(
        entry,
        form,
        _STORED_WIDTHS.get(physical, 0),
        width,
        text is None,
        text is None,
        in_file=False,
    )
    if text is None:
        return leaf
    if form == _ValueForm.TEXTS and text.isprintable():
        return leaf._replace(cell=struct.pack("<I", len(data := text.encode())) + data)
    if form == _ValueForm.NUMBERS and width == leaf.stored:
        value = schemas.constant(text, wanted, 1).chunk(0).dictionary
        if value.type == wanted:
            return leaf._replace(cell=value.buffers()[1].to_pybytes()[:width])
    return None


def plan_column_chunk(part: Any, codec: int, rows: int, file_size: int) -> ColumnChunkPlan | None:
    """Return the plan for Arrow's metadata of a column chunk, or None if only Arrow can read it."""
    start, size = stored_range(part).start, part.total_compressed_size
    unpacked = part.total_uncompressed_size
    if codec not in _CODECS or part.num_values != rows or min(start, size, unpacked) <= 0:
        return None
    return (
        ColumnChunkPlan(rows, start, size, _CODECS[codec], unpacked)
        if start + size <= file_size
        else None
    )


@cache
def _storage_of(type_: Any) -> tuple[str, _ValueForm, int] | None:
    """Return the type's physical type, form and width on a device, or None if it has none.

    The width of text is that of an index into the strings.
    """
    import pyarrow as pa

    arrow_types = pa.types
    if schemas.is_text(type_):
        return "BYTE_ARRAY", _ValueForm.TEXTS, 4
    if arrow_types.is_boolean(type_):
        return "BOOLEAN", _ValueForm.TRUTHS, 0
    if arrow_types.is_floating(type_):
        return "DOUBLE" if type_.byte_width == 8 else "FLOAT", _ValueForm.NUMBERS, type_.byte_width
    integer_tests = (
        arrow_types.is_integer,
        arrow_types.is_date32,
        arrow_types.is_time,
        arrow_types.is_timestamp,
        arrow_types.is_duration,
    )
    if any(test(type_) for test in integer_tests):
        return "INT64" if type_.byte_width == 8 else "INT32", _ValueForm.NUMBERS, type_.byte_width
    return None


def _address(cell: bytes | None) -> int:
    return 0 if cell is None else ctypes.cast(c_char_p(cell), c_void_p).value or 0


@cache
def _walker() -> Any:
    """Return the native function that walks pages, or None if it cannot be built.

    It links to PyArrow's extension, which knows where Arrow's library is.
    """
    import pyarrow as pa

    folders = pa.get_include(), os.path.join(sys.prefix, "include")  # the latter is conda's
    options = *(f"-I{folder}" for folder in folders), "-Wl,--no-as-needed", pa.lib.__file__
    # The version is there to be part of the name in the cache.
    library = host.library("cpu/parquet/page_walk.h", *options, f"-DPYARROW={pa.__version__}")
    file, table = (c_char_p, c_int64), (c_int64, c_int64, c_char_p, c_int64)
    signature = ctypes.CFUNCTYPE(c_bool, *file, *table, c_void_p, c_int64, c_bool, c_void_p)
    return library and signature(("gpmr_walk_pages", library))
