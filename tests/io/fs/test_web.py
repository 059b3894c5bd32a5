"""Web addresses are read rightly or refused, whatever their server answers."""

import gzip
import io
import pickle
import threading
import time
import traceback
import warnings
import zipfile
import zlib
from collections import Counter
from itertools import count

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpmr
from gpmr.io.fs import paths, versions
from tests.helpers import web_server
from tests.helpers.reading import count_lines, resized, whole_line
from tests.helpers.web_server import Answer, part, whole

web = pytest.importorskip("gpmr.io.fs.web")

LINES = [f"line {n:04}" for n in range(2000)]
TEXT = "\n".join(LINES).encode()
QUERY = "?X-Credential=me%2F2024%2fs3&sig=SECRET%2B%7e%3D"
GZIP = {"Content-Encoding": "gzip"}


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setattr("gpmr.model.retries.WEB_PAUSES", (0, 0, 0))
    monkeypatch.setattr("gpmr.io.fs.versions._known", {})  # an earlier server may have had its port
    with web_server.served() as server:
        yield server


@pytest.fixture(scope="module")
def cpu():
    with gpmr.Engine("cpu", chunk_size=3000) as engine:
        yield engine


def parquet():
    pq.write_table(pa.table({"line": LINES}), saved := io.BytesIO(), row_group_size=700)
    return saved.getvalue()


def count_cells(engine, url):
    job = gpmr.read_parquet(url).map(lambda row: (row.line, 1)).reduce(gpmr.Sum())
    return job.run(engine).to_dict()


def packed_if_asked(data, request):
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        return whole(gzip.compress(data, mtime=0), **GZIP)
    return part(data, request.span)


LAWFUL = {
    "ranges": lambda data, r, n: part(data, r.span),
    "no ranges": lambda data, r, n: whole(data),
    "one whole answer": lambda data, r, n: part(data, None if n == 4 else r.span),
    "whole answers after the first": lambda data, r, n: part(data, None if n else r.span),
    "short ranges": lambda data, r, n: part(data, (r.span[0], min(r.span[1], r.span[0] + 999))),
    "wide ranges": lambda data, r, n: part(data, (r.span[0] // 512 * 512, r.span[1] + 99)),
    "no size": lambda data, r, n: part(
        data, r.span, **({"Content-Range": "bytes 0-0/*"} if r.span else {})
    ),
    "busy at first": lambda data, r, n: Answer([429, 503][n]) if n < 2 else part(data, r.span),
    "busy later": lambda data, r, n: Answer(503) if n == 3 else part(data, r.span),
    "gzip if asked": lambda data, r, n: packed_if_asked(data, r),
    "stored as gzip": lambda data, r, n: part(gzip.compress(data, mtime=0), r.span, **GZIP),
    "always deflate": lambda data, r, n: whole(
        zlib.compress(data), **{"Content-Encoding": "deflate"}
    ),
}


@pytest.mark.parametrize("behaviour", LAWFUL)
@pytest.mark.parametrize(
    ("data", "read"), [(TEXT, count_lines), (parquet(), count_cells)], ids="tp"
)
def test_any_lawful_answer_gives_the_right_rows(engine, site, behaviour, data, read):
    turns = count()
    site.answer = lambda request: LAWFUL[behaviour](data, request, next(turns))
    for _ in resized(engine, [3000]):
        assert read(engine, f"{site.url}/a") == Counter(LINES)


@pytest.mark.parametrize("data", [b"", b"a"])
def test_the_smallest_files(cpu, site, data):
    site.answer = lambda request: part(data, request.span)
    assert count_lines(cpu, f"{site.url}/a") == Counter(data.decode())


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda span: part(TEXT, (span[0] + 1, span[1])), "was asked for bytes"),
        (lambda span: part(TEXT, (0, 10)), "left it out"),
        (lambda span: Answer(206, TEXT, part(TEXT, span).headers), "was asked for bytes"),
        (lambda span: Answer(206, TEXT[: span[1] - span[0]]), "did not say which"),
        (lambda span: Answer(200, b"<html>Sign in</html>"), "changed while"),
        (lambda span: part(TEXT.upper(), span), "changed while"),
        (lambda span: whole(TEXT.upper()), "changed while"),
        (lambda span: part(TEXT + b"\nmore", span, ETag=whole(TEXT).headers["ETag"]), "changed"),
        (lambda span: Answer(416), "changed while"),
    ],
)
def test_an_answer_that_does_not_fit_is_an_error(cpu, site, wrong, message):
    site.answer = lambda r: wrong(r.span) if r.span[0] > 9000 else part(TEXT, r.span)
    with pytest.raises(gpmr.InputError, match=message):
        count_lines(cpu, f"{site.url}/a")


def test_gzip_that_is_cut_short_is_an_error(cpu, site):
    site.answer = lambda request: whole(gzip.compress(TEXT)[:-99], **GZIP)
    with pytest.raises(gpmr.InputError, match="ended before"):
        count_lines(cpu, f"{site.url}/a")


def test_each_job_reads_the_file_as_it_is_then(engine, site):
    for text in ("old", "new"):
        site.answer = lambda request, text=text: part(text.encode(), request.span)
        assert count_lines(engine, f"{site.url}/a") == {text: 1}


def test_a_worker_reads_the_version_that_its_driver_saw(site):
    site.answer = lambda request: part(TEXT, request.span)
    paths.size_of(*(urls := paths.expand([f"{site.url}/a"])))
    versions.adopt(pickle.loads(pickle.dumps(versions.for_urls(urls))))
    site.answer = lambda request: part(TEXT.upper(), request.span)
    with pytest.raises(gpmr.InputError, match="changed while"):
        paths.read(*urls, 5, 5)


def test_a_checkpoint_knows_a_file_by_its_size_and_its_validators(site):
    site.answer = lambda request: part(TEXT, request.span, ETag='"e"', **{"Last-Modified": "then"})
    stamp = str(['"e"', None, None, "then", None, None])
    assert paths.stamps([url := f"{site.url}/a"]) == [(url, len(TEXT), stamp)]


@pytest.mark.parametrize(
    ("status", "message"),
    [(404, "no such file"), (403, "answers 403 Forbidden"), (503, "answers 503")],
)
def test_a_refusal_is_named(site, status, message):
    site.answer = lambda request: Answer(status)
    with pytest.raises(gpmr.InputError, match=message):
        paths.size_of(f"{site.url}/a")
    assert len(site.requests) == (4 if status == 503 else 1)


def test_a_busy_server_says_how_long_to_wait(site, monkeypatch):
    async def sleep(seconds):
        pauses.append(seconds)

    pauses, busy = [], [Answer(429, headers={"Retry-After": s}) for s in ("soon", "9999", "7")]
    monkeypatch.setattr(web, "sleep", sleep)
    site.answer = lambda request: busy.pop() if busy else part(TEXT, request.span)
    assert paths.size_of(f"{site.url}/a") == len(TEXT)
    assert pauses == [7, 60, 0]


def test_only_silence_times_out(site, monkeypatch):
    monkeypatch.setattr(web, "_READ_TIMEOUT_SECONDS", 0.5)
    monkeypatch.setitem(fsspec.config.conf, "http", {"skip_instance_cache": True})
    site.answer = lambda request: Answer(200, b"x" * 60, before_byte=lambda: time.sleep(0.01))
    assert paths.read(f"{site.url}/a", 0, 99) == b"x" * 60
    over = threading.Event()
    site.answer = lambda request: Answer(200, b"x", before_byte=over.wait)
    with pytest.raises(gpmr.InputError, match="stopped answering"):
        paths.read(f"{site.url}/a", 0, 99)
    over.set()


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        (f"/a%2Fb%7e::c{QUERY}", f"/a%2Fb%7e::c{QUERY}"),
        ("/100% é.txt?q=a b#top", "/100%25%20%C3%A9.txt?q=a%20b"),
    ],
)
def test_an_address_is_sent_as_given(cpu, site, given, sent):
    moved = Answer(302, headers={"Location": given.replace("é", "%C3%A9")})
    site.answer = lambda r: moved if r.path == "/moved" else part(b"one", r.span)
    for path in (given, "/moved"):
        assert count_lines(cpu, site.url + path) == {"one": 1}
    assert {request.path for request in site.requests} == {sent, "/moved"}


def test_a_password_and_fsspec_s_settings_are_sent(cpu, site, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "http", {"headers": {"X-Team": "red"}})
    site.answer = lambda request: part(b"one", request.span)
    assert count_lines(cpu, site.url.replace("//", "//me:a%40b@")) == {"one": 1}
    sent = {(r.headers["Authorization"], r.headers["X-Team"]) for r in site.requests}
    assert sent == {("Basic bWU6YUBi", "red")}


@pytest.mark.parametrize("behaviour", ["short ranges", "no ranges", "busy at first"])
def test_an_archive_on_the_web_is_read_with_the_same_checks(cpu, site, behaviour):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", TEXT)
    turns = count()
    site.answer = lambda request: LAWFUL[behaviour](packed.getvalue(), request, next(turns))
    assert count_lines(cpu, f"zip://*.txt::{site.url}/a.zip{QUERY}") == Counter(LINES)
    assert {request.path for request in site.requests} == {f"/a.zip{QUERY}"}


def test_a_local_cache_may_stand_before_an_address(cpu, site):
    site.answer = lambda request: part(b"one", request.span)
    assert count_lines(cpu, f"simplecache::{site.url}/a{QUERY}") == {"one": 1}
    assert {request.path for request in site.requests} == {f"/a{QUERY}"}


def failing(record):
    raise ValueError("no")


READERS = [
    gpmr.read_text,
    lambda url: gpmr.read_text(url, located=True),
    lambda url: gpmr.read_text(url, located=True, whole=True),
    gpmr.read_csv,
    gpmr.read_jsonl,
    gpmr.read_parquet,
    lambda url: gpmr.read_binary(url, "int64"),
]


@pytest.mark.parametrize("read", READERS)
def test_no_error_or_warning_shows_a_signature(site, read):
    contents = [
        b"a,b\n1,2\n3",
        "café,été\nthé,1\n".encode("cp1252"),
        b"\x1f\x8b\x08",
        b"PAR1\n1\n23",
        parquet(),
    ]
    answers = [lambda request, data=data: part(data, request.span) for data in contents]
    answers += [lambda request: Answer(403), lambda r: Answer(302, headers={"Location": r.path})]
    url = f"{site.url.replace('//', '//me:SECRET@')}/a{QUERY}"
    with gpmr.Engine("cpu", max_workers=1) as engine:
        for site.answer in answers:
            with warnings.catch_warnings(record=True) as said, pytest.raises(gpmr.Error) as raised:
                warnings.simplefilter("always")
                read(url).map(failing).run(engine)
            shown = "".join([*traceback.format_exception(raised.value), *map(str, said)])
            assert "SECRET" not in shown
            assert f"{site.server_port}/a?***" in shown


def test_nothing_that_describes_a_job_shows_a_signature(cpu, site, tmp_path):
    site.answer = lambda request: part(b"one\n", request.span)
    lines = gpmr.read_text(f"{site.url}/a{QUERY}")
    job = lines.map(whole_line).reduce(gpmr.Sum())
    result = job.run(cpu, checkpoint=tmp_path / "checkpoint")
    result.report.save(tmp_path / "report.html")
    assert "SECRET" not in repr([lines, job, job.explain(), result, result.report])
    assert not any(b"SECRET" in path.read_bytes() for path in tmp_path.rglob("*.*"))
