"""Folders of Parquet files as other tools leave them."""

import datetime as dt

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from plain import expect

import gpmr
from gpmr.driver import fingerprint

pytestmark = pytest.mark.filterwarnings("error::gpmr.InputWarning")


@pytest.fixture
def save(write):
    def save_table(columns, name, **options):
        pq.write_table(pa.table(columns), path := write(b"", name), **options)
        return path

    return save_table


def whole_row(row):
    return None, row[:]


def names_in(dataset):
    return dataset._source.field_names()


def test_partitions_have_the_declared_types(engine, save, tmp_path):
    types = {"day": dt.date, "at": dt.datetime, "lr": float, "on": bool, "zip": str, "month": int}
    save({"n": [1]}, "day=2024-03-09/at=2024-03-09 10%3A30/lr=1e-3/on=true/zip=7/month=03/k=1/p")
    null = "=__HIVE_DEFAULT_PARTITION__/"
    save({"n": [2]}, null.join([*types, "k=2/p"]))
    first = 1, dt.date(2024, 3, 9), dt.datetime(2024, 3, 9, 10, 30), 0.001, True, "7", 3, 1
    data = gpmr.read_parquet(tmp_path, partitions=types)
    expect(data.map(whole_row), engine, [(None, first), (None, (2, *[None] * 6, 2))])
    # Without the bool, a device decodes the pages itself.
    job = data.map(lambda row: (row.n, (row.day, row.at, row.lr, row.month)))
    expect(job, engine, [(1, (*first[1:4], 3)), (2, (None,) * 4)])


def test_partitions_can_be_turned_off(save):
    path = save({"n": [1]}, "lr=0.1/t.parquet")
    assert names_in(gpmr.read_parquet(path)) == ("n", "lr")
    assert names_in(gpmr.read_parquet(path, partitions=False)) == ("n",)
    sources = [gpmr.read_parquet(path, partitions=p)._source for p in (True, False, {"lr": float})]
    assert len({fingerprint.of(s.projected(frozenset()).identity()) for s in sources}) == 3


def test_partitions_that_cannot_be_are_refused(save):
    path = save({"n": [1], "k": ["1"]}, "k=1/day=soon/t.parquet")
    for partitions in (None, "day", ["day"], {"day": "date"}, {0: int}, {"day": list}):
        with pytest.raises(gpmr.UsageError, match="partition"):
            gpmr.read_parquet(path, partitions=partitions)
    cases = {
        "day=soon holds no date": {"day": dt.date},
        "names 'dya', but .* give 'k', 'day'": {"dya": str},
        "'k' is int, but .*t.parquet has a column of that name": {"k": int},
    }
    for message, partitions in cases.items():
        with pytest.raises(gpmr.InputError, match=message):
            gpmr.read_parquet(path, partitions=partitions).map(whole_row).run()
