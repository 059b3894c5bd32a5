"""Closures, narrowing, private names and names that the compiler also uses, against CPython."""

from collections import defaultdict, namedtuple

import numpy as np
import pyarrow as pa
import pytest

import gpmr
from tests.helpers.exact import agree, stays_compiled
from tests.helpers.plain import expect

NUMBERS = list(range(4))
Entry = namedtuple("Entry", "key size")


def one_then_text(n):
    yield 1
    if n % 2:
        yield "a"


def retyped_after_a_test(n):
    def retype():
        nonlocal v
        v = "new" if n > 1 else None
        return True

    def forget_class():
        nonlocal wanted
        wanted = str
        return True

    seen = []
    v = n or "zero"
    if isinstance(v, int) and retype():
        seen.append(v)
    v = n or None
    if not (v is None or not any(retype() for _ in range(n))):
        seen.append(v)
    v = n or None
    while v is None and retype():
        seen.append(v)
        v = 0
    v, wanted = n or "zero", int
    if isinstance(v, wanted) and forget_class():
        seen.append(v)
    v = n or None
    later = (v := "assigned" for _ in "x")
    if v is None and next(later):
        seen.append(v)
    return seen


def constants_in_closures(n):
    seen, latest = [], None
    for item in one_then_text(n):
        rank = 1 if isinstance(item, int) else 2

        def read():
            return rank  # noqa: B023

    item = None
    for _ in range(n):
        if latest is not None:
            seen.append(latest())
        word = "first" if item is None else "later"
        latest, item = (lambda: word), 0  # noqa: B023
    return read(), seen


def bound_from_within(n):
    def define():
        nonlocal function, error

        def function():
            return n

        try:
            return 1 // n
        except ZeroDivisionError as error:  # noqa: F841
            return -1

    function = error = None
    slots, __outermost__ = [0], 10
    return define(), function(), [slots[0] + __outermost__ for slots[0] in range(n)]


def keywords_that_are_lists(n):
    entry = Entry(key=[n], size=1)
    other = entry._replace(key=[n, n])
    entry.key.append(5)
    other.key.append(6)
    return entry.key, other.key


def with_default(value):
    return defaultdict(lambda: value)


def factories(n):
    tables = [with_default(7) for _ in range(n + 1)]
    own = defaultdict(lambda: defaultdict(lambda: n))
    own["a"]["b"] += 1
    n += 1
    own["a"].clear()
    return tables[0]["k"], own["c"]["d"], own["a"]["e"]


def arrays_of_their_own(n):
    sums = defaultdict(lambda: np.zeros(2))
    rows, counts = [np.ones(2) for _ in range(2)], [0] * 2
    firsts = {}
    for x in range(n + 1):
        sums[x % 2] += x
        rows[x % len(rows)] *= 2
        counts[x % 2] += np.ones(2)
        firsts.setdefault(x % 2, np.ones(2))
        firsts[x % 2] -= x
    seen = []
    for key, total in sums.items():
        seen.append(float((total + rows[key] + counts[key] * firsts[key]).sum()))
    return seen


class _Scale:
    def __init__(self):
        self.__factor = 2
        self.__both__ = 3

    def __shifted(self, n, __by=100):
        return n + __by

    def apply(self, n):
        def __inner(__n):
            return __n + __OFFSET

        scaled = [self.__factor * x for x in range(n)]
        return scaled, self.__shifted(n), self.__shifted(n, _Scale__by=1), __inner(self.__both__)


_Scale__OFFSET, __OFFSET = 1000, -1
SCALE = _Scale()
SCALE.__factor = 10


def private_names(n):
    return SCALE.apply(n), SCALE.__factor, __OFFSET


@pytest.mark.parametrize(
    "function",
    [
        retyped_after_a_test,
        constants_in_closures,
        bound_from_within,
        keywords_that_are_lists,
        factories,
        arrays_of_their_own,
        private_names,
    ],
)
def test_names_have_their_values(compiled, function):
    stays_compiled(compiled, function, NUMBERS)


def factory_of_another_yield(n):
    tables = []
    for item in one_then_text(n):
        tables.append(with_default(1 if isinstance(item, int) else 2))
    return tables[0]["k"]


def factory_of_an_earlier_call(n):
    def first_default(value):
        tables.append(defaultdict(lambda: value))
        return tables[0][value]

    tables = []
    return [first_default(value) for value in range(n)]


def exception_name_is_deleted(n):
    error = n
    try:
        1 // n
    except ZeroDivisionError as error:  # noqa: F841
        error = "assigned"
    return error


def test_what_a_compiled_variable_cannot_tell_is_handed_back(compiled):
    def each(call):
        which, n = divmod(call, 4)
        if which == 0:
            return factory_of_another_yield(n)
        return factory_of_an_earlier_call(n) if which == 1 else exception_name_is_deleted(n)

    assert 0 < agree(compiled, each, range(12)).interpreted < 12


def changes_its_clause(n):
    expected = KeyError
    try:
        expected = ZeroDivisionError
        return 0, 1 // n
    except expected:
        return 0, 0


def has_an_unused_default(n):
    items = [n]

    def unused(last=items.pop()):  # noqa: B008
        return last

    return 0, len(items)


def changes_an_outer_array(n):
    def add():
        nonlocal total
        total += n

    total = np.zeros(2)
    alias = total
    add()
    return 0, float(alias[0])


def changes_a_repeated_array(n):
    totals = [np.zeros(2)] * 2
    totals[0] += n
    return 0, totals[1]


def changes_a_stored_array(n):
    start, totals = np.zeros(2), {}
    totals["a"] = start
    totals["a"] += n
    return 0, start


@pytest.mark.parametrize(
    ("mapper", "reason"),
    [
        (changes_its_clause, "an `except` whose classes are computed"),
        (has_an_unused_default, "default is not a constant"),
    ],
)
def test_what_would_differ_is_refused(mapper, reason):
    assert reason in gpmr.from_items(NUMBERS).map(mapper).explain()


def test_a_change_to_a_shared_array_shows_through_each_name(compiled):
    def all_three(n):
        return changes_an_outer_array(n), changes_a_repeated_array(n), changes_a_stored_array(n)

    stays_compiled(compiled, all_three, NUMBERS)


def double(row):
    return 2 * row.a


def test_columns_may_be_named_like_calls(engine):
    table = pa.table({"a": [1], "len()": [99], "double()": [98], "max()": [-5]})
    job = gpmr.from_arrow(table).map(lambda row: (0, (len(row), double(row), max(row))))
    expect(job, engine, [(0, (4, 2, 99))])


def test_a_column_that_starts_with_an_underscore_is_no_attribute(compiled):
    job = gpmr.from_arrow(pa.table({"_id": [1]})).map(lambda row: (0, row._id))
    assert 'row["_id"]' in job.explain()


def test_columns_are_chosen_by_the_mangled_name(engine):
    class Picker:
        def __init__(self):
            self.__column = "b"

        def __call__(self, row):
            return 0, row[self.__column]

    picker = Picker()
    picker.__column = "a"
    expect(gpmr.from_arrow(pa.table({"a": [1], "b": [2]})).map(picker), engine, [(0, 2)])
