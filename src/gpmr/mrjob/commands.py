"""Runs a job's command steps and pre-filters, and fetches the files of `mapper_raw`."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from gpmr.io.fs import paths, remote
from gpmr.model.sources import shown_path
from gpmr.model.support.frozen import frozen
from gpmr.mrjob.edges import Pair
from gpmr.mrjob.environment import TaskEnvironment, count_all
from gpmr.mrjob.intrinsics import within
from gpmr.streaming.commands import CommandError, CommandRun

_LINES_PER_WRITE = 1 << 12
_TEXT_BYTES = 16 << 10  # of output, which one thread cuts into lines
_NOTHING_FOUND = 1  # the exit status of `grep`, which most pre-filters are


@frozen
class Command:
    """A step's command. `role` is its name in `MRStep`, such as "mapper_cmd"."""

    role: str
    argv: tuple[str, ...]
    environment: TaskEnvironment

    def output(self, file: str | None, lines: Iterable[bytes]) -> Iterator[bytes]:
        """Yield what the command writes for some lines, as whole lines without the last ending."""
        variables = os.environ | self.environment.variables_for(file)
        folder = self.environment.folder.path() if self.environment.folder else None
        run = CommandRun(self.argv, env=variables, cwd=folder, role=self.role)
        try:
            for text in run.output(_joined(iter(lines)), size=_TEXT_BYTES):
                yield text[:-1].tobytes()
        except CommandError as error:
            is_quiet = error.status == _NOTHING_FOUND and not run.reporter.last_lines()
            if not (is_quiet and self.role.endswith("pre_filter")):
                raise
        count_all(run.reporter)


def _joined(lines: Iterator[bytes]) -> Iterator[bytes]:
    while batch := list(islice(lines, _LINES_PER_WRITE)):
        yield b"\n".join([*batch, b""])


def piped(command: Command, file: str | None, lines: Iterable[bytes]) -> Iterator[Pair]:
    """Run a command on a partition, and give its output under the file, some lines at a time."""
    return ((file, text) for text in command.output(file, lines))


def lines_in(pair: Pair) -> Iterator[Pair]:
    """Cut a pair of `piped` into one for each line. Unlike that, this is compiled."""
    for line in pair[1].split(b"\n"):
        yield pair[0], line


def after_filter(
    command: Command, function: Callable[..., Any], key: None, lines: Iterable[bytes]
) -> Any:
    """Run a function of a partition on the lines that a pre-filter passes."""
    return function(
        key, (line for text in command.output(key, lines) for line in text.split(b"\n"))
    )


@frozen
class RawFile:
    """An input of `mapper_raw`. A checkpoint hashes all its fields, and errors show its name."""

    name: str
    size: int | None
    changed_at: str

    def __repr__(self) -> str:
        return shown_path(self.name)


def on_local_file(
    environment: TaskEnvironment, function: Callable[..., Any], file: RawFile
) -> Iterator[Pair]:
    """Run `function(path, uri)` on an input file, or on a copy of a URL's."""
    if not remote.is_url(name := file.name):
        yield from within(environment, f"file://{name}", function, name, name)
        return
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, os.path.basename(name.partition("?")[0]) or "input")
        with paths.open_stream(name) as stream, open(path, "wb") as copy:
            shutil.copyfileobj(stream, copy)
        yield from within(environment, name, function, path, name)
