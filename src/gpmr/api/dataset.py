"""Datasets, the jobs that are built on them, and their results.

Their methods check arguments and add to the tree of api/graph.py. Nothing runs before `Pairs.run`,
or a method of api/collecting.py.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, overload

from gpmr.api import arguments, graph, hints, running, writing
from gpmr.api.collecting import Collecting
from gpmr.api.engine import Engine
from gpmr.api.explain import Explanation
from gpmr.api.exporting import Exporting
from gpmr.api.folders.methods import Writing
from gpmr.api.graph import Branch, Step
from gpmr.api.progress import Progress
from gpmr.api.steps.distinct import Deduplication
from gpmr.api.steps.joining import Join
from gpmr.api.steps.partitions import partitioned
from gpmr.api.steps.sampling import sampled
from gpmr.api.steps.summaries import Summarising
from gpmr.devices.memory.block_source import BlockSource
from gpmr.driver.run import RunOptions, StepResult
from gpmr.io.fs import paths
from gpmr.io.memory.cached import CachedSource
from gpmr.io.write import atomic_output
from gpmr.model import plan, stages
from gpmr.model.block_steps import Reverse
from gpmr.model.errors import UsageError
from gpmr.model.folds import Reducer, as_reducer
from gpmr.model.plan import Mapper
from gpmr.model.sources import Source
from gpmr.model.stages import Stage
from gpmr.results import export
from gpmr.results.report import Report
from gpmr.tasks.base.block_store import Blocks

Folds = Reducer | tuple[Any, ...] | dict[str, Any]
Strategy = Literal["auto", "accumulate", "partial", "combine", "none"]
"""The values of `plan.Strategy`, as users pass them."""


class Dataset(Collecting, Writing, hints.Hinting):
    """A sequence of records, which is read only when a job runs.

    Get one from `gpmr.read_text`, `gpmr.from_items` or another reader. `filter` and the like give
    further datasets, and `map` or `key_by` gives pairs to reduce or join. No method
    changes a dataset, so several jobs can be built on one.

    The functions of these methods are compiled as that of `map` is. Those with no shuffle between
    them become one kernel, and a table's columns that none of them uses are not read.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._branches = [Branch(graph.Read(source))]

    def filter(self, fn: Callable[[Any], object]) -> Dataset:
        """Keep the records for which a function is true.

        Args:
            fn: `fn(record)` returns whether to keep the record.

        Returns:
            A dataset of those records, in order. On `Pairs` it is `Pairs`.

        Raises:
            UsageError: `fn` is not a function of one argument.

        Example:
            >>> gpmr.from_items([3, -1, 2]).filter(lambda n: n > 0).collect()
            [3, 2]
        """
        return self._then(arguments.stage("filter", fn))

    def sample(self, fraction: float, seed: int = 0) -> Dataset:
        """Keep each record with some probability, and the same ones in every run.

        A record is drawn by its place in the input, and not by its value, so equal records are
        independent. No device, chunk size or number of workers changes the sample. With one seed, a
        larger fraction keeps all that a smaller one does.

        The place of a line of text or JSON is its file's path and its offset, and that of a row of
        Parquet is its path and number. Any other is the record's position. CSV, and text that is
        cached or read with other options than `encoding`, must be stored first to find that.

        Args:
            fraction: The probability, from 0 to 1. The number that are kept varies around it.
            seed: An integer. Another one gives an independent sample.

        Returns:
            A dataset of those records, in order. On `Pairs` it is `Pairs`.

        Raises:
            UsageError: `fraction` is not a number from 0 to 1, or `seed` is not an integer.

        Example:
            >>> gpmr.from_items(range(20)).sample(0.2).collect()
            [2, 6, 7, 8, 12, 13, 18]
        """
        return _Derived([*sampled(self._branches, *arguments.sampling(fraction, seed))])

    def transform(self, fn: Callable[[Any], Any]) -> Dataset:
        """Turn each record into another.

        Args:
            fn: `fn(record)` returns the new record. It may change its argument and return that.

        Returns:
            A dataset of the new records, in order.

        Raises:
            UsageError: `fn` is not a function of one argument.

        Example:
            >>> gpmr.from_items([" tea", "jam "]).transform(str.strip).collect()
            ['tea', 'jam']
        """
        return self._then(arguments.stage("transform", fn))

    def flat_map(self, fn: Callable[[Any], Any]) -> Dataset:
        """Turn each record into any number of records.

        Args:
            fn: `fn(record)` yields the new records, or returns an iterable of them.

        Returns:
            A dataset of the new records, in order.

        Raises:
            UsageError: `fn` is not a function of one argument.

        Example:
            >>> gpmr.from_items(["to be", "or"]).flat_map(str.split).collect()
            ['to', 'be', 'or']
        """
        return self._then(arguments.stage("flat_map", fn))

    def key_by(self, fn: Callable[[Any], Any]) -> Pairs:
        """Give each record a key, by which to reduce or join.

        Args:
            fn: `fn(record)` returns a key, such as `map` takes.

        Returns:
            A job with the pair `(fn(record), record)` for each record.

        Raises:
            UsageError: `fn` is not a function of one argument.

        Example:
            >>> gpmr.from_items(["tea", "milk"]).key_by(len).collect()
            [(3, 'tea'), (4, 'milk')]
        """
        return Pairs(Step(graph.inputs_of(self._branches, arguments.stage("key_by", fn))))

    def distinct(self, key: Callable[[Any], Any] | None = None) -> Dataset:
        """Keep the first record of each key.

        Args:
            key: `key(record)` returns a key, such as `map` takes. By default records are compared
                whole, and may also be or hold lists, sets, dicts and dataclasses.

        Returns:
            A dataset of those records, in input order.

        Raises:
            UsageError: `key` is not a function of one argument.

        Example:
            >>> gpmr.from_items(["Tea", "jam", "TEA"]).distinct(str.lower).collect()
            ['Tea', 'jam']
        """
        keyed = (
            stages.KEY_BY_ITSELF if key is None else arguments.stage("key_by", key, "distinct()")
        )
        return _values_of(Deduplication(graph.inputs_of(self._branches, keyed)))

    def sort_by(self, key: Callable[[Any], Any], *, reverse: bool = False) -> Dataset:
        """Sort the records as `sorted` does. Those with equal keys stay in input order.

        Args:
            key: `key(record)` returns a key, such as `map` takes, or a list. Keys that Python
                cannot compare, such as None and a number, are ordered as by `Pairs.reduce`.
            reverse: Whether the greatest key comes first.

        Returns:
            A dataset of the same records, sorted.

        Raises:
            UsageError: `key` is not a function of one argument.

        Example:
            >>> gpmr.from_items(["fig", "pear", "plum"]).sort_by(len, reverse=True).collect()
            ['pear', 'plum', 'fig']
        """
        inputs = graph.inputs_of(self._branches, arguments.stage("sort_by", key))
        if reverse:
            inputs = [(node, mapper.followed_by(Reverse())) for node, mapper in inputs]
        return _values_of(Step(inputs, graph.SORT))

    def join(self, other: Pairs, *, how: str = "inner") -> Pairs:
        """Refuse to join records, which have no keys. `Pairs.join` joins what `key_by` gives.

        Args:
            other: The right side.
            how: The kind of join.

        Returns:
            Nothing, since it always raises.

        Raises:
            UsageError: Always, with what to write.
        """
        raise hints.not_pairs("left")

    def __add__(self, other: Dataset) -> Dataset:
        """Put the records of two datasets one after the other. Each may have its own types.

        Args:
            other: The dataset whose records come second.

        Returns:
            A dataset of the records of both. Two `Pairs` give `Pairs`.

        Raises:
            UsageError: `other` is not a dataset.

        Example:
            >>> (gpmr.from_items([1, 2]) + gpmr.from_items(["three"])).collect()
            [1, 2, 'three']
        """
        if not isinstance(other, Dataset):
            raise UsageError(f"only a dataset can be added to one, not {other!r}; use from_items()")
        return _Derived(self._branches + other._branches)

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
        return Pairs(Step(graph.inputs_of(self._mappable(), arguments.stage("map", fn))))

    def map_partitions(self, fn: Mapper) -> Pairs:
        """Turn each stretch of the input into pairs, with a function that may keep state across it.

        This is the one method whose result can depend on how the input is cut. A partition is one
        or more consecutive records, and never has the lines of two files unless they are cached.
        The cut depends on the device, the input and the function, so reduce what it gives. Each
        attempt at a partition calls the function anew, so a retry repeats nothing.

        The function is compiled if it can be. It is called on each record alone if it keeps nothing
        from one to the next, or only sums that it yields at the end and that the reducer adds up.
        In any other case a failure is an error even with `on_error="skip"`.

        Args:
            fn: `fn(records)` takes an iterator over a partition, and gives pairs as the function of
                `map` does.

        Returns:
            The job, which has not run. If it is run as it is, the partitions come in input order.

        Raises:
            UsageError: `fn` is not a function of one argument.

        Example:
            >>> def longest(lines):
            ...     best = ""
            ...     for line in lines:
            ...         best = line if len(line) > len(best) else best
            ...     yield "longest", (len(best), best)
            >>> job = gpmr.from_items(["tea", "coffee", "jam"]).map_partitions(longest)
            >>> job.reduce(gpmr.Max()).run().to_dict()
            {'longest': (6, 'coffee')}
        """
        stage = arguments.stage(stages.MAP_ALONE, fn)
        return Pairs(partitioned(self._mappable(), stage))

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
            UsageError: `fn` or `state` is not a function, `rows` is not a positive integer, or the
                records come from `filter`, `transform` or the like.

        Example:
            >>> numbers = gpmr.from_array(np.arange(10))
            >>> job = numbers.map_chunks(lambda chunk: (chunk % 2, chunk)).reduce(gpmr.Sum())
            >>> job.run().to_dict()
            {0: 20, 1: 25}
        """
        arguments.function("map_chunks()", fn)
        arguments.hooks("map_chunks()", state=state)
        mapper = plan.ChunkMapper(fn, arguments.count("rows", rows), located, state)
        return Pairs(Step([(node, mapper) for node in self._chunked()]))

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
        return Pairs(Step(graph.inputs_of(self._mappable(), stages.KEYLESS), last))

    def cache(self) -> Dataset:
        """Keep the records once a job has read them, so that later jobs need not read them again.

        They are kept in up to half of the engine's `memory`, and the rest on disk. A GPU keeps
        copies too. All of it is freed with the dataset. This also lets several jobs use input that
        can be read only once, such as a pipe.

        On anything but a reader's own dataset, this runs the job at once on the default engine, and
        raises what `run()` does.

        Returns:
            A dataset of the same records.

        Raises:
            InputError: The input is CSV or Parquet, whose columns are found at once, and cannot
                be read.
        """
        return Dataset(_cached(self._source))

    def explain(self) -> str:
        """Describe how the job would run, without running it.

        Returns:
            Text that lists what each step does, which functions are fused and whether they compile.
            Where one does not, or hands some records back, it gives each line and reason.

        Raises:
            InputError: The input is CSV or Parquet, whose types are needed, and cannot be read.
        """
        return Explanation("\n".join(self._as_step().explain(graph.Demand()).lines))

    def __repr__(self) -> str:
        return f"<Dataset: {self._source}>"

    def _then(self, stage: Stage) -> Dataset:
        return _Derived([branch.then(stage) for branch in self._branches])

    def _mappable(self) -> list[Branch]:
        """Return the branches that `map` or `scan` continues."""
        return self._branches

    def _chunked(self) -> list[graph.JobNode]:
        """Return the nodes whose chunks `map_chunks` takes."""
        if any(branch.stages for branch in self._branches):
            raise UsageError(
                "map_chunks() takes the chunks of an input or of pairs; "
                "call map() or key_by() on these records first"
            )
        return [branch.node for branch in self._branches]


class _Derived(Dataset):
    """Records that stages or earlier steps give."""

    def __init__(self, branches: list[Branch]) -> None:
        self._branches = branches

    def cache(self) -> Dataset:
        return Pairs(self._as_step()).run().values()

    def __repr__(self) -> str:
        return "<Dataset: call take(n), collect() or explain()>"


def _cached(source: Source) -> Source:
    from gpmr.io.arrow import table_source

    if (names := table_source.columns_of(source)) is not None:
        return table_source.CachedTable(source, names)
    is_kept = source.on_gpu or isinstance(source, BlockSource) or not source.layout().has_records
    return source if is_kept else CachedSource(source)


def _values_of(step: Step) -> Dataset:
    return _Derived([Branch(step, (stages.VALUES,))])


class Pairs(Dataset):
    """A job that has not run, whose output is `(key, value)` pairs.

    Get one from `Dataset.map` or `Dataset.key_by`, add to it with `reduce`, `join`, `sort` or `+`,
    and call `run`. It is also a dataset whose records are `(key, value)` tuples.
    """

    _has_keys = True

    def __init__(self, step: Step) -> None:
        self._step = step
        self._branches = step.branches()

    def values(self) -> Dataset:
        """Drop the keys.

        Returns:
            A dataset whose records are the pairs' values, in order.

        Example:
            >>> gpmr.from_items(["milk", "tea"]).key_by(len).sort().values().collect()
            ['tea', 'milk']
        """
        return self._then(stages.VALUES)

    def join(self, other: Pairs, *, how: str = "inner") -> Pairs:
        """Match these pairs with others that have equal keys. None is a key like any other.

        A small side is broadcast, so that the large one need not be sorted. Neither side, nor the
        values of one key, need fit in memory.

        Args:
            other: The right side.
            how: "inner" gives `(key, (left, right))` for each match. "left" also keeps the left
                pairs without one, with None as `right`, and "outer" those of both sides. "semi"
                gives the left pairs that have a match, as they are, and "anti" those that lack one.

        Returns:
            A job whose pairs are in key order, then in the left side's order, then in the right's.

        Raises:
            UsageError: `other` is not `Pairs`, or `how` is unknown.

        Example:
            >>> names = gpmr.from_items([(1, "ann"), (2, "bob")]).map(lambda row: row)
            >>> orders = gpmr.from_items([(1, 5), (1, 12)]).map(lambda row: row)
            >>> names.join(orders, how="left").collect()
            [(1, ('ann', 5)), (1, ('ann', 12)), (2, ('bob', None))]
        """
        if not isinstance(other, Dataset):
            raise UsageError(
                f"join() takes pairs, such as from_items(...).key_by(fn), not {other!r}"
            )
        if not isinstance(other, Pairs):
            raise hints.not_pairs("right")
        return Pairs(Join(self._step.as_inputs(), other._step.as_inputs(), arguments.how(how)))

    def filter(self, fn: Callable[[Any], object]) -> Pairs:
        """Keep the pairs for which a function is true.

        Args:
            fn: `fn(pair)` returns whether to keep the `(key, value)` tuple.

        Returns:
            A job with those pairs, in order.

        Raises:
            UsageError: `fn` is not a function of one argument.

        Example:
            >>> apps.wordcount(gpmr.from_items(["b a b"])).filter(lambda p: p[1] > 1).collect()
            [('b', 2)]
        """
        return Pairs(Step(graph.inputs_of(self._branches, arguments.stage("filter", fn))))

    def sample(self, fraction: float, seed: int = 0) -> Pairs:
        """Keep each pair with some probability, by the rule of `Dataset.sample`.

        Args:
            fraction: The probability, from 0 to 1.
            seed: An integer. Another one gives an independent sample.

        Returns:
            A job with those pairs, in order.

        Raises:
            UsageError: `fraction` is not a number from 0 to 1, or `seed` is not an integer.

        Example:
            >>> gpmr.from_items("abcdef").key_by(ord).sample(0.5).collect()
            [(97, 'a'), (98, 'b'), (99, 'c'), (101, 'e')]
        """
        return Pairs(Step(graph.inputs_of(super().sample(fraction, seed)._branches)))

    @overload
    def __add__(self, other: Pairs) -> Pairs: ...
    @overload
    def __add__(self, other: Dataset) -> Dataset: ...
    def __add__(self, other: Dataset) -> Dataset:
        """Put the pairs of two jobs one after the other. Each side may have its own types.

        Args:
            other: The other job. Under each key, its values come after those of this one.

        Returns:
            A job with the pairs of both, or if `other` is not `Pairs` a dataset of all the records.

        Raises:
            UsageError: `other` is not a dataset.

        Example:
            >>> names = gpmr.from_items([(1, "ann")]).map(lambda row: row)
            >>> orders = gpmr.from_items([(1, 5), (1, 12)]).map(lambda row: row)
            >>> (names + orders).reduce(gpmr.Collect()).run().to_dict()
            {1: ['ann', 5, 12]}
        """
        if not isinstance(other, Pairs):
            return super().__add__(other)
        return Pairs(Step(self._step.as_inputs() + other._step.as_inputs()))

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

        Keys are reduced in ascending order: None, numbers, NaN, dates, timedeltas, str, bytes,
        tuples, and frozen dataclasses and enums. One thread runs a reducer function for a key,
        unless it needs only summaries of the values, such as `len(set(values))`.

        Args:
            reducer: A fold such as `gpmr.Sum()`, which gives one pair for each key; a tuple or
                a dict of folds, which each see the whole value and give a tuple or a dict of
                results; or a function `reducer(key, values)` that gives pairs as a mapper does.
                `values` is in input order, has a `len`, can be indexed and iterated over more than
                once, and may be larger than memory.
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
        inputs = self._step.inputs_for(last)
        return Pairs(
            Summarising(graph.without_values(inputs) if last.only_counts() else inputs, last)
        )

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
        return Pairs(Step(self._step.as_inputs(), plan.ChunkReduction(reducer, **options)))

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
        last = plan.Reduction(None, shards=arguments.shard_count(shards))
        return Pairs(Step(self._step.as_inputs(), last))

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
            progress: True for a bar on standard error while the mappers run and while output is
                written, or a function `progress(done, total)`. The amounts are bytes for text that
                is read and otherwise records, and the total of a pipe is None.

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
        options = running.options_of(on_error, strict, checkpoint, progress)
        return self._run(engine, replace(options, shards=writing.shards_of(output, format, names)))

    def cache(self) -> Pairs:
        """Run the job at once on the default engine, and keep its pairs for later jobs.

        Returns:
            The same pairs. It raises what `run()` does.
        """
        return _Kept(graph.Read(_cached(self.run()._product.source)))

    def __repr__(self) -> str:
        return "<Pairs: call run() or explain()>"

    def _run(self, engine: Engine | None, options: RunOptions) -> Result:
        return Result(*running.run_step(self._step, engine, options))

    def _mappable(self) -> list[Branch]:
        # A `map` of a `map` is a step of its own, since reports and checkpoints number the steps.
        fuses = all(branch.stages and branch.stages[-1].verb != "map" for branch in self._branches)
        return self._branches if fuses else [Branch(self._step)]

    def _chunked(self) -> list[graph.JobNode]:
        return [self._step]

    def _as_step(self) -> Step:
        return self._step

    def _records_in(self, computed: Blocks) -> list[Any]:
        return list(zip(*export.whole(computed), strict=True))


class _Kept(Pairs):
    """Pairs that have been computed, and so are read as an input is, with no step of their own."""

    def __init__(self, node: graph.Read) -> None:
        super().__init__(Step([(node, graph.UNCHANGED)]))

    def _mappable(self) -> list[Branch]:
        return self._branches

    def _chunked(self) -> list[graph.JobNode]:
        return Dataset._chunked(self)


class Result(Exporting, _Kept):  # type: ignore[misc]  # its `to_arrow` has nothing to run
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
        super().__init__(graph.Computed(product))

    def __len__(self) -> int:
        return len(self._product)

    def __repr__(self) -> str:
        return f"<Result: {len(self):,} pairs from {self.report.records:,} records>"

    def _repr_html_(self) -> str:
        from gpmr.results import preview

        return preview.table(self._computed, len(self))

    def _run(self, engine: Engine | None, options: RunOptions) -> Result:
        if options.shards:
            atomic_output.check_folder(options.shards.folder)
            options.shards.write(self._computed, options.watch)
        return self

    def _computed_by(self, engine: Engine | None, options: RunOptions) -> Blocks:
        return self._computed
