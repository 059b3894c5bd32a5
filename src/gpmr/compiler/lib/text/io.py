"""`io.StringIO`, as something that a loop or `csv.reader` reads once."""

from __future__ import annotations

import io

from gpmr.compiler.core.emitter import Emitter, LazyIterable, Pull
from gpmr.compiler.core.registry import overload
from gpmr.compiler.core.values import Unsupported, Value, constant_of, flag, static
from gpmr.compiler.lib.text.str_arguments import require_str
from gpmr.compiler.ops import iteration
from gpmr.model.support.frozen import frozen
from gpmr.model.types import STR


@frozen
class StringFile(LazyIterable):
    """A `StringIO` at its start. With `ends_at_returns`, a lone carriage return ends a line too."""

    text: Value
    ends_at_returns: bool
    python_class = io.StringIO

    def start(self, e: Emitter) -> Pull:
        e.headers.add("text/string_file.h")
        splitter = f"NewlineSplitter<{flag(self.ends_at_returns)}>"
        return iteration.cursor(e, splitter, self.text.code, STR)

    def __str__(self) -> str:
        return "a StringIO"


@overload(io.StringIO)
def _string_io(
    e: Emitter, initial_value: Value | None = None, newline: Value | None = None
) -> Value:
    if initial_value is None:
        raise Unsupported("a StringIO to write to", advice="join a list of the pieces")
    require_str("StringIO()", initial_value)
    ending = constant_of(newline, "a newline") if newline else "\n"
    if ending not in ("", "\n"):
        raise Unsupported("a StringIO that translates newlines", topic="call")
    return static(StringFile(initial_value, ending == ""))
