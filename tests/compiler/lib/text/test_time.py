"""The functions of `time` and `calendar` that work on a `struct_time`, against CPython's."""

import calendar
import time
from datetime import datetime

from tests.helpers.exact import agree, stays_compiled

USUAL = [
    ("10/Oct/2000:13:55:36 -0700", "%d/%b/%Y:%H:%M:%S %z"),
    ("2024-02-29 1:02 pm GMT", "%Y-%m-%d %I:%M %p %Z"),
    ("Sunday 2024-01-01", "%A %Y-%m-%d"),  # which was a Monday
    ("2023 060", "%Y %j"),
    ("59.25", "%S.%f"),
    ("2023-02-29", "%Y-%m-%d"),
    ("noon", "%H"),
]
NO_DATETIMES = [("60", "%S"), ("61", "%S"), ("2023 366", "%Y %j"), ("+2400", "%z")]


def parsed(call):
    try:
        fields = time.strptime(call[0], call[1])
    except ValueError:
        return None
    parts = tuple(fields), fields.tm_yday, fields[-3], datetime(*fields[:5]), len(fields)
    tests = fields < (2001,), fields == fields[:], isinstance(fields, time.struct_time)
    return parts, tests, calendar.timegm(fields)


def test_strptime(compiled):
    stays_compiled(compiled, parsed, USUAL)
    assert agree(compiled, parsed, NO_DATETIMES).interpreted == len(NO_DATETIMES)


def test_strftime_of_what_strptime_and_gmtime_give(compiled):
    def shown(when):
        fields = time.strptime(when) if isinstance(when, str) else time.gmtime(when)
        return time.strftime("%a %F %T %j", fields), fields.tm_isdst

    stays_compiled(compiled, shown, ["Mon Feb  3 04:05:06 2020", "soon", 0, -0.5, 1.9999999, 2**31])
    assert agree(compiled, shown, ["Tue Feb  3 04:05:06 2020", 2**40, 0.0]).interpreted == 2
