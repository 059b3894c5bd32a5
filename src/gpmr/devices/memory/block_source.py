"""Blocks of pairs, and sorted groups, as the input of a reducer or of a further step."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from gpmr.devices.memory.host import HOST, MemorySpace, moved, moved_block
from gpmr.io.memory.items import RowChunk
from gpmr.model import sources, types
from gpmr.model.data import blocks, rows
from gpmr.model.data.blocks import Block, Column, Groups
from gpmr.model.sources import Allocate, Chunk, GroupRows, Location, PairRows, Split
from gpmr.model.types import NONE

ROWS_PER_BATCH = 1 << 14
"""How many rows become Python objects at a time."""
# Stored pairs need no buffer to be read into, and a core maps a usual chunk of them in less time
# than its Python takes under the interpreter lock.
_SPLIT_FACTOR = 4


@dataclass
class _InMemoryChunk(Split, RowChunk):
    """A split that is its own chunk, in a memory space. `first` numbers its first record."""

    space: MemorySpace
    first: int

    def load(self, allocate: Allocate) -> Chunk:
        return self

    def _by_key(self, keys: Column, position: int) -> Callable[[], Location]:
        with self.space.activate():
            return partial(Location, key=repr(self._cells(keys, np.array([position]))[0]))

    def _cells(self, column: Column, chosen: Any) -> list[Any]:
        """Return the chosen rows of a column as Python objects."""
        space = self.space
        return moved(
            space.take(moved(column, space.to_device), space.to_device(chosen)), space.to_host
        ).to_list()


@dataclass
class PairChunk(_InMemoryChunk):
    """A block whose records are its (key, value) pairs."""

    block: Block
    by_key: bool = False
    """Whether errors name a pair by its key, and not by its number."""

    def __post_init__(self) -> None:
        self.size = len(self.block)

    @property
    def layout(self) -> PairRows:
        return PairRows.of(self.block)

    def packed(self) -> tuple[Any, int]:
        return self.block, self.size

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        for chosen in _batches(self.size, positions):
            with self.space.activate():
                self.block = block = moved_block(self.block, self.space.to_device)
                pairs = zip(
                    self._cells(block.keys, chosen), self._cells(block.values, chosen), strict=True
                )
            yield from zip(chosen.tolist(), pairs, strict=True)

    def parts(self, count: int) -> list[PairChunk]:
        """Cut it into up to `count` consecutive chunks on the host, for worker processes."""
        block, edges = moved_block(self.block, self.space.to_host), _edges(self.size, count)
        return [
            PairChunk(HOST, self.first + a, block.slice(a, b), self.by_key)
            for a, b in pairwise(edges)
        ]

    def locator(self, position: int) -> Callable[[], Location]:
        return self._by_key(self.block.keys, position) if self.by_key else super().locator(position)

    def __getstate__(self) -> dict[str, Any]:
        with self.space.activate():
            return vars(self) | {
                "space": HOST,
                "block": moved_block(self.block, self.space.to_host),
            }


@dataclass
class GroupChunk(_InMemoryChunk):
    """Groups whose records are a key and the list of its values."""

    groups: Groups
    reads_keys: bool = True
    records_per_group: int = 0
    """In a scan, how many input records each group stands for. Its key is then a fold's state."""

    def __post_init__(self) -> None:
        self.size = len(self.groups)

    @property
    def layout(self) -> GroupRows:
        """The types of its keys and values.

        Unless it `reads_keys`, the keys count as None, so that one build serves all types of them.
        """
        groups = self.groups
        keys = groups.keys.types if self.reads_keys else (NONE,)
        return GroupRows(keys, groups.values.types, groups.ordered is not None)

    def packed(self) -> tuple[Any, int]:
        return self.groups, self.size

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        space, groups = self.space, self.groups
        for batch in _batches(self.size, positions):
            with space.activate():
                starts, ends = (
                    space.to_host(space.pick(groups.starts, space.to_device(batch + n)))
                    for n in (0, 1)
                )
            cuts = np.flatnonzero(np.diff(np.cumsum(ends - starts) // ROWS_PER_BATCH)) + 1
            for chosen, firsts, sizes in zip(
                *(np.split(a, cuts) for a in (batch, starts, ends - starts)), strict=True
            ):
                edges = list(pairwise([0, *np.cumsum(sizes).tolist()]))
                with space.activate():
                    columns = [self._cells(groups.keys, chosen)]
                    for column in filter(None, (groups.values, groups.ordered)):
                        cells = self._cells(column, rows.spread(firsts, sizes))
                        columns.append([cells[a:b] for a, b in edges])
                yield from zip(chosen.tolist(), zip(*columns, strict=True), strict=True)

    def decode(self, raw: Any) -> Any:
        return raw[1]

    def arguments(self, raw: Any) -> tuple[Any, ...]:
        return tuple(raw)

    def locator(self, position: int) -> Callable[[], Location]:
        if self.records_per_group:
            return partial(Location, index=self.first + position * self.records_per_group)
        return self._by_key(self.groups.keys, position)

    def parts(self, count: int) -> list[GroupChunk]:
        """Cut it into up to `count` consecutive chunks on the host, for worker processes."""
        fetch, whole = self.space.to_host, self.groups
        keys, starts = moved(whole.keys, fetch), fetch(whole.starts)
        found = []
        for a, b in pairwise(_edges(self.size, count)):
            low, high = int(starts[a]), int(starts[b])
            ordered = whole.ordered and moved(whole.ordered.slice(low, high), fetch)
            values = moved(whole.values.slice(low, high), fetch)
            groups = Groups(keys.slice(a, b), starts[a : b + 1] - low, values, ordered)
            first = self.first + a * self.records_per_group
            found.append(replace(self, space=HOST, first=first, groups=groups))
        return found


class LazyValues(Sequence[Any]):
    """The values of a key that has more than fit in memory, read as they are needed."""

    def __init__(self, space: MemorySpace, columns: list[Column]) -> None:
        self._space = space
        self._parts = [
            column.slice(at, min(at + ROWS_PER_BATCH, column.count))
            for column in columns
            for at in range(0, column.count, ROWS_PER_BATCH)
        ]
        self._starts = [0, *accumulate(part.count for part in self._parts)]
        self._recent: dict[int, tuple[list[Any], bytes | None]] = {}

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Any]:
        for number in range(len(self._parts)):
            yield from self._part(number)

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[at] for at in chosen]
        number = bisect_right(self._starts, chosen) - 1
        return self._part(number)[chosen - self._starts[number]]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def __repr__(self) -> str:
        return f"{len(self):,} values"

    def _part(self, number: int) -> list[Any]:
        """Return one batch as Python objects. The last two are kept, and any that was changed."""
        if number not in self._recent:
            if len(self._recent) == 2:
                self._put_back(next(iter(self._recent)))
            with self._space.activate():
                cells = moved(self._parts[number], self._space.to_host).to_list()
            can_change = not all(map(types.is_immutable, self._parts[number].types))
            self._recent[number] = cells, rows.pickled(cells) if can_change else None
        return self._recent[number][0]

    def _put_back(self, number: int) -> None:
        cells, as_read = self._recent.pop(number)
        if as_read is not None and rows.pickled(cells) != as_read:
            self._parts[number] = blocks.of_values(cells)


@dataclass
class HugeGroup(_InMemoryChunk):
    """One key with its `LazyValues` for CPython, and perhaps as `groups` for compiled code."""

    group: tuple[Any, ...]
    groups: Groups | None = None
    layout: GroupRows | None = None
    size = 1

    def packed(self) -> tuple[Any, int]:
        return self.groups or self.group, 1

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        return enumerate([self.group])

    def decode(self, raw: Any) -> Any:
        return raw[1]

    def arguments(self, raw: Any) -> tuple[Any, ...]:
        return self.group

    def locator(self, position: int) -> Callable[[], Location]:
        return partial(Location, key=repr(self.group[0]))


class BlockSource(sources.Source):
    """The pairs of a step that has run, as a source. `first` numbers the first pair."""

    in_memory = True

    def __init__(self, space: MemorySpace, blocks: list[Block], first: int = 0) -> None:
        self._space = space
        self.blocks = blocks
        self._first = first

    def __str__(self) -> str:
        return f"{sum(map(len, self.blocks)):,} pairs"

    def layout(self) -> PairRows:
        return joint_layout([PairRows(b.keys.types, b.values.types) for b in self.blocks])

    def user_code(self) -> list[Any]:
        return [self.layout()]

    def host_bytes(self) -> int | None:
        return None if self._space.xp is not np else self.rough_bytes()

    def rough_bytes(self) -> int:
        return sum(block.nbytes for block in self.blocks)

    def identity(self) -> Any:
        splits, _ = self.splits(sources.Sizing(None, 0, 1, rows=ROWS_PER_BATCH))
        chunks = (split.load(sources.allocate) for split in splits)
        return sources.LazyIdentity(pair for chunk in chunks for _, pair in chunk.records())

    def placed(self) -> sources.Source | None:
        return self

    def splits(self, sizing: sources.Sizing) -> tuple[Iterator[Split], int | None]:
        total = sum(map(len, self.blocks))
        each = sum(block.nbytes for block in self.blocks) // max(1, total) + 1
        preferred = max(
            sizing.preferred, min(_SPLIT_FACTOR * sizing.preferred, sizing.largest // 4)
        )
        larger = replace(sizing, preferred=preferred).for_resident_input()
        return self._cut(sizing.rows or larger.units(total, each, 1)), total

    def _cut(self, step: int) -> Iterator[Split]:
        first = self._first
        for block in self.blocks:
            for at in range(0, len(block), step):
                with self._space.activate():
                    part = block.slice(at, min(at + step, len(block)))
                yield PairChunk(self._space, first + at, part)
            first += len(block)


def joint_layout(layouts: Sequence[PairRows]) -> PairRows:
    """Return the layout that has every type of key and of value in these."""
    keys = dict.fromkeys(type_ for layout in layouts for type_ in layout.keys)
    values = dict.fromkeys(type_ for layout in layouts for type_ in layout.values)
    return PairRows(tuple(keys) or (NONE,), tuple(values) or (NONE,))


def _batches(size: int, positions: Iterable[int] | None) -> list[Any]:
    chosen = np.arange(size) if positions is None else np.fromiter(positions, np.int64)
    return [chosen[at : at + ROWS_PER_BATCH] for at in range(0, len(chosen), ROWS_PER_BATCH)]


def _edges(size: int, count: int) -> list[int]:
    return sorted({size * part // count for part in range(count + 1)})
