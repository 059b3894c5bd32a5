"""The host's side of kernels/map/table.h: allocating, growing, merging and emptying tables."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpmr.devices.memory.native import NativeSpace
from gpmr.model.support.frozen import frozen

_MAX_BITS = 31  # a CUDA block's cache names a slot in 32 bits
# Growing stops all lanes, so a table quadruples until it has 2^24 slots, and only then doubles.
_GROWTH_BITS = 2
_MAX_INITIAL_BYTES = 16 << 20  # of a new table's slots
# A table has stalled if it has at least this many keys, and more than this share of its latest
# pairs had a new key. It then reduces almost nothing, and sorting is the better way.
_MIN_KEYS_TO_STALL = 1 << 16
_STALL_NEW_KEY_RATIO = 0.9


class TableStorage:
    """The device memory of a table at one size: 2^bits slots, and an arena for long keys."""

    def __init__(self, space: NativeSpace, slot_words: int, bits: int, arena_words: int) -> None:
        self.bits = bits
        self.arena_words = arena_words
        self._memory = space.zeros(2 + (slot_words << bits), np.uint64)
        self.usage = self._memory[-2:]
        """The number of keys, and of arena words asked for, which kernels keep up to date."""
        self.arena = space.empty(arena_words, np.uint64)
        self.words = space.flat_words(self._memory, bits, self.arena, arena_words, self.usage)
        """A `Table` of kernels/runtime/launch.h."""


@frozen
class Slots:
    """A table's used slots, one after another, and the arena that holds their long keys."""

    words: Any
    count: int
    arena: Any


class HashTable:
    """A hash table on a device, which grows up to `limit` bytes.

    Any number of launches may use its storage at once. Growing waits for them to end.
    """

    def __init__(
        self, space: NativeSpace, module: Any, slot_words: int, bits: int, limit: int
    ) -> None:
        self.pairs = 0
        """How many pairs have been folded into it."""
        self.trial = threading.Lock()
        """Held while its first chunk is folded."""
        self.proven: bool | None = None
        """Whether keys repeated in the first chunk, once that is known."""
        self._space = space
        self._module = module
        self._slot_words = slot_words
        self._limit = limit
        self._changed = threading.Condition()
        self._launches = 0
        self._growing = False
        self._at_last_growth = 0, 0
        self._at_last_emptying = 0
        capacity = min(_MAX_INITIAL_BYTES, limit // 2) // (8 * slot_words)
        bits = max(2, min(bits, capacity.bit_length() - 1))
        self.storage = self._allocate(bits, 2 << bits)

    @contextmanager
    def in_use(self) -> Iterator[TableStorage]:
        """Lend the storage to a launch, and keep it from growing meanwhile."""
        with self._changed:
            self._changed.wait_for(lambda: not self._growing)
            self._launches += 1
        try:
            yield self.storage
        finally:
            with self._changed:
                self._launches -= 1
                self._changed.notify_all()

    def used(self, storage: TableStorage | None = None) -> tuple[int, int]:
        """Return the number of keys, and of arena words asked for, which may be more than fit."""
        storage = storage or self.storage
        keys, words = self._space.to_host(storage.usage).tolist()
        return min(keys, 1 << storage.bits - 1), words

    def has_stalled(self, full: TableStorage) -> bool:
        """Return whether nearly every pair since the last growth had a new key."""
        keys, (earlier_keys, earlier_pairs) = self.used(full)[0], self._at_last_growth
        return keys >= _MIN_KEYS_TO_STALL and keys - earlier_keys > _STALL_NEW_KEY_RATIO * (
            self.pairs - earlier_pairs
        )

    def grow(self, full: TableStorage, evict: Callable[[Slots, int], None]) -> None:
        """Replace the `full` storage with a larger one, unless another lane sees to that.

        At its limit the table is emptied instead: `evict` gets its slots, and the number of pairs
        that were folded into them.
        """
        with self._changed:
            if self._growing or self.storage is not full:
                return
            self._growing = True
            try:
                self._changed.wait_for(lambda: not self._launches)
                keys, words = self.used()
                if not self._resize(keys, words, forced=keys == 0):
                    evict(self.slots(), self.pairs - self._at_last_emptying)
                    self._at_last_emptying = self.pairs
                    self.storage, keys = self._allocate(full.bits, full.arena_words), 0
                self._at_last_growth = keys, self.pairs
            finally:
                self._growing = False
                self._changed.notify_all()

    def absorb(self, other: HashTable) -> bool:
        """Merge another table into this one, or return False if that would pass the limit."""
        keys, words = map(sum, zip(self.used(), other.used(), strict=True))
        is_full = keys >= 1 << self.storage.bits - 1 or words >= self.storage.arena_words
        if is_full and not self._resize(keys, words, forced=False):
            return False
        self._merge(self.storage, other.storage)
        return True

    def slots(self, used: tuple[int, int] | None = None) -> Slots:
        """Gather the used slots. Passing the result of `used`, if known, saves a wait."""
        space, storage = self._space, self.storage
        keys, words = used or self.used()
        out = space.zeros(2 + keys * self._slot_words, np.uint64)
        space.run("GatherSlots", 1 << storage.bits, storage.words, out, module=self._module)
        return Slots(out[2:], keys, storage.arena[: min(words, storage.arena_words)])

    def _resize(self, keys: int, words: int, *, forced: bool) -> bool:
        """Grow to hold more than that many keys and arena words, and return whether it could."""
        old, bits, arena_words = self.storage, self.storage.bits, self.storage.arena_words
        while keys >= 1 << bits - 1:
            bits += _GROWTH_BITS if bits < 24 else 1
        if 2 * words >= arena_words:
            arena_words = 2 * max(words, arena_words)
        size = 8 * ((self._slot_words << bits) + arena_words)
        if not forced and (bits > _MAX_BITS or size > self._limit):
            return False
        self.storage = self._allocate(bits, arena_words)
        self._merge(self.storage, old)
        return True

    def _merge(self, into: TableStorage, source: TableStorage) -> None:
        both = into.words, source.words
        self._space.run("MergeSlots", 1 << source.bits, both, module=self._module)

    def _allocate(self, bits: int, arena_words: int) -> TableStorage:
        return TableStorage(self._space, self._slot_words, bits, arena_words)
