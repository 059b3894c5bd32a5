"""Partition columns, which are kept in the names of folders: `sales/year=2024/part-0.parquet`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from datetime import date, datetime
from typing import Any, NamedTuple
from urllib.parse import unquote

from gpmr.io.fs import remote
from gpmr.model.errors import InputError, UsageError

Partitions = bool | Mapping[str, type]
"""Whether folders give columns. A mapping says that they do, and declares the types of some."""

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class PartitionColumn(NamedTuple):
    type: type
    declared: bool
    cells: dict[str, Any]
    """The value in each file that lies under such a folder, by the file's path."""


def checked(partitions: Any) -> Partitions:
    """Return a reader's `partitions` argument as a bool or a new dict, or raise UsageError."""
    if isinstance(partitions, bool):
        return partitions
    if not isinstance(partitions, Mapping) or not all(isinstance(key, str) for key in partitions):
        raise UsageError(
            "partitions is True, False or types by name, such as {'day': datetime.date}, "
            f"not {partitions!r}"
        )
    for name, type_ in partitions.items():
        if not isinstance(type_, type) or type_ not in _PARSERS:
            known = ", ".join(known.__name__ for known in _PARSERS)
            raise UsageError(f"the type of the partition {name!r} is one of {known}, not {type_!r}")
    return dict(sorted(partitions.items())) or True


def columns(files: list[str], partitions: Partitions) -> dict[str, PartitionColumn]:
    """Return the columns that the files' folders give, in the order in which they first appear."""
    if partitions is False:
        return {}
    declared = {} if partitions is True else partitions
    texts: dict[str, dict[str, str | None]] = {}
    for path in files:
        for name, text in _folders(path).items():
            texts.setdefault(name, {})[path] = text
    if unknown := [name for name in declared if name not in texts]:
        found = f"the folders give {', '.join(map(repr, texts))}" if texts else "remove it"
        raise InputError(
            f"partitions= names {unknown[0]!r}, but no file lies in a folder "
            f"{unknown[0]}=VALUE; {found}"
        )
    return {name: _column(name, own, declared.get(name)) for name, own in texts.items()}


def _folders(path: str) -> dict[str, str | None]:
    path = path.partition("?")[0] if remote.is_url(path) else path
    folders = (folder.partition("=") for folder in path.split("/")[:-1])
    return {
        unquote(key): None if text == _NULL else unquote(text)
        for key, sign, text in folders
        if key and sign
    }


def _column(name: str, texts: dict[str, str | None], declared: type | None) -> PartitionColumn:
    # An integer counts only if it is written as Python would, so that `007` stays text.
    are_integers = all(text is None or _INTEGER.fullmatch(text) for text in texts.values())
    type_ = declared or (int if are_integers else str)
    cells = {}
    for path, text in texts.items():
        try:
            cells[path] = None if text is None else _PARSERS[type_](text)
        except ValueError as error:
            raise InputError(
                f"the folder {name}={text} holds no {type_.__name__} ({error}); "
                f"give {name!r} another type in partitions="
            ) from None
    return PartitionColumn(type_, declared is not None, cells)


def _integer(text: str) -> int:
    if not -(2**63) <= (number := int(text)) < 2**63:
        raise ValueError("it has more than 64 bits")
    return number


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise ValueError("it is not true, false, 1 or 0")
    return text.lower() in ("true", "1")


def _moment(text: str) -> datetime:
    if (moment := datetime.fromisoformat(text)).tzinfo:
        raise ValueError("it has a time zone")
    return moment


_PARSERS: dict[type, Callable[[str], Any]] = {
    str: str,
    int: _integer,
    float: float,
    bool: _truth,
    date: date.fromisoformat,
    datetime: _moment,
}
