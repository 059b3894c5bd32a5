"""The outputs that a worker holds, and how it answers those who ask for them."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from dataclasses import field
from typing import NamedTuple

from gpmr.devices.memory.host import MemorySpace, moved_block
from gpmr.io import checkpoint_file
from gpmr.model.support.frozen import frozen
from gpmr.workers.protocol.messages import OutputMissing
from gpmr.workers.protocol.outputs import OutputPiece, TaskOutput
from gpmr.workers.protocol.selections import OutputRef, OutputSelection

_PAGE = 8 << 20  # so that several on their way fit even a small object store


@frozen
class FetchRequest:
    outputs: list[OutputRef]
    selection: OutputSelection
    name: bytes = field(default_factory=lambda: os.urandom(16))


class Page(NamedTuple):
    pieces: list[OutputPiece]
    among: int
    """The number of pages that answer the request."""


class OutputStore:
    def __init__(self, worker: str, space: MemorySpace) -> None:
        self.resident = 0, 0
        self._worker = worker
        self._space = space
        self._outputs: dict[str, tuple[TaskOutput, tuple[int, int]]] = {}
        self._pages: dict[bytes, list[list[OutputPiece]]] = {}
        self._lock = threading.Lock()
        self._selecting = threading.Lock()

    def put(self, name: str, output: TaskOutput) -> None:
        with self._lock:
            self._outputs[name] = output, (sizes := output.resident())
            self.resident = self.resident[0] + sizes[0], self.resident[1] + sizes[1]

    def drop(self, names: list[str]) -> None:
        with self._lock:
            self._pages = {} if names else self._pages
            for _, sizes in filter(None, (self._outputs.pop(name, None) for name in names)):
                self.resident = self.resident[0] - sizes[0], self.resident[1] - sizes[1]

    def pieces(self, request: FetchRequest) -> Iterator[tuple[OutputPiece, bool]]:
        """For a worker of this process: where they lie, and whether each is a fresh copy."""
        for piece in self._selected(request):
            with self._space.activate():
                own = piece.taken(self._space)
                self._space.wait()
            yield own, own is not piece

    def page(self, request: FetchRequest, number: int) -> Page:
        """On the host, for another process."""
        space = self._space
        with space.activate():
            if (pages := self._pages.get(request.name)) is None:
                pages = self._pages[request.name] = _paged(self._selected(request))
            if number == len(pages) - 1:
                self._pages.pop(request.name, None)
            taken = (piece.taken(space) for piece in pages[number])
            return Page(
                [p._replace(block=moved_block(p.block, space.to_host)) for p in taken], len(pages)
            )

    def _selected(self, request: FetchRequest) -> list[OutputPiece]:
        with self._selecting, self._space.activate():
            return [
                piece._replace(position=held.position)
                for held in request.outputs
                for piece in request.selection.of(self._space, self._output(held.name), held)
            ]

    def _output(self, name: str) -> TaskOutput:
        """Any worker can stand in for the one that wrote a checkpoint's file."""
        if name not in self._outputs and os.path.isabs(name):
            self.put(
                name, TaskOutput([OutputPiece(*entry) for entry in checkpoint_file.read(name)])
            )
        try:
            return self._outputs[name][0]
        except KeyError:
            raise OutputMissing(self._worker) from None


def _paged(pieces: list[OutputPiece]) -> list[list[OutputPiece]]:
    pages, filled = [list[OutputPiece]()], 0
    for part, size in (cut for piece in pieces for cut in piece.cut(_PAGE)):
        if filled and filled + size > 1.25 * _PAGE:
            pages.append([])
            filled = 0
        pages[-1].append(part)
        filled += size
    return pages
