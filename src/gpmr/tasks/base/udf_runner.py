"""Running a function over records or groups, compiled where it can be, for its pairs in order."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from gpmr.compiler.program import EmittingProgram, compile_emitting
from gpmr.devices.base.launch import CompiledDevice, Staged, stage
from gpmr.devices.emit.two_pass import Emission, Piece
from gpmr.devices.memory import sorting
from gpmr.devices.memory.block_source import GroupChunk, HugeGroup, PairChunk
from gpmr.devices.memory.host import Space, moved
from gpmr.devices.python import interpreter
from gpmr.devices.python.interpreter import Output
from gpmr.devices.table.fold_loop import reasons_of
from gpmr.model import types
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Block, Column
from gpmr.model.outcomes.partial import Tally
from gpmr.model.outcomes.stops import Stop
from gpmr.model.plan import Step
from gpmr.model.sources import Chunk, GroupRows, Layout, PairRows
from gpmr.tasks.base.context import Job

_FEW = 1000
_NO_FORM = "a key or value has no compiled form"


class Applier:
    def __init__(
        self,
        job: Job,
        step: Step,
        *,
        maps: bool = False,
        counts: bool = True,
        in_python: Step | None = None,
        translate: Callable[[Step, Layout], EmittingProgram] = compile_emitting,
    ) -> None:
        """Only what `maps` has records and pairs in the report. Counters count if it `counts`."""
        self._job = job
        self._step = step
        self._python_step = in_python or step
        self._maps = maps
        self._counts = counts
        self._translate = translate
        self._programs: dict[Layout, EmittingProgram | None] = {}
        self._emissions: dict[tuple[CompiledDevice, Layout], Emission] = {}
        self._lock = threading.RLock()

    def program(self, layout: Layout) -> EmittingProgram | None:
        with self._lock:
            if layout not in self._programs:
                quiet = _has_objects(layout, any if self._step.label else all)
                self._programs[layout] = self._job.compile(
                    self._translate, self._step, layout, quiet=quiet
                )
            return self._programs[layout]

    def emission(self, device: CompiledDevice, layout: Layout) -> Emission:
        with self._lock:
            if (device, layout) not in self._emissions:
                job, program = self._job, self.program(layout)
                assert program is not None
                limit, flag = job.allowance(device).largest, job.flag(device.space)
                self._emissions[device, layout] = Emission(device.space, program, limit, flag)
            return self._emissions[device, layout]

    def __call__(self, chunk: PairChunk | GroupChunk) -> Iterator[Output]:
        """On the job's device."""
        device, layout = self._job.device, chunk.layout
        if not chunk.size:
            return
        if self.program(layout) and isinstance(device, CompiledDevice):
            yield from self.compiled(device, layout, stage(device.space, chunk, layout))
            return
        if isinstance(device, CompiledDevice) and _has_objects(layout):
            self._job.count(Tally(reasons=Counter({_NO_FORM: chunk.size})))
            if chunk.size < _FEW and not self._job.python.needs_worker(self._python_step):
                yield from self.here(chunk)
                return
        parts = chunk.parts(min(self._job.resources.python.lanes, -(-chunk.size // _FEW)))
        yield from self.in_workers(parts)

    def column(self, chunk: PairChunk | GroupChunk, *, keys: bool = False) -> Column:
        """All the values that it gives, or all the keys."""
        parts = [out.block.keys if keys else out.block.values for out in self(chunk)]
        return self._job.space.concat(parts or [blocks.nothing(0)])

    def huge(self, group: HugeGroup) -> Iterator[Output]:
        """Run on a group in this process, which can read its values as it goes, if that is safe."""
        is_safe = not self._job.python.needs_worker(self._python_step)
        return self.here(group) if is_safe else self.in_workers([group])

    def in_workers(self, splits: list[Any]) -> Iterator[Output]:
        first = 0
        found = self._job.persist(lambda: list(self._job.python.emit(self._python_step, splits)))
        for split, (outputs, tally) in zip(splits, found, strict=True):
            self._count(tally)
            yield from (Output(output.block, output.owners + first) for output in outputs)
            first += split.size

    def here(self, chunk: Chunk, positions: list[int] | None = None) -> Iterator[Output]:
        """In this process's CPython."""
        tally, job, step = Tally(), self._job, self._python_step
        chunk.prepare_records()
        wanted = step.skips and job.tally.wants_skips(job.crew.task())
        outputs = interpreter.emit(step, chunk, positions, tally, lists_skips=wanted)
        while output := job.crew.ask(lambda: next(outputs, None)):
            yield output
        self._count(tally)

    def compiled(self, device: CompiledDevice, layout: Layout, staged: Staged) -> Iterator[Output]:
        emission, program = self.emission(device, layout), self.program(layout)
        assert program is not None
        tally, whole_in_python = Tally(), set[int]()
        for piece in emission.run(staged, traced=self._step.traced):
            tally.records += len(piece.records) - piece.passed
            tally.pairs += len(piece.block)
            if piece.stops is None:
                yield Output(piece.block, _owners(piece) if self._step.traced else None)
                continue
            tally.reasons += reasons_of(program.reasons, piece.stops[piece.stops != 0])
            outputs = self.here(staged.chunk, piece.positions.tolist())
            if piece.stops[0] == Stop.TOO_MANY_PAIRS:
                whole_in_python.add(piece.records.start)
            if len(piece.block):
                yield _interleaved(device.space, piece, list(outputs), traced=self._step.traced)
            else:
                yield from outputs
        if program.counts and self._counts:
            for piece in emission.run(staged, counts=True, without=whole_in_python):
                tally.counters.update(_totals(device.space, piece.block))
        self._count(tally)

    def _count(self, tally: Tally) -> None:
        if not self._maps:
            tally.records = tally.pairs = tally.redone = 0
        if tally.skips:
            tally.number_skips(self._job.crew.task())
        if not self._counts:
            tally.counters.clear()
        self._job.count(tally)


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


def _owners(piece: Piece) -> Any:
    return np.repeat(np.arange(piece.records.start, piece.records.stop), piece.counts)


def _interleaved(space: Space, piece: Piece, outputs: list[Output], *, traced: bool) -> Output:
    """The compiled pairs, with CPython's in the places of the records that stopped."""
    if not outputs:
        return Output(piece.block, _owners(piece) if traced else None)
    owners = np.concatenate([output.owners for output in outputs])
    records = np.flatnonzero(piece.stops)[np.searchsorted(piece.positions, owners)]
    count, places = len(piece.block), np.cumsum(piece.counts)[records]
    order = np.insert(np.arange(count), places, np.arange(count, count + len(owners)))
    both = space.joined([piece.block, *(output.block for output in outputs)])
    there = space.bring(order)
    block = Block(space.take(both.keys, there), space.take(both.values, there))
    return Output(block, np.append(_owners(piece), owners)[order] if traced else None)


def _totals(space: Space, counts: Block) -> dict[str, int]:
    if not len(counts):
        return {}
    groups = sorting.group(space, counts)
    amounts = space.fetch(groups.values.data).view(np.int64)
    starts = space.fetch(groups.starts)[:-1]
    high, low = (
        np.add.reduceat(half, starts).tolist() for half in (amounts >> 32, amounts & 0xFFFFFFFF)
    )
    names = moved(groups.keys, space.fetch).to_list()
    return {name: (a << 32) + b for name, a, b in zip(names, high, low, strict=True)}
