"""The list of commands, and how the program starts and ends.

A small job takes less time than its imports, so only the command that is asked for is imported.
"""

from __future__ import annotations

import gc
import os
import signal
import sys
import warnings
from importlib import import_module
from typing import Any

import click

import gpmr

# In the order of `gpmr --help`. Each is defined by the module of its name in `cli/commands`.
_COMMANDS = (
    *("run", "streaming", "wordcount", "grep", "urls", "index", "backlinks", "pagerank", "stats"),
    *("count", "kmeans", "linreg", "matmul", "sort", "dedup", "doctor"),
)
_EXIT_INTERRUPTED = 128 + signal.SIGINT


class _LazyGroup(click.Group):
    """A group of commands that imports each at its first use."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> Any:
        return _load_command(name)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand as error:
            raise click.NoSuchCommand(
                error.command_name, possibilities=_COMMANDS, ctx=ctx
            ) from None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(_EXIT_INTERRUPTED)


@click.group(
    "gpmr",
    _LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(gpmr.__version__, message="gpmr %(version)s", help="Show the version.")
def app() -> None:
    """MapReduce in ordinary Python, on GPUs."""
    warnings.showwarning = lambda message, *rest, **more: _print_message("warning", message)


def main() -> None:
    """Run the command line, and turn gpmr's errors into one message and exit status 1."""
    gc.disable()  # imports make many objects, and no garbage
    try:
        _load_command("".join(sys.argv[1:2]))
        gc.freeze()
        gc.enable()
        app(prog_name="gpmr")
    except gpmr.Error as error:
        _print_message("error", error)
        sys.exit(1)
    except SystemExit as exit_:
        if exit_.code == _EXIT_INTERRUPTED:
            sys.stderr.flush()
            os._exit(_EXIT_INTERRUPTED)  # a reader may still be blocked on a pipe
        raise
    finally:
        gc.freeze()  # so that Python does not search every object for garbage as it exits


def _load_command(name: str) -> Any:
    """Import and return the command of that name, or return None if there is none."""
    return getattr(import_module(f"gpmr.cli.commands.{name}"), name) if name in _COMMANDS else None


def _print_message(kind: str, message: object) -> None:
    from gpmr.cli import printing

    printing.message(kind, message)
