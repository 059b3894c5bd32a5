"""The interface of a compiled device, and the host's side of kernels/runtime/launch.h.

A lane borrows a `LaunchQueue`, puts a chunk on the device with `upload`, and launches kernels on
it. Nothing here knows a file format: see `Uploadable` in model/sources.py.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import IntEnum
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from gpmr.compiler.program import Program
from gpmr.devices.base import newlines
from gpmr.devices.base.costs import ProgramCosts
from gpmr.devices.base.device import Device
from gpmr.devices.memory.host import moved
from gpmr.devices.memory.native import NO_ROWS, NativeSpace
from gpmr.model.data.blocks import Block, Column, Groups
from gpmr.model.sources import Bytes, Chunk, GroupRows, Layout, PairRows, Uploadable
from gpmr.model.support.frozen import frozen
from gpmr.model.types import NONE, Type

FALLBACK_RECORD = np.dtype(
    [("emitted", "i8"), ("position", "i4"), ("length", "i4"), ("reason", "i4"), ("unused", "i4")]
)
"""The log entry for a record that compiled code did not finish, and an item of a list to run."""
MAX_FALLBACKS = 1 << 16
"""A launch pauses once it has logged this many, so the log is small however many records fail."""
NO_LIMIT = 2**32
"""A `Launch.max_rounds` that no record reaches."""
MIN_POOL_BYTES = 1 << 20
"""The first size of a pool, from which a launch's threads take their scratch space."""
_MAX_IDLE_POOL_BYTES = 64 << 20  # a larger pool is freed when its lane closes
_MAX_COSTS = 256  # programs whose costs a device remembers


class Mode(IntEnum):
    """What a launch runs: a whole chunk, the rest after a pause, or a list of records."""

    START = 0
    RESUME = 1
    LISTED = 2


class Status(NamedTuple):
    """The counts that a launch writes to host memory when it ends or pauses."""

    fallbacks: int
    paused: int
    pool_used: int
    records: int
    pairs: int
    blocks_done: int
    taken: int
    scratch_per_byte: int
    running: int
    cancelled: int


STATUS_BYTES = 8 * len(Status._fields)


def larger_pool(size: int, status: Status) -> int:
    """Return the size to try next, after a launch has run out of a pool of `size` bytes."""
    return max(MIN_POOL_BYTES, 2 * status.pool_used, 4 * size)


class Launch(NamedTuple):
    """The arguments of a map kernel, each in a form that `NativeSpace.flatten` takes."""

    table: Any = (0, 0, 0, 0, 0)
    data: Any = 0
    extent: int = 0
    mode: int = Mode.START
    listed: Any = 0
    width: int = 0
    scratch_per_byte: int = 0
    fallbacks: Any = 0
    fallback_limit: int = MAX_FALLBACKS
    cursors: Any = 0
    status: Any = 0
    outcome: Any = 0
    side: Any = 0
    pool: Any = 0
    pool_size: int = 0
    cancelled: int = 0
    max_rounds: int = NO_LIMIT
    columns: Any = (NO_ROWS, NO_ROWS, NO_ROWS, 0)
    locations: Any = (0, 0, 0, 0, 0)


@frozen
class DeviceChunk:
    """A chunk on a device. `extent` is in bytes for lines, and otherwise in records."""

    chunk: Chunk
    extent: int
    data: Any = None
    """The packed bytes. Pairs and groups have `columns` instead."""
    columns: Any = Launch._field_defaults["columns"]
    locations: Any = Launch._field_defaults["locations"]
    """A `LineLocations`: the offset of the chunk's trailer, and what numbers its lines."""
    queue: LaunchQueue | None = None
    """The queue of the lane that has it. Its copy of `data` may still be running."""
    on_host: Bytes | None = None
    """The bytes of which `data` is a copy, if the host has read them."""

    @property
    def nbytes(self) -> int:
        """The size of its records on the device."""
        columns = (part for part in self.columns if isinstance(part, Column))
        return sum(column.nbytes for column in columns) if self.data is None else len(self.data)

    def bytes_on_host(self, space: NativeSpace, start: int, stop: int) -> Any:
        """Return a range of the packed bytes in host memory."""
        if self.on_host is not None:
            return self.on_host[start:stop]
        if self.queue:
            self.queue.wait()
        return space.to_host(self.data[start:stop])


class LaunchQueue(ABC):
    """One lane's buffers and its ordered stream of copies and launches, kept between jobs."""

    threads: int
    """The most threads in one launch. Each may log one fallback record past the limit."""
    min_bytes_for_build: int
    """The size of input from which a faster kernel repays the time that it takes to build."""

    def __init__(self, space: NativeSpace) -> None:
        self.space = space
        self.pool: Any = None
        self.seconds = 0.0
        """The time that its launches have taken so far."""
        self.runs_long = False
        """Whether its launches now take long, and should let those of other lanes run meanwhile."""
        self._mirrored: tuple[Bytes, Any] = np.empty(0, np.uint8), None
        self._workspace: Any = ()
        self._index: newlines.NewlineIndex | None = None

    @cached_property
    def launch(self) -> Launch:
        """A `Launch` with this queue's buffers for the status, fallback records and cursors."""
        self._outcome = self.space.shared(STATUS_BYTES)
        return Launch(
            status=self.space.zeros(STATUS_BYTES, np.uint8),
            outcome=self._outcome.ctypes.data,
            fallbacks=self.space.empty(
                FALLBACK_RECORD.itemsize * (MAX_FALLBACKS + self.threads), np.uint8
            ),
            cursors=self.space.empty(self.threads, np.int32),
        )

    @cached_property
    def _failure_flag(self) -> Any:
        return self.space.shared(8).view(np.uint64)

    def run_checked(self, header: str, name: str, count: int, *arguments: Any) -> bool:
        """Run a kernel from a header to its end, and return whether it accepted its input.

        The kernel gets one more argument: the address of a word that it sets if it fails.
        """
        self._failure_flag[0], module = 0, self.space.load(f'#include "{header}"')
        self.run(module, name, count, *arguments, self._failure_flag.ctypes.data)
        return not self._failure_flag[0]

    def allocate(self, size: int) -> Any:
        """Return at least `size` bytes on the device for a decoded chunk, reused for the next."""
        if size > len(self._workspace):
            self._workspace = ()
            self._workspace = self.space.empty(size + size // 32, np.uint8)
        return self._workspace

    def last_status(self) -> Status:
        """Return the status of the latest call of `map`."""
        return Status(*self._outcome.view(np.int64).tolist())

    def mirrored_buffers(self, size: int) -> tuple[Bytes, Any]:
        """Return host memory that kernels can write to, and as much on the device, both reused."""
        if size != len(self._mirrored[0]):
            self._mirrored = self.space.shared(size), self.space.empty(size, np.uint8)
        return self._mirrored

    @property
    def pool_size(self) -> int:
        """The size of the scratch pool in bytes."""
        return 0 if self.pool is None else len(self.pool)

    def ensure_pool(self, size: int) -> None:
        """Make the scratch pool at least this large."""
        if size > self.pool_size:
            self.pool = None
            self.pool = self.space.empty(size, np.uint8)

    def index_newlines(self, data: Any, size: int) -> newlines.NewlineIndex:
        """Index the newlines of a text on the device. The index is valid until the next call."""
        if self._index is None or self._index.size < size:
            self._index = newlines.NewlineIndex(self.space, size + size // 32)
        module, groups = self.space.load(newlines.SOURCE), -(-size // newlines.GROUP_BYTES)
        self.run(module, "MarkNewlines", groups, data, size, self._index.words)
        self._index.accumulate(groups)
        return self._index

    @abstractmethod
    def staging(self, size: int) -> Bytes:
        """Return host memory to read a chunk into, reused for the next chunk."""

    @abstractmethod
    def send(self, data: Any, copies: dict[str, Any] | None) -> Any:
        """Start copying bytes to the device, and return their array, valid until the next call.

        `copies` is the split's `Split.copies`, in which the device may keep them for later jobs.
        """

    @abstractmethod
    def wait(self) -> None:
        """Wait for the copy that `send` started. Only `map` and `run` need no such wait."""

    @abstractmethod
    def map(self, module: Any, words: list[int], extent: int, *, lines: bool) -> None:
        """Run gpmr_map to its end, with enough threads for `extent` bytes of `lines`, or rows."""

    @abstractmethod
    def run(self, module: Any, name: str, count: int, *arguments: Any) -> None:
        """Run a kernel as `NativeSpace.run` does, but on this queue, and wait for its end."""


class CompiledDevice(Device):
    """A device that runs generated C++: a GPU, or the CPU's cores."""

    space: NativeSpace
    table_bits: int
    """A new hash table has up to 2 to this power slots."""
    slot_alignment: int
    """The alignment of a table's slots in bytes, as in the device's platform.h."""
    shares_table: bool
    """Whether all lanes fold into one table, or each into its own."""
    tier: str
    """Its name in a report's `tiers`."""

    def __init__(self) -> None:
        self._idle: list[LaunchQueue] = []
        self.busy: set[LaunchQueue] = set()
        """The queues that are lent."""
        self.costs = lru_cache(_MAX_COSTS)(lambda source: ProgramCosts())
        """Returns what this device has measured of the program with this source, in any run."""

    @abstractmethod
    def new_queue(self) -> LaunchQueue:
        """Create the queue for one more lane."""

    def close(self) -> None:
        self._idle.clear()

    def held_bytes(self) -> int:
        return sum(queue.pool_size for queue in (*self._idle, *self.busy))

    def per_lane(self, total: float) -> float:
        """Return one lane's part of something, among the lanes that are at work on this device."""
        return total / max(1, len(self.busy))

    def source_for_lists(self, program: Program, header: str) -> str:
        """Return the source with which a header's kernels run lists of a program's records."""
        return (program.in_lockstep if self.tier == "gpu" else program.with_entry)(header)

    @contextmanager
    def queue(self) -> Iterator[LaunchQueue]:
        """Activate the device and lend a queue. One that an error interrupts is not used again."""
        with self.space.activate():
            try:
                queue = self._idle.pop()
            except IndexError:
                queue = self.new_queue()
            self.busy.add(queue)
            try:
                yield queue
            finally:
                self.busy.discard(queue)
            if queue.pool_size > _MAX_IDLE_POOL_BYTES:
                queue.pool = None
            self._idle.append(queue)


def upload(
    space: NativeSpace,
    chunk: Chunk,
    layout: Layout,
    queue: LaunchQueue | None = None,
    copies: dict[str, Any] | None = None,
) -> DeviceChunk:
    """Put a chunk on a device. Pairs and groups need no `queue`.

    If the device cannot decode the chunk, the result holds the one that the host loads in its
    place.
    """
    data, extent = chunk.packed()
    placed = 0, chunk.place(0) if extent else 0, Launch._field_defaults["locations"][2:]
    if isinstance(data, Block | Groups):
        assert isinstance(layout, PairRows | GroupRows)
        keys = NO_ROWS if layout.keys == (NONE,) else _sent(space, data.keys, layout.keys)
        values = _sent(space, data.values, layout.values)
        if isinstance(data, Block):
            columns = keys, values, NO_ROWS, 0
            return DeviceChunk(chunk, extent, columns=columns, locations=placed, queue=queue)
        ordered = NO_ROWS if data.ordered is None else _sent(space, data.ordered, layout.values)
        return DeviceChunk(
            chunk, extent, columns=(keys, values, ordered, space.to_device(data.starts))
        )
    assert queue is not None
    if not isinstance(data, Uploadable):
        sent = queue.send(data, copies) if extent else None
    elif (sent := data.upload(queue)) is None:
        return upload(space, data.on_host(), layout, queue)
    on_host = data if isinstance(data, np.ndarray) else None
    if layout.has_trailer and extent:
        first_line, words = 0, Launch._field_defaults["locations"][2:]
        if layout.numbered:
            index = queue.index_newlines(sent, extent)
            first_line, words = chunk.first_line(partial(index.lines_before, data)), index.words
        placed = extent + -extent % 8, first_line, words
    return DeviceChunk(chunk, extent, sent, locations=placed, queue=queue, on_host=on_host)


def _sent(space: NativeSpace, column: Column, row_types: tuple[Type, ...]) -> Column:
    """Return the column on the device, with tags that index `row_types`."""
    tags = None if column.types == row_types else space.tags(column, row_types)
    return moved(column if tags is None else replace(column, tags=tags), space.to_device)
