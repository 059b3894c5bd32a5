"""The device "inline": the plain loop in the calling thread, where a debugger can stop it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from gpmr.devices.python import interpreter
from gpmr.devices.python.device import Emitted, PythonDevice, PythonSession
from gpmr.model import sources
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.model.plan import Udf

INLINE = "inline"


class InlineDevice(PythonDevice):
    """A Python device with one lane and no worker process."""

    name = INLINE

    def __init__(self) -> None:
        super().__init__(1)

    @property
    def session(self) -> type[PythonSession]:
        return _InlineSession


class _InlineSession(PythonSession):
    """A session that runs each split at once, on the user's own functions and objects."""

    _taken = 0  # pairs, towards the `max_pairs` of the step's functions

    def needs_worker(self, udf: Udf) -> bool:
        return False

    def emit(self, udf: Udf, splits: list[Any]) -> Iterator[Emitted]:
        if udf.max_pairs is None:
            return super().emit(udf, splits)
        return self._run(self._emit_first, udf, splits)

    def _emit_first(self, udf: Udf, chunk: sources.Chunk) -> Emitted:
        """Map only until there are enough pairs, so that no failure need be deferred."""
        assert udf.max_pairs is not None
        udf = replace(udf, defers_failure=False, max_pairs=udf.max_pairs - self._taken)
        outputs = list(interpreter.emit(udf, chunk, None, metrics := TaskMetrics()))
        self._taken += metrics.pairs
        return Emitted(outputs, metrics)

    def _run(self, work: Callable[..., Any], udf: Udf, splits: list[Any]) -> Iterator[Any]:
        for split in splits:
            chunk = split.load(sources.allocate)
            yield work(udf, chunk and chunk.detached())
