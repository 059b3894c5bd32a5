"""What a function is called with, for each layout of records."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from gpmr.compiler.analysis.reducer_rewrite import SummaryNames
from gpmr.compiler.core.emitter import Emitter, without_dtype
from gpmr.compiler.core.values import Unsupported, Value, native_type, static, tuple_of
from gpmr.compiler.inputs import arrow_rows, csv_rows, lines
from gpmr.compiler.ops import arrays, read_rows
from gpmr.model import types
from gpmr.model.data import rows
from gpmr.model.sources import (
    ArrayRows,
    Field,
    GroupRows,
    Layout,
    PackedRows,
    PairRows,
    StructRows,
)

_DATA = "run.launch.data"
_RECORDS = lines.RECORDS | csv_rows.RECORDS | arrow_rows.RECORDS


def arguments(e: Emitter, layout: Layout, summary: tuple[str, ...]) -> list[Value]:
    if record := _RECORDS.get(type(layout)):
        return [record(e, layout)]
    if isinstance(layout, ArrayRows):
        size = np.dtype(layout.dtype).itemsize * math.prod(layout.shape)
        type_ = types.array_of(layout.dtype, layout.shape)
        return [without_dtype(read_rows.read_array(e, type_, f"(u64){_DATA} + row * {size}", ""))]
    if isinstance(layout, StructRows):
        items = [_field(e, field, layout.size) for field in layout.fields]
        names = tuple(field.name for field in layout.fields)
        return [items[0] if names == ("",) else tuple_of(items, names)]
    if isinstance(layout, PackedRows):
        return [_packed(e, layout.type)]
    assert isinstance(layout, PairRows | GroupRows)
    key = read_rows.read_column(e, "keys", layout.keys, "row")
    if isinstance(layout, PairRows):
        value = read_rows.read_column(e, "values", layout.values, "row")
        if summary:
            return [key, tuple_of(value.parts, SummaryNames(summary))]
        return [tuple_of([key, value])]
    columns = ["values", "ordered"] if layout.ordered else ["values"]
    return [key, *(_values(e, layout, column) for column in columns)]


def _field(e: Emitter, field: Field, size: int) -> Value:
    address = f"(u64){_DATA} + row * {size} + {field.offset}"
    if field.dtype == "bytes":
        return e.compute(types.BYTES, f"{{(const u8*)({address}), {field.shape[0]}, true}}")
    itemsize = np.dtype(field.dtype).itemsize
    stored_as = "u8" if field.dtype == "bool" else native_type(field.dtype)

    def read(index: arrays.Index) -> str:
        at = arrays.flat(field.shape, index)
        return f"read_unaligned<{stored_as}>({address} + {itemsize} * {at})"

    if field.shape:
        return e.materialize(static(arrays.LazyArray(field.dtype, field.shape, read)))
    return without_dtype(read_rows.read_number(e, field.dtype, read(())))


def _packed(e: Emitter, type_: types.Type) -> Value:
    if type_ == types.FOREIGN:
        raise Unsupported("records that are not numbers, strings, or tuples or lists of those")
    word = f"((const i64*){_DATA})[row]" if rows.has_heap(type_) else f"row * {rows.width(type_)}"
    start = e.variable("const u8*", f"{_DATA} + 8 * {word}")
    return read_rows.read_row(e, type_, f"(u64){start}", start)


def _values(e: Emitter, layout: GroupRows, column: str) -> Value:
    type_ = types.Sequence("list", types.join(*layout.values))
    first, last = "run.launch.starts[row]", "run.launch.starts[row + 1]"
    type_ = replace(type_, lookup=types.Lookup(column, layout.values))
    return e.compute(type_, f"{{(u64){first}, 1, {last} - {first}, nullptr}}")
