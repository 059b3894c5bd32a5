"""The source behind `read_parquet`.

A split is some consecutive row groups, which its device decodes if it can (pages.py), and otherwise
Arrow. A row group can be decoded only from its start, so one that is too large for a lane is
decoded by Arrow a batch at a time, ahead of the lanes.
"""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from operator import methodcaller
from typing import Any, NamedTuple

from gpmr.io.arrow import schemas
from gpmr.io.arrow.batches import ColumnSelection, RowPosition, TableSplit
from gpmr.io.arrow.table_source import MIN_ROW_BYTES, TableSource, rows_per_split
from gpmr.io.fs import hive, paths, prefetch, remote
from gpmr.io.parquet import footers, pages, schema_merging
from gpmr.io.parquet.footers import ColumnKey, Footer
from gpmr.model import sources
from gpmr.model.errors import InputError, InputWarning
from gpmr.model.sources import (
    Allocate,
    Chunk,
    Layout,
    Sizing,
    Source,
    Split,
    UnopenedSplit,
    shown_path,
)
from gpmr.model.support import notices

# The read buffer for a row group that is decoded in batches, so that it is never held whole.
_READ_BUFFER_BYTES = 1 << 20
# The size of a dictionary page at which writers fall back on plain values.
_MAX_DICTIONARY_BYTES = 1 << 20
# The bytes of a decoded value, for the physical types that have fewer than 8.
_DECODED_WIDTHS = {"BOOLEAN": 0, "INT32": 4, "FLOAT": 4}


class _RowGroup(NamedTuple):
    """A row group, as far as the columns that are read go."""

    number: int
    rows: int
    size: int
    """Its estimated bytes, once it is decoded."""
    encoded: frozenset[int]
    """The leaf columns of text that are best left as dictionaries."""
    plans: list[pages.ColumnChunkPlan] | None
    """The plan of each column that is read, or None unless a device can decode them all."""


class _SharedReaders:
    """The open readers of one local file, which its splits share. The file closes with the last."""

    def __init__(self) -> None:
        self.by_encoded: dict[frozenset[int], Any] = {}
        """A reader for each set of columns that are left as dictionaries."""
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _SharedReaders, ()


@dataclass
class _FileReader:
    """What a lane or a worker process needs in order to read one file."""

    path: str
    size: int
    metadata: Any
    selection: ColumnSelection
    leaves: list[int]
    """The numbers of the leaf columns that are read."""
    origins: list[int | str | None]
    """For each selected column, its index among those read, or else its constant text or None."""
    device_columns: list[pages.DeviceColumn] | None
    """The selected columns as a device decodes them, or None unless it can decode them all."""

    @contextmanager
    def opened(
        self, groups: list[_RowGroup], start: RowPosition, shared: _SharedReaders, **options: Any
    ) -> Iterator[Any]:
        """Provide Arrow's reader for these row groups, and translate its errors.

        Readers are shared, since opening a file releases the interpreter lock more often than all
        the rest of a split does.
        """
        encoded = frozenset.intersection(*(group.encoded for group in groups))
        with ExitStack() as stack:
            stack.enter_context(
                footers.translating_errors(self.path, _describe_rows(groups, start))
            )
            with shared.lock:
                if (reader := shared.by_encoded.get(encoded)) is None:
                    source = stack.enter_context(footers.open_file(self.path))
                    if source.size() != self.size:
                        raise InputError(f"{shown_path(self.path)} changed while it was being read")
                    options |= {"metadata": self.metadata, "read_dictionary": list(encoded)}
                    reader = footers.reader_of(source, **options).reader
                    if not remote.is_url(self.path):
                        shared.by_encoded[encoded] = reader
            yield reader

    def rows(self, read: list[Any], count: int, start: RowPosition) -> TableSplit:
        """Return a split of the columns that were `read`, with the constant columns added."""
        columns = [
            read[origin] if isinstance(origin, int) else schemas.constant(origin, type_, count)
            for origin, type_ in zip(self.origins, self.selection.types.values(), strict=True)
        ]
        return TableSplit(self.selection, columns, count, start, sliced=False)

    def read_batches(self, group: _RowGroup, start: RowPosition, step: int) -> Iterator[Split]:
        """Decode one large row group in order, and yield a split for every `step` rows."""
        import pyarrow as pa

        done = 0
        with self.opened(
            [group], start, _SharedReaders(), buffer_size=_READ_BUFFER_BYTES
        ) as reader:
            for batch in reader.iter_batches(step, [group.number], self.leaves):
                columns = pa.Table.from_batches([batch]).columns
                yield self.rows(columns, len(batch), start.after(done))
                done += len(batch)
        self.check_row_count([group], start, done)

    def check_row_count(self, groups: list[_RowGroup], start: RowPosition, found: int) -> None:
        """Raise InputError unless the row groups gave as many rows as the footer says."""
        if found != sum(group.rows for group in groups):
            raise footers.damaged_error(
                self.path, _describe_rows(groups, start), f"it has {found:,} of these"
            )

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the footer, which is quicker to read again than to send."""
        return vars(self) | {"metadata": None}


@dataclass
class _RowGroupSplit(Split):
    """Consecutive row groups of one file, with `size` rows in all."""

    file: _FileReader
    groups: list[_RowGroup]
    start: RowPosition
    size: int
    readers: _SharedReaders

    def files(self) -> list[str]:
        return [self.file.path]

    def load(self, allocate: Allocate) -> Chunk:
        file, read = self.file, []
        if file.leaves:
            with file.opened(self.groups, self.start, self.readers) as reader:
                numbers = [group.number for group in self.groups]
                table = reader.read_row_groups(numbers, file.leaves, use_threads=False)
            file.check_row_count(self.groups, self.start, table.num_rows)
            read = table.columns
        return file.rows(read, self.size, self.start).load(allocate)

    def load_for_compiled(self, allocate: Allocate) -> Chunk:
        file, plans = self.file, [group.plans for group in self.groups if group.plans]
        if file.device_columns is None or not plans or len(plans) < len(self.groups):
            return self.load(allocate)
        table = len(file.selection.names), file.device_columns, plans, self.size
        decoded = cache(partial(self.load, sources.allocate))
        return pages.PageChunk(decoded, file.path, file.size, *table, self.start)


class ParquetSource(Source):
    """The rows of Parquet files.

    Each job starts by calling `field_names`, which reads the footers afresh. The rest of the job
    sees the files as they were found then.
    """

    unit = TableSource.unit

    def __init__(self, given: paths.Paths, partitions: hive.Partitions) -> None:
        self._names = paths.as_names(given)
        self._partitions = partitions
        self._snapshot: _ParquetTable | None = None
        self._warned: set[str] = set()

    def __str__(self) -> str:
        return f"rows of {', '.join(map(shown_path, self._names))}"

    def host_bytes(self) -> int | None:
        return paths.local_size(self._names)

    def field_names(self) -> tuple[str, ...]:
        self._snapshot = None
        return self._table().field_names()

    def projected(self, used: frozenset[int]) -> Source:
        return self._table().projected(used)

    def layout(self) -> Layout:
        return self._table().layout()

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        return self._table().splits(sizing)

    def _table(self) -> _ParquetTable:
        for name in self._names:
            if os.path.isdir(os.path.join(name, "_delta_log")):
                raise InputError(
                    f"{name} is a Delta table, whose folder also holds rows that were deleted; "
                    "open it with the deltalake package, and give that to from_arrow()"
                )
        if self._snapshot is None:
            found = paths.inspect_all(footers.read, paths.expand(self._names))
            self._snapshot = _ParquetTable(str(self), found, self._partitions, self._warned)
        return self._snapshot


class _ParquetTable(TableSource):
    """Parquet files whose footers have been read, as one table.

    Columns are matched by name. Partition columns, from the names of folders, come last.
    """

    can_stay_unread = True

    def __init__(
        self, title: str, files: list[Footer], partitions: hive.Partitions, warned: set[str]
    ) -> None:
        self._partitions = partitions
        self._folders = hive.find_columns([file.path for file in files], partitions)
        self._keys = list(dict.fromkeys(key for file in files for key in file.fields))
        self._keys += [(name, 0) for name in self._folders if (name, 0) not in self._keys]
        super().__init__(name for name, _ in self._keys)
        self._title = title
        self._files = files
        self._warned = warned
        self._merges: dict[ColumnKey, schema_merging.MergedType] = {}

    def __str__(self) -> str:
        return self._title + self._columns_read()

    def identity(self) -> Any:
        stamps = paths.stamps([file.path for file in self._files])
        return stamps if self._partitions is True else (stamps, self._partitions)

    def layout(self) -> schemas.ArrowRows:
        columns = list(super().layout().columns)
        for at in self._used:
            if by_file := self._merged(self._keys[at]).own_types:
                in_words = " or ".join(dict.fromkeys(map(str, by_file.values())))
                columns[at] = schemas.ArrowColumn(self._names[at], "other", True, unit=in_words)
        return schemas.ArrowRows(tuple(columns))

    def _field(self, at: int) -> tuple[Any, bool]:
        import pyarrow as pa

        key, name = self._keys[at], self._names[at]
        lacking = [file for file in self._files if key not in file.fields]
        cells = self._folders[name].cells if name in self._folders else {}
        if absent := [file for file in lacking if file.path not in cells]:
            self._warn_of_absence(name, absent)
        has_nulls = (
            bool(self._merged(key).blank)
            or any(cells.get(file.path) is None for file in lacking)
            or any(file.has_nulls(key) for file in self._files if key in file.fields)
        )
        return pa.field(name, self._type(key)), has_nulls

    def _warn_of_absence(self, name: str, absent: list[Footer]) -> None:
        if name in self._warned:
            return
        self._warned.add(name)
        namesakes = (
            f". {shown_path(file.path)} has {other!r}, but names must match exactly"
            for file in absent
            for other, _ in file.fields
            if other != name and other.strip().casefold() == name.strip().casefold()
        )
        notices.warn(
            f"{len(absent):,} of {len(self._files):,} files, such as {shown_path(absent[0].path)}, "
            f"have no column {name!r}. It is None in their rows{next(namesakes, '')}",
            InputWarning,
        )

    def _merged(self, key: ColumnKey) -> schema_merging.MergedType:
        """Return the column's type across all files, working it out only once."""
        if key not in self._merges:
            for file in self._files:
                file.refuse_if_encrypted(key)
            self._merges[key] = schema_merging.merge_types(self._files, key)
        return self._merges[key]

    def _type(self, key: ColumnKey) -> Any:
        """Return the column's type, given both the files and any partition column of that name."""
        stored, in_folders = self._merged(key).type, self._folders.get(key[0])
        if in_folders is None or (stored is not None and not in_folders.declared):
            return stored
        wanted = schemas.of_class(in_folders.type)
        if stored is not None and schemas.unified(stored, wanted) is None:
            path = next(file.path for file in self._files if key in file.fields)
            raise InputError(
                f"partitions= says that {key[0]!r} is {in_folders.type.__name__}, "
                f"but {shown_path(path)} has a column of that name, which is {stored}; "
                "convert it in the mapper instead"
            )
        return wanted if stored is None else schemas.unified(stored, wanted)

    def _folder_cell(self, footer: Footer, name: str) -> str | None:
        """Return a file's partition value as text, which Arrow casts to the column's type."""
        cell = self._folders[name].cells.get(footer.path) if name in self._folders else None
        return None if cell is None else str(cell)

    def _cut(self, selection: ColumnSelection, sizing: Sizing) -> tuple[Iterator[Split], int]:
        total = sum(file.rows for file in self._files)
        return _flatten_plan(self._plan(selection, sizing, total), sizing), total

    def _plan(self, selection: ColumnSelection, sizing: Sizing, total: int) -> Iterator[Any]:
        """Yield splits of whole row groups, and an iterator of splits for each large one."""
        start = RowPosition(0)
        for footer in self._files:
            file, start = self._reader_for(footer, selection), RowPosition(start.index, footer.path)
            held: list[_RowGroup] = []
            rows, size, readers = 0, 0, _SharedReaders()
            for group in _row_groups(footer, file):
                step = _target_rows(file, sizing, total, (size + group.size) // (rows + group.rows))
                if held and rows + group.rows > step:
                    yield _RowGroupSplit(file, held, start, rows, readers)
                    start, held, rows, size = start.after(rows), [], 0, 0
                if held or _fits_one_chunk(group, sizing, total):
                    held.append(group)
                    rows, size = rows + group.rows, size + group.size
                else:
                    yield _batch_splits(file, group, start, sizing, total)
                    start = start.after(group.rows)
            if held:
                yield _RowGroupSplit(file, held, start, rows, readers)
                start = start.after(rows)

    def _reader_for(self, footer: Footer, selection: ColumnSelection) -> _FileReader:
        """Work out where each selected column comes from in one file."""
        types, leaves, found = dict(selection.types), list[int](), []
        origins, indices = list[int | str | None](), itertools.count()
        for at in types:
            merged = self._merged(key := self._keys[at])
            if key in footer.fields and footer.path not in merged.blank:
                types[at] = merged.own_types[footer.path] if merged.own_types else types[at]
                leaves += footer.leaves[key]
                origins.append(next(indices))
                has_nulls = self._fields[at][1]
                found.append(pages.stored_column(at, types[at], footer, key, has_nulls=has_nulls))
            else:
                cell = None if key in footer.fields else self._folder_cell(footer, key[0])
                origins.append(cell)
                found.append(pages.constant_column(at, types[at], cell))
        selection = replace(selection, types=types)
        device_columns = None if None in found or not footer.stored else list(filter(None, found))
        return _FileReader(
            footer.path, footer.size, footer.metadata, selection, leaves, origins, device_columns
        )


def _flatten_plan(plan: Iterator[Any], sizing: Sizing) -> Iterator[Split]:
    """Flatten the plan. Large row groups in a row are decoded in parallel, within the budget."""
    threads = min(sizing.lanes, sizing.ahead // (2 * max(_READ_BUFFER_BYTES, sizing.preferred)))
    for are_splits, steps in itertools.groupby(plan, lambda step: isinstance(step, Split)):
        if are_splits:
            yield from steps
        else:
            yield from prefetch.chain_ahead(
                list(steps), methodcaller("held_bytes"), threads=threads, budget=sizing.ahead
            )


def _row_groups(footer: Footer, file: _FileReader) -> Iterator[_RowGroup]:
    """Yield the file's row groups that have rows, with their estimated sizes and plans."""
    fields = footer.fields.items()
    flat = {footer.leaves[key].start for key, field in fields if not field.type.num_fields}
    constant = 8 * sum(not isinstance(origin, int) for origin in file.origins)
    used = [
        key
        for key, leaf_range in footer.leaves.items()
        if file.device_columns and leaf_range.start in file.leaves
    ]
    codecs = {footer.leaves[key].start: footer.codecs(key) for key in used}
    for number, group in enumerate(footer.groups):
        size, encoded, plans = constant * group.num_rows, set(), []
        for leaf in file.leaves:
            column = group.column(leaf)
            physical_type, count, stored = (
                column.physical_type,
                column.num_values,
                column.total_uncompressed_size,
            )
            if known := codecs.get(leaf):
                plans.append(
                    pages.plan_column_chunk(column, known[number], group.num_rows, footer.size)
                )
            if physical_type != "BYTE_ARRAY":
                size += max(stored, count * _DECODED_WIDTHS.get(physical_type, 8))
            elif (
                leaf in flat
                and column.has_dictionary_page
                and stored - 3 * count < _MAX_DICTIONARY_BYTES
            ):
                encoded.add(leaf)
                size += 4 * count + min(stored, _MAX_DICTIONARY_BYTES) // 2
            else:
                size += max(stored, 16 * count)
        if group.num_rows:
            usable = list(filter(None, plans))
            all_plans = usable if len(usable) == len(file.leaves) else None
            yield _RowGroup(number, group.num_rows, size, frozenset(encoded), all_plans)


def _target_rows(file: _FileReader, sizing: Sizing, total: int, row_bytes: int) -> int:
    """Return the rows wanted in a split of whole row groups.

    Pages that stay encoded cost the host so little that fewer, larger chunks are faster.
    """
    rows = rows_per_split(sizing, total, row_bytes)
    if not file.device_columns:
        return rows
    max_rows = min(sizing.direct, sizing.largest) // max(MIN_ROW_BYTES, row_bytes)
    return max(rows, min(max_rows, total // (4 * sizing.lanes)))


def _fits_one_chunk(group: _RowGroup, sizing: Sizing, total: int) -> bool:
    """Return whether the row group can be one chunk.

    It must fit a lane's budget, and such groups must keep a GPU or half of the lanes busy.
    """
    if group.rows <= rows_per_split(sizing, total, group.size // group.rows):
        return True
    if sizing.rows or sizing.chunk_size:
        return False
    size = max(group.size, MIN_ROW_BYTES * group.rows)
    keeps_busy = bool(sizing.resident) or group.rows * sizing.lanes <= 2 * total
    return size <= sizing.largest and keeps_busy


def _batch_splits(
    file: _FileReader, group: _RowGroup, start: RowPosition, sizing: Sizing, total: int
) -> Iterator[Split]:
    """Return the splits of a row group that is too large to be one chunk."""
    step = rows_per_split(sizing, total, group.size // group.rows)
    if file.leaves:
        batches = partial(file.read_batches, group, start, step)
        return (
            iter([UnopenedSplit(group.rows, [file.path], batches)])
            if sizing.distributed
            else batches()
        )
    sizes = ((at, min(step, group.rows - at)) for at in range(0, group.rows, step))
    return (_RowGroupSplit(file, [], start.after(at), size, _SharedReaders()) for at, size in sizes)


def _describe_rows(groups: list[_RowGroup], start: RowPosition) -> str:
    """Return the clause of an error message that says which rows the groups hold."""
    return f", in rows {start.row + 1:,} to {start.row + sum(group.rows for group in groups):,},"
