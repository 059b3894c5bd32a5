"""A worker: one device, which runs one order at a time and holds what the orders give.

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
from gpmr.model.outcomes.partial import RecordFailed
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

_MISHAPS = {
    Cancelled: FailureKind.CANCELLED,
    OutputMissing: FailureKind.MISSING,
    DeviceFault: FailureKind.FAULT,
    OutOfMemory: FailureKind.OUT_OF_MEMORY,
    TransientError: FailureKind.PASSING,
}


class _Running(NamedTuple):
    output: str
    context: TaskContext
    executor: ThreadExecutor


class Worker:
    def __init__(self, name: str, resources: WorkerResources, reach: Fetch) -> None:
        """It gets other workers' outputs through `reach`."""
        self.name = name
        self.resources = resources
        self.output_store = OutputStore(name, resources.device.space)
        self._reach = reach
        self._cache: Cache = {}
        self._running: _Running | None = None
        self._unwanted: str | None = None
        self._lock = threading.Lock()

    def info(self) -> WorkerInfo:
        own = self.resources
        device, sizes = own.device, (own.memory, own.device_memory)
        rooms = device.memory_budget(*sizes), own.python.memory_budget(*sizes)
        is_compiled = isinstance(device, CompiledDevice)
        return WorkerInfo(device.name, is_compiled, *rooms, device.memory_limit(own.device_memory))

    def run(self, order: TaskRequest) -> TaskResult | TaskFailure:
        said: list[notices.Notice] = []
        context = None
        try:
            work: Work = order.work.open()
            context = self._job(order, work, said)
            outcome: TaskResult | TaskFailure = self._carry_out(order, work, context)
        except BaseException as error:
            if context:
                context.discard()
            outcome = self._trouble(error)
        with self._lock:
            if self._running:
                self._running.executor.cancel = lambda: None
            self._running = None
        outcome.notices = said + notices.taken()
        return outcome

    def cancel(self, name: str, at_once: bool) -> None:
        """Unless `at_once`, it ends with its chunks, which spares its Python workers."""
        with self._lock:
            self._unwanted, running = name, self._running
        if running and running.output == name:
            running.executor.is_dismissed = True
            if at_once:
                running.context.cancel()

    def forget(self, outputs: list[str], caches: list[str]) -> None:
        self.output_store.drop(outputs)
        if caches:
            for key in list(self._cache):
                if key[0] in caches:
                    del self._cache[key]

    def close(self) -> None:
        if running := self._running:
            self.cancel(running.output, at_once=True)
        self._cache.clear()
        self.resources.close()

    def _job(self, order: TaskRequest, work: Work, said: list[notices.Notice]) -> TaskContext:
        def warn(message: str) -> None:
            said.append((message, PerformanceWarning, ""))

        own, executor = self.resources, ThreadExecutor()
        device = own.python if order.is_careful else own.device
        resources = replace(
            own, device=device, backoff=order.backoff, resident_bytes=self.output_store.resident
        )
        options = TaskOptions(work.skips, work.strict, _unwatched, warn, work.programs)
        context = TaskContext(resources, options, executor)
        executor.cancel = context.cancel
        with self._lock:
            if self._unwanted == order.output:
                raise Cancelled
            self._running = _Running(order.output, context, executor)
        return context

    def _carry_out(self, order: TaskRequest, work: Work, context: TaskContext) -> TaskResult:
        inputs = InputReader(context, self.name, self._fetch, self._cache, order.samples)
        given, receipt = work(inputs, order.items.open()), TaskResult()
        if isinstance(given, TaskOutput):
            with context.space.activate():
                context.space.wait()
                if order.is_saved:
                    self._save(context, order.output, given)
            self.output_store.put(order.output, given)
            receipt.summary = given.summary()
        else:
            receipt.value = given
        receipt.metrics, receipt.stages, receipt.devices = (
            context.metrics,
            context.stages,
            sorted(context.used_devices),
        )
        receipt.strategy, receipt.operations = context.strategy, context.operations
        receipt.shuffled_bytes, receipt.moved_bytes = context.shuffled_bytes, inputs.moved_bytes
        return receipt

    def _save(self, context: TaskContext, path: str, given: TaskOutput) -> None:
        if not os.path.isdir(folder := os.path.dirname(path)):
            raise OutputError(f"cannot write the checkpoint {folder}: not every node sees it")
        with context.stage("checkpoint"), atomic_output.explaining(path):
            checkpoint_file.write(
                path, [piece[:3] for piece in given.pieces], context.space.to_host
            )

    def _fetch(self, holder: str, request: FetchRequest) -> Iterator[tuple[OutputPiece, bool]]:
        return (
            self.output_store.pieces(request)
            if holder == self.name
            else self._reach(holder, request)
        )

    def _trouble(self, error: BaseException) -> TaskFailure:
        """A kernel's fault shows as whatever error the next call to the GPU makes of it."""
        try:
            if not isinstance(error, Cancelled | OutputMissing):
                self.resources.device.space.check()
            error = error.located() if isinstance(error, RecordFailed) else error
        except Exception as worse:
            error = worse
        kind = next(
            (kind for c, kind in _MISHAPS.items() if isinstance(error, c)), FailureKind.FATAL
        )
        return TaskFailure(kind, error, error.__cause__)


def _unwatched(total: int | None, unit: str) -> nullcontext[Callable[[int], object]]:
    return nullcontext(lambda done: None)
