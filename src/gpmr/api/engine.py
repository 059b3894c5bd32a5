"""The engine: owns the devices and the memory budgets, and chooses how a job runs on them."""

from __future__ import annotations

import atexit
import os
import re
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
from gpmr.devices.python import ordered_worker
from gpmr.driver.direct import DirectRun
from gpmr.driver.run import Outcome, Run, RunOptions, warn
from gpmr.io.fs import paths
from gpmr.io.write import atomic_output
from gpmr.model.errors import DeviceError, UsageError
from gpmr.workers.settings import EngineSettings

if TYPE_CHECKING:
    from gpmr.driver.distributed.gathering import RemoteResult
    from gpmr.driver.distributed.loop import Driver
    from gpmr.workers.ray.file_finder import ClusterFileFinder

_LARGEST_CHUNK = 1 << 30  # with its last line, a chunk's offsets must fit 31 bits


class Engine:
    """Owns the devices, their buffers and their worker processes. Use it in a `with` block.

    `devices` is "auto", "cuda", "cuda:N", "cpu", "python" or a list of these. "auto" is every GPU
    once the work repays starting them, and otherwise the CPU. Past `device_memory` on each GPU,
    pairs go to the host, and past `memory` to files in `spill_dir`. Sizes are bytes or text such as
    "4MB". `max_workers` limits the threads or processes of each device. An engine runs one job at a
    time.

    With `cluster`, "auto" or the address of a Ray cluster's head, all this applies to each node.
    A worker there that is silent for `timeout` seconds is replaced.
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
        chunk_bytes = _bytes("chunk_size", chunk_size)
        if chunk_bytes and chunk_bytes > _LARGEST_CHUNK:
            raise UsageError(f"chunk_size must be at most 1 GiB, not {chunk_size!r}")
        budgets = _bytes("memory", memory), _bytes("device_memory", device_memory)
        folder = None if spill_dir is None else _folder(spill_dir)
        self._settings = EngineSettings(*budgets, chunk_bytes, folder, max_workers, timeout)
        self._cluster = cluster
        self._trial: CpuFirstPolicy | None = None
        self._advice: str | None = None
        if cluster is not None:
            self._take(wanted, [])
        elif wanted == ["auto"] and discovery.may_defer_gpus():
            self._trial = CpuFirstPolicy(min(machine.cores(), max_workers or machine.cores()))
            self._take(wanted, ["cpu"])
        else:
            self._resolve(wanted)
        self._lock = threading.RLock()
        self._left: WeakSet[RemoteResult] = WeakSet()
        self._closed = False
        if cluster is not None:
            self._driver  # noqa: B018  (the workers start while the job is being described)

    @property
    def memory(self) -> int:
        """The host's budget in bytes: by default, two thirds of what the machine has."""
        return self._settings.host_memory

    @property
    def device_memory(self) -> int | None:
        """A GPU's budget in bytes, or None: by default, three quarters of what is free."""
        if self._trial:
            self._end_trial()
        budgets = [own.device.memory_limit(own.device_memory) for own in self._workers]
        if self._cluster is not None and not self._closed:
            with self._lock:
                self._driver.muster()
                budgets = [info.memory_limit for info in self._driver.infos.values()]
        return min(filter(None, budgets), default=None)

    def close(self) -> None:
        """Release buffers and worker processes. Results stay readable."""
        self._closed = True
        try:
            for result in list(self._left):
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

    def _take(self, names: list[str], here: list[str]) -> None:
        self._names = names
        self._workers = workers = [self._settings.resources(name, here) for name in here]
        is_alone = len(workers) == 1
        self._resources = workers[0] if is_alone else self._settings.resources("python", ["python"])
        """The one worker's, or else the driver's own."""

    def _resolve(self, wanted: list[str]) -> None:
        names = discovery.resolve(wanted)
        self._take(names, names)
        self._advice = discovery.advice() if "auto" in wanted else None

    def _end_trial(self) -> None:
        with self._lock:
            if self._trial and not self._closed:
                stand_in = self._resources
                self._resolve(["auto"])
                self._trial = None
                stand_in.close()

    @cached_property
    def _driver(self) -> Driver:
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
        self, carry_out: Callable[[Run], Outcome], parts: Iterable[Part], options: RunOptions
    ) -> Outcome:
        if self._closed:
            raise UsageError("this engine has been closed")
        parts = list(parts)
        found = inspection.examine(parts)
        if found.reason:
            warn(_in_order(found.reason, options))
        context = copy_context()
        context.run(run_state.current.set, found.run_state)
        return context.run(self._run_examined, carry_out, parts, options, found.in_order)

    def _run_examined(
        self,
        carry_out: Callable[[Run], Outcome],
        parts: list[Part],
        options: RunOptions,
        stateful: list[Any],
    ) -> Outcome:
        with self._lock:
            # A job with state must not begin again, so during a trial it stays on the CPU.
            if self._trial and not stateful:
                if options.checkpoint is None and self._trial.admits(parts):
                    with (
                        suppress(SwitchToGpu, DeviceError),  # a GPU needs no working C++ compiler
                        self._trial.timing(options.watch) as watch,
                        self._running(replace(options, watch=watch), stateful) as run,
                    ):
                        return carry_out(run)
                self._end_trial()
            if self._advice and discovery.is_first_mention(self._advice):
                warn(self._advice)
            with self._running(options, stateful) as run:
                return carry_out(run)

    @contextmanager
    def _running(self, options: RunOptions, stateful: list[Any]) -> Iterator[Run]:
        """State cannot be shared or saved, so a job with `stateful` functions is never spread."""
        if not stateful and (len(self._workers) != 1 or options.checkpoint is not None):
            yield from self._spread(options)
            return
        if options.shards:
            atomic_output.check_folder(options.shards.folder)
        if not stateful:
            yield DirectRun(options, self._resources)
            return
        with ordered_worker.serving(stateful), ExitStack() as stack:
            if self._cluster is not None:
                self._driver.muster()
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

    def _spread(self, options: RunOptions) -> Iterator[Run]:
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
            if run.left:
                self._left.add(run.left)


@cache
def default_engine() -> Engine:
    engine = Engine()
    atexit.register(engine.close)
    return engine


def _in_order(reason: str, options: RunOptions) -> str:
    unsaved = " and without its checkpoint" * (options.checkpoint is not None)
    return (
        f"{reason}. So the job runs it in input order in one CPython worker{unsaved}, which is "
        "far slower. The change may not reach you, so yield what you want to keep; load or "
        "remember a value in a helper with @functools.cache"
    )


def _bytes(name: str, size: int | str | None) -> int | None:
    if size is None:
        return None
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", str(size).lower())
    if match:
        unit = (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")
        if (count := int(float(match[1]) * unit)) >= 1:
            return count
    raise UsageError(f'{name} must be a number of bytes or a size such as "64MB", not {size!r}')


def _folder(given: object) -> str:
    path = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    if path is None or not os.path.isdir(path) or not os.access(path, os.W_OK):
        raise UsageError(
            f"spill_dir must be a folder that can be written to, not {path or given!r}"
        )
    return os.path.abspath(path)
