"""The commands that take numbers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import numpy as np
import typer

import gpmr
from gpmr import apps
from gpmr.cli import options as o
from gpmr.cli import printing
from gpmr.cli.number_input import Decimal, Delimiter, Numbers, Thousands
from gpmr.io import output as files
from gpmr.io.sheets import Numeral
from gpmr.io.spill import SpillFile

_Product = Annotated[
    str | None,
    typer.Option("-o", "--output", metavar="FILE", help="A .npy file, or tab-separated rows."),
]


@o.with_job()
def count(
    paths: o.Paths,
    top: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Only the N commonest.")
    ] = None,
    dtype: o.Dtype = None,
    skip: o.Skip = 0,
    columns: o.Columns = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    thousands: Thousands = None,
    *,
    job: o.Job,
) -> None:
    """How often each integer occurs, in ascending order."""
    with job.engine() as engine:
        reader = Numbers(
            dtype, None, skip, columns, job.encoding, job.spill_dir, delimiter, decimal, thousands
        )
        numbers, row = reader.dataset(paths, "int64")
        if row.shape or row.kind == "f":
            found = (
                f"{row.shape[0]} columns; in a text, choose with --columns" if row.shape else row
            )
            raise gpmr.InputError(f"count takes one column of integers, not {found}")
        result = o.run(apps.count(numbers), engine)
    job.show(["number", "count"], result.items() if top is None else result.top(top))
    printing.summarise(result, "numbers")


@o.with_job()
def kmeans(
    paths: o.Paths,
    k: Annotated[
        int | None,
        typer.Option("-k", "--clusters", min=1, metavar="K", help="The number of clusters."),
    ] = None,
    centres: Annotated[
        str | None, typer.Option(metavar="FILE", help="Start from these, not from k-means++.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For k-means++.")] = 0,
    max_steps: Annotated[
        int, typer.Option(min=1, metavar="N", help="Stop here if it has not converged.")
    ] = 300,
    dtype: o.Dtype = None,
    width: o.Width = None,
    skip: o.Skip = 0,
    columns: o.Columns = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    thousands: Thousands = None,
    *,
    job: o.Job,
) -> None:
    """Cluster points. Each row of the output is a cluster's size and its centre."""
    if k is None and centres is None:
        raise typer.BadParameter("give -k or --centres")
    with job.engine() as engine, _naming_rows():
        marks = delimiter, decimal, thousands
        points, _ = Numbers(
            dtype, width, skip, columns, job.encoding, job.spill_dir, *marks
        ).dataset(paths)
        plain = Numbers(None, None, 0, None, None, job.spill_dir, decimal=decimal)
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


@o.with_job()
def linreg(
    paths: o.Paths,
    target: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="The column to predict. Default: the last."),
    ] = None,
    intercept: Annotated[
        bool, typer.Option(help="Without one, the fit passes through the origin.")
    ] = True,
    dtype: o.Dtype = None,
    width: o.Width = None,
    skip: o.Skip = 0,
    columns: o.Columns = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    thousands: Thousands = None,
    *,
    job: o.Job,
) -> None:
    """Fit one column to the others by least squares."""
    with job.engine() as engine, _naming_rows():
        marks = delimiter, decimal, thousands
        rows, row = Numbers(
            dtype, width, skip, columns, job.encoding, job.spill_dir, *marks
        ).dataset(paths)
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


@o.with_job(output=_Product)
def matmul(
    a: Annotated[str, typer.Argument(metavar="A", help="The left matrix.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The right matrix.")],
    dtype: o.Dtype = None,
    width: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The columns of A, if it is raw binary.")
    ] = None,
    skip: o.Skip = 0,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    thousands: Thousands = None,
    *,
    job: o.Job,
) -> None:
    """Multiply two matrices."""
    numbers = Numbers(
        dtype, width, skip, None, job.encoding, job.spill_dir, delimiter, decimal, thousands
    )
    as_npy = (job.output or "").lower().endswith(".npy")
    with job.engine(writes_rows=not as_npy) as engine:
        left = numbers.matrix(a)
        right = numbers.matrix(b, rows=left.shape[1])
        if left.shape[1] != len(right):
            raise gpmr.InputError(
                f"cannot multiply {a} of shape {left.shape} by {b} of shape {right.shape}; "
                "the first needs a column for each row of the second"
            )
        shape = (len(left), right.shape[1])
        kind = apps.matmul(left[:0], right[:, :0], engine=engine).dtype
        size = kind.itemsize * shape[0] * shape[1]
        is_large = size > engine.memory // 4
        out = SpillFile(job.spill_dir).mapped(size).view(kind).reshape(shape) if is_large else None
        product = apps.matmul(left, right, out=out, engine=engine)
    if job.output and as_npy:
        with files.opened(job.output, overwrite=job.overwrite) as stream:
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
