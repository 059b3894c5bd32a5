"""Brings the result of a distributed run to the driver."""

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

_ALL_ROWS = RowSelection(0, 1 << 62)


def gather(driver: Driver, outputs: PhaseOutputs, resources: WorkerResources) -> Blocks:
    """Fetch all the outputs, and make any that are lost again. `resources` are the driver's own."""
    copies = driver.pool.is_remote or any(phase.checkpoint_key for phase in outputs.phases)
    store = BlockStore.on_host(driver.pool.space, resources) if copies else None
    fetched: dict[int, list[OutputPiece]] = {}
    for _ in range(retries.MAX_GATHER_ATTEMPTS):
        for phase in outputs.phases:
            driver.complete(phase)
        wanted: dict[str, list[OutputRef]] = {}
        for at, task in enumerate(outputs.tasks):
            if at not in fetched and (accepted := outputs.accepted(task)).result.summary.count:
                wanted.setdefault(outputs.holder(at), []).append(OutputRef(at, accepted.name, 0))
        try:
            for holder, refs in wanted.items():
                fetched |= _fetch(driver, holder, refs, store)
            return _in_order(driver, fetched, outputs.shards)
        except OutputMissing:
            continue
    raise DeviceError("the workers were lost again and again while their result was being fetched")


def _fetch(
    driver: Driver, holder: str, refs: list[OutputRef], store: BlockStore | None
) -> dict[int, list[OutputPiece]]:
    """Return the pieces of a worker's outputs, by each output's position.

    They are copied into `store` if there is one, as is needed when they come from another process,
    or from a checkpoint's files, which the user may delete.
    """
    fetched: dict[int, list[OutputPiece]] = {ref.position: [] for ref in refs}
    for piece in driver.pieces(holder, FetchRequest(refs, _ALL_ROWS)):
        if store:
            with driver.pool.space.activate():
                copy = store.keep(moved_block(piece.block, driver.pool.space.to_host))
            piece = piece._replace(block=copy)
        fetched[piece.position].append(piece)
    return fetched


def _in_order(driver: Driver, fetched: dict[int, list[OutputPiece]], shards: int) -> Blocks:
    pieces = [piece for at in sorted(fetched) for piece in fetched[at]]
    places = [piece.places for piece in pieces if piece.places is not None]
    blocks = [piece.block for piece in pieces]
    return Blocks(
        driver.pool.space, blocks, None, shards, places if len(places) == len(blocks) else None
    )


class RemoteResult:
    """A large result that a cluster has written. It comes to the driver only if it is read."""

    def __init__(
        self, driver: Driver, outputs: PhaseOutputs, folder: str, resources: WorkerResources
    ) -> None:
        """Take the outputs over from the run, and keep them until this is read or collected."""
        for phase in outputs.phases:
            driver.complete(phase)
        self.size = outputs.size
        self._count = len(outputs)
        self._shards = outputs.shards
        self._manifest = outputs.manifest(range(len(outputs.tasks)))
        self._driver = driver
        self._folder = folder
        self._resources = resources
        names = [(holder, ref.name) for holder, refs in self._manifest.items() for ref in refs]
        self._release = weakref.finalize(self, driver.unwanted.extend, names)
        for phase in outputs.phases:
            driver.phases.remove(phase)

    def __len__(self) -> int:
        return self._count

    @cached_property
    def source(self) -> Source:
        """The pairs as the input of another job."""
        return LocalResult(self.computed).source

    @cached_property
    def computed(self) -> Blocks:
        """The pairs, fetched at the first use."""
        driver = self._driver
        store = BlockStore.on_host(driver.pool.space, self._resources)
        fetched: dict[int, list[OutputPiece]] = {}
        try:
            with driver.lock:
                for holder, refs in self._manifest.items():
                    fetched |= _fetch(driver, holder, refs, store)
        except OutputMissing:
            raise DeviceError(
                f"this result was left on workers that have since ended; it is in {self._folder}"
            ) from None
        self._release()
        return _in_order(driver, fetched, self._shards)
