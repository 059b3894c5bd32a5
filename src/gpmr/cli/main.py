"""The commands and their options."""

from __future__ import annotations

import os
import signal
import sys
import warnings
from dataclasses import dataclass
from typing import Annotated, Any

import typer

import gpmr
from gpmr import apps
from gpmr.cli import checkup, printing, rounding
from gpmr.io import output as files

app = typer.Typer(
    help="MapReduce in ordinary Python, on GPUs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Paths = Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders or globs.")]
Device = Annotated[str, typer.Option(help="auto, cuda, cuda:N, cpu or python.")]
Output = Annotated[
    str | None,
    typer.Option("-o", "--output", metavar="FILE", help="Write tab-separated rows here."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Let -o replace a file.")]
Encoding = Annotated[str | None, typer.Option(help="The input's encoding, if it is not UTF-8.")]


@dataclass(frozen=True)
class _Job:
    device: str
    output: str | None
    overwrite: bool

    def run(self, pairs: gpmr.Pairs) -> gpmr.Result:
        if self.output is not None:
            files.check_destination(self.output, overwrite=self.overwrite)
        with gpmr.Engine(self.device) as engine:
            return pairs.run(engine, progress=sys.stderr.isatty())

    def show(self, result: gpmr.Result, header: list[str], rows: list[tuple[Any, ...]]) -> None:
        printing.show(header, rows, self.output, overwrite=self.overwrite)
        printing.summarise(result)


@app.command()
def wordcount(
    paths: Paths,
    top: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Only the N commonest.")
    ] = None,
    device: Device = "auto",
    output: Output = None,
    overwrite: Overwrite = False,
    encoding: Encoding = None,
) -> None:
    """Count words, as str.split gives them. The commonest come first."""
    job = _Job(device, output, overwrite)
    result = job.run(apps.wordcount(gpmr.read_text(paths, encoding=encoding)))
    job.show(result, ["word", "count"], result.top(len(result) if top is None else top))


@app.command()
def stats(
    paths: Paths,
    decimals: Annotated[
        int | None,
        typer.Option(min=0, max=30, metavar="N", help="Decimals to show. Default: as in the data."),
    ] = None,
    device: Device = "auto",
    output: Output = None,
    overwrite: Overwrite = False,
    encoding: Encoding = None,
) -> None:
    """The min, mean and max of each name, from name;number lines."""
    job = _Job(device, output, overwrite)
    try:
        result = job.run(apps.stats(gpmr.read_text(paths, encoding=encoding)))
    except gpmr.RecordError as error:
        if type(error.__cause__) is not ValueError:
            raise
        raise gpmr.InputError(
            f"{error.file}, line {error.line}: cannot read {error.text}; "
            "expected name;number, such as Oslo;-3.5"
        ) from None
    job.show(result, ["name", "min", "mean", "max"], rounding.rows(list(result.items()), decimals))


@app.command()
def doctor() -> None:
    """Check the devices and compilers, and say how to get what is missing."""
    if not checkup.report():
        raise typer.Exit(1)


def _version(asked: bool) -> None:
    if asked:
        print(f"gpmr {gpmr.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    warnings.showwarning = lambda message, *rest, **more: printing.complain("warning", message)


def main() -> None:
    try:
        app(prog_name="gpmr")
    except gpmr.Error as error:
        printing.complain("error", error)
        sys.exit(1)
    except SystemExit as exit_:
        if exit_.code == 128 + signal.SIGINT:  # Typer's answer to Ctrl-C
            sys.stderr.flush()
            os._exit(exit_.code)  # a reader may still be blocked on a pipe
        raise
