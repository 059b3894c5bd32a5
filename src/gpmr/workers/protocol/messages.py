"""The messages between the driver and the workers. None of them holds pairs."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Generic, Protocol, TypeVar

from gpmr.devices.base.device import MemoryBudget
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.model.plan import Strategy
from gpmr.model.sources import PairRows
from gpmr.model.support.frozen import frozen
from gpmr.model.support.notices import Notice

T_co = TypeVar("T_co", covariant=True)


class Broadcast(Protocol[T_co]):
    """A value that many tasks need, and that reaches each worker only once."""

    def open(self) -> T_co:
        """Return the value, fetching and unpickling it if this worker has not yet done so."""


@frozen
class LocalBroadcast(Generic[T_co]):
    """A `Broadcast` that simply holds its value."""

    content: T_co

    def open(self) -> T_co:
        return self.content


@frozen
class WorkerInfo:
    """What a worker tells the driver about itself when it joins."""

    device: str
    is_compiled: bool
    budget: MemoryBudget
    """Its memory budget for a job on its device."""
    python_budget: MemoryBudget
    """Its memory budget for a job that runs in CPython."""
    memory_limit: int | None


@dataclass
class TaskRequest:
    """The request for one attempt at a task: a phase's `work`, on these `items`."""

    output: str
    """The name under which the worker keeps the output. With a checkpoint, a file's path."""
    work: Broadcast[Any]
    items: Broadcast[Any]
    samples: int = 0
    """How many of its keys the driver wants to see."""
    backoff: int = 0
    """The back-off level, which shrinks the buffers after memory has run out."""
    is_isolated: bool = False
    """Whether to run in Python worker processes, which can find the record that kills them."""
    is_saved: bool = False
    """Whether the output is also written to the checkpoint's file."""
    files: dict[str, Any] = field(default_factory=dict)
    """On a cluster, the `NodeFile` of each input path: which nodes have it."""
    url_settings: dict[str, str] = field(default_factory=dict, repr=False)
    """On a cluster, the fsspec settings with which the driver reads the input's URLs."""
    url_versions: dict[str, Any] = field(default_factory=dict, repr=False)
    """On a cluster, the version of each URL that the driver has seen."""


@dataclass
class OutputSummary:
    """What the driver learns of an output: its number of pairs, bytes, layout and some keys."""

    count: int = 0
    size: int = 0
    layout: PairRows = field(default_factory=lambda: PairRows((), ()))
    samples: list[tuple[bytes, int]] = field(default_factory=list)
    """The starts of some keys' encodings, each with the bytes that it stands for."""


@dataclass
class TaskResult:
    """The answer to a successful attempt. Nothing in it counts unless the scheduler accepts it."""

    metrics: TaskMetrics = field(default_factory=TaskMetrics)
    summary: OutputSummary = field(default_factory=OutputSummary)
    value: Any = None
    """What the work returned, if that is not pairs."""
    stages: Counter[str] = field(default_factory=Counter)
    """The seconds spent in each stage."""
    devices: list[str] = field(default_factory=list)
    strategy: Strategy = Strategy.NONE
    shuffled_bytes: int = 0
    moved_bytes: int = 0
    """The bytes that it fetched from other workers."""
    operations: tuple[int, int] | None = None
    """A scan's work and span, in fold operations."""
    notices: list[Notice] = field(default_factory=list)


class FailureKind(Enum):
    """Why an attempt failed, which decides whether and how the driver retries it."""

    FATAL = auto()
    """The job's own error, which would only come again."""
    TRANSIENT = auto()
    """A read failed, and may succeed if it is tried again."""
    OUT_OF_MEMORY = auto()
    FAULT = auto()
    """The worker's GPU has faulted, and its process can no longer use it."""
    MISSING = auto()
    """Another worker did not supply an output that it should hold."""
    CANCELLED = auto()


@dataclass
class TaskFailure:
    """The answer to a failed attempt."""

    kind: FailureKind
    error: BaseException
    cause: BaseException | None = None
    """The error's `__cause__`, which pickling would drop."""
    notices: list[Notice] = field(default_factory=list)


class OutputMissing(Exception):
    """A worker is gone, or lacks an output that it should hold. The argument is its name."""
