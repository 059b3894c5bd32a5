"""Python objects as rows of 64-bit words, for `from_items` and for side data.

A number takes one word and None takes none. A string or list takes one, with its offset in the
heap (low half) and its size; a string's top bit says that it has one byte per element. A tuple is
its items in turn. A union is its member's index, then the member, padded to the widest.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpmr.model import types
from gpmr.model.errors import InputError
from gpmr.model.types import FOREIGN, Scalar, Sequence, Tuple, Type, Union

LONGEST_TUPLE = 32
"""The most items that are typed one by one. A longer tuple is treated like a list."""
_DEEPEST = 5
_LARGEST_HEAP = 2**31 - 1

_SCALARS: dict[type, Scalar] = {
    type(None): types.NONE,
    bool: types.BOOL,
    int: types.INT,
    float: types.FLOAT,
    str: types.STR,
    bytes: types.BYTES,
    **{np.dtype(name).type: types.numpy_scalar(name) for name in types.DTYPES},
}


def infer(column: list[Any], depth: int = 0) -> Type:
    """The type that covers every object in `column`."""
    found: list[Type] = []
    for variant, rows in _variants(column).items():
        group = column if rows is None else [column[row] for row in rows]
        if isinstance(variant, Scalar):
            found.append(variant)
        elif depth >= _DEEPEST:
            found.append(FOREIGN)
        elif isinstance(variant, int):
            found.append(Tuple(tuple(infer(items, depth + 1) for items in _items(group, variant))))
        else:
            found.append(Sequence(str(variant), infer(list(chain(*group)), depth + 1)))
    return types.join(*found) if found else types.NEVER


def width(type_: Type) -> int:
    """The words in one row."""
    if isinstance(type_, Tuple):
        return sum(map(width, type_.items))
    if isinstance(type_, Union):
        return 1 + max(map(width, type_.members))
    return 0 if type_ in (types.NONE, types.NEVER, FOREIGN) else 1


def pack(type_: Type, column: list[Any]) -> bytes:
    """The rows, followed by their heap."""
    heap = bytearray()
    return _pack(type_, column, heap).tobytes() + heap


def _pack(type_: Type, column: list[Any], heap: bytearray) -> NDArray[np.uint64]:
    words = np.zeros((len(column), width(type_)), np.uint64)
    if words.size == 0:
        return words
    if isinstance(type_, Tuple):
        parts = zip(type_.items, _items(column, len(type_.items)), strict=True)
        return np.hstack([_pack(item, values, heap) for item, values in parts])
    if isinstance(type_, Union):
        _pack_union(type_, column, heap, words)
    elif isinstance(type_, Sequence):
        rows = _pack(type_.element, list(chain(*column)), heap)
        heap += bytes(-len(heap) % 8)
        words[:, 0] = _append(heap, rows.tobytes(), _lengths(column), 8 * rows.shape[1])
    elif type_ in (types.STR, types.BYTES):
        encoded = [text.encode() for text in column] if type_ == types.STR else column
        sizes = _lengths(encoded)
        narrow = (sizes == _lengths(column)).astype(np.uint64)
        words[:, 0] = _append(heap, b"".join(encoded), sizes, 1) | narrow << np.uint64(63)
    else:
        dtype = np.float64 if types.kind_of(type_) == "float" else np.int64
        words[:, 0] = np.array(column, dtype).view(np.uint64)
    return words


def _pack_union(type_: Union, column: list[Any], heap: bytearray, out: NDArray[np.uint64]) -> None:
    names = [m.kind if isinstance(m, Sequence) else types.variant_of(m) for m in type_.members]
    for variant, rows in _variants(column).items():
        index = names.index(variant if variant in names else FOREIGN)
        group = column if rows is None else [column[row] for row in rows]
        packed = _pack(type_.members[index], group, heap)
        where = slice(None) if rows is None else rows
        out[where, 0] = index
        out[where, 1 : 1 + packed.shape[1]] = packed


def _append(heap: bytearray, data: bytes, sizes: NDArray[np.uint64], unit: int) -> Any:
    offsets = np.uint64(len(heap)) + (np.cumsum(sizes) - sizes) * np.uint64(unit)
    heap += data
    if len(heap) > _LARGEST_HEAP:
        raise InputError("more than 2 GB of strings in one chunk or one side value; use less")
    return offsets | sizes << np.uint64(32)


def _lengths(column: list[Any]) -> NDArray[np.uint64]:
    return np.fromiter(map(len, column), np.uint64, len(column))


def _items(tuples: list[Any], length: int) -> list[list[Any]]:
    return [[row[index] for row in tuples] for index in range(length)]


def _variants(column: list[Any]) -> dict[Hashable, list[int] | None]:
    """The rows of each variant in `column`, or None where one variant has them all."""
    classes = set(map(type, column))
    if len(classes) == 1:
        (class_,) = classes
        if class_ is int:
            alike = _variant(min(column)) == _variant(max(column)) == types.INT
        elif class_ is tuple:
            alike = len(set(map(len, column))) == 1
        elif class_ is str:
            alike = all(map(_is_encodable, (text for text in column if not text.isascii())))
        else:
            alike = class_ is not np.uint64
        if alike:
            return {_variant(column[0]): None}
    found: dict[Hashable, list[int]] = defaultdict(list)
    for row, thing in enumerate(column):
        found[_variant(thing)].append(row)
    return dict(found)


def _variant(thing: Any) -> Hashable:
    """A scalar type, a short tuple's length, or a sequence's kind."""
    class_ = type(thing)
    if class_ is tuple and len(thing) <= LONGEST_TUPLE:
        return len(thing)
    if class_ in (tuple, list):
        return class_.__name__
    scalar = _SCALARS.get(class_, FOREIGN)
    if scalar.kind == "int" and not -(2**63) <= int(thing) < 2**63:
        return FOREIGN
    return FOREIGN if class_ is str and not _is_encodable(thing) else scalar


def _is_encodable(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
