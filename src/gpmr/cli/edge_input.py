"""The input of the commands that take edge lists: their options, and opening the files."""

from __future__ import annotations

from typing import Any

import click

import gpmr
from gpmr.apps import _edge_lists
from gpmr.cli import options, printing
from gpmr.cli.table_input import chosen_columns, table_flags, text_options
from gpmr.io.csv.options import Declared
from gpmr.io.csv.source import DelimitedSource
from gpmr.model import types
from gpmr.model.sources import Location

edge_list_flags = options.together(
    table_flags,
    options.comment,
    click.option("--columns", metavar="1,2", help="The columns of the source and the target."),
)


def read_edges(
    paths: list[str], engine: gpmr.Engine, columns: str | None, **flags: Any
) -> gpmr.Dataset:
    """Run the jobs that read edge lists, and return their `(source, target)` records."""
    headers: dict[Location, list[str]] = {}

    def is_header(where: Location, cells: list[str], rows: list[list[str]]) -> bool:
        if _edge_lists.is_header(where, cells, rows, printing.note):
            headers[where] = cells
        return where in headers

    csv_options = text_options(is_header=is_header, types=Declared(types.STR), missing=(), **flags)
    rows = DelimitedSource(paths, csv_options)
    table = rows.schema()
    is_unsure = table.options.comment is None
    _edge_lists.check_first_rows(table.first_rows, is_unsure=is_unsure)
    if columns is None:
        ends = _edge_lists.find_ends(table.labels, table.first_rows, printing.note)
    else:
        ends = _parse_ends(columns, len(table.first_rows[0]))
    pairs = _edge_lists.edges(gpmr.Dataset(rows), table.labels, ends, is_unsure=is_unsure)
    try:
        edges = options.run(pairs, engine)
    except gpmr.RecordError as error:
        if not isinstance(error.__cause__, _edge_lists.NotAnEdge):
            raise
        where = Location(error.file, error.line)
        raise gpmr.InputError(f"{where}: {error.__cause__}") from None
    if columns is None:
        _edge_lists.check_headers(headers, table.labels or (), ends)
    return _edge_lists.with_typed_ids(edges, table.first_rows, ends, engine, printing.note)


def _parse_ends(columns: str, width: int) -> tuple[int, int]:
    given = chosen_columns(columns) or []
    if len(given) != 2 or max(given) >= width:
        raise gpmr.UsageError(
            f"--columns takes the source's and the target's, from 1 to {width}, not {columns!r}"
        )
    return given[0], given[1]
