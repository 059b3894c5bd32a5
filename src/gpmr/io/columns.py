"""Pairs as the columns of a table: tuples flatten, and a key that is always None is left out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gpmr.model.errors import UsageError


def flatten(
    keys: list[Any], values: list[Any], names: Sequence[str] | None
) -> dict[str, list[Any]]:
    keyless = bool(keys) and all(key is None for key in keys)
    columns = ({} if keyless else _flatten("key", keys)) | _flatten("value", values)
    if names is None:
        return columns
    if not keys:
        return {name: [] for name in names}
    if len(set(names)) != len(names) or len(names) != len(columns):
        raise UsageError(f"expected {len(columns)} different names, for {', '.join(columns)}")
    return dict(zip(names, columns.values(), strict=True))


def _flatten(name: str, cells: list[Any]) -> dict[str, list[Any]]:
    """Where tuples are of several lengths, missing items are None."""
    if not any(isinstance(cell, tuple) for cell in cells):
        return {name: cells}
    rows = [cell if isinstance(cell, tuple) else (cell,) for cell in cells]
    columns: dict[str, list[Any]] = {}
    for index in range(max(map(len, rows))):
        items = [row[index] if index < len(row) else None for row in rows]
        columns |= _flatten(f"{name}_{index}", items)
    return columns
