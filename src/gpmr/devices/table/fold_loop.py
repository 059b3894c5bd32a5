"""Folding chunks into a hash table, until every record is folded or handed back.

A launch pauses when its table or scratch space is full, or when it has logged many fallback
records. The lane then grows what was full, runs the records that needed it again as a list, and
resumes.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpmr.compiler.program import FoldingProgram
from gpmr.devices.base.costs import ProgramCosts
from gpmr.devices.base.device import Cancelled, MemoryBudget
from gpmr.devices.base.launch import (
    FALLBACK_RECORD,
    NO_LIMIT,
    CompiledDevice,
    DeviceChunk,
    LaunchQueue,
    Mode,
    Status,
    larger_pool,
)
from gpmr.devices.base.listed import Grid, ListRunner
from gpmr.devices.base.record_lists import Indices, Records
from gpmr.devices.memory import side_data
from gpmr.devices.memory.native import NativeSpace
from gpmr.devices.table.hash_table import HashTable, Slots
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.model.outcomes.stops import Stop
from gpmr.model.sources import Bytes

_KERNELS = "PLATFORM/map.h"
_NO_RECORDS: Records = np.empty(0, FALLBACK_RECORD)
# A table that reaches its limit with fewer pairs than this for each key saves too little to be
# filled again.
_MIN_PAIRS_PER_KEY_TO_REFILL = 4
# A core's table of more slots, beside an arena, misses every cache, and partitioning is faster.
_MAX_CORE_SLOTS, _MAX_CORE_ARENA_BYTES = 1 << 20, 32 << 20
_MAX_MERGED_KEYS = 1 << 17  # one thread merges tables, whereas all unload them


class TableAbandoned(Exception):
    """Keys did not repeat in a table's first chunk. Nothing from that chunk or this one counts."""


@dataclass
class TablePolicy:
    """What happens when a table is full, or not worth keeping."""

    evict: Callable[[FoldSession, Slots], None]
    """Takes the slots of a table that has reached the limit."""
    stall: Callable[[], None] | None
    """Called when keys have stopped repeating. It is None if the table must be kept regardless."""


class FoldSession:
    """One compiled function's hash tables on one device, for one job."""

    def __init__(
        self,
        device: CompiledDevice,
        program: FoldingProgram,
        budget: MemoryBudget,
        policy: TablePolicy,
        cancelled: Bytes,
        load: Callable[[NativeSpace, str], Any],
    ) -> None:
        """Take the byte that kernels poll, and the function that builds them when first needed."""
        self.device = device
        self.program = program
        self.policy = policy
        self.cancelled = cancelled
        self.slot_words = 2 + program.state.words
        self.slot_words += -self.slot_words % (device.slot_alignment // 8)
        self.lists = ListRunner(device, device.costs(program.source), budget.scratch)
        # A plain launch's fallback records are untypical, so they have costs of their own.
        self.reruns = ListRunner(device, ProgramCosts(), budget.scratch)
        self.max_pool = budget.scratch
        self._limit = budget.table
        if policy.stall and not device.shares_table:
            most = 8 * self.slot_words * _MAX_CORE_SLOTS + _MAX_CORE_ARENA_BYTES
            self._limit = min(self._limit, most)
        self._tables: list[HashTable] = []
        self._lanes: dict[LaunchQueue, FoldLane] = {}
        self._lock = threading.Lock()
        self._load = partial(load, device.space)
        self._modules: dict[bool, Any] = {}
        self.side = side_data.upload(device.space, program.side) if program.side else 0

    def module(self, *, for_lists: bool) -> Any:
        """Return the kernels for long records' lists, or else for whole chunks and their reruns."""
        if for_lists not in self._modules:
            self._modules[for_lists] = self._load(
                self.device.source_for_lists(self.program, _KERNELS)
                if for_lists
                else self.program.with_entry(_KERNELS)
            )
        return self._modules[for_lists]

    def lane(self, queue: LaunchQueue, *, for_lists: bool) -> FoldLane:
        """Return the lane of a queue, which has the shared table or one of its own."""
        device, module = self.device, self.module(for_lists=for_lists)
        with self._lock:
            if queue not in self._lanes:
                if not (self._tables and device.shares_table):
                    sizes = self.slot_words, device.table_bits, self._limit
                    self._tables.append(HashTable(device.space, module, *sizes))
                self._lanes[queue] = FoldLane(self, queue, self._tables[-1])
            return self._lanes[queue]

    def merged_tables(self) -> list[HashTable]:
        """Merge the lanes' tables while their keys are few, once all lanes have closed."""
        tables = [table for table in self._tables if table.proven]
        self._tables, self._lanes, merged = [], {}, tables[:1]
        del tables[:1]
        while tables:
            is_large = max(merged[0].used()[0], tables[-1].used()[0]) > _MAX_MERGED_KEYS
            if is_large or not merged[0].absorb(tables[-1]):
                break
            tables.pop()
        return merged + tables


class FoldLane:
    """One lane's launches on one table."""

    def __init__(self, session: FoldSession, queue: LaunchQueue, table: HashTable) -> None:
        self._session = session
        self._queue = queue
        self._table = table
        space, buffers = queue.space, queue.launch
        self._common = (
            buffers._replace(  # flattening these for every chunk would take a third of its time
                fallbacks=space.address(buffers.fallbacks),
                cursors=space.address(buffers.cursors),
                status=space.address(buffers.status),
                side=session.side,
                cancelled=session.cancelled.ctypes.data,
            )
        )

    def fold(
        self, uploaded: DeviceChunk, metrics: TaskMetrics, max_rounds: int = NO_LIMIT
    ) -> Records:
        """Fold a chunk, add to the metrics, and return the records that stopped, in input order.

        A table that may be given up takes its first chunk alone, and raises `TableAbandoned` if
        keys do not repeat there.
        """
        table = self._table
        if self._session.policy.stall and table.proven is not True:
            with table.trial:  # alone, so that the table can be dropped whole
                if table.proven is None:
                    table.proven = False
                    stopped = self._fold(uploaded, metrics, max_rounds)
                    table.proven = True
                    return stopped
        self.keep_table()
        return self._fold(uploaded, metrics, max_rounds)

    def keep_table(self) -> None:
        """Commit to the table without a trial, or raise `TableAbandoned` if it has failed one."""
        table = self._table
        if not table.proven:
            with table.trial:
                table.proven = table.proven is not False
        if not table.proven:
            raise TableAbandoned

    def fold_list(self, uploaded: DeviceChunk, records: Records, metrics: TaskMetrics) -> None:
        """Fold some of a chunk's records, and update the entries of those that stop.

        They are not counted in `metrics.records`, but any that prove blank are taken off it.
        """
        self.keep_table()
        self._run_list(uploaded, records, metrics, for_lists=True)

    def _fold(self, uploaded: DeviceChunk, metrics: TaskMetrics, max_rounds: int) -> Records:
        stopped, mode, is_paused = list[Records](), Mode.START, True
        module = self._session.module(for_lists=False)
        while is_paused:
            status, fallbacks = self._launch(
                module, uploaded, metrics, mode=mode, extent=uploaded.extent, max_rounds=max_rounds
            )
            if status.fallbacks:
                stopped.append(self._rerun(uploaded, fallbacks, metrics))
            mode, is_paused = Mode.RESUME, bool(status.paused)
        if not stopped:
            return _NO_RECORDS
        records = np.concatenate(stopped)
        return records.take(np.argsort(records["position"]))

    def _rerun(self, uploaded: DeviceChunk, fallbacks: Records, metrics: TaskMetrics) -> Records:
        """Run the records that lacked space again, and return all that are still stopped."""
        lacked = np.isin(fallbacks["reason"], (Stop.TABLE_FULL, Stop.SCRATCH_FULL))
        again, queue = fallbacks[lacked], self._queue
        if (again["reason"] == Stop.SCRATCH_FULL).any():  # or the launch would pause again at once
            larger = larger_pool(queue.pool_size, queue.last_status())
            queue.ensure_pool(min(larger, self._session.max_pool))
        self._run_list(uploaded, again, metrics, for_lists=False)
        return np.concatenate([fallbacks[~lacked], again[again["reason"] != Stop.FINISHED]])

    def _run_list(
        self, uploaded: DeviceChunk, records: Records, metrics: TaskMetrics, *, for_lists: bool
    ) -> None:
        session = self._session
        module = session.module(for_lists=for_lists)

        def launch(todo: Indices, grid: Grid) -> Status:
            listed = self._queue.space.to_device(records.take(todo).view(np.uint8))
            fields = {"extent": len(todo), "listed": listed, "width": grid.width}
            fields["scratch_per_byte"] = grid.scratch_per_byte
            status, stopped = self._launch(
                module, uploaded, metrics, grid, mode=Mode.LISTED, **fields
            )
            if len(stopped):
                ordered = todo[np.argsort(records["position"][todo])]
                places = np.searchsorted(records["position"][ordered], stopped["position"])
                records.put(ordered[places], stopped)
            return status

        (session.lists if for_lists else session.reruns).run(self._queue, records, launch)

    def _launch(
        self,
        module: Any,
        uploaded: DeviceChunk,
        metrics: TaskMetrics,
        grid: Grid | None = None,
        **fields: Any,
    ) -> tuple[Status, Records]:
        """Launch once with these fields of a `Launch`, and grow the table if it was full."""
        session, queue, space = self._session, self._queue, self._queue.space
        with self._table.in_use() as storage:
            launch = self._common._replace(
                table=storage.words,
                data=uploaded.data,
                pool=queue.pool,
                pool_size=queue.pool_size,
                columns=uploaded.columns,
                locations=uploaded.locations,
                **fields,
            )
            extent = grid.threads if grid else uploaded.extent
            lines = session.program.reads_lines and not grid
            queue.map(module, space.flatten(launch), extent, lines=lines)
            status = queue.last_status()
            self._table.pairs += status.pairs
        if session.cancelled[0]:
            raise Cancelled
        metrics.records += status.records
        metrics.pairs += status.pairs
        if status.fallbacks == 0:
            return status, _NO_RECORDS
        if session.policy.stall and self._table.has_stalled(storage):
            session.policy.stall()
            if not self._table.proven:
                raise TableAbandoned
        fallbacks = space.to_host(
            queue.launch.fallbacks[: FALLBACK_RECORD.itemsize * status.fallbacks]
        ).view(FALLBACK_RECORD)
        if (fallbacks["reason"] == Stop.TABLE_FULL).any():
            self._table.grow(storage, self._evict)
        return status, fallbacks

    def _evict(self, slots: Slots, pairs: int) -> None:
        policy = self._session.policy
        self._table.proven = True  # what has left the table cannot be taken back
        if policy.stall and pairs < _MIN_PAIRS_PER_KEY_TO_REFILL * slots.count:
            policy.stall()
        policy.evict(self._session, slots)


def count_reasons(texts: dict[int, str], stops: NDArray[Any]) -> Counter[str]:
    """Count the stop reasons in an array, by their texts."""
    numbers, counts = np.unique(stops, return_counts=True)
    return Counter(
        {texts[n]: count for n, count in zip(numbers.tolist(), counts.tolist(), strict=True)}
    )
