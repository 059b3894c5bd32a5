"""The first two tiers of a program: the worker's own device, and beside a GPU the cores.

A plain launch takes a chunk's records where they lie. Long or slow records instead go into a list,
longest first, which a GPU shares with the cores by the rates that both have shown
(devices/base/costs.py). The cores also take what the GPU has no scratch space for.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from gpmr.compiler.program import Program
from gpmr.devices.base import costs, record_lists
from gpmr.devices.base.launch import NO_LIMIT, CompiledDevice, DeviceChunk, LaunchQueue
from gpmr.devices.base.record_lists import ChunkRecords, Indices, Records
from gpmr.model.errors import DeviceError
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.model.outcomes.stops import Stop
from gpmr.model.sources import LONG_RECORD_BYTES, Layout, has_long_lines
from gpmr.tasks.base.context import TaskContext

K = TypeVar("K")
RunList = Callable[[K, LaunchQueue, DeviceChunk, Records, Indices], object]
"""Runs a list with one device's kernels, and sets the reason of each record that stops.

Its last argument says where these records are in the whole list.
"""

_SAMPLE_BYTES = 64 << 10  # the start of a text, which shows whether its lines are long
# Records are slow if all lanes' plain launches take this many seconds for each, once they have
# taken long enough to repay another build. A short launch's time is mostly overhead.
_SLOW_SECONDS, _MIN_SLOW_TOTAL, _MIN_SLOW_LAUNCH = 1e-6, 0.5, 0.02
# A chunk of so few rows, or bytes of lines, leaves most of a GPU idle. So there a plain launch
# gives a record up after this many rounds of its loops.
_SMALL_ROWS, _SMALL_TEXT_BYTES, _MAX_ROUNDS = 1 << 12, 256 << 10, 1 << 20
_UNFIT = Stop.LINE_TOO_LONG, Stop.SCRATCH_FULL, Stop.TOO_SLOW
_MAX_BYTES_WITHOUT_CORES = 32 << 20  # CPython finishes a longer record sooner than a GPU's thread
_FASTER = "the cores finish it sooner, as it is long or slow"
_NO_ROOM = "the GPU has too little scratch space for it"


class Tiers(Generic[K]):
    """Decides how one program's records are launched, and runs their lists. Lanes share it."""

    def __init__(
        self,
        context: TaskContext,
        program: Program,
        layout: Layout,
        build: Callable[[CompiledDevice], K],
    ) -> None:
        """Take the function that builds the kernels for lists, which is called once per device."""
        assert isinstance(context.device, CompiledDevice)
        self._context = context
        self._device = context.device
        self._cores = context.resources.cores
        self._program = program
        self._layout = layout
        self._build = build
        self._kernels: dict[CompiledDevice, K] = {}
        self._building = threading.Lock()
        self._has_long_lines: bool | None = None
        self._plain_seconds, self._plain_records = 0.0, 0
        self._has_given_up = False

    def listed(self, uploaded: DeviceChunk) -> ChunkRecords | None:
        """Return a chunk's records if they are long or slow, and otherwise None."""
        seconds = self._plain_seconds
        is_slow = seconds > max(_MIN_SLOW_TOTAL, _SLOW_SECONDS * self._plain_records)
        is_slow |= self._has_given_up and self._is_small(uploaded)
        if not (is_slow or self._looks_long(uploaded)):
            return None
        records = self.records_of(uploaded)
        self._has_long_lines = is_long = bool(records.lengths.mean() >= LONG_RECORD_BYTES)
        return records if is_long or is_slow else None

    def records_of(self, uploaded: DeviceChunk) -> ChunkRecords:
        """Find and measure a chunk's records."""
        return ChunkRecords(self._device.space, uploaded, self._layout)

    def max_rounds(self, uploaded: DeviceChunk) -> int:
        """Return the `Launch.max_rounds` for a chunk's plain launches."""
        return _MAX_ROUNDS if self._cores and self._is_small(uploaded) else NO_LIMIT

    def unfit(self, uploaded: DeviceChunk, stopped: Records) -> Indices:
        """Return which of a plain launch's fallback records a list may finish, and measure them."""
        if not len(stopped):
            return np.empty(0, np.int64)
        chosen = np.flatnonzero(np.isin(stopped["reason"], _UNFIT))
        if len(chosen):
            if Stop.TOO_SLOW in stopped["reason"]:
                self.add_too_slow()
            lengths = self.records_of(uploaded).lengths_at(stopped["position"][chosen])
            stopped["length"][chosen] = lengths
        return chosen

    def add_plain(self, uploaded: DeviceChunk, records: int, seconds: float) -> None:
        """Learn from the plain launches of a chunk."""
        self._plain_seconds += self._device.per_lane(seconds) if seconds > _MIN_SLOW_LAUNCH else 0
        self._plain_records += records
        if uploaded.extent >= _SAMPLE_BYTES:
            self._has_long_lines = uploaded.extent >= LONG_RECORD_BYTES * records

    def add_too_slow(self) -> None:
        """Learn that a plain launch has given a record up."""
        self._has_given_up = True

    def run(
        self, uploaded: DeviceChunk, records: Records, chosen: Indices, run: RunList[K]
    ) -> None:
        """Run the `chosen` records of a list, and leave a reason in each that CPython must run."""
        order = record_lists.longest_first(records, chosen)
        shared = self._share_of_cores(record_lists.sizes(records)[order])
        self._prepare(with_cores=shared > 0)
        if not self._cores:
            is_huge = records["length"][order] > _MAX_BYTES_WITHOUT_CORES
            if self._device.tier == "gpu":
                records["reason"][order[is_huge]], order = Stop.LINE_TOO_LONG, order[~is_huge]
            shared = 0
        work = partial(self._on_cores, uploaded, records, run)
        with ExitStack() as stack:
            work(stack, order[:shared], _FASTER)
            self._on_device(uploaded, records, order[shared:], run)
        rest = order[shared:]
        if len(starved := rest[records["reason"][rest] == Stop.SCRATCH_FULL]):
            self._prepare(with_cores=True)
            with ExitStack() as stack:
                work(stack, starved, _NO_ROOM)

    def _looks_long(self, uploaded: DeviceChunk) -> bool:
        if not self._program.reads_lines:
            size = record_lists.varying_bytes(uploaded, self._layout)
            return size >= max(_SAMPLE_BYTES, LONG_RECORD_BYTES * uploaded.extent)
        if self._has_long_lines is None and uploaded.extent >= _SAMPLE_BYTES:
            sample = uploaded.bytes_on_host(self._device.space, 0, _SAMPLE_BYTES)
            self._has_long_lines = has_long_lines(sample.tobytes())
        return bool(self._has_long_lines)

    def _is_small(self, uploaded: DeviceChunk) -> bool:
        return uploaded.extent <= (_SMALL_TEXT_BYTES if self._program.reads_lines else _SMALL_ROWS)

    def _share_of_cores(self, sizes: Indices) -> int:
        if not self._cores:
            return 0
        gpu, cpu = (device.costs(self._program.source) for device in (self._device, self._cores))
        threads = self._device.per_lane(self._device.space.threads)
        cores = self._device.per_lane(self._context.memory_budget(self._cores).lanes)
        share = costs.share_of_cores(sizes, gpu, threads, cpu, cores, is_slow=self._has_given_up)
        gpu.idle_lists += share == len(sizes)
        return share

    def _prepare(self, *, with_cores: bool) -> None:
        """Build the kernels that are missing, both at once. Cores without a build are given up."""

        def build(device: CompiledDevice) -> None:
            with device.space.activate():
                self._kernels[device] = self._build(device)

        with self._building:
            cores = self._cores if with_cores and self._cores not in self._kernels else None
            if self._device in self._kernels and not cores:
                return
            with self._context.building():
                for_cores = cores and self._context.executor.alongside(partial(build, cores))
                if self._device not in self._kernels:
                    build(self._device)
                try:
                    for_cores and for_cores.result()
                except DeviceError:  # a GPU needs no working C++ compiler
                    self._cores = None

    def _on_device(
        self, uploaded: DeviceChunk, records: Records, indices: Indices, run: RunList[K]
    ) -> None:
        if not len(indices):
            return
        device, listed = self._device, records.take(indices)
        with ExitStack() as stack:
            queue = uploaded.queue or stack.enter_context(device.queue())
            seconds = self._timed(run, device, queue, uploaded, listed, indices)
        records.put(indices, listed)
        load = costs.loads(record_lists.sizes(listed), device.per_lane(device.space.threads))[0]
        device.costs(self._program.source).add_timing(seconds, load)

    def _timed(
        self, run: RunList[K], device: CompiledDevice, queue: LaunchQueue, *arguments: Any
    ) -> float:
        """Run a list, and return the seconds that its launches took."""
        began, queue.runs_long = queue.seconds, True
        try:
            run(self._kernels[device], queue, *arguments)
        finally:
            queue.runs_long = False
        return queue.seconds - began

    def _on_cores(
        self,
        uploaded: DeviceChunk,
        records: Records,
        run: RunList[K],
        stack: ExitStack,
        indices: Indices,
        reason: str,
    ) -> None:
        """Start some records on this lane's part of the cores. Closing the stack waits for them."""
        if not (cores := self._cores) or not len(indices):
            return
        context, space = self._context, self._device.space
        owner = stack.enter_context(cores.queue())
        chunk, there = record_lists.on_host(
            space,
            uploaded,
            self._layout,
            records.take(indices),
            owner,
            in_place=self._program.reads_positions,
        )
        lanes = self._device.per_lane(context.memory_budget(cores).lanes)
        count = min(len(indices), max(1, round(lanes)))

        def run_part(first: int) -> None:
            listed, own = there[first::count].copy(), indices[first::count]
            with cores.queue() as queue:
                seconds = self._timed(run, cores, queue, chunk, listed, own)
            size = int(record_lists.sizes(listed).sum())
            cores.costs(self._program.source).add_timing(seconds, size)
            records["reason"][own], records["emitted"][own] = listed["reason"], listed["emitted"]

        def report() -> None:
            finished = int(np.count_nonzero(records["reason"][indices] == Stop.FINISHED))
            context.add_metrics(TaskMetrics(to_cores=+Counter({reason: finished})))

        stack.callback(report)
        for first in range(count):
            stack.callback(context.executor.alongside(partial(run_part, first)).result)
