"""The host's side of kernels/map/emit.h: a compiled function's pairs as blocks, in input order.

One launch measures what each record emits, and after a prefix sum a second writes it. A function
that emits one pair of fixed size needs only the second, and one that emits few uses `filtering`. A
core needs no measuring either, since it takes the records in turn (`one_pass`).
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpmr.compiler.core.values import flag
from gpmr.compiler.program import EmittingProgram
from gpmr.devices.base.device import Cancelled, MemoryBudget
from gpmr.devices.base.launch import NO_LIMIT, DeviceChunk, Launch, LaunchQueue, Status, larger_pool
from gpmr.devices.emit import filtering
from gpmr.devices.emit.one_pass import OnePassEmitter
from gpmr.devices.memory import side_data
from gpmr.devices.memory.native import NO_ROWS, NativeSpace
from gpmr.model import types
from gpmr.model.data import blocks, rows
from gpmr.model.data.blocks import Block, Column
from gpmr.model.outcomes.stops import Stop
from gpmr.model.sources import Bytes

_MEASURE_BYTES_PER_RECORD = 28  # three sizes and a stop reason
_MIN_THREADS = 256  # a launch that lacks scratch space stops shedding threads at this many
_SAMPLE_RECORDS = 4096  # measured to decide whether to filter
_MAX_POOL_BYTES = 256 << 20  # for a launch of all threads, each of which soon takes another record
_TOTALS = ("pairs", "key_words", "value_words")


class NeedsList(Exception):
    """A chunk's records from the number `first` on are too long or slow, or lack scratch space."""

    def __init__(self, first: int, *, is_too_slow: bool) -> None:
        self.first = first
        self.is_too_slow = is_too_slow


class _Pass(IntEnum):
    """What one launch of the kernel does with each record's pairs."""

    MEASURE = 0
    WRITE = 1
    DIRECT = 2
    """Writes without measuring. It has its own build, which needs half the registers."""


class _EmitStats(NamedTuple):
    """What a launch reports: the kernel's `EmitStats`, and then the totals.

    The least and greatest are sizes of rows in words, and a least is stored as its complement.
    `shapes` has a bit for each type of key that was emitted.
    """

    stopped: int
    scratch_full: int
    too_long: int
    too_slow: int
    shapes: int
    least_key: int
    greatest_key: int
    least_value: int
    greatest_value: int
    pairs: int
    key_words: int
    value_words: int
    passed: int = 0
    """The number of lines that are not records. The kernel reports it in its status."""


@dataclass
class EmittedBatch:
    """The pairs that a range of records emitted.

    `counts` and `stops` are on the host, with an item for each record. After filtering, they
    instead have an item for each pair and each record that stopped.
    """

    block: Block
    records: range
    counts: Any = None
    """How many pairs each record emitted. It may be None unless one stopped or the run is `traced`.
    """
    stops: Any = None
    """Why each record stopped, or 0 if it finished. It is None if all finished."""
    positions: Any = None
    """The positions in their chunk of the records that stopped."""
    passed: int = 0
    """How many of `records` are lines that hold no record, such as blank ones."""
    counters: Block = blocks.NO_PAIRS
    """The names and amounts of the function's counters, if the same launch has found them."""


@dataclass
class _Batch:
    """A range of a chunk's records, and on the device what measuring them has found."""

    uploaded: DeviceChunk
    ends: Any
    """For lines, the position of each newline."""
    records: range
    wants_counts: bool
    max_rounds: int | None = None
    """As `TwoPassEmitter.run` takes it."""
    sizes: Any = None
    stops: Any = None


class TwoPassEmitter:
    """Runs one compiled function over chunks, on one device, and yields its pairs as blocks.

    No block is much larger than the budget's `largest`: a record that emits more is handed back.
    Kernels poll the byte in `cancelled`, and are built by `load` when first needed.
    """

    def __init__(
        self,
        space: NativeSpace,
        program: EmittingProgram,
        budget: MemoryBudget,
        cancelled: Bytes,
        load: Callable[[NativeSpace, str], Any] = NativeSpace.load,
    ) -> None:
        self._space = space
        self._program = program
        self._limit = limit = budget.largest
        self._max_pool = min(_MAX_POOL_BYTES, budget.scratch)
        self._load = partial(load, space)
        self._cancelled = cancelled
        self._side = side_data.upload(space, program.side)
        self._pool_size = 0
        stored = [*program.shapes, program.value_type]
        is_fixed = len(stored) == 2 and not any(map(rows.has_heap, stored))
        self._direct = is_fixed and program.emits_once
        self._is_sparse = None if limit >= filtering.OUTPUT_BYTES else False
        self._sieves = program.has_sieve and space.runs_in_order
        self._bytes_seen = 0
        self._sampling = threading.Lock()
        self._filter_source = program.with_entry("PLATFORM/filter.h")
        self._one_pass = (  # counters need the build for two passes anyway
            OnePassEmitter(space, program, self._load, limit, self._max_pool)
            if space.runs_in_order and program.shapes and not program.counts
            else None
        )

    @property
    def runs_records_once(self) -> bool:
        """Whether it runs each record once, as on a core or for one pair of fixed size each."""
        return self._direct or self._one_pass is not None

    def _module(self, *, direct: bool) -> Any:
        return self._load(source_of(self._program.with_entry("map/emit.h"), direct=direct))

    def run(
        self,
        uploaded: DeviceChunk,
        *,
        traced: bool = False,
        counts: bool = False,
        without: Iterable[int] = (),
        stop: int | None = None,
        max_rounds: int | None = None,
    ) -> Iterator[EmittedBatch]:
        """Yield a chunk's pairs in input order, leaving out the records numbered in `without`.

        With `traced`, each batch has its `counts`. With `counts`, the pairs are the names and
        amounts of the function's counters, for the records before the number `stop`.

        Raises:
            NeedsList: The rest of the chunk does not suit a plain launch. That is raised only if
                `max_rounds` is given, which is then that of the launches that may give up.
        """
        queue = uploaded.queue
        may_filter = queue and not (traced or counts) and self._should_filter(queue, uploaded)
        if queue and may_filter and (emitted := self._filter(queue, uploaded)):
            yield from emitted
            return
        whole = replace(self._whole_chunk(uploaded, wants_counts=counts), max_rounds=max_rounds)
        for before, after in pairwise([-1, *sorted(without), len(whole.records[:stop])]):
            yield from self._batches(replace(whole, records=range(before + 1, after)), traced)

    def _whole_chunk(self, uploaded: DeviceChunk, *, wants_counts: bool) -> _Batch:
        if uploaded.queue:
            uploaded.queue.wait()
        if not (self._program.reads_lines and uploaded.extent):
            return _Batch(uploaded, None, range(uploaded.extent), wants_counts)
        ends = self._space.find_byte(uploaded.data, uploaded.extent, ord("\n"))
        return _Batch(uploaded, ends, range(len(ends) - 1), wants_counts)

    def _should_filter(self, queue: LaunchQueue, uploaded: DeviceChunk) -> bool:
        """Return whether few enough lines emit pairs for `filtering`.

        A sample of one chunk decides, once there has been enough input to repay the build. A core
        that can search whole chunks does not wait for that, and filters until a chunk does not fit.
        """
        if self._sieves:
            return self._is_sparse is not False
        if self._is_sparse is None and self._program.reads_lines:
            self._bytes_seen += uploaded.extent
            with self._sampling:
                if self._is_sparse is None and self._bytes_seen >= queue.min_bytes_for_build:
                    batch = self._whole_chunk(uploaded, wants_counts=False)
                    scale = max(1, len(batch.records) / _SAMPLE_RECORDS)
                    stats = self._measure(replace(batch, records=batch.records[:_SAMPLE_RECORDS]))
                    self._is_sparse = filtering.fits(
                        scale * stats.pairs, scale * max(stats.key_words, stats.value_words)
                    )
        return bool(self._is_sparse)

    def _filter(self, queue: LaunchQueue, uploaded: DeviceChunk) -> list[EmittedBatch]:
        launch = queue.launch._replace(
            data=uploaded.data,
            extent=uploaded.extent,
            side=self._side,
            cancelled=self._cancelled.ctypes.data,
            locations=uploaded.locations,
        )
        module = self._load(self._filter_source)
        parts = filtering.run(queue, self._program, module, launch, self._max_pool)
        if self._cancelled[0]:
            raise Cancelled
        if parts is None and self._sieves:
            self._is_sparse = False
        return list(map(_batch_of, parts or ()))

    def _batches(self, whole: _Batch, traced: bool) -> Iterator[EmittedBatch]:
        done, total, counts = whole.records.start, whole.records.stop, whole.wants_counts
        while done < total:
            batch = replace(whole, records=range(done, total))
            if self._direct and not counts and (emitted := self._in_one_pass(batch)):
                yield replace(
                    emitted, counts=np.ones(len(emitted.block), np.int64) if traced else None
                )
                done = emitted.records.stop
                continue
            batch.records = batch.records[: max(1, self._limit // _MEASURE_BYTES_PER_RECORD)]
            if self._one_pass and (emitted := self._appended(self._one_pass, batch)):
                yield emitted
                done = emitted.records.stop
            else:
                yield from self._in_two_passes(batch, traced)
                done = batch.records.stop

    def _appended(self, one_pass: OnePassEmitter, batch: _Batch) -> EmittedBatch | None:
        """Run some of a batch's first records once, or return None if the very first needs more."""
        launch = self._launch_for(batch.uploaded, batch.max_rounds)
        found = one_pass.run(launch, batch.ends, batch.records)
        if self._cancelled[0]:
            raise Cancelled
        if found is None:
            return None
        records = batch.records[: len(found.counts)]
        emitted = EmittedBatch(found.block, records, found.counts, passed=found.passed)
        return emitted if found.stops is None else self._with_stops(emitted, batch, found.stops)

    def _launch_for(self, uploaded: DeviceChunk, max_rounds: int | None) -> Launch:
        """Return a `Launch` on a chunk that still lacks its status and its pool."""
        return Launch(
            data=uploaded.data,
            side=self._side,
            cancelled=self._cancelled.ctypes.data,
            max_rounds=max_rounds or NO_LIMIT,
            columns=uploaded.columns,
            locations=uploaded.locations,
        )

    def _in_one_pass(self, batch: _Batch) -> EmittedBatch | None:
        """Write one fixed-size pair for each record. If any stops, give that up and return None."""
        program = self._program
        key = rows.width(program.shapes[0])
        value = rows.width(program.value_type) if program.constant is None else 0
        batch = replace(
            batch, records=batch.records[: max(1, self._limit // (8 * (key + value) or 4))]
        )
        count = len(batch.records)
        stats = _EmitStats(
            0, 0, 0, 0, 1, ~key, key, ~value, value, count, count * key, count * value
        )
        block = self._allocate(stats, wants_counts=False)
        self._direct = not self._launch(batch, _Pass.DIRECT, range(count), block).stopped
        return EmittedBatch(block, batch.records) if self._direct else None

    def _measure(self, batch: _Batch) -> _EmitStats:
        space, count = self._space, len(batch.records)
        batch.sizes = space.empty(3 * count + 1, np.int64)
        batch.stops = space.empty(count, np.int32)
        return self._launch(batch, _Pass.MEASURE, range(count), None)

    def _in_two_passes(self, batch: _Batch, traced: bool) -> Iterator[EmittedBatch]:
        space, count, stats = self._space, len(batch.records), self._measure(batch)
        if batch.max_rounds and (stats.scratch_full or stats.too_long or stats.too_slow):
            raise NeedsList(batch.records.start, is_too_slow=bool(stats.too_slow))
        space.accumulate(batch.sizes)
        if _block_bytes(stats.pairs, stats.key_words, stats.value_words) > self._limit:
            yield from self._in_parts(batch, stats)
            return
        emitted = EmittedBatch(
            self._write(batch, range(count), stats), batch.records, passed=stats.passed
        )
        if traced or stats.stopped:
            emitted.counts = np.diff(space.to_host(batch.sizes[: count + 1]))
        yield (
            self._with_stops(emitted, batch, space.to_host(batch.stops))
            if stats.stopped
            else emitted
        )

    def _in_parts(self, batch: _Batch, stats: _EmitStats) -> Iterator[EmittedBatch]:
        """Write a measured batch that is past the limit as several blocks."""
        count, stops = len(batch.records), self._space.to_host(batch.stops)
        sizes = np.diff(self._space.to_host(batch.sizes)).reshape(3, count)
        before = np.append(0, np.cumsum(_block_bytes(*sizes)))
        start = 0
        while start < count:
            stop = int(np.searchsorted(before, before[start] + self._limit, "right")) - 1
            if stop == start and not batch.wants_counts:
                stops[start], sizes[:, start] = Stop.TOO_MANY_PAIRS, 0
            part = slice(start, max(stop, start + 1))
            totals = dict(zip(_TOTALS, sizes[:, part].sum(axis=1).tolist(), strict=True))
            block = self._write(batch, range(count)[part], stats._replace(**totals))
            emitted = EmittedBatch(block, batch.records[part], sizes[0, part])
            emitted.passed = 0 if start else stats.passed
            yield self._with_stops(emitted, batch, stops[part])
            start = part.stop

    def _with_stops(self, emitted: EmittedBatch, batch: _Batch, stops: Any) -> EmittedBatch:
        """Add the reasons and positions of the records that stopped, if any did."""
        if not stops.any():
            return emitted
        space, positions = self._space, emitted.records.start + np.flatnonzero(stops)
        if batch.ends is not None:
            positions = space.to_host(space.pick(batch.ends, space.to_device(positions)))
        return replace(emitted, stops=stops, positions=positions)

    def _write(self, batch: _Batch, part: range, stats: _EmitStats) -> Block:
        if not stats.pairs:
            return blocks.NO_PAIRS
        block = self._allocate(stats, wants_counts=batch.wants_counts)
        self._launch(batch, _Pass.WRITE, part, block)
        return block

    def _allocate(self, stats: _EmitStats, *, wants_counts: bool) -> Block:
        program, count = self._program, stats.pairs
        shapes = (types.STR,) if wants_counts else tuple(program.shapes)
        if stats.shapes.bit_count() == 1:
            shapes = (shapes[stats.shapes.bit_length() - 1],)
        keys = self._column(shapes, count, stats.key_words, stats.least_key, stats.greatest_key)
        if program.constant is not None and not wants_counts:
            return Block(keys, blocks.constant(program.constant, count))
        row_types = (types.INT if wants_counts else program.value_type,)
        return Block(
            keys,
            self._column(
                row_types, count, stats.value_words, stats.least_value, stats.greatest_value
            ),
        )

    def _column(
        self, row_types: tuple[types.Type, ...], count: int, words: int, least: int, greatest: int
    ) -> Column:
        """Allocate a column, with offsets unless all its rows have the same size."""
        space = self._space
        tags = space.empty(count, np.uint32) if len(row_types) > 1 else None
        if ~least % 2**64 != greatest:
            offsets = space.empty(count + 1, np.int64)
            return Column(row_types, count, space.empty(words, np.uint64), 0, offsets, tags=tags)
        data = space.empty(words, np.uint64) if words else blocks.nothing(0).data
        return Column(row_types, count, data, greatest, tags=tags)

    def _launch(self, batch: _Batch, pass_: _Pass, part: range, block: Block | None) -> _EmitStats:
        """Run one pass over a part of a batch.

        If scratch space runs out, start again with a larger pool. Unless a list can take the
        records, then do so with fewer threads.
        """
        space, threads = self._space, min(len(part), self._space.threads)
        common = self._launch_for(
            batch.uploaded, None if pass_ == _Pass.WRITE else batch.max_rounds
        )
        outputs = (NO_ROWS, NO_ROWS) if block is None else (block.keys, block.values)
        pool_size, module = self._pool_size, self._module(direct=pass_ == _Pass.DIRECT)
        while True:
            summary = space.zeros(len(Status._fields) + len(_EmitStats._fields), np.uint64)
            pool = space.empty(pool_size, np.uint8) if pool_size else 0
            launch = common._replace(status=summary, pool=pool, pool_size=pool_size)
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
            stats = _EmitStats(*words[len(Status._fields) :])._replace(
                passed=-status.records % 2**64
            )
            if self._cancelled[0]:
                raise Cancelled
            larger = larger_pool(pool_size, status)
            if not stats.scratch_full:
                return stats
            if pool_size < self._max_pool:
                self._pool_size = pool_size = min(larger, self._max_pool)
            elif pass_ != _Pass.WRITE and batch.max_rounds:
                return stats
            elif threads > _MIN_THREADS:
                threads //= 8
            elif pass_ == _Pass.WRITE or batch.wants_counts:  # these are known to fit
                pool_size = larger
            else:
                return stats


def _batch_of(found: filtering.Filtered) -> EmittedBatch:
    emitted = EmittedBatch(found.block, range(found.records))
    if len(found.fallbacks):
        emitted.positions = found.fallbacks["position"]
        places = np.searchsorted(found.positions, emitted.positions)
        emitted.counts = np.insert(np.ones(len(found.block), np.int64), places, 0)
        emitted.stops = np.insert(
            np.zeros(len(found.block), int), places, found.fallbacks["reason"]
        )
    return emitted


def source_of(with_kernel: str, *, direct: bool) -> str:
    """Return the source of a program with kernels/map/emit.h, for one pass or else for two."""
    return f"namespace gpmr {{ constexpr bool DIRECT = {flag(direct)}; }}\n{with_kernel}"


def _block_bytes(pairs: Any, key_words: Any, value_words: Any) -> Any:
    return 8 * (pairs + key_words + value_words)
