"""Slow work on several threads, for a reader who wants its results in order."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

T = TypeVar("T")
U = TypeVar("U")

_ENTRY = 1024  # what even an empty item costs


def mapped(function: Callable[[T], U], items: Iterable[T], *, threads: int = 4) -> Iterator[U]:
    """As `map`. Each thread takes only one item ahead."""
    with ThreadPoolExecutor(threads, "gpmr-ahead") as pool:
        pending = deque[Future[U]]()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def chained(
    iterators: list[Iterator[T]], size_of: Callable[[T], int], *, threads: int, room: int
) -> Iterator[T]:
    """As `itertools.chain`. Items that wait take about `room` bytes, and errors wait as they do."""
    if min(threads, len(iterators)) < 2:
        for iterator in iterators:
            yield from iterator
        return
    shelves = _Shelves(iterators, size_of, room)
    try:
        for _ in range(min(threads, len(iterators))):
            threading.Thread(target=shelves.fill, name="gpmr-ahead", daemon=True).start()
        yield from shelves.take()
    finally:
        shelves.close()


class _Shelves(Generic[T]):
    """One for each iterator. Its last entry is an exception: StopIteration, if all went well."""

    def __init__(
        self, iterators: list[Iterator[T]], size_of: Callable[[T], int], room: int
    ) -> None:
        self._waiting = deque(
            (iterator, deque[tuple[T | Exception, int]]()) for iterator in iterators
        )
        self._shelves = deque(output_store for _, output_store in self._waiting)
        self._size_of = size_of
        self._room = room
        self._changed = threading.Condition()

    def fill(self) -> None:
        while True:
            with self._changed:
                if not self._waiting:
                    return
                iterator, output_store = self._waiting.popleft()
            while self._may_add(output_store) and self._add(iterator, output_store):
                pass

    def take(self) -> Iterator[T]:
        while self._shelves:
            with self._changed:
                self._changed.wait_for(lambda: self._shelves[0])
                item, size = self._shelves[0].popleft()
                self._room += size
                if isinstance(item, StopIteration):
                    self._shelves.popleft()
                self._changed.notify_all()
            if not isinstance(item, Exception):
                yield item
            elif not isinstance(item, StopIteration):
                raise item

    def close(self) -> None:
        with self._changed:
            self._waiting.clear()
            self._shelves.clear()
            self._changed.notify_all()

    def _may_add(self, output_store: deque[tuple[T | Exception, int]]) -> bool:
        """The shelf that the reader is at never waits for room that only later ones could free."""

        def is_ready() -> bool:
            shelves = self._shelves
            return (
                not shelves
                or self._room > 0
                or (shelves[0] is output_store and len(output_store) < 2)
            )

        with self._changed:
            self._changed.wait_for(is_ready)
            return bool(self._shelves)

    def _add(self, iterator: Iterator[T], output_store: deque[tuple[T | Exception, int]]) -> bool:
        item: T | Exception
        try:
            size = _ENTRY + self._size_of(item := next(iterator))
        except Exception as error:
            item, size = error, _ENTRY
        with self._changed:
            output_store.append((item, size))
            self._room -= size
            self._changed.notify_all()
        return not isinstance(item, Exception)
