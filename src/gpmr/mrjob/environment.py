"""What a task finds around it: its variables, its working folder and its standard streams."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from functools import cache

from mrjob.compat import translate_jobconf_for_all_versions

from gpmr.builds import cache as build_cache
from gpmr.model.counters import counter
from gpmr.model.errors import UsageError
from gpmr.model.support.frozen import frozen
from gpmr.model.support.stable_hash import stable_hash
from gpmr.streaming.reporter import Reporter
from gpmr.streaming.shipping import ShippedFile

_entered = threading.RLock()  # the variables and the folder belong to the whole process


def variable_names(setting: str) -> list[str]:
    """Return the variables that hold a Hadoop setting, under its old name and its new."""
    return [name.replace(".", "_") for name in translate_jobconf_for_all_versions(setting)]


INPUT_FILE = variable_names("mapreduce.map.input.file")


@frozen
class TaskEnvironment:
    """The variables that a job sets for its tasks, and the files that it ships to them."""

    variables: tuple[tuple[str, str], ...]
    files: tuple[ShippedFile, ...] = ()
    stamps: tuple[object, ...] = ()
    """The size and time of each file that is too large to be held, so that a change is noticed."""
    is_set_by_job: bool = False
    """Whether the job has variables of `--cmdenv`, which a library may then read."""

    def variables_for(self, input_file: str | None) -> dict[str, str]:
        """Return the variables of a task. Only a first mapper has an input file."""
        return dict(self.variables) | dict.fromkeys(INPUT_FILE * bool(input_file), input_file or "")

    def folder(self) -> str | None:
        """Return the tasks' working folder, or None if that is the caller's own."""
        return _folder_with(self.files, self.stamps) if self.files else None

    @contextmanager
    def entered(self, input_file: str | None = None) -> Iterator[None]:
        """Give this process the task's variables and folder for the length of the block."""
        with _entered, ExitStack() as stack:
            for name, value in self.variables_for(input_file).items():
                stack.callback(_restore, name, os.environ.get(name))
                os.environ[name] = value
            if folder := self.folder():
                stack.enter_context(chdir(folder))
            yield


def _restore(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


@cache
def _folder_with(files: tuple[ShippedFile, ...], stamps: tuple[object, ...]) -> str:
    """Return a folder with each file or a link to it, and each archive unpacked.

    It lies in the build cache, so that all the workers of a host share it.
    """
    parent = build_cache.folder() / "mrjob"
    if not (folder := parent / f"{stable_hash(repr((files, stamps))):016x}").exists():
        parent.mkdir(parents=True, exist_ok=True)
        draft = tempfile.mkdtemp(dir=parent)
        try:
            for file in files:
                file.place_in(draft)
            with suppress(OSError):  # another process has been quicker
                os.rename(draft, folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return str(folder)


def count_all(reporter: Reporter) -> None:
    """Add the counts that a task has reported to the job's counters."""
    for (group, name), amount in reporter.counters.items():
        counter(f"{group},{name}", amount)


class ErrorStream:
    """A job's `self.stderr`, to which `increment_counter` and `set_status` write."""

    def write(self, data: bytes) -> int:
        (reporter := Reporter()).add(data)
        reporter.finish()
        reporter.flush()
        count_all(reporter)
        return len(data)

    def flush(self) -> None:
        pass


class ClosedStream:
    """A job's `self.stdin` and `self.stdout`, through which its records do not pass."""

    def __getattr__(self, name: str) -> None:
        if name.startswith("_"):
            raise AttributeError(name)
        raise UsageError("a task cannot use self.stdin or self.stdout; yield what it gives")
