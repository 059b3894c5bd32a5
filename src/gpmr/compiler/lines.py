"""What a function is called with, for records of text."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpmr.compiler.emitter import Emitter
from gpmr.compiler.values import Value
from gpmr.model import types
from gpmr.model.sources import Lines

RECORDS: dict[type, Callable[[Emitter, Any], Value]] = {
    Lines: lambda e, layout: Value(types.STR, "line"),
}
