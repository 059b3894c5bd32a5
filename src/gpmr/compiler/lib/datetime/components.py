"""The numbers inside the `datetime` module's objects, and the objects that numbers make.

Dates, datetimes and timedeltas are stored types. A time of day and a zone are each a
count of microseconds too, but last only as long as a record.
"""

from __future__ import annotations

import datetime
import time

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import Unsupported, Value, integer
from gpmr.model import types
from gpmr.model.stored.datetimes import AWARE, DATE, DATETIME, MICROSECOND, is_plain_zone
from gpmr.model.support.frozen import frozen

OUT_OF_RANGE = "a date or time is out of range"


@frozen
class UnstoredTimeImpl(TypeImpl):
    """The impl of a time of day or a zone, neither of which can be a key or a value."""

    name: str
    cpp = "i64"
    words = 1

    def __str__(self) -> str:
        return self.name


def name_of(value: Value) -> str:
    """Return the name of a value's class, with a name of its own for an aware datetime."""
    if isinstance(value.obj, datetime.time | datetime.tzinfo):
        return type(value.obj).__name__
    custom = value.type.kind if isinstance(value.type, types.Custom) else None
    return custom.name if isinstance(custom, UnstoredTimeImpl) else value.kind


def local(value: Value) -> str:
    """Return C++ for a value's microseconds on its own clock, since 1970 or since midnight."""
    if isinstance(clock := value.obj, datetime.time):
        if clock.tzinfo or clock.fold:
            raise Unsupported("a time with a zone", advice="give the zone to combine()")
        seconds = 3600 * clock.hour + 60 * clock.minute + clock.second
        return integer(seconds * 10**6 + clock.microsecond).code
    forms = {DATE.kind: "({} * DAY)", AWARE.kind: "{}.local()"}
    return forms.get(value.kind, "{}").format(value.code)


def days(value: Value) -> str:
    """Return C++ for the days since 1970 of a date, or of a datetime on its own clock."""
    return value.code if value.type == DATE else f"day_of({local(value)})"


def instant(value: Value) -> str:
    """Return C++ for the number by which a value is compared with others of its type."""
    if name_of(value) == "timezone":
        return offset(value)
    if value.type == AWARE:
        return f"{value.code}.utc"
    return value.code or local(value)


def offset(value: Value) -> str:
    """Return C++ for the UTC offset, in microseconds, of a zone or an aware datetime."""
    if value.type == AWARE:
        return f"{value.code}.offset"
    if is_plain_zone(zone := value.obj):
        assert isinstance(zone, datetime.timezone)
        return integer(zone.utcoffset(None) // MICROSECOND).code
    if name_of(value) != "timezone" or value.obj:
        raise Unsupported(
            f"{value.type} as a zone",
            advice="use timezone.utc or timezone(timedelta(...)), without a name",
        )
    return value.code


def in_zone(e: Emitter, shown: str, zone: Value) -> Value:
    """Return the datetime whose clock reads `shown`. `zone` may be None or an aware datetime."""
    if zone.kind == "None":
        return e.compute(DATETIME, shown)
    return e.compute(AWARE, f"{{{shown} - {offset(zone)}, {offset(zone)}}}")


def seen_from(e: Emitter, utc: str, zone: Value) -> Value:
    """Return the aware datetime in a zone for an instant in UTC."""
    moment = e.compute(AWARE, f"{{{utc}, {offset(zone)}}}")
    e.require(f"is_datetime({local(moment)})", OUT_OF_RANGE)
    return moment


def as_utc(e: Emitter, naive: Value, what: str, advice: str) -> Value:
    """Return a naive datetime that stands for local time, or refuse unless local time is UTC."""
    if time.tzname != ("UTC", "UTC") or time.timezone:
        raise Unsupported(f"{what} in a local zone other than UTC", advice=advice)
    e.headers.add("datetime/calendar.h")
    around = (f"is_datetime({naive.code} {sign} 2 * DAY)" for sign in "+-")
    e.require(" && ".join(around), OUT_OF_RANGE)  # CPython looks there for a change of offset
    return naive
