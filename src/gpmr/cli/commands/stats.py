"""`gpmr stats`: the minimum, mean and maximum of each name's numbers."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import click

import gpmr
from gpmr import apps
from gpmr.apps._rounding import rounded_rows
from gpmr.apps._stats import stats_of_rows
from gpmr.cli import options, printing
from gpmr.cli.table_input import chosen_columns, has_flags, table_flags, text_options
from gpmr.io.csv.options import CsvOptions, Declared
from gpmr.io.csv.schema import is_total
from gpmr.io.csv.source import DelimitedSource
from gpmr.io.fs.paths import expand, is_pipe
from gpmr.io.write.row_batches import Numeral
from gpmr.model import types
from gpmr.model.sources import Location

_QUOTED = re.compile(r' *"(?:[^"]|"")*" *')


@options.command()
@options.paths
@click.option(
    "--decimals",
    type=click.IntRange(0, 30),
    metavar="N",
    help="Decimals to show. Default: as in the data.",
)
@options.together(options.columns, table_flags, options.decimal, options.thousands, options.comment)
def stats(
    job: options.JobOptions,
    paths: list[str],
    decimals: int | None,
    columns: str | None,
    **flags: Any,
) -> None:
    """The min, mean and max of each name, from name;number lines or a table like them."""
    csv_options = text_options(encoding=job.encoding, **flags)
    with job.engine() as engine:
        result = _run_stats(paths, csv_options, chosen_columns(columns), engine)
    pairs = list(result.items())
    rows = [(name, *map(Numeral, numbers)) for name, *numbers in rounded_rows(pairs, decimals)]
    job.show(["name", "min", "mean", "max"], rows)
    if spaced := [name for name, _ in pairs if name != name.strip()]:
        printing.warning(
            f"{spaced[0]!r} is counted apart from {spaced[0].strip()!r}, since names keep their "
            f"spaces; names like it: {len(spaced):,} of {len(pairs):,}",
        )
    printing.summarise(result)


def _run_stats(
    names: list[str], csv_options: CsvOptions, columns: list[int] | None, engine: gpmr.Engine
) -> gpmr.Result:
    """Run the job on plain `name;number` lines if the input is so, and otherwise on a table.

    Plain lines are tried first: nothing is faster, and any other input fails at once.
    """
    if not columns and not has_flags(csv_options) and not any(map(is_pipe, expand(names))):
        try:
            result = options.run(
                apps.stats(gpmr.read_text(names, encoding=csv_options.encoding)), engine
            )
        except gpmr.RecordError as error:
            if type(error.__cause__) is not ValueError:
                raise
        else:
            found = [name for name, _ in result.items()]
            if not any(map(_QUOTED.fullmatch, found)):
                if any(is_total(name.encode()) for name in found):  # the CSV reader warns of it
                    plain = replace(csv_options, delimiter=";", header=False, quote="", comment="")
                    DelimitedSource(names, plain).schema().report_guesses(())
                return result
    return _run_on_table(names, csv_options, columns, engine)


def _run_on_table(
    names: list[str], csv_options: CsvOptions, columns: list[int] | None, engine: gpmr.Engine
) -> gpmr.Result:
    """Run the job on two columns of delimited text, as the CSV reader finds them."""
    if columns and (len(columns) != 2 or columns[0] == columns[1]):
        raise gpmr.UsageError("--columns takes the name's column and the number's, such as 1,3")
    name, number = columns or (0, 1)
    declared = {name: Declared(types.STR), number: Declared(types.FLOAT)}
    source = DelimitedSource(names, replace(csv_options, types=declared, missing=(), strip=False))
    width = len(source.field_names())
    if not width:
        return options.run(apps.stats(gpmr.from_items([])), engine)
    if width <= max(name, number) or (width > 2 and not columns):
        raise gpmr.InputError(
            f"expected name;number, such as Oslo;-3.5, but the {source} are {width} wide. "
            "--columns chooses two columns, and --delimiter names what is between them"
        )
    try:
        return options.run(stats_of_rows(gpmr.Dataset(source), columns), engine)
    except gpmr.RecordError as error:
        if not isinstance(error.__cause__, gpmr.InputError | TypeError):
            raise
        is_empty = isinstance(error.__cause__, TypeError)
        why = (
            "the number is missing" if is_empty else f"cannot read {error.text}; {error.__cause__}"
        )
        raise gpmr.InputError(f"{Location(error.file, error.line)}: {why}") from None
