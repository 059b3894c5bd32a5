"""Lines with a place, by which `Dataset.sample` draws: a hash of the file plus an offset."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpmr.io.text.jsonl import JsonSource
from gpmr.io.text.located import NO_NAME, SEGMENT_ENTRY_BYTES
from gpmr.io.text.source import TextSource
from gpmr.io.text.splits import ChunkSegment, LineChunk, WrappedLines
from gpmr.model.sources import (
    Allocate,
    Chunk,
    Layout,
    Location,
    PlacedJsonLines,
    PlacedLines,
    Sizing,
    Source,
    Split,
)
from gpmr.model.support.stable_hash import stable_hash


class PlacedText(TextSource):
    """The lines of text files, with their places."""

    def layout(self) -> Layout:
        return PlacedLines()

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        splits, total = super().splits(sizing)
        return (split.wrapped(_PlacedSplit) for split in splits), total


class PlacedJson(JsonSource, PlacedText):
    """The documents of JSON Lines files, with their places."""

    def layout(self) -> Layout:
        return PlacedJsonLines()


def lines_of(source: Source) -> Source | None:
    """Return the source of plain lines or of JSON Lines with places, and for any other None."""
    if not isinstance(source, TextSource) or type(source) not in (TextSource, JsonSource):
        return None
    class_ = PlacedJson if isinstance(source, JsonSource) else PlacedText
    return class_(source.input_names(), source._encoding)


class _PlacedSplit(WrappedLines):
    """A split of lines that loads as a `_PlacedChunk`."""

    def load(self, allocate: Allocate) -> Chunk:
        table_bytes = 16 + SEGMENT_ENTRY_BYTES * len(self.lines.paths())
        return _PlacedChunk(self.lines.load(lambda size: allocate(size + table_bytes)))


@dataclass
class _PlacedChunk(Chunk):
    """Lines that are followed by a table of their segments, whose offsets are places."""

    lines: LineChunk

    def packed(self) -> tuple[Any, int]:
        segments, (_, size) = self.lines.segments, self.lines.packed()
        entries = (word for one in segments for word in (one.start, _place_of(one), 0, NO_NAME))
        table = np.array([len(segments), *entries], np.uint64)
        return self.lines.followed_by(bytes(-size % 8) + table.tobytes()), size

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        return self.lines.records(positions)

    def decode(self, raw: Any) -> Any:
        return self.lines.decode(raw)

    def origin(self) -> tuple[str | None, int]:
        return self.lines.origin()

    def place(self, position: int) -> int:
        segment = self.lines.segment_at(position)
        return _place_of(segment) + position - segment.start

    def locator(self, position: int) -> Callable[[], Location]:
        return self.lines.locator(position)


def _place_of(segment: ChunkSegment) -> int:
    return stable_hash(segment.text.path) + segment.offset
