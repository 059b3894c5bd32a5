"""The jobs on arrays in other libraries. One that gives a function first loads its input."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.baselines.file_peers import duckdb_connection
from gpmr.devices.memory import machine


def _arrow_table(records: Any) -> Any:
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
    connection = duckdb_connection()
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


def numpy_line(points: Any) -> list[float]:
    """The slope and the intercept, from sums in float64 that all cores take."""

    def totals(at: int) -> Any:
        z = np.array(points[at : at + (1 << 17)].T, np.float64, order="C")
        return [*z.sum(axis=1), *np.einsum("j,ij->i", z[0], z)]

    with ThreadPoolExecutor(machine.cores()) as pool:
        sums = np.sum(list(pool.map(totals, range(0, len(points), 1 << 17))), axis=0)
    x, y, xx, xy = sums / len(points)
    slope = (xy - x * y) / (xx - x * x)
    return [slope, y - slope * x]


def cupy_product(a: Any, b: Any) -> Any:
    import cupy

    return (cupy.asarray(a) @ cupy.asarray(b)).get()
