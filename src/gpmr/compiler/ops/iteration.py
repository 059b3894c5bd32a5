"""Loops over anything.

Most iterables can be pulled from: `start` sets up a cursor and returns a function that writes the
code for the next element. A generator can only push, so a loop's body is inlined at its yields.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial, reduce

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Body, Emitter, Label, LazyIterable, Pull, Raises, Unreachable
from gpmr.compiler.core.values import (
    OVERFLOW,
    Unsupported,
    Value,
    boolean,
    integer,
    not_for_none,
    static,
    tuple_of,
)
from gpmr.compiler.ops import arrays, read_rows
from gpmr.compiler.prelude import iterables
from gpmr.model import types
from gpmr.model.support.frozen import frozen


def start(e: Emitter, value: Value) -> Pull:
    """Set up a cursor over an iterable, and return the function that emits a step of it."""
    if isinstance(value.obj, LazyIterable):
        return value.obj.start(e)
    if (value := e.materialize(value)).tests:
        return _start_union(e, value)
    if (impl := type_impls.of(value)) and (found := impl.start(e, value)):
        return found
    if value.kind == "vector":
        return arrays.view(value).start(e)
    if value.kind == "str":
        return cursor(e, "Characters", value.code, types.STR)
    if value.kind == "tuple":
        size, element = str(len(value.parts)), partial(pick, e, value)
    elif value.kind == "bytes":
        size = f"{value.code}.size"
        element = partial(_byte, e, value)
    elif value.kind == "sequence":
        size, element = f"{value.code}.length", partial(read_rows.element, e, value)
    else:
        raise not_for_none(Unsupported(f"a loop over {value.type}", topic="types"), value)
    index = e.variable("i64", "-1")

    def pull(done: Label) -> Value:
        done.rounds = "" if type_impls.class_of(value) is range else size
        e.jump(done, "true" if size == "0" else f"++{index} >= {size}")
        e.carry_on()
        return element(index)

    return pull


def each(e: Emitter, value: Value, body: Body) -> None:
    """Emit a loop that runs `body` on each item of an iterable."""
    if isinstance(value.obj, LazyIterable):
        value.obj.each(e, body)
    elif iterator := _own_iterator(e, value):
        each(e, iterator, body)
    else:
        e.drain(start(e, value), body)


def opened(e: Emitter, value: Value) -> Value:
    """Call iter() on the value now, for an iterator that will take its items later.

    This is where CPython refuses what is no iterable, and from where a set or dict must not change.
    """
    if isinstance(value.obj, LazyIterable):
        return value
    if iterator := _own_iterator(e, value):
        return opened(e, iterator)
    is_shared = any(map(is_iterator, value.members))
    return static(_Opened(start(e, value), not is_shared, size_hint(value)))


def size_hint(value: Value) -> str | None:
    """Return C++ for how many items an iterable probably has, if that costs nothing to find."""
    if isinstance(value.obj, LazyIterable):
        return value.obj.size_hint
    if value.kind == "sequence":
        return f"{value.code}.length"
    return impl.size_hint(value) if (impl := type_impls.of(value)) else None


def _own_iterator(e: Emitter, value: Value) -> Value | None:
    return type_impls.first_answer((value,), lambda impl: impl.iterator(e, value))


def is_iterator(value: Value) -> bool:
    return issubclass(type_impls.class_of(value) or object, Iterator)


def is_quiet(*iterables: Value) -> bool:
    """Return whether taking an item from any of these iterables has no effect and cannot fail."""
    return all(getattr(one.obj, "is_quiet", type_impls.class_of(one) is list) for one in iterables)


@frozen
class _Opened(LazyIterable):
    """A cursor that is already set up, so each loop over it goes on where the last one stopped."""

    pull: Pull
    is_quiet: bool
    size_hint: str | None

    def start(self, e: Emitter) -> Pull:
        return self.pull

    def __str__(self) -> str:
        return "an iterator"


def unordered(e: Emitter, iterable: Value) -> Value:
    """Return what to loop over in an iterable's place when the order makes no difference."""

    def plain(value: Value) -> Value:
        return impl.unordered(value) if (impl := type_impls.of(value)) else value

    return e.dispatch(plain, iterable)


def written(value: Value) -> tuple[Value, ...] | None:
    """Return the items of a tuple or list literal, or None if their number is not known."""
    items = value.obj.items if isinstance(value.obj, SequenceLiteral) else value
    return items.parts if items.kind == "tuple" else None


def cursor(e: Emitter, cpp: str, fields: str, element: types.Type) -> Pull:
    """Return a pull from a new C++ object that has a method `bool next(Text&)`."""
    name = e.variable(cpp, f"{{{fields}}}")

    def pull(done: Label) -> Value:
        out = e.variable("Text")
        e.jump(done, f"!{name}.next({out})")
        return Value(element, out)

    return pull


def pick(e: Emitter, items: Value, index: str) -> Value:
    """Return a tuple's item at an index that is known only at run time, and is within bounds."""
    return e.choose([(f"{index} == {i}", partial(_itself, v)) for i, v in enumerate(items.parts)])


def any_of(e: Emitter, iterable: Value, test: Callable[[Value], str]) -> Value:
    """Return whether any item passes a test, stopping at the first that does."""
    found, done = e.variable("bool", "true"), e.label()
    if (items := written(iterable)) is not None:
        for item in items:
            if e.env is not None:
                e.jump(done, test(item))
    else:
        each(e, iterable, lambda item: e.jump(done, test(item)))
    e.emit(f"{found} = false;")
    e.land(done)
    e.carry_on()
    return boolean(found)


def unpack(e: Emitter, value: Value, count: int, raises: Raises = None) -> tuple[Value, ...]:
    """Take exactly `count` items. Any other number raises `raises`, or without it hands back."""
    wrong = f"the number of values to unpack is not {count}"

    def plain(iterable: Value) -> Value:
        if (known := written(iterable)) is not None:
            return tuple_of(known) if len(known) == count else e.hand_back(wrong, raises)
        if isinstance(iterable.obj, LazyIterable) and not iterable.obj.can_pull:
            iterable = e.call(static(iterables.taken), iterable, integer(count + 1))
        pull, short, exact = start(e, iterable), e.label(), e.label()
        with e.statement():
            items.extend(pull(short) for _ in range(count))
            pull(exact)
        e.land(short)
        with e.statement():
            e.hand_back(wrong, raises)
        e.land(exact)
        e.carry_on()
        return tuple_of(items[-count:] if count else ())

    items: list[Value] = []
    return e.dispatch(plain, value).parts


@frozen
class SequenceLiteral(LazyIterable):
    """A list that is written out. Nothing is built if it is only read where it stands."""

    items: Value

    def start(self, e: Emitter) -> Pull:
        return start(e, self.items)

    def __str__(self) -> str:
        return "a list"


def can_pull(*iterables: Value) -> bool:
    """Return whether all the iterables can give one item at a time, which a generator cannot."""
    return all(getattr(iterable.obj, "can_pull", True) for iterable in iterables)


@frozen
class Mapped(LazyIterable):
    """The iterator that `map()` returns."""

    function: Value
    iterables: tuple[Value, ...]
    python_class = map

    @property
    def can_pull(self) -> bool:
        return can_pull(*self.iterables)

    def start(self, e: Emitter) -> Pull:
        pull, apply = Zip(self.iterables, False).start(e), self._applying(e)
        return lambda done: apply(pull(done))

    def each(self, e: Emitter, body: Body) -> None:
        apply = self._applying(e)
        Zip(self.iterables, False).each(e, lambda items: body(apply(items)))

    def _applying(self, e: Emitter) -> Callable[[Value], Value]:
        function, where = self.function, (e.where, map)

        def apply(items: Value) -> Value:
            e.where = where
            return e.materialize(e.call(function, *items.parts))

        return apply

    def __str__(self) -> str:
        return "map()"


@frozen
class Enumeration(LazyIterable):
    """The iterator that `enumerate()` returns."""

    iterable: Value
    first: str
    python_class = enumerate

    @property
    def can_pull(self) -> bool:
        return can_pull(self.iterable)

    @property
    def is_quiet(self) -> bool:
        return is_quiet(self.iterable)

    def start(self, e: Emitter) -> Pull:
        pull, number = start(e, self.iterable), self._numbering(e)
        return lambda done: number(pull(done))

    def each(self, e: Emitter, body: Body) -> None:
        number = self._numbering(e)
        each(e, self.iterable, lambda item: body(number(item)))

    def _numbering(self, e: Emitter) -> Callable[[Value], Value]:
        e.require(f"{self.first} < LARGEST / 2", OVERFLOW)
        index = e.variable("i64", self.first)
        return lambda item: tuple_of([e.compute(types.INT, f"{index}++"), item])

    def __str__(self) -> str:
        return "enumerate()"


@frozen
class Zip(LazyIterable):
    """The iterator that `zip()` returns."""

    iterables: tuple[Value, ...]
    strict: bool
    python_class = zip

    @property
    def size_hint(self) -> str | None:  # type: ignore[override]
        hints = [hint for one in self.iterables if (hint := size_hint(one))]
        if len(hints) < len(self.iterables):
            return None
        return reduce(lambda a, b: f"fewer({a}, {b})", hints) if hints else None

    @property
    def can_pull(self) -> bool:
        return can_pull(*self.iterables)

    def start(self, e: Emitter) -> Pull:
        pulls = [start(e, iterable) for iterable in self.iterables]
        if self.strict:
            return partial(_pull_strictly, e, pulls)

        def pull(done: Label) -> Value:
            items = [pulls[0](done)]
            self._count_dropped(e, "++")
            items += [later(done) for later in pulls[1:]]
            self._count_dropped(e, "--")
            return tuple_of(items)

        return pull

    def _count_dropped(self, e: Emitter, step: str) -> None:
        """Count a round from its first item to its last, so one that is cut short stays counted."""
        if not is_quiet(*self.iterables[:-1]):
            e.emit(f"{step}{e.dropped};")

    def each(self, e: Emitter, body: Body) -> None:
        if self.strict:
            super().each(e, body)
            return
        # One generator can drive the loop, and the others are pulled before or after it.
        at = next((i for i, one in enumerate(self.iterables) if not can_pull(one)), 0)
        pulls = [start(e, one) for i, one in enumerate(self.iterables) if i != at]
        earlier, done = e.name("zip"), e.label()

        def pull_earlier() -> None:
            if at and e.env is not None:
                items = [pulls[0](done)]
                self._count_dropped(e, "++")
                e.assign(earlier, tuple_of(items + [pull(done) for pull in pulls[1:at]]))

        def round_(item: Value) -> None:
            if not at:
                self._count_dropped(e, "++")
            first = e.read(earlier).parts if at else ()
            items = tuple_of([*first, item, *(pull(done) for pull in pulls[at:])])
            self._count_dropped(e, "--")
            body(items)
            pull_earlier()

        with suppress(Unreachable):
            pull_earlier()
            each(e, self.iterables[at], round_)
        e.land(done)

    def __str__(self) -> str:
        return "zip()"


def _pull_strictly(e: Emitter, pulls: list[Pull], done: Label) -> Value:
    ended, uneven, whole, items = e.label(), e.label(), e.label(), []
    with e.statement():
        items = [pulls[0](ended), *(pull(uneven) for pull in pulls[1:])]
        e.jump(whole)
    for pull in pulls[1:]:
        e.land(ended)
        ended = e.label()
        with e.statement():
            e.carry_on()
            pull(ended)
            e.jump(uneven)
    e.land(ended)
    e.jump(done)
    e.land(uneven)
    with e.statement():
        e.hand_back("zip() is given different lengths")
    e.land(whole)
    e.carry_on()
    return tuple_of(items)


def _start_union(e: Emitter, value: Value) -> Pull:
    pulls: dict[types.Type, Pull] = {}

    def begin(member: Value) -> None:
        pulls[member.type] = start(e, member)

    e.dispatch(begin, value)
    members = zip(value.tests, (member.type for member in value.parts), strict=True)
    cases = [(test, pulls[type_]) for test, type_ in members if type_ in pulls]

    def pull_any(done: Label) -> Value:
        item = e.choose([(test, partial(pull, done)) for test, pull in cases])
        done.rounds = ""  # each member has its own
        return item

    return pull_any


def _byte(e: Emitter, text: Value, index: str) -> Value:
    return e.compute(types.INT, f"{text.code}.data[{index}]")


def _itself(value: Value) -> Value:
    return value
