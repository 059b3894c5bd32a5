"""Datasets, the jobs that are built on them, and their results.

Nothing runs before `Pairs.run`. A job is a tree of datasets, which three private methods walk:
`_parts` lists its sources and plan nodes, `_open` runs it as far as one dataset, and `_explain`
describes it.
"""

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
    """A sequence of records, which is read only when a job runs.

    Get one from `gpmr.read_text`, `gpmr.from_items` or another reader, and call `map` on it to
    start a job. No method changes a dataset, so several jobs can be built on one.
    """

    def __init__(self, source: Source) -> None:
        self._source = source

    def map(self, fn: Mapper) -> Pairs:
        """Turn each record into any number of `(key, value)` pairs.

        The function is compiled if it can be, and otherwise runs in CPython with a warning. It may
        read globals and its closure, as they are when `run()` is called, but should not change
        them. It must be deterministic, since it may run more than once on a record.

        Args:
            fn: `fn(record)` yields pairs, or returns one pair, None, or a list, an iterator or a
                dict's `items()` of them. A key is None, a number, a date, a timedelta, a str, bytes
                or a tuple of these. Keys are equal when Python says so, and all NaNs are one key.

        Returns:
            The job, which has not run. If it is run as it is, its pairs come in input order.

        Raises:
            UsageError: `fn` is not a function of one argument.

        Example:
            >>> def divisors(n):
            ...     for divisor in range(2, n):
            ...         if n % divisor == 0:
            ...             yield n, divisor
            >>> list(gpmr.from_items([4, 5, 6]).map(divisors).run())
            [(4, 2), (6, 2), (6, 3)]
        """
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
        """Turn whole chunks of records into arrays of pairs, with a function that is not compiled.

        Arrays are CuPy's on a GPU and otherwise NumPy's, and the function may call any library or
        launch any kernel. On the CPU it is called from several threads. A chunk's memory is reused
        after the call, and what is returned is copied. A chunk of each kind of dataset is:

            an array              its rows
            a structured array    a dict of columns
            text                  `(data, offsets)`: UTF-8 bytes, and the bounds of the lines
            a table or CSV        a mapping from names to columns
            items                 a list, on the host
            pairs                 `(keys, values)`, with strings as `(data, offsets)`
            `from_chunks`         what `load` returned

        Args:
            fn: `fn(chunk)` returns `(keys, values)` with a row of each for every pair, or None.
                Either array may be None. A row of 2-D keys is a tuple, and values may have any
                shape.
            rows: The most rows in a chunk. It does not apply to text, which the engine's
                `chunk_size` cuts.
            located: Whether a chunk is the named tuple `(file, start, data)`. `start` is a byte of
                a text or CSV file, or else the number of the first row, from 0.
            state: A function that returns initial `(keys, values)`, once for each GPU or CPU
                thread, or for each task if there are several workers or a checkpoint. Then
                `fn(chunk, state)` changes them in place or returns new ones. They stay on the
                device, and become pairs when the input ends.

        Returns:
            The job, which has not run.

        Raises:
            UsageError: `fn` or `state` is not a function, or `rows` is not a positive integer.

        Example:
            >>> numbers = gpmr.from_array(np.arange(10))
            >>> job = numbers.map_chunks(lambda chunk: (chunk % 2, chunk)).reduce(gpmr.Sum())
            >>> job.run().to_dict()
            {0: 20, 1: 25}
        """
        arguments.function("map_chunks()", fn)
        arguments.hooks("map_chunks()", state=state)
        return Pairs([(self, plan.ChunkMapper(fn, arguments.count("rows", rows), located, state))])

    def scan(self, fold: Folds, emit: Callable[[Any, Any], Any] | None = None) -> Pairs:
        """Compute a running fold over the records in their order, in parallel.

        A record that fails is an error even with `on_error="skip"`, since later ones depend on it.

        Args:
            fold: A fold such as `gpmr.Sum()`, or a tuple of folds. Its values are the records.
            emit: `emit(state, record)` returns the value for a record, where `state` covers only
                the records before it. By default the value is the fold's result up to and
                including the record.

        Returns:
            A job with the pair `(position, value)` for each record, counted from 0.

        Raises:
            UsageError: `fold` is not a fold, or `emit` is not a function.

        Example:
            >>> list(gpmr.from_items([3, 1, 2]).scan(gpmr.Sum()).run())
            [(0, 3), (1, 4), (2, 6)]
        """
        arguments.hooks("scan()", emit=emit)
        last = plan.Scan(as_reducer(fold, "scan()"), emit)
        return Pairs([(self, plan.ImplicitMapper(plan.keyless))], last)

    def cache(self) -> Dataset:
        """Keep the records once a job has read them, so that later jobs need not read them again.

        They are kept in up to half of the engine's `memory`, and the rest on disk. A GPU keeps
        copies too. All of it is freed with the dataset. This also lets several jobs use input that
        can be read only once, such as a pipe.

        On `Pairs`, this runs the job at once on the default engine, and raises what `run()` does.

        Returns:
            A dataset of the same records.

        Raises:
            InputError: The input is CSV or Parquet, whose columns are found at once, and cannot
                be read.
        """
        from gpmr.io.arrow import table_source

        source = self.run()._source if isinstance(self, Pairs) else self._source
        if (names := table_source.columns_of(source)) is not None:
            return Dataset(table_source.CachedTable(source, names))
        is_kept = (
            source.on_gpu or isinstance(source, BlockSource) or not source.layout().has_records
        )
        return Dataset(source if is_kept else CachedSource(source))

    def __repr__(self) -> str:
        return f"<Dataset: {self._source}>"

    def _parts(self) -> Iterator[Part]:
        """Yield the sources and plan nodes of the job up to this dataset."""
        yield self._source

    def _open(self, run: Run) -> Source:
        """Return the source of this dataset's records, running the steps that produce them."""
        return self._source

    def _explain(self, mapper: MapNode = _UNCHANGED) -> tuple[list[str], Source | None]:
        """Return the lines of `explain()` so far, and what `mapper` reads if no step must run."""
        source = projection.prune_columns(self._source, mapper)
        return [f"read    {source}"], source


_Input = tuple[Dataset, MapNode]


class Pairs(Dataset):
    """A job that has not run, whose output is `(key, value)` pairs.

    Get one from `Dataset.map`, add to it with `reduce`, `sort` or `+`, and call `run`. It is also
    a dataset whose records are `(key, value)` tuples, so `map` on it begins a further step.
    """

    def __init__(self, inputs: list[_Input], last: StepEnd | None = None) -> None:
        self._inputs = inputs
        self._last = last or _MAP_ONLY

    def __add__(self, other: Pairs) -> Pairs:
        """Combine the pairs of two jobs, as for a join. Each side may have its own types.

        Args:
            other: The other job. Under each key, its values come after those of this one.

        Returns:
            A job with the pairs of both.

        Raises:
            UsageError: `other` is not `Pairs`.

        Example:
            >>> names = gpmr.from_items([(1, "ann")]).map(lambda row: row)
            >>> orders = gpmr.from_items([(1, 5), (1, 12)]).map(lambda row: row)
            >>> (names + orders).reduce(gpmr.Collect()).run().to_dict()
            {1: ['ann', 5, 12]}
        """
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
        """Group the pairs by key, and reduce each key's values.

        Keys are reduced in ascending order: None, numbers, NaN, dates, timedeltas, str, bytes and
        tuples. One thread runs a reducer function for a key, so prefer a fold where a few keys have
        most of the values.

        Args:
            reducer: A fold such as `gpmr.Sum()`, which gives one pair for each key; a tuple of
                folds, which each see the whole value; or a function `reducer(key, values)` that
                gives pairs as a mapper does. `values` is in input order, has a `len`, can be
                indexed and iterated over more than once, and may be larger than memory.
            combine: `combine(key, values)` gives fewer pairs under the same key. It may run any
                number of times before the reducer, on any of the key's values.
            partition: `partition(key, shards)` returns the shard of `run(output=...)` for a key's
                results, as `gpmr.round_robin` and `gpmr.ranges(bounds)` do. By default it is a hash
                that is the same on every device and in every process.
            shards: The number of files of `run(output=...)`, up to 99,999. By default there is one,
                or with `partition` eight, or as many as its ranges make.
            sort_values: Whether each key's values are sorted, as keys are, before they are reduced.
            strategy: How early pairs are reduced, which changes only the speed. "accumulate" folds
                them into a hash table as they are yielded, and suits few keys. "partial" reduces
                each chunk's pairs, "combine" each full buffer, and "none" only at the end. "auto"
                chooses as the job runs. One that the reducer does not allow gives way to a later
                one, and `report.strategy` says which was used.

        Returns:
            A job whose pairs are the reducer's.

        Raises:
            UsageError: `reducer` is neither a fold nor a function of two arguments, or another
                argument has a wrong type or value.

        Example:
            >>> sales = gpmr.from_items([("tea", 3), ("jam", 5), ("tea", 8)]).map(lambda row: row)
            >>> sales.reduce((gpmr.Count(), gpmr.Max())).run().to_dict()
            {'jam': (1, 5), 'tea': (2, 8)}
            >>> sales.reduce(lambda item, values: (item, values[-1] - values[0])).run().to_dict()
            {'jam': 0, 'tea': 5}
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
        """Group the pairs by key, and reduce many keys at once with a function of arrays.

        As with `map_chunks`, the functions are not compiled, and their arrays are CuPy's on a GPU
        and otherwise NumPy's.

        Args:
            fn: `fn(keys, offsets, values)` is given whole groups in key order. The values of
                `keys[i]` are `values[offsets[i]:offsets[i + 1]]`, in input order. It returns
                `(keys, values)` or None, as the function of `map_chunks` does.
            groups: `groups(sizes)` returns how many of the groups with these sizes the next call
                of `fn` takes. By default it takes all that are in memory.
            combine: `combine(keys, offsets, values)` returns fewer pairs under the same keys. It
                may run any number of times before `fn`.
            partition: `partition(keys, shards)` returns an array with the shard of each key that
                `fn` returned.
            sorter: `sorter(keys)` returns the order that sorts numeric keys, as `argsort` does.
                The order is checked, and values stay in input order only if it is stable.
            shards: The number of files of `run(output=...)`, as for `reduce`.
            strategy: How early `combine` runs, as for `reduce`.

        Returns:
            A job whose pairs are those that `fn` returns.

        Raises:
            UsageError: An argument has a wrong type or value.

        Example:
            >>> def firsts(keys, offsets, values):
            ...     return keys, values[offsets[:-1]]
            >>> pairs = gpmr.from_array(np.arange(5, 10)).map(lambda n: (n % 2, n))
            >>> pairs.reduce_chunks(firsts).run().to_dict()
            {0: 6, 1: 5}
        """
        arguments.hooks("reduce_chunks()", groups=groups, sorter=sorter)
        reducer = plan.ChunkReducer(arguments.function("reduce_chunks()", fn), groups, sorter)
        options = arguments.reduction("reduce_chunks()", combine, partition, shards, strategy)
        return Pairs(self._as_inputs(), plan.ChunkReduction(reducer, **options))

    def sort(self, *, shards: int | None = None) -> Pairs:
        """Sort the pairs by key, in the order that `reduce` describes. Ties stay in input order.

        Args:
            shards: The number of files of `run(output=...)`, up to 99,999. Each has a range of
                keys, and they are as even as they can be. By default there is one.

        Returns:
            A job with the same pairs, sorted.

        Raises:
            UsageError: `shards` is not an integer in that range.

        Example:
            >>> fruit = gpmr.from_items(["pear", "fig", "plum"])
            >>> list(fruit.map(lambda name: (len(name), name)).sort().run())
            [(3, 'fig'), (4, 'pear'), (4, 'plum')]
        """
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
        """Run the job, with all the steps that lead to it.

        A `Result` has run already: on one, this only writes `output`, and returns the same result.

        Args:
            engine: The engine to run on. By default it is a shared `Engine("auto")`.
            output: A new or empty local folder, which gets a file for each shard and then an
                empty `_SUCCESS`.
            format: The format of those files, as for `Result.write`. By default it is "tsv".
            names: The names of their columns, as for `Result.write`.
            on_error: "raise", or "skip" to go on after a function fails on a record or a key. What
                it gave before it failed is kept, as with `try` around a loop's body. The report
                counts such failures in `skipped`, and lists them in `skipped_records`.
            strict: Whether a function that does not compile is an error. Otherwise it runs in
                CPython, with a `PerformanceWarning`.
            checkpoint: A folder that keeps finished tasks. If the same job is run with it again,
                as after a crash, those do not run again. It stays until you delete it. It can hold
                pickles, so resume only one that you trust.
            progress: True for a bar on standard error while the mappers run, or a function
                `progress(done, total)`. The amounts are bytes for text and otherwise records, and
                the total of a pipe is None.

        Returns:
            The pairs, and a report on the run.

        Raises:
            RecordError: A function failed on a record or a key. It is the first in the plain
                loop's order.
            InputError: The input cannot be found or read.
            OutputError: `output`, the checkpoint or a spill file cannot be written.
            UsageError: An argument is wrong, the engine is closed, the checkpoint is another
                job's, a function changes outside state, or a fold cannot combine its values.
            CompileError: With `strict`, a function does not compile.
            DeviceError: A device or the cluster is missing, is out of memory or has failed.

        Example:
            >>> job = gpmr.from_items(["4", "four", "5"]).map(lambda text: ("total", int(text)))
            >>> result = job.reduce(gpmr.Sum()).run(on_error="skip")
            >>> result.to_dict(), result.report.skipped
            ({'total': 9}, 1)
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
        """Describe how the job would run, without running it.

        Returns:
            Text that lists what each step does and whether each function compiles. Where one does
            not, or hands some records back to CPython, it gives the line and the reason.

        Raises:
            InputError: The input is CSV or Parquet, whose types are needed, and cannot be read.
        """
        from gpmr.api import explain

        return explain.Explanation("\n".join(self._explain()[0]))

    def __repr__(self) -> str:
        return "<Pairs: call run() or explain()>"

    def _as_inputs(self) -> list[_Input]:
        """Return these pairs as the inputs of a step. Mappers without a reduce join that step."""
        return self._inputs if self._last is _MAP_ONLY else [(self, _UNCHANGED)]

    def _run(self, engine: Engine | None, run_options: RunOptions) -> Result:
        def execute(run: Run) -> Outcome:
            return run.conclude(self._step(run))

        return Result(*(engine or default_engine())._run(execute, self._parts(), run_options))

    def _parts(self) -> Iterator[Part]:
        for dataset in dict(self._inputs):
            yield from dataset._parts()
        yield from (fn for _, fn in self._inputs)
        yield self._last

    def _step(self, run: Run) -> Any:
        """Run this step, after those that it reads, and return its `StepResult`."""
        sources = {dataset: dataset._open(run) for dataset in dict(self._inputs)}
        with Timed(run.trace, "read"):
            inputs = [
                MapInput(projection.prune_columns(sources[data], fn), fn)
                for data, fn in self._inputs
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
    """The pairs of a job that has run, in the plain loop's order.

    Iterate over it for the pairs, or take its `len`. It stays readable after its engine is closed.
    It is also a dataset of `(key, value)` records, on which further jobs can be built without
    running this one again.

    Attributes:
        report: The `Report` on the run.
    """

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
    def _cached_source(self) -> Source:
        """The pairs as a source that a cluster's workers keep, so that they are sent once."""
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
        return run.source_of(self._product, lambda: self._cached_source)

    def _explain(self, mapper: MapNode = _UNCHANGED) -> tuple[list[str], Source | None]:
        return Dataset._explain(self)
