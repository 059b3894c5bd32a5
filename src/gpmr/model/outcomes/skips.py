"""What is kept of the records that fail under `on_error="skip"`."""

from __future__ import annotations

from typing import NamedTuple

from gpmr.model.support.urls import without_secrets

MAX_SKIPS = 1000
"""A run describes this many of its skipped records, and only counts the rest."""


class Skip(NamedTuple):
    """A skipped record, as plain data that a checkpoint can hold."""

    function: str
    text: str
    error: str
    file: str | None
    line: int | None
    index: int | None  # type: ignore[assignment]
    offset: int = 0
    """The byte of the file from which `line` counts. The lines before it are counted later."""
    task: int = 0
    """The number of the task that met it. Tasks end in any order, but are numbered in order."""

    def for_storing(self) -> Skip:
        """Return it without a URL's secrets, and so without a line that only they could find."""
        if self.file is None or (file := without_secrets(self.file)) == self.file:
            return self
        return self._replace(file=file, line=None if self.offset else self.line, offset=0)
