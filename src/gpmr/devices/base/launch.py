"""What a compiled device provides, and the layouts of kernels/runtime/launch.h."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import IntEnum
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from gpmr.devices.base import newlines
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
MAX_FALLBACKS = 1 << 16
MIN_POOL_BYTES = 1 << 20
_MAX_IDLE_POOL_BYTES = 64 << 20


class Mode(IntEnum):
    START = 0
    RESUME = 1
    REDO = 2


class Status(NamedTuple):
    fallbacks: int
    paused: int
    pool_used: int
    records: int
    pairs: int
    blocks_done: int


STATUS_BYTES = 8 * len(Status._fields)


class Launch(NamedTuple):
    """Each field is what `NativeSpace.flatten` takes."""

    table: Any = (0, 0, 0, 0, 0)
    data: Any = 0
    extent: int = 0
    mode: int = Mode.START
    redo: Any = 0
    fallbacks: Any = 0
    fallback_limit: int = MAX_FALLBACKS
    cursors: Any = 0
    status: Any = 0
    outcome: Any = 0
    side: Any = 0
    pool: Any = 0
    pool_size: int = 0
    cancelled: int = 0
    columns: Any = (NO_ROWS, NO_ROWS, NO_ROWS, 0)
    places: Any = (0, 0, 0, 0, 0)


@frozen
class DeviceChunk:
    """A chunk on a device. `extent` is in bytes for lines, and else in records."""

    chunk: Chunk
    extent: int
    data: Any = None
    columns: Any = Launch._field_defaults["columns"]
    places: Any = Launch._field_defaults["places"]
    queue: LaunchQueue | None = None
    """Its bytes may still be on their way there."""


class LaunchQueue(ABC):
    """One lane's way to a device, kept between jobs."""

    threads: int
    """The most that one launch runs; each may add a note past the limit."""
    min_bytes_for_build: int
    """The bytes of input from which a faster kernel is worth building."""

    def __init__(self, space: NativeSpace) -> None:
        self.space = space
        self.pool: Any = None
        self._mirrored: tuple[Bytes, Any] = np.empty(0, np.uint8), None
        self._workspace: Any = ()
        self._index: newlines.NewlineIndex | None = None

    @cached_property
    def launch(self) -> Launch:
        """With the buffers that every launch on the table needs."""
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
        """Runs a kernel whose last argument is a word that it sets if it fails."""
        self._failure_flag[0], module = 0, self.space.load(f'#include "{header}"')
        self.run(module, name, count, *arguments, self._failure_flag.ctypes.data)
        return not self._failure_flag[0]

    def allocate(self, size: int) -> Any:
        """Memory on the device for what is made of a chunk, reused for the next."""
        if size > len(self._workspace):
            self._workspace = ()
            self._workspace = self.space.empty(size + size // 32, np.uint8)
        return self._workspace

    def last_status(self) -> Status:
        return Status(*self._outcome.view(np.uint64).tolist())

    def mirrored_buffers(self, size: int) -> tuple[Bytes, Any]:
        """Host memory that kernels can write to, and as much on the device. Both are reused."""
        if size != len(self._mirrored[0]):
            self._mirrored = self.space.shared(size), self.space.empty(size, np.uint8)
        return self._mirrored

    def grow_pool(self, wanted: int) -> bool:
        space, size = self.space, 0 if self.pool is None else len(self.pool)
        if size >= space.largest_pool:
            return False
        size = max(MIN_POOL_BYTES, 2 * wanted, 4 * size)
        self.pool = space.empty(min(size, space.largest_pool), np.uint8)
        return True

    def index_newlines(self, data: Any, size: int) -> newlines.NewlineIndex:
        """Of the text that was last sent, until the next is."""
        if self._index is None or self._index.size < size:
            self._index = newlines.NewlineIndex(self.space, size + size // 32)
        module, groups = self.space.load(newlines.SOURCE), -(-size // newlines.GROUP_BYTES)
        self.run(module, "MarkNewlines", groups, data, size, self._index.words)
        self._index.accumulate(groups)
        return self._index

    @abstractmethod
    def staging(self, size: int) -> Bytes:
        """Host memory to read a chunk into, reused for the next."""

    @abstractmethod
    def send(self, data: Any, copies: dict[str, Any] | None) -> Any:
        """The bytes on the device, until the next are sent. They may still be on their way."""

    @abstractmethod
    def wait(self) -> None:
        """Until they have arrived. Only `map` and `run` need no such wait."""

    @abstractmethod
    def map(self, module: Any, words: list[int], extent: int, *, lines: bool) -> None:
        """Runs gpmr_map to its end, with threads enough for `extent` bytes or rows."""

    @abstractmethod
    def run(self, module: Any, name: str, count: int, *arguments: Any) -> None:
        """As `NativeSpace.run`, but to its end."""


class CompiledDevice(Device):
    space: NativeSpace
    table_bits: int
    slot_alignment: int
    shares_table: bool
    """Whether all lanes fold into one table, or each into its own."""

    def __init__(self) -> None:
        self._idle: list[LaunchQueue] = []

    @abstractmethod
    def new_queue(self) -> LaunchQueue: ...

    def close(self) -> None:
        self._idle.clear()

    @contextmanager
    def queue(self) -> Iterator[LaunchQueue]:
        """One that an error interrupts is not used again."""
        with self.space.activate():
            try:
                queue = self._idle.pop()
            except IndexError:
                queue = self.new_queue()
            yield queue
            if queue.pool is not None and len(queue.pool) > _MAX_IDLE_POOL_BYTES:
                queue.pool = None
            self._idle.append(queue)


def upload(
    space: NativeSpace,
    chunk: Chunk,
    layout: Layout,
    queue: LaunchQueue | None = None,
    copies: dict[str, Any] | None = None,
) -> DeviceChunk:
    """Only bytes need the queue."""
    data, extent = chunk.packed()
    if isinstance(data, Block | Groups):
        assert isinstance(layout, PairRows | GroupRows)
        keys = (
            NO_ROWS if layout.keys == (NONE,) else _column_on_device(space, data.keys, layout.keys)
        )
        values = _column_on_device(space, data.values, layout.values)
        if isinstance(data, Block):
            return DeviceChunk(chunk, extent, columns=(keys, values, NO_ROWS, 0))
        ordered = (
            NO_ROWS
            if data.ordered is None
            else _column_on_device(space, data.ordered, layout.values)
        )
        return DeviceChunk(
            chunk, extent, columns=(keys, values, ordered, space.to_device(data.starts))
        )
    assert queue is not None
    if not isinstance(data, Uploadable):
        sent = queue.send(data, copies) if extent else None
    elif (sent := data.upload(queue)) is None:
        return upload(space, data.on_host(), layout, queue)
    uploaded = DeviceChunk(chunk, extent, sent, queue=queue)
    if not (layout.has_trailer and extent):
        return uploaded
    first_line, words = 0, Launch._field_defaults["places"][2:]
    if layout.numbered:
        index = queue.index_newlines(uploaded.data, extent)
        first_line, words = chunk.first_line(partial(index.lines_before, data)), index.words
    return replace(uploaded, places=(extent + -extent % 8, first_line, words))


def _column_on_device(space: NativeSpace, column: Column, row_types: tuple[Type, ...]) -> Column:
    """On the device, with tags that count among `row_types`."""
    tags = None if column.types == row_types else space.tags(column, row_types)
    return moved(column if tags is None else replace(column, tags=tags), space.to_device)
