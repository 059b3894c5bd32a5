"""The jobs on files in Polars, DuckDB and grep, on all cores.

Each is told the columns and their types. In the plain word count they split at single spaces,
which is less work than `str.split`. grep is a whole process in the C locale, where it is fastest.
"""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import checks
from benchmarks.harness.checks import Answer
from gpmr.apps._urls import REQUEST

RARE = "xyz"
"""The text that grep searches for, which is on about one line in 2,000."""

# The peers' regular expressions have no lookahead, and no line of the generated log needs it.
_REQUEST = "^" + REQUEST.pattern.replace("(?!HTTP/)", "")
_PLAIN = "header=false, quote='', auto_detect=false"
_LINES = f"read_csv($1, {_PLAIN}, delim='\t', columns={{line: text}})"
_READINGS = f"read_csv($1, {_PLAIN}, delim=';', columns={{name: text, x: double}})"
_SALES = (
    "read_csv($1, header=true, auto_detect=false, columns="
    "{customer: bigint, day: date, city: text, product: text, quantity: bigint, price: double})"
)
_EVENTS = "read_json($1, format='newline_delimited', columns={id: bigint, ms: bigint, text: text})"
_STATUSES = "read_json($1 || '/*', format='newline_delimited', columns={status: int, ms: bigint})"
FOLDER_LINES = _LINES.replace("$1", "$1 || '/*'")
"""A folder's lines, for `from_json`. On many cores that is faster than `read_json`."""
_STATUS = """'{"status": "int", "ms": "bigint"}'"""
_STATUS_LINES = f"(select unnest(from_json(line, {_STATUS})) from {FOLDER_LINES})"
_CLEANED = f"(select id, ms / 1000 as seconds, lower(trim(text)) as text from {_EVENTS})"
_FIRSTS = f"(select min(id) as id, arg_min(seconds, id) as seconds from {_CLEANED} group by text)"
_REVENUE = "l_extendedprice * (1 - l_discount)"
_Q1 = f"""
    select l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice), sum({_REVENUE}),
        sum({_REVENUE} * (1 + l_tax)), avg(l_quantity), avg(l_extendedprice), avg(l_discount),
        count(*)
    from read_parquet($1 || '/lineitem/*')
    where l_shipdate <= date '1998-09-02'
    group by all order by all
"""
_Q3 = f"""
    select l_orderkey, sum({_REVENUE}) as revenue, o_orderdate, o_shippriority
    from read_parquet($1 || '/customer/*'), read_parquet($1 || '/orders/*'),
        read_parquet($1 || '/lineitem/*')
    where c_mktsegment = 'BUILDING' and c_custkey = o_custkey and l_orderkey = o_orderkey
        and o_orderdate < date '1995-03-15' and l_shipdate > date '1995-03-15'
    group by all order by revenue desc, o_orderdate, l_orderkey limit 10
"""
_VISITS = (
    "read_json($1, format='newline_delimited', "
    "columns={user: text, country: text, page: text, ms: bigint})"
)
_SEGMENTS = f"""
    select segment, sum(ms) from {_VISITS} join read_parquet($1 || '.users') using (user)
    group by segment
"""
_REGIONS = """
    select region, sum(cents)
    from read_parquet($1 || '/orders/*') join read_parquet($1 || '/items/*') using (order_id)
    group by region
"""
_WORDS = "unnest(string_split(line, ' '))"


def duckdb_connection() -> Any:
    """Open an in-memory database that prints no progress bar."""
    import duckdb

    connection = duckdb.connect()
    connection.execute("set enable_progress_bar = false")
    return connection


def _duckdb(query: str, path: Path, *parameters: str) -> Answer:
    with duckdb_connection() as connection:
        return list(connection.execute(query, [str(path), *parameters]).fetchall())


def _counts(words: str) -> str:
    return f"select word, count(*) from (select {words} as word from {_LINES}) group by word"


def _totals(sales: str) -> str:
    return f"select city, sum(quantity * price), count(*) from {sales} group by city"


def _duckdb_urls(path: Path) -> Answer:
    """Count the URLs, and drop the misses afterwards: a `where` would match the pattern twice."""
    return [
        row for row in _duckdb(_counts("regexp_extract(line, $2, 1)"), path, _REQUEST) if row[0]
    ]


def _duckdb_distinct(path: Path) -> Callable[[], Answer]:
    connection = duckdb_connection()
    connection.execute(f"create table counts as {_counts(_WORDS)} order by word", [str(path)])
    return lambda: checks.digest(connection.table("counts").to_arrow_table())


def _polars_counts(words: Callable[[Any], Any], path: Path) -> Any:
    import polars as pl

    lines = pl.scan_csv(
        path, separator="\t", has_header=False, quote_char=None, schema={"line": pl.String}
    )
    return lines.select(words(pl.col("line"))).group_by("line").len().collect(engine="streaming")


def _polars_rows(words: Callable[[Any], Any], path: Path) -> Answer:
    return list(_polars_counts(words, path).drop_nulls().rows())


def _polars_words(line: Any) -> Any:
    return line.str.split(" ").explode()


def _polars_distinct(path: Path) -> Callable[[], Answer]:
    frame = _polars_counts(_polars_words, path).sort("line")
    return lambda: checks.digest(frame.to_arrow())


def _polars_stats(path: Path) -> Answer:
    import polars as pl

    schema = {"name": pl.String, "x": pl.Float64}
    table = pl.scan_csv(path, separator=";", has_header=False, quote_char=None, schema=schema)
    folds = {"least": pl.min("x"), "mean": pl.mean("x"), "most": pl.max("x"), "count": pl.len()}
    return list(table.group_by("name").agg(**folds).collect(engine="streaming").rows())


def _polars_totals(path: Path) -> Answer:
    import polars as pl

    sales = pl.scan_parquet(path / "*.parquet") if path.is_dir() else pl.scan_csv(path)
    totals = sales.group_by("city").agg((pl.col("quantity") * pl.col("price")).sum(), pl.len())
    return list(totals.collect(engine="streaming").rows())


def _grep(command: str, path: Path) -> Answer:
    """Return the lines that have `RARE`. The exit status is ignored, since no match gives 1."""
    environment = os.environ | {"LC_ALL": "C"}
    done = subprocess.run([command, RARE, path], capture_output=True, env=environment, check=False)
    return [(line,) for line in done.stdout.decode().splitlines()]


_GREP = (
    {"ripgrep": partial(_grep, "rg")} if shutil.which("rg") else {"grep": partial(_grep, "grep")}
)

QUERIES: dict[str, dict[str, Callable[[Path], Any]]] = {
    "stats": {
        "Polars": _polars_stats,
        "DuckDB": partial(
            _duckdb, f"select name, min(x), avg(x), max(x), count(*) from {_READINGS} group by name"
        ),
    },
    "words": {
        "DuckDB": partial(_duckdb, _counts(_WORDS)),
        "Polars": partial(_polars_rows, _polars_words),
    },
    "lowered": {
        "DuckDB": partial(_duckdb, _counts("unnest(string_split(lower(line), ' '))")),
        "Polars": partial(_polars_rows, lambda line: _polars_words(line.str.to_lowercase())),
    },
    "distinct": {"DuckDB": _duckdb_distinct, "Polars": _polars_distinct},
    "urls": {
        "Polars": partial(_polars_rows, lambda line: line.str.extract(_REQUEST, 1)),
        "DuckDB": _duckdb_urls,
    },
    "findall": {
        "Polars": partial(_polars_rows, lambda line: line.str.extract_all(r"\w+").explode()),
        "DuckDB": partial(_duckdb, _counts(r"unnest(regexp_extract_all(line, '\w+'))")),
    },
    "grep": {
        **_GREP,
        "DuckDB": partial(
            _duckdb, f"select line from {_LINES} where regexp_matches(line, '{RARE}')"
        ),
    },
    "parquet": {
        "DuckDB": partial(_duckdb, _totals("read_parquet($1 || '/*.parquet')")),
        "Polars": _polars_totals,
    },
    "csv": {"DuckDB": partial(_duckdb, _totals(_SALES)), "Polars": _polars_totals},
    "compressed": {
        name: partial(_duckdb, f"select status, sum(ms), count(*) from {source} group by status")
        for name, source in [("DuckDB by lines", _STATUS_LINES), ("DuckDB", _STATUSES)]
    },
    **{
        f"users by {key}": {
            "DuckDB": partial(
                _duckdb, f"select {key}, count(distinct user) from {_VISITS} group by {key}"
            )
        }
        for key in ("country", "page")
    },
    "segments": {"DuckDB": partial(_duckdb, _SEGMENTS)},
    "regions": {"DuckDB": partial(_duckdb, _REGIONS)},
    "q1": {"DuckDB": partial(_duckdb, _Q1)},
    "q3": {"DuckDB": partial(_duckdb, _Q3)},
    "distinct count": {"DuckDB": partial(_duckdb, f"select count(distinct text) from {_CLEANED}")},
    "distinct sums": {
        "DuckDB": partial(_duckdb, f"select count(*), sum(id), sum(seconds) from {_FIRSTS}")
    },
}
"""Each job's queries by peer, the usually faster one first. A query that ends with the peer's own
table returns a function that converts the table to an answer, so that this is not timed."""
