"""`gpmr pagerank`: rank the nodes of a graph."""

from __future__ import annotations

from typing import Any

import click

from gpmr import apps
from gpmr.apps._pagerank import highest_first
from gpmr.cli import options, printing
from gpmr.cli.edge_input import edge_list_flags, read_edges


@options.command()
@options.paths
@click.option(
    "--damping",
    type=click.FloatRange(0, 1),
    default=0.85,
    metavar="D",
    help="The chance of following a link.",
)
@options.number("--rounds", minimum=1, help="Take exactly this many rounds.")
@click.option(
    "--tolerance",
    default=1e-10,
    metavar="T",
    help="Or else stop once the ranks change less in all.",
)
@options.top("Only the first N.")
@edge_list_flags
def pagerank(
    job: options.JobOptions,
    paths: list[str],
    damping: float,
    rounds: int | None,
    tolerance: float,
    top: int | None,
    **flags: Any,
) -> None:
    """Each node's PageRank, from edge lists. The highest come first."""
    with job.engine() as engine:
        edges = read_edges(paths, engine, encoding=job.encoding, **flags)
        found = apps.pagerank(
            edges, damping=damping, rounds=rounds, tolerance=tolerance, engine=engine
        )
    job.show(["node", "rank"], highest_first(found)[:top])
    if rounds is None and not found.converged:
        printing.warning(f"the ranks have not converged after {found.rounds} rounds")
