"""The context in which a worker runs a step, or one task of a distributed step.

The work is cut into small tasks, such as mapping one split, which an `Executor` runs on the
device's lanes.
"""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from dataclasses import field, replace
from typing import Any, NamedTuple, Protocol, TypeVar
from weakref import WeakKeyDictionary, WeakSet

from gpmr.compiler.core.values import Unsupported
from gpmr.compiler.job.folds import NoTableState
from gpmr.devices import discovery
from gpmr.devices.base.device import Device, MemoryBudget
from gpmr.devices.base.launch import CompiledDevice
from gpmr.devices.cpu import NO_COMPILER
from gpmr.devices.memory import machine
from gpmr.devices.memory.native import NativeSpace
from gpmr.devices.python import device as python_device
from gpmr.io.fs.spill import SpillFile
from gpmr.io.memory.cached import CacheMemory
from gpmr.model import retries
from gpmr.model.errors import CompileError, TransientError
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.model.plan import InPython, Strategy, Udf
from gpmr.model.sources import Bytes, Layout
from gpmr.model.support.frozen import frozen

T = TypeVar("T")
ProgressWatch = Callable[[int | None, str], AbstractContextManager[Callable[[int], object]]]
"""Takes a total and its unit, and opens a function that is told how much is done."""
OpenLane = Callable[[], AbstractContextManager[Callable[[Any], object]]]
"""Opens the function with which one lane runs its tasks."""
WRITTEN = "written"
"""The unit of progress in writing, which counts records."""

_MIN_FREE_SHARE = 1 / 4  # with less, sorted runs would be too many
# Pinning a flag for a GPU takes a thirtieth of a small job's time.
_spare_flags: WeakKeyDictionary[NativeSpace, list[Bytes]] = WeakKeyDictionary()


class Lanes(NamedTuple):
    """Up to `count` threads, each of which calls `open` for the function to run its tasks with."""

    count: int  # type: ignore[assignment]
    open: OpenLane
    for_series: int | None = None
    """If set, a lane whose first task is of a `TaskSeries` starts no lane beyond this many."""


class TaskSeries(NamedTuple):
    """Tasks that can be made only one after another, such as the splits of a compressed file.

    A lane makes the next and runs it, while another lane makes the one after. Several series are
    open at once, until their `share`s add up to 1. Their tasks are still numbered in input order,
    but with gaps between series, and so they do not start in the order of their numbers.
    """

    tasks: Iterator[Any]
    share: float


class Executor(Protocol):
    """A runner of tasks on lanes. Tasks are numbered in input order, across all its phases."""

    stage: str
    """The stage under which the report's timeline shows the tasks that are running."""
    is_cancelled: bool
    """Whether the outcome is no longer wanted, so that a long task may as well stop."""

    def run(
        self,
        tasks: Iterable[Any],
        lanes: Lanes,
        progress: Callable[[int], object] | None = None,
        total: int | None = None,
    ) -> None:
        """Run one phase, and raise the error of the earliest task that fails.

        A `TaskSeries` stands for all its tasks. `progress` is told the size of the finished tasks,
        and `total` is that of all of them.
        """

    def run_here(self, task: Any, open: OpenLane) -> None:
        """Run a phase of one task on the calling thread, as a lane that `open` opens would.

        That saves waking a thread and being woken by it. But Ctrl-C must wait for a kernel there,
        so the task must be sure to end soon.
        """

    def current_task(self) -> int:
        """Return the number of the task that this thread is running."""

    def first_tasks(self) -> dict[int, int]:
        """In a lane, return the earliest running task of each series that has one."""

    def wait_for_earlier(self, *, in_series: bool = False) -> None:
        """In a lane, wait until all earlier tasks have ended, or all those of its own series.

        Elsewhere return at once.
        """

    def call_on_main_thread(self, function: Callable[[], T]) -> T:
        """Call a function on the executor's own thread, where Ctrl-C can interrupt user code."""

    def submit_background(self, function: Callable[[], object], at_once: int) -> None:
        """Call a function on another thread, and have the phase wait for it.

        This blocks while `at_once` such calls are running.
        """

    def alongside(self, function: Callable[[], T]) -> Future[T]:
        """Call a function on another thread, as a part of the current task, which waits for it."""


@frozen
class WorkerResources:
    """One worker's devices and memory budgets."""

    device: Device
    python: python_device.PythonDevice
    """The device that runs what does not compile."""
    lacks_compiler: bool
    memory: int
    device_memory: int | None
    chunk_size: int | None
    spill_dir: str | None
    keep: CacheMemory
    """Allocates the memory for cached chunks."""
    cores: CompiledDevice | None = None
    """Beside a GPU, the device that takes the records which it cannot or should not."""
    backoff: int = 0
    """The back-off level: how often memory has run out for this work."""
    resident_bytes: tuple[int, int] = 0, 0
    """The size of the outputs that earlier tasks or steps have left on the GPU, and on the host."""

    def free_share(self, device: Device) -> float:
        """Return the share of a device's memory that caches and scratch space leave, in eighths."""
        held, limit = device.held_bytes(), device.memory_limit(self.device_memory)
        if limit is None:
            held, limit = held + self.keep.used_bytes, self.memory
        return max(_MIN_FREE_SHARE, 1 - 8 * held // limit / 8)

    def close(self) -> None:
        """Release the devices' buffers and processes."""
        self.device.close()
        self.python.close()
        if self.cores:
            self.cores.close()


@frozen
class TaskOptions:
    """The options of `Pairs.run` that tasks need, and where their progress and warnings go."""

    skips: bool
    strict: bool
    watch: ProgressWatch
    warn: Callable[[str], None]
    programs: dict[Any, Any] = field(default_factory=dict)
    """A cache of programs. It lasts for all a phase's tasks, as side data is slow to pack."""
    feeds_step: bool = False
    """Whether the result is the input of a further step."""


class TaskContext:
    """The state that lanes share while they run a step or a distributed task, with its metrics."""

    def __init__(
        self, resources: WorkerResources, options: TaskOptions, executor: Executor
    ) -> None:
        self.resources = resources
        self.options = options
        self.executor = executor
        self.device = resources.device
        self.space = self.device.space
        self.python = resources.python.session(
            resources.python, executor.wait_for_earlier, executor.call_on_main_thread
        )
        self.metrics = TaskMetrics()
        self.stages: Counter[str] = Counter()
        """The seconds spent in each stage."""
        self.used_devices: set[str] = set()
        self.strategy = Strategy.NONE
        self.shuffled_bytes = 0
        self.operations: tuple[int, int] | None = None
        """A scan's work and span, in fold operations."""
        self.has_enough = threading.Event()
        """Set when the map has given all the pairs that are wanted, so that it reads no further."""
        self._budgets: dict[tuple[Device, float], MemoryBudget] = {}
        self._spill_files: WeakSet[SpillFile] = WeakSet()
        self._cancel_flags: dict[NativeSpace, Bytes] = {}
        self._interrupts: set[Callable[[], object]] = set()
        self._passed_for: str | None = None
        self._warned: set[str] = set()
        self._builds, self._building_since = 0, 0.0
        self.is_cancelled = False
        self._lock = threading.Lock()

    @property
    def budget(self) -> MemoryBudget:
        """The memory budget of the context's own device."""
        return self.memory_budget(self.device)

    def memory_budget(self, device: Device) -> MemoryBudget:
        """Return what caches and scratch space leave of a device's budget, after any back-off."""
        resources, share = self.resources, self.resources.free_share(device)
        if (device, share) not in self._budgets:
            whole = device.memory_budget(resources.memory, resources.device_memory)
            left = whole.shrunk_to(share) if share < 1 else whole
            self._budgets[device, share] = left.backed_off(resources.backoff)
        return self._budgets[device, share]

    def on_cores(self, reason: str) -> TaskContext:
        """Return the context of work that a GPU passes to the cores, for a reason in the report.

        It shares this one's metrics, and the flags that cancel.
        """
        cores, context = self.resources.cores, copy(self)
        assert cores is not None
        self.cancel_flag(cores.space)  # now, since the copy's `is_cancelled` does not follow ours
        context.device, context.space, context._passed_for = cores, cores.space, reason
        context.resources = replace(self.resources, device=cores, cores=None)
        return context

    def spill_file(self) -> SpillFile:
        """Return a new spill file, which `discard` deletes if the work fails."""
        self._spill_files.add(file := SpillFile(self.resources.spill_dir))
        return file

    def trim_heap_if_spilled(self) -> None:
        """If memory is short, give back what has been freed, since other threads work next."""
        if self.metrics.spilled_bytes:
            machine.trim_heap()

    def discard(self) -> None:
        """Clean up after a failure: abandon the Python workers' work and delete spill files."""
        self.python.abandon()
        for file in list(self._spill_files):
            file.discard()

    def release(self) -> None:
        """Leave the flags for later work, once all of this has ended and nothing can cancel it."""
        while self._cancel_flags:
            space, flag = self._cancel_flags.popitem()
            _spare_flags[space].append(flag)

    def add_metrics(self, metrics: TaskMetrics) -> None:
        """Add to the metrics of the whole context. Any thread may call it."""
        if self._passed_for and (passed := metrics.compiled.pop("cpu", 0)):
            metrics.compiled["gpu"] += passed
            metrics.to_cores[self._passed_for] += passed
        with self._lock:
            self.metrics.add(metrics)

    def lists_skips(self, udf: Udf) -> bool:
        """Return whether this thread's task should list the records that a function skips."""
        return udf.skips and self.metrics.wants_skips(self.executor.current_task())

    def cancel_flag(self, space: NativeSpace) -> Bytes:
        """Return the byte that kernels in this space poll, which `cancel` sets."""
        with self._lock:
            if space not in self._cancel_flags:
                try:
                    self._cancel_flags[space] = _spare_flags.setdefault(space, []).pop()
                except IndexError:
                    self._cancel_flags[space] = space.shared(8)
                self._cancel_flags[space][0] = self.is_cancelled
            return self._cancel_flags[space]

    def cancel(self) -> None:
        """Make every task return or raise soon. Any thread may call it."""
        with self._lock:
            self.is_cancelled = True
            for flag in self._cancel_flags.values():
                flag[0] = 1
        for interrupt in self._interrupts.copy():
            interrupt()
        self.python.cancel()

    @contextmanager
    def on_cancel(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Have `cancel` call a function during the block. If it has been called, call that now."""
        self._interrupts.add(interrupt)
        try:
            if self.is_cancelled:
                interrupt()
            yield
        finally:
            self._interrupts.discard(interrupt)

    def retry(self, read: Callable[[], T]) -> T:
        """Call `read`, and again after a `TransientError`. It must have no other effect."""
        for pause in retries.READ_PAUSES:
            try:
                return read()
            except TransientError:
                self.add_metrics(TaskMetrics(retries=1))
                time.sleep(pause)
        try:
            return read()
        except TransientError as error:
            error.tries += len(retries.READ_PAUSES)
            raise

    def for_each(self, tasks: list[Any], function: Callable[[Any], object]) -> None:
        """Run a phase that calls a function on each task, in the device's memory space."""

        @contextmanager
        def lane() -> Iterator[Callable[[Any], object]]:
            with self.space.activate():
                yield function

        if tasks:
            self.executor.run(tasks, Lanes(min(len(tasks), self.budget.sorters), lane))

    def stage(self, name: str) -> _StageTimer:
        """Return a `with` block that times a stage, less the stages that are timed within it."""
        return _StageTimer(self, name)

    @contextmanager
    def building(self) -> Iterator[None]:
        """Count the time in which any lane is within such a block under the stage "compile"."""
        with self._lock:
            self._building_since = self._building_since if self._builds else time.perf_counter()
            self._builds += 1
        try:
            yield
        finally:
            with self._lock:
                self._builds -= 1
                if not self._builds:
                    self.stages["compile"] += time.perf_counter() - self._building_since  # type: ignore[assignment]

    def clock(self) -> float:
        """Return seconds on a clock that stands still while any lane waits for a build."""
        with self._lock:
            now = self._building_since if self._builds else time.perf_counter()
            return now - self.stages["compile"]

    def load(self, space: NativeSpace, source: str) -> Any:
        """Return the module of a source's kernels, timing its build if it needs one."""
        if space.has_loaded(source):
            return space.load(source)
        with self.building():
            return space.load(source)

    def compile(
        self,
        translate: Callable[[Udf, Layout], T],
        udf: Udf,
        layout: Layout,
        *,
        quiet: bool = False,
    ) -> T | None:
        """Return a UDF's program, or None if CPython must run it.

        Unless `quiet`, the reason becomes a warning, or under `strict` a `CompileError`.
        """
        if isinstance(udf.mapper, InPython):
            return None
        only_python = not isinstance(self.device, CompiledDevice) or self.python.is_in_order(udf)
        if self.resources.lacks_compiler and not quiet:
            if self.options.strict:
                raise CompileError(f"cannot compile the job: {NO_COMPILER}")
            if discovery.is_first_mention(NO_COMPILER):
                self.warn(f"{NO_COMPILER}. Until then jobs run in CPython, which is far slower")
        if self.resources.lacks_compiler or (only_python and not self.options.strict):
            return None
        try:
            program = self._translate_once(translate, udf, layout)
        except NoTableState:
            raise
        except Unsupported as refusal:
            if quiet:
                return None
            obstacles = "\n".join(refusal.obstacles())
            if self.options.strict:
                raise CompileError(obstacles) from None
            self.warn(f"{obstacles}. It runs in CPython, which is far slower")
            return None
        return None if only_python else program

    def warn(self, message: str) -> None:
        """Give a warning on the main thread, unless this context has given it already."""
        if message not in self._warned:
            self._warned.add(message)
            self.executor.call_on_main_thread(lambda: self.options.warn(message))

    def _translate_once(self, translate: Callable[[Udf, Layout], T], udf: Udf, layout: Layout) -> T:
        if udf.label is not None:  # gpmr's own functions are made anew for each task, so ids differ
            return translate(udf, layout)
        key = translate, layout, udf.key
        if key not in (programs := self.options.programs):
            programs[key] = translate(udf, layout), udf  # held, so that its id is not reused
        program: T = programs[key][0]
        return program


class _StageTimer:
    """The `with` block of `TaskContext.stage`.

    It is a class because a small job enters several, and would notice a generator's cost.
    """

    def __init__(self, context: TaskContext, name: str) -> None:
        self._context = context
        self._name = name

    def __enter__(self) -> None:
        executor = self._context.executor
        self._outer, executor.stage = executor.stage, self._name
        self._began = self._uncounted_seconds()

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        if error_type is None:
            self._context.executor.stage = self._outer
            self._context.stages[self._name] += self._uncounted_seconds() - self._began  # type: ignore[assignment]

    def _uncounted_seconds(self) -> float:
        """Return a clock that stands still for the time that is counted under any stage."""
        return time.perf_counter() - sum(self._context.stages.values())
