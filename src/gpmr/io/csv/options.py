"""The options of a delimited reader, and how messages spell them for the user."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import date, datetime
from typing import Any, NamedTuple

from gpmr.io.fs import hive
from gpmr.io.text import tsv
from gpmr.model import types
from gpmr.model.delimited import Dialect
from gpmr.model.errors import InputError, UsageError
from gpmr.model.sources import Location
from gpmr.model.stored.datetimes import DATE, DATETIME
from gpmr.model.support.frozen import frozen

LONGEST_CELL = 1 << 20
"""The default limit, in bytes, on a cell that spans lines. It bounds how far a split looks back."""
THOUSANDS = ",. '’\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
"""The characters that may separate thousands."""
GPMR_TSV = "gpmr-tsv"
DIALECTS = ("csv", GPMR_TSV)
TYPES = {
    str: types.STR,
    int: types.INT,
    float: types.FLOAT,
    bool: types.BOOL,
    date: DATE,
    datetime: DATETIME,
}
"""The column type for each Python type that a user may declare."""
_VALID_MARK = re.compile(r"[^\0\n\r0-9A-Za-z\x80-\U0010ffff]")
# The longest text that may mark a missing cell.
_MAX_MISSING_MARKER_BYTES = 255
# How much of a line or cell a message quotes.
_MAX_SHOWN_CHARACTERS = 60


class Declared(NamedTuple):
    """A column type that the user has given, which is `gappy` if it includes None.

    Checkpoints hash this class's name, so it must not change.
    """

    type: types.Scalar
    gappy: bool = False


@frozen
class CsvOptions:
    """The options of `read_csv`, and some more for commands, which know what a file must hold.

    None leaves a choice to the sniffer. `types` is for every column, or by name or number.
    Checkpoints hash the names and order of the fields, so those must not change.
    """

    delimiter: str | None = None
    header: bool | None = None
    names: tuple[str, ...] | None = None
    types: Declared | Mapping[Any, Declared] | None = None
    encoding: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    missing: tuple[str, ...] | None = None
    quote: str = '"'
    comment: str | None = None
    skip: int = 0
    fill: bool = False
    strip: bool = True
    longest_cell: int = LONGEST_CELL
    command: bool = False
    """Whether messages name a command's flags. It changes no rule."""
    is_header: Callable[[Location, list[str], list[list[str]]], bool] | None = None
    """A test of whether a first row is a header, given its location, its cells and later rows."""
    escape: str = ""
    dialect: str | None = None
    keep_empty_rows: bool = False
    partitions: hive.Partitions = False
    by_position: bool = False
    """Whether names do not matter, so that each file may have any header or none."""
    fallback_delimiter: str = ","
    """The delimiter to assume if none of the usual ones fits."""
    likely_decimal: str | None = None
    """The decimal mark to assume, with a warning, where the cells allow it and another."""

    def __post_init__(self) -> None:
        marks = {"delimiter": self.delimiter, "quote": self.quote, "comment": self.comment}
        marks["escape"] = self.escape
        for name, mark in marks.items():
            is_absent = (mark is None and name != "quote") or (mark == "" and name != "delimiter")
            if not is_absent and not (isinstance(mark, str) and _VALID_MARK.fullmatch(mark)):
                raise UsageError(
                    f"{name} must be one ASCII character that is no letter or digit, not {mark!r}"
                )
        given = [mark for mark in marks.values() if mark]
        if len(set(given)) < len(given) or {self.quote, self.comment, self.escape} & {" ", "\t"}:
            raise UsageError(
                "quote, escape and comment must differ from each other, spaces and the delimiter"
            )
        if self.escape and not self.quote:
            raise UsageError("escape acts only within quotes, so it needs a quote")
        if self.dialect not in (None, *DIALECTS):
            raise UsageError(f"dialect is {' or '.join(map(repr, DIALECTS))}, not {self.dialect!r}")
        has_marks = self.delimiter not in (None, "\t") or self.escape or self.quote not in ('"', "")
        if self.dialect == GPMR_TSV and has_marks:
            raise UsageError(f"the dialect {GPMR_TSV!r} takes no delimiter, quote or escape")
        if any(
            len(text.encode(errors="replace")) > _MAX_MISSING_MARKER_BYTES
            for text in self.missing or ()
        ):
            raise UsageError(
                f"each text in missing may have at most {_MAX_MISSING_MARKER_BYTES} bytes"
            )
        if self.decimal not in (None, ".", ","):
            raise UsageError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.thousands not in (None, "", *THOUSANDS) or (self.thousands or 0) == self.decimal:
            raise UsageError(
                f"thousands must be one of {THOUSANDS!r} but `decimal`, not {self.thousands!r}"
            )

    def identity(self) -> CsvOptions:
        """Return the options for a checkpoint, without those that every command sets alike."""
        return replace(self, by_position=False, fallback_delimiter=",", likely_decimal=None)

    def resolved(self) -> CsvOptions:
        """Return the options with everything that the named dialect implies filled in."""
        if self.dialect != GPMR_TSV:
            return self
        return replace(
            self,
            delimiter="\t",
            header=bool(self.header),
            encoding=self.encoding or "utf-8",
            decimal=self.decimal or ".",
            thousands=self.thousands or "",
            missing=(tsv.NONE, *(self.missing or ())),
            quote="",
            comment="",
            strip=False,
            keep_empty_rows=True,
        )

    def dialect_for(self, delimiter: str) -> Dialect:
        """Return the dialect that these options give with this delimiter."""
        marks = delimiter, self.quote, self.comment
        return Dialect(*marks, self.longest_cell, self.escape, self.dialect == GPMR_TSV)

    def quote_advice(self) -> str:
        """Return advice, for an error message, on how a cell can hold a quote."""
        backslash = self.spell("escape", "\\")
        ways = ["double the quotes within it"]
        ways += [f"pass {backslash} if backslashes escape them"] * (not self.escape)
        ways += ["read quotes as text with quote=''"] * (not self.command)
        return ", or ".join(ways)

    def informs_header(self, column: int) -> bool:
        """Return whether the column's cells help to tell a header from a row.

        With `by_position`, only the columns declared to hold something other than text do.
        """
        if not self.by_position or not isinstance(self.types, Mapping):
            return True
        return column in self.types and self.types[column].type != types.STR

    def spell(self, name: str, value: object) -> str:
        """Return an option as the user would write it: as a keyword, or as a command's flag."""
        if not self.command:
            return f"{name}={value!r}"
        if isinstance(value, bool):
            return f"--{name}" if value else f"--no-{name}"
        return f"--{name} '\\'" if value == "\\" else f"--{name} {value!r}"


def option_error(message: str) -> InputError:
    """Return an error whose message advises passing one of these options."""
    error = InputError(message)
    error._advises_option = True
    return error


def shown(text: str | bytes) -> str:
    """Return a line or a cell as a message quotes it: decoded, shortened and in quotes."""
    if isinstance(text, bytes):
        text = (
            text[: 4 * _MAX_SHOWN_CHARACTERS]
            .replace(b"\xff", b"\n")
            .rstrip(b"\r")
            .decode(errors="replace")
        )
    return (
        repr(text) if len(text) <= _MAX_SHOWN_CHARACTERS else f"{text[:_MAX_SHOWN_CHARACTERS]!r}..."
    )
