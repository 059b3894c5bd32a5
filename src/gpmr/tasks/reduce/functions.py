"""Reducers that see all of a key's values: a user's function, and the folds that select."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gpmr.devices.memory import sorting
from gpmr.devices.memory.block_source import GroupChunk, PairChunk
from gpmr.devices.python.interpreter import LoopOutput
from gpmr.model import types
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Block, Column, Groups
from gpmr.model.errors import UsageError
from gpmr.model.folds import Reducer
from gpmr.model.outcomes.failures import RecordFailed
from gpmr.model.plan import Mapper, Reduction, Strategy, Udf
from gpmr.model.selections import Selection
from gpmr.tasks.base.context import TaskContext
from gpmr.tasks.base.udf_runner import UdfRunner
from gpmr.tasks.reduce import folds
from gpmr.tasks.reduce.long_groups import GroupRunner
from gpmr.tasks.reduce.partitioner import Partitioner
from gpmr.tasks.shuffle.runs import KeyRange, RunPart
from gpmr.tasks.shuffle.sort import GroupReducer, IdentityReducer, Shuffle, Sink

_MAX_COMBINED_VALUES = 4096  # for one thread, so that a hot key uses the whole device
_USUAL_LEFT_BY_A_PIECE = 8  # values


def selected(fold: Reducer, key: Any, values: Sequence[Any]) -> tuple[None, Any]:
    """Return a fold's result, where the values are already in the order that it needs."""
    return None, fold._of(values, values)


def selected_by_order(
    fold: Reducer, key: Any, values: Sequence[Any], ordered: Sequence[Any]
) -> tuple[None, Any]:
    """Return the result of a fold that needs the values both in input order and sorted."""
    return None, fold._of(values, ordered)


def _thinned(fold: Selection, key: Any, values: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    """Combine values for a selection, by dropping those that its result cannot need."""
    chosen = fold._thinned(values)
    for value in chosen:
        yield key, value
    if not chosen:  # the key must not vanish
        yield key, values[0]


def _value_as_key(pair: tuple[Any, Any]) -> tuple[Any, None]:
    return pair[1], None


class FunctionReducer(GroupReducer):
    """The reducer of a user's function, or of a fold that must see all of a key's values."""

    def __init__(
        self, context: TaskContext, reduction: Reduction, partitioner: Partitioner | None
    ) -> None:
        super().__init__(context)
        reducer = reduction.reducer
        self._fold = fold = reducer if isinstance(reducer, Reducer) else None
        self._partitioner = partitioner
        self._thins = isinstance(fold, Selection) and fold._thins and not reduction.combine
        self._sorts_values = reduction.sort_values or (
            isinstance(fold, Selection) and fold._needs_sorting
        )
        self._both_orders = bool(fold and fold._needs_sorting and not self._sorts_values)
        self._values_to_keys = UdfRunner(context, Udf(_value_as_key, label="sorting the values"))
        if fold:
            function = selected_by_order if self._both_orders else selected
            make = partial(folds.runner_of, function=function, fold=fold)
        else:
            assert callable(reducer)
            own = Udf(reducer, skips=context.options.skips, traced=bool(partitioner))
            make = partial(UdfRunner, udf=own)
        self._reducer = GroupRunner(context, make, reads_keys=fold is None)
        self.streams_huge = not (self._sorts_values or self._both_orders)
        combine: Mapper | None = reduction.combine
        if self._thins and isinstance(fold, Selection):
            combine = partial(_thinned, fold)
        udf = Udf(
            combine or selected,
            keeps_key=not self._thins,
            label=repr(fold) if self._thins else None,
        )
        self._combiner = UdfRunner(context, udf, counts=False)
        self.shrinks = self.combines = combine is not None

    def shrink(self, part: RunPart) -> RunPart:
        space, sorts = self.space, self._thins and self._fold and self._fold._needs_sorting
        block = self._by_value(part.block) if sorts else part.block
        del part
        groups = sorting.group(space, block)
        del block
        if (longest := space.longest(groups.starts)) > _MAX_COMBINED_VALUES:
            # One thread takes a piece, and another what all the pieces leave, so balance the two.
            size = min(_MAX_COMBINED_VALUES, math.isqrt(_USUAL_LEFT_BY_A_PIECE * longest))
            starts, owners, _ = space.pieces(groups.starts, size)
            groups = Groups(space.take(groups.keys, owners), starts, groups.values)
        parts = [output.block for output in self._combiner(GroupChunk(space, 0, groups))]
        del groups
        return RunPart(space.joined(parts or [blocks.NO_PAIRS]), False)

    def finish(self, part: RunPart, keys: KeyRange, sink: Sink) -> None:
        space, block = self.space, self._by_value(part.block) if self._sorts_values else part.block
        del part
        groups = sorting.group(space, block)
        if self._both_orders:
            groups = replace(groups, ordered=sorting.group(space, self._by_value(block)).values)
        del block
        groups = groups.slice(*keys.within(space, groups.keys))
        self._deliver(groups.keys, self._reducer(groups), sink)

    def finish_huge(self, key: Any, parts: list[RunPart], sink: Sink) -> None:
        stored = [part.block for part in parts]
        orders = [stored] * (not self._sorts_values)
        if self._sorts_values or self._both_orders:
            orders.append(self._huge_by_value(stored))

        def reduce(_: None) -> None:
            columns = [[block.values for block in order] for order in orders]
            self._deliver(blocks.of_keys([key]), self._reducer.huge(key, columns), sink)

        if self.streams_huge:
            reduce(None)
        else:
            self.context.for_each([None], reduce)

    def _deliver(self, keys: Column, outputs: Iterator[LoopOutput], sink: Sink) -> None:
        """Pass on a function's pairs with their shards, or a fold's results under `keys`."""
        if self._fold is None:
            places = self._partitioner(keys) if self._partitioner else None
            for output in outputs:
                sink(output.block, None if places is None else places[output.owners])
            return
        done = 0
        try:
            for output in outputs:
                sink(Block(keys.slice(done, done + len(output.block)), output.block.values))
                done += len(output.block)
        except RecordFailed as failed:
            raise folds.error_of(self._fold, failed) from failed.failure.cause

    def _as_keys(self, values: Column) -> Column:
        """Return values in the form of keys, so that they can be sorted."""
        if all(map(types.is_plain_key, values.types)):
            return values
        chunk = PairChunk(self.space, 0, Block(blocks.nothing(values.count), values))
        try:
            return self._values_to_keys.column(chunk, keys=True)
        except RecordFailed as failed:
            cause = failed.failure.cause
            raise UsageError(f"values are sorted as keys are, and {cause}") from cause

    def _by_value(self, block: Block) -> Block:
        """Return a block sorted by value, which a stable sort by key then preserves."""
        order = sorting.order(self.space, self._as_keys(block.values))
        return Block(self.space.take(block.keys, order), self.space.take(block.values, order))

    def _huge_by_value(self, stored: list[Block]) -> list[Block]:
        """Sort one key's blocks by value, through a shuffle of their own."""

        def send(block: Block) -> None:
            values = self.space.concat([block.values])
            shuffle.add(Block(self._as_keys(values), values))

        shuffle = Shuffle(self.context, IdentityReducer(self.context), Strategy.NONE)
        with self.space.activate():
            halves = [half for block in stored for half in block.cut(self.context.budget.run // 2)]
        self.context.for_each(halves, send)
        return shuffle.finish().blocks
