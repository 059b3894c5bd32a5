"""The reverse web-link graph."""

import os
from collections.abc import Iterator
from typing import Any

import gpmr
from gpmr.apps._html import FILE, links


def reversed_edge(edge: Any) -> tuple[Any, Any]:
    """Return an edge's `(target, source)`."""
    return edge[1], edge[0]


def backlinks(
    records: gpmr.Dataset, *, html: bool = False, root: str | os.PathLike[str] = ""
) -> gpmr.Pairs:
    """Find the sources that link to each target, in edges or in HTML pages.

    Args:
        records: Edges, which are rows or tuples that start with a source and a target. With
            `html`, pages: `gpmr.read_text(paths, whole=True, located=True)`.
        html: Whether the records are pages. A page's links are the `href` of each `<a>` and
            `<area>` outside comments and scripts, resolved as a browser would.
        root: The folder into which a page's links that start with `/` lead.

    Returns:
        A job whose pairs are `(target, sources)`, in order of targets. `sources` is a sorted list
        without repeats.

    Example:
        >>> apps.backlinks(gpmr.from_items([("b", "c"), ("a", "c"), ("a", "b")])).run().to_dict()
        {'b': ['a'], 'c': ['a', 'b']}
    """
    folder = FILE.findall(os.fspath(root))[0][2]  # only the path, if `root` is a URL

    def reversed_links(page: Any) -> Iterator[tuple[str, str]]:
        for source, target in links(page.file, page.text, folder):
            yield target, source

    return records.map(reversed_links if html else reversed_edge).reduce(gpmr.Distinct())
