"""Runs map tasks on this machine, with one thread for each lane of each device.

The user's Python runs on the calling thread alone. It holds the interpreter lock anyway, and there
Ctrl-C can interrupt it.
"""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

from gpmr.devices.base import Device, Lane, Outcome, Session
from gpmr.model.blocks import Failure
from gpmr.model.sources import Split
from gpmr.scheduler.tasks import TaskTable
from gpmr.tasks.mapping import Gatherer

_TICK = 0.1
_GRACE = 0.4


@dataclass
class _Request:
    """An outcome for the calling thread. Its lane waits, to bound memory and keep the chunk."""

    task: int
    outcome: Outcome
    answered: threading.Event


class LocalRun:
    def __init__(self, sessions: list[tuple[Device, Session]], splits: Iterator[Split]) -> None:
        self.tasks: TaskTable[Failure | BaseException] = TaskTable()
        self.used: set[str] = set()
        self._sessions = sessions
        self._splits = splits
        self._feed = threading.Lock()  # may be held while a pipe is read
        self._state = threading.Lock()
        self._inbox: queue.SimpleQueue[_Request | None] = queue.SimpleQueue()
        self._stopped = False
        self._threads: list[threading.Thread] = []

    def run(self, gatherer: Gatherer, progress: Callable[[int], object]) -> None:
        """Afterwards either `tasks.problem` is set, or every lane has closed."""
        try:
            for device, session in self._sessions:
                self._spawn(device, session, device.lanes - 1)
            while not self._settled():
                try:
                    request = self._inbox.get(timeout=_TICK)
                except queue.Empty:
                    request = None
                if request:
                    self._answer(gatherer, request)
                progress(self.tasks.done)
        except BaseException:
            self._stop()
            raise
        if self.tasks.problem is not None:
            self._stop()
        else:
            for thread in self._threads:
                thread.join()
            progress(self.tasks.done)

    def _settled(self) -> bool:
        with self._state:
            return self.tasks.settled

    def _answer(self, gatherer: Gatherer, request: _Request) -> None:
        if self.tasks.matters(request.task) and (failure := gatherer.accept(request.outcome)):
            with self._state:
                self.tasks.fail(request.task, failure)
        request.answered.set()

    def _stop(self) -> None:
        self._stopped = True
        for _, session in self._sessions:
            session.cancel()
        deadline = time.monotonic() + _GRACE
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _spawn(self, device: Device, session: Session, more: int) -> None:
        thread = threading.Thread(target=self._drive, args=(device, session, more), daemon=True)
        thread.start()
        self._threads.append(thread)

    def _drive(self, device: Device, session: Session, more: int) -> None:
        """A lane opens only once it has a task, and starts the next then: small jobs use few."""
        task = -1
        try:
            with ExitStack() as stack:
                lane: Lane | None = None
                while taken := self._take():
                    task, split = taken
                    if lane is None:
                        if more:
                            self._spawn(device, session, more - 1)
                        lane = stack.enter_context(session.lane())
                        self.used.add(device.name)
                    self._perform(lane, task, split)
        except BaseException as error:
            with self._state:
                self.tasks.fail(task, error)
        finally:
            self._inbox.put(None)

    def _take(self) -> tuple[int, Split] | None:
        with self._feed:
            if self._stopped or not self.tasks.wants_more:
                return None
            try:
                split = next(self._splits, None)
            except Exception as error:
                with self._state:
                    self.tasks.fail(self.tasks.start(), error)
                return None
            with self._state:
                if split is None:
                    self.tasks.exhaust()
                    return None
                return self.tasks.start(), split

    def _perform(self, lane: Lane, task: int, split: Split) -> None:
        began = time.perf_counter()
        if (outcome := lane(split)) is not None:
            request = _Request(task, outcome, threading.Event())
            self._inbox.put(request)
            while not request.answered.wait(_TICK) and not self._stopped:
                pass
        with self._state:
            self.tasks.finish(task, split.size, time.perf_counter() - began)
