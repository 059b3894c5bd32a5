"""A result as a sheet of rows: in one file, or in a folder with a file for each shard."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpmr.api import export, tables
from gpmr.io import columns, output, paths, writers
from gpmr.io.sheets import Piece, Sheet
from gpmr.model import types
from gpmr.model.errors import UsageError
from gpmr.tasks.storing import Computed

Names = Sequence[str] | None

_PIECE = 4 << 20
_ROWS = 1 << 16


def write_file(
    computed: Computed, given: paths.Path, format: str | None, names: Names, *, overwrite: bool
) -> None:
    path = _path(given, "write() takes the path of a file")
    chosen = writers.format_of(path, format)
    output.check_room(path, overwrite=overwrite)
    writers.write_file(path, chosen, sheet_of(computed, names), overwrite=overwrite)


def shard_writer(
    given: paths.Path | None, format: str | None, names: Names
) -> Callable[[Computed], None]:
    """What can be checked before the job runs is checked now."""
    if given is None:
        if format is not None or names is not None:
            raise UsageError("run() takes `format` and `names` only with `output`")
        return lambda computed: None
    output.check_folder(folder := _path(given, "output must be the path of a folder"))
    chosen = writers.named("tsv" if format is None else format)

    def write(computed: Computed) -> None:
        sheet = sheet_of(computed, names)
        if computed.places:
            sheet = replace(sheet, pieces=_placed(sheet, computed.places))
        writers.write_shards(folder, chosen, sheet, computed.shards)

    return write


def sheet_of(computed: Computed, names: Names) -> Sheet:
    """The columns of `to_arrow`."""
    if names is not None and not all(isinstance(name, str) for name in names):
        raise UsageError(f"names must be strings, not {names!r}")
    sides = [{t for part in parts for t in part.types} for parts in export.columns(computed)]
    if all(len(kinds) == 1 and _has_an_array(*kinds) for kinds in sides):
        return _from_blocks(computed, names)
    outline = columns.Outline()  # the columns depend on all the pairs, so these are read twice
    for keys, values in export.batches(computed):
        outline.widen(keys, values)
    own = outline.flatten([], [])
    if outline.is_empty and names is not None:
        own = {name: [] for name in names}
    return Sheet(list(columns.renamed(own, names)), _from_objects(computed, outline))


def _has_an_array(type_: types.Type) -> bool:
    """Aware datetimes have none that keeps the zone of each."""
    if isinstance(type_, types.Tuple):
        return bool(type_.items) and all(map(_has_an_array, type_.items))
    return types.is_plain_key(type_) and type_ != types.AWARE


def _from_blocks(computed: Computed, names: Names) -> Sheet:
    def pieces() -> Iterator[Piece]:
        for arrays in tables.pieces(computed, _PIECE):
            yield Piece(list(arrays.values()), len(next(iter(arrays.values()))))

    with computed.space.guard():
        sample = replace(computed, blocks=[computed.blocks[0].slice(0, 1)])
    found = columns.renamed(next(tables.pieces(sample, _PIECE)), names)
    return Sheet(list(found), pieces(), typed=True)


def _from_objects(computed: Computed, outline: columns.Outline) -> Iterator[Piece]:
    for keys, values in export.batches(computed):
        for at in range(0, len(keys), _ROWS):
            found = outline.flatten(part := keys[at : at + _ROWS], values[at : at + _ROWS])
            yield Piece(list(found.values()), len(part))


def _placed(sheet: Sheet, places: list[Any]) -> Iterator[Piece]:
    rest, left = iter(places), places[0][:0]
    for piece in sheet.pieces:
        while len(left) < piece.count:
            left = np.concatenate([left, next(rest)]) if len(left) else next(rest)
        yield replace(piece, shards=left[: piece.count])
        left = left[piece.count :]


def _path(given: Any, wanted: str) -> str:
    if not isinstance(given, str | os.PathLike) or not os.fspath(given):
        raise UsageError(f"{wanted}, not {given!r}")
    return os.fsdecode(given)
