"""Spill files, for arrays that do not fit in memory.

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
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from gpmr.io.fs.paths import fill_from
from gpmr.model.errors import OutputError
from gpmr.model.sources import PADDING, Bytes
from gpmr.model.support.frozen import frozen


class SpillFile:
    """An append-only temporary file in `folder`, created at the first write.

    Any thread may use it. A failure, such as a full disk, becomes an OutputError.
    """

    def __init__(self, folder: str | None) -> None:
        self.size = 0
        self._folder = folder
        self._lock = threading.Lock()
        self._discarded = False
        self._descriptor: int | None = None

    @property
    def descriptor(self) -> int:
        """The file's descriptor, once it has been written to."""
        assert self._descriptor is not None
        return self._descriptor

    def write(self, pieces: Iterable[NDArray[Any]], dtype: np.dtype[Any], count: int) -> OnDisk:
        """Append the pieces as one array of `count` elements, and return a reference to it."""
        with self._translating_errors():
            descriptor, offset = self._reserve(count * dtype.itemsize)
            at = offset
            for piece in pieces:
                data = piece.view(np.uint8).data
                while data:
                    written = os.pwrite(descriptor, data, at)
                    data, at = data[written:], at + written
        return OnDisk(self, offset, dtype, count)

    def mapped(self, size: int) -> Bytes:
        """Return a padded buffer that is memory-mapped to the file, so the system can page it out.

        Its disk space is claimed now, while a full disk is still an error and not a signal.
        """
        padded_size, zeros = size + PADDING + -size % PADDING, np.zeros(1 << 20, np.uint8)
        stored = self.write(
            (zeros[: padded_size - at] for at in range(0, padded_size, len(zeros))),
            zeros.dtype,
            padded_size,
        )
        with self._translating_errors(), open(self.descriptor, "r+b", closefd=False) as stream:
            return np.asarray(np.memmap(stream, np.uint8, "r+", stored.offset, padded_size))[:size]

    def read(self, offset: int, into: Bytes) -> None:
        """Fill the buffer with the file's bytes from `offset`."""
        with self._translating_errors():
            if not fill_from(self.descriptor, offset, into):
                raise OSError("the file has become shorter")

    def discard(self) -> None:
        """Free the disk space now, since a traceback may keep this object. Later writes fail."""
        with self._lock:
            self._discarded = True
            if self._descriptor is not None:
                os.ftruncate(self._descriptor, 0)

    def _reserve(self, size: int) -> tuple[int, int]:
        """Claim `size` bytes at the end of the file. Return the descriptor and their offset."""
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
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            folder = self._folder or tempfile.gettempdir()
            raise OutputError(
                f"cannot spill to {folder}: {error.strerror or error}. "
                "Make room there, or give the engine another spill_dir or more memory"
            ) from None


class Readable(Protocol):
    """A file whose bytes can be read into a buffer from any offset."""

    def read(self, offset: int, into: Bytes) -> None: ...


@frozen
class OnDisk:
    """A 1-D array in a file, with as much of NumPy's interface as a column needs.

    Slicing it reads nothing. Indexing it reads one element.
    """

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
        offset = self.offset + start * self.dtype.itemsize
        return OnDisk(self.file, offset, self.dtype, stop - start)

    def read_into(self, out: Bytes) -> None:
        """Read the array's bytes into `out`, which must have their size."""
        self.file.read(self.offset, out)

    def loaded(self) -> NDArray[Any]:
        """Read the array into new host memory."""
        array = np.empty(self.count, self.dtype)
        self.read_into(array.view(np.uint8))
        return array
