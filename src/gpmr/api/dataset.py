"""Datasets, and the jobs that are built on them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, Literal

from gpmr.api import arguments, hints, writing
from gpmr.api.cpu_first import Part
from gpmr.api.engine import Engine, default_engine
from gpmr.api.exporting import Exporting
from gpmr.api.progress import Progress, watching
from gpmr.compiler.analysis import projection
from gpmr.devices.memory.block_source import BlockSource
from gpmr.driver.run import Outcome, Run, RunOptions, StepResult
from gpmr.io.fs import paths
from gpmr.io.memory.cached import CachedSource
from gpmr.io.write import atomic_output
from gpmr.model import plan
from gpmr.model.errors import UsageError
from gpmr.model.folds import Reducer, as_reducer
from gpmr.model.plan import MapInput, MapNode, Mapper, StepEnd
from gpmr.model.sources import Source
from gpmr.results.report import Report
from gpmr.results.trace import Timed

Folds = Reducer | tuple[Any, ...]
Strategy = Literal["auto", "accumulate", "partial", "combine", "none"]
"""The values of `plan.Strategy`, as users pass them."""
_UNCHANGED, _MAP_ONLY = plan.ImplicitMapper(plan.unchanged), plan.MapOnly()


class Dataset(hints.Hinting):
    """Records, from `read_text`, `from_array` or their kin."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def map(self, fn: Mapper) -> Pairs:
        """`fn(record)` yields any number of `(key, value)` pairs, or returns one pair or None."""
        hints.check_mapper(fn)
        return Pairs([(self, plan.RecordMapper(arguments.function("map()", fn)))])

    def map_chunks(
        self,
        fn: Callable[..., Any],
        *,
        rows: int | None = None,
        located: bool = False,
        state: Callable[[], Any] | None = None,
    ) -> Pairs:
        """`fn(chunk)` returns `(keys, values)` arrays: CuPy's on a GPU, and otherwise NumPy's.

        A chunk has at most `rows` rows. With `located` it is `(file, start, data)`. With `state`,
        each worker keeps the pairs that `state()` gives, and `fn(chunk, pairs)` updates them.
        """
        arguments.function("map_chunks()", fn)
        arguments.hooks("map_chunks()", state=state)
        return Pairs([(self, plan.ChunkMapper(fn, arguments.count("rows", rows), located, state))])

    def scan(self, fold: Folds, emit: Callable[[Any, Any], Any] | None = None) -> Pairs:
        """`(position, emit(state, record))`, where `state` covers the records before this one.

        Without `emit`, the value is the fold's result up to and including the record.
        """
        arguments.hooks("scan()", emit=emit)
        last = plan.Scan(as_reducer(fold, "scan()"), emit)
        return Pairs([(self, plan.ImplicitMapper(plan.keyless))], last)

    def cache(self) -> Dataset:
        """The same records, which the first job keeps: on the GPU, the host or the disk."""
        from gpmr.io.arrow import table_source

        source = self.run()._source if isinstance(self, Pairs) else self._source
        if (names := table_source.columns_of(source)) is not None:
            return Dataset(table_source.CachedTable(source, names))
        needless = (
            source.on_gpu or isinstance(source, BlockSource) or not source.layout().has_records
        )
        return Dataset(source if needless else CachedSource(source))

    def __repr__(self) -> str:
        return f"<Dataset: {self._source}>"

    def _parts(self) -> Iterator[Part]:
        yield self._source

    def _open(self, run: Run) -> Source:
        return self._source

    def _explain(self, mapper: MapNode = _UNCHANGED) -> tuple[list[str], Source | None]:
        """The stages so far, and the mapper's records if those are known without running any."""
        source = projection.narrowed(self._source, mapper)
        return [f"read    {source}"], source


_Input = tuple[Dataset, MapNode]


class Pairs(Dataset):
    """A job that has not run. It is also a dataset of `(key, value)` records, so steps chain."""

    def __init__(self, inputs: list[_Input], last: StepEnd = _MAP_ONLY) -> None:
        self._inputs = inputs
        self._last = last

    def __add__(self, other: Pairs) -> Pairs:
        """Both sets of pairs. Under each key, the values of this one come first."""
        if not isinstance(other, Pairs):
            raise UsageError(f"only pairs can be added to pairs, not {other!r}; map() it first")
        return Pairs(self._as_inputs() + other._as_inputs())

    def reduce(
        self,
        reducer: Folds | Mapper,
        *,
        combine: Mapper | None = None,
        partition: Callable[[Any, int], int] | None = None,
        shards: int | None = None,
        sort_values: bool = False,
        strategy: Strategy = "auto",
    ) -> Pairs:
        """Reduce each key's values with a fold, a tuple of folds, or `reducer(key, values)`.

        A function gives pairs as a mapper does, and gets the values in input order, or with
        `sort_values` in the order of keys. `combine(key, values)` gives pairs under the same key,
        and may run any number of times before it. `partition(key, shards)` chooses the shard of
        `run(output=...)` for a key's results.
        """
        hints.check_reducer(reducer)
        options = arguments.reduction("reduce()", combine, partition, shards, strategy)
        last = plan.Reduction(arguments.reducer(reducer), sort_values=bool(sort_values), **options)
        return Pairs(self._as_inputs(), last)

    def reduce_chunks(
        self,
        fn: Callable[..., Any],
        *,
        groups: Callable[[Any], int] | None = None,
        combine: Callable[..., Any] | None = None,
        partition: Callable[[Any, int], Any] | None = None,
        sorter: Callable[[Any], Any] | None = None,
        shards: int | None = None,
        strategy: Strategy = "auto",
    ) -> Pairs:
        """`fn(keys, offsets, values)` takes sorted groups as arrays, and returns `(keys, values)`.

        `groups(sizes)` says how many groups the next call takes. `combine` is like `fn`,
        `partition(keys, shards)` gives an array of shards, and `sorter(keys)` is like `argsort`.
        """
        arguments.hooks("reduce_chunks()", groups=groups, sorter=sorter)
        reducer = plan.ChunkReducer(arguments.function("reduce_chunks()", fn), groups, sorter)
        options = arguments.reduction("reduce_chunks()", combine, partition, shards, strategy)
        return Pairs(self._as_inputs(), plan.ChunkReduction(reducer, **options))

    def sort(self, *, shards: int | None = None) -> Pairs:
        """Every pair in key order, and equal keys in input order. Shards are ranges of keys."""
        return Pairs(self._as_inputs(), plan.Reduction(None, shards=arguments.shard_count(shards)))

    def run(
        self,
        engine: Engine | None = None,
        *,
        output: paths.Path | None = None,
        format: str | None = None,
        names: Sequence[str] | None = None,
        on_error: Literal["raise", "skip"] = "raise",
        strict: bool = False,
        checkpoint: paths.Path | None = None,
        progress: Progress = None,
    ) -> Result:
        """Run the job, on a shared default engine unless one is given.

        `output` is a new folder that gets a file for each shard, with `format` and `names` as in
        `Result.write`. With `on_error="skip"`, a record or group that fails is counted in
        `report.skipped`, is listed in `report.skipped_records`, and keeps what it gave before. With
        `strict`, a function that does not compile is an error. `checkpoint` is a folder that keeps
        finished tasks, which the same job does not run again. `progress` is True for a bar on
        standard error, or a function of the amount done and the total.
        """
        if on_error not in ("raise", "skip"):
            raise UsageError(f'on_error must be "raise" or "skip", not {on_error!r}')
        if engine is not None and not isinstance(engine, Engine):
            raise UsageError(f"run() takes an Engine, such as Engine('cpu'), not {engine!r}")
        if checkpoint is not None:
            checkpoint = paths.path_of(checkpoint, "checkpoint must be the path of a folder")
        shards, watch = writing.shards_of(output, format, names), partial(watching, progress)
        return self._run(engine, RunOptions(on_error == "skip", strict, watch, shards, checkpoint))

    def explain(self) -> str:
        """The stages, what compiles, and the line and reason where something does not."""
        from gpmr.api import explain

        return explain.Explanation("\n".join(self._explain()[0]))

    def __repr__(self) -> str:
        return "<Pairs: call run() or explain()>"

    def _as_inputs(self) -> list[_Input]:
        return self._inputs if self._last is _MAP_ONLY else [(self, _UNCHANGED)]

    def _run(self, engine: Engine | None, run_options: RunOptions) -> Result:
        def carry_out(run: Run) -> Outcome:
            return run.conclude(self._step(run))

        return Result(*(engine or default_engine())._run(carry_out, self._parts(), run_options))

    def _parts(self) -> Iterator[Part]:
        for dataset in dict(self._inputs):
            yield from dataset._parts()
        yield from (fn for _, fn in self._inputs)
        yield self._last

    def _step(self, run: Run) -> Any:
        sources = {dataset: dataset._open(run) for dataset in dict(self._inputs)}
        with Timed(run.trace, "read"):
            inputs = [
                MapInput(projection.narrowed(sources[data], fn), fn) for data, fn in self._inputs
            ]
            for map_input in inputs:
                # The first call of `layout` looks into the input, and is remembered.
                map_input.mapper.check(map_input.source.layout())
        return run.step(inputs, self._last)

    def _open(self, run: Run) -> Source:
        source: Source = self._step(run).source
        return source

    def _explain(self, mapper: MapNode = _UNCHANGED) -> tuple[list[str], Source | None]:
        from gpmr.api import explain

        inputs = [(*dataset._explain(fn), fn) for dataset, fn in self._inputs]
        return explain.describe(inputs, self._last), None


class Result(Exporting, Pairs):
    """The pairs of a job that has run, in the plain loop's order. It outlives its engine."""

    def __init__(self, product: StepResult, report: Report) -> None:
        self.report = report
        self._product = product

    def __len__(self) -> int:
        return len(self._product)

    def __repr__(self) -> str:
        return f"<Result: {len(self):,} pairs from {self.report.records:,} records>"

    def _repr_html_(self) -> str:
        from gpmr.results import preview

        return preview.table(self._computed, len(self))

    @property
    def _source(self) -> Source:  # type: ignore[override]
        return self._product.source

    @cached_property
    def _lodged(self) -> Source:
        return CachedSource(self._source)

    def _as_inputs(self) -> list[_Input]:
        return [(self, _UNCHANGED)]

    def _run(self, engine: Engine | None, run_options: RunOptions) -> Result:
        if run_options.shards:
            atomic_output.check_folder(run_options.shards.folder)
            run_options.shards.write(self._computed)
        return self

    def _parts(self) -> Iterator[Part]:
        return Dataset._parts(self)

    def _open(self, run: Run) -> Source:
        return run.source_of(self._product, lambda: self._lodged)

    def _explain(self, mapper: MapNode = _UNCHANGED) -> tuple[list[str], Source | None]:
        return Dataset._explain(self)
