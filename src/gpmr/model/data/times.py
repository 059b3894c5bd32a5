"""Dates, datetimes and timedeltas as the numbers that compiled code holds, and back."""

from __future__ import annotations

from datetime import date, datetime, timedelta, timezone
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpmr.model import types

MICROSECOND = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1)
_LONGEST = (2**63 - 1) * MICROSECOND


def type_of(obj: datetime | timedelta) -> types.Scalar:
    """Anything that the numbers would not bring back is foreign."""
    if isinstance(obj, timedelta):
        return types.TIMEDELTA if -_LONGEST <= obj <= _LONGEST else types.FOREIGN
    if obj.fold:
        return types.FOREIGN
    if obj.tzinfo is None:
        return types.DATETIME
    return types.AWARE if is_plain_zone(obj.tzinfo) else types.FOREIGN


def is_plain_zone(zone: Any) -> bool:
    """Whether it is an offset and nothing more: it has no name of its own."""
    return type(zone) is timezone and len(zone.__getinitargs__()) == 1  # type: ignore[attr-defined]


def to_words(kind: str, cells: list[Any]) -> NDArray[np.int64]:
    """A row for each."""
    numbers: list[Any]
    if kind == "date":
        numbers = [day - _EPOCH.toordinal() for day in map(date.toordinal, cells)]
    elif kind == "datetime":
        numbers = [(moment - _EPOCH) // MICROSECOND for moment in cells]
    elif kind == "timedelta":
        numbers = [span // MICROSECOND for span in cells]
    else:
        epoch = _EPOCH.replace(tzinfo=zone_at(0))
        numbers = [((m - epoch) // MICROSECOND, m.utcoffset() // MICROSECOND) for m in cells]
    return np.array(numbers, np.int64).reshape(len(cells), -1)


def from_words(kind: str, words: NDArray[Any], offsets: NDArray[Any] | None = None) -> list[Any]:
    """`offsets` are the second words of aware datetimes, which without them are in UTC."""
    words = words.view(np.int64)
    if kind == "timedelta":  # NumPy would take the least for "not a time"
        return list(map(MICROSECOND.__mul__, words.tolist()))
    if kind != types.AWARE.kind:
        return list(words.view("M8[D]" if kind == "date" else "M8[us]").tolist())
    offsets = np.zeros_like(words) if offsets is None else offsets.view(np.int64)
    local = zip(from_words("datetime", words + offsets), offsets.tolist(), strict=True)
    return [datetime.combine(moment, moment.time(), zone_at(offset)) for moment, offset in local]


@lru_cache(maxsize=256)
def zone_at(offset: int) -> timezone:
    return timezone(offset * MICROSECOND)
