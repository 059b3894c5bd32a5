"""Workers in this process: a thread for each device. Each reads the others' blocks in place."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Future
from itertools import permutations
from typing import Any, TypeVar

from gpmr.devices.memory.host import HOST, MemorySpace
from gpmr.model.errors import DeviceError, DeviceFault
from gpmr.tasks.base.context import WorkerResources
from gpmr.workers import threads
from gpmr.workers.pool import AttemptEnded, Pool, WorkerJoined, WorkerLost
from gpmr.workers.protocol.messages import Broadcast, LocalBroadcast, OutputMissing, TaskRequest
from gpmr.workers.protocol.output_store import FetchRequest, Page
from gpmr.workers.protocol.outputs import OutputPiece
from gpmr.workers.worker import Worker

T = TypeVar("T")


class LocalPool(Pool):
    """A pool with one worker for each of the given devices. A lost worker is not replaced."""

    is_remote = False

    def __init__(self, resources: list[WorkerResources]) -> None:
        super().__init__()
        names = [each.device.name for each in resources]
        self._all = [
            Worker(f"{name}#{at}" if names.count(name) > 1 else name, each, self._fetch_from_peer)
            for at, (name, each) in enumerate(zip(names, resources, strict=True))
        ]
        self._workers = {worker.name: worker for worker in self._all}
        spaces = [each.device.space for each in resources]
        for one, other in permutations(set(spaces), 2):
            if type(one) is type(other):
                one.enable_peer_access(other)
        for worker in self._all:
            self._inbox.put(WorkerJoined(worker.name, worker.resources.device.name, worker.info()))

    @property
    def space(self) -> MemorySpace:
        """A GPU's memory space if there is one, since it can read the host's and other GPUs'."""
        spaces = (worker.resources.device.space for worker in self._workers.values())
        return min(spaces, key=lambda space: ("cuda" not in space.name, space.name), default=HOST)

    @property
    def starting_workers(self) -> int:
        return 0

    def broadcast(self, content: T) -> Broadcast[T]:
        return LocalBroadcast(content)

    def pack_items(self, items: T, common: tuple[Any, Broadcast[Any]] | None) -> Broadcast[T]:
        return LocalBroadcast(items)

    def start(self, worker: str, request: TaskRequest) -> None:
        if found := self._workers.get(worker):
            threads.start(lambda: self._inbox.put(AttemptEnded(worker, found.run(request))))

    def cancel(self, worker: str, output: str, *, at_once: bool) -> None:
        if found := self._workers.get(worker):
            found.cancel(output, at_once)

    def page(self, worker: str, request: FetchRequest, number: int) -> Future[Page]:
        future: Future[Page] = Future()
        try:
            future.set_result(
                Page([piece for piece, _ in self._fetch_from_peer(worker, request)], 1)
            )
        except OutputMissing as missing:
            future.set_exception(missing)
        return future

    def forget(self, worker: str, outputs: list[str], caches: list[str]) -> None:
        if found := self._workers.get(worker):
            found.forget(outputs, caches)

    def evict(self, worker: str, why: str) -> None:
        """Drop the worker for good, since only a new process could use its GPU again."""
        if self._workers.pop(worker, None):
            self._inbox.put(WorkerLost(worker, why))

    def close(self) -> None:
        for worker in self._all:
            if worker.name in self._workers:
                worker.close()
            else:
                worker.resources.python.close()
        self._workers.clear()
        self._all.clear()

    def _fetch_from_peer(
        self, holder: str, request: FetchRequest
    ) -> Iterator[tuple[OutputPiece, bool]]:
        """Yield pieces from another worker's store. A holder whose GPU has faulted is evicted."""
        if (worker := self._workers.get(holder)) is None:
            raise OutputMissing(holder)
        try:
            yield from worker.output_store.pieces(request)
        except DeviceError:
            try:
                worker.resources.device.space.check()
            except DeviceFault as fault:
                self.evict(holder, str(fault))
                raise OutputMissing(holder) from None
            raise
