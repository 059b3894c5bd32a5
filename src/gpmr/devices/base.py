"""The interface of a device.

A device opens a session for each job. A session has several lanes, each driven by one thread that
maps one split at a time; reading, copying and computing overlap because the lanes do.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from gpmr.compiler.program import Program
from gpmr.model.blocks import Failure, Partial
from gpmr.model.plan import Step
from gpmr.model.sources import Chunk, Split


class Cancelled(Exception):
    """The job was stopped while a lane was at work."""


@dataclass
class HandBack:
    """Records that CPython must run, by position, with the pairs and counts already given.

    `chunk` is valid until the lane maps another split.
    """

    chunk: Chunk
    given: dict[int, int]
    reasons: Counter[str]


Outcome = HandBack | Partial | Failure | None
"""What a lane leaves for its worker to do. None: all is in the session's table."""

Lane = Callable[[Split], Outcome]


class Session(ABC):
    @abstractmethod
    def lane(self) -> AbstractContextManager[Lane]: ...

    @abstractmethod
    def cancel(self) -> None:
        """Makes every lane return or raise soon. Any thread may call it."""

    @abstractmethod
    def collect(self) -> Partial:
        """What the session holds, once all its lanes have closed."""


class Device(ABC):
    name: str
    lanes: int
    chunk_size: int
    """The size of chunk that suits it, in bytes."""

    @abstractmethod
    def open(self, step: Step, program: Program | None) -> Session:
        """Only the Python device can do without the program."""

    @abstractmethod
    def close(self) -> None:
        """Releases buffers and processes."""


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
