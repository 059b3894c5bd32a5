"""Paths, line splitting at every chunk size, encodings, arrays and caching."""

import codecs
import gzip
import os
import random
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpmr
from gpmr import apps
from gpmr.io.text import splits
from gpmr.io.text.source import TextSource
from gpmr.model import sources
from tests.helpers.plain import check, lines_of
from tests.helpers.reading import any_split, count_lines, whole_line


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a\r\nb\r\nc\r\n", ["a", "b", "c"]),
        ("10\n2000000\n30", ["10", "2000000", "30"]),
        ("7\n8\n\n\n\n9\n", ["7", "8", "", "", "", "9"]),
        ("\ufeffé中\n😀\ufeff\r\r\n\x0b\x85\r", ["é中", "😀\ufeff\r", "\x0b\x85\r"]),
        ("\n", [""]),
        ("\ufeff", []),
        ("", []),
    ],
)
def test_any_split(engine, write, content, expected):
    path = write(content)
    for _ in any_split(engine, path.stat().st_size):
        assert count_lines(engine, path) == Counter(expected)


def test_each_file_may_have_a_byte_order_mark(engine, write):
    paths = [write("\ufeffcat cat\n", name) for name in ("a", "b")]
    for _ in any_split(engine, 22):
        assert apps.wordcount(gpmr.read_text(paths)).run(engine).to_dict() == {"cat": 4}


@pytest.mark.large
@given(files=st.lists(st.text("ab\n\r é中", max_size=12), min_size=1, max_size=3))
def test_any_split_of_any_files(engine, write, files):
    paths = [write(text, f"part-{n}") for n, text in enumerate(files)]
    texts = [text if "\n" in text else text.replace("\r", "\n") for text in files]
    expected = Counter(line for text in texts for line in lines_of(text))
    for _ in any_split(engine, sum(path.stat().st_size for path in paths)):
        assert count_lines(engine, paths) == expected


def test_lines_of_every_length(engine, write):
    rng = random.Random(4)
    sizes = [*range(2100), *[0] * 5000, *[1] * 3000, 70_000, 300_000, 3_000_000]
    rng.shuffle(sizes)
    lines = [rng.choice("aaaaé") * size for size in sizes]
    dataset = gpmr.read_text(write("\n".join(lines) + "\n"))
    check(engine, lines, lambda line: ((len(line), line[-1:]), 1), dataset=dataset)


def test_folders_leave_out_markers(engine, write, tmp_path):
    for name in ("part-0", "_SUCCESS", ".part-0.crc", "_tmp/part-1", "inner/part-2"):
        write(name, f"out/{name}")
    (tmp_path / "out/inner/up").symlink_to(tmp_path / "out")
    assert count_lines(engine, tmp_path / "out") == {"part-0": 1, "inner/part-2": 1}
    (tmp_path / "out/inner/up").unlink()
    for pattern in ("out/*", "out/**", "out/**/part-?"):
        assert count_lines(engine, tmp_path / pattern) == {"part-0": 1, "inner/part-2": 1}
    assert count_lines(engine, tmp_path / "out/_S*") == {"_SUCCESS": 1}


def test_a_name_is_a_file_before_it_is_a_glob(engine, write):
    write("other", "a1.txt")
    path = write("named", "a[1].txt")
    assert count_lines(engine, [path, path]) == {"named": 2}


@pytest.mark.parametrize(
    ("name", "message"),
    [("missing.txt", "no such file"), ("*.log", "matches no files"), ("", "holds no files")],
)
def test_nothing_to_read(engine, tmp_path, name, message):
    with pytest.raises(gpmr.InputError, match=message):
        count_lines(engine, tmp_path / name)


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ("für\r\nß".encode("latin-1"), "latin-1"),
        ("für\r\nß".encode("utf-16"), None),
        (codecs.BOM_UTF16_BE + "für\r\nß".encode("utf-16-be"), None),
        ("für\r\nß".encode("utf-32"), None),
        ("für\r\nß".encode("utf-16-le"), "utf-16-le"),
        ("für\r\nß".encode("utf-8-sig"), "latin-1"),
    ],
)
def test_an_encoding_is_read_at_any_split(engine, write, content, encoding):
    path = write(content)
    for _ in any_split(engine, 8):
        assert count_lines(engine, path, encoding=encoding) == {"für": 1, "ß": 1}


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        (b"ok\nf\xfcr\n", "utf-8", r"(?s)line 2: .*byte 2 of the line is not valid UTF-8"),
        (b"ok\n" * 50 + b"\x81\n", "cp1252", "line 51: .*can't decode"),
        (b"", "rot13", "unknown encoding"),
    ],
)
def test_text_is_never_misread(engine, write, content, encoding, message):
    with pytest.raises(gpmr.Error, match=message):
        count_lines(engine, write(content), encoding=encoding)


def test_few_files_stay_open(write, tmp_path):
    def count_open():
        return sum(tmp_path.samefile(Path(f.path).parent) for f in psutil.Process().open_files())

    names = [write("a\n" * 9, f"part-{n}") for n in range(100)]
    splits = list(TextSource(names, None).splits(sources.Sizing(8, 0, 1))[0])
    assert count_open() <= 64
    assert sum(split.load(sources.allocate).packed()[1] for split in splits) == 1800
    del splits
    assert count_open() == 0


def test_a_pipe(engine, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_text, args=("a\nbb\n" * 200_000 + "c",))
    writer.start()
    assert count_lines(engine, pipe) == {"a": 200_000, "bb": 200_000, "c": 1}
    writer.join()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_limit_on_a_line(compiled, write, monkeypatch, encoding):
    monkeypatch.setattr(splits, "MAX_LINE_BYTES", 20)
    longest, too_long = (write(f"a\n{'b' * n}\nc\n".encode(encoding), str(n)) for n in (20, 21))
    for _ in any_split(compiled, 26):
        assert count_lines(compiled, longest) == {"a": 1, "b" * 20: 1, "c": 1}
        with pytest.raises(gpmr.InputError, match=r"line 2: .*longer"):
            count_lines(compiled, too_long)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", ">i4", "float16", "float32", "U3"])
def test_a_strided_array_gives_its_items(engine, dtype):
    array = (np.arange(300) % 7).astype(dtype)[::-3]
    check(engine, array.tolist(), whole_line, dataset=gpmr.from_array(array))


def test_rows_of_a_memory_map(engine, tmp_path):
    np.save(tmp_path / "rows.npy", np.arange(600, dtype=np.float32).reshape(50, 4, 3))
    array = np.load(tmp_path / "rows.npy", mmap_mode="r")

    def mapper(row):
        x, y, z = row[-1]
        return (x > 99, row.shape), (y * z, sum(row[1][:2]), len(row))

    check(engine, array, mapper, dataset=gpmr.from_array(array))


def test_a_cached_dataset_is_read_once(engine, write):
    path = write("1\n2\n1_0\n")
    dataset = gpmr.read_text(path).cache()
    for _ in range(2):
        check(engine, ["1", "2", "1_0"], lambda line: (None, int(line)), dataset=dataset)
        path.write_text("changed")


@pytest.mark.one_worker
def test_a_short_list_is_spread_over_the_workers(engine):
    def letters(text):  # without a loop, a compiled mapper is known to be too quick for that
        for letter in text:
            yield letter, 1

    done = []
    job = gpmr.from_items(iter("abc")).map(letters).reduce(gpmr.Sum())
    result = job.run(engine, progress=lambda *amounts: done.append(amounts))
    assert len(result) == 3
    assert done[-1] == (3, 3)
    assert result.report.parallelism > 1


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_long_lines_get_larger_splits_where_the_device_wants_them(write, pack):
    def cut(width, long):
        text = "\n".join(random.Random(n).randbytes(width).hex() for n in range(200_000 // width))
        names = [write(pack(text.encode()), f"{width}/{n:02}") for n in range(20)]
        found, _ = TextSource(names, None).splits(sources.Sizing(None, 1 << 19, 1, long=long))
        chunks = [split.load(sources.allocate) for split in found]
        lines = [line for chunk in chunks for _, line in chunk.records()]
        assert lines == 20 * text.encode().split()
        return max(chunk.packed()[1] for chunk in chunks) / 2**20

    assert 1.9 < cut(1000, 2 << 20) < 2.1
    assert max(cut(1000, 0), cut(100, 2 << 20)) < 0.51


def test_a_damaged_first_file_fails_in_its_turn_when_its_lines_are_sampled(write):
    path = write(gzip.compress(b"")[:10] + b"\xff" * 2**20, "damaged.gz")
    found, _ = TextSource(path, None).splits(sources.Sizing(None, 1 << 19, 1, long=1 << 19))
    with pytest.raises(gpmr.InputError, match=r"damaged\.gz"):
        list(found)
