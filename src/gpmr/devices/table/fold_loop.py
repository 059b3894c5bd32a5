"""Folding chunks into a hash table, until every record is folded or handed back.

A launch pauses when its table or scratch space is full, or when it has logged many fallback
records. The lane then grows what was full, runs the records that needed it again, and resumes.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpmr.compiler.program import FoldingProgram
from gpmr.devices.base.device import Cancelled
from gpmr.devices.base.launch import FALLBACK_RECORD, CompiledDevice, DeviceChunk, LaunchQueue, Mode
from gpmr.devices.table.hash_table import HashTable, Slots
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.model.outcomes.stops import Stop
from gpmr.model.sources import Bytes

Fallbacks = NDArray[np.void]

_NO_FALLBACKS: Fallbacks = np.empty(0, FALLBACK_RECORD)
# A table that reaches its limit with fewer pairs than this for each key saves too little to be
# filled again.
_MIN_PAIRS_PER_KEY_TO_REFILL = 4


class TableAbandoned(Exception):
    """Keys did not repeat in a table's first chunk. Nothing from that chunk or this one counts."""


@dataclass
class TablePolicy:
    """How large a table may grow, and what happens when it is full or not worth keeping."""

    limit: int
    """The most bytes for one table."""
    evict: Callable[[FoldSession, Slots], None]
    """Takes the slots of a table that has reached the limit."""
    stall: Callable[[], None] | None
    """Called when keys have stopped repeating. It is None if the table must be kept regardless."""


class FoldSession:
    """One compiled function's hash tables on one device, for one job."""

    def __init__(
        self, device: CompiledDevice, program: FoldingProgram, policy: TablePolicy, cancelled: Bytes
    ) -> None:
        self.device = device
        self.program = program
        self.policy = policy
        self.cancelled = cancelled
        self.slot_words = 2 + program.state.words
        self.slot_words += -self.slot_words % (device.slot_alignment // 8)
        self._tables: list[HashTable] = []
        self._lock = threading.Lock()
        self.module = device.space.load(program.with_entry("PLATFORM/map.h"))
        self.side = device.space.copy(program.side)

    def lane(self, queue: LaunchQueue) -> FoldLane:
        """Open a lane, on the shared table or on a new one of its own."""
        device = self.device
        with self._lock:
            if not (self._tables and device.shares_table):
                sizes = self.slot_words, device.table_bits, self.policy.limit
                self._tables.append(HashTable(device.space, self.module, *sizes))
            return FoldLane(self, queue, self._tables[-1])

    def merged_tables(self) -> list[HashTable]:
        """Merge the lanes' tables into as few as the limit allows, once all lanes have closed."""
        tables = [table for table in self._tables if table.proven]
        self._tables, merged = [], tables[:1]
        del tables[:1]
        while tables:
            if not merged[-1].absorb(table := tables.pop()):
                merged.append(table)
        return merged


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
                side=space.address(session.side),
                cancelled=session.cancelled.ctypes.data,
            )
        )

    def fold(self, uploaded: DeviceChunk) -> tuple[TaskMetrics, dict[int, int]]:
        """Fold a chunk, and return its metrics and the records that are handed back.

        The second maps a record's position to the number of pairs and counts that it has already
        emitted. A table that may be given up takes its first chunk alone, and raises
        `TableAbandoned` if keys do not repeat there.
        """
        table = self._table
        if self._session.policy.stall is None:
            table.proven = True
        if not table.proven:
            with table.trial:  # alone, so that the table can be dropped whole
                if table.proven is None:
                    table.proven = False
                    outcome = self._fold(uploaded)
                    table.proven = True
                    return outcome
            if not table.proven:
                raise TableAbandoned
        return self._fold(uploaded)

    def _fold(self, uploaded: DeviceChunk) -> tuple[TaskMetrics, dict[int, int]]:
        metrics, handed_back = TaskMetrics(), list[Fallbacks]()
        mode, paused = Mode.START, True
        while paused:
            again, paused = self._launch(uploaded, mode, _NO_FALLBACKS, metrics, handed_back)
            while len(again):
                again, _ = self._launch(uploaded, Mode.REDO, again, metrics, handed_back)
            mode = Mode.RESUME
        if not any(map(len, handed_back)):
            return metrics, {}
        fallbacks = np.concatenate(handed_back)
        fallbacks = fallbacks[np.argsort(fallbacks["position"])]
        metrics.reasons = count_reasons(self._session.program.reasons, fallbacks["reason"])
        return metrics, dict(
            zip(fallbacks["position"].tolist(), fallbacks["emitted"].tolist(), strict=True)
        )

    def _launch(
        self,
        uploaded: DeviceChunk,
        mode: Mode,
        redo: Fallbacks,
        metrics: TaskMetrics,
        handed_back: list[Fallbacks],
    ) -> tuple[Fallbacks, bool]:
        """Launch once, and grow whatever was full.

        Return the records to run again on the device, and whether the launch paused. Those for
        CPython are added to `handed_back`.
        """
        session, queue, space = self._session, self._queue, self._queue.space
        extent = len(redo) if mode == Mode.REDO else uploaded.extent
        lines = session.program.reads_lines and mode != Mode.REDO
        with self._table.in_use() as storage:
            launch = self._common._replace(
                table=storage.words,
                data=uploaded.data,
                extent=extent,
                mode=mode,
                redo=space.to_device(redo.view(np.uint8)) if len(redo) else 0,
                pool=queue.pool,
                pool_size=0 if queue.pool is None else len(queue.pool),
                columns=uploaded.columns,
                locations=uploaded.locations,
            )
            queue.map(session.module, space.flatten(launch), extent, lines=lines)
            status = queue.last_status()
            self._table.pairs += status.pairs
        if session.cancelled[0]:
            raise Cancelled
        metrics.records += status.records
        metrics.pairs += status.pairs
        if status.fallbacks == 0:
            return _NO_FALLBACKS, False
        if session.policy.stall and self._table.has_stalled(storage):
            session.policy.stall()
            if not self._table.proven:
                raise TableAbandoned
        fallbacks = space.to_host(
            queue.launch.fallbacks[: FALLBACK_RECORD.itemsize * status.fallbacks]
        ).view(FALLBACK_RECORD)
        again = fallbacks["reason"] == Stop.TABLE_FULL
        if again.any():
            self._table.grow(storage, self._evict)
        scratch_full = fallbacks["reason"] == Stop.SCRATCH_FULL
        stuck = mode == Mode.REDO and scratch_full.sum() == extent
        if scratch_full.any() and (queue.grow_pool(status.pool_used) or not stuck):
            again |= scratch_full
        handed_back.append(fallbacks[~again])
        return fallbacks[again], bool(status.paused)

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
