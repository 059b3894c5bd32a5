"""Files of fixed-size records as a source."""

from __future__ import annotations

import math
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpmr.io import arrays, paths
from gpmr.model.errors import InputError, UsageError
from gpmr.model.sources import Allocate, Chunk, Layout, Sizing, Source, Split

_NPY = b"\x93NUMPY"


@dataclass
class _Records(Split):
    path: str
    offset: int
    size: int
    first: int
    dtype: np.dtype[Any]
    layout: Layout

    def load(self, allocate: Allocate) -> Chunk:
        buffer = allocate(self.size * self.dtype.itemsize)
        paths.read_into(self.path, self.offset, buffer)
        array = buffer.view(self.dtype.base).reshape(self.size, *self.dtype.shape)
        return arrays.ArrayChunk(array, self.first, self.layout, None)


class BinarySource(Source):
    def __init__(self, given: paths.Paths, dtype: Any) -> None:
        self._names = paths.as_names(given)
        try:
            self._dtype = np.dtype(dtype)
        except (TypeError, ValueError) as error:
            raise UsageError(
                f"read_binary() takes a NumPy dtype, such as 'int32': {error}"
            ) from None
        layout = arrays.layout_of(self._dtype.base, self._dtype.shape)
        if layout is None or dtype is None or not self._dtype.itemsize:
            raise UsageError(f"read_binary() reads numbers, bytes and rows of them, not {dtype!r}")
        self._layout = layout

    def __str__(self) -> str:
        return f"records of {self._dtype} in {', '.join(self._names)}"

    def layout(self) -> Layout:
        return self._layout

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        files = [(path, *self._inspect(path)) for path in paths.expand(self._names)]
        total = sum(count for _, _, count in files)
        return self._cut(files, sizing.rows or sizing.units(total, self._dtype.itemsize, 1)), total

    def _cut(self, files: list[tuple[str, int, int]], step: int) -> Iterator[Split]:
        first = 0
        for path, start, count in files:
            for at in range(0, count, step):
                offset, size = start + at * self._dtype.itemsize, min(step, count - at)
                yield _Records(path, offset, size, first + at, self._dtype, self._layout)
            first += count

    def _inspect(self, path: str) -> tuple[int, int]:
        """Where the records start, and how many there are."""
        if is_npy(path):
            return self._inspect_npy(path)
        return 0, count_records(path, self._dtype.itemsize)

    def _inspect_npy(self, path: str) -> tuple[int, int]:
        array = open_npy(path)
        is_as_wide = math.prod(array.shape[1:]) == math.prod(self._dtype.shape)
        if not (is_as_wide and array.dtype == self._dtype.base and array.flags.c_contiguous):
            raise InputError(
                f"{path} holds {array.dtype} with shape {array.shape}, not rows of {self._dtype} "
                "in C order; use from_array(numpy.load(path, mmap_mode='r'))"
            )
        return getattr(array, "offset", 0), len(array)


def count_records(path: str, size: int) -> int:
    try:
        status = os.stat(path)
    except OSError as error:
        raise paths.unreadable(path, error) from None
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path}: binary records are read from regular files; save it first")
    if status.st_size % size:
        raise InputError(
            f"{path} has {status.st_size:,} bytes, which is not a whole number of records of "
            f"{size} bytes; check their type, or whether the file was cut short"
        )
    return status.st_size // size


def is_npy(path: str) -> bool:
    """A pipe is not looked into, which would use up its start."""
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as stream:
            return stream.read(len(_NPY)) == _NPY
    except OSError as error:
        raise paths.unreadable(path, error) from None


def open_npy(path: str) -> Any:
    """Mapped, so nothing is read yet."""
    try:
        array = np.load(path, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not a whole .npy file of numbers: {error}") from None
    if array.ndim == 0:
        raise InputError(f"{path} holds one number, not rows")
    return array
