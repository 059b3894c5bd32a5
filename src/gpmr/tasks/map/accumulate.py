"""The "accumulate" strategy: the map folds pairs into hash tables, and CPython's into a dict.

A full table or dict is emptied into the shuffle as fold states. If that never happens and the keys
are few, the result comes straight from the tables, with no sort.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np

from gpmr.compiler.program import EmittingProgram, FoldingProgram, compile_unloading
from gpmr.devices.base.launch import CompiledDevice, DeviceChunk, LaunchQueue
from gpmr.devices.base.record_lists import Indices, Records
from gpmr.devices.emit.two_pass import TwoPassEmitter
from gpmr.devices.memory.native import NO_ROWS
from gpmr.devices.python import worker_folds
from gpmr.devices.python.worker_folds import NO_RECORDS, Folded
from gpmr.devices.table import fold_loop
from gpmr.devices.table.fold_loop import FoldSession, TableAbandoned, TablePolicy
from gpmr.devices.table.hash_table import HashTable, Slots
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Column
from gpmr.model.folds import Reducer
from gpmr.model.outcomes.failures import folding
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.model.outcomes.partial import PartialResult
from gpmr.model.outcomes.stops import Stop
from gpmr.model.plan import Udf
from gpmr.model.sources import Layout, Split
from gpmr.tasks.base.context import Lanes, TaskContext
from gpmr.tasks.base.hand_backs import HandBacks
from gpmr.tasks.base.tiers import Tiers
from gpmr.tasks.shuffle.sort import Shuffle

# Up to this many keys become Python objects sooner than the kernels to finish them would compile.
_MAX_KEYS_AS_OBJECTS = 1 << 17
_MAX_KEYS_PASSED_AS_OBJECTS = 1 << 11  # the next step would have to pack them again
_DICT_ENTRY_BYTES = 256  # roughly, with its key and its state
_MAX_MERGED_STATES = 1 << 19  # one thread merges so many sooner than the shuffle would compile
_MERGE_FAN_IN = 4  # of the states that Python workers have left at the end of the input


class AccumulatedStates:
    """The fold states that all of a step's inputs have left in hash tables and in CPython."""

    def __init__(self, context: TaskContext, fold: Reducer, shuffle: Shuffle) -> None:
        self.context = context
        self.fold = fold
        self.shuffle = shuffle
        self.sessions: list[FoldSession] = []
        self.is_used = False
        self.max_keys = context.resources.memory // (8 * _DICT_ENTRY_BYTES)
        """The most keys that may be held as Python objects."""
        self.has_many_keys = False
        """Whether further states had better go straight to the shuffle than into the dict."""
        self._in_python = PartialResult()
        self._merged = 0  # states, of which many may have had the same key

    def absorb(self, more: PartialResult) -> None:
        """Merge some states into the dict, on the executor's own thread.

        Any task may call it. A dict that grows too large moves to the shuffle.
        """
        task = self.context.executor.current_task()

        def in_python() -> PartialResult | None:
            more.metrics.number_skips(task)
            self.context.add_metrics(more.metrics)
            self._in_python.absorb(more, self.fold)
            keys, self._merged = len(self._in_python.states), self._merged + len(more.states)
            is_slow = keys > _MAX_KEYS_AS_OBJECTS and self._merged > _MAX_MERGED_STATES
            self.has_many_keys |= is_slow or keys >= self.max_keys
            if keys < self.max_keys:
                return None
            full, self._in_python = self._in_python, PartialResult()
            return full

        if full := self.context.executor.call_on_main_thread(in_python):
            self._to_shuffle(full)

    def evict(self, session: FoldSession, slots: Slots) -> None:
        """Move a table's slots into the shuffle.

        The slots that a kernel cannot unload, counters and sums past 64 bits, are decoded in
        CPython.
        """
        if not slots.count:
            return
        space, program = session.device.space, self._unloading_program(session.program)
        budget = self.context.memory_budget(session.device)
        column = Column((), slots.count, slots.words, session.slot_words)
        uploaded = DeviceChunk(None, slots.count, slots.arena, (NO_ROWS, column, NO_ROWS, 0))  # type: ignore[arg-type]
        for batch in TwoPassEmitter(space, program, budget, session.cancelled).run(uploaded):
            self.shuffle.add(batch.block, states=True)
            if batch.stops is not None:
                words = space.take(column, space.to_device(batch.positions)).data
                self._to_shuffle(
                    self._decode(session, Slots(words, len(batch.positions), slots.arena))
                )

    def finish(self, *, is_all: bool) -> tuple[list[Any], list[Any]] | None:
        """Return the result's keys and values, or move all states to the shuffle and return None.

        There is a result only if the states cover all the input (`is_all`), and their keys are few.
        """
        sessions, self.sessions = self.sessions, []  # which refer back to this
        with self.context.space.activate():
            tables = [(session, table) for session in sessions for table in session.merged_tables()]
            usage = [table.used() for _, table in tables]
            feeds_step = self.context.options.feeds_step
            most = _MAX_KEYS_PASSED_AS_OBJECTS if feeds_step else _MAX_KEYS_AS_OBJECTS
            if is_all and self.shuffle.is_empty and sum(keys for keys, _ in usage) <= most:
                for (session, table), used in zip(tables, usage, strict=True):
                    self._in_python.absorb(self._decode(session, table.slots(used)), self.fold)
                return self._in_python.finish(self.fold)
        tasks = [partial(self._unload, *pair) for pair in tables]
        if self._in_python.states or self._in_python.blocks:
            tasks.append(partial(self._to_shuffle, self._in_python))
        self.context.for_each(tasks, lambda task: task())
        return None

    def _unloading_program(self, table: FoldingProgram) -> EmittingProgram:
        """Return the program that turns slots into pairs. Each of a worker's tasks needs it."""
        programs, key = self.context.options.programs, (compile_unloading, id(table))
        if key not in programs:
            programs[key] = compile_unloading(self.fold, table), table  # held, to keep its id
        program: EmittingProgram = programs[key][0]
        return program

    def _unload(self, session: FoldSession, table: HashTable) -> None:
        with session.device.space.activate():
            self.evict(session, table.slots())

    def _decode(self, session: FoldSession, slots: Slots) -> PartialResult:
        from gpmr.devices.table import decode

        to_host = session.device.space.to_host
        words = to_host(slots.words).reshape(slots.count, session.slot_words)
        with folding(self.fold):
            out = decode.read(session.program, words, to_host(slots.arena))
        self.context.add_metrics(out.metrics)
        return out

    def _to_shuffle(self, states: PartialResult) -> None:
        self.shuffle.add(blocks.of_pairs(*states.unordered()), states=True)


class Accumulator:
    """The folding of one input into `AccumulatedStates`.

    Under "auto" it stops being `active` when a table no longer pays, and the rest of the input goes
    to the shuffle.
    """

    def __init__(
        self,
        into: AccumulatedStates,
        udf: Udf,
        program: FoldingProgram | None,
        layout: Layout,
        *,
        auto: bool,
    ) -> None:
        self.active = True
        self.program = program
        into.is_used = True
        self._into = into
        self._udf = udf
        self._auto = auto
        context, device = into.context, into.context.device
        self._carried: list[bytes] = []  # see devices/python/worker_folds.py
        self._max_carried = into.max_keys // context.resources.python.lanes
        if isinstance(device, CompiledDevice) and program:
            with device.space.activate():
                self._session = self._new_session(program, device)
            self._tiers = Tiers(context, program, layout, partial(self._session_on, program))
            self._hand_backs = HandBacks(context, udf)

    def fold(self, uploaded: DeviceChunk) -> bool:
        """Fold a chunk that a lane has uploaded, and return whether it was taken."""
        if not self.active:
            return False
        metrics, program = TaskMetrics(), self._session.program
        try:
            stopped = self._fold_compiled(uploaded, metrics)
        except TableAbandoned:
            return False
        metrics.compiled[self._session.device.tier] = metrics.records - len(stopped)
        if len(stopped):
            metrics.reasons = fold_loop.count_reasons(program.reasons, stopped["reason"])
        self._into.context.add_metrics(metrics)
        if len(stopped):
            emitted = zip(stopped["position"].tolist(), stopped["emitted"].tolist(), strict=True)
            for outcome in self._hand_backs.fold(uploaded, dict(emitted)):
                self._into.absorb(outcome)
        return True

    def _fold_compiled(self, uploaded: DeviceChunk, metrics: TaskMetrics) -> Records:
        """Fold a chunk in compiled code, and return the records that only CPython can finish."""
        tiers, queue = self._tiers, uploaded.queue
        assert queue is not None
        lane = partial(self._session.lane, queue)
        if self._session.device.tier == "cpu":  # which gains nothing by another order
            return lane(for_lists=False).fold(uploaded, metrics)
        if listed := tiers.listed(uploaded):
            lane(for_lists=True).keep_table()
            metrics.records = len(listed.lengths)
            lists = (records for _, records in listed.lists())
            return np.concatenate(
                [self._fold_list(uploaded, r, np.arange(len(r)), metrics) for r in lists]
            )
        began = queue.seconds
        stopped = lane(for_lists=False).fold(uploaded, metrics, tiers.max_rounds(uploaded))
        tiers.add_plain(uploaded, metrics.records, queue.seconds - began)
        chosen = tiers.unfit(uploaded, stopped)
        return self._fold_list(uploaded, stopped, chosen, metrics) if len(chosen) else stopped

    def _fold_list(
        self, uploaded: DeviceChunk, records: Records, chosen: Indices, metrics: TaskMetrics
    ) -> Records:
        """Fold the `chosen` records of a list, and return all that are still stopped."""
        parts: list[TaskMetrics] = []

        def fold_list(
            session: FoldSession,
            queue: LaunchQueue,
            chunk: DeviceChunk,
            listed: Records,
            _: Indices,
        ) -> None:
            parts.append(part := TaskMetrics())
            session.lane(queue, for_lists=True).fold_list(chunk, listed, part)

        self._tiers.run(uploaded, records, chosen, fold_list)
        for part in parts:
            metrics.add(part)
        return records.compress(records["reason"] != Stop.FINISHED)

    def _session_on(self, program: FoldingProgram, device: CompiledDevice) -> FoldSession:
        is_own = device is self._session.device
        session = self._session if is_own else self._new_session(program, device)
        session.module(for_lists=True)
        return session

    def _new_session(self, program: FoldingProgram, device: CompiledDevice) -> FoldSession:
        context = self._into.context
        policy = TablePolicy(self._into.evict, self._stall if self._auto else None)
        budget, flag = context.memory_budget(device), context.cancel_flag(device.space)
        session = FoldSession(device, program, budget, policy, flag, context.load)
        self._into.sessions.append(session)
        return session

    def run_in_workers(self, split: Split) -> None:
        """Fold a split in a Python worker process, with states that an earlier one has left."""
        carried = []
        with suppress(IndexError):
            carried.append(self._carried.pop())
        into = self._into
        # Without compiled code, the shuffle takes longer than even one thread does to merge.
        packs = into.has_many_keys and isinstance(into.context.device, CompiledDevice)
        work = partial(worker_folds.fold, carried=carried, max_carried=self._max_carried)
        self._call_worker(partial(work, packs=packs), split)

    def finish(self) -> None:
        """End the input, and merge the states that Python workers have left."""
        if self.program:
            # They refer back to this, and so would keep the side data until garbage is collected.
            del self._session, self._tiers
        if self._carried:
            with self._into.context.stage("map"):
                self._merge_carried()

    def _merge_carried(self) -> None:
        """Merge the carried states in a tree, of which only the root is not left to workers."""
        context = self._into.context

        def merge(carried: list[bytes]) -> None:
            work = partial(worker_folds.merge, carried=carried, max_carried=self._max_carried)
            self._call_worker(work, NO_RECORDS)

        while len(left := self._carried) > _MERGE_FAN_IN:
            self._carried, count = [], -(-len(left) // _MERGE_FAN_IN)
            groups = [left[first::count] for first in range(count)]
            context.executor.run(groups, Lanes(count, lambda: nullcontext(merge)))
        context.for_each([left], self._absorb_carried)

    def _absorb_carried(self, carried: list[bytes]) -> None:
        while carried:
            self._into.absorb(worker_folds.unpickled(carried.pop()))

    def _call_worker(self, work: Callable[..., Folded], split: Split) -> None:
        context = self._into.context
        folded = context.retry(partial(context.python.fold, work, self._udf, split))
        if folded.carried:
            self._carried.append(folded.carried)
        self._into.absorb(folded.result)
        if folded.block:
            self._into.shuffle.add(folded.block, states=True)

    def _stall(self) -> None:
        self.active = False
