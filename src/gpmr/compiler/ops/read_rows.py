"""Reading values that lie in memory: rows (model/data/rows.py), arrays, and their elements."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from gpmr.compiler.core import stored_impl, type_impls
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import OVERFLOW, TEXTS, Value, cpp_type, native_type, tuple_of
from gpmr.compiler.ops import cells, unsigned
from gpmr.model import types
from gpmr.model.data import rows
from gpmr.model.stored import dicts
from gpmr.model.support.frozen import frozen
from gpmr.model.types import Sequence, Tuple, Type, Union


@frozen
class RowViewImpl(TypeImpl):
    """A value that a row holds as a `Sequence`, but that is no list: a set or a dict."""

    type: Sequence
    cpp, words = "Sequence", 4

    def emitted(self, e: Emitter, value: Value, convert: Callable[[Value], Value]) -> Value:
        return as_stored(value)


VIEWS: dict[str, Callable[[Sequence], RowViewImpl]] = {}
"""The impl for each such kind of `Sequence`."""


def as_stored(value: Value) -> Value:
    """Return a view as the `Sequence` that its row holds, and any other value as it is."""
    impl = type_impls.of(value)
    return Value(impl.type, value.code) if isinstance(impl, RowViewImpl) else value


def element(e: Emitter, sequence: Value, index: str) -> Value:
    """Read a sequence's element at an index, which must be within bounds."""
    assert isinstance(sequence.type, Sequence)
    at = f"{sequence.code}.at({index})"
    if sequence.type.kind == "range":
        return e.compute(types.INT, at)
    if isinstance(sequence.type, cells.Cells):
        return cells.load(e, sequence.type.element, at)
    if lookup := sequence.type.lookup:
        row = f"read<i64>({at})" if lookup.indirect else at
        return read_column(e, lookup.column, lookup.types, row)
    read = read_array if sequence.type.kind == "array" else read_row
    return read(e, sequence.type.element, at, f"{sequence.code}.heap")


def read_column(e: Emitter, column: str, members: tuple[Type, ...], row: str) -> Value:
    """Read a row of one of the launch's columns, whose rows have the types `members`."""
    start = e.variable("const u8*", f"(const u8*)thread.launch.{column}.at({row})")
    return read_tagged(e, members, start, f"thread.launch.{column}.tag({row})")


def read_tagged(e: Emitter, members: tuple[Type, ...], start: str, tag: str) -> Value:
    """Read a stored pair's row, whose type is the one among `members` that `tag` numbers."""
    # After a hand-back CPython builds a set anew, and may loop over it in another order.
    held = (dicts.container_of(part) for member in members for part in types.within(member))
    e.inexact |= any(container and container.is_set for container in held)
    readers = [partial(read_row, e, member, f"(u64){start}", start) for member in members]
    return e.choose([(f"{tag} == {index}", read) for index, read in enumerate(readers)])


def read_number(e: Emitter, dtype: str, code: str) -> Value:
    """Return a number as a NumPy scalar, handing back one that no Python int here can hold."""
    value = e.compute(types.numpy_scalar(dtype), code)
    if dtype == "uint64":
        e.require(f"{value.code} >= 0", OVERFLOW)
    return value


def read_scalar(e: Emitter, dtype: str, code: str) -> Value:
    """Return an array's element as a NumPy scalar, whatever its value."""
    return unsigned.scalar(e, code) if dtype == "uint64" else read_number(e, dtype, code)


def read_array(e: Emitter, type_: Type, address: str, axes: str) -> Value:
    """Read an array in C order. `axes` is used only if the type does not give the shape."""
    if isinstance(type_, types.Scalar):
        dtype = str(type_.dtype)
        stored = "u8" if dtype == "bool" else native_type(dtype)
        return read_scalar(e, dtype, f"read<{stored}>({address})")
    dtype, shape = types.array_parts(type_) or ("", ())
    if shape == (None,):  # a constant step lets the C++ compiler vectorize loops over it
        fields = f"{address}, {np.dtype(dtype).itemsize}, read<i64>((u64)({axes})), nullptr"
        return e.compute(type_, f"{{{fields}}}")
    if (known := types.fixed(shape)) is None:
        return e.compute(type_, f"array_at({address}, {axes})")
    step = np.dtype(dtype).itemsize * math.prod(known[1:])
    return e.compute(type_, f"{{{address}, {step}, {known[0]}, nullptr}}")


def read_row(e: Emitter, type_: Type, address: str, heap: str) -> Value:
    """Read the value whose fixed words are at `address`, in a row that starts at `heap`."""
    word = f"read<u64>({address})"
    if isinstance(type_, Tuple):
        places = rows.placed_items(type_)
        items = [read_row(e, item, f"{address} + {8 * word}", heap) for item, word in places]
        return tuple_of(items, type_.names)
    if isinstance(type_, Union):
        readers = [partial(read_row, e, member, f"{address} + 8", heap) for member in type_.members]
        return e.choose([(f"{word} == {index}", read) for index, read in enumerate(readers)])
    if array := types.array_parts(type_):
        if None not in array[1]:
            return read_array(e, type_, address, "")
        return read_array(
            e, type_, f"(u64){heap} + {word} + {16 * len(array[1])}", f"{heap} + {word}"
        )
    if isinstance(type_, Sequence):
        code = f"list_at({word}, {heap}, {8 * rows.width(type_.element)})"
        if type_.kind not in VIEWS:
            return e.compute(type_, code)
        e.headers.add("runtime/dict.h")
        return e.compute(types.Custom(VIEWS[type_.kind](type_)), code)
    if isinstance(type_, types.StoredBlob):
        return stored_impl.of_blob(type_).read(e, type_, word, heap)
    if type_ == types.NEVER:
        e.hand_back("an empty list has no items")
    kind = types.kind_of(type_)
    if kind in TEXTS:
        return e.compute(type_, f"text_at({word}, {heap})")
    if not (cpp := cpp_type(type_)):
        return Value(types.FOREIGN if type_ == types.ODD_KEY else type_)
    return e.compute(type_, f"read<{'i64' if kind == 'bool' else cpp}>({address})")
