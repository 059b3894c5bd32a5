"""What the CPU and CUDA devices share: running a chunk until every record is folded or handed back.

A launch pauses when its table or scratch space is full, or when it has written many notes. The
lane then makes room, runs the records that lacked it again, and resumes.
"""

from __future__ import annotations

import threading
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpmr.compiler.program import Program
from gpmr.devices import base
from gpmr.devices.launch import NOTE, NOTE_LIMIT, NOTHING, Buffer, Launch, Mode, Queue, buffer_of
from gpmr.devices.table import Table
from gpmr.model.blocks import Partial, folding
from gpmr.model.folds import Reducer
from gpmr.model.plan import Step
from gpmr.model.sources import Split
from gpmr.model.stops import Stop

Notes = NDArray[np.void]

_NO_NOTES: Notes = np.empty(0, NOTE)
_SMALLEST_POOL = 1 << 20
_LARGEST_IDLE_POOL = 64 << 20


class CompiledDevice(base.Device):
    table_bits: int
    slot_alignment: int
    shares_table: bool
    """Whether all lanes fold into one table, or each into its own."""

    def __init__(self) -> None:
        self._idle: list[Queue] = []

    @abstractmethod
    def load(self, source: str) -> Any:
        """The program's entry points, built if need be."""

    @abstractmethod
    def new_queue(self) -> Queue: ...

    @abstractmethod
    def guard(self) -> AbstractContextManager[None]:
        """Makes this the thread's device, and turns its own exceptions into `DeviceError`."""

    def open(self, step: Step, program: Program | None) -> base.Session:
        assert program is not None
        return _Session(self, program, step.reducer)

    def close(self) -> None:
        self._idle.clear()

    @contextmanager
    def queue(self) -> Iterator[Queue]:
        """One that an error interrupts is not used again."""
        with self.guard():
            try:
                queue = self._idle.pop()
            except IndexError:
                queue = self.new_queue()
            yield queue
            if queue.pool.size > _LARGEST_IDLE_POOL:
                queue.pool = NOTHING
            self._idle.append(queue)


class _Session(base.Session):
    def __init__(self, device: CompiledDevice, program: Program, reducer: Reducer) -> None:
        self.program = program
        self._reducer = reducer
        self._device = device
        self._tables: list[Table] = []
        self._lanes: list[_Lane] = []
        self._lock = threading.Lock()
        with device.queue() as queue:
            self.kernels = device.load(program.source)
            self.side = queue.upload(np.frombuffer(program.side, np.uint8))
            self._flag = queue.shared(8)
            self.cancelled = buffer_of(self._flag)

    @contextmanager
    def lane(self) -> Iterator[base.Lane]:
        device = self._device
        with device.queue() as queue:
            with self._lock:
                if not (self._tables and device.shares_table):
                    words = 2 + self.program.state.words
                    words += -words % (device.slot_alignment // 8)
                    self._tables.append(Table(queue, self.kernels, words, device.table_bits))
                self._lanes.append(lane := _Lane(self, queue, self._tables[-1]))
            yield lane.map

    def cancel(self) -> None:
        self._flag[0] = 1

    def check(self) -> None:
        if self._flag[0]:
            raise base.Cancelled

    def collect(self) -> Partial:
        from gpmr.devices import slots

        if not self._tables:
            return Partial()
        lanes, self._lanes = self._lanes, []
        records, pairs = sum(lane.records for lane in lanes), sum(lane.pairs for lane in lanes)
        del lanes  # they keep the tables alive
        with self._device.queue() as queue:
            table = self._tables.pop()
            while self._tables:
                table.absorb(queue, self._tables.pop())
            rows, arena = table.download(queue)
        with folding(self._reducer):
            out = slots.read(self.program, rows, arena)
        out.records, out.pairs = records, pairs
        return out


class _Lane:
    def __init__(self, session: _Session, queue: Queue, table: Table) -> None:
        self.records = self.pairs = 0
        self._session = session
        self._queue = queue
        self._table = table
        self._address = self._extent = 0

    def map(self, split: Split) -> base.Outcome:
        chunk = split.load(self._queue.staging)
        data, self._extent = chunk.packed()
        if self._extent == 0:
            return None
        self._address = self._queue.stage(data, split.copies())
        handed_back: list[Notes] = []
        mode, paused = Mode.START, True
        while paused:
            again, paused = self._launch(mode, NOTHING, handed_back)
            while len(again):
                redo = self._queue.upload(again.view(np.uint8))
                again, _ = self._launch(Mode.REDO, redo, handed_back)
            mode = Mode.RESUME
        if not any(map(len, handed_back)):
            return None
        notes = np.concatenate(handed_back)
        notes = notes[np.argsort(notes["position"])]
        numbers, counts = np.unique(notes["reason"], return_counts=True)
        texts = [self._session.program.reasons[number] for number in numbers.tolist()]
        given = dict(zip(notes["position"].tolist(), notes["given"].tolist(), strict=True))
        return base.HandBack(chunk, given, Counter(dict(zip(texts, counts.tolist(), strict=True))))

    def _launch(self, mode: Mode, redo: Buffer, handed_back: list[Notes]) -> tuple[Notes, bool]:
        """The records to run again, for which there is now more room, and whether it paused."""
        session, queue = self._session, self._queue
        extent = redo.size // NOTE.itemsize if mode == Mode.REDO else self._extent
        launch = Launch(
            data=self._address,
            extent=extent,
            rows=self._extent,
            mode=mode,
            redo=redo.address,
            notes=queue.notes.address,
            note_limit=NOTE_LIMIT,
            cursors=queue.cursors.address,
            status=queue.status.address,
            outcome=queue.outcome.address,
            side=session.side.address,
            pool=queue.pool.address,
            pool_size=queue.pool.size,
            cancelled=session.cancelled.address,
        )
        lines = session.program.reads_lines and mode != Mode.REDO
        with self._table.in_use() as storage:
            queue.map(session.kernels, storage.arguments + launch, extent, lines=lines)
        status = queue.last_status()
        session.check()
        self.records += status.records
        self.pairs += status.pairs
        if status.notes == 0:
            return _NO_NOTES, False
        notes = queue.download(queue.notes, NOTE.itemsize * status.notes).view(NOTE)
        again = notes["reason"] == Stop.TABLE_FULL
        if again.any():
            self._table.grow(queue, storage)
        cramped = notes["reason"] == Stop.SCRATCH_FULL
        stuck = mode == Mode.REDO and cramped.sum() == extent
        if cramped.any() and (self._grow_pool(status.pool_used) or not stuck):
            again |= cramped
        handed_back.append(notes[~again])
        return notes[again], bool(status.paused)

    def _grow_pool(self, wanted: int) -> bool:
        queue = self._queue
        if queue.pool.size >= queue.largest_pool:
            return False
        size = max(_SMALLEST_POOL, 2 * wanted, 4 * queue.pool.size)
        queue.pool = queue.empty(min(size, queue.largest_pool))
        return True
