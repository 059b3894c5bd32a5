"""`match` statements and `finally`."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from enum import Enum
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

import gpmr
from tests.helpers.exact import agree, stays_compiled

VERBS = SimpleNamespace(read="GET", also_read="GET", write="PUT")


class Point(NamedTuple):
    x: int
    y: int

    @property
    def slope(self):
        if not self.x:
            raise AttributeError("it is vertical")
        return self.y / self.x


def of_words(line):
    match line.split():
        case []:
            return "empty"
        case [VERBS.read | VERBS.write as verb, path] if path.startswith("/"):
            return verb, path
        case ["to", ("n" | "s") as way] | [("n" | "s") as way]:
            return way
        case ["to", *places, "n"]:
            places.append("end")
            return places
        case [first, *_, last] if first == last:
            return int(first)
        case [_, second, *_]:
            return second, first  # a guard that fails leaves its captures bound
    return None


@given(st.lists(st.lists(st.sampled_from("GET PUT / to n s 1".split()), max_size=4), min_size=20))
def test_sequence_patterns_on_a_split(compiled, lines):
    stays_compiled(compiled, of_words, ["", *map(" ".join, lines)])


def of_anything(item):
    match item:
        case None | True:
            return "singleton", item
        case 0 | -1.5 | "a" | b"a":
            return "literal", item
        case int(n) if n > 5:
            return n + 1
        case float() | int() as number:
            return -number
        case date(year=2020, month=month):
            return month
        case Point(0, y=0):
            return "origin"
        case Point(slope=slope):
            return slope
        case (x, (y, *rest)):
            return x, y, rest
        case [*items]:
            return len(items)
        case str():
            return item.upper()
        case other:
            return other


def test_patterns_on_a_union(compiled):
    numbers = [None, True, False, 0, -0.0, 1, 6, -1.5, 2.5, float("nan")]
    others = ["a", "ab", b"a", b"ab", date(2020, 3, 1), date(2021, 1, 1), [], [1, 2], (1,)]
    stays_compiled(compiled, of_anything, [*numbers, *others, (1, (2, 3, 4)), (1, "ab"), (1, ())])
    stays_compiled(compiled, of_anything, [Point(0, 0), Point(2, 1), Point(0, 1)])


def of_json(text):
    match json.loads(text):
        case {"a": "a" | 1, "b": [int(first), *_]}:
            return first
        case {"a": {"b": str(name)}} | [str(name)]:
            return name
        case {"b": None, **rest}:
            return sorted(rest)
        case {"a": _}:
            return "any"
        case {}:
            return "object"
        case [bool() as flag, *middle, _]:
            return flag, len(middle)
    return None


DOCUMENTS = st.recursive(
    st.sampled_from([None, True, 1, 1.0, "a", "é"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=6,
)


@given(st.lists(DOCUMENTS, min_size=20))
def test_patterns_on_json(compiled, documents):
    known = [{"a": 1.0, "b": [True]}, {"a": {"b": "é"}}, {"c": 1, "b": None}, [False, 1, 2]]
    stays_compiled(compiled, of_json, list(map(json.dumps, known + documents)))


def of_dicts(line):
    places = defaultdict(list)
    for at, word in enumerate(line.split()):
        places[word].append(at)
    found = []
    match places:
        case {"a": [0, *later], VERBS.write: _, **rest}:
            found += [*later, len(rest)]
        case {"b": list([only])}:
            found.append(only)
    match Counter(line.split()), range(len(places)):
        case {"a": 0}, _:
            found.append("a missing key does not match")
        case dict({"a": 2}), [*_, last]:
            found.append(last)
    return found, len(places)


def test_mapping_patterns_add_no_keys(compiled):
    stays_compiled(compiled, of_dicts, ["", "a PUT a c", "c b", "b b", "PUT a", "a PUT"])


class Unit(Enum):
    PIECE = "piece"
    KILO = "kilo"


@dataclass
class Order:
    unit: Unit
    amount: object
    notes: list = field(default_factory=list)


class Return(Order):
    __match_args__ = ("amount",)


def of_objects(item):
    match item:
        case Return(int(amount)) | {"unit": "none", "amount": amount}:
            return -amount
        case Order(Unit.PIECE, 0 | None):
            return "nothing"
        case Order(Unit.KILO, Decimal() as kilos, notes=[*_] as notes) as order:
            notes.append("weighed")
            order.amount = kilos * 1000
            return item
        case {"unit": Unit.PIECE, **rest}:
            rest["seen"] = True
            return rest, item
        case [*_]:
            return "a sequence"
        case Unit():
            return item.name
    return None


def test_patterns_on_dataclasses_enums_and_dicts(compiled):
    orders = [Order(Unit.PIECE, 0), Order(Unit.PIECE, 2), Order(Unit.KILO, Decimal("1.5"))]
    dicts = [{"unit": "none", "amount": 2}, {"amount": 1, "unit": Unit.PIECE}, {"amount": 1}]
    items = [*orders, Return(Unit.PIECE, 3), Return(Unit.PIECE, None), *dicts, Unit.KILO, (1, 2)]
    stays_compiled(compiled, of_objects, items)


def with_mistakes(n):
    match Point(n, n), {"GET": n, "PUT": n}:
        case Point(0, 0), _:
            return "fine"
        case Point(x=1), {VERBS.read: _, VERBS.also_read: _}:
            return "a key twice"
        case Point(x=2), dict(_, _):
            return "too many positions"
        case Point(x=3), VERBS.read():
            return "no class"
        case Point(_, x=4), _:
            return "an attribute twice"


def test_patterns_that_raise(compiled):
    assert agree(compiled, with_mistakes, range(5)).skipped == 4


def test_a_row_is_a_sequence_and_cases_narrow_its_cells(compiled):
    def mapper(row):
        match row:
            case (name, None) | gpmr.Row(name=name, size=0):
                return name, 0
        match size := row.size:
            case int():
                return row.name, size

    def narrowed(row):
        size = row.size
        match size:
            case None:
                return None
        return size, 1

    rows = gpmr.from_arrow(pa.table({"name": ["a", "b"], "size": [None, 2]}))
    assert rows.map(mapper).run(compiled, strict=True).to_dict() == {"a": 0, "b": 2}
    assert "with keys of type int\n" in rows.map(narrowed).reduce(gpmr.Sum()).explain()


def guarded(log, n):
    for i in range(4):
        try:
            try:
                log.append(6 // (n - i))
                if n == 5:
                    continue
                if n == 6:
                    break
                if n == 7:
                    return i
            except IndexError:
                log.append("never")
            else:
                log.append([1, 2][n % 3])
            finally:
                i = "inner"
                log.append(i)
        except ZeroDivisionError:
            log.append("zero")
        finally:
            log.append("outer")
            if n == 4:
                return "replaced"  # noqa: B012
    return None


def stepping(log, n):
    try:
        yield 1
        yield 6 // n
        return
    finally:
        log.append("last")
        yield 2


def cleaning_up(n):
    log = []
    try:
        log.append(guarded(log, n))
    except LookupError:
        log.append("index")
    try:
        log.extend(stepping(log, n))
    except ArithmeticError:
        log.append("arithmetic")
    return log


def test_finally_runs_on_each_way_out(compiled):
    stays_compiled(compiled, cleaning_up, range(-1, 11))


def closing(log):
    try:
        yield from range(3)
    finally:
        log.append("closed")


def leaving(n):
    log = []
    for i in closing(log):
        if i == n:
            break
    try:
        return log, 6 // (n - 4)
    finally:
        log.append("after the return")
        if n == 4:
            return "swallowed"  # noqa: B012


def test_cpython_closes_generators_and_runs_finally_for_an_uncaught_exception(compiled):
    assert agree(compiled, leaving, [0, 2, 3, 4, 5]).interpreted == 3


def changed_after_return(n):
    total = np.zeros(2)
    try:
        return total
    finally:
        total += n


def changed_through_a_capture(n):
    total = np.zeros(2)
    match total:
        case alias:
            alias += n
    return total


def test_an_array_that_is_shared_is_not_changed_as_a_copy(compiled):
    stays_compiled(compiled, lambda n: (changed_after_return(n), changed_through_a_capture(n)), [3])
