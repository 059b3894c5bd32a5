"""Merging the types of a column that Parquet files disagree on.

Where one type holds all the values, the files are cast to it. Where the values are of one sort but
no type does, each file keeps its own, which only CPython can read. Values of different sorts are
refused, since `1` beside `"1"` is a mistake.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

from gpmr.io.arrow import schemas
from gpmr.io.parquet.footers import ColumnKey, Footer
from gpmr.model.errors import InputError


class MergedType(NamedTuple):
    """How one column is read across all the files."""

    type: Any
    """The plain type of the column, or None if no file has it."""
    blank: frozenset[str] = frozenset()
    """The paths of the files in which it is all null, and is not read."""
    own_types: dict[str, Any] | None = None
    """Each file's type by its path, if no one type holds all the values."""


def merge_types(files: list[Footer], key: ColumnKey) -> MergedType:
    """Return how to read a column of these files, or raise InputError if they cannot be mixed."""
    files = [file for file in files if key in file.fields]
    types = {file.path: schemas.plain(file.fields[key].type) for file in files}
    if len(set(types.values())) <= 1:
        return MergedType(next(iter(types.values()), None))
    # A writer that sees no value guesses the type, as pandas does with `double`.
    files = [file for file in files if file.has_values(key)] or files[:1]
    blank = frozenset(types) - {file.path for file in files}
    types = {file.path: types[file.path] for file in files}
    joint = _joint(types.values())
    if joint is not None and all(_fits(file, key, joint) for file in files):
        return MergedType(joint, blank)
    if (in_utc := _joint(map(schemas.in_utc, types.values()))) is None:
        raise _conflict_error(key[0], types)
    return MergedType(in_utc, blank, types)


def _joint(types: Iterable[Any]) -> Any:
    """Return the type that holds the values of all these types, or None if there is none."""
    return reduce(lambda a, b: None if a is None else schemas.unified(a, b), dict.fromkeys(types))


def _fits(file: Footer, key: ColumnKey, joint: Any) -> bool:
    """Return False if the file's statistics show a value that `joint` cannot hold exactly."""
    import pyarrow as pa

    stored = file.fields[key].type
    if stored == joint or not (pa.types.is_integer(stored) or pa.types.is_timestamp(stored)):
        return True
    try:
        pa.array(file.extremes(key), stored).cast(joint)
    except pa.ArrowInvalid:
        return False
    return True


def _conflict_error(name: str, types: dict[str, Any]) -> InputError:
    """Return the error that names two files whose types for the column cannot be mixed."""
    first_with = {type_: path for path, type_ in reversed(types.items())}
    distinct = list(dict.fromkeys(types.values()))
    pairs = ((a, b) for at, b in enumerate(distinct) for a in distinct[:at])
    clashes = (pair for pair in pairs if _joint(map(schemas.in_utc, pair)) is None)
    a, b = next(clashes, (distinct[0], distinct[-1]))
    return InputError(
        f"the column {name!r} is {a} in {first_with[a]}, but {b} in {first_with[b]}; "
        "read them as two datasets, and add their pairs with +"
    )
