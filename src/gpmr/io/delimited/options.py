"""What the user has said about a file, and how a message tells them to say more."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from gpmr.model import types
from gpmr.model.delimited import Dialect
from gpmr.model.errors import UsageError
from gpmr.model.frozen import frozen
from gpmr.model.sources import Location

LONGEST_CELL = 1 << 20
THOUSANDS = ",. '’\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_MARK = re.compile(r"[^\0\n\r0-9A-Za-z\x80-\U0010ffff]")
_LONGEST_MARKER = 255
_SHOWN = 60


class Declared(NamedTuple):
    type: types.Scalar
    gappy: bool = False


@frozen
class Options:
    """None leaves a choice to the text. `types` is for every column, or by name or number.

    With `command`, messages name a command's flags, and not the arguments of `read_csv`.
    `is_header(where, cells, rows)` judges each file's first row, in place of the usual rules.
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
    is_header: Callable[[Location, list[str], list[list[str]]], bool] | None = None

    def __post_init__(self) -> None:
        marks = {"delimiter": self.delimiter, "quote": self.quote, "comment": self.comment}
        for name, mark in marks.items():
            is_absent = (mark is None and name != "quote") or (mark == "" and name != "delimiter")
            if not is_absent and not (isinstance(mark, str) and _MARK.fullmatch(mark)):
                raise UsageError(
                    f"{name} must be one ASCII character that is no letter or digit, not {mark!r}"
                )
        given = [mark for mark in marks.values() if mark]
        if len(set(given)) < len(given) or {self.quote, self.comment} & {" ", "\t"}:
            raise UsageError(
                "quote and comment must differ from each other, spaces and the delimiter"
            )
        if any(len(text.encode(errors="replace")) > _LONGEST_MARKER for text in self.missing or ()):
            raise UsageError(f"each text in missing may have at most {_LONGEST_MARKER} bytes")
        if self.decimal not in (None, ".", ","):
            raise UsageError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.thousands not in (None, "", *THOUSANDS) or (self.thousands or 0) == self.decimal:
            raise UsageError(
                f"thousands must be one of {THOUSANDS!r} but `decimal`, not {self.thousands!r}"
            )

    def dialect(self, delimiter: str) -> Dialect:
        return Dialect(delimiter, self.quote, self.comment, self.longest_cell)

    def minds(self, column: int) -> bool:
        """Whether its cells tell a header from a row. A command goes by its numbers alone."""
        if not self.command or not isinstance(self.types, Mapping):
            return True
        return column in self.types and self.types[column].type != types.STR

    def spell(self, name: str, value: object) -> str:
        return f"--{name} {value!r}" if self.command else f"{name}={value!r}"


def shown(text: str | bytes) -> str:
    if isinstance(text, bytes):
        text = text[: 4 * _SHOWN].replace(b"\xff", b"\n").rstrip(b"\r").decode(errors="replace")
    return repr(text) if len(text) <= _SHOWN else f"{text[:_SHOWN]!r}..."
