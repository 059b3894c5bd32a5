"""A result's keys and values in other forms. No conversion may change a value."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpmr.devices import discovery
from gpmr.io import columns, output, tsv
from gpmr.model import keys as key_rules
from gpmr.model.errors import DeviceError, UsageError


def top(keys: list[Any], values: list[Any], n: int) -> list[tuple[Any, Any]]:
    if not isinstance(n, int | np.integer) or n < 0:
        raise UsageError(f"top() takes a count of 0 or more, not {n!r}")
    try:
        plain = key_rules.order_for(values) is None
        ranks = values if plain else [key_rules.order(key_rules.canonical(v)) for v in values]
    except TypeError:
        raise UsageError("top() cannot rank these values; sort items() yourself") from None
    rows = heapq.nlargest(n, range(len(ranks)), key=ranks.__getitem__)
    return [(keys[row], values[row]) for row in rows]


def to_arrow(keys: list[Any], values: list[Any], names: Sequence[str] | None) -> Any:
    import pyarrow as pa

    arrays = {}
    for name, cells in columns.flatten(keys, values, names).items():
        classes = set(map(type, cells))
        try:
            if str in classes and bytes in classes:
                raise TypeError("it holds both str and bytes")
            wide = classes <= {int, type(None)} and not _fits(cells, 63)
            arrays[name] = pa.array(cells, pa.decimal256(76) if wide else None)
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            raise UsageError(f"column {name} has no Arrow type ({error}); use items()") from None
    return pa.table(arrays)


def to_pandas(keys: list[Any], values: list[Any], names: Sequence[str] | None) -> Any:
    if find_spec("pandas") is None:
        raise UsageError("to_pandas() needs pandas; run `pip install pandas`")
    return to_arrow(keys, values, names).to_pandas(integer_object_nulls=True)


def to_numpy(cells: list[Any]) -> NDArray[Any]:
    classes = set(map(type, cells))
    if classes == {tuple} and len(set(map(len, cells))) == 1:
        items = [item for cell in cells for item in cell]
        flat = to_numpy(items)
        return flat.reshape(len(cells), len(cells[0]), *flat.shape[1:])
    if classes == {np.ndarray} and len({(cell.shape, cell.dtype) for cell in cells}) == 1:
        return np.stack(cells)
    if classes <= {bool, int, float} and _fits(cells, 53 if float in classes else 63):
        return np.array(cells)
    return np.fromiter(cells, object, len(cells))


def to_cupy(cells: list[Any]) -> Any:
    array = to_numpy(cells)
    if array.dtype == object:
        raise UsageError("to_cupy() needs keys and values that are numbers; use to_numpy()")
    if not discovery.gpus().found:
        raise DeviceError(f"to_cupy() needs a GPU: {discovery.gpus().problem}")
    import cupy

    return cupy.asarray(array)


def write(keys: list[Any], values: list[Any], path: str, *, overwrite: bool) -> None:
    rows = zip(*columns.flatten(keys, values, None).values(), strict=True)
    output.write_text(path, tsv.format_rows(rows, for_file=True), overwrite=overwrite)


def _fits(cells: list[Any], bits: int) -> bool:
    return all(-(2**bits) <= cell < 2**bits for cell in cells if type(cell) is int)
