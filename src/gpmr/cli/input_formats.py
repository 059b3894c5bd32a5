"""The format of an input file, as the ending of its name gives it."""

from __future__ import annotations

from gpmr.io.write import formats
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
