"""The options that commands share, and the engine and output that they describe."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from dataclasses import fields
from functools import partial, reduce, wraps
from typing import Any

import click

import gpmr
from gpmr.api.progress import watching
from gpmr.cli import printing
from gpmr.cli.command_engine import CommandEngine
from gpmr.io.write import atomic_output, binary, encoders, formats
from gpmr.model.support.frozen import frozen
from gpmr.results import export, to_rows
from gpmr.tasks.base.block_store import Blocks

Function = Callable[..., None]
Decorator = Callable[[Function], Function]

_OUTPUT_HELP = "Write here: .csv, .jsonl, .parquet, or else tab-separated. Add .gz to compress."


def together(*decorators: Decorator) -> Decorator:
    """Return one decorator that adds several options, which `--help` lists in this order."""
    return lambda function: reduce(lambda inner, add: add(inner), reversed(decorators), function)


def flag(*names: str, help: str) -> Decorator:
    """Return an option that takes no value."""
    return click.option(*names, is_flag=True, help=help)


def number(*names: str, minimum: int = 0, metavar: str = "N", **more: Any) -> Decorator:
    """Return an option that takes an integer of at least `minimum`."""
    return click.option(*names, type=click.IntRange(minimum), metavar=metavar, **more)


def top(help: str) -> Decorator:
    """Return the option `--top N`."""
    return number("--top", help=help)


def _mark(name: str, meaning: str) -> Decorator:
    return click.option(name, metavar="MARK", help=f"{meaning}. Default: found from the text.")


paths = click.argument(
    "paths",
    nargs=-1,
    required=True,
    callback=lambda context, parameter, given: list(given),
    metavar="PATH...",
    help="Files, folders, globs or URLs; - for standard input.",
)
dtype = click.option(
    "--dtype", metavar="TYPE", help="Read raw binary numbers of this type, such as int32."
)
skip = number("--skip", default=0, help="Pass over a text's first N lines.")
columns = click.option("--columns", metavar="1,2,...", help="Read only these columns of a text.")
delimiter = _mark("--delimiter", "What is between cells, such as ';' or tab")
decimal = _mark("--decimal", "The decimal mark, '.' or ','")
thousands = _mark("--thousands", "What is between thousands")
comment = _mark("--comment", "What starts a comment, or '' for nothing")


@frozen
class JobOptions:
    """The values of the options that every command with a job has, one in each field."""

    device: str
    output: str | None
    overwrite: bool
    encoding: str | None
    memory: str | None
    device_memory: str | None
    spill_dir: str | None
    cluster: str | None
    checkpoint: str | None
    report: str | None

    def engine(self, *, writes_rows: bool = True) -> gpmr.Engine:
        """Return the command's engine, having checked that the output can be written.

        So a bad `-o` fails before any work is done. `writes_rows` says that its name must give a
        format for rows.
        """
        if self.output is not None:
            if writes_rows:
                formats.format_of(self.output)
            atomic_output.check_room(self.output, overwrite=self.overwrite)
        sizes = {"memory": self.memory, "device_memory": self.device_memory}
        more = sizes | {"spill_dir": self.spill_dir, "cluster": self.cluster}
        engine = CommandEngine(self.device, self.checkpoint, self.report, self.overwrite, **more)
        click.get_current_context().call_on_close(engine.save_report)
        return engine

    def show(self, header: list[str], rows: Iterable[tuple[Any, ...]]) -> None:
        """Print rows, or write them to the file of `-o`."""
        printing.show(header, rows, self.output, overwrite=self.overwrite)

    def show_result(self, result: gpmr.Result, names: list[str] | None = None) -> None:
        """Print or write a result, with the columns that `Result.to_arrow` gives it."""
        self.show_pairs(result._computed, names)

    def show_pairs(self, pairs: Blocks, names: list[str] | None) -> None:
        """Print or write a result's pairs, with a bar for a file if errors go to a terminal."""
        if printing.is_for_terminal(self.output):
            batches = to_rows.as_objects(pairs, names)
        else:
            format = formats.Format() if self.output is None else formats.format_of(self.output)
            batches = to_rows.batches_for(format, pairs, names)
        watch = partial(watching, self.output is not None and sys.stderr.isatty())
        with to_rows.watched(batches, pairs, watch) as batches:
            printing.show_batches(batches, self.output, overwrite=self.overwrite)

    def show_raw(self, pairs: Blocks, *, as_records: bool = False) -> None:
        """Print or write pairs without escapes: their values as lines, or as binary records."""
        if printing.is_for_parquet(self.output):
            self.show_pairs(pairs, None if as_records else ["line"])
        elif printing.is_for_terminal(self.output):
            self.show_lines(line for _, lines in export.batches(pairs) for line in lines)
        else:
            batches = to_rows.batches_for(formats.Format(), pairs, None)
            encoder = binary.BinaryEncoder(batches.names) if as_records else encoders.verbatim()
            printing.show_encoded(batches, encoder, self.output, self.overwrite)

    def show_lines(self, lines: Iterable[str]) -> None:
        """Print or write lines without escaping them. Each is given without its ending."""
        printing.show_lines(lines, self.output, overwrite=self.overwrite)


def command(
    output: str = _OUTPUT_HELP, metavar: str = "FILE", class_: type[click.Command] = click.Command
) -> Callable[[Function], click.Command]:
    """Return a decorator that makes a command with the options of `JobOptions`.

    The decorated function takes a `JobOptions` first. `output` and `metavar` describe `-o`.
    """

    def option(name: str, metavar: str, help: str, **more: Any) -> click.Option:
        return click.Option(name.split(), metavar=metavar, help=help, **more)

    def decorate(function: Function) -> click.Command:
        @click.command(cls=class_)
        @wraps(function)
        def callback(**given: Any) -> None:
            function(JobOptions(*(given.pop(field.name) for field in fields(JobOptions))), **given)

        devices = "auto, cuda, cuda:N, cpu, python, inline, or several: cuda,cpu."
        callback.params += [
            option("--device", "NAME", devices, default="auto"),
            option("-o --output", metavar, output),
            click.Option(["--overwrite"], is_flag=True, help="Let -o replace a file."),
            option("--encoding", "NAME", "The input's encoding. Default: found from the content."),
            option("--memory", "SIZE", "Past this, pairs go to disk."),
            option("--device-memory", "SIZE", "Past this on a GPU, pairs go to the host."),
            option("--spill-dir", "FOLDER", "Where on disk they go."),
            option("--cluster", "ADDRESS", "Run on a Ray cluster: auto, or host:port."),
            option("--checkpoint", "FOLDER", "Keep finished tasks here, and resume from it."),
            option("--report", "FILE.html", "Write a page on how the job ran."),
        ]
        return callback

    return decorate


def run(pairs: gpmr.Pairs, engine: gpmr.Engine, **options: Any) -> gpmr.Result:
    """Run a job, with a progress bar if standard error is a terminal."""
    return pairs.run(engine, progress=sys.stderr.isatty(), **options)
