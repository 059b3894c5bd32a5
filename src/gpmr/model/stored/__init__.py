"""The stored types: those that can be keys and values, besides numbers, text and containers.

Each is defined in one module here, on an interface of model/types.py, and is listed below. General
code asks that interface and names no stored type.
"""

from __future__ import annotations

from functools import lru_cache

from gpmr.model.stored.datetimes import AWARE, DATE, DATETIME, TIMEDELTA
from gpmr.model.stored.named_tuples import NAMED_TUPLE
from gpmr.model.types import StoredRecord, StoredScalar

SCALARS = {type_.kind: type_ for type_ in (DATE, AWARE, DATETIME, TIMEDELTA)}
RECORDS = {record.kind: record for record in (NAMED_TUPLE,)}
BY_CLASS: dict[type, StoredScalar] = {s.python_class: s for s in SCALARS.values()}
"""Where types share a class, the last of them answers for its objects."""


@lru_cache(maxsize=256)
def scalar_for(class_: type) -> StoredScalar | None:
    """Return the stored scalar for a class or for its nearest base, or None if there is none."""
    return next(filter(None, map(BY_CLASS.get, class_.__mro__)), None)


def record_for(class_: object) -> StoredRecord | None:
    """Return the family of records that covers a class, or None if there is none."""
    for record in RECORDS.values():  # quicker than a generator, and called for each object
        if record.covers(class_):
            return record
    return None
