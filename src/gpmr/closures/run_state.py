"""The state that all the functions of one run share, in whichever process they run."""

from __future__ import annotations

import os
from contextvars import ContextVar
from functools import cached_property
from typing import Any, NamedTuple

from gpmr.closures.process import ProcessState
from gpmr.closures.walk import Closure, ReferenceReader, closure_of


class CopiedModules(NamedTuple):
    """The modules that define the job's functions and helpers. Workers copy, not import, them."""

    modules: frozenset[str]
    globals: frozenset[tuple[str, str]]
    """The (module, name) of each global that those functions read."""


class RunState:
    """The closure and process settings of one call of `Pairs.run`.

    It travels inside each snapshot, so that a worker can take snapshots for its own child
    processes. Most runs need no worker process, so the properties are computed at first use.
    """

    def __init__(self, functions: list[Any], data: list[Any]) -> None:
        """Take the job's functions, and any other objects of the user's that it uses."""
        self.snapshots: dict[Any, Any] = {}
        """The snapshots taken so far, so that a worker restores each function once per run."""
        self._functions = functions
        self._data = data

    @cached_property
    def closure(self) -> Closure:
        """Everything that the job's functions read. In a worker it is empty."""
        return closure_of(self._functions, self._data)

    @cached_property
    def reader(self) -> ReferenceReader:
        """The rules by which the closure was walked."""
        return self.closure.reader

    @cached_property
    def classes(self) -> list[type]:
        """The user's classes, whose instances may travel as records or values."""
        return self.closure.classes

    @cached_property
    def name(self) -> str:
        """A unique id of the run. Lanes that ask at the same time all get the same one."""
        name: str = vars(self).setdefault("name", os.urandom(16).hex())
        return name

    @cached_property
    def uses_hash(self) -> bool:
        """Whether the job calls `hash`, and so depends on the process's hash seed."""
        return self.closure.uses_hash

    @cached_property
    def process(self) -> ProcessState:
        """The settings of this process, captured at first use."""
        return ProcessState.capture()

    @cached_property
    def copied_modules(self) -> CopiedModules:
        """The modules that a worker rebuilds from the snapshot without running their code."""
        reader = self.reader
        helpers = (h.function for root in self._functions for h in self.closure.helpers(root))
        modules = {f: str(f.__globals__.get("__name__")) for f in helpers if reader.is_user_code(f)}
        modules = {
            f: name for f, name in modules.items() if name.split(".")[0] not in reader.packages
        }
        read = {(module, name) for f, module in modules.items() for name in reader.globals_of(f)}
        return CopiedModules(frozenset(modules.values()), frozenset(read))

    def portable(self, classes: list[type]) -> RunState:
        """Return the copy that a worker receives, which has only the given classes."""
        sent = RunState([], [])
        sent.name, sent.reader, sent.classes = self.name, self.reader, classes
        sent.uses_hash, sent.copied_modules = self.uses_hash, self.copied_modules
        return sent


current: ContextVar[RunState] = ContextVar("run_state")
"""The state of the run that this thread works for."""
