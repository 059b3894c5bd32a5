"""Emits the code that reads a compiled function's arguments from its chunk.

The generated `map` function has the record's index in `row`, or for text its bytes in `line`.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from gpmr.compiler.analysis.reducer_rewrite import SummaryNames
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import (
    Unsupported,
    Value,
    native_type,
    static,
    tuple_of,
    without_dtype,
)
from gpmr.compiler.inputs import arrow_rows, csv_rows, lines
from gpmr.compiler.ops import arrays, read_rows, unsigned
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

_DATA = "thread.launch.data"
_RECORDS = lines.RECORDS | csv_rows.RECORDS | arrow_rows.RECORDS


def arguments(e: Emitter, layout: Layout, summary: tuple[str, ...]) -> list[Value]:
    """Return the arguments for one record of this layout.

    A mapper gets the record, and a reducer gets a key and its values. `summary` names the built-ins
    whose results stand in for the values of a rewritten reducer.
    """
    if read_record := _RECORDS.get(type(layout)):
        return [read_record(e, layout)]
    if isinstance(layout, ArrayRows):
        size = np.dtype(layout.dtype).itemsize * math.prod(layout.shape)
        type_ = types.array_of(layout.dtype, layout.shape)
        record = read_rows.read_array(e, type_, f"(u64){_DATA} + row * {size}", "")
        return [e.narrowed(unsigned.without_numpy(e, record))]
    if isinstance(layout, StructRows):
        items = [_struct_field(e, field, layout.size) for field in layout.fields]
        names = tuple(field.name for field in layout.fields)
        return [items[0] if names == ("",) else tuple_of(items, names)]
    if isinstance(layout, PackedRows):
        return [_packed_row(e, layout.type)]
    assert isinstance(layout, PairRows | GroupRows)
    key = read_rows.read_column(e, "keys", layout.keys, "row")
    if isinstance(layout, PairRows):
        value = read_rows.read_column(e, "values", layout.values, "row")
        if summary:
            return [key, tuple_of(value.parts, SummaryNames(summary))]
        return [tuple_of([key, value])]
    columns = ["values", "ordered"] if layout.ordered else ["values"]
    return [key, *(_group_values(e, layout, column) for column in columns)]


def _struct_field(e: Emitter, field: Field, size: int) -> Value:
    """Read one field of a NumPy structured record, which need not be aligned."""
    address = f"(u64){_DATA} + row * {size} + {field.offset}"
    if field.dtype == "bytes":
        return e.compute(types.BYTES, f"{{(const u8*)({address}), {field.shape[0]}, true}}")
    itemsize = np.dtype(field.dtype).itemsize
    stored_as = "u8" if field.dtype == "bool" else native_type(field.dtype)

    def read(index: arrays.Index) -> str:
        at = arrays.flat(field.shape, index)
        return f"read_unaligned<{stored_as}>({address} + {itemsize} * {at})"

    if field.shape:
        return e.materialize(static(arrays.read_only(field.dtype, field.shape, read)))
    return without_dtype(read_rows.read_number(e, field.dtype, read(())))


def _packed_row(e: Emitter, type_: types.Type) -> Value:
    """Read a record that is packed as a row. If rows vary in size, a table of offsets leads."""
    if type_ == types.FOREIGN:
        raise Unsupported("records that are not numbers, strings, or containers of those")
    word = f"((const i64*){_DATA})[row]" if rows.has_heap(type_) else f"row * {rows.width(type_)}"
    start = e.variable("const u8*", f"{_DATA} + 8 * {word}")
    return read_rows.read_row(e, type_, f"(u64){start}", start)


def _group_values(e: Emitter, layout: GroupRows, column: str) -> Value:
    """Return a group's values as a list that views their rows in the sorted column."""
    type_ = types.Sequence("list", types.join(*layout.values))
    first, last = "thread.launch.starts[row]", "thread.launch.starts[row + 1]"
    type_ = replace(type_, lookup=types.Lookup(column, layout.values))
    return e.compute(type_, f"{{(u64){first}, 1, {last} - {first}, nullptr}}")
