"""The source behind `read_parquet`: the columns of several files, matched into one table."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gpmr.io.arrow import schemas
from gpmr.io.arrow.batches import ColumnSelection
from gpmr.io.arrow.table_source import TableSource
from gpmr.io.fs import committed, hive, paths
from gpmr.io.parquet import footers, pages, partition_types, row_groups, schema_merging
from gpmr.io.parquet.footers import ColumnKey, Footer
from gpmr.io.parquet.row_groups import FileReader
from gpmr.model.errors import InputError, InputWarning
from gpmr.model.sources import (
    Layout,
    Sizing,
    Source,
    Split,
    shown_path,
)
from gpmr.model.support import notices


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

    def input_names(self) -> list[str]:
        return self._names

    def host_bytes(self) -> int | None:
        return paths.local_size(self._names)

    def field_names(self) -> tuple[str, ...]:
        self._snapshot = None
        return self._table().field_names()

    def arrow_schema(self) -> Any:
        return self._table().arrow_schema()

    def projected(self, used: frozenset[int]) -> Source:
        return self._table().projected(used)

    def layout(self) -> Layout:
        return self._table().layout()

    def placed(self) -> Source | None:
        return self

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

    Columns are matched by name. Partition columns, from the names of folders, come last, unless a
    manifest says where they were.
    """

    can_stay_unread = True

    def __init__(
        self, title: str, files: list[Footer], partitions: hive.Partitions, warned: set[str]
    ) -> None:
        self._partitions = partitions
        manifest = committed.manifest_of(names := [file.path for file in files], "parquet")
        self._folders = hive.find_columns(
            names, partitions, manifest.partitions if manifest else {}
        )
        self._keys = list(dict.fromkeys(key for file in files for key in file.fields))
        self._keys += [(name, 0) for name in self._folders if (name, 0) not in self._keys]
        if manifest and manifest.partition_by:
            self._keys = [self._keys[at] for at in manifest.order([key[0] for key in self._keys])]
        super().__init__(name for name, _ in self._keys)
        self._title = title
        self._files = files
        self._warned = warned
        self._merges: dict[ColumnKey, schema_merging.MergedType] = {}

    def __str__(self) -> str:
        return self._title + self._columns_read()

    def rough_bytes(self) -> int:
        return sum(file.size for file in self._files) * len(self._used) // max(1, len(self._names))

    def identity(self) -> Any:
        stamps = paths.stamps([file.path for file in self._files])
        return stamps if self._partitions is True else (stamps, self._partitions)

    def arrow_schema(self) -> Any:
        """Return the field of each column whose files agree on it, or else a type for them all."""
        import pyarrow as pa

        fields = []
        for key in self._keys:
            stored = [file.fields.get(key) for file in self._files]
            if stored[0] is not None and all(field == stored[0] for field in stored):
                fields.append(stored[0])
            else:
                with suppress(InputError):  # which a job that reads the column reports
                    fields.append(pa.field(key[0], self._type(key)))
        return pa.schema(fields)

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
        wanted = partition_types.arrow_type(in_folders)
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
        return None if cell is None else partition_types.text_of(cell)

    def _cut(self, selection: ColumnSelection, sizing: Sizing) -> tuple[Iterator[Split], int]:
        total = sum(file.rows for file in self._files)
        files = ((footer, self._reader_for(footer, selection)) for footer in self._files)
        return row_groups.cut(files, sizing, total), total

    def _reader_for(self, footer: Footer, selection: ColumnSelection) -> FileReader:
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
        return FileReader(
            footer.path, footer.size, footer.metadata, selection, leaves, origins, device_columns
        )
