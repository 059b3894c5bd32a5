"""The first records of a source, in its own layout and with their own locations."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from gpmr.model import sources
from gpmr.model.plan import PREFIX_SPLIT_BYTES
from gpmr.model.sources import Chunk, Layout, Lines, Location, Sizing, Source, Split


class LimitedSource(Source):
    """The first `count` records of a source. Its small splits are loaded in turn, and counted."""

    def __init__(self, source: Source, count: int) -> None:
        self._source = source
        self._count = count

    def __str__(self) -> str:
        return f"{self._source}, the first {self._count:,}"

    def layout(self) -> Layout:
        return self._source.layout()

    def repeatable(self) -> bool:
        return self._source.repeatable()

    def host_bytes(self) -> int:
        likely = self._count * sources.LONG_RECORD_BYTES
        return min(likely, self._source.host_bytes() or likely)

    def identity(self) -> Any:
        return self._source.identity(), self._count

    def input_names(self) -> list[str]:
        return self._source.input_names()

    def user_code(self) -> list[Any]:
        return self._source.user_code()

    def field_names(self) -> tuple[str, ...] | None:
        return self._source.field_names()

    def arrow_schema(self) -> Any:
        return self._source.arrow_schema()

    def projected(self, used: frozenset[int]) -> Source:
        return LimitedSource(self._source.projected(used), self._count)

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        size = min(sizing.chunk_size or PREFIX_SPLIT_BYTES, PREFIX_SPLIT_BYTES)
        small = Sizing(size, size, 1, keep=sizing.keep, ahead=size, largest=sizing.largest)
        return self._loaded(replace(small, apart=sizing.apart)), None

    def _loaded(self, sizing: Sizing) -> Iterator[Split]:
        left = self._count
        splits = self._source.splits(sizing)[0]
        while left and (split := next(splits, None)):
            chunk = split.load(sources.allocate)
            if positions := [position for position, _ in islice(chunk.records(), left)]:
                left -= len(positions)
                cut = _CutChunk(chunk, self.layout(), positions)
                yield sources.PreloadedSplit(cut, len(positions))


@dataclass
class _CutChunk(Chunk):
    """The start of a chunk, whose records are those at `positions`.

    Its packed form is a copy, since one that has been sent to a cluster has lost its padding.
    """

    whole: Chunk
    layout: Layout
    positions: list[int]

    def __post_init__(self) -> None:
        self.text_unit = self.whole.text_unit

    def packed(self) -> tuple[Any, int]:
        (data, extent), cut = self.whole.packed(), self.positions[-1] + 1
        if not isinstance(self.layout, Lines):
            return (sources.padded(data) if isinstance(data, np.ndarray) else data), cut
        trailer = data[extent + -extent % 8 :] if self.layout.has_trailer else data[:0]
        gap = np.zeros(-cut % 8 if len(trailer) else 0, np.uint8)
        return sources.padded(np.concatenate([data[:cut], gap, trailer])), cut

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        return self.whole.records(self.positions if positions is None else positions)

    def decode(self, raw: Any) -> Any:
        return self.whole.decode(raw)

    def explain(self, error: Exception) -> str | None:
        return self.whole.explain(error)

    def first_line(self, lines_before: Callable[[int], int]) -> int:
        return self.whole.first_line(lines_before)

    def origin(self) -> tuple[str | None, int]:
        return self.whole.origin()

    def locator(self, position: int) -> Callable[[], Location]:
        return self.whole.locator(position)
