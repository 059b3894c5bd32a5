"""`map_chunks`: the user's function on each chunk as whole arrays, which are CuPy's on a GPU."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpmr.compiler.analysis import projection
from gpmr.devices.base.launch import CompiledDevice, LaunchQueue
from gpmr.devices.memory import conversion
from gpmr.devices.memory.host import MemorySpace
from gpmr.devices.python.interpreter import user_traceback
from gpmr.io.arrow import table_source
from gpmr.io.memory.arrays import as_array, is_on_gpu
from gpmr.model import sources
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Block
from gpmr.model.delimited import DelimitedRows
from gpmr.model.errors import Error, UsageError
from gpmr.model.outcomes.failures import RecordFailed, RecordFailure
from gpmr.model.outcomes.metrics import TaskMetrics
from gpmr.model.plan import MapInput, MapNode, name_of
from gpmr.model.sources import (
    Chunk,
    Location,
    PackedRows,
    Source,
    Split,
)
from gpmr.tasks.base.context import TaskContext
from gpmr.tasks.map import gpu_cache
from gpmr.tasks.map.phase import Deliver, Lane, run_phase
from gpmr.tasks.raw.columns import Columns


class Located(NamedTuple):
    """A chunk with its origin, for `map_chunks(located=True)`.

    `start` is a byte of `file`, or without a file the number of the first row or of the item.
    """

    file: str | None
    start: int
    data: Any


def call_raw(function: Callable[..., Any], locate: Callable[[], Location], *arguments: Any) -> Any:
    """Call a user's function on arrays, and blame an error on the chunk that `locate` finds."""
    try:
        return function(*arguments)
    except (Error, MemoryError):
        raise
    except Exception as error:
        raise RecordFailed(
            name_of(function),
            RecordFailure(error, user_traceback(error), "the chunk that starts there", locate),
        ) from None


def block_of(space: MemorySpace, function: object, returned: Any) -> Block:
    """Check the `(keys, values)` that a user's function returned, and make a block of them."""
    if returned is None:
        returned = None, None
    if not isinstance(returned, tuple) or len(returned) != 2:
        raise UsageError(f"{name_of(function)} must give (keys, values), two arrays, or None")
    keys, values = (None if array is None else as_array(array) for array in returned)
    lengths = {array.shape[:1] for array in (keys, values) if array is not None}
    if len(lengths) > 1 or () in lengths:
        shapes = " and ".join(str(array.shape) for array in (keys, values) if array is not None)
        raise UsageError(
            f"{name_of(function)} must give a row of keys and of values for each pair, not {shapes}"
        )
    if not (count := lengths.pop()[0] if lengths else 0):
        return Block(blocks.nothing(0), blocks.nothing(0))
    block = Block(
        conversion.from_user(space, keys, count, is_key=True),
        conversion.from_user(space, values, count, is_key=False),
    )
    space.wait()  # the function's kernels have read their chunk, and its memory may be reused
    return block


def map_chunks(context: TaskContext, map_input: MapInput, deliver: Deliver) -> None:
    """Map every chunk of an input, and deliver the pairs, or at the end those of the states."""
    gpu_cache.release_others(context)
    mapper = _RawMapper(context, map_input.mapper, map_input.source, deliver)
    run_phase(context, map_input, context.device, mapper.lane)
    context.for_each(mapper.states, mapper.emit_state)


class _RawMapper:
    """The state that lanes share while they run one input's `ChunkMapper`."""

    def __init__(
        self, context: TaskContext, node: MapNode, source: Source, deliver: Deliver
    ) -> None:
        device = context.device
        self.states: list[list[Any]] = []
        """The user's states, each in a list so that it can be replaced.

        A GPU has one, since its calls take turns. The CPU has one for each lane.
        """
        self._context = context
        self._node = node
        self._layout = source.layout()
        self._names = names = table_source.columns_of(source)
        self._used_names = (
            [names[at] for at in projection.columns_used_by(node, names)] if names else []
        )
        self._device = device
        self._space = device.space
        self._deliver = deliver
        self._on_gpu = device.space.xp is not np
        self._gpu_lock: AbstractContextManager[Any] = (
            threading.Lock() if self._on_gpu else nullcontext()
        )
        self._gpu_cache = gpu_cache.cache_of(context)

    @contextmanager
    def lane(self) -> Iterator[Lane]:
        """Open a lane, with its state if the mapper keeps one."""
        device = self._device
        with device.queue() if isinstance(device, CompiledDevice) else nullcontext() as queue:
            with self._gpu_lock:
                if self._node.state and not (self._on_gpu and self.states):
                    initial = call_raw(self._node.state, partial(Location, index=0))
                    self.states.append(state := [self._on_device(initial, shares=False)])
                else:
                    state = self.states[0] if self.states else []
            yield partial(self._map, queue, state)

    def emit_state(self, state: list[Any]) -> None:
        """Deliver the pairs of a final state."""
        with self._space.activate():
            self._emit(block_of(self._space, self._node.state, state[0]))

    def _map(self, queue: LaunchQueue | None, state: list[Any], split: Split) -> None:
        # A function may keep a table's chunk, whose columns it gets only when it asks for them.
        allocate = queue.staging if queue and self._names is None else sources.allocate
        chunk = self._context.retry(partial(split.load, allocate))
        if self._names is None:
            self._apply(state, chunk, *self._arrays(chunk, queue, split.copies()))
            return
        batch = chunk.table()
        count = len(batch)
        for at in range(0, count, rows := self._node.rows or max(1, count)):
            columns = Columns(
                self._space, self._names, batch[at : at + rows], min(rows, count - at)
            )
            columns.prepare(self._used_names)
            offset = 0 if isinstance(self._layout, DelimitedRows) else at  # CSV's start is a byte
            self._apply(state, chunk, columns, min(rows, count - at), offset)

    def _apply(
        self, state: list[Any], chunk: Chunk, data: Any, count: int, offset: int = 0
    ) -> None:
        node = self._node
        if not count:
            return
        self._context.add_metrics(TaskMetrics(records=count))
        with self._gpu_lock:
            if node.located:
                file, start = chunk.origin()
                data = Located(file, start + offset, data)
            returned = call_raw(node.function, chunk.locator(0), data, *state)
            if state and returned is not None:
                state[0] = returned
            block = block_of(self._space, node.function, None if state else returned)
            self._space.wait()
        self._emit(block)

    def _emit(self, block: Block) -> None:
        self._context.add_metrics(TaskMetrics(pairs=len(block)))
        self._deliver(block)

    def _arrays(
        self, chunk: Chunk, queue: LaunchQueue | None, copies: dict[str, Any] | None
    ) -> tuple[Any, int]:
        """Return a chunk that is not a table's as the function takes it, and its record count."""
        space, layout = self._space, self._layout
        if isinstance(layout, PackedRows):
            items = [item for _, item in chunk.records()]
            return items, len(items)
        if not layout.has_records:
            return self._on_device(call_raw(chunk.packed, chunk.locator(0))[0], shares=True), 1
        data, count = chunk.packed()
        if isinstance(data, Block):
            return tuple(conversion.for_user(space, c) for c in (data.keys, data.values)), count
        data = queue.send(data, copies) if queue and count else space.to_device(data)
        if queue:
            queue.wait()
        return layout.as_arrays(data, count, space)

    def _on_device(self, obj: Any, *, shares: bool) -> Any:
        """Return an object with the arrays in it moved to the device.

        With `shares`, read-only host arrays come from the GPU's cache.
        """
        if type(obj) in (tuple, list):
            return type(obj)(self._on_device(item, shares=shares) for item in obj)
        if type(obj) is dict:
            return {name: self._on_device(item, shares=shares) for name, item in obj.items()}
        if not (isinstance(obj, np.ndarray) or is_on_gpu(obj)):
            return obj
        if not (self._on_gpu and shares and isinstance(obj, np.ndarray)) or obj.flags.writeable:
            return self._space.to_device(as_array(obj))
        return self._gpu_cache.get(obj)
