"""A file of `gpmr run` that defines a class of the mrjob package, and the job's own options."""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Iterator
from itertools import islice
from types import ModuleType
from typing import Any

import click

import gpmr
from gpmr.cli import job_file
from gpmr.model.sources import STDIN
from gpmr.model.support.frozen import frozen


@frozen
class MrjobFile:
    """The job that a file defines, and the arguments that are not gpmr's: options and input."""

    path: str
    class_: type
    arguments: list[str]

    def lines(self, encoding: str | None, limit: int | None) -> gpmr.Pairs:
        """Return the job whose values are the lines that mrjob would write."""
        from gpmr.mrjob import loading, planning

        with job_file.one_line_errors(self.path, unless=(gpmr.Error, SystemExit)):
            loaded = loading.LoadedJob(self.class_, self.arguments)
            given = planning.JobInput(loaded.paths or [STDIN], encoding, limit)
            return gpmr.Pairs(planning.step_of(loaded, given, as_lines=True))


class RunCommand(click.Command):
    """A command whose first argument is a job's file, which may have options of its own.

    The file runs while the arguments are parsed, and `ctx.obj` is then its global names or its
    `MrjobFile`. After the file's name, an option that both have is the job's.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = {
            name: option
            for option in self.params
            if isinstance(option, click.Option)
            for name in option.opts
        }
        own, _ = _parted(args, options, until_other=True)
        path, rest = "".join(args[len(own) : len(own) + 1]), args[len(own) + 1 :]
        if not (path.endswith(".py") and os.path.isfile(path)) or _asks_for_help(path, rest):
            return super().parse_args(ctx, args)
        ctx.obj = names = job_file.execute(path)
        if "mapper" in names or (class_ := _job_class(path, names)) is None:
            return super().parse_args(ctx, args)
        from gpmr.mrjob import loading

        _keep_as_module(names)
        for name in loading.option_names(class_):
            options.pop(name, None)
        ours, theirs = _parted(_with_output_folder(rest), options, until_other=False)
        ctx.obj = MrjobFile(path, class_, theirs)
        return super().parse_args(ctx, [*own, *ours, path, STDIN])


def _asks_for_help(path: str, arguments: list[str]) -> bool:
    """Return whether gpmr's own help is wanted. A file that names mrjob may have its own."""
    if {"-h", "--help"}.isdisjoint(arguments):
        return False
    with open(path, "rb") as file:
        return b"mrjob" not in file.read()


def _parted(
    arguments: list[str], options: dict[str, click.Option], *, until_other: bool
) -> tuple[list[str], list[str]]:
    """Return the arguments that are these options with their values, and the others."""
    ours: list[str] = []
    others: list[str] = []
    for argument in (rest := iter(arguments)):
        name, has_value, _ = argument.partition("=")
        if option := options.get(name):
            ours += [argument] if option.is_flag or has_value else [argument, *islice(rest, 1)]
        elif until_other or argument == "--":
            others += [argument, *rest]
        else:
            others.append(argument)
    return ours, others


def _with_output_folder(arguments: list[str]) -> list[str]:
    """Return the arguments with gpmr's option in place of mrjob's `--output-dir`."""
    found: list[str] = []
    for argument in (rest := iter(arguments)):
        name, has_value, value = argument.partition("=")
        if name == "--output-dir":
            found += [
                "-o",
                *(os.path.join(v, "") for v in ([value] if has_value else islice(rest, 1))),
            ]
        else:
            found.append(argument)
    return found


def _job_class(path: str, names: dict[str, Any]) -> type | None:
    """Return the subclass of `MRJob` that a file would run as a script, or None if it has none."""
    if (base := getattr(sys.modules.get("mrjob.job"), "MRJob", None)) is None:
        return None
    jobs = {
        name: found
        for name, found in names.items()
        if isinstance(found, type) and issubclass(found, base) and found is not base
    }
    own = [job for job in jobs.values() if job.__module__ == names["__name__"]]
    last = [job for job in own if not any(job in other.__mro__[1:] for other in own)]
    chosen = [jobs[name] for name in _names_run_in(path) if name in jobs] or last
    if len(chosen := list(dict.fromkeys(chosen))) > 1:
        listed = ", ".join(job.__name__ for job in chosen)
        raise gpmr.UsageError(
            f"{path} has several jobs: {listed}; end it with one's "
            f"`if __name__ == '__main__': {chosen[0].__name__}.run()`"
        )
    return next(iter(chosen), None)


def _keep_as_module(names: dict[str, Any]) -> None:
    """Make a file's names a module, by which mrjob finds the job's files and `pickle` its classes.

    No worker can import it, wherever the file lies.
    """
    import cloudpickle

    vars(module := ModuleType(names["__name__"])).update(names)
    sys.modules[module.__name__] = module
    cloudpickle.register_pickle_by_value(module)


def _names_run_in(path: str) -> Iterator[str]:
    """Yield each name on which a file calls `run()`."""
    with open(path, "rb") as file:
        tree = ast.parse(file.read())
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Attribute(ast.Name(name), "run"), []):
                yield name
