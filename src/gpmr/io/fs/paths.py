"""From what the user names to a list of files, and reading one: local, remote or standard input."""

from __future__ import annotations

import os
import stat
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from io import IOBase
from typing import IO, Any, ClassVar, TypeVar

from gpmr.io.fs import listing, remote
from gpmr.model.errors import InputError, NotFound, TransientError, UsageError
from gpmr.model.sources import STDIN, Bytes, shown_path

T = TypeVar("T")

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]

_REQUESTS = 16
_MOST_HANDLES = 64

finder: ContextVar[Callable[[str], list[str]] | None] = ContextVar("finder", default=None)
"""In place of `found_here`, while a cluster runs the job."""


def as_names(paths: Paths) -> list[str]:
    if hasattr(paths, "columns"):  # a loop over a data frame gives the names of its columns
        raise UsageError("expected a path, not a table; from_arrow(table) reads its rows")
    if isinstance(paths, IOBase):
        raise UsageError("expected a path, not an open file; from_items(file) reads its lines")
    given = paths if isinstance(paths, Iterable) and not isinstance(paths, str | bytes) else [paths]
    try:
        names = [os.fsdecode(path) for path in given]
    except TypeError:
        raise UsageError(f"expected a path or a list of paths, not {paths!r}") from None
    if not names:
        raise UsageError("the list of paths is empty")
    return names


def path_of(given: Any, wanted: str) -> str:
    if not isinstance(given, str | os.PathLike) or not os.fspath(given):
        raise UsageError(f"{wanted}, not {given!r}")
    return os.fsdecode(given)


def expand(names: list[str]) -> list[str]:
    """The files, in the order of `names` and sorted within each."""
    try:
        return [file for name in names for file in (finder.get() or found_here)(name)]
    except OSError as error:
        raise unreadable(error.filename, error) from None


def unreadable(path: str, error: OSError) -> InputError:
    kind = TransientError if remote.is_passing(error) else InputError
    return kind(f"cannot read {shown_path(path)}: {error.strerror or error}")


def stamps(names: list[str]) -> list[tuple[str, int | None, str]]:
    """Each file with its size, and something that changes when it is written."""

    def stamp(path: str) -> tuple[str, int | None, str]:
        size = size_of(path)
        return path, size, remote.stamp(path) if remote.is_url(path) else changed_at(path)

    return inspected(stamp, expand(names))


def changed_at(path: str) -> str:
    return str(os.stat(path).st_mtime_ns)


def inspected(inspect: Callable[[str], T], files: list[str]) -> list[T]:
    """`inspect` of each. Remote files are asked together, since each answer is slow to come."""
    if sum(map(remote.is_url, files)) < 2:
        return list(map(inspect, files))
    with ThreadPoolExecutor(_REQUESTS, "gpmr-inspect") as pool:
        return list(pool.map(inspect, files))


def size_of(path: str) -> int | None:
    """None for what can only be read from start to end, as a pipe can."""
    if path == STDIN:
        return None
    if remote.is_url(path):
        return remote.size_of(path)
    try:
        status = os.stat(path)
    except OSError as error:
        raise unreadable(path, error) from None
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def local_size(names: list[str]) -> int | None:
    """Of all the files. None for a pipe, and for URLs, which are slow to list and to ask."""
    if any(remote.is_url(name.removeprefix("file://")) for name in names):
        return None
    sizes = list(map(size_of, expand(names)))
    return None if None in sizes else sum(filter(None, sizes))


def is_pipe(path: str) -> bool:
    """Whether what is read from it is gone."""
    return not remote.is_url(path) and size_of(path) is None


@contextmanager
def open_stream(path: str) -> Iterator[IO[bytes]]:
    """To read in order. A read may give less than was asked for."""
    if remote.is_url(path):
        with remote.opened(path, seekable=False) as stream:
            yield stream
        return
    try:
        # Without a buffer, whose lock a waiting thread would hold while Python exits.
        with _standard_input() if path == STDIN else open(path, "rb", buffering=0) as stream:
            yield stream
    except OSError as error:
        raise unreadable(path, error) from None


@contextmanager
def open_seekable(path: str) -> Iterator[IO[bytes]]:
    """Any file that `expand` gave, but a pipe. A failure to read it becomes an `InputError`."""
    if remote.is_url(path):
        with remote.opened(path, seekable=True) as stream:
            yield stream
        return
    if size_of(path) is None:
        raise InputError(f"{shown_path(path)} can only be read in order; save it to a file first")
    try:
        with open(path, "rb") as stream:
            yield stream
    except OSError as error:
        raise unreadable(path, error) from None


def read(path: str, offset: int, size: int) -> bytes:
    """Fewer bytes if the file ends first."""
    if remote.is_url(path):
        return remote.read(path, offset, size)
    try:
        with open(path, "rb") as stream:
            stream.seek(offset)
            return stream.read(size)
    except OSError as error:
        raise unreadable(path, error) from None


class Handle:
    """Keeps a local file open while something refers to it, unless many others are."""

    _open: ClassVar[weakref.WeakSet[Handle]] = weakref.WeakSet()

    def __init__(self, path: str) -> None:
        self.path = path
        self.descriptor: int | None = None
        if not remote.is_url(path) and len(self._open) < _MOST_HANDLES:
            self._open.add(self)
            with suppress(OSError):  # which the read will report
                self.descriptor = os.open(path, os.O_RDONLY)
                weakref.finalize(self, os.close, self.descriptor)

    def __reduce__(self) -> tuple[Any, ...]:
        """A Python worker gets None."""
        return type(None), ()


def read_into(path: str, offset: int, into: Bytes, handle: Handle | None = None) -> None:
    if remote.is_url(path):
        data = remote.read(path, offset, len(into))
        into[: len(data)], whole = memoryview(data), len(data) == len(into)
    else:
        kept = handle.descriptor if handle else None
        try:
            descriptor = os.open(path, os.O_RDONLY) if kept is None else kept
            try:
                whole = fill_from(descriptor, offset, into)
            finally:
                if kept is None:
                    os.close(descriptor)
        except OSError as error:
            raise unreadable(path, error) from None
    if not whole:
        raise InputError(f"{shown_path(path)} became shorter while it was being read")


def fill_from(descriptor: int, offset: int, into: Bytes) -> bool:
    """False if the file ends first."""
    done = 0
    while done < len(into):
        if not (count := os.preadv(descriptor, [into[done:].data], offset + done)):
            return False
        done += count
    return True


@contextmanager
def _standard_input() -> Iterator[IO[bytes]]:
    if not hasattr(sys.stdin, "buffer"):
        raise InputError("this program has no standard input to read bytes from")
    yield getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)


def found_here(name: str) -> list[str]:
    if name == STDIN:
        return [name]
    name = name.removeprefix("file://")
    is_glob = any(character in name for character in "*?[")
    if remote.is_url(name):
        pattern, found = remote.listed(name)
        files = [url for path, url in found if listing.is_wanted(path, pattern)]
        complaint = "matches no files" if is_glob else "holds no files"
    else:
        path = name if os.path.lexists(name) else os.path.expanduser(name)
        if os.path.lexists(path):
            files, complaint = listing.files_under(path), "holds no files"
        elif is_glob:
            files, complaint = listing.files_matching(path), "matches no files"
        else:
            raise NotFound(f"{name}: no such file or folder")
    if not files:
        raise NotFound(
            f"{shown_path(name)} {complaint} (names that start with _ or . are left out)"
        )
    return files
