"""Writes a stream of blocks as the files of a folder, on all cores and in bounded memory.

The work is a chain of generators. Those that touch the data run ahead on many threads, and those
between them, which keep the order, take a moment for each piece:

    cut → convert → deal → pack → place → write → seal

Every step of a piece must win the interpreter lock back, so pieces are large. Only packing, which
is slow, takes smaller parts of them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial, reduce
from itertools import chain, pairwise, repeat
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpmr.devices.memory.buffers import BufferPool
from gpmr.devices.memory.host import MemorySpace
from gpmr.io.folders.draft import Draft
from gpmr.io.fs import prefetch
from gpmr.model.data.blocks import Block
from gpmr.model.plan import WriterBudget
from gpmr.model.support.frozen import frozen
from gpmr.results.arrow import conversion
from gpmr.results.folders import batching
from gpmr.results.folders.accounts import WrittenFile, WrittenFiles
from gpmr.results.folders.batching import PendingParts
from gpmr.results.folders.columns import Naming
from gpmr.results.folders.files import FileFormat, Piece, Segment
from gpmr.results.folders.growing import MAX_FILE_BYTES, Destination, FileSet, GrowingFile
from gpmr.results.folders.partitioning import FolderFinder
from gpmr.results.text.lines import suits_cores
from gpmr.tasks.base.block_store import Blocks

T = TypeVar("T")

_MAX_CPU_PIECE_BYTES, _MAX_GPU_PIECE_BYTES = 32 << 20, 128 << 20
# Blocks are gathered up to this share of the largest piece. It is more with partitions, each of
# whose parts costs some Python.
_MIN_PIECE_SHARE, _MIN_PARTITIONED_PIECE_SHARE = 1 / 4, 1 / 2
_MAX_GPU_CONVERTERS = 6  # more only share the link, so that the first piece arrives later


@frozen
class FolderPlan:
    """What is written, and into which draft. `kept` is the schema of the files that stay."""

    format: FileFormat
    naming: Naming
    draft: Draft
    kept: str | None = None
    file_size: int | None = None


class _Converted(NamedTuple):
    """A piece's series and schema, and the folder, number of rows and data of each part."""

    series: int
    schema: Any
    parts: list[tuple[str, int, Any]]


class _Packed(NamedTuple):
    """Some segments with their destinations, their schema in files and their number of rows."""

    segments: list[tuple[Destination, Segment]]
    schema: Any
    rows: int


class _Writes(NamedTuple):
    """Writes for one thread, their number of rows, and the files that are full after them."""

    calls: list[Callable[[], None]]
    rows: int
    full: list[GrowingFile]


class FolderWriter:
    """One pass over some blocks. `advance` is told the number of rows of each write."""

    def __init__(
        self,
        plan: FolderPlan,
        space: MemorySpace,
        budget: WriterBudget,
        advance: Callable[[int], object],
    ) -> None:
        self._plan, self._format, self._naming = plan, plan.format, plan.naming
        self._space = space
        self._budget = budget
        self._advance = advance
        largest = min(budget.piece, (plan.file_size or MAX_FILE_BYTES) // 2 + 1)
        self._piece_bytes = min(
            largest, _MAX_CPU_PIECE_BYTES if space.xp is np else _MAX_GPU_PIECE_BYTES
        )
        self._part_bytes = min(largest, plan.format.max_part_bytes)
        self._pool = BufferPool()
        self._files = FileSet(plan.format, plan.draft, plan.file_size)
        self._schemas: dict[int, Any] = {}  # of each series so far
        self._names: dict[GrowingFile, str] = {}

    def write(self, blocks: Iterable[tuple[int, Block]]) -> WrittenFiles | None:
        """Write all the blocks, and return their files, or None if there are no records."""
        if (first := next(pieces := self._cut(blocks), None)) is None:
            return None
        self._naming = self._naming.resolved(self._space, first[1][0])
        self._finder = FolderFinder(self._naming, self._pool)
        threads = self._budget.threads
        on_cores = self._space.xp is np or suits_cores(first[1][0])
        converters = threads if on_cores else min(threads, _MAX_GPU_CONVERTERS)
        with ExitStack() as stack:

            def ahead(function: Callable[[Any], T], items: Any, **sizes: int) -> Iterator[T]:
                found = prefetch.map_ahead(function, items, **{"threads": threads, **sizes})  # type: ignore[arg-type]
                return stack.enter_context(closing(found))

            stack.callback(self._discard_unsealed)
            converted = ahead(self._convert, chain([first], pieces), threads=converters)
            packed = ahead(self._pack, self._deal(converted), queued=threads)
            written = ahead(_run, self._place(packed))
            for names in ahead(_sealed, self._full(written)):
                self._names.update(names)
        in_order = sorted(self._files.destinations.items(), key=lambda item: item[1].series)
        return WrittenFiles(
            [WrittenFile(to.folder, self._names[file], file.schema) for file, to in in_order],
            reduce(self._format.joint, map(self._schemas.get, sorted(self._schemas))),
            self._finder.classes,
        )

    def _cut(self, blocks: Iterable[tuple[int, Block]]) -> Iterator[tuple[int, list[Block]]]:
        share = _MIN_PARTITIONED_PIECE_SHARE if self._naming.partition_by else _MIN_PIECE_SHARE
        least = int(share * self._piece_bytes)
        cut = (
            (series, piece)
            for series, block in blocks
            for piece in conversion.cut(Blocks(self._space, [block]), self._piece_bytes_for(block))
        )
        return batching.pieces(cut, least, self._piece_bytes * self._budget.threads // 2)

    def _piece_bytes_for(self, block: Block) -> int:
        return (
            min(self._piece_bytes, _MAX_CPU_PIECE_BYTES)
            if suits_cores(block)
            else self._piece_bytes
        )

    def _convert(self, piece: tuple[int, list[Block]]) -> _Converted:
        with (space := self._space).activate():
            series, block = piece[0], space.joined(piece[1])
        piece[1].clear()
        folders, starts = [""], np.array([0, len(block)])
        if self._naming.partition_by:
            block, folders, starts = self._finder.sort(space, block)
        edges = _refined(starts.tolist(), len(block) * self._part_bytes // block.nbytes + 1)
        owners = np.searchsorted(starts, edges[:-1], "right") - 1
        cut = Piece(space, block, np.array(edges), self._naming, self._pool)
        schema, parts = self._format.convert(cut, self._schemas.get(series))
        found = zip(owners.tolist(), pairwise(edges), parts, strict=True)
        return _Converted(
            series, schema, [(folders[at], b - a, part) for at, (a, b), part in found]
        )

    def _deal(self, converted: Iterable[_Converted]) -> Iterator[tuple[list[PendingParts], Any]]:
        """Yield lists of the parts that are ready to be packed, with their schema in files."""
        format, least = self._format, self._part_bytes // 4
        dealer = batching.Dealer(min(format.segment_bytes, least), self._budget.held)
        gathered = partial(prefetch.gathered, size_of=attrgetter("size"), least=least)
        whole = in_files = None
        for series, schema, parts in converted:
            if schema != (known := self._schemas.get(series)):
                self._schemas[series] = schema if known is None else format.joint(known, schema)
                if (wider := schema if whole is None else format.joint(whole, schema)) != whole:
                    whole, own = wider, format.in_files(wider, self._naming, self._plan.kept)
                    in_files = in_files if own == in_files else own  # files compare it by identity
            yield from zip(gathered(dealer.deal(series, parts)), repeat(in_files))
        yield from zip(gathered(dealer.rest()), repeat(in_files))

    def _pack(self, ready: tuple[list[PendingParts], Any]) -> _Packed:
        batch, schema = ready
        segments = [(own.destination, self._format.pack(own.parts, schema)) for own in batch]
        packed = _Packed(segments, schema, sum(own.rows for own in batch))
        batch.clear()
        return packed

    def _place(self, packed: Iterable[_Packed]) -> Iterator[_Writes]:
        files = self._files
        for segments, schema, rows in packed:
            calls = [files.place(destination, schema, segment) for destination, segment in segments]
            yield _Writes(calls, rows, files.take_full())
        yield _Writes([], 0, files.take_full(is_over=True))

    def _full(self, written: Iterable[_Writes]) -> Iterator[list[GrowingFile]]:
        """Yield the files whose writes have all been made, in lists for one thread."""
        for writes in written:
            self._advance(writes.rows)
            count = min(len(writes.full), self._budget.threads)
            yield from (writes.full[first::count] for first in range(count))

    def _discard_unsealed(self) -> None:
        for file in self._files.destinations.keys() - self._names.keys():
            file.discard()


def _refined(edges: list[int], most_rows: int) -> list[int]:
    """Return the edges of some ranges of rows, with more that cut the long ones evenly."""
    found = [0]
    for start, stop in pairwise(edges):
        count = -(-(stop - start) // most_rows)
        found += [start + (stop - start) * part // count for part in range(1, count + 1)]
    return found


def _sealed(files: list[GrowingFile]) -> dict[GrowingFile, str]:
    return {file: file.seal() for file in files}


def _run(writes: _Writes) -> _Writes:
    for call in writes.calls:
        call()
    writes.calls.clear()
    return writes
