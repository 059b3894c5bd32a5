"""The events of a run, from which a report's page draws its timeline.

A pickled `Report` holds these classes, so their fields keep their names.
"""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import dataclass, field

DRIVER = "driver"
"""The name under which the driver's own work appears among that of the workers."""


@dataclass(slots=True)
class Bar:
    """A bar of the timeline: one attempt at a task, or an interval of the driver's own work."""

    worker: str
    stage: str
    began: float
    ended: float
    outcome: str = "done"
    """One of "done", "cancelled", "failed" and "lost"."""
    is_backup: bool = False
    why: str = ""
    """The reason for which the attempt failed or was lost."""
    parts: dict[str, float] = field(default_factory=dict)
    """The attempt's seconds by stage, if it spanned several."""
    size: int = 0
    """The size of the task's input, in that input's unit."""
    gave: int = 0
    """The size of the task's output in bytes."""


@dataclass
class Trace:
    """The events of one step or of several. Times are those of `time.perf_counter`."""

    began: float = field(default_factory=time.perf_counter)
    ended: float = 0.0
    title: str = ""
    """The names of a step's functions."""
    bars: list[Bar] = field(default_factory=list)
    spells: list[Bar] = field(default_factory=list)
    """The intervals of the driver's own work, between the tasks."""
    retries: Counter[str] = field(default_factory=Counter)
    """The number of retries for each reason."""
    backups: int = 0
    resumed: int = 0
    moved_bytes: int = 0
    """The bytes that went from one worker to another."""
    ranges: list[int] = field(default_factory=list)
    """The bytes in each range of keys, in the last shuffle between workers."""
    hand_backs: Counter[str] = field(default_factory=Counter)
    """The number of records that compiled code handed back to CPython, for each reason."""
    to_cores: Counter[str] = field(default_factory=Counter)
    """The number of records that a GPU passed to the cores, for each reason."""

    def add(self, later: Trace) -> None:
        """Extend the trace to the end of a later one."""
        self.ended = later.ended
        self.bars += later.bars
        self.spells += later.spells
        self.retries.update(later.retries)
        self.backups += later.backups
        self.resumed += later.resumed
        self.moved_bytes += later.moved_bytes
        self.ranges = later.ranges or self.ranges
        self.hand_backs.update(later.hand_backs)
        self.to_cores.update(later.to_cores)

    def cut(self) -> Trace:
        """Return the events so far, and carry on from now without them."""
        self.ended = time.perf_counter()
        past = Trace(self.ended)
        past.__dict__, self.__dict__ = self.__dict__, past.__dict__  # the driver holds this one
        return past


@dataclass(slots=True)
class Timed:
    """A `with` block whose time is recorded as the driver's own work on a stage."""

    trace: Trace
    stage: str
    _began: float = 0.0

    def __enter__(self) -> None:
        self._began = time.perf_counter()

    def __exit__(self, *details: object) -> None:
        self.trace.spells.append(Bar(DRIVER, self.stage, self._began, time.perf_counter()))
