"""Runs a UDF over records or groups, compiled where it can be, and gives its pairs in order."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from gpmr.compiler.program import EmittingProgram, compile_emitting
from gpmr.devices.base.launch import CompiledDevice, DeviceChunk, upload
from gpmr.devices.emit.two_pass import EmittedBatch
from gpmr.devices.memory import sorting
from gpmr.devices.memory.block_source import GroupChunk, HugeGroup, PairChunk
from gpmr.devices.memory.host import MemorySpace, moved
from gpmr.devices.memory.native import NativeSpace
from gpmr.devices.python import interpreter
from gpmr.devices.python.interpreter import LoopOutput
from gpmr.devices.table.fold_loop import count_reasons
from gpmr.model import types
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Block, Column
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.model.outcomes.stops import Stop
from gpmr.model.plan import Udf
from gpmr.model.sources import Chunk, GroupRows, Layout, PairRows
from gpmr.tasks.base.chunk_emitter import ChunkEmitter
from gpmr.tasks.base.context import TaskContext
from gpmr.tasks.base.hand_backs import HandBacks

_MIN_WORKER_RECORDS = 1000  # fewer do not repay sending them to a Python worker
_NO_FORM = "a key or value has no compiled form"


class UdfRunner:
    """A UDF with its compiled programs, one for each layout of input. Lanes share it."""

    def __init__(
        self,
        context: TaskContext,
        udf: Udf,
        *,
        maps: bool = False,
        counts: bool = True,
        in_python: Udf | None = None,
        translate: Callable[[Udf, Layout], EmittingProgram] = compile_emitting,
    ) -> None:
        """Prepare to run `udf`, or in CPython `in_python` if that is given.

        Its records and pairs are reported only if it `maps`, and its counters only if it `counts`.
        """
        self._context = context
        self._udf = udf
        self._python_udf = in_python or udf
        self._maps = maps
        self._counts = counts
        self._translate = translate
        self._programs: dict[Layout, EmittingProgram | None] = {}
        self._emitters: dict[Layout, ChunkEmitter] = {}
        self._hand_backs = HandBacks(context, self._python_udf)
        self._lock = threading.RLock()

    def program(self, layout: Layout) -> EmittingProgram | None:
        """Return the program for a layout, or None if CPython must run the UDF."""
        with self._lock:
            if layout not in self._programs:
                quiet = _has_objects(layout, any if self._udf.label else all)
                self._programs[layout] = self._context.compile(
                    self._translate, self._udf, layout, quiet=quiet
                )
            return self._programs[layout]

    def __call__(self, chunk: PairChunk | GroupChunk) -> Iterator[LoopOutput]:
        """Yield the pairs of a chunk, from the context's device if the UDF compiles."""
        device, layout = self._context.device, chunk.layout
        if not chunk.size:
            return
        if self.program(layout) and isinstance(device, CompiledDevice):
            yield from self.run_compiled(layout, upload(device.space, chunk, layout))
            return
        if isinstance(device, CompiledDevice) and _has_objects(layout):
            self._context.add_metrics(TaskMetrics(reasons=Counter({_NO_FORM: chunk.size})))
            if chunk.size < _MIN_WORKER_RECORDS and not self._context.python.needs_worker(
                self._python_udf
            ):
                yield from self.run_in_process(chunk)
                return
        parts = chunk.parts(
            min(self._context.resources.python.lanes, -(-chunk.size // _MIN_WORKER_RECORDS))
        )
        yield from self.run_in_workers(parts)

    def column(self, chunk: PairChunk | GroupChunk, *, keys: bool = False) -> Column:
        """Return all the values that the UDF emits for a chunk, or all the `keys`."""
        parts = [out.block.keys if keys else out.block.values for out in self(chunk)]
        return self._context.space.concat(parts or [blocks.nothing(0)])

    def run_huge_group(self, group: HugeGroup) -> Iterator[LoopOutput]:
        """Run on a group: compiled if it has a layout, or else in this process if that is safe."""
        if group.layout and isinstance(space := self._context.space, NativeSpace):
            return self.run_compiled(group.layout, upload(space, group, group.layout))
        is_safe = not self._context.python.needs_worker(self._python_udf)
        return self.run_in_process(group) if is_safe else self.run_in_workers([group])

    def run_in_workers(self, splits: list[Any]) -> Iterator[LoopOutput]:
        """Run on splits in Python worker processes, all at once, and yield in their order."""
        first = 0
        outcomes = self._context.retry(
            lambda: list(self._context.python.emit(self._python_udf, splits))
        )
        for split, (outputs, metrics) in zip(splits, outcomes, strict=True):
            self._add_metrics(metrics)
            yield from (LoopOutput(output.block, output.owners + first) for output in outputs)
            first += split.size

    def run_in_process(
        self, chunk: Chunk, positions: list[int] | None = None
    ) -> Iterator[LoopOutput]:
        """Run in this process's CPython, on the records at `positions` or else on all.

        The pairs come a batch at a time, however many one record gives.
        """
        metrics, context, udf = TaskMetrics(), self._context, self._python_udf
        chunk.prepare_records()
        lists_skips = context.lists_skips(udf)
        outputs = interpreter.emit(udf, chunk, positions, metrics, lists_skips=lists_skips)
        while output := context.executor.call_on_main_thread(lambda: next(outputs, None)):
            yield output
        self._add_metrics(metrics)

    def run_compiled(self, layout: Layout, uploaded: DeviceChunk) -> Iterator[LoopOutput]:
        """Run the program on an uploaded chunk, and CPython on the records that it hands back."""
        program, metrics, traced = self.program(layout), TaskMetrics(), self._udf.traced
        space, device = self._context.space, self._context.device
        assert program is not None and isinstance(device, CompiledDevice)
        with self._lock:
            if layout not in self._emitters:
                self._emitters[layout] = ChunkEmitter(self._context, self._udf, program, layout)
        for batch in self._emitters[layout].run(uploaded, counts=self._counts):
            metrics.records += len(batch.records) - batch.passed
            metrics.pairs += len(batch.block)
            if len(batch.counters):
                metrics.counters.update(_counter_totals(space, batch.counters))
            if batch.stops is not None:
                metrics.reasons += count_reasons(program.reasons, batch.stops[batch.stops != 0])
                yield from self._with_handed_back(uploaded, batch)
            elif batch.records:
                yield LoopOutput(batch.block, _owners(batch) if traced else None)
        if self._udf.label is None:
            metrics.compiled[device.tier] = metrics.records - metrics.reasons.total()
        self._add_metrics(metrics)

    def _with_handed_back(self, uploaded: DeviceChunk, batch: EmittedBatch) -> Iterator[LoopOutput]:
        """Yield a batch's pairs, with those that CPython gives for the records that stopped."""
        positions = batch.positions.tolist()
        if Stop.TOO_MANY_PAIRS in batch.stops:  # such a record is a batch of its own
            outputs = self.run_in_process(uploaded.chunk, positions)
        else:
            outputs = self._handed_back(uploaded, positions)
        if len(batch.block):
            yield _interleaved(self._context.space, batch, list(outputs), traced=self._udf.traced)
        else:
            yield from outputs

    def _handed_back(self, uploaded: DeviceChunk, positions: list[int]) -> Iterator[LoopOutput]:
        for outputs, metrics in self._hand_backs.emit(uploaded, positions):
            self._add_metrics(metrics)
            yield from outputs

    def _add_metrics(self, metrics: TaskMetrics) -> None:
        if not self._maps:
            metrics.records = metrics.pairs = metrics.redone = 0
        if metrics.skips:
            metrics.number_skips(self._context.executor.current_task())
        if not self._counts:
            metrics.counters.clear()
        self._context.add_metrics(metrics)


def _has_objects(layout: Layout, among: Callable[[Iterable[bool]], bool] = all) -> bool:
    """Return whether a column holds pickled objects, in `all` or `any` of its types.

    Then it may be the data, not the function, that cannot be compiled.
    """

    def is_object(type_: types.Type) -> bool:
        if isinstance(type_, types.Union):
            return among(map(is_object, type_.members))
        if isinstance(type_, types.Tuple):
            return any(map(is_object, type_.items))
        return type_ in (types.FOREIGN, types.ODD_KEY)

    columns = (layout.keys, layout.values) if isinstance(layout, PairRows | GroupRows) else ()
    return any(among(map(is_object, column_types)) for column_types in columns)


def _owners(batch: EmittedBatch) -> Any:
    """Return, for each pair of a batch, the record that emitted it."""
    return np.repeat(np.arange(batch.records.start, batch.records.stop), batch.counts)


def _interleaved(
    space: MemorySpace, batch: EmittedBatch, outputs: list[LoopOutput], *, traced: bool
) -> LoopOutput:
    """Return the compiled pairs, with CPython's in the places of the records handed back."""
    if not outputs:
        return LoopOutput(batch.block, _owners(batch) if traced else None)
    owners = np.concatenate([output.owners for output in outputs])
    records = np.flatnonzero(batch.stops)[np.searchsorted(batch.positions, owners)]
    count, places = len(batch.block), np.cumsum(batch.counts)[records]
    order = np.insert(np.arange(count), places, np.arange(count, count + len(owners)))
    both = space.joined([batch.block, *(output.block for output in outputs)])
    device_order = space.to_device(order)
    block = Block(space.take(both.keys, device_order), space.take(both.values, device_order))
    return LoopOutput(block, np.append(_owners(batch), owners)[order] if traced else None)


def _counter_totals(space: MemorySpace, counts: Block) -> dict[str, int]:
    """Return each counter's total, from pairs of a name and an amount."""
    groups = sorting.group(space, counts)
    amounts = space.to_host(groups.values.data).view(np.int64)
    starts = space.to_host(groups.starts)[:-1]
    # The halves are summed apart, since a total may not fit 64 bits.
    high, low = (
        np.add.reduceat(half, starts).tolist() for half in (amounts >> 32, amounts & 0xFFFFFFFF)
    )
    names = moved(groups.keys, space.to_host).to_list()
    return {name: (a << 32) + b for name, a, b in zip(names, high, low, strict=True)}
