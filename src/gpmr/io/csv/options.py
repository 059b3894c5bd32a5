"""What the user has said about a file, and how a message tells them to say more."""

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
from gpmr.model.support.frozen import frozen

LONGEST_CELL = 1 << 20
THOUSANDS = ",. '’\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
GPMR_TSV = "gpmr-tsv"
DIALECTS = ("csv", GPMR_TSV)
TYPES = {
    str: types.STR,
    int: types.INT,
    float: types.FLOAT,
    bool: types.BOOL,
    date: types.DATE,
    datetime: types.DATETIME,
}
_MARK = re.compile(r"[^\0\n\r0-9A-Za-z\x80-\U0010ffff]")
_LONGEST_MARKER = 255
_SHOWN = 60


class Declared(NamedTuple):
    type: types.Scalar
    gappy: bool = False


@frozen
class CsvOptions:
    """None leaves a choice to the text. `types` is for every column, or by name or number.

    Those that `read_csv` lacks are for the commands, which know more of what a file must hold.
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
    """Given a file's place, its first row and the next, says whether that row is a header."""
    escape: str = ""
    dialect: str | None = None
    keep_empty_rows: bool = False
    partitions: hive.Partitions = False
    by_position: bool = False
    """Whether names do not matter, so that each file may have any header or none."""
    fallback_delimiter: str = ","
    """What is between cells if no usual delimiter is."""
    likely_decimal: str | None = None
    """The decimal mark to assume, with a warning, where the cells allow it and another."""

    def __post_init__(self) -> None:
        marks = {"delimiter": self.delimiter, "quote": self.quote, "comment": self.comment}
        marks["escape"] = self.escape
        for name, mark in marks.items():
            is_absent = (mark is None and name != "quote") or (mark == "" and name != "delimiter")
            if not is_absent and not (isinstance(mark, str) and _MARK.fullmatch(mark)):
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
        if any(len(text.encode(errors="replace")) > _LONGEST_MARKER for text in self.missing or ()):
            raise UsageError(f"each text in missing may have at most {_LONGEST_MARKER} bytes")
        if self.decimal not in (None, ".", ","):
            raise UsageError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.thousands not in (None, "", *THOUSANDS) or (self.thousands or 0) == self.decimal:
            raise UsageError(
                f"thousands must be one of {THOUSANDS!r} but `decimal`, not {self.thousands!r}"
            )

    def identity(self) -> CsvOptions:
        """Return the options for a checkpoint, without those that every command sets alike."""
        return replace(self, by_position=False, fallback_delimiter=",", likely_decimal=None)

    def settled(self) -> CsvOptions:
        """Return the options with all that the dialect implies."""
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
        marks = delimiter, self.quote, self.comment
        return Dialect(*marks, self.longest_cell, self.escape, self.dialect == GPMR_TSV)

    def quote_advice(self) -> str:
        """Say how a quote can be text."""
        backslash = self.spell("escape", "\\")
        ways = ["double the quotes within it"]
        ways += [f"pass {backslash} if backslashes escape them"] * (not self.escape)
        ways += ["read quotes as text with quote=''"] * (not self.command)
        return ", or ".join(ways)

    def minds(self, column: int) -> bool:
        """Whether its cells tell a header from a row. By position, only declared values do."""
        if not self.by_position or not isinstance(self.types, Mapping):
            return True
        return column in self.types and self.types[column].type != types.STR

    def spell(self, name: str, value: object) -> str:
        """Write an option as the user would give it."""
        if not self.command:
            return f"{name}={value!r}"
        if isinstance(value, bool):
            return f"--{name}" if value else f"--no-{name}"
        return f"--{name} '\\'" if value == "\\" else f"--{name} {value!r}"


def option_error(message: str) -> InputError:
    """Return an error whose message advises passing one of these options."""
    error = InputError(message)
    error.names_option = True
    return error


def shown(text: str | bytes) -> str:
    if isinstance(text, bytes):
        text = text[: 4 * _SHOWN].replace(b"\xff", b"\n").rstrip(b"\r").decode(errors="replace")
    return repr(text) if len(text) <= _SHOWN else f"{text[:_SHOWN]!r}..."
