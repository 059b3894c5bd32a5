"""The Python file of `gpmr run`, which defines `mapper`, and perhaps `reducer` and `reader`."""

from __future__ import annotations

import os
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import isbuiltin
from typing import Any

import gpmr
from gpmr.api import arguments
from gpmr.closures import origins
from gpmr.model.support.frozen import frozen

_MISNAMED_REDUCERS = ("reduce", "Reducer", "REDUCER", "reduce_fn", "reducers")


@frozen
class JobFile:
    """The functions that a job's file defines. `reducer` and `reader` are None if it has none."""

    path: str
    mapper: Any
    reducer: Any
    reader: Any

    @classmethod
    def of(cls, path: str, names: dict[str, Any]) -> JobFile:
        """Return the job among a file's global names, or raise `UsageError` if there is none."""
        mapper, reducer = names.get("mapper"), names.get("reducer")
        if mapper is None:
            raise gpmr.UsageError(
                f"{path} defines no `mapper`, and no MRJob; "
                "write `def mapper(record):` and yield (key, value)"
            )
        if not callable(mapper) or isinstance(mapper, type):
            raise gpmr.UsageError(f"{path}: `mapper` must be a function, not {mapper!r}")
        if "reducer" not in names:
            _refuse_misnamed_reducer(path, names)
        elif reducer is not None:
            try:
                arguments.reducer(reducer)
            except gpmr.UsageError as error:
                raise gpmr.UsageError(f"{path}: `reducer` will not do: {error}") from None
        reader = names.get("reader")  # this may be `csv.reader` or its result, which do not count
        return cls(
            path, mapper, reducer, None if isbuiltin(reader) or not callable(reader) else reader
        )

    def read(self, paths: list[str]) -> gpmr.Dataset:
        """Return the dataset that the file's own `reader` gives for `paths`."""
        with one_line_errors(self.path):
            records = self.reader(paths)
        if not isinstance(records, gpmr.Dataset):
            raise gpmr.UsageError(
                f"{self.path}: `reader` must return a dataset, such as gpmr.read_csv(paths)"
            )
        return records

    def job_for(self, records: gpmr.Dataset) -> gpmr.Pairs:
        """Return the job that applies the file's mapper and reducer to `records`."""
        pairs = records.map(self.mapper)
        return pairs if self.reducer is None else pairs.reduce(self.reducer)


def execute(path: str) -> dict[str, Any]:
    """Run the file and return its global names.

    Like a script, it can import its neighbours, but its `__main__` block does not run.
    """
    if not os.path.isfile(path):
        raise gpmr.UsageError(f"{path}: no such file; the job's Python file comes first")
    if not path.endswith(".py"):
        raise gpmr.UsageError(f"{path} is not a .py file; the job comes first, and then its input")
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    with one_line_errors(path):
        return runpy.run_path(path, run_name="__job__")


@contextmanager
def one_line_errors(path: str, unless: tuple[type[BaseException], ...] = ()) -> Iterator[None]:
    """Turn an exception in the user's file into a `UsageError` that names the line."""
    try:
        yield
    except unless:
        raise
    except SyntaxError as error:
        where = f"{error.filename or path}" + (f", line {error.lineno}" if error.lineno else "")
        raise gpmr.UsageError(f"{where}: {type(error).__name__}: {error.msg}") from None
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == path]
        where = path + "".join(lines[-1:])
        message = f"{where}: {type(error).__name__}: {error}"
        raise gpmr.UsageError(message + _advice_for(error, frames)) from None


def _advice_for(error: BaseException, frames: traceback.StackSummary) -> str:
    """Return what to install, if mrjob or a module that it imports is missing."""
    is_in_mrjob = f"{os.sep}mrjob{os.sep}" in frames[-1].filename
    if not (
        isinstance(error, ModuleNotFoundError)
        and (str(error.name).startswith("mrjob") or is_in_mrjob)
    ):
        return ""
    from gpmr.mrjob.reading import INSTALL_ADVICE

    return f"; {INSTALL_ADVICE}"


def _refuse_misnamed_reducer(path: str, names: dict[str, Any]) -> None:
    """Raise `UsageError` if the file seems to define a reducer under another name.

    The job would otherwise run without it in silence. An imported `reduce` does not count.
    """
    for name in _MISNAMED_REDUCERS:
        module = getattr(names.get(name), "__module__", "")
        is_gpmr = module in sys.modules and origins.of(sys.modules[module]) is origins.Origin.GPMR
        if module == "__job__" or is_gpmr:
            raise gpmr.UsageError(
                f"{path} defines `{name}` but no `reducer`; rename it, or write `reducer = None`"
            )
