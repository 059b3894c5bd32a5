"""The jobs of `files.py` in DuckDB, Polars and grep. Each is told the columns and their types."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks.peers import Rows, duckdb_rows
from gpmr.apps._urls import REQUEST

RARE = "xyz"

_REQUEST = "^" + REQUEST.pattern
_LINES = "read_csv($1, header=false, delim='\t', quote='', auto_detect=false, columns={line: text})"
_TOTALS = "select city, sum(quantity * price), count(*) from {} group by city"


def duckdb_urls(path: Path) -> Rows:
    urls = f"select regexp_extract(line, $2, 1) as url from {_LINES}"
    # A `where` would be pushed down, and the pattern matched twice.
    counts = duckdb_rows(f"select url, count(*) from ({urls}) group by url", path, _REQUEST)
    return [row for row in counts if row[0]]


def duckdb_findall(path: Path) -> Rows:
    words = rf"select unnest(regexp_extract_all(line, '\w+')) as word from {_LINES}"
    return duckdb_rows(f"select word, count(*) from ({words}) group by word", path)


def duckdb_grep(path: Path) -> Rows:
    return duckdb_rows(f"select line from {_LINES} where regexp_matches(line, '{RARE}')", path)


def duckdb_parquet(folder: Path) -> Rows:
    return duckdb_rows(_TOTALS.format("read_parquet($1)"), folder / "*.parquet")


def duckdb_csv(path: Path) -> Rows:
    columns = (
        "{customer: bigint, day: date, city: text, product: text, quantity: bigint, price: double}"
    )
    table = f"read_csv($1, header=true, auto_detect=false, columns={columns})"
    return duckdb_rows(_TOTALS.format(table), path)


def _polars_lines(path: Path) -> Any:
    import polars as pl

    schema = {"line": pl.String}
    return pl.scan_csv(path, separator="\t", has_header=False, quote_char=None, schema=schema)


def polars_urls(path: Path) -> Rows:
    import polars as pl

    urls = _polars_lines(path).select(pl.col("line").str.extract(_REQUEST, 1)).drop_nulls()
    return list(urls.group_by("line").len().collect(engine="streaming").rows())


def polars_findall(path: Path) -> Rows:
    import polars as pl

    words = _polars_lines(path).select(pl.col("line").str.extract_all(r"\w+").explode())
    return list(words.group_by("line").len().collect(engine="streaming").rows())


def command_grep(command: str, path: Path) -> Rows:
    """In the C locale, where GNU grep is at its fastest. It exits with 1 if it finds nothing."""
    environment = os.environ | {"LC_ALL": "C"}
    done = subprocess.run([command, RARE, path], capture_output=True, env=environment, check=False)
    return [(line,) for line in done.stdout.decode().splitlines()]


def installed(part: str) -> dict[str, Callable[[Path], Rows]]:
    """The peers of a part that are there. A note names each of the others."""
    tool = "rg" if shutil.which("rg") else "grep"
    known = {
        "urls": {"duckdb": duckdb_urls, "polars": polars_urls},
        "findall": {"duckdb": duckdb_findall, "polars": polars_findall},
        "grep": {"duckdb": duckdb_grep, tool: partial(command_grep, tool)},
        "parquet": {"duckdb": duckdb_parquet},
        "csv": {"duckdb": duckdb_csv},
    }
    found = {}
    for name, run in known[part].items():
        if shutil.which(name) if name == tool else find_spec(name):
            found[name] = run
        else:
            print(f"{part}: {name} is not installed, and is left out", file=sys.stderr)
    return found
