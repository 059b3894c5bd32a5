"""Whether work repays starting a GPU, which is how "auto" chooses until one has been started.

A run stays on the CPU if it and the runs before it would be over before the GPU could start. The
size of the input foretells that for ordinary functions. A run that proves far slower is stopped
and begins again on the GPU, so a wrong guess costs less than the start itself.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from gpmr.devices import discovery
from gpmr.model.errors import InputError
from gpmr.model.plan import PlanNode
from gpmr.model.sources import Source
from gpmr.tasks import pipeline
from gpmr.tasks.base.context import ProgressWatch

Part = Source | PlanNode
"""Of a job: an input, a mapper, or how a step ends."""

_START = 1.0  # seconds for CuPy, the driver, a context and pinned memory, and to give them back
_FOLDING_RATE = 150e6  # bytes in a second on one core
_SORTING_RATE = 20e6


class SwitchToGpu(Exception):
    """The run should begin again on the GPU."""


class CpuFirstPolicy:
    """It counts this process's time on all its cores. A GPU would not shorten the rest, such as
    that of a compiler, a Python worker or a slow disk."""

    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._spent = 0.0

    def admits(self, parts: Iterable[Part]) -> bool:
        """Whether this job should run on the CPU."""
        if discovery.is_started() or (seconds := _core_seconds(list(parts))) is None:
            return False
        return self._spent + seconds / self._cores < _START

    @contextmanager
    def timing(self, watch: ProgressWatch) -> Iterator[ProgressWatch]:
        """Around a run, which is given the watch that may raise `SwitchToGpu`."""
        began = self._clock()
        try:
            yield partial(self._watching, watch)
        finally:
            self._spent += self._clock() - began

    @contextmanager
    def _watching(
        self, watch: ProgressWatch, total: int | None, unit: str
    ) -> Iterator[Callable[[int], object]]:
        def advance(done: int) -> None:
            show(done)
            used, left = self._clock() - began, (total or 0) - done
            if used > _START / 2 and used * left > _START * done and discovery.gpus().found:
                raise SwitchToGpu

        began = self._clock()
        with watch(total, unit) as show:
            yield advance

    def _clock(self) -> float:
        return time.process_time() / self._cores


def _core_seconds(parts: list[Part]) -> float | None:
    """None if it cannot be told, and for raw functions, which may launch CuPy's kernels."""
    nodes = [part for part in parts if isinstance(part, PlanNode)]
    if any(node.is_raw for node in nodes):
        return None
    try:
        sizes = [part.host_bytes() for part in parts if isinstance(part, Source)]
    except InputError:  # which the run will report, without a GPU
        return 0
    sorts = any(node.shuffles and not pipeline.accumulated_fold(node) for node in nodes)
    rate = _SORTING_RATE if sorts else _FOLDING_RATE
    return None if None in sizes else sum(filter(None, sizes)) / rate
