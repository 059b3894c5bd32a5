"""A result as tab-separated rows: in one file, or in a folder with a file for each shard."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice, repeat

from gpmr.api import export
from gpmr.io import columns, output, paths, tsv
from gpmr.model.errors import UsageError
from gpmr.tasks.storing import Computed

_BATCH = 1 << 16


def lines(computed: Computed) -> Iterator[str]:
    """The columns depend on all the pairs, so these are read twice."""
    outline = columns.Outline()
    for keys, values in export.batches(computed):
        outline.widen(keys, values)
    for keys, values in export.batches(computed):
        found = outline.flatten(keys, values).values()
        yield from tsv.format_rows(
            zip(*found, strict=True) if found else repeat((), len(keys)), for_file=True
        )


def checked_folder(given: paths.Path) -> str:
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"output must be the path of a folder, not {given!r}")
    output.check_folder(folder := os.fspath(given))
    return folder


def write_shards(computed: Computed, folder: str) -> None:
    def batches() -> Iterator[dict[int, list[str]]]:
        places = chain.from_iterable(computed.places) if computed.places else repeat(0)
        placed = zip(lines(computed), places, strict=False)
        while batch := list(islice(placed, _BATCH)):
            by_shard = defaultdict(list)
            for line, shard in batch:
                by_shard[int(shard)].append(line)
            yield by_shard

    output.write_shards(folder, computed.shards, batches())
