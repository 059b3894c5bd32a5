"""A worker as a Ray actor. It answers the driver and its peers while it runs an order."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import traceback
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError

from gpmr.closures import logs
from gpmr.devices import discovery
from gpmr.devices.python import pickling
from gpmr.io.fs import paths, prefetch, remote, url_settings, versions
from gpmr.model import pickles
from gpmr.model.errors import DeviceError, Error, NotFound, TransientError
from gpmr.model.support import notices
from gpmr.workers.protocol.messages import (
    Broadcast,
    OutputMissing,
    TaskFailure,
    TaskRequest,
    WorkerInfo,
)
from gpmr.workers.protocol.output_store import FetchRequest, Page
from gpmr.workers.protocol.outputs import OutputPiece
from gpmr.workers.ray import files, modules, serialization
from gpmr.workers.settings import Settings
from gpmr.workers.worker import Worker

GROUPS = {"control": 2, "serve": 8}
"""The threads besides that of `run`."""


class Directory(NamedTuple):
    workers: dict[str, Any]
    nodes: dict[int, list[Any]]
    """The actors that can read each node's files."""


class Context(NamedTuple):
    """What comes with every order."""

    folder: str
    directory: Any
    """Its place in the object store."""
    modules: Broadcast[dict[str, bytes]]


class GpmrWorker:
    """Until it is told to `start`, it only lends its node's files."""

    def __init__(self, node: int) -> None:
        self._node = node
        self._context: Context | None = None
        self._directory = Directory({}, {})
        self._folder = tempfile.mkdtemp(prefix="gpmr-", dir=os.environ.get("RAY_TMPDIR"))
        os.mkdir(os.path.join(self._folder, "empty"))
        sys.path.append(self._folder)
        notices.hold()
        logs.start_buffering()

    def start(
        self, name: str, version: str, settings: Settings, device: str, among: list[str], cores: int
    ) -> WorkerInfo:
        """`device` stands in `among` for itself and its twins."""
        if version != (own := sys.modules["gpmr"].__version__):
            raise DeviceError(f"the node has gpmr {own}, and the driver {version}")
        (found, *_) = discovery.resolve([device])
        among = [found if other == device else other for other in among]
        self._worker = Worker(name, settings.resources(found, among, cores), self._reach)
        return self._worker.info()

    def run(self, order: TaskRequest, context: Context) -> bytes:
        self._enter(context.folder)
        known, self._context = self._context, context
        if known is None or known.directory != context.directory:
            self._directory = ray.get(context.directory)
        if known is None or known.modules != context.modules:
            modules.install(context.modules.open(), self._folder)
        url_settings.adopt(order.url_settings)
        versions.adopt(order.url_versions)
        remote.peer_files.clear()
        for path, file in order.files.items():
            if not file.is_at(self._node, path):
                remote.peer_files[path] = files.Borrowed(file, self._borrow)
        outcome = self._worker.run(order)
        if isinstance(outcome, TaskFailure):
            error, cause = outcome.error, outcome.cause
            if not isinstance(error, Error):
                error.add_note("On a worker:\n" + "".join(traceback.format_tb(error.__traceback__)))
            outcome.error = pickling.sendable(error)
            outcome.cause = cause and pickling.sendable(cause)
        return pickles.dumps((outcome, logs.drain()))

    @ray.method(concurrency_group="control")
    def forget(self, outputs: list[str], caches: list[str]) -> None:
        """It is also how the driver finds that the worker is alive."""
        self._worker.forget(outputs, caches)

    @ray.method(concurrency_group="control")
    def cancel(self, output: str, at_once: bool) -> None:
        self._worker.cancel(output, at_once)

    @ray.method(concurrency_group="control")
    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        if hasattr(self, "_worker"):
            self._worker.close()

    @ray.method(concurrency_group="serve")
    def page(self, request: FetchRequest, number: int) -> Any:
        return serialization.packed(self._worker.output_store.page(request, number))

    @ray.method(concurrency_group="serve")
    def listing(self, folder: str, name: str, digest: str) -> files.Listing | None:
        """None if it is the same as the driver's."""
        self._enter(folder)
        try:
            found = [entry for entry in files.listing_of(name) if entry[1] is not None]
        except NotFound:
            found = []
        return None if files.digest(found) == digest else found

    @ray.method(concurrency_group="serve")
    def read(self, folder: str, path: str, offset: int, size: int) -> bytes:
        with open(os.path.join(folder, path), "rb") as file:
            return os.pread(file.fileno(), size, offset)

    def _enter(self, folder: str) -> None:
        """Relative paths mean what they do for the driver, or else nothing."""
        os.chdir(folder if os.path.isdir(folder) else os.path.join(self._folder, "empty"))

    def _reach(self, holder: str, request: FetchRequest) -> Iterator[tuple[OutputPiece, bool]]:
        fetch = partial(page_of, holder, self._directory.workers.get(holder), request)
        first = fetch(0)
        for page in chain([first], prefetch.map_ahead(fetch, range(1, first.among))):
            yield from ((piece, True) for piece in page.pieces)

    def _borrow(self, nodes: tuple[int, ...], path: str, offset: int, size: int) -> bytes:
        assert self._context is not None
        lenders = [actor for node in nodes for actor in self._directory.nodes.get(node, ())]
        return borrow(lenders, self._context.folder, path, offset, size)


def borrow(lenders: list[Any], folder: str, path: str, offset: int, size: int) -> bytes:
    for lender in lenders:
        try:
            data: bytes = serialization.got(lender.read.remote(folder, path, offset, size))
            return data
        except OSError as error:
            raise paths.read_error(path, getattr(error, "cause", error)) from None
        except RayError:
            continue
    raise TransientError(f"cannot read {path}: no node that has it answers")


def page_of(holder: str, peer: Any, request: FetchRequest, number: int) -> Page:
    """With nothing that still lies in the object store."""
    if peer is None:
        raise OutputMissing(holder)
    try:
        page: Page = serialization.unpacked(serialization.got(peer.page.remote(request, number)))
    except Error as error:  # Ray raises the holder's own under the same class
        raise getattr(error, "cause", error) from None
    except RayError as error:
        raise OutputMissing(holder) from error
    pieces = [p if p.places is None else p._replace(places=p.places.copy()) for p in page.pieces]
    return Page(pieces, page.among)
