"""A sheet as Parquet files."""

from __future__ import annotations

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

from gpmr.io.arrow import schemas
from gpmr.io.write import row_batches
from gpmr.io.write.cell_types import array_of
from gpmr.io.write.row_batches import RowBatch, RowBatches, Sink, UnwritableCell

_ROW_GROUP = 32 << 20  # bytes that all shards together hold back


def write(sheet: RowBatches, sinks: list[Sink], scratch: str | None) -> None:
    """Until the columns' types are known, the rows wait in a file in the folder `scratch`."""
    import pyarrow as pa

    try:
        _write(sheet, sinks, scratch)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise UnwritableCell(f"these columns ({error})") from None


def _write(sheet: RowBatches, sinks: list[Sink], scratch: str | None) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with ExitStack() as stack:
        if sheet.types is not None:
            types, found = sheet.types, iter(sheet.pieces) if sheet.typed else _as_arrays(sheet)
        elif sheet.typed:
            first = next(found := iter(sheet.pieces))
            types, found = [cells.type for cells in first.columns], chain([first], found)
        else:
            spool = stack.enter_context(tempfile.TemporaryFile(dir=scratch))
            types, found = _surveyed(sheet, spool)
        schema = pa.schema(zip(sheet.names, types, strict=True))
        if not schema:
            raise UnwritableCell("rows without columns")
        start = partial(pq.ParquetWriter, schema=schema, write_page_checksum=True)
        files = [stack.enter_context(start(_Stream(sink))) for sink in sinks]
        for groups in _row_groups(sheet.names, found, schema):
            for shard, batches in groups.items():
                files[shard].write_table(pa.Table.from_batches(batches))


class _Stream:
    """As much of a file as Arrow needs."""

    closed = False

    def __init__(self, sink: Sink) -> None:
        self.write = sink


def _surveyed(sheet: RowBatches, file: Any) -> tuple[list[Any], Iterator[RowBatch]]:
    import pyarrow as pa

    types, count = [pa.null()] * len(sheet.names), 0
    for piece in _as_arrays(sheet):
        types = joint_types(sheet.names, types, [array.type for array in piece.columns])
        pickle.dump(piece, file, pickle.HIGHEST_PROTOCOL)
        count += 1
    file.seek(0)
    return types, (pickle.load(file) for _ in range(count))


def _as_arrays(sheet: RowBatches) -> Iterator[RowBatch]:
    for piece in sheet.pieces:
        yield replace(piece, columns=row_batches.each_column(sheet.names, piece.lists(), array_of))


def types_of(sheet: RowBatches) -> Iterator[list[Any]]:
    """Of each piece that may differ."""
    for piece in islice(sheet.pieces, 1) if sheet.typed else _as_arrays(sheet):
        yield [array.type for array in piece.columns]


def joint_types(names: list[str], ours: list[Any], theirs: list[Any]) -> list[Any]:
    return row_batches.each_column(names, list(zip(ours, theirs, strict=True)), _joint)


def _joint(pair: tuple[Any, Any]) -> Any:
    if (joint := schemas.unified(*pair)) is None:
        raise UnwritableCell(f"both {pair[0]} and {pair[1]} in one column")
    return joint


def _row_groups(
    names: list[str], pieces: Iterable[RowBatch], schema: Any
) -> Iterator[dict[int, list[Any]]]:
    import pyarrow as pa

    held, size = defaultdict[int, list[Any]](list), 0
    for piece in pieces:
        pairs = list(zip(piece.columns, schema.types, strict=True))
        arrays = row_batches.each_column(names, pairs, _cast)
        for shard, part in replace(piece, columns=arrays).by_shard():
            held[shard].append(pa.RecordBatch.from_arrays(part.columns, schema=schema))
        if (size := size + sum(array.nbytes for array in arrays)) >= _ROW_GROUP:
            yield held
            held, size = defaultdict(list), 0
    yield held


def _cast(pair: tuple[Any, Any]) -> Any:
    import pyarrow as pa

    try:
        return pair[0].cast(pair[1])
    except pa.ArrowException as error:
        raise UnwritableCell(f"both {pair[0].type} and {pair[1]} exactly ({error})") from None
