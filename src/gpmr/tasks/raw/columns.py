"""A table's chunk as a function of `map_chunks` sees it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gpmr.devices.memory.host import MemorySpace
from gpmr.io.arrow import schemas
from gpmr.model.errors import UsageError


class Columns(Mapping[str, Any]):
    """A mapping from each column's name to an array on the device, or for text `(data, offsets)`.

    An array cannot hold a missing cell, so a column that has one must be asked for with `filled`.
    """

    def __init__(self, space: MemorySpace, names: tuple[str, ...], batch: Any, count: int) -> None:
        import pyarrow as pa

        self._space = space
        self._count = count
        read = dict(zip(batch.schema.names[::-1], batch.columns[::-1], strict=True))
        self._columns = {name: read.get(name, pa.nulls(0)) for name in names}
        self._prepared: dict[str, Any] = {}

    def prepare(self, names: list[str]) -> None:
        """Copy these columns to the device early, while another lane's chunk has its turn there."""
        for name in names:
            column = self._columns[name]
            if (
                len(column)
                and not column.null_count
                and (arrays := _host_arrays(column)) is not None
            ):
                self._prepared[name] = self._to_device(arrays)

    def __getitem__(self, name: str) -> Any:
        if name not in self._prepared and self._column(name).null_count:
            raise UsageError(
                f"the column {name!r} has missing cells; take it as chunk.filled({name!r}, value), "
                f"and find them with chunk.valid({name!r})"
            )
        return (
            self._prepared[name]
            if name in self._prepared
            else self._converted(name, self._column(name))
        )

    def filled(self, name: str, value: Any) -> Any:
        """Return the column, with `value` in its missing cells."""
        import pyarrow as pa

        column = self._column(name)
        if pa.types.is_null(column.type):
            return self._converted(name, pa.repeat(value, self._count))
        return self._converted(name, _decoded(column).fill_null(value))

    def valid(self, name: str) -> Any:
        """Return an array that is False for the column's missing cells."""
        return self._converted(name, self._column(name).is_valid())

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def _column(self, name: str) -> Any:
        if name not in self._columns:
            raise KeyError(f"{name!r} is not among the fields {', '.join(self._columns)}")
        return self._columns[name]

    def _converted(self, name: str, column: Any) -> Any:
        if (arrays := _host_arrays(column)) is None:
            raise UsageError(
                f"map_chunks() takes columns of numbers, text, dates and times, but {name!r} is "
                f"{column.type}; use map()"
            )
        return self._to_device(arrays)

    def _to_device(self, arrays: Any) -> Any:
        """Return a copy on the device, as a function may change it and a cache keeps Arrow's."""
        if isinstance(arrays, tuple):
            return tuple(map(self._to_device, arrays))
        return arrays.copy() if self._space.holds(arrays) else self._space.to_device(arrays)


def _decoded(column: Any) -> Any:
    return column.dictionary_decode() if hasattr(column, "dictionary") else column


def _host_arrays(column: Any) -> Any:
    """Return an Arrow column as NumPy arrays, or None for a type that no array holds."""
    import pyarrow as pa

    column = _decoded(column)
    type_ = column.type
    if schemas.is_text(type_):
        _, offsets, data = (column := column.cast(pa.large_binary())).buffers()
        edges = np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset)
        return np.frombuffer(data or b"", np.uint8)[edges[0] : edges[-1]], edges - edges[0]
    if pa.types.is_fixed_size_binary(type_):
        rows = np.frombuffer(column.buffers()[1], np.uint8)[column.offset * type_.byte_width :]
        return rows[: len(column) * type_.byte_width].reshape(len(column), type_.byte_width)
    if pa.types.is_fixed_size_list(type_) and not (items := column.flatten()).null_count:
        inner = _host_arrays(items)
        shape = len(column), type_.list_size
        return inner.reshape(*shape, *inner.shape[1:]) if isinstance(inner, np.ndarray) else None
    if pa.types.is_temporal(type_) and pa.types.is_primitive(type_) and type_.bit_width <= 64:
        return column.view(pa.type_for_alias(f"int{type_.bit_width}")).to_numpy()
    is_number = pa.types.is_integer(type_) or pa.types.is_floating(type_)
    return column.to_numpy(zero_copy_only=False) if is_number or type_ == pa.bool_() else None
