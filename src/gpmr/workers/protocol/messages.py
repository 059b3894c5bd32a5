"""What the driver and the workers tell each other. None of it holds pairs."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Generic, Protocol, TypeVar

from gpmr.devices.base.device import MemoryBudget
from gpmr.model.outcomes.partial import TaskMetrics
from gpmr.model.plan import Strategy
from gpmr.model.sources import PairRows
from gpmr.model.support.frozen import frozen
from gpmr.model.support.notices import Notice

T_co = TypeVar("T_co", covariant=True)


class Broadcast(Protocol[T_co]):
    """Something that many tasks need, and that reaches each worker once."""

    def open(self) -> T_co: ...


@frozen
class LocalBroadcast(Generic[T_co]):
    """A parcel for workers in this process."""

    content: T_co

    def open(self) -> T_co:
        return self.content


@frozen
class WorkerInfo:
    """What a worker says of itself."""

    device: str
    is_compiled: bool
    budget: MemoryBudget
    python_room: MemoryBudget
    memory_limit: int | None


@dataclass
class TaskRequest:
    """One attempt at a task: a phase's `work`, on these `items`."""

    output: str
    """The name under which the worker keeps what it gives; with a checkpoint, a file's."""
    work: Broadcast[Any]
    items: Broadcast[Any]
    samples: int = 0
    """How many of its keys the driver wants to see."""
    backoff: int = 0
    is_careful: bool = False
    """It has killed workers, so it runs in Python's own, which can say at what record they die."""
    is_saved: bool = False
    files: dict[str, Any] = field(default_factory=dict)
    """On a cluster, where each of its files is."""
    url_settings: dict[str, str] = field(default_factory=dict, repr=False)
    """On a cluster, what the driver reads its URLs with."""
    url_versions: dict[str, Any] = field(default_factory=dict, repr=False)
    """On a cluster, the version of each URL that the driver has seen."""


@dataclass
class OutputSummary:
    """Of an output."""

    count: int = 0
    size: int = 0
    layout: PairRows = field(default_factory=lambda: PairRows((), ()))
    samples: list[tuple[bytes, int]] = field(default_factory=list)
    """The starts of some keys' encodings, each with the bytes that it stands for."""


@dataclass
class TaskResult:
    """An attempt has succeeded. Nothing in it counts unless the scheduler accepts it."""

    metrics: TaskMetrics = field(default_factory=TaskMetrics)
    summary: OutputSummary = field(default_factory=OutputSummary)
    value: Any = None
    stages: Counter[str] = field(default_factory=Counter)
    devices: list[str] = field(default_factory=list)
    strategy: Strategy = Strategy.NONE
    shuffled_bytes: int = 0
    moved_bytes: int = 0
    """What it took from other workers."""
    operations: tuple[int, int] | None = None
    notices: list[Notice] = field(default_factory=list)


class FailureKind(Enum):
    FATAL = auto()
    """The job's own error, which would only come again."""
    PASSING = auto()
    OUT_OF_MEMORY = auto()
    FAULT = auto()
    """The worker's GPU is of no more use to it."""
    MISSING = auto()
    """Another worker did not give what it should hold."""
    CANCELLED = auto()


@dataclass
class TaskFailure:
    """An attempt has failed."""

    kind: FailureKind
    error: BaseException
    cause: BaseException | None = None
    """Pickling would drop the error's own."""
    notices: list[Notice] = field(default_factory=list)


class OutputMissing(Exception):
    """Its argument is the worker that should hold an output."""
