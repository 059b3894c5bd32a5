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
    PassingError,
    PerformanceWarning,
)
from gpmr.model.outcomes.partial import Failed
from gpmr.model.support import notices
from gpmr.tasks.base.context import Job, Options, Resources
from gpmr.workers.executor import ThreadCrew
from gpmr.workers.protocol.inputs import Cache, Fetch, Inputs
from gpmr.workers.protocol.messages import Card, Mishap, Missing, Order, Receipt, Trouble
from gpmr.workers.protocol.output_store import Request, Shelf
from gpmr.workers.protocol.outputs import Output, Piece
from gpmr.workers.protocol.work import Work

_MISHAPS = {
    Cancelled: Mishap.CANCELLED,
    Missing: Mishap.MISSING,
    DeviceFault: Mishap.FAULT,
    OutOfMemory: Mishap.OUT_OF_MEMORY,
    PassingError: Mishap.PASSING,
}


class _Running(NamedTuple):
    output: str
    job: Job
    crew: ThreadCrew


class Worker:
    def __init__(self, name: str, resources: Resources, reach: Fetch) -> None:
        """It gets other workers' outputs through `reach`."""
        self.name = name
        self.resources = resources
        self.shelf = Shelf(name, resources.device.space)
        self._reach = reach
        self._cache: Cache = {}
        self._running: _Running | None = None
        self._unwanted: str | None = None
        self._lock = threading.Lock()

    def card(self) -> Card:
        own = self.resources
        device, sizes = own.device, (own.memory, own.device_memory)
        rooms = device.allowance(*sizes), own.python.allowance(*sizes)
        is_compiled = isinstance(device, CompiledDevice)
        return Card(device.name, is_compiled, *rooms, device.budget(own.device_memory))

    def run(self, order: Order) -> Receipt | Trouble:
        said: list[notices.Notice] = []
        job = None
        try:
            work: Work = order.work.open()
            job = self._job(order, work, said)
            outcome: Receipt | Trouble = self._carry_out(order, work, job)
        except BaseException as error:
            if job:
                job.discard()
            outcome = self._trouble(error)
        with self._lock:
            if self._running:
                self._running.crew.cancel = lambda: None
            self._running = None
        outcome.notices = said + notices.taken()
        return outcome

    def cancel(self, name: str, at_once: bool) -> None:
        """Unless `at_once`, it ends with its chunks, which spares its Python workers."""
        with self._lock:
            self._unwanted, running = name, self._running
        if running and running.output == name:
            running.crew.is_dismissed = True
            if at_once:
                running.job.cancel()

    def forget(self, outputs: list[str], caches: list[str]) -> None:
        self.shelf.drop(outputs)
        if caches:
            for key in list(self._cache):
                if key[0] in caches:
                    del self._cache[key]

    def close(self) -> None:
        if running := self._running:
            self.cancel(running.output, at_once=True)
        self._cache.clear()
        self.resources.close()

    def _job(self, order: Order, work: Work, said: list[notices.Notice]) -> Job:
        def warn(message: str) -> None:
            said.append((message, PerformanceWarning))

        own, crew = self.resources, ThreadCrew()
        device = own.python if order.is_careful else own.device
        resources = replace(own, device=device, squeeze=order.squeeze, held=self.shelf.resident)
        options = Options(work.skips, work.strict, _unwatched, warn, work.programs)
        job = Job(resources, options, crew)
        crew.cancel = job.cancel
        with self._lock:
            if self._unwanted == order.output:
                raise Cancelled
            self._running = _Running(order.output, job, crew)
        return job

    def _carry_out(self, order: Order, work: Work, job: Job) -> Receipt:
        inputs = Inputs(job, self.name, self._fetch, self._cache, order.samples)
        given, receipt = work(inputs, order.items.open()), Receipt()
        if isinstance(given, Output):
            with job.space.guard():
                job.space.wait()
                if order.is_saved:
                    self._save(job, order.output, given)
            self.shelf.put(order.output, given)
            receipt.summary = given.summary()
        else:
            receipt.value = given
        receipt.tally, receipt.stages, receipt.devices = job.tally, job.stages, sorted(job.used)
        receipt.strategy, receipt.operations = job.strategy, job.operations
        receipt.shuffled_bytes, receipt.moved_bytes = job.shuffled_bytes, inputs.moved_bytes
        return receipt

    def _save(self, job: Job, path: str, given: Output) -> None:
        if not os.path.isdir(folder := os.path.dirname(path)):
            raise OutputError(f"cannot write the checkpoint {folder}: not every node sees it")
        with job.stage("checkpoint"), atomic_output.explaining(path):
            checkpoint_file.write(path, [piece[:3] for piece in given.pieces], job.space.fetch)

    def _fetch(self, holder: str, request: Request) -> Iterator[tuple[Piece, bool]]:
        return self.shelf.pieces(request) if holder == self.name else self._reach(holder, request)

    def _trouble(self, error: BaseException) -> Trouble:
        """A kernel's fault shows as whatever error the next call to the GPU makes of it."""
        try:
            if not isinstance(error, Cancelled | Missing):
                self.resources.device.space.check()
            error = error.located() if isinstance(error, Failed) else error
        except Exception as worse:
            error = worse
        kind = next((kind for c, kind in _MISHAPS.items() if isinstance(error, c)), Mishap.FATAL)
        return Trouble(kind, error, error.__cause__)


def _unwatched(total: int | None, unit: str) -> nullcontext[Callable[[int], object]]:
    return nullcontext(lambda done: None)
