"""Remote files, from an S3 server that the tests start on loopback."""

import gzip
import io
import json
import sys
import zipfile
from collections import Counter

import fsspec
import numpy as np
import pytest

import gpmr
from gpmr.io.fs import paths, remote, url_settings
from tests.helpers import s3_server
from tests.helpers.plain import check
from tests.helpers.reading import count_lines, places, resized, whole_line

pytestmark = pytest.mark.s3


@pytest.fixture(scope="module")
def s3():
    with s3_server.served() as system:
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
    sent = url_settings.for_paths(["zip://a::tar://b::memory://c", "ftp", "nonsense://d"])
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


@pytest.mark.parametrize("url", ["marked/d/", "marked/d", "marked", "marked/*", "marked/**/*.txt"])
def test_an_empty_object_may_mark_a_folder(s3, url):
    markers = dict.fromkeys(["d", "d/inner", "d/inner_$folder$"], b"")
    files = {"d/a.txt": b"a", "d/inner/b.txt": b"b"}
    s3.pipe({f"bucket/marked/{name}": data for name, data in (markers | files).items()})
    assert paths.expand([f"s3://bucket/{url}"]) == [f"s3://bucket/marked/{name}" for name in files]


def test_a_final_slash_chooses_the_folder_over_a_file_of_its_name(s3):
    s3.pipe({"bucket/both": b"file", "bucket/both/a": b"a", "bucket/nothing": b""})
    assert paths.expand(["s3://bucket/both"]) == ["s3://bucket/both"]
    assert paths.expand(["s3://bucket/both/"]) == ["s3://bucket/both/a"]
    assert paths.expand(["s3://bucket/nothing"]) == ["s3://bucket/nothing"]


def test_partitions_whose_column_starts_with_an_underscore(s3):
    s3.pipe(dict.fromkeys(["bucket/hive/_k=a/p", "bucket/hive/_k=a/_SUCCESS"], b"x"))
    for url in ("hive", "hive/*/*"):
        assert paths.expand([f"s3://bucket/{url}"]) == ["s3://bucket/hive/_k=a/p"]


def test_two_colons_in_a_key_start_no_chain(engine, s3):
    s3.pipe({"bucket/std::io/a::ftp::b.txt": b"one\n"})
    for url in ("std::io/a::ftp::b.txt", "std::io", "std::*/*.txt"):
        assert places(engine, f"s3://bucket/{url}") == [
            ("s3://bucket/std::io/a::ftp::b.txt", 1, 0, "one")
        ]
    assert remote.protocols("s3://bucket/std::io/a::ftp::b.txt") == ["s3"]


def test_a_chain_reads_the_files_in_an_archive(engine, s3, write):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("in/a.txt", "one\n")
        archive.writestr("in/b.txt", "two\n")
    s3.pipe("bucket/a.zip", packed.getvalue())
    for target in ("s3://bucket/a.zip", write(packed.getvalue(), "a.zip")):
        for inner in ("", "in", "in/*.txt"):
            assert count_lines(engine, f"zip://{inner}::{target}") == {"one": 1, "two": 1}


@pytest.mark.parametrize("url", ["s3://bucket/moving/a", "s3://bucket/moving"])
def test_an_object_that_is_replaced_between_two_reads_is_an_error(s3, url):
    s3.pipe("bucket/moving/a", b"old old")
    (file,) = paths.expand([url])
    assert paths.read(file, 0, 4) == b"old "
    s3.pipe("bucket/moving/a", b"new new")
    with pytest.raises(gpmr.InputError, match="moving/a changed while it was being read"):
        paths.read(file, 4, 3)
    assert paths.read(*paths.expand([url]), 4, 3) == b"new"
