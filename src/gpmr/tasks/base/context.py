"""What all the tasks of one job share."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import field
from typing import Any, NamedTuple, Protocol, TypeVar
from weakref import WeakSet

from gpmr.compiler.core.values import Unsupported
from gpmr.compiler.job.folds import NoTableState
from gpmr.devices import discovery
from gpmr.devices.base.device import Device, MemoryBudget
from gpmr.devices.base.launch import CompiledDevice
from gpmr.devices.cpu import NO_COMPILER
from gpmr.devices.memory.native import NativeSpace
from gpmr.devices.python import device as python_device
from gpmr.io.fs.spill import SpillFile
from gpmr.model import retries
from gpmr.model.errors import CompileError, TransientError
from gpmr.model.outcomes.partial import TaskMetrics
from gpmr.model.plan import Strategy, Udf
from gpmr.model.sources import Allocate, Bytes, Layout
from gpmr.model.support.frozen import frozen

T = TypeVar("T")
ProgressWatch = Callable[[int | None, str], AbstractContextManager[Callable[[int], object]]]


class Lanes(NamedTuple):
    """Up to `count` threads, each of which opens a function to call on its tasks."""

    count: int  # type: ignore[assignment]
    open: Callable[[], AbstractContextManager[Callable[[Any], object]]]


class Executor(Protocol):
    """What runs tasks. They are numbered in order, through all the phases of a job."""

    stage: str
    """The name under which the timeline shows them."""

    def run(
        self,
        tasks: Iterable[Any],
        lanes: Lanes,
        progress: Callable[[int], object] | None = None,
        total: int | None = None,
    ) -> None:
        """One phase, of tasks whose sizes make `total`. It raises the earliest task's error."""

    def task(self) -> int:
        """The number of this thread's task."""

    def wait_for_earlier(self) -> None:
        """In a lane, waits until all earlier tasks have ended. Elsewhere it returns at once."""

    def ask(self, function: Callable[[], T]) -> T:
        """Calls it on the job's own thread, where Ctrl-C can interrupt the user's code."""

    def submit_background(self, function: Callable[[], object], at_once: int) -> None:
        """Calls it on another thread before the phase ends. It waits if that many are running."""


@frozen
class WorkerResources:
    """What one worker has."""

    device: Device
    python: python_device.PythonDevice
    lacks_compiler: bool
    memory: int
    device_memory: int | None
    chunk_size: int | None
    spill_dir: str | None
    keep: Allocate
    """Gives the memory for cached chunks."""
    backoff: int = 0
    """How often memory has run out for this work."""
    held: tuple[int, int] = 0, 0
    """The bytes that earlier tasks have left on the GPU, and on the host."""

    def close(self) -> None:
        self.device.close()
        self.python.close()


@frozen
class TaskOptions:
    skips: bool
    strict: bool
    watch: ProgressWatch
    warn: Callable[[str], None]
    programs: dict[Any, Any] = field(default_factory=dict)
    """What has been compiled. A worker keeps it for all its tasks, as side data is slow to pack."""


class TaskContext:
    def __init__(
        self, resources: WorkerResources, options: TaskOptions, executor: Executor
    ) -> None:
        self.resources = resources
        self.options = options
        self.executor = executor
        self.device = resources.device
        self.space = self.device.space
        self.python = python_device.PythonSession(
            resources.python, executor.wait_for_earlier, executor.ask
        )
        self.metrics = TaskMetrics()
        self.stages: Counter[str] = Counter()
        self.used: set[str] = set()
        self.strategy = Strategy.NONE
        self.shuffled_bytes = 0
        self.operations: tuple[int, int] | None = None
        """A scan's work and span."""
        self._budgets: dict[Device, MemoryBudget] = {}
        self._spills: WeakSet[SpillFile] = WeakSet()
        self._flags: dict[NativeSpace, Bytes] = {}
        self._warned: set[str] = set()
        self._cancelled = False
        self._lock = threading.Lock()

    @property
    def budget(self) -> MemoryBudget:
        return self.memory_budget(self.device)

    def memory_budget(self, device: Device) -> MemoryBudget:
        if device not in self._budgets:
            resources = self.resources
            whole = device.memory_budget(resources.memory, resources.device_memory)
            self._budgets[device] = whole.backed_off(resources.backoff)
        return self._budgets[device]

    def spill_file(self) -> SpillFile:
        self._spills.add(file := SpillFile(self.resources.spill_dir))
        return file

    def discard(self) -> None:
        self.python.abandon()
        for file in list(self._spills):
            file.discard()

    def count(self, metrics: TaskMetrics) -> None:
        with self._lock:
            self.metrics.add(metrics)

    def flag(self, space: NativeSpace) -> Bytes:
        """The byte that running kernels poll."""
        with self._lock:
            if space not in self._flags:
                self._flags[space] = space.shared(8)
                self._flags[space][0] = self._cancelled
            return self._flags[space]

    def cancel(self) -> None:
        """Makes every task return or raise soon. Any thread may call it."""
        with self._lock:
            self._cancelled = True
            for flag in self._flags.values():
                flag[0] = 1
        self.python.cancel()

    def retry(self, read: Callable[[], T]) -> T:
        """Calls it again after an error that may pass. It must have no other effect."""
        for pause in retries.READ_PAUSES:
            try:
                return read()
            except TransientError:
                self.count(TaskMetrics(retries=1))
                time.sleep(pause)
        try:
            return read()
        except TransientError as error:
            error.tries += len(retries.READ_PAUSES)
            raise

    def each(self, tasks: list[Any], function: Callable[[Any], object]) -> None:
        """A phase on the device."""

        @contextmanager
        def lane() -> Iterator[Callable[[Any], object]]:
            with self.space.activate():
                yield function

        if tasks:
            self.executor.run(tasks, Lanes(min(len(tasks), self.budget.sorters), lane))

    def stage(self, name: str) -> _Stage:
        """Counts the time under that name, less what is counted under another meanwhile."""
        return _Stage(self, name)

    def compile(
        self,
        translate: Callable[[Udf, Layout], T],
        udf: Udf,
        layout: Layout,
        *,
        quiet: bool = False,
    ) -> T | None:
        """None if CPython must run it. The user hears why, unless it is `quiet`."""
        only_python = not isinstance(self.device, CompiledDevice) or self.python.is_in_order(udf)
        if self.resources.lacks_compiler and not quiet:
            if self.options.strict:
                raise CompileError(f"cannot compile the job: {NO_COMPILER}")
            if discovery.is_news(NO_COMPILER):
                self._warn(f"{NO_COMPILER}. Until then jobs run in CPython, which is far slower")
        if self.resources.lacks_compiler or (only_python and not self.options.strict):
            return None
        try:
            program = self._translated(translate, udf, layout)
        except NoTableState:
            raise
        except Unsupported as refusal:
            if self.options.strict and not quiet:
                raise CompileError(str(refusal)) from None
            if not quiet:
                self._warn(f"{refusal}. It runs in CPython, which is far slower")
            return None
        return None if only_python else program

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self.executor.ask(lambda: self.options.warn(message))

    def _translated(self, translate: Callable[[Udf, Layout], T], udf: Udf, layout: Layout) -> T:
        if udf.label is not None:  # gpmr's own functions are made anew for each task
            return translate(udf, layout)
        key = translate, layout, udf.key
        if key not in (programs := self.options.programs):
            programs[key] = translate(udf, layout), udf  # which keeps the id from another use
        program: T = programs[key][0]
        return program


class _Stage:
    """A `with` block of `TaskContext.stage`. A small job has several, so a generator would show."""

    def __init__(self, context: TaskContext, name: str) -> None:
        self._context = context
        self._name = name

    def __enter__(self) -> None:
        executor = self._context.executor
        self._outer, executor.stage = executor.stage, self._name
        self._began = self._uncounted()

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self._context.executor.stage = self._outer
            self._context.stages[self._name] += self._uncounted() - self._began  # type: ignore[assignment]

    def _uncounted(self) -> float:
        return time.perf_counter() - sum(self._context.stages.values())
