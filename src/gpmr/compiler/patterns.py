"""The `re` module."""

from __future__ import annotations

from gpmr.compiler.kinds import Handler

FUNCTIONS: dict[object, Handler] = {}
