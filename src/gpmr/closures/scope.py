"""What all the functions of one run have in common, wherever they run."""

from __future__ import annotations

import os
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from gpmr.closures.process import ProcessState
from gpmr.closures.walk import Closure, Reader


class Copies(NamedTuple):
    """The modules that hold the job's functions and their helpers, which no worker imports."""

    modules: frozenset[str]
    globals: frozenset[tuple[str, str]]
    """Those that the functions read, each with its module."""


@dataclass(eq=False)
class Scope:
    """One call of `run()`. It travels with each snapshot, so a worker can take its own."""

    name: str
    reader: Reader
    classes: list[type]
    """The user's classes, whose objects may travel as records or values."""
    uses_hash: bool
    closure: Closure | None = None
    """In the caller's process only, as are the job's `functions`."""
    functions: list[Any] = field(default_factory=list)
    snapshots: dict[Any, Any] = field(default_factory=dict)
    """Those that have been taken, so that a worker restores each function once in a run."""

    @staticmethod
    def of(closure: Closure, functions: list[Any]) -> Scope:
        """Return the scope of a new run of these functions."""
        facts = closure.reader, closure.classes, closure.uses_hash
        return Scope(os.urandom(16).hex(), *facts, closure, functions)

    @cached_property
    def process(self) -> ProcessState:
        """This process's settings. Most runs need no worker process, and so never ask."""
        return ProcessState.capture()

    @cached_property
    def copies(self) -> Copies:
        assert self.closure is not None
        reader = self.reader
        helpers = (h.function for root in self.functions for h in self.closure.helpers(root))
        homes = {f: str(f.__globals__.get("__name__")) for f in helpers if reader.is_users(f)}
        homes = {f: name for f, name in homes.items() if name.split(".")[0] not in reader.packages}
        read = {(home, name) for f, home in homes.items() for name in reader.globals_of(f)}
        return Copies(frozenset(homes.values()), frozenset(read))

    def portable(self, classes: list[type]) -> Scope:
        """Return it as a worker gets it, with those of its classes that can be sent."""
        sent = Scope(self.name, self.reader, classes, self.uses_hash)
        sent.copies = self.copies
        return sent


current: ContextVar[Scope] = ContextVar("scope")
"""The scope of the run that this thread works for."""
