"""The commands for logs, pages and the links between them."""

from __future__ import annotations

import os
from itertools import takewhile
from typing import Annotated

import typer

import gpmr
from gpmr import apps
from gpmr.cli import options as o
from gpmr.cli import printing
from gpmr.cli.edge_lists import EdgeLists
from gpmr.cli.endings import format_of
from gpmr.cli.number_input import Comment, Delimiter
from gpmr.io import paths as names

Top = Annotated[int | None, typer.Option(min=0, metavar="N", help="Only the first N.")]
Header = Annotated[
    bool | None, typer.Option("--header/--no-header", help="Whether an edge list starts with one.")
]
Ends = Annotated[
    str | None, typer.Option(metavar="1,2", help="The columns of the source and the target.")
]


@o.with_job()
def urls(
    paths: o.Paths,
    top: Top = None,
    *,
    job: o.Job,
) -> None:
    """Count the requests for each URL in Common or Combined logs. The commonest come first."""
    with job.engine() as engine:
        result = o.run(apps.urls(gpmr.read_text(paths, encoding=job.encoding)), engine)
    malformed = result.report.counters.get("malformed", 0)
    if malformed and not len(result):
        raise gpmr.InputError(
            "no line is in the Common or the Combined log format, such as\n"
            'host - - [17/May/2015:10:05:03 +0000] "GET /index.html HTTP/1.1" 200 2326'
        )
    job.show(["url", "requests"], result.top(len(result) if top is None else top))
    if malformed:
        total = result.report.records
        printing.complain("warning", f"malformed lines, left out: {malformed:,} of {total:,}")
    printing.summarise(result)


@o.with_job()
def index(
    paths: o.Paths,
    *,
    job: o.Job,
) -> None:
    """Build an inverted index. A row has a word in lower case, a file that has it, and a count."""
    with job.engine() as engine:
        result = o.run(
            apps.index(gpmr.read_text(paths, encoding=job.encoding, located=True)), engine
        )
    rows = ((word, *posting) for word, postings in result for posting in postings)
    job.show(["word", "file", "count"], rows)


@o.with_job()
def backlinks(
    paths: o.Paths,
    html: Annotated[
        bool, typer.Option("--html", help="Read HTML pages, whatever their names end in.")
    ] = False,
    root: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="Where the link / leads. Default: the input's folder."),
    ] = None,
    delimiter: Delimiter = None,
    header: Header = None,
    skip: o.Skip = 0,
    comment: Comment = None,
    columns: Ends = None,
    *,
    job: o.Job,
) -> None:
    """Reverse the links of edge lists or HTML pages. A row has a target and a source."""
    with job.engine() as engine:
        if pages := names.expand(paths) if html else _pages(paths):
            records = gpmr.read_text(pages, encoding=job.encoding, whole=True, located=True)
            top = _common_folder(paths, pages) if root is None else root
            links = apps.backlinks(records, html=True, root=top)
        else:
            lists = EdgeLists(delimiter, header, skip, comment, columns, job.encoding)
            links = apps.backlinks(lists.read(paths, engine))
        result = o.run(links, engine)
    rows = ((target, source) for target, sources in result for source in sources)
    job.show(["target", "source"], rows)


@o.with_job()
def pagerank(
    paths: o.Paths,
    damping: Annotated[
        float, typer.Option(min=0, max=1, metavar="D", help="The chance of following a link.")
    ] = 0.85,
    rounds: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Take exactly this many rounds.")
    ] = None,
    tolerance: Annotated[
        float, typer.Option(metavar="T", help="Or else stop once the ranks change less in all.")
    ] = 1e-10,
    top: Top = None,
    delimiter: Delimiter = None,
    header: Header = None,
    skip: o.Skip = 0,
    comment: Comment = None,
    columns: Ends = None,
    *,
    job: o.Job,
) -> None:
    """Each node's PageRank, from edge lists. The highest come first."""
    with job.engine() as engine:
        edges = EdgeLists(delimiter, header, skip, comment, columns, job.encoding).read(
            paths, engine
        )
        found = apps.pagerank(
            edges, damping=damping, rounds=rounds, tolerance=tolerance, engine=engine
        )
    # Sums vary in their last bits, which must not reorder ties from run to run.
    ranks = (float(f"{rank:.12g}") for rank in found.ranks.tolist())
    rows = sorted(zip(found.nodes, ranks, strict=True), key=lambda row: -row[1])
    job.show(["node", "rank"], rows[:top])
    if rounds is None and not found.converged:
        printing.complain("warning", f"the ranks have not converged after {found.rounds} rounds")


def _pages(paths: list[str]) -> list[str]:
    """The HTML files. A site's folder has others, which do not count."""
    files = names.expand(paths)
    pages = [file for file in files if format_of(file) == "html"]
    if pages and (others := [file for file in files if format_of(file) != "html"]):
        if named := set(others) & set(paths):
            raise gpmr.UsageError(
                f"{pages[0]} is a page, but {min(named)} is not named as one; "
                "give pages or edge lists, or say --html"
            )
        printing.complain("note", f"files that are not HTML, left out: {len(others):,}")
    return pages


def _common_folder(paths: list[str], pages: list[str]) -> str:
    """The deepest that holds all the pages, and all the folders that were named."""
    folders = [*map(os.path.dirname, pages), *filter(os.path.isdir, paths)]
    steps = zip(*(folder.rstrip("/").split("/") for folder in folders), strict=False)
    shared = [step[0] for step in takewhile(lambda step: len(set(step)) == 1, steps)]
    return "/".join(shared) or "."
