"""Arrays that do not fit in memory.

A spill file has no name. So the system frees it when the last array in it is dropped, or however
the process ends.
"""

from __future__ import annotations

import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from gpmr.io.fs.paths import fill_from
from gpmr.model.errors import OutputError
from gpmr.model.sources import PADDING, Bytes
from gpmr.model.support.frozen import frozen


class SpillFile:
    def __init__(self, folder: str | None) -> None:
        self.size = 0
        self._folder = folder
        self._lock = threading.Lock()
        self._discarded = False
        self._descriptor: int | None = None

    def write(self, pieces: Iterable[NDArray[Any]], dtype: np.dtype[Any], count: int) -> OnDisk:
        """The pieces make one array of `count` elements."""
        with self._explaining():
            descriptor, offset = self._reserve(count * dtype.itemsize)
            at = offset
            for piece in pieces:
                data = piece.view(np.uint8).data
                while data:
                    written = os.pwrite(descriptor, data, at)
                    data, at = data[written:], at + written
        return OnDisk(self, offset, dtype, count)

    def mapped(self, size: int) -> Bytes:
        """Memory that the system may write back. Its disk is claimed now, while that can fail."""
        whole, zeros = size + PADDING + -size % PADDING, np.zeros(1 << 20, np.uint8)
        place = self.write(
            (zeros[: whole - at] for at in range(0, whole, len(zeros))), zeros.dtype, whole
        )
        assert self._descriptor is not None
        with self._explaining(), open(self._descriptor, "r+b", closefd=False) as stream:
            return np.asarray(np.memmap(stream, np.uint8, "r+", place.offset, whole))[:size]

    def read(self, offset: int, into: Bytes) -> None:
        assert self._descriptor is not None
        with self._explaining():
            if not fill_from(self._descriptor, offset, into):
                raise OSError("the file has become shorter")

    def discard(self) -> None:
        """Frees the disk now, though a traceback may keep this object."""
        with self._lock:
            self._discarded = True
            if self._descriptor is not None:
                os.ftruncate(self._descriptor, 0)

    def _reserve(self, size: int) -> tuple[int, int]:
        with self._lock:
            if self._discarded:
                raise OSError("the job has ended")
            if self._descriptor is None:
                with tempfile.TemporaryFile(prefix="gpmr-", dir=self._folder) as stream:
                    self._descriptor = os.dup(stream.fileno())
                weakref.finalize(self, os.close, self._descriptor)
            self.size += size
            return self._descriptor, self.size - size

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            folder = self._folder or tempfile.gettempdir()
            raise OutputError(
                f"cannot spill to {folder}: {error.strerror or error}. "
                "Make room there, or give the engine another spill_dir or more memory"
            ) from None


class Readable(Protocol):
    def read(self, offset: int, into: Bytes) -> None: ...


@frozen
class OnDisk:
    """As much of a 1-D array as a column needs."""

    file: Readable
    offset: int
    dtype: np.dtype[Any]
    count: int

    def __len__(self) -> int:
        return self.count

    @property
    def nbytes(self) -> int:
        return self.count * self.dtype.itemsize

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return self[index : index + 1].loaded()[0]
        start, stop, _ = index.indices(self.count)
        return replace(self, offset=self.offset + start * self.dtype.itemsize, count=stop - start)

    def read_into(self, out: Bytes) -> None:
        self.file.read(self.offset, out)

    def loaded(self) -> NDArray[Any]:
        array = np.empty(self.count, self.dtype)
        self.read_into(array.view(np.uint8))
        return array
