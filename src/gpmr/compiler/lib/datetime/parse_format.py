"""Dates and times from text, and as text."""

from __future__ import annotations

import locale
import re
from datetime import datetime

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import NONE, Unsupported, Value, constant_of, flag, misfit
from gpmr.compiler.lib.datetime import components, zones
from gpmr.compiler.lib.datetime.components import AWARES
from gpmr.model.outcomes.stops import Stop
from gpmr.model.stored.datetimes import AWARE, DATE, DATETIME, TIME, ZONED
from gpmr.model.types import STR

# As in kernels/datetime/date_parse.h and kernels/datetime/date_format.h.
_READ, _WRITTEN, _UNPADDED = "YymbBdjaAHIpMSfzZ%", "aAbBpfFRTzZ%", "YGymdejUWVuwHIMS"
_IN_WORDS = "aAbBp"
_TIMESPECS = {"auto": -1, "hours": 1, "minutes": 2, "seconds": 3}
_TIMESPECS |= {"milliseconds": 4, "microseconds": 5}


def from_iso(has_time: bool, e: Emitter, text: Value, /) -> Value:
    if text.kind != "str":
        raise misfit("fromisoformat()", text)
    flags = f"{flag(has_time)}, {flag(_takes_a_space())}"
    found = read(e, f"parse_iso<{flags}>({text.code})", "fromisoformat()")
    return _moment(e, found) if has_time else e.compute(DATE, f"day_of({found}.local)")


def time_from_iso(e: Emitter, text: Value, /) -> Value:
    if text.kind != "str":
        raise misfit("fromisoformat()", text)
    found = read(e, f"parse_iso_time({text.code})", "fromisoformat()")
    return e.compute(TIME, f"{found}.local")


def strptime(e: Emitter, text: Value, format_: Value, /) -> Value:
    found = read(e, call_by_format(e, text, format_), "strptime()")
    is_aware = "%z" in re.findall("%.", format_.known(), re.DOTALL) if format_.known else None
    return _moment(e, found, is_aware)


def call_by_format(e: Emitter, text: Value, format_: Value) -> str:
    """Return C++ for the `Moment` that a text is in a format of `strptime`, to evaluate once."""
    e.headers.add("datetime/date_parse.h")
    if text.kind != "str" or format_.kind != "str":
        raise misfit("strptime()", text, format_)
    if not format_.known:
        allowed = e.text("".join(c for c in _READ if _is_english() or c not in _IN_WORDS))
        return f"parse_by_format({text.code}, {format_.code}, {allowed.code})"
    parts = re.findall(r"%.?|\s+|.", format_.known(), re.DOTALL)
    directives = [part for part in parts if part[0] == "%" and part != "%%"]
    _check("strptime()", directives, [f"%{code}" for code in _READ])
    if len(set(once := [part.replace("Z", "z") for part in directives])) < len(once):
        raise Unsupported("strptime() with a directive or a zone twice")
    reader = e.variable("FormatReader", f"{{{{{text.code}}}}}")
    steps = " && ".join(f"{reader}.{step}" for part in parts for step in _steps(part)) or "true"
    return f"{reader}.finish({steps}, {text.code}, {format_.code})"


def strftime(e: Emitter, value: Value, format: Value) -> Value:
    if format.kind != "str":
        raise misfit("strftime()", format)
    if format.known or not _is_english():
        known = [*(f"%{c}" for c in _WRITTEN + _UNPADDED), *(f"%-{c}" for c in _UNPADDED)]
        _check("strftime()", re.findall(r"%-?.?", constant_of(format, "a format")), known)
    e.headers.add("datetime/date_format.h")
    e.require(f"thread.reserve((i64)MOST_PER_FORMAT_BYTE * {format.code}.size)", Stop.SCRATCH_FULL)
    reason = "strftime() meets an unusual directive, or a year before 1000"
    is_named = value.type == ZONED and (not format.known or "Z" in format.known())
    name = zones.abbreviation(e, value) if is_named else e.text("")
    arguments = *_fields(value), name.code, format.code
    return e.attempt(STR, "write_by_format", "thread", *arguments, fails=reason)


def tzname(e: Emitter, value: Value) -> Value:
    if value.type == ZONED:
        return zones.abbreviation(e, value)
    return strftime(e, value, e.text("%Z")) if value.type == AWARE else NONE


def isoformat(
    e: Emitter, value: Value, sep: Value | None = None, timespec: Value | None = None
) -> Value:
    is_time = value.type == TIME
    if (value.type == DATE and (sep or timespec)) or (sep and (is_time or sep.kind != "str")):
        raise Unsupported("these arguments of isoformat()")
    fields = _TIMESPECS.get(constant_of(timespec, "a timespec") if timespec else "auto")
    if fields is None:
        raise Unsupported("an unknown timespec")
    if sep:
        e.require(f"length({sep.code}) == 1", "a separator is not one character", TypeError)
    e.headers.add("datetime/date_format.h")
    between = sep or e.text("" if is_time else "T")
    arguments = *_fields(value), between.code, str(0 if value.type == DATE else fields)
    return e.attempt(STR, "write_iso", "thread", *arguments, fails=Stop.SCRATCH_FULL)


def as_str(e: Emitter, value: Value) -> Value:
    """Return `str()` of a date, a datetime or a time."""
    return isoformat(e, value, None if value.type in (DATE, TIME) else e.text(" "))


def span_as_str(e: Emitter, value: Value) -> Value:
    e.headers.add("datetime/date_format.h")
    return e.attempt(STR, "write_span", "thread", value.code, fails=Stop.SCRATCH_FULL)


def _fields(value: Value) -> tuple[str, str, str]:
    time = components.local(value)
    if value.type == TIME:
        time = f"{time} - 25567 * DAY"  # strftime() puts it in 1900
    is_aware = value.type in AWARES
    return time, components.offset(value) if is_aware else "0", flag(is_aware)


def _steps(part: str) -> list[str]:
    if part[0] == "%":
        return [f"directive('{part[1]}')"]
    return ["spaces()"] if part.isspace() else [f"literal({byte})" for byte in part.encode()]


def read(e: Emitter, call: str, what: str) -> str:
    """Return the variable for a C++ `Moment`, after checking that it is valid."""
    e.headers.add("datetime/date_parse.h")
    found = e.variable("Moment", call)
    e.require(f"{found}.verdict != INVALID", f"{what} is given no such date", ValueError)
    e.require(f"{found}.verdict == VALID", f"{what} is given an unusual form of date")
    return found


def _moment(e: Emitter, found: str, is_aware: bool | None = None) -> Value:
    return e.either(
        f"{found}.is_aware" if is_aware is None else flag(is_aware),
        lambda: e.compute(AWARE, f"{{{found}.local - {found}.offset, {found}.offset}}"),
        lambda: e.compute(DATETIME, f"{found}.local"),
    )


def _check(what: str, directives: list[str], known: list[str]) -> None:
    for directive in directives:
        if directive not in known:
            usual = " ".join(one for one in known if "-" not in one)
            raise Unsupported(f"{what} with {directive}", advice=f"use {usual}")
        if directive[1] in _IN_WORDS and not _is_english():
            raise Unsupported(f"{what} with {directive} in this locale", advice="use numbers")


def _is_english() -> bool:
    """Return whether the locale names months and hours as the C locale does.

    Other English locales have their own forms, such as "pm" and "Sept".
    """
    return locale.setlocale(locale.LC_TIME).partition(".")[0] in ("C", "POSIX", "en_US")


def _takes_a_space() -> bool:
    """Return whether this CPython's `fromisoformat` accepts a space before the offset."""
    try:
        return bool(datetime.fromisoformat("2000-01-01 00:00:00 +0100"))
    except ValueError:
        return False
