"""Lists that a function makes."""

from __future__ import annotations

from gpmr.compiler.emitter import Emitter, Stream
from gpmr.compiler.values import Unsupported, Value


class Listed(Stream):
    """A list whose items are found only as a loop needs them, so finding them must never raise."""

    def lasting(self, emitter: Emitter) -> Value:
        raise Unsupported(f"keeping {self} for later; loop over it directly")
