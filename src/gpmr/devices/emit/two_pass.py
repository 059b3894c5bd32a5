"""The host's side of kernels/map/emit.h: a compiled function's pairs as blocks, in input order."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpmr.compiler.core.values import flag
from gpmr.compiler.program import EmittingProgram
from gpmr.devices.base.device import Cancelled
from gpmr.devices.base.launch import SMALLEST_POOL, DeviceChunk, Launch, LaunchQueue, Status
from gpmr.devices.emit import filtering
from gpmr.devices.memory.native import NO_ROWS, NativeSpace
from gpmr.model import types
from gpmr.model.data import blocks, rows
from gpmr.model.data.blocks import Block, Column
from gpmr.model.outcomes.stops import Stop
from gpmr.model.sources import Bytes

_MEASURED_BYTES = 28  # what measuring takes for each record
_FEWEST_THREADS = 256
_SAMPLE = 4096
_TOTALS = ("pairs", "key_words", "value_words")


class _Pass(IntEnum):
    MEASURE = 0
    WRITE = 1
    DIRECT = 2
    """It has a build of its own, which needs half the registers."""


class _Seen(NamedTuple):
    stopped: int
    cramped: int
    shapes: int
    least_key: int
    greatest_key: int
    least_value: int
    greatest_value: int
    pairs: int
    key_words: int
    value_words: int
    passed: int = 0
    """The lines that are no record. The kernel has them in its status."""


@dataclass
class EmittedBatch:
    """What some neighbouring records gave. The arrays are on the host, and have a row for each.

    If they were sifted, the arrays instead have a row for each pair and each record that stopped.
    """

    block: Block
    records: range
    counts: Any = None
    """The pairs of each. It may be None if no record stopped and `traced` was not asked for."""
    stops: Any = None
    positions: Any = None
    """Of those that stopped, in their chunk."""
    passed: int = 0
    """How many of `records` are none after all, as a blank line may be."""


@dataclass
class _Batch:
    staged: DeviceChunk
    ends: Any
    records: range
    wants_counts: bool
    sizes: Any = None
    stops: Any = None


class TwoPassEmitter:
    def __init__(
        self, space: NativeSpace, program: EmittingProgram, limit: int, cancelled: Bytes
    ) -> None:
        """No block is much larger than `limit`: a record that gives more is handed back."""
        self._space = space
        self._program = program
        self._limit = limit
        self._cancelled = cancelled
        self._side = space.copy(program.side)
        self._pool_size = 0
        stored = [*program.shapes, program.value_type]
        is_fixed = len(stored) == 2 and not any(map(rows.has_heap, stored))
        self._direct = is_fixed and program.gives_once
        self._module(direct=self._direct)
        self._is_sparse = None if limit >= filtering.ROOM else False
        self._bytes_seen = 0
        self._sampling = threading.Lock()
        self._sifter = program.with_entry("PLATFORM/filter.h")

    def _module(self, *, direct: bool) -> Any:
        choice = f"namespace gpmr {{ constexpr bool DIRECT = {flag(direct)}; }}"
        return self._space.load(choice + "\n" + self._program.with_entry("map/emit.h"))

    def run(
        self,
        staged: DeviceChunk,
        *,
        traced: bool = False,
        counts: bool = False,
        without: Iterable[int] = (),
    ) -> Iterator[EmittedBatch]:
        """With `counts`, it gives the counters' names and amounts. It skips those `without`."""
        queue = staged.queue
        may_sift = queue and not (traced or counts) and self._sifts(queue, staged)
        if queue and may_sift and (piece := self._sifted(queue, staged)):
            yield piece
            return
        whole = self._whole(staged, wants_counts=counts)
        for before, after in pairwise([-1, *sorted(without), len(whole.records)]):
            yield from self._batches(replace(whole, records=range(before + 1, after)), traced)

    def _whole(self, staged: DeviceChunk, *, wants_counts: bool) -> _Batch:
        if staged.queue:
            staged.queue.wait()
        if not (self._program.reads_lines and staged.extent):
            return _Batch(staged, None, range(staged.extent), wants_counts)
        ends = self._space.marked(staged.data, staged.extent, ord("\n"))
        return _Batch(staged, ends, range(len(ends) - 1), wants_counts)

    def _sifts(self, queue: LaunchQueue, staged: DeviceChunk) -> bool:
        """A sample of one chunk decides, once there has been enough input to repay the build."""
        if self._is_sparse is None and self._program.reads_lines:
            self._bytes_seen += staged.extent
            with self._sampling:
                if self._is_sparse is None and self._bytes_seen >= queue.repays_a_build:
                    batch = self._whole(staged, wants_counts=False)
                    scale = max(1, len(batch.records) / _SAMPLE)
                    seen = self._measure(replace(batch, records=batch.records[:_SAMPLE]))
                    self._is_sparse = filtering.suits(
                        scale * seen.pairs, scale * max(seen.key_words, seen.value_words)
                    )
        return bool(self._is_sparse)

    def _sifted(self, queue: LaunchQueue, staged: DeviceChunk) -> EmittedBatch | None:
        launch = queue.launch._replace(
            data=staged.data,
            extent=staged.extent,
            side=self._side,
            cancelled=self._cancelled.ctypes.data,
            places=staged.places,
        )
        found = filtering.sift(queue, self._program, self._space.load(self._sifter), launch)
        if self._cancelled[0]:
            raise Cancelled
        if found is None:
            return None
        piece = EmittedBatch(found.block, range(found.records))
        if len(found.notes):
            piece.positions = found.notes["position"]
            places = np.searchsorted(found.positions, piece.positions)
            piece.counts = np.insert(np.ones(len(found.block), np.int64), places, 0)
            piece.stops = np.insert(np.zeros(len(found.block), int), places, found.notes["reason"])
        return piece

    def _batches(self, whole: _Batch, traced: bool) -> Iterator[EmittedBatch]:
        done, total, counts = whole.records.start, whole.records.stop, whole.wants_counts
        while done < total:
            batch = replace(whole, records=range(done, total))
            if self._direct and not counts and (piece := self._directly(batch)):
                yield replace(piece, counts=np.ones(len(piece.block), np.int64) if traced else None)
                done = piece.records.stop
            else:
                batch.records = batch.records[: max(1, self._limit // _MEASURED_BYTES)]
                yield from self._in_two_passes(batch, traced)
                done = batch.records.stop

    def _directly(self, batch: _Batch) -> EmittedBatch | None:
        program = self._program
        key = rows.width(program.shapes[0])
        value = rows.width(program.value_type) if program.constant is None else 0
        batch = replace(
            batch, records=batch.records[: max(1, self._limit // (8 * (key + value) or 4))]
        )
        count = len(batch.records)
        seen = _Seen(0, 0, 1, ~key, key, ~value, value, count, count * key, count * value)
        block = self._allocate(seen, wants_counts=False)
        self._direct = not self._launch(batch, _Pass.DIRECT, range(count), block).stopped
        return EmittedBatch(block, batch.records) if self._direct else None

    def _measure(self, batch: _Batch) -> _Seen:
        space, count = self._space, len(batch.records)
        batch.sizes = space.empty(3 * count + 1, np.int64)
        batch.stops = space.empty(count, np.int32)
        return self._launch(batch, _Pass.MEASURE, range(count), None)

    def _in_two_passes(self, batch: _Batch, traced: bool) -> Iterator[EmittedBatch]:
        space, count, seen = self._space, len(batch.records), self._measure(batch)
        space.accumulate(batch.sizes)
        if _size(seen.pairs, seen.key_words, seen.value_words) > self._limit:
            yield from self._in_parts(batch, seen)
            return
        piece = EmittedBatch(
            self._write(batch, range(count), seen), batch.records, passed=seen.passed
        )
        if traced or seen.stopped:
            piece.counts = np.diff(space.to_host(batch.sizes[: count + 1]))
        yield self._located(piece, batch, space.to_host(batch.stops)) if seen.stopped else piece

    def _in_parts(self, batch: _Batch, seen: _Seen) -> Iterator[EmittedBatch]:
        count, stops = len(batch.records), self._space.to_host(batch.stops)
        sizes = np.diff(self._space.to_host(batch.sizes)).reshape(3, count)
        before = np.append(0, np.cumsum(_size(*sizes)))
        start = 0
        while start < count:
            stop = int(np.searchsorted(before, before[start] + self._limit, "right")) - 1
            if stop == start and not batch.wants_counts:
                stops[start], sizes[:, start] = Stop.TOO_MANY_PAIRS, 0
            part = slice(start, max(stop, start + 1))
            totals = dict(zip(_TOTALS, sizes[:, part].sum(axis=1).tolist(), strict=True))
            block = self._write(batch, range(count)[part], seen._replace(**totals))
            piece = EmittedBatch(block, batch.records[part], sizes[0, part])
            piece.passed = 0 if start else seen.passed
            yield self._located(piece, batch, stops[part])
            start = part.stop

    def _located(self, piece: EmittedBatch, batch: _Batch, stops: Any) -> EmittedBatch:
        if not stops.any():
            return piece
        space, positions = self._space, piece.records.start + np.flatnonzero(stops)
        if batch.ends is not None:
            positions = space.to_host(space.pick(batch.ends, space.to_device(positions)))
        return replace(piece, stops=stops, positions=positions)

    def _write(self, batch: _Batch, part: range, seen: _Seen) -> Block:
        if not seen.pairs:
            return blocks.NO_PAIRS
        block = self._allocate(seen, wants_counts=batch.wants_counts)
        self._launch(batch, _Pass.WRITE, part, block)
        return block

    def _allocate(self, seen: _Seen, *, wants_counts: bool) -> Block:
        program, count = self._program, seen.pairs
        shapes = (types.STR,) if wants_counts else tuple(program.shapes)
        if seen.shapes.bit_count() == 1:
            shapes = (shapes[seen.shapes.bit_length() - 1],)
        keys = self._column(shapes, count, seen.key_words, seen.least_key, seen.greatest_key)
        if program.constant is not None and not wants_counts:
            return Block(keys, blocks.constant(program.constant, count))
        kinds = (types.INT if wants_counts else program.value_type,)
        return Block(
            keys,
            self._column(kinds, count, seen.value_words, seen.least_value, seen.greatest_value),
        )

    def _column(
        self, kinds: tuple[types.Type, ...], count: int, words: int, least: int, greatest: int
    ) -> Column:
        space = self._space
        tags = space.empty(count, np.uint32) if len(kinds) > 1 else None
        if ~least % 2**64 != greatest:
            offsets = space.empty(count + 1, np.int64)
            return Column(kinds, count, space.empty(words, np.uint64), 0, offsets, tags=tags)
        data = space.empty(words, np.uint64) if words else blocks.nothing(0).data
        return Column(kinds, count, data, greatest, tags=tags)

    def _launch(self, batch: _Batch, pass_: _Pass, part: range, block: Block | None) -> _Seen:
        """Short of scratch space, it starts again with more, and then with fewer threads."""
        space, staged, threads = self._space, batch.staged, min(len(part), self._space.threads)
        outputs = (NO_ROWS, NO_ROWS) if block is None else (block.keys, block.values)
        pool_size, module = self._pool_size, self._module(direct=pass_ == _Pass.DIRECT)
        while True:
            summary = space.zeros(len(Status._fields) + len(_Seen._fields), np.uint64)
            launch = Launch(
                data=staged.data,
                status=summary,
                side=self._side,
                pool=space.empty(pool_size, np.uint8) if pool_size else 0,
                pool_size=pool_size,
                cancelled=self._cancelled.ctypes.data,
                columns=staged.columns,
                places=staged.places,
            )
            records = batch.ends, batch.records.start, len(batch.records), part.start
            arguments = (
                launch,
                records,
                pass_,
                batch.wants_counts,
                batch.sizes,
                batch.stops,
                outputs,
            )
            space.run("Emit", len(part), *arguments, module=module, threads=threads)
            words = space.to_host(summary).tolist()
            status = Status(*words[: len(Status._fields)])
            seen = _Seen(*words[len(Status._fields) :])._replace(passed=-status.records % 2**64)
            if self._cancelled[0]:
                raise Cancelled
            larger = max(SMALLEST_POOL, 2 * status.pool_used, 4 * pool_size)
            if not seen.cramped:
                return seen
            if pool_size < space.largest_pool:
                self._pool_size = pool_size = min(larger, space.largest_pool)
            elif threads > _FEWEST_THREADS:
                threads //= 8
            elif pass_ == _Pass.WRITE:  # these records were measured, so they do fit
                pool_size = larger
            else:
                return seen


def _size(pairs: Any, key_words: Any, value_words: Any) -> Any:
    return 8 * (pairs + key_words + value_words)
