"""The commands that take numbers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
import numpy as np

import gpmr
from gpmr import apps
from gpmr.cli import options as o
from gpmr.cli import printing
from gpmr.cli.number_input import Numbers, table_flags, text_options
from gpmr.io.fs.spill import SpillFile
from gpmr.io.write import atomic_output
from gpmr.io.write.row_batches import Numeral
from gpmr.model.sources import shown_path

_text = o.together(table_flags, o.decimal, o.thousands)
_rows = o.together(
    o.dtype,
    o.number("--width", least=1, help="The numbers in a row of raw binary."),
    o.columns,
    _text,
)


@o.command()
@o.paths
@o.top("Only the N commonest.")
@o.together(o.dtype, o.columns, _text)
def count(job: o.JobOptions, paths: list[str], top: int | None, **reading: Any) -> None:
    """How often each integer occurs, in ascending order."""
    with job.engine() as engine:
        numbers, row = Numbers.of(job, **reading).dataset(paths, "int64")
        if row.shape or row.kind == "f":
            found = (
                f"{row.shape[0]} columns; in a text, choose with --columns" if row.shape else row
            )
            raise gpmr.InputError(f"count takes one column of integers, not {found}")
        result = o.run(apps.count(numbers), engine)
    job.show(["number", "count"], result.items() if top is None else result.top(top))
    printing.summarise(result, "numbers")


@o.command()
@o.paths
@o.number("-k", "--clusters", "k", least=1, metavar="K", help="The number of clusters.")
@click.option("--centres", metavar="FILE", help="Start from these, not from k-means++.")
@o.number("--seed", default=0, help="For k-means++.")
@o.number("--max-steps", least=1, default=300, help="Stop here if it has not converged.")
@_rows
def kmeans(
    job: o.JobOptions,
    paths: list[str],
    k: int | None,
    centres: str | None,
    seed: int,
    max_steps: int,
    **reading: Any,
) -> None:
    """Cluster points. Each row of the output is a cluster's size and its centre."""
    if k is None and centres is None:
        raise click.UsageError("give -k or --centres")
    with job.engine() as engine, _naming_rows():
        points, _ = Numbers.of(job, **reading).dataset(paths, needs_rows=True)
        plain = Numbers(job.spill_dir, text_options(decimal=reading["decimal"]))
        start = None if centres is None else plain.matrix(centres)
        found = apps.kmeans(points, k, centres=start, seed=seed, max_steps=max_steps, engine=engine)
    header = ["size", *(f"x{axis + 1}" for axis in range(found.centres.shape[1]))]
    job.show(
        header, [(n, *c) for n, c in zip(found.sizes.tolist(), found.centres.tolist(), strict=True)]
    )
    ending = "converged" if found.converged else "has not converged"
    printing.complain(
        "note" if found.converged else "warning",
        f"{ending} after {found.steps} steps, at cost {found.cost!r}",
    )


@o.command()
@o.paths
@o.number("--target", least=1, help="The column to predict. Default: the last.")
@click.option(
    "--intercept/--no-intercept",
    default=True,
    help="Without one, the fit passes through the origin.",
)
@_rows
def linreg(
    job: o.JobOptions, paths: list[str], target: int | None, *, intercept: bool, **reading: Any
) -> None:
    """Fit one column to the others by least squares."""
    with job.engine() as engine, _naming_rows():
        rows, row = Numbers.of(job, **reading).dataset(paths, needs_rows=True)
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
    printing.complain("note", f"{fit.count:,} rows, {quality}")


@o.command(output="A .npy file, or tab-separated rows.")
@click.argument("a", help="The left matrix.")
@click.argument("b", help="The right matrix.")
@o.dtype
@o.number("--width", least=1, help="The columns of A, if it is raw binary.")
@_text
def matmul(job: o.JobOptions, a: str, b: str, **reading: Any) -> None:
    """Multiply two matrices."""
    numbers = Numbers.of(job, **reading)
    as_npy = (job.output or "").lower().endswith(".npy")
    with job.engine(writes_rows=not as_npy) as engine:
        left = numbers.matrix(a)
        right = numbers.matrix(b, rows=left.shape[1])
        if left.shape[1] != len(right):
            raise gpmr.InputError(
                f"cannot multiply {shown_path(a)} of shape {left.shape} "
                f"by {shown_path(b)} of shape {right.shape}; "
                "the first needs a column for each row of the second"
            )
        shape = (len(left), right.shape[1])
        kind = apps.matmul(left[:0], right[:, :0], engine=engine).dtype
        size = kind.itemsize * shape[0] * shape[1]
        is_large = size > engine.memory // 4
        out = SpillFile(job.spill_dir).mapped(size).view(kind).reshape(shape) if is_large else None
        product = apps.matmul(left, right, out=out, engine=engine)
    if job.output and as_npy:
        with atomic_output.opened(job.output, overwrite=job.overwrite) as stream:
            np.save(stream, product)
    else:
        job.show(
            [str(column + 1) for column in range(shape[1])],
            (tuple(map(Numeral, row)) for row in product),
        )


@contextmanager
def _naming_rows() -> Iterator[None]:
    try:
        yield
    except gpmr.RecordError as error:
        if type(error.__cause__) is not ValueError or error.index is None:
            raise
        raise gpmr.InputError(f"row {error.index + 1} of the numbers: {error.__cause__}") from None
