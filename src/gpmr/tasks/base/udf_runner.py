"""Running a function over records or groups, compiled where it can be, for its pairs in order."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from gpmr.compiler.program import EmittingProgram, compile_emitting
from gpmr.devices.base.launch import CompiledDevice, DeviceChunk, upload
from gpmr.devices.emit.two_pass import EmittedBatch, TwoPassEmitter
from gpmr.devices.memory import sorting
from gpmr.devices.memory.block_source import GroupChunk, HugeGroup, PairChunk
from gpmr.devices.memory.host import MemorySpace, moved
from gpmr.devices.python import interpreter
from gpmr.devices.python.interpreter import LoopOutput
from gpmr.devices.table.fold_loop import reasons_of
from gpmr.model import types
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Block, Column
from gpmr.model.outcomes.partial import TaskMetrics
from gpmr.model.outcomes.stops import Stop
from gpmr.model.plan import Udf
from gpmr.model.sources import Chunk, GroupRows, Layout, PairRows
from gpmr.tasks.base.context import TaskContext

_FEW = 1000
_NO_FORM = "a key or value has no compiled form"


class UdfRunner:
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
        """Only what `maps` has records and pairs in the report. Counters count if it `counts`."""
        self._context = context
        self._udf = udf
        self._python_udf = in_python or udf
        self._maps = maps
        self._counts = counts
        self._translate = translate
        self._programs: dict[Layout, EmittingProgram | None] = {}
        self._emissions: dict[tuple[CompiledDevice, Layout], TwoPassEmitter] = {}
        self._lock = threading.RLock()

    def program(self, layout: Layout) -> EmittingProgram | None:
        with self._lock:
            if layout not in self._programs:
                quiet = _has_objects(layout, any if self._udf.label else all)
                self._programs[layout] = self._context.compile(
                    self._translate, self._udf, layout, quiet=quiet
                )
            return self._programs[layout]

    def emission(self, device: CompiledDevice, layout: Layout) -> TwoPassEmitter:
        with self._lock:
            if (device, layout) not in self._emissions:
                context, program = self._context, self.program(layout)
                assert program is not None
                limit, flag = context.memory_budget(device).largest, context.flag(device.space)
                self._emissions[device, layout] = TwoPassEmitter(device.space, program, limit, flag)
            return self._emissions[device, layout]

    def __call__(self, chunk: PairChunk | GroupChunk) -> Iterator[LoopOutput]:
        """On the job's device."""
        device, layout = self._context.device, chunk.layout
        if not chunk.size:
            return
        if self.program(layout) and isinstance(device, CompiledDevice):
            yield from self.compiled(device, layout, upload(device.space, chunk, layout))
            return
        if isinstance(device, CompiledDevice) and _has_objects(layout):
            self._context.count(TaskMetrics(reasons=Counter({_NO_FORM: chunk.size})))
            if chunk.size < _FEW and not self._context.python.needs_worker(self._python_udf):
                yield from self.here(chunk)
                return
        parts = chunk.parts(min(self._context.resources.python.lanes, -(-chunk.size // _FEW)))
        yield from self.in_workers(parts)

    def column(self, chunk: PairChunk | GroupChunk, *, keys: bool = False) -> Column:
        """All the values that it gives, or all the keys."""
        parts = [out.block.keys if keys else out.block.values for out in self(chunk)]
        return self._context.space.concat(parts or [blocks.nothing(0)])

    def huge(self, group: HugeGroup) -> Iterator[LoopOutput]:
        """Run on a group in this process, which can read its values as it goes, if that is safe."""
        is_safe = not self._context.python.needs_worker(self._python_udf)
        return self.here(group) if is_safe else self.in_workers([group])

    def in_workers(self, splits: list[Any]) -> Iterator[LoopOutput]:
        first = 0
        found = self._context.retry(
            lambda: list(self._context.python.emit(self._python_udf, splits))
        )
        for split, (outputs, metrics) in zip(splits, found, strict=True):
            self._count(metrics)
            yield from (LoopOutput(output.block, output.owners + first) for output in outputs)
            first += split.size

    def here(self, chunk: Chunk, positions: list[int] | None = None) -> Iterator[LoopOutput]:
        """In this process's CPython."""
        metrics, context, udf = TaskMetrics(), self._context, self._python_udf
        chunk.prepare_records()
        wanted = udf.skips and context.metrics.wants_skips(context.executor.task())
        outputs = interpreter.emit(udf, chunk, positions, metrics, lists_skips=wanted)
        while output := context.executor.ask(lambda: next(outputs, None)):
            yield output
        self._count(metrics)

    def compiled(
        self, device: CompiledDevice, layout: Layout, staged: DeviceChunk
    ) -> Iterator[LoopOutput]:
        emission, program = self.emission(device, layout), self.program(layout)
        assert program is not None
        metrics, whole_in_python = TaskMetrics(), set[int]()
        for piece in emission.run(staged, traced=self._udf.traced):
            metrics.records += len(piece.records) - piece.passed
            metrics.pairs += len(piece.block)
            if piece.stops is None:
                yield LoopOutput(piece.block, _owners(piece) if self._udf.traced else None)
                continue
            metrics.reasons += reasons_of(program.reasons, piece.stops[piece.stops != 0])
            outputs = self.here(staged.chunk, piece.positions.tolist())
            if piece.stops[0] == Stop.TOO_MANY_PAIRS:
                whole_in_python.add(piece.records.start)
            if len(piece.block):
                yield _interleaved(device.space, piece, list(outputs), traced=self._udf.traced)
            else:
                yield from outputs
        if program.counts and self._counts:
            for piece in emission.run(staged, counts=True, without=whole_in_python):
                metrics.counters.update(_totals(device.space, piece.block))
        self._count(metrics)

    def _count(self, metrics: TaskMetrics) -> None:
        if not self._maps:
            metrics.records = metrics.pairs = metrics.redone = 0
        if metrics.skips:
            metrics.number_skips(self._context.executor.task())
        if not self._counts:
            metrics.counters.clear()
        self._context.count(metrics)


def _has_objects(layout: Layout, among: Callable[[Iterable[bool]], bool] = all) -> bool:
    """Then it may be the data, not the function, that cannot be compiled."""

    def is_object(type_: types.Type) -> bool:
        if isinstance(type_, types.Union):
            return among(map(is_object, type_.members))
        if isinstance(type_, types.Tuple):
            return any(map(is_object, type_.items))
        return type_ in (types.FOREIGN, types.ODD_KEY)

    columns = (layout.keys, layout.values) if isinstance(layout, PairRows | GroupRows) else ()
    return any(among(map(is_object, kinds)) for kinds in columns)


def _owners(piece: EmittedBatch) -> Any:
    return np.repeat(np.arange(piece.records.start, piece.records.stop), piece.counts)


def _interleaved(
    space: MemorySpace, piece: EmittedBatch, outputs: list[LoopOutput], *, traced: bool
) -> LoopOutput:
    """The compiled pairs, with CPython's in the places of the records that stopped."""
    if not outputs:
        return LoopOutput(piece.block, _owners(piece) if traced else None)
    owners = np.concatenate([output.owners for output in outputs])
    records = np.flatnonzero(piece.stops)[np.searchsorted(piece.positions, owners)]
    count, places = len(piece.block), np.cumsum(piece.counts)[records]
    order = np.insert(np.arange(count), places, np.arange(count, count + len(owners)))
    both = space.joined([piece.block, *(output.block for output in outputs)])
    there = space.to_device(order)
    block = Block(space.take(both.keys, there), space.take(both.values, there))
    return LoopOutput(block, np.append(_owners(piece), owners)[order] if traced else None)


def _totals(space: MemorySpace, counts: Block) -> dict[str, int]:
    if not len(counts):
        return {}
    groups = sorting.group(space, counts)
    amounts = space.to_host(groups.values.data).view(np.int64)
    starts = space.to_host(groups.starts)[:-1]
    high, low = (
        np.add.reduceat(half, starts).tolist() for half in (amounts >> 32, amounts & 0xFFFFFFFF)
    )
    names = moved(groups.keys, space.to_host).to_list()
    return {name: (a << 32) + b for name, a, b in zip(names, high, low, strict=True)}
