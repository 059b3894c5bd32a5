"""What the start of the input says about the whole: it is decided once, before any chunk is cut."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from gpmr.io.csv import infer_types
from gpmr.io.csv.chunks import Reading
from gpmr.io.csv.options import CsvOptions, option_error, shown
from gpmr.io.csv.rows import splitter_of, unguarded
from gpmr.io.csv.sniffer import Sniffed, by_first_line, lines_of, shape_of
from gpmr.io.csv.splits import CsvFile
from gpmr.io.fs import paths
from gpmr.io.text import encodings
from gpmr.model import types
from gpmr.model.delimited import CsvColumn, DelimitedRows
from gpmr.model.errors import InputError, InputWarning
from gpmr.model.sources import Split, shown_path
from gpmr.model.support import notices

_SAMPLE = 256 << 10  # of a file that is not read whole at once
_MOST_SAMPLED_FILES = 64
_OWN_START = 4 << 10
_QUOTED_HEADER = re.compile(rb'(?:"[^"]*+")++(?:,(?:"[^"]*+")++)*+\n')
_OWN_CELL = re.compile(rb'".*"|[-+.: 0-9eE]*|True|False|nan|-?inf', re.DOTALL)
_TOTAL = re.compile(rb'[" ]*(?:(?:grand )?totals?|sum|summe|gesamt)[:" ]*', re.IGNORECASE)


class _Model(NamedTuple):
    """The first file that has rows or a header, and the bytes that stand above its rows."""

    path: str
    shape: Sniffed
    top: bytes


class CsvSchema:
    """`first_rows` are the cells of a few, as text. Without any columns, the input is empty."""

    def __init__(self, files: list[str], options: CsvOptions) -> None:
        self.options = options
        self.labels: tuple[str, ...] | None = None
        self.first_rows: list[list[str]] = []
        self.guesses: dict[str, str] = {}
        self._decoding = encodings.Decoding(options.encoding, is_table=True)
        self._model: _Model | None = None
        self._pipes: dict[str, CsvFile] = {}
        self._said: set[str] = set()
        self._lock = threading.Lock()
        self.layout = DelimitedRows(options.dialect_for(options.delimiter or ","), (), ())
        self._findings = self._sample(files)
        found = tuple(finding.column for finding in self._findings)
        is_typed = any(column.type != types.STR for column in found)  # else a row may equal it
        header = self.layout.header if is_typed else b""
        self.layout = replace(self.layout, columns=found, header=header)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None, "_pipes": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def confirm(self, used: tuple[int, ...]) -> None:
        """Reports what is uncertain about the file and these columns."""
        if self._model is None:
            return
        findings = [self._findings[index] for index in used]
        if doubt := next((finding.doubt for finding in findings if finding.doubt), None):
            raise option_error(f"{shown_path(self._model.path)}: {doubt}")
        guesses = [*self.guesses.items(), *(f.guess for f in findings if f.guess)]
        self._tell(self._model.path, guesses)

    def splits(
        self, path: str, layout: DelimitedRows, cells: tuple[Any, ...], size: int, direct: int
    ) -> Iterator[Split]:
        """Cut one file. `layout` is the job's, and `cells` are those of the file's partitions."""
        file = self._pipes.pop(path, None) or CsvFile(path, self.options, self._decoding)
        if (shape := self._shape(path, file)) is None:
            return
        if self._model is None:
            raise InputError(f"{shown_path(path)} was empty at first; call read_csv() again")
        self._tell(path, list(shape.guesses.items()))
        reading = replace(self._reading(path, shape, layout), partition_cells=cells)
        yield from file.splits(reading, shape.offset, size, direct)

    def _tell(self, path: str, guesses: list[tuple[str, str]]) -> None:
        """Warn of one guess for each topic, once: one file speaks for those like it."""
        by_topic = dict(reversed(guesses))
        with self._lock:
            news = [guess for topic, guess in by_topic.items() if topic not in self._said]
            self._said.update(by_topic)
        if news:
            notices.warn("; ".join(reversed(news)), InputWarning, f"{shown_path(path)}:")

    def _shape(self, path: str, file: CsvFile) -> Sniffed | None:
        options, model = self.options, self._model
        is_alike = model and model.shape.header and file.head.startswith(model.top)
        if model and is_alike and (path == model.path or not model.shape.spare):
            return model.shape
        if own := _own_shape(file, options):
            return own
        if options.header is None and not options.is_header:
            has_header = (model and model.shape.header and not options.by_position) or _is_own(file)
            options = replace(options, header=True if has_header else None)
        shape = shape_of(file.head, file.where, options)
        if shape is None and not file.is_whole:
            raise InputError(f"{shown_path(path)} starts with too many blank lines or comments")
        return shape

    def _reading(self, path: str, shape: Sniffed, common: DelimitedRows) -> Reading:
        assert self._model is not None
        places = tuple(range(len(common.columns)))
        if shape.labels and self.labels and shape.labels != self.labels:
            own, wanted = (
                infer_types.names_of([label.casefold() for label in labels])
                for labels in (shape.labels, self.labels)
            )
            if sorted(own) == sorted(wanted):
                places = tuple(map(own.index, wanted))
            elif not self.options.by_position or len(own) != len(wanted):
                raise InputError(
                    f"{shown_path(path)} has the columns {', '.join(shape.labels)}, but "
                    f"{shown_path(self._model.path)} has {', '.join(self.labels)}; "
                    "read such files apart"
                )
        if shape.width + shape.spare < len(places) and not self.options.fill:
            raise InputError(
                f"{shown_path(path)} has {shape.width} columns, and "
                f"{shown_path(self._model.path)} has {len(places)}; read such files apart"
            )
        spare = max(0, shape.width + shape.spare - len(places)) if shape.spare else 0
        is_same = (shape.dialect, spare) == (common.dialect, common.spare)
        if is_same and list(places) == sorted(places):
            return Reading(common, places, self.options)
        header = shape.header if common.header else b""
        layout = replace(common, dialect=shape.dialect, spare=spare, header=header)
        return Reading(layout, places, self.options, common)

    def _sample(self, files: list[str]) -> list[infer_types.Finding]:
        rows: list[list[bytes]] = []
        sampled = seen = 0
        is_partial = False
        for path in files:
            file = CsvFile(path, self.options, self._decoding)
            if paths.is_pipe(path):
                self._pipes[path] = file
            if (shape := self._shape(path, file)) is None:
                continue
            if self._model is None:
                self._adopt(path, file, shape)
            text = file.head[shape.offset :]
            lines = lines_of(text, shape.dialect, len(text) if file.is_whole else _SAMPLE)
            rows += _cells(lines, self._reading(path, shape, self.layout))
            last = next(filter(None, rows[-1]), b"") if rows and file.is_whole else b""
            if is_total(last) and not (_is_own(file) or shape.dialect.is_gpmr_tsv):
                guess = f"the last row, {shown(last)}, may be a total, but is a row"
                self.guesses.setdefault("total", guess)
            sampled, seen = sampled + len(text), seen + 1
            if sampled >= _SAMPLE or (rows and seen >= _MOST_SAMPLED_FILES):
                is_partial = not file.is_whole or path != files[-1]
                break
        self.layout = replace(self.layout, empty=not rows)
        if self._model is None:
            return [
                infer_types.Finding(CsvColumn(name, types.STR)) for name in self.options.names or ()
            ]
        splitter, names = splitter_of(self.layout.dialect), self.layout.names
        written = [list(dict.fromkeys(column)) for column in zip(*rows, strict=True)]
        written = written or [[] for _ in names]
        self.first_rows = [splitter.texts(row) for row in rows[:10]]
        quoted = [all(map(splitter.is_quoted, filter(None, column))) for column in written]
        samples = list(map(splitter.texts, written))
        return infer_types.findings(
            samples, quoted, self.layout, self.options, is_partial=is_partial
        )

    def _adopt(self, path: str, file: CsvFile, shape: Sniffed) -> None:
        options = self.options
        guarded = _is_own(file) and bool(shape.header)
        labels = [unguarded(label) if guarded else label for label in shape.labels or ()]
        names = options.names or infer_types.names_of(labels or [""] * shape.width)
        if len(names) != shape.width:
            raise InputError(
                f"{shown_path(path)} has {shape.width} columns, but there are {len(names)} names"
            )
        self._model = _Model(path, shape, file.head[: shape.offset])
        self.labels, self.guesses = shape.labels, dict(shape.guesses)
        found = tuple(CsvColumn(name, types.STR) for name in names)
        self.layout = DelimitedRows(
            shape.dialect,
            found,
            (),
            shape.spare,
            options.fill,
            options.strip,
            shape.header,
            guarded,
            keep_empty_rows=options.keep_empty_rows,
        )


def is_total(cell: bytes) -> bool:
    """Whether a row that starts with this cell is named as a sum of the others would be."""
    return bool(_TOTAL.fullmatch(cell))


def _is_own(file: CsvFile) -> bool:
    """`Result.write` gives a byte order mark, a header in quotes, and no returns."""
    return file.has_mark and bool(_QUOTED_HEADER.match(file.head))


def _own_shape(file: CsvFile, options: CsvOptions) -> Sniffed | None:
    """Return the shape of a file whose start is just as gpmr writes CSV, and so needs no guess."""
    fits = options.header is not False and options.delimiter in (None, ",") and options.quote == '"'
    if not fits or options.is_header or not _is_own(file):
        return None
    dialect = options.dialect_for(",")
    shape, split = by_first_line(file.head, 0, dialect, has_header=True), splitter_of(dialect).split
    if not shape or not all(shape.labels or ()):
        return None
    rows = (split(line) or [] for line in lines_of(file.head, dialect, _OWN_START))
    are_own = all(len(row) == shape.width and all(map(_OWN_CELL.fullmatch, row)) for row in rows)
    return shape if are_own else None


def _cells(lines: list[bytes], reading: Reading) -> list[list[bytes]]:
    """Of the sound rows. The others will be refused in their turn."""
    reader, layout, rows = reading.reader, reading.layout, []
    splitter = splitter_of(layout.dialect)
    width = 0 if reading.compiled or layout.spare else len(layout.columns)
    for line in lines:
        found = splitter.split(line) or []
        # Every job waits for this, so the usual row takes a short way.
        if len(found) == width > 0 and line[:1].isalnum() and line.rstrip(b"\r") != layout.header:
            rows.append(found)
        elif reader.is_row(line) and not splitter.is_remark(line):
            with suppress(InputError):
                rows.append(reader.cells(line))
    return rows
