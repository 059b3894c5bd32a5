"""The functions that a job's steps run. Each calls the user's methods as mrjob's tasks would.

They are in the subset, so the methods are inlined into them like any helper.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from gpmr.model.plan import name_of
from gpmr.mrjob import compiled  # noqa: F401  # any worker that is sent a task may compile it
from gpmr.mrjob.edges import Edge, Pair, Reader, TypedEdge, Writer, bytes_of
from gpmr.mrjob.environment import TaskEnvironment
from gpmr.mrjob.intrinsics import job_for_partition, job_for_record, pairs_from, values_in, within
from gpmr.mrjob.methods import Function, TaskMethods

Pairs = Iterator[Pair]


def map_record(task: TaskMethods, reader: Reader, writer: Writer, record: Any) -> Pairs:
    """Run a mapper on one record. Its `_init` has run, and it has no `_final`."""
    key, value = reader.pair(record)
    yield from writer.written(pairs_from(task.main, job_for_record(task), key, value))


def sum_record(task: TaskMethods, reader: Reader, writer: Writer, record: Any) -> Pairs:
    """Run a mapper that keeps sums on one record, and then the `_final` that yields them."""
    job = job_for_record(task)
    key, value = reader.pair(record)
    yield from writer.written(pairs_from(task.main, job, key, value))
    yield from writer.written(pairs_from(task.final, job))


def map_partition(
    task: TaskMethods, reader: Reader, writer: Writer, file: Any, records: Iterable[Any]
) -> Pairs:
    """Run a mapper on some records, between its `_init` and its `_final`."""
    job = job_for_partition(task)
    yield from writer.written(pairs_from(task.init, job))
    for record in records:
        key, value = reader.pair(record)
        yield from writer.written(pairs_from(task.main, job, key, value))
    yield from writer.written(pairs_from(task.final, job))


def map_file(task: TaskMethods, writer: Writer, path: str, uri: str) -> Pairs:
    """Run a `mapper_raw` on one file, between its `_init` and its `_final`."""
    job = job_for_partition(task)
    yield from writer.written(pairs_from(task.init, job))
    yield from writer.written(pairs_from(task.main, job, path, uri))
    yield from writer.written(pairs_from(task.final, job))


def reduce_key(
    task: TaskMethods, edge: Edge, writer: Writer, key: Any, values: Sequence[Any]
) -> Pairs:
    """Run a reducer or a combiner on one key. Its `_init` has run, and it has no `_final`."""
    job = job_for_record(task)
    yield from writer.written(
        pairs_from(task.main, job, edge.key(key, values), edge.values(values))
    )


def reduce_summary(task: TaskMethods, edge: TypedEdge, writer: Writer, pair: Pair) -> Pairs:
    """Run a reducer that only summarises its values, given a key and that summary."""
    job = job_for_record(task)
    key, summary = edge.pair(pair)
    yield from writer.written(pairs_from(task.main, job, key, iter((summary,))))


def reduce_results(
    task: TaskMethods, edge: TypedEdge, writer: Writer, key: Any, results: tuple[Any, ...]
) -> Pairs:
    """Run what is left of a reducer once a summary has been split off, given its result."""
    job = job_for_record(task)
    yield from writer.written(pairs_from(task.main, job, edge.key(key, ()), results))


def with_read_result(edge: TypedEdge, function: Function, key: Any, results: Any) -> Pairs:
    """Call a bound `reduce_results` with a result of stored values, as the edge reads them."""
    yield from function(key, (edge.value(results[0]),))


def item_of_read(edge: TypedEdge, item_of: Function, value: Any) -> Any:
    """Return a summary's item for a stored value."""
    return item_of(edge.value(value))


def by_extreme(name: str, function: Function) -> Function:
    """Return the reducer that gives a bound `reduce_summary` each key's "min" or "max".

    It has the form that is rewritten as a fold if the values are plain numbers.
    """

    def by_least(key: Any, values: Sequence[Any]) -> Any:
        return function((key, min(values)))

    def by_greatest(key: Any, values: Sequence[Any]) -> Any:
        return function((key, max(values)))

    reducer = by_least if name == "min" else by_greatest
    reducer.__name__ = name_of(function)
    return reducer


def reduce_partition(
    task: TaskMethods, reader: Reader, writer: Writer, _: Any, records: Iterable[Any]
) -> Pairs:
    """Run a reducer or a combiner on sorted records, between its `_init` and its `_final`."""
    job = job_for_partition(task)
    yield from writer.written(pairs_from(task.init, job))
    for key, pairs in groupby((reader.pair(record) for record in records), itemgetter(0)):
        yield from writer.written(pairs_from(task.main, job, key, values_in(pairs)))
    yield from writer.written(pairs_from(task.final, job))


def place_of(edge: Edge, sorts_values: bool, record: Any) -> bytes:
    """Return what mrjob sorts a record by."""
    line = edge.line(record)
    return line if sorts_values else line.partition(b"\t")[0]


def on_sorted(place: Function, function: Function, key: Any, records: Iterable[Any]) -> Pairs:
    """Run a function of a partition on its records in the order of their places."""
    yield from function(key, sorted(records, key=place))


def on_nothing(function: Function, _: None) -> Pairs:
    """Run a function of a partition on no records."""
    yield from function(None, iter(()))


def in_environment(environment: TaskEnvironment, function: Function, *arguments: Any) -> Pairs:
    """Run a generator function in the environment of a task that has no input file."""
    yield from within(environment, None, function, *arguments)


def record_in_file(environment: TaskEnvironment, function: Function, pair: Pair) -> Pairs:
    """Run a function of a record in a task's environment, given the pair `(file, record)`."""
    yield from within(environment, pair[0], function, pair[1])


def partition_in_file(
    environment: TaskEnvironment, function: Function, file: str, records: Iterable[Any]
) -> Pairs:
    """Run a function of a partition in a task's environment. Its key is its input file."""
    yield from within(environment, file, function, file, records)


def as_bytes(pair: Pair) -> Pair:
    """Return a pair of `with_file` with the line's bytes, as a command takes them."""
    return pair[0], bytes_of(pair[1])


def with_file(row: Any) -> Pair:
    """Return a located line's text, under its file as Hadoop names it."""
    return row.file if "://" in row.file else "file://" + row.file, row.text
