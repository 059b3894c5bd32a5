"""The commands that summarise text."""

from __future__ import annotations

from typing import Annotated

import typer

import gpmr
from gpmr import apps
from gpmr.cli import options as o
from gpmr.cli import printing, readings, rounding
from gpmr.cli.number_input import (
    Comment,
    Decimal,
    Delimiter,
    Thousands,
    chosen_columns,
    text_options,
)


@o.with_job()
def wordcount(
    paths: o.Paths,
    top: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Only the N commonest.")
    ] = None,
    *,
    job: o.Job,
) -> None:
    """Count words, as str.split gives them. The commonest come first."""
    with job.engine() as engine:
        result = o.run(apps.wordcount(gpmr.read_text(paths, encoding=job.encoding)), engine)
    job.show(["word", "count"], result.top(len(result) if top is None else top))
    printing.summarise(result)


@o.with_job()
def stats(
    paths: o.Paths,
    decimals: Annotated[
        int | None,
        typer.Option(min=0, max=30, metavar="N", help="Decimals to show. Default: as in the data."),
    ] = None,
    skip: o.Skip = 0,
    columns: o.Columns = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    thousands: Thousands = None,
    comment: Comment = None,
    *,
    job: o.Job,
) -> None:
    """The min, mean and max of each name, from name;number lines or a table like them."""
    marks = {"decimal": decimal, "thousands": thousands, "comment": comment}
    options = text_options(delimiter=delimiter, encoding=job.encoding, skip=skip, **marks)
    with job.engine() as engine:
        result = readings.summarise(paths, options, chosen_columns(columns), engine)
    job.show(["name", "min", "mean", "max"], rounding.rows(list(result.items()), decimals))
    printing.summarise(result)
