"""What can be done with a result."""

import math

import numpy as np
import pytest

import gpmr
from gpmr.devices import discovery
from gpmr.io.write import formats


def result_of(pairs, reducer=None):
    with gpmr.Engine("cpu") as engine:
        return gpmr.from_items(pairs).map(lambda p: p).reduce(reducer or gpmr.Sum()).run(engine)


def test_top_breaks_ties_in_key_order():
    result = result_of([("c", 2), ("a", 1), ("b", 2), ("d", 3)])
    assert result.top(3) == [("d", 3), ("b", 2), ("c", 2)]
    assert (len(result), len(result.top(9)), result.top(0)) == (4, 4, [])
    assert result_of([("a", None), ("b", 1)], gpmr.Max()).top(2) == [("b", 1), ("a", None)]


def test_tables_flatten_tuples_and_drop_a_none_key():
    result = result_of([(("a", 1), 2), (("a", 1), 4)], (gpmr.Sum(), gpmr.Mean()))
    assert result.to_arrow().to_pylist() == [
        {"key_0": "a", "key_1": 1, "value_0": 6, "value_1": 3.0}
    ]
    assert result.to_pandas(["k", "n", "sum", "mean"])["mean"].tolist() == [3.0]
    assert result_of([(None, 2**62)] * 4).to_arrow(["sum"]).to_pylist() == [{"sum": 2**64}]
    with pytest.raises(gpmr.UsageError, match="expected 4"):
        result.to_arrow(["k"])
    with pytest.raises(gpmr.UsageError, match="no Arrow type"):
        result_of([("a", 1), (1, 1)]).to_arrow()


def test_arrays_hold_values_exactly():
    keys, values = result_of([((1, 2), 0.5), ((3, 4), 1.5)]).to_numpy()
    assert (keys.tolist(), keys.dtype, values.dtype) == ([[1, 2], [3, 4]], np.int64, np.float64)
    keys, values = result_of([("a\0", 2**53 + 1), ("b", 0.5)]).to_numpy()
    assert (keys.tolist(), values.tolist()) == (["a\0", "b"], [2**53 + 1, 0.5])


def test_gpu_arrays_in_and_out():
    result = result_of([(1, 2), (3, 4)])
    if not discovery.gpus().found:
        with pytest.raises(gpmr.DeviceError, match="needs a GPU"):
            result.to_cupy()
        return
    _, values = result.to_cupy()
    again = gpmr.from_array(values).map(lambda x: (None, x)).reduce(gpmr.Sum()).run()
    assert again.to_dict() == {None: 6}


def test_steps_chain(engine):
    counts = gpmr.from_items("abracadabra").map(lambda c: (c, 1)).reduce(gpmr.Sum())
    for start in (counts, counts.run(engine)):
        histogram = start.map(lambda pair: (pair[1], 1)).reduce(gpmr.Count())
        assert histogram.run(engine, strict=True).to_dict() == {1: 2, 2: 2, 5: 1}
        assert start.reduce(gpmr.Count()).run(engine).to_dict() == dict.fromkeys("abcdr", 1)


def test_an_empty_result_chains_and_writes(engine, tmp_path):
    empty = gpmr.from_items([1]).map(lambda n: None).reduce(gpmr.Sum()).run(engine)
    assert len(empty.map(lambda pair: pair).reduce(gpmr.Sum()).run(engine)) == 0
    assert (empty.to_arrow().num_rows, empty.top(3), empty.report.records) == (0, [], 1)
    empty.write(tmp_path / "empty.tsv")
    assert (tmp_path / "empty.tsv").read_bytes() == b""


def test_version_1_of_the_written_format(tmp_path):
    keys = [None, 1.5, math.nan, "-", "-x", "=1+1", "@SUM(1)", "a\tb\n\\é", b"\xff\\"]
    result_of([(key, 1) for key in keys]).write(tmp_path / "out.tsv")
    cells = [r"\N", "1.5", "nan", "-", "-x", r"\=1+1", r"\@SUM(1)", r"a\tb\n\\é", r"\xff\\"]
    assert (tmp_path / "out.tsv").read_bytes() == "".join(f"{c}\t1\n" for c in cells).encode()


def test_a_file_is_replaced_only_when_asked_and_only_whole(tmp_path, write):
    def failing():
        yield b"half\n"
        raise KeyboardInterrupt

    path, result = write("old", "out.tsv"), result_of([("a", 1)])
    with pytest.raises(gpmr.OutputError, match="exists"):
        result.write(path)
    with pytest.raises(KeyboardInterrupt):
        formats.write_bytes(str(path), failing(), overwrite=True)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
    result.write(path, overwrite=True)
    assert path.read_text() == "a\t1\n"
