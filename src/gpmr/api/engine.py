"""The engine: owns the devices and the memory budgets, and chooses how a job runs on them."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import copy_context
from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakSet

from gpmr.api import arguments, inspection
from gpmr.api.cpu_first import CpuFirstPolicy, Part, SwitchToGpu
from gpmr.closures import run_state
from gpmr.devices import discovery
from gpmr.devices.memory import machine
from gpmr.devices.python import debuggers, ordered_worker
from gpmr.devices.python.inline import INLINE
from gpmr.driver.direct import DirectRun
from gpmr.driver.inline import InlineRun
from gpmr.driver.run import Outcome, Run, RunOptions, warn
from gpmr.io.fs import paths
from gpmr.io.write import atomic_output
from gpmr.model.errors import DeviceError, Error, UsageError
from gpmr.workers.settings import EngineSettings

if TYPE_CHECKING:
    from gpmr.driver.distributed.gathering import RemoteResult
    from gpmr.driver.distributed.loop import Driver
    from gpmr.workers.ray.file_finder import ClusterFileFinder

_MAX_CHUNK_BYTES = 1 << 30  # with its last line, a chunk's offsets must fit 31 bits


class Engine:
    """The devices that run jobs, with their buffers, memory budgets and worker processes.

    Use one in a `with` block or call `close()`, and pass it to `Pairs.run`. It runs one job at a
    time, and its results outlive it. Ctrl-C stops a job and leaves the engine usable. No setting
    changes a job's answer. A size is a number of bytes, or text such as "4MB" or "16MiB".

    Args:
        devices: "auto" for every GPU once the work repays starting them, and otherwise the CPU;
            "cuda" for every GPU, or "cuda:N" for one; "cpu" for compiled code on every core;
            "python" for CPython worker processes; or a list of these, which share each job.
            "inline" alone is CPython in the calling thread, where a debugger can stop a function.
            Without a C++ compiler "cpu" runs as "python", and without CuPy "auto" runs as "cpu",
            each with a `PerformanceWarning`.
        memory: The host's budget, past which pairs go to disk. By default it is two thirds of what
            the machine or its control group has. Budgets size a job's parts, and are not enforced
            on each allocation.
        device_memory: Each GPU's budget, past which pairs go to the host. By default it is three
            quarters of what is free there.
        chunk_size: The size of the chunks in which input is read, up to 1 GiB. By default it
            depends on the device and the budgets.
        spill_dir: The folder for what does not fit in `memory`. By default it is the system's
            temporary folder.
        cluster: "auto", or the `host:port` of a Ray cluster's head, to run on that cluster. The
            other settings then apply to each node. By default jobs run on this machine.
        max_workers: The most threads or processes for each device.
        timeout: The seconds for which a worker on a cluster may be silent before it is replaced.

    Raises:
        UsageError: An argument has a wrong type or value, `spill_dir` cannot be written to, or
            "inline" is given with another device or a cluster.
        DeviceError: A GPU that is asked for is missing, or the cluster cannot be joined.

    Example:
        >>> with gpmr.Engine("cpu", memory="256MB") as engine:
        ...     result = apps.count(gpmr.from_items([7, 3, 7])).run(engine)
        >>> result.to_dict(), result.report.devices
        ({3: 1, 7: 2}, ('cpu',))
    """

    def __init__(
        self,
        devices: str | Sequence[str] = "auto",
        *,
        memory: int | str | None = None,
        device_memory: int | str | None = None,
        chunk_size: int | str | None = None,
        spill_dir: str | os.PathLike[str] | None = None,
        cluster: str | None = None,
        max_workers: int | None = None,
        timeout: float = 60,
    ) -> None:
        max_workers = arguments.count("max_workers", max_workers)
        if not isinstance(timeout, int | float) or not timeout > 0:
            raise UsageError(f"timeout must be a positive number of seconds, not {timeout!r}")
        wanted: list[Any] = list(devices) if isinstance(devices, list | tuple) else [devices]
        if not wanted:
            raise UsageError("the list of devices is empty")
        if INLINE in wanted and (len(wanted) > 1 or cluster is not None):
            other = "a cluster" if cluster is not None else "other devices"
            raise UsageError(f'"inline" runs a job in the calling thread alone, not with {other}')
        chunk_bytes = arguments.size("chunk_size", chunk_size)
        if chunk_bytes and chunk_bytes > _MAX_CHUNK_BYTES:
            raise UsageError(f"chunk_size must be at most 1 GiB, not {chunk_size!r}")
        budgets = arguments.size("memory", memory), arguments.size("device_memory", device_memory)
        folder = None if spill_dir is None else _check_spill_dir(spill_dir)
        self._settings = EngineSettings(*budgets, chunk_bytes, folder, max_workers, timeout)
        self._cluster = cluster
        self._cpu_first: CpuFirstPolicy | None = None
        """Set while "auto" runs jobs on the CPU and has not started its GPUs."""
        self._advice: str | None = None
        """The warning about what to install, if "auto" cannot use a GPU that is there."""
        if cluster is not None:
            self._set_devices(wanted, [])
        elif wanted == ["auto"] and discovery.may_defer_gpus():
            self._cpu_first = CpuFirstPolicy(min(machine.cores(), max_workers or machine.cores()))
            self._set_devices(wanted, ["cpu"])
        else:
            self._resolve_devices(wanted)
        self._lock = threading.RLock()
        self._remote_results: WeakSet[RemoteResult] = WeakSet()
        self._closed = False
        if cluster is not None:
            self._driver  # noqa: B018  (the workers start while the job is being described)

    @property
    def memory(self) -> int:
        """The host's budget in bytes, whether it was given or is the default."""
        return self._settings.host_memory

    @property
    def device_memory(self) -> int | None:
        """The least budget of the engine's GPUs in bytes, or None if it has no GPU.

        Reading it makes "auto" start its GPUs, and waits for a cluster's workers.
        """
        if self._cpu_first:
            self._end_cpu_first()
        budgets = [each.device.memory_limit(each.device_memory) for each in self._workers]
        if self._cluster is not None and not self._closed:
            with self._lock:
                self._driver.wait_for_workers()
                budgets = [info.memory_limit for info in self._driver.infos.values()]
        return min(filter(None, budgets), default=None)

    def close(self) -> None:
        """Release the buffers and the worker processes. The engine can run no more jobs.

        Its results stay readable. The exception is one that `run(output=...)` left on a cluster's
        workers and that is larger than a quarter of `memory`, which only its folder then holds.
        """
        self._closed = True
        try:
            for result in list(self._remote_results):
                if result.size <= self.memory // 4:
                    with suppress(DeviceError):
                        result.computed  # noqa: B018
        finally:
            if "_driver" in vars(self):
                self._driver.pool.close()
            else:
                for resources in self._workers:
                    resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __repr__(self) -> str:
        cluster = "" if self._cluster is None else f", cluster={self._cluster!r}"
        return f"Engine({self._names!r}{cluster})"

    def _set_devices(self, names: list[str], local: list[str]) -> None:
        """Use the devices `names`, of which those in `local` get a worker in this process."""
        self._names = names
        self._workers = workers = [self._settings.resources(name, local) for name in local]
        is_alone = len(workers) == 1
        self._resources = workers[0] if is_alone else self._settings.resources("python", ["python"])
        """The resources of the only local worker, or else those of the driver's own work."""

    def _resolve_devices(self, wanted: list[str]) -> None:
        names = discovery.resolve(wanted)
        self._set_devices(names, names)
        self._advice = discovery.advice() if "auto" in wanted else None

    def _end_cpu_first(self) -> None:
        """Replace the CPU on which "auto" began with the devices that it stands for."""
        with self._lock:
            if self._cpu_first and not self._closed:
                cpu_resources = self._resources
                self._resolve_devices(["auto"])
                self._cpu_first = None
                cpu_resources.close()

    @cached_property
    def _driver(self) -> Driver:
        """The driver of distributed runs, whose pool of workers starts at the first use."""
        from gpmr.driver.distributed.loop import Driver
        from gpmr.workers.local import LocalPool
        from gpmr.workers.ray import connection

        if self._cluster is None:
            return Driver(LocalPool(self._workers), self._settings.timeout, self._lock)
        for name in self._names:
            discovery.check_name(name)
            if ":" in name:
                raise UsageError(f'on a cluster Ray chooses the GPUs; say "cuda", not {name!r}')
        leaves = connection.join(self._cluster)
        from gpmr.workers.ray.pool import RayPool

        pool = RayPool(self._cluster, self._names, self._settings, leaves)
        return Driver(pool, self._settings.timeout, self._lock)

    def _run(
        self, execute: Callable[[Run], Outcome], parts: Iterable[Part], options: RunOptions
    ) -> Outcome:
        """Check a job's functions, then call `execute` with a run on the right devices."""
        if self._closed:
            raise UsageError("this engine has been closed")
        parts = list(parts)
        if self._names == [INLINE]:
            return copy_context().run(self._run_inline, execute, options)
        found = inspection.inspect_job(parts)
        if found.reason:
            warn(_in_order_warning(found, options))
        if found.in_order:
            options = replace(options, has_state=True)
        context = copy_context()
        context.run(run_state.current.set, found.run_state)
        return context.run(self._run_inspected, execute, parts, options, found.in_order)

    def _run_inline(self, execute: Callable[[Run], Outcome], options: RunOptions) -> Outcome:
        """Run a job as the plain loop, in which a function may keep any state."""
        if options.checkpoint is not None:
            raise UsageError(
                '"inline" runs every record, so that no breakpoint is passed over; '
                "leave out the checkpoint"
            )
        if options.shards:
            atomic_output.check_folder(options.shards.folder)
        try:
            with self._lock:
                return execute(InlineRun(replace(options, has_state=True), self._resources))
        except Error as error:
            ending = debuggers.exposed(error)
        raise ending

    def _run_inspected(
        self,
        execute: Callable[[Run], Outcome],
        parts: list[Part],
        options: RunOptions,
        stateful: list[Any],
    ) -> Outcome:
        """Try the job on the CPU if the policy admits it, and otherwise run it on the devices."""
        with self._lock, debuggers.refusing_breakpoints:
            # A job with state must not begin again, so it stays on the CPU if no GPU is started.
            if self._cpu_first and not stateful:
                if options.checkpoint is None and self._cpu_first.admits(parts):
                    with (
                        suppress(SwitchToGpu, DeviceError),  # a GPU needs no working C++ compiler
                        self._cpu_first.timing(options.watch) as watch,
                        self._start_run(replace(options, watch=watch), stateful) as run,
                    ):
                        return execute(run)
                self._end_cpu_first()
            if self._advice and discovery.is_first_mention(self._advice):
                warn(self._advice)
            with self._start_run(options, stateful) as run:
                return execute(run)

    @contextmanager
    def _start_run(self, options: RunOptions, stateful: list[Any]) -> Iterator[Run]:
        """Set up a direct or a distributed run for the block.

        State cannot be shared or saved, so a job with `stateful` functions is never distributed.
        """
        needs_scheduler = options.checkpoint is not None or options.has_own_phases
        if not stateful and (len(self._workers) != 1 or needs_scheduler):
            yield from self._start_distributed_run(options)
            return
        if options.shards:
            atomic_output.check_folder(options.shards.folder)
        if not stateful:
            yield DirectRun(options, self._resources)
            return
        with ordered_worker.serving(stateful), ExitStack() as stack:
            if self._cluster is not None:
                self._driver.wait_for_workers()
                self._find_on_nodes(stack)
            yield DirectRun(options, self._workers[0] if self._workers else self._resources)

    def _find_on_nodes(self, stack: ExitStack) -> ClusterFileFinder:
        """Make paths mean the files of all the cluster's nodes, until the stack is closed."""
        from gpmr.workers.ray.file_finder import ClusterFileFinder

        driver = self._driver
        finder = ClusterFileFinder(driver.pool, driver.wait, driver.timeout)  # type: ignore[arg-type]
        stack.enter_context(closing(finder))
        stack.callback(paths.finder.reset, paths.finder.set(finder))
        return finder

    def _start_distributed_run(self, options: RunOptions) -> Iterator[Run]:
        from gpmr.driver.checkpoint.journal import Checkpoint
        from gpmr.driver.distributed.run import DistributedRun

        driver, finder, checkpoint, shards = self._driver, None, None, options.shards
        with ExitStack() as stack:
            if options.checkpoint is not None:
                checkpoint = stack.enter_context(closing(Checkpoint(options.checkpoint)))
            if shards and not (checkpoint and shards.is_written(checkpoint.knows)):
                atomic_output.check_folder(shards.folder)
            if self._cluster is not None:
                finder = self._find_on_nodes(stack)
            run = DistributedRun(options, driver, self._resources, finder)
            stack.push(lambda kind, *_: driver.end(at_once=kind is not None))
            driver.begin(run.trace, checkpoint)
            yield run
            if run.remote_result:
                self._remote_results.add(run.remote_result)


@cache
def default_engine() -> Engine:
    """Return the engine that `run()` uses if it is given none. It is closed at exit."""
    engine = Engine()
    atexit.register(engine.close)
    return engine


def _in_order_warning(found: inspection.Inspection, options: RunOptions) -> str:
    unsaved = " and without its checkpoint" * (options.checkpoint is not None)
    return (
        f"{found.reason}. So the job runs it in input order in one CPython worker{unsaved}, which "
        f"is far slower. {found.advice}"
    )


def _check_spill_dir(given: object) -> str:
    path = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    if path is None or not os.path.isdir(path) or not os.access(path, os.W_OK):
        raise UsageError(
            f"spill_dir must be a folder that can be written to, not {path or given!r}"
        )
    return os.path.abspath(path)
