"""The source behind `read_jsonl`: a JSON document on each line."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from gpmr.io.text.source import TextSource
from gpmr.io.text.splits import WrappedLines
from gpmr.model.sources import Allocate, Chunk, JsonLines, Layout, Location, Sizing, Split


class JsonSource(TextSource):
    """The JSON documents on the lines of text files. Blank lines are not records."""

    def __str__(self) -> str:
        return f"JSON {super().__str__()}"

    def layout(self) -> Layout:
        return JsonLines()

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        splits, total = super().splits(sizing)
        return (split.wrapped(_JsonSplit) for split in splits), total


class _JsonSplit(WrappedLines):
    """A split of lines that loads as a `_JsonChunk`."""

    def load(self, allocate: Allocate) -> Chunk:
        return _JsonChunk(self.lines.load(allocate))


@dataclass
class _JsonChunk(Chunk):
    """A chunk of lines whose records are parsed as JSON."""

    lines: Chunk

    def packed(self) -> tuple[Any, int]:
        return self.lines.packed()

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        return ((end, line) for end, line in self.lines.records(positions) if line.strip(b" \t\r"))

    def decode(self, raw: Any) -> Any:
        return json.loads(self.lines.decode(raw))

    def explain(self, error: Exception) -> str | None:
        if isinstance(error, UnicodeDecodeError):
            return self.lines.explain(error)
        problem = str(error)
        if isinstance(error, json.JSONDecodeError):
            problem = f"{error.msg} (character {error.pos + 1})"
        return f"the line is not JSON: {problem}. Each line must hold one whole document"

    def origin(self) -> tuple[str | None, int]:
        return self.lines.origin()

    def place(self, position: int) -> int:
        return self.lines.place(position)

    def locator(self, position: int) -> Callable[[], Location]:
        return self.lines.locator(position)
