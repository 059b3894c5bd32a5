"""The records that a run skipped, as its report shows them."""

from __future__ import annotations

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from gpmr.io.fs import paths, remote
from gpmr.io.text import line_numbers
from gpmr.model.errors import InputError
from gpmr.model.outcomes.skips import Skip
from gpmr.model.sources import Location, shown_path
from gpmr.model.support.urls import without_secrets

# Lines are counted at once if that reads at most this much. More would delay the end of the run.
_MAX_EAGER_BYTES = 16 << 20


@dataclass(frozen=True, kw_only=True)
class SkippedRecord:
    """A record or a key on which a function failed under `run(on_error="skip")`.

    `Report.skipped_records` lists them, and `str()` describes one in a line.

    Attributes:
        file: The file that holds the record, or None. A URL has stars in place of its secrets.
        line: The record's line in a text, or its row in a Parquet file, from 1. It is None for
            other records, and if the file changed before its lines were counted.
        index: The position from 0 of a record that is not in a text. A key has no `file`,
            `line` or `index`.
        text: Up to 200 characters of the record's or the key's repr. Columns that the mapper
            never reads show as None.
        error: The exception's class and the start of its message.
        function: The name of the mapper or reducer that raised it.
    """

    file: str | None
    line: int | None
    index: int | None
    text: str
    error: str
    function: str

    @property
    def _place(self) -> str:
        """The record's location, in words."""
        if self.file is None and self.index is None:
            return "a key"
        if self.file is not None and self.index is not None:
            return f"{shown_path(self.file)}, row {self.line}"
        return str(Location(self.file, self.line, self.index))

    def __str__(self) -> str:
        return f"{self._place}: {self.function} failed on {self.text}: {self.error}"


class SkipList:
    """One step's skipped records, whose line numbers are found when they are first needed.

    Line numbers take another pass over the files. A short pass is made at once. A long one waits
    until the records are asked for, and a file that has changed by then gives no line numbers.
    """

    def __init__(self, skips: list[Skip]) -> None:
        self._skips = skips
        self._offsets: dict[str, list[int]] = defaultdict(list)
        for skip in skips:
            if skip.file and skip.offset:
                self._offsets[skip.file].append(skip.offset)
        self._paths = {
            file: file if remote.is_url(file) else os.path.abspath(file) for file in self._offsets
        }
        self._stamps = paths.inspect_all(_stamp, list(self._paths.values()))
        is_quick = sum(map(max, self._offsets.values())) <= _MAX_EAGER_BYTES
        if is_quick or any(file in remote.peer_files for file in self._offsets):
            self.records  # noqa: B018  (another node lends its files only during the run)

    @cached_property
    def records(self) -> tuple[SkippedRecord, ...]:
        """The records in input order, with their line numbers."""
        before: dict[str | None, dict[int, int]] = {}
        for (file, path), stamp in zip(self._paths.items(), self._stamps, strict=True):
            with suppress(InputError):
                if _stamp(path) == stamp:
                    before[file] = line_numbers.lines_before(path, self._offsets[file])
        return tuple(_record(skip, before.get(skip.file)) for skip in self._skips)


def _record(skip: Skip, lines_before: dict[int, int] | None) -> SkippedRecord:
    function, text, error, file, line, index, offset, _ = skip
    if line and offset:
        line = line + lines_before[offset] if lines_before else None
    file = file and without_secrets(file)
    return SkippedRecord(
        file=file, line=line, index=index, text=text, error=error, function=function
    )


def _stamp(path: str) -> object:
    """Return something that changes whenever the file does, or None if it is gone."""
    try:
        changed = remote.stamp(path) if remote.is_url(path) else paths.changed_at(path)
        return paths.size_of(path), changed
    except (InputError, OSError):
        return None
