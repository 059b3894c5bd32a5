"""The jobs on arrays in NumPy, CuPy, PyTorch, Polars and DuckDB.

Where loading the input must not be timed, a peer loads it and returns the function to time.
"""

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
    """Load records into Polars, and return a function that sorts them by key."""
    import polars as pl

    frame = pl.from_arrow(_arrow_table(records))
    return lambda: frame.sort("key")


def duckdb_sort(records: Any) -> Callable[[], Any]:
    """Load records into DuckDB, and return a function that sorts them by key."""
    connection = duckdb_connection()
    connection.register("records", _arrow_table(records))
    return lambda: connection.sql("select * from records order by key").to_arrow_table()


def torch_unique(numbers: Any) -> Any:
    """Count the distinct numbers with PyTorch on the GPU, from host to host."""
    import torch

    found = torch.unique(torch.from_numpy(numbers).cuda(), return_counts=True)
    return [tensor.cpu().numpy() for tensor in found]


def resident_unique(numbers: Any) -> Callable[[], Any]:
    """Copy numbers to the GPU, and return a function that counts them there with PyTorch."""
    import torch

    on_gpu = torch.from_numpy(numbers).cuda()
    return lambda: (torch.unique(on_gpu, return_counts=True), torch.cuda.synchronize())


def resident_kmeans(points: Any, centres: Any) -> Callable[[], Any]:
    """Copy points to the GPU, and return a function that takes one k-means step with PyTorch."""
    import torch

    on_gpu, old = torch.from_numpy(points).cuda(), torch.from_numpy(centres).cuda()

    def step() -> Any:
        labels = torch.cdist(on_gpu, old).argmin(dim=1)
        sums = torch.zeros_like(old).index_add_(0, labels, on_gpu)
        return (sums / torch.bincount(labels, minlength=len(old))[:, None]).cpu().numpy()

    return step


def numpy_kmeans(points: Any, centres: Any) -> Any:
    """Return the centres after one k-means step, by the mapper's arithmetic and float64 sums."""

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
    """Return the least-squares slope and intercept, from float64 sums on all cores."""

    def totals(at: int) -> Any:
        z = np.array(points[at : at + (1 << 17)].T, np.float64, order="C")
        return [*z.sum(axis=1), *np.einsum("j,ij->i", z[0], z)]

    with ThreadPoolExecutor(machine.cores()) as pool:
        sums = np.sum(list(pool.map(totals, range(0, len(points), 1 << 17))), axis=0)
    x, y, xx, xy = sums / len(points)
    slope = (xy - x * y) / (xx - x * x)
    return [slope, y - slope * x]


def cupy_product(a: Any, b: Any) -> Any:
    """Multiply two matrices with CuPy, from host to host."""
    import cupy

    return (cupy.asarray(a) @ cupy.asarray(b)).get()


def numpy_pagerank(edges: Any, rounds: int) -> Any:
    """Return the PageRank of nodes that are numbered from 0 without gaps, with damping 0.85."""
    sources, targets = np.array(edges.T, np.int64, order="C")
    degrees = np.bincount(sources, minlength=edges.max() + 1)
    ranks = np.full(len(degrees), 1 / len(degrees))
    for _ in range(rounds):
        votes = np.bincount(targets, (ranks / np.maximum(degrees, 1))[sources], len(ranks))
        ranks = (0.15 + 0.85 * ranks[degrees == 0].sum()) / len(ranks) + 0.85 * votes
    return ranks


def torch_pagerank(edges: Any, rounds: int) -> Any:
    """Do as `numpy_pagerank` does with PyTorch on the GPU, from host to host."""
    import torch

    sources, targets = torch.from_numpy(edges).cuda().T.contiguous()
    degrees = torch.bincount(sources, minlength=int(max(sources.max(), targets.max())) + 1)
    ranks = torch.full_like(degrees, 1 / len(degrees), dtype=torch.float64)
    for _ in range(rounds):
        shares = (ranks / degrees.clamp(min=1)).index_select(0, sources)
        votes = torch.zeros_like(ranks).index_add_(0, targets, shares)
        ranks = (0.15 + 0.85 * (ranks * (degrees == 0)).sum()) / len(ranks) + 0.85 * votes
    return ranks.cpu().numpy()
