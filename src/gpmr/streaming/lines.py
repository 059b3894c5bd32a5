"""What is done to whole buffers of lines: counting them, changing their separators, and sorting."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from gpmr.model import sources, types
from gpmr.model.data.blocks import Block, Column
from gpmr.model.sources import Allocate, Bytes
from gpmr.streaming import native
from gpmr.streaming.keys import FieldCut, KeyRules

_RUN_KEY = types.Tuple((types.INT, types.INT))
_WORD = 8
_SCRATCH_BYTES_PER_LINE = 32


def count(text: Bytes) -> int:
    """Return the number of newlines."""
    return int(native.library().gpmr_count_lines(text.ctypes.data, len(text)))


def unify_newlines(text: Bytes, *, returns_end_lines: bool) -> Bytes:
    """Turn each CRLF into a newline in place, and with `returns_end_lines` any other return too."""
    size = native.library().gpmr_unify_newlines(text.ctypes.data, len(text), returns_end_lines)
    return text[:size]


def with_separator(
    buffers: Iterable[Bytes], cut: FieldCut, separator: bytes, allocate: Allocate
) -> Iterator[Bytes]:
    """Yield the buffers with another separator between each line's key and its value."""
    for text in buffers:
        if separator == cut.separator:
            yield text
            continue
        out = allocate(len(text) + count(text) * max(0, len(separator) - len(cut.separator)))
        given = text.ctypes.data, len(text), native.address_of_cut(cut)
        other = native.address_of_text(separator), len(separator)
        yield out[: native.library().gpmr_replace_separators(*given, *other, out.ctypes.data)]


def sort(text: Bytes, rules: KeyRules, allocate: Allocate) -> Bytes:
    """Return the lines in order, in memory from `allocate`."""
    rows, _ = _sorted_rows(text, rules, 1, allocate, allocate)
    return rows[_WORD : _WORD + len(text)]


def sorted_run(text: Bytes, rules: KeyRules, partitions: int, scratch: Allocate) -> Block:
    """Return a sorted run: a pair `((partition, size), lines)` for each partition with lines."""
    rows, sizes = _sorted_rows(text, rules, partitions, scratch, sources.allocate)
    used = np.flatnonzero(sizes)
    keys = np.stack([used, sizes[used]], axis=1).reshape(-1).view(np.uint64)
    offsets = np.append(0, np.cumsum(1 + -(-sizes[used] // _WORD)))
    return Block(
        Column((_RUN_KEY,), len(used), keys, stride=2),
        Column((types.BYTES,), len(used), rows.view(np.uint64), offsets=offsets),
    )


def _sorted_rows(
    text: Bytes, rules: KeyRules, partitions: int, scratch: Allocate, allocate: Allocate
) -> tuple[Bytes, np.ndarray]:
    """Return a row of sorted lines for each partition that has any, and all partitions' sizes."""
    lines, totals = count(text), np.zeros((partitions, 2), np.int64)
    refs = scratch(_SCRATCH_BYTES_PER_LINE * lines)
    out = allocate(len(text) + 2 * _WORD * min(partitions, lines))
    given = native.address_of_rules(rules), text.ctypes.data, len(text), lines, partitions
    size = native.library().gpmr_sort_lines(
        *given, refs.ctypes.data, totals.ctypes.data, out.ctypes.data
    )
    if size == native.NO_MEMORY:
        raise MemoryError
    return out[:size], totals[:, 1]
