"""Edge lists as people save them: which row is a header, and which columns hold the ends."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import click

import gpmr
from gpmr.cli import options as o
from gpmr.cli import printing
from gpmr.cli.table_input import chosen_columns, table_flags, text_options
from gpmr.io.csv.options import Declared
from gpmr.io.csv.source import DelimitedSource
from gpmr.model import types
from gpmr.model.sources import Location

_TWO_ENDS = "an edge needs a source and a target"
_COMMENTS = ("#", "%")
_COMMENT_OR_ID = (
    "it could be a comment or an edge; give its mark, as in --comment '#', or else --comment ''"
)
_KIND = r"[ _-]?(node)?[ _-]?(id|url|page)?"
_SOURCE = re.compile("(source|src|from|origin|start|citing|follower)" + _KIND)
_TARGET = re.compile("(target|tgt|dst|dest|destination|to|end|cited|followee)" + _KIND)
_NUMBER = re.compile(r"[-+]?[0-9.,]*[0-9](?:[eE][-+]?[0-9]+)?")
_LABEL = re.compile(r"[^\W\d][\w -]*|")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")

edge_list_flags = o.together(
    table_flags,
    o.comment,
    click.option("--columns", metavar="1,2", help="The columns of the source and the target."),
)


class _Refused(Exception):
    """Why a row is no edge."""


def read_edges(
    paths: list[str], engine: gpmr.Engine, columns: str | None, **flags: Any
) -> gpmr.Dataset:
    """Ids are numbers only if all are written as Python would, so `007` never meets `7`."""
    headers: dict[Location, list[str]] = {}

    def is_header(where: Location, cells: list[str], rows: list[list[str]]) -> bool:
        if _is_header(where, cells, rows):
            headers[where] = cells
        return where in headers

    options = text_options(is_header=is_header, types=Declared(types.STR), missing=(), **flags)
    rows = DelimitedSource(paths, options)
    table = rows.table()
    if not table.first_rows:
        raise gpmr.InputError("there are no edges")
    is_unsure = table.options.comment is None
    doubtful = [row[0] for row in table.first_rows if row[0].startswith(_COMMENTS)]
    if is_unsure and doubtful:
        raise gpmr.InputError(f"a row starts with {doubtful[0]!r}: {_COMMENT_OR_ID}")
    source, target = _ends(table.labels, table.first_rows, columns)
    labels = (table.labels[source], table.labels[target]) if table.labels else ("", "")

    def edge(row: Any) -> Iterator[tuple[str, str]]:
        if not row[source] or not row[target]:
            raise _Refused(f"{_TWO_ENDS}, but one is empty")
        if (row[source], row[target]) != labels:  # as in files joined by `cat`
            if is_unsure and row[0] and row[0].startswith(_COMMENTS):
                raise _Refused(_COMMENT_OR_ID)
            if not (_INTEGER.fullmatch(row[source]) and _INTEGER.fullmatch(row[target])):
                gpmr.counter("names")
            yield row[source], row[target]

    try:
        edges = o.run(gpmr.Dataset(rows).map(edge), engine)
    except gpmr.RecordError as error:
        if not isinstance(error.__cause__, _Refused):
            raise
        where = Location(error.file, error.line)
        raise gpmr.InputError(f"{where}: {error.__cause__}") from None
    if columns is None:
        _check_order(headers, table.labels or (), (source, target))
    if not (named := edges.report.counters.get("names")):
        return edges.map(_as_numbers).run(engine)
    if any(_NUMBER.fullmatch(row[at]) for row in table.first_rows for at in (source, target)):
        printing.complain(
            "note",
            "ids are compared as text, so 7, 007 and 7.0 differ; "
            f"edges with one that is no plain integer: {named:,} of {len(edges):,}",
        )
    return edges


def _ends(
    labels: tuple[str, ...] | None, rows: list[list[str]], columns: str | None
) -> tuple[int, int]:
    width, first = len(rows[0]), ", ".join(map(repr, rows[0]))
    if width < 2:
        raise gpmr.InputError(
            f"{_TWO_ENDS}, but the first row has only {first}; "
            "name what stands between them with --delimiter"
        )
    if columns is not None:
        return _chosen(columns, width)
    if named := _named(labels or ()):
        return named
    rest = [cell for row in rows for cell in row[2:] if cell]
    if width > 2 and ((labels and not labels[0]) or not all(map(_NUMBER.fullmatch, rest))):
        raise gpmr.InputError(
            f"the first row has {first}; say which are the source and the target, "
            "as in --columns 1,2"
        )
    if width > 2:
        printing.complain("note", "only columns 1 and 2 are read (--columns chooses others)")
    return 0, 1


def _as_numbers(edge: tuple[str, str]) -> tuple[int, int]:
    return int(edge[0]), int(edge[1])


def _chosen(columns: str, width: int) -> tuple[int, int]:
    given = chosen_columns(columns) or []
    if len(given) != 2 or max(given) >= width:
        raise gpmr.UsageError(
            f"--columns takes the source's and the target's, from 1 to {width}, not {columns!r}"
        )
    return given[0], given[1]


def _named(labels: tuple[str, ...] | list[str]) -> tuple[int, int] | None:
    sources, targets = (
        [at for at, label in enumerate(labels) if usual.fullmatch(label.lower().lstrip("#"))]
        for usual in (_SOURCE, _TARGET)
    )
    return (sources[0], targets[0]) if sources and targets else None


def _check_order(
    headers: dict[Location, list[str]], first: tuple[str, ...], ends: tuple[int, int]
) -> None:
    """The reader matches the columns of several files by name only if they have the same names."""
    for where, cells in headers.items():
        is_matched = {*map(str.casefold, cells)} == {*map(str.casefold, first)}
        if not is_matched and _named(cells) not in (None, ends):
            raise gpmr.InputError(
                f"{where}: the source and the target are not in the first file's columns; "
                "give the files the same header"
            )


def _is_header(where: Location, cells: list[str], rows: list[list[str]]) -> bool:
    rows = [row for row in rows if row != cells]
    nodes = {cell for row in rows for cell in row[:2]}
    recurs = nodes.intersection(filter(None, cells[:2]))
    if _named(cells) and not recurs:
        return True
    if (recurs and not _named(cells)) or any(map(_NUMBER.fullmatch, cells)):
        return False
    shown = ", ".join(map(repr, cells))
    if any(all(map(_NUMBER.fullmatch, column)) for column in zip(*rows, strict=False)):
        printing.complain("note", f"{where}: {shown} is taken to be a header (see --no-header)")
        return True
    if not all(map(_LABEL.fullmatch, cells)):
        return False
    raise gpmr.InputError(
        f"{where}: {shown} could be a header or an edge; say which with --header or --no-header, "
        "or pass over a title with --skip"
    )
