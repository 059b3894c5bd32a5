"""Parsing Python from any thread.

Python 3.11 counts the depth of all threads' trees in one place. If a garbage collection lets a
second thread parse meanwhile, the first gets a SystemError. So gpmr's threads take turns.
"""

from __future__ import annotations

import ast
import threading
import warnings
from typing import Any

_parsing = threading.RLock()


def parse(text: str) -> ast.Module:
    """Return a module's syntax tree, without repeating the warnings that its import gave."""
    with _parsing, warnings.catch_warnings(action="ignore"):
        return ast.parse(text)


def literal(text: str) -> Any:
    """Return the value that `ast.literal_eval` gives."""
    with _parsing:
        return ast.literal_eval(text)
