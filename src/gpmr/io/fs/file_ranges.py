"""Chunks that stay in their file, from where they go to a GPU without a copy on the host."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gpmr.io.fs import paths
from gpmr.io.fs.spill import OnDisk
from gpmr.model.sources import Bytes, Uploadable, Uploader
from gpmr.model.support.frozen import frozen


@frozen
class OpenFile:
    """A `Readable` for a path, which reads through `handle` if that holds the file open."""

    path: str
    handle: paths.Handle | None = None

    def read(self, offset: int, into: Bytes) -> None:
        paths.read_into(self.path, offset, into, self.handle)


@frozen
class FileRange(Uploadable):
    """A range of a file's bytes that has not been read, followed by `tail`.

    It stands in for an array of bytes: slicing it reads that slice.
    """

    stored: OnDisk
    tail: bytes = b""

    @staticmethod
    def of(file: OpenFile, start: int, stop: int) -> FileRange:
        """Return the file's bytes from `start` to `stop`, without reading them."""
        return FileRange(OnDisk(file, start, np.dtype(np.uint8), stop - start))

    def __len__(self) -> int:
        return len(self.stored) + len(self.tail)

    def __getitem__(self, index: slice) -> Bytes:
        start, stop, _ = index.indices(len(self))
        inside, size = self.stored[start : max(start, stop)], len(self.stored)
        tail = np.frombuffer(self.tail[max(0, start - size) : max(0, stop - size)], np.uint8)
        out = np.empty(len(inside) + len(tail), np.uint8)
        inside.read_into(out[: len(inside)])
        out[len(inside) :] = tail
        return out

    def followed_by(self, more: bytes) -> FileRange:
        """Return the same range with `more` appended to its tail."""
        return replace(self, tail=self.tail + more)

    def upload(self, queue: Uploader) -> Any:
        sent = queue.space.empty(len(self), np.uint8)
        queue.space.fill(sent, [self.stored, np.frombuffer(self.tail, np.uint8)])
        return sent
