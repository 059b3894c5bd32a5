"""gpmr's own format of tab-separated rows without a header. docs/formats.md describes version 1."""

from __future__ import annotations

import re
import sys
from typing import Any

import numpy as np

_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
# A spreadsheet would run a formula, and a reader would drop a byte order mark.
_GUARDED = re.compile(r'"?(=.|[-+@].*[(|])|\ufeff')
_ESCAPE = re.compile(r'\\([\\tnr]|x[89a-f][0-9a-f]|ud[89a-f][0-9a-f]{2})|^\\(?=["=+\-@\ufeff])')
_UNESCAPED = {None: "", "\\": "\\", "t": "\t", "n": "\n", "r": "\r"}
_GPMR_FILE_NAME = re.compile(r"(?:\.tsv|part-[0-9]{5,}-of-[0-9]{5,})(?:\.\w+)?\Z")
_NOT_AS_IN_CSV = re.compile(rb'\\[\\tnrNxu"=+\-@]|(?:^|\t)"', re.MULTILINE)
NONE = "\\N"
"""The cell that stands for None."""


def format_cell(cell: Any, *, for_file: bool = False) -> str:
    """Return a value as an escaped cell. `for_file` also escapes what a spreadsheet would run."""
    if cell is None:
        return NONE
    if type(cell) in (int, float):
        return str(cell)
    if isinstance(cell, bytes):
        text = cell.replace(b"\\", b"\\\\").decode(errors="backslashreplace")
        text = text.replace("\t", "\\t").replace("\n", "\\n").replace("\r", "\\r")
    else:
        text = (cell if isinstance(cell, str) else _printed(cell)).translate(_ESCAPES)
    return "\\" + text if for_file and _GUARDED.match(text) else text


def parse_cell(text: str) -> str:
    """Undo the escapes. A byte that is not UTF-8 becomes a surrogate, as in `os.fsdecode`."""
    return _ESCAPE.sub(_unescaped, text) if "\\" in text else text


def may_be(path: str, text: bytes) -> bool:
    """Return whether a file that starts with these whole lines could be in this format.

    Any lines without tabs could, so those count only under a name that gpmr would give them.
    """
    tabs = {line.count(b"\t") for line in text.split(b"\n", 100)[:-1]}
    has_rows = len(tabs) == 1 and (0 not in tabs or bool(_GPMR_FILE_NAME.search(path)))
    return has_rows and b"\r" not in text


def differs_from_csv(text: bytes) -> bool:
    """Return whether the text has an escape, or a cell that CSV's rules take to be quoted."""
    return (b"\\" in text or b'"' in text) and bool(_NOT_AS_IN_CSV.search(text))


def _printed(cell: Any) -> str:
    if isinstance(cell, np.ndarray) and cell.ndim:  # `str` would leave out elements and digits
        return np.array2string(cell, sys.maxsize, threshold=sys.maxsize, floatmode="unique")
    return str(cell)


def _unescaped(match: re.Match[str]) -> str:
    if (name := match[1]) in _UNESCAPED:
        return _UNESCAPED[name]
    return chr(int(name[1:], 16) + (0xDC00 if name[0] == "x" else 0))
