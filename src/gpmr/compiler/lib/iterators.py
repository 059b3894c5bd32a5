"""`iter()` and `next()`, and iterators that can be stored in a variable."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Body, Emitter, Label, LazyIterable, Pull
from gpmr.compiler.core.registry import Passing, overload
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import Value, misfit, static
from gpmr.compiler.lib.collections import lists
from gpmr.compiler.ops import cells, indexing, iteration
from gpmr.compiler.ops.iteration import is_iterator
from gpmr.compiler.prelude import basics, iterables
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop
from gpmr.model.support.frozen import frozen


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
    if type_impls.class_of(whole) not in (list, tuple, range, str, bytes):
        raise misfit("an iterator that is kept", whole)
    e.headers.add("runtime/list.h")
    words = 1 + cells.size(whole.type) // 8
    e.access(Use.READ, impl := StoredIteratorImpl(whole.type))
    kept = e.attempt(types.Custom(impl), "take", "thread", str(words), fails=Stop.SCRATCH_FULL)
    e.emit(f"*{kept.code} = 0;")
    cells.store(e, whole.type, f"(u64)({kept.code} + 1)", whole)
    return kept


@frozen
class StoredIteratorImpl(TypeImpl):
    """An iterator in scratch space: the next position, and then a cell with its sequence."""

    over: types.Type
    cpp, words, python_class = "i64*", 1, Iterator

    def __str__(self) -> str:
        return "an iterator"

    def start(self, e: Emitter, value: Value) -> Pull:
        def pull(done: Label) -> Value:
            e.access(Use.WRITE, self)
            whole = cells.load(e, self.over, f"(u64)({value.code} + 1)")
            at = e.compute(types.INT, f"*{value.code}")
            ended = e.variable("bool", f"{at.code} >= {indexing.length(e, whole).code}")
            e.emit(f"*{value.code} = {ended} ? LARGEST : {at.code} + 1;")
            e.jump(done, ended)
            return indexing.item(e, whole, at)

        return pull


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
    if not any(map(is_iterator, iterable.parts if iterable.tests else [iterable])):
        return iterable
    return lists.collect(e, iterable)


overload(basics.dropped_count)(lambda e: e.compute(types.INT, e.dropped))
