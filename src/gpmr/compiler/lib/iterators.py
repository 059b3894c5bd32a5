"""`iter()`, `next()`, `islice()` and `tee()`, and iterators that can be stored in a variable."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Body, Emitter, Label, LazyIterable, Pull, Unreachable
from gpmr.compiler.core.registry import Passing, overload
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import (
    NONE,
    Unsupported,
    Value,
    as_int,
    integer,
    misfit,
    static,
    tuple_of,
)
from gpmr.compiler.lib.collections import lists
from gpmr.compiler.ops import cells, indexing, iteration
from gpmr.compiler.ops.iteration import is_iterator
from gpmr.compiler.prelude import basics, iterables
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop
from gpmr.model.support.frozen import frozen

_INDEXED = list, tuple, range, str, bytes
_MOST_COPIES = 16  # up to this many copies from tee() are a tuple in registers


@frozen
class _LazyIterator(LazyIterable):
    """The result of `iter()`, which takes no scratch space if only one loop uses it."""

    iterable: Value
    opened: Value
    python_class = Iterator

    @property
    def can_pull(self) -> bool:
        return iteration.can_pull(self.opened)

    @property
    def is_quiet(self) -> bool:
        return iteration.is_quiet(self.opened)

    def start(self, e: Emitter) -> Pull:
        return iteration.start(e, self.opened)

    def each(self, e: Emitter, body: Body) -> None:
        iteration.each(e, self.opened, body)

    def materialize(self, emitter: Emitter) -> Value:
        return emitter.dispatch(
            partial(_stored_iterator, emitter), emitter.materialize(self.iterable)
        )

    def __str__(self) -> str:
        return "iter()"


def _stored_iterator(e: Emitter, whole: Value) -> Value:
    """Return a stored iterator at the start of a sequence. An iterator is returned as it is."""
    if is_iterator(whole):
        return whole
    if type_impls.class_of(whole) not in _INDEXED:
        raise misfit("an iterator that is kept", whole)
    return _kept(e, StoredIteratorImpl(whole.type), whole)


def _kept(e: Emitter, impl: StoredIteratorImpl, whole: Value) -> Value:
    """Emit the creation of an iterator in scratch space, whose cell holds `whole`."""
    e.headers.add("runtime/list.h")
    words = 1 + cells.size(whole.type) // 8
    e.access(Use.READ, impl)
    kept = e.attempt(types.Custom(impl), "take", "thread", str(words), fails=Stop.SCRATCH_FULL)
    e.emit(f"*{kept.code} = 0;")
    cells.store(e, whole.type, f"(u64)({kept.code} + 1)", whole)
    return kept


@frozen
class StoredIteratorImpl(TypeImpl):
    """An iterator in scratch space: the next position, and then a cell with its sequence."""

    over: types.Type
    cpp, words, python_class, logs_changes = "i64*", 1, Iterator, True

    def __str__(self) -> str:
        return "an iterator"

    def start(self, e: Emitter, value: Value) -> Pull:
        def pull(done: Label) -> Value:
            e.access(Use.WRITE, self, is_plain=True)
            whole = cells.load(e, self.over, f"(u64)({value.code} + 1)")
            at = e.compute(types.INT, f"*{value.code}")
            ended = e.variable("bool", f"{at.code} >= {indexing.length(e, whole).code}")
            e.emit(f"*{value.code} = {ended} ? LARGEST : {at.code} + 1;")
            e.jump(done, ended)
            return indexing.item(e, whole, at)

        return pull


@frozen
class _SteppedIteratorImpl(StoredIteratorImpl):
    """A stored iterator whose items come from a generator of the prelude.

    `advance` takes the number of items so far and the cell's items, and yields the next, if any.
    """

    advance: Callable[..., Iterator[Any]]

    def start(self, e: Emitter, value: Value) -> Pull:
        def pull(done: Label) -> Value:
            def found(item: Value) -> None:
                e.assign(name, item)
                e.emit(f"*{value.code} = {given.code} + 1;")
                e.jump(has_item)

            e.access(Use.WRITE, self, is_plain=True)
            given, name, has_item = (
                e.compute(types.INT, f"*{value.code}"),
                e.name("item"),
                e.label(),
            )
            e.jump(done, f"{given.code} < 0")
            state = cells.load(e, self.over, f"(u64)({value.code} + 1)")
            with suppress(Unreachable):
                iteration.each(e, e.call(static(self.advance), given, *state.parts), found)
            e.emit(f"*{value.code} = -1;")
            e.jump(done)
            e.land(has_item)
            e.carry_on()
            item = e.read(name)
            e.forget([name])
            return item

        return pull


@frozen
class _ConvertedIteratorImpl(StoredIteratorImpl):
    """A stored iterator that converts each item of its sequence."""

    convert: Callable[[Emitter, Value], Value]

    def start(self, e: Emitter, value: Value) -> Pull:
        pull = StoredIteratorImpl.start(self, e, value)
        return lambda done: self.convert(e, pull(done))


@frozen
class _ConvertedIterator(LazyIterable):
    """An iterator that converts a list's items. It need not be stored if one loop uses it."""

    items: Value
    convert: Callable[[Emitter, Value], Value]
    python_class = Iterator

    def start(self, e: Emitter) -> Pull:
        pull = iteration.start(e, self.items)
        return lambda done: self.convert(e, pull(done))

    def materialize(self, emitter: Emitter) -> Value:
        return _kept(emitter, _ConvertedIteratorImpl(self.items.type, self.convert), self.items)

    def __str__(self) -> str:
        return "an iterator"


def converted(items: Value, convert: Callable[[Emitter, Value], Value]) -> Value:
    """Return an iterator that converts a read-only list's items, and can be used like `iter()`.

    `convert` must be equal from one translation to the next, and must never raise.
    """
    return static(_ConvertedIterator(items, convert))


def _stepped(e: Emitter, advance: Callable[..., Iterator[Any]], *state: Value) -> Value:
    return _kept(e, _SteppedIteratorImpl((whole := tuple_of(state)).type, advance), whole)


def _source_of(iterable: Value) -> Value:
    """Return what an `iter()` that nothing else can advance was given, or else the value itself."""
    return iterable.obj.iterable if isinstance(iterable.obj, _LazyIterator) else iterable


def _can_be_kept(iterable: Value) -> bool:
    """Return whether an iterator over a value can be stored."""
    return all(
        isinstance(type_impls.of(one), StoredIteratorImpl) or type_impls.class_of(one) in _INDEXED
        for one in iterable.members
    )


@overload(itertools.islice, Passing.RAW)
def _islice(e: Emitter, iterable: Value, first: Value, /, *rest: Value) -> Value:
    if not rest:
        return e.call(static(iterables.islice), iterable, first)
    if len(rest) > 2:
        raise misfit("islice()", iterable, first, *rest)
    start, stop, step = (
        e.call(static(iterables.bound_of), given, integer(default))
        for given, default in zip((first, *rest, NONE), (0, -1, 1), strict=False)
    )
    items = _iter(e, iterable)
    if len(rest) == 1 and _can_be_kept(_source_of(items)):
        return _stepped(e, iterables.next_of_slice, e.materialize(items), start, stop)
    e.require(f"{step.code} > 0", "the step of islice() is zero")
    return e.call(static(iterables.stepped), items, start, stop, step)


@overload(itertools.tee, Passing.RAW)
def _tee(e: Emitter, iterable: Value, n: Value | None = None, /) -> Value:
    """Translate `tee()`. The copies of a sequence that cannot change need no buffer."""
    source = _source_of(iterable)
    # What CPython does with the copy of a copy depends on its version.
    is_copy = any(isinstance(type_impls.of(one), _SteppedIteratorImpl) for one in source.members)
    if is_copy or not _can_be_kept(source):
        raise Unsupported(f"tee() of {source.type}", advice="make a list of it first")
    where, source, count = e.where, e.materialize(source), n or integer(2)
    if source.kind in ("tuple", "sequence", "bytes"):
        copy = partial(_stored_iterator, e, source)
    else:
        items = e.dispatch(partial(_stored_iterator, e), source)
        copy = partial(_stepped, e, iterables.next_of_tee, items, lists.new(e, "read"))
    known = count.known() if count.known else count.const
    if count.type == types.INT and known in range(_MOST_COPIES + 1):
        return tuple_of(copy() for _ in range(known or 0))
    e.where = where
    copies, wanted = lists.new(e), e.dispatch(lambda one: Value(types.INT, as_int(one)), count)
    e.require(f"{wanted.code} >= 0", "tee() is given a negative count", ValueError)
    iteration.each(e, e.call(static(range), wanted), lambda _: lists.append(e, copies, copy()))
    return lists.view(e, copies, "tuple")


@overload(iter, Passing.RAW)
def _iter(e: Emitter, iterable: Value, /) -> Value:
    if is_iterator(iterable):
        return iterable
    iterable = iterable if isinstance(iterable.obj, LazyIterable) else e.materialize(iterable)
    return static(_LazyIterator(iterable, iteration.opened(e, iterable)))


@overload(next, Passing.RAW)
def _next(e: Emitter, iterator: Value, /, *default: Value) -> Value:
    """Translate `next()`. A lazy iterable is used only once, so no one asks for its second item."""

    def plain(one: Value) -> Value:
        if not is_iterator(one):
            raise misfit("next()", one)
        return e.call(static(iterables.first), one, *default)

    return e.dispatch(plain, iterator)


@overload(basics.list_if_iterator, Passing.RAW)
def _drained(e: Emitter, iterable: Value, /) -> Value:
    if not any(map(is_iterator, iterable.members)):
        return iterable
    return lists.collect(e, iterable)


overload(basics.dropped_count)(lambda e: e.compute(types.INT, e.dropped))
