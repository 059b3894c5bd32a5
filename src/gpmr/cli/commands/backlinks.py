"""The commands for logs, pages and the links between them."""

from __future__ import annotations

import os
from itertools import takewhile
from typing import Any

import click

import gpmr
from gpmr import apps
from gpmr.cli import options as o
from gpmr.cli import printing
from gpmr.cli.edge_lists import read_edges
from gpmr.cli.endings import format_of
from gpmr.cli.number_input import table_flags
from gpmr.io.fs import paths as fs_paths
from gpmr.model.sources import shown_path
from gpmr.model.support.urls import without_secrets

_top = o.top("Only the first N.")
_edge_lists = o.together(
    table_flags,
    o.comment,
    click.option("--columns", metavar="1,2", help="The columns of the source and the target."),
)


@o.command()
@o.paths
@_top
def urls(job: o.JobOptions, paths: list[str], top: int | None) -> None:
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


@o.command()
@o.paths
def index(job: o.JobOptions, paths: list[str]) -> None:
    """Build an inverted index. A row has a word in lower case, a file that has it, and a count."""
    with job.engine() as engine:
        result = o.run(
            apps.index(gpmr.read_text(paths, encoding=job.encoding, located=True)), engine
        )
    rows = ((word, without_secrets(file), n) for word, postings in result for file, n in postings)
    job.show(["word", "file", "count"], rows)


@o.command()
@o.paths
@o.flag("--html", help="Read HTML pages, whatever their names end in.")
@click.option(
    "--root", metavar="FOLDER", help="Where the link / leads. Default: the input's folder."
)
@_edge_lists
def backlinks(
    job: o.JobOptions, paths: list[str], root: str | None, *, html: bool, **reading: Any
) -> None:
    """Reverse the links of edge lists or HTML pages. A row has a target and a source."""
    with job.engine() as engine:
        if pages := fs_paths.expand(paths) if html else _pages(paths):
            records = gpmr.read_text(pages, encoding=job.encoding, whole=True, located=True)
            top = _common_folder(paths, pages) if root is None else root
            links = apps.backlinks(records, html=True, root=top)
        else:
            links = apps.backlinks(read_edges(paths, engine, encoding=job.encoding, **reading))
        result = o.run(links, engine)
    rows = ((target, source) for target, sources in result for source in sources)
    job.show(["target", "source"], rows)


@o.command()
@o.paths
@click.option(
    "--damping",
    type=click.FloatRange(0, 1),
    default=0.85,
    metavar="D",
    help="The chance of following a link.",
)
@o.number("--rounds", least=1, help="Take exactly this many rounds.")
@click.option(
    "--tolerance",
    default=1e-10,
    metavar="T",
    help="Or else stop once the ranks change less in all.",
)
@_top
@_edge_lists
def pagerank(
    job: o.JobOptions,
    paths: list[str],
    damping: float,
    rounds: int | None,
    tolerance: float,
    top: int | None,
    **reading: Any,
) -> None:
    """Each node's PageRank, from edge lists. The highest come first."""
    with job.engine() as engine:
        edges = read_edges(paths, engine, encoding=job.encoding, **reading)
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
    files = fs_paths.expand(paths)
    pages = [file for file in files if format_of(file) == "html"]
    if pages and (others := [file for file in files if format_of(file) != "html"]):
        if named := set(others) & set(paths):
            raise gpmr.UsageError(
                f"{shown_path(pages[0])} is a page, but {shown_path(min(named))} is not named as "
                "one; give pages or edge lists, or say --html"
            )
        printing.complain("note", f"files that are not HTML, left out: {len(others):,}")
    return pages


def _common_folder(paths: list[str], pages: list[str]) -> str:
    """The deepest that holds all the pages, and all the folders that were named."""
    folders = [*map(os.path.dirname, pages), *filter(os.path.isdir, paths)]
    steps = zip(*(folder.rstrip("/").split("/") for folder in folders), strict=False)
    shared = [step[0] for step in takewhile(lambda step: len(set(step)) == 1, steps)]
    return "/".join(shared) or "."
