"""A hash index of keys of any types, in which a whole column is looked up at once."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpmr.devices.memory import sorting
from gpmr.devices.memory.host import MemorySpace
from gpmr.devices.memory.native import NO_ROWS, NativeSpace
from gpmr.model.data.blocks import Column

_HEADER = "shuffle/key_index.h"
_SLOTS_PER_KEY = 2


class KeyIndex:
    """Finds keys by their encodings, so that equal keys of different types meet."""

    def __init__(self, space: MemorySpace, keys: Column, *, are_distinct: bool) -> None:
        """Index a column on all the device's threads."""
        self.count = keys.count
        self.may_repeat: bool
        """Whether two keys seem to be equal, so that the index cannot be used."""
        self._space = space
        if not isinstance(space, NativeSpace):
            self._rows = {key: row for row, key in enumerate(keys.to_keys())}
            self.may_repeat = len(self._rows) < keys.count and not are_distinct
            return
        size, flags = _SLOTS_PER_KEY * keys.count + 1, space.zeros(2, np.uint64)
        self._table = space.zeros(2 * size, np.uint64), size
        kernels = sorting.KeyKernels(space, keys, _HEADER, shared=True)
        kernels.run("IndexKeys", self._table, are_distinct, flags, flags[1:])
        has_long, self.may_repeat = map(bool, space.to_host(flags))
        needs_codes = has_long and not self.may_repeat
        self._codes = sorting.codes_of(space, keys, shared=True) if needs_codes else NO_ROWS

    def find(self, keys: Column) -> tuple[Any, Any]:
        """Return each key's row in the index's column, or else `count`, and a byte for which."""
        space = self._space
        is_found = space.empty(keys.count, np.uint8)
        if isinstance(space, NativeSpace):
            rows = space.empty(keys.count, np.int64)
            arguments = self._table, self._codes, self.count, rows
            sorting.KeyKernels(space, keys, _HEADER).run("LookUpKeys", *arguments, is_found)
        else:
            rows = np.array([self._rows.get(key, self.count) for key in keys.to_keys()], np.int64)
            is_found[:] = rows < self.count
        return rows, is_found
