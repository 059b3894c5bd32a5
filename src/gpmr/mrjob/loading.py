"""Makes the instances of a job, and refuses what only Hadoop, Spark or a cloud could do."""

from __future__ import annotations

import os
import re
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from mrjob.job import MRJob
from mrjob.setup import name_uniquely, parse_legacy_hash_path
from mrjob.step import MRStep

from gpmr.io.fs import paths
from gpmr.model.errors import UsageError
from gpmr.mrjob.environment import (
    ClosedStream,
    ErrorStream,
    TaskEnvironment,
    WorkingFolder,
    variable_names,
)
from gpmr.streaming import shipping

_LOCAL_RUNNERS = None, "inline", "local"
_TASK_METHODS = "run_mapper run_combiner run_reducer map_pairs combine_pairs reduce_pairs".split()
_JAVA_METHODS = "hadoop_input_format", "hadoop_output_format", "partitioner"
_REFUSED_OPTIONS = {
    "setup": "--setup: run those commands before gpmr",
    "py_files": "--py-files: put those files on PYTHONPATH",
    "output_dir": "--output-dir: give gpmr's own -o FOLDER/",
    "step_output_dir": "--step-output-dir: the steps' pairs are not kept as files",
}
_CHANGES_GROUPS = re.compile(
    r"^stream\.(num|map|reduce)\.|key\.?(comparator|partitioner|\.field)|\.class$"
)
"""The settings of Hadoop that change how lines are cut, grouped or sorted."""


class LoadedJob:
    """A job with its options, from which each task's instance is made.

    Raises:
        UsageError: The job does not take these arguments, or needs what gpmr cannot do.
        InputError: A file that it ships is missing.
    """

    def __init__(self, class_: type[MRJob], arguments: Sequence[str]) -> None:
        self.class_ = class_
        try:
            self.launcher = class_(list(arguments))
            self.steps: list[MRStep] = list(self.launcher.steps())
        except ValueError as error:  # which is how mrjob reports a bad option
            raise UsageError(f"{class_.__name__}: {error}") from error
        self.paths: list[str] = self.launcher.options.args
        """The arguments that are no options."""
        if (refusal := next(self._refusals(), None)) is not None:
            raise UsageError(f"{class_.__name__}: gpmr cannot run a job with {refusal}")
        self._files: list[shipping.ShippedFile] = []
        self._paths: dict[str, str] = {}
        script = _script_of(class_)
        self.launcher.mr_job_script = lambda: script
        settings = self.launcher._job_kwargs()
        for kind in ("file", "dir", "archive"):
            for path in settings[f"upload_{kind}s"]:
                self._ship(parse_legacy_hash_path(kind, path))
        self._arguments = [
            one if isinstance(one, str) else self._ship(one)
            for one in self.launcher._non_option_kwargs()["extra_args"]
        ]
        stamps = paths.stamps([file.path for file in self._files if file.content is None])
        self._folder = WorkingFolder((*self._files,), (*stamps,)) if self._files else None
        if self._folder:
            self._folder.path()  # so that this process, which outlasts its workers, removes it
        self.sorts_values = bool(settings["sort_values"])

    def environment(self, number: int, role: str) -> TaskEnvironment:
        """Return the environment of a step's "mapper", "combiner" or "reducer"."""
        settings = self._settings(self.steps[number]) | {"mapreduce.task.ismap": role == "mapper"}
        variables = {
            name: str(value).lower() if isinstance(value, bool) else str(value)
            for setting, value in settings.items()
            for name in variable_names(setting)
            if value is not None
        }
        own = self.launcher.options.cmdenv or {}
        return TaskEnvironment((*(variables | own).items(),), self._folder, bool(own))

    def constructor(self, number: int, role: str, *, keeps_step: bool) -> partial[Any]:
        """Return the function that makes the job's instance for one of a step's tasks."""
        arguments = *self._arguments, f"--step-num={number}", f"--{role}"
        return partial(_construct, self.class_, arguments, number if keeps_step else None)

    def _settings(self, step: MRStep) -> dict[str, Any]:
        return {**self.launcher.jobconf(), **(self.launcher.options.jobconf or {})} | (
            step["jobconf"] or {}
        )

    def _refusals(self) -> Iterator[str]:
        job = self.launcher
        if job.options.runner not in _LOCAL_RUNNERS:
            yield f"-r {job.options.runner}: it is the runner itself; for a cluster, use --cluster"
        if not self.steps:
            yield "no mapper and no reducer"
        for name, advice in _REFUSED_OPTIONS.items():
            yield from [advice] * bool(getattr(job.options, name))
        for name in _JAVA_METHODS:
            if value := getattr(job, name)():
                yield f"the {name.replace('_', ' ')} {value}, which needs Java"
        for name in _TASK_METHODS:
            if getattr(self.class_, name) is not getattr(MRJob, name):
                yield f"a {name}() of its own"
        for number, step in enumerate(self.steps):
            if not isinstance(step, MRStep):
                yield f"a {type(step).__name__}, which needs Spark or Java"
            elif number and step["mapper_raw"]:
                yield "mapper_raw after its first step"
            else:
                for name in filter(_CHANGES_GROUPS.search, self._settings(step)):
                    yield f"the setting {name}, which only Hadoop and `gpmr streaming` follow"

    def _ship(self, given: dict[str, Any]) -> str:
        """Add a file to the tasks' folder, and return its name there."""
        path = given["path"]
        taken = {name for name, at in self._paths.items() if at != path}
        name: str = given["name"] or name_uniquely(path, taken)
        if name in taken:
            raise UsageError(f"{self.class_.__name__} ships two files under the name {name}")
        if name not in self._paths:
            self._paths[name], label = path, f"{self.class_.__name__} cannot ship"
            found = shipping.files_of(
                label, f"{path}#{name}", is_archive=given["type"] == "archive"
            )
            self._files += [file.loaded(is_remote=False) for file in found]
        return name


def option_names(class_: type[MRJob]) -> set[str]:
    """Return the options that a job adds to mrjob's own, whatever arguments it would need."""

    def names(job_class: type[MRJob]) -> set[str]:
        job = object.__new__(job_class)
        job._passthru_arg_dests, job._file_arg_dests = set(), set()
        job.arg_parser = ArgumentParser(add_help=False)
        with suppress(Exception):  # which its constructor will raise
            job.configure_args()
        return set(job.arg_parser._option_string_actions)

    return names(class_) - names(MRJob)


def _script_of(class_: type[MRJob]) -> str:
    """Return the file beside which a job's `FILES` are. In a notebook, that is the folder."""
    with suppress(OSError):
        if script := class_.mr_job_script():
            return str(script)
    return os.path.abspath("job.py")


def _construct(class_: type[MRJob], arguments: tuple[str, ...], step: int | None) -> Any:
    """Return a task's instance of a job. With a step's number, it keeps that `MRStep`."""
    job = class_(list(arguments)).sandbox(ClosedStream(), ClosedStream(), ErrorStream())
    if step is not None:
        job._gpmr_step = job.steps()[step]
    del job.arg_parser  # which is large, and cannot be pickled
    return job
