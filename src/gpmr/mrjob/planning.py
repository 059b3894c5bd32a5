"""Turns a job's mappers, combiners and reducers into steps.

mrjob promises no particular cut of the input into tasks. So each is run by the cut that is fastest
where that cannot show, and otherwise by the one that an author is most likely to have had in mind:

    a mapper that carries nothing    record by record, fused with what is before it
    one that carries only sums       the same, if they are then summed
    any other, and a command         by partitions, each from one file
    a reducer that carries nothing   key by key
    any other, and a command         as one task, which gets all keys in mrjob's order

A reducer that only sums its values is given the total from a fold. A combiner sees each value
exactly once, as under mrjob's own runners: one that sums is run as such a reducer is, and any other
on each chunk's pairs.
"""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial
from itertools import starmap
from typing import Any, NamedTuple

from mrjob.protocol import TextValueProtocol

from gpmr.api import graph
from gpmr.api.graph import Branch, Read, Step
from gpmr.api.steps.partitions import Applying, UnlessEmpty, Unskipping
from gpmr.api.steps.summaries import Summarising
from gpmr.compiler.analysis.carried_state import Carried
from gpmr.compiler.analysis.summaries import SplitReducer
from gpmr.io.fs import paths, remote
from gpmr.io.memory.items import ItemSource
from gpmr.io.memory.limited import LimitedSource
from gpmr.model import plan
from gpmr.model.block_steps import Apply
from gpmr.model.errors import UsageError
from gpmr.model.folds import Sum
from gpmr.model.plan import InPython, Reduction
from gpmr.model.sources import STDIN, Source
from gpmr.model.stages import KEYLESS, VALUES, Stage
from gpmr.mrjob import commands, edges, lines, summaries, tasks
from gpmr.mrjob.edges import Edge, LineEdge, Reader, TypedEdge
from gpmr.mrjob.loading import LoadedJob
from gpmr.mrjob.methods import Function
from gpmr.mrjob.substeps import Substep, substeps_of


class JobInput(NamedTuple):
    """A job's input files, and how to read them."""

    names: list[str]
    encoding: str | None = None
    limit: int | None = None
    """How many of the first lines to take, or for `mapper_raw` of the first files."""


class _Output(NamedTuple):
    """The stored pairs that a substep gives."""

    pairs: Branch
    whole: Function | None = None
    """For a mapper whose sums are left to the next fold, the same as a function of a partition."""


def step_of(loaded: LoadedJob, given: JobInput, *, as_lines: bool) -> Step:
    """Return a job's last step. `as_lines` makes its values the lines of the job's output."""
    first, *rest = substeps = substeps_of(loaded, as_lines=as_lines)
    output = _first_mapper(first, given)
    for substep in rest:
        assert substep.edge is not None
        if substep.role == "mapper":
            records = _records(output.pairs, substep.edge)
            output = _mapper(substep, substep.edge, records, has_files=False)
        else:
            output = _Output(_reducer(substep, substep.edge, output, loaded.sorts_values))
    node, stages = output.pairs
    last = node if isinstance(node, Step) and not stages else Step([output.pairs.as_input()])
    if isinstance(writer := substeps[-1].writer, edges.DeferredOutput):
        return Step([(last, plan.RecordMapper(InPython("the output protocol", writer.lines_of)))])
    return last


def _first_mapper(mapper: Substep, given: JobInput) -> _Output:
    task, names = mapper.task, given.names
    has_files = task is None or bool(mapper.command) or task.reads_environment
    if has_files or mapper.environment.folder or (task and task.is_raw):
        names = list(map(_absolute, names))
    if task and task.is_raw:
        function = partial(tasks.map_file, task.by_partition, mapper.writer)
        on_file = InPython(task.name, commands.on_local_file, mapper.environment, function)
        if any(map(paths.is_pipe, paths.expand(names))):
            raise UsageError(f"{task.name} takes files, and not standard input or a pipe")
        files = Read(ItemSource(starmap(commands.RawFile, paths.stamps(names)[: given.limit])))
        return _Output(Branch(Step([(files, plan.RecordMapper(on_file, rows=1))])))
    is_text = type(mapper.reading_protocol) is TextValueProtocol and not mapper.command
    class_ = lines.ForgivingLocated if has_files else lines.ForgivingText
    source: Source = class_(
        names, given.encoding, lines.AS_LATIN_1 if is_text else lines.AS_ESCAPES
    )
    records = Branch(Read(LimitedSource(source, given.limit) if given.limit else source))
    reader: Reader = edges.TextReader() if is_text else edges.EncodedReader(mapper.read)
    if has_files:
        records = records.then(_unnamed(tasks.with_file))
    if mapper.command:
        records = records.then(_unnamed(tasks.as_bytes))
        reader = LineEdge(mapper.write, mapper.read)
    return _mapper(mapper, reader, records, has_files=has_files)


def _mapper(mapper: Substep, reader: Reader, records: Branch, *, has_files: bool) -> _Output:
    """Add a mapper. If it `has_files`, each record is the value of a pair with its file."""
    task, writer = mapper.task, mapper.writer
    keyed = records if has_files else records.then(KEYLESS)
    if command := mapper.command:
        texts = _by_partitions(keyed, InPython(command.role, commands.piped, command))
        if task is None:
            return _Output(_lines_in(texts, mapper))
        records = keyed = Branch(Step([texts.then(_unnamed(commands.lines_in)).as_input()]))
        has_files = True
    assert task is not None
    in_file = has_files and mapper.needs_environment
    whole = partial(tasks.map_partition, task.by_partition, reader, writer)
    named = _named(mapper, whole, tasks.partition_in_file if in_file else tasks.in_environment)
    sums_are_added = task.carried is Carried.SUMS and isinstance(writer, edges.TermWriter)
    if not (task.carried is Carried.NOTHING or sums_are_added):
        return _Output(_by_partitions(keyed, named, even_if_empty=task.has_ends))
    assert task.by_record is not None
    each = tasks.sum_record if sums_are_added else tasks.map_record
    alone = partial(each, task.by_record, reader, writer)
    stage = Stage(
        "map", _named(mapper, alone, tasks.record_in_file if in_file else tasks.in_environment)
    )
    records = records.then(VALUES) if has_files and not in_file else records
    return _Output(records.then(stage), named if sums_are_added else None)


def _reducer(substep: Substep, edge: Edge, before: _Output, sorts_values: bool) -> Branch:
    """Add a combiner or a reducer."""
    pairs, summary = before.pairs, substep.summary
    if summary == "sum":
        totals = Step([pairs.as_input()], Reduction(Sum()))
        if before.whole:
            zeros = Step(_on_nothing(before.whole), Reduction(Sum()))
            totals = UnlessEmpty(totals, zeros, counts_records=False)
        pairs = Branch(totals)
    if not substep.is_by_key:
        return _reducer_as_one(substep, edge, _records(pairs, edge), sorts_values)
    assert substep.task is not None
    body: Function = tasks.reduce_summary if summary else tasks.reduce_key
    function = _named(substep, partial(body, substep.task.by_record, edge, substep.writer))
    if summary == "sum":
        return pairs.then(Stage("map", function))
    if sorts_values:
        pairs = _sorted(_records(pairs, edge), edge, sorts_values)
        pairs = pairs.then(_unnamed(edges.keyed)) if isinstance(edge, LineEdge) else pairs
    if substep.role == "combiner":
        return Branch(Applying([pairs.as_input()], Apply(function, by_key=True)))
    if summary:
        return Branch(
            Summarising([pairs.as_input()], Reduction(tasks.by_extreme(summary, function)))
        )
    return Branch(Summarising([pairs.as_input()], Reduction(function), _split(substep, edge)))


def _split(reducer: Substep, edge: Edge) -> SplitReducer | None:
    """Return a reducer's summary and the rest of it as functions of stored pairs, or None."""
    task = reducer.task and reducer.task.by_record
    if not (task and isinstance(edge, TypedEdge) and (found := summaries.split_of(task.main))):
        return None
    ((summary,), main), selects = found
    rest = _named(
        reducer, partial(tasks.reduce_results, replace(task, main=main), edge, reducer.writer)
    )
    if selects:  # among the stored values, since a fold takes tuples and no lists
        return SplitReducer([summary], partial(tasks.with_read_result, edge, rest))
    item_of = partial(tasks.item_of_read, edge, summary.item_of)
    return SplitReducer([summary._replace(item_of=item_of)], rest)


def _reducer_as_one(substep: Substep, edge: Edge, records: Branch, sorts_values: bool) -> Branch:
    """Add a combiner or a reducer that takes sorted records, and not one key's."""
    task, command = substep.task, substep.command
    function: Function = InPython(command.role if command else "", commands.piped, command)
    if task:
        whole = partial(tasks.reduce_partition, task.by_partition, edge, substep.writer)
        function = _named(substep, whole)
        if command:
            function = InPython(task.name, commands.after_filter, command, function)
    if substep.role == "combiner":
        place, name = partial(tasks.place_of, edge, sorts_values), plan.name_of(function)
        function = (InPython if command else plan.named)(name, tasks.on_sorted, place, function)
        pairs = _by_partitions(records.then(KEYLESS), function)
    else:
        in_order = _sorted(records, edge, sorts_values).then(KEYLESS)
        step = Unskipping([in_order.as_input()], Reduction(function))
        pairs = Branch(UnlessEmpty(step, Step(_on_nothing(function))))
    return pairs if task else _lines_in(pairs, substep)


def _records(pairs: Branch, edge: Edge) -> Branch:
    """Return the records that an edge's stored pairs hold."""
    return pairs.then(VALUES) if isinstance(edge, LineEdge) else pairs


def _sorted(records: Branch, edge: Edge, sorts_values: bool) -> Branch:
    """Return some records in the order of mrjob's lines."""
    place = Stage("key_by", plan.named("", tasks.place_of, edge, sorts_values))
    return Branch(Step([records.then(place).as_input()], graph.SORT), (VALUES,))


def _by_partitions(pairs: Branch, function: Function, *, even_if_empty: bool = True) -> Branch:
    """Return what a function gives for runs of some pairs, or else for one that is empty."""
    if even_if_empty and pairs.stages and isinstance(pairs.node, Step):
        pairs = Branch(Step([pairs.as_input()]))  # so that the next step counts these
    step = Applying([pairs.as_input()], Apply(function))
    return Branch(UnlessEmpty(step, Step(_on_nothing(function))) if even_if_empty else step)


def _on_nothing(function: Function) -> list[graph.Input]:
    """Return the input that gives what a function of a partition does for no records."""
    mapper = InPython(plan.name_of(function), tasks.on_nothing, function)
    return [(Read(ItemSource([None])), plan.RecordMapper(mapper))]


def _lines_in(texts: Branch, command: Substep) -> Branch:
    """Return the pairs that a command's writer would give for the lines in its output."""
    as_pair = edges.keyed if isinstance(command.writer, LineEdge) else edges.as_output
    lines = texts.then(_unnamed(commands.lines_in)).then(VALUES).then(_unnamed(as_pair))
    return Branch(Step([lines.as_input()]))


def _named(
    substep: Substep, function: partial[Any], enter: Function = tasks.in_environment
) -> Function:
    """Return a function of tasks.py under its task's name, and if need be in its environment."""
    assert substep.task is not None
    if substep.needs_environment:
        function = partial(enter, substep.environment, function)
    return plan.named(substep.task.name, function.func, *function.args)


def _unnamed(function: Function) -> Stage:
    return Stage("map", plan.named("", function))


def _absolute(name: str) -> str:
    is_local = name != STDIN and not remote.is_url(name)
    return os.path.abspath(os.path.expanduser(name)) if is_local else name
