"""The stored types: those that can be keys and values, besides numbers, text and containers.

Each is defined in one module here, on an interface of model/types.py, and is listed below. General
code asks that interface and names no stored type.
"""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

from gpmr.model import types
from gpmr.model.stored.datetimes import AWARE, DATE, DATETIME, TIME, TIMEDELTA, ZONED
from gpmr.model.stored.decimals import DECIMAL
from gpmr.model.stored.dicts import DICT_RECORD
from gpmr.model.stored.enums import ENUM, MIXED_ENUM
from gpmr.model.stored.instances import INSTANCE
from gpmr.model.stored.ip import ADDRESSES, NETWORKS
from gpmr.model.stored.named_tuples import NAMED_TUPLE
from gpmr.model.stored.zones import ZONE
from gpmr.model.types import Fields, StoredRecord, StoredScalar

_ALL: tuple[StoredScalar, ...] = DATE, AWARE, ZONED, DATETIME, TIMEDELTA, TIME, ZONE, DECIMAL
_ALL += *ADDRESSES.values(), *NETWORKS.values()
SCALARS = {type_.kind: type_ for type_ in _ALL}
KEYS = {kind: type_ for kind, type_ in SCALARS.items() if type_.is_key}
RECORDS = {record.kind: record for record in (NAMED_TUPLE, DICT_RECORD, INSTANCE, ENUM, MIXED_ENUM)}
BY_CLASS: dict[type, StoredScalar] = {s.python_class: s for s in SCALARS.values()}
"""Where types share a class, the last of them answers for its objects."""


@lru_cache(maxsize=256)
def scalar_for(class_: type) -> StoredScalar | None:
    """Return the stored scalar for a class of keys or for its nearest base, or else None."""
    found = next(filter(None, map(BY_CLASS.get, class_.__mro__)), None)
    return found if found and found.is_key else None


def record_for(class_: object) -> StoredRecord | None:
    """Return the family of records that covers a class, or None if there is none."""
    for record in RECORDS.values():  # quicker than a generator, and called for each object
        if record.covers(class_):
            return record
    return None


def as_in_version_1(type_: types.Type) -> types.Type:
    """Return the type of the same objects in gpmr 0.1.0, which pickled all later stored types."""
    if isinstance(type_, types.Union):
        return types.join(*map(as_in_version_1, type_.members))
    if isinstance(type_, types.Tuple) and types.kind_of(type_) == "tuple":
        return replace(type_, items=tuple(map(as_in_version_1, type_.items)))
    if isinstance(type_, types.Sequence) and type_.kind in ("list", "tuple", "array"):
        return replace(type_, element=as_in_version_1(type_.element))
    was_stored = type(type_) is types.Scalar or type_ in (DATE, DATETIME, AWARE, TIMEDELTA)
    return type_ if was_stored else types.FOREIGN


def to_plain(obj: object) -> object:
    """Return an instance as a dict, an enum's member as its value, and all else as it is."""
    return obj if (fields := fields_of(obj)) is None else fields.record.to_plain(obj, fields)


def fields_of(obj: object) -> Fields | None:
    """Return the fields that an object is stored as, or None if it is no such record."""
    found = (record := record_for(type(obj))) and record.type_of(obj)
    return found if isinstance(found, Fields) else None
