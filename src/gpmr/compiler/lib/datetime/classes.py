"""The `datetime` module: its constructors, fields and methods."""

from __future__ import annotations

from collections import namedtuple
from dataclasses import replace
from datetime import date, datetime, time, timedelta, timezone
from functools import partial
from typing import Any, ClassVar

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import (
    Handler,
    overload_each,
)
from gpmr.compiler.core.stored_impl import StoredImpl
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import (
    NONE,
    NUMBERS,
    TEXTS,
    Unsupported,
    Value,
    as_int,
    boolean,
    integer,
    misfit,
    tuple_of,
)
from gpmr.compiler.lib.datetime import components, parse_format, timedeltas
from gpmr.compiler.lib.datetime.components import (
    OUT_OF_RANGE,
    days,
    instant,
    local,
    name_of,
    offset,
)
from gpmr.model import types
from gpmr.model.stored.datetimes import AWARE, DATE, DATETIME, TIMEDELTA
from gpmr.model.stored.named_tuples import NAMED_TUPLE
from gpmr.model.types import FLOAT, INT, Fields

IsoCalendarDate = namedtuple("IsoCalendarDate", "year week weekday")
StructTime = namedtuple(
    "StructTime", "tm_year tm_mon tm_mday tm_hour tm_min tm_sec tm_wday tm_yday tm_isdst"
)
# These stand in for two classes that are written in C, and are shown under their names.
IsoCalendarDate.__name__, StructTime.__name__ = "datetime.IsoCalendarDate", "time.struct_time"
_ISO_FIELDS, _TIME_FIELDS = Fields(NAMED_TUPLE, IsoCalendarDate), Fields(NAMED_TUPLE, StructTime)

_ZERO = integer(0)
_STORED = DATE.kind, DATETIME.kind, TIMEDELTA.kind, AWARE.kind  # in their order at one instant
_QUARTER_HOUR = 900 * 10**6  # microseconds
_NAME_THE_ZONE = "write datetime.fromtimestamp(x, timezone.utc)"
_GIVE_A_ZONE = "first give it a zone, with replace(tzinfo=timezone.utc)"
_CALENDAR = {name: f"civil_of({{}}).{name}" for name in ("year", "month", "day")}
_CLOCK = {"hour": "/ HOUR", "minute": "/ MINUTE % 60", "second": "/ SECOND % 60"}
_CLOCK |= {"microsecond": "% SECOND"}


def _compute(e: Emitter, type_: types.Type, code: str) -> Value:
    e.headers.add("datetime/calendar.h")
    return e.compute(type_, code)


def _small_ints(e: Emitter, *fields: Value) -> list[str]:
    """Return C++ for integer fields. One past a C int hands back, for CPython's OverflowError."""
    e.headers.add("datetime/calendar.h")
    codes = list(map(as_int, fields))
    e.require(" && ".join(f"{code} == (int){code}" for code in codes), OUT_OF_RANGE)
    return codes


def _made(e: Emitter, type_: types.Type, function: str, fields: list[str]) -> Value:
    return e.attempt(type_, function, *fields, fails=OUT_OF_RANGE, raises=ValueError)


def _date(e: Emitter, year: Value, month: Value, day: Value) -> Value:
    return _made(e, DATE, "make_date", _small_ints(e, year, month, day))


def _time(
    e: Emitter,
    hour: Value = _ZERO,
    minute: Value = _ZERO,
    second: Value = _ZERO,
    microsecond: Value = _ZERO,
) -> Value:
    return _made(e, _TIME, "make_time", _small_ints(e, hour, minute, second, microsecond))


def _datetime(
    e: Emitter,
    year: Value,
    month: Value,
    day: Value,
    hour: Value = _ZERO,
    minute: Value = _ZERO,
    second: Value = _ZERO,
    microsecond: Value = _ZERO,
    tzinfo: Value = NONE,
) -> Value:
    fields = _small_ints(e, year, month, day, hour, minute, second, microsecond)
    day, clock = _made(e, DATE, "make_date", fields[:3]), _made(e, _TIME, "make_time", fields[3:])
    return _combine(e, day, clock, tzinfo)


def _combine(e: Emitter, date: Value, time: Value, tzinfo: Value = NONE) -> Value:
    if date.type not in (DATE, DATETIME, AWARE) or name_of(time) != "time":
        raise misfit("combine()", date, time)
    midnight = _compute(e, DATE, days(date))
    return components.in_zone(e, f"{local(midnight)} + {local(time)}", _zone(tzinfo))


def _timezone(e: Emitter, offset: Value) -> Value:
    if offset.type != TIMEDELTA:
        raise misfit("timezone()", offset)
    e.require(f"magnitude({offset.code}) < DAY", "an offset is a day or more", ValueError)
    return replace(offset, type=_ZONE, known=None)


def _from_ordinal(type_: types.Type, e: Emitter, ordinal: Value, /) -> Value:
    day = _compute(e, DATE, f"{_small_ints(e, ordinal)[0]} + FIRST_DAY - 1")
    e.require(f"is_date({day.code})", OUT_OF_RANGE, ValueError)
    return day if type_ == DATE else e.compute(type_, local(day))


def _from_week(type_: types.Type, e: Emitter, year: Value, week: Value, day: Value) -> Value:
    found = _made(e, DATE, "make_iso_date", _small_ints(e, year, week, day))
    return found if type_ == DATE else e.compute(type_, local(found))


def _from_utc_timestamp(e: Emitter, timestamp: Value, /) -> Value:
    e.headers.add("datetime/calendar.h")
    seconds = timedeltas.number("fromtimestamp()", timestamp)
    return e.attempt(DATETIME, "from_timestamp", seconds, fails=OUT_OF_RANGE)


def _from_timestamp(e: Emitter, timestamp: Value, tz: Value = NONE) -> Value:
    utc = _from_utc_timestamp(e, timestamp)
    if tz.kind == "None":
        return components.as_utc(e, utc, "fromtimestamp()", _NAME_THE_ZONE)
    return components.seen_from(e, utc.code, _zone(tz))


def _date_from_timestamp(e: Emitter, timestamp: Value, /) -> Value:
    seconds = timedeltas.number("fromtimestamp()", timestamp)
    whole = Value(FLOAT, f"floor((double){seconds})")
    return _of_day(DATE, "{}", e, _from_timestamp(e, whole))


def _astimezone(e: Emitter, value: Value, tz: Value = NONE) -> Value:
    if value.type != AWARE:
        value = components.as_utc(e, value, "astimezone()", _GIVE_A_ZONE)
    e.headers.add("datetime/calendar.h")
    e.require(f"is_datetime({instant(value)})", OUT_OF_RANGE)
    return components.seen_from(e, instant(value), _zone(tz))


def _timestamp(e: Emitter, value: Value) -> Value:
    if value.type == AWARE:
        return _seconds(e, value)
    utc = components.as_utc(e, value, "timestamp()", _GIVE_A_ZONE).code
    return e.compute(FLOAT, f"whole_units({utc}, SECOND) + clock_of({utc}) % SECOND / 1e6")


def _zone(value: Value) -> Value:
    if value.type == AWARE:
        raise Unsupported("a datetime as a zone", advice="use its tzinfo")
    return value


def _seconds(e: Emitter, value: Value) -> Value:
    out = e.variable("double")
    e.emit(f"divide({instant(value)}, SECOND, {out});")
    return Value(FLOAT, out)


def _replace(e: Emitter, value: Value, /, *first: Value, **named: Value) -> Value:
    make, names = _PARTS[name_of(value)]
    changed = dict(zip(names, first, strict=False)) | named
    if len(changed) < len(first) + len(named) or not changed.keys() <= set(names):
        raise Unsupported("these arguments of replace()")
    if changed.keys() == {"tzinfo"}:
        return components.in_zone(e, local(value), _zone(changed["tzinfo"]))
    return make(e, *(changed.get(name) or _field(e, value, name) for name in names)) or NONE


def _field(e: Emitter, value: Value, name: str) -> Value | None:
    if value.type == TIMEDELTA:
        return timedeltas.field(e, value, name)
    if name not in _PARTS.get(name_of(value), (None, ()))[1]:
        return None
    if name == "tzinfo":
        return e.compute(_ZONE, offset(value)) if value.type == AWARE else NONE
    if name in _CALENDAR:
        return _compute(e, INT, _CALENDAR[name].format(days(value)))
    return _compute(e, INT, f"clock_of({local(value)}) {_CLOCK[name]}")


def _of_day(type_: types.Type, form: str, e: Emitter, value: Value) -> Value:
    return _compute(e, type_, form.format(days(value)))


def _isocalendar(e: Emitter, value: Value) -> Value:
    forms = "iso_year_of({})", "iso_week_of({})", "weekday_of({}) + 1"
    return tuple_of([_of_day(INT, form, e, value) for form in forms], _ISO_FIELDS)


def _timetuple(e: Emitter, value: Value) -> Value:
    moment = e.compute(DATETIME, local(value))
    fields = [_field(e, moment, name) or NONE for name in (*_CALENDAR, "hour", "minute", "second")]
    counts = [_of_day(INT, form, e, value) for form in ("weekday_of({})", "day_in_year({}) + 1")]
    return tuple_of([*fields, *counts, integer(-1)], _TIME_FIELDS)


def _time_of_day(e: Emitter, value: Value) -> Value:
    return _compute(e, _TIME, f"clock_of({local(value)})")


def _utcoffset(e: Emitter, value: Value) -> Value:
    return e.compute(TIMEDELTA, offset(value)) if value.type == AWARE else NONE


class _Times(TypeImpl):
    """The operations that all classes of `datetime` share."""

    unary = staticmethod(timedeltas.unary)
    binary = staticmethod(timedeltas.binary)
    as_str = staticmethod(parse_format.as_str)

    def truth(self, e: Emitter, value: Value) -> str:
        return f"{value.code} != 0" if value.type == TIMEDELTA else "true"

    def attribute(self, e: Emitter, value: Value, name: str) -> Value | None:
        return _field(e, value, name)

    def hashed(self, e: Emitter, value: Value) -> Value:
        return e.compute(INT, instant(value))

    def compare(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        names, equality = {name_of(a), name_of(b)}, symbol in ("==", "!=")
        if len(names) == 1 and (equality or names != {"timezone"}):
            return e.compute(types.BOOL, f"{instant(a)} {symbol} {instant(b)}")
        plain = {"None", "tuple", "time", "timezone", *NUMBERS, *TEXTS, *_STORED}
        if equality and names <= plain and not (a.dtype or b.dtype):
            return boolean(symbol == "!=")
        return None

    def as_format(self, e: Emitter, value: Value, spec: Value) -> Value | None:
        return parse_format.strftime(e, value, spec) if "strftime" in self.methods else None


class _StoredTimes(_Times, StoredImpl):
    def key_parts(self, value: Value) -> tuple[Value, ...]:
        microseconds = local(value) if value.type == DATE else instant(value)
        return Value(INT, microseconds), integer(_STORED.index(value.kind))


_AS_TEXT: dict[str, Handler] = {
    "isoformat": parse_format.isoformat,
    "strftime": parse_format.strftime,
}


class _Date(_StoredTimes):
    methods: ClassVar[dict[str, Handler]] = _AS_TEXT | {
        "isocalendar": _isocalendar,
        "isoweekday": partial(_of_day, INT, "weekday_of({}) + 1"),
        "replace": _replace,
        "timetuple": _timetuple,
        "toordinal": partial(_of_day, INT, "{} - FIRST_DAY + 1"),
        "weekday": partial(_of_day, INT, "weekday_of({})"),
    }


class _Datetime(_StoredTimes):
    methods: ClassVar[dict[str, Handler]] = _Date.methods | {
        "astimezone": _astimezone,
        "date": partial(_of_day, DATE, "{}"),
        "time": _time_of_day,
        "timestamp": _timestamp,
        "utcoffset": _utcoffset,
    }


class _Aware(_Datetime):
    """An aware datetime.

    For Min() and Max(), the offset's quarter hours go in the low byte of the instant's word.
    """

    cpp = "Aware"
    accessors = ".utc", ".offset"

    def pack_extreme(self, e: Emitter, value: Value) -> str:
        utc, shift = self.words_of(value)
        e.require(
            f"{shift} % {_QUARTER_HOUR} == 0 && magnitude({utc}) >> 55 == 0",
            "Min() or Max() meets an aware datetime with an odd offset, or a thousand years away",
        )
        return f"(256 * {utc} + {shift} / {_QUARTER_HOUR} + 128)"

    def unpack_extreme(self, word: str) -> str:
        return f"{{(i64){word} >> 8, ((i64)({word} & 255) - 128) * {_QUARTER_HOUR}}}"

    def split_extremes(self, packed: Any) -> list[Any]:
        return [packed >> 8, (packed % 256 - 128) * _QUARTER_HOUR]


class _Timedelta(_StoredTimes):
    read_sums = staticmethod(timedeltas.read_sums)
    methods: ClassVar[dict[str, Handler]] = {"total_seconds": _seconds}


class _Time(components.UnstoredTimeImpl, _Times):
    python_class = time
    methods: ClassVar[dict[str, Handler]] = _AS_TEXT | {"replace": _replace}


class _Zone(components.UnstoredTimeImpl, _Times):
    python_class = timezone


_TIME, _ZONE = types.Custom(_Time("time")), types.Custom(_Zone("timezone"))
_PARTS: dict[str, tuple[Handler, tuple[str, ...]]] = {
    "date": (_date, (*_CALENDAR,)),
    "time": (_time, (*_CLOCK,)),
    **dict.fromkeys(("datetime", AWARE.kind), (_datetime, (*_CALENDAR, *_CLOCK, "tzinfo"))),
}

type_impls.register(DATE, _Date())
type_impls.register(DATETIME, _Datetime())
type_impls.register(AWARE, _Aware())
type_impls.register(TIMEDELTA, _Timedelta())
type_impls.register(time, _Time("time"))
type_impls.register(timezone, _Zone("timezone"))

overload_each(
    {
        date: _date,
        date.fromisocalendar: partial(_from_week, DATE),
        date.fromisoformat: partial(parse_format.from_iso, False),
        date.fromordinal: partial(_from_ordinal, DATE),
        date.fromtimestamp: _date_from_timestamp,
        datetime: _datetime,
        datetime.combine: _combine,
        datetime.fromisocalendar: partial(_from_week, DATETIME),
        datetime.fromisoformat: partial(parse_format.from_iso, True),
        datetime.fromordinal: partial(_from_ordinal, DATETIME),
        datetime.fromtimestamp: _from_timestamp,
        datetime.strptime: parse_format.strptime,
        datetime.utcfromtimestamp: _from_utc_timestamp,
        time: _time,
        timedelta: timedeltas.make,
        timezone: _timezone,
    }
)
