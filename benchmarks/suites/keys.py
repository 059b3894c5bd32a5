"""Jobs whose cost lies in their keys: hot ones, look-ups, a large join and PageRank."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pyarrow import parquet

import gpmr
from benchmarks.baselines import array_peers, floors
from benchmarks.harness import checks, data, keyed
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require, run_compiled
from benchmarks.harness.rows import Row, Time
from benchmarks.suites.files import Input, Measurement, measure
from gpmr import apps

_VISITS_BYTES, _ITEMS, _VALUES, _EDGES = 2e9, 120e6, 20e6, 100e6
_LONG_GROUPS, _EDGES_PER_NODE, _ROUNDS = 8, 20, 20


def user_by(field: str, visit: Any) -> tuple[str, str]:
    return visit[field], visit["user"]


def distinct_values(key: str, users: Sequence[str]) -> Iterator[tuple[str, int]]:
    yield key, len(set(users))


def hot_keys(bench: Bench) -> None:
    """Time a reducer that counts distinct users, for each of 3 countries and of 50,000 pages."""

    def job(field: str, path: Path) -> gpmr.Pairs:
        return gpmr.read_jsonl(path).map(partial(user_by, field)).reduce(distinct_values)

    visits = Input.generate(bench, keyed.visits, _VISITS_BYTES)
    for field, keys in (("country", "3"), ("page", "50,000")):
        work = f"`len(set(values))` for {keys} keys"
        found = measure(bench, work, visits, partial(job, field), shuffles=True)
        found.add_peers(bench, f"users by {field}", visits)
        found.aim_to_beat("DuckDB", cuda=4, cpu=1)


def by_remainder(number: int) -> tuple[int, int]:
    return number % _LONG_GROUPS, number // _LONG_GROUPS


def smoothed(key: int, values: Sequence[int]) -> Iterator[tuple[int, tuple[float, int]]]:
    """Yield a moving average that drops at once to a lower value, and how often it did."""
    level, drops = 0.0, 0
    for value in values:
        if value < level / 2:
            level, drops = value, drops + 1
        level = 0.9 * level + 0.1 * value
    yield key, (level, drops)


def long_groups(bench: Bench) -> None:
    """Time a reducer whose loop no fold can replace, over a few very long groups."""
    numbers = data.integers(bench.scaled(_VALUES), 1 << 30)
    job = gpmr.from_array(numbers).map(by_remainder).reduce(smoothed)
    work, rows = f"A reducer with a loop, {_LONG_GROUPS} keys", list[Row]()
    first = (numbers[numbers % _LONG_GROUPS == 0] // _LONG_GROUPS).tolist()
    answers = [list(smoothed(0, first))]
    for device in bench.devices:
        with gpmr.Engine(device) as engine:
            run = partial(run_compiled, job, engine)
            row, result = bench.measure(work, device, run, size=numbers.nbytes)
        row.floor = floors.memory_pass(bench, device, numbers.nbytes)
        rows.append(row)
        answers.append(list(result))
    require(answers[1][:1] == answers[0] and answers[1] == answers[-1], work)
    if rows[1:]:
        rows[0].aim_within(1, Time("the CPU", rows[1].seconds))


def by_segment(segments: Mapping[str, str], visit: Any) -> tuple[str, int]:
    return segments[visit["user"]], visit["ms"]


def lookups(bench: Bench) -> None:
    """Time looking up each visit's user, in a dict and in an earlier result's `lookup()`."""
    visits = Input.generate(bench, keyed.visits, _VISITS_BYTES)
    table = parquet.read_table(keyed.users_of(visits.path))
    segments = dict(zip(*table.to_pydict().values(), strict=True))

    def job(found: Mapping[str, str], path: Path) -> gpmr.Pairs:
        return gpmr.read_jsonl(path).map(partial(by_segment, found)).reduce(gpmr.Sum())

    work = f"A look-up in a dict of {len(segments):,} entries"
    in_dict = measure(bench, work, visits, partial(job, segments), shuffles=True)
    in_dict.add_peers(bench, "segments", visits)
    in_dict.aim_to_beat("DuckDB", cuda=3, cpu=1)
    in_lookup = Measurement({}, in_dict.answer)
    for device, known in in_dict.rows.items():
        with gpmr.Engine(device) as engine:
            users = run_compiled(gpmr.from_arrow(table).map(lambda row: (row[0], row[1])), engine)

            def run(users: gpmr.Result = users, engine: gpmr.Engine = engine) -> gpmr.Result:
                return run_compiled(job(users.lookup(), visits.path), engine)

            row, result = bench.measure("The same with `lookup()`", device, run, size=visits.size)
        require(checks.agree(checks.as_rows(result), in_dict.answer), row.work)
        row.peers, row.floor, in_lookup.rows[device] = known.peers, known.floor, row
    in_lookup.aim_to_beat("DuckDB", cuda=8, cpu=1)


def large_join(bench: Bench) -> None:
    """Time joining orders with four times as many items in no order, and then a group-by."""

    def job(folder: Path) -> gpmr.Pairs:
        orders = gpmr.read_parquet(folder / "orders").map(lambda row: (row.order_id, row.region))
        items = gpmr.read_parquet(folder / "items").map(lambda row: (row.order_id, row.cents))
        return orders.join(items).map(lambda match: match[1]).reduce(gpmr.Sum())

    tables = Input.generate(bench, keyed.orders, _ITEMS)
    tables.pattern, items = "*/*.parquet", bench.scaled(_ITEMS)
    work = f"A join of {items // 4:,} rows with {items:,}, then a group-by"
    found = measure(bench, work, tables, job, shuffles=True)
    found.add_peers(bench, "regions", tables)
    found.aim_to_beat("DuckDB", cuda=5, cpu=0.7)


def pagerank(bench: Bench) -> None:
    """Time PageRank from edges on the host to ranks on the host."""
    count = bench.scaled(_EDGES, 10_000)
    edges, work = keyed.edges(count, count // _EDGES_PER_NODE), f"PageRank, {_ROUNDS} rounds"
    with gpmr.Engine(bench.device) as engine:
        run = partial(apps.pagerank, gpmr.from_array(edges), rounds=_ROUNDS, engine=engine)
        row, ranking = bench.measure(work, bench.device, run, size=edges.nbytes)
    row.floor = floors.copying(bench, edges) if bench.on_gpu else None
    row.floor = row.floor or floors.memory_pass(bench, "cpu", _ROUNDS * edges.nbytes)
    has_torch = bench.with_torch
    rank = array_peers.torch_pagerank if has_torch else array_peers.numpy_pagerank
    peer, ranks = bench.time("PyTorch" if has_torch else "NumPy", partial(rank, edges, _ROUNDS))
    require(np.allclose(ranking.ranks, ranks, rtol=1e-9, atol=0), work)
    row.peers.append(peer)
    if has_torch:
        row.aim_within(2, peer)
