"""Bringing a spread job's result to the driver."""

from __future__ import annotations

import weakref
from functools import cached_property

from gpmr.devices.memory.host import moved_block
from gpmr.driver.distributed.loop import Driver
from gpmr.driver.distributed.phases import PhaseOutputs
from gpmr.driver.run import LocalResult
from gpmr.model import retries
from gpmr.model.errors import DeviceError
from gpmr.model.sources import Source
from gpmr.tasks.base.block_store import Blocks, BlockStore
from gpmr.tasks.base.context import WorkerResources
from gpmr.workers.protocol.messages import OutputMissing
from gpmr.workers.protocol.output_store import FetchRequest
from gpmr.workers.protocol.outputs import OutputPiece
from gpmr.workers.protocol.selections import OutputRef, RowSelection

_ALL = RowSelection(0, 1 << 62)


def gather(driver: Driver, outputs: PhaseOutputs, home: WorkerResources) -> Blocks:
    """A lost output is made again. `home` is what the driver itself has."""
    copies = driver.pool.is_remote or any(stage.key for stage in outputs.stages)
    store = BlockStore.on_host(driver.pool.space, home) if copies else None
    found: dict[int, list[OutputPiece]] = {}
    for _ in range(retries.MAX_GATHER_ATTEMPTS):
        for stage in outputs.stages:
            driver.complete(stage)
        wanted: dict[str, list[OutputRef]] = {}
        for at, task in enumerate(outputs.tasks):
            if at not in found and (done := outputs.done(task)).receipt.summary.count:
                wanted.setdefault(outputs.holder(at), []).append(OutputRef(at, done.name, 0))
        try:
            for holder, held in wanted.items():
                found |= _fetched(driver, holder, held, store)
            return _computed(driver, found, outputs.shards)
        except OutputMissing:
            continue
    raise DeviceError("the workers were lost again and again while their result was being fetched")


def _fetched(
    driver: Driver, holder: str, held: list[OutputRef], store: BlockStore | None
) -> dict[int, list[OutputPiece]]:
    """With a `store` it is copied there: it is from afar, or in files that the user may delete."""
    found: dict[int, list[OutputPiece]] = {one.position: [] for one in held}
    for piece in driver.pieces(holder, FetchRequest(held, _ALL)):
        if store:
            with driver.pool.space.activate():
                copy = store.keep(moved_block(piece.block, driver.pool.space.to_host))
            piece = piece._replace(block=copy)
        found[piece.position].append(piece)
    return found


def _computed(driver: Driver, found: dict[int, list[OutputPiece]], shards: int) -> Blocks:
    pieces = [piece for at in sorted(found) for piece in found[at]]
    places = [piece.places for piece in pieces if piece.places is not None]
    blocks = [piece.block for piece in pieces]
    return Blocks(
        driver.pool.space, blocks, None, shards, places if len(places) == len(blocks) else None
    )


class RemoteResult:
    """A large result that a cluster has written. It comes to the driver only if it is read."""

    def __init__(
        self, driver: Driver, outputs: PhaseOutputs, folder: str, home: WorkerResources
    ) -> None:
        for stage in outputs.stages:
            driver.complete(stage)
        self.size = outputs.size
        self._count = len(outputs)
        self._shards = outputs.shards
        self._manifest = outputs.manifest(range(len(outputs.tasks)))
        self._driver = driver
        self._folder = folder
        self._home = home
        names = [(holder, one.name) for holder, held in self._manifest.items() for one in held]
        self._let_go = weakref.finalize(self, driver.unwanted.extend, names)
        for stage in outputs.stages:
            driver.stages.remove(stage)

    def __len__(self) -> int:
        return self._count

    @cached_property
    def source(self) -> Source:
        return LocalResult(self.computed).source

    @cached_property
    def computed(self) -> Blocks:
        driver = self._driver
        store = BlockStore.on_host(driver.pool.space, self._home)
        found: dict[int, list[OutputPiece]] = {}
        try:
            with driver.lock:
                for holder, held in self._manifest.items():
                    found |= _fetched(driver, holder, held, store)
        except OutputMissing:
            raise DeviceError(
                f"this result was left on workers that have since ended; it is in {self._folder}"
            ) from None
        self._let_go()
        return _computed(driver, found, self._shards)
