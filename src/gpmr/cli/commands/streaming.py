"""`gpmr streaming`: run a Hadoop Streaming job, with Hadoop's own flags."""

from __future__ import annotations

import sys
from typing import Any

import click

from gpmr.api.running import options_of
from gpmr.cli import options, printing
from gpmr.cli.command_engine import CommandEngine
from gpmr.devices.memory import machine
from gpmr.streaming.job import job_of
from gpmr.streaming.phases import run_job


# Without -h, which Click would find within a flag such as -archives.
@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("flags", nargs=-1, type=click.UNPROCESSED, metavar="FLAG...")
@options.number("--cores", minimum=1, help="Run at most N mappers or reducers on a machine.")
@click.option("--memory", metavar="SIZE", help="Past this, sorted lines go to disk.")
@click.option("--spill-dir", metavar="FOLDER", help="Where on disk they go.")
@click.option("--cluster", metavar="ADDRESS", help="Run on a Ray cluster: auto, or host:port.")
@click.option("--report", metavar="FILE.html", help="Write a page on how the job ran.")
def streaming(flags: tuple[str, ...], cores: int | None, report: str | None, **more: Any) -> None:
    """Run a Hadoop Streaming job: any programs as mapper and reducer, with a sort between them.

    \b
    -input PATH...      Files, folders, globs or URLs.
    -output FOLDER      A new folder, for part-00000, ... and _SUCCESS.
    -mapper COMMAND     Split into words as by Hadoop, without a shell.
    -combiner COMMAND
    -reducer COMMAND    Or aggregate, or NONE. Default: write the sorted lines.
    -numReduceTasks N   Default: 1. With 0, the mappers write the output.
    -files A,B#NAME     Put these in each command's folder. Also -file, -archives.
    -cmdenv NAME=VALUE  Set a variable for the commands.
    -D NAME=VALUE       Set a property, such as a separator or the key's fields.
    -partitioner CLASS  HashPartitioner or KeyFieldBasedPartitioner.
    -inputformat CLASS  TextInputFormat, KeyValueTextInputFormat or NLineInputFormat.
    -lazyOutput         Leave out empty part files.
    """
    context = click.get_current_context()
    if not flags or {"-h", "-help", "-info"}.intersection(flags):
        click.echo(context.get_help())
        context.exit(0 if flags else 2)
    job = job_of(flags)
    for warning in job.warnings():
        printing.warning(warning)
    with CommandEngine("cpu", None, report, False, max_workers=cores, **more) as engine:
        ran, splits = run_job(job, engine, options_of(progress=sys.stderr.isatty()))
    engine.save_report()
    if advice := job.input_format.advice(splits, cores or machine.cores()):
        printing.note(advice)
    _print_counters(ran.counters)


def _print_counters(counters: dict[str, int]) -> None:
    """Print the counters on standard error by their groups, as Hadoop does."""
    lines, last = [f"Counters: {len(counters)}"] * bool(counters), None
    for full_name, total in counters.items():
        group, _, name = full_name.partition(",")
        lines += [f"\t{printing.escape_controls(group)}"] * (group != last)
        lines.append(f"\t\t{printing.escape_controls(name)}={total}")
        last = group
    sys.stderr.writelines(f"{line}\n" for line in lines)
