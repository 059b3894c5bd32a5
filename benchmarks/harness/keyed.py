"""Generates seeded inputs whose keys matter: visits by users, orders with their items, a graph."""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from benchmarks.harness import data

VISIT_BYTES = 133
"""The average size of a line of `visits`."""

_VISITS_PER_USER, _PAGES, _SEGMENTS, _REGIONS = 7.5, 50_000, 20, 1000
_ITEMS_PER_ORDER = 4
_PIECE_ROWS, _FILE_ROWS = 1 << 17, 1 << 22
_PRIME = 2**31 - 1  # multiples of a number below it, modulo it, all differ


def visits(path: Path, size: int) -> Path:
    """Write JSON Lines of visits, each by any user to any page from one of three countries.

    The file of the same name that ends in `.users` is Parquet, with each user's segment.
    """
    count = math.ceil(size / VISIT_BYTES)
    users = _texts("user-", np.arange(math.ceil(count / _VISITS_PER_USER)) * 48_271 % _PRIME)
    pages, countries = _texts("/page/", np.arange(_PAGES)), pa.array(["NO", "DE", "JP"])

    def piece(first: int) -> memoryview:
        random, ids = np.random.default_rng([10, first]), np.arange(first, count)[:_PIECE_ROWS]

        def any_of(choices: Any) -> Any:
            return choices.take(random.integers(0, len(choices), len(ids)))

        parts = [_texts('{"id": ', ids), ', "user": "', any_of(users), '", "country": "']
        parts += [any_of(countries), '", "page": "', any_of(pages)]
        parts += [_texts('", "ms": ', random.integers(0, 5000, len(ids)))]
        ends = any_of(pa.array([f', "agent": "Mozilla/5.0 ({os})"}}\n' for os in ("X11", "iPad")]))
        return data.joined(pc.binary_join_element_wise(*parts, ""), ends, "")

    with ThreadPoolExecutor() as pool, path.open("wb") as stream:
        stream.writelines(pool.map(piece, range(0, count, _PIECE_ROWS)))
    segments = _texts("segment-", np.arange(len(users)) % _SEGMENTS)
    parquet.write_table(pa.table({"user": users, "segment": segments}), users_of(path))
    return path


def users_of(visits: Path) -> Path:
    """Return the path of the table that goes with a file of visits."""
    return visits.with_suffix(".users")


def orders(folder: Path, items: int) -> Path:
    """Write two folders of Parquet: `orders` with sparse ids, and `items` of any order each."""
    count = math.ceil(items / _ITEMS_PER_ORDER)

    def write(name: str, first: int, total: int) -> None:
        random, size = np.random.default_rng([11, first, total]), min(_FILE_ROWS, total - first)
        if name == "orders":
            numbers, rest = np.arange(first, first + size), {"region": (0, _REGIONS)}
        else:
            numbers, rest = random.integers(0, count, size), {"cents": (1, 10_000)}
        columns = {column: random.integers(*bounds, size) for column, bounds in rest.items()}
        table = pa.table({"order_id": numbers * 48_271 % _PRIME, **columns})
        (folder / name).mkdir(parents=True, exist_ok=True)
        parquet.write_table(table, folder / name / f"part-{first:010}.parquet")

    totals = {"orders": count, "items": items}
    files = [(name, at, n) for name, n in totals.items() for at in range(0, n, _FILE_ROWS)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda file: write(*file), files))
    return folder


def edges(count: int, nodes: int) -> Any:
    """Return rows of two `int32`: any node, and one that is drawn to favour the low numbers."""
    whole = np.empty((count, 2), np.int32)

    def fill(first: int) -> None:
        random, part = np.random.default_rng([12, first]), whole[first : first + _FILE_ROWS]
        part[:, 0] = random.integers(0, nodes, len(part))
        part[:, 1] = nodes * random.random(len(part)) ** 2

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, range(0, count, _FILE_ROWS)))
    return whole


def _texts(prefix: str, numbers: Any) -> Any:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast("string"), "")
