"""What a function is called with, for rows of delimited text."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpmr.compiler.emitter import Emitter
from gpmr.compiler.values import NONE, Value, tuple_of
from gpmr.model import types
from gpmr.model.delimited import NOT_AVAILABLE, PLAIN, Column, DelimitedRows
from gpmr.model.stops import Stop


def _row(e: Emitter, layout: DelimitedRows) -> Value:
    """The whole row is walked before any cell is read, since a ragged row's cells mean nothing."""
    if layout.empty:
        e.hand_back("the input had no rows at first")
    e.headers |= {"csv.h", "csv_cells.h"}
    dialect = layout.dialect
    class_ = f"Cells<{ord(dialect.delimiter)}, {ord(dialect.quote or chr(0))}>"
    cells = e.variable(class_)
    first = e.variable("int", f"{class_}::first_offset(line)")
    if layout.guarded:
        e.require(f"{first} < line.size", "all of a row's cells are empty")
    e.emit(f"if ({first} == line.size) return pass_over(run);")
    if comment := "#" if dialect.comment is None else dialect.comment:
        e.require(f"line.data[{first}] != {ord(comment)}", f"a line starts with {comment}")
    fill = _truth(layout.fill)
    e.require(
        f"{cells}.open(line, {layout.spare}, {fill})", "a row lacks the delimiter that ends others"
    )
    if layout.header:
        e.require(f"!equal(line, {e.text(layout.header).code})", "the header is repeated")
    texts, passed = {}, 0
    for index in layout.used:
        if index > passed:
            e.emit(f"{cells}.skip({index - passed});")
        texts[index], passed = e.variable("Text", f"{cells}.take()"), index + 1
    if passed < len(layout.columns):
        e.emit(f"{cells}.skip({len(layout.columns) - passed});")
    e.require(f"{cells}.close({fill})", "a row is ragged or wrongly quoted")
    items = [
        _cell(e, class_, texts[index], column, layout) if index in texts else NONE
        for index, column in enumerate(layout.columns)
    ]
    return tuple_of(items, layout.names)


def _cell(e: Emitter, class_: str, written: str, column: Column, layout: DelimitedRows) -> Value:
    trimmed = e.variable("Text", f"{class_}::trim({written})")
    is_text = column.type == types.STR
    if is_text:
        cell = trimmed if layout.strip else written
    else:
        cell = e.variable("Text", f"{class_}::trim({class_}::unquote({trimmed}))")

    def present() -> Value:
        return _text(e, class_, cell, trimmed, layout) if is_text else _typed(e, cell, column)

    # The usual markers fail to parse, which hands them back just as well.
    markers = () if column.missing == NOT_AVAILABLE and not column.gappy else column.missing
    tests = [f"{cell}.size == 0", *(f"equal({cell}, {e.text(text).code})" for text in markers)]
    absent = e.variable("bool", " || ".join(tests))
    if column.gappy:
        return e.either(absent, lambda: NONE, present)
    e.require(
        f"!{absent}",
        f"a cell of {column.name!r} is missing, as none was in the first rows "
        f"(say so with types={{{column.name!r}: {column.type.kind.split()[-1]} | None}})",
    )
    return present()


def _text(e: Emitter, class_: str, cell: str, trimmed: str, layout: DelimitedRows) -> Value:
    text = e.variable("Text", cell)
    unescape = f"{class_}::unescape(run, {class_}::unquote({trimmed}), {text})"
    e.require(f"!{class_}::is_quoted({trimmed}) || {unescape}", Stop.SCRATCH_FULL)
    e.require(f"{text}.narrow || decode({text}, {text})", Stop.NOT_UTF8)
    return e.compute(types.STR, f"unguard({text})" if layout.guarded else text)


def _typed(e: Emitter, cell: str, column: Column) -> Value:
    reason = f"a cell of {column.name!r} is not a plain {column.type}"
    if column.style != PLAIN:
        marks = str(ord(column.style.decimal)), e.text(column.style.thousands).code
        respell = f"{e.variable('Respelled')}.read"
        cell = e.attempt(types.STR, respell, cell, *marks, fails=reason).code
    parse = f"cell_{column.type.kind.split()[0]}"
    return e.attempt(column.type, parse, cell, _truth(column.declared), fails=reason)


def _truth(flag: bool) -> str:
    return str(flag).lower()


RECORDS: dict[type, Callable[[Emitter, Any], Value]] = {DelimitedRows: _row}
