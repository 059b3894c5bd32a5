"""The raw level. These functions use only what NumPy's and CuPy's arrays share."""

import runpy

import numpy as np
import pytest

import gpmr
from tests.helpers.plain import expect

NUMBERS = (np.arange(20_000) * 7919 % 1009).astype(np.int32)


def totals(keys, offsets, values):
    running = values.cumsum(axis=0)
    return keys, running[offsets[1:] - 1] - running[offsets[:-1]] + values[offsets[:-1]]


def by_remainder(chunk):
    return chunk % 100, chunk


def expected_totals():
    return list(enumerate(np.bincount(NUMBERS % 100, NUMBERS).astype(int).tolist()))


def test_chunks_to_pairs_and_on(engine):
    pairs = gpmr.from_array(NUMBERS).map_chunks(by_remainder, rows=999)
    report = expect(pairs.reduce(gpmr.Sum()), engine, expected_totals()).report
    assert (report.records, report.pairs) == (20_000, 20_000)
    again = pairs.map_chunks(lambda both: (both[0], both[1][:, None, None] * both[1][:1] ** 0))
    assert again.run(engine).to_numpy()[1].shape == (20_000, 1, 1)


def test_chunks_know_where_they_are(engine, write):
    def firsts(chunk):
        return [chunk.start], [len(chunk.data)]

    job = gpmr.from_array(np.ones((7, 3))).map_chunks(firsts, rows=3, located=True)
    expect(job, engine, [(0, 3), (3, 3), (6, 1)])

    def lengths(chunk):
        data, offsets = chunk.data
        assert chunk.file.endswith(".txt") and bool((data[offsets[1:] - 1] == 10).all())
        return chunk.start + offsets[:-1], offsets[1:] - offsets[:-1]

    files = [write("a\n\nbcd\nefg\n", "a.txt"), write("xy", "b.txt")]
    with gpmr.Engine(engine._names, chunk_size=4) as small:
        job = gpmr.read_text(files).map_chunks(lengths, located=True)
        expect(job, small, [(0, 2), (2, 1), (3, 4), (7, 4), (0, 3)])


def test_fields_arrive_as_columns_and_rows_of_keys_are_tuples(engine):
    rows = np.array([(b"ab", 1.5), (b"c", 2.5)], [("name", "S2"), ("x", "f4")])
    job = gpmr.from_array(rows).map_chunks(lambda columns: (columns["name"], columns["x"]))
    expect(job, engine, [((97, 98), 1.5), ((99, 0), 2.5)])


@pytest.mark.one_worker
def test_state_stays_with_the_worker(engine):
    def tally(chunk, state):
        state[1][:] += (chunk[:, None] % 3 == state[0]).sum(axis=0)

    pairs = gpmr.from_array(NUMBERS).map_chunks(
        tally, rows=500, state=lambda: (np.arange(3), np.zeros(3, int))
    )
    result = expect(
        pairs.reduce(gpmr.Sum()), engine, list(enumerate(np.bincount(NUMBERS % 3).tolist()))
    )
    assert result.report.pairs <= 9


def test_chunks_of_ones_own(engine):
    shared = np.arange(6.0).reshape(2, 3)[:, ::2]
    shared.flags.writeable = False

    def product(chunk):
        return [chunk["n"]], (chunk["own"] @ chunk["shared"])[None]

    job = gpmr.from_chunks(range(5), lambda n: {"n": n, "own": np.full(2, n), "shared": shared})
    expect(job.map_chunks(product), engine, [(n, n * shared.sum(axis=0)) for n in range(5)])


@pytest.mark.parametrize("strategy", ["auto", "partial", "none"])
def test_reducing_chunks_with_every_hook(cramped, tmp_path, strategy):
    taken = []

    def few(sizes):
        taken.append(len(sizes))
        return 7

    def reducer(keys, offsets, values):
        assert (keys.dtype, len(offsets) - 1, int(offsets[-1])) == (
            np.int32,
            len(keys),
            len(values),
        )
        assert len(keys) <= 7
        return totals(keys, offsets, values)

    hooks = {"groups": few, "combine": totals, "sorter": lambda keys: keys.argsort(kind="stable")}
    job = (
        gpmr.from_array(NUMBERS)
        .map_chunks(by_remainder)
        .reduce_chunks(
            reducer, partition=lambda keys, shards: keys // 50, shards=2, strategy=strategy, **hooks
        )
    )
    expect(job, cramped, expected_totals(), output=tmp_path / "out")
    assert len(taken) >= 15
    assert (tmp_path / "out/part-00001-of-00002").read_text().startswith("50\t")


def test_strings_arrive_as_bytes_and_offsets(engine):
    def sizes(keys, offsets, values):
        assert (bytes(keys[0].tolist()), values.tolist()) == ("aéb".encode(), [1, 1, 1])
        return keys[1][1:] - keys[1][:-1], offsets[1:] - offsets[:-1]

    job = gpmr.from_items(["éb", "a", "a"]).map(lambda word: (word, 1)).reduce_chunks(sizes)
    expect(job, engine, [(1, 2), (3, 1)])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda d: d.map_chunks(lambda c: c), r"must give \(keys, values\)"),
        (lambda d: d.map_chunks(lambda c: (c, c[1:])), "a row of keys and of values"),
        (lambda d: d.map_chunks(lambda c: 1 / 0), r"record 0: <lambda> failed(.|\n)*ZeroDivision"),
        (
            lambda d: d.map_chunks(by_remainder).reduce_chunks(
                totals, sorter=lambda k: (-k).argsort()
            ),
            "ascending",
        ),
        (
            lambda d: d.map_chunks(by_remainder).reduce_chunks(totals, sorter=lambda k: k * 0),
            "every position",
        ),
        (
            lambda d: d.map_chunks(by_remainder).reduce_chunks(
                totals, partition=lambda k, n: k, shards=2
            ),
            "0 to 1",
        ),
        (
            lambda d: d.map_chunks(by_remainder).reduce_chunks(
                totals, combine=lambda k, o, v: (k + 1000, k)
            ),
            "under the keys",
        ),
    ],
)
def test_functions_that_break_the_contract(engine, build, message):
    with pytest.raises(gpmr.Error, match=message):
        build(gpmr.from_array(NUMBERS)).run(engine)


def test_the_example_with_its_own_kernel(gpu, pytestconfig, capsys):
    runpy.run_path(str(pytestconfig.rootpath / "examples/raw_kernel.py"), run_name="__main__")
    assert capsys.readouterr().out == f"{285.0 * 10**6}\n"
