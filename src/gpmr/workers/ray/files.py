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

_MOST_OWNERS = 3


class NodeFile(NamedTuple):
    """`owners` are a few nodes that have it, and `lacking` all that are known not to."""

    size: int
    changed: str
    owners: tuple[int, ...]
    lacking: frozenset[int]

    def is_at(self, node: int, path: str) -> bool:
        """A node that has joined since the listing looks for itself."""
        with suppress(OSError):
            return node not in self.lacking and os.path.getsize(path) == self.size
        return False


class Borrowed(AbstractFileSystem):  # type: ignore[misc]
    """One file, through `read(nodes, path, offset, size)`."""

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
    return [(path, paths.size_of(path), paths.changed_at(path)) for path in paths.find_files(name)]


def digest(listing: Listing) -> str:
    return hashlib.sha256(ascii([entry[:2] for entry in listing]).encode()).hexdigest()


def merged(listings: dict[int, Listing]) -> dict[str, NodeFile]:
    """Of all nodes, in the order in which one folder would list them."""
    if len(alike := {id(own): own for own in listings.values()}) == 1:
        owners, (own,) = tuple(listings)[:_MOST_OWNERS], alike.values()
        return {path: NodeFile(size or 0, at, owners, frozenset()) for path, size, at in own}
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
        path: NodeFile(size, changed, tuple(nodes[:_MOST_OWNERS]), lacking[tuple(nodes)])
        for path, (size, changed, nodes) in sorted(found.items(), key=lambda e: e[0].split("/"))
    }
