"""read_csv on what other engines write: escapes, rows of nulls, sparse columns and partitions."""

import gzip
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpmr
from gpmr.io.csv import splits
from tests.helpers.csv_rows import read, rows_of, same, shrink_limits
from tests.helpers.reading import resized

pytestmark = pytest.mark.filterwarnings("error::gpmr.InputWarning")

CELLS = st.text('a,"\\\n é', max_size=6)
TABLES = st.lists(st.tuples(CELLS, CELLS, CELLS), max_size=30)
ESCAPED = {"escape": "\\", "types": str | None, "header": True, "delimiter": ",", "strip": False}


def as_spark_writes(rows):
    """Return rows as Spark writes them: a cell is quoted only if it must be, and else unescaped."""

    def spelled(cell):
        if cell.strip() and not set(cell) & set(',"\n'):
            return cell
        return '"' + cell.replace("\\", "\\\\").replace('"', '\\"') + '"'

    return "".join(",".join(map(spelled, row)) + "\n" for row in [("x", "y", "z"), *rows])


@pytest.mark.parametrize("top", ["", "k,v\n", "k,v\na,0\n"])
def test_the_error_for_an_escaped_quote_names_the_option(write, top):
    path = write(top + '"say \\"hi\\", ok",1\nb,2\n')
    with pytest.raises(gpmr.InputError, match=r"closing quote; .* escape='\\\\'"):
        read(path)
    assert read(path, escape="\\", header=bool(top))[-2:] == [('say "hi", ok', 1), ("b", 2)]


def test_an_escape_before_anything_else_is_text(engine, write):
    path = write('x,y,z\n"C:\\dir\\\n","a""b",c\\\n')
    assert rows_of(gpmr.read_csv(path, **ESCAPED), engine)[0] == [("C:\\dir\\\n", 'a"b', "c\\")]


@given(TABLES, st.integers(1, 90))
def test_escapes_at_any_split(monkeypatch, write, rows, size):
    shrink_limits(monkeypatch)
    assert read(write(as_spark_writes(rows)), size, longest_cell=12, **ESCAPED) == rows


@given(TABLES, st.integers(1, 30))
def test_escapes_stay_compiled(compiled, write, rows, times):
    rows = [(a * times, b, c) for a, b, c in rows]
    found, report = rows_of(gpmr.read_csv(write(as_spark_writes(rows)), **ESCAPED), compiled)
    assert (found, report.interpreted) == (rows, 0)


NULLS = (None, None)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("k,v\na,1\n,\n\nc,3\n,\n", {}, [("a", 1), NULLS, ("c", 3), NULLS]),
        ("k,v\n,\n\na,1\n", {"fill": True}, [NULLS, ("a", 1)]),
        ("k,v,\na,1,\n,,\n", {}, [("a", 1), NULLS]),
        (",\na,1\n", {"names": ["k", "v"]}, [NULLS, ("a", 1)]),
        (",\n,\n", {"header": False}, [NULLS, NULLS]),
        ("v\n1\n\n3\n", {}, [(1,), (None,), (3,)]),
    ],
)
def test_rows_of_nulls_are_kept_when_asked(compiled, write, text, options, expected):
    path = write(text)
    assert read(path, **options) == [row for row in expected if any(row)]
    assert read(path, keep_empty_rows=True, **options) == expected
    found, report = rows_of(gpmr.read_csv(path, keep_empty_rows=True, **options), compiled)
    assert (found, report.interpreted) == (expected, 0)


@pytest.mark.parametrize("gap", ["", "NA"])
@pytest.mark.parametrize("is_apart", [False, True])
def test_a_column_whose_values_come_late_gets_a_warning(monkeypatch, write, gap, is_apart):
    monkeypatch.setattr(splits, "HEAD_BYTES", 64)
    monkeypatch.setattr("gpmr.io.csv.schema._SAMPLE_BYTES", 32)
    early, late = "k,v\n" + f"a,{gap}\n" * 30, "b,9\n"
    paths = (
        [write(early, "1.csv"), write("k,v\n" + late, "2.csv")] if is_apart else write(early + late)
    )
    with pytest.warns(gpmr.InputWarning, match=r"column v has no values .*types=\{'v': str\}"):
        assert read(paths, header=True)[-1] == ("b", "9")
    assert read(paths, header=True, types={"v": int}, missing=gap)[-1] == ("b", 9)


def test_a_column_that_is_empty_throughout_gets_none(write):
    assert read(write("k,n,v\na,1,\n")) == [("a", 1, None)]


@pytest.fixture
def sales(write, tmp_path):
    write('item,n\n"a\nb",1\nc,2\n', "t/day=2024-03-09/shop=7/0.csv")
    write(gzip.compress(b"n;item\n3;d\n"), "t/day=2024-03-10/shop=K%C3%B6ln/0.csv.gz")
    write("item,n\ne,4\n", "t/day=__HIVE_DEFAULT_PARTITION__/shop=007/0.csv")
    return tmp_path / "t"


SALES = [
    ("a\nb", 1, date(2024, 3, 9), "7"),
    ("c", 2, date(2024, 3, 9), "7"),
    ("d", 3, date(2024, 3, 10), "Köln"),
    ("e", 4, None, "007"),
]


def test_folders_give_columns_only_when_asked(sales):
    assert read(sales) == [row[:2] for row in SALES]
    same(read(sales, partitions={"day": date}), SALES)
    assert read(sales, partitions=True)[0] == ("a\nb", 1, "2024-03-09", "7")
    assert read(sales / "day=2024-03-09", partitions=True)[0][3] == 7


def test_partition_columns_compile(engine, device, sales):
    dataset = gpmr.read_csv(sales, partitions={"day": date})
    for source in (dataset, dataset.cache()):
        found, report = rows_of(source, engine)
        assert (found, report.interpreted) == (SALES, 4 * (device == "python"))
        job = source.map(lambda row: (row.shop, 1)).reduce(gpmr.Sum())
        assert job.run(engine, strict=True).to_dict() == {"007": 1, "7": 2, "Köln": 1}
    dataset = gpmr.read_csv(sales / "day=2024-03-09", partitions=True)
    job = dataset.map_chunks(lambda chunk: (None, chunk["shop"])).reduce(gpmr.Sum())
    assert job.run(engine).to_dict() == {None: 14}


def test_partition_columns_at_any_split(compiled, monkeypatch, sales):
    shrink_limits(monkeypatch)
    more = [(f"p\n{'q' * (n % 3)}", n) for n in range(20)]
    with (sales / "day=2024-03-09/shop=7/0.csv").open("a") as file:
        file.writelines(f'"{item}",{n}\n' for item, n in more)
    expected = [*SALES[:2], *(row + SALES[0][2:] for row in more), *SALES[2:]]
    for _ in resized(compiled, range(7, 30)):
        dataset = gpmr.read_csv(sales, partitions={"day": date}, longest_cell=4)
        assert rows_of(dataset, compiled)[0] == expected


def test_a_file_outranks_its_folder_and_may_lack_one(write, tmp_path):
    write("n,k\n1,own\n", "t/k=a/year=2024/0.csv"), write("n,k\n2,own\n", "t/old.csv")
    with pytest.warns(gpmr.InputWarning, match=r"1 of 2 files, such as .*old.csv, .* year=VALUE"):
        assert read(tmp_path / "t", partitions=True) == [(1, "own", 2024), (2, "own", None)]


def test_a_partition_that_appears_later_is_refused(compiled, sales, write):
    dataset = gpmr.read_csv(sales, partitions={"day": date})
    assert rows_of(dataset, compiled)[0] == SALES
    write("item,n\nf,5\n", "t/day=soon/shop=8/0.csv")
    with pytest.raises(gpmr.InputError, match="was not there at first"):
        rows_of(dataset, compiled)
