"""`calendar.timegm`, which turns the fields of a time in UTC into seconds since 1970."""

from __future__ import annotations

import calendar
from datetime import date
from typing import Any

from gpmr.compiler.core.registry import overload_in_python

_EPOCH = date(1970, 1, 1).toordinal()


@overload_in_python(calendar.timegm)
def _timegm(tuple: Any) -> Any:
    year, month, day, hour, minute, second = tuple[:6]
    # Only the year and the month are checked. The rest may overflow into the next unit.
    days = date(year, month, 1).toordinal() - _EPOCH + day - 1
    return ((days * 24 + hour) * 60 + minute) * 60 + second
