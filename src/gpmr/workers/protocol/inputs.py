"""A task's input: splits of a source, or parts of the outputs that workers hold."""

from __future__ import annotations

import random
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import attrgetter, methodcaller
from typing import Any

from gpmr.devices.memory.block_source import BlockSource
from gpmr.io.fs import prefetch
from gpmr.io.memory.cached import CachedChunk, CachedPartition
from gpmr.model.sources import Layout, Sizing, Source, Split, UnopenedSplit
from gpmr.model.support.frozen import frozen
from gpmr.tasks.base.block_store import BlockStore
from gpmr.tasks.base.context import TaskContext
from gpmr.workers.protocol.output_store import FetchRequest
from gpmr.workers.protocol.outputs import OutputPiece
from gpmr.workers.protocol.selections import OutputRef, OutputSelection, RowSelection

Manifest = dict[str, list[OutputRef]]
"""Where some outputs are, by the workers that hold them."""
Fetch = Callable[[str, FetchRequest], Iterator[tuple[OutputPiece, bool]]]
"""Gives each piece with whether it is a fresh copy, and so needs a place."""
Cache = dict[tuple[str, int], list[Split]]


@frozen
class PairRange:
    """Some of an earlier step's pairs."""

    manifest: Manifest
    rows: RowSelection


class InputReader:
    """For one attempt. `samples` is how many of its keys the driver wants to see."""

    def __init__(
        self, context: TaskContext, worker: str, fetch: Fetch, cache: Cache, samples: int
    ) -> None:
        self.context = context
        self.samples = samples
        self.moved_bytes = 0
        self._worker = worker
        self._fetch = fetch
        self._cache = cache
        self._lock = threading.Lock()

    def gather(self, manifest: Manifest, selection: OutputSelection) -> list[OutputPiece]:
        """In the order of their tasks. What does not fit in memory is spilled."""

        def take(holder: str) -> list[OutputPiece]:
            found = []
            for piece, is_copy in self._fetch(holder, FetchRequest(manifest[holder], selection)):
                with self._lock:
                    self.moved_bytes += piece.block.nbytes * (holder != self._worker)
                with self.context.space.activate():
                    found.append(
                        piece._replace(block=store.keep(piece.block)) if is_copy else piece
                    )
            return found

        # In an order of its own, or every worker would turn to the same holder at once.
        store, holders = BlockStore.of(self.context), random.sample(list(manifest), len(manifest))
        with self.context.stage("shuffle"):
            parts = prefetch.map_ahead(take, holders) if len(holders) > 1 else map(take, holders)
            return sorted((piece for part in parts for piece in part), key=attrgetter("position"))

    def splits(self, items: list[Any], sizing: Sizing) -> Iterator[Split]:
        opened = partial(self._opened, sizing=sizing)
        for are_slow, alike in groupby(items, _is_unopened):
            parts, threads = list(map(opened, alike)), sizing.lanes if are_slow else 1
            size_of = methodcaller("held_bytes")
            yield from prefetch.chain_ahead(parts, size_of, threads=threads, budget=sizing.ahead)

    def _opened(self, item: Any, sizing: Sizing) -> Iterator[Split]:
        if isinstance(item, UnopenedSplit):
            yield from item.open()
        elif isinstance(item, PairRange):
            blocks = [piece.block for piece in self.gather(item.manifest, item.rows)]
            yield from BlockSource(self.context.space, blocks, item.rows.start).splits(sizing)[0]
        elif isinstance(item, CachedPartition):
            if item.key not in self._cache:
                inner = self._opened(item.split, sizing)
                self._cache[item.key] = [CachedChunk(split, sizing.keep) for split in inner]
            yield from map(item.view, self._cache[item.key]) if item.view else self._cache[item.key]
        else:
            yield item


def _is_unopened(item: Any) -> bool:
    return isinstance(item.split if isinstance(item, CachedPartition) else item, UnopenedSplit)


@frozen
class TaskInput(Source):
    """What a worker knows of a source, and once it is `of` some items, a task's part of it."""

    known_layout: Layout
    names: tuple[str, ...] | None = None
    in_memory: bool = False
    shared: Any = None
    cut: Callable[[Sizing], Iterator[Split]] | None = None

    def of(self, inputs: InputReader, items: list[Any]) -> TaskInput:
        return replace(self, cut=partial(inputs.splits, items))

    def layout(self) -> Layout:
        return self.known_layout

    def field_names(self) -> tuple[str, ...] | None:
        return self.names

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        assert self.cut is not None
        return self.cut(sizing), None
