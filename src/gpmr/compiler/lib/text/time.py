"""The functions of `time` that make and read a `struct_time`, on top of those of `datetime`."""

from __future__ import annotations

import math
import re
import time
from datetime import datetime, timedelta
from typing import Any

from gpmr.compiler.core.emitter import Emitter, Pull
from gpmr.compiler.core.registry import overload
from gpmr.compiler.core.type_impls import TypeImpl, named_class
from gpmr.compiler.core.values import (
    Unsupported,
    Value,
    constant_of,
    integer,
    misfit,
    static,
    tuple_of,
)
from gpmr.compiler.lib.datetime import components, parse_format
from gpmr.compiler.lib.datetime.classes import StructTime
from gpmr.compiler.lib.text.str_arguments import require_str
from gpmr.compiler.ops import comparisons, indexing, iteration
from gpmr.compiler.prelude.basics import require
from gpmr.model.stored.datetimes import DATETIME
from gpmr.model.support.frozen import frozen
from gpmr.model.types import FLOAT, INT, Custom

_NAMES = StructTime._fields
_AS_CTIME = "%a %b %d %H:%M:%S %Y"


@frozen
class _StructTimeImpl(TypeImpl):
    """A `struct_time`, which acts as the tuple of its fields.

    It lacks `tm_zone` and `tm_gmtoff`, and so cannot leave the function as a key or a value.
    """

    python_class, cpp, words = time.struct_time, f"Vector<i64, {len(_NAMES)}>", len(_NAMES)
    logs_changes = True

    def __str__(self) -> str:
        return "struct_time"

    def truth(self, e: Emitter, value: Value) -> str:
        return "true"

    def length(self, e: Emitter, value: Value) -> Value:
        return integer(len(_NAMES))

    def attribute(self, e: Emitter, value: Value, name: str) -> Value | None:
        return _as_tuple(value).parts[_NAMES.index(name)] if name in _NAMES else None

    def item(self, e: Emitter, value: Value, index: Value) -> Value:
        return indexing.item(e, _as_tuple(value), index)

    def part(self, e: Emitter, value: Value, start: Value, stop: Value, step: Value) -> Value:
        return indexing.part(e, _as_tuple(value), start, stop, step)

    def start(self, e: Emitter, value: Value) -> Pull:
        return iteration.start(e, _as_tuple(value))

    def compare(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value:
        return comparisons.compare(e, symbol, _as_tuple(a), _as_tuple(b))


_STRUCT_TIME = Custom(_StructTimeImpl())


def _as_tuple(value: Value) -> Value:
    """Return a `struct_time` as a plain tuple, and any other value as it is."""
    if value.type != _STRUCT_TIME:
        return value
    return tuple_of(Value(INT, f"{value.code}.at[{at}]") for at in range(len(_NAMES)))


def _struct_time(e: Emitter, moment: Value, is_dst: str, weekday: str = "0") -> Value:
    """Return the fields of a naive datetime. A `weekday` from 1 up replaces its own."""
    e.headers.add("runtime/arrays.h")
    *first, own_weekday, day, _ = (part.code for part in e.call_method(moment, "timetuple").parts)
    fields = *first, f"{weekday} ? {weekday} - 1 : {own_weekday}", day, is_dst
    return e.compute(_STRUCT_TIME, f"{{{{{', '.join(fields)}}}}}")


@overload(time.strptime)
def _strptime(e: Emitter, text: Value, format_: Value | None = None, /) -> Value:
    found = e.variable("Moment", parse_format.call_by_format(e, text, format_ or e.text(_AS_CTIME)))
    e.require(f"!{found}.may_be_no_datetime", "strptime() is given a leap second or the like")
    moment = e.compute(DATETIME, f"{parse_format.read(e, found, 'strptime()')}.local")
    return _struct_time(e, moment, f"{found}.names_zone ? 0 : -1", f"{found}.weekday")


@overload(time.gmtime)
def _gmtime(e: Emitter, seconds: Value, /) -> Value:
    if seconds.type not in (INT, FLOAT):  # None stands for the present
        raise misfit("gmtime()", seconds)
    with e.handling([]):  # `gmtime` has a wider range, and other exceptions
        return _struct_time(e, e.call(static(_after_the_epoch), seconds), "0")


def _after_the_epoch(seconds: float) -> datetime:
    return datetime(1970, 1, 1) + timedelta(seconds=math.floor(seconds))


@overload(time.strftime)
def _strftime(e: Emitter, format_: Value, fields: Value, /) -> Value:
    require_str("strftime()", format_)
    if {"%f", "%z", "%Z"} & {*re.findall("%.", constant_of(format_, "a format"))}:
        raise Unsupported("time.strftime() with %f, %z or %Z", topic="call")
    return e.call_method(_as_datetime(e, fields), "strftime", format_)


@overload(time.mktime)
def _mktime(e: Emitter, fields: Value, /) -> Value:
    moment = components.as_utc(e, _as_datetime(e, fields), "mktime()", "use calendar.timegm()")
    return e.call_method(moment, "timestamp")


def _as_datetime(e: Emitter, fields: Value) -> Value:
    """Return the datetime that nine fields agree on, or else hand the record back."""
    is_named = named_class(fields) is StructTime  # as `timetuple()` gives
    if not (is_named or fields.type == _STRUCT_TIME):
        raise misfit("a struct_time", fields)
    with e.handling([]):
        return e.call(static(_agreed_datetime), fields)


def _agreed_datetime(fields: Any) -> datetime:
    moment = datetime(*fields[:6])
    require(moment.timetuple()[6:8] == fields[6:8] and fields[8] in (-1, 0))
    return moment
