"""The host's side of kernels/cpu/emit.h: a function's pairs on a core, with each record run once.

The columns are allocated for as many pairs and words as the records before gave on average. A
launch ends where they are full, and the next starts a new block.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpmr.compiler.program import EmittingProgram
from gpmr.devices.base.launch import Launch, Status, larger_pool
from gpmr.devices.memory.native import NativeSpace
from gpmr.model import types
from gpmr.model.data import blocks, rows
from gpmr.model.data.blocks import Block, Column
from gpmr.model.outcomes.stops import Stop

_MARGIN = 1.1  # with more, a store would copy the block to free the rest
_MIN_ROOM = 1 << 12  # pairs, and words of each column


class _AppendSummary(NamedTuple):
    """What a launch reports after its `Status`."""

    pairs: int
    key_words: int
    value_words: int
    records: int
    stopped: int
    next_stop: int
    shapes: int
    uneven_keys: int
    uneven_values: int


class Appended(NamedTuple):
    """The pairs of some records, with each record's count of them and any reason why it stopped."""

    block: Block
    counts: Any
    stops: Any
    """None if all finished."""
    passed: int
    """How many are lines that hold no record."""


class OnePassEmitter:
    """Runs one compiled function on the cores. No block has much over `limit` bytes."""

    def __init__(
        self,
        space: NativeSpace,
        program: EmittingProgram,
        load: Callable[[str], Any],
        limit: int,
        max_pool: int,
    ) -> None:
        self._space = space
        self._program = program
        self._load = load
        self._source = program.with_entry("cpu/emit.h")
        self._max_words = limit // 8
        self._max_pool = max_pool
        self._pool_size = 0
        self._rates = 1.0, 4.0, 4.0
        """The pairs, key words and value words for each record of the latest launch."""

    def run(self, launch: Launch, ends: Any, records: range) -> Appended | None:
        """Return the pairs of the first few records, or None if the very first needs two passes."""
        room = [_MIN_ROOM + int(_MARGIN * rate * len(records)) for rate in self._rates]
        while True:
            if (excess := sum(room) / self._max_words) > 1:
                room = [int(size / excess) for size in room]
            pool_size = self._pool_size
            appended, status, summary = self._launch(launch, ends, records, room, pool_size)
            lacks_scratch = summary.next_stop == Stop.SCRATCH_FULL and pool_size < self._max_pool
            if lacks_scratch:
                self._pool_size = min(larger_pool(pool_size, status), self._max_pool)
            if summary.records:
                self._rates = tuple(size / summary.records for size in summary[:3])  # type: ignore[assignment]
                return appended
            if not summary.next_stop and excess < 1:
                room = [4 * size for size in room]
            elif not lacks_scratch:
                return None

    def _launch(
        self, launch: Launch, ends: Any, records: range, room: list[int], pool_size: int
    ) -> tuple[Appended, Status, _AppendSummary]:
        space, program, count = self._space, self._program, len(records)
        value_type = program.value_type if program.constant is None else types.NONE
        keys = self._column(tuple(program.shapes), room[0], room[1])
        values = self._column((value_type,), room[0], room[2])
        counts, stops = space.empty(count, np.int64), space.empty(count, np.int32)
        words = space.zeros(len(Status._fields) + len(_AppendSummary._fields), np.int64)
        pool = space.empty(pool_size, np.uint8)
        launch = launch._replace(status=words, pool=pool, pool_size=pool_size)
        arguments = launch, ends, records.start, keys, values, *room, counts, stops
        space.run("AppendPairs", count, *arguments, module=self._load(self._source))
        status = Status(*words[: len(Status._fields)].tolist())
        found = _AppendSummary(*words[len(Status._fields) :].tolist())
        keys = _filled(keys, found.pairs, found.key_words, found.uneven_keys)
        values = _filled(values, found.pairs, found.value_words, found.uneven_values)
        if found.shapes.bit_count() == 1:
            keys = replace(keys, types=(keys.types[found.shapes.bit_length() - 1],), tags=None)
        if program.constant is not None:
            values = blocks.constant(program.constant, found.pairs)
        block = Block(keys, values) if found.pairs else blocks.NO_PAIRS
        stops = stops[: found.records] if found.stopped else None
        return Appended(block, counts[: found.records], stops, -status.records), status, found

    def _column(self, members: tuple[types.Type, ...], count: int, words: int) -> Column:
        """Allocate a column, with offsets unless all its rows are sure to have the same size."""
        space, is_fixed = self._space, len(members) == 1 and not rows.has_heap(members[0])
        offsets = None if is_fixed else space.empty(count + 1, np.int64)
        tags = space.empty(count, np.uint32) if len(members) > 1 else None
        return Column(members, count, space.empty(words, np.uint64), 1, offsets, tags=tags)


def _filled(column: Column, count: int, words: int, is_uneven: int) -> Column:
    """Return the part of a column that a launch has written. Even rows need no offsets."""
    return replace(
        column,
        count=count,
        data=column.data[:words] if words else blocks.nothing(0).data,
        stride=0 if is_uneven else words // max(1, count),
        offsets=column.offsets[: count + 1] if is_uneven else None,
        tags=None if column.tags is None else column.tags[:count],
    )
