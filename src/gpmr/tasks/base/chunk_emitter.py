"""Gets a compiled function's pairs from chunks, by plain launches or through lists and spools."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from functools import partial

from gpmr.compiler.program import EmittingProgram
from gpmr.devices.base.launch import NO_LIMIT, CompiledDevice, DeviceChunk
from gpmr.devices.emit.spooling import SpooledChunk, Spooler
from gpmr.devices.emit.two_pass import EmittedBatch, NeedsList, TwoPassEmitter
from gpmr.model.data import blocks
from gpmr.model.outcomes.stops import Stop
from gpmr.model.plan import Udf
from gpmr.model.sources import Layout
from gpmr.tasks.base.context import TaskContext
from gpmr.tasks.base.tiers import Tiers


class ChunkEmitter:
    """One function's kernels for one layout of input. Lanes share it."""

    def __init__(
        self, context: TaskContext, udf: Udf, program: EmittingProgram, layout: Layout
    ) -> None:
        assert isinstance(context.device, CompiledDevice)
        self._context = context
        self._device = device = context.device
        self._udf = udf
        self._program = program
        flag = context.cancel_flag(device.space)
        self._plain = TwoPassEmitter(device.space, program, context.budget, flag, context.load)
        self._tiers = Tiers(context, program, layout, partial(_spooler, context, program))

    def run(self, uploaded: DeviceChunk, *, counts: bool) -> Iterator[EmittedBatch]:
        """Yield a chunk's pairs in input order, and with `counts` those of its counters.

        A batch without records has only counters.
        """
        tiers, first = self._tiers, 0
        if not (listed := self._may_gain_by_list() and tiers.listed(uploaded)):
            if (stop := (yield from self._run_plain(uploaded, counts=counts))) is None:
                return
            first, listed = stop, tiers.records_of(uploaded)
        for start, records in listed.lists(first):
            spooled = SpooledChunk(self._device.space, self._program, records, start)
            run = partial(tiers.run, uploaded, records, run=partial(Spooler.run, into=spooled))
            yield from spooled.batches(self._context.budget.largest, run)

    def _may_gain_by_list(self) -> bool:
        """Return False for gpmr's own light functions, and where a core runs each record once."""
        runs_once = (
            self._device.tier == "cpu"
            and self._plain.runs_records_once
            and not self._program.counts
        )
        return self._udf.label is None and not runs_once

    def _run_plain(
        self, uploaded: DeviceChunk, *, counts: bool
    ) -> Generator[EmittedBatch, None, int | None]:
        """Yield what plain launches give, and return the first record that needs a list, if any."""
        stop, records, seconds, whole_in_python = None, 0, 0.0, set[int]()
        clock, began = self._context.clock, self._context.clock()
        max_rounds = self._tiers.max_rounds(uploaded) if self._udf.label is None else NO_LIMIT
        try:
            for batch in self._plain.run(uploaded, traced=self._udf.traced, max_rounds=max_rounds):
                records, seconds = records + len(batch.records), seconds + clock() - began
                if batch.stops is not None and batch.stops[0] == Stop.TOO_MANY_PAIRS:
                    whole_in_python.add(batch.records.start)
                yield batch
                began = clock()
            self._tiers.add_plain(uploaded, records, seconds)
        except NeedsList as signal:
            stop = signal.first
            if signal.is_too_slow:
                self._tiers.add_too_slow()
        if counts and self._program.counts:
            for batch in self._plain.run(uploaded, counts=True, without=whole_in_python, stop=stop):
                yield EmittedBatch(blocks.NO_PAIRS, range(0), counters=batch.block)
        return stop


def _spooler(context: TaskContext, program: EmittingProgram, device: CompiledDevice) -> Spooler:
    budget, flag = context.memory_budget(device), context.cancel_flag(device.space)
    return Spooler(device, program, budget, flag)
