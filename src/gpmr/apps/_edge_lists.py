"""Edge lists as people save them: which row is a header, and which columns hold the ends.

Nothing is guessed in silence: a likely reading gives a note, and a doubtful one an error. Only the
commands use this module, so its messages name their options.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import gpmr

Ends = tuple[int, int]
"""The columns of an edge's source and target, from 0."""
Notify = Callable[[str], None]
"""A function that tells the user of a guess."""

_TWO_ENDS = "an edge needs a source and a target"
_COMMENTS = ("#", "%")
_COMMENT_OR_ID = (
    "it could be a comment or an edge; give its mark, as in --comment '#', or else --comment ''"
)
_ID_SUFFIX = r"[ _-]?(node)?[ _-]?(id|url|page)?"
_SOURCE = re.compile("(source|src|from|origin|start|citing|follower)" + _ID_SUFFIX)
_TARGET = re.compile("(target|tgt|dst|dest|destination|to|end|cited|followee)" + _ID_SUFFIX)
_NUMBER = re.compile(r"[-+]?[0-9.,]*[0-9](?:[eE][-+]?[0-9]+)?")
_LABEL = re.compile(r"[^\W\d][\w -]*|")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class NotAnEdge(Exception):
    """A row that is not an edge. The message says why."""


def check_first_rows(rows: list[list[str]], *, is_unsure: bool) -> None:
    """Raise `InputError` unless the first rows of the input could all be edges.

    `is_unsure` says that it is not known whether the text has comments.
    """
    if not rows:
        raise gpmr.InputError("there are no edges")
    doubtful = [row[0] for row in rows if row[0].startswith(_COMMENTS)]
    if is_unsure and doubtful:
        raise gpmr.InputError(f"a row starts with {doubtful[0]!r}: {_COMMENT_OR_ID}")
    if len(rows[0]) < 2:
        raise gpmr.InputError(
            f"{_TWO_ENDS}, but the first row has only {_listed(rows[0])}; "
            "name what stands between them with --delimiter"
        )


def find_ends(header: Sequence[str] | None, rows: list[list[str]], notify: Notify) -> Ends:
    """Return the columns that the header names, or else the first two if the rest are numbers."""
    if named := _named_ends(header or ()):
        return named
    if len(rows[0]) > 2:
        rest = [cell for row in rows for cell in row[2:] if cell]
        if (header and not header[0]) or not all(map(_NUMBER.fullmatch, rest)):
            raise gpmr.InputError(
                f"the first row has {_listed(rows[0])}; say which are the source and the target, "
                "as in --columns 1,2"
            )
        notify("only columns 1 and 2 are read (--columns chooses others)")
    return 0, 1


def edges(
    rows: gpmr.Dataset, header: Sequence[str] | None, ends: Ends, *, is_unsure: bool
) -> gpmr.Pairs:
    """Return the job that gives each row's `(source, target)` as text.

    The counter `names` has the number of edges with an id that is not a plain integer. A row with
    an empty end raises `NotAnEdge`, as does one that looks like a comment if `is_unsure`.
    """
    source, target = ends
    labels = (header[source], header[target]) if header else ("", "")

    def edge(row: Any) -> Iterator[tuple[str, str]]:
        if not row[source] or not row[target]:
            raise NotAnEdge(f"{_TWO_ENDS}, but one is empty")
        if (row[source], row[target]) != labels:  # files joined by `cat` repeat their header
            if is_unsure and row[0] and row[0].startswith(_COMMENTS):
                raise NotAnEdge(_COMMENT_OR_ID)
            if not (_INTEGER.fullmatch(row[source]) and _INTEGER.fullmatch(row[target])):
                gpmr.counter("names")
            yield row[source], row[target]

    return rows.map(edge)


def with_typed_ids(
    found: gpmr.Result, rows: list[list[str]], ends: Ends, engine: gpmr.Engine, notify: Notify
) -> gpmr.Dataset:
    """Return the result of `edges` with integer ids if all are plain integers, or else as it is.

    An integer is plain if Python would write it so, which keeps `007` apart from `7`. `rows` are
    the input's first.
    """
    if not (named := found.report.counters.get("names")):
        return found.map(_as_numbers).run(engine)
    if any(_NUMBER.fullmatch(row[at]) for row in rows for at in ends):
        notify(
            "ids are compared as text, so 7, 007 and 7.0 differ; "
            f"edges with one that is no plain integer: {named:,} of {len(found):,}",
        )
    return found


def _as_numbers(edge: tuple[str, str]) -> tuple[int, int]:
    return int(edge[0]), int(edge[1])


def _listed(cells: list[str]) -> str:
    return ", ".join(map(repr, cells))


def _named_ends(labels: Sequence[str]) -> Ends | None:
    """Return the columns whose labels are usual for a source and a target, if there are both."""
    sources, targets = (
        [at for at, label in enumerate(labels) if usual.fullmatch(label.lower().lstrip("#"))]
        for usual in (_SOURCE, _TARGET)
    )
    return (sources[0], targets[0]) if sources and targets else None


def check_headers(headers: Mapping[Any, list[str]], first: Sequence[str], ends: Ends) -> None:
    """Raise `InputError` if a file's header puts the ends in other columns than the first file's.

    `headers` are keyed by their location. The reader reorders a file's columns by name only if
    the file has the same names as the first.
    """
    for where, cells in headers.items():
        is_matched = {*map(str.casefold, cells)} == {*map(str.casefold, first)}
        if not is_matched and _named_ends(cells) not in (None, ends):
            raise gpmr.InputError(
                f"{where}: the source and the target are not in the first file's columns; "
                "give the files the same header"
            )


def is_header(where: object, cells: list[str], rows: list[list[str]], notify: Notify) -> bool:
    """Return whether `cells`, the row at `where`, is the header of the `rows` below it.

    Raise `InputError` if it could as well be an edge.
    """
    rows = [row for row in rows if row != cells]
    nodes = {cell for row in rows for cell in row[:2]}
    recurs = nodes.intersection(filter(None, cells[:2]))
    if _named_ends(cells) and not recurs:
        return True
    if (recurs and not _named_ends(cells)) or any(map(_NUMBER.fullmatch, cells)):
        return False
    shown = _listed(cells)
    if any(all(map(_NUMBER.fullmatch, column)) for column in zip(*rows, strict=False)):
        notify(f"{where}: {shown} is taken to be a header (see --no-header)")
        return True
    if not all(map(_LABEL.fullmatch, cells)):
        return False
    raise gpmr.InputError(
        f"{where}: {shown} could be a header or an edge; say which with --header or --no-header, "
        "or pass over a title with --skip"
    )
