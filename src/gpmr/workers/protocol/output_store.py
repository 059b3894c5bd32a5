"""The outputs that a worker holds, and how it answers those who ask for them."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from dataclasses import field
from typing import NamedTuple

from gpmr.devices.memory.host import Space, moved_block
from gpmr.io import checkpoint_file
from gpmr.model.support.frozen import frozen
from gpmr.workers.protocol.messages import Missing
from gpmr.workers.protocol.outputs import Output, Piece
from gpmr.workers.protocol.selections import Held, Selection

_PAGE = 8 << 20  # so that several on their way fit even a small object store


@frozen
class Request:
    outputs: list[Held]
    selection: Selection
    name: bytes = field(default_factory=lambda: os.urandom(16))


class Page(NamedTuple):
    pieces: list[Piece]
    among: int
    """The number of pages that answer the request."""


class Shelf:
    def __init__(self, worker: str, space: Space) -> None:
        self.resident = 0, 0
        self._worker = worker
        self._space = space
        self._outputs: dict[str, tuple[Output, tuple[int, int]]] = {}
        self._pages: dict[bytes, list[list[Piece]]] = {}
        self._lock = threading.Lock()
        self._selecting = threading.Lock()

    def put(self, name: str, output: Output) -> None:
        with self._lock:
            self._outputs[name] = output, (sizes := output.resident())
            self.resident = self.resident[0] + sizes[0], self.resident[1] + sizes[1]

    def drop(self, names: list[str]) -> None:
        with self._lock:
            self._pages = {} if names else self._pages
            for _, sizes in filter(None, (self._outputs.pop(name, None) for name in names)):
                self.resident = self.resident[0] - sizes[0], self.resident[1] - sizes[1]

    def pieces(self, request: Request) -> Iterator[tuple[Piece, bool]]:
        """For a worker of this process: where they lie, and whether each is a fresh copy."""
        for piece in self._selected(request):
            with self._space.guard():
                own = piece.taken(self._space)
                self._space.wait()
            yield own, own is not piece

    def page(self, request: Request, number: int) -> Page:
        """On the host, for another process."""
        space = self._space
        with space.guard():
            if (pages := self._pages.get(request.name)) is None:
                pages = self._pages[request.name] = _paged(self._selected(request))
            if number == len(pages) - 1:
                self._pages.pop(request.name, None)
            taken = (piece.taken(space) for piece in pages[number])
            return Page(
                [p._replace(block=moved_block(p.block, space.fetch)) for p in taken], len(pages)
            )

    def _selected(self, request: Request) -> list[Piece]:
        with self._selecting, self._space.guard():
            return [
                piece._replace(position=held.position)
                for held in request.outputs
                for piece in request.selection.of(self._space, self._output(held.name), held)
            ]

    def _output(self, name: str) -> Output:
        """Any worker can stand in for the one that wrote a checkpoint's file."""
        if name not in self._outputs and os.path.isabs(name):
            self.put(name, Output([Piece(*entry) for entry in checkpoint_file.read(name)]))
        try:
            return self._outputs[name][0]
        except KeyError:
            raise Missing(self._worker) from None


def _paged(pieces: list[Piece]) -> list[list[Piece]]:
    pages, filled = [list[Piece]()], 0
    for part, size in (cut for piece in pieces for cut in piece.cut(_PAGE)):
        if filled and filled + size > 1.25 * _PAGE:
            pages.append([])
            filled = 0
        pages[-1].append(part)
        filled += size
    return pages
