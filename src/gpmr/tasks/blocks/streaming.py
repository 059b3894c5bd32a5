"""Passes a map's blocks to a writer while the map runs, in input order and in bounded memory."""

from __future__ import annotations

import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial

from gpmr.devices.base.device import MIN_SIZE_BYTES, Cancelled
from gpmr.model.data.blocks import Block
from gpmr.model.plan import BlockWriter, WriterBudget
from gpmr.model.task_numbers import series_of
from gpmr.tasks.base.context import WRITTEN, TaskContext

_MAX_QUEUED_BYTES = _MAX_HELD_BYTES = 1 << 30
_POLL_SECONDS = 0.1


class BlockStream:
    """A queue between the lanes, which add blocks in any order, and a writer on its own thread.

    A lane whose block is early goes on, unless the queue is full. Only the blocks of one series
    of tasks are put in order, so several compressed files can be mapped and written at once.
    """

    def __init__(self, context: TaskContext) -> None:
        self._context = context
        self._limit = min(_MAX_QUEUED_BYTES, context.resources.memory // 8)
        if context.budget.bulk:  # the blocks lie on a GPU
            self._limit = min(self._limit, context.budget.run)
        self._early = defaultdict[int, list[Block]](list)
        self._ready = deque[tuple[int, Block]]()
        self.rows = 0
        """The number of pairs that have been added."""
        self._size = self._written = 0
        self._has_ended = self._is_abandoned = False
        self._changed = threading.Condition()

    @contextmanager
    def feeding(self, writer: BlockWriter) -> Iterator[None]:
        """Run the writer during the block. If the block fails, stop it and wait until it has."""
        write = partial(writer, self._context.space, self._blocks(), self._budget(), self._advance)
        with ThreadPoolExecutor(1, "gpmr-write") as thread:
            self._outcome = thread.submit(copy_context().run, write)
            self._outcome.add_done_callback(lambda _: self._notify())
            try:
                yield
            finally:
                self._is_abandoned = True
                self._notify()

    def add(self, block: Block, *, is_stored: bool = False) -> None:
        """Add a block of the current task. If it `is_stored` already, it takes no more memory."""
        if not len(block):
            return
        executor = self._context.executor
        with self._changed:
            self._early[executor.current_task()].append(block)
            self._size += block.nbytes
            self.rows += len(block)
            self._release(executor.first_tasks())
        if self._size > self._limit and not is_stored:
            executor.wait_for_earlier(in_series=True)
            with self._changed:
                self._release(executor.first_tasks())
                self._changed.wait_for(self._has_room)
        if self._outcome.done():
            self._outcome.result()

    def finish(self) -> str:
        """Wait until all blocks are written, with progress, and return the writer's account."""
        context = self._context
        with self._changed:
            self._release({})
            self._has_ended = True
        with context.stage("write"), context.options.watch(self.rows, WRITTEN) as show:
            while wait([self._outcome], _POLL_SECONDS).not_done:
                if context.is_cancelled:
                    raise Cancelled
                show(self._written)
            written = self._outcome.result()
            show(self._written)
        return written

    def _budget(self) -> WriterBudget:
        resources, budget = self._context.resources, self._context.budget
        memory, threads, at_once = resources.memory, budget.lanes, resources.memory // 32
        if budget.bulk:  # a GPU's lanes go by its own memory, and not by the host's cores
            threads = resources.python.memory_budget(memory, None).lanes
            at_once = min(at_once, budget.run)
        piece = max(MIN_SIZE_BYTES, at_once // threads)
        return WriterBudget(threads, piece, min(_MAX_HELD_BYTES, memory // 8))

    def _release(self, firsts: dict[int, int]) -> None:
        """Pass on the blocks that no running task comes before. The caller holds the lock."""
        for task in sorted(self._early):
            if task <= firsts.get(series := series_of(task), task):
                self._ready.extend((series, block) for block in self._early.pop(task))
        self._changed.notify_all()

    def _notify(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _has_room(self) -> bool:
        return self._size <= self._limit or not self._ready or self._outcome.done()

    def _blocks(self) -> Iterator[tuple[int, Block]]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._ready or self._has_ended or self._is_abandoned)
                self._advance(0)
                if not self._ready:
                    return
                self._size -= self._ready[0][1].nbytes
                taken = [self._ready.popleft()]
                self._changed.notify_all()
            yield taken.pop()

    def _advance(self, rows: int) -> None:
        if self._is_abandoned:
            raise Cancelled
        self._written += rows
