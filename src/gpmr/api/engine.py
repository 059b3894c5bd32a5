"""The engine: owns the devices, and runs a step on them."""

from __future__ import annotations

import atexit
import os
import re
import sys
import threading
import time
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any, Self

from gpmr.api.progress import Progress, watching
from gpmr.compiler import purity
from gpmr.compiler.program import Program, compile_step
from gpmr.compiler.values import Unsupported
from gpmr.devices import discovery
from gpmr.devices.base import Device
from gpmr.devices.cpu import NO_COMPILER
from gpmr.devices.python import PythonDevice
from gpmr.model.blocks import Failure
from gpmr.model.errors import CompileError, PerformanceWarning, UsageError
from gpmr.model.plan import Step, name_of
from gpmr.model.report import Report
from gpmr.model.sources import Sizing, Source
from gpmr.tasks.mapping import Gatherer, record_error
from gpmr.workers.local import LocalRun

_LARGEST_CHUNK = 1 << 30  # with its last line, a chunk's offsets must fit 31 bits
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Engine:
    """Owns the devices, their buffers and their worker processes. Use it in a `with` block.

    `devices` is "auto" (every GPU, else the CPU), "cuda", "cuda:N", "cpu", "python" or a list of
    these. `chunk_size` is in bytes or text such as "4MB". `max_workers` limits the threads or
    processes of each device. An engine runs one job at a time.
    """

    def __init__(
        self,
        devices: str | Sequence[str] = "auto",
        *,
        chunk_size: int | str | None = None,
        max_workers: int | None = None,
    ) -> None:
        if max_workers is not None and (not isinstance(max_workers, int) or max_workers < 1):
            raise UsageError(f"max_workers must be a positive integer, not {max_workers!r}")
        wanted: list[Any] = list(devices) if isinstance(devices, list | tuple) else [devices]
        if not wanted:
            raise UsageError("the list of devices is empty")
        self._chunk_size = None if chunk_size is None else _chunk_bytes(chunk_size)
        self._names = discovery.resolve(wanted)
        self._python = PythonDevice(max_workers)
        made = [discovery.create(name, max_workers) for name in self._names]
        self._devices = [device for device in made if device] or [self._python]
        self._lacks_compiler = None in made and not any(made)
        self._advice = _gpu_advice() if "auto" in wanted else None
        self._lock = threading.RLock()
        self._closed = False

    def close(self) -> None:
        """Release buffers and worker processes. Results stay readable."""
        self._closed = True
        for device in (*self._devices, self._python):
            device.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Engine({self._names!r})"

    def _run(
        self, source: Source, step: Step, *, strict: bool, progress: Progress
    ) -> tuple[list[Any], list[Any], Report]:
        if self._closed:
            raise UsageError("this engine has been closed")
        with self._lock:
            began = time.perf_counter()
            purity.check(step.mapper)
            program, devices, slow = self._prepare(source, step, strict=strict)
            lanes, preferred = sum(d.lanes for d in devices), min(d.chunk_size for d in devices)
            splits, total = source.splits(Sizing(self._chunk_size, preferred, lanes))
            _warn(slow or self._advice)
            self._advice = None
            sessions = [(device, device.open(step, program)) for device in devices]
            compiled = time.perf_counter()

            run, gatherer = LocalRun(sessions, splits), Gatherer(step)
            with watching(progress, total, source.unit) as advance:
                run.run(gatherer, advance)
            if (problem := run.tasks.problem) is not None:
                raise record_error(step, problem) if isinstance(problem, Failure) else problem
            mapped = time.perf_counter()

            outcome = gatherer.total
            for _, session in sessions:
                outcome.absorb(session.collect(), step.reducer)
            keys, values = outcome.finish(step.reducer)
            ended = time.perf_counter()
        _warn(gatherer.complaint())
        serial = compiled - began + ended - mapped
        report = Report(
            records=outcome.records,
            pairs=outcome.pairs,
            interpreted=outcome.interpreted,
            skipped=outcome.skipped,
            counters=dict(sorted(outcome.counters.items())),
            devices=tuple(sorted(run.used)) or (devices[0].name,),
            strategy="accumulate",
            seconds=ended - began,
            stages={
                "compile": compiled - began,
                "map": mapped - compiled,
                "reduce": ended - mapped,
            },
            work=serial + run.tasks.work,
            span=serial + run.tasks.longest,
        )
        return keys, values, report

    def _prepare(
        self, source: Source, step: Step, *, strict: bool
    ) -> tuple[Program | None, list[Device], str | None]:
        """The program, the devices that can run the step, and why those are slow, if they are."""
        if not strict and set(self._names) == {"python"}:
            return None, self._devices, None
        try:
            if self._lacks_compiler:
                raise Unsupported(f"{name_of(step.mapper)}: {NO_COMPILER}")
            return compile_step(step, source.layout()), self._devices, None
        except Unsupported as refusal:
            if strict:
                raise CompileError(str(refusal)) from None
            return None, [self._python], f"{refusal}. The job runs in CPython, which is far slower"


@cache
def default_engine() -> Engine:
    engine = Engine()
    atexit.register(engine.close)
    return engine


def _gpu_advice() -> str | None:
    gpus = discovery.gpus()
    return f"the GPU is not used: {gpus.problem}" if gpus.has_driver and not gpus.found else None


def _warn(message: str | None) -> None:
    """Names the user's line, however deep in gpmr this is."""
    if message is None:
        return
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, PerformanceWarning, stacklevel=level)


def _chunk_bytes(size: int | str) -> int:
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([kmg])(i?))?b?\s*", str(size).lower())
    if match:
        unit = (1024 if match[3] else 1000) ** " kmg".index(match[2] or " ")
        if 1 <= (count := int(float(match[1]) * unit)) <= _LARGEST_CHUNK:
            return count
    raise UsageError(f'chunk_size must be from 1 byte to 1 GiB, such as "4MB", not {size!r}')
