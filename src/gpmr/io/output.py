"""A file that appears whole or not at all, and replaces another only when asked."""

from __future__ import annotations

import contextlib
import os
import uuid
from collections.abc import Iterable

from gpmr.model.errors import OutputError

_OTHER_FORMATS = (".csv", ".json", ".jsonl", ".parquet", ".xlsx", ".npy", ".gz", ".zst")


def check_destination(path: str, *, overwrite: bool) -> None:
    """Lets a command fail before its job rather than after."""
    if os.path.isdir(path):
        raise OutputError(f"{path} is a folder; name a file in it")
    if path.lower().endswith(_OTHER_FORMATS):
        raise OutputError(f"{path}: output is tab-separated text; name it .tsv or .txt")
    if not overwrite and os.path.isfile(path):
        raise OutputError(f"{path} exists; replace it with --overwrite or overwrite=True")
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise OutputError(f"cannot write {path}: there is no folder {folder}")


def write_text(path: str, lines: Iterable[str], *, overwrite: bool) -> None:
    check_destination(path, overwrite=overwrite)
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device
            _write(path, "w", lines)
            return
        target = os.path.realpath(path)
        draft = os.path.join(os.path.dirname(target), f".gpmr-{uuid.uuid4().hex}")
        try:
            _write(draft, "x", lines)
            check_destination(path, overwrite=overwrite)
            os.replace(draft, target)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from None


def _write(path: str, mode: str, lines: Iterable[str]) -> None:
    with open(path, mode, encoding="utf-8", errors="backslashreplace", newline="") as stream:
        stream.writelines(lines)
