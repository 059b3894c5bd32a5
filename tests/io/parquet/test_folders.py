"""Folders of Parquet files as other tools leave them."""

import base64
import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.parquet import encryption

import gpmr
from gpmr.driver.checkpoint import fingerprint
from tests.helpers.plain import expect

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


def cells(row):
    return None, row.v


def saved_apart(save, *columns, **options):
    """Save each column as `v` in a file of its own. Return the dataset and the files' own pairs."""
    paths = [save({"v": column}, f"{n}.parquet", **options) for n, column in enumerate(columns)]
    pairs = [(None, cell) for column in columns for cell in column.to_pylist()]
    return gpmr.read_parquet(paths), pairs


def moments(zone, unit="us", year=2024):
    return pa.array([dt.datetime(year, 7, 1)], pa.timestamp(unit, zone))


@pytest.mark.parametrize("statistics", [True, False])
def test_a_column_without_values_has_no_say_in_the_type(engine, save, statistics):
    blanks = [pa.nulls(2, "double"), pa.array([], "bool"), pa.nulls(1, pa.list_(pa.int8()))]
    for typed in (pa.array(["a"]), pa.array([2**60 + 1])):
        data, pairs = saved_apart(save, *blanks, typed, write_statistics=statistics)
        expect(data.map(cells), engine, pairs)
    data, _ = saved_apart(save, pa.array([None, []]), typed, write_statistics=statistics)
    with pytest.raises(gpmr.InputError, match=r"is list.* in .*0.parquet, but int64 in .*1.par"):
        data.map(cells).run(engine)


def test_utc_has_several_spellings(engine, save):
    data, _ = saved_apart(save, moments("UTC"), moments("Etc/UTC", "ms"), moments("+00:00"))
    expect(data.map(cells), engine, [(None, dt.datetime(2024, 7, 1, tzinfo=dt.UTC))] * 3)


@pytest.mark.parametrize(
    "columns",
    [
        (moments("UTC"), moments("+02:00"), moments("Europe/Oslo")),
        (moments(None, "ns"), moments(None, "us", 9999)),
        (pa.array([2**63], "uint64"), pa.array([-1], "int8")),
        (pa.array([2**60 + 1]), pa.array([0.5])),
        (pa.array([Decimal("0.5")]), pa.array([10**18])),
    ],
)
def test_values_that_no_one_type_holds_keep_their_own(compiled, save, columns):
    data, pairs = saved_apart(save, *columns)
    for table in (data, data.cache()):
        job = table.map(lambda row: (None, str(row.v)))
        assert f"`v`, of type {columns[0].type} or {columns[1].type}" in job.explain()
        with pytest.warns(gpmr.PerformanceWarning):
            assert list(job.run(compiled)) == [(None, str(cell)) for _, cell in pairs]


def test_the_warning_names_a_column_that_differs_in_case(compiled, save, tmp_path):
    save({"v": [1]}, "0.parquet")
    save({"V": [2]}, "1.parquet")
    with pytest.warns(gpmr.InputWarning, match=r"no column 'v'.*1.parquet has 'V'"):
        expect(gpmr.read_parquet(tmp_path).map(cells), compiled, [(None, 1), (None, None)])


def test_a_footer_may_count_no_rows(engine, save):
    path = save({"v": [1, 2, 3]}, "t.parquet", row_group_size=2)
    # In Thrift's bytes, the count comes just before the list of the two row groups.
    path.write_bytes(path.read_bytes().replace(b"\x16\x06\x19\x2c", b"\x16\x00\x19\x2c"))
    assert pq.read_metadata(path).num_rows == 0
    expect(gpmr.read_parquet(path).map(cells), engine, [(None, 1), (None, 2), (None, 3)])


class OpenKeyStore(encryption.KmsClient):
    def wrap_key(self, key, _master):
        return base64.b64encode(key)


def encrypting(column, **options):
    factory = encryption.CryptoFactory(lambda _config: OpenKeyStore())
    config = encryption.EncryptionConfiguration("footer", column_keys={"c": [column]}, **options)
    return factory.file_encryption_properties(encryption.KmsConnectionConfig(), config)


def test_only_what_is_encrypted_is_refused(compiled, save):
    table = {"k": ["a"], "v": [2]}
    path = save(table, "t.parquet", encryption_properties=encrypting("v"))
    with pytest.raises(gpmr.InputError, match=r"t.parquet is encrypted"):
        gpmr.read_parquet(path).map(cells).run(compiled)
    save(table, "t.parquet", encryption_properties=encrypting("v", plaintext_footer=True))
    with pytest.raises(gpmr.InputError, match=r"the column 'v' of .*t.parquet is encrypted"):
        gpmr.read_parquet(path).map(cells).run(compiled)
    expect(gpmr.read_parquet(path).map(lambda row: (row.k, 1)), compiled, [("a", 1)])
