"""A sheet as raw binary records."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpmr.io.write import encoders, row_batches
from gpmr.io.write.cell_types import digits_past_64_bits, names_of, unwrapped
from gpmr.io.write.row_batches import Numeral, RowBatch, RowBatches, UnwritableCell

_MIXED = "records of several types or sizes"


class BinaryEncoder:
    """Little-endian, without padding. Columns that are all None are left out."""

    head = b""

    def __init__(self, names: list[str]) -> None:
        self._names = names
        self._kinds: list[Any] = []

    def __call__(self, piece: RowBatch) -> Any:
        fields = row_batches.each_column(self._names, piece.columns, _field)
        row_batches.agreed(self._kinds, _kinds(fields), _MIXED)
        rows = [field.reshape(-1).view(np.uint8).reshape(piece.count, -1) for field in fields]
        if not sum(part.size for part in rows):
            raise UnwritableCell("records of no bytes")
        return np.hstack(rows).reshape(-1).data


def _field(cells: Any) -> Any:
    """A row for each cell, in C order."""
    if encoders.is_blank(cells):
        return np.empty((len(cells), 0), np.uint8)
    if not isinstance(cells, list):
        if str(cells.type) in ("int64", "double", "bool"):
            return cells.to_numpy(zero_copy_only=False)
        cells = cells.to_pylist()
    cells = [unwrapped(cell) if isinstance(cell, Numeral) else cell for cell in cells]
    classes = set(map(type, cells))
    if classes == {bytes} and len(set(map(len, cells))) == 1:
        return np.frombuffer(b"".join(cells), np.uint8).reshape(len(cells), -1)
    if classes == {np.ndarray} and len({(cell.dtype, cell.shape) for cell in cells}) == 1:
        if (stacked := np.stack(cells)).dtype.kind in "biuf":
            return np.ascontiguousarray(stacked, stacked.dtype.newbyteorder("<"))
    elif classes in ({bool}, {float}) or (classes == {int} and digits_past_64_bits(cells) is None):
        return np.array(cells, classes.pop())
    raise UnwritableCell(
        f"{names_of(classes)}, but only 64-bit numbers, and bytes or arrays of one size"
    )


def types_of(sheet: RowBatches) -> Iterator[list[Any]]:
    for piece in sheet.pieces:
        yield _kinds(row_batches.each_column(sheet.names, piece.columns, _field))


def joint_types(names: list[str], ours: list[Any], theirs: list[Any]) -> list[Any]:
    row_batches.agreed([ours], theirs, _MIXED)
    return ours


def _kinds(fields: list[Any]) -> list[Any]:
    return [(field.dtype, field.shape[1:]) for field in fields]
