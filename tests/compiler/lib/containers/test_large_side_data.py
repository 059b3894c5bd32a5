"""Side data with memory of its own: large dicts, sets and arrays, look-ups and CuPy's arrays."""

import datetime
import pickle
from collections import Counter, OrderedDict
from functools import partial

import numpy as np
import pytest

import gpmr
from gpmr import apps
from gpmr.compiler.lib.collections import captured_dicts, native_rows
from gpmr.model.data import blocks

DAY = datetime.date(2020, 1, 1)
TABLES = {
    "ints": {n * 7 - 900: n for n in range(3000)},
    "texts": {f"ü{n}" * (n % 5): f"v{n}" if n % 3 else None for n in range(3000)},
    "tuples": {(n % 50, str(n), n / 4): (n, (b"x" * (n % 20), True)) for n in range(3000)},
    "mixed keys": {**dict.fromkeys(range(2000), 0.5), None: 1.5, "a": 2.5, 2.5: 3.5},
    "dates": {DAY + datetime.timedelta(n): [n, n] for n in range(3000)},
}


@pytest.fixture
def all_are_large(monkeypatch):
    monkeypatch.setattr(captured_dicts, "_MIN_NATIVE_ENTRIES", 100)


def found(table, key):
    return None, (key in table, table.get(key), len(table))


def sought_in(table):
    keys = list(table)
    return keys[::7] + keys[-3:], dict(list(table.items())[::2] + list(table.items())[-3:])


def as_lookup(engine, table):
    return gpmr.from_items(table.items()).map(lambda pair: pair).run(engine).lookup()


def check(engine, function, records):
    result = gpmr.from_items(records).map(function).run(engine, strict=True)
    assert list(result) == list(map(function, records))
    return result.report


@pytest.mark.parametrize("name", TABLES)
def test_a_large_dict_is_hashed_on_the_device(compiled, all_are_large, name):
    keys, table = sought_in(TABLES[name])
    assert check(compiled, partial(found, table), keys).interpreted == 0


@pytest.mark.parametrize("name", TABLES)
def test_a_lookup_is_the_dict_of_its_result(engine, name):
    keys, table = sought_in(TABLES[name])
    lookup = as_lookup(engine, table)
    result = gpmr.from_items(keys).map(partial(found, lookup)).run(engine, strict=True)
    assert lookup._dict is None or result.report.devices == ("python",)
    assert list(result) == [found(table, key) for key in keys]
    assert list(lookup.items()) == list(table.items())
    assert pickle.loads(pickle.dumps(lookup)) == table


def test_a_large_table_keeps_its_class_and_order(compiled, all_are_large):
    counts, members = Counter({n: n for n in range(500)}), frozenset(map(str, range(500)))
    ordered = OrderedDict((n, -n) for n in range(500))
    ordered.move_to_end(0)

    def read(n):
        return None, (counts[n], str(n) in members, next(iter(ordered.items())), float(n) in counts)

    assert check(compiled, read, [0, 7, 499, 500]).interpreted == 0


def test_a_change_to_a_large_dict_reaches_the_next_run(compiled, all_are_large):
    table = dict.fromkeys(range(500), 1)
    check(compiled, partial(found, table), [3, 600])
    table[3], table[600] = 2, "late"
    check(compiled, partial(found, table), [3, 600])


def test_a_lookup_of_a_fold_raises_key_errors_and_keeps_its_order(engine):
    lookup = apps.count(gpmr.from_items([5, 3, 5])).run(engine).lookup()

    def read(n):
        try:
            return None, (lookup[n], list(lookup.items()))
        except KeyError:
            return None, -1

    report = check(engine, read, [3, 4, 5])
    assert report.interpreted == 0 or report.devices == ("python",)
    with pytest.raises(gpmr.RecordError, match="KeyError"):
        gpmr.from_items([4]).transform(lambda n: lookup[n]).collect(engine)
    with pytest.raises(TypeError):
        lookup[4] = 1


def test_a_lookup_may_be_empty_or_have_spilled(cramped):
    for size in 0, 30_000:
        table = {f"key {n}": n for n in range(size)}
        function = partial(found, as_lookup(cramped, table))
        keys = ["key 5", "key", "key 29999"]
        assert list(gpmr.from_items(keys).map(function).run(cramped)) == [
            found(table, key) for key in keys
        ]


@pytest.mark.parametrize("keys", [[1, 2, 1], ["a", "b", "a"], [1, 1.0], [DAY, DAY]], ids=str)
def test_a_lookup_refuses_a_key_that_repeats(engine, keys):
    with pytest.raises(gpmr.UsageError, match="repeats"):
        gpmr.from_items(keys).map(lambda key: (key, 1)).run(engine).lookup()


def test_a_checkpoint_knows_a_lookup_by_its_pairs(compiled, tmp_path):
    def run(table):
        job = gpmr.from_items([1, 2]).map(partial(found, as_lookup(compiled, table)))
        return job.run(compiled, checkpoint=tmp_path)

    assert list(run({1: "a"})) == list(again := run({1: "a"})) and again.report.resumed
    with pytest.raises(gpmr.UsageError, match="another job"):
        run({1: "b"})


@pytest.mark.parametrize(
    "late", [None, 2.5, True, "long" * 10**5, b"b", (1, ("a", None)), (1,)], ids=type
)
def test_native_rows_are_widened_by_a_late_object(late):
    objects = [*range(2000), *map(str, range(2000)), late, (3, (4, 5))]
    assert repr(native_rows.column_of(objects).to_list()) == repr(objects)
    assert native_rows.column_of(objects).types == blocks.of_values(objects).types


@pytest.mark.parametrize("late", [2**63, "\ud800", DAY, [1], np.int64(1)], ids=ascii)
def test_native_rows_leave_other_types_to_python(late):
    assert native_rows.column_of([*range(2000), *map(str, range(2000)), late]) is None


def row_sum(table, n):
    return n, float(table[n].sum()) + len(table)


def test_a_large_array_may_have_any_strides_and_byte_order(compiled):
    table = np.arange(2**19, dtype=">f8").reshape(-1, 8)[::-1, ::2]
    assert check(compiled, partial(row_sum, table), [0, 9, 2**16 - 1]).interpreted == 0


def test_cpython_yields_the_items_of_a_cupy_array_as_numbers(gpu):
    import cupy

    def mapper(shares, text):
        yield shares[int(text)], (shares[0], 1)  # other digits are handed back

    job = gpmr.from_items(["1", "١", "2"]).map(partial(mapper, cupy.arange(1.0, 4.0)))
    result = job.reduce(gpmr.Sum()).run(gpu)
    assert repr(list(result)) == "[(2.0, (2.0, 2)), (3.0, (1.0, 1))]"
    assert result.report.interpreted == 1


def test_a_cupy_array_is_read_where_it_lies(gpu):
    import cupy

    whole = cupy.arange(40.0).reshape(-1, 4)
    for table in whole, whole[1:, 1:], whole.astype("f4").reshape(-1)[1:].reshape(-1, 3):
        expected = [row_sum(table.get(), n) for n in (0, 5)]
        for device in "cpu", "python":
            with gpmr.Engine(device) as engine:
                assert (
                    list(gpmr.from_items([0, 5]).map(partial(row_sum, table)).run(engine))
                    == expected
                )
        result = gpmr.from_items([0, 5]).map(partial(row_sum, table)).run(gpu, strict=True)
        assert (list(result), result.report.interpreted) == (expected, 0)
