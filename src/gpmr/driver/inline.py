"""A run on the device "inline", which calls each function as it was written, and only once."""

from __future__ import annotations

from typing import Any

from gpmr.driver.direct import DirectRun
from gpmr.model.plan import MapInput, StepEnd
from gpmr.workers.executor import SerialExecutor


class InlineRun(DirectRun):
    """A direct run in the calling thread. No reducer is rewritten, and no step starts again."""

    _new_executor = SerialExecutor

    def step(self, inputs: list[MapInput], last: StepEnd) -> Any:
        return super().step(inputs, last.for_counters())

    def _rewrite_of(self, inputs: list[MapInput], last: StepEnd) -> None:
        return None

    def _can_restart(self, inputs: list[MapInput]) -> bool:
        return False
