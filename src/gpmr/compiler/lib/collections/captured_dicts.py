"""Sets, dicts and look-up tables that a function captures as side data.

Each is laid out as `TableEntry` says, for `dict_at` of `kernels/runtime/dict.h`. A set or dict may
have changed, so it is hashed anew at each run: a small one here, and a large one on its device.
"""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Collection, Hashable
from typing import Any

import numpy as np

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import Handler
from gpmr.compiler.core.values import Unsupported, Value
from gpmr.compiler.lib.collections import native_rows
from gpmr.compiler.lib.collections.dict_reading import MISSING_KEY, SETS, Found, HashedImpl
from gpmr.compiler.lib.collections.scratch import refused_change
from gpmr.compiler.ops import read_rows
from gpmr.model import types
from gpmr.model.data import blocks, hash_index, inference, rows, side
from gpmr.model.data.blocks import Column
from gpmr.model.data.side import LookupTable, TableEntry
from gpmr.model.stored.dicts import Container, container_for
from gpmr.model.support.frozen import frozen
from gpmr.model.types import Type

CLASSES = (*SETS, dict, Counter, defaultdict, OrderedDict)
"""The classes that are packed as hash tables."""

_MIN_NATIVE_ENTRIES = 1 << 16  # fewer do not repay building the kernels


@frozen
class CapturedDictShape:
    """Everything that compiled code assumes about a captured set or dict."""

    class_: type
    keys: tuple[Type, ...]
    values: tuple[Type, ...]
    container: Container | None

    @property
    def can_hash(self) -> bool:
        return all(map(hash_index.can_hash, self.keys))


def pack(obj: Any) -> tuple[CapturedDictShape, bytes | TableEntry]:
    """Return the shape of a set, dict or `LookupTable`, and its entry in the side data."""
    container = container_for(type(obj), getattr(obj, "default_factory", None))
    if isinstance(obj, LookupTable) and (entry := obj._entry).has_cells:
        return CapturedDictShape(type(obj), entry.key_types, entry.value_types, container), entry
    keys = _column(obj)
    values = blocks.nothing(len(obj)) if type(obj) in SETS else _column(obj.values())
    shape = CapturedDictShape(type(obj), keys.types, values.types, container)
    is_small = len(obj) < _MIN_NATIVE_ENTRIES
    return shape, _table(keys, values) if is_small else TableEntry([keys], [values])


def _column(objects: Collection[Any]) -> Column:
    if len(objects) >= _MIN_NATIVE_ENTRIES and (column := native_rows.column_of(objects)):
        return column
    type_ = inference.infer(cells := list(objects), is_side_data=True)
    words, offsets = rows.pack(type_, cells)
    if rows.has_heap(type_):
        return Column((type_,), len(cells), words, offsets=offsets)
    return Column((type_,), len(cells), words, rows.width(type_))


def _table(keys: Column, values: Column) -> bytes:
    """Return a small table: its header, its entries, the rows that those lack, and its index."""
    count, (key_type,), starts = keys.count, keys.types, keys.starts()
    hashes = np.zeros(count, np.uint64)
    if hash_index.can_hash(key_type):
        hashes = rows.hashes(key_type, keys.data, starts, starts)
    stride = 1 + side.cell_words(keys.types) + side.cell_words(values.types)
    cells, outside, used = [hashes[:, None]], [], hash_index.HEADER_WORDS + count * stride
    for column in keys, values:
        if side.is_inline(column.types):
            cells.append(column.data.reshape(count, column.stride))
        else:
            cells.append((8 * (used + column.starts()) << 8).view(np.uint64)[:, None])
            outside.append(column.data)
            used += len(column.data)
    header = hash_index.header(count, bits := hash_index.bits_for(count), 8 * used, wraps=False)
    parts = header, np.hstack(cells), *outside, _build_index(hashes, bits)
    return b"".join(part.reshape(-1).view(np.uint8).data for part in parts)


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

    @property
    def size(self) -> int:
        return 8 * (1 + side.cell_words(self.shape.keys) + side.cell_words(self.shape.values))

    @property
    def python_class(self) -> type:  # type: ignore[override]
        return self.shape.class_

    @property
    def container(self) -> Container | None:
        return self.shape.container if self.shape.can_hash else None

    def table(self, value: Value) -> str:
        return f"dict_at({value.code})"

    def find(self, e: Emitter, value: Value, key: Value) -> Found:
        if not self.shape.can_hash:
            keys = " | ".join(map(str, self.shape.keys))
            raise Unsupported(f"a {self} whose keys are {keys} as side data", topic="side_data")
        return super().find(e, value, key)

    def missing(self, e: Emitter, value: Value, key: Value) -> Value:
        if issubclass(self.python_class, LookupTable):
            e.hand_back(MISSING_KEY, KeyError)
        return super().missing(e, value, key)

    def method(self, name: str) -> Handler | None:
        return super().method(name) if hasattr(self.python_class, name) else None

    def key_at(self, e: Emitter, value: Value, entry: str) -> Value:
        return self._cell(e, value, f"{entry} + 8", self.shape.keys)

    def value_at(self, e: Emitter, value: Value, entry: str) -> Value:
        offset = 8 * (1 + side.cell_words(self.shape.keys))
        return self._cell(e, value, f"{entry} + {offset}", self.shape.values)

    def assign(self, e: Emitter, value: Value, index: Value, item: Value) -> None:
        raise refused_change(str(self))

    def _cell(self, e: Emitter, value: Value, address: str, members: tuple[Type, ...]) -> Value:
        word = f"read<i64>({address})"
        place = (
            f"(const u8*)({address})"
            if side.is_inline(members)
            else f"{value.code} + ({word} >> 8)"
        )
        row = e.variable("const u8*", place)
        if issubclass(self.python_class, LookupTable):
            return read_rows.read_tagged(e, members, row, f"(u8){word}")
        return read_rows.read_row(e, members[0], f"(u64){row}", row)
