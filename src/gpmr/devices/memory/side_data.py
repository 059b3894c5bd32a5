"""Puts a program's side data in a memory space, and builds its large hash tables there.

The buffer starts with each entry's offset from it, and then holds the small entries. The offset of
a linked entry leads out of the buffer, to memory of its own.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from gpmr.devices.memory.host import moved
from gpmr.devices.memory.native import FlatWords, NativeSpace
from gpmr.io.memory.arrays import is_on_gpu
from gpmr.model import types
from gpmr.model.data import hash_index, rows, side
from gpmr.model.data.blocks import Column
from gpmr.model.data.side import ArrayEntry, LinkedEntry, SideEntries, TableEntry

_KERNELS = '#include "side/table.h"'
_ALIGNMENT = 16
# As in kernels/side/table.h.
_END, _OPEN, _CLOSE = 0, 5, 6
_TOKENS = {"None": 1, "bool": 2, "int": 2, "float": 3, "str": 4, "bytes": 4}

_placing = threading.RLock()


class Resident(FlatWords):
    """A kernel argument with the address of some data, which lives as long as this does."""

    _arrays: tuple[Any, ...]

    @staticmethod
    def of(space: NativeSpace, array: Any, *others: Any) -> Resident:
        """Return the address of an array, which may point into the `others`."""
        resident = Resident([space.address(array)])
        resident._arrays = array, *others
        return resident


def upload(space: NativeSpace, entries: SideEntries) -> Resident:
    """Return a program's side data in a memory space."""
    linked = [None if isinstance(one, bytes) else placed(space, one) for one in entries]
    small = [
        one + bytes(-len(one) % _ALIGNMENT) if isinstance(one, bytes) else b"" for one in entries
    ]
    count = len(entries) + len(entries) % 2
    *offsets, size = accumulate(map(len, small), initial=8 * count)
    buffer = space.empty(size, np.uint8)
    table = np.zeros(count, np.int64)
    for at, (offset, link) in enumerate(zip(offsets, linked, strict=True)):
        table[at] = link[0] - space.address(buffer) if link else offset
    if size:
        space.fill(buffer, [np.frombuffer(b"".join([table.tobytes(), *small]), np.uint8)])
    return Resident.of(space, buffer, linked)


def placed(space: NativeSpace, entry: LinkedEntry) -> Resident:
    """Return a linked entry in a memory space, which keeps it for as long as the entry lives."""
    with _placing:
        if space not in entry.placed:
            if isinstance(entry, ArrayEntry):
                entry.placed[space] = _array(space, entry.array)
            else:
                assert isinstance(entry, TableEntry)
                entry.placed[space] = build_table(space, entry)[0]
        resident: Resident = entry.placed[space]
        return resident


def build_table(space: NativeSpace, entry: TableEntry) -> tuple[Resident, bool]:
    """Return a hash table in a memory space, and whether two of its keys have the same hash."""
    module = space.load(_KERNELS)
    keys = _joined(space, entry.keys, entry.key_types)
    values = _joined(space, entry.values, entry.value_types)
    sizes = [side.cell_words(column.types) for column in (keys, values)]
    count, stride, bits = keys.count, 1 + sum(sizes), hash_index.bits_for(keys.count)
    index = space.zeros(1 << bits, np.uint32)
    table = space.empty(hash_index.HEADER_WORDS + count * stride, np.uint64)
    header = hash_index.header(count, bits, space.address(index) - space.address(table), wraps=True)
    space.fill(table[: len(header)], [header])
    entries = table[len(header) :]

    def run(name: str, *arguments: Any) -> None:
        space.run_shared(name, count, *arguments, module=module)

    if tokens := _token_table(keys.types):
        run("HashRows", keys, space.constant(tokens), entries, stride)
    else:
        hashes = space.to_device(_hashes(moved(keys, space.to_host)))
        run("WriteCells", (hashes, 0, 1, 0), 1, None, entries, stride)
    for column, words, first in zip((keys, values), sizes, (1, 1 + sizes[0]), strict=True):
        base = None if side.is_inline(column.types) else table
        if words:
            run("WriteCells", column, words, base, entries[first:], stride)
    run("IndexEntries", table, 8 * stride, collided := space.zeros(1, np.uint64))
    outside = [column for column in (keys, values) if not side.is_inline(column.types)]
    return Resident.of(space, table, index, outside), bool(space.last(collided))


def _array(space: NativeSpace, array: Any) -> Resident:
    axes = np.frombuffer(rows.axes_of(array.shape, array.itemsize), np.uint8)
    if not is_on_gpu(array):
        elements = np.ascontiguousarray(array, array.dtype.name).reshape(-1).view(np.uint8)
        space.fill(buffer := space.empty(len(axes) + len(elements), np.uint8), [axes, elements])
        return Resident.of(space, buffer)
    with array.device:
        if not array.flags.c_contiguous or array.data.ptr % _ALIGNMENT:
            array = array.copy(order="C")
        array.device.synchronize()  # any stream may still be writing it
    array = space.to_device(array if space.xp is not np else array.get())
    address = np.array([space.address(array)], np.uint64)
    return Resident.of(space, space.copy(axes.tobytes() + address.tobytes()), array)


def _joined(space: NativeSpace, parts: list[Column], members: tuple[types.Type, ...]) -> Column:
    """Concatenate columns in a memory space, with tags that index `members`."""
    column = space.expand_constant(space.concat(parts))
    if column.types == members:
        return column
    return replace(column, types=members, tags=space.tags(column, members))


def _hashes(keys: Column) -> rows.Words:
    """Hash a column on the host. Keys that it cannot hash are never looked up."""
    out, starts = np.ones(keys.count, np.uint64), keys.starts()
    for tag, type_ in enumerate(keys.types):
        chosen = slice(None) if keys.tags is None else np.flatnonzero(keys.tags == tag)
        if hash_index.can_hash(type_):
            out[chosen] = rows.hashes(type_, keys.data, starts[chosen], starts[chosen])
    return out


def _token_table(members: tuple[types.Type, ...]) -> bytes | None:
    """Return the tokens of `HashRows`, or None if only the host can hash one of the types."""
    lists = [[*_tokens(member), _END] for member in members]
    if any(None in tokens for tokens in lists):
        return None
    starts = accumulate(map(len, lists[:-1]), initial=len(lists))
    return np.array(
        [*starts, *(token for tokens in lists for token in tokens)], np.uint32
    ).tobytes()


def _tokens(type_: types.Type) -> Iterator[int | None]:
    if isinstance(type_, types.Tuple) and types.kind_of(type_) == "tuple":
        yield from [_OPEN, *(token for item in type_.items for token in _tokens(item)), _CLOSE]
    else:
        yield _TOKENS.get(types.kind_of(type_))
