"""Text files as a source.

Plain UTF-8 files are cut by offset and read in parallel. The others are streams: each is read in
order and turned into UTF-8 on the way, and several are read at once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from gpmr.io.fs import compression, paths, prefetch
from gpmr.io.text import encodings
from gpmr.io.text.encodings import UTF8, WINDOW, Decoding
from gpmr.io.text.splits import DirectSplit, FileSegment, FileSplit, TextFile, TextSplit
from gpmr.io.text.streams import StreamSplit, TextBlock, TextStream
from gpmr.model.errors import InputError
from gpmr.model.sources import Layout, Lines, Sizing, Source, Split, UnopenedSplit, shown_path

MOST_FILES_IN_SPLIT = 512
_SMALLEST_SPLIT = 256 << 10
_UNKNOWN_SIZE = 16 << 20


class _Input(NamedTuple):
    text: TextFile | TextStream
    size: int | None
    is_pipe: bool = False


class TextSource(Source):
    unit = "bytes"
    can_stay_unread = True

    def __init__(self, given: paths.Paths, encoding: str | None) -> None:
        self._names = paths.as_names(given)
        self._encoding = None if encoding is None else encodings.codec_name(encoding)

    def __str__(self) -> str:
        return f"lines of {', '.join(map(shown_path, self._names))}"

    def layout(self) -> Layout:
        return Lines()

    def repeatable(self) -> bool:
        return not any(map(paths.is_pipe, paths.expand(self._names)))

    def host_bytes(self) -> int | None:
        return paths.local_size(self._names)

    def identity(self) -> Any:
        return paths.stamps(self._names), self._encoding

    def splits(self, sizing: Sizing) -> tuple[Iterator[Split], int | None]:
        decoder = self._decoding()
        inputs = paths.inspected(partial(_inspect, decoder), paths.expand(self._names))
        size, total = split_size(sizing, [found.size for found in inputs])
        if sizing.spread:
            return _cut_lazily(inputs, decoder, size, sizing), total
        return _cut(inputs, size, sizing), total

    def _decoding(self) -> Decoding:
        return Decoding(self._encoding)


def split_size(sizing: Sizing, sizes: list[int | None]) -> tuple[int, int | None]:
    """For files of these sizes; and their total, if it is known."""
    total = None if None in sizes else sum(filter(None, sizes))
    return sizing.units(_UNKNOWN_SIZE if total is None else total, 1, _SMALLEST_SPLIT), total


def _inspect(decoder: Decoding, path: str) -> _Input:
    if (size := paths.size_of(path)) is None:
        return _Input(TextStream(path, decoder), None, paths.is_pipe(path))
    file = _plain(decoder, path, size) if size else None  # /proc's files have text, but no size
    return _Input(file, size - file.first) if file else _Input(TextStream(path, decoder), size)


def _plain(decoder: Decoding, path: str, size: int) -> TextFile | None:
    """None unless it can be cut as it is."""
    head = paths.read(path, 0, min(size, WINDOW))
    if compression.format_of(head, path) or len(head) < min(size, WINDOW):
        return None
    encoding, first = decoder.by_head(path, head)
    file = TextFile(path, first, size, decoder, encoding)
    if encoding is None:
        file.look_at(head)
    if file.encoding not in (None, UTF8):
        return None
    if not decoder.has_newline(head) and size > len(head):
        head = paths.read(path, first, min(size - first, encodings.FIRST_LINE))
    return None if decoder.returns_end_lines(head) else file


def _cut_lazily(
    inputs: list[_Input], decoder: Decoding, size: int, sizing: Sizing
) -> Iterator[Split]:
    """Streams are left to the workers, but for those that only this process can read."""

    def can_wait(found: _Input) -> bool:
        return isinstance(found.text, TextStream) and not found.is_pipe and found.size != 0

    for waits, group in groupby(inputs, can_wait):
        alike = list(group)
        if not waits:
            yield from _cut(alike, size, sizing)
            continue
        names, total = list[str](), 0
        for found in alike:
            names.append(found.text.path)
            total += size if found.size is None else found.size
            if 8 * total >= size or sizing.apart or found is alike[-1]:
                yield UnopenedSplit(total, names, partial(_streamed, names, decoder, size))
                names, total = [], 0


def _streamed(names: list[str], decoder: Decoding, size: int) -> Iterator[Split]:
    return _gathered((p for name in names for p in TextStream(name, decoder).passages(size)), size)


def _cut(inputs: list[_Input], size: int, sizing: Sizing) -> Iterator[TextSplit]:
    streams = [found.text for found in inputs if isinstance(found.text, TextStream)]
    threads = 1 if any(found.is_pipe for found in inputs) else sizing.lanes
    passages = prefetch.chain_ahead(
        [_ended(stream.passages(size)) for stream in streams],
        lambda passage: len(passage.text) if passage else 0,
        threads=threads,
        budget=sizing.ahead,
    )
    for is_stream, group in groupby(inputs, lambda found: isinstance(found.text, TextStream)):
        texts = [found.text for found in group]
        if not is_stream:
            files = [text for text in texts if isinstance(text, TextFile)]
            most = 1 if sizing.apart else MOST_FILES_IN_SPLIT
            for is_large, alike in groupby(files, lambda file: 0 < sizing.direct <= 4 * file.size):
                cut = partial(_cut_files, size=size, most_files=most)
                yield from (partial(_cut_directly, sizing.direct, cut) if is_large else cut)(alike)
            continue
        for count in [1] * len(texts) if sizing.apart else [len(texts)]:
            own = (passage for _ in range(count) for passage in iter(passages.__next__, None))
            yield from _gathered(own, size)


def _ended(passages: Iterator[TextBlock]) -> Iterator[TextBlock | None]:
    yield from passages
    yield None


def _cut_directly(
    size: int, otherwise: Callable[[list[TextFile]], Iterator[FileSplit]], files: Iterable[TextFile]
) -> Iterator[FileSplit]:
    for file in files:
        if (handle := paths.Handle(file.path)).descriptor is None:
            yield from otherwise([file])
            continue
        for start in range(file.first, file.size, size):
            yield DirectSplit([FileSegment(file, start, min(start + size, file.size), handle)])


def _cut_files(files: Iterable[TextFile], size: int, most_files: int) -> Iterator[FileSplit]:
    pieces: list[FileSegment] = []
    room = size
    for file in files:
        start, handle = file.first, paths.Handle(file.path) if file.size > size else None
        while start < file.size:
            stop = min(start + room, file.size)
            pieces.append(FileSegment(file, start, stop, handle))
            room -= stop - start
            start = stop
            if room == 0 or len(pieces) == most_files:
                yield FileSplit(pieces)
                pieces, room = [], size
    if pieces:
        yield FileSplit(pieces)


def _gathered(passages: Iterator[TextBlock], size: int) -> Iterator[StreamSplit]:
    held: list[TextBlock] = []
    room = size
    try:
        for passage in passages:
            is_full = len(passage.text) > room or len(held) >= MOST_FILES_IN_SPLIT
            if is_full and passage.text and room < size:
                yield StreamSplit(held)
                held, room = [], size
            held.append(passage)
            room -= len(passage.text)
    except InputError:  # a record before it may fail first
        yield from [StreamSplit(held)] if held else []
        raise
    if room < size:
        yield StreamSplit(held)
