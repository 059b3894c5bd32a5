"""Datasets, and the jobs that are built on them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from gpmr.api import export
from gpmr.api.engine import Engine, default_engine
from gpmr.api.explain import describe
from gpmr.api.progress import Progress
from gpmr.io import memory, paths
from gpmr.io.cached import CachedSource
from gpmr.io.text import TextSource
from gpmr.model.errors import UsageError
from gpmr.model.folds import Reducer, as_reducer
from gpmr.model.plan import Mapper, Step
from gpmr.model.report import Report
from gpmr.model.sources import Source


def read_text(paths: paths.Paths, *, encoding: str | None = None) -> Dataset:
    """Each line, as a `str` without its `\\n` or `\\r\\n`.

    `paths` is a file, a folder, a glob or a list of them. Text is UTF-8 unless a byte order mark
    or `encoding` says otherwise. Nothing is read until a job runs.
    """
    return Dataset(TextSource(paths, encoding))


def from_array(array: Any) -> Dataset:
    """Each element of a 1-D array as a Python number, or each row of a larger one as an array."""
    return Dataset(memory.array_source(array))


def from_items(iterable: Iterable[Any]) -> Dataset:
    """Each item. The iterable is read at once."""
    return Dataset(memory.ItemSource(iterable))


class Dataset:
    """Records, from `read_text`, `from_array` or `from_items`."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def map(self, fn: Mapper) -> Pairs:
        """`fn(record)` yields any number of `(key, value)` pairs, or returns one pair or None."""
        if not callable(fn):
            raise UsageError(f"map() takes a function, not {fn!r}")
        return Pairs(self, fn, None)

    def cache(self) -> Dataset:
        """The same records, which the first job reads and keeps in host and GPU memory."""
        return Dataset(CachedSource(self._open(_Options())))

    def __repr__(self) -> str:
        return f"<Dataset: {self._source}>"

    def _open(self, options: _Options) -> Source:
        return self._source

    def _explain(self) -> tuple[list[str], Source | None]:
        """The stages so far, and their records if those are known without running anything."""
        return [f"read    {self._source}"], self._source


@dataclass(frozen=True)
class _Options:
    engine: Engine | None = None
    skips: bool = False
    strict: bool = False
    progress: Progress = None


class Pairs(Dataset):
    """A job that has not run. Once reduced, it is also a dataset of `(key, value)` records."""

    def __init__(self, records: Dataset, mapper: Mapper, reducer: Reducer | None) -> None:
        self._records = records
        self._mapper = mapper
        self._reducer = reducer

    def reduce(
        self,
        reducer: Reducer | tuple[Any, ...],
        *,
        strategy: Literal["auto", "accumulate"] = "auto",
    ) -> Pairs:
        """Fold each key's values with one fold, or with each of a tuple of folds."""
        if strategy not in ("auto", "accumulate"):
            raise UsageError(f'strategy must be "auto" or "accumulate", not {strategy!r}')
        if self._reducer is None:
            return Pairs(self._records, self._mapper, as_reducer(reducer))
        return Pairs(self, _unchanged, as_reducer(reducer))

    def run(
        self,
        engine: Engine | None = None,
        *,
        on_error: Literal["raise", "skip"] = "raise",
        strict: bool = False,
        progress: Progress = None,
    ) -> Result:
        """Run the job, on a shared default engine unless one is given.

        With `on_error="skip"`, a record that fails is counted in `report.skipped`, and keeps what
        it gave before. With `strict`, a mapper that does not compile is an error. `progress` is
        True for a bar on standard error, or a function of the amount done and the total.
        """
        if on_error not in ("raise", "skip"):
            raise UsageError(f'on_error must be "raise" or "skip", not {on_error!r}')
        if engine is not None and not isinstance(engine, Engine):
            raise UsageError(f"run() takes an Engine, such as Engine('cpu'), not {engine!r}")
        return self._compute(_Options(engine, on_error == "skip", strict, progress))

    def explain(self) -> str:
        """The stages, what compiles, and the line and reason where something does not."""
        return "\n".join(self._explain()[0])

    def __repr__(self) -> str:
        return "<Pairs: call run() or explain()>"

    def _compute(self, options: _Options) -> Result:
        if self._reducer is None:
            raise UsageError(
                "these pairs have not been reduced; add a fold, as in .reduce(gpmr.Sum())"
            )
        step, source = (
            Step(self._mapper, self._reducer, options.skips),
            self._records._open(options),
        )
        engine = options.engine or default_engine()
        return Result(*engine._run(source, step, strict=options.strict, progress=options.progress))

    def _open(self, options: _Options) -> Source:
        return self._compute(options)._source

    def _explain(self) -> tuple[list[str], Source | None]:
        stages, source = self._records._explain()
        return [*stages, *describe(self._mapper, self._reducer, source)], None


class Result(Pairs):
    """The pairs of a job that has run, in key order. It outlives its engine."""

    def __init__(self, keys: list[Any], values: list[Any], report: Report) -> None:
        self.report = report
        self._keys = keys
        self._values = values

    def items(self) -> Iterator[tuple[Any, Any]]:
        """Each `(key, value)`."""
        return zip(self._keys, self._values, strict=True)

    def to_dict(self) -> dict[Any, Any]:
        return dict(self.items())

    def top(self, n: int) -> list[tuple[Any, Any]]:
        """The `n` pairs with the largest values, largest first and ties in key order."""
        return export.top(self._keys, self._values, n)

    def to_arrow(self, names: Sequence[str] | None = None) -> Any:
        """A `pyarrow.Table`. Tuples flatten into columns, and an all-None key is left out."""
        return export.to_arrow(self._keys, self._values, names)

    def to_pandas(self, names: Sequence[str] | None = None) -> Any:
        """A `pandas.DataFrame` with the columns of `to_arrow`."""
        return export.to_pandas(self._keys, self._values, names)

    def to_numpy(self) -> tuple[Any, Any]:
        """The keys and the values as arrays, of objects where no other type holds them exactly."""
        return export.to_numpy(self._keys), export.to_numpy(self._values)

    def to_cupy(self) -> tuple[Any, Any]:
        """The keys and the values, which must be numbers, as arrays on the current GPU."""
        return export.to_cupy(self._keys), export.to_cupy(self._values)

    def write(self, path: paths.Path, *, overwrite: bool = False) -> None:
        """Write the columns of `to_arrow` as tab-separated rows, whole or not at all."""
        export.write(self._keys, self._values, os.fspath(path), overwrite=overwrite)

    def reduce(
        self,
        reducer: Reducer | tuple[Any, ...],
        *,
        strategy: Literal["auto", "accumulate"] = "auto",
    ) -> Pairs:
        return self.map(_unchanged).reduce(reducer, strategy=strategy)

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return self.items()

    def __repr__(self) -> str:
        return f"<Result: {len(self):,} pairs from {self.report.records:,} records>"

    @cached_property
    def _source(self) -> Source:  # type: ignore[override]
        return memory.ItemSource(self.items())

    def _compute(self, options: _Options) -> Result:
        return self

    def _explain(self) -> tuple[list[str], Source | None]:
        return Dataset._explain(self)


def _unchanged(pair: tuple[Any, Any]) -> tuple[Any, Any]:
    return pair
