"""Emits the code that reads a record of text: some lines, a whole file, or a line of JSON."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.values import NONE, Value, integer, tuple_of
from gpmr.compiler.lib.json import reading
from gpmr.io.text.located import FIELDS, NO_NAME
from gpmr.model import types
from gpmr.model.outcomes.stops import Stop
from gpmr.model.sources import (
    JsonLines,
    Lines,
    LocatedLines,
    PlacedJsonLines,
    PlacedLines,
    TextRecords,
    WholeFiles,
)

_LINE = Value(types.STR, "line")
_DATA = "thread.launch.data"


def _located_line(e: Emitter, layout: LocatedLines) -> Value:
    """Return a line with its file, number and byte offset, from the chunk's table of segments."""
    e.headers.add("runtime/line_locations.h")
    start = e.variable("i64", f"line.data - {_DATA}")
    segment = e.variable("Segment", f"segment_at(thread.launch, {start})")
    file = _file_name(e, f"{segment}[Segment::NAME]", f"{segment}.table")
    offset = e.compute(
        types.INT, f"{segment}[Segment::OFFSET] + {start} - {segment}[Segment::START]"
    )
    number = f"line_number(thread.launch.locations, {segment}, {start})"
    line = e.compute(types.INT, number) if layout.numbered else NONE
    return tuple_of([file, line, offset, _LINE], FIELDS)


def _whole_file(e: Emitter, layout: WholeFiles) -> Value:
    """Read a file's text. The chunk starts with two packed strings for each: its text and name."""
    e.headers.add("runtime/line_locations.h")
    packed = f"load8({_DATA} + 16 * row)"
    text = _checked_text(e, packed, "file")
    if not layout.located:
        return text
    file = _file_name(e, f"load8({_DATA} + 16 * row + 8)", _DATA)
    return tuple_of([file, integer(1), integer(0), text], FIELDS)


def _text_record(e: Emitter, layout: TextRecords) -> Value:
    """Read a record of several lines, by its words in the chunk's table."""
    e.headers.add("runtime/line_locations.h")
    table = e.variable("const u64*", f"(const u64*)({_DATA} + load8({_DATA}))")
    packed, name, offset, line = (f"{table}[{layout.columns} * row + {at}]" for at in range(4))
    text = _checked_text(e, packed, "record")
    if not layout.located:
        return text
    number = e.compute(types.INT, f"(i64){line}") if layout.has_lines else NONE
    position = e.compute(types.INT, f"(i64){offset}")
    return tuple_of([_file_name(e, name, _DATA), number, position, text], FIELDS)


def _checked_text(e: Emitter, packed: str, unit: str) -> Value:
    e.require(f"!is_too_long(thread.launch, {packed})", Stop.LINE_TOO_LONG)
    fails = f"the {unit} is not valid UTF-8"
    return e.attempt(types.STR, "checked_text", packed, _DATA, fails=fails)


def _file_name(e: Emitter, packed: str, heap: str) -> Value:
    e.require(f"{packed} != {NO_NAME}", "the file's name is not valid UTF-8")
    return e.compute(types.STR, f"text_at({packed}, {heap})")


def _json_line(e: Emitter, layout: JsonLines) -> Value:
    """Parse a line as JSON, skipping it if it is blank."""
    e.emit("if (is_blank(line)) return pass_over(thread);")
    return reading.loads(e, _LINE)


RECORDS: dict[type, Callable[[Emitter, Any], Value]] = {
    Lines: lambda e, layout: _LINE,
    LocatedLines: _located_line,
    WholeFiles: _whole_file,
    TextRecords: _text_record,
    JsonLines: _json_line,
    PlacedLines: lambda e, layout: _LINE,
    PlacedJsonLines: _json_line,
}
"""The function that reads a record, by the class of its layout."""
