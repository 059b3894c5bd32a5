"""The user's own modules, for nodes that lack them.

A job's functions travel by value. This is for what they refer to by name: classes, and modules that
they import as they run.
"""

from __future__ import annotations

import dis
import os
import sys
import sysconfig
from contextlib import suppress
from importlib import invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gpmr.compiler import source
from gpmr.devices import pickling

_MOST = 16 << 20
_LIBRARIES = ("-packages", sysconfig.get_path("stdlib"))


class Modules:
    """The driver's list."""

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        """By their paths under a folder on `sys.path`."""
        self._seen = {"__main__"}

    def look(self, functions: list[Any]) -> bool:
        """Whether there are more."""
        count = len(self.files)
        for name in sys.modules.keys() - self._seen:
            self._add(name, getattr(sys.modules.get(name), "__dict__", {}).get("__file__"))
        for function in pickling.users_functions(functions):
            steps = (s for c in source.nested_codes(function.__code__) for s in dis.Bytecode(c))
            for name in {s.argval for s in steps if s.opname == "IMPORT_NAME"} - self._seen:
                with suppress(ImportError, ValueError):
                    self._add(name, getattr(find_spec(name), "origin", None))
        return len(self.files) > count

    def _add(self, name: str, path: Any) -> None:
        self._seen.add(name)
        is_users = isinstance(path, str) and not any(part in path for part in _LIBRARIES)
        if is_users and path.endswith(".py") and name.partition(".")[0] != "gpmr":
            inner = "/__init__" if os.path.basename(path) == "__init__.py" else ""
            with suppress(OSError):
                if os.path.getsize(path) + sum(map(len, self.files.values())) <= _MOST:
                    self.files[f"{name.replace('.', '/')}{inner}.py"] = Path(path).read_bytes()


def install(files: dict[str, bytes], folder: str) -> None:
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text)
    invalidate_caches()
