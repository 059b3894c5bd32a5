"""The engine: owns the devices and the memory budgets, and runs a step on them."""

from __future__ import annotations

import atexit
import os
import re
import threading
import time
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, Self

from gpmr.api.progress import Progress, watching
from gpmr.devices import discovery, machine
from gpmr.devices.python import PythonDevice
from gpmr.io.cached import CacheMemory
from gpmr.model import notices
from gpmr.model.errors import PerformanceWarning, UsageError
from gpmr.model.partial import Failed, Tally
from gpmr.model.plan import Feed, Reduction, Scan
from gpmr.model.report import Report
from gpmr.tasks import pipeline
from gpmr.tasks.job import Job, Options, Resources
from gpmr.tasks.storing import Computed
from gpmr.workers.local import LocalCrew

_LARGEST_CHUNK = 1 << 30  # with its last line, a chunk's offsets must fit 31 bits
_LARGE_INPUT = 10_000
_RARE = 0.001


class Engine:
    """Owns the devices, their buffers and their worker processes. Use it in a `with` block.

    `devices` is "auto" (every GPU, else the CPU), "cuda", "cuda:N", "cpu", "python" or a list of
    these. Past `device_memory` on each GPU, pairs go to the host, and past `memory` to files in
    `spill_dir`. Sizes are bytes or text such as "4MB". `max_workers` limits the threads or
    processes of each device. An engine runs one job at a time.
    """

    def __init__(
        self,
        devices: str | Sequence[str] = "auto",
        *,
        memory: int | str | None = None,
        device_memory: int | str | None = None,
        chunk_size: int | str | None = None,
        spill_dir: str | os.PathLike[str] | None = None,
        max_workers: int | None = None,
    ) -> None:
        if max_workers is not None and (not isinstance(max_workers, int) or max_workers < 1):
            raise UsageError(f"max_workers must be a positive integer, not {max_workers!r}")
        wanted: list[Any] = list(devices) if isinstance(devices, list | tuple) else [devices]
        if not wanted:
            raise UsageError("the list of devices is empty")
        chunk_bytes = _bytes("chunk_size", chunk_size)
        if chunk_bytes and chunk_bytes > _LARGEST_CHUNK:
            raise UsageError(f"chunk_size must be at most 1 GiB, not {chunk_size!r}")
        budgets = (
            _bytes("memory", memory) or 2 * machine.memory() // 3,
            _bytes("device_memory", device_memory),
        )
        folder = None if spill_dir is None else _folder(spill_dir)
        self._names = discovery.resolve(wanted)
        python = PythonDevice(max_workers)
        made = [
            python if name == "python" else discovery.create(name, max_workers)
            for name in self._names
        ]
        self._devices = [device for device in made if device] or [python]
        lacks_compiler = None in made and not any(made)
        keep = CacheMemory(budgets[0] // 2, folder)
        self._resources = Resources(
            self._devices, python, lacks_compiler, *budgets, chunk_bytes, folder, keep
        )
        self._advice = _gpu_advice() if "auto" in wanted else None
        self._lock = threading.RLock()
        self._closed = False

    @property
    def memory(self) -> int:
        """The host's budget in bytes: by default, two thirds of what the machine has."""
        return self._resources.memory

    @property
    def device_memory(self) -> int | None:
        """A GPU's budget in bytes, or None: by default, three quarters of what is free."""
        budgets = (device.budget(self._resources.device_memory) for device in self._devices)
        return min(filter(None, budgets), default=None)

    def close(self) -> None:
        """Release buffers and worker processes. Results stay readable."""
        self._closed = True
        for device in (*self._devices, self._resources.python):
            device.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Engine({self._names!r})"

    def _run(
        self,
        feeds: list[Feed],
        last: Reduction | Scan | None,
        *,
        skips: bool,
        strict: bool,
        progress: Progress,
    ) -> tuple[Computed, Report]:
        if self._closed:
            raise UsageError("this engine has been closed")
        with self._lock:
            began, crew = time.perf_counter(), LocalCrew()
            advice, self._advice = self._advice, None
            _warn(advice)
            job = Job(
                self._resources, Options(skips, strict, partial(watching, progress), _warn), crew
            )
            crew.cancel = job.cancel
            try:
                computed = pipeline.run(job, feeds, last)
            except BaseException as error:
                job.discard()
                if isinstance(error, Failed):
                    raise error.located() from error.failure.cause
                raise
            finally:
                crew.cancel = lambda: None
            seconds = time.perf_counter() - began
        _warn(_complaint(job.tally))
        serial, tally = seconds - crew.elapsed, job.tally
        work, span = job.operations or (serial + crew.work, serial + crew.span)
        return computed, Report(
            records=tally.records,
            pairs=tally.pairs,
            interpreted=tally.interpreted,
            skipped=tally.skipped,
            counters=dict(sorted(tally.counters.items())),
            devices=tuple(sorted(job.used)) or (job.primary.name,),
            strategy=job.strategy,
            shuffled_bytes=job.shuffled_bytes,
            spilled_bytes=tally.spilled_bytes,
            seconds=seconds,
            stages={name: job.stages.get(name, 0.0) for name in ("compile", "map", "reduce")},
            work=work,
            span=span,
        )


@cache
def default_engine() -> Engine:
    engine = Engine()
    atexit.register(engine.close)
    return engine


def _gpu_advice() -> str | None:
    gpus = discovery.gpus()
    return f"the GPU is not used: {gpus.problem}" if gpus.has_driver and not gpus.found else None


def _complaint(tally: Tally) -> str | None:
    """Why the job was slow, if hand-backs made it so."""
    handed, records = tally.reasons.total(), tally.records
    if records < _LARGE_INPUT or handed <= _RARE * records:
        return None
    reason, count = tally.reasons.most_common(1)[0]
    return (
        f"{handed:,} of {records:,} records were handed back to CPython, which is far slower; "
        f"{count:,} of them for this reason: {reason}"
    )


def _warn(message: str | None) -> None:
    if message is not None:
        notices.warn(message, PerformanceWarning)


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
