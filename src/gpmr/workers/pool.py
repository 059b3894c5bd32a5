"""What the driver needs of its workers, wherever they are."""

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


class Joined(NamedTuple):
    worker: str
    place: int | str
    """Its node, or in this process its device."""
    info: WorkerInfo


class Lost(NamedTuple):
    worker: str
    why: str


class Answered(NamedTuple):
    worker: str
    outcome: TaskResult | TaskFailure


Event = Joined | Lost | Answered


class Pool(ABC):
    """Only the driver's thread calls it, and no call waits for a worker."""

    is_remote: bool
    is_bare = False
    """Whether it is a cluster that has no nodes to work on yet."""

    def __init__(self) -> None:
        self.problem = "the engine has no workers"
        """Why there are none, if that is so."""
        self.complaints: list[str] = []
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def events(self, timeout: float) -> list[Event]:
        """It waits that long for the first."""
        found: list[Any] = []
        try:
            while True:
                found.append(self._inbox.get(timeout=0 if found else timeout))
        except queue.Empty:
            return [event for entry in found for event in self._digest(entry)]

    def wake(self) -> None:
        """Any thread may end that wait."""
        self._inbox.put(None)

    def _digest(self, entry: Any) -> Iterable[Event]:
        return [] if entry is None else [entry]

    @property
    def space(self) -> MemorySpace:
        """Where the results lie."""
        return HOST

    @property
    @abstractmethod
    def expected(self) -> int:
        """The workers that are starting."""

    @abstractmethod
    def share(self, content: T) -> Broadcast[T]:
        """Return a parcel for all workers. Work comes with the user's functions as they are now."""

    @abstractmethod
    def enclose(self, items: T, common: tuple[Any, Broadcast[Any]] | None) -> Broadcast[T]:
        """For one order. They may refer to a source's `common`, which is in that parcel's work."""

    @abstractmethod
    def start(self, worker: str, order: TaskRequest) -> None:
        """It is `Answered`, unless the worker is `Lost`."""

    @abstractmethod
    def cancel(self, worker: str, output: str, *, at_once: bool) -> None: ...

    @abstractmethod
    def page(self, worker: str, request: FetchRequest, number: int) -> Future[Page]:
        """It may raise `Missing`."""

    @abstractmethod
    def forget(self, worker: str, outputs: list[str], caches: list[str]) -> None: ...

    @abstractmethod
    def dismiss(self, worker: str, why: str) -> None:
        """It will be `Lost`, and replaced if it can be."""

    @abstractmethod
    def close(self) -> None: ...
