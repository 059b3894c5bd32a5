"""`gpmr run`: run the job that a user's Python file defines."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import click

import gpmr
from gpmr.api.limiting import limited
from gpmr.cli import options, printing
from gpmr.cli.folder_output import FolderFlags, folder_flags
from gpmr.cli.input_formats import common_format
from gpmr.cli.job_file import JobFile, execute
from gpmr.cli.mrjob_file import MrjobFile, RunCommand
from gpmr.io.write import columns

_FORMATS = ("text", "csv", "jsonl", "parquet")
_TEXT_FLAGS = "--lines, --record-delimiter, --located and --whole"
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "0": "\0", "\\": "\\"}
_ESCAPE = re.compile(r"\\([nrt0\\])")


@options.command(
    output="Write here: a file, or a folder if it ends in / or is a URL.", class_=RunCommand
)
@click.argument(
    "job_file", metavar="JOB.py", help="Defines mapper and perhaps reducer, or an MRJob."
)
@options.paths
@click.option(
    "--format", type=click.Choice(_FORMATS), help="How to read the input. Default: by its ending."
)
@options.flag("--located", help="Read text as rows of (file, line, offset, text).")
@options.flag("--whole", help="Read each file as one text.")
@options.number("--lines", minimum=1, help="Read every N lines as one record.")
@click.option(
    "--record-delimiter",
    metavar="TEXT",
    help=r"Read records that end in this text, in which \n, \r, \t, \0 and \\ are escapes.",
)
@options.number("--limit", minimum=1, help="Try the job on the first N records.")
@options.top("Only the N largest values.")
@options.flag("--strict", help="Fail if a function does not compile.")
@options.flag("--explain", help="Say what compiles, and run nothing.")
@options.flag("--skip-errors", help="Count the records that fail, and go on.")
@folder_flags
def run(
    job: options.JobOptions,
    job_file: str,
    paths: list[str],
    format: str | None,
    lines: int | None,
    record_delimiter: str | None,
    limit: int | None,
    top: int | None,
    *,
    located: bool,
    whole: bool,
    strict: bool,
    explain: bool,
    skip_errors: bool,
    **flags: Any,
) -> None:
    """Run the mapper and the reducer of a Python file, or its MRJob with that job's options."""
    loaded = click.get_current_context().obj or execute(job_file)
    more = {"on_error": "skip" if skip_errors else "raise", "strict": strict}
    delimiter = record_delimiter and _ESCAPE.sub(lambda found: _ESCAPED[found[1]], record_delimiter)
    given = {"located": located, "whole": whole, "lines": lines, "delimiter": delimiter}
    of_text = {name: value for name, value in given.items() if value not in (None, False)}
    if isinstance(loaded, MrjobFile):
        if format or of_text or top is not None:
            raise gpmr.UsageError(
                f"{job_file} has its own protocols; leave out --format, --top, {_TEXT_FLAGS}"
            )
        folder = FolderFlags.of(job, **flags, usual="text")
        _run_lines(job, loaded.lines(job.encoding, limit), folder, more, explain=explain)
        return
    if (folder := FolderFlags.of(job, **flags)) and top is not None:
        raise gpmr.UsageError("--top is for one file, and not for a folder")
    if (defined := JobFile.of(job_file, loaded)).reader is None:
        records = _read_input(paths, format, job.encoding, of_text)
    elif format or job.encoding or of_text:
        raise gpmr.UsageError(
            f"{job_file} has its own `reader`; leave out --format, --encoding, {_TEXT_FLAGS}"
        )
    else:
        records = defined.read(paths)
    pairs = defined.job_for(limited(records, limit))
    if explain:
        _print_plan(pairs)
        return
    if folder:
        with replace(job, output=None).engine() as engine, _advising_on_options(defined):
            _print_counts(folder.write(pairs, engine, **more))
        return
    with job.engine() as engine, _advising_on_options(defined):
        result = options.run(pairs, engine, **more)
    _show(job, result, top)
    _print_counts(result.report)
    printing.summarise(result, "records")


def _run_lines(
    job: options.JobOptions,
    lines: gpmr.Pairs,
    folder: FolderFlags | None,
    more: dict[str, Any],
    *,
    explain: bool,
) -> None:
    """Run a job whose values are lines, and print or write them as they are."""
    if explain:
        _print_plan(lines)
    elif folder:
        with replace(job, output=None).engine() as engine:
            _print_counts(folder.write(lines.values(), engine, **more))
    else:
        with job.engine(writes_rows=False) as engine:
            result = options.run(lines, engine, **more)
        job.show_raw(result._computed)
        _print_counts(result.report)


def _print_plan(pairs: gpmr.Pairs) -> None:
    printing.show_lines(pairs.explain().split("\n"), None, overwrite=False)


def _print_counts(report: gpmr.Report) -> None:
    for name, count in report.counters.items():
        printing.message("counter", f"{name}: {count:,}")
    if report.skipped:
        printing.warning(f"failed, and were skipped: {report.skipped:,}")


def _show(job: options.JobOptions, result: gpmr.Result, top: int | None) -> None:
    if top is None:
        job.show_result(result)
        return
    best = result.top(top)
    found = columns.flatten([key for key, _ in best], [value for _, value in best], None)
    job.show(list(found), zip(*found.values(), strict=True))


@contextmanager
def _advising_on_options(defined: JobFile) -> Iterator[None]:
    """Add to an error that names an argument of `read_csv` where that argument can be given.

    The reader's errors suggest its own arguments, which are not options of this command.
    """
    try:
        yield
    except gpmr.Error as error:
        cause = error.__cause__ if isinstance(error, gpmr.RecordError) else error
        if defined.reader is None and isinstance(cause, gpmr.InputError) and cause._advises_option:
            hint = "def reader(paths): return gpmr.read_csv(paths, ...)"
            error.args = (f"{error}\nsuch options go in {defined.path}, as `{hint}`",)
        raise


def _read_input(
    paths: list[str], format: str | None, encoding: str | None, of_text: dict[str, Any]
) -> gpmr.Dataset:
    """Return the input's records. `of_text` has the arguments that only `read_text` takes."""
    if of_text and format not in (None, "text"):
        raise gpmr.UsageError(f"{_TEXT_FLAGS} are for text, not for {format}")
    match "text" if of_text else format or common_format(paths):
        case "csv":
            return gpmr.read_csv(paths, encoding=encoding)
        case "jsonl":
            return gpmr.read_jsonl(paths, encoding=encoding)
        case "parquet":
            return gpmr.read_parquet(paths)
    return gpmr.read_text(paths, encoding=encoding, **of_text)
