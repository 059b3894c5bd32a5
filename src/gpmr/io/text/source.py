"""The source behind `read_text`: lines of text files.

Plain UTF-8 files are cut by offset and read in parallel. The others are streams: each is read in
order and turned into UTF-8 on the way, and several are read at once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from gpmr.io.fs import compression, paths
from gpmr.io.text import encodings, stream_splits
from gpmr.io.text.encodings import UTF8, WINDOW_BYTES, Decoding
from gpmr.io.text.splits import DirectSplit, FileSegment, FileSplit, TextFile
from gpmr.io.text.stream_splits import StreamSizing
from gpmr.io.text.streams import LineReader, TextStream
from gpmr.io.unpack.files import Allowance, UnpackedFile
from gpmr.model import sources
from gpmr.model.errors import InputError
from gpmr.model.sources import (
    Allocate,
    Layout,
    Lines,
    Sizing,
    Source,
    Split,
    StreamedSplit,
    shown_path,
)

MAX_FILES_IN_SPLIT = 512
"""A split of many tiny files ends here, since one lane opens them all in turn."""
# Below this size, a split's overhead outweighs what another lane would gain.
_MIN_SPLIT_BYTES = 256 << 10
# The total for which splits are sized when it is unknown, as for a pipe.
_ASSUMED_TOTAL_BYTES = 16 << 20
# The compression ratios that are assumed when small streams are grouped. A low one fills a lane's
# splits. A checkpoint's tasks are ranges of groups, so the other must not change.
_LANE_RATIO, _TASK_RATIO = 2, 8


class TextInput(NamedTuple):
    """An inspected file, and its size if that is known."""

    path: str
    size: int | None
    plain: TextFile | None = None
    """The file, if it can be cut by offset. Any other is a stream."""
    is_pipe: bool = False
    memory: int = 0
    """About how much a stream's decoder takes."""


class TextSource(Source):
    """The lines of text files, in an `encoding` that is detected if it is None."""

    unit = "bytes"
    can_stay_unread = True
    can_interleave = True

    def __init__(self, given: paths.Paths, encoding: str | None) -> None:
        self._names = paths.as_names(given)
        self._encoding = None if encoding is None else encodings.codec_name(encoding)

    def __str__(self) -> str:
        return f"lines of {', '.join(map(shown_path, self._names))}"

    def layout(self) -> Layout:
        return Lines()

    def repeatable(self) -> bool:
        return not any(map(paths.is_pipe, paths.expand(self._names)))

    def input_names(self) -> list[str]:
        return self._names

    def host_bytes(self) -> int | None:
        return paths.local_size(self._names)

    def identity(self) -> Any:
        return paths.stamps(self._names), self._encoding

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        decoding = self._decoding()
        inputs = paths.inspect_all(partial(inspect_file, decoding), paths.expand(self._names))
        sizing = _for_long_lines(sizing, inputs)
        size, total = split_size(sizing, [found.size for found in inputs])
        streamed = partial(_streamed, decoding, StreamSizing.of(sizing, size, total))
        cut = _cut_for_workers if sizing.distributed else _cut
        return cut(inputs, streamed, size, sizing), total

    def _decoding(self) -> Decoding:
        return Decoding(self._encoding)


def split_size(sizing: Sizing, sizes: list[int | None]) -> tuple[int, int | None]:
    """Return the split size for files of these sizes, and their total if it is known."""
    total = None if None in sizes else sum(filter(None, sizes))
    assumed = _ASSUMED_TOTAL_BYTES if total is None else total
    return sizing.units(assumed, 1, _MIN_SPLIT_BYTES), total


def _for_long_lines(sizing: Sizing, inputs: list[TextInput]) -> Sizing:
    """Return a sizing with larger splits, if the first file's lines are long.

    A GPU's launch lasts as long as its longest line, however few others it has, so one split for
    each lane is enough. Cores need several to end together.
    """
    text = sum((found.size or 0) * (1 if found.plain else _LANE_RATIO) for found in inputs)
    count = sizing.lanes * (1 if sizing.resident else 4)
    if sizing.chunk_size or (size := min(sizing.long, text // count)) <= _MIN_SPLIT_BYTES:
        return sizing
    size = max(size, split_size(sizing, [text])[0])
    first = next(found.path for found in inputs if found.size)
    try:
        sample = UnpackedFile(first, Allowance()).reader().peek(WINDOW_BYTES)
    except InputError:  # which the job raises when it gets there
        return sizing
    return replace(sizing, chunk_size=size) if sources.has_long_lines(sample) else sizing


def inspect_file(decoding: Decoding, path: str) -> TextInput:
    """Find out from a file's start how it must be read. A pipe is left unread."""
    if (size := paths.size_of(path)) is None:
        return TextInput(path, None, is_pipe=paths.is_pipe(path))
    if not size:  # the files of /proc have text, but a size of 0
        return TextInput(path, size)
    head = paths.read(path, 0, min(size, WINDOW_BYTES))
    if file := _as_plain_file(decoding, path, size, head):
        return TextInput(path, size - file.first, file)
    return TextInput(path, size, memory=stream_splits.decoder_bytes(head, size))


def _as_plain_file(decoding: Decoding, path: str, size: int, head: bytes) -> TextFile | None:
    """Return the file if it can be cut by offset: uncompressed UTF-8 with newlines. Else None."""
    if compression.format_of(head, path) or len(head) < min(size, WINDOW_BYTES):
        return None
    encoding, first = decoding.detect_from_head(path, head)
    file = TextFile(path, first, size, decoding, encoding)
    if encoding is None:
        file.scan(head)
    if file.encoding not in (None, UTF8):
        return None
    if not decoding.has_newline(head) and size > len(head):
        head = paths.read(path, first, min(size - first, encodings.FIRST_LINE_BYTES))
    return None if decoding.returns_end_lines(head) else file


_Streamed = Callable[[list[TextInput], int], StreamedSplit]
"""Returns the split that stands for some streams, given their total size."""


def _streamed(
    decoding: Decoding, sizing: StreamSizing, group: list[TextInput], total: int
) -> StreamedSplit:
    names, memory = [found.path for found in group], max(found.memory for found in group)
    return StreamedSplit(total, names, partial(_open_streams, decoding, sizing, group), memory)


def _open_streams(
    decoding: Decoding,
    sizing: StreamSizing,
    group: list[TextInput],
    allocate: Allocate = sources.allocate,
) -> Iterator[Split]:
    streams = (TextStream(found.path, decoding, sizing.allowance(found.size)) for found in group)
    return stream_splits.cut_streams(map(LineReader, streams), sizing, allocate)


def _grouped(
    inputs: list[TextInput], streamed: _Streamed, size: int, ratio: int, max_files: int
) -> Iterator[StreamedSplit]:
    """Gather small streams into groups that would unpack to `size` bytes at this `ratio`."""
    group, total = list[TextInput](), 0
    for found in inputs:
        group.append(found)
        total += size if found.size is None else found.size
        if ratio * total >= size or len(group) == max_files or found is inputs[-1]:
            yield streamed(group, total)
            group, total = [], 0


def _cut_for_workers(
    inputs: list[TextInput], streamed: _Streamed, size: int, sizing: Sizing
) -> Iterator[Split]:
    """Cut the inputs for a distributed run, leaving streams unopened for the workers.

    Pipes are read here, since only this process can.
    """

    def is_deferred(found: TextInput) -> bool:
        return not found.plain and not found.is_pipe and found.size != 0

    for are_deferred, group in groupby(inputs, is_deferred):
        alike = list(group)
        if are_deferred:
            max_files = 1 if sizing.apart else len(alike)
            yield from _grouped(alike, streamed, size, _TASK_RATIO, max_files)
        else:
            yield from _cut(alike, streamed, size, sizing)


def _cut(
    inputs: list[TextInput], streamed: _Streamed, size: int, sizing: Sizing
) -> Iterator[Split]:
    """Cut the inputs into splits of about `size` bytes."""
    max_files = 1 if sizing.apart else MAX_FILES_IN_SPLIT
    parts: list[StreamedSplit | Iterator[Split]] = []
    for is_stream, group in groupby(inputs, lambda found: found.plain is None):
        if is_stream:
            parts += _grouped(list(group), streamed, size, _LANE_RATIO, max_files)
        else:
            files = [found.plain for found in group if found.plain]
            parts.append(_cut_plain_files(files, size, max_files, sizing.direct))
    has_pipe = any(found.is_pipe for found in inputs)
    if has_pipe or not sizing.interleaved:
        yield from stream_splits.read_in_order(parts, sizing, has_pipe=has_pipe)
        return
    for part in parts:
        yield from [part] if isinstance(part, StreamedSplit) else part


def _cut_plain_files(
    files: list[TextFile], size: int, max_files: int, direct: int
) -> Iterator[FileSplit]:
    cut = partial(cut_files, size=size, max_files=max_files)
    for is_large, alike in groupby(files, lambda file: 0 < direct <= 4 * file.size):
        yield from (partial(_cut_directly, direct, cut) if is_large else cut)(alike)


def _cut_directly(
    size: int, otherwise: Callable[[list[TextFile]], Iterator[FileSplit]], files: Iterable[TextFile]
) -> Iterator[FileSplit]:
    """Cut large files into splits that go to a GPU unread, or `otherwise` without a handle."""
    for file in files:
        if (handle := paths.Handle(file.path)).descriptor is None:
            yield from otherwise([file])
            continue
        for start in range(file.first, file.size, size):
            yield DirectSplit([FileSegment(file, start, min(start + size, file.size), handle)])


def cut_files(files: Iterable[TextFile], size: int, max_files: int) -> Iterator[FileSplit]:
    """Cut large files by offset, and pack small ones together, into splits of `size` bytes."""
    segments: list[FileSegment] = []
    free = size
    for file in files:
        start, handle = file.first, paths.Handle(file.path) if file.size > size else None
        while start < file.size:
            stop = min(start + free, file.size)
            segments.append(FileSegment(file, start, stop, handle))
            free -= stop - start
            start = stop
            if free == 0 or len(segments) == max_files:
                yield FileSplit(segments)
                segments, free = [], size
    if segments:
        yield FileSplit(segments)
