"""Copying into host memory on every core: from arrays, from disk and from `PackedInts`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numpy as np

from gpmr.devices.memory.machine import cores
from gpmr.devices.memory.packed_ints import PackedInts
from gpmr.io.fs.spill import OnDisk
from gpmr.io.memory.arrays import is_on_gpu, on_host
from gpmr.model.sources import Bytes

# One thread's copy; with less, the threads mostly wait for the interpreter lock.
WINDOW_BYTES = 8 << 20
_MAX_THREADS = 16  # this many fill a PCIe 5 link

T = TypeVar("T")
Window = tuple[int, list[Any]]
"""An offset in bytes in the destination, and the parts that go there one after another."""


def threads() -> int:
    """Return the number of threads that a large copy uses."""
    return min(cores(), _MAX_THREADS)


def fill(out: Bytes, parts: Sequence[Any]) -> None:
    """Copy the parts into `out`, one after another, on several threads."""
    in_parallel(lambda window: copy_parts(out[window[0] :], window[1]), windows(parts))


def windows(parts: Sequence[Any]) -> list[Window]:
    """Cut and gather parts into copies of at most `WINDOW_BYTES`. A part on a GPU stands alone."""
    found: list[Window] = []
    offset = free = 0
    for part in (piece for whole in parts for piece in _cut(whole)):
        if part.nbytes > free or is_on_gpu(part):
            found.append((offset, []))
            free = 0 if is_on_gpu(part) else WINDOW_BYTES
        found[-1][1].append(part)
        offset, free = offset + part.nbytes, free - part.nbytes
    return found


def copy_parts(out: Bytes, parts: list[Any]) -> None:
    """Copy the parts into `out`, one after another, on this thread."""
    for part in parts:
        target, out = out[: part.nbytes], out[part.nbytes :]
        if isinstance(part, OnDisk):
            part.read_into(target)
        elif isinstance(part, PackedInts):
            numbers = part.numbers.loaded() if isinstance(part.numbers, OnDisk) else part.numbers
            np.copyto(target.view(np.int64), numbers)
        else:
            np.copyto(target.view(part.dtype).reshape(part.shape), on_host(part))


def in_parallel(copy: Callable[[T], object], todo: Sequence[T]) -> None:
    """Call `copy` on each item, on several threads if there are several, and wait."""
    if len(todo) == 1:
        copy(todo[0])
    elif todo:
        list(_pool().map(copy, todo))


def _cut(part: Any) -> Iterator[Any]:
    """Yield a part in pieces of at most `WINDOW_BYTES`."""
    if part.nbytes <= WINDOW_BYTES:
        yield from [part] if part.nbytes else []
    elif step := WINDOW_BYTES // (part.nbytes // len(part)):
        yield from (part[at : at + step] for at in range(0, len(part), step))
    else:
        yield from (piece for row in part for piece in _cut(row))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads(), "gpmr-copy")


os.register_at_fork(after_in_child=_pool.cache_clear)
