import os
from collections.abc import Iterator
from typing import Any

import gpmr
from gpmr.apps._html import FILE, links


def reversed_edge(edge: Any) -> tuple[Any, Any]:
    return edge[1], edge[0]


def backlinks(
    records: gpmr.Dataset, *, html: bool = False, root: str | os.PathLike[str] = ""
) -> gpmr.Pairs:
    """Each target, and the sorted list of the different sources that link to it.

    A record is an edge that starts with its source and its target, or with `html` a whole and
    located page. Links that start with `/` lead into the folder `root`.
    """
    folder = FILE.findall(os.fspath(root))[0][2]  # of a URL, the path alone

    def reversed_links(page: Any) -> Iterator[tuple[str, str]]:
        for source, target in links(page.file, page.text, folder):
            yield target, source

    return records.map(reversed_links if html else reversed_edge).reduce(gpmr.Distinct())
