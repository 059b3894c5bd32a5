"""A worker: one device, which runs one attempt at a time and holds the attempts' outputs.

Each attempt is a small job of its own, with its own tables and counters.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

from gpmr.devices.base.device import Cancelled
from gpmr.devices.base.launch import CompiledDevice
from gpmr.io import checkpoint_file
from gpmr.io.write import atomic_output
from gpmr.model.errors import (
    DeviceFault,
    OutOfMemory,
    OutputError,
    PerformanceWarning,
    TransientError,
)
from gpmr.model.outcomes.failures import RecordFailed
from gpmr.model.support import notices
from gpmr.tasks.base.context import TaskContext, TaskOptions, WorkerResources
from gpmr.workers.executor import ThreadExecutor
from gpmr.workers.protocol.inputs import Cache, Fetch, InputReader
from gpmr.workers.protocol.messages import (
    FailureKind,
    OutputMissing,
    TaskFailure,
    TaskRequest,
    TaskResult,
    WorkerInfo,
)
from gpmr.workers.protocol.output_store import FetchRequest, OutputStore
from gpmr.workers.protocol.outputs import OutputPiece, TaskOutput
from gpmr.workers.protocol.work import Work

_FAILURE_KINDS = {
    Cancelled: FailureKind.CANCELLED,
    OutputMissing: FailureKind.MISSING,
    DeviceFault: FailureKind.FAULT,
    OutOfMemory: FailureKind.OUT_OF_MEMORY,
    TransientError: FailureKind.TRANSIENT,
}


class _RunningAttempt(NamedTuple):
    """The attempt in progress, which other threads may cancel."""

    output: str
    context: TaskContext
    executor: ThreadExecutor


class Worker:
    """One device with its stored outputs and cached chunks, in this process or in a Ray actor.

    It gets other workers' outputs through `fetch_from_peer`.
    """

    def __init__(self, name: str, resources: WorkerResources, fetch_from_peer: Fetch) -> None:
        self.name = name
        self.resources = resources
        self.output_store = OutputStore(name, resources.device.space)
        self._fetch_from_peer = fetch_from_peer
        self._cache: Cache = {}
        self._running: _RunningAttempt | None = None
        # The output of the last cancelled attempt, which may not have started yet.
        self._cancelled_output: str | None = None
        self._lock = threading.Lock()

    def info(self) -> WorkerInfo:
        """Return what the driver needs in order to size splits for this worker."""
        resources = self.resources
        device, sizes = resources.device, (resources.memory, resources.device_memory)
        budgets = device.memory_budget(*sizes), resources.python.memory_budget(*sizes)
        is_compiled = isinstance(device, CompiledDevice)
        return WorkerInfo(
            device.name, is_compiled, *budgets, device.memory_limit(resources.device_memory)
        )

    def run(self, request: TaskRequest) -> TaskResult | TaskFailure:
        """Run one attempt to its end. Any error is returned as a failure, and not raised."""
        warnings: list[notices.Notice] = []
        context = None
        try:
            work: Work = request.work.open()
            context = self._begin(request, work, warnings)
            outcome: TaskResult | TaskFailure = self._execute(request, work, context)
        except BaseException as error:
            if context:
                context.discard()
            outcome = self._failure_of(error)
        with self._lock:
            if self._running:
                self._running.executor.cancel = lambda: None
            self._running = None
        outcome.notices = warnings + notices.drain()
        return outcome

    def cancel(self, name: str, at_once: bool) -> None:
        """Stop the attempt that makes the output `name`. Any thread may call this.

        Unless `at_once`, it finishes its current chunks, which spares its Python worker processes.
        """
        with self._lock:
            self._cancelled_output, running = name, self._running
        if running and running.output == name:
            running.executor.is_cancelled = True
            if at_once:
                running.context.cancel()

    def forget(self, outputs: list[str], caches: list[str]) -> None:
        """Free the named outputs, and the chunks of the named cached datasets."""
        self.output_store.drop(outputs)
        if caches:
            for key in list(self._cache):
                if key[0] in caches:
                    del self._cache[key]

    def close(self) -> None:
        """Cancel any running attempt, and release the device."""
        if running := self._running:
            self.cancel(running.output, at_once=True)
        self._cache.clear()
        self.resources.close()

    def _begin(
        self, request: TaskRequest, work: Work, warnings: list[notices.Notice]
    ) -> TaskContext:
        """Create the attempt's context and register it, unless it has been cancelled already."""

        def warn(message: str) -> None:
            warnings.append((message, PerformanceWarning, ""))

        base, executor = self.resources, ThreadExecutor()
        device = base.python if request.is_isolated else base.device
        resources = replace(
            base, device=device, backoff=request.backoff, resident_bytes=self.output_store.resident
        )
        options = TaskOptions(work.skips, work.strict, _no_progress, warn, work.programs)
        context = TaskContext(resources, options, executor)
        executor.cancel = context.cancel
        with self._lock:
            if self._cancelled_output == request.output:
                raise Cancelled
            self._running = _RunningAttempt(request.output, context, executor)
        return context

    def _execute(self, request: TaskRequest, work: Work, context: TaskContext) -> TaskResult:
        """Do the work, store any pairs that it makes, and return the result for the driver."""
        inputs = InputReader(context, self.name, self._fetch, self._cache, request.samples)
        output, result = work(inputs, request.items.open()), TaskResult()
        if isinstance(output, TaskOutput):
            with context.space.activate():
                context.space.wait()
                if request.is_saved:
                    self._save(context, request.output, output)
            self.output_store.put(request.output, output)
            result.summary = output.summary()
        else:
            result.value = output
        result.metrics, result.stages = context.metrics, context.stages
        result.devices = sorted(context.used_devices)
        result.strategy, result.operations = context.strategy, context.operations
        result.shuffled_bytes, result.moved_bytes = context.shuffled_bytes, inputs.moved_bytes
        return result

    def _save(self, context: TaskContext, path: str, output: TaskOutput) -> None:
        """Write an output to its file in the checkpoint."""
        if not os.path.isdir(folder := os.path.dirname(path)):
            raise OutputError(f"cannot write the checkpoint {folder}: not every node sees it")
        with context.stage("checkpoint"), atomic_output.explaining(path):
            checkpoint_file.write(
                path, [piece[:3] for piece in output.pieces], context.space.to_host
            )

    def _fetch(self, holder: str, request: FetchRequest) -> Iterator[tuple[OutputPiece, bool]]:
        if holder == self.name:
            return self.output_store.pieces(request)
        return self._fetch_from_peer(holder, request)

    def _failure_of(self, error: BaseException) -> TaskFailure:
        """Classify an attempt's error.

        The device is checked first, since a kernel's fault shows as any error of the next GPU call.
        """
        try:
            if not isinstance(error, Cancelled | OutputMissing):
                self.resources.device.space.check()
            error = error.located() if isinstance(error, RecordFailed) else error
        except Exception as worse:
            error = worse
        kind = next(
            (kind for c, kind in _FAILURE_KINDS.items() if isinstance(error, c)), FailureKind.FATAL
        )
        return TaskFailure(kind, error, error.__cause__)


def _no_progress(total: int | None, unit: str) -> nullcontext[Callable[[int], object]]:
    return nullcontext(lambda done: None)
