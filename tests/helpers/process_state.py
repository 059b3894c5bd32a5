"""Programs whose functions read the world around them. Any Python worker must see the caller's.

Each takes an engine, a `Project` and pytest's `monkeypatch`.
"""

import calendar
import decimal
import functools
import importlib
import itertools
import logging
import os
import sys
import textwrap
import time
import warnings

import numpy as np
import pytest

import gpmr

_numbers = itertools.count()


class Project:
    """A folder of the user's modules, in a package that no other test has."""

    def __init__(self, folder, monkeypatch):
        self.name = f"project_{os.getpid()}_{next(_numbers)}"
        self.folder = folder
        monkeypatch.syspath_prepend(folder)
        self.write("__init__", "")

    def write(self, module, text):
        path = self.folder / self.name / f"{module}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).replace("PROJECT", self.name))
        importlib.invalidate_caches()

    def load(self, module, text):
        self.write(module, text)
        return importlib.import_module(f"{self.name}.{module}")


def agrees(engine, mapper, items=(1, 2)):
    found = list(gpmr.from_items(items).map(mapper).run(engine))
    assert found == [mapper(item) for item in items]


def in_cpython(function):
    return lambda item: (0, ("".expandtabs(), function(item)))


def settings_deep_in_a_package(engine, project, monkeypatch):
    config = project.load("config", "RATE = 1\nTABLE = {}\nDEBUG = True\ndef scale(x): return x")
    rules = project.load(
        "rules",
        """
        import abc, PROJECT.config
        class Rule(abc.ABC):
            _bonus = old = 0
            def apply(self, x):
                from . import config
                extra = PROJECT.config.TABLE.get(x), getattr(config, "DEBUG", None)
                return config.scale(x) * config.RATE + self._bonus, extra, hasattr(self, "old")
        """,
    )
    mapper = in_cpython(lambda x: rules.Rule().apply(x))
    agrees(engine, mapper)
    config.RATE, config.TABLE[1], rules.Rule._bonus, config.scale = 100, "one", 7, lambda x: -x
    del config.DEBUG, rules.Rule.old
    agrees(engine, mapper)
    rules.Rule.apply = lambda self, x: "patched"
    agrees(engine, mapper)


def a_large_table_behind_a_computed_import(engine, project, monkeypatch):
    tables = project.load("tables", "SQUARES = None")
    text = "def mapper(n):\n    return 0, __import__('sys').modules['PROJECT.tables'].SQUARES[n]"
    tables.SQUARES = np.arange(200_000) ** 2
    job = gpmr.from_items(range(0, 200_000, 5)).map(project.load("job", text).mapper)
    assert job.reduce(gpmr.Sum()).run(engine).to_dict() == {0: tables.SQUARES[::5].sum()}


def classes_beside_the_mapper(engine, project, monkeypatch):
    orders = project.load(
        "orders",
        """
        import dataclasses, enum, os
        print(os.getpid(), file=open(__file__ + ".imports", "a"), flush=True)
        TAX = 1
        class Status(enum.Enum):
            PAID = 1
        @dataclasses.dataclass
        class Order:
            status: Status
            def total(self):
                return TAX
        class Length:
            __slots__ = ["__unit"]
            def __init__(self):
                self.__unit = 3
            def __call__(self, x):
                return 0, (x * self.__unit, "".expandtabs())
        def mapper(order):
            return 0, (isinstance(order, Order), order.status is Status.PAID, order.total(), order)
        def reducer(key, values):
            yield key, [type(value[3]) is Order for value in values]
        """,
    )
    orders.TAX, items = 5, [orders.Order(orders.Status.PAID)] * 1500
    agrees(engine, orders.mapper, items)
    job = gpmr.from_items(items).map(orders.mapper).reduce(orders.reducer)
    assert list(job.run(engine)) == [(0, [True] * 1500)]
    agrees(engine, orders.Length())
    with open(orders.__file__ + ".imports") as file:
        assert file.read().split() == [str(os.getpid())]  # a script's top level runs only once


def methods_of_the_records(engine, project, monkeypatch):
    shop = project.load("shop", "TAX = 1\nclass Item:\n    def price(self):\n        return TAX")
    shop.TAX = 9
    agrees(engine, lambda item: (0, item.price()), [shop.Item()])


def a_module_that_is_reloaded(engine, project, monkeypatch):
    shapes = project.load("shapes", "class Old:\n    sides = 3")
    agrees(engine, in_cpython(lambda x: shapes.Old().sides))
    project.write("shapes", "class Newer:\n    sides = 4")
    importlib.reload(shapes)
    agrees(engine, in_cpython(lambda x: shapes.Newer().sides))


def a_module_that_only_workers_import(engine, project, monkeypatch):
    project.write("weights", "VALUE = 1")
    project.write("model", "from . import weights")
    text = "def mapper(x):\n    from .model import weights\n    return x, weights.VALUE"
    job = gpmr.from_items([1]).map(project.load("job", text).mapper)
    assert list(job.run(engine)) == [(1, 1)]
    project.write("weights", "VALUE = 20")
    assert list(job.run(engine)) == [(1, 20)] and f"{project.name}.model" not in sys.modules


def objects_that_cannot_be_sent(engine, project, monkeypatch):
    store = project.load(
        "store",
        """
        import sqlite3, threading
        LOCK, DATABASE, RATE = threading.Lock(), sqlite3.connect(":memory:"), 1
        LATE = None
        class Store:
            def locked(self, x):
                with LOCK:
                    return x * RATE
            def query(self, x):
                return DATABASE.execute("select ?", [x]).fetchone()
        """,
    )
    store.RATE = 4
    with pytest.warns(RuntimeWarning, match="store.DATABASE cannot be sent"):
        agrees(engine, in_cpython(lambda x: (store.Store().locked(x), store.Store().query(x))))
    store.LATE = store.DATABASE.cursor().connection.__class__(":memory:")
    with pytest.raises(gpmr.UsageError, match="LATE"), pytest.warns(RuntimeWarning):
        agrees(engine, in_cpython(lambda x: store.LATE.total_changes))


def a_memoised_loader(engine, project, monkeypatch):
    @functools.cache
    def model():
        gpmr.counter(f"loads in {os.getpid()}")
        return path.read_text()

    path = project.folder / "model.txt"
    job = gpmr.from_items(range(60_000)).map(lambda n: (model(), 1)).reduce(gpmr.Sum())
    for text in ("first", "second"):
        path.write_text(text)
        result = job.run(engine)
        assert result.to_dict() == {text: 60_000}
        assert max(result.report.counters.values(), default=1) == 1


def the_folder_and_the_environment(engine, project, monkeypatch):
    def mapper(line):
        with open("side.txt") as file:
            return line.expandtabs(), (file.read(), os.environ.get("DAY"), time.localtime(0)[3])

    try:
        for day, zone in (("mon", "AAA-3"), ("tue", "BBB-5"), (None, "UTC")):
            (folder := project.folder / str(day)).mkdir()
            monkeypatch.chdir(folder)
            monkeypatch.setenv("DAY", day) if day else monkeypatch.delenv("DAY")
            monkeypatch.setenv("TZ", zone)
            time.tzset()
            for name in ("data.txt", "side.txt"):
                (folder / name).write_text(f"{name} of {day}")
            found = list(gpmr.read_text("data.txt").map(mapper).run(engine))
            assert found == [mapper(f"data.txt of {day}")]
    finally:
        monkeypatch.undo()
        time.tzset()


def the_interpreters_settings(engine, project, monkeypatch):
    def fails(function):
        try:
            function()
        except (FloatingPointError, UserWarning, ValueError) as error:
            return type(error).__name__

    def observe(x):
        failures = (lambda: np.ones(1) / 0), (lambda: warnings.warn("w", stacklevel=1))
        texts = str(decimal.Decimal(1) / 3), str(np.ones(1) / 3), calendar.weekheader(2)
        limits = sys.getrecursionlimit(), sys.get_int_max_str_digits(), sys.argv[1:]
        return list(map(fails, failures)), texts, limits

    before = sys.getrecursionlimit(), sys.get_int_max_str_digits()
    with (
        decimal.localcontext(prec=5),
        np.errstate(divide="raise"),
        np.printoptions(precision=2),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("error", "w$")
        monkeypatch.setattr(sys, "argv", ["job.py", "--fast"])
        sys.setrecursionlimit(4321)
        sys.set_int_max_str_digits(9000)
        calendar.setfirstweekday(6)
        try:
            agrees(engine, in_cpython(observe))
        finally:
            sys.setrecursionlimit(before[0])
            sys.set_int_max_str_digits(before[1])
            calendar.setfirstweekday(0)
    with warnings.catch_warnings(action="ignore"):
        agrees(engine, in_cpython(observe))


def one_hash_throughout(engine, project, monkeypatch):
    def reducer(key, values):
        yield key == hash(values[0][0]), len(values)

    lines = [f"line {n % 100}" for n in range(30_000)]
    job = gpmr.from_items(lines).map(lambda line: (hash(line), (line, 1j))).reduce(reducer)
    assert list(job.run(engine)) == [(True, 300)] * 100
    few = gpmr.from_items(lines[:3]).map(lambda line: (hash(line), (line, 1j))).reduce(reducer)
    assert list(few.run(engine)) == [(True, 1)] * 3


def logging_reaches_the_caller(engine, project, monkeypatch):
    def mapper(x):
        log.debug("unwanted")
        log.info("record %d", x, extra={"where": os})
        try:
            return x, 1 / x
        except ZeroDivisionError:
            log.exception("no luck")

    log, handler, records = logging.getLogger(project.name), logging.Handler(), []
    handler.emit = records.append
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    assert list(gpmr.from_items([0]).map(mapper).run(engine)) == []
    texts = list(map(handler.format, records))
    assert texts[0] == "record 0" and records[0].funcName == "mapper" and len(texts) == 2
    assert texts[1].startswith("no luck\nTraceback") and "ZeroDivisionError" in texts[1]


ALL = [
    *(settings_deep_in_a_package, classes_beside_the_mapper, methods_of_the_records),
    *(a_module_that_is_reloaded, a_module_that_only_workers_import, objects_that_cannot_be_sent),
    *(a_memoised_loader, the_folder_and_the_environment, the_interpreters_settings),
    *(one_hash_throughout, logging_reaches_the_caller, a_large_table_behind_a_computed_import),
]
