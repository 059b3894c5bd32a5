"""Reading delimited text as a matrix of numbers, which is parsed once into a memory-mapped file."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any

import numpy as np

from gpmr.io.csv.chunks import CsvChunk
from gpmr.io.csv.options import CsvOptions, Declared
from gpmr.io.csv.source import DelimitedSource
from gpmr.io.fs import prefetch
from gpmr.model import sources, types
from gpmr.model.errors import InputError, OutputError
from gpmr.model.sources import shown_path

# Each thread parses a split of this size at a time, so the two together bound the memory.
_SPLIT_BYTES = 4 << 20
_MAX_THREADS = 16


@dataclass
class NumberReader:
    """A reader of the numbers in delimited files, for commands that take a matrix."""

    dtype: str
    columns: list[int] | None
    """The columns to read, from 0. None reads all, matching several files by their headers."""
    options: CsvOptions
    spill_dir: str | None
    cores: int

    def read(self, files: list[str]) -> Any:
        """Return the files' rows as one 2-D array, which is backed by a temporary file."""
        try:
            with tempfile.TemporaryFile(prefix="gpmr-", dir=self.spill_dir) as stream:
                if (shape := self._parse_into(stream, files))[0]:
                    return np.memmap(stream, self.dtype, "r", shape=shape)
        except OSError as error:
            raise OutputError(
                f"cannot keep the parsed numbers: {error.strerror}; name another --spill-dir"
            ) from None
        return np.empty((0, 1), self.dtype)

    def _parse_into(self, stream: IO[bytes], files: list[str]) -> tuple[int, int]:
        """Write all rows to the stream, and return the matrix's shape."""
        width = count = 0
        for path, block in self._blocks(files):
            if width and block.shape[1] != width:
                raise InputError(
                    f"{shown_path(path)} has {block.shape[1]} columns, "
                    f"and the file before it {width}"
                )
            width, count = block.shape[1], count + len(block)
            stream.write(block.data)
        stream.flush()
        return count, width

    def _blocks(self, files: list[str]) -> Iterator[tuple[str, Any]]:
        threads = min(_MAX_THREADS, self.cores)
        labels: tuple[str, ...] = ()
        for path in files:
            source = DelimitedSource(path, self._options())
            labels = labels or source.schema().labels or ()
            names = self._column_names(path, source, labels)
            used = frozenset(map(source.field_names().index, names))
            splits, _ = source.projected(used).splits(
                sources.Sizing(_SPLIT_BYTES, _SPLIT_BYTES, threads)
            )
            blocks = prefetch.map_ahead(
                partial(self._parse_split, names=names), splits, threads=threads
            )
            yield from ((path, block) for block in blocks if len(block))

    def _options(self) -> CsvOptions:
        type_ = Declared(types.INT if self.dtype == "int64" else types.FLOAT)
        declared = type_ if self.columns is None else dict.fromkeys(self.columns, type_)
        return replace(self.options, types=declared, comment="#", missing=())

    def _column_names(
        self, path: str, source: DelimitedSource, labels: tuple[str, ...]
    ) -> list[str]:
        """Return the names of the columns to read, ordered as the first file's `labels` are."""
        names, file_labels = list(source.field_names()), source.schema().labels or ()
        if (
            file_labels != labels
            and sorted(file_labels) == sorted(labels)
            and len(set(file_labels)) == len(file_labels)
        ):
            if self.columns is not None:
                raise InputError(
                    f"{shown_path(path)} has its columns in another order than the first file, "
                    "so --columns could mean either; put them in one order"
                )
            names = [names[file_labels.index(label)] for label in labels]
        if self.columns is None or not names:
            return names
        if max(self.columns) >= len(names):
            raise InputError(
                f"--columns names column {max(self.columns) + 1}, "
                f"but {shown_path(path)} has {len(names)}"
            )
        return [names[column] for column in self.columns]

    def _parse_split(self, split: sources.Split, names: list[str]) -> Any:
        chunk = split.load(sources.allocate)
        assert isinstance(chunk, CsvChunk)
        table = chunk.table()
        block = np.empty((len(table), len(names)), self.dtype)
        for index, name in enumerate(names):
            if table[name].null_count:
                at = next(at for at, row in chunk.rows() if None in map(row.__getitem__, names))
                raise chunk.row_error(at, "a cell is empty; --columns chooses among the columns")
            block[:, index] = table[name].to_numpy()
        return block
