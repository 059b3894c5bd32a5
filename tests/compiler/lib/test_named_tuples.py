"""Named tuples, which come back as the user's class."""

from collections import namedtuple
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpmr
from tests.helpers.exact import agree, stays_compiled

Pair = namedtuple("Pair", "left right", defaults=[None])
Tally = namedtuple("Tally", "index count")


class Visit(NamedTuple):
    page: str
    seconds: float = 0.5

    def longer(self, by):
        return self._replace(seconds=self.seconds + by)

    @property
    def minutes(self):
        return self.seconds / 60

    @classmethod
    def parse(cls, line):
        return cls(line.strip())


class Tidy(Pair):
    pass


class Backwards(Pair):
    def __getitem__(self, index):
        return tuple(self)[~index]


class Checked(Pair):
    def __new__(cls, left, right):
        return super().__new__(cls, abs(left), right)


HOME = Visit("/", 2.0)


def used(call):
    visit, n = call
    page, seconds = visit
    either = Pair(n, page) if n % 3 == 0 else Tidy(n) if n % 3 == 1 else (n, seconds)
    return (
        (visit, visit.page, visit[1], visit[:1], visit == (page, seconds), visit < HOME, HOME),
        (Visit(page), Visit(seconds=n, page=page), Pair._make(f"{n},a".split(",")), either),
        (visit.longer(n), Visit.parse(page), Pair(visit, Pair(1))._replace(right=n), f"{Pair(n)}"),
        (visit.minutes, visit._fields, Tally(*f"{n} 2".split()).count, isinstance(either, Pair)),
    )


@given(st.lists(st.tuples(st.builds(Visit, st.text(), st.floats(0, 9)), st.integers(0, 9))))
def test_making_and_reading(compiled, calls):
    stays_compiled(compiled, used, [(HOME, 0), *calls])


def test_values_keep_their_class_and_keys_do_not(engine):
    visits = [Visit(f"/{n % 3}", n * 1.5) for n in range(9)]
    pairs = gpmr.from_items(visits).map(lambda visit: (Pair(visit.page), visit))
    found = pairs.reduce((gpmr.Max(), gpmr.Collect())).run(engine, strict=True).items()
    expected = [((f"/{n}", None), (visits[6 + n], visits[n::3])) for n in range(3)]
    assert repr(list(found)) == repr(expected)


def test_a_field_is_no_index(compiled):
    job = gpmr.from_items([Pair(1, 2)]).map(lambda pair: (pair["left"], 1))
    with pytest.raises(gpmr.CompileError, match="where an integer is needed"):
        job.run(compiled, strict=True)


def test_classes_that_behave_otherwise_are_left_to_cpython(compiled):
    marked = Tidy(1, 2)
    marked.note = "kept"
    calls = [Pair(1, 2), Backwards(1, 2), Checked(-1, 2), marked]
    assert agree(compiled, lambda pair: pair[0], calls).interpreted == 3
    with pytest.raises(gpmr.CompileError, match="a call to Checked"):
        gpmr.from_items([1]).map(lambda n: (n, Checked(n, n))).run(compiled, strict=True)
