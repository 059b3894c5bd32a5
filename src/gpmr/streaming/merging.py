"""Merging a partition's sorted runs into one stream of lines, on several cores.

One thread cuts the runs into batches that follow each other (kernels/cpu/streaming/merging.h), and
others sort each batch. So the memory goes by the number of runs, and not by the lines of a key.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Generator
from contextlib import closing
from functools import partial
from itertools import repeat, takewhile

import numpy as np
from numpy.typing import NDArray

from gpmr.devices.memory.host import HOST
from gpmr.io.fs import prefetch
from gpmr.io.fs.spill import OnDisk, SpillFile
from gpmr.model.data.blocks import Block
from gpmr.model.errors import OutputError
from gpmr.model.sources import Allocate, Bytes
from gpmr.streaming import lines, native
from gpmr.streaming.keys import KeyRules

Extents = NDArray[np.int64]
"""A row for each run of one partition: a `RunExtent` of kernels/cpu/streaming/merging.h."""

_BATCH_BYTES = 8 << 20  # smaller ones make the threads wait for each other more
# What each of many runs gives to a batch: enough to repay a search and a read, if there is room.
_MIN_WINDOW_BYTES, _PREFERRED_WINDOW_BYTES = 2 << 10, 16 << 10
_IN_MEMORY = -1


def index_of(run: Block) -> NDArray[np.int64]:
    """Return a row for each partition in a sorted run: its number, and the bytes of its lines."""
    return np.asarray(HOST.to_host(run.keys.data)).view(np.int64).reshape(-1, 2)


def extents_of(runs: list[Block], partitions: range) -> list[Extents]:
    """Return where each partition's lines lie. That is valid for as long as the runs are kept."""
    tables = [np.empty((0, 4), np.int64)]
    for run in runs:
        data, offsets = run.values.data, HOST.to_host(run.values.offsets)
        if isinstance(data, OnDisk):
            assert isinstance(data.file, SpillFile)
            descriptor, start = data.file.descriptor, data.offset
        else:
            descriptor, start = _IN_MEMORY, data.ctypes.data
        tables.append(table := np.full((len(run), 4), descriptor))
        table[:, [0, 3]] = index_of(run)
        table[:, 2] = start + 8 * (offsets[:-1] - run.values.base + 1)
    table = np.concatenate(tables)
    table = table[np.argsort(table[:, 0], kind="stable")]
    return np.split(table[:, 1:].copy(), np.searchsorted(table[:, 0], partitions[1:]))


def size_of(extents: Extents) -> int:
    """Return the bytes of a partition's lines."""
    return int(extents[:, 2].sum())


def merged(
    extents: Extents, rules: KeyRules, threads: int, room: int, allocate: Allocate
) -> Generator[Bytes, None, None]:
    """Yield a partition's lines in order, sorted by `threads` in batches of up to `room` bytes."""
    if not len(extents):
        return
    size = min(room, max(_BATCH_BYTES, _PREFERRED_WINDOW_BYTES * len(extents)))
    cutter = _BatchCutter(extents, rules, size, allocate)
    sort = partial(lines.sort, rules=rules, allocate=allocate)
    if size_of(extents) <= size:
        yield from map(sort, takewhile(len, map(_BatchCutter.next_batch, repeat(cutter))))
        return
    with closing(prefetch.map_ahead(_BatchCutter.next_batch, repeat(cutter), threads=1)) as batches:
        yield from prefetch.map_ahead(sort, takewhile(len, batches), threads=threads, queued=1)


class _BatchCutter:
    """The position that a merge has reached in each run. One thread at a time may use it."""

    def __init__(self, extents: Extents, rules: KeyRules, size: int, allocate: Allocate) -> None:
        library, window = native.library(), max(_MIN_WINDOW_BYTES, size // len(extents))
        given = native.address_of_rules(rules), extents.ctypes.data, len(extents), window
        self._merge = library.gpmr_open_merge(*given)
        if not self._merge:
            raise MemoryError
        weakref.finalize(self, library.gpmr_close_merge, self._merge).atexit = False
        self._size = min(size, size_of(extents))
        self._allocate = allocate

    def next_batch(self) -> Bytes:
        """Return some lines that come before all the rest, or none at the end."""
        library = native.library()
        if not (size := _checked(library.gpmr_plan_batch(self._merge))):
            return self._allocate(0)
        batch = self._allocate(max(size, self._size))
        return batch[
            : _checked(library.gpmr_take_batch(self._merge, batch.ctypes.data, len(batch)))
        ]


def _checked(size: int) -> int:
    if size < 0:
        raise OutputError(f"cannot merge the sorted runs: {os.strerror(-size)}")
    return size
