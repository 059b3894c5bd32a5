"""Instances and enums as keys and values, through the table, the shuffle, reducers and writers."""

import enum
from collections import Counter
from dataclasses import dataclass, field

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpmr
from gpmr.model.data import encoding, keys


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


class Level(enum.IntEnum):
    HIGH = 2
    LOW = 0


class Unit(enum.StrEnum):
    METRE = "m"


@dataclass(frozen=True)
class Place:
    city: str
    size: Size
    floor: float | None = None


@dataclass(frozen=True, slots=True)
class Nothing:
    pass


@dataclass
class Sale:
    place: Place
    cents: int
    notes: list = field(default_factory=list)


class Total:
    def __init__(self):
        self.cents = self.count = 0

    def add(self, cents):
        self.cents += cents
        self.count += 1


SALES = [
    Sale(Place(f"c{n % 7}", list(Size)[n % 2], n % 3 / 2 or None), n, ["x"] * (n % 3))
    for n in range(3000)
]


def in_key_order(pairs):
    return sorted(pairs, key=lambda pair: keys.rank(pair[0]))


def test_the_order_and_encoding_of_keys():
    ordered = [
        *(None, Level.LOW, 1, Level.HIGH, "a", Unit.METRE, (Size.SMALL,), (Size.LARGE,), Nothing()),
        *(Place("a", Size.SMALL), Place("a", Size.SMALL, 0.5), Place("a", Size.LARGE)),
        *(Place("b", Size.SMALL), Size.SMALL, Size.LARGE),
    ]
    assert sorted(set(ordered), key=keys.rank) == ordered
    assert sorted(set(ordered), key=encoding.encode) == ordered
    assert list(map(encoding.encode, (Level.HIGH, Unit.METRE))) == [*map(encoding.encode, (2, "m"))]
    name = f"Size {__name__}".encode()
    assert encoding.encode(Size.LARGE) == b"\x08" + name + b"\0" + encoding.encode(1) + b"\0"


PLACES = st.builds(Place, st.text(), st.sampled_from(Size), st.none() | st.floats())
MEMBERS = st.sampled_from([*Size, *Level, *Unit, Nothing(), 1, "n"])


@settings(max_examples=5)
@given(st.lists(PLACES | MEMBERS, max_size=30))
def test_keys_have_one_order_and_hash_on_every_device(engine, tmp_path_factory, drawn):
    drawn = [Place("", Size.SMALL), Place("", Size.SMALL, -0.0), *Level, *Unit, *Size, *drawn]
    drawn += [Nothing(), 1, "n"]  # so that every example has the same types
    job = gpmr.from_items(drawn).map(lambda key: (key, 1))
    expected = in_key_order(Counter(map(keys.canonical, drawn)).items())
    assert repr(list(job.reduce(gpmr.Count()).run(engine, strict=True).items())) == repr(expected)
    folder = tmp_path_factory.mktemp("shards") / "out"
    shuffled = job.reduce(lambda key, ones: (key, len(list(ones))), shards=3)
    assert repr(list(shuffled.run(engine, strict=True, output=folder).items())) == repr(expected)
    shards = Counter(encoding.hash_of(key) % 3 for key, _ in expected)
    sizes = [path.read_bytes().count(b"\n") for path in sorted(folder.glob("part-*"))]
    assert sizes == [shards[n] for n in range(3)]


def merged(place, sales):
    first = sales[0]
    for sale in sales[1:]:
        first.cents += sale.cents
    yield (place.size, place), first


def totalled(pair):
    (size, _), sale = pair
    total = Total()
    total.add(sale.cents)
    total.add(len(sale.notes))
    return size, total


@pytest.mark.large
def test_instances_go_through_spills_reducers_and_next_steps(cramped):
    totals = {}
    for sale in SALES:
        first = totals.setdefault(sale.place, Sale(sale.place, 0, sale.notes))
        first.cents += sale.cents
    expected = [((place.size, place), sale) for place, sale in in_key_order(totals.items())]
    job = gpmr.from_items(SALES).map(lambda sale: (sale.place, sale)).reduce(merged)
    result = job.run(cramped, strict=True)
    assert list(result.items()) == expected
    found = job.map(totalled).run(cramped, strict=True).items()
    assert [(size, type(total), vars(total)) for size, total in found] == [
        (size, Total, vars(total)) for size, total in map(totalled, expected)
    ]


@pytest.mark.large
def test_folds_order_values_as_keys(engine):
    places = [sale.place for sale in SALES[:50]]
    job = gpmr.from_items(places).map(lambda place: (None, place))
    found = job.reduce((gpmr.Distinct(), gpmr.Top(2))).run(engine, strict=True).to_dict()
    ordered = sorted(places, key=keys.rank)
    assert found == {None: (list(dict.fromkeys(ordered)), ordered[:-3:-1])}


def test_a_fold_may_change_its_state(engine):
    def add(total, cents):
        total.add(cents)
        return total

    def merge(a, b):
        a.cents, a.count = a.cents + b.cents, a.count + b.count
        return a

    @dataclass
    class State(Total):
        cents: int = 0
        count: int = 0

    job = gpmr.from_items(range(1000)).map(lambda n: (n % 2, n))
    found = job.reduce(gpmr.Fold(State(), add, merge)).run(engine, strict=True).to_dict()
    assert found == {0: State(249500, 500), 1: State(250000, 500)}


def test_what_cannot_be_a_key(compiled):
    @dataclass(frozen=True)
    class Noted:
        n: int
        note: str = field(default="", compare=False)

    for key in (SALES[0], Total(), Noted(1)):
        with pytest.raises(TypeError, match=f"frozen dataclass of these, not {type(key).__name__}"):
            keys.canonical(key)
        with pytest.raises(gpmr.CompileError, match="in a key"):
            gpmr.from_items([key]).map(lambda key: (key, 1)).run(compiled, strict=True)


def test_instances_that_lead_back_to_themselves_are_kept_whole():
    loop = Total()
    loop.others = [loop]
    ((_, found),) = gpmr.from_items([1]).map(lambda n: (n, loop)).sort().run().items()
    assert found.others[0] is found


WRITTEN = {
    "tsv": "0\tm\tSize.SMALL\tPlace(city='a', size=<Size.LARGE: 'l'>, floor=None)\n",
    "jsonl": '{"key_0":0,"key_1":"m","key_2":"s","value":{"city":"a","size":"l","floor":null}}\n',
    "csv": '\ufeff"key_0","key_1","key_2","value"\n'
    '0,"m","s","{""city"":""a"",""size"":""l"",""floor"":null}"\n',
}


def test_writers(engine, tmp_path):
    import pyarrow.parquet as pq

    key = Level.LOW, Unit.METRE, Size.SMALL
    job = gpmr.from_items(["a"]).map(lambda city: (key, Place(city, Size.LARGE)))
    result = job.run(engine, strict=True)
    for ending in (*WRITTEN, "parquet"):
        result.write(tmp_path / f"out.{ending}")
    assert {end: (tmp_path / f"out.{end}").read_text("utf-8") for end in WRITTEN} == WRITTEN
    row = {
        "key_0": 0,
        "key_1": "m",
        "key_2": "s",
        "value": {"city": "a", "size": "l", "floor": None},
    }
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == [row]
    assert result.to_arrow().to_pylist() == [row]
    assert result.to_numpy()[1].tolist() == [Place("a", Size.LARGE)]


@pytest.mark.large
def test_a_checkpoint_keeps_the_classes(engine, tmp_path):
    job = gpmr.from_items(SALES[:50]).map(lambda sale: (sale.place, sale)).reduce(merged)
    first, again = (job.run(engine, checkpoint=tmp_path / "kept") for _ in range(2))
    assert list(again.items()) == list(first.items())


def sale_of(n):
    return Sale(Place(f"c{n % 2}", Size("sl"[n % 3 > 0])), n)


def discounted(sale):
    sale.cents -= 1
    return sale


def test_an_instance_goes_through_fused_stages_to_named_columns(engine):
    sales = gpmr.from_items(range(4)).transform(sale_of).transform(discounted)
    kept = sales.filter(lambda sale: sale.cents > 0)
    found = kept.key_by(lambda sale: sale.place).reduce(gpmr.Collect()).run(engine, strict=True)
    expected = [discounted(sale_of(n)) for n in (2, 3)]
    assert list(found.items()) == [(sale.place, [sale]) for sale in expected]
    assert kept.transform(lambda sale: sale.place).to_arrow(engine).to_pylist() == [
        {"city": "c0", "size": "l", "floor": None},
        {"city": "c1", "size": "s", "floor": None},
    ]


def test_an_instance_with_slots_comes_back_from_a_worker():
    class Box:
        __slots__ = ("content",)

        def __init__(self, content):
            self.content = content

    with gpmr.Engine("python") as engine:
        ((_, box),) = gpmr.from_items([1]).map(lambda n: (n, Box({n: object}))).run(engine)
    assert (type(box), box.content) == (Box, {1: object})
