"""Listing the local files under a folder or a glob, each once.

Names that start with `_` or `.` are markers, and are left out unless the pattern spells them out.
Links are followed. A file that can be reached both with and without a link keeps its own name,
which may hold a partition column.
"""

from __future__ import annotations

import glob
import os
import re
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache

# Other engines leave _SUCCESS and .crc files beside their data.
_MARKERS = ("_", ".")
_MAY_HAVE_MARKER = re.compile(r"^[_.]|/[_.]")
_PARTITION = re.compile(r"_[^=.]*=")


def is_wanted(path: str, pattern: str, *, is_folder: bool = False) -> bool:
    """Return whether a match has no more marker names in its path than its pattern spells out."""
    if not _MAY_HAVE_MARKER.search(path):
        return True
    *folders, last = path.split("/")
    found = sum(_is_marker(name, True) for name in folders) + _is_marker(last, is_folder)
    *folders, last = pattern.split("/")
    return found <= sum(_is_marker(name, True) for name in folders) + last.startswith(_MARKERS)


def files_under(path: str) -> list[str]:
    """Return the file itself, or a folder's files in sorted order."""
    return _distinct(_files(path)) if os.path.isdir(path) else [path]


def files_matching(pattern: str) -> list[str]:
    """Return the files that match a glob or lie in a folder that does, in sorted order."""
    spelled, found = os.path.normpath(pattern), []
    for match in sorted(set(map(_normalised, _matches(pattern)))):
        is_link = stat.S_ISLNK(mode := os.lstat(match).st_mode)
        is_folder = os.path.isdir(match) if is_link else stat.S_ISDIR(mode)
        if is_wanted(match, spelled, is_folder=is_folder):
            found += _files(match) if is_folder else [(match, is_link)]
    return _distinct(found)


def _is_marker(name: str, is_folder: bool) -> bool:
    """Return whether the name is left out. A partition folder such as `_source=web` is not."""
    if is_folder and (name in (".", "..") or _PARTITION.match(name)):
        return False
    return name.startswith(_MARKERS)


def _matches(pattern: str) -> Iterator[str]:
    """Yield a glob's matches. The standard library's `**` would follow a loop of links forever."""
    parts = pattern.split("/")
    if "**" not in parts:
        yield from glob.iglob(pattern)
        return
    at = parts.index("**")
    above, below = "/".join([*parts[:at], ""]), "/".join(parts[at + 1 :])
    if at + 1 == len(parts):  # a folder that matches stands for all that is under it
        yield from glob.iglob(above or "*")
        return
    for top in glob.iglob(above) if above else [""]:
        for folder, _ in _walk(top, skips_unreadable=True):
            yield from _matches(os.path.join(glob.escape(folder), below))


def _normalised(path: str) -> str:
    """Normalise a path, unless that changes its meaning, as it does for `..` after a link."""
    tidy = os.path.normpath(path)
    return tidy if ".." not in path or os.path.realpath(tidy) == os.path.realpath(path) else path


def _files(top: str) -> list[tuple[str, bool]]:
    """Return the path of each file under `top`, sorted, and whether it is a link."""
    found = [(file.path, file.is_symlink()) for _, files in _walk(top) for file in files]
    return sorted(found, key=lambda file: file[0].split("/"))


def _walk(
    top: str, *, skips_unreadable: bool = False
) -> Iterator[tuple[str, list[os.DirEntry[str]]]]:
    """Yield each folder once, with its files. Folders behind links come last."""
    waiting, seen = deque([top]), set[str]()
    while waiting:
        folder = waiting.popleft()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        try:
            entries = sorted(os.scandir(folder or "."), key=lambda entry: entry.name)
        except PermissionError:
            if skips_unreadable:
                continue
            raise
        files = []
        for entry in entries:
            is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            if _is_marker(entry.name, is_folder):
                continue
            if is_folder:
                add = waiting.append if entry.is_symlink() else waiting.appendleft
                add(os.path.join(folder, entry.name))
            else:
                files.append(entry)
        yield folder, files


def _distinct(files: Iterable[tuple[str, bool]]) -> list[str]:
    """Drop the second names that links give to the files.

    Two links to one file elsewhere both stay, since that is how stores that keep files by their
    hash, such as git-annex, spell two files with equal contents.
    """
    listed = dict(files)
    real_folder, whole_folder = cache(os.path.realpath), cache(os.path.abspath)
    names: dict[tuple[str, str], str] = {}
    links = set[str]()
    for path, is_link in listed.items():
        folder, name = os.path.split(path)
        place = real_folder(folder), name
        if place not in names or place[0] == whole_folder(folder):
            names[place] = path
        if is_link:
            links.add(path)
    repeats = {link for link in links if os.path.split(os.path.realpath(link)) in names}
    kept = set(names.values()) - repeats
    return [path for path in listed if path in kept]
