"""The source of the user's own modules, for nodes that lack them.

A job's functions travel by value. This is for the modules that a worker imports: those of classes
and settings, and those that the functions import as they run.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from importlib import invalidate_caches
from pathlib import Path

from gpmr.closures import origins
from gpmr.closures.origins import Origin
from gpmr.closures.run_state import RunState

# The limit on all modules' source together. A module that would exceed it is not sent.
_MAX_SOURCE_BYTES = 16 << 20


class UserModules:
    """The driver's collection of the source files of the user's modules."""

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        """Each module's source, by its path under a folder on `sys.path`."""
        self._stamps: dict[str, tuple[str, int]] = {}
        """The path and the time of change of each module's file, as it was last read."""
        self._run = ""

    def refresh(self, run: RunState) -> bool:
        """Read the modules that are new or changed, and return whether there are any."""
        if run.name == self._run:
            return False
        self._run, before = run.name, dict(self.files)
        paths = {
            n: getattr(m, "__dict__", {}).get("__file__") for n, m in list(sys.modules.items())
        }
        paths |= {name: str(path) for name, path in run.closure.unloaded_modules.items()}
        for name, path in paths.items():
            is_source = isinstance(path, str) and path.endswith(".py") and name != "__main__"
            if is_source and origins.of_file(path) is Origin.USER:
                with suppress(OSError):
                    self._add(name, str(path))
        return self.files != before

    def _add(self, name: str, path: str) -> None:
        status = os.stat(path)
        if self._stamps.get(name) == (stamp := (path, status.st_ctime_ns)):
            return
        self._stamps[name] = stamp
        inner = "/__init__" if os.path.basename(path) == "__init__.py" else ""
        if status.st_size + sum(map(len, self.files.values())) <= _MAX_SOURCE_BYTES:
            self.files[f"{name.replace('.', '/')}{inner}.py"] = Path(path).read_bytes()


def install(files: dict[str, bytes], folder: str) -> None:
    """Write the modules into a folder on a worker's `sys.path`."""
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text)
    invalidate_caches()
