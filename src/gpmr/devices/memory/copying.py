"""Copying into host memory on every core, from arrays, from disk and from narrow words."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

from gpmr.devices.memory.machine import cores
from gpmr.devices.memory.packed_ints import PackedInts
from gpmr.io.fs.spill import OnDisk
from gpmr.io.memory.arrays import is_on_gpu, on_host
from gpmr.model.sources import Bytes

WINDOW = 8 << 20  # with less, the threads mostly wait for the interpreter lock
_MOST_THREADS = 16  # these fill a PCIe 5 link

Window = tuple[int, list[Any]]
"""The offset in bytes at which some parts go."""


def threads() -> int:
    return min(cores(), _MOST_THREADS)


def fill(out: Bytes, parts: Sequence[Any]) -> None:
    in_parallel(lambda window: copy_parts(out[window[0] :], window[1]), windows(parts))


def windows(parts: Sequence[Any]) -> list[Window]:
    """Cuts and gathers parts into copies of at most `WINDOW` bytes. One on a GPU stands alone."""
    found: list[Window] = []
    offset = room = 0
    for part in (piece for whole in parts for piece in _cut(whole)):
        if part.nbytes > room or is_on_gpu(part):
            found.append((offset, []))
            room = 0 if is_on_gpu(part) else WINDOW
        found[-1][1].append(part)
        offset, room = offset + part.nbytes, room - part.nbytes
    return found


def copy_parts(out: Bytes, parts: list[Any]) -> None:
    for part in parts:
        own, out = out[: part.nbytes], out[part.nbytes :]
        if isinstance(part, OnDisk):
            part.read_into(own)
        elif isinstance(part, PackedInts):
            numbers = part.numbers.loaded() if isinstance(part.numbers, OnDisk) else part.numbers
            np.copyto(own.view(np.int64), numbers)
        else:
            np.copyto(own.view(part.dtype).reshape(part.shape), on_host(part))


def in_parallel(copy: Callable[[Window], object], todo: list[Window]) -> None:
    if len(todo) == 1:
        copy(todo[0])
    elif todo:
        list(_pool().map(copy, todo))


def _cut(part: Any) -> Iterator[Any]:
    if part.nbytes <= WINDOW:
        yield from [part] if part.nbytes else []
    elif step := WINDOW // (part.nbytes // len(part)):
        yield from (part[at : at + step] for at in range(0, len(part), step))
    else:
        yield from (piece for row in part for piece in _cut(row))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads(), "gpmr-copy")


os.register_at_fork(after_in_child=_pool.cache_clear)
