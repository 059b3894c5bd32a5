"""Files that not every node has. A path means the same file wherever it is found."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from fsspec import AbstractFileSystem

from gpmr.io.fs import paths
from gpmr.model.errors import InputError

Listing = list[tuple[str, int | None, str]]
"""Paths, with their sizes and the times at which they changed."""

# How many of the nodes that have a file are recorded: fallbacks against the size of each request.
_MAX_OWNERS = 3


class NodeFile(NamedTuple):
    """A file on a cluster. `owners` are a few nodes that have it, and `lacking` all that do not."""

    size: int
    changed: str
    owners: tuple[int, ...]
    lacking: frozenset[int]

    def is_at(self, node: int, path: str) -> bool:
        """Return whether this node has the file. One that joined after the listing looks itself."""
        with suppress(OSError):
            return node not in self.lacking and os.path.getsize(path) == self.size
        return False


class PeerFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """A file system of one file on other nodes, read by `read(nodes, path, offset, size)`."""

    cachable = False

    def __init__(self, file: NodeFile, read: Callable[..., bytes]) -> None:
        super().__init__()
        self._file = file
        self._read = read

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        return {"name": path, "type": "file", "size": self._file.size, "mtime": self._file.changed}

    def cat_file(self, path: str, start: int = 0, end: int = 0, **options: Any) -> bytes:
        return self._read(self._file.owners, path, start, max(0, end - start))

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path


def listing_of(name: str) -> Listing:
    """Return this node's files under a path or glob."""
    return [(path, paths.size_of(path), paths.changed_at(path)) for path in paths.find_files(name)]


def digest(listing: Listing) -> str:
    """Return a hash of the paths and sizes, by which nodes tell that their listings agree."""
    return hashlib.sha256(ascii([entry[:2] for entry in listing]).encode()).hexdigest()


def merge_listings(listings: dict[int, Listing]) -> dict[str, NodeFile]:
    """Merge the nodes' listings, in the order in which one folder would list the files.

    Raise InputError if a path has different sizes on two nodes.
    """
    if len(alike := {id(listing): listing for listing in listings.values()}) == 1:
        owners, (listing,) = tuple(listings)[:_MAX_OWNERS], alike.values()
        return {path: NodeFile(size or 0, at, owners, frozenset()) for path, size, at in listing}
    found: dict[str, tuple[int, str, list[int]]] = {}
    for node, listing in listings.items():
        for path, size, changed in listing:
            known, _, nodes = found.setdefault(path, (size or 0, changed, []))
            if known != (size or 0):
                raise InputError(
                    f"{path} has {known:,} bytes on one node and {size or 0:,} on another; "
                    "give different files different paths, and let none grow during the job"
                )
            nodes.append(node)
    lacking = {
        (key := tuple(entry[2])): frozenset(listings).difference(key) for entry in found.values()
    }
    return {
        path: NodeFile(size, changed, tuple(nodes[:_MAX_OWNERS]), lacking[tuple(nodes)])
        for path, (size, changed, nodes) in sorted(found.items(), key=lambda e: e[0].split("/"))
    }
