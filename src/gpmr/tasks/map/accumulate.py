"""The strategy "accumulate": tables on the devices, a dict for CPython, and where they go."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from gpmr.compiler.program import EmittingProgram, FoldingProgram, compile_unloading
from gpmr.devices.base.launch import CompiledDevice, DeviceChunk, LaunchQueue
from gpmr.devices.emit.two_pass import TwoPassEmitter
from gpmr.devices.memory.native import NO_ROWS
from gpmr.devices.python import interpreter
from gpmr.devices.table import fold_loop
from gpmr.devices.table.fold_loop import TableAbandoned, TablePolicy
from gpmr.devices.table.hash_table import HashTable, Slots
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Column
from gpmr.model.folds import Reducer
from gpmr.model.outcomes.partial import PartialResult, folding
from gpmr.model.plan import Udf
from gpmr.model.sources import Split
from gpmr.tasks.base.context import TaskContext
from gpmr.tasks.shuffle.sort import Shuffle

_FEW_KEYS = 1 << 17  # so few become Python objects sooner than kernels to finish them compile
_ENTRY_BYTES = 256  # of a dict, roughly


class Accumulated:
    """What a job's inputs have left in tables and in CPython."""

    def __init__(self, context: TaskContext, fold: Reducer, shuffle: Shuffle) -> None:
        self.context = context
        self.fold = fold
        self.shuffle = shuffle
        self.sessions: list[fold_loop.FoldSession] = []
        self.is_used = False
        self._held = PartialResult()
        self._most = context.resources.memory // (8 * _ENTRY_BYTES)

    def absorb(self, produce: Callable[[], PartialResult]) -> None:
        """From any task."""
        task = self.context.executor.task()

        def in_python() -> PartialResult | None:
            more = produce()
            more.metrics.number_skips(task)
            self.context.count(more.metrics)
            self._held.absorb(more, self.fold)
            if len(self._held.states) < self._most:
                return None
            full, self._held = self._held, PartialResult()
            return full

        if full := self.context.executor.ask(in_python):
            self._send(full)

    def evict(self, session: fold_loop.FoldSession, slots: Slots) -> None:
        """Into the shuffle. CPython reads the counters and the sums that are past 64 bits."""
        if not slots.count:
            return
        space, program = session.device.space, self._unloading(session.program)
        limit = self.context.memory_budget(session.device).largest
        column = Column((), slots.count, slots.words, session.slot_words)
        staged = DeviceChunk(None, slots.count, slots.arena, (NO_ROWS, column, NO_ROWS, 0))  # type: ignore[arg-type]
        for piece in TwoPassEmitter(space, program, limit, session.cancelled).run(staged):
            self.shuffle.add(piece.block, states=True)
            if piece.stops is not None:
                words = space.take(column, space.to_device(piece.positions)).data
                self._send(self._read(session, Slots(words, len(piece.positions), slots.arena)))

    def finish(self, *, is_all: bool) -> tuple[list[Any], list[Any]] | None:
        """The result, if the keys are few and `is_all` the input. Otherwise they are shuffled."""
        with self.context.space.activate():
            tables = [(own, table) for own in self.sessions for table in own.merged_tables()]
            usage = [table.used() for _, table in tables]
            if is_all and self.shuffle.is_empty and sum(keys for keys, _ in usage) <= _FEW_KEYS:
                for (session, table), used in zip(tables, usage, strict=True):
                    self._held.absorb(self._read(session, table.slots(used)), self.fold)
                return self._held.finish(self.fold)
        last = [partial(self._unload, *pair) for pair in tables]
        if self._held.states or self._held.blocks:
            last.append(partial(self._send, self._held))
        self.context.each(last, lambda task: task())
        return None

    def _unloading(self, table: FoldingProgram) -> EmittingProgram:
        """A worker needs it at the end of each of its tasks."""
        programs, key = self.context.options.programs, (compile_unloading, id(table))
        if key not in programs:
            programs[key] = compile_unloading(self.fold, table), table  # which keeps the id in use
        program: EmittingProgram = programs[key][0]
        return program

    def _unload(self, session: fold_loop.FoldSession, table: HashTable) -> None:
        with session.device.space.activate():
            self.evict(session, table.slots())

    def _read(self, session: fold_loop.FoldSession, slots: Slots) -> PartialResult:
        from gpmr.devices.table import decode

        fetch = session.device.space.to_host
        words = fetch(slots.words).reshape(slots.count, session.slot_words)
        with folding(self.fold):
            out = decode.read(session.program, words, fetch(slots.arena))
        self.context.count(out.metrics)
        return out

    def _send(self, states: PartialResult) -> None:
        self.shuffle.add(blocks.of_pairs(*states.unordered()), states=True)


class Accumulator:
    """For one input. Under "auto" it stops being `active` when a table no longer pays."""

    def __init__(
        self, into: Accumulated, udf: Udf, program: FoldingProgram | None, *, auto: bool
    ) -> None:
        self.active = True
        self.program = program
        into.is_used = True
        self._into = into
        self._udf = udf
        context, device = into.context, into.context.device
        if isinstance(device, CompiledDevice) and program:
            policy = TablePolicy(context.budget.table, into.evict, self._stall if auto else None)
            with device.space.activate():
                self._session = fold_loop.FoldSession(
                    device, program, policy, context.flag(device.space)
                )
            into.sessions.append(self._session)

    def lane(self, queue: LaunchQueue) -> Callable[[DeviceChunk], bool]:
        """The function says whether it took the chunk."""
        lanes: list[fold_loop.FoldLane] = []

        def fold(staged: DeviceChunk) -> bool:
            if not self.active:
                return False
            if not lanes:
                lanes.append(self._session.lane(queue))
            try:
                metrics, given = lanes[0].fold(staged)
            except TableAbandoned:
                return False
            context, chunk = self._into.context, staged.chunk
            context.count(metrics)
            if given:
                chunk.prepare_records()
                wanted = context.metrics.wants_skips(context.executor.task())
                redo = partial(interpreter.fold, self._udf, chunk, given, lists_skips=wanted)
                self._into.absorb(redo)
            return True

        return fold

    def in_workers(self, split: Split) -> None:
        context = self._into.context
        outcome = context.retry(partial(context.python.fold, self._udf, split))
        self._into.absorb(lambda: outcome)

    def _stall(self) -> None:
        self.active = False
