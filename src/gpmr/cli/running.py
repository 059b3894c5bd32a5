"""The command that runs a user's job."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Annotated

import typer

import gpmr
from gpmr.cli import options as o
from gpmr.cli import printing
from gpmr.cli.endings import format_of
from gpmr.cli.job_file import JobFile
from gpmr.io import columns
from gpmr.io import paths as names

_CSV_OPTION = re.compile(r"\b(types|header|delimiter|decimal|thousands|comment|skip|fill)=")


class Format(StrEnum):
    TEXT = "text"
    CSV = "csv"
    JSONL = "jsonl"
    PARQUET = "parquet"


@o.with_job()
def run(
    job_file: Annotated[
        str, typer.Argument(metavar="JOB.py", help="Defines mapper, and perhaps reducer.")
    ],
    paths: o.Paths,
    format: Annotated[
        Format | None, typer.Option(help="How to read the input. Default: by its ending.")
    ] = None,
    located: Annotated[
        bool, typer.Option("--located", help="Read text as rows of (file, line, offset, text).")
    ] = False,
    whole: Annotated[bool, typer.Option("--whole", help="Read each file as one text.")] = False,
    top: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Only the N largest values.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail if a function does not compile.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Say what compiles, and run nothing.")
    ] = False,
    skip_errors: Annotated[
        bool, typer.Option("--skip-errors", help="Count the records that fail, and go on.")
    ] = False,
    *,
    job: o.Job,
) -> None:
    """Run the mapper and the reducer of a Python file."""
    defined = JobFile.load(job_file)
    if defined.reader is None:
        pairs = defined.on(_records(paths, format, job.encoding, located=located, whole=whole))
    elif format or job.encoding or located or whole:
        raise gpmr.UsageError(
            f"{job_file} has its own `reader`; leave out --format, --encoding, --located, --whole"
        )
    else:
        pairs = defined.on(defined.read(paths))
    if explain:
        printing.show_lines(pairs.explain().split("\n"), None, overwrite=False)
        return
    with job.engine() as engine, _advising_on_options(defined):
        result = pairs.run(
            engine,
            on_error="skip" if skip_errors else "raise",
            strict=strict,
            progress=sys.stderr.isatty(),
        )
    _show(job, result, top)
    for name, count in result.report.counters.items():
        printing.complain("counter", f"{name}: {count:,}")
    if result.report.skipped:
        printing.complain("warning", f"failed, and were skipped: {result.report.skipped:,}")
    printing.summarise(result, "records")


def _show(job: o.Job, result: gpmr.Result, top: int | None) -> None:
    if top is None:
        job.show_result(result)
        return
    best = result.top(top)
    found = columns.flatten([key for key, _ in best], [value for _, value in best], None)
    job.show(list(found), zip(*found.values(), strict=True))


@contextmanager
def _advising_on_options(defined: JobFile) -> Iterator[None]:
    """A reader's errors name its arguments, which are not flags of this command."""
    try:
        yield
    except gpmr.Error as error:
        if defined.reader is None and _CSV_OPTION.search(str(error).rpartition("\n")[2]):
            hint = "def reader(paths): return gpmr.read_csv(paths, ...)"
            error.args = (f"{error}\nsuch options go in {defined.path}, as `{hint}`",)
        raise


def _records(
    paths: list[str], format: Format | None, encoding: str | None, *, located: bool, whole: bool
) -> gpmr.Dataset:
    if (located or whole) and format not in (None, Format.TEXT):
        raise gpmr.UsageError(f"--located and --whole are for text, not for {format}")
    match Format.TEXT if located or whole else format or _by_ending(paths):
        case Format.CSV:
            return gpmr.read_csv(paths, encoding=encoding)
        case Format.JSONL:
            return gpmr.read_jsonl(paths, encoding=encoding)
        case Format.PARQUET:
            return gpmr.read_parquet(paths)
    return gpmr.read_text(paths, encoding=encoding, located=located, whole=whole)


def _by_ending(paths: list[str]) -> Format:
    files = {format_of(file).replace("html", "text"): file for file in names.expand(paths)}
    if len(files) > 1:
        found = " and ".join(f"{file} as {format}" for format, file in files.items())
        raise gpmr.UsageError(f"the input is mixed, with {found}; name fewer, or give --format")
    return Format(*files)
