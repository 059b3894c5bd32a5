"""The raw level: the user's functions on whole arrays, which are CuPy's on a GPU."""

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
from gpmr.devices.python.interpreter import trace_of
from gpmr.io.arrow import table_source
from gpmr.io.memory.arrays import is_on_gpu, wrapped
from gpmr.model import sources
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Block
from gpmr.model.errors import Error, UsageError
from gpmr.model.outcomes.partial import RecordFailed, RecordFailure, TaskMetrics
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
from gpmr.tasks.map import phase as map_phase
from gpmr.tasks.raw.columns import Columns


class Located(NamedTuple):
    """`start` is a byte of `file`, or without one the number of the first row or of the item."""

    file: str | None
    start: int
    data: Any


def call(function: Callable[..., Any], locate: Callable[[], Location], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except (Error, MemoryError):
        raise
    except Exception as error:
        raise RecordFailed(
            name_of(function),
            RecordFailure(error, trace_of(error), "the chunk that starts there", locate),
        ) from None


def block_of(space: MemorySpace, function: object, given: Any) -> Block:
    """From what a function has returned."""
    if given is None:
        given = None, None
    if not isinstance(given, tuple) or len(given) != 2:
        raise UsageError(f"{name_of(function)} must give (keys, values), two arrays, or None")
    keys, values = (None if array is None else wrapped(array) for array in given)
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


def map_chunks(context: TaskContext, map_input: MapInput, deliver: map_phase.Deliver) -> None:
    gpu_cache.release_others(context)
    mapper = _Mapper(context, map_input.mapper, map_input.source, deliver)
    map_phase.run_phase(context, map_input, context.device, mapper.lane)
    context.each(mapper.states, mapper.give)


class _Mapper:
    def __init__(
        self, context: TaskContext, plan: MapNode, source: Source, deliver: map_phase.Deliver
    ) -> None:
        device = context.device
        self.states: list[list[Any]] = []
        """A GPU has one, since its calls are in turn. The CPU has one for each lane."""
        self._context = context
        self._plan = plan
        self._layout = source.layout()
        self._names = names = table_source.columns_of(source)
        self._wanted = [names[at] for at in projection.used_by(plan, names)] if names else []
        self._device = device
        self._space = device.space
        self._deliver = deliver
        self._on_gpu = device.space.xp is not np
        self._turn: AbstractContextManager[Any] = (
            threading.Lock() if self._on_gpu else nullcontext()
        )
        self._shared = gpu_cache.copies_of(context)

    @contextmanager
    def lane(self) -> Iterator[map_phase.Lane]:
        device = self._device
        with device.queue() if isinstance(device, CompiledDevice) else nullcontext() as queue:
            with self._turn:
                if self._plan.state and not (self._on_gpu and self.states):
                    made = call(self._plan.state, partial(Location, index=0))
                    self.states.append(state := [self._on_device(made, shares=False)])
                else:
                    state = self.states[0] if self.states else []
            yield partial(self._map, queue, state)

    def give(self, state: list[Any]) -> None:
        with self._space.activate():
            self._hand_on(block_of(self._space, self._plan.state, state[0]))

    def _map(self, queue: LaunchQueue | None, state: list[Any], split: Split) -> None:
        # A function may keep a table's chunk, whose columns it gets only when it asks for them.
        allocate = queue.staging if queue and self._names is None else sources.allocate
        chunk = self._context.retry(partial(split.load, allocate))
        if self._names is None:
            self._apply(state, chunk, *self._arrays(chunk, queue, split.copies()))
            return
        batch = chunk.table()
        count = len(batch)
        for at in range(0, count, step := self._plan.rows or max(1, count)):
            columns = Columns(
                self._space, self._names, batch[at : at + step], min(step, count - at)
            )
            columns.prepare(self._wanted)
            self._apply(state, chunk, columns, min(step, count - at))

    def _apply(self, state: list[Any], chunk: Chunk, data: Any, count: int) -> None:
        plan = self._plan
        if not count:
            return
        self._context.count(TaskMetrics(records=count))
        with self._turn:
            data = Located(*chunk.origin(), data) if plan.located else data
            given = call(plan.function, chunk.locator(0), data, *state)
            if state and given is not None:
                state[0] = given
            block = block_of(self._space, plan.function, None if state else given)
            self._space.wait()
        self._hand_on(block)

    def _hand_on(self, block: Block) -> None:
        self._context.count(TaskMetrics(pairs=len(block)))
        self._deliver(block)

    def _arrays(
        self, chunk: Chunk, queue: LaunchQueue | None, copies: dict[str, Any] | None
    ) -> tuple[Any, int]:
        space, layout = self._space, self._layout
        if isinstance(layout, PackedRows):
            items = [item for _, item in chunk.records()]
            return items, len(items)
        if not layout.has_records:
            return self._on_device(call(chunk.packed, chunk.locator(0))[0], shares=True), 1
        data, count = chunk.packed()
        if isinstance(data, Block):
            return tuple(conversion.for_user(space, c) for c in (data.keys, data.values)), count
        data = queue.send(data, copies) if queue and count else space.to_device(data)
        if queue:
            queue.wait()
        return layout.as_arrays(data, count, space)

    def _on_device(self, given: Any, *, shares: bool) -> Any:
        if type(given) in (tuple, list):
            return type(given)(self._on_device(item, shares=shares) for item in given)
        if type(given) is dict:
            return {name: self._on_device(item, shares=shares) for name, item in given.items()}
        if not (isinstance(given, np.ndarray) or is_on_gpu(given)):
            return given
        if not (self._on_gpu and shares and isinstance(given, np.ndarray)) or given.flags.writeable:
            return self._space.to_device(wrapped(given))
        return self._shared.get(given)
