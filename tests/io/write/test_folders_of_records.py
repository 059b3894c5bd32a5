"""`write_parquet`, `write_jsonl`, `write_csv` and `write_text`, read back by four libraries."""

import csv
import datetime as dt
import gzip
import json
import resource
import threading
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import gpmr
from gpmr.results.folders import growing
from gpmr.results.text import lines

FORMATS = ["parquet", "jsonl", "csv"]
START = dt.datetime(2024, 2, 27)


@dataclass
class Hit:
    n: int
    day: dt.date
    at: dt.datetime
    path: str
    share: float | None


def hit(n):
    at = START + dt.timedelta(hours=n * 7 % 100, seconds=n)
    path = "-" if n % 5 == 0 else f'/a,"{n}"\né'
    return Hit(n, at.date(), at, path, None if n % 3 == 0 else n / 7)


HITS = [vars(hit(n)) for n in range(3000)]


def hits(count=len(HITS)):  # noqa: B008
    return gpmr.from_items(range(count)).transform(hit)


@pytest.fixture(autouse=True)
def on_the_device(monkeypatch):
    monkeypatch.setattr(lines, "MIN_KERNEL_BYTES", 1000)


def files_in(folder):
    return sorted(path for path in Path(folder).rglob("part-*"))


def read_by_gpmr(format, folder, engine):
    records = getattr(gpmr, f"read_{format}")(folder).collect(engine)
    return [record if format == "jsonl" else record._asdict() for record in records]


def as_in_json(records):
    return json.loads(json.dumps(records, default=lambda moment: moment.isoformat()))


def by_number(records):
    return sorted(records, key=lambda record: record["n"])


@pytest.mark.parametrize("format", FORMATS)
def test_every_reader_gets_the_records_in_order(engine, tmp_path, format):
    folder = tmp_path / "new" / "hits"
    report = getattr(hits(), f"write_{format}")(folder, engine, file_size="60kB", strict=True)
    assert (report.pairs, (folder / "_SUCCESS").exists()) == (len(HITS), True)
    files = list(map(str, files_in(folder)))
    assert len(files) > 1
    exact = as_in_json(HITS) if format == "jsonl" else HITS
    assert read_by_gpmr(format, folder, engine) == exact
    assert duckdb.sql(f"FROM '{folder}/*.{format}'").to_arrow_table().to_pylist() == HITS
    found = ds.dataset(folder, format=format.removesuffix("l")).to_table().drop_columns("day")
    assert found.to_pylist() == [{k: v for k, v in one.items() if k != "day"} for one in HITS]
    pl = pytest.importorskip("polars")
    scan = {"parquet": pl.scan_parquet, "jsonl": pl.scan_ndjson, "csv": pl.scan_csv}[format]
    options = {"try_parse_dates": True} if format == "csv" else {}
    assert scan(files, **options).collect().to_dicts() == exact


@pytest.mark.parametrize("format", FORMATS)
def test_partitions_keep_their_types_and_their_records_order(engine, tmp_path, format):
    getattr(hits(), f"write_{format}")(tmp_path, engine, partition_by=["day"], file_size="20kB")
    days = sorted({str(one["day"]) for one in HITS})
    assert sorted({file.parent.name for file in files_in(tmp_path)}) == [f"day={d}" for d in days]
    expected = sorted(HITS, key=lambda one: one["day"])
    found = read_by_gpmr(format, tmp_path, engine)
    assert found == (as_in_json(expected) if format == "jsonl" else expected)
    assert list(found[0]) == list(HITS[0])
    table = duckdb.sql(f"FROM '{tmp_path}/*/*.{format}'").to_arrow_table()
    assert by_number(table.to_pylist()) == HITS


def test_a_partition_of_aware_datetimes_comes_back_as_one(tmp_path):
    at = START.replace(tzinfo=dt.timezone(dt.timedelta(hours=2)))
    gpmr.from_items([{"at": at, "n": 1}]).write_parquet(tmp_path, partition_by="at")
    assert gpmr.read_parquet(tmp_path).collect() == [(at, 1)]


@pytest.mark.parametrize("days", [[3, 1, 2], [1, 2, 1]])
def test_long_runs_of_one_partition(compiled, tmp_path, days):
    records = [{"day": day, "n": 9000 * at + n} for at, day in enumerate(days) for n in range(9000)]
    gpmr.from_items(records).write_parquet(tmp_path, compiled, partition_by="day")
    assert read_by_gpmr("parquet", tmp_path, compiled) == sorted(records, key=lambda r: r["day"])


@pytest.mark.parametrize(
    ("format", "compression", "ending"),
    [
        ("csv", "gzip", ".csv.gz"),
        ("csv", "xz", ".csv.xz"),
        ("jsonl", "zstd", ".jsonl.zst"),
        ("jsonl", "bz2", ".jsonl.bz2"),
        ("parquet", "zstd", ".parquet"),
        ("parquet", None, ".parquet"),
    ],
)
def test_compression(compiled, tmp_path, format, compression, ending):
    getattr(hits(), f"write_{format}")(tmp_path, compiled, compression=compression)
    assert all(file.name.endswith(ending) for file in files_in(tmp_path))
    expected = as_in_json(HITS) if format == "jsonl" else HITS
    assert read_by_gpmr(format, tmp_path, compiled) == expected


@pytest.mark.parametrize(
    ("format", "compression"), [("parquet", "snappy"), ("csv", None), ("csv", "zstd")]
)
def test_files_get_the_columns_that_later_records_bring(
    engine, write, tmp_path, format, compression
):
    records = [{"n": n, "note": 'a,\n"b"'} for n in range(4000)]
    records[1500] = {"late": True, "n": 1500}
    records[3500] = {"n": 0.5, "later": "x", "note": None}
    source = gpmr.read_jsonl(write("".join(json.dumps(one) + "\n" for one in records)))
    getattr(source, f"write_{format}")(
        folder := tmp_path / "out", engine, compression=compression, file_size="40kB"
    )
    whole = [{name: one.get(name) for name in ("n", "note", "late", "later")} for one in records]
    assert (found := read_by_gpmr(format, folder, engine)) == whole
    assert list(found[0]) == list(whole[0])
    assert (
        duckdb.sql(f"FROM read_{format}('{folder}/part-*')").to_arrow_table().to_pylist() == whole
    )


def test_json_lines_come_back_as_they_were(engine, write, tmp_path):
    records = [{"a": [1, {"b": None}], "é": 1e100}, [1, "x"], "text", 5, None, {}] * 50
    source = gpmr.read_jsonl(write("".join(json.dumps(one) + "\n" for one in records)))
    source.write_jsonl(tmp_path / "out", engine)
    assert repr(gpmr.read_jsonl(tmp_path / "out").collect(engine)) == repr(records)


def test_a_table_that_is_only_filtered_keeps_its_schema(engine, tmp_path):
    columns = {
        pa.field("n", pa.int32(), nullable=False): [1, 2, 3],
        pa.field("f", pa.float32()): [0.5, None, 0.1],
        pa.field("price", pa.decimal128(12, 2)): [Decimal("1.50"), None, Decimal("-2.00")],
        pa.field("at", pa.timestamp("ms", "Europe/Oslo")): [START, None, START],
        pa.field("tags", pa.list_(pa.field("element", pa.int16()))): [[1], [], None],
        pa.field("who", pa.struct({"id": pa.uint8()})): [{"id": 1}, None, {"id": None}],
    }
    pq.write_table(
        pa.table(list(columns.values()), schema=pa.schema(list(columns))), path := tmp_path / "t"
    )
    gpmr.read_parquet(path).filter(lambda row: row.n != 2).write_parquet(tmp_path / "out", engine)
    assert pq.read_table(tmp_path / "out") == pq.read_table(path).take([0, 2])


def test_pairs_after_a_reduce_take_names(engine, tmp_path):
    sums = gpmr.from_items([(n % 3, n) for n in range(10)]).map(lambda pair: pair)
    sums = sums.reduce((gpmr.Count(), gpmr.Sum()))
    rows = [{"k": 0, "n": 4, "sum": 18}, {"k": 1, "n": 3, "sum": 12}, {"k": 2, "n": 3, "sum": 15}]
    for format in FORMATS:
        write = getattr(sums, f"write_{format}")
        write(tmp_path / format, engine, names=["k", "n", "sum"], partition_by="k")
        assert read_by_gpmr(format, tmp_path / format, engine) == rows
        with pytest.raises(gpmr.UsageError, match="3 different names, for key, value_0, value_1"):
            write(tmp_path / "few", engine, names=["k"])
    sums.run(engine).write_text(tmp_path / "text", engine)
    assert gpmr.read_text(tmp_path / "text").collect(engine) == ["0\t4\t18", "1\t3\t12", "2\t3\t15"]


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
class TestOnOneDevice:
    def test_text_of_several_lines_needs_a_delimiter(self, engine, tmp_path):
        reads = gpmr.from_items(["@r1\nACGT\n+\n!!!!", "@r2\nTT\n+\n=="] * 100)
        with pytest.raises(gpmr.OutputError, match=r"column value: .* line break"):
            reads.write_text(tmp_path / "out", engine)
        assert not (tmp_path / "out").exists()
        reads.write_text(tmp_path / "out", engine, delimiter="\n")
        assert gpmr.read_text(tmp_path / "out", lines=4).collect(engine) == reads.collect(engine)

    @pytest.mark.parametrize("escapes", [True, False])
    def test_only_what_a_spreadsheet_would_run_is_guarded(self, engine, tmp_path, escapes):
        plain, guarded = ["-", "-5", "@ann", "+47 22", "=", "'a", "007"], ["=A1", "+f(1)", "'=1"]
        texts = (plain + guarded) * 20
        gpmr.from_items(texts).write_csv(tmp_path, engine, escape_formulas=escapes)
        assert [row.value for row in gpmr.read_csv(tmp_path).collect(engine)] == texts
        found = []
        for path in files_in(tmp_path):  # several workers cut the files wherever their tasks end
            with open(path, encoding="utf-8-sig") as file:
                header, *cells = (cell for (cell,) in csv.reader(file))
            assert header == "value"
            found += cells
        assert found == [*plain, *("'" * escapes + text for text in guarded)] * 20

    @pytest.mark.parametrize("format", [*FORMATS, "text"])
    def test_no_records_make_a_folder_that_has_the_columns(self, engine, tmp_path, format):
        getattr(hits(5).filter(lambda one: one.n > 9), f"write_{format}")(tmp_path, engine)
        assert getattr(gpmr, f"read_{format}")(tmp_path).count(engine) == 0
        if format in ("parquet", "csv"):
            assert duckdb.sql(f"FROM '{tmp_path}/*.{format}'").columns == list(HITS[0])
            getattr(hits(5), f"write_{format}")(tmp_path, engine, mode="append")
            assert read_by_gpmr(format, tmp_path, engine) == HITS[:5]

    @pytest.mark.parametrize("format", ["parquet", "csv"])
    def test_appended_records_take_the_folder_s_columns(self, engine, tmp_path, format):
        def write(record, mode):
            getattr(gpmr.from_items([record] * 2), f"write_{format}")(tmp_path, engine, mode=mode)

        write({"a": 1, "b": "x", "c": 0.5}, "new")
        write({"c": 1.5, "a": 2}, "append")
        with pytest.raises(gpmr.OutputError, match="beside the files that the folder has"):
            write({"a": 3, "d": "new"}, "append")
        expected = [{"a": 1, "b": "x", "c": 0.5}] * 2 + [{"a": 2, "b": None, "c": 1.5}] * 2
        assert read_by_gpmr(format, tmp_path, engine) == expected

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"partition_by": "dya"}, "names 'dya', which no record has; they have 'n', 'day'"),
            ({"partition_by": [1]}, "partition_by must be different strings"),
            ({"partition_by": "x", "names": "abcde"}, "names 'x', which no record has"),
            ({"compression": "snappy"}, "compression is one of None, 'gzip'"),
            ({"file_size": "large"}, "file_size must be a number of bytes"),
            ({"mode": "w"}, "mode is one of"),
        ],
    )
    def test_a_bad_argument_writes_nothing(self, engine, tmp_path, options, message):
        with pytest.raises(gpmr.UsageError, match=message):
            hits(5).write_csv(tmp_path / "out", engine, **options)
        assert not list(tmp_path.iterdir())

    def test_a_partition_that_no_json_object_has_is_an_error(self, engine, write, tmp_path):
        source = gpmr.read_jsonl(write('{"a": 1, "b": 2}\n{"a": 1}\n'))
        with pytest.raises(gpmr.UsageError, match="names 'c', which no record has"):
            source.write_jsonl(tmp_path / "out", engine, partition_by="c")
        source.write_jsonl(tmp_path / "out", engine, partition_by="b")
        folders = [file.parent.name for file in files_in(tmp_path / "out")]
        assert folders == ["b=2", "b=__HIVE_DEFAULT_PARTITION__"]

    def test_overwrite_refuses_the_job_s_own_input(self, engine, tmp_path):
        hits(5).write_csv(tmp_path, engine)
        for source in (gpmr.read_csv(tmp_path), gpmr.read_csv(tmp_path).cache()):
            with pytest.raises(gpmr.OutputError, match="input"):
                source.write_csv(tmp_path, engine, mode="overwrite")
        assert read_by_gpmr("csv", tmp_path, engine) == HITS[:5]

    def test_a_resumed_job_appends_once(self, engine, tmp_path):
        options = {"mode": "append", "checkpoint": tmp_path / "saved"}
        reports = [hits().write_csv(tmp_path / "out", engine, **options) for _ in range(2)]
        assert [bool(report.resumed) for report in reports] == [False, True]
        assert read_by_gpmr("csv", tmp_path / "out", engine) == HITS


@pytest.mark.one_worker
class TestStreaming:
    @pytest.fixture
    def small(self, compiled_device):
        with gpmr.Engine(compiled_device, memory="8MB", chunk_size="40kB") as engine:
            yield engine

    def test_a_slow_disk_holds_the_map_back(self, small, tmp_path, monkeypatch):
        def write_at(*arguments):
            first.wait(0.5)
            at_first_write.append(mapped[-1])
            first.set()
            own(*arguments)

        own, first, mapped, at_first_write = growing._write_at, threading.Event(), [0], []
        monkeypatch.setattr(growing, "_write_at", write_at)
        report = hits(200_000).write_jsonl(tmp_path, small, progress=lambda n, _: mapped.append(n))
        assert at_first_write[0] < 100_000
        assert (mapped[-1], report.spilled_bytes) == (200_000, 0)
        assert gpmr.read_jsonl(tmp_path).count(small) == 200_000

    def test_a_cell_that_does_not_fit_stops_the_job_early(self, small, tmp_path):
        mapped = [0]
        with pytest.raises(gpmr.OutputError, match=r"column share: the format text cannot hold"):
            hits(400_000).write_text(tmp_path, small, progress=lambda n, _: mapped.append(n))
        assert mapped[-1] < 200_000

    def test_compressed_files_are_written_at_once_and_named_in_order(self, small, tmp_path):
        records = [{"n": n, f"of {n // 30_000}": "x"} for n in range(90_000)]
        for at in range(3):
            text = "".join(json.dumps(one) + "\n" for one in records[30_000 * at :][:30_000])
            (tmp_path / f"{at}.gz").write_bytes(gzip.compress(text.encode(), 0))
        gpmr.read_jsonl(tmp_path / "*.gz").write_csv(tmp_path / "out", small)
        table = gpmr.read_csv(tmp_path / "out").to_arrow(small)
        assert table.column_names == ["n", "of 0", "of 1", "of 2"]
        assert table["n"].to_pylist() == list(range(90_000))

    def test_many_partitions_need_few_descriptors(self, small, tmp_path):
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (len(list(Path("/dev/fd").iterdir())) + 60, limits[1])
        )
        try:
            hits(1000).write_csv(tmp_path, small, partition_by="n")
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        assert len(files_in(tmp_path)) == 1000
