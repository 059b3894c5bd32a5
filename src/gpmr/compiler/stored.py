"""Reading values that lie in memory: packed rows (model/rows.py), arrays, and their elements."""

from __future__ import annotations

from functools import partial

from gpmr.compiler.arithmetic import OVERFLOW
from gpmr.compiler.emitter import Emitter
from gpmr.compiler.values import TEXTS, Value, cpp_type, tuple_of
from gpmr.model import rows, types
from gpmr.model.types import Sequence, Tuple, Type, Union


def array_type(dtype: str, dimensions: int) -> Type:
    type_: Type = types.numpy_scalar(dtype)
    for _ in range(dimensions):
        type_ = Sequence("array", type_)
    return type_


def element(e: Emitter, sequence: Value, index: str) -> Value:
    """`index` is within bounds."""
    assert isinstance(sequence.type, Sequence)
    at = f"{sequence.code}.at({index})"
    if sequence.type.kind == "range":
        return e.compute(types.INT, at)
    read = read_array if sequence.type.kind == "array" else read_row
    return read(e, sequence.type.element, at, f"{sequence.code}.heap")


def read_array(e: Emitter, type_: Type, address: str, axes: str) -> Value:
    if not isinstance(type_, types.Scalar):
        return e.compute(type_, f"array_at({address}, {axes})")
    dtype = str(type_.dtype)
    stored = {"bool": "u8", "float32": "float", "float64": "double"}.get(dtype)
    value = e.compute(type_, f"read<{stored or dtype[0] + dtype.partition('int')[2]}>({address})")
    if dtype == "uint64":
        e.require(f"{value.code} >= 0", OVERFLOW)
    return value


def read_row(e: Emitter, type_: Type, address: str, heap: str) -> Value:
    word = f"read<u64>({address})"
    if isinstance(type_, Tuple):
        items, offset = [], 0
        for item in type_.items:
            items.append(read_row(e, item, f"{address} + {offset}", heap))
            offset += 8 * rows.width(item)
        return tuple_of(items)
    if isinstance(type_, Union):
        readers = [partial(read_row, e, member, f"{address} + 8", heap) for member in type_.members]
        return e.choose([(f"{word} == {index}", read) for index, read in enumerate(readers)])
    if isinstance(type_, Sequence):
        return e.compute(type_, f"list_at({word}, {heap}, {8 * rows.width(type_.element)})")
    if type_ == types.NEVER:
        e.hand_back("an empty list has no items")
    kind = types.kind_of(type_)
    if kind in TEXTS:
        return e.compute(type_, f"text_at({word}, {heap})")
    if not cpp_type(type_):
        return Value(type_)
    return e.compute(type_, f"read<{'double' if kind == 'float' else 'i64'}>({address})")
