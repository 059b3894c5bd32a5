"""The host's side of kernels/map/spooling.h: the pairs of costly records, with each run only once.

Records run in any order, on any device, and write their pairs to spools. Once all sizes are known,
one launch copies the pairs from there into a block, in input order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpmr.compiler.program import EmittingProgram
from gpmr.devices.base import record_lists
from gpmr.devices.base.device import Cancelled, MemoryBudget
from gpmr.devices.base.launch import CompiledDevice, DeviceChunk, Launch, LaunchQueue, Mode, Status
from gpmr.devices.base.listed import Grid, ListRunner
from gpmr.devices.base.record_lists import Indices, Records
from gpmr.devices.emit.two_pass import EmittedBatch
from gpmr.devices.memory import side_data
from gpmr.devices.memory.native import NO_ROWS, NativeSpace
from gpmr.model import types
from gpmr.model.data import blocks, rows
from gpmr.model.data.blocks import Block, Column
from gpmr.model.outcomes.stops import Stop
from gpmr.model.sources import Bytes

# These are as in kernels/map/spool.h and spooling.h.
_SIZES = ("pairs", "key_words", "value_words")
_CHAIN = np.dtype([("first", "u4"), ("last", "u4"), *((name, "i8") for name in _SIZES)])
_SPOOLED = np.dtype([("pairs", _CHAIN), ("counts", _CHAIN), ("stop", "i8")])
_HEADER_WORDS, _SLAB_WORDS = 2, 64
_MAX_SPOOL_WORDS = 2**32 - 1
_STATUS_WORDS = len(Status._fields)
_SUMMARY_WORDS = _STATUS_WORDS + 2  # and a `SpoolUsage`

_UNSPOOL = '#include "map/unspool.h"'
_SPOOL_MARGIN = 1.5
_OCCUPANCY = 0.5  # unlike the kernel that folds, this one has no bound on its registers


class _Spool(NamedTuple):
    """What one launch has written."""

    words: Any
    shapes: int
    passed: int
    """The number of its lines that hold no record."""


class SpooledChunk:
    """Some consecutive records of a chunk, with the spools in `space` that hold their pairs."""

    def __init__(
        self, space: NativeSpace, program: EmittingProgram, records: Records, first: int
    ) -> None:
        """Take the records' list, and the number of the first of them in their chunk."""
        self.records = records
        self.needs = np.zeros(len(records), np.int64)
        """The words that each takes in a spool, or 0 until it has run to its end."""
        self._space = space
        self._program = program
        self._first = first
        self._spooled = np.zeros(len(records), _SPOOLED)
        self._addresses = np.zeros(len(records), np.int64)  # of each record's spool
        self._spools: list[_Spool] = []

    def add(self, indices: Indices, spooled: Any, spool: _Spool) -> None:
        """Take what a launch on any device has made of the records at `indices`."""
        with self._space.activate():
            spool = spool._replace(words=self._space.to_device(spool.words))
        self._spools.append(spool)
        self._spooled.put(indices, spooled)
        has_ended = np.isin(spooled["stop"], (Stop.FINISHED, Stop.TOO_MANY_PAIRS))
        needs = _words(spooled["pairs"]) + _words(spooled["counts"])
        self.needs[indices[has_ended]] = needs[has_ended]
        self._addresses[indices] = self._space.address(spool.words)

    def batches(self, limit: int, run: Callable[[Indices], object]) -> Iterator[EmittedBatch]:
        """Have the records at some indices `run` until all are spooled, and yield their pairs.

        A batch has at most `limit` bytes. A record that emits more is handed back, and is a batch
        of its own.
        """
        run(every := np.arange(len(self.records)))
        reasons, kept = self.records["reason"], list(self._spools)
        passed, sizes = sum(spool.passed for spool in kept), 8 * self.needs
        reasons[is_huge := sizes > limit] = Stop.TOO_MANY_PAIRS
        for start, stop in pairwise(_cuts(sizes, limit)):
            part = slice(start, stop)
            has_overflowed = (reasons[part] == Stop.TOO_MANY_PAIRS) & ~is_huge[part]
            if has_overflowed.any():
                run(every[part][has_overflowed])
            yield self._batch(part, 0 if start else passed)
            self._spools = list(kept)

    def _batch(self, part: slice, passed: int) -> EmittedBatch:
        program, records = self._program, self.records[part]
        numbers, stops = range(self._first + part.start, self._first + part.stop), records["reason"]
        spooled = self._spooled[part]
        spooled[stops != Stop.FINISHED] = 0
        unspool = partial(self._unspooled, self._addresses[part])
        block = unspool(spooled["pairs"], self._shapes(), program.value_type, program.constant)
        batch = EmittedBatch(block, numbers, spooled["pairs"]["pairs"], passed=passed)
        batch.counters = unspool(spooled["counts"], (types.STR,), types.INT, None)
        if stops.any():
            batch.stops, batch.positions = stops, records["position"][stops != Stop.FINISHED]
        return batch

    def _shapes(self) -> tuple[types.Type, ...]:
        """Return the types that the keys' tags index, or the only type that was emitted."""
        seen = int(np.bitwise_or.reduce([s.shapes for s in self._spools], dtype=np.uint64))
        shapes = tuple(self._program.shapes)
        return (shapes[seen.bit_length() - 1],) if seen.bit_count() == 1 else shapes

    def _unspooled(
        self,
        addresses: Indices,
        chains: Any,
        shapes: tuple[types.Type, ...],
        value_type: types.Type,
        constant: int | None,
    ) -> Block:
        """Return the block that has the pairs of some chains, in their order."""
        if not len(used := np.flatnonzero(chains["pairs"])):
            return blocks.NO_PAIRS
        space, chains = self._space, chains.take(used)
        count, key_words, value_words = (int(chains[name].sum()) for name in _SIZES)
        starts = (np.cumsum(chains[name]) - chains[name] for name in _SIZES)
        placed = np.column_stack([addresses[used], chains["first"], chains["pairs"], *starts])
        keys = self._column(shapes, count, key_words)
        values = self._column((value_type,), count, value_words) if constant is None else None
        bits = space.team_bits_for((key_words + value_words) // count)
        arguments = bits, space.to_device(placed), keys, values or NO_ROWS
        space.run("Unspool", len(used) << bits, *arguments, module=space.load(_UNSPOOL))
        return Block(keys, values or blocks.constant(constant or 0, count))

    def _column(self, row_types: tuple[types.Type, ...], count: int, words: int) -> Column:
        space = self._space
        data = space.empty(words, np.uint64) if words else blocks.nothing(0).data
        if len(row_types) == 1 and not rows.has_heap(row_types[0]):
            return Column(row_types, count, data, words // count)
        tags = space.empty(count, np.uint32) if len(row_types) > 1 else None
        offsets = space.empty(count + 1, np.int64)
        return Column(row_types, count, space.to_device(data), 0, offsets, tags=tags)


class Spooler:
    """Runs lists of one compiled function's records on one device, and spools their pairs."""

    def __init__(
        self,
        device: CompiledDevice,
        program: EmittingProgram,
        budget: MemoryBudget,
        cancelled: Bytes,
    ) -> None:
        self._space = space = device.space
        self._costs = device.costs(program.source)
        self._runner = ListRunner(device, self._costs, budget.scratch, _OCCUPANCY)
        self._max_words = min(budget.largest, budget.scratch) // 8
        self._cancelled = cancelled
        self._module = space.load(device.source_for_lists(program, "map/spooling.h"))
        self._side = side_data.upload(space, program.side)

    def run(
        self,
        queue: LaunchQueue,
        uploaded: DeviceChunk,
        records: Records,
        indices: Indices,
        into: SpooledChunk,
    ) -> None:
        """Run the records at `indices` of `into`, and set the reasons of those that stop."""

        def launch(todo: Indices, grid: Grid) -> Status:
            space, listed, known = self._space, records.take(todo), into.needs[indices[todo]]
            size = int(record_lists.sizes(listed).sum())
            words = space.empty(self._capacity(size, known, queue.threads), np.uint64)
            out = space.zeros(_SUMMARY_WORDS + len(todo) * _SPOOLED.itemsize // 8, np.int64)
            arguments = self._arguments(queue, uploaded, listed, grid)._replace(status=out)
            outputs = words, len(words), out[_STATUS_WORDS:], out[_SUMMARY_WORDS:]
            queue.run(self._module, "Spool", grid.threads, arguments, outputs)
            if self._cancelled[0]:
                raise Cancelled
            summary, spooled = np.split(space.to_host(out), [_SUMMARY_WORDS])
            *counts, used, shapes = summary.tolist()
            status, spooled = Status(*counts), spooled.view(_SPOOLED)
            ran = todo[: status.taken]
            records["reason"][ran] = spooled["stop"][: len(ran)]
            spool = _Spool(words[:used], shapes % 2**64, -status.records)
            into.add(indices[ran], spooled[: len(ran)], spool)
            self._costs.spool = max(_SPOOL_MARGIN * 8 * used / size, self._costs.spool / 2)
            return status

        self._runner.run(queue, records, launch)

    def _capacity(self, size: int, known: Indices, threads: int) -> int:
        """Return the words for a spool, from its records' needs if known and else their bytes."""
        if known.all():  # a thread leaves less of a slab unused than the next pair takes
            words = 2 * int(known.sum())
        else:
            words = min(int(self._costs.spool * size) // 8, self._max_words)
        return min(_MAX_SPOOL_WORDS, words + _SLAB_WORDS * min(threads, len(known)))

    def _arguments(
        self, queue: LaunchQueue, uploaded: DeviceChunk, listed: Records, grid: Grid
    ) -> Launch:
        return Launch(
            data=uploaded.data,
            extent=len(listed),
            mode=Mode.LISTED,
            listed=self._space.to_device(listed.view(np.uint8)),
            width=grid.width,
            scratch_per_byte=grid.scratch_per_byte,
            side=self._side,
            pool=queue.pool,
            pool_size=queue.pool_size,
            cancelled=self._cancelled.ctypes.data,
            columns=uploaded.columns,
            locations=uploaded.locations,
        )


def _words(chains: Any) -> Any:
    return _HEADER_WORDS * chains["pairs"] + chains["key_words"] + chains["value_words"]


def _cuts(sizes: Indices, limit: int) -> Iterator[int]:
    """Yield the edges of consecutive parts, each with as many items as fit the limit, or one."""
    before, edge = np.append(0, np.cumsum(sizes)), 0
    yield edge
    while edge < len(sizes):
        fitting = int(np.searchsorted(before, before[edge] + limit, "right")) - 1
        yield (edge := max(edge + 1, fitting))
