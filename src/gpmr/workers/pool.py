"""The interface between the driver and its workers, wherever they run."""

from __future__ import annotations

import queue
from abc import ABC, abstractmethod
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from gpmr.devices.memory.host import HOST, MemorySpace
from gpmr.workers.protocol.messages import (
    Broadcast,
    TaskFailure,
    TaskRequest,
    TaskResult,
    WorkerInfo,
)
from gpmr.workers.protocol.output_store import FetchRequest, Page

T = TypeVar("T")


class WorkerJoined(NamedTuple):
    """The event that a worker is ready for tasks."""

    worker: str
    place: int | str
    """Its node on a cluster, or its device in this process."""
    info: WorkerInfo


class WorkerLost(NamedTuple):
    """The event that a worker is gone, with its running attempt and all its outputs."""

    worker: str
    why: str


class AttemptEnded(NamedTuple):
    """The event that a worker's attempt has succeeded or failed."""

    worker: str
    outcome: TaskResult | TaskFailure


Event = WorkerJoined | WorkerLost | AttemptEnded


class Pool(ABC):
    """A set of workers. Only the driver's thread calls it, and no call waits for a worker."""

    is_remote: bool
    """Whether the workers are other processes, so that all they get must be pickled."""
    awaits_nodes = False
    """Whether it is a cluster that has no nodes to work on yet."""

    def __init__(self) -> None:
        self.no_workers_reason = "the engine has no workers"
        """The error message for when there are no workers."""
        self.warnings: list[str] = []
        """Messages for the driver to issue as warnings, such as that a worker could not start."""
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def events(self, timeout: float) -> list[Event]:
        """Return the events since the last call, waiting up to `timeout` seconds for the first."""
        found: list[Any] = []
        try:
            while True:
                found.append(self._inbox.get(timeout=0 if found else timeout))
        except queue.Empty:
            return [event for entry in found for event in self._digest(entry)]

    def wake(self) -> None:
        """End the wait in `events`. Any thread may call this."""
        self._inbox.put(None)

    def _digest(self, entry: Any) -> Iterable[Event]:
        """Turn an entry of the inbox into events. None is a wake-up."""
        return [] if entry is None else [entry]

    @property
    def space(self) -> MemorySpace:
        """The memory space in which the driver gets results."""
        return HOST

    @property
    @abstractmethod
    def starting_workers(self) -> int:
        """The number of workers that are starting."""

    @abstractmethod
    def broadcast(self, content: T) -> Broadcast[T]:
        """Return a broadcast of the content. `Work` takes the user's functions as they are now."""

    @abstractmethod
    def pack_items(self, items: T, common: tuple[Any, Broadcast[Any]] | None) -> Broadcast[T]:
        """Prepare one request's items for sending.

        `common` is a source's `common()` and the work that holds it, so that items can refer to it
        without a copy.
        """

    @abstractmethod
    def start(self, worker: str, request: TaskRequest) -> None:
        """Start an attempt. `AttemptEnded` follows, unless `WorkerLost` does."""

    @abstractmethod
    def cancel(self, worker: str, output: str, *, at_once: bool) -> None:
        """Stop the attempt that makes `output`: `at_once`, or else after its current chunks."""

    @abstractmethod
    def page(self, worker: str, request: FetchRequest, number: int) -> Future[Page]:
        """Ask the worker for one page of its outputs. The future may raise `OutputMissing`."""

    @abstractmethod
    def forget(self, worker: str, outputs: list[str], caches: list[str]) -> None:
        """Tell the worker to free these outputs and cached datasets."""

    @abstractmethod
    def evict(self, worker: str, why: str) -> None:
        """End a worker that has failed. `WorkerLost` follows, and it is replaced if it can be."""

    @abstractmethod
    def close(self) -> None:
        """End all workers, and free what they hold."""
