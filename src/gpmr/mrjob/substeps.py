"""Lists a job's mappers, combiners and reducers in order, each with the edges on its two sides."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

from mrjob import protocol as protocols

from gpmr.compiler.analysis.carried_state import Carried
from gpmr.mrjob import analysis, edges
from gpmr.mrjob.analysis import AnalysedTask
from gpmr.mrjob.commands import Command
from gpmr.mrjob.edges import Edge, JsonEdge, LineEdge, TypedEdge, Writer
from gpmr.mrjob.environment import TaskEnvironment
from gpmr.mrjob.loading import LoadedJob

_JSON_PROTOCOLS = (
    *(protocols.StandardJSONProtocol, protocols.SimpleJSONProtocol),
    *(protocols.RapidJSONProtocol, protocols.UltraJSONProtocol),
)
_EXACT_PROTOCOLS = protocols.PickleProtocol, protocols.ReprProtocol
_UNCOMPILED = (
    *(protocols.RapidJSONProtocol, protocols.RapidJSONValueProtocol, protocols.UltraJSONProtocol),
    *(protocols.UltraJSONValueProtocol, protocols.PickleProtocol, protocols.PickleValueProtocol),
)
_SHELL = "/bin/sh", "-ec"  # as mrjob runs a pre-filter


@dataclass
class Substep:
    """A step's "mapper", "combiner" or "reducer": a command, or a task that may have a filter."""

    role: str
    environment: TaskEnvironment
    command: Command | None
    task: AnalysedTask | None = None
    read: Any = None
    """Its protocol's function from a line to a pair, in a form that changes nothing."""
    write: Any = None
    reading_protocol: Any = None
    edge: Edge | None = None
    """The edge before it, unless it reads the job's input."""
    writer: Writer = edges.PAIR_OUTPUT

    @property
    def needs_environment(self) -> bool:
        """Whether its task may notice if it runs with the caller's own variables and folder."""
        is_read = bool(self.task and self.task.reads_environment)
        return is_read or bool(self.environment.folder) or self.environment.is_set_by_job

    @property
    def is_by_key(self) -> bool:
        """Whether it is a combiner or a reducer that can take each key on its own."""
        class_ = type(self.reading_protocol)
        has_no_keys = class_.__module__ == protocols.__name__ and "Value" in class_.__name__
        is_free = self.task is not None and self.task.carried is Carried.NOTHING
        return is_free and not (self.command or has_no_keys)

    @property
    def summary(self) -> str | None:
        """The built-in whose result can stand in for all of a key's values, if any can."""
        if not (self.task and isinstance(self.edge, TypedEdge)):
            return None
        is_direct = self.role == "reducer" and self.is_by_key and not self.needs_environment
        return self.task.summary if is_direct or self.task.summary == "sum" else None


def substeps_of(loaded: LoadedJob, *, as_lines: bool) -> list[Substep]:
    """Return a job's substeps. With `as_lines`, the last gives the lines of the job's output."""
    found = _linked(list(_listed(loaded)))
    needless = [
        one
        for one, after in pairwise(found)
        if one.role == "combiner" and one.is_by_key and one.task and one.task.is_plain_summary
        if after.role == "reducer" and one.task.summary == after.summary
    ]
    found = _linked([one for one in found if not any(one is other for other in needless)])
    if as_lines:
        lines, class_ = edges.LineOutput(found[-1].write), type(_protocol_of(found[-1].write))
        found[-1].writer = edges.DeferredOutput(lines) if class_ in _UNCOMPILED else lines
    return found


def _listed(loaded: LoadedJob) -> Iterator[Substep]:
    for number, step in enumerate(loaded.steps):
        described = step.description(number)
        for role in filter(described.__contains__, ("mapper", "combiner", "reducer")):
            environment, found = loaded.environment(number, role), described[role]
            if found["type"] == "command":
                argv = tuple(shlex.split(found["command"]))
                yield Substep(role, environment, Command(f"{role}_cmd", argv, environment))
                continue
            text = found.get("pre_filter")
            command = Command(f"{role}_pre_filter", (*_SHELL, text), environment) if text else None
            task = analysis.analyse(loaded, number, role)
            read, write = loaded.launcher.pick_protocols(number, role)
            protocol = _protocol_of(read)
            if getattr(read, "__func__", None) is protocols.StandardJSONProtocol.read:
                read = partial(edges.read_uncached, protocol)
            yield Substep(role, environment, command, task, read, write, protocol)


def _linked(substeps: list[Substep]) -> list[Substep]:
    for before, after in pairwise(substeps):
        after.edge = before.writer = edge = _edge(before, after)
        if isinstance(edge, TypedEdge) and after.summary == "sum":
            before.writer = edges.TermWriter(edge)
        elif isinstance(edge, JsonEdge) and after.summary in ("min", "max"):
            before.writer = edges.OrderedWriter(edge)
    return substeps


def _protocol_of(method: Any) -> Any:
    return getattr(method, "__self__", None)


def _edge(before: Substep, after: Substep) -> Edge:
    protocol = _protocol_of(before.write)
    if not after.command and type(protocol) is type(after.reading_protocol):
        if type(protocol) in _JSON_PROTOCOLS:
            return JsonEdge(protocol)
        if type(protocol) in _EXACT_PROTOCOLS:
            return TypedEdge(protocol)
    return LineEdge(before.write, after.read)
