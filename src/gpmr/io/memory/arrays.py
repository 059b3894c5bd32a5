"""Arrays as a source: on the host, memory-mapped from a file, or on a GPU."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np

from gpmr.io.memory.items import ItemSource, RowChunk, RowSource
from gpmr.model import sources, types
from gpmr.model.errors import UsageError
from gpmr.model.records import row_class
from gpmr.model.sources import Allocate, ArrayRows, Chunk, Field, Layout, StructRows

_DLPACK_CUDA_DEVICES = (2, 13)  # DLPack's numbers for GPU and managed memory


def array_source(given: Any) -> sources.Source:
    """Return the source of an array's rows. Text, dates and objects become Python items."""
    array = as_array(given)
    if array.ndim == 0:
        raise UsageError(f"from_array() takes an array with rows, not {type(given).__name__}")
    if array.ndim == 1 and array.dtype.kind == "S":
        return ItemSource(array.tolist())  # as in NumPy, without the zeros that pad them
    if (layout := layout_of(array.dtype, array.shape[1:])) is not None:
        return _ArraySource(array, layout)
    array = on_host(array)
    return ItemSource(records_of(array) if array.ndim == 1 else array)


def layout_of(dtype: np.dtype[Any], shape: tuple[int, ...]) -> ArrayRows | StructRows | None:
    """Return the layout of rows of this dtype and shape, or None if compiled code has none."""
    name = "float32" if dtype == np.float16 and not shape else dtype.name
    if name in types.DTYPES:
        return ArrayRows(name, shape)
    members = {n: dtype.fields[n][:2] for n in dtype.names} if dtype.names else {"": (dtype, 0)}  # type: ignore[index]
    fields = []
    for name, (member, offset) in members.items():
        if _is_bytes(member):
            fields.append(Field(name, "bytes", (member.itemsize,), offset))
        elif member.base.name in types.DTYPES:
            fields.append(Field(name, member.base.name, member.shape, offset))
    is_supported = len(fields) == len(members) and not shape
    return StructRows(tuple(fields), dtype.itemsize) if is_supported else None


def records_of(array: Any) -> Any:
    """Return a host array's rows as the mapper gets them.

    Unlike in NumPy, a field of bytes keeps its trailing zeros.
    """
    if array.ndim > 1:
        return array
    if _is_bytes(array.dtype):
        return array.view(f"V{array.itemsize}").tolist()
    if not array.dtype.names:
        return array.tolist()
    columns = [records_of(array[name]) for name in array.dtype.names]
    return list(map(row_class(array.dtype.names), zip(*columns, strict=True)))


def is_on_gpu(array: Any) -> bool:
    """Return whether it is a CUDA array, without importing CuPy."""
    return hasattr(type(array), "__cuda_array_interface__")


def on_host(array: Any) -> Any:
    """Return a host array as it is, and a host copy of a GPU's."""
    return array.get() if is_on_gpu(array) else array


class ArrayChunk(RowChunk):
    """Some rows of an array, of which the first has the number `first`.

    `packed` copies them into a buffer from `allocate`. If that is None, they are used in place
    where possible: the array is padded already, or only a GPU's copy of it will be read.
    """

    def __init__(self, array: Any, first: int, layout: Layout, allocate: Allocate | None) -> None:
        super().__init__(first)
        self._array = array
        self._layout = layout
        self._allocate = allocate

    def packed(self) -> tuple[Any, int]:
        array, layout = self._array, self._layout
        dtype = (
            np.dtype(layout.dtype)
            if isinstance(layout, ArrayRows)
            else _native_byte_order(array.dtype)
        )
        if is_on_gpu(array):
            with array.device:
                if dtype != array.dtype or not array.flags.c_contiguous:
                    array = array.astype(dtype, order="C")
                    array.device.synchronize()
        elif self._allocate or dtype != array.dtype or not array.flags.c_contiguous:
            buffer = (self._allocate or sources.allocate)(array.size * dtype.itemsize)
            if dtype == array.dtype and array.flags.c_contiguous:  # NumPy copies fields one by one
                np.copyto(buffer, array.reshape(-1).view(np.uint8))
            else:
                np.copyto(buffer.view(dtype).reshape(array.shape), array)
            return buffer, len(array)
        return array.reshape(-1).view(np.uint8), len(array)

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        if positions is None:
            return enumerate(records_of(on_host(self._array)))
        chosen = list(positions)
        if is_on_gpu(self._array):
            with self._array.device:
                return zip(chosen, records_of(self._array[np.array(chosen)].get()), strict=True)
        return zip(chosen, records_of(self._array[chosen]), strict=True)

    def detached(self) -> ArrayChunk:
        return ArrayChunk(np.array(on_host(self._array)), self.first, self._layout, self._allocate)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_array": on_host(self._array), "_allocate": None}


class _ArraySplit(sources.Split):
    """A slice of an array. If it is `zero_copy`, its chunk uses the array's own memory."""

    def __init__(
        self, array: Any, first: int, layout: Layout, *, zero_copy: bool, is_padded: bool
    ) -> None:
        """`is_padded` says that a core may map it where it lies, as enough rows follow it."""
        self.size = len(array)
        self._zero_copy = zero_copy
        self._is_padded = is_padded
        self._array = array
        self._first = first
        self._layout = layout

    def load(self, allocate: Allocate) -> Chunk:
        return ArrayChunk(
            self._array, self._first, self._layout, None if self._zero_copy else allocate
        )

    def load_for_compiled(self, allocate: Allocate) -> Chunk:
        if self._is_padded:
            return ArrayChunk(self._array, self._first, self._layout, None)
        return self.load(allocate)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_array": on_host(self._array), "_is_padded": False}


class _ArraySource(RowSource):
    """The rows of an array that has a compiled layout."""

    def __init__(self, array: Any, layout: Layout) -> None:
        super().__init__(array, array.itemsize * math.prod(array.shape[1:]))
        self.on_gpu = is_on_gpu(array)
        self._layout = layout

    def __str__(self) -> str:
        return f"an array of {self._items.dtype} with shape {self._items.shape}"

    def layout(self) -> Layout:
        return self._layout

    def splits(self, sizing: sources.Sizing) -> tuple[Iterator[sources.Split], int | None]:
        if self.on_gpu:
            self._items.device.synchronize()  # any stream may still be writing it
        return super().splits(sizing.for_resident_input() if self.on_gpu else sizing)

    def _split(self, items: Any, first: int, sizing: sources.Sizing) -> sources.Split:
        rest = self._items[first + len(items) :]
        is_padded = (
            not (sizing.resident or self.on_gpu)
            and self._items.flags.c_contiguous
            and items.flags.aligned
            and rest.nbytes >= sources.PADDING
        )
        zero_copy = bool(sizing.bulk)
        return _ArraySplit(items, first, self._layout, zero_copy=zero_copy, is_padded=is_padded)


def _is_bytes(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "SV" and not dtype.names and not dtype.shape and dtype.itemsize > 0


def _native_byte_order(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def as_array(array: Any) -> Any:
    """Return any library's array as NumPy's or, if it is on a GPU, CuPy's, without a copy.

    Raise UsageError if it cannot be read as one.
    """
    if isinstance(array, np.ma.MaskedArray):
        raise UsageError("from_array() would ignore the mask; use from_items(array.tolist())")
    try:
        if (
            hasattr(array, "__dlpack_device__")
            and array.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES
        ):
            if find_spec("cupy") is None:
                return np.from_dlpack(array, device="cpu")
            import cupy

            return array if isinstance(array, cupy.ndarray) else cupy.from_dlpack(array)
        if hasattr(array, "__dlpack__") and not hasattr(array, "__array__"):
            return np.from_dlpack(array)
        return np.asarray(array)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise UsageError(
            f"from_array() cannot read this {type(array).__name__}: {error}"
        ) from error
