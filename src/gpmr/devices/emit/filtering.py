"""The host's side of kernels/map/filter.h: a filter's pairs, for no more launches than a fold takes.

Writing pairs out in order takes an index of the lines, two passes and a dozen calls for each chunk.
Where few lines give any, one launch finds them and leaves them in order in host memory.

Few of NumPy's functions are used here, since each would give up the interpreter lock.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpmr.compiler.program import EmittingProgram
from gpmr.devices.base.launch import NOTE, Launch, LaunchQueue
from gpmr.devices.memory.host import HOST
from gpmr.model.data import blocks, rows
from gpmr.model.data.blocks import Block, Column
from gpmr.model.types import Type

_MOST_PAIRS = 1 << 14
_MOST_WORDS = 1 << 17
_COUNT = (1 << 21) - 1
_COLUMN = np.dtype([("ends", "i8", _MOST_PAIRS + 1), ("words", "u8", _MOST_WORDS)])
_FINDS = np.dtype(
    [
        ("keys", _COLUMN),
        ("values", _COLUMN),
        ("positions", "i4", _MOST_PAIRS),
        ("shapes", "u4", _MOST_PAIRS),
    ]
)
ROOM = _FINDS.itemsize
"""The most that a chunk's pairs can take."""


class Filtered(NamedTuple):
    """`positions` are those of the pairs' lines, and `notes` are in order too."""

    records: int
    block: Block
    positions: Any
    notes: Any


def suits(pairs: float, words: float) -> bool:
    """For a chunk that is expected to give so many."""
    return 2 * pairs <= _MOST_PAIRS and 2 * words <= _MOST_WORDS


def sift(
    queue: LaunchQueue, program: EmittingProgram, module: Any, launch: Launch
) -> Filtered | None:
    """None if there is more than fits."""
    space, (memory, unsorted) = queue.space, queue.twins(ROOM)
    while True:
        size = 0 if queue.pool is None else len(queue.pool)
        pooled = launch._replace(pool=queue.pool, pool_size=size)
        words = space.flatten((pooled, memory.ctypes.data, unsorted))
        queue.map(module, words, launch.extent, lines=True)
        status = queue.last_status()
        if not status.paused:
            break
        if status.pool_used <= size or not queue.grow_pool(status.pool_used):
            return None
    notes = np.empty(0, NOTE)
    if status.notes:
        notes = space.to_host(launch.notes[: NOTE.itemsize * status.notes]).view(NOTE)
        notes = notes[np.argsort(notes["position"])]
    return Filtered(
        status.records, *_pairs(program, memory.view(_FINDS), status.pairs & _COUNT), notes
    )


def _pairs(program: EmittingProgram, finds: Any, count: int) -> tuple[Block, Any]:
    positions = finds["positions"][0, :count]
    if not count:
        return blocks.NO_PAIRS, positions
    shapes, tags = tuple(program.shapes), finds["shapes"][0, :count]
    if len(shapes) > 1 and len(set(tags.data)) == 1:
        shapes = (shapes[tags[0]],)
    keys = _column(finds["keys"], count, shapes, _copy(tags) if len(shapes) > 1 else None)
    if program.constant is not None:
        return Block(keys, blocks.constant(program.constant, count)), positions
    return Block(keys, _column(finds["values"], count, (program.value_type,), None)), positions


def _column(found: Any, count: int, kinds: tuple[Type, ...], tags: Any) -> Column:
    ends = found["ends"][0, : count + 1]
    data = _copy(found["words"][0, : ends[-1]])
    if tags is None and not rows.has_heap(kinds[0]):
        return Column(kinds, count, data, len(data) // count)
    return Column(kinds, count, data, offsets=_copy(ends), tags=tags)


def _copy(array: Any) -> Any:
    """The lane's next chunk goes to the same memory."""
    out = HOST.empty(len(array), array.dtype)
    out.view(np.uint8).data[:] = array.view(np.uint8).data
    return out
