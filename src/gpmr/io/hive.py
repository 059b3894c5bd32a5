"""Columns that are kept in the names of folders, as in `sales/year=2024/part-0.parquet`."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from gpmr.io import remote

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def cells_in(path: str) -> dict[str, str | None]:
    path = path.partition("?")[0] if remote.is_url(path) else path
    folders = (folder.partition("=") for folder in path.split("/")[:-1])
    return {
        unquote(key): None if text == _NULL else unquote(text)
        for key, sign, text in folders
        if key and sign
    }


def is_integer(text: str) -> bool:
    """Only if it is written as Python would, so that `007` stays text."""
    return bool(_INTEGER.fullmatch(text))


def type_of(texts: list[str | None]) -> Any:
    import pyarrow as pa

    whole = all(text is None or is_integer(text) for text in texts)
    return pa.int64() if whole else pa.string()


def column_of(text: str | None, type_: Any, count: int) -> Any:
    import pyarrow as pa

    if text is None:
        return pa.chunked_array([pa.nulls(count, type_)])
    entry, first = pa.array([text]), pa.repeat(pa.scalar(0, pa.int32()), count)
    with suppress(pa.ArrowException):  # it is reported with the column's name, when that is read
        entry = entry.cast(type_)
    return pa.chunked_array([pa.DictionaryArray.from_arrays(first, entry, safe=False)])
