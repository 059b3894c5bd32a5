"""NumPy inside a function, and arrays and binary files as records."""

import numpy as np
import pytest

import gpmr
from tests.helpers.plain import expect, itself, mapped, reduced

CENTRES = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
MATRIX = np.random.default_rng(1).integers(-9, 9, (4, 3))
ROW = np.dtype([("key", "S3"), ("n", ">i2"), ("x", "f8"), ("v", "f4", 2), ("raw", "V2")])


def arithmetic(p):
    yield 0, (p + 1, 2 * p - p[::-1], p / 3, -p, abs(p), p**2, p * 0.5, p - CENTRES[1], p > 1)
    yield (
        1,
        (
            np.maximum(p, 1),
            np.where(p > 2, p, 0),
            p.clip(1, 3),
            np.sign(p),
            np.sqrt(np.abs(p) * 1.0),
        ),
    )
    yield (
        2,
        (p.astype(np.float64), np.asarray(p, dtype=np.float32), (p > 0) & ~(p > 2), np.isnan(p)),
    )


def reductions(p):
    distances = ((CENTRES - p) ** 2).sum(axis=1)
    yield (
        0,
        (np.argmin(((CENTRES - p) ** 2).sum(axis=1)), distances.argmax(), distances, distances[-1]),
    )
    yield (
        1,
        (p.sum(), p.min(), np.max(p), p.mean(), p.var(), p.prod(), (p > 0).any(), np.all(p != 1)),
    )
    yield 2, (np.linalg.norm(CENTRES - p, axis=1), np.count_nonzero(p), (CENTRES * p).max(axis=0))
    yield 3, (p @ p, CENTRES @ p, p @ MATRIX, np.outer(p, p[:2]) @ MATRIX[:2], p.dot(CENTRES[0]))


def indexing(p):
    table = p[:, None] * p
    total = np.zeros(4)
    for row in table:
        total += row
    a, b = p[1:3]
    yield (
        0,
        (table[1], table[1:, 2], table.T[0, -1], table.shape, len(table), total, a - b, sum(table)),
    )
    yield (
        1,
        (
            np.array([a, 1.5]),
            np.append(p, 1),
            np.concatenate([p, p[:1]]),
            CENTRES[int(p[0] > 0), 1:],
        ),
    )
    yield (
        2,
        (
            np.ones((2, 2), dtype=int),
            np.full(len(CENTRES), 2),
            np.arange(3),
            np.zeros_like(p),
            p[: int(p[1] > 0)],
        ),
    )


@pytest.mark.parametrize("dtype", ["float32", "int16"])
@pytest.mark.parametrize("mapper", [arithmetic, reductions, indexing])
def test_numpy_on_vectors(compiled, mapper, dtype):
    rows = np.random.default_rng(2).normal(1, 3, (40, 4)).astype(dtype)
    result = expect(gpmr.from_array(rows).map(mapper), compiled, mapped(rows, mapper), rel=2e-6)
    assert not result.report.interpreted


def test_integer_vectors_wrap_inside_a_function_and_widen_at_the_yield(engine):
    def mapper(p):
        yield 0, p * 3
        yield 1, p // 7 + p % 5

    rows = np.array([[100, -128], [127, 9]] * 3, np.int8)
    wide = [(key, value.astype(np.int64)) for key, value in mapped(rows, mapper)]
    expect(gpmr.from_array(rows).map(mapper).reduce(gpmr.Sum()), engine, reduced(wide, gpmr.Sum()))


def test_nan_wins_as_in_numpy(compiled):
    def mapper(p):
        return p.argmin(), (p.argmax(), p.min(), np.minimum(p, 0))

    rows = np.array([[1, np.nan, -1, np.nan], [np.inf] * 4, [2, -1, -1, 2]])
    expect(gpmr.from_array(rows).map(mapper), compiled, mapped(rows, mapper))


def test_shapes_that_only_numpy_can_settle(compiled):
    def job(side):
        return gpmr.from_array(np.ones((1, 3))).map(lambda p: (0, p - side))

    assert expect(job(np.ones(1)), compiled, [(0, np.zeros(3))]).report.interpreted == 1
    with pytest.raises(gpmr.RecordError, match="broadcast"):
        job(np.ones(2)).run(compiled)


def test_long_vectors(compiled):
    rows = np.random.default_rng(3).normal(size=(700, 600))
    job = gpmr.from_array(rows).map(lambda p: (None, 2 * p)).reduce(gpmr.Mean())
    assert not expect(job, compiled, [(None, 2 * rows.mean(axis=0))]).report.interpreted


def test_rows_with_named_fields(engine, write):
    def mapper(row):
        key, n, _, _, raw = row
        yield key, (n, row.x, row["v"] * 2, raw, row[0])

    array = np.array([(b"a", 300, 0.5, (1, 2), b"\0\0"), (b"abc", -1, 2.0, (3, 4), b"x\0")], ROW)
    expected = [
        (b"a\0\0", (300, 0.5, np.array([2, 4], "f4"), b"\0\0", b"a\0\0")),
        (b"abc", (-1, 2.0, np.array([6, 8], "f4"), b"x\0", b"abc")),
    ]
    for rows in (gpmr.from_array(array), gpmr.read_binary(write(array.tobytes()), ROW)):
        expect(rows.map(mapper), engine, expected)
    again = rows.map(lambda row: (0, row)).reduce(lambda key, rows: (key, rows[1].n))
    expect(again, engine, [(0, -1)])


def test_binary_files(device, write, tmp_path):
    numbers = np.arange(24, dtype=">i4")
    files = [write(numbers[:8].tobytes(), "a.bin"), write(b"", "b.bin"), tmp_path / "c.npy"]
    np.save(files[2], numbers[8:].reshape(-1, 2))
    with gpmr.Engine(device, chunk_size=20) as engine:
        job = gpmr.read_binary(files, (">i4", 2)).map(lambda p: (int(p[0]), int(p[1])))
        expect(job, engine, [(n, n + 1) for n in range(0, 24, 2)])
        with pytest.raises(
            gpmr.InputError, match="32 bytes, which is not a whole number of records of 5"
        ):
            gpmr.read_binary(files[0], "V5").map(itself).run(engine)
        with pytest.raises(gpmr.InputError, match="holds >i4 with shape"):
            gpmr.read_binary(files[2], "f8").map(itself).run(engine)


def test_gpu_arrays_go_in_and_out_without_a_copy(gpu):
    import cupy

    numbers = cupy.arange(100_000) % 1000
    job = gpmr.from_array(numbers).map(lambda x: (x, x * 2**62 if x == 7 else 1)).sort()
    assert job.run(gpu).report.interpreted == 100
    seen = []
    gpmr.from_array(numbers).map_chunks(lambda chunk: seen.append(chunk.data.ptr)).run(gpu)
    assert seen == [numbers.data.ptr]
    result = gpmr.from_array(numbers[::2]).map(lambda x: (x, x / 2)).sort().run(gpu)
    keys, values = result.to_cupy()
    assert keys.data.ptr == result.to_cupy()[0].data.ptr
    assert (keys == cupy.sort(numbers[::2])).all() and (values == keys / 2).all()
    for device in ("cpu", "python"):
        with gpmr.Engine(device) as engine:
            assert gpmr.from_array(numbers[:3]).map(lambda x: (x, x)).run(engine).to_dict() == {
                0: 0,
                1: 1,
                2: 2,
            }


def test_tensors_on_a_gpu(gpu):
    torch = pytest.importorskip("torch")
    rows = gpmr.from_array(torch.ones((9, 2), device="cuda"))
    expect(rows.map(lambda p: (0, p)).reduce(gpmr.Sum()), gpu, [(0, np.full(2, 9.0))])


def test_an_array_of_strings_loses_its_padding(engine):
    job = gpmr.from_array(np.array([b"a", b"bc"])).map(lambda text: (text, None))
    expect(job, engine, [(b"a", None), (b"bc", None)])
