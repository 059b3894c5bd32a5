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


def _duckdb(query: str, path: Path) -> Rows:
    import duckdb

    with duckdb.connect() as connection:
        connection.execute("set enable_progress_bar = false")
        rows: Rows = connection.execute(query, [str(path)]).fetchall()
    return rows


def _duckdb_csv(columns: str) -> str:
    return (
        f"read_csv(?, header=false, delim=';', quote='', auto_detect=false, columns={{{columns}}})"
    )


def duckdb_stats(path: Path) -> Rows:
    table = _duckdb_csv("'name': 'VARCHAR', 'x': 'DOUBLE'")
    return _duckdb(
        f"select name, min(x), avg(x), max(x), count(*) from {table} group by name", path
    )


def duckdb_words(path: Path) -> Rows:
    table = _duckdb_csv("'line': 'VARCHAR'")
    words = f"select unnest(string_split(line, ' ')) as word from {table}"
    return _duckdb(f"select word, count(*) from ({words}) group by word", path)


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


def installed(work: str) -> dict[str, Callable[[Path], Rows]]:
    """The peers that can be imported, for "stats" or "words"."""
    known = {
        "stats": {"polars": polars_stats, "duckdb": duckdb_stats},
        "words": {"polars": polars_words, "duckdb": duckdb_words},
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

    def __call__(self, path: Path) -> None:
        offsets = iter(range(0, path.stat().st_size, self._chunk))

        def read(buffers: list[Any]) -> None:
            with path.open("rb", buffering=0) as file:
                for turn, offset in enumerate(offsets):
                    host, device, stream = buffers[turn % 2]
                    stream.synchronize()
                    size = os.preadv(file.fileno(), [host], offset)
                    device.copy_from_host_async(host.ctypes.data, size, stream)
            for _, _, stream in buffers:
                stream.synchronize()

        with ThreadPoolExecutor(len(self._readers)) as pool:
            list(pool.map(read, self._readers))
