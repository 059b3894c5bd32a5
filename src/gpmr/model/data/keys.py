"""Which objects are keys, when two are the same key, and their order."""

from __future__ import annotations

import datetime
import math
import numbers
from bisect import bisect_left
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np

_DATE, _NAIVE, _AWARE, _AT_A_CHANGE = range(4)
_SECOND = datetime.timedelta(seconds=1)


def canonical(key: Any) -> Any:
    """The key as a dict should hold it: no NumPy scalars, no -0.0, and one object for every NaN."""
    class_ = type(key)
    if class_ is str or class_ is int or class_ is bytes or key is None:
        return key
    if isinstance(key, tuple):
        return tuple(map(canonical, key))
    if isinstance(key, float | np.floating):
        return math.nan if math.isnan(key) else float(key) + 0.0
    if isinstance(key, np.generic):
        return canonical(key.item())
    if isinstance(key, Decimal):
        return math.nan if key.is_nan() else key
    if isinstance(key, str | bytes | numbers.Real | datetime.date | datetime.timedelta):
        return key
    raise TypeError(
        f"a key must be None, a number, a date, str, bytes or a tuple of these, "
        f"not {class_.__name__}"
    )


def order(key: Any) -> tuple[Any, ...]:
    """Sorts canonical keys: None < numbers < NaN < dates < timedeltas < str < bytes < tuples."""
    if isinstance(key, str):
        return 4, key
    if isinstance(key, bytes):
        return 5, key
    if isinstance(key, tuple):
        return 6, tuple(map(order, key))
    if isinstance(key, datetime.datetime):  # Python compares neither with dates nor across zones
        return 3, *_moment_order(key)
    if isinstance(key, datetime.date):
        return 3, key - datetime.date.min, 0, _DATE
    if isinstance(key, datetime.timedelta):
        return 3, datetime.timedelta.max, key
    if key is None:
        return (0,)
    return (2,) if key is math.nan else (1, key)


def order_for(keys: Any) -> Callable[[Any], Any] | None:
    """`order`, or None where Python's own order is the same and much faster."""
    return None if set(map(type, keys)) in ({str}, {bytes}, {int}) else order


def rank(obj: Any) -> tuple[Any, ...]:
    """`order` for a key that may not be canonical."""
    return order(canonical(obj))


def _moment_order(moment: datetime.datetime) -> tuple[Any, ...]:
    """Return its time since the year 1, pandas' nanoseconds, its kind, and perhaps a text.

    Where clocks change, the offset depends on `fold`. Python then ignores `fold` within the zone,
    and finds the moment equal to none in any other zone (PEP 495).
    """
    local = datetime.datetime.combine(moment, moment.time())
    clock, rest = local - datetime.datetime.min, getattr(moment, "nanosecond", 0)
    if (offset := moment.utcoffset()) is None:
        return clock, rest, _NAIVE
    if type(zone := moment.tzinfo) is datetime.timezone or not (jump := _jump(moment)):
        return clock - offset, rest, _AWARE
    instant = clock - (moment.replace(fold=0).utcoffset() or datetime.timedelta())
    if jump > datetime.timedelta():  # a time that was skipped goes just before the change
        seconds = range(jump // _SECOND + 1)
        since = bisect_left(seconds, True, key=lambda n: not _jump(moment - n * _SECOND))
        instant -= datetime.timedelta(seconds=since - 1, microseconds=moment.microsecond + 1)
    has_name = type(zone).__repr__ is not object.__repr__  # an address would not outlast pickling
    name = repr(zone) if has_name else type(zone).__qualname__
    return instant, rest, _AT_A_CHANGE, f"{local.isoformat()} {name}"


def _jump(moment: datetime.datetime) -> datetime.timedelta:
    """Return how far clocks change at that time, if its two folds are one key; pandas' are not."""
    first, second = moment.replace(fold=0), moment.replace(fold=1)
    before, after = first.utcoffset(), second.utcoffset()
    if before is None or after is None or first != second:
        return datetime.timedelta()
    return after - before
