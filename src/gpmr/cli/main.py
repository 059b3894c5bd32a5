"""The list of commands, and how the program starts and ends."""

from __future__ import annotations

import os
import signal
import sys
import warnings
from typing import Annotated

import typer

import gpmr
from gpmr.cli import checkup, numeric, printing, running, searching, sorting, textual, web

app = typer.Typer(
    help="MapReduce in ordinary Python, on GPUs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for command in (
    running.run,
    textual.wordcount,
    searching.grep,
    web.urls,
    web.index,
    web.backlinks,
    web.pagerank,
    textual.stats,
    numeric.count,
    numeric.kmeans,
    numeric.linreg,
    numeric.matmul,
    sorting.sort,
):
    app.command()(command)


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
