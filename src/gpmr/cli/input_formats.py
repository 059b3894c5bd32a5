"""What a file's name says of its content."""

from __future__ import annotations

from gpmr.io.write import formats
from gpmr.model.support.urls import without_query

_FORMATS = {
    "csv": ("csv", "tsv"),
    "html": ("html", "htm", "xhtml"),
    "jsonl": ("jsonl", "ndjson", "json"),
    "parquet": ("parquet", "pq"),
}


def format_of(path: str) -> str:
    """An ending such as `.gz` is passed over."""
    ending, _ = formats.endings(without_query(path))
    return next((name for name, endings in _FORMATS.items() if ending in endings), "text")
