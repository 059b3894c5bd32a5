"""The host's side of kernels/table.h: allocating a table, growing it and merging two."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpmr.devices.launch import Buffer, Queue
from gpmr.model.errors import DeviceError

_MOST_BITS = 31  # a block's cache names a slot in 32 bits
_GROWTH_BITS = 2


@dataclass(frozen=True)
class Storage:
    slots: Buffer
    bits: int
    arena: Buffer
    usage: Buffer

    @property
    def arena_words(self) -> int:
        return self.arena.size // 8

    @property
    def arguments(self) -> tuple[int, ...]:
        return (
            self.slots.address,
            self.bits,
            self.arena.address,
            self.arena_words,
            self.usage.address,
        )

    def used(self, queue: Queue) -> tuple[int, int]:
        """The keys and arena words asked for, which after an overflow is more than it holds."""
        keys, words = queue.download(self.usage, 16).view(np.uint64).tolist()
        return keys, words


class Table:
    """Any number of launches may use the storage at once. Growing it waits for them to end."""

    def __init__(self, queue: Queue, kernels: Any, slot_words: int, bits: int) -> None:
        self._kernels = kernels
        self._slot_words = slot_words
        self._changed = threading.Condition()
        self._launches = 0
        self._growing = False
        self.storage = self._allocate(queue, bits, 2 << bits)

    @contextmanager
    def in_use(self) -> Iterator[Storage]:
        with self._changed:
            self._changed.wait_for(lambda: not self._growing)
            self._launches += 1
        try:
            yield self.storage
        finally:
            with self._changed:
                self._launches -= 1
                self._changed.notify_all()

    def grow(self, queue: Queue, full: Storage) -> None:
        """Does nothing if another lane is replacing the storage that was full, or already has."""
        with self._changed:
            if self._growing or self.storage is not full:
                return
            self._growing = True
            try:
                self._changed.wait_for(lambda: not self._launches)
                keys, words = full.used(queue)
                self._resize(queue, min(keys, 1 << full.bits - 1), words)
            finally:
                self._growing = False
                self._changed.notify_all()

    def absorb(self, queue: Queue, other: Table) -> None:
        keys, words = map(
            sum, zip(self.storage.used(queue), other.storage.used(queue), strict=True)
        )
        if keys >= 1 << self.storage.bits - 1 or words >= self.storage.arena_words:
            self._resize(queue, keys, words)
        queue.merge(self._kernels, self.storage.arguments + other.storage.arguments)

    def download(self, queue: Queue) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
        """The slots in use, a row each, and the arena."""
        storage = self.storage
        slots = queue.download(storage.slots, storage.slots.size).view(np.uint64)
        rows = slots.reshape(-1, self._slot_words)
        arena = queue.download(storage.arena, 8 * storage.used(queue)[1])
        return rows.take(np.flatnonzero(rows[:, 1]), axis=0), arena.view(np.uint64)

    def _resize(self, queue: Queue, keys: int, words: int) -> None:
        """Makes room for more than that many keys and words."""
        old, bits, arena_words = self.storage, self.storage.bits, self.storage.arena_words
        while keys >= 1 << bits - 1:
            bits += _GROWTH_BITS if bits < 24 else 1
        if 2 * words >= arena_words:
            arena_words = 2 * max(words, arena_words)
        if bits > _MOST_BITS:
            raise DeviceError(f"the job has more than {1 << _MOST_BITS - 1:,} keys")
        new = self._allocate(queue, bits, arena_words)
        queue.merge(self._kernels, new.arguments + old.arguments)
        self.storage = new

    def _allocate(self, queue: Queue, bits: int, arena_words: int) -> Storage:
        slots = queue.zeros(8 * self._slot_words << bits)
        return Storage(slots, bits, queue.empty(8 * arena_words), queue.zeros(16))
