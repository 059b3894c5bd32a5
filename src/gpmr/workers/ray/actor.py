"""A worker as a Ray actor. It answers the driver and its peers while it runs an attempt."""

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
from gpmr.devices.python import debuggers, pickling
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
from gpmr.workers.settings import EngineSettings
from gpmr.workers.worker import Worker

CONCURRENCY_GROUPS = {"control": 2, "serve": 8}
"""The actor's threads besides that of `run`: for short calls, and for serving pages and files."""


class ActorDirectory(NamedTuple):
    """The handles of the cluster's actors, by which they reach each other."""

    workers: dict[str, Any]
    nodes: dict[int, list[Any]]
    """The actors that can read each node's files."""


class DriverContext(NamedTuple):
    """What the driver sends with every request."""

    folder: str
    """The driver's working directory."""
    directory: Any
    """The `ActorDirectory`'s reference in the object store."""
    modules: Broadcast[dict[str, bytes]]
    """The source of the user's modules, by path."""


class GpmrWorker:
    """The actor. Until `start` is called it has no device, and only serves its node's files.

    The driver and the peers call its methods by name, through `.remote`.
    """

    def __init__(self, node: int) -> None:
        self._node = node
        self._context: DriverContext | None = None
        self._directory = ActorDirectory({}, {})
        self._folder = tempfile.mkdtemp(prefix="gpmr-", dir=os.environ.get("RAY_TMPDIR"))
        os.mkdir(os.path.join(self._folder, "empty"))
        sys.path.append(self._folder)
        notices.start_buffering()
        logs.start_buffering()
        debuggers.refuse_breakpoints()

    def start(
        self,
        name: str,
        version: str,
        settings: EngineSettings,
        device: str,
        all_devices: list[str],
        cores: int,
    ) -> WorkerInfo:
        """Create the worker, or raise DeviceError if the driver has another version of gpmr.

        `all_devices` names the device of every worker on this node, this one's included.
        """
        if version != (installed := sys.modules["gpmr"].__version__):
            raise DeviceError(f"the node has gpmr {installed}, and the driver {version}")
        (found, *_) = discovery.resolve([device])
        all_devices = [found if other == device else other for other in all_devices]
        self._worker = Worker(
            name, settings.resources(found, all_devices, cores), self._fetch_from_peer
        )
        return self._worker.info()

    def run(self, request: TaskRequest, context: DriverContext) -> bytes:
        """Run one attempt. Return the pickle of its outcome and of what it logged."""
        self._change_directory(context.folder)
        known, self._context = self._context, context
        if known is None or known.directory != context.directory:
            self._directory = ray.get(context.directory)
        if known is None or known.modules != context.modules:
            modules.install(context.modules.open(), self._folder)
        url_settings.adopt(request.url_settings)
        versions.adopt(request.url_versions)
        remote.peer_files.clear()
        for path, file in request.files.items():
            if not file.is_at(self._node, path):
                remote.peer_files[path] = files.PeerFileSystem(file, self._read_from_peers)
        outcome = self._worker.run(request)
        if isinstance(outcome, TaskFailure):
            error, cause = outcome.error, outcome.cause
            if not isinstance(error, Error):
                error.add_note("On a worker:\n" + "".join(traceback.format_tb(error.__traceback__)))
            outcome.error = pickling.sendable(error)
            outcome.cause = cause and pickling.sendable(cause)
        return pickles.dumps((outcome, logs.drain()))

    @ray.method(concurrency_group="control")
    def forget(self, outputs: list[str], caches: list[str]) -> None:
        """Free outputs and cached datasets. With empty lists, it serves as the heartbeat."""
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
        return serialization.pack(self._worker.output_store.page(request, number))

    @ray.method(concurrency_group="serve")
    def listing(self, folder: str, name: str, digest: str) -> files.Listing | None:
        """List this node's files under `name`, or return None if their digest is the driver's."""
        self._change_directory(folder)
        try:
            found = [entry for entry in files.listing_of(name) if entry[1] is not None]
        except NotFound:
            found = []
        return None if files.digest(found) == digest else found

    @ray.method(concurrency_group="serve")
    def read(self, folder: str, path: str, offset: int, size: int) -> bytes:
        """Return a part of one of this node's files, for a node that lacks it."""
        with open(os.path.join(folder, path), "rb") as file:
            return os.pread(file.fileno(), size, offset)

    def _change_directory(self, folder: str) -> None:
        """Make relative paths mean what they do for the driver, or nothing without its folder."""
        os.chdir(folder if os.path.isdir(folder) else os.path.join(self._folder, "empty"))

    def _fetch_from_peer(
        self, holder: str, request: FetchRequest
    ) -> Iterator[tuple[OutputPiece, bool]]:
        fetch = partial(fetch_page, holder, self._directory.workers.get(holder), request)
        first = fetch(0)
        for page in chain([first], prefetch.map_ahead(fetch, range(1, first.total_pages))):
            yield from ((piece, True) for piece in page.pieces)

    def _read_from_peers(self, nodes: tuple[int, ...], path: str, offset: int, size: int) -> bytes:
        assert self._context is not None
        servers = [actor for node in nodes for actor in self._directory.nodes.get(node, ())]
        return read_from_peers(servers, self._context.folder, path, offset, size)


def read_from_peers(servers: list[Any], folder: str, path: str, offset: int, size: int) -> bytes:
    """Read part of a file through the first of these actors that answers."""
    for server in servers:
        try:
            data: bytes = serialization.get(server.read.remote(folder, path, offset, size))
            return data
        except OSError as error:
            raise paths.read_error(path, getattr(error, "cause", error)) from None
        except RayError:
            continue
    raise TransientError(f"cannot read {path}: no node that has it answers")


def fetch_page(holder: str, peer: Any, request: FetchRequest, number: int) -> Page:
    """Fetch a page from the actor `peer`, or raise `OutputMissing` if it is gone.

    The shard numbers are copied out of the object store; the caller copies the blocks.
    """
    if peer is None:
        raise OutputMissing(holder)
    try:
        page: Page = serialization.unpack(serialization.get(peer.page.remote(request, number)))
    except Error as error:  # Ray raises the holder's own under the same class
        raise getattr(error, "cause", error) from None
    except RayError as error:
        raise OutputMissing(holder) from error
    pieces = [p if p.places is None else p._replace(places=p.places.copy()) for p in page.pieces]
    return Page(pieces, page.total_pages)
