"""Converting a cell's text to a value.

kernels/formats/csv_cells.h accepts fewer spellings, and gives the same values for those.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from datetime import date, datetime
from functools import cache, partial
from typing import Any

from gpmr.model import types
from gpmr.model.delimited import CsvColumn, Style
from gpmr.model.stored.datetimes import AWARE, DATE, DATETIME

MINUS = "\N{MINUS SIGN}"
_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME = r"[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?"
_PATTERNS = {
    types.BOOL: "(?i:true|false)",
    DATE: _DATE,
    DATETIME: f"{_DATE}(?:{_TIME})?",
    AWARE: f"{_DATE}{_TIME}(?:Z|[-+][0-9]{{2}}(?::?[0-5][0-9])?)",
}
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1"), True)
_BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "0"), False)
DIGIT_CODE = re.compile(rf"^(?:[-+{MINUS}]?0[0-9]|\+[0-9]{{7,}}$)", re.MULTILINE)
"""Matches digits that are a code and not a number, such as a postcode or a phone number.

As a number it would lose its leading zeros or its plus.
"""
_APPEARANCE = re.compile(
    rf"""(?P<date>[0-9]{{1,4}}([-/.])[0-9]{{1,2}}\2[0-9]{{2,4}}(?:[T ].*)?)
    |(?P<number>[-+{MINUS}(]?[$€£]?[.,]?\d[\d.,'\s]*(?:e[-+]?\d+)?[-)%€]?|[-+]?(?:nan|inf(?:inity)?)
        |\#[A-Z/0]+[!?])
    |(?P<truth>true|false)""",
    re.VERBOSE | re.IGNORECASE,
)


def category_of(cell: str) -> str | None:
    """Return "date", "number" or "truth" if a person would take the cell for one, or else None."""
    match = _APPEARANCE.fullmatch(cell)
    return match.lastgroup if match else None


@cache
def pattern(type_: types.Scalar, style: Style) -> str:
    """Return a regular expression for a cell of this type. Both `re` and Arrow's RE2 accept it."""
    if type_ in _PATTERNS:
        return _PATTERNS[type_]
    sign, whole, point = f"[-+{MINUS}]?", "[0-9]+", re.escape(style.decimal)
    if style.thousands:
        whole = f"(?:[1-9][0-9]{{0,2}}(?:[{style.thousands}][0-9]{{3}})+|[0-9]+)"
    if type_ == types.INT:
        return sign + whole
    digits = f"(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?"
    return f"{sign}(?:{digits}|(?i:nan|inf|infinity))"


def _normalise_number(cell: str, style: Style) -> str:
    """Return a number's text as Python writes it, without thousands separators and with a point."""
    return cell.replace(style.thousands, "").replace(style.decimal, ".").replace(MINUS, "-")


def converter(column: CsvColumn) -> Callable[[str], Any]:
    """Return the function that converts the column's non-missing cells, or raises ValueError."""
    if column.type == types.STR:
        return str
    if column.type == types.BOOL and column.declared:
        return _parse_bool
    fits = re.compile(pattern(column.type, column.style)).fullmatch
    convert: Callable[[str], Any] = {
        types.BOOL: _parse_bool,
        DATE: date.fromisoformat,
        DATETIME: datetime.fromisoformat,
        AWARE: datetime.fromisoformat,
    }.get(column.type) or partial(_parse_number, column)

    def checked(cell: str) -> Any:
        if not fits(cell):
            raise ValueError
        return convert(cell)

    return checked


def _parse_bool(cell: str) -> bool:
    if (value := _BOOLEANS.get(cell.lower())) is None:
        raise ValueError
    return value


def _parse_number(column: CsvColumn, cell: str) -> int | float:
    """Parse a number. Unless the column's type was declared, refuse one that would lose digits."""
    cell = _normalise_number(cell, column.style)
    if not column.declared and DIGIT_CODE.match(cell):
        raise ValueError("as a number it would lose its first characters")
    if column.type == types.INT:
        return int(cell)
    number = float(cell)
    is_large = not column.declared and abs(number) >= 2**53 and cell[-1].isdigit()
    if is_large and (math.isinf(number) or (cell.lstrip("+-").isdigit() and int(cell) != number)):
        raise ValueError("a float cannot hold it exactly")
    return number
