"""The outputs that a worker holds, and how it serves them to the driver and its peers."""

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

# The size of each transfer between processes, so that several on their way fit even a small object
# store.
_PAGE_BYTES = 8 << 20


@frozen
class FetchRequest:
    """A request for the selected part of some outputs. `name` identifies it from page to page."""

    outputs: list[OutputRef]
    selection: OutputSelection
    name: bytes = field(default_factory=lambda: os.urandom(16))


class Page(NamedTuple):
    """One transfer's worth of the answer to a `FetchRequest`."""

    pieces: list[OutputPiece]
    total_pages: int
    """The number of pages that answer the request."""


class OutputStore:
    """One worker's outputs, by name. Other threads may read them while it runs an attempt."""

    def __init__(self, worker: str, space: MemorySpace) -> None:
        self.resident = 0, 0
        """The bytes that the outputs take on the GPU, and in host memory."""
        self._worker = worker
        self._space = space
        self._outputs: dict[str, tuple[TaskOutput, tuple[int, int]]] = {}
        self._pages: dict[bytes, list[list[OutputPiece]]] = {}
        self._lock = threading.Lock()
        self._selecting = threading.Lock()

    def put(self, name: str, output: TaskOutput) -> None:
        """Store an output under its name."""
        with self._lock:
            self._outputs[name] = output, (sizes := output.resident())
            self.resident = self.resident[0] + sizes[0], self.resident[1] + sizes[1]

    def drop(self, names: list[str]) -> None:
        """Free the named outputs, ignoring unknown names, and forget any unfinished paging."""
        with self._lock:
            self._pages = {} if names else self._pages
            for _, sizes in filter(None, (self._outputs.pop(name, None) for name in names)):
                self.resident = self.resident[0] - sizes[0], self.resident[1] - sizes[1]

    def pieces(self, request: FetchRequest) -> Iterator[tuple[OutputPiece, bool]]:
        """Yield the answer for a worker in this process, each piece with whether it is a copy."""
        for piece in self._selected(request):
            with self._space.activate():
                materialized = piece.materialize(self._space)
                self._space.wait()
            yield materialized, materialized is not piece

    def page(self, request: FetchRequest, number: int) -> Page:
        """Return one page of the answer, in host memory, for another process."""
        space = self._space
        with space.activate():
            if (pages := self._pages.get(request.name)) is None:
                pages = self._pages[request.name] = _paged(self._selected(request))
            if number == len(pages) - 1:
                self._pages.pop(request.name, None)
            pieces = (piece.materialize(space) for piece in pages[number])
            return Page(
                [p._replace(block=moved_block(p.block, space.to_host)) for p in pieces], len(pages)
            )

    def _selected(self, request: FetchRequest) -> list[OutputPiece]:
        with self._selecting, self._space.activate():
            return [
                piece._replace(position=ref.position)
                for ref in request.outputs
                for piece in request.selection.of(self._space, self._output(ref.name), ref)
            ]

    def _output(self, name: str) -> TaskOutput:
        """Return the output, or raise `OutputMissing`. Any worker can open a checkpoint's file."""
        if name not in self._outputs and os.path.isabs(name):
            self.put(
                name, TaskOutput([OutputPiece(*entry) for entry in checkpoint_file.read(name)])
            )
        try:
            return self._outputs[name][0]
        except KeyError:
            raise OutputMissing(self._worker) from None


def _paged(pieces: list[OutputPiece]) -> list[list[OutputPiece]]:
    """Cut and pack the pieces into pages of about `_PAGE_BYTES`. There is always at least one."""
    pages, filled = [list[OutputPiece]()], 0
    for part, size in (cut for piece in pieces for cut in piece.cut(_PAGE_BYTES)):
        if filled and filled + size > 1.25 * _PAGE_BYTES:
            pages.append([])
            filled = 0
        pages[-1].append(part)
        filled += size
    return pages
