"""Ways to look at a user's function without evaluating its annotations.

From Python 3.14 they are evaluated when they are first read. Until then they may name what only a
type checker imports, and reading them raises NameError.
"""

from __future__ import annotations

import inspect
import sys
from types import FunctionType
from typing import Any


def signature(function: Any, **options: Any) -> inspect.Signature:
    """Return `inspect.signature`'s result, with a placeholder for each undefined name in it."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        options["annotation_format"] = Format.FORWARDREF
    return inspect.signature(function, **options)


def picklable(function: FunctionType) -> FunctionType:
    """Return the function, or a copy with text for annotations if cloudpickle cannot read them."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format, get_annotations

        try:
            get_annotations(function)
        except Exception:
            copy = FunctionType(
                function.__code__,
                function.__globals__,
                function.__name__,
                function.__defaults__,
                function.__closure__,
                function.__kwdefaults__,
            )
            for name in ("__qualname__", "__module__", "__doc__", "__dict__"):
                setattr(copy, name, getattr(function, name))
            copy.__annotations__ = get_annotations(function, format=Format.STRING)
            return copy
    return function
