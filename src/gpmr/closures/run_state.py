"""What all the functions of one run have in common, wherever they run."""

from __future__ import annotations

import os
from contextvars import ContextVar
from functools import cached_property
from typing import Any, NamedTuple

from gpmr.closures.process import ProcessState
from gpmr.closures.walk import Closure


class Copies(NamedTuple):
    """The modules that hold the job's functions and their helpers, which no worker imports."""

    modules: frozenset[str]
    globals: frozenset[tuple[str, str]]
    """Those that the functions read, each with its module."""


class RunState:
    """One call of `run()`. It travels with each snapshot, so a worker can take its own.

    Most runs need no worker process, so all of it is worked out when it is first asked for.
    """

    def __init__(self, closure: Closure, functions: list[Any]) -> None:
        self.closure = closure
        """In a worker this is empty, as are the `functions`."""
        self.reader = closure.reader
        self.classes = closure.classes
        """The user's, whose objects may travel as records or values."""
        self.snapshots: dict[Any, Any] = {}
        """Those that have been taken, so that a worker restores each function once in a run."""
        self._functions = functions

    @cached_property
    def name(self) -> str:
        """What tells this run from every other. Lanes may ask at once, and get the same."""
        name: str = vars(self).setdefault("name", os.urandom(16).hex())
        return name

    @cached_property
    def uses_hash(self) -> bool:
        return self.closure.uses_hash

    @cached_property
    def process(self) -> ProcessState:
        return ProcessState.capture()

    @cached_property
    def copies(self) -> Copies:
        reader = self.reader
        helpers = (h.function for root in self._functions for h in self.closure.helpers(root))
        homes = {f: str(f.__globals__.get("__name__")) for f in helpers if reader.is_user_code(f)}
        homes = {f: name for f, name in homes.items() if name.split(".")[0] not in reader.packages}
        read = {(home, name) for f, home in homes.items() for name in reader.globals_of(f)}
        return Copies(frozenset(homes.values()), frozenset(read))

    def portable(self, classes: list[type]) -> RunState:
        """Return it as a worker gets it, with those of its classes that can be sent."""
        sent = RunState(Closure([]), [])
        sent.name, sent.reader, sent.classes = self.name, self.reader, classes
        sent.uses_hash, sent.copies = self.uses_hash, self.copies
        return sent


current: ContextVar[RunState] = ContextVar("run_state")
"""The run_state of the run that this thread works for."""
