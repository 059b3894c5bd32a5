"""`gpmr kmeans`: cluster points."""

from __future__ import annotations

from typing import Any

import click

from gpmr import apps
from gpmr.cli import options, printing
from gpmr.cli.number_input import NumberInput, naming_rows, row_flags
from gpmr.cli.table_input import text_options


@options.command()
@options.paths
@options.number("-k", "--clusters", "k", minimum=1, metavar="K", help="The number of clusters.")
@click.option("--centres", metavar="FILE", help="Start from these, not from k-means++.")
@options.number("--seed", default=0, help="For k-means++.")
@options.number("--max-steps", minimum=1, default=300, help="Stop here if it has not converged.")
@row_flags
def kmeans(
    job: options.JobOptions,
    paths: list[str],
    k: int | None,
    centres: str | None,
    seed: int,
    max_steps: int,
    **flags: Any,
) -> None:
    """Cluster points. Each row of the output is a cluster's size and its centre."""
    if k is None and centres is None:
        raise click.UsageError("give -k or --centres")
    with job.engine() as engine, naming_rows():
        points, _ = NumberInput.from_flags(job, **flags).dataset(paths, needs_rows=True)
        plain = NumberInput(job.spill_dir, text_options(decimal=flags["decimal"]))
        start = None if centres is None else plain.matrix(centres)
        found = apps.kmeans(points, k, centres=start, seed=seed, max_steps=max_steps, engine=engine)
    header = ["size", *(f"x{axis + 1}" for axis in range(found.centres.shape[1]))]
    job.show(
        header, [(n, *c) for n, c in zip(found.sizes.tolist(), found.centres.tolist(), strict=True)]
    )
    ending = "converged" if found.converged else "has not converged"
    printing.message(
        "note" if found.converged else "warning",
        f"{ending} after {found.steps} steps, at cost {found.cost!r}",
    )
