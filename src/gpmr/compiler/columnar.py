"""What a function is called with, for rows of Arrow's columns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpmr.compiler.emitter import Emitter
from gpmr.compiler.values import Value

RECORDS: dict[type, Callable[[Emitter, Any], Value]] = {}
