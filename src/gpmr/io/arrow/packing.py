"""Packing Arrow arrays into one piece of memory, behind a table of where each buffer lies.

kernels/formats/columns.h reads it. The table has an entry for each column, used or not, and then
for the arrays inside those. No array may have an offset.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpmr.io.arrow import schemas
from gpmr.model.sources import Allocate, Bytes

_ENTRY_BYTES = 8 * 8  # a Column of kernels/formats/column.h
# What is known of a dictionary's strings, so that compiled code need not check each.
_UNCHECKED, _ALL_UTF8, _ALL_ASCII = range(3)
_ALIGNMENT = 16
# A smaller copy keeps the interpreter lock, since winning it back would take longer.
_MAX_LOCKED_COPY_BYTES = 256 << 10


def nodes_of(count: int, arrays: dict[int, Any]) -> list[Any]:
    """Return each table entry's array: the `count` columns, None if unused, then their children."""
    nodes = [arrays.get(at) for at in range(count)]
    for node in nodes:  # which grows
        nodes += [] if node is None else schemas.children_of(node)
    return nodes


def has_offsets(nodes: list[Any]) -> bool:
    """Return whether any array starts within its buffers, which the table cannot express."""
    return any(node is not None and node.offset for node in nodes)


def pack_buffers(count: int, nodes: list[Any], allocate: Allocate) -> Bytes:
    """Pack the arrays by copying their whole buffers, which suits arrays that are not slices."""
    copies: list[tuple[int, Any]] = []
    size = _ENTRY_BYTES * len(nodes)

    def place(buffer: Any) -> int:
        nonlocal size
        copies.append((start := size + -size % _ALIGNMENT, buffer))
        size = start + buffer.size
        return start

    table = _table(count, nodes, place)
    view = (memory := allocate(size)).data
    for start, buffer in [(0, table), *copies]:
        data = np.frombuffer(buffer, np.uint8)
        (view if len(data) < _MAX_LOCKED_COPY_BYTES else memory)[start : start + len(data)] = (
            data.data
        )
    return memory


def serialise(count: int, arrays: dict[int, Any], allocate: Allocate) -> tuple[Bytes, int]:
    """Write the arrays as an IPC stream, which trims slices, behind space for the table.

    Return the memory and the stream's offset in it. `open_stream` fills in the table.
    """
    import pyarrow as pa

    def write(sink: Any) -> None:
        pa.ipc.new_stream(sink, batch.schema).write_batch(batch)

    batch = pa.record_batch(list(arrays.values()), names=list(map(str, arrays)))
    start = _ENTRY_BYTES * len(nodes_of(count, arrays))
    write(counter := pa.MockOutputStream())
    memory = allocate(start + counter.size())
    write(pa.FixedSizeBufferWriter(pa.py_buffer(memory[start:])))
    return memory, start


def open_stream(memory: Bytes, start: int, count: int) -> dict[int, Any]:
    """Fill in the table of memory from `serialise`, and return the arrays that lie in it."""
    import pyarrow as pa

    batch = pa.ipc.open_stream(pa.py_buffer(memory[start:])).read_next_batch()
    arrays = dict(zip(map(int, batch.schema.names), batch.columns, strict=True))
    base = memory.ctypes.data
    memory.data[:start] = _table(count, nodes_of(count, arrays), lambda b: b.address - base)
    return arrays


def _table(count: int, nodes: list[Any], place: Callable[[Any], int]) -> bytes:
    """Return the table's bytes. `place(buffer)` gives a buffer's offset in the packed memory."""
    entries, first_child = [], count
    for node in nodes:
        entries.append(bytes(_ENTRY_BYTES) if node is None else _entry(node, first_child, place))
        first_child += 0 if node is None else len(schemas.children_of(node))
    return b"".join(entries)


def _entry(array: Any, first_child: int, place: Callable[[Any], int]) -> bytes:
    import pyarrow as pa

    def buffers_of(of: Any) -> list[Any]:
        return [*of.buffers()[: of.type.num_buffers], None, None, None][:3]

    validity, values, data = buffers_of(array)
    validity, indices, checked = validity if array.null_count else None, None, _UNCHECKED
    if pa.types.is_dictionary(array.type):
        indices, array = values, array.dictionary
        _, values, data = buffers_of(array)
        checked = _ALL_ASCII if data is None or data.to_pybytes().isascii() else _utf8_status(array)
    words = [place(b) if b is not None and b.size else 0 for b in (validity, values, data, indices)]
    words[2] = first_child if array.type.num_fields else words[2]
    wide = str(array.type).startswith("large_")
    return np.array([*words, len(array), wide, checked, 0], np.int64).tobytes()


def _utf8_status(texts: Any) -> int:
    """Return `_ALL_UTF8` if the array is of valid strings, and else `_UNCHECKED`."""
    import pyarrow as pa

    try:
        texts.validate(full=True)
    except pa.ArrowException:
        return _UNCHECKED
    return _ALL_UTF8 if "string" in str(texts.type) else _UNCHECKED
