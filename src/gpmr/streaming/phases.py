"""The driver's side of a Streaming job: a phase of mappers, one of reducers, and the output folder.

The scheduler retries and backs up their tasks like any others. Only an accepted attempt's counters
count, and only its part files reach the output, which appears whole or not at all.
"""

from __future__ import annotations

import os
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from gpmr.api.engine import Engine
from gpmr.devices.memory.host import HOST
from gpmr.driver.distributed.map_phases import ClusterFiles, with_files
from gpmr.driver.distributed.phases import DriverPhase, PhaseOutputs
from gpmr.driver.distributed.run import DistributedRun
from gpmr.driver.distributed.steps import StepRunner, WorkItems
from gpmr.driver.run import LocalResult, Outcome, Run, RunOptions
from gpmr.io.fs import drafts, paths, remote
from gpmr.io.write import atomic_output
from gpmr.model.errors import InputError, UsageError
from gpmr.model.sources import shown_path
from gpmr.results.report import Report
from gpmr.scheduler.phases import Task
from gpmr.streaming import jobconf
from gpmr.streaming.inputs import InputSplit
from gpmr.streaming.job import StreamingJob
from gpmr.streaming.work import MapperWork, ReducerWork, StreamingWork
from gpmr.tasks.base.block_store import Blocks
from gpmr.tasks.base.context import ProgressWatch
from gpmr.workers.protocol.messages import LocalBroadcast, TaskRequest, TaskResult


class StreamingOutcome(NamedTuple):
    """How a job ran. A counter's name in the report is its group and its own, with a comma."""

    report: Report
    splits: list[InputSplit]


def run_job(job: StreamingJob, engine: Engine, options: RunOptions) -> StreamingOutcome:
    """Run a job on an engine's cores or its cluster, and write its output folder."""
    splits: list[InputSplit] = []

    def complete(runner: StepRunner, files: ClusterFiles | None) -> DriverPhase:
        splits[:] = job.input_format.splits(job.inputs)
        return _complete(job, splits, runner, files, options.watch)

    def execute(run: Run) -> Outcome:
        assert isinstance(run, DistributedRun)
        run.step_of_phases(job.title(), complete)
        return LocalResult(Blocks(HOST)), run.report()

    _, report = engine._run(execute, [], replace(options, has_own_phases=True))
    return StreamingOutcome(report, splits)


class _CommandPhase(DriverPhase):
    """A phase whose work items are commands. If its work writes, it moves the files to `draft`."""

    def __init__(
        self, runner: StepRunner, work: StreamingWork, draft: str, after: list[DriverPhase]
    ) -> None:
        super().__init__(runner.pool.broadcast(work), after)
        self.holds_outputs = work.attempts is None
        self.allows_backups = work.job.conf.is_true(f"mapreduce.{self.label}.speculative", True)
        self._runner = runner
        self._own_work = work
        self._draft = draft
        self._attempts = Counter[int]()

    def complete(self, work_items: WorkItems, watch: ProgressWatch) -> None:
        """Run it to its end. An only worker takes all at once, so that its lanes never idle."""
        runner, total = self._runner, sum(size for size, _ in work_items)
        lanes = {name: runner.driver.infos[name].budget.lanes for name in runner.driver.workers()}
        self.min_items = -(-len(work_items) // len(lanes))
        if len(lanes) > 1 or runner.pool.is_remote:
            self.worker_min_items, self.min_items = lanes, min(self.min_items, max(lanes.values()))
        with watch(total, "bytes") as show:

            def advance(done: int) -> None:
                show(min(total, max(done, self._own_work.done_bytes)))

            runner.complete(self, self.label, work_items, advance)

    def accept(self, task: Task, worker: str, result: TaskResult) -> None:
        if self.holds_outputs:
            return
        with atomic_output.explaining(self._own_work.job.output):
            for folder, _, names in os.walk(result.value):
                target = os.path.join(self._draft, os.path.relpath(folder, result.value))
                os.makedirs(target, exist_ok=True)
                for name in names:
                    os.replace(os.path.join(folder, name), os.path.join(target, name))

    def _next_attempt(self, task: Task) -> int:
        """Return a number that no earlier attempt at any of the task's work items has had."""
        items = range(task.start, task.stop)
        number = max(self._attempts[item] for item in items)
        for item in items:
            self._attempts[item] = number + 1
        return number


class _MapperPhase(_CommandPhase):
    """A phase with a mapper for each split."""

    label = "map"
    splits: list[InputSplit]
    files: ClusterFiles | None

    def request(self, task: Task, worker: str, output: str) -> TaskRequest:
        splits: list[Any] = self.splits[task.start : task.stop]
        items = (attempt := self._next_attempt(task)), list(enumerate(splits, task.start))
        if attempt and (pipe := _pipe_among(splits)):
            raise InputError(f"the map must start again, but {pipe} cannot be read twice")
        return with_files(TaskRequest(output, self.work, LocalBroadcast(items)), self.files, splits)

    def describe(self, task: Task) -> str:
        split = self.splits[task.start]
        return f"the mapper of {shown_path(split.path)} from byte {split.start:,}"


class _ReducerPhase(_CommandPhase):
    """A phase with a reducer for each partition of `runs`."""

    label = "reduce"
    runs: PhaseOutputs

    def request(self, task: Task, worker: str, output: str) -> TaskRequest:
        manifest = self.runs.broadcast_manifest(self._runner.pool.broadcast)
        items = self._next_attempt(task), manifest, range(task.start, task.stop)
        return TaskRequest(output, self.work, LocalBroadcast(items))

    def describe(self, task: Task) -> str:
        return f"reducer {task.start}"


def _complete(
    job: StreamingJob,
    splits: list[InputSplit],
    runner: StepRunner,
    files: ClusterFiles | None,
    watch: ProgressWatch,
) -> DriverPhase:
    """Run both phases, and return the mappers'."""
    is_alone = not runner.pool.is_remote and len(runner.driver.workers()) == 1
    if not is_alone and (pipe := _pipe_among(splits)):
        raise UsageError(f"a cluster cannot read {pipe}; save it to a file first")
    job = replace(job, files=[file.loaded(is_remote=runner.pool.is_remote) for file in job.files])
    variables = _variables(job, len(splits))
    if not remote.is_url(job.output):
        with suppress(OSError):  # which the check reports
            os.makedirs(os.path.dirname(os.path.abspath(job.output)), exist_ok=True)
    atomic_output.check_folder(job.output)
    with (
        atomic_output.draft_folder(job.output) as draft,
        drafts.temporary(attempts := f"{draft}-attempts"),
    ):
        with atomic_output.explaining(job.output):
            os.mkdir(attempts)
        work = MapperWork(job, variables, None if job.reduces else attempts)
        mappers = _MapperPhase(runner, work, draft, [])
        mappers.splits, mappers.files = splits, files
        mappers.complete(
            [(s.size, files.home_of(s.path) if files else None) for s in splits], watch
        )
        if job.reduces:
            sizes = [0] * job.reduces
            for accepted in mappers.accepted():
                for partition, size in accepted.result.summary.samples:
                    sizes[int(partition)] += size
            runner.driver.trace.ranges = sizes
            reducers = _ReducerPhase(
                runner, ReducerWork(job, variables, attempts), draft, [mappers]
            )
            reducers.runs = PhaseOutputs([mappers], runner.driver.workers)
            reducers.complete([(size, None) for size in sizes], watch)
    return mappers


def _pipe_among(splits: list[InputSplit]) -> str | None:
    """Return the name of an input that can be read only once, if there is one."""
    unsized = (path for split in splits if not split.size for path in split.files())
    return next(map(shown_path, filter(paths.is_pipe, unsized)), None)


def _variables(job: StreamingJob, maps: int) -> dict[str, str]:
    """Return the environment variables that all the job's commands get."""
    properties = {
        "mapreduce.job.id": f"job_{time.time_ns() // 1_000_000}_{os.getpid():04}",
        "mapreduce.job.maps": maps,
        "mapreduce.job.reduces": job.reduces,
        "mapreduce.output.fileoutputformat.outputdir": os.path.abspath(job.output),
    }
    name = jobconf.as_variables({"mapreduce.job.name": "streaming"})
    return name | job.conf.variables() | jobconf.as_variables(properties)
