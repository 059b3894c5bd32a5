"""Arrow arrays in one piece of memory, behind a table of where each buffer lies.

kernels/formats/columns.h reads it. The table has an entry for each column, used or not, and then for the
arrays inside those. No array may have an offset.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpmr.io.arrow import schemas
from gpmr.model.sources import Allocate, Bytes

_ENTRY = 8 * 8  # a Column of kernels/formats/column.h
_UNCHECKED, _ALL_UTF8, _ALL_ASCII = range(3)
_ALIGNMENT = 16
_BRIEF = 256 << 10  # a copy that takes less time than winning back the interpreter lock


def nodes_of(count: int, arrays: dict[int, Any]) -> list[Any]:
    """The array of each entry, or None."""
    nodes = [arrays.get(at) for at in range(count)]
    for node in nodes:  # which grows
        nodes += [] if node is None else schemas.children_of(node)
    return nodes


def has_offsets(nodes: list[Any]) -> bool:
    return any(node is not None and node.offset for node in nodes)


def gathered(count: int, nodes: list[Any], allocate: Allocate) -> Bytes:
    """Copies whole buffers, and so suits arrays that are no slices."""
    copies: list[tuple[int, Any]] = []
    size = _ENTRY * len(nodes)

    def place(buffer: Any) -> int:
        nonlocal size
        copies.append((start := size + -size % _ALIGNMENT, buffer))
        size = start + buffer.size
        return start

    table = _table(count, nodes, place)
    view = (memory := allocate(size)).data
    for start, buffer in [(0, table), *copies]:
        own = np.frombuffer(buffer, np.uint8)
        (view if len(own) < _BRIEF else memory)[start : start + len(own)] = own.data
    return memory


def serialised(count: int, arrays: dict[int, Any], allocate: Allocate) -> tuple[Bytes, int]:
    """Room for the table, and then an IPC stream, which trims slices. Also where that starts."""
    import pyarrow as pa

    def write(sink: Any) -> None:
        pa.ipc.new_stream(sink, batch.schema).write_batch(batch)

    batch = pa.record_batch(list(arrays.values()), names=list(map(str, arrays)))
    start = _ENTRY * len(nodes_of(count, arrays))
    write(counter := pa.MockOutputStream())
    memory = allocate(start + counter.size())
    write(pa.FixedSizeBufferWriter(pa.py_buffer(memory[start:])))
    return memory, start


def opened(memory: Bytes, start: int, count: int) -> dict[int, Any]:
    """The arrays of `serialised`, which lie in its memory. It fills in the table."""
    import pyarrow as pa

    batch = pa.ipc.open_stream(pa.py_buffer(memory[start:])).read_next_batch()
    arrays = dict(zip(map(int, batch.schema.names), batch.columns, strict=True))
    base = memory.ctypes.data
    memory.data[:start] = _table(count, nodes_of(count, arrays), lambda b: b.address - base)
    return arrays


def _table(count: int, nodes: list[Any], place: Callable[[Any], int]) -> bytes:
    entries, first_child = [], count
    for node in nodes:
        entries.append(bytes(_ENTRY) if node is None else _entry(node, first_child, place))
        first_child += 0 if node is None else len(schemas.children_of(node))
    return b"".join(entries)


def _entry(array: Any, first_child: int, place: Callable[[Any], int]) -> bytes:
    import pyarrow as pa

    def own(of: Any) -> list[Any]:
        return [*of.buffers()[: of.type.num_buffers], None, None, None][:3]

    validity, values, data = own(array)
    validity, indices, checked = validity if array.null_count else None, None, _UNCHECKED
    if pa.types.is_dictionary(array.type):
        indices, array = values, array.dictionary
        _, values, data = own(array)
        checked = _ALL_ASCII if data is None or data.to_pybytes().isascii() else _checked(array)
    words = [place(b) if b is not None and b.size else 0 for b in (validity, values, data, indices)]
    words[2] = first_child if array.type.num_fields else words[2]
    wide = str(array.type).startswith("large_")
    return np.array([*words, len(array), wide, checked, 0], np.int64).tobytes()


def _checked(texts: Any) -> int:
    import pyarrow as pa

    try:
        texts.validate(full=True)
    except pa.ArrowException:
        return _UNCHECKED
    return _ALL_UTF8 if "string" in str(texts.type) else _UNCHECKED
