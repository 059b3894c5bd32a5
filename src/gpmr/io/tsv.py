"""Tab-separated rows without a header. docs/formats.md describes version 1 of the format."""

from __future__ import annotations

import re
from typing import Any

_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
_FORMULA = re.compile(r'"?(=.|[-+@].*[(|])')


def format_cell(cell: Any, *, for_file: bool = False) -> str:
    """With `for_file`, text that a spreadsheet would run as a formula is escaped too."""
    if isinstance(cell, str):
        text = cell.translate(_ESCAPES)
    elif isinstance(cell, bytes):
        text = cell.replace(b"\\", b"\\\\").decode(errors="backslashreplace")
        text = text.replace("\t", "\\t").replace("\n", "\\n").replace("\r", "\\r")
    else:
        return "\\N" if cell is None else str(cell)
    return "\\" + text if for_file and _FORMULA.match(text) else text
