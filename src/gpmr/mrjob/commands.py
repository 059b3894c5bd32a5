"""Runs a job's command steps and pre-filters, and fetches the files of `mapper_raw`."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from gpmr.io.fs import paths, remote
from gpmr.model.sources import STDIN
from gpmr.model.support.frozen import frozen
from gpmr.mrjob.edges import Pair
from gpmr.mrjob.environment import TaskEnvironment, count_all
from gpmr.mrjob.intrinsics import within
from gpmr.streaming.commands import CommandError, CommandRun

_LINES_PER_WRITE = 1 << 12
_NOTHING_FOUND = 1  # the exit status of `grep`, which most pre-filters are


@frozen
class Command:
    """A step's command. `role` is its name in `MRStep`, such as "mapper_cmd"."""

    role: str
    argv: tuple[str, ...]
    environment: TaskEnvironment

    def lines(self, file: str | None, lines: Iterable[bytes]) -> Iterator[bytes]:
        """Yield the lines that the command writes for these, all without their endings."""
        variables = os.environ | self.environment.variables_for(file)
        run = CommandRun(self.argv, env=variables, cwd=self.environment.folder(), role=self.role)
        try:
            for text in run.output(_joined(iter(lines))):
                yield from text.tobytes().split(b"\n")[:-1]
        except CommandError as error:
            is_quiet = error.status == _NOTHING_FOUND and not run.reporter.last_lines()
            if not (is_quiet and self.role.endswith("pre_filter")):
                raise
        count_all(run.reporter)


def _joined(lines: Iterator[bytes]) -> Iterator[bytes]:
    while batch := list(islice(lines, _LINES_PER_WRITE)):
        yield b"\n".join([*batch, b""])


def piped(
    command: Command, as_pair: Callable[[bytes], Pair], file: str | None, lines: Iterable[bytes]
) -> Iterator[Pair]:
    """Run a command on a partition, and return the pair for each line that it writes."""
    return map(as_pair, command.lines(file, lines))


def filtered(command: Command, file: str | None, lines: Iterable[bytes]) -> Iterator[Pair]:
    """Run a mapper's pre-filter on a partition, and give each line that passes under its file."""
    return ((file, line) for line in command.lines(file, lines))


def after_filter(
    command: Command, function: Callable[..., Any], key: None, lines: Iterable[bytes]
) -> Any:
    """Run a function of a partition on the lines that a pre-filter passes."""
    return function(key, command.lines(key, lines))


def on_local_file(
    environment: TaskEnvironment, function: Callable[..., Any], name: str
) -> Iterator[Pair]:
    """Run `function(path, uri)` on an input file, or on a copy if it is no local file."""
    if not (remote.is_url(name) or name == STDIN):
        yield from within(environment, f"file://{name}", function, name, name)
        return
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, os.path.basename(name.partition("?")[0]) or "input")
        with paths.open_stream(name) as stream, open(path, "wb") as copy:
            shutil.copyfileobj(stream, copy)
        yield from within(environment, name, function, path, name)
