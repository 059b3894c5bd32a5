"""The source behind `read_binary`: files of fixed-size records, raw or in NumPy's .npy format."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpmr.io.fs import compression, paths, remote
from gpmr.io.memory import arrays
from gpmr.model import sources
from gpmr.model.errors import InputError, UsageError
from gpmr.model.sources import Allocate, Chunk, Layout, Sizing, Source, Split, shown_path
from gpmr.model.support.urls import without_query

_NPY_MAGIC = b"\x93NUMPY"
# How much of a remote .npy file is fetched to parse its header.
_MAX_HEADER_BYTES = 1 << 16
_COMPRESSED_ENDINGS = tuple(f".{ending}" for ending in compression.ENDINGS)


@dataclass
class _BinarySplit(Split):
    """A range of a file: `size` records from byte `offset`, numbered from `first`."""

    path: str
    offset: int
    size: int
    first: int
    dtype: np.dtype[Any]
    layout: Layout

    def __reduce__(self) -> tuple[Any, ...]:
        if remote.is_url(self.path):
            return sources.pickle_as_loaded(self)
        return _BinarySplit, tuple(vars(self).values())

    def files(self) -> list[str]:
        return [self.path]

    def load(self, allocate: Allocate) -> Chunk:
        buffer = allocate(self.size * self.dtype.itemsize)
        paths.read_into(self.path, self.offset, buffer)
        array = buffer.view(self.dtype.base).reshape(self.size, *self.dtype.shape)
        return arrays.ArrayChunk(array, self.first, self.layout, None)


class BinarySource(Source):
    """The records of binary files, each of which has the NumPy `dtype`."""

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

    def input_names(self) -> list[str]:
        return self._names

    def host_bytes(self) -> int | None:
        return paths.local_size(self._names)

    def identity(self) -> Any:
        return paths.stamps(self._names), str(self._dtype)

    def placed(self) -> Source | None:
        return self

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        files = paths.inspect_all(
            lambda path: (path, *self._inspect(path)), paths.expand(self._names)
        )
        total = sum(count for _, _, count in files)
        return self._cut(files, sizing.rows or sizing.units(total, self._dtype.itemsize, 1)), total

    def _cut(self, files: list[tuple[str, int, int]], step: int) -> Iterator[Split]:
        first = 0
        for path, start, count in files:
            for at in range(0, count, step):
                offset, size = start + at * self._dtype.itemsize, min(step, count - at)
                yield _BinarySplit(path, offset, size, first + at, self._dtype, self._layout)
            first += count

    def _inspect(self, path: str) -> tuple[int, int]:
        """Return the offset at which the file's records start, and how many there are."""
        if is_npy(path):
            return self._inspect_npy(path)
        return 0, count_records(path, self._dtype.itemsize)

    def _inspect_npy(self, path: str) -> tuple[int, int]:
        start, shape, dtype, is_c_order = _npy_header(path)
        is_as_wide = math.prod(shape[1:]) == math.prod(self._dtype.shape)
        if not (is_as_wide and dtype == self._dtype.base and is_c_order):
            raise InputError(
                f"{shown_path(path)} holds {dtype} with shape {shape}, not rows of {self._dtype} "
                "in C order; use from_array(numpy.load(path, mmap_mode='r'))"
            )
        return start, shape[0]


def count_records(path: str, size: int) -> int:
    """Return the number of records of `size` bytes in a raw file.

    Raise InputError if it is a pipe, is compressed, or ends within a record.
    """
    if (total := paths.size_of(path)) is None:
        raise InputError(
            f"{shown_path(path)}: binary records are read from regular files; save it first"
        )
    # Numbers may start with any bytes, so the name must agree.
    has_ending = without_query(path).endswith(_COMPRESSED_ENDINGS)
    if has_ending and compression.format_of(paths.read(path, 0, compression.HEAD_BYTES)):
        raise InputError(
            f"{shown_path(path)} is compressed; unpack it to read binary records from it"
        )
    if total % size:
        raise InputError(
            f"{shown_path(path)} has {total:,} bytes, which is not a whole number of records of "
            f"{size} bytes; check their type, or whether the file was cut short"
        )
    return total // size


def is_npy(path: str) -> bool:
    """Return whether the file is in .npy format. A pipe is not read, which would use it up."""
    return (paths.size_of(path) or 0) >= len(_NPY_MAGIC) and paths.read(
        path, 0, len(_NPY_MAGIC)
    ) == _NPY_MAGIC


def open_npy(path: str) -> Any:
    """Return a .npy file's array: memory-mapped if the file is local, and else downloaded."""
    try:
        if remote.is_url(path):
            array = np.load(io.BytesIO(paths.read(path, 0, paths.size_of(path) or 0)))
        else:
            array = np.load(path, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise _bad_npy_error(path, error) from None
    if array.ndim == 0:
        raise InputError(f"{shown_path(path)} holds one number, not rows")
    return array


def _npy_header(path: str) -> tuple[int, tuple[int, ...], np.dtype[Any], bool]:
    """Return the offset, shape and dtype of the file's array, and whether it is in C order."""
    if not remote.is_url(path):
        array = open_npy(path)
        return getattr(array, "offset", 0), array.shape, array.dtype, array.flags.c_contiguous
    head, npy = io.BytesIO(paths.read(path, 0, _MAX_HEADER_BYTES)), np.lib.format
    try:
        read = (
            npy.read_array_header_1_0 if npy.read_magic(head)[0] == 1 else npy.read_array_header_2_0
        )
        shape, is_fortran, dtype = read(head)
    except ValueError as error:
        raise _bad_npy_error(path, error) from None
    if not shape or head.tell() + math.prod(shape) * dtype.itemsize > (paths.size_of(path) or 0):
        raise _bad_npy_error(path, "it has no rows, or fewer than it says")
    return head.tell(), shape, dtype, not is_fortran


def _bad_npy_error(path: str, problem: object) -> InputError:
    return InputError(f"{shown_path(path)} is not a whole .npy file of numbers: {problem}")
