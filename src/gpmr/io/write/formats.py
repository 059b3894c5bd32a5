"""Which format a name asks for, and writing a sheet in it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from gpmr.io.fs import compression, prefetch
from gpmr.io.write import atomic_output, binary, encoders, parquet
from gpmr.io.write.row_batches import RowBatch, RowBatches, Sink, UnwritableCell
from gpmr.model.errors import OutputError, UsageError
from gpmr.model.support.frozen import frozen

_ENCODERS: dict[str, Callable[[list[str]], Any]] = {
    "tsv": encoders.tab_separated,
    "csv": encoders.comma_separated,
    "jsonl": encoders.json_lines,
    "text": encoders.PlainTextEncoder,
    "binary": binary.BinaryEncoder,
}
_TYPED = {"parquet": parquet, "binary": binary}
_KINDS = (*_ENCODERS, "parquet")
_BY_ENDING = ("csv", "jsonl", "parquet")  # every other name has always meant tab-separated rows
_NOT_WRITTEN = ("json", "xlsx", "npy")
_ENDINGS = {"tsv": "", "text": ".txt", "binary": ".bin"}


@frozen
class Format:
    kind: str = "tsv"
    codec: str = ""

    def __post_init__(self) -> None:
        if self.kind == "parquet" and self.codec:
            raise OutputError(f"Parquet is compressed inside already; leave out .{self.codec}")

    @property
    def ending(self) -> str:
        """Of a shard's name."""
        return _ENDINGS.get(self.kind, f".{self.kind}") + (self.codec and f".{self.codec}")

    def compressed(self, data: Any) -> Any:
        """A whole stream. In all four codecs, such streams may follow one another."""
        if not self.codec:
            return data
        import bz2
        import gzip
        import lzma

        import pyarrow as pa

        if self.codec == "zst":
            return pa.compress(data, "zstd")
        if self.codec == "gz":
            return gzip.compress(data, 6, mtime=0)
        return bz2.compress(data) if self.codec == "bz2" else lzma.compress(data, preset=3)


def named(format: Any) -> Format:
    kind, dot, codec = format.partition(".") if isinstance(format, str) else ("", "", "")
    if kind not in _KINDS or (dot and codec not in compression.ENDINGS):
        raise UsageError(
            f"format must be one of {', '.join(_KINDS)}, alone or with an ending such as .gz, "
            f"not {format!r}"
        )
    return Format(kind, codec)


def endings(path: str) -> tuple[str, str]:
    """What its name says of the content and of the compression."""
    stem, ending = os.path.splitext("x" + os.path.basename(path).lower())
    if ending[1:] in compression.ENDINGS:
        return os.path.splitext(stem)[1][1:], ending[1:]
    return ending[1:], ""


def format_of(path: str, format: str | None = None) -> Format:
    ending, codec = endings(path)
    if format is not None:
        given = named(format)
        return Format(given.kind, given.codec or codec)
    if ending in _NOT_WRITTEN and not os.path.isdir(path):
        raise OutputError(
            f"{path}: gpmr does not write .{ending}; name it .tsv, .csv, .jsonl or .parquet"
        )
    return Format(ending if ending in _BY_ENDING else "tsv", codec)


def write_file(path: str, format: Format, sheet: RowBatches, *, overwrite: bool) -> None:
    with atomic_output.opened(path, overwrite=overwrite) as stream:
        write(path, format, sheet, [stream.write])


def write_shards(path: str, format: Format, sheet: RowBatches, shards: int) -> None:
    with atomic_output.shard_folder(path, shards, format.ending) as sinks:
        write(path, format, sheet, sinks)


def has_types(format: Format) -> bool:
    """Whether shards that are written apart must first agree on their columns' types."""
    return format.kind in _TYPED


def types_of(path: str, format: Format, sheet: RowBatches) -> list[Any] | None:
    """None without rows."""
    return joint_types(path, format, sheet.names, _TYPED[format.kind].types_of(sheet))


def joint_types(
    path: str, format: Format, names: list[str], found: Iterable[list[Any] | None]
) -> list[Any] | None:
    joint, join = None, _TYPED[format.kind].joint_types
    with _explaining(path, format):
        for types in found:
            if types is not None:
                joint = types if joint is None else join(names, joint, types)
    return joint


def write_bytes(path: str, pieces: Iterable[Any], *, overwrite: bool) -> None:
    """As they are, but for the compression that the name asks for."""
    compress = Format(codec=endings(path)[1]).compressed
    with atomic_output.opened(path, overwrite=overwrite) as stream:
        if not sum(map(stream.write, prefetch.map_ahead(compress, pieces))):
            stream.write(compress(b""))


def write(path: str, format: Format, sheet: RowBatches, sinks: list[Sink]) -> None:
    with _explaining(path, format):
        if format.kind == "parquet":
            parquet.write(sheet, sinks, atomic_output.scratch_for(path))
        else:
            _write_encoded(format, sheet, sinks)


@contextmanager
def _explaining(path: str, format: Format) -> Iterator[None]:
    try:
        yield
    except UnwritableCell as unfit:
        where = "" if unfit.column is None else f", column {unfit.column}"
        advice = (
            "change those cells" if format.kind == "tsv" else "write .tsv, which takes any cell"
        )
        raise OutputError(
            f"{path}{where}: the format {format.kind} cannot hold {unfit}; {advice}"
        ) from None


def _write_encoded(format: Format, sheet: RowBatches, sinks: list[Sink]) -> None:
    def encoded(piece: RowBatch) -> list[tuple[int, Any]]:
        return [(shard, format.compressed(encode(part))) for shard, part in piece.by_shard()]

    encode = _ENCODERS[format.kind](sheet.names)
    head, unstarted = format.compressed(encode.head), set(range(len(sinks)))
    for parts in prefetch.map_ahead(encoded, sheet.pieces):
        for shard, data in parts:
            if shard in unstarted and encode.head:
                sinks[shard](head)
            unstarted.discard(shard)
            sinks[shard](data)
    if len(head):
        for shard in unstarted:
            sinks[shard](head)
