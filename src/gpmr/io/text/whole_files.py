"""Whole files as records: `read_text(whole=True)`.

The lane that maps a split also decompresses and decodes its files.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from gpmr.io.fs import paths
from gpmr.io.text import located, splits, streams
from gpmr.io.text.encodings import Decoding
from gpmr.io.text.source import MAX_FILES_IN_SPLIT, TextSource, split_size
from gpmr.model import sources
from gpmr.model.errors import InputError
from gpmr.model.sources import (
    Allocate,
    Bytes,
    Chunk,
    Layout,
    Location,
    Sizing,
    Split,
    WholeFiles,
    shown_path,
)

# More than for lines, since on a GPU each file keeps only one thread busy.
_MAX_WHOLE_FILES_IN_SPLIT = 8 * MAX_FILES_IN_SPLIT
# Offsets within a chunk have 32 bits, and its names and table need some of that range.
_MAX_CHUNK_BYTES = (1 << 32) - (64 << 20)


class WholeSource(TextSource):
    """Text files, each of which is one record: its text or, if `located`, a row with its name."""

    def __init__(self, given: paths.Paths, encoding: str | None, *, located: bool) -> None:
        super().__init__(given, encoding)
        self._layout = WholeFiles(located)

    def __str__(self) -> str:
        return f"whole files of {', '.join(map(shown_path, self._names))}"

    def layout(self) -> Layout:
        return self._layout

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        files = paths.expand(self._names)
        sizes = paths.inspect_all(paths.size_of, files)
        size, total = split_size(sizing, sizes)
        return self._cut(zip(files, sizes, strict=True), size), total

    def _cut(self, files: Iterable[tuple[str, int | None]], max_bytes: int) -> Iterator[Split]:
        new_split = partial(_FilesSplit, self._layout, self._decoding())
        split = new_split([], 0)
        for path, size in files:
            is_full = (
                split.size + (size or 0) > max_bytes
                or len(split.names) == _MAX_WHOLE_FILES_IN_SPLIT
            )
            if split.names and is_full:
                yield split
                split = new_split([], 0)
            split.names.append(path)
            split.size += size or 0
            split.has_pipe |= size is None and paths.is_pipe(path)
        yield split


@dataclass
class _FilesSplit(Split):
    """Some files that are read whole, one after another."""

    layout: WholeFiles
    decoding: Decoding
    names: list[str]
    size: int
    has_pipe: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        """Send the loaded chunk: a Python worker lacks this process's pipes and connections."""
        return sources.pickle_as_loaded(self)

    def files(self) -> list[str]:
        return [] if self.has_pipe else self.names

    def load(self, allocate: Allocate) -> Chunk:
        texts, total = [], 0
        for path in self.names:
            texts.append(_text_of(streams.TextStream(path, self.decoding)))
            if (total := total + len(texts[-1])) > _MAX_CHUNK_BYTES:
                raise InputError(
                    f"{shown_path(path)} and the files before it unpack to more than a chunk can "
                    "hold; give the engine a smaller chunk_size"
                )
        starts = list(accumulate(map(len, texts), initial=16 * len(texts)))
        names, heap = located.packed_names(self.names, starts[-1])
        words = np.array([list(map(located.packed_text, starts, texts)), names], np.uint64)
        buffer = allocate(starts[-1] + len(heap))
        for start, data in zip([0, *starts], [words.T.tobytes(), *texts, heap], strict=True):
            buffer.data[start : start + len(data)] = data
        return _FilesChunk(self.layout, self.names, starts, buffer)


@dataclass
class _FilesChunk(Chunk):
    """Files in the `WholeFiles` layout. File `n` has the bytes from `starts[n]` to the next."""

    layout: WholeFiles
    files: list[str]
    starts: list[int]
    data: Bytes
    text_unit = "file"

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, data=sources.padded(state["data"]))

    def packed(self) -> tuple[Any, int]:
        return self.data, len(self.files)

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[int, Any]]:
        for at in range(len(self.files)) if positions is None else positions:
            yield at, (self.files[at], self.data[self.starts[at] : self.starts[at + 1]].tobytes())

    def decode(self, raw: Any) -> Any:
        path, text = raw[0], raw[1].decode()
        return located.Row((path, 1, 0, text)) if self.layout.located else text

    def origin(self) -> tuple[str | None, int]:
        return self.files[0], 0

    def locator(self, position: int) -> Callable[[], Location]:
        return partial(Location, self.files[position])


def _text_of(stream: streams.TextStream) -> bytes:
    blocks: list[bytes] = []
    size = 0
    try:
        for block in stream.text():
            blocks.append(block)
            if (size := size + len(block)) > splits.MAX_LINE_BYTES:
                raise InputError(
                    f"{shown_path(stream.path)} is larger than the limit of "
                    f"{splits.MAX_LINE_BYTES >> 20} MiB for a whole file; read it by lines"
                )
    except UnicodeError as error:
        line = 1 + sum(map(splits.count_newlines, blocks))
        raise streams.undecodable_error(Location(stream.path, line), error) from None
    return b"".join(blocks)
