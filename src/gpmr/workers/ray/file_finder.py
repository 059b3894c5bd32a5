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

_PATIENCE = 1.0  # for a worker, which may be frozen; after it a clerk is asked too


class Finder:
    """For one run. `wait(futures, seconds)` returns when one is done, and minds the workers."""

    def __init__(
        self, pool: RayPool, wait: Callable[[list[Future[Any]], float], object], timeout: float
    ) -> None:
        self.files = pool.files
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
        """A node with a worker that has it, unless they all do."""
        file = self.files.get(path)
        if file is None or file.lacking <= {self._pool.own_node} - self._pool.nodes():
            return None
        return file.owners[hash(path) % len(file.owners)]

    def close(self) -> None:
        for path in self._found:
            remote.peer_files.pop(path, None)

    def _find(self, name: str) -> list[str]:
        pool, absence = self._pool, None
        try:
            own = files.listing_of(name)
        except NotFound as error:
            own, absence = [], error
        if own and not any(size for _, size, _ in own) and not os.path.isdir(name):
            return [path for path, _, _ in own]  # pipes, and the like of /proc
        pipes = {path for path, size, _ in own if size is None}
        plain = [entry for entry in own if entry[1] is not None]
        listings = self._listings(name, plain)
        found = files.merged({**listings, pool.own_node: listings.get(pool.own_node, plain)})
        if absence and not found:
            raise absence
        mine = {path for path, _, _ in own}
        for owners in {file.owners for file in found.values()}:
            if pool.lenders().keys().isdisjoint(owners):
                pool.hire_clerk(owners[0])
        remote.peer_files |= {p: files.Borrowed(found[p], self._read) for p in found.keys() - mine}
        self.files |= found
        self._found |= {path: [path] for path in found}
        if found.keys() | pipes == mine:
            return [path for path, _, _ in own]
        return sorted({*found, *pipes}, key=lambda path: path.split("/"))

    def _listings(self, name: str, own: Listing) -> dict[int, Listing]:
        """A node that does not answer is an error, since it may have files that no other has."""

        def ask(lender: Any) -> Future[Any]:
            future: Future[Any] = lender.listing.remote(os.getcwd(), name, digest).future()
            return future

        pool, digest, began = self._pool, files.digest(own), time.monotonic()
        lenders, found, hired = pool.lenders(), dict[int, Listing](), set[int]()
        asked = {node: list(map(ask, lenders.get(node, [])[:1])) for node in pool.nodes()}
        while asked := {node: asked[node] for node in (asked.keys() & pool.nodes()) - found.keys()}:
            waited = time.monotonic() - began
            for node, futures in asked.items():
                for future in [future for future in futures if future.done()]:
                    futures.remove(future)
                    if isinstance(error := future.exception(), Error):
                        raise getattr(error, "cause", error)
                    if error is None:
                        found[node] = own if future.result() is None else future.result()
                if node not in found and node not in hired and (waited > _PATIENCE or not futures):
                    hired.add(node)
                    futures.append(ask(pool.hire_clerk(node)))
            if waited > max(60, self._timeout):
                raise InputError(f"a node does not say which files it has under {name}")
            if asked.keys() - found.keys():
                self._wait([future for futures in asked.values() for future in futures], 0.1)
        return found

    def _read(self, nodes: tuple[int, ...], path: str, offset: int, size: int) -> bytes:
        lenders = self._pool.lenders()
        known = [lender for node in nodes for lender in lenders.get(node, ())]
        return actor.borrow(known, os.getcwd(), path, offset, size)
