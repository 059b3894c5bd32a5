"""The host's side of kernels/map/filter.h: a selective mapper's pairs, in one launch.

Writing pairs out in order takes an index of the lines, two passes and a dozen calls for each chunk.
Where few lines emit a pair, one launch finds those pairs and leaves them in order in host memory.

Few of NumPy's functions are used here, since each would release the interpreter lock.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpmr.compiler.program import EmittingProgram
from gpmr.devices.base.launch import FALLBACK_RECORD, Launch, LaunchQueue, Mode, Status, larger_pool
from gpmr.devices.memory.host import HOST
from gpmr.devices.memory.native import NativeSpace
from gpmr.model.data import blocks, rows
from gpmr.model.data.blocks import Block, Column
from gpmr.model.types import Type

_MAX_PAIRS = 1 << 14  # this and the layouts below are as in kernels/map/filter_output.h
_MAX_WORDS = 1 << 17
# The higher bits of `Status.pairs` count the words of keys and values.
_PAIR_COUNT_MASK = (1 << 21) - 1
# With more pairs it is faster to run each line once, and more parts would hold too much memory.
_MIN_LINES_PER_PAIR, _MAX_PARTS = 3, 16
_COLUMN = np.dtype([("ends", "i8", _MAX_PAIRS + 1), ("words", "u8", _MAX_WORDS)])
_OUTPUT = np.dtype(
    [
        ("keys", _COLUMN),
        ("values", _COLUMN),
        ("positions", "i4", _MAX_PAIRS),
        ("shapes", "u4", _MAX_PAIRS),
    ]
)
OUTPUT_BYTES = _OUTPUT.itemsize
"""The size of the buffer for one chunk's pairs."""


class Filtered(NamedTuple):
    """What some lines of a chunk emitted, in input order.

    `positions` has the line of each pair, and `fallbacks` the records that stopped.
    """

    records: int
    block: Block
    positions: Any
    fallbacks: Any


def fits(pairs: float, words: float) -> bool:
    """Return whether a chunk's expected pairs and words fill at most half of the buffer."""
    return 2 * pairs <= _MAX_PAIRS and 2 * words <= _MAX_WORDS


def run(
    queue: LaunchQueue, program: EmittingProgram, module: Any, launch: Launch, max_pool: int
) -> list[Filtered] | None:
    """Filter one chunk, or return None if its pairs, a line or its scratch space do not fit.

    A core may fill the buffer several times, as long as few of its lines emit a pair.
    """
    space, (memory, unsorted) = queue.space, queue.mirrored_buffers(OUTPUT_BYTES)
    parts: list[Filtered] = []
    while True:
        size, mode = queue.pool_size, Mode.RESUME if parts else Mode.START
        pooled = launch._replace(pool=queue.pool, pool_size=size, mode=mode)
        words = space.flatten((pooled, memory.ctypes.data, unsorted))
        queue.map(module, words, launch.extent, lines=True)
        status = queue.last_status()
        if not status.paused:
            return [*parts, _filtered(space, program, launch, memory, status)]
        if status.taken:
            is_dense = (status.pairs & _PAIR_COUNT_MASK) * _MIN_LINES_PER_PAIR > status.records
            if is_dense or len(parts) == _MAX_PARTS:
                return None
            parts.append(_filtered(space, program, launch, memory, status))
        elif status.pool_used <= size or size >= max_pool:
            return None
        else:
            queue.ensure_pool(min(max_pool, larger_pool(size, status)))


def _filtered(
    space: NativeSpace, program: EmittingProgram, launch: Launch, memory: Any, status: Status
) -> Filtered:
    """Return what a launch has left in the buffer and in its log."""
    fallbacks = np.empty(0, FALLBACK_RECORD)
    if status.fallbacks:
        fallbacks = space.to_host(
            launch.fallbacks[: FALLBACK_RECORD.itemsize * status.fallbacks]
        ).view(FALLBACK_RECORD)
        fallbacks = fallbacks[np.argsort(fallbacks["position"])]
    return Filtered(
        status.records,
        *_pairs(program, memory.view(_OUTPUT), status.pairs & _PAIR_COUNT_MASK),
        fallbacks,
    )


def _pairs(program: EmittingProgram, output: Any, count: int) -> tuple[Block, Any]:
    """Return the pairs in a filled buffer as a block, and the position of each one's line."""
    positions = _copy(output["positions"][0, :count])
    if not count:
        return blocks.NO_PAIRS, positions
    shapes, tags = tuple(program.shapes), output["shapes"][0, :count]
    if len(shapes) > 1 and len(set(tags.data)) == 1:
        shapes = (shapes[tags[0]],)
    keys = _column(output["keys"], count, shapes, _copy(tags) if len(shapes) > 1 else None)
    if program.constant is not None:
        return Block(keys, blocks.constant(program.constant, count)), positions
    return Block(keys, _column(output["values"], count, (program.value_type,), None)), positions


def _column(found: Any, count: int, row_types: tuple[Type, ...], tags: Any) -> Column:
    ends = found["ends"][0, : count + 1]
    data = _copy(found["words"][0, : ends[-1]])
    if tags is None and not rows.has_heap(row_types[0]):
        return Column(row_types, count, data, len(data) // count)
    return Column(row_types, count, data, offsets=_copy(ends), tags=tags)


def _copy(array: Any) -> Any:
    """Copy an array out of the buffer, which the lane's next chunk overwrites."""
    out = HOST.empty(len(array), array.dtype)
    out.view(np.uint8).data[:] = array.view(np.uint8).data
    return out
