"""Sets and dicts that a function captures as side data.

The host hashes them at each run, into the layout that `dict_at` of `kernels/runtime/dict.h` reads:
a header, the entries, the keys' rows, the values' rows, and the index. An entry is a hash and the
byte offsets of its key's row and of its value's.
"""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Hashable
from typing import Any

import numpy as np

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import Unsupported, Value
from gpmr.compiler.lib.collections.dict_reading import SETS, Found, HashedImpl
from gpmr.compiler.lib.collections.scratch import refused_change
from gpmr.compiler.ops import read_rows
from gpmr.model import types
from gpmr.model.data import hash_index, inference, rows
from gpmr.model.stored.dicts import Container, container_for
from gpmr.model.support.frozen import frozen
from gpmr.model.types import Type

CLASSES = (*SETS, dict, Counter, defaultdict, OrderedDict)
"""The classes that are packed as hash tables."""

_HEADER_WORDS = _ENTRY_WORDS = 3


@frozen
class CapturedDictShape:
    """Everything that compiled code assumes about a captured set or dict."""

    class_: type
    keys: Type
    values: Type
    container: Container | None


def pack(obj: Any) -> tuple[CapturedDictShape, bytes]:
    """Return a set's or dict's shape, and its bytes as side data."""
    keys = list(obj)
    values = [] if type(obj) in SETS else list(obj.values())
    container = container_for(type(obj), getattr(obj, "default_factory", None))
    key_type, value_type = (inference.infer(part, is_side_data=True) for part in (keys, values))
    shape = CapturedDictShape(type(obj), key_type, value_type, container)
    key_words, key_starts = rows.pack(shape.keys, keys)
    value_words, value_starts = rows.pack(shape.values, values)
    count, bits = len(keys), max(1, (2 * len(keys)).bit_length())
    entries = np.zeros((count, _ENTRY_WORDS), np.uint64)
    if hash_index.can_hash(shape.keys):
        entries[:, 0] = rows.hashes(shape.keys, key_words, key_starts[:-1], key_starts[:-1])
    first = _HEADER_WORDS + entries.size
    entries[:, 1] = 8 * (first + key_starts[:-1])
    entries[: len(values), 2] = 8 * (first + len(key_words) + value_starts[:-1])
    header = np.array([count, bits, 8 * (first + len(key_words) + len(value_words))], np.uint64)
    parts = header, entries, key_words, value_words, _build_index(entries[:, 0], bits)
    return shape, b"".join(part.reshape(-1).view(np.uint8).data for part in parts)


def are_records(items: list[Any]) -> bool:
    """Return whether some objects are all dicts that a row holds whole, field by field."""
    type_ = inference.infer(items) if set(map(type, items)) == {dict} else types.FOREIGN
    return types.kind_of(type_) == "record" and types.FOREIGN not in types.within(type_)


def _build_index(hashes: rows.Words, bits: int) -> Any:
    """Return the open-addressing index for these hashes, built without a loop.

    In order of home slot, each entry takes its own or the one after the previous entry's. The index
    runs on past its last home slot instead of wrapping, and ends with an empty slot.
    """
    home_slots = (hashes >> np.uint64(64 - bits)).view(np.int64)
    order, steps = np.argsort(home_slots), np.arange(len(home_slots))
    slots = np.maximum.accumulate(home_slots[order] - steps) + steps
    index = np.zeros(max(1 << bits, slots.max(initial=0) + 1) + 1, np.uint32)
    index[slots] = order + 1
    return index


@frozen
class CapturedDictImpl(HashedImpl):
    """A captured set or dict, which is read-only. Its C++ value points to its side data."""

    shape: CapturedDictShape
    path: Hashable
    """The `AccessPath` by which the function reaches it."""
    cpp = "const u8*"
    size = 8 * _ENTRY_WORDS

    @property
    def python_class(self) -> type:  # type: ignore[override]
        return self.shape.class_

    @property
    def container(self) -> Container | None:
        return self.shape.container if hash_index.can_hash(self.shape.keys) else None

    def table(self, value: Value) -> str:
        return f"dict_at({value.code})"

    def find(self, e: Emitter, value: Value, key: Value) -> Found:
        if not hash_index.can_hash(self.shape.keys):
            raise Unsupported(
                f"a {self} whose keys are {self.shape.keys} as side data", topic="side_data"
            )
        return super().find(e, value, key)

    def key_at(self, e: Emitter, value: Value, entry: str) -> Value:
        row = e.variable("const u8*", f"{value.code} + read<u64>({entry} + 8)")
        return read_rows.read_row(e, self.shape.keys, f"(u64){row}", row)

    def value_at(self, e: Emitter, value: Value, entry: str) -> Value:
        row = e.variable("const u8*", f"{value.code} + read<u64>({entry} + 16)")
        return read_rows.read_row(e, self.shape.values, f"(u64){row}", row)

    def assign(self, e: Emitter, value: Value, index: Value, item: Value) -> None:
        raise refused_change(str(self))
