"""Turns a job's mappers, combiners and reducers into steps.

mrjob promises no particular cut of the input into tasks. So each is run by the cut that is fastest
where that cannot show, and otherwise by the one that an author is most likely to have had in mind:

    a mapper that carries nothing    record by record, fused with what is before it
    one that carries only sums       the same, if they are then summed
    any other, and a command         by partitions, each from one file
    a reducer that only sums         as the fold `Sum`, and then a map of the totals
    one that carries nothing         key by key
    any other, and a command         as one task, which gets all keys in mrjob's order

A combiner sees each value exactly once, as under mrjob's own runners. One that only sums is run as
such a reducer is, and any other on each chunk's pairs.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from mrjob import protocol as protocols

from gpmr.api import graph
from gpmr.api.graph import Branch, Read, Step
from gpmr.api.steps.partitions import Applying, UnlessEmpty
from gpmr.compiler.analysis.carried_state import Carried
from gpmr.io.fs import paths, remote
from gpmr.io.memory.items import ItemSource
from gpmr.io.memory.limited import LimitedSource
from gpmr.model import plan
from gpmr.model.block_steps import Apply
from gpmr.model.folds import Sum
from gpmr.model.plan import InPython, Reduction
from gpmr.model.sources import STDIN, Source
from gpmr.model.stages import KEYLESS, VALUES, Stage
from gpmr.mrjob import analysis, commands, edges, lines, tasks
from gpmr.mrjob.analysis import AnalysedTask
from gpmr.mrjob.commands import Command
from gpmr.mrjob.edges import Edge, LineEdge, Reader, TypedEdge, Writer
from gpmr.mrjob.environment import TaskEnvironment
from gpmr.mrjob.loading import LoadedJob
from gpmr.mrjob.methods import Function

_JSON_PROTOCOLS = (
    *(protocols.StandardJSONProtocol, protocols.SimpleJSONProtocol),
    *(protocols.RapidJSONProtocol, protocols.UltraJSONProtocol),
)
_EXACT_PROTOCOLS = protocols.PickleProtocol, protocols.ReprProtocol
_SHELL = "/bin/sh", "-ec"


class JobInput(NamedTuple):
    """A job's input files, and how to read them."""

    names: list[str]
    encoding: str | None = None
    limit: int | None = None
    """How many of the first lines to take, or for `mapper_raw` of the first files."""


class _Substep(NamedTuple):
    """A step's mapper, combiner or reducer: a command, or else a task that may have a filter."""

    role: str
    environment: TaskEnvironment
    command: Command | None = None
    task: AnalysedTask | None = None
    read: Any = None
    write: Any = None
    is_raw: bool = False

    @property
    def sums(self) -> bool:
        """Whether a fold can add up its values."""
        task = self.task
        is_free = task and not self.command and task.carried is Carried.NOTHING
        return bool(is_free and task and task.sums_values)


def step_of(loaded: LoadedJob, given: JobInput, *, as_lines: bool) -> Step:
    """Return a job's last step. `as_lines` makes its values the lines of the job's output."""
    substeps = _without_plain_combiners(list(_substeps(loaded)))
    links = [_edge(before, after) for before, after in pairwise(substeps)]
    writers: list[Writer] = [
        edges.TermWriter(edge) if after.sums and isinstance(edge, TypedEdge) else edge
        for edge, after in zip(links, substeps[1:], strict=True)
    ]
    writers.append(edges.LineOutput(substeps[-1].write) if as_lines else edges.PairOutput())
    planner = _Planner(loaded.sorts_values)
    for substep, edge, writer in zip(substeps, [None, *links], writers, strict=True):
        if edge is None:
            planner.start(substep, given, writer)
        elif substep.role == "mapper":
            planner.map(substep, edge, planner.records(edge), writer)
        else:
            planner.reduce(substep, edge, writer)
    node, own = planner.pairs
    return node if isinstance(node, Step) and not own else Step([planner.pairs.as_input()])


def _substeps(loaded: LoadedJob) -> Iterator[_Substep]:
    for number, step in enumerate(loaded.steps):
        described = step.description(number)
        for role in filter(described.__contains__, ("mapper", "combiner", "reducer")):
            environment, found = loaded.environment(number, role), described[role]
            if found["type"] == "command":
                argv = tuple(shlex.split(found["command"]))
                yield _Substep(role, environment, Command(f"{role}_cmd", argv, environment))
                continue
            command = None
            if text := found.get("pre_filter"):
                command = Command(f"{role}_pre_filter", (*_SHELL, text), environment)
            read, write = loaded.launcher.pick_protocols(number, role)
            task, is_raw = analysis.analyse(loaded, number, role), bool(step["mapper_raw"])
            yield _Substep(
                role, environment, command, task, read, write, is_raw and role == "mapper"
            )


def _without_plain_combiners(substeps: list[_Substep]) -> list[_Substep]:
    """Leave out each combiner that only sums for a reducer that does too."""
    return [
        one
        for one, after in zip(substeps, [*substeps[1:], None], strict=True)
        if not (one.role == "combiner" and one.sums and one.task and one.task.is_plain_sum)
        or not (after and after.role == "reducer" and after.sums)
    ]


def _protocol_of(method: Any) -> Any:
    return getattr(method, "__self__", None)


def _edge(before: _Substep, after: _Substep) -> Edge:
    protocol = _protocol_of(before.write)
    if not after.command and type(protocol) is type(_protocol_of(after.read)):
        if type(protocol) in _JSON_PROTOCOLS:
            return edges.JsonEdge(protocol)
        if type(protocol) in _EXACT_PROTOCOLS:
            return TypedEdge(protocol)
    return LineEdge(before.write, _uncached(after.read))


def _uncached(read: Any) -> Any:
    """Return a protocol's `read`, in a form that changes nothing."""
    if getattr(read, "__func__", None) is protocols.StandardJSONProtocol.read:
        return partial(edges.read_uncached, read.__self__)
    return read


def _has_no_keys(edge: Edge) -> bool:
    """Return whether an edge's protocol reads None for every key, whatever its lines start with."""
    class_ = type(_protocol_of(edge.read)) if isinstance(edge, LineEdge) else object
    return class_.__module__ == protocols.__name__ and class_.__name__.endswith("ValueProtocol")


def _absolute(name: str) -> str:
    return (
        name if name == STDIN or remote.is_url(name) else os.path.abspath(os.path.expanduser(name))
    )


class _Planner:
    """Adds one substep after another to a job."""

    def __init__(self, sorts_values: bool) -> None:
        self.pairs: Branch
        """The stored pairs that the substeps so far give."""
        self._sorts_values = sorts_values
        self._sums_of_nothing: Function | None = None
        """The last mapper as a function of a partition, if its sums are left to the next fold."""

    def start(self, mapper: _Substep, given: JobInput, writer: Writer) -> None:
        """Add the first mapper, which reads the input."""
        task, names = mapper.task, given.names
        has_files = task is None or bool(mapper.command) or task.reads_environment
        if has_files or mapper.environment.files or mapper.is_raw:
            names = list(map(_absolute, names))
        if task and mapper.is_raw:
            self._map_files(mapper, task, paths.expand(names)[: given.limit], writer)
            return
        is_text = type(_protocol_of(mapper.read)) is protocols.TextValueProtocol
        is_text &= not mapper.command
        class_ = lines.ForgivingLocated if has_files else lines.ForgivingText
        source: Source = class_(
            names, given.encoding, lines.AS_LATIN_1 if is_text else lines.AS_ESCAPES
        )
        records = Branch(Read(LimitedSource(source, given.limit) if given.limit else source))
        reader: Reader = (
            edges.TextInput() if is_text else edges.EncodedInput(_uncached(mapper.read))
        )
        if has_files:
            records = records.then(Stage("map", plan.named("", tasks.with_file)))
        if mapper.command:
            records = records.then(Stage("map", plan.named("", tasks.as_bytes)))
            reader = LineEdge(mapper.write, _uncached(mapper.read))
        self.map(mapper, reader, records, writer, has_files=has_files)

    def records(self, edge: Edge) -> Branch:
        """Return the records that an edge's stored pairs hold."""
        return self.pairs.then(VALUES) if isinstance(edge, LineEdge) else self.pairs

    def map(
        self,
        mapper: _Substep,
        reader: Reader,
        records: Branch,
        writer: Writer,
        *,
        has_files: bool = False,
    ) -> None:
        """Add a mapper. If it `has_files`, each record is the value of a pair with its file."""
        task, command, environment = mapper.task, mapper.command, mapper.environment
        self._sums_of_nothing = None
        if task is None:
            piped = InPython(_title(command), commands.piped, command, _line_to_pair(writer))
            self.pairs = self._by_partitions(records if has_files else records.then(KEYLESS), piped)
            return
        if command:
            filtered = InPython(_title(command), commands.filtered, command)
            records = self._by_partitions(records if has_files else records.then(KEYLESS), filtered)
            has_files = True
        whole: Function = partial(tasks.map_partition, task.by_partition, reader, writer)
        if has_files and _needs_environment(mapper):
            whole = partial(tasks.partition_in_file, environment, whole)
        whole = _named(mapper, whole, is_entered=has_files)
        sums_are_added = task.carried is Carried.SUMS and isinstance(writer, edges.TermWriter)
        if not (task.by_record and (task.carried is Carried.NOTHING or sums_are_added)):
            keyed = records if has_files else records.then(KEYLESS)
            self.pairs = self._by_partitions(keyed, whole, even_if_empty=task.has_ends)
            return
        alone = partial(
            tasks.sum_record if sums_are_added else tasks.map_record, task.by_record, reader, writer
        )
        if has_files and _needs_environment(mapper):
            alone = partial(tasks.record_in_file, environment, alone)
        elif has_files:
            records = records.then(VALUES)
        self.pairs = records.then(Stage("map", _named(mapper, alone, is_entered=has_files)))
        self._sums_of_nothing = whole if sums_are_added else None

    def reduce(self, substep: _Substep, edge: Edge, writer: Writer) -> None:
        """Add a combiner or a reducer."""
        task = substep.task
        by_key = task.by_record if task and task.carried is Carried.NOTHING else None
        if by_key is None or substep.command or _has_no_keys(edge):
            self._reduce_as_one(substep, edge, writer)
        elif substep.sums and isinstance(edge, TypedEdge):
            totals = Step([self.pairs.as_input()], Reduction(Sum()))
            if self._sums_of_nothing:
                zeros = Step(_on_nothing(self._sums_of_nothing), Reduction(Sum()))
                totals = UnlessEmpty(totals, zeros, counts_records=False)
            function = _named(substep, partial(tasks.reduce_total, by_key, edge, writer))
            self.pairs = Branch(totals, (Stage("map", function),))
        else:
            function = _named(substep, partial(tasks.reduce_key, by_key, edge, writer))
            inputs = [(self._sorted_pairs(edge) if self._sorts_values else self.pairs).as_input()]
            if substep.role == "combiner":
                self.pairs = Branch(Applying(inputs, Apply(function, by_key=True)))
            else:
                self.pairs = Branch(Step(inputs, Reduction(function)))
        self._sums_of_nothing = None

    def _map_files(
        self, mapper: _Substep, task: AnalysedTask, files: list[str], writer: Writer
    ) -> None:
        function = partial(tasks.map_file, task.by_partition, writer)
        on_file = InPython(task.name, commands.on_local_file, mapper.environment, function)
        self.pairs = Branch(Step([(Read(ItemSource(files)), plan.RecordMapper(on_file, rows=1))]))

    def _reduce_as_one(self, substep: _Substep, edge: Edge, writer: Writer) -> None:
        """Add a combiner or a reducer that takes sorted records, and not one key's."""
        task, command = substep.task, substep.command
        function: Function
        if task is None:
            function = InPython(_title(command), commands.piped, command, _line_to_pair(writer))
        else:
            function = _named(
                substep, partial(tasks.reduce_partition, task.by_partition, edge, writer)
            )
            if command:
                function = InPython(task.name, commands.after_filter, command, function)
        if substep.role == "combiner":
            place = partial(tasks.place_of, edge, self._sorts_values)
            name = InPython if command else plan.named
            function = name(plan.name_of(function), tasks.on_sorted, place, function)
            self.pairs = self._by_partitions(self.records(edge).then(KEYLESS), function)
            return
        step = Step([self._sorted_records(edge).then(KEYLESS).as_input()], Reduction(function))
        self.pairs = Branch(UnlessEmpty(step, Step(_on_nothing(function))))

    def _sorted_records(self, edge: Edge) -> Branch:
        place = Stage("key_by", plan.named("", tasks.place_of, edge, self._sorts_values))
        return Branch(Step([self.records(edge).then(place).as_input()], graph.SORT), (VALUES,))

    def _sorted_pairs(self, edge: Edge) -> Branch:
        records = self._sorted_records(edge)
        is_keyed = isinstance(edge, TypedEdge)
        return records if is_keyed else records.then(Stage("map", plan.named("", edges.keyed)))

    def _by_partitions(
        self, pairs: Branch, function: Function, *, even_if_empty: bool = True
    ) -> Branch:
        """Return what a function gives for runs of some pairs, or else for an empty run."""
        if pairs.stages and isinstance(pairs.node, Step) and even_if_empty:
            pairs = Branch(Step([pairs.as_input()]))  # so that its records can be counted
        step: Step = Applying([pairs.as_input()], Apply(function))
        return Branch(UnlessEmpty(step, Step(_on_nothing(function))) if even_if_empty else step)


def _title(command: Command | None) -> str:
    assert command is not None
    return command.role


def _line_to_pair(writer: Writer) -> Function:
    """Return the function that turns a command's line into what a writer would give for it."""
    return edges.keyed if isinstance(writer, LineEdge) else edges.as_output


def _needs_environment(substep: _Substep) -> bool:
    environment = substep.environment
    is_read = bool(substep.task and substep.task.reads_environment)
    return is_read or bool(environment.files) or environment.is_set_by_job


def _named(substep: _Substep, function: Any, *, is_entered: bool = False) -> Function:
    """Return a function of tasks.py under its task's name, and in its environment."""
    assert substep.task is not None
    if _needs_environment(substep) and not is_entered:
        function = partial(tasks.in_environment, substep.environment, function)
    return plan.named(substep.task.name, function.func, *function.args)


def _on_nothing(function: Function) -> list[graph.Input]:
    """Return the input that gives what a function of a partition does for no records."""
    mapper = InPython(plan.name_of(function), tasks.on_nothing, function)
    return [(Read(ItemSource([None])), plan.RecordMapper(mapper))]
