"""Parquet files as a source.

A split is a run of row groups, which its device decodes if it can (pages.py), and otherwise Arrow.
A row group can be decoded only from its start, so one that is too large for a lane is decoded by
Arrow a batch at a time, ahead of the lanes.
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
from gpmr.io.arrow.batches import ColumnSelection, Start, TableSplit
from gpmr.io.arrow.table_source import LEAST_ROW_BYTES, TableSource, rows_per_split
from gpmr.io.fs import hive, paths, prefetch, remote
from gpmr.io.parquet import footers, pages, schema_merging
from gpmr.io.parquet.footers import Footer, Key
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

_BUFFER = 1 << 20
_DICTIONARY = 1 << 20  # the size at which writers fall back on plain values
_WIDTHS = {"BOOLEAN": 0, "INT32": 4, "FLOAT": 4}


class _Group(NamedTuple):
    number: int
    rows: int
    size: int
    """Roughly, once it is decoded."""
    encoded: frozenset[int]
    """The columns of text that are best left as dictionaries."""
    parts: list[pages.ColumnChunkPlan] | None
    """One for each column that is read, if a device can decode them all."""


class _Readers:
    """Of one local file, for its splits. It closes when the last of them has let go."""

    def __init__(self) -> None:
        self.by_encoded: dict[frozenset[int], Any] = {}
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Readers, ()


@dataclass
class _File:
    """What a lane or a worker process needs in order to read a file."""

    path: str
    size: int
    metadata: Any
    selection: ColumnSelection
    leaves: list[int]
    origins: list[int | str | None]
    """For each column of the selection: its place among those that are read, or its one cell."""
    flat: list[pages.Leaf] | None
    """The same columns, if a device can decode them all."""

    @contextmanager
    def opened(
        self, groups: list[_Group], start: Start, shared: _Readers, **options: Any
    ) -> Iterator[Any]:
        """Opening a file releases the interpreter lock more often than the rest of a split does."""
        encoded = frozenset.intersection(*(group.encoded for group in groups))
        with ExitStack() as stack:
            stack.enter_context(footers.explaining(self.path, _part(groups, start)))
            with shared.lock:
                if (reader := shared.by_encoded.get(encoded)) is None:
                    source = stack.enter_context(footers.opened(self.path))
                    if source.size() != self.size:
                        raise InputError(f"{shown_path(self.path)} changed while it was being read")
                    options |= {"metadata": self.metadata, "read_dictionary": list(encoded)}
                    reader = footers.reader_of(source, **options).reader
                    if not remote.is_url(self.path):
                        shared.by_encoded[encoded] = reader
            yield reader

    def rows(self, read: list[Any], count: int, start: Start) -> TableSplit:
        columns = [
            read[origin] if isinstance(origin, int) else schemas.constant(origin, type_, count)
            for origin, type_ in zip(self.origins, self.selection.types.values(), strict=True)
        ]
        return TableSplit(self.selection, columns, count, start, sliced=False)

    def in_batches(self, group: _Group, start: Start, step: int) -> Iterator[Split]:
        import pyarrow as pa

        done = 0
        with self.opened([group], start, _Readers(), buffer_size=_BUFFER) as reader:
            for batch in reader.iter_batches(step, [group.number], self.leaves):
                columns = pa.Table.from_batches([batch]).columns
                yield self.rows(columns, len(batch), start.after(done))
                done += len(batch)
        self.check([group], start, done)

    def check(self, groups: list[_Group], start: Start, found: int) -> None:
        if found != sum(group.rows for group in groups):
            raise footers.damaged(self.path, _part(groups, start), f"it has {found:,} of these")

    def __getstate__(self) -> dict[str, Any]:
        """The footer is quicker to read again than to send."""
        return vars(self) | {"metadata": None}


@dataclass
class _Groups(Split):
    file: _File
    groups: list[_Group]
    start: Start
    size: int
    readers: _Readers

    def files(self) -> list[str]:
        return [self.file.path]

    def load(self, allocate: Allocate) -> Chunk:
        file, read = self.file, []
        if file.leaves:
            with file.opened(self.groups, self.start, self.readers) as reader:
                numbers = [group.number for group in self.groups]
                table = reader.read_row_groups(numbers, file.leaves, use_threads=False)
            file.check(self.groups, self.start, table.num_rows)
            read = table.columns
        return file.rows(read, self.size, self.start).load(allocate)

    def load_for_compiled(self, allocate: Allocate) -> Chunk:
        file, parts = self.file, [group.parts for group in self.groups if group.parts]
        if file.flat is None or not parts or len(parts) < len(self.groups):
            return self.load(allocate)
        table = len(file.selection.names), file.flat, parts, self.size
        decoded = cache(partial(self.load, sources.allocate))
        return pages.PageChunk(decoded, file.path, file.size, *table, self.start)


class ParquetSource(Source):
    """Each job starts by asking for the names, and then reads the files as they were found."""

    unit = TableSource.unit

    def __init__(self, given: paths.Paths, partitions: hive.Partitions) -> None:
        self._names = paths.as_names(given)
        self._partitions = partitions
        self._found: _Files | None = None
        self._warned: set[str] = set()

    def __str__(self) -> str:
        return f"rows of {', '.join(map(shown_path, self._names))}"

    def host_bytes(self) -> int | None:
        return paths.local_size(self._names)

    def field_names(self) -> tuple[str, ...]:
        self._found = None
        return self._files().field_names()

    def projected(self, used: frozenset[int]) -> Source:
        return self._files().projected(used)

    def layout(self) -> Layout:
        return self._files().layout()

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        return self._files().splits(sizing)

    def _files(self) -> _Files:
        for name in self._names:
            if os.path.isdir(os.path.join(name, "_delta_log")):
                raise InputError(
                    f"{name} is a Delta table, whose folder also holds rows that were deleted; "
                    "open it with the deltalake package, and give that to from_arrow()"
                )
        if self._found is None:
            found = paths.inspected(footers.read, paths.expand(self._names))
            self._found = _Files(str(self), found, self._partitions, self._warned)
        return self._found


class _Files(TableSource):
    """Columns are matched by name. Those in the names of folders come last."""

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
        self._merges: dict[Key, schema_merging.MergedType] = {}

    def __str__(self) -> str:
        return self._title + self._columns_read()

    def identity(self) -> Any:
        stamps = paths.stamps([file.path for file in self._files])
        return stamps if self._partitions is True else (stamps, self._partitions)

    def layout(self) -> schemas.ArrowRows:
        columns = list(super().layout().columns)
        for at in self._used:
            if own := self._merged(self._keys[at]).own_types:
                in_words = " or ".join(dict.fromkeys(map(str, own.values())))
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

    def _merged(self, key: Key) -> schema_merging.MergedType:
        if key not in self._merges:
            for file in self._files:
                file.refuse_if_encrypted(key)
            self._merges[key] = schema_merging.merged(self._files, key)
        return self._merges[key]

    def _type(self, key: Key) -> Any:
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
        return _in_turn(self._plan(selection, sizing, total), sizing), total

    def _plan(self, selection: ColumnSelection, sizing: Sizing, total: int) -> Iterator[Any]:
        """Splits, and for each row group that is too large an iterator of them."""
        start = Start(0)
        for footer in self._files:
            file, start = self._file(footer, selection), Start(start.index, footer.path)
            held: list[_Group] = []
            rows, size, readers = 0, 0, _Readers()
            for group in _groups(footer, file):
                step = _step(file, sizing, total, (size + group.size) // (rows + group.rows))
                if held and rows + group.rows > step:
                    yield _Groups(file, held, start, rows, readers)
                    start, held, rows, size = start.after(rows), [], 0, 0
                if held or _fits(group, sizing, total):
                    held.append(group)
                    rows, size = rows + group.rows, size + group.size
                else:
                    yield _parts(file, group, start, sizing, total)
                    start = start.after(group.rows)
            if held:
                yield _Groups(file, held, start, rows, readers)
                start = start.after(rows)

    def _file(self, footer: Footer, selection: ColumnSelection) -> _File:
        types, leaves, found = dict(selection.types), list[int](), []
        origins, places = list[int | str | None](), itertools.count()
        for at in types:
            merged = self._merged(key := self._keys[at])
            if key in footer.fields and footer.path not in merged.blank:
                types[at] = merged.own_types[footer.path] if merged.own_types else types[at]
                leaves += footer.leaves[key]
                origins.append(next(places))
                has_nulls = self._fields[at][1]
                found.append(pages.stored_leaf(at, types[at], footer, key, has_nulls=has_nulls))
            else:
                cell = None if key in footer.fields else self._folder_cell(footer, key[0])
                origins.append(cell)
                found.append(pages.folder_leaf(at, types[at], cell))
        selection = replace(selection, types=types)
        flat = None if None in found or not footer.stored else list(filter(None, found))
        return _File(footer.path, footer.size, footer.metadata, selection, leaves, origins, flat)


def _in_turn(plan: Iterator[Any], sizing: Sizing) -> Iterator[Split]:
    """Large row groups that follow one another are decoded at once, as far as there is room."""
    threads = min(sizing.lanes, sizing.ahead // (2 * max(_BUFFER, sizing.preferred)))
    for are_splits, run in itertools.groupby(plan, lambda step: isinstance(step, Split)):
        if are_splits:
            yield from run
        else:
            yield from prefetch.chain_ahead(
                list(run), methodcaller("held_bytes"), threads=threads, budget=sizing.ahead
            )


def _groups(footer: Footer, file: _File) -> Iterator[_Group]:
    fields = footer.fields.items()
    flat = {footer.leaves[key].start for key, field in fields if not field.type.num_fields}
    constant = 8 * sum(not isinstance(origin, int) for origin in file.origins)
    used = [key for key, own in footer.leaves.items() if file.flat and own.start in file.leaves]
    codecs = {footer.leaves[key].start: footer.codecs(key) for key in used}
    for number, group in enumerate(footer.groups):
        size, encoded, parts = constant * group.num_rows, set(), []
        for leaf in file.leaves:
            part = group.column(leaf)
            kind, count, stored = part.physical_type, part.num_values, part.total_uncompressed_size
            if known := codecs.get(leaf):
                parts.append(pages.part_of(part, known[number], group.num_rows, footer.size))
            if kind != "BYTE_ARRAY":
                size += max(stored, count * _WIDTHS.get(kind, 8))
            elif leaf in flat and part.has_dictionary_page and stored - 3 * count < _DICTIONARY:
                encoded.add(leaf)
                size += 4 * count + min(stored, _DICTIONARY) // 2
            else:
                size += max(stored, 16 * count)
        if group.num_rows:
            sound = list(filter(None, parts))
            all_parts = sound if len(sound) == len(file.leaves) else None
            yield _Group(number, group.num_rows, size, frozenset(encoded), all_parts)


def _step(file: _File, sizing: Sizing, total: int, row_bytes: int) -> int:
    """Pages that stay encoded cost the host so little that it matters how many chunks there are."""
    rows = rows_per_split(sizing, total, row_bytes)
    if not file.flat:
        return rows
    most = min(sizing.direct, sizing.largest) // max(LEAST_ROW_BYTES, row_bytes)
    return max(rows, min(most, total // (4 * sizing.lanes)))


def _fits(group: _Group, sizing: Sizing, total: int) -> bool:
    """Whether a lane has room for it, and such groups keep a GPU or half of the lanes busy."""
    if group.rows <= rows_per_split(sizing, total, group.size // group.rows):
        return True
    if sizing.rows or sizing.chunk_size:
        return False
    size = max(group.size, LEAST_ROW_BYTES * group.rows)
    is_spread = bool(sizing.resident) or group.rows * sizing.lanes <= 2 * total
    return size <= sizing.largest and is_spread


def _parts(file: _File, group: _Group, start: Start, sizing: Sizing, total: int) -> Iterator[Split]:
    step = rows_per_split(sizing, total, group.size // group.rows)
    if file.leaves:
        batches = partial(file.in_batches, group, start, step)
        return (
            iter([UnopenedSplit(group.rows, [file.path], batches)]) if sizing.spread else batches()
        )
    sizes = ((at, min(step, group.rows - at)) for at in range(0, group.rows, step))
    return (_Groups(file, [], start.after(at), size, _Readers()) for at, size in sizes)


def _part(groups: list[_Group], start: Start) -> str:
    return f", in rows {start.row + 1:,} to {start.row + sum(group.rows for group in groups):,},"
