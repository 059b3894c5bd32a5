"""A result's first rows, as a notebook shows them."""

from __future__ import annotations

import reprlib
from typing import Any

from gpmr.io.write import columns
from gpmr.results import export, markup
from gpmr.tasks.base.block_store import Blocks

_MAX_ROWS = 10
_MAX_CELL_CHARS = 120  # a longer cell is cut short
_NO_FORMULAS = ' class="tex2jax_ignore mathjax_ignore"'  # or a notebook typesets $...$

_short = reprlib.Repr()
_short.maxstring = _short.maxother = _short.maxlong = _MAX_CELL_CHARS


def table(computed: Blocks, count: int) -> str:
    """Return HTML with the first rows of a result that has `count` pairs."""
    keys, values = (cells[:_MAX_ROWS] for cells in computed.lists or ([], []))
    for block in export.slices(computed, most=_MAX_ROWS):
        keys += block.keys.to_keys()
        values += block.values.to_list()
        if len(keys) >= _MAX_ROWS:
            break
    found = columns.flatten(keys[:_MAX_ROWS], values[:_MAX_ROWS], None)
    rows = [list(map(_cell_text, row)) for row in zip(*found.values(), strict=True)]
    note = (
        f"The first {_MAX_ROWS} of {count:,} pairs"
        if count > _MAX_ROWS
        else f"{count} of {count} pairs"
    )
    return f"{markup.table(list(found), rows, _NO_FORMULAS)}<p>{note}</p>"


def _cell_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell if len(cell) <= _MAX_CELL_CHARS else f"{cell[:_MAX_CELL_CHARS]}..."
    return str(cell) if hasattr(cell, "isoformat") else _short.repr(cell)
