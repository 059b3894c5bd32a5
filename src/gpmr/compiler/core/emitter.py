"""Writes the body of one C++ function, and tracks what type each variable has at each point.

A Python variable is one C++ variable for each type that it takes, and a tag that says which is
live. So paths join without any copying, and the C++ compiler drops the tags that nothing reads.
Everything is declared at the top, which leaves `goto` free to go anywhere.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NoReturn

from gpmr.compiler.core.access_log import Access, AccessLog, Use
from gpmr.compiler.core.allocation_sites import AllocationSites
from gpmr.compiler.core.cpp_writer import CppWriter
from gpmr.compiler.core.values import (
    NONE,
    SourceLocation,
    Unsupported,
    Value,
    cpp_type,
)
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop
from gpmr.model.types import Type

Env = dict[str, Type]
Case = tuple[str, Callable[[], Value]]
Raises = type[Exception] | None
"""Given only where CPython is certain to raise just that, so that an `except` can stay compiled."""

OUTPUT = "the pairs and counts"
"""The place in the access log that giving either one writes to."""

_MOST_PASSES = 8


class Unreachable(Exception):
    """A value was asked for on a path that has already left."""


class LazyValue:
    """A lazy value, which must be made `lasting` before it is stored."""

    def materialize(self, emitter: Emitter) -> Value:
        raise Unsupported(
            f"keeping {self} for later", advice="use it only once, or make a list of it"
        )


@dataclass
class Label:
    number: int
    arrivals: list[Env] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"L{self.number}"


Pull = Callable[[Label], Value]
"""Gives the next element, or jumps to the label."""
Body = Callable[[Value], object]
Clause = tuple[tuple[type, ...], Label | None]


class LazyIterable(LazyValue):
    """An iterable that exists only while compiling."""

    @property
    def can_pull(self) -> bool:
        return type(self).start is not LazyIterable.start

    def start(self, e: Emitter) -> Pull:
        raise Unsupported(f"{self} here", advice="make a list of it first")

    def each(self, e: Emitter, body: Body) -> None:
        e.drain(self.start(e), body)


class Emitter(CppWriter):
    def __init__(self, place: SourceLocation, sites: AllocationSites) -> None:
        super().__init__()
        self.place = place
        self.where: Hashable = None
        """The expression at hand and the calls that led to it, which is what names a site."""
        self.sites = sites
        self.env: Env | None = {}
        """The variables' types here, or None if this point cannot be reached."""
        self.problems: list[Unsupported] = []
        self.reasons: dict[str, int] = {}
        """Why a record may be handed back, and the number that its note then has."""
        self.inexact = False
        self.open_loops = 0
        self.handlers: list[Clause] = []
        """The enclosing `except` clauses, innermost last. Without a label, CPython must run one."""
        self.call: Callable[..., Value]
        """Calls a function value, as the next does a value's method of some name."""
        self.call_method: Callable[..., Value]
        self.count: Callable[..., None]
        """The handler for `gpmr.counter()`, which depends on where the job's pairs go."""
        self.stops_after_giving = False
        self.accesses = AccessLog()
        self._confinement = 0, ""
        """A jump to a label below this number hands the record back, for this reason."""
        self._gives = 0
        self.dropped = self.variable("u32")
        """C++ for how often a zip() has ended, and dropped an item that took effects to read."""

    # Statements

    def give(self, write: Callable[[], None]) -> None:
        """Leaves room for a pair or count, to be written once the types of all are known."""
        self.stops_after_giving |= self._gives > 0
        self._gives += 1
        self._lines.append(write)
        self.access(Use.WRITE, OUTPUT)

    def access(self, use: Use, place: Hashable) -> None:
        self.accesses.add(Access(use, place, self.open_loops))

    def attempt(
        self, type_: Type, function: str, *arguments: str, fails: str | Stop, raises: Raises = None
    ) -> Value:
        """Calls a function that returns whether it could put the answer in its last argument."""
        out = self.variable(str(cpp_type(type_)))
        self.require(f"{function}({', '.join([*arguments, out])})", fails, raises)
        return Value(type_, out)

    def require(self, condition: str, reason: str | Stop, raises: Raises = None) -> None:
        self.emit(f"if (!({condition})) {self._failure(reason, raises)};")

    def hand_back(self, reason: str, raises: Raises = None) -> NoReturn:
        self.emit(f"{self._failure(reason, raises)};")
        self.env = None
        raise Unreachable

    def catches(self, raises: Raises) -> Label | None:
        """The `except` that would take it here."""
        found = (to for kinds, to in self.handlers[::-1] if raises and issubclass(raises, kinds))
        return next(found, None)

    @contextmanager
    def handling(self, clauses: list[Clause]) -> Iterator[None]:
        outer, self.handlers = self.handlers, clauses
        try:
            yield
        finally:
            self.handlers = outer

    def _failure(self, reason: str | Stop, raises: Raises) -> str:
        if self.env is None or (handler := self.catches(raises)) is None:
            return f"return {self._code(reason)}"
        return self._goto(handler, self.env)

    def _goto(self, label: Label, env: Env) -> str:
        if reason := self.forbids(label):
            return f"return {self._code(reason)}"
        label.arrivals.append(dict(env))
        return f"goto {label.name}"

    def _code(self, reason: str | Stop) -> str:
        self.stops_after_giving |= self._gives > 0
        if isinstance(reason, Stop):
            return reason.name
        text = f"{self.place}: {reason}"
        return str(self.reasons.setdefault(text, len(Stop) + len(self.reasons)))

    # Variables

    def materialize(self, value: Value) -> Value:
        return (
            self.fresh(value.obj.materialize(self)) if isinstance(value.obj, LazyValue) else value
        )

    def fresh(self, value: Value) -> Value:
        """For a list that is new in CPython. A view will do, unless it is going to be changed."""
        thaw = self.sites.thawed.get(value.type)
        return thaw(self, value) if thaw else value

    def assign(self, name: str, value: Value) -> None:
        type_ = self.store(name, value)
        assert self.env is not None
        self.env[name] = type_

    def read(self, name: str) -> Value:
        assert self.env is not None
        return self.load(name, self.env[name])

    @contextmanager
    def scope(self, names: list[str]) -> Iterator[None]:
        for name in names:
            self.assign(name, Value(types.UNBOUND))
        yield
        self.forget(names)

    def forget(self, names: list[str]) -> None:
        for name in names:
            (self.env or {}).pop(name, None)

    # Control flow

    def label(self) -> Label:
        return Label(next(self._numbers))

    @contextmanager
    def confining(self, reason: str) -> Iterator[None]:
        """Hand the record back wherever the code translated within jumps out of it."""
        outer, self._confinement = self._confinement, (next(self._numbers), reason)
        try:
            yield
        finally:
            self._confinement = outer

    def forbids(self, label: Label) -> str | None:
        """Return the reason why a jump from here to the label is handed back, if it is."""
        first, reason = self._confinement
        return reason if label.number < first else None

    def jump(self, label: Label, condition: str = "true") -> None:
        if self.env is None or condition == "false":
            return
        goto = self._goto(label, self.env)
        if condition == "true":
            self.emit(f"{goto};")
            self.env = None
        else:
            self.emit(f"if ({condition}) {goto};")

    def land(self, label: Label) -> None:
        if label.arrivals:
            self.emit(f"{label.name}:;")
        self.env = _meet([self.env, *label.arrivals])

    def carry_on(self) -> None:
        if self.env is None:
            raise Unreachable

    def choose(self, cases: list[Case]) -> Value:
        """The value of the first case whose test holds. The last test is taken to hold."""
        cases = [case for case in cases[:-1] if case[0] != "false"] + cases[-1:]
        if len(cases) == 1 or cases[0][0] == "true":
            return cases[0][1]()
        assert self.env is not None
        entry, ends = self.env, list[tuple[int, Env, Hashable, Value]]()
        for index, (test, produce) in enumerate(cases):
            opening = "{" if index == len(cases) - 1 else f"if ({test}) {{"
            self.emit(f"}} else {opening}" if index else opening)
            self.env = dict(entry)
            with suppress(Unreachable):
                value = produce()
                self.carry_on()
                ends.append((len(self._lines), self.env, self.where, value))
        self.emit("}")
        if len(ends) == 1:  # so it may stay lazy
            self.env = ends[0][1]
            return ends[0][3]
        name, found, exits = self.name("c"), [], []
        for position, self.env, self.where, value in reversed(ends):
            rest, self._lines[position:] = self._lines[position:], []
            with suppress(Unreachable):
                found.append(self.store(name, value))
            exits.append(self.env)
            self._lines += rest
        self.env = _meet(exits[::-1])
        self.carry_on()
        return self.load(name, types.join(*found[::-1]))

    def either(self, test: str, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
        return self.choose([(test, yes), ("true", no)])

    def dispatch(self, operation: Callable[..., Value | None], *values: Value) -> Value:
        """Applies an operation on plain types to values that may be unions.

        A member that the operation refuses, such as the None in `None | int`, is handed back.
        """
        index = next((i for i, value in enumerate(values) if value.tests), None)
        if index is None:
            return operation(*values) or NONE
        union, refusals = values[index], list[Unsupported]()

        def produce(member: Value) -> Value:
            with self._absorbing(refusals):
                return self.dispatch(operation, *values[:index], member, *values[index + 1 :])
            raise Unreachable

        try:
            cases = zip(union.tests, union.parts, strict=True)
            return self.choose([(test, partial(produce, member)) for test, member in cases])
        finally:
            if len(refusals) == len(union.parts):
                chosen = max(reversed(refusals), key=lambda refusal: bool(refusal.advice))
                if any(refusal.raises is not chosen.raises for refusal in refusals):
                    chosen.raises = None
                raise chosen

    @contextmanager
    def statement(self) -> Iterator[None]:
        """What cannot be compiled is not final until every loop's types have settled."""
        with suppress(Unreachable), self._absorbing(self.problems):
            yield

    @contextmanager
    def tolerating(self) -> Iterator[None]:
        """For code that runs only after an error: what does not compile there is handed back."""
        count = len(self.problems)
        yield
        del self.problems[count:]

    @contextmanager
    def _absorbing(self, refusals: list[Unsupported]) -> Iterator[None]:
        mark = len(self._lines)
        try:
            yield
        except Unsupported as refusal:
            refusal.place = refusal.place or self.place
            refusals.append(refusal)
            del self._lines[mark:]
            if refusals is self.problems and self.catches(refusal.raises):
                # The statement's earlier effects are gone, so its handler gets only the types.
                self.require("false", f"cannot compile {refusal.what}")
            self.hand_back(f"cannot compile {refusal.what}", refusal.raises)

    def loop(self, body: Callable[[], object], *, is_short: bool = False) -> None:
        """Repeats `body` until it jumps out. It is compiled again until the types stop changing."""
        assert self.env is not None
        head, gives = self.env, self._gives
        lines, problems = len(self._lines), len(self.problems)
        for _ in range(_MOST_PASSES):
            del self._lines[lines:], self.problems[problems:]
            self.env = dict(head)
            self.emit("for (;;) {")
            self.emit("" if is_short else "if (run.cancelled()) return CANCELLED;")
            self.open_loops += 1
            try:
                with suppress(Unreachable):
                    body()
            finally:
                self.open_loops -= 1
            self.emit("}")
            widened = _meet([head, self.env])
            if widened is None or widened == head:
                self.stops_after_giving |= self._gives > gives
                self.env = None
                return
            head = widened
        raise Unsupported("a loop in which a variable keeps changing its type")

    def drain(self, pull: Pull, body: Body) -> None:
        done = self.label()
        self.loop(lambda: body(pull(done)))
        self.land(done)

    # The result

    def finish(self) -> list[str]:
        """The function's lines, declarations first."""
        pending, self._lines = self._lines, []
        for line in pending:
            if isinstance(line, str):
                self.emit(line)
            else:
                self.env = {}
                with suppress(Unreachable):
                    line()
        return self._with_declarations()


def without_dtype(value: Value) -> Value:
    """A NumPy scalar as the Python number that it equals."""
    return replace(value, type=types.Scalar(value.kind)) if value.dtype else value


def _meet(envs: Sequence[Env | None]) -> Env | None:
    """A name missing on one path belongs to a helper that has returned."""
    live = [env for env in envs if env is not None]
    if len(live) <= 1:
        return dict(live[0]) if live else None
    met: Env = {}
    for name, first in live[0].items():
        if all(name in env for env in live):
            others = [env[name] for env in live if env[name] is not first]
            met[name] = types.join(first, *others) if others else first
    return met
