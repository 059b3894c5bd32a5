"""Opening a Parquet file, and what its footer says."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

from gpmr.io import paths, remote
from gpmr.model.errors import InputError

Key = tuple[str, int]
"""A column's name, and how many before it have the same."""

_MAGIC = b"PAR1"
_TRAILER = 8  # the footer's length, and the magic again


@dataclass
class Footer:
    path: str
    size: int
    metadata: Any
    groups: list[Any]
    fields: dict[Key, Any]
    leaves: dict[Key, range]
    """Parquet's own columns, of which a nested one has several."""
    stored: bytes
    """The footer's own bytes, if the file is local."""

    def codecs(self, key: Key) -> list[int] | None:
        """A flat column's in each row group, as Parquet numbers them, if that is plain to see.

        Asking Arrow for one that it does not know would abort the process. In Thrift's bytes it
        is the integer between the column's path, a list of one name, and its count of values.
        """
        if len(name := key[0].encode()) > 127:
            return None
        path = re.escape(b"\x19\x18%c%b" % (len(name), name))
        found = re.findall(path + b"\x15([\x00-\x7f])\x16", self.stored)
        is_plain = len(found) == len(self.groups) and not any(zigzag[0] % 2 for zigzag in found)
        return [zigzag[0] // 2 for zigzag in found] if is_plain else None

    def has_nulls(self, key: Key) -> bool:
        """False only if the file says so."""
        return any(map(self._leaf_has_nulls, self.leaves[key]))

    def _leaf_has_nulls(self, leaf: int) -> bool:
        kind = self.metadata.schema.column(leaf).physical_type
        for group in self.groups:
            part = group.column(leaf)
            if part.physical_type != kind:  # asking for its statistics would abort the process
                raise damaged(self.path, "", "its footer gives a column two types")
            if (counts := part.statistics) is None or counts.null_count != 0:
                return True
        return False


def read(path: str) -> Footer:
    with explaining(path), opened(path) as source:
        size = source.size()
        if source.read_at(min(size, len(_MAGIC)), 0) != _MAGIC:
            what = "is not a Parquet file" if size else "is empty"
            raise InputError(f"{path} {what}; to read only some files, use a glob: *.parquet")
        file = reader_of(source)
        schema, metadata = file.schema_arrow, file.metadata
        length = 0 if remote.is_url(path) else metadata.serialized_size
        stored = source.read_at(length, size - _TRAILER - length) if length else b""
        keys = list(_keys(schema.names))
        edges = list(accumulate(map(_count_leaves, schema.types), initial=0))
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    counts = [group.num_rows for group in groups]
    is_even = {edges[-1]} >= {group.num_columns for group in groups}
    if not is_even or sum(counts) != metadata.num_rows or min(counts, default=0) < 0:
        raise damaged(path, "", "its footer's counts of rows or columns disagree")
    leaves = {key: range(*pair) for key, pair in zip(keys, pairwise(edges), strict=True)}
    fields = dict(zip(keys, schema, strict=True))
    return Footer(path, size, metadata, groups, fields, leaves, stored)


@contextmanager
def opened(path: str) -> Iterator[Any]:
    """Arrow reads a local file itself, without the interpreter lock, and closes it when unused."""
    import pyarrow as pa

    if not remote.is_url(path) and not paths.is_pipe(path):
        yield pa.OSFile(os.fsencode(path))
    else:
        with paths.open_seekable(path) as stream, explaining(path):
            yield pa.PythonFile(stream, "r")


def reader_of(source: Any, **options: Any) -> Any:
    """Spark's old timestamps would wrap around as nanoseconds, outside the years 1677 to 2262."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    # Few large requests suit a URL, but they hold whole row groups, which `buffer_size` is against.
    gathers = isinstance(source, pa.PythonFile) and "buffer_size" not in options
    options |= {"coerce_int96_timestamp_unit": "us", "page_checksum_verification": True}
    return pq.ParquetFile(source, pre_buffer=gathers, **options)


@contextmanager
def explaining(path: str, part: str = "") -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except pa.ArrowMemoryError:
        raise
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
        if isinstance(error, OSError) and error.errno:
            raise paths.unreadable(path, error) from None
        raise damaged(path, part, " ".join(str(error).split())) from None


def damaged(path: str, part: str, reason: str) -> InputError:
    return InputError(f"{path}{part} is damaged or cut short; get the file again ({reason})")


def _keys(names: list[str]) -> Iterator[Key]:
    seen = Counter[str]()
    for name in names:
        yield name, seen[name]
        seen[name] += 1


def _count_leaves(type_: Any) -> int:
    type_ = getattr(type_, "storage_type", type_)
    return sum(_count_leaves(type_.field(at).type) for at in range(type_.num_fields)) or 1
