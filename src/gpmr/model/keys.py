"""Which objects are keys, when two are the same key, and their order."""

from __future__ import annotations

import datetime
import math
import numbers
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np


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
        return 3, key.replace(tzinfo=None) - datetime.datetime.min - _offset(key), _zoned(key)
    if isinstance(key, datetime.date):
        return 3, key - datetime.date.min, -1
    if isinstance(key, datetime.timedelta):
        return 3, datetime.timedelta.max, key
    if key is None:
        return (0,)
    return (2,) if key is math.nan else (1, key)


def order_for(keys: Any) -> Callable[[Any], Any] | None:
    """`order`, or None where Python's own order is the same and much faster."""
    return None if set(map(type, keys)) in ({str}, {bytes}, {int}) else order


def rank(thing: Any) -> tuple[Any, ...]:
    """`order` for a key that may not be canonical."""
    return order(canonical(thing))


def _offset(moment: datetime.datetime) -> datetime.timedelta:
    return moment.utcoffset() or datetime.timedelta()


def _zoned(moment: datetime.datetime) -> bool:
    return moment.utcoffset() is not None
