"""Delimited text as a matrix of numbers, which is parsed once into a file and mapped."""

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

_BLOCK = 4 << 20
_MOST_THREADS = 16


@dataclass
class NumberReader:
    """`columns` count from 0. Without them, headers say which columns of several files match."""

    dtype: str
    columns: list[int] | None
    options: CsvOptions
    spill_dir: str | None
    cores: int

    def read(self, files: list[str]) -> Any:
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
        threads = min(_MOST_THREADS, self.cores)
        labels: tuple[str, ...] = ()
        for path in files:
            source = DelimitedSource(path, self._options())
            labels = labels or source.table().labels or ()
            names = self._chosen(path, source, labels)
            used = frozenset(map(source.field_names().index, names))
            splits, _ = source.projected(used).splits(sources.Sizing(_BLOCK, _BLOCK, threads))
            blocks = prefetch.map_ahead(partial(self._parsed, names=names), splits, threads=threads)
            yield from ((path, block) for block in blocks if len(block))

    def _options(self) -> CsvOptions:
        type_ = Declared(types.INT if self.dtype == "int64" else types.FLOAT)
        declared = type_ if self.columns is None else dict.fromkeys(self.columns, type_)
        return replace(self.options, types=declared, comment="#", missing=())

    def _chosen(self, path: str, source: DelimitedSource, labels: tuple[str, ...]) -> list[str]:
        names, own = list(source.field_names()), source.table().labels or ()
        if own != labels and sorted(own) == sorted(labels) and len(set(own)) == len(own):
            if self.columns is not None:
                raise InputError(
                    f"{shown_path(path)} has its columns in another order than the first file, "
                    "so --columns could mean either; put them in one order"
                )
            names = [names[own.index(label)] for label in labels]
        if self.columns is None or not names:
            return names
        if max(self.columns) >= len(names):
            raise InputError(
                f"--columns names column {max(self.columns) + 1}, "
                f"but {shown_path(path)} has {len(names)}"
            )
        return [names[column] for column in self.columns]

    def _parsed(self, split: sources.Split, names: list[str]) -> Any:
        chunk = split.load(sources.allocate)
        assert isinstance(chunk, CsvChunk)
        table = chunk.table()
        block = np.empty((len(table), len(names)), self.dtype)
        for index, name in enumerate(names):
            if table[name].null_count:
                at = next(at for at, row in chunk.rows() if None in map(row.__getitem__, names))
                raise chunk.refusal(at, "a cell is empty; --columns chooses among the columns")
            block[:, index] = table[name].to_numpy()
        return block
