"""The making of a join's pairs, and the join of the two sides' pairs after a shuffle.

A join finds, for each key or row, a span of left values and a span of right ones. `Joiner` turns
those into pairs a piece at a time, so a key with very many matches stays within the budget.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gpmr.devices.memory import sorting
from gpmr.devices.memory.host import MemorySpace
from gpmr.model import types
from gpmr.model.block_steps import How
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Block, Column
from gpmr.tasks.base.context import TaskContext
from gpmr.tasks.blocks.zipping import Zipper
from gpmr.tasks.shuffle.runs import KeyRange, RunPart
from gpmr.tasks.shuffle.sort import GroupReducer, Sink

_INDEX_BYTES = 64  # of the arrays that place one joined pair


class Spans(NamedTuple):
    """One side's values for each of some keys: `counts` rows of `values` from each of `starts`."""

    values: Column
    starts: Any
    counts: Any


class Joiner:
    """Makes the pairs of one kind of join."""

    def __init__(self, context: TaskContext, how: How, *, is_swapped: bool = False) -> None:
        self._space = context.space
        self._how = how
        self._is_swapped = is_swapped
        self._limit = context.budget.run // 2  # zipping holds each piece twice
        self._zip = Zipper(context)

    def join(self, keys: Column, left: Spans, right: Spans) -> Iterator[Block]:
        """Yield the joined pairs of each key in turn: each left value with each right one."""
        space, xp, how = self._space, self._space.xp, self._how
        if how.filters_left:
            times = ((right.counts > 0) == (how is How.SEMI)).astype(np.int64)
            right = Spans(blocks.nothing(1), xp.zeros_like(times), times)
        if how in (How.LEFT, How.OUTER):
            right = self._padded(right)
        if how is How.OUTER:
            left = self._padded(left)
        firsts, total = space.count_matches(left.counts, right.counts)
        done = 0
        columns = keys, left.values, right.values
        each = _INDEX_BYTES + sum(column.nbytes // max(1, column.count) for column in columns)
        while done < total:
            places = range(done, min(total, done + max(1, self._limit // each)))
            rows = space.list_matches(firsts, left.starts, right.starts, right.counts, places)
            count = self._fitting(columns, rows)
            taken = [space.take(c, at[:count]) for c, at in zip(columns, rows, strict=True)]
            yield Block(taken[0], self._values(*taken[1:]))
            done += count

    def join_rows(self, left: Block, right: Column, rows: Any) -> Iterator[Block]:
        """Yield each left pair joined with one of the `rows` of a column, whose sizes are even."""
        each = left.nbytes // len(left) + right.nbytes // right.count
        for at in range(0, len(left), step := max(1, 2 * self._limit // each)):
            piece = left.slice(at, min(at + step, len(left)))
            matches = self._space.take(right, rows[at : at + step])
            yield Block(piece.keys, self._values(piece.values, matches))

    def _padded(self, side: Spans) -> Spans:
        """Return a side in which a key without values has the one value None."""
        xp, is_absent = self._space.xp, side.counts == 0
        if not is_absent.any():
            return side
        return Spans(
            self._space.concat([side.values, blocks.nothing(1)]),
            xp.where(is_absent, side.values.count, side.starts),
            side.counts + is_absent,
        )

    def _fitting(self, columns: tuple[Column, ...], rows: list[Any]) -> int:
        """Return how many of these rows fit in a piece. They may be far longer than the average."""
        xp, count = self._space.xp, len(rows[0])
        words = [
            column.offsets[at + 1] - column.offsets[at]
            for column, at in zip(columns, rows, strict=True)
            if column.offsets is not None
        ]
        return max(1, int((8 * xp.cumsum(sum(words)) <= self._limit).sum())) if words else count

    def _values(self, lefts: Column, rights: Column) -> Column:
        if self._how.filters_left:
            return lefts
        return self._zip(rights, lefts) if self._is_swapped else self._zip(lefts, rights)


def marked(block: Block, *, is_left: bool) -> Block:
    """Mark a block's values as those of one side of a join, without touching its rows.

    A left value's type becomes that of `(value,)`, and a right one's that of `(value, None)`. Rows
    of those types have the same words as the value alone.
    """
    rest = () if is_left else (types.NONE,)
    marks = tuple(types.Tuple((type_, *rest)) for type_ in block.values.types)
    return Block(block.keys, replace(block.values, types=marks))


class JoinReducer(GroupReducer):
    """The reducer of a shuffle join, whose values are `marked`, with a key's left ones first."""

    def __init__(self, context: TaskContext, how: How) -> None:
        super().__init__(context)
        self._how = how
        self._joiner = Joiner(context, how)

    def finish(self, part: RunPart, keys: KeyRange, sink: Sink) -> None:
        space, xp = self.space, self.space.xp
        groups = sorting.group(space, part.block)
        del part
        groups = groups.slice(*keys.within(space, groups.keys))
        is_left, sides = _is_left(space, groups.values), []
        for is_chosen, of_left in ((is_left, True), (~is_left, False)):
            rows = xp.flatnonzero(is_chosen)
            starts = xp.searchsorted(rows, groups.starts)
            values = _unmarked(space, space.take(groups.values, rows), is_left=of_left)
            sides.append(Spans(values, starts[:-1], xp.diff(starts)))
        distinct = groups.keys
        del groups
        for block in self._joiner.join(distinct, *sides):
            sink(block)

    def finish_huge(self, key: Any, parts: list[RunPart], sink: Sink) -> None:
        """Join a part of each side at a time.

        If the right side has several parts, a left part is a single value, to keep the order.
        """
        space, lefts, rights = self.space, list[Column](), list[Column]()
        with space.activate():
            for values in (part.block.values for part in parts):
                count = int(_is_left(space, values).sum())
                lefts += [values.slice(0, count)] if count else []
                rights += [values.slice(count, values.count)] if count < values.count else []
            if self._how.filters_left:
                rights = rights[:1]
            elif sum(part.nbytes for part in rights) <= self.context.budget.run:
                rights = [space.concat(rights)] if rights else []
            else:
                lefts = [part.slice(at, at + 1) for part in lefts for at in range(part.count)]

        def spans(values: Column, *, is_left: bool) -> Spans:
            values = _unmarked(space, space.concat([values]), is_left=is_left)
            return Spans(values, *(space.to_device(np.array([n])) for n in (0, values.count)))

        def join(sides: tuple[Column, Column]) -> None:
            left, right = spans(sides[0], is_left=True), spans(sides[1], is_left=False)
            for block in self._joiner.join(space.concat([blocks.of_keys([key])]), left, right):
                sink(block)

        absent = [replace(blocks.nothing(0), types=())]
        self.context.for_each(list(product(lefts or absent, rights or absent)), join)


def _is_left(space: MemorySpace, values: Column) -> Any:
    """Return whether each row of a `marked` column is from the left side."""
    lefts = np.array([len(types.parts_of(type_)) == 1 for type_ in values.types])
    return space.to_device(lefts)[space.tags(values, values.types)]


def _unmarked(space: MemorySpace, values: Column, *, is_left: bool) -> Column:
    """Return a `marked` column, whose rows are all from one side, with that side's own types."""
    if not values.count:
        return blocks.nothing(0)
    marks = [types.parts_of(type_) for type_ in values.types]
    own = tuple(mark[0] for mark in marks if (len(mark) == 1) == is_left)
    if len(own) == 1:
        return replace(values, types=own, tags=None)
    # No row has a type of the other side, so any number will do for it.
    renamed = replace(values, types=tuple(m[0] if m[0] in own else own[0] for m in marks))
    return replace(values, types=own, tags=space.tags(renamed, own))
