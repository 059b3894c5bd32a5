"""`gpmr linreg`: fit a column to the others by least squares."""

from __future__ import annotations

from typing import Any

import click

import gpmr
from gpmr import apps
from gpmr.cli import options, printing
from gpmr.cli.number_input import NumberInput, naming_rows, row_flags


@options.command()
@options.paths
@options.number("--target", minimum=1, help="The column to predict. Default: the last.")
@click.option(
    "--intercept/--no-intercept",
    default=True,
    help="Without one, the fit passes through the origin.",
)
@row_flags
def linreg(
    job: options.JobOptions, paths: list[str], target: int | None, *, intercept: bool, **flags: Any
) -> None:
    """Fit one column to the others by least squares."""
    with job.engine() as engine, naming_rows():
        rows, row = NumberInput.from_flags(job, **flags).dataset(paths, needs_rows=True)
        total = row.shape[0] if row.shape else 1
        if total < max(2, target or 0):
            raise gpmr.InputError(
                f"linreg needs at least {max(2, target or 0)} columns, but the input has {total}"
            )
        fit = apps.linreg(rows, target=(target or total) - 1, intercept=intercept, engine=engine)
    names = [f"x{column}" for column in range(1, total + 1) if column != (target or total)]
    terms = list(zip(names, fit.coefficients.tolist(), fit.standard_errors.tolist(), strict=True))
    job.show(
        ["term", "estimate", "standard error"],
        [("intercept", fit.intercept, fit.intercept_error)] * intercept + terms,
    )
    quality = f"R² {fit.r_squared:.10g}, residual deviation {fit.residual_deviation:.10g}"
    printing.note(f"{fit.count:,} rows, {quality}")
