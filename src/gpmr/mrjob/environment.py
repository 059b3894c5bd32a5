"""What a task finds around it: its variables, its working folder and its standard streams."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from typing import NoReturn

from mrjob.compat import translate_jobconf_for_all_versions

from gpmr.model.counters import counter
from gpmr.model.errors import UsageError
from gpmr.model.support.frozen import frozen
from gpmr.streaming.reporter import Reporter
from gpmr.streaming.shipping import ShippedFile

_entered = threading.RLock()  # the variables and the folder belong to the whole process


def variable_names(setting: str) -> list[str]:
    """Return the variables that hold a Hadoop setting, under its old name and its new."""
    return [name.replace(".", "_") for name in translate_jobconf_for_all_versions(setting)]


INPUT_FILE = variable_names("mapreduce.map.input.file")


@frozen
class WorkingFolder:
    """A temporary folder with the files that a job ships, which the tasks on one host share."""

    files: tuple[ShippedFile, ...]
    stamps: tuple[object, ...]
    """The size and time of each file that is too large to be held, for a checkpoint's hash."""

    def __post_init__(self) -> None:
        vars(self)["name"] = f"gpmr-mrjob-{os.urandom(8).hex()}"  # which no checkpoint hashes

    def path(self) -> str:
        """Return its path. The process that has to make it removes it when it exits."""
        if not os.path.isdir(folder := os.path.join(tempfile.gettempdir(), vars(self)["name"])):
            with tempfile.TemporaryDirectory() as parent:
                os.mkdir(draft := os.path.join(parent, "draft"), 0o700)
                for file in self.files:
                    file.place_in(draft)
                with suppress(OSError):  # another process has been quicker
                    os.rename(draft, folder)
                    atexit.register(shutil.rmtree, folder, ignore_errors=True)
        return folder


@frozen
class TaskEnvironment:
    """The variables that a job sets for its tasks, and their folder unless that is the caller's."""

    variables: tuple[tuple[str, str], ...]
    folder: WorkingFolder | None = None
    is_set_by_job: bool = False
    """Whether the job has variables of `--cmdenv`, which a library may then read."""

    def variables_for(self, input_file: str | None) -> dict[str, str]:
        """Return the variables of a task. Only a first mapper has an input file."""
        return dict(self.variables) | (dict.fromkeys(INPUT_FILE, input_file) if input_file else {})

    @contextmanager
    def entered(self, input_file: str | None = None) -> Iterator[None]:
        """Give this process the task's variables and folder for the length of the block."""
        with _entered, ExitStack() as stack:
            for name, value in self.variables_for(input_file).items():
                stack.callback(_restore, name, os.environ.get(name))
                os.environ[name] = value
            if self.folder:
                stack.enter_context(chdir(self.folder.path()))
            yield


def _restore(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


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

    def write(self, *data: object) -> NoReturn:
        raise UsageError("a task cannot use self.stdin or self.stdout; yield what it gives")

    read = readline = writelines = __iter__ = write
