"""Prefetching: slow work done ahead on several threads, for a reader who wants results in order."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

T = TypeVar("T")
U = TypeVar("U")

# What a queued item is charged besides its own size, so that empty items use up the budget too.
_ITEM_OVERHEAD_BYTES = 1024


def gathered(items: Iterable[T], size_of: Callable[[T], int], least: int) -> Iterator[list[T]]:
    """Yield the items in lists whose sizes add up to at least `least`, but for the last."""
    held, size = list[T](), 0
    for item in items:
        held.append(item)
        if (size := size + size_of(item)) >= least:
            yield held
            held, size = [], 0
    if held:
        yield held


def map_ahead(
    function: Callable[[T], U],
    items: Iterable[T],
    *,
    threads: int = 4,
    queued: int = 0,
    waits: bool = True,
) -> Generator[U, None, None]:
    """Yield `function(item)` for each item in order, with about `threads` calls running ahead.

    So many more are `queued`, which keeps threads busy while the oldest result is awaited and used.
    If it `waits`, it ends only once those calls have. That can deadlock the garbage collector, so
    an iterator that may be left to it must not wait.
    """
    pool = ThreadPoolExecutor(threads, "gpmr-ahead")
    try:
        pending = deque[Future[U]]()
        for item in items:
            pending.append(pool.submit(function, item))
            while len(pending) > threads + queued or (pending and pending[0].done()):
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(waits, cancel_futures=not waits)


def chain_ahead(
    iterators: list[Iterator[T]], size_of: Callable[[T], int], *, threads: int, budget: int
) -> Iterator[T]:
    """Yield the iterators' items in order, as `itertools.chain` does, while threads read ahead.

    Items that wait for their turn take about `budget` bytes, as `size_of` measures them. An
    iterator's error is raised when the reader reaches it.
    """
    if min(threads, len(iterators)) < 2:
        for iterator in iterators:
            yield from iterator
        return
    queues = _PrefetchQueues(iterators, size_of, budget)
    try:
        for _ in range(min(threads, len(iterators))):
            threading.Thread(target=queues.fill, name="gpmr-ahead", daemon=True).start()
        yield from queues.take()
    finally:
        queues.close()


class _PrefetchQueues(Generic[T]):
    """A queue of prefetched items for each iterator, all within one budget of bytes.

    A queue's last entry is an exception: StopIteration, if all went well.
    """

    def __init__(
        self, iterators: list[Iterator[T]], size_of: Callable[[T], int], budget: int
    ) -> None:
        self._unstarted = deque(
            (iterator, deque[tuple[T | Exception, int]]()) for iterator in iterators
        )
        self._queues = deque(queue for _, queue in self._unstarted)
        self._size_of = size_of
        self._free_bytes = budget
        self._changed = threading.Condition()

    def fill(self) -> None:
        """Take the next unread iterator and read it into its queue, until none is left."""
        while True:
            with self._changed:
                if not self._unstarted:
                    return
                iterator, queue = self._unstarted.popleft()
            while self._wait_for_space(queue) and self._add(iterator, queue):
                pass

    def take(self) -> Iterator[T]:
        """Yield the queued items in order, waiting for each to arrive."""
        while self._queues:
            with self._changed:
                self._changed.wait_for(lambda: self._queues[0])
                item, size = self._queues[0].popleft()
                self._free_bytes += size
                if isinstance(item, StopIteration):
                    self._queues.popleft()
                self._changed.notify_all()
            if not isinstance(item, Exception):
                yield item
            elif not isinstance(item, StopIteration):
                raise item

    def close(self) -> None:
        """Drop all queues, which makes the filling threads stop."""
        with self._changed:
            self._unstarted.clear()
            self._queues.clear()
            self._changed.notify_all()

    def _wait_for_space(self, queue: deque[tuple[T | Exception, int]]) -> bool:
        """Wait until the queue may take another item. Return False if the queues have been closed.

        The queue that the reader is at may exceed the budget, since later queues may hold all of
        it.
        """

        def is_ready() -> bool:
            queues = self._queues
            return not queues or self._free_bytes > 0 or (queues[0] is queue and len(queue) < 2)

        with self._changed:
            self._changed.wait_for(is_ready)
            return bool(self._queues)

    def _add(self, iterator: Iterator[T], queue: deque[tuple[T | Exception, int]]) -> bool:
        """Append the iterator's next item or its exception. Return whether more may follow."""
        item: T | Exception
        try:
            size = _ITEM_OVERHEAD_BYTES + self._size_of(item := next(iterator))
        except Exception as error:
            item, size = error, _ITEM_OVERHEAD_BYTES
        with self._changed:
            queue.append((item, size))
            self._free_bytes -= size
            self._changed.notify_all()
        return not isinstance(item, Exception)
