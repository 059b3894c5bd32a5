"""Inferring the names and types of columns from the header and the first rows."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from gpmr.io.csv import cells
from gpmr.io.csv.options import GPMR_TSV, THOUSANDS, CsvOptions, Declared, shown
from gpmr.model import types
from gpmr.model.delimited import NOT_AVAILABLE, PLAIN, CsvColumn, DelimitedRows, Style
from gpmr.model.errors import InputError
from gpmr.model.stored.datetimes import AWARE, DATE, DATETIME

_NUMBERS = types.INT, types.FLOAT
_STYLES = [Style(point, mark) for mark in ("", *THOUSANDS) for point in ".," if point != mark]
_MARK = re.compile(f"[{THOUSANDS}]")


@dataclass
class InferredColumn:
    """A column's inferred type, with what is uncertain about it."""

    column: CsvColumn
    guess: tuple[str, str] | None = None
    """A topic and a warning for any job that uses the column. Each topic is told only once."""
    doubt: str = ""
    """An error that stops any job that uses the column."""


def unique_names(labels: Sequence[str]) -> tuple[str, ...]:
    """Return a unique name for each label: an empty third is `column3`, and a second `a` `a_2`."""
    names: dict[str, None] = {}
    taken = set(labels)
    for number, label in enumerate(labels, 1):
        name = stem = label or f"column{number}"
        repeat = 1
        while name in names or (name != label and name in taken):
            repeat += 1
            name = f"{stem}_{repeat}"
        names[name] = None
    return tuple(names)


def infer_columns(
    samples: list[list[str]],
    quoted: list[bool],
    layout: DelimitedRows,
    options: CsvOptions,
    *,
    is_partial: bool,
) -> list[InferredColumn]:
    """Infer each column's type from `samples`, which has its distinct cells.

    `quoted` says whether all of a column's cells are in quotes. A file that leaves some numbers
    bare says by quoting others that they are text, as do all files that gpmr has written. The
    sample `is_partial` if the input has more rows.
    """
    names, delimiter = layout.names, layout.dialect.delimiter
    declared, is_from_gpmr = _declared(names, options), layout.guarded or layout.dialect.is_gpmr_tsv
    columns = [
        _ColumnSample(name, texts, declared.get(index), options, is_from_gpmr)
        for index, (name, texts) in enumerate(zip(names, samples, strict=True))
    ]
    judged = [
        c for c, q in zip(columns, quoted, strict=True) if c.declared or not (q and is_from_gpmr)
    ]
    decimals = {marks.pop() for column in judged if len(marks := column.decimals()) == 1}
    decimal = options.decimal or (decimals.pop() if len(decimals) == 1 else None)
    found = [column.infer(decimal, delimiter) for column in columns]
    has_bare = any(f.column.type != types.STR and not q for f, q in zip(found, quoted, strict=True))
    for index, column in enumerate(columns):
        if column.declared or not quoted[index]:
            continue
        is_plain = found[index].column.type in (*_NUMBERS, types.BOOL)
        if layout.guarded:
            found[index] = column.of_type(types.STR)
            if is_plain and not has_bare:
                guess = f"column {column.name} is text, as it is quoted (see types=)"
                found[index].guess = column.topic("quoted"), guess
        elif has_bare and is_plain and not any(delimiter in text for text in column.texts):
            found[index] = column.of_type(types.STR)
    for inferred, column in zip(found, columns, strict=True):
        if is_partial and column.is_empty and not column.declared:
            inferred.guess = (
                column.topic("empty"),
                f"column {column.name} has no values in the first rows, and is taken to be text "
                f"(types={{{column.name!r}: str}} says so; or name int, float or another type)",
            )
    return found


def _declared(names: tuple[str, ...], options: CsvOptions) -> dict[int, Declared]:
    """Return the types that the user has declared, by column index."""
    if not isinstance(options.types, Mapping):
        return dict.fromkeys(range(len(names)), options.types) if options.types else {}
    found = {}
    for key, type_ in options.types.items():
        if key not in names and key not in range(len(names)) and not options.by_position:
            raise InputError(f"types names {key!r}, but the columns are {', '.join(names)}")
        found[names.index(key) if isinstance(key, str) else key] = type_
    return found


@dataclass
class _ColumnSample:
    """The distinct cells of one column in the first rows."""

    name: str
    texts: list[str]
    declared: Declared | None
    options: CsvOptions
    is_from_gpmr: bool
    """Whether gpmr wrote the file, so that `nan` and `inf` are numbers even with no others."""
    styles: list[Style] = field(default_factory=list)
    """The number styles in which all its cells are numbers."""

    def __post_init__(self) -> None:
        self._missing = NOT_AVAILABLE if self.options.missing is None else self.options.missing
        absent = {*self._missing} if self.options.dialect == GPMR_TSV else {"", *self._missing}
        self._present = [text for text in self.texts if text not in absent]
        self._joined = "\n".join([*self._present, ""])
        if self._joined.count("\n") > len(self._present):  # cells with newlines hold no values
            self._joined = "?\n"
        self._has_marks = bool(_MARK.search(self._joined))
        if self.declared is None or self.declared.type in _NUMBERS:
            self.styles = self._fitting_styles()

    @property
    def is_empty(self) -> bool:
        return not self._present

    def decimals(self) -> set[str]:
        """Return the decimal marks that occur in the cells and fit them all."""
        shows = any(style.decimal in self._joined for style in self.styles)
        return {style.decimal for style in self.styles if shows}

    def infer(self, decimal: str | None, delimiter: str) -> InferredColumn:
        """Infer the column's type. `decimal` is the mark that the options or other columns show."""
        if self.declared:
            if self.declared.type == DATETIME and self._present and self._all_fit(AWARE):
                return self.of_type(AWARE)
            is_number = self.declared.type in _NUMBERS
            return (
                self._as_number(decimal, delimiter)
                if is_number
                else self.of_type(self.declared.type)
            )
        if not self._present:
            return self.of_type(types.STR)
        if self.styles and (self.is_from_gpmr or re.search("[0-9]", self._joined)):
            return self._as_number(decimal, delimiter)
        for type_ in (types.BOOL, DATE, DATETIME, AWARE):
            if self._all_fit(type_):
                return self.of_type(type_)
        return self._as_text()

    def _all_fit(self, type_: types.Scalar, style: Style = PLAIN) -> bool:
        return bool(re.fullmatch(f"(?:(?:{cells.pattern(type_, style)})\n)*+", self._joined))

    def _fitting_styles(self) -> list[Style]:
        decimal, thousands = self.options.decimal, self.options.thousands
        styles = _STYLES if thousands is None else [Style(m, thousands) for m in ".,"]
        styles = [s for s in styles if s.decimal == (decimal or s.decimal) != s.thousands]
        if not self._has_marks:
            return styles if self.declared or self._all_fit(types.FLOAT, styles[0]) else []
        if thousands is None:
            styles = [style for style in styles if style.thousands in self._joined]
        fitting = [style for style in styles if self._all_fit(types.FLOAT, style)]
        if fitting or not self.declared:
            return fitting
        for text in self._present:  # the cells that disagree with those before will be refused
            agreed = [s for s in styles if re.fullmatch(cells.pattern(types.FLOAT, s), text)]
            styles = agreed or styles
        return styles

    def _as_number(self, decimal: str | None, delimiter: str) -> InferredColumn:
        """Choose the type and style of a column of numbers, or fall back to text."""
        options, spell = self.options, self.options.spell
        styles = [style for style in self.styles if style.decimal == decimal] or self.styles
        style, plain = styles[0], Style(".", options.thousands or "")
        marked = list(filter(_MARK.search, self._present)) if self._has_marks else []
        example = shown(max(marked, key=len, default=""))
        are_integers = self._all_fit(types.INT, style)
        type_ = self.declared.type if self.declared else types.INT if are_integers else types.FLOAT
        if type_ == types.INT and not marked and not options.thousands:
            style = PLAIN
        found = self.of_type(type_, style)
        if not self.declared and not self._converts_exactly(found.column):
            return self._as_text()
        either = f"{spell('decimal', '.')} or {spell('decimal', ',')}"
        if len(self.decimals()) > 1 and not any(s.decimal == decimal for s in self.styles):
            if "," in self._joined or (delimiter == ";" and options.likely_decimal != "."):
                found.doubt = (
                    f"{example} in column {self.name} could have a decimal mark or a thousands "
                    f"separator; name the decimal mark with {either}"
                )
            elif delimiter not in ", ":
                guess = f"{example} is taken to have a decimal point ({either} says which)"
                found.guess = "decimal point", guess
        elif style.thousands and options.thousands is None:
            if are_integers and style.thousands in ". " and decimal != "," and not self.declared:
                return self._as_text()  # as likely an address or a phone number
            option = spell("thousands", style.thousands)
            guess = f"{example} is taken to have thousands separators ({option} says so)"
            found.guess = "thousands", guess
        elif style.decimal != plain.decimal and not options.decimal and marked:
            guess = f"numbers are taken to have decimal commas ({spell('decimal', ',')} says so)"
            found.guess = "decimal comma", guess
        return found

    def _converts_exactly(self, column: CsvColumn) -> bool:
        """Return whether no cell would lose its leading zeros or last digits as a number."""
        if cells.DIGIT_CODE.search(self._joined):
            return False
        try:
            if max(map(len, self._present)) > 15 or "e" in self._joined.lower():
                list(map(cells.converter(column), self._present))
        except ValueError:
            return False
        return True

    def of_type(self, type_: types.Scalar, style: Style = PLAIN) -> InferredColumn:
        """Return the column with this type, and with the texts that mark its missing cells."""
        is_guess = self.options.missing is None
        missing = () if is_guess and type_ == types.STR else self._missing
        seen = [text for text in missing if text in self.texts]
        gappy = bool(seen) or "" in self.texts or bool(self.declared and self.declared.gappy)
        found = InferredColumn(
            CsvColumn(self.name, type_, bool(self.declared), gappy, style, missing)
        )
        if seen and is_guess:
            guess = f"{seen[0]!r} is taken for a missing cell (missing={seen!r} says so)"
            found.guess = f"{len(seen)} markers of missing cells", guess
        return found

    def _as_text(self) -> InferredColumn:
        """Return the column as text, with the reason if a person would expect numbers or dates."""
        found, first = self.of_type(types.STR), self._present[:1000]
        categories = [cells.category_of(text) for text in first]
        has_digits = re.search("[0-9]", self._joined) or "truth" in categories
        is_codes = all(text.removeprefix("+").isdigit() for text in self._present)
        if 2 * categories.count(None) > len(categories) or is_codes or not has_digits:
            return found
        usual = [cells.pattern(type_, PLAIN) for type_ in (types.FLOAT, DATETIME)]
        is_usual = re.compile("|".join(usual)).fullmatch
        odd = (text for text in self._present if cells.category_of(text) is None)
        unusual = (
            text for text in self._present if not is_usual(text) or cells.DIGIT_CODE.match(text)
        )
        example = next(odd, None) or next(unusual, None) or max(self._present, key=len)
        remedy = "missing=, decimal= or thousands= may make it numbers"
        if "date" in categories:
            remedy = "only dates like 2024-01-31 are converted"
        guess = (
            f"column {self.name} is text, since it holds {shown(example)} "
            f"(types={{{self.name!r}: str}} says so; {remedy})"
        )
        return replace(found, guess=(self.topic("text"), guess))

    def topic(self, what: str) -> str:
        """Return the topic of a guess about this column. Numbered ones, such as years, share it."""
        return what + " " + re.sub(r"\b\d+", "", self.name)
