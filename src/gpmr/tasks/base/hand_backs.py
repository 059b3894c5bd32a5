"""The third tier: CPython, for the records that compiled code hands back.

They run in this process at first, which costs nothing to start. Once they prove to take longer than
it would to start Python workers and send them the chunk, they run there, on all cores.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import TypeVar

from gpmr.devices.base.launch import CompiledDevice, DeviceChunk
from gpmr.devices.python import interpreter
from gpmr.devices.python.device import Emitted, emit_all
from gpmr.model.outcomes.partial import PartialResult
from gpmr.model.plan import Udf
from gpmr.model.sources import Chunk
from gpmr.tasks.base.context import TaskContext

T = TypeVar("T")
Work = Callable[[Udf, Chunk], T]
"""Runs some records of a chunk in any process."""

_START_SECONDS = 0.5  # of the Python workers
_CALL_SECONDS, _SECONDS_PER_BYTE = 0.005, 4e-9  # to send a chunk to one of them
_BATCH_SECONDS = 0.1  # for which this process takes records before it looks at their rate again


class HandBacks:
    """Runs one function's records in CPython, where that is soonest done. Lanes share it."""

    def __init__(self, context: TaskContext, udf: Udf) -> None:
        self._context = context
        self._udf = udf
        self._may_send = context.resources.python.lanes > 1
        self._seconds, self._records = 0.0, 0  # in this process
        self._turn = threading.Lock()

    def fold(self, uploaded: DeviceChunk, emitted: dict[int, int]) -> Iterator[PartialResult]:
        """Fold the records at some positions, less the pairs and counts that they have emitted."""

        def work(positions: list[int]) -> Work[PartialResult]:
            some = {position: emitted[position] for position in positions}
            return partial(interpreter.fold, handed_back=some, lists_skips=self._lists_skips())

        for outcome in self._run(uploaded, list(emitted), work):
            outcome.restore_keys()
            yield outcome

    def emit(self, uploaded: DeviceChunk, positions: list[int]) -> Iterator[Emitted]:
        """Yield the pairs of the records at some positions, in order."""
        return self._run(
            uploaded,
            positions,
            lambda some: partial(emit_all, positions=some, lists_skips=self._lists_skips()),
        )

    def _lists_skips(self) -> bool:
        return self._context.lists_skips(self._udf)

    def _run(
        self, uploaded: DeviceChunk, positions: list[int], work: Callable[[list[int]], Work[T]]
    ) -> Iterator[T]:
        context, chunk, done = self._context, uploaded.chunk, 0
        chunk.prepare_records()
        while left := len(positions) - done:
            with self._turn:  # so that a lane which has waited goes by the latest rate
                if not (count := self._workers_for(left, uploaded.nbytes)):
                    batch = positions[done : done + self._batch_size()]
                    timed = partial(self._timed, work(batch), chunk, len(batch))
                    outcome = context.executor.call_on_main_thread(timed)
            if not count:
                done += len(batch)
                yield outcome
            elif sent := self._sent(chunk):
                edges = pairwise(done + left * part // count for part in range(count + 1))
                works = [work(positions[start:stop]) for start, stop in edges]
                yield from context.python.run_each(self._udf, sent, works)
                return

    def _timed(self, work: Work[T], chunk: Chunk, records: int) -> T:
        began, outcome = time.perf_counter(), work(self._udf, chunk)
        self._records += records
        self._seconds += time.perf_counter() - began
        return outcome

    def _batch_size(self) -> int:
        return max(1, int(_BATCH_SECONDS * self._records / (self._seconds or 1)))

    def _workers_for(self, records: int, size: int) -> int:
        """Return how many workers should share some records of a chunk of `size` bytes, or 0."""
        if not self._may_send or self._seconds <= _BATCH_SECONDS:  # the first calls are untypical
            return 0
        seconds, context = records * self._seconds / self._records, self._context
        if self._seconds + seconds < _START_SECONDS:
            return 0
        assert isinstance(context.device, CompiledDevice)
        cores = math.ceil(context.device.per_lane(context.resources.python.lanes))
        return min(records, cores, int(seconds / (_CALL_SECONDS + _SECONDS_PER_BYTE * size)))

    def _sent(self, chunk: Chunk) -> bytes | None:
        sent = self._context.python.pickled_with(self._udf, chunk)
        self._may_send &= sent is not None
        return sent
