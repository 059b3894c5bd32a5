"""A cache of input that can be read only once gives every later job all of it, or an error."""

import os
import threading

import numpy as np
import pyarrow as pa
import pytest

import gpmr


@pytest.fixture
def pipe_with(tmp_path):
    def make(data):
        os.mkfifo(pipe := tmp_path / "pipe")
        threading.Thread(target=pipe.write_bytes, args=[data], daemon=True).start()
        return pipe

    return make


def start_and_size(chunk):
    data, _ = chunk.data
    return np.array([chunk.start]), np.array([len(data)])


def test_located_chunks_of_a_cached_pipe_keep_to_one_file(engine, pipe_with, tmp_path):
    (tmp_path / "a").write_text("one\n")
    (tmp_path / "b").write_text("three\n")
    pipe = pipe_with(b"piped\ntext\n")
    lines = gpmr.read_text([tmp_path / "a", tmp_path / "b", pipe]).cache()
    assert lines.collect(engine) == ["one", "three", "piped", "text"]
    pipe.unlink()
    chunks = lines.map_chunks(start_and_size, located=True).run(engine)
    assert list(chunks) == [(0, 4), (0, 6), (0, 11)]


@pytest.mark.parametrize("located", [False, True])
def test_a_cached_pipe_of_csv_is_cut_into_rows(engine, pipe_with, located):
    pipe = pipe_with(b"id,x\n" + b"".join(b"%d,0\n" % at for at in range(7)))
    rows = gpmr.read_csv(pipe).cache()
    assert rows.count(engine) == 7
    pipe.unlink()

    def sized(chunk):
        ids = (chunk.data if located else chunk)["id"]
        return ids, 0 * ids + len(ids)

    chunks = rows.map_chunks(sized, rows=3, located=located).run(engine)
    assert list(chunks) == list(enumerate([3, 3, 3, 3, 3, 3, 1]))


@pytest.mark.parametrize("first_rows", [None, 2])
def test_chunks_of_a_cached_arrow_stream_know_their_first_row(engine, first_rows):
    rows = gpmr.from_arrow(pa.table({"id": range(10)}).to_reader()).cache()
    first = rows.map_chunks(lambda chunk: (chunk["id"], None), rows=first_rows).run(engine)
    assert len(first) == 10

    def from_start(chunk):
        return chunk.data["id"], chunk.data["id"] - chunk.start

    found = rows.map_chunks(from_start, rows=4, located=True).run(engine)
    assert list(found) == [(at, at % (first_rows or 4)) for at in range(10)]


def test_a_pipe_that_was_cached_in_part_is_refused(engine, pipe_with, tmp_path):
    (damaged := tmp_path / "damaged.gz").write_bytes(b"\x1f\x8b\x08" + bytes(20))
    lines = gpmr.read_text([pipe_with(b"lost\n"), damaged]).cache()
    with pytest.raises(gpmr.InputError, match="damaged"):
        lines.count(engine)
    with pytest.raises(gpmr.UsageError, match="only once, and a job stopped before"):
        lines.count(engine)
