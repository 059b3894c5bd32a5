"""Functions that keep state: which are found, which are not, and what running them gives."""

import bisect
import collections
import copy
import dataclasses
import enum
import functools
import heapq
import html.parser
import itertools
import logging
import os
import random
import re
import sys
import types

import numpy as np
import pytest

import gpmr
from gpmr.api import inspection
from gpmr.compiler.purity import mutations
from gpmr.model.plan import RecordMapper
from tests.helpers.heard import messages

IN_ORDER = "in input order in one CPython worker"
SEEN, HEAP, TABLES = set(), [], {"a": [], "b": []}
SETTINGS = {"start": 0, "names": ["a"], "weights": np.ones(2)}
CENTRES = np.zeros((3, 2))
NUMBERS = itertools.count()
IDS = collections.defaultdict(lambda: len(IDS))
COUNTS = collections.defaultdict(int)
GENERATOR = np.random.default_rng(0)
WORD = re.compile(r"\w+")


class Dedup:
    made = 0

    def __init__(self):
        Dedup.made += 1
        self.seen, self.__count, self.limit = set(), 0, 5
        self.groups = collections.defaultdict(list)

    def is_new(self, x):
        if x in self.seen:
            return False
        self.seen.add(x)
        return True

    def number(self):
        self.__count += 1
        return self.__count

    def group(self, x):
        self.groups[x].append(x)

    def is_small(self, x):
        return x < self.limit

    @property
    def ticket(self):
        return self.number()

    @classmethod
    def count(cls):
        cls.made += 1


class Stricter(Dedup):
    def is_new(self, x):
        return x and super().is_new(x)

    def __contains__(self, x):
        return not self.is_new(x)


class Slotted:
    __slots__ = ("items",)

    def __init__(self, items):
        self.items = items

    def push(self, x):
        self.items.append(x)

    def __add__(self, x):
        self.push(x)


class Links(html.parser.HTMLParser):
    def __init__(self):
        super().__init__()
        self.found = []

    def handle_starttag(self, tag, attrs):
        self.found.append(tag)


class Attributes(dict):
    __getattr__ = dict.__getitem__


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass
class Model:
    names: list

    @functools.cached_property
    def index(self):
        return {name: at for at, name in enumerate(self.names)}


dedup, stricter, slotted, links = Dedup(), Stricter(), Slotted([]), Links()
model, attributes = Model(["a"]), Attributes(limit=1)
arguments = types.SimpleNamespace(limit=3, command=lambda: SEEN.clear())
HANDLERS = {"new": dedup.is_new}


@functools.cache
def stem(word):
    return word[:3]


@functools.cache
def shared_set():
    return set()


@functools.lru_cache(maxsize=10)
def numbered(word):
    HEAP.append(word)
    return len(HEAP)


def add_to(target, x):
    target.add(x)


def the_set():
    return SEEN


def collect(x, into=[]):  # noqa: B006
    (own := into).append(x)
    return own


def through_an_alias(x):
    seen = SEEN
    seen.add(x)


def through_a_loop(x):
    for _, names in TABLES.items():
        names.append(x)


def through_an_operator(x):
    row = CENTRES[x]
    row += 1


def through_an_inner_function(x):
    def add(target):
        target.add(x)

    add(SEEN)


def through_a_later_round(x):
    target = set()
    for _ in range(2):
        target.add(x)
        target = SEEN


def through_a_pattern(x):
    match x, dedup:
        case _, own:
            own.seen.add(x)


def through_a_nested_pattern(x):
    match x, [{"names": SEEN}]:
        case _, [*others]:
            match others:
                case [{"names": set() as known}]:
                    known.add(x)


def on_a_copy(x):
    names = SETTINGS["names"]
    names = list(names)
    names.append(x)
    total = SETTINGS["start"]
    total += x
    more = SETTINGS.get("start")
    more += x


def on_an_index(x):
    for index, centre in enumerate(CENTRES):
        index += x
        first = centre[0]
        first += x
        centre = centre * 2
        centre += 1


def on_its_own_objects(x):
    own = Slotted([])
    own.push(x)
    (parser := Links()).feed(x)
    return parser.found, random.Random(x).random(), collect(x, [])


@dataclasses.dataclass
class Ticket:
    number: int = dataclasses.field(default_factory=lambda: next(NUMBERS))
    known: set = dataclasses.field(default_factory=lambda: SEEN)


@dataclasses.dataclass
class Basket:
    things: list = dataclasses.field(default_factory=list)
    made = 0

    def tally(self):
        type(self).made += 1

    @classmethod
    def tally_all(cls):
        cls.made += 1

    @property
    def last(self):
        return self.things[-1]

    @last.setter
    def last(self, thing):
        HEAP.append(thing)


BASKET = Basket()


def through_a_setter(x):
    Basket().last = x


def on_its_own_instances(x):
    basket = dataclasses.replace(BASKET, things=[])
    basket.things.append(x)
    object.__setattr__(basket, "owner", type(basket).__name__)
    return Ticket(x, set()).known.add(x)


STATEFUL = [
    ("NUMBERS", lambda x: Ticket()),
    ("Ticket(x).known", lambda x: Ticket(x).known.add(x)),
    ("type(self).made", lambda x: Basket().tally()),
    ("cls.made", lambda x: Basket().tally_all()),
    ("HEAP", through_a_setter),
    ("BASKET", lambda x: object.__setattr__(BASKET, "things", x)),
    ("copy.copy(BASKET).things", lambda x: copy.copy(BASKET).things.append(x)),
    ("dataclasses.replace(BASKET).things", lambda x: dataclasses.replace(BASKET).things.pop()),
    ("self.seen", lambda x: dedup.is_new(x)),
    ("self._Dedup__count", lambda x: dedup.ticket),
    ("cls.made", lambda x: Dedup.count()),
    ("Dedup.made", lambda x: Dedup()),
    ("self.seen", lambda x: x in stricter),
    ("self.seen", lambda x: stricter.is_new(x)),
    ("self.seen", lambda x: list(filter(dedup.is_new, x))),
    ("self.seen", lambda x: HANDLERS[x](x)),
    ("self.items", lambda x: getattr(slotted, "pu" + x)(x)),
    ("self.items", lambda x: slotted.push(x)),
    ("self.items", lambda x: Slotted(HEAP).push(x)),
    ("self.found", lambda x: links.feed(x)),
    ("target", lambda x: add_to(SEEN, x)),
    ("the_set()", lambda x: the_set().add(x)),
    ("shared_set()", lambda x: shared_set().add(x)),
    ("HEAP", lambda x: numbered(x)),
    ("HEAP", lambda x: heapq.heappush(HEAP, x)),
    ("HEAP", lambda x: bisect.insort(HEAP, x)),
    ("(own := into)", collect),
    ("TABLES.get(x)", lambda x: TABLES.get(x).append(x)),
    ("CENTRES", lambda x: np.add.at(CENTRES, x, 1)),
    ("NUMBERS", lambda x: next(NUMBERS)),
    ("IDS", lambda x: IDS[x]),
    ("GENERATOR", lambda x: GENERATOR.random()),
    ("random.random", lambda x: random.random()),
    ("np.random.rand", lambda x: np.random.rand()),
    ("self.groups[x]", lambda x: dedup.group(x)),
    ("self.seen", lambda x: Dedup.is_new(*(dedup, x))),
    ("self.items", lambda x: slotted + x),
    ("own.seen", through_a_pattern),
    ("known", through_a_nested_pattern),
    ("seen", through_an_alias),
    ("names", through_a_loop),
    ("row", through_an_operator),
    ("target", through_an_inner_function),
    ("target", through_a_later_round),
]
HARMLESS = [
    lambda x: dedup.is_small(x) and isinstance(x, Dedup),
    lambda x: (stem(x), model.index[x], attributes.limit, Colour.RED.value, Colour(x).name),
    lambda x: x < arguments.limit,
    lambda x: (COUNTS[x], WORD.findall(x), np.add(CENTRES[x], 1), sorted(SEEN).pop()),
    lambda x: (print(x, file=sys.stderr), logging.getLogger().info(x), os.environ.get(x)),
    lambda x: [names + [x] for names in TABLES.values()].pop().append(x),  # noqa: RUF005
    lambda x: Model(SETTINGS["names"]).names[0],
    *(on_a_copy, on_an_index, on_its_own_objects, on_its_own_instances),
]


@pytest.mark.parametrize(("name", "function"), STATEFUL)
def test_state_is_found_and_named(name, function):
    found = inspection.inspect_job([RecordMapper(function)])
    assert re.search(r"test_purity.py, line \d+: \S+ changes `", found.reason)
    assert f"`{name}`" in found.reason and found.in_order == [function]


@pytest.mark.parametrize("function", HARMLESS)
def test_reading_is_not_taken_for_state(function):
    assert inspection.inspect_job([RecordMapper(function)]).reason is None


def test_state_is_found_without_source():
    names = {"dedup": dedup}
    exec("def keeps(x): return dedup.is_new(x)\ndef reads(x): return dedup.limit", names)
    assert "self.seen" in inspection.inspect_job([RecordMapper(names["keeps"])]).reason
    assert inspection.inspect_job([RecordMapper(names["reads"])]).reason is None


def first_sightings():
    own = Dedup()

    def mapper(x):
        if own.is_new(x % 700):
            yield x % 7, (x, own.number())

    return mapper, own


def run_in_order(job, engine, **options):
    with pytest.warns(gpmr.PerformanceWarning, match=IN_ORDER) as warned:
        result = job.run(engine, **options)
    assert len(messages(warned)) == 1
    return list(result)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_stateful_mapper_gives_the_loops_answer(device, workers, tmp_path):
    items, (mapper, own), (twin, _) = range(0, 90_000, 3), first_sightings(), first_sightings()
    expected = [pair for item in items for pair in twin(item)]
    job = gpmr.from_items(items).map(mapper)
    with gpmr.Engine([device] * workers, chunk_size="16kB", max_workers=2) as engine:
        assert run_in_order(job, engine) == expected
        greatest = run_in_order(job.reduce(gpmr.Max()), engine, checkpoint=tmp_path)
    assert greatest == sorted(dict(sorted(expected)).items()) and not own.seen
    assert "in order in one worker" in job.explain()


def test_a_stateful_reducer_sees_the_keys_in_order(cramped):
    own = Dedup()

    def reducer(key, values):
        yield key, (own.number(), sum(1 for _ in values))

    keys = [n * 7919 % 3000 for n in range(3000)] + [5] * 30_000  # one group is past the budget
    job = gpmr.from_items(keys).map(lambda n: (n, n)).reduce(reducer)
    expected = [(key, (key + 1, 30_001 if key == 5 else 1)) for key in range(3000)]
    assert run_in_order(job, cramped) == expected


def test_later_functions_see_what_earlier_ones_changed(compiled):
    own = Dedup()
    counted = gpmr.from_items([1, 2, 1]).map(lambda n: (n, own.is_new(n)))
    job = counted.reduce(lambda key, values: (key, list(values))).map(lambda p: (p, len(own.seen)))
    with pytest.raises(gpmr.RecordError), pytest.warns(gpmr.PerformanceWarning):
        job.run(compiled)  # a list is no key; the next run must start afresh
    job = counted.reduce(gpmr.Sum()).map(lambda pair: (pair, len(own.seen)))
    assert run_in_order(job, compiled) == [((1, 1), 2), ((2, 1), 2)]


def test_seeded_random_numbers_are_the_loops(compiled):
    def mapper(n):
        return n, (random.random(), draw(), np.random.randint(100))

    draw, results = random.random, []
    for run in (lambda job: run_in_order(job, compiled), lambda job: list(map(mapper, range(50)))):
        random.seed(1)
        np.random.seed(2)
        results.append(run(gpmr.from_items(range(50)).map(mapper)))
    assert results[0] == results[1]


@pytest.mark.parametrize("function", [lambda x: random.random(), lambda x: np.random.rand()])
def test_a_shared_generator_is_answered_with_a_seeded_one(function):
    advice = inspection.inspect_job([RecordMapper(function)]).advice
    assert "random.Random(seed)" in advice and "dataset.sample(" in advice


def test_state_that_cannot_be_sent_is_used_where_it_is(device):
    squares = (n * n for n in itertools.count())
    job = gpmr.from_items(range(20_000)).map(lambda n: (n, next(squares)))
    with gpmr.Engine(device, chunk_size="16kB") as engine:
        assert run_in_order(job, engine) == [(n, n * n) for n in range(20_000)]
    assert next(squares) == 20_000**2


def test_a_scan_emits_in_order(compiled):
    own = Dedup()
    job = gpmr.from_items(range(3000)).scan(gpmr.Sum(), lambda total, n: own.number())
    assert run_in_order(job, compiled) == [(n, n + 1) for n in range(3000)]


def test_state_is_not_lost_in_silence(compiled):
    own = Dedup()
    job = gpmr.from_items([1, 2]).map(lambda n: (n, own.is_new(n) and n == 2 and os._exit(1)))
    with pytest.raises(gpmr.DeviceError, match="their state with it"):
        run_in_order(job, compiled, on_error="skip")


def test_a_job_with_too_much_code_to_check_runs_in_order(compiled, monkeypatch):
    def many_calls(n):
        return n % 2, abs(abs(abs(abs(abs(abs(n)))))) + own.number()

    def total(key, values):
        return key, sum(values) + own.number()

    own = Dedup()
    monkeypatch.setattr(mutations, "_MAX_CALLS", 4)
    job = gpmr.from_items(range(4)).map(many_calls).reduce(total)
    with pytest.warns(gpmr.PerformanceWarning, match="many_calls leads to too much code"):
        assert list(job.run(compiled)) == [(0, 1 + 5 + 5), (1, 3 + 7 + 6)]


@pytest.mark.large
def test_the_check_of_a_large_package_ends():
    run_job = pytest.importorskip("mrjob.job").MRJob([]).run_job
    found = inspection.inspect_job([RecordMapper(run_job)])
    assert found.reason.startswith("run_job leads to too much code") and found.in_order == [run_job]
