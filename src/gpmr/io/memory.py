"""Arrays and Python objects as sources."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpmr.model import rows, sources, types
from gpmr.model.errors import UsageError
from gpmr.model.sources import Allocate, ArrayRows, Bytes, Chunk, Layout, Location, PackedRows


class _Rows(sources.Split):
    def __init__(self, items: Any, first: int, layout: Callable[[], Layout]) -> None:
        self.items = items
        self.first = first
        self.layout = layout
        self.size = len(items)

    def load(self, allocate: Allocate) -> Chunk:
        return _RowChunk(self, allocate)

    def __getstate__(self) -> dict[str, Any]:
        """A Python worker needs no layout, and must not be sent the whole source with it."""
        return {"items": self.items, "first": self.first, "size": self.size}


class _RowChunk(Chunk):
    def __init__(self, split: _Rows, allocate: Allocate) -> None:
        self._split = split
        self._allocate = allocate

    def packed(self) -> tuple[Bytes, int]:
        items, layout = self._split.items, self._split.layout()
        if isinstance(layout, PackedRows):
            source: NDArray[Any] = np.frombuffer(rows.pack(layout.type, list(items)), np.uint8)
            dtype = source.dtype
        else:
            assert isinstance(layout, ArrayRows)
            source = _as_array(items) if isinstance(items, range) else items
            dtype = np.dtype(layout.dtype)
        buffer = self._allocate(source.size * dtype.itemsize)
        np.copyto(buffer.view(dtype).reshape(source.shape), source)
        return buffer, len(items)

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        items = self._split.items
        if isinstance(items, np.ndarray) and items.ndim == 1:
            chosen = range(len(items)) if positions is None else list(positions)
            return zip(
                chosen, (items if positions is None else items[chosen]).tolist(), strict=True
            )
        return enumerate(items) if positions is None else ((at, items[at]) for at in positions)

    def locator(self, position: int) -> Callable[[], Location]:
        return partial(Location, index=self._split.first + position)


class _RowSource(sources.Source):
    def __init__(self, items: Any, row_bytes: int) -> None:
        self._items = items
        self._row_bytes = max(1, row_bytes)

    def splits(self, sizing: sources.Sizing) -> tuple[Iterator[sources.Split], int | None]:
        items = self._items
        step = sizing.units(len(items), self._row_bytes, 1)
        starts = range(0, len(items), step)
        return (_Rows(items[at : at + step], at, self.layout) for at in starts), len(items)


class _ArraySource(_RowSource):
    def __init__(self, array: NDArray[Any], layout: ArrayRows) -> None:
        super().__init__(array, array.itemsize * math.prod(layout.shape))
        self._layout = layout

    def __str__(self) -> str:
        return f"an array of {self._items.dtype} with shape {self._items.shape}"

    def layout(self) -> Layout:
        return self._layout


class ItemSource(_RowSource):
    def __init__(self, items: Iterable[Any]) -> None:
        if not isinstance(items, Iterable):
            raise UsageError(f"from_items() takes an iterable, not {type(items).__name__}")
        kept = items if isinstance(items, range) else list(items)
        sample = kept[:: max(1, len(kept) // 64)]
        size = 8 if isinstance(kept, range) else sum(map(_size_of, sample)) // max(1, len(sample))
        super().__init__(kept, size)

    def __str__(self) -> str:
        return f"{len(self._items):,} items"

    def layout(self) -> Layout:
        return self._layout

    @cached_property
    def _layout(self) -> Layout:
        items = self._items
        if isinstance(items, range):
            fits = max(abs(items.start), abs(items.stop), abs(items.step)) < 2**62
            if fits:
                return ArrayRows("int64", ())
        return PackedRows(rows.infer(list(items)))


def array_source(given: Any) -> sources.Source:
    """Strings, dates, objects and structured rows go the way of Python objects."""
    array = _on_host(given)
    if array.ndim == 0:
        raise UsageError(f"from_array() takes an array with rows, not {type(given).__name__}")
    dtype = "float32" if array.dtype == np.float16 and array.ndim == 1 else array.dtype.name
    if dtype in types.DTYPES:
        return _ArraySource(array, ArrayRows(dtype, array.shape[1:]))
    return ItemSource(array.tolist() if array.ndim == 1 else array)


def _as_array(numbers: range) -> NDArray[np.int64]:
    return numbers.start + numbers.step * np.arange(len(numbers), dtype=np.int64)


def _size_of(item: Any) -> int:
    inner = sum(map(sys.getsizeof, item)) if isinstance(item, tuple | list) else 0
    return sys.getsizeof(item) + inner


def _on_host(array: Any) -> NDArray[Any]:
    if isinstance(array, np.ma.MaskedArray):
        raise UsageError("from_array() would ignore the mask; use from_items(array.tolist())")
    try:
        if type(array).__module__.partition(".")[0] == "cupy":
            return np.asarray(array.get())
        if hasattr(array, "__cuda_array_interface__"):
            return np.from_dlpack(array, device="cpu")
        if hasattr(array, "__dlpack__") and not hasattr(array, "__array__"):
            return np.from_dlpack(array)
        return np.asarray(array)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise UsageError(
            f"from_array() cannot read this {type(array).__name__}: {error}"
        ) from error
