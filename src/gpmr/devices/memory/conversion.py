"""Columns as plain arrays and back, for the raw level and for results."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gpmr.devices.memory.host import MemorySpace, moved
from gpmr.model import types
from gpmr.model.data import blocks, keys, rows
from gpmr.model.data.blocks import Column
from gpmr.model.errors import UsageError

_WIDE = {"bool": np.int64, "int": np.int64, "float": np.float64}


def element_of(kinds: tuple[types.Type, ...]) -> tuple[str, tuple[int, ...], bool] | None:
    """If such rows make one array: its dtype, a row's shape, and whether each number has a word."""
    if len(kinds) != 1:
        return None
    (type_,) = kinds
    if array := types.array_parts(type_):
        return None if (shape := types.fixed(array[1])) is None else (array[0], shape, False)
    if isinstance(type_, types.Tuple):
        inner = element_of(tuple(set(type_.items)))
        return (inner[0], (len(type_.items), *inner[1]), True) if inner and inner[2] else None
    kind = types.kind_of(type_)
    return (
        (np.dtype(_WIDE[kind] if kind != "bool" else bool).name, (), True)
        if kind in _WIDE
        else None
    )


def as_array(space: MemorySpace, column: Column) -> Any:
    """Of a column in this space whose rows make one array. It may share the column's memory."""
    dtype, shape, in_words = element_of(column.types) or ("", (), False)
    width = rows.width(column.types[0])
    words = space.written_out(column).data if width else space.empty(0, np.uint64)
    if in_words:
        array = words.view("int64" if dtype == "bool" else dtype).reshape(column.count, *shape)
        return array.astype(bool) if dtype == "bool" else array
    padded = words.view(dtype).reshape(column.count, 8 * width // np.dtype(dtype).itemsize)
    return space.xp.ascontiguousarray(padded[:, : math.prod(shape)]).reshape(column.count, *shape)


def for_user(space: MemorySpace, column: Column) -> Any:
    """An array; for strings, their bytes and offsets; None for a column of None."""
    column = moved(column, space.to_device)
    if column.types == (types.NONE,):
        return None
    if column.types in ((types.STR,), (types.BYTES,)):
        return space.texts(column, 0)
    if element_of(column.types) is None:
        column = moved(blocks.of_values(moved(column, space.to_host).to_list()), space.to_device)
    if element_of(column.types) is None:
        raise UsageError(
            "the raw level takes numbers, strings, and tuples or arrays of numbers of one type and "
            f"size, not {' | '.join(map(str, column.types))}"
        )
    array = as_array(space, column)
    return array.astype(column.dtype, copy=False) if column.dtype else array


def from_user(space: MemorySpace, given: Any, count: int, *, is_key: bool) -> Column:
    """A copy of an array. In a key, a row of a 2-D array is a tuple."""
    if given is None:
        return blocks.nothing(count)
    dtype, xp = given.dtype.name, space.xp
    is_odd = dtype not in types.DTYPES or (is_key and given.ndim > 2)
    if is_odd or (dtype == "uint64" and (is_key or given.ndim == 1) and given.max() >= 2**63):
        return _from_objects(space.to_host(given), is_key=is_key)
    array = space.to_device(given)
    if array.ndim == 1 or is_key:
        scalar = types.Scalar(types.numpy_scalar(dtype).kind)
        type_: types.Type = scalar if array.ndim == 1 else types.Tuple((scalar,) * array.shape[1])
        data = space.empty(array.size, _WIDE[scalar.kind])
        data.reshape(array.shape)[...] = array
        if is_key and scalar.kind == "float":
            xp.add(data, 0.0, out=data)
        column = Column((type_,), count, data.view(np.uint64), rows.width(type_), dtype=dtype)
    else:
        type_ = types.array_of(dtype, array.shape[1:])
        width = rows.width(type_)
        data = space.empty(count * width, np.uint64)
        data.view(dtype).reshape(count, -1)[:, : array.size // count] = array.reshape(count, -1)
        column = Column((type_,), count, data, width)
    return column if column.stride else replace(column, data=blocks.nothing(0).data)


def _from_objects(array: Any, *, is_key: bool) -> Column:
    if not is_key:
        return blocks.of_values(array.tolist() if array.ndim == 1 else list(array))
    cells = array.tolist() if array.ndim == 1 else list(map(tuple, array.tolist()))
    try:
        return blocks.of_keys(list(map(keys.canonical, cells)))
    except TypeError as error:
        raise UsageError(str(error)) from None
