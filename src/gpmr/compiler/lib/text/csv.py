"""`csv.reader`, of lines that each hold one row or of an `io.StringIO`.

The dialect is side data, since a program can change a registered one, or the limit on a field.
"""

from __future__ import annotations

import csv
import struct
from collections.abc import Iterator
from functools import partial
from typing import Any

from gpmr.compiler.core.emitter import Body, Emitter, Label, LazyIterable, Pull
from gpmr.compiler.core.registry import Passing, overload
from gpmr.compiler.core.values import Unsupported, Value, constant_of, static
from gpmr.compiler.lib.collections import lists
from gpmr.compiler.lib.text.io import StringFile
from gpmr.compiler.lib.text.str_arguments import require_str
from gpmr.compiler.ops import iteration
from gpmr.model.outcomes.stops import Stop
from gpmr.model.support.frozen import frozen
from gpmr.model.types import STR

_DIALECT = struct.Struct("3B3?q")  # the `CsvDialect` of kernels/text/csv_reader.h
_NO_QUOTE, _NO_ESCAPE = 0xFE, 0xFF
_QUOTINGS = csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONE
_IRREGULAR = "csv.reader() meets a stray line break, quote or escape, or a huge field"

_Options = tuple[tuple[Any, ...], tuple[tuple[str, Any], ...]]
"""The arguments of `csv.reader` after its lines: those by position, and those by name."""


@overload(csv.reader, Passing.RAW)
def _reader(e: Emitter, lines: Value, /, *dialect: Value, **named: Value) -> Value:
    constant = partial(constant_of, what="an option of csv.reader()")
    options = tuple(map(constant, dialect)), tuple((k, constant(v)) for k, v in named.items())
    try:
        packed = e.capture(_packed_dialect, csv, options)
    except LookupError as error:
        raise Unsupported(f"this call to csv.reader(): {error}", topic="csv.reader()") from None
    e.headers.add("text/csv_reader.h")
    settings = f"*(const CsvDialect*){packed.code}.data"
    if isinstance(lines.obj, StringFile):
        return static(_FileReader(lines.obj.text, settings))
    is_one_line = len(iteration.written(lines) or ()) == 1
    return static(_LinesReader(iteration.opened(e, lines), settings, is_one_line))


def _packed_dialect(module: Any, options: _Options) -> bytes:
    """Return a `CsvDialect`, or raise `LookupError` if the options give none that compiles."""
    try:
        dialect = module.reader([], *options[0], **dict(options[1])).dialect
    except (csv.Error, TypeError, ValueError) as error:
        raise LookupError(error) from None
    quote = None if dialect.quoting == csv.QUOTE_NONE else dialect.quotechar
    special = [*filter(None, (quote, dialect.escapechar)), "\r", "\n"]
    marks = [dialect.delimiter, *special]
    if len(set(marks)) < len(marks) or " " in special or not "".join(marks).isascii():
        raise LookupError("its characters are not distinct, or not ASCII")
    if dialect.quoting not in _QUOTINGS:
        raise LookupError("its quoting converts cells")
    return _DIALECT.pack(
        ord(dialect.delimiter),
        ord(quote) if quote else _NO_QUOTE,
        ord(dialect.escapechar) if dialect.escapechar else _NO_ESCAPE,
        *(dialect.doublequote, dialect.skipinitialspace, dialect.strict),
        module.field_size_limit(),
    )


@frozen
class _RowFields(LazyIterable):
    """The fields of the row that a C++ `CsvCursor` has come to."""

    cursor: str

    def start(self, e: Emitter) -> Pull:
        def pull(done: Label) -> Value:
            e.jump(done, f"!{self.cursor}.is_in_row")
            return e.attempt(STR, f"{self.cursor}.read_field", "thread", fails=Stop.SCRATCH_FULL)

        e.emit(f"{self.cursor}.start_row();")
        return pull


def _next_row(e: Emitter, cursor: str) -> Value:
    row = lists.collect(e, static(_RowFields(cursor)), "csv")
    e.require(f"!{cursor}.is_unsure", _IRREGULAR)
    return row


class _CsvReader(LazyIterable):
    python_class = Iterator

    def __str__(self) -> str:
        return "csv.reader()"


@frozen
class _FileReader(_CsvReader):
    """A reader of a whole text, in which a quoted field may span lines."""

    text: Value
    dialect: str

    def start(self, e: Emitter) -> Pull:
        cursor = e.variable("CsvCursor", f"{{{self.text.code}, {self.dialect}}}")

        def pull(done: Label) -> Value:
            e.jump(done, f"{cursor}.at == {cursor}.text.size")
            return _next_row(e, cursor)

        return pull


@frozen
class _LinesReader(_CsvReader):
    """A reader that finds a row in each line. Only a sole line may end within quotes."""

    lines: Value
    dialect: str
    is_one_line: bool

    @property
    def can_pull(self) -> bool:
        return iteration.can_pull(self.lines)

    def start(self, e: Emitter) -> Pull:
        pull = iteration.start(e, self.lines)
        return lambda done: self._row_in(e, pull(done))

    def each(self, e: Emitter, body: Body) -> None:
        iteration.each(e, self.lines, lambda line: body(self._row_in(e, line)))

    def _row_in(self, e: Emitter, line: Value) -> Value:
        def checked(one: Value) -> Value:
            require_str("csv.reader()", one)
            return one

        text = e.dispatch(checked, e.materialize(line))
        cursor = e.variable("CsvCursor", f"{{{text.code}, {self.dialect}}}")
        row = _next_row(e, cursor)
        e.require(f"{cursor}.at == {text.code}.size", _IRREGULAR)
        if not self.is_one_line:
            e.require(f"!{cursor}.is_in_quotes", "a row of csv.reader() goes on in the next line")
        return row
