"""The host's side of kernels/sift.h: a filter's pairs, for no more launches than a fold takes.

Writing pairs out in order takes an index of the lines, two passes and a dozen calls for each chunk.
Where few lines give any, one launch writes them straight to host memory, to be put in order here.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpmr.compiler.program import EmittingProgram
from gpmr.devices.launch import NOTE, Launch, Queue
from gpmr.devices.space import HOST
from gpmr.model import blocks, rows
from gpmr.model.blocks import Block, Column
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


class Sifted(NamedTuple):
    """`positions` are those of the pairs' lines, and `notes` are in order too."""

    records: int
    block: Block
    positions: Any
    notes: Any


def source_of(program: EmittingProgram) -> str:
    return program.source.removesuffix('#include "emit.h"') + '#include "PLATFORM/sift.h"'


def suits(pairs: float, words: float) -> bool:
    """For a chunk that is expected to give so many."""
    return 2 * pairs <= _MOST_PAIRS and 2 * words <= _MOST_WORDS


def sift(queue: Queue, program: EmittingProgram, module: Any, launch: Launch) -> Sifted | None:
    """None if there is more than fits."""
    space, memory = queue.space, queue.shared(ROOM)
    while True:
        size = 0 if queue.pool is None else len(queue.pool)
        words = space.flatten(
            (launch._replace(pool=queue.pool, pool_size=size), memory.ctypes.data)
        )
        queue.map(module, words, launch.extent, lines=True)
        status = queue.last_status()
        if not status.paused:
            break
        if status.pool_used <= size or not queue.grow_pool(status.pool_used):
            return None
    notes = np.empty(0, NOTE)
    if status.notes:
        notes = space.fetch(launch.notes[: NOTE.itemsize * status.notes]).view(NOTE)
        notes = notes[np.argsort(notes["position"])]
    return Sifted(
        status.records, *_pairs(program, memory.view(_FINDS), status.pairs & _COUNT), notes
    )


def _pairs(program: EmittingProgram, finds: Any, count: int) -> tuple[Block, Any]:
    positions = finds["positions"][0, :count]
    if not count:
        return Block(blocks.nothing(0), blocks.nothing(0)), positions
    order = positions.argsort(kind="stable") if (positions[1:] < positions[:-1]).any() else None
    shapes, tags = tuple(program.shapes), finds["shapes"][0, :count]
    if len(shapes) > 1 and (tags == tags[0]).all():
        shapes = (shapes[tags[0]],)
    keys = _column(finds["keys"], count, shapes, tags.copy() if len(shapes) > 1 else None, order)
    if program.constant is None:
        values = _column(finds["values"], count, (program.value_type,), None, order)
    else:
        values = blocks.constant(program.constant, count)
    return Block(keys, values), positions if order is None else positions[order]


def _column(found: Any, count: int, kinds: tuple[Type, ...], tags: Any, order: Any) -> Column:
    """A copy, since the lane's next chunk goes to the same memory."""
    ends = found["ends"][0, : count + 1]
    data = HOST.empty(size := int(ends[-1]), np.uint64)
    data[:] = found["words"][0, :size]
    if tags is None and not rows.has_heap(kinds[0]):
        column = Column(kinds, count, data, size // count)
    else:
        column = Column(kinds, count, data, offsets=ends.copy(), tags=tags)
    return column if order is None else HOST.take(column, order)
