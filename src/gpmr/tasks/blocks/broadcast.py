"""The broadcast join: each mapped block is looked up in an index of the other side's keys.

If those keys are distinct, as a table's own are, they are indexed as they lie, and each row has one
match at most. Otherwise they are grouped first, and each row has a span of matches.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpmr.devices.memory import sorting
from gpmr.devices.memory.key_index import KeyIndex
from gpmr.model.block_steps import How, Probe
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Block, Column, Groups
from gpmr.tasks.base.context import TaskContext
from gpmr.tasks.blocks.joins import Joiner, Spans
from gpmr.tasks.shuffle import partition
from gpmr.tasks.shuffle.runs import RunPart


class BroadcastJoin:
    """Joins blocks with a small side. It must be made between phases."""

    def __init__(self, context: TaskContext, probe: Probe) -> None:
        self._space = context.space
        self._how = probe.how
        self._joiner = Joiner(context, probe.how, is_swapped=probe.is_swapped)
        if (key := (KeyIndex, id(probe), context.space)) not in (kept := context.options.programs):
            with context.stage("map"):
                kept[key] = _IndexedSide(context, probe), probe  # held, to keep its id
        self._small: _IndexedSide = kept[key][0]

    def __call__(self, block: Block) -> Iterator[Block]:
        space, small, how = self._space, self._small, self._how
        block = space.joined([block])
        found, is_found = small.index.find(block.keys)
        if how is not How.LEFT:
            rows = space.find_byte(is_found, len(block), how is not How.ANTI)[:-1]
            if not len(rows):
                return
            if len(rows) < len(block):
                block = Block(space.take(block.keys, rows), space.take(block.values, rows))
                found = space.pick(found, rows)
        if how.filters_left:
            yield block
        elif small.starts is None and small.has_even_rows:
            yield from self._joiner.join_rows(block, small.values, found)
        else:
            left = Spans(block.values, *small.spans(space.xp.arange(len(block)), None))
            right = Spans(small.values, *small.spans(found, small.starts))
            yield from self._joiner.join(block.keys, left, right)


class _IndexedSide:
    """A side's index, and its values by the index's rows. A left join's end with None."""

    def __init__(self, context: TaskContext, probe: Probe) -> None:
        self._space = space = context.space
        self.starts: Any = None
        """Where each key's values start, followed by an absent key's, if keys repeat."""
        keys, values = (
            [block.keys for block in probe.small],
            [block.values for block in probe.small],
        )
        if probe.how.filters_left:
            values = [blocks.nothing(column.count) for column in keys]
        with space.activate():
            self.index = KeyIndex(space, space.concat(keys), are_distinct=False)
        if self.index.may_repeat:
            del self.index
            values = self._index_groups(context, _grouped(context, list(map(Block, keys, values))))
        with space.activate():
            self.values = space.concat(values + [blocks.nothing(1)] * (probe.how is How.LEFT))
            offsets, average = (
                self.values.offsets,
                len(self.values.data) / max(1, self.values.count),
            )
            self.has_even_rows = offsets is None or space.longest(offsets) <= 4 * average + 16
            """Whether no value is so long that its copies could outgrow a piece of the result."""

    def spans(self, rows: Any, starts: Any) -> tuple[Any, Any]:
        """Return the first value and the number of values of some keys, given all `starts`."""
        if starts is None:
            return rows, self._space.xp.ones_like(rows)
        firsts = self._space.pick(starts, rows)
        return firsts, self._space.pick(starts[1:], rows) - firsts

    def _index_groups(self, context: TaskContext, parts: list[Groups]) -> list[Column]:
        """Index the keys of some groups, and return their values."""
        with (space := context.space).activate():
            keys = space.concat([part.keys for part in parts])
            self.index = KeyIndex(space, keys, are_distinct=True)
            *firsts, total = np.cumsum([0, *(part.values.count for part in parts)]).tolist()
            starts = [part.starts[:-1] + first for part, first in zip(parts, firsts, strict=True)]
            self.starts = space.empty(keys.count + 2, np.int64)
            space.fill(self.starts, [*starts, np.array([total, total + 1])])
        return [part.values for part in parts]


def _grouped(context: TaskContext, parts: list[Block]) -> list[Groups]:
    """Group some pairs by key, a range of keys on each core."""
    space, ranges = context.space, [parts]
    if partition.is_worthwhile(context, sum(part.nbytes for part in parts)):
        dealt = partition.partition(context, [RunPart(part, False) for part in parts])
        ranges = [[part.block for part in keys.parts()] for keys in dealt]
    found: list[Any] = list(ranges)
    del ranges

    def group(at: int) -> None:
        found[at] = sorting.group(space, space.joined(found[at]))

    context.for_each(list(range(len(found))), group)
    return found
