"""The apps that take numbers and records, as functions and as commands."""

import io
import math

import numpy as np
import pytest

import gpmr
from gpmr import apps
from tests.helpers.commands import invoke
from tests.helpers.strictness import strictly


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def command(*arguments):
    done = invoke(*arguments)
    assert done.exit_code == 0, done.output
    return done


def table_of(done):
    return np.loadtxt(io.StringIO(done.stdout), ndmin=2)


@strictly()
def test_kmeans_finds_clusters_whatever_the_chunks(compiled_device, rng):
    means = np.array([[0, 0], [50, 0], [0, 90]])
    points = (means[np.arange(3000) % 3] + rng.normal(size=(3000, 2))).astype(np.float32)
    found = []
    for chunk_size in (None, 1000):
        with gpmr.Engine(compiled_device, chunk_size=chunk_size) as engine:
            found.append(apps.kmeans(gpmr.from_array(points), 3, engine=engine))
    exact = np.array([points[n::3].mean(axis=0, dtype=float) for n in range(3)])
    np.testing.assert_allclose(sorted(found[0].centres.tolist()), sorted(exact.tolist()))
    np.testing.assert_allclose(found[0].centres, found[1].centres)
    assert (found[0].converged, found[0].sizes.tolist()) == (True, [1000] * 3)
    assert found[0].cost == pytest.approx(((points - exact[np.arange(3000) % 3]) ** 2).sum())


def test_kmeans_with_an_empty_cluster_or_nan(engine):
    found = apps.kmeans(gpmr.from_array(np.array([0.0, 0, 0, 5])), 3, engine=engine)
    assert (np.isfinite(found.centres).all(), found.cost) == (True, 0)
    moved = apps.kmeans(gpmr.from_items([0.0, 1.0, 9.0]), centres=[0, 100], engine=engine)
    assert moved.centres.tolist() == [[0.5], [9.0]]
    with pytest.raises(gpmr.InputError, match=r"point 4, .* NaN"):
        apps.kmeans(gpmr.from_array(np.array([0, 0, 0, 5, math.nan])), 3, engine=engine)
    with pytest.raises(gpmr.InputError, match="at least 9 points"):
        apps.kmeans(gpmr.from_items([1.0]), 9, engine=engine)


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("intercept", [True, False])
@strictly()
def test_linreg_is_stable(compiled, rng, offset, intercept):
    x = rng.integers(-999, 999, (2000, 2)) / 8
    y = x @ [3, -0.5] + 7 * intercept + rng.integers(-8, 9, 2000) / 1024
    design = np.column_stack([x, np.ones(2000)])[:, : 2 + intercept]
    exact, (residual,), *_ = np.linalg.lstsq(design, y)
    rows = np.column_stack([x[:, 0], y, x[:, 1]]) + offset * intercept
    fit = apps.linreg(gpmr.from_array(rows), target=1, intercept=intercept, engine=compiled)
    np.testing.assert_allclose(fit.coefficients, exact[:2], rtol=1e-11)
    assert fit.residual_deviation == pytest.approx(
        math.sqrt(residual / (1998 - intercept)), rel=1e-7
    )
    assert fit.intercept == pytest.approx(
        exact[2] + offset * (1 - exact[:2].sum()) if intercept else 0, rel=1e-9
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1, 2, 3], [2, 4, 1], [3, 6, 2], [4, 8, 9]], "follows from the others"),
        ([[0.1, 1], [0.1, 2], [0.1, 4]], "constant"),
        ([[1, 2]], "at least that many rows"),
        ([[1, 2], [math.nan, 1]], "NaN or infinite"),
    ],
)
def test_linreg_refuses_what_has_no_answer(compiled, rows, message):
    with pytest.raises(gpmr.Error, match=message):
        apps.linreg(gpmr.from_array(np.array(rows, float)), engine=compiled)


@pytest.mark.parametrize("shape", [(70, 50, 30), (3, 9000, 2), (200, 5, 700), (2, 0, 3), (0, 2, 2)])
@strictly()
def test_matmul_gives_numpys_product_in_any_budget(compiled_device, rng, shape):
    a, b = rng.integers(-9, 9, shape[:2]), rng.integers(-9, 9, shape[1:])
    for budget in (None, "100kB"):
        with gpmr.Engine(compiled_device, memory=budget, device_memory=budget) as engine:
            for dtype in (np.float32, np.int64):
                found = apps.matmul(a.astype(dtype), np.asfortranarray(b, dtype), engine=engine)
                np.testing.assert_array_equal(found, (a @ b).astype(dtype), strict=True)


def test_matmul_refuses_a_wrong_shape_and_never_wraps():
    with pytest.raises(gpmr.UsageError, match="cannot multiply"):
        apps.matmul(np.ones((2, 3)), np.ones((2, 3)))
    with pytest.raises(gpmr.InputError, match="may not fit 64 bits"):
        apps.matmul(np.full((1, 2), 2**40), np.full((2, 1), 2**40))


@strictly()
def test_the_apps_that_give_pairs(compiled, write):
    lines = gpmr.read_text(write("é;2\na;1\né;4\n"))
    assert apps.wordcount(lines).run(compiled).to_dict() == {"a;1": 1, "é;2": 1, "é;4": 1}
    assert apps.stats(lines).run(compiled).to_dict() == {"a": (1, 1, 1, 1), "é": (2, 3, 4, 2)}
    assert [line for line, _ in apps.sort(lines).run(compiled)] == ["a;1", "é;2", "é;4"]
    assert apps.count(gpmr.from_array(np.array([7, 3, 7]))).run(compiled).to_dict() == {3: 1, 7: 2}


def test_workers_with_different_hash_seeds_agree_on_a_key(monkeypatch, tmp_path):
    counts = []
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        with gpmr.Engine("python", max_workers=1) as engine:
            job = gpmr.from_items(["key"]).map(lambda word: (word, hash(word)))
            counts.append(job.reduce(gpmr.Min(), shards=64).run(engine, output=tmp_path / seed))
    first, second = ([p.name for p in (tmp_path / s).iterdir() if p.stat().st_size] for s in "12")
    assert (first, len(first)) == (second, 1)
    with gpmr.Engine("python", max_workers=1) as engine:
        ((key, hashes),) = (counts[0] + counts[1]).reduce(gpmr.Distinct()).run(engine)
    assert (key, len(hashes)) == ("key", 2)


def test_every_form_of_numbers_counts_alike(write, tmp_path):
    numbers = np.array([5, -1, 5, 2**31 - 1], np.int32)
    np.save(tmp_path / "a.npy", numbers)
    halves = write(numbers[:1].tobytes(), "1.bin"), write(numbers[1:].tobytes(), "2.bin")
    titled = write('title 1\nid;n\na;5\nb;"-1"\nc;5\nd;2147483647\n', "a.csv")
    inputs = [
        [tmp_path / "a.npy"],
        [write(numbers.tobytes(), "a.bin"), "--dtype", "int32"],
        [*halves, "--dtype", "i4"],
        [write("\ufeffvalue\r\n5\r\n\r\n# note\r\n-1\r\n 5\r\n2147483647", "a.txt")],
        [write("value,\r5,\r-1,\r,\r5,\r2147483647,\r", "old.csv")],
        [titled, "--skip", 1, "--columns", 2],
    ]
    for arguments in inputs:
        assert command("count", *arguments).stdout == "-1\t1\n5\t2\n2147483647\t1\n"
    assert command("count", *inputs[0], "--top", 1).stdout == "5\t2\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("count", "1\n2.5\n", r"line 2: cannot read '2.5'; expected a whole number"),
        ("count", "1\n" + "9" * 20, "line 2"),
        ("count", "1,5\n2,5\n", "one column of integers"),
        ("linreg", "1;2\n1,234;3\n", "could have a decimal mark"),
        ("linreg", "x,y\n1,2\n3\n", "line 3"),
        ("linreg", "1,2\n3,\n", "line 2"),
        ("linreg", "1,2\n#DIV/0!,3\n4,5\n", "line 2: cannot read '#DIV/0!,3'"),
        ("linreg", "1,2,\n3,4,5\n", "line 1"),
        ("count", "1\n#N/A\n", "line 2"),
        ("linreg", "1 2\n3 nan\n4 5\n", "row 2 of the numbers: a number is NaN"),
        ("linreg", "x,y\n", "no rows"),
    ],
)
def test_numbers_that_cannot_be_read(write, name, text, message):
    with pytest.raises(gpmr.InputError, match=message):
        command(name, write(text))


def test_the_commands_for_kmeans_linreg_and_matmul(write, tmp_path):
    points = write("x,y\n0,1\n0,3\n10,21\n10,23\n", "points.csv")
    assert sorted(table_of(command("kmeans", points, "-k", 2)).tolist()) == [[2, 0, 2], [2, 10, 22]]
    rows = [line.split("\t") for line in command("linreg", points).stdout.splitlines()]
    assert {name: round(float(value), 9) for name, value, _ in rows} == {"intercept": 2, "x1": 2}
    right = write("1\t0\t2\n0\t1\t1\n", "b.tsv")
    expected = np.loadtxt(points, delimiter=",", skiprows=1) @ np.loadtxt(right)
    np.testing.assert_array_equal(table_of(command("matmul", points, right)), expected)
    raw = [write(np.arange(n, dtype="f4").tobytes(), f"{n}.bin") for n in (4, 6)]
    command("matmul", *raw, "--dtype", "f4", "--width", 2, "--memory", 64, "-o", tmp_path / "c.npy")
    assert np.load(tmp_path / "c.npy").tolist() == [[3, 4, 5], [9, 14, 19]]


def test_the_sort_command(write, tmp_path, rng):
    assert command("sort", write("b\tx\r\n=1\né\n\nB\nb\\")).stdout == "\n=1\nB\nb\tx\nb\\\né\n"
    records = rng.integers(0, 256, (3000, 100), np.uint8)
    records[:, :10] &= 1
    path = write(records.tobytes(), "records")
    command("sort", path, "--records", "--memory", "200kB", "-o", tmp_path / "sorted")
    expected = sorted(map(bytes, records), key=lambda record: record[:10])
    assert (tmp_path / "sorted").read_bytes() == b"".join(expected)
    assert (
        command("sort", write(np.array([2.5, -1]).tobytes()), "--dtype", "f8").stdout
        == "-1.0\n2.5\n"
    )
