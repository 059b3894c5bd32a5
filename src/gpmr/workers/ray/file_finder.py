"""Finding a job's files on all of a cluster's nodes."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from gpmr.io.fs import paths, remote
from gpmr.model.errors import Error, InputError, NotFound
from gpmr.model.sources import STDIN
from gpmr.workers.ray import actor, files
from gpmr.workers.ray.files import Listing
from gpmr.workers.ray.pool import RayPool

# How long a worker, which may be frozen, has to list its node's files before a file actor is
# started to ask too.
_LISTING_WAIT_SECONDS = 1.0


class ClusterFileFinder:
    """One run's replacement for `paths.find_files`, which lists the files of all nodes.

    `wait(futures, seconds)` returns when one is done, and meanwhile handles the workers' events.
    """

    def __init__(
        self, pool: RayPool, wait: Callable[[list[Future[Any]], float], object], timeout: float
    ) -> None:
        self.files = pool.files
        """Which nodes have each file."""
        self._pool = pool
        self._wait = wait
        self._timeout = timeout
        self._found: dict[str, list[str]] = {}

    def __call__(self, name: str) -> list[str]:
        if name == STDIN or remote.is_url(name.removeprefix("file://")):
            return paths.find_files(name)
        if name not in self._found:
            self._found[name] = self._find(name)
        return self._found[name]

    def home_of(self, path: str) -> int | None:
        """Return a node that has the file, or None if all nodes with workers have it."""
        file = self.files.get(path)
        if file is None or file.lacking <= {self._pool.own_node} - self._pool.nodes():
            return None
        return file.owners[hash(path) % len(file.owners)]

    def close(self) -> None:
        """Stop reading this run's files through other nodes."""
        for path in self._found:
            remote.peer_files.pop(path, None)

    def _find(self, name: str) -> list[str]:
        """Merge all nodes' listings, and arrange to read the files that the driver lacks."""
        pool, absence = self._pool, None
        try:
            local = files.listing_of(name)
        except NotFound as error:
            local, absence = [], error
        if local and not any(size for _, size, _ in local) and not os.path.isdir(name):
            return [path for path, _, _ in local]  # pipes, and the like of /proc
        pipes = {path for path, size, _ in local if size is None}
        plain = [entry for entry in local if entry[1] is not None]
        listings = self._listings(name, plain)
        found = files.merge_listings(
            {**listings, pool.own_node: listings.get(pool.own_node, plain)}
        )
        if absence and not found:
            raise absence
        local_paths = {path for path, _, _ in local}
        for owners in {file.owners for file in found.values()}:
            if pool.file_servers().keys().isdisjoint(owners):
                pool.start_file_actor(owners[0])
        remote.peer_files |= {
            p: files.PeerFileSystem(found[p], self._read) for p in found.keys() - local_paths
        }
        self.files |= found
        self._found |= {path: [path] for path in found}
        if found.keys() | pipes == local_paths:
            return [path for path, _, _ in local]
        return sorted({*found, *pipes}, key=lambda path: path.split("/"))

    def _listings(self, name: str, local: Listing) -> dict[int, Listing]:
        """Return each node's listing, given the driver's.

        A node that does not answer is an error, since it may have files that no other has.
        """

        def ask(server: Any) -> Future[Any]:
            future: Future[Any] = server.listing.remote(os.getcwd(), name, digest).future()
            return future

        pool, digest, began = self._pool, files.digest(local), time.monotonic()
        servers, found, with_file_actor = pool.file_servers(), dict[int, Listing](), set[int]()
        asked = {node: list(map(ask, servers.get(node, [])[:1])) for node in pool.nodes()}
        while asked := {node: asked[node] for node in (asked.keys() & pool.nodes()) - found.keys()}:
            waited = time.monotonic() - began
            for node, futures in asked.items():
                for future in [future for future in futures if future.done()]:
                    futures.remove(future)
                    if isinstance(error := future.exception(), Error):
                        raise getattr(error, "cause", error)
                    if error is None:
                        found[node] = local if future.result() is None else future.result()
                if (
                    node not in found
                    and node not in with_file_actor
                    and (waited > _LISTING_WAIT_SECONDS or not futures)
                ):
                    with_file_actor.add(node)
                    futures.append(ask(pool.start_file_actor(node)))
            if waited > max(60, self._timeout):
                raise InputError(f"a node does not say which files it has under {name}")
            if asked.keys() - found.keys():
                self._wait([future for futures in asked.values() for future in futures], 0.1)
        return found

    def _read(self, nodes: tuple[int, ...], path: str, offset: int, size: int) -> bytes:
        servers = self._pool.file_servers()
        known = [server for node in nodes for server in servers.get(node, ())]
        return actor.read_from_peers(known, os.getcwd(), path, offset, size)
