"""A result's first rows, as a notebook shows them."""

from __future__ import annotations

import reprlib
from typing import Any

from gpmr.io.write import columns
from gpmr.results import export, markup
from gpmr.tasks.base.block_store import Blocks

_ROWS = 10
_WIDEST = 120
_NO_FORMULAS = ' class="tex2jax_ignore mathjax_ignore"'  # or text between dollars is typeset

_short = reprlib.Repr()
_short.maxstring = _short.maxother = _short.maxlong = _WIDEST


def table(computed: Blocks, count: int) -> str:
    keys, values = (cells[:_ROWS] for cells in computed.lists or ([], []))
    for block in export.slices(computed, most=_ROWS):
        keys += block.keys.to_keys()
        values += block.values.to_list()
        if len(keys) >= _ROWS:
            break
    found = columns.flatten(keys[:_ROWS], values[:_ROWS], None)
    rows = [list(map(_shown, row)) for row in zip(*found.values(), strict=True)]
    note = f"The first {_ROWS} of {count:,} pairs" if count > _ROWS else f"{count} of {count} pairs"
    return f"{markup.table(list(found), rows, _NO_FORMULAS)}<p>{note}</p>"


def _shown(cell: Any) -> str:
    if isinstance(cell, str):
        return cell if len(cell) <= _WIDEST else f"{cell[:_WIDEST]}..."
    return str(cell) if hasattr(cell, "isoformat") else _short.repr(cell)
