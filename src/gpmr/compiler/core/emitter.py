"""Emits the control flow of one C++ function, and tracks each variable's type at each point.

Code that cannot be compiled does not stop the translation. Its lines are replaced by a hand-back,
and the refusal is kept: the function is refused only if the statement is still refused once all
types have settled.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import NoReturn

from gpmr.builds import headers
from gpmr.compiler.core.access_log import Access, AccessLog, Use
from gpmr.compiler.core.allocation_sites import AllocationSites
from gpmr.compiler.core.cpp_writer import CppWriter, holds_pointers
from gpmr.compiler.core.memo import Memo
from gpmr.compiler.core.sieve import NeedlesOf
from gpmr.compiler.core.temporaries import Boundary, Change, Creation
from gpmr.compiler.core.values import (
    NONE,
    OVERFLOW,
    SourceLocation,
    Unsupported,
    Value,
    is_wide,
)
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop
from gpmr.model.types import Type

Env = dict[str, Type]
"""The type of each Python variable, by the name of its storage."""
Case = tuple[str, Callable[[], Value]]
"""A C++ condition, and the function that translates its branch."""
Raises = type[Exception] | None
"""The exception that CPython is certain to raise, if known. An `except` can then stay compiled."""

OUTPUT = "the pairs and counts"
"""The place in the access log that emitting a pair or a count writes to."""

_MAX_LOOP_PASSES = 8  # more lets types settle later, but each nested loop multiplies the work


class Unreachable(Exception):
    """A value was asked for on a path that has already jumped away or handed back."""


class LazyValue:
    """A value that exists only while compiling, and must be materialized to be stored."""

    def materialize(self, emitter: Emitter) -> Value:
        """Emit the code that computes the value, and return the result. The default refuses."""
        raise Unsupported(
            f"keeping {self} for later", advice="use it only once, or make a list of it"
        )


@dataclass
class Label:
    """A target for jumps. `arrivals` holds the variables' types at each jump to it."""

    number: int
    arrivals: list[Env] = field(default_factory=list)
    rounds: str = ""
    """For the end of a loop over items in memory, C++ for how many there are."""

    @property
    def name(self) -> str:
        return f"L{self.number}"


Pull = Callable[[Label], Value]
"""A function that emits the code to fetch the next item, or to jump to the label at the end."""
Body = Callable[[Value], object]
"""A function that translates the body of a loop for one item."""
Clause = tuple[tuple[type, ...], Label | None]
"""The classes that an `except` catches, and its label."""


class LazyIterable(LazyValue):
    """An iterable that exists only while compiling.

    A subclass defines `start` if its items can be pulled one at a time, or else only `each`.
    """

    size_hint: str | None = None
    """C++ for how many items it probably has."""

    @property
    def can_pull(self) -> bool:
        """Whether `start` works, as it must for `zip` to take the items in turn."""
        return type(self).start is not LazyIterable.start

    def start(self, e: Emitter) -> Pull:
        """Emit the start of an iteration, and return the function that pulls each item."""
        raise Unsupported(f"{self} here", advice="make a list of it first")

    def each(self, e: Emitter, body: Body) -> None:
        """Emit a loop that runs `body` on each item."""
        e.drain(self.start(e), body)

    def length(self, e: Emitter) -> Value | None:
        """Return `len()` of it, if that needs no list."""
        return None


class Emitter(CppWriter):
    """The state of one translation. Every operation and handler takes it as `e`."""

    def __init__(self, place: SourceLocation, sites: AllocationSites) -> None:
        super().__init__()
        self.place = place
        """The line of the user's code that is being translated."""
        self.where: Hashable = None
        """The current expression and the calls that led to it, which name an allocation site."""
        self.sites = sites
        self.env: Env | None = {}
        """The variables' types here, or None if this point cannot be reached."""
        self.problems: list[Unsupported] = []
        """The refusals of statements so far, in order."""
        self.reasons: dict[str, int] = {}
        """Why a record may be handed back, and the number that its fallback record then has."""
        self.inexact = False
        """Whether the code may take another path than CPython would, as after inexact math."""
        self.has_gaps = False
        """Whether translating goes on in the middle of refused code, so the lines are no use."""
        self.messages: list[Hashable] = []
        """The places so far where a record is handed back to print or to log."""
        self.is_muted = False
        """Whether such calls are passed over, so that the types after them are found."""
        self.open_loops = 0
        self.handlers: list[Clause] = []
        """The enclosing `except` clauses, innermost last. Without a label, CPython must run one."""
        self.call: Callable[..., Value]
        """Translates `call(function, *arguments, **named)`. The front end sets all these hooks."""
        self.call_each: Callable[..., object]
        """Translates `call_each(body, function, *arguments)`: `body` runs at each `return`."""
        self.call_method: Callable[..., Value]
        """Translates `call_method(owner, name, *arguments)`."""
        self.attribute: Callable[[Value, str], Value]
        """Translates `attribute(owner, name)`, for an owner that is no union."""
        self.capture: Callable[..., Value]
        """Translates `capture(get, owner, key)`, which gives `get(owner, key)` as side data."""
        self.count: Callable[..., None]
        """The handler for `gpmr.counter()`, which depends on where the job's pairs go."""
        self.stops_after_output = False
        """Whether a record may stop after it has emitted a pair or a count."""
        self.patterns: dict[str, NeedlesOf] = {}
        """What finds each regular expression's needles, by the name of its matcher."""
        self.accesses = AccessLog()
        self.memo = Memo()
        self._confinement = 0, ""
        """A jump to a label below this number hands the record back, for this reason."""
        self._outputs = 0
        self.dropped = self.variable("u32")
        """C++ for how often a zip() has ended, and dropped an item that took effects to read."""

    # Statements

    def defer_output(self, write: Callable[[], None]) -> None:
        """Reserve a place for a pair or count, which `write` emits once all types are known."""
        self.stops_after_output |= self._outputs > 0
        self._outputs += 1
        self._lines.append(write)
        self.access(Use.WRITE, OUTPUT)

    def access(self, use: Use, place: Hashable, *, is_plain: bool = False) -> None:
        """Record a use of a variable or container in the access log.

        A change `is_plain` if it neither stores a pointer nor makes the container grow.
        """
        self.accesses.add(Access(use, place, self.open_loops))
        if use is Use.WRITE and self.env:
            self.memo.drop(self.env, place)
        if not (use is Use.READ or is_plain or isinstance(place, str)):
            self._lines.append(Creation(place) if use is Use.CREATE else Change(place))

    def boundary(self, scope: object) -> None:
        """Note that the scratch space taken between here and another such point may be released."""
        self._lines.append(Boundary(scope))

    def loop_cache(self, cpp: str, name: str) -> str:
        """Return C++ for the address of a cache that lasts from round to round, or null if no loop.

        Its C++ type needs an overload of `forget_released`.
        """
        if not self.open_loops:
            return "nullptr"
        return f"&{self.shared_variable(cpp, name, 'forget_released')}"

    def attempt(
        self, type_: Type, function: str, *arguments: str, fails: str | Stop, raises: Raises = None
    ) -> Value:
        """Call a C++ function that may fail, and return its result.

        The function writes the result to one more argument, and returns whether it succeeded. If
        not, `fails` and `raises` apply as in `require`.
        """
        self._declare(out := self.name("t"), out, type_)
        if holds_pointers(type_):
            self.emit(f"{out} = {{}};")
        self.require(f"{function}({', '.join([*arguments, out])})", fails, raises)
        return Value(type_, out)

    def narrowed(self, value: Value, type_: Type = types.INT) -> Value:
        """Return a wide int as an `INT` or `UNSIGNED`, and hand back one that does not fit it.

        Any other value is returned as it is.
        """
        if not is_wide(value) or value.type == type_:
            return value
        self.headers.add("integers/wide.h")
        return self.attempt(type_, "narrow", value.code, fails=OVERFLOW)

    def require(self, condition: str, reason: str | Stop, raises: Raises = None) -> None:
        """Emit a check that hands the record back unless a C++ condition holds.

        If an enclosing `except` catches `raises`, a failure jumps there instead.
        """
        self.emit(f"if (!({condition})) {self._failure(reason, raises)};")

    def hand_back(self, reason: str, raises: Raises = None) -> NoReturn:
        """End this path as a failed `require` does, and raise `Unreachable`."""
        self.emit(f"{self._failure(reason, raises)};")
        self.env = None
        raise Unreachable

    def catches(self, raises: Raises) -> Label | None:
        """Return the label of the compiled `except` that catches an exception here, or None."""
        found = (to for kinds, to in self.handlers[::-1] if raises and issubclass(raises, kinds))
        return next(found, None)

    @contextmanager
    def handling(self, clauses: list[Clause]) -> Iterator[None]:
        """Replace the enclosing `except` clauses for the code translated within."""
        outer, self.handlers = self.handlers, clauses
        try:
            yield
        finally:
            self.handlers = outer

    def _failure(self, reason: str | Stop, raises: Raises) -> str:
        """Return the C++ statement for a failure: a jump to its `except`, or a hand-back."""
        if self.env is None or (handler := self.catches(raises)) is None:
            return f"return {self._code(reason)}"
        return self._goto(handler, self.env)

    def _goto(self, label: Label, env: Env) -> str:
        if reason := self.forbids(label):
            return f"return {self._code(reason)}"
        label.arrivals.append(dict(env))
        return f"goto {label.name}"

    def _code(self, reason: str | Stop) -> str:
        """Return C++ for the number that a fallback record with this reason carries."""
        self.stops_after_output |= self._outputs > 0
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
        """Return a list that CPython would have just made, as a copy if the job may change it.

        A split or a slice is otherwise only a view of its source.
        """
        thaw = self.sites.thawed.get(value.type)
        return thaw(self, value) if thaw else value

    def assign(self, name: str, value: Value) -> None:
        """Store a value in a Python variable, which has the value's type from here on."""
        type_ = self.store(name, value)
        self.flow.variables.add(name)
        assert self.env is not None
        self.env[name] = type_
        self.memo.assignments[name] += 1

    def read(self, name: str) -> Value:
        """Return the value of a Python variable at this point."""
        assert self.env is not None
        self.memo.note_read(name, value := self.load(name, self.env[name]))
        return value

    @contextmanager
    def scope(self, names: list[str]) -> Iterator[None]:
        """Create variables that start unbound, and forget them afterwards."""
        for name in names:
            self.assign(name, Value(types.UNBOUND))
        yield
        self.forget(names)

    def forget(self, names: list[str]) -> None:
        """Stop tracking the types of variables that are out of scope."""
        for name in names:
            (self.env or {}).pop(name, None)

    # Control flow

    def label(self) -> Label:
        """Return a new label, to be placed later."""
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
        """Emit a jump to a label if a C++ condition holds."""
        if self.env is None or condition == "false":
            return
        goto = self._goto(label, self.env)
        if condition == "true":
            self.emit(f"{goto};")
            self.env = None
        else:
            self.emit(f"if ({condition}) {goto};")

    def land(self, label: Label) -> None:
        """Place a label here, and merge the variables' types from all the jumps to it."""
        if label.arrivals:
            self.emit(f"{label.name}:;")
        self.env = _meet([self.env, *label.arrivals])

    def carry_on(self) -> None:
        """Raise `Unreachable` if no path reaches this point."""
        if self.env is None:
            raise Unreachable

    def choose(self, cases: list[Case]) -> Value:
        """Emit an if-else chain, and return the value of the case that is taken.

        The last case's test is assumed to hold.
        """
        cases = [case for case in cases[:-1] if case[0] != "false"] + cases[-1:]
        if len(cases) == 1 or cases[0][0] == "true":
            return cases[0][1]()
        assert self.env is not None
        entry, ends = self.env, list[tuple[int, Env, Hashable, Value]]()
        for index, (test, produce) in enumerate(cases):
            self._open_case(index, len(cases), test)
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
        """Return `yes()` where a C++ condition holds, and `no()` elsewhere."""
        return self.choose([(test, yes), ("true", no)])

    def dispatch(self, operation: Callable[..., Value | None], *values: Value) -> Value:
        """Apply an operation to values that may be unions, once for each mix of their members.

        A member that the operation refuses, such as the None in `None | int`, hands the record
        back. If it refuses every member, one of the refusals is raised, by preference one with
        advice of its own. An operation that refuses wide ints is given them narrowed.
        """
        index = next((i for i, value in enumerate(values) if value.tests), None)
        if index is None:
            if any(map(is_wide, values)):
                mark, env = len(self._lines), self.env and dict(self.env)
                with suppress(Unsupported):
                    return operation(*values) or NONE
                self._lines[mark:], self.env = [], env
                values = tuple(map(self.narrowed, values))
            try:
                return operation(*values) or NONE
            except Unsupported as refusal:
                if refusal.operands is None:
                    refusal.operands = [value.type for value in values]
                raise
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
                chosen = max(reversed(refusals), key=lambda r: (bool(r.advice), r.advice is None))
                if any(refusal.raises is not chosen.raises for refusal in refusals):
                    chosen.raises = None
                raise chosen

    @contextmanager
    def statement(self) -> Iterator[None]:
        """Translate one statement. If it is refused, add that to `problems` and carry on.

        A refusal is not final until the types in every loop have settled.
        """
        with suppress(Unreachable), self._absorbing(self.problems):
            yield

    @contextmanager
    def tolerating(self) -> Iterator[None]:
        """Hand back what does not compile within, for code that runs only after an error."""
        count = len(self.problems)
        yield
        del self.problems[count:]

    @contextmanager
    def _absorbing(self, refusals: list[Unsupported]) -> Iterator[None]:
        """Turn a refusal into a hand-back in place of the code within, and add it to the list."""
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

    def loop(
        self, body: Callable[[], object], *, is_short: bool = False, done: Label | None = None
    ) -> None:
        """Emit a loop that repeats `body` until it jumps out.

        The body is translated again until the variables' types stop changing. Unless `is_short`,
        each round checks whether the job was cancelled. If its label `done` knows the number of
        rounds and they only calculate, one check comes before them, since it would cost as much.
        """
        assert self.env is not None
        head, outputs = self.env, self._outputs
        lines, problems, declared = len(self._lines), len(self.problems), len(self._declared)
        for _ in range(_MAX_LOOP_PASSES):
            del self._lines[lines:], self.problems[problems:]
            self.env = dict(head)
            self.emit("for (;;) {")
            self.emit("" if is_short else "if (thread.cancelled()) return CANCELLED;")
            self.open_loops += 1
            outer, self.memo.loop = self.memo.loop, object()
            try:
                with suppress(Unreachable):
                    body()
            finally:
                self.open_loops -= 1
                self.memo.loop = outer
            self.emit("}")
            widened = _meet([head, self.env])
            if widened is None or widened == head:
                self.stops_after_output |= self._outputs > outputs
                self.env = None
                if done and done.rounds and self._only_calculates(lines + 1, declared):
                    check = f"if (thread.cancelled_before({done.rounds})) return CANCELLED;"
                    self._lines[lines : lines + 2] = check, "for (;;) {"
                    self._offer_vectors(lines + 1)
                return
            head = widened
        raise Unsupported(
            "a loop in which a variable keeps changing its type", topic="changing_type"
        )

    def _only_calculates(self, line: int, variable: int) -> bool:
        """Return whether the code from a line and a declaration on has no loop and no text."""
        variables = islice(self._declared.values(), variable, None)
        lines = (one for one in self._lines[line:] if isinstance(one, str))
        return not (any("for (" in one for one in lines) or any(v.cpp == "Text" for v in variables))

    def _offer_vectors(self, line: int) -> None:
        """Have the build look for vector instructions, if a loop multiplies and has one exit."""
        body = "".join(one for one in self._lines[line:] if isinstance(one, str))
        if "return " not in body and ("product(" in body or "* wide(" in body):
            self.want_vectors()

    def want_vectors(self) -> None:
        """Have the build look for vector instructions, which makes it slower."""
        self.definitions["vectors"] = headers.WANTS_VECTORS

    def drain(self, pull: Pull, body: Body) -> None:
        """Emit a loop that runs `body` on each item that `pull` has left."""
        done = self.label()
        self.loop(lambda: body(pull(done)), done=done)
        self.land(done)

    # The result

    def finish(self) -> list[str]:
        """Emit the deferred pairs and counts, which may add to `problems`. Return the lines."""
        pending, self._lines = self._lines, []
        for line in pending:
            if callable(line):
                self.env = {}
                with self.statement():
                    line()
            else:
                self._lines.append(line)
        return [] if self.problems or self.has_gaps else self._with_declarations()


def _meet(envs: Sequence[Env | None]) -> Env | None:
    """Merge the variables' types from several paths, or return None if none is reachable.

    A name that one path lacks is dropped, since it belongs to a helper that has returned.
    """
    live = [env for env in envs if env is not None]
    if len(live) <= 1:
        return dict(live[0]) if live else None
    met: Env = {}
    for name, first in live[0].items():
        if all(name in env for env in live):
            others = [env[name] for env in live if env[name] is not first]
            met[name] = types.join(first, *others) if others else first
    return met
