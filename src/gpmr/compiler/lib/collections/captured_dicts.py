"""Sets and dicts that a function captures as side data.

The host hashes them at each run, into the layout that `dict_at` of `kernels/runtime/dict.h` reads:
a header, the entries, the keys' rows, the values' rows, and the index. An entry is a hash and the
byte offsets of its key's row and of its value's.
"""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import Handler
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import NONE, Unsupported, Value, boolean, constant_of, integer
from gpmr.compiler.lib.collections import hashing
from gpmr.compiler.lib.collections.dict_reading import MISSING_KEY, SETS, HashedImpl
from gpmr.compiler.ops import indexing, read_rows
from gpmr.model import types
from gpmr.model.data import inference, rows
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
    fields: tuple[str, ...] | None
    """If the values are dicts that all have the same keys, those keys.

    Each is stored as a tuple.
    """


def pack(obj: Any) -> tuple[CapturedDictShape, bytes]:
    """Return a set's or dict's shape, and its bytes as side data."""
    keys = list(obj)
    values = [] if type(obj) in SETS else list(obj.values())
    if (fields := fields_of(values)) is not None:
        values = [tuple(value.values()) for value in values]
    shape = CapturedDictShape(type(obj), inference.infer(keys), inference.infer(values), fields)
    key_words, key_starts = rows.pack(shape.keys, keys)
    value_words, value_starts = rows.pack(shape.values, values)
    count, bits = len(keys), max(1, (2 * len(keys)).bit_length())
    entries = np.zeros((count, _ENTRY_WORDS), np.uint64)
    if hashing.can_hash(shape.keys):
        entries[:, 0] = hashing.of_rows(shape.keys, key_words, key_starts[:-1])
    first = _HEADER_WORDS + entries.size
    entries[:, 1] = 8 * (first + key_starts[:-1])
    entries[: len(values), 2] = 8 * (first + len(key_words) + value_starts[:-1])
    header = np.array([count, bits, 8 * (first + len(key_words) + len(value_words))], np.uint64)
    parts = header, entries, key_words, value_words, _build_index(entries[:, 0], bits)
    return shape, b"".join(part.reshape(-1).view(np.uint8).data for part in parts)


def fields_of(values: list[Any]) -> tuple[str, ...] | None:
    """Return the keys that these values share, if all are small dicts with the same str keys."""
    if set(map(type, values)) != {dict} or len(names := set(map(tuple, values))) > 1:
        return None
    (fields,) = names
    return (
        fields
        if set(map(type, fields)) == {str} and len(fields) <= inference.LONGEST_TUPLE
        else None
    )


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

    def table(self, value: Value) -> str:
        return f"dict_at({value.code})"

    def find(self, e: Emitter, value: Value, key: Value) -> tuple[str, str]:
        if not hashing.can_hash(self.shape.keys):
            raise Unsupported(
                f"a {self} whose keys are {self.shape.keys} as side data", topic="side_data"
            )
        return super().find(e, value, key)

    def key_at(self, e: Emitter, value: Value, entry: str) -> Value:
        row = e.variable("const u8*", f"{value.code} + read<u64>({entry} + 8)")
        return read_rows.read_row(e, self.shape.keys, f"(u64){row}", row)

    def value_at(self, e: Emitter, value: Value, entry: str) -> Value:
        row = e.variable("const u8*", f"{value.code} + read<u64>({entry} + 16)")
        if isinstance(type_ := self.shape.values, types.Tuple) and self.shape.fields:
            return Value(
                types.Custom(_InnerDictImpl(types.Tuple(type_.items, self.shape.fields))), row
            )
        return read_rows.read_row(e, type_, f"(u64){row}", row)

    def assign(self, e: Emitter, value: Value, index: Value, item: Value) -> None:
        raise Unsupported(f"changing a {self} that the function did not make")


def _get(e: Emitter, inner_dict: Value, name: Value, default: Value = NONE, /) -> Value:
    return _field(e, inner_dict, name) or default


def _field(e: Emitter, inner_dict: Value, name: Value) -> Value | None:
    """Read the value for a constant key of an inner dict, or return None if it has no such key."""
    row = read_rows.read_row(
        e,
        type_impls.as_(_InnerDictImpl, inner_dict).row,
        f"(u64){inner_dict.code}",
        inner_dict.code,
    )
    return indexing.field(constant_of(name, "a key of a dict within a dict"), row)


@frozen
class _InnerDictImpl(TypeImpl):
    """A value of a captured dict of dicts that all have the same keys. It is stored as a row."""

    row: types.Tuple
    cpp, words, python_class = "const u8*", 1, dict
    raw_methods: ClassVar[dict[str, Handler]] = {"get": _get}

    def __str__(self) -> str:
        return "a dict within a dict"

    def truth(self, e: Emitter, value: Value) -> str:
        return "true"

    def length(self, e: Emitter, value: Value) -> Value:
        return integer(len(self.row.items))

    def contains(self, e: Emitter, value: Value, item: Value) -> Value:
        return boolean(_field(e, value, item) is not None)

    def item(self, e: Emitter, value: Value, index: Value) -> Value:
        return _field(e, value, index) or e.hand_back(MISSING_KEY, KeyError)
