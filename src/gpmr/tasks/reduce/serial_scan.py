"""A scan as the plain loop, which calls each function once for each record, in their order."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gpmr.devices.memory.block_source import PairChunk
from gpmr.devices.python import interpreter
from gpmr.model.data.blocks import Block
from gpmr.model.intrinsics import own
from gpmr.model.outcomes.failures import RecordFailed
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.model.plan import Scan, Udf, name_of
from gpmr.tasks.base.block_store import Blocks, Collector
from gpmr.tasks.base.context import TaskContext


class SerialScan:
    """The scan of the device "inline"."""

    def __init__(self, context: TaskContext, plan: Scan) -> None:
        self._context = context
        self._plan = plan
        self._position = 0
        self._state: Any = None
        self._record: Any = None
        self._culprit = ""

    def run(self, records: list[Block], start: Any) -> Blocks:
        """Return the scan's pairs. `start` is the state of all that precedes the records."""
        context, out, self._state = self._context, Collector(self._context), start

        def scan(block: Block) -> None:
            chunk, metrics = PairChunk(context.space, self._position, block), TaskMetrics()
            for output in interpreter.emit(Udf(self._step), chunk, None, metrics):
                out.add(output.block)
            context.add_metrics(TaskMetrics(counters=metrics.counters))

        try:
            with context.stage("reduce"):
                context.for_each(records, scan)
        except RecordFailed as failed:
            failure = replace(failed.failure, text=reprlib.repr(self._record))
            raise RecordFailed(self._culprit, failure) from None
        context.operations = self._position, self._position
        return out.result()

    def _step(self, pair: tuple[None, Any]) -> Iterator[tuple[int, Any]]:
        fold, emit, self._record = self._plan.fold, self._plan.emit, pair[1]
        if emit:
            self._culprit = name_of(emit)
            yield self._position, own(emit(fold._shown(self._state), self._record))
        self._culprit = repr(fold)
        self._state = fold._add(self._state, self._record)
        if not emit:
            yield self._position, own(fold._finish(self._state))
        self._position += 1
