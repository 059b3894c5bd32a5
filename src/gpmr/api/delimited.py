"""Delimited text as a dataset."""

from __future__ import annotations

import typing
from collections.abc import Iterable, Mapping
from types import NoneType
from typing import Any

from gpmr.api import arguments
from gpmr.api.dataset import Dataset
from gpmr.io.csv.options import LONGEST_CELL, TYPES, CsvOptions, Declared
from gpmr.io.fs import hive, paths
from gpmr.io.text import encodings
from gpmr.model.errors import UsageError


def read_csv(
    paths: paths.Paths,
    *,
    delimiter: str | None = None,
    header: bool | None = None,
    names: Iterable[str] | None = None,
    types: Any = None,
    encoding: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    missing: str | Iterable[str] | None = None,
    quote: str = '"',
    comment: str | None = None,
    skip: int = 0,
    fill: bool = False,
    strip: bool = True,
    longest_cell: int = LONGEST_CELL,
    escape: str | None = None,
    dialect: str | None = None,
    keep_empty_rows: bool = False,
    partitions: hive.Partitions = False,
) -> Dataset:
    """Each row, whose cells are `row.city`, `row["city"]` or `row[0]`. A missing cell is None.

    What is left as None is found from the start of the input, with an `InputWarning` where that is
    a guess. `types` is `str`, `int`, `float`, `bool`, `date` or `datetime`, for every column, or a
    list of them, or a dict by name or position. `missing` has the texts that stand for None.
    `skip` passes over each file's first lines, `fill` lets rows be short, `strip` drops the spaces
    around unquoted text, and `longest_cell` bounds the bytes of a cell that spans lines.

    `escape` is the character before a quote within quotes, as Spark writes them. The `dialect`
    "gpmr-tsv" reads the tab-separated rows that gpmr writes. `keep_empty_rows` makes a row of a
    line that has only delimiters. With `partitions`, folders such as `year=2024` give columns.
    """
    from gpmr.io.csv.source import DelimitedSource

    if header not in (None, True, False) or type(header) is int:
        raise UsageError(f"header is True or False, not {header!r}; skip= passes over lines")
    if not isinstance(skip, int) or skip < 0:
        raise UsageError(f"skip must be a number of lines, not {skip!r}")
    options = CsvOptions(
        delimiter=delimiter,
        header=header,
        names=_names(names),
        types=_types(types),
        encoding=None if encoding is None else encodings.codec_name(encoding),
        decimal=decimal,
        thousands=thousands,
        missing=_texts("missing", [missing] if isinstance(missing, str) else missing),
        quote=quote,
        comment=comment,
        skip=skip,
        fill=bool(fill),
        strip=bool(strip),
        longest_cell=arguments.count("longest_cell", longest_cell) or LONGEST_CELL,
        escape="" if escape in (None, quote) else escape,
        dialect=dialect,
        keep_empty_rows=bool(keep_empty_rows),
        partitions=hive.check_partitions(partitions),
    )
    return Dataset(DelimitedSource(paths, options))


def _texts(option: str, given: Any) -> tuple[str, ...] | None:
    if given is None:
        return None
    texts = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (None,)
    if not all(isinstance(text, str) for text in texts):
        raise UsageError(f"{option} must be a list of str, not {given!r}")
    return tuple(map(str, texts))


def _names(given: Any) -> tuple[str, ...] | None:
    names = _texts("names", given)
    if names is not None and (not names or len(set(names)) < len(names)):
        raise UsageError(f"names must have a different name for each column, not {list(names)}")
    return names


def _types(given: Any) -> Declared | dict[str | int, Declared] | None:
    if isinstance(given, list | tuple):
        given = dict(enumerate(given))
    if isinstance(given, Mapping):
        return {key: _declared(type_) for key, type_ in given.items() if type_ is not None}
    return None if given is None else _declared(given)


def _declared(given: Any) -> Declared:
    members = typing.get_args(given) if NoneType in typing.get_args(given) else (given,)
    found = [member for member in members if member is not NoneType]
    if len(found) != 1 or not isinstance(found[0], type) or found[0] not in TYPES:
        known = ", ".join(type_.__name__ for type_ in TYPES)
        raise UsageError(f"a column's type is one of {known}, perhaps `| None`, not {given!r}")
    return Declared(TYPES[found[0]], gappy=len(members) > 1)
