"""The format of an input file, as the ending of its name gives it."""

from __future__ import annotations

import gpmr
from gpmr.io.fs import paths as fs_paths
from gpmr.io.write import formats
from gpmr.model.sources import shown_path
from gpmr.model.support.urls import without_query

_ENDINGS = {
    "csv": ("csv", "tsv"),
    "html": ("html", "htm", "xhtml"),
    "jsonl": ("jsonl", "ndjson", "json"),
    "parquet": ("parquet", "pq"),
}


def format_of(path: str) -> str:
    """Return "csv", "html", "jsonl", "parquet" or "text". An ending such as `.gz` is ignored."""
    ending, _ = formats.endings(without_query(path))
    return next((name for name, endings in _ENDINGS.items() if ending in endings), "text")


def common_format(paths: list[str]) -> str:
    """Return the format that the files' endings give, or raise `UsageError` if they differ."""
    files = {format_of(file).replace("html", "text"): file for file in fs_paths.expand(paths)}
    if len(files) > 1:
        found = " and ".join(f"{shown_path(file)} as {format}" for format, file in files.items())
        raise gpmr.UsageError(f"the input is mixed, with {found}; name fewer, or give --format")
    return next(iter(files))
