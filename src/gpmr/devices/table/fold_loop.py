"""Folding chunks into a table, until every record is folded or handed back.

A launch pauses when its table or scratch space is full, or when it has written many notes. The
lane then makes room, runs the records that lacked it again, and resumes.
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
from gpmr.devices.base.launch import NOTE, CompiledDevice, DeviceChunk, LaunchQueue, Mode
from gpmr.devices.table.hash_table import HashTable, Slots
from gpmr.model.outcomes.partial import TaskMetrics
from gpmr.model.outcomes.stops import Stop
from gpmr.model.sources import Bytes

Notes = NDArray[np.void]

_NO_NOTES: Notes = np.empty(0, NOTE)
_WORTH_REFILLING = 4  # pairs for each key of a full table


class TableAbandoned(Exception):
    """Keys did not repeat in a table's first chunk. Nothing of that chunk or this one counts."""


@dataclass
class TablePolicy:
    """When a table is left behind."""

    limit: int
    evict: Callable[[FoldSession, Slots], None]
    """Takes the slots of a table that has reached the limit."""
    stall: Callable[[], None] | None
    """Hears that keys have stopped repeating, if a table may be given up for that."""


class FoldSession:
    """One job's tables on one device."""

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
        device = self.device
        with self._lock:
            if not (self._tables and device.shares_table):
                sizes = self.slot_words, device.table_bits, self.policy.limit
                self._tables.append(HashTable(device.space, self.module, *sizes))
            return FoldLane(self, queue, self._tables[-1])

    def merged_tables(self) -> list[HashTable]:
        """As few as the limit allows, once all lanes have closed."""
        tables = [table for table in self._tables if table.proven]
        self._tables, merged = [], tables[:1]
        del tables[:1]
        while tables:
            if not merged[-1].absorb(table := tables.pop()):
                merged.append(table)
        return merged


class FoldLane:
    def __init__(self, session: FoldSession, queue: LaunchQueue, table: HashTable) -> None:
        self._session = session
        self._queue = queue
        self._table = table
        space, own = queue.space, queue.launch
        self._common = (
            own._replace(  # flattening these for every chunk would take a third of its time
                notes=space.address(own.notes),
                cursors=space.address(own.cursors),
                status=space.address(own.status),
                side=space.address(session.side),
                cancelled=session.cancelled.ctypes.data,
            )
        )

    def fold(self, staged: DeviceChunk) -> tuple[TaskMetrics, dict[int, int]]:
        """Also gives the records for CPython, by position, with what each has already given."""
        table = self._table
        if self._session.policy.stall is None:
            table.proven = True
        if not table.proven:
            with table.trial:  # alone, so that the table can be dropped whole
                if table.proven is None:
                    table.proven = False
                    outcome = self._fold(staged)
                    table.proven = True
                    return outcome
            if not table.proven:
                raise TableAbandoned
        return self._fold(staged)

    def _fold(self, staged: DeviceChunk) -> tuple[TaskMetrics, dict[int, int]]:
        metrics, handed_back = TaskMetrics(), list[Notes]()
        mode, paused = Mode.START, True
        while paused:
            again, paused = self._launch(staged, mode, _NO_NOTES, metrics, handed_back)
            while len(again):
                again, _ = self._launch(staged, Mode.REDO, again, metrics, handed_back)
            mode = Mode.RESUME
        if not any(map(len, handed_back)):
            return metrics, {}
        notes = np.concatenate(handed_back)
        notes = notes[np.argsort(notes["position"])]
        metrics.reasons = reasons_of(self._session.program.reasons, notes["reason"])
        return metrics, dict(zip(notes["position"].tolist(), notes["given"].tolist(), strict=True))

    def _launch(
        self,
        staged: DeviceChunk,
        mode: Mode,
        redo: Notes,
        metrics: TaskMetrics,
        handed_back: list[Notes],
    ) -> tuple[Notes, bool]:
        """The records to run again, for which there is now more room, and whether it paused."""
        session, queue, space = self._session, self._queue, self._queue.space
        extent = len(redo) if mode == Mode.REDO else staged.extent
        lines = session.program.reads_lines and mode != Mode.REDO
        with self._table.in_use() as storage:
            launch = self._common._replace(
                table=storage.words,
                data=staged.data,
                extent=extent,
                mode=mode,
                redo=space.to_device(redo.view(np.uint8)) if len(redo) else 0,
                pool=queue.pool,
                pool_size=0 if queue.pool is None else len(queue.pool),
                columns=staged.columns,
                places=staged.places,
            )
            queue.map(session.module, space.flatten(launch), extent, lines=lines)
            status = queue.last_status()
            self._table.pairs += status.pairs
        if session.cancelled[0]:
            raise Cancelled
        metrics.records += status.records
        metrics.pairs += status.pairs
        if status.notes == 0:
            return _NO_NOTES, False
        if session.policy.stall and self._table.has_stalled(storage):
            session.policy.stall()
            if not self._table.proven:
                raise TableAbandoned
        notes = space.to_host(queue.launch.notes[: NOTE.itemsize * status.notes]).view(NOTE)
        again = notes["reason"] == Stop.TABLE_FULL
        if again.any():
            self._table.grow(storage, self._evict)
        cramped = notes["reason"] == Stop.SCRATCH_FULL
        stuck = mode == Mode.REDO and cramped.sum() == extent
        if cramped.any() and (queue.grow_pool(status.pool_used) or not stuck):
            again |= cramped
        handed_back.append(notes[~again])
        return notes[again], bool(status.paused)

    def _evict(self, slots: Slots, pairs: int) -> None:
        policy = self._session.policy
        self._table.proven = True  # what has left the table cannot be taken back
        if policy.stall and pairs < _WORTH_REFILLING * slots.count:
            policy.stall()
        policy.evict(self._session, slots)


def reasons_of(texts: dict[int, str], stops: NDArray[Any]) -> Counter[str]:
    numbers, counts = np.unique(stops, return_counts=True)
    return Counter(
        {texts[n]: count for n, count in zip(numbers.tolist(), counts.tolist(), strict=True)}
    )
