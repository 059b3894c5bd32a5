"""Remote files, from an S3 server and a web server that the tests start on loopback."""

import gzip
import io
import json
import sys
import threading
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import buckets
import fsspec
import numpy as np
import pytest
from plain import check
from reading import count_lines, places, resized, whole_line

import gpmr
from gpmr.io import paths, remote, url_settings


@pytest.fixture(scope="module")
def s3():
    with buckets.served() as system:
        yield system


def test_files_folders_and_globs(engine, s3):
    names = ["part-0", "_SUCCESS", ".part-0.crc", "_tmp/part-1", "inner/part-2"]
    s3.pipe({f"bucket/out/{name}": name.encode() for name in names} | {"bucket/out/empty": b""})
    for url in ("out", "out/", "out/*", "out/**", "out/**/part-?"):
        assert count_lines(engine, f"s3://bucket/{url}") == {"part-0": 1, "inner/part-2": 1}
    assert count_lines(engine, "s3://bucket/out/_SUCCESS") == {"_SUCCESS": 1}
    s3.pipe("bucket/out/new", gzip.compress(b"a\nb"))
    assert places(engine, "s3://bucket/out", whole=True) == [
        ("s3://bucket/out/empty", 1, 0, ""),
        ("s3://bucket/out/inner/part-2", 1, 0, "inner/part-2"),
        ("s3://bucket/out/new", 1, 0, "a\nb"),
        ("s3://bucket/out/part-0", 1, 0, "part-0"),
    ]
    s3.rm("bucket/out/new")


def test_a_plain_file_is_read_in_ranges(engine, s3, monkeypatch):
    lines = [f"{n} é" * 50 for n in range(900)]
    s3.pipe("bucket/big", content := "\r\n".join(lines).encode())
    sizes, read = [], remote.read
    monkeypatch.setattr(remote, "read", lambda *range_: sizes.append(range_[2]) or read(*range_))
    for _ in resized(engine, [50_000]):
        assert count_lines(engine, "s3://bucket/big") == Counter(lines)
        assert [row[1::2] for row in places(engine, "s3://bucket/big")] == [*enumerate(lines, 1)]
    assert 0 < max(sizes) < len(content) / 3
    with paths.open_seekable("s3://bucket/big") as stream:
        stream.seek(-9, io.SEEK_END)
        assert stream.read() == content[-9:]


def test_binary_records(engine, s3):
    np.save(saved := io.BytesIO(), array := np.arange(300, dtype=np.int8))
    s3.pipe({"bucket/numbers/a": array.tobytes(), "bucket/numbers/b": saved.getvalue()})
    dataset = gpmr.read_binary("s3://bucket/numbers", "int8")
    for _ in resized(engine, [200]):
        check(engine, array.tolist() * 2, whole_line, dataset=dataset)
    s3.pipe("bucket/short", saved.getvalue()[:-1])
    with pytest.raises(gpmr.InputError, match=r"not a whole \.npy file"):
        gpmr.read_binary("s3://bucket/short", "int8").map(whole_line).reduce(gpmr.Sum()).run(engine)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("s3://bucket/missing", "s3://bucket/missing: no such file"),
        ("s3://no-bucket/a", "no such file"),
        ("s3://bucket/*.log", "matches no files"),
        ("nonsense://me:secret@a", r"^nonsense://me:\*\*\*@a: .*not known"),
    ],
)
def test_nothing_to_read(s3, url, message):
    with pytest.raises(gpmr.InputError, match=message):
        paths.expand([url])


def test_the_settings_that_travel_to_a_worker(monkeypatch):
    """Only those of the job's URLs, and never over the worker's own."""
    monkeypatch.setattr(fsspec.config, "conf", conf := {})
    conf |= {"zip": {"mode": "r"}, "ftp": {"password": "secret"}, "memory": {"lock": object()}}
    conf |= {"tar": {"compression": "gzip"}}
    sent = url_settings.of(["zip://a::tar://b::memory://c", "ftp", "nonsense://d"])
    assert {name: json.loads(text) for name, text in sent.items()} == {
        "zip": {"mode": "r"},
        "tar": {"compression": "gzip"},
    }
    monkeypatch.setattr(fsspec.config, "conf", conf := {"tar": {"compression": "bz2"}})
    url_settings.adopt(sent)
    assert conf == {"zip": {"mode": "r"}, "tar": {"compression": "bz2"}}
    url_settings.adopt({})
    assert conf == {"tar": {"compression": "bz2"}}


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    with pytest.raises(gpmr.InputError, match=r"package .* is missing.*gcsfs"):
        paths.expand(["gs://bucket/a"])


def test_a_web_server_that_knows_no_ranges(engine, write, tmp_path):
    pytest.importorskip("aiohttp")
    write("a\nb\n" * 50, "a.txt")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            site = f"http://127.0.0.1:{server.server_port}"
            for _ in resized(engine, [64]):
                assert count_lines(engine, f"{site}/a.txt?v=1") == {"a": 50, "b": 50}
            with pytest.raises(gpmr.InputError, match="no such file"):
                count_lines(engine, f"{site}/b.txt")
        finally:
            server.shutdown()
