"""What one attempt's lanes share: the shipped files, buffers, and a folder for output."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

import numpy as np

from gpmr.devices.base.device import Cancelled
from gpmr.devices.memory.buffers import BufferPool
from gpmr.devices.memory.host import HOST
from gpmr.io.fs import drafts, prefetch
from gpmr.io.write import atomic_output
from gpmr.io.write.formats import Format
from gpmr.model.errors import OutputError
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.model.sources import Bytes
from gpmr.streaming import jobconf, native
from gpmr.streaming.commands import CommandRun
from gpmr.streaming.job import StreamingJob
from gpmr.streaming.reporter import Reporter
from gpmr.tasks.base.context import TaskContext

PIPED_BYTES = 1 << 20
"""The size of the buffers for a command's output, unless it is to be sorted."""


def part_name(number: int) -> str:
    """Return the name of an output file, without the ending of its compression."""
    return f"part-{number:05}"


class StreamingAttempt:
    """One attempt at some mappers or reducers, as a `with` block.

    Args:
        context: The attempt's context.
        job: The job, with the content of its shipped files.
        variables: The environment variables that all the job's commands get.
        number: How many attempts there have been at the same work.
        is_map: Whether it maps.
        folder: The folder to create for its part files, or None if it writes none.
    """

    def __init__(
        self,
        context: TaskContext,
        job: StreamingJob,
        variables: dict[str, str],
        number: int,
        *,
        is_map: bool,
        folder: str | None,
    ) -> None:
        self.context = context
        self.job = job
        self.allocate: Callable[[int], Bytes] = partial(BufferPool().empty, HOST, dtype=np.uint8)
        """Lends a buffer, which is reused once it has been dropped."""
        self.splits = int(variables["mapreduce_job_maps"])
        """The number of the job's splits."""
        self._variables = os.environ | variables
        self._number = number
        self._is_map = is_map
        self.folder = folder
        self._stack = ExitStack()
        self._scratch: str | None = None

    def __enter__(self) -> StreamingAttempt:
        with self.context.building():
            native.library()
        if self.folder:
            if not os.path.isdir(os.path.dirname(self.folder)):
                raise OutputError(
                    f"cannot write {self.job.output}: not every node sees that folder"
                )
            with atomic_output.explaining(self.job.output):
                os.mkdir(self.folder)
        if self.job.files:
            parent = self.context.resources.spill_dir or tempfile.gettempdir()
            with ExitStack() as stack, atomic_output.explaining(parent):
                self._scratch = scratch = tempfile.mkdtemp(prefix="gpmr-", dir=parent)
                stack.enter_context(drafts.temporary(scratch))
                stack.enter_context(self.context.on_cancel(partial(drafts.remove, scratch)))
                for file in self.job.files:
                    file.place_in(os.path.join(scratch, "shipped"))
                self._stack = stack.pop_all()
        return self

    def __exit__(self, *details: object) -> None:
        self._stack.close()

    def check(self) -> None:
        """Raise `Cancelled` if the attempt is no longer wanted."""
        if self.context.is_cancelled or self.context.executor.is_cancelled:
            raise Cancelled

    def variables(self, task: int, more: dict[str, object]) -> dict[str, str]:
        """Return the environment for the commands of one mapper or reducer."""
        job_id = self._variables["mapreduce_job_id"].removeprefix("job_")
        name = f"{job_id}_{'m' if self._is_map else 'r'}_{task:06}"
        properties = more | {
            "mapreduce.task.id": f"task_{name}",
            "mapreduce.task.attempt.id": f"attempt_{name}_{self._number}",
            "mapreduce.task.ismap": str(self._is_map).lower(),
            "mapreduce.task.partition": task,
        }
        if self.folder:
            properties["mapreduce.task.output.dir"] = self.folder
        return self._variables | jobconf.as_variables(properties) | self.job.environment

    def piped(
        self,
        role: str,
        words: tuple[str, ...],
        buffers: Iterable[Bytes],
        variables: dict[str, str],
        place: Callable[[], str],
        size: int = PIPED_BYTES,
    ) -> Generator[Bytes, None, None]:
        """Yield a command's output for some input, and then add its counters to the attempt's."""
        prefix = os.fsencode(self.job.conf.text("stream.stderr.reporter.prefix", "reporter:"))
        with self._working_folder() as cwd:
            run = CommandRun(
                [_located(words[0], cwd, variables), *words[1:]],
                env=variables | {"PWD": cwd} if cwd else variables,
                cwd=cwd,
                role=f"the {role}",
                place=place,
                may_fail=self.job.may_fail,
                reporter=Reporter(prefix),
            )
            with self.context.on_cancel(run.kill):
                yield from run.output(buffers, size=size, allocate=self.allocate, check=self.check)
        counters = Counter({",".join(name): n for name, n in run.reporter.counters.items()})
        self.context.add_metrics(TaskMetrics(counters))

    def write_part(self, name: str, buffers: Iterable[Bytes], threads: int) -> None:
        """Write a part file while the buffers are being made, compressed by `threads`."""
        assert self.folder is not None
        codec, size = self.job.codec, 0
        path = os.path.join(self.folder, name + (codec and f".{codec}"))
        compress = Format(codec=codec).compressed
        with (
            atomic_output.explaining(self.job.output),
            open(path, "xb") as file,
            ExitStack() as stack,
        ):

            def ahead(function: Callable[[Any], Any], items: Any, count: int) -> Iterable[Any]:
                if threads == 1:  # the other cores have work of their own
                    return map(function, items)
                found = prefetch.map_ahead(function, items, threads=count)
                return stack.enter_context(closing(found))

            results = ahead(file.write, ahead(compress, buffers, threads) if codec else buffers, 1)
            for written in results:
                size += written
                self.check()
            if not size:
                file.write(compress(b""))
        if self.job.is_lazy and not size:
            os.unlink(path)

    @contextmanager
    def _working_folder(self) -> Iterator[str | None]:
        """Give one command a folder with links to the shipped files, or None if there are none."""
        if self._scratch is None:
            yield None
            return
        shipped = os.path.join(self._scratch, "shipped")
        with atomic_output.explaining(self._scratch):
            folder = tempfile.mkdtemp(prefix="task-", dir=self._scratch)
            for name in os.listdir(shipped):
                os.symlink(os.path.join(shipped, name), os.path.join(folder, name))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _located(program: str, cwd: str | None, variables: dict[str, str]) -> str:
    """Return a program's name, as a path if it means a file in the working folder.

    As in Hadoop, that folder comes before the `PATH`. A file there that is not executable is meant
    only if the `PATH` has no such program.
    """
    if "/" in program or not os.path.isfile(here := os.path.join(cwd or "", program)):
        return program
    is_meant = os.access(here, os.X_OK) or not shutil.which(program, path=variables.get("PATH"))
    return f"./{program}" if is_meant else program
