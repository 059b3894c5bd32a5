"""A user's file that defines `mapper`, and perhaps `reducer` and `reader`."""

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
from gpmr.model.support.frozen import frozen

_NEAR_MISSES = ("reduce", "Reducer", "REDUCER", "reduce_fn", "reducers")


@frozen
class JobFile:
    path: str
    mapper: Any
    reducer: Any
    reader: Any

    @classmethod
    def load(cls, path: str) -> JobFile:
        names = _executed(path)
        mapper, reducer = names.get("mapper"), names.get("reducer")
        if mapper is None:
            raise gpmr.UsageError(
                f"{path} defines no `mapper`; write `def mapper(record):` and yield (key, value)"
            )
        if not callable(mapper) or isinstance(mapper, type):
            raise gpmr.UsageError(f"{path}: `mapper` must be a function, not {mapper!r}")
        if "reducer" not in names:
            _refuse_near_misses(path, names)
        elif reducer is not None:
            try:
                arguments.reducer(reducer)
            except gpmr.UsageError as error:
                raise gpmr.UsageError(f"{path}: `reducer` will not do: {error}") from None
        reader = names.get("reader")  # which may be the csv module's, or an object from it
        return cls(
            path, mapper, reducer, None if isbuiltin(reader) or not callable(reader) else reader
        )

    def read(self, paths: list[str]) -> gpmr.Dataset:
        with _explained(self.path):
            records = self.reader(paths)
        if not isinstance(records, gpmr.Dataset):
            raise gpmr.UsageError(
                f"{self.path}: `reader` must return a dataset, such as gpmr.read_csv(paths)"
            )
        return records

    def on(self, records: gpmr.Dataset) -> gpmr.Pairs:
        pairs = records.map(self.mapper)
        return pairs if self.reducer is None else pairs.reduce(self.reducer)


def _executed(path: str) -> dict[str, Any]:
    """As a script, it can import its neighbours. Its `__main__` block does not run."""
    if not os.path.isfile(path):
        raise gpmr.UsageError(f"{path}: no such file; the job's Python file comes first")
    if not path.endswith(".py"):
        raise gpmr.UsageError(f"{path} is not a .py file; the job comes first, and then its input")
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    with _explained(path):
        return runpy.run_path(path, run_name="__job__")


@contextmanager
def _explained(path: str) -> Iterator[None]:
    """One line in place of a traceback."""
    try:
        yield
    except SyntaxError as error:
        where = f"{error.filename or path}" + (f", line {error.lineno}" if error.lineno else "")
        raise gpmr.UsageError(f"{where}: {type(error).__name__}: {error.msg}") from None
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == path]
        where = path + "".join(lines[-1:])
        raise gpmr.UsageError(f"{where}: {type(error).__name__}: {error}") from None


def _refuse_near_misses(path: str, names: dict[str, Any]) -> None:
    """Or a misnamed reducer would be left out in silence. An imported `reduce` is not one."""
    for name in _NEAR_MISSES:
        module = getattr(names.get(name), "__module__", "")
        if module == "__job__" or module.startswith("gpmr."):
            raise gpmr.UsageError(
                f"{path} defines `{name}` but no `reducer`; rename it, or write `reducer = None`"
            )
