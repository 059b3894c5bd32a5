"""Reading a few rows from each of many blocks that lie in host memory or in spill files.

A range of keys takes a slice of every sorted run. Python would spend longer on a small slice than
it takes to copy, and so a shuffle's time would grow as the square of its input. Here native code
reads all the slices of an array in one call.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpmr.builds import host
from gpmr.devices.memory.host import HOST
from gpmr.devices.memory.packed_ints import PackedInts
from gpmr.io.fs.spill import OnDisk, SpillFile
from gpmr.model.data.blocks import Block, Column

_IN_MEMORY = -1
_DATA, _OFFSETS, _TAGS = range(3)


class Whereabouts(NamedTuple):
    """Where the arrays of a block lie. It does not keep them alive."""

    form: object
    """Equal for blocks whose rows can be concatenated as they are."""
    arrays: bytes
    """For the data, offsets and tags of both columns, the first three words of a native `Slice`."""

    @staticmethod
    def of(block: Block) -> Whereabouts | None:
        """Return a block's whereabouts, or None if native code cannot read all of it."""
        columns = block.keys, block.values
        places = [_place(a, base) for c in columns for a, base in _arrays(c)]
        if None in places:
            return None
        return Whereabouts(
            _interned(tuple(map(_form, columns))), np.array(places, np.int64).tobytes()
        )


def gather(
    first: Block, blocks: Sequence[Whereabouts], rows: Sequence[tuple[int, int]]
) -> Block | None:
    """Return some rows of each block, concatenated on the host. All have the form of `first`.

    Return None if there is no C++ compiler, or if a file cannot be read.
    """
    if (library := _library()) is None:
        return None
    slices = np.empty((2, 3, len(blocks), 5), np.int64)
    places = np.frombuffer(b"".join(block.arrays for block in blocks), np.int64)
    slices[..., :3], slices[..., 3:] = places.reshape(-1, 2, 3, 3).transpose(1, 2, 0, 3), rows
    count = sum(stop - start for start, stop in rows)
    keys = _gather_column(library, replace(first.keys, count=count, base=0), slices[0])
    values = _gather_column(library, replace(first.values, count=count, base=0), slices[1])
    return Block(keys, values) if keys and values else None


def _gather_column(library: Any, column: Column, slices: Any) -> Column | None:
    """Return a column like `column`, with arrays that are read from the slices."""
    done: list[bool] = []

    def read(function: Callable[..., bool], array: int, argument: int, out: Any) -> Any:
        done.append(function(slices[array].ctypes.data, slices.shape[1], argument, out.ctypes.data))
        return out

    data, offsets, tags = column.data, None, None
    if column.tags is not None:
        tags = read(library.gpmr_gather, _TAGS, 4, HOST.empty(column.count, np.uint32))
    if column.offsets is not None:
        offsets = HOST.empty(column.count + 1, np.int64)
        read(library.gpmr_gather_offsets, _OFFSETS, slices[_DATA].ctypes.data, offsets)
    else:
        slices[_DATA, :, 3:] *= column.stride
    if all(done) and not column.is_constant:
        words = column.count * column.stride if offsets is None else int(offsets[-1])
        data = read(library.gpmr_gather, _DATA, 8, HOST.empty(words, np.uint64))
    return replace(column, data=data, offsets=offsets, tags=tags) if all(done) else None


def _arrays(column: Column) -> list[tuple[Any, int]]:
    """Return a column's arrays, each with the index by which its first item is known."""
    return [(column.data, column.base), (column.offsets, 0), (column.tags, 0)]


def _place(array: Any, base: int) -> tuple[int, int, int] | None:
    """Return an array's file, the place of its item 0 and the bytes of an item, if it has those."""
    array = array.numbers if isinstance(array, PackedInts) else array
    if array is None:
        return _IN_MEMORY, 0, 0
    width = array.dtype.itemsize
    if isinstance(array, np.ndarray) and array.flags.c_contiguous:
        return _IN_MEMORY, array.ctypes.data - base * width, width
    if isinstance(array, OnDisk) and isinstance(array.file, SpillFile):
        return array.file.descriptor, array.offset - base * width, width
    return None


def _form(column: Column) -> object:
    row = column.data.tobytes() if column.is_constant else None
    absent = column.offsets is None, column.tags is None
    return column.types, column.stride, column.dtype, absent, row


@lru_cache(256)
def _interned(form: object) -> object:
    """Return one object for all forms that are equal, so that they are quick to compare."""
    return form


@cache
def _library() -> Any:
    """Return the functions of kernels/cpu/gather.h, or None if there is no C++ compiler."""
    if library := host.library("cpu/gather.h"):
        for function in (library.gpmr_gather, library.gpmr_gather_offsets):
            function.argtypes, function.restype = [ctypes.c_int64] * 4, ctypes.c_bool
    return library
