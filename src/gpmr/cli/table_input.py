"""The options of the commands that read delimited text, and the reader's options that they give."""

from __future__ import annotations

from typing import Any

import click

import gpmr
from gpmr.cli import options
from gpmr.io.csv.options import DIALECTS, CsvOptions
from gpmr.io.text import encodings

table_flags = options.together(
    options.skip,
    click.option("--header/--no-header", default=None, help="Whether a text starts with one."),
    options.delimiter,
    click.option(
        "--escape", default="", metavar="MARK", help="What comes before a quote within quotes."
    ),
    click.option(
        "--dialect", type=click.Choice(DIALECTS), help="gpmr-tsv reads the rows that gpmr writes."
    ),
)


def text_options(
    *, delimiter: str | None = None, encoding: str | None = None, **more: Any
) -> CsvOptions:
    """Return the CSV reader's options for these flags, with the defaults that commands have."""
    return CsvOptions(
        delimiter="\t" if delimiter in ("tab", "\\t") else delimiter,  # a tab is hard to type
        encoding=encoding and encodings.codec_name(encoding),
        command=True,
        by_position=True,
        fallback_delimiter=" ",
        likely_decimal=".",
        **more,
    )


def has_flags(given: CsvOptions) -> bool:
    """Return whether the user has set any option of the text other than its encoding."""
    return given != text_options(encoding=given.encoding)


def chosen_columns(given: str | None) -> list[int] | None:
    """Parse `--columns`, which counts from 1, into positions from 0."""
    if given is None:
        return None
    cells = given.replace(" ", "").split(",")
    if not all(cell.isdecimal() and int(cell) for cell in cells):
        raise gpmr.UsageError(f"--columns takes numbers from 1, such as 1,3, not {given!r}")
    return [int(cell) - 1 for cell in cells]
