"""A file or folder that appears whole or not at all, and replaces another only when asked."""

from __future__ import annotations

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from gpmr.model.errors import OutputError

_OTHER_FORMATS = (".csv", ".json", ".jsonl", ".parquet", ".xlsx", ".npy", ".gz", ".zst")


def check_destination(path: str, *, overwrite: bool) -> None:
    """For tab-separated rows. It lets a command fail before its job rather than after."""
    if path.lower().endswith(_OTHER_FORMATS) and not os.path.isdir(path):
        raise OutputError(f"{path}: output is tab-separated text; name it .tsv or .txt")
    check_room(path, overwrite=overwrite)


def check_room(path: str, *, overwrite: bool) -> None:
    if os.path.isdir(path):
        raise OutputError(f"{path} is a folder; name a file in it")
    if not overwrite and os.path.isfile(path):
        raise OutputError(f"{path} exists; replace it with --overwrite or overwrite=True")
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise OutputError(f"cannot write {path}: there is no folder {folder}")


def check_folder(path: str) -> None:
    if os.path.lexists(path) and not (os.path.isdir(path) and not os.listdir(path)):
        raise OutputError(f"{path} exists; name a new or empty folder")
    if not os.path.isdir(parent := os.path.dirname(os.path.abspath(path))):
        raise OutputError(f"cannot write {path}: there is no folder {parent}")


def write_text(path: str, lines: Iterable[str], *, overwrite: bool) -> None:
    check_destination(path, overwrite=overwrite)
    with opened(path, overwrite=overwrite) as stream:
        _write(stream, lines)


@contextlib.contextmanager
def opened(path: str, *, overwrite: bool) -> Iterator[BinaryIO]:
    check_room(path, overwrite=overwrite)
    with _explaining(path):
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device
            with open(path, "wb") as stream:
                yield stream
            return
        target = os.path.realpath(path)
        draft = _draft_beside(target)
        try:
            with open(draft, "xb") as stream:
                yield stream
            check_room(path, overwrite=overwrite)
            os.replace(draft, target)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)


def write_shards(path: str, shards: int, batches: Iterable[dict[int, list[str]]]) -> None:
    """Each batch has some more lines for some of the shards."""
    target = os.path.realpath(path)
    draft = _draft_beside(target)
    names = [os.path.join(draft, f"part-{shard:05}-of-{shards:05}") for shard in range(shards)]
    with _explaining(path):
        try:
            os.mkdir(draft)
            for name in (*names, os.path.join(draft, "_SUCCESS")):
                open(name, "xb").close()
            for batch in batches:
                for shard, lines in batch.items():
                    with open(names[shard], "ab") as stream:
                        _write(stream, lines)
            os.rename(draft, target)  # which replaces nothing but an empty folder
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _draft_beside(target: str) -> str:
    return os.path.join(os.path.dirname(target), f".gpmr-{uuid.uuid4().hex}")


@contextlib.contextmanager
def _explaining(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from None


def _write(stream: BinaryIO, lines: Iterable[str]) -> None:
    stream.writelines(line.encode(errors="backslashreplace") for line in lines)
