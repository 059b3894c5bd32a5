"""`**` in calls and definitions, and attributes that are read by name."""

import json
import math
from dataclasses import dataclass, field
from datetime import date
from operator import attrgetter
from typing import NamedTuple, TypedDict, cast

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

import gpmr
from tests.helpers.exact import agree, stays_compiled


@dataclass
class Account:
    a: object
    b: object = "b"
    c: list = field(default_factory=list)


class Span(NamedTuple):
    a: object
    b: object = 0


class Sized:
    def __init__(self, size):
        self.size = size
        if size > 1:
            self.span = Span(-size, size)

    @property
    def half(self):
        if self.size % 2:
            raise AttributeError
        return self.size // 2


class Options(TypedDict):
    a: int


def helper(first, /, a=None, *, b=2.5):
    return first, a, b


def searched(call):
    which, text = call
    entries = json.loads(text)
    try:
        if which == 0:
            return Account(**entries)
        if which == 1:
            return Span(**entries)
        return helper(1, b=2, **entries) if which == 2 else helper(1, **entries)
    except TypeError:
        return "the keys do not fit"


@given(
    st.lists(st.dictionaries(st.sampled_from([*"aabbc", "first"]), st.none() | st.integers(0, 9)))
)
def test_a_dict_is_searched_for_the_parameters(compiled, dicts):
    texts = map(json.dumps, [{"b": [1], "a": {}}, *dicts])
    stays_compiled(compiled, searched, [(which, text) for text in texts for which in range(4)])


def collected(name, /, *, size=0, **rest):
    rest["count"] = len(rest)
    return size, rest


def passed_on(*arguments, **named):
    return collected(*arguments, **named)


def spread(n):
    options = Options(a=cast(int, n))
    sometimes = {"a": n}
    if n % 2:
        sometimes["b"] = None
    found = passed_on("x", name=n, **options, size=3), collected("y"), Span(**sometimes)
    return found, "{a:03}".format(**options), n == 3 and helper(n, a=1, **options)


def test_known_keys_are_passed_on(compiled):
    stays_compiled(compiled, spread, range(5))


BY_END = attrgetter("span.b", "size")
NAMES = "upper", "isoformat", "sqrt"


def by_name(n):
    sized, anything = Sized(n), (None, "text", {"size": n}, Sized(1))[n % 4]
    tests = hasattr(sized, "span"), hasattr(sized, "half"), hasattr(anything, "strip")
    defaults = getattr(sized, "half", "odd"), getattr(anything, "size", None)
    fields = [getattr(Span(n, "b"), name) for name in "ab"]
    largest = max([Sized(2), sized], key=attrgetter("size"))
    row, day = gpmr.Row(size=n), date(2020, 1, n + 1)
    absent = [getattr(row, "span", 1), getattr(day, "hour", 2), getattr(math, "root", 3)]
    called = getattr("a", NAMES[0])(), getattr(day, NAMES[1], None)(), getattr(math, NAMES[2])(n)
    return tests, defaults, fields, BY_END(largest), absent, called


def test_attributes_by_name(compiled):
    stays_compiled(compiled, by_name, range(8))


def test_a_computed_name_that_is_no_field_is_handed_back(compiled):
    names = ["a", "b", "_fields", "c"]
    assert agree(compiled, lambda name: getattr(Span(1), name), names).interpreted == 2


def test_a_row_keeps_the_columns_that_are_read_by_name(compiled):
    def mapper(row):
        return attrgetter("name")(row), {name: getattr(row, name) for name in ("size", "rank")}

    rows = gpmr.from_arrow(pa.table({"name": ["a"], "size": [2], "rank": [0.5]}))
    assert rows.map(mapper).run(compiled, strict=True).to_dict() == {"a": {"size": 2, "rank": 0.5}}
