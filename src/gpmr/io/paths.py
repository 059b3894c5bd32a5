"""From what the user names to a list of files, and reading part of one."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator

from gpmr.model.errors import InputError, UsageError
from gpmr.model.sources import Bytes

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]

# Other engines leave _SUCCESS and .crc files beside their data.
_MARKERS = ("_", ".")


def as_names(paths: Paths) -> list[str]:
    given = paths if isinstance(paths, Iterable) and not isinstance(paths, str | bytes) else [paths]
    try:
        names = [os.fsdecode(path) for path in given]
    except TypeError:
        raise UsageError(f"expected a path or a list of paths, not {paths!r}") from None
    if not names:
        raise UsageError("the list of paths is empty")
    return names


def expand(names: list[str]) -> list[str]:
    """The files, in the order of `names` and sorted within each."""
    try:
        return [file for name in names for file in _expand(name)]
    except OSError as error:
        raise unreadable(error.filename, error) from None


def unreadable(path: str, error: OSError) -> InputError:
    return InputError(f"cannot read {path}: {error.strerror or error}")


def read_into(path: str, offset: int, into: Bytes) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            if not fill_from(descriptor, offset, into):
                raise InputError(f"{path} became shorter while it was being read")
        finally:
            os.close(descriptor)
    except OSError as error:
        raise unreadable(path, error) from None


def fill_from(descriptor: int, offset: int, into: Bytes) -> bool:
    """False if the file ends first."""
    done = 0
    while done < len(into):
        if not (count := os.preadv(descriptor, [into[done:].data], offset + done)):
            return False
        done += count
    return True


def _expand(name: str) -> list[str]:
    path = name if os.path.lexists(name) else os.path.expanduser(name)
    if os.path.lexists(path):
        found, complaint = [path], "holds no files"
    elif "://" in name:
        raise InputError(f"{name}: only local paths can be read; download it first")
    elif any(character in name for character in "*?["):
        found, complaint = _matches(path), "matches no files"
    else:
        raise InputError(f"{name}: no such file or folder")
    # `**` matches a folder and its files too.
    files = list(dict.fromkeys(file for match in found for file in _files(match, frozenset())))
    if not files:
        raise InputError(f"{name} {complaint} (names that start with _ or . are left out)")
    return files


def _matches(pattern: str) -> list[str]:
    """A marker matches only a pattern that spells out its first character."""
    parts = os.path.normpath(pattern).split(os.sep)
    spelled = sum(part.startswith(_MARKERS) for part in parts)
    matches = map(os.path.normpath, glob.glob(pattern, recursive=True))
    return sorted(
        match
        for match in matches
        if sum(part.startswith(_MARKERS) for part in match.split(os.sep)) <= spelled
    )


def _files(path: str, above: frozenset[str]) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
    elif (real := os.path.realpath(path)) not in above:  # a link may lead back up
        for name in sorted(os.listdir(path)):
            if not name.startswith(_MARKERS):
                yield from _files(os.path.join(path, name), above | {real})
