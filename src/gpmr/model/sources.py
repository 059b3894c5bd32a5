"""What the engine needs from any input: a source is cut into splits, which load as chunks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpmr.model.types import Type

Bytes = NDArray[np.uint8]
Allocate = Callable[[int], Bytes]
"""Gives a buffer of that size, with readable padding behind it. It may reuse the last one."""

PADDING = 128


def allocate(size: int) -> Bytes:
    return np.empty(size + PADDING, np.uint8)[:size]


@dataclass(frozen=True)
class Lines:
    """UTF-8 text in which every line ends with a newline, whose offset is the line's position."""


@dataclass(frozen=True)
class ArrayRows:
    """The rows of a C-ordered array; `shape` is that of one."""

    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class PackedRows:
    """Objects as model/rows.py packs them."""

    type: Type


Layout = Lines | ArrayRows | PackedRows


@dataclass(frozen=True)
class Location:
    file: str | None = None
    line: int | None = None
    index: int | None = None

    def __str__(self) -> str:
        return f"record {self.index}" if self.file is None else f"{self.file}, line {self.line}"


class Chunk(ABC):
    """A split's records, in memory."""

    @abstractmethod
    def packed(self) -> tuple[Bytes, int]:
        """The records in their source's layout, and their extent: bytes for lines, else rows."""

    @abstractmethod
    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        """The position and raw form of every record, or of those at ascending `positions`."""

    def decode(self, raw: Any) -> Any:
        """What the mapper is given. A failure here is that record's failure."""
        return raw

    @abstractmethod
    def locator(self, position: int) -> Callable[[], Location]:
        """Finds a record's place later, since that may mean reading its file. It can be pickled."""


class Split(ABC):
    """A part of the input that any worker can load. `size` is in its source's unit."""

    size: int

    @abstractmethod
    def load(self, allocate: Allocate) -> Chunk: ...

    def copies(self) -> dict[str, Any] | None:
        """Where devices may keep this split between jobs, by their name, if it is cached."""
        return None


@dataclass(frozen=True)
class Sizing:
    """How to cut a source: `chunk_size` bytes if given, else enough splits for every lane."""

    chunk_size: int | None
    preferred: int
    lanes: int

    def units(self, total: int, unit_bytes: int, least: int) -> int:
        if self.chunk_size is not None:
            return max(1, self.chunk_size // unit_bytes)
        spread = -(-total // (4 * self.lanes))
        return max(least, min(spread, self.preferred // unit_bytes))


class Source(ABC):
    unit = "records"

    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        """The splits in input order, and their total size if it is known."""
