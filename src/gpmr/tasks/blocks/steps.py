"""Runs the `BlockStep`s that follow a mapper."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from operator import itemgetter

from gpmr.devices.memory import sorting
from gpmr.model.block_steps import Apply, DropKeys, Probe, Side
from gpmr.model.data import blocks
from gpmr.model.data.blocks import Block
from gpmr.model.plan import BlockStep
from gpmr.tasks.base.context import TaskContext
from gpmr.tasks.blocks import joins
from gpmr.tasks.blocks.applying import Applier
from gpmr.tasks.blocks.broadcast import BroadcastJoin

_Change = Callable[[Block], Iterable[Block]]


class BlockPipeline:
    """Passes a map's blocks through some steps, and delivers what comes out in input order.

    A step takes dozens of launches however small its block is. So on a GPU the blocks gather into
    large batches first, and `flush` must follow the map.
    """

    def __init__(
        self, context: TaskContext, steps: tuple[BlockStep, ...], deliver: Callable[[Block], object]
    ) -> None:
        self._context = context
        self._changes = [_change_for(context, step) for step in steps]
        self._deliver = deliver
        has_launches = any(not isinstance(step, Side | DropKeys | Apply) for step in steps)
        self._batch_bytes = context.budget.run // 2 if has_launches and context.budget.bulk else 0
        self.in_any_order = not self._batch_bytes
        """Whether `add` takes a block without waiting for earlier tasks."""
        self._waiting: list[tuple[int, Block]] = []
        self._lock = threading.Lock()

    def add(self, block: Block) -> None:
        """Take a block from the current task."""
        if not self._batch_bytes:
            self._pass_on([block], self._changes)
            return
        executor = self._context.executor
        with self._lock:
            self._waiting.append((executor.current_task(), block))
            is_full = sum(block.nbytes for _, block in self._waiting) >= self._batch_bytes
        if is_full:
            executor.wait_for_earlier()
            self._release(self._batch_bytes // 2)

    def flush(self) -> None:
        """Pass on the last batch. It must be called between phases."""
        with self._context.stage("map"):
            self._context.for_each([0] * bool(self._waiting), self._release)

    def _release(self, least_bytes: int) -> None:
        """Pass on the blocks of all tasks up to the current one, if they are that large."""
        task = self._context.executor.current_task()
        with self._lock:
            ready = sorted((one for one in self._waiting if one[0] <= task), key=itemgetter(0))
            if sum(block.nbytes for _, block in ready) < least_bytes:
                return
            self._waiting = [one for one in self._waiting if one[0] > task]
        self._pass_on([block for _, block in ready], self._changes)

    def _pass_on(self, parts: list[Block], changes: list[_Change]) -> None:
        if not changes:
            self._deliver(*parts)
            return
        with (space := self._context.space).activate():
            block = space.joined(parts) if parts[1:] else parts[0]
            for changed in changes[0](block) if len(block) else ():
                self._pass_on([changed], changes[1:])


def _change_for(context: TaskContext, step: BlockStep) -> _Change:
    if isinstance(step, Probe):
        return BroadcastJoin(context, step)
    if isinstance(step, Apply):
        return Applier(context, step)
    if isinstance(step, Side):
        return lambda block: [joins.marked(block, is_left=step.is_left)]
    if isinstance(step, DropKeys):
        return lambda block: [Block(blocks.nothing(len(block)), replace(block.values, dtype=None))]
    return lambda block: [Block(sorting.opposite(context.space, block.keys), block.values)]
