"""Lines with their place, and whole files."""

import gzip
import os
import random
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpmr
from gpmr.devices.base import launch
from gpmr.devices.emit import filtering
from gpmr.io.text import located
from gpmr.model import sources, types
from gpmr.model.data import rows
from tests.helpers.plain import check, expect, mapped
from tests.helpers.reading import any_split, count_lines, placed, places, resized


def rows_of(path, content):
    offset = 3 * content.startswith("\ufeff".encode())
    for number, line in enumerate(content[offset:].split(b"\n")[:-1], 1):
        yield str(path), number, offset, line.removesuffix(b"\r").decode()
        offset += len(line) + 1


def awkward(row):
    file, line, offset, text = row
    if text == "big":  # which is handed back
        yield (file, line), offset * 2**62 // 2**62
    elif text:
        yield (row["file"], row[1]), offset


@settings(max_examples=6)
@given(files=st.lists(st.text("a\n\n\r\ufeffé", max_size=9), min_size=1, max_size=3))
def test_any_split_of_any_files(engine, write, files):
    contents = [f"{text}\n".encode() for text in files]
    paths = [write(content, f"é{n}") for n, content in enumerate(contents)]
    expected = [row for pair in zip(paths, contents, strict=True) for row in rows_of(*pair)]
    for _ in any_split(engine, sum(map(len, contents))):
        assert places(engine, paths) == expected


def test_pairs_keep_their_places_and_order(engine, write):
    rng, paths, found = random.Random(1), [], []
    for n, count in enumerate([900, 0, 1, 40, 700, 3, 600]):
        lines = rng.choices(["", "big", "é\r", "word " * 9, "x" * 700], [9, 1, 9, 9, 1], k=count)
        content = "".join(f"{line}\n" for line in lines).encode()
        paths.append(write(gzip.compress(content) if n in (3, 4) else content, f"part-{n}"))
        found += rows_of(paths[-1], content)
    expected = mapped(map(located.Row, found), awkward)
    dataset = gpmr.read_text(paths, located=True)
    for _ in resized(engine, [900, 7000, None]):
        cached = dataset.cache()
        for records in (dataset, cached, cached):
            assert expect(records.map(awkward), engine, expected).report.records == len(found)
        assert places(engine, paths) == found


def sparing(row):
    """Emit several shapes of key, use scratch space, and get handed back after a pair."""
    if row.text.startswith("x"):
        for word in row.text.lower().split():
            yield word, (row.line, row.text[:9])
            yield len(word), (row.offset * 2 ** (200 * (word == "big")) % 1000, "")


def test_a_filter_takes_one_launch_unless_its_pairs_do_not_fit(compiled, write, monkeypatch):
    for queue in launch.LaunchQueue.__subclasses__():
        monkeypatch.setattr(queue, "min_bytes_for_build", 0)
    filtered, run_filter = [], filtering.run
    monkeypatch.setattr(
        filtering, "run", lambda *a: filtered.append(run_filter(*a)) or filtered[-1]
    )
    kinds = ["é nothing", "", "x A É", "x big", "xY " + "Z" * 40_000]
    lines = random.Random(2).choices(kinds, [9000, 999, 60, 9, 0.5], k=100_000)
    lines[80_000:80_000] = ["x y"] * 9000
    path = write(content := "".join(f"{line}\n" for line in lines).encode())
    expected = mapped(map(located.Row, rows_of(path, content)), sparing)
    for _ in resized(compiled, [100_000]):
        report = expect(gpmr.read_text(path, located=True).map(sparing), compiled, expected).report
    assert (report.records, report.interpreted) == (len(lines), lines.count("x big"))
    assert 0 < filtered.count(None) < len(filtered) / 2


@pytest.mark.one_worker
def test_filtered_pairs_are_put_in_order(compiled):
    """Only a GPU finds them out of order."""
    source = """#include "map/filter_output.h"
    namespace gpmr {
    struct Order {
      FilterOutput *from, *to;
      FN void operator()(GridStride share) const { put_in_order(*from, *to, share); }
    };
    KERNEL(Order)
    }"""
    space = compiled._resources.device.space
    given, found = (space.shared(filtering.OUTPUT_BYTES).view(filtering._OUTPUT) for _ in range(2))
    words = ["b", "a" * 20, "c", ""]
    given["positions"][0, :4] = 9, 9, 2, 8
    for name, type_, cells in [("keys", types.STR, words), ("values", types.INT, [0, 1, 2, 3])]:
        data, ends = rows.pack(type_, cells)
        given[name]["words"][0, : len(data)], given[name]["ends"][0, :5] = data, ends
    with space.activate():
        space.run("Order", 4, given.ctypes.data, found.ctypes.data, module=space.load(source))
        space.wait()
    program = SimpleNamespace(shapes=[types.STR], value_type=types.INT, constant=None)
    block, positions = filtering._pairs(program, found, 4)
    assert block.keys.to_list() == ["c", "", "b", "a" * 20]
    assert (block.values.to_list(), positions.tolist()) == ([2, 3, 0, 1], [2, 8, 9, 9])


def test_lines_are_counted_only_for_a_mapper_that_reads_their_numbers(engine, write, monkeypatch):
    monkeypatch.delattr(located._LineCounts, "report")
    job = gpmr.read_text(write("a\nb\n"), located=True).map(lambda row: (row.text, row.offset))
    for _ in resized(engine, [1]):
        expect(job, engine, [("a", 0), ("b", 2)])


def test_a_chunk_counts_for_itself_if_the_earlier_ones_never_do(write, monkeypatch):
    monkeypatch.setattr(located, "_MAX_WAIT_SECONDS", 0)
    path = write(content := "\ufeffa\n\nbcd\nefghijk\n\n\nl\n".encode())
    for size in range(1, 9):
        splits = list(located.LocatedSource(path, None).splits(sources.Sizing(size, 0, 1))[0])
        random.Random(size).shuffle(splits)
        chunks = [split.load(sources.allocate) for split in splits]
        found = [chunk.decode(raw) for chunk in chunks for _, raw in chunk.records()]
        assert sorted(found) == list(rows_of(path, content))


def test_a_name_that_is_not_utf8(engine, write):
    path = write("a\n", os.fsdecode(b"caf\xe9"))
    assert places(engine, path) == [(str(path), 1, 0, "a")]
    assert places(engine, path, whole=True) == [(str(path), 1, 0, "a\n")]


@pytest.mark.one_worker
def test_whole_files(engine, write):
    texts = ["", "one\r\ntwo", "é\n\n", "packed\n", "wide ü", "word " * 200_000]
    contents = [text.encode() for text in texts]
    contents[2:5] = (
        texts[2].encode("utf-8-sig"),
        gzip.compress(b"packed\n"),
        texts[4].encode("utf-16"),
    )
    paths = [write(content, f"part-{n}") for n, content in enumerate(contents)]
    for _ in resized(engine, [1, 40, None]):
        found = [located.Row((str(p), 1, 0, text)) for p, text in zip(paths, texts, strict=True)]
        report = check(
            engine, found, placed, dataset=gpmr.read_text(paths, located=True, whole=True)
        )
        assert report.interpreted == (6 if report.devices == ("python",) else 0)
    job = gpmr.read_text(paths, whole=True).map(lambda text: (text[:4], len(text.split())))
    expect(job, engine, [(text[:4], len(text.split())) for text in texts])


def test_a_whole_file_that_fails_is_named(engine, write):
    paths = [write("fine", "a"), write("é".encode() + b"\xff", "b")]
    with pytest.raises(gpmr.RecordError, match=r"(?s)/b: placed .*byte 3 of the file") as caught:
        places(engine, paths, whole=True)
    assert (caught.value.file, caught.value.line) == (str(paths[1]), None)


@pytest.mark.one_worker
def test_chunks_that_stay_in_their_file(compiled, write, monkeypatch):
    """As large files go to a GPU, here at sizes from a byte to more than a thread's window."""
    device = compiled._resources.device
    usual = device.memory_budget

    def cut_at(size):
        monkeypatch.setattr(
            device, "memory_budget", lambda *sizes: replace(usual(*sizes), direct=size)
        )

    for content in ("\ufeffa\r\n\nbig\né\r", "big\n" + "x" * 20_000 + "\ny\n"):
        path = write(content)
        found = list(rows_of(path, content.encode() + b"\r\n" * (content[-1] != "\n")))
        for size in range(1, 18) if len(content) < 20 else (3000, 20_004):
            cut_at(size)
            assert places(compiled, path) == found
            job = gpmr.read_text(path, located=True).map(awkward)
            expect(job, compiled, mapped(map(located.Row, found), awkward))
    cut_at(5 << 20)
    path = write(("é" * 500 + "\nb\n") * 12_000 + "c")
    assert count_lines(compiled, path) == {"é" * 500: 12_000, "b": 12_000, "c": 1}
    with pytest.raises(gpmr.InputError, match="became shorter"):
        splits, _ = gpmr.read_text(path)._source.splits(sources.Sizing(None, 1, 1, direct=5 << 20))
        chunk = next(splits).load(sources.allocate)
        os.truncate(path, 1000)
        with device.queue() as queue:
            launch.upload(device.space, chunk, sources.Lines(), queue)
