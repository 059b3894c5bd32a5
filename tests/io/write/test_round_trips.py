"""Every format that gpmr writes has a reader that gives the rows back, from a file or shards."""

import itertools
import os
from datetime import UTC, date, datetime

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import gpmr
from gpmr.cli import printing
from tests.helpers.csv_rows import read, rows_of, same

pytestmark = pytest.mark.filterwarnings("error::gpmr.InputWarning")

PIECES = [*"ax\\\t\n\r\"'=+-@(#,; é\0\ufeff", "\\N", "NA", "1", "1,5", "sep=", "Total", "true"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
MOMENTS = st.datetimes().map(lambda moment: moment.replace(fold=0))
VALUES = {
    int: st.integers(),
    float: st.floats() | st.just(1.234),
    bool: st.booleans(),
    date: st.dates(),
    datetime: MOMENTS,
    "aware": MOMENTS.map(lambda moment: moment.replace(tzinfo=UTC)),
}
NAMES = ["a", "b", "n"]
TYPES = {"a": str | None, "b": str | None, "n": int | None}
OPTIONS = {"csv": {}, "tsv": {"dialect": "gpmr-tsv", "names": NAMES}}
READERS = {
    "csv": lambda path: gpmr.read_csv(path, types=TYPES),
    "tsv": lambda path: gpmr.read_csv(path, types=TYPES, **OPTIONS["tsv"]),
    "jsonl": gpmr.read_jsonl,
    "parquet": gpmr.read_parquet,
}


@pytest.fixture
def new_path(tmp_path):
    paths = (tmp_path / str(number) for number in itertools.count())
    return paths.__next__


def written(path, rows, names=None):
    """Write rows as a command does, in the format of the path's ending."""
    printing.show(names or NAMES[: len(rows[0])], rows, str(path), overwrite=True)
    return path


def tables(*columns):
    return st.lists(st.tuples(*(cells | st.none() for cells in columns)), min_size=1, max_size=9)


@pytest.mark.parametrize("ending", ["csv", "tsv"])
@given(st.one_of(*(tables(TEXTS, TEXTS, values) for values in VALUES.values())))
@example([("ann", "oslo", 1), ("1,5", "", 2)])
@example([("1,5", "a", 1.234)])
@example([("a", "b", float("nan"))])
def test_cells_come_back_with_their_types(tmp_path, ending, rows):
    path, texts = written(tmp_path / f"out.{ending}", rows), {"a": str, "b": str}
    same(read(path, types=texts, **OPTIONS[ending]), rows)


@given(tables(TEXTS, TEXTS, VALUES[float]))
@example([("1,5", "007", 1.234)])
def test_csv_needs_no_options(tmp_path, rows):
    rows = [*rows, ("a", "b", 0.5)]
    same(read(written(tmp_path / "out.csv", rows)), rows)


def test_no_row_of_csv_passes_for_its_header(tmp_path):
    rows = [("",), ("a",), ("2",), ("1",)]
    assert read(written(tmp_path / "out.csv", rows), types=str) == rows


@given(tables(TEXTS))
@example([("",), ("\ufeff",), (None,), ("",)])
def test_tsv_of_one_column(compiled, tmp_path, rows):
    path, options = written(tmp_path / "out", rows), {"dialect": "gpmr-tsv", "types": str | None}
    assert read(path, **options) == rows_of(gpmr.read_csv(path, **options), compiled)[0] == rows


def by_name(row):
    return None, (row["a"], row["b"], row["n"])


@pytest.mark.parametrize("format", ["tsv", "tsv.gz", "csv", "csv.zst", "jsonl", "parquet"])
@given(tables(TEXTS, TEXTS, st.integers(-(2**63), 2**63 - 1)))
def test_files_and_shards(compiled, new_path, format, rows):
    rows = [("ann", "oslo", 1), *rows, (None, None, None)]
    pairs = gpmr.from_items([(row[0], row[1:]) for row in rows]).map(lambda pair: pair)
    job = pairs.reduce(each, partition=gpmr.ranges(["", "b", "c"]))
    result = job.run(compiled, output=(shards := new_path()), format=format, names=NAMES)
    result.write(file := new_path(), format=format, names=NAMES)
    for path in (file, shards):
        found = READERS[format.partition(".")[0]](path).map(by_name).run(compiled)
        assert sorted((row for _, row in found), key=repr) == sorted(rows, key=repr)


def each(key, values):
    for value in values:
        yield key, value


def test_text_and_binary(compiled, new_path):
    lines, numbers = ["", "a\tb\\", '"=1', "é"], [(n, n / 2) for n in range(-3, 4)]
    for format, pairs, reader, expected in [
        ("text", [(line, None) for line in lines], gpmr.read_text, sorted(lines)),
        ("binary", numbers, lambda path: gpmr.read_binary(path, "<i8,<f8"), numbers),
    ]:
        job = gpmr.from_items(pairs).map(lambda pair: pair).reduce(each, shards=3)
        job.run(compiled, output=(shards := new_path()), format=format)
        job.run(compiled).write(file := new_path(), format=format)
        for path in (file, shards):
            found = reader(path).map(lambda record: (record, None)).run(compiled)
            assert sorted(record for record, _ in found) == expected


def test_the_usual_escapes_of_tsv_stay_compiled(compiled, tmp_path):
    rows = [("a\tb", "\\N", 1), ('"c', " \\\r\n", None), (None, "", 3), (None, None, None)]
    found, report = rows_of(READERS["tsv"](written(tmp_path / "out", rows)), compiled)
    assert (found, report.interpreted) == (rows, 0)


def test_tsv_gives_other_cells_as_text(tmp_path):
    cells = [b"\xff\\xff", "\ud800", ["a\tb"], np.eye(2), np.arange(2000) / 3]
    path = written(tmp_path / "out", [(cell,) for cell in cells])
    dataset = gpmr.read_csv(path, dialect="gpmr-tsv")
    with gpmr.Engine("python", max_workers=1) as engine:
        *found, long = [cell for (cell,) in rows_of(dataset, engine)[0]]
        with pytest.raises(gpmr.InputError, match=r"line 1: .* Arrow cannot hold the text"):
            dataset.map_chunks(lambda chunk: (chunk["column1"], 1)).run(engine)
    assert found == [os.fsdecode(cells[0]), "\ud800", str(cells[2]), str(cells[3])]
    assert list(map(float, long.strip("[]").split())) == cells[-1].tolist()


@pytest.mark.parametrize(
    ("name", "rows", "options"),
    [
        ("out.txt", [("ann", "oslo"), ("bob", "lima")], {}),
        ("part-00000-of-00001", [("ann",), ("bob",)], {}),
        ("out.tsv", [("a", 1), ("b", 2)], {}),
        ("out.tsv", [("a\tb", 1), ("c\\", 2)], {"header": False}),
        ("out.tsv", [('"a', 1), ('b"', 2)], {"header": False}),
        ("out.tsv", [("a", "x"), ("b", None)], {"names": ["k", "v"], "delimiter": "\t"}),
    ],
)
def test_tsv_without_its_dialect_gets_a_warning(tmp_path, name, rows, options):
    path = written(tmp_path / name, rows)
    with pytest.warns(gpmr.InputWarning, match="dialect='gpmr-tsv' reads them exactly"):
        read(path, **options)
    assert read(path, dialect="gpmr-tsv", **options) == rows


def test_other_tab_separated_text_gets_none(write):
    assert read(write("k\tv\na\\tb\t1\n")) == [("a\\tb", 1)]
    assert read(write("k\tv\na\tb\n"), header=True) == [("a", "b")]
    assert read(write('"a"\t1\n'), header=False, dialect="csv") == [("a", 1)]
