"""The same work in other engines, on all cores, and the floor: reading and copying alone."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

Rows = list[tuple[Any, ...]]


def duckdb_rows(query: str, *parameters: object) -> Rows:
    import duckdb

    with duckdb.connect() as connection:
        connection.execute("set enable_progress_bar = false")
        rows: Rows = connection.execute(query, list(map(str, parameters))).fetchall()
    return rows


def _duckdb_csv(columns: str) -> str:
    return (
        f"read_csv(?, header=false, delim=';', quote='', auto_detect=false, columns={{{columns}}})"
    )


def duckdb_stats(path: Path) -> Rows:
    table = _duckdb_csv("'name': 'VARCHAR', 'x': 'DOUBLE'")
    return duckdb_rows(
        f"select name, min(x), avg(x), max(x), count(*) from {table} group by name", path
    )


def duckdb_words(path: Path) -> Rows:
    table = _duckdb_csv("'line': 'VARCHAR'")
    words = f"select unnest(string_split(line, ' ')) as word from {table}"
    return duckdb_rows(f"select word, count(*) from ({words}) group by word", path)


def _polars_csv(path: Path, **schema: Any) -> Any:
    import polars as pl

    return pl.scan_csv(path, separator=";", has_header=False, quote_char=None, schema=schema)


def polars_stats(path: Path) -> Rows:
    import polars as pl

    groups = _polars_csv(path, name=pl.String, x=pl.Float64).group_by("name")
    query = groups.agg(least=pl.min("x"), mean=pl.mean("x"), most=pl.max("x"), count=pl.len())
    return list(query.collect(engine="streaming").rows())


def polars_words(path: Path) -> Rows:
    import polars as pl

    words = _polars_csv(path, line=pl.String).select(pl.col("line").str.split(" ").explode())
    return list(words.group_by("line").len().collect(engine="streaming").rows())


def _arrow_table(records: Any) -> Any:
    import pyarrow as pa

    def column(rows: Any) -> Any:
        offsets = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(np.ascontiguousarray(rows))]
        return pa.Array.from_buffers(pa.binary(), len(rows), buffers)

    def batch(at: int) -> Any:
        rows = records[at : at + (1 << 20)]
        return pa.record_batch({"key": column(rows[:, :10]), "value": column(rows[:, 10:])})

    with ThreadPoolExecutor() as pool:
        return pa.Table.from_batches(list(pool.map(batch, range(0, len(records), 1 << 20))))


def polars_sort(records: Any) -> Callable[[], Any]:
    import polars as pl

    frame = pl.from_arrow(_arrow_table(records))
    return lambda: frame.sort("key")


def duckdb_sort(records: Any) -> Callable[[], Any]:
    import duckdb

    connection = duckdb.connect()
    connection.execute("set enable_progress_bar = false")
    connection.register("records", _arrow_table(records))
    return lambda: connection.sql("select * from records order by key").to_arrow_table()


def torch_unique(numbers: Any) -> Any:
    import torch

    found = torch.unique(torch.from_numpy(numbers).cuda(), return_counts=True)
    return [tensor.cpu().numpy() for tensor in found]


def resident_unique(numbers: Any) -> Callable[[], Any]:
    import torch

    there = torch.from_numpy(numbers).cuda()
    return lambda: (torch.unique(there, return_counts=True), torch.cuda.synchronize())


def resident_kmeans(points: Any, centres: Any) -> Callable[[], Any]:
    import torch

    there, old = torch.from_numpy(points).cuda(), torch.from_numpy(centres).cuda()

    def step() -> Any:
        labels = torch.cdist(there, old).argmin(dim=1)
        sums = torch.zeros_like(old).index_add_(0, labels, there)
        return (sums / torch.bincount(labels, minlength=len(old))[:, None]).cpu().numpy()

    return step


def numpy_kmeans(points: Any, centres: Any) -> Any:
    """The reference: the mapper's own arithmetic, and sums in float64."""

    def totals(at: int) -> Any:
        part = points[at : at + (1 << 14)]
        labels = sum((centres[:, axis] - part[:, axis, None]) ** 2 for axis in range(4)).argmin(
            axis=1
        )
        return [np.bincount(labels, weights, len(centres)) for weights in (*part.T, None)]

    with ThreadPoolExecutor() as pool:
        *sums, sizes = np.sum(list(pool.map(totals, range(0, len(points), 1 << 14))), axis=0)
    return (sums / sizes).T


def resident_product(a: Any, b: Any) -> Callable[[], Any]:
    import cupy

    left, right = cupy.asarray(a), cupy.asarray(b)
    return lambda: (left @ right, cupy.cuda.Device().synchronize())


def installed(work: str) -> dict[str, Callable[[Any], Any]]:
    """The peers that can be imported. For "sort", each loads its input and gives what to time."""
    known = {
        "stats": {"polars": polars_stats, "duckdb": duckdb_stats},
        "words": {"polars": polars_words, "duckdb": duckdb_words},
        "sort": {"polars": polars_sort, "duckdb": duckdb_sort},
    }
    return {name: run for name, run in known[work].items() if find_spec(name)}


class BareCopy:
    """Every core reads into two pinned buffers by turns and copies them to the GPU."""

    def __init__(self, chunk: int = 16 << 20) -> None:
        import cupy

        self._chunk = chunk
        self._readers = [
            [
                (
                    np.frombuffer(cupy.cuda.alloc_pinned_memory(chunk), np.uint8, chunk),
                    cupy.cuda.alloc(chunk),
                    cupy.cuda.Stream(non_blocking=True),
                )
                for _ in range(2)
            ]
            for _ in range(min(16, os.cpu_count() or 1))
        ]

    def from_file(self, path: Path) -> None:
        with path.open("rb", buffering=0) as file:
            self._copy(path.stat().st_size, lambda host, at: os.preadv(file.fileno(), [host], at))

    def from_memory(self, array: Any) -> None:
        data = array.reshape(-1).view(np.uint8)

        def fill(host: Any, at: int) -> int:
            part = data[at : at + len(host)]
            np.copyto(host[: len(part)], part)
            return len(part)

        self._copy(len(data), fill)

    def _copy(self, total: int, fill: Callable[[Any, int], int]) -> None:
        offsets = iter(range(0, total, self._chunk))

        def read(buffers: list[Any]) -> None:
            for turn, offset in enumerate(offsets):
                host, device, stream = buffers[turn % 2]
                stream.synchronize()
                device.copy_from_host_async(host.ctypes.data, fill(host, offset), stream)
            for _, _, stream in buffers:
                stream.synchronize()

        with ThreadPoolExecutor(len(self._readers)) as pool:
            list(pool.map(read, self._readers))
